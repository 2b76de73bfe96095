"""What the commands that read files share: the reader's flags, and a report for each file."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from sdnlab.errors import InputError
from sdnlab.io import Reading, inspect
from sdnlab.io.options import Options
from sdnlab.io.writing import WRITABLE_SUFFIXES

Record = dict[str, Any]


def add_read_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading files").add_argument
    add("--columns", metavar="A,B", help="the coordinates, by name or by position from 0")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a table's decimal mark, . or ,")
    add(
        "--part",
        metavar="NAME",
        help="the sheet of a workbook, or the array of an NPZ or JSON file",
    )
    add("--foreground", choices=["dark", "light"], help="which pixels of an image are its mass")
    add("--arcsinh", type=float, metavar="COFACTOR", help="take arcsinh(value / COFACTOR)")
    add("--compensate", action=argparse.BooleanOptionalAction, help="apply FCS's spillover matrix")


def read_options(args: argparse.Namespace) -> Options:
    return Options(**{option.name: getattr(args, option.name) for option in fields(Options)})


def open_file(path: str, args: argparse.Namespace, columns: Sequence[str] = ()) -> Reading:
    options = vars(read_options(args))
    return inspect(path, **(options | {"columns": columns} if columns else options))


def check_out(path: str) -> None:
    """Before the work, so that none is wasted."""
    if Path(path).suffix.lower() not in WRITABLE_SUFFIXES or not Path(path).parent.is_dir():
        raise InputError(
            f"--out must be a {' or '.join(WRITABLE_SUFFIXES)} file in an existing folder"
        )


def for_each_file(
    paths: Iterable[str],
    args: argparse.Namespace,
    describe: Callable[[str, Reading], Record],
    render: Callable[[Record], str],
    opened: Callable[[str, argparse.Namespace], Reading] = open_file,
) -> int:
    """Report on each file, going on past those that fail. Returns the exit status."""
    status = 0
    for path in paths:
        try:
            reading = opened(path, args)
            record = {"file": path, **describe(path, reading)}
        except InputError as error:
            status = 1
            report_error(path, error, args)
            continue
        print(json.dumps(record) if args.json else render(record), flush=True)
        if not (args.json and "warnings" in record):
            report_warnings(path, reading.warnings)
    return status


def report_error(path: str, error: InputError, args: argparse.Namespace) -> None:
    if args.json:
        print(json.dumps({"file": path, "error": str(error)}), flush=True)
    else:
        print(f"{path}: {error}", file=sys.stderr)


def report_warnings(path: str, warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"{path}: warning: {warning}", file=sys.stderr)
