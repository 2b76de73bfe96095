"""What `train` and `evaluate` share: the flags that describe a data set, and its opening."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sdnlab.cli.files import READ_FLAGS, add_read_options, read_options, refuse_unread
from sdnlab.cli.options import StoreOnce, refuse
from sdnlab.cli.printing import is_leader
from sdnlab.data import open_dataset, track_files
from sdnlab.data.clouds import Dataset
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.pairs import as_pairs
from sdnlab.data.snapshots import SIMULATED, Snapshots, open_snapshots
from sdnlab.data.tracks import Tracks
from sdnlab.errors import InputError
from sdnlab.models.fitted import Fitted

_LABELLING = ("labels", "label", "sample", "group", "target", "covariates", "before", "after")
_READING = tuple(name for name in READ_FLAGS if name != "arcsinh")  # that one is a model's
DATA_FLAGS = (*_LABELLING, "time", "id", "recording", "same_units", "farthest", *READ_FLAGS)


def add_data_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("your own data (default: columns with usual names)")
    add = partial(group.add_argument, action=StoreOnce)
    add("--labels", metavar="TABLE", help="a table of the files in --data, and their labels")
    add("--label", metavar="COLUMN", help="the column of labels")
    add("--sample", metavar="A,B", help="the column that names each row's sample or file")
    add("--group", metavar="A,B", help="keep samples that share this together; or none")
    add("--target", type=_names, metavar="A,B", help="a regressor's columns of numbers")
    add("--covariates", type=_names, metavar="A,B", help="inputs that belong to a whole sample")
    add("--before", metavar="LABEL", help="a predictor's input")
    add("--after", metavar="LABEL", help="what a predictor is to give")
    add("--time", metavar="COLUMN", help="the column of times or frames")
    add("--id", metavar="COLUMN", help="the column that names each track")
    add("--recording", metavar="COLUMN", help="the column that names each recording, or none")
    vouch = "the tracks have the law's frame rate and unit of length, though they seem not to"
    add("--same-units", action="store_true", default=None, help=vouch)
    add("--farthest", action="store_true", default=None, help="farthest points of ModelNet meshes")
    add_read_options(parser)


def dataset(
    path: str | None,
    args: argparse.Namespace,
    model: Fitted | None = None,
    *,
    takes: str = "labels",
    on_disk: bool = True,
    columns: Sequence[str] | None = None,
    **more: Any,
) -> Dataset:
    """Return the data in raw units, since a model applies its own arcsinh.

    It is read as the `model`'s own data was, but by other `columns` if those are given.
    """
    if takes != "numbers":
        refuse(args, ["target"], "a model other than a regressor")
    if takes != "pairs":
        refuse(args, ["before", "after"], "a model other than a predictor")
    if path is None and takes in ("numbers", "pairs"):
        raise InputError(f"give your clouds with --data, or try --data toy-{takes}")
    labelling = Labelling(args.label, args.sample, args.group, None, args.covariates or ())
    labelling = replace(labelling, paired=takes == "pairs", supervised=takes != "clouds")
    if takes == "numbers":  # a label is what it is to learn
        if args.target:
            refuse(args, ["label"], "--target, which names the same")
        labelling = replace(labelling, label=None, targets=args.target or _names(args.label or ""))
    refuse(args, ["time", "id", "recording"], "a model of clouds; it is for a flow or for tracks")
    refuse(args, ["same_units"], "a model of clouds; it is for a law of motion")
    reader = Reader(replace(read_options(args), arcsinh=None), warn=tell, on_disk=on_disk)
    if model is not None:
        reader = model.reader(reader)
        labelling = model.labelling(labelling) if columns is None else labelling
    reader = reader if columns is None else replace(reader, columns=columns)
    how = {"labels": args.labels, "labelling": labelling, "reader": reader}
    data = open_dataset(path, farthest=bool(args.farthest), **how, **more)
    if data.kind != "own" and not args.columns:
        data = data.with_columns(reader.columns)
    return as_pairs(data, args.before, args.after) if takes == "pairs" else data


def refuse_unused(
    args: argparse.Namespace, paths: Sequence[str | None], sets: Sequence[Dataset]
) -> None:
    """Refuse the flags that none of these data sets has a use for."""
    kinds = [(data.kind, Path(path or "").is_dir()) for path, data in zip(paths, sets, strict=True)]
    if all(kind != "own" for kind, _ in kinds):
        refuse(args, [*_LABELLING, *_READING], "this data set, whose layout is fixed")
    if ("modelnet", True) not in kinds:
        refuse(args, ["farthest"], "data other than ModelNet's folders")


def snapshots(
    path: str | None, args: argparse.Namespace, arcsinh: float | None = None
) -> Snapshots:
    """Open a flow's snapshots, in raw units unless an `arcsinh` is given here."""
    unused = [*_LABELLING, "id", "recording", "same_units", "farthest"]
    refuse(args, unused, "a flow, whose table has only times")
    try:
        options = replace(read_options(args), arcsinh=arcsinh)
        found = open_snapshots(path or SIMULATED, time=args.time, options=options, warn=tell)
    except InputError as error:
        raise error.within(path) from None
    refuse_unread(args, [path])
    if found.simulated:
        refuse(args, ["time", *READ_FLAGS], "the simulated snapshots")
    return found


def tracks(paths: list[str] | None, args: argparse.Namespace) -> Tracks:
    refuse(args, [*_LABELLING, "farthest", "arcsinh"], "tracks")
    how = {"time": args.time, "identity": args.id, "reader": Reader(read_options(args), warn=tell)}
    how["same_units"] = bool(args.same_units)
    found = track_files.open_tracks(paths or track_files.SIMULATED, recording=args.recording, **how)
    refuse_unread(args, paths or [None])
    if found.simulated:
        refuse(args, ["time", "id", "recording", *READ_FLAGS], "the simulated tracks")
    return found


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def tell(text: str) -> None:
    if is_leader():
        print(text if text.isprintable() else repr(text), file=sys.stderr)
