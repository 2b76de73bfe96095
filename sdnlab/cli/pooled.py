"""Tables that hold several clouds, where a command expects one."""

import argparse
import re

import numpy as np

from sdnlab.cli.files import read_options
from sdnlab.errors import InputError, warn
from sdnlab.io import Reading
from sdnlab.io.limits import COMMAND_LIMITS
from sdnlab.io.opening import open_table
from sdnlab.io.table import quote

SAMPLES = (
    r"(sample|cloud|file|path|frame|bag|donor|patient|subject|specimen|well)"
    r"([ _.]?(id|name|no|number|index|idx))?|id|name"
)
TIMES = r"(t|time|timestamp|time.?point|frame|step|day|hour)s?([ _.(\[].*)?"

_SNAPSHOTS = 200  # more times than this are rather a clock that ran during one measurement


def add_pool(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pool", action="store_true", help="take a table of several samples or frames as one cloud"
    )


def check_single(
    path: str, reading: Reading, args: argparse.Namespace, refused: str = "", cure: str = ""
) -> None:
    """Where a column tells clouds apart: an error if its name matches `refused`, or a warning."""
    if not reading.named or reading.is_mesh or getattr(args, "pool", False):
        return
    table = open_table(path, None, COMMAND_LIMITS, read_options(args))
    for column in table.columns:
        kinds = [
            re.fullmatch(kind, column.name.strip(), re.I) for kind in (refused, SAMPLES, TIMES)
        ]
        if not any(kinds) or not column.name or (args.columns and column.name in reading.columns):
            continue
        count = len(np.unique(column.values if column.words is None else column.texts()))
        if not 2 <= count <= len(column.values) / 2:
            continue
        several = f"column {quote(column.name)} divides the rows into {count:,} clouds"
        if kinds[0]:
            cures = f"{cure}, " * bool(cure) + "give a file for each"
            raise InputError(f"{several}: {cures}, or add --pool to take them as one")
        if kinds[1] or count <= _SNAPSHOTS:
            warn(f"{several}, which were taken as one")
