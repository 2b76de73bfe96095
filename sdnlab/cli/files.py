"""What the commands that read files share: the reader's flags, and a report for each file."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from sdnlab.cli.options import StoreOnce, refuse
from sdnlab.cli.printing import as_json, report_error, report_warnings, warnings_about
from sdnlab.data.dividing import several_clouds
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.errors import InputError, enough_memory, warn
from sdnlab.io import Reading, inspect
from sdnlab.io.formats import READERS
from sdnlab.io.names import key
from sdnlab.io.options import Options
from sdnlab.io.packing import suffixes
from sdnlab.io.reading import interpret
from sdnlab.measure import Measure, by_name

Record = dict[str, Any]

READ_FLAGS = tuple(option.name for option in fields(Options))

_TABLES = (".csv", ".xyz", ".asc", ".xlsx", ".json")
_USED_BY = {  # a suffix stands for all that have its reader
    "header": _TABLES,
    "decimal": _TABLES,
    "part": (".xlsx", ".json", ".npz", ".fcs", ".ptx", ".e57", ".tif", ".h5ad"),
    "foreground": (".png",),
    "crop": (".png",),
}


def add_read_options(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument_group("reading files").add_argument, action=StoreOnce)
    add("--columns", metavar="A,B", help="the coordinates, by name or by position from 0")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a table's decimal mark, . or ,")
    add(
        "--part",
        metavar="NAME",
        help="which of a file's sheets, arrays, matrices, data sets, scans or pages",
    )
    add("--foreground", choices=["dark", "light"], help="which pixels of an image are its mass")
    add("--crop", metavar="X0,Y0,X1,Y1", help="the part of an image to read, in pixels with y up")
    add("--arcsinh", type=float, metavar="COFACTOR", help="take arcsinh(value / COFACTOR)")
    add("--compensate", action=argparse.BooleanOptionalAction, help="apply FCS's spillover matrix")


def read_options(args: argparse.Namespace) -> Options:
    return Options(**{name: getattr(args, name) for name in READ_FLAGS})


def add_pool(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pool", action="store_true", help="take a table of several samples or frames as one cloud"
    )


def refuse_unread(args: argparse.Namespace, paths: Iterable[str | None]) -> None:
    """Refuse the reader's flags that none of these files has a use for.

    A folder may hold anything.
    """
    readers = {READERS.get(suffixes(Path(path).name)[0]) for path in paths if path}
    for flag, users in _USED_BY.items():
        if readers and readers.isdisjoint([None, *map(READERS.get, users)]):
            refuse(args, [flag], "files of this format")


def open_file(path: str, args: argparse.Namespace) -> Reading:
    return inspect(path, **vars(read_options(args)))


def open_cloud(
    path: str,
    args: argparse.Namespace,
    reader: Reader | None = None,
    labelling: Labelling | None = None,
    refused: Sequence[str] = (),
    cure: str = "",
) -> Reading:
    """Return a file's one cloud, as a model's `reader` and `labelling` take it.

    A column of samples or of times is an error if that role is `refused`, and else a warning.
    """
    reader = reader or Reader(read_options(args))
    table, options = reader.open(path, Path(path).name, reader.options)
    reading = interpret(table, options, reader.columns)
    rest = table.without(reading.columns if options.columns else ())
    if not getattr(args, "pool", False):
        role, several = several_clouds(rest, labelling or Labelling(supervised=False)) or ("", "")
        if role in refused:
            raise InputError(
                f"{several}: {cure}give a file for each, or add --pool to take them as one"
            )
        if role:
            warn(f"{several}, which were taken as one")
    return reading


def model_cloud(reading: Reading, cloud: Measure, columns: Sequence[str]) -> Measure:
    """Put the file's `cloud` in the order of a model's columns.

    If --columns gave other names, they are matched by position.
    """
    if reading.named and not reading.strokes and len(columns) == cloud.dimension:
        return by_name(cloud.named(reading.columns), columns, key) or cloud.named(())
    return cloud.named(())


def for_each_file(
    paths: Sequence[str],
    args: argparse.Namespace,
    describe: Callable[[str, Any], Record],
    render: Callable[[Record], str],
    opened: Callable[[str, argparse.Namespace], Reading | None] = open_file,
) -> int:
    """Report on each file, going on past those that fail, and return the exit status."""
    refuse_unread(args, [*paths, getattr(args, "target", None)])
    status = 0
    for path in paths:
        try:
            with warnings_about(path), enough_memory():
                reading = opened(path, args)
                record = {"file": path, **describe(path, reading)}
            line = as_json(record) if args.json else render(record)
        except InputError as error:
            status = 1
            report_error(path, error, args)
            continue
        print(line, flush=True)
        if reading and not (args.json and "warnings" in record):
            report_warnings(path, reading.warnings)
    return status
