"""What `train` and `evaluate` share: the flags that describe a data set, and its opening."""

import argparse
import sys
from dataclasses import replace

from sdnlab.cli.files import add_read_options, read_options
from sdnlab.data import Dataset, open_dataset
from sdnlab.data.folders import Reader
from sdnlab.data.labelled import Labelling
from sdnlab.data.snapshots import SIMULATED, Snapshots, open_snapshots
from sdnlab.errors import InputError
from sdnlab.training.team import is_leader


def add_data_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "your own data (default: columns with usual names)"
    ).add_argument
    add("--labels", metavar="TABLE", help="a table of the files in --data, and their labels")
    add("--label", metavar="COLUMN", help="the column of labels")
    add("--sample", metavar="COLUMN", help="the column that names each row's sample or file")
    add("--group", metavar="COLUMN", help="keep samples that share this, such as a donor, together")
    add("--time", metavar="COLUMN", help="a flow's column of times")
    add("--farthest", action="store_true", help="sample ModelNet's meshes by farthest points")
    add_read_options(parser)


def dataset(path: str | None, args: argparse.Namespace, **more: float) -> Dataset:
    """In raw units: a model applies its own arcsinh."""
    return open_dataset(
        path,
        labels=args.labels,
        labelling=Labelling(args.label, args.sample, args.group),
        reader=Reader(replace(read_options(args), arcsinh=None), warn=_warn),
        farthest=args.farthest,
        **more,  # type: ignore[arg-type]
    )


def snapshots(path: str | None, args: argparse.Namespace) -> Snapshots:
    try:
        options = read_options(args)
        return open_snapshots(path or SIMULATED, time=args.time, options=options, warn=_warn)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _warn(text: str) -> None:
    if is_leader():
        print(text if text.isprintable() else repr(text), file=sys.stderr)
