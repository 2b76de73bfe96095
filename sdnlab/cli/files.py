"""What the commands that read files share: the reader's flags, and a report for each file."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from sdnlab.cli.options import refuse
from sdnlab.cli.printing import as_json, report_error, report_warnings, warnings_about
from sdnlab.errors import InputError, enough_memory
from sdnlab.io import Reading, inspect
from sdnlab.io.columns import key
from sdnlab.io.formats import READERS
from sdnlab.io.options import Options
from sdnlab.io.packing import suffixes
from sdnlab.io.writing import WRITABLE_SUFFIXES
from sdnlab.measure import Measure, by_name
from sdnlab.training.run import FILES

Record = dict[str, Any]

READ_FLAGS = tuple(option.name for option in fields(Options))

_TABLES = (".csv", ".xyz", ".asc", ".xlsx", ".json")
_USED_BY = {  # a suffix stands for all that have its reader
    "header": _TABLES,
    "decimal": _TABLES,
    "part": (".xlsx", ".json", ".npz", ".fcs", ".ptx", ".e57", ".tif", ".h5ad"),
    "foreground": (".png",),
}


def add_read_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading files").add_argument
    add("--columns", metavar="A,B", help="the coordinates, by name or by position from 0")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a table's decimal mark, . or ,")
    add(
        "--part",
        metavar="NAME",
        help="which of a file's sheets, arrays, matrices, data sets, scans or pages",
    )
    add("--foreground", choices=["dark", "light"], help="which pixels of an image are its mass")
    add("--arcsinh", type=float, metavar="COFACTOR", help="take arcsinh(value / COFACTOR)")
    add("--compensate", action=argparse.BooleanOptionalAction, help="apply FCS's spillover matrix")


def read_options(args: argparse.Namespace) -> Options:
    return Options(**{name: getattr(args, name) for name in READ_FLAGS})


def as_trained(args: argparse.Namespace, model: object) -> argparse.Namespace:
    """The flags, with the compensation and the AnnData part that the model's own files had."""
    given = getattr(args, "files", None) or getattr(args, "data", None) or []
    paths = [given] if isinstance(given, str) else given
    if args.part is None and paths and all(str(path).endswith(".h5ad") for path in paths):
        args = argparse.Namespace(**(vars(args) | {"part": getattr(model, "part", None)}))
    if args.compensate is None and getattr(model, "compensated", False):
        return argparse.Namespace(**(vars(args) | {"compensate": True}))
    return args


def refuse_unread(args: argparse.Namespace, paths: Iterable[str | None]) -> None:
    """The reader's flags that none of these files has a use for. A folder may hold anything."""
    readers = {READERS.get(suffixes(Path(path).name)[0]) for path in paths if path}
    for flag, users in _USED_BY.items():
        if readers and readers.isdisjoint([None, *map(READERS.get, users)]):
            refuse(args, [flag], "files of this format")


def open_file(path: str, args: argparse.Namespace, columns: Sequence[str] = ()) -> Reading:
    options = vars(read_options(args))
    return inspect(path, **(options | {"columns": columns} if columns else options))


def model_cloud(reading: Reading, cloud: Measure, columns: Sequence[str]) -> Measure:
    """The file's `cloud` in a model's order. If --columns gave other names, they go by position."""
    if reading.named and not reading.strokes and len(columns) == cloud.dimension:
        return by_name(cloud.named(reading.columns), columns, key) or cloud.named(())
    return cloud.named(())


def check_out(path: str, *inputs: str | Path | None) -> None:
    """Before the work, so that none is wasted."""
    if Path(path).suffix.lower() not in WRITABLE_SUFFIXES or not Path(path).parent.is_dir():
        raise InputError(
            f"--out must be a {' or '.join(WRITABLE_SUFFIXES)} file in an existing folder"
        )
    check_apart("--out", [path], inputs)


def check_apart(
    flag: str, outputs: Iterable[str | Path], inputs: Iterable[str | Path | None]
) -> None:
    """Refuse to write on an input, under whatever name or link. A run stands for its files too."""
    paths = (Path(path, name) for path in inputs if path for name in ("", *FILES))
    sources = set(map(_identity, paths)) - {None}
    for path in outputs:
        if _identity(path) in sources:
            raise InputError(f"{flag} would overwrite {path}, which is an input: choose another")


def _identity(path: str | Path) -> tuple[int, int] | None:
    try:
        status = Path(path).resolve().stat()
    except (OSError, RuntimeError):
        return None
    return status.st_dev, status.st_ino


def for_each_file(
    paths: Sequence[str],
    args: argparse.Namespace,
    describe: Callable[[str, Any], Record],
    render: Callable[[Record], str],
    opened: Callable[[str, argparse.Namespace], Reading | None] = open_file,
) -> int:
    """Report on each file, going on past those that fail. Returns the exit status."""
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
