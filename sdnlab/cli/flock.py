"""`sdnlab flock` finds where the birds in a file end up."""

import argparse
from pathlib import Path

import numpy as np
import torch

from sdnlab.cli.files import (
    Record,
    add_pool,
    add_read_options,
    for_each_file,
    open_cloud,
    read_options,
)
from sdnlab.cli.options import add_device, check_device, positive, refuse
from sdnlab.cli.outputs import add_overwrite, check_out, write_output
from sdnlab.cli.printing import report_warnings
from sdnlab.data.builtin.flocks import birds_in
from sdnlab.data.folders import Reader
from sdnlab.data.track_files import holds_tracks, open_track_table, open_tracks
from sdnlab.devices import CPU, device_for
from sdnlab.dynamics import CuckerSmale, NoFlockError
from sdnlab.dynamics.units import Units
from sdnlab.errors import InputError, warn
from sdnlab.io import Reading
from sdnlab.io.names import key
from sdnlab.io.writing import encode, table_csv
from sdnlab.measure import Measure, centred, finite
from sdnlab.models import FlockPredictor, load_as
from sdnlab.training.run import warn_if_unfinished

_DYNAMICS = ("kernel", "coupling", "reach", "exponent", "dt")
_USUAL_STEPS = 300
_MANY = 8000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--out", required=True, metavar="CSV")
    add_overwrite(parser)
    parser.add_argument("--predict", action="store_true", help="ask a network, and do not simulate")
    parser.add_argument("--model", help="that network's path (default: the shipped one)")
    add = parser.add_argument_group("dynamics (default: those of the paper's figures)").add_argument
    add("--kernel", choices=["figures", "text"])
    add("--coupling", type=float, metavar="K")
    add("--reach", type=float, help="the kernel's length")
    add("--exponent", type=float)
    add("--dt", type=float, help="the time step")
    add("--patience", type=float, help="give up at time PATIENCE / K (default 20000)")
    add = parser.add_argument_group("the dynamics' units, in the file's (default: 1)").add_argument
    add("--fit-units", action="store_true", help="choose those that suit the birds")
    add("--unit-length", type=positive, metavar="L")
    add("--unit-time", type=positive, metavar="T")
    add = parser.add_argument_group("a table of tracks").add_argument
    add("--frame", metavar="TIME", help="take the birds at this value of the time column")
    add("--time", metavar="COLUMN", help="the column of times or frames")
    add("--id", metavar="COLUMN", help="the column that names each track")
    add("--recording", metavar="COLUMN", help="the column that names each recording, or none")
    add("--take", metavar="NAME", help="the recording to take the frame from")
    add_device(parser)
    add_pool(parser)
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    check_device(args)
    settings = {name: getattr(args, name) for name in _DYNAMICS if getattr(args, name) is not None}
    step = CuckerSmale(**settings)
    model = load_as(FlockPredictor, args.model or "flock") if args.predict or args.model else None
    if model and repr(step) != repr(CuckerSmale()):
        raise InputError("the network knows only the figures' dynamics: drop --predict to simulate")
    if model:
        refuse(args, ["patience"], "a prediction")
    if args.model:
        warn_if_unfinished(args.model)
    if args.fit_units:
        refuse(args, ["unit_length", "unit_time"], "--fit-units")
    for_tracks = ["time", "id", "recording", "take"]
    refuse(args, for_tracks if args.frame is None else ["arcsinh"], "one frame of birds")
    check_out(args, [args.file, args.model])

    def limit_of(birds: Measure, ids: list[str] | None = None) -> Record:
        given = Units(args.unit_length or 1.0, args.unit_time or 1.0)
        units = Units.suiting(birds) if args.fit_units else given
        limit = _limit(birds, units, model or step, args)
        limit = limit.with_points(limit.points * units.length)
        write_output(args.out, _encoded(limit, Path(args.out).suffix, ids), args)
        scale = {"unit_length": units.length, "unit_time": units.time}
        return {"out": args.out, "points": birds.size, **scale}

    def describe(path: str, reading: Reading) -> Record:
        return limit_of(birds_in(reading))

    def of_tracks(path: str, _: None) -> Record:
        reader = Reader(read_options(args), warn=warn)
        roles = {"time": args.time, "identity": args.id, "recording": args.recording}
        tracks = open_tracks(path, reader=reader, **roles)
        tracks = tracks if args.take is None else tracks.recording(args.take)
        frame = tracks.frame_at(args.frame)
        ids = [tracks.names[k] for k in tracks.individuals[tracks.moving(frame)]]
        if lost := len(tracks.seen(frame)) - len(ids):
            warn(f"left out {lost:,} with no velocity, for lack of a step from the frame before")
        return limit_of(tracks.birds(frame), ids)

    if args.frame is None:
        return for_each_file([args.file], args, describe, _render, _open_birds)
    return for_each_file([args.file], args, of_tracks, _render, lambda *_: None)


def _open_birds(path: str, args: argparse.Namespace) -> Reading:
    """Return a file's birds, and refuse a tracker's file, whose columns are no velocities."""
    try:
        reading = open_cloud(path, args, refused=["sample", "time"], cure="choose a --frame, ")
    except InputError:
        _refuse_tracks(path, args)
        raise
    if "vx" not in map(key, reading.columns):
        _refuse_tracks(path, args)
    return reading


def _refuse_tracks(path: str, args: argparse.Namespace) -> None:
    if not (args.pool or args.columns) and _has_only_tracks(path, args):
        raise InputError(
            "choose a --frame of its tracks, or name positions and velocities with --columns"
        )


def _has_only_tracks(path: str, args: argparse.Namespace) -> bool:
    if Path(path).is_dir():
        return True
    try:
        table = open_track_table(path, Path(path).name, Reader(read_options(args)))
    except InputError:
        return False
    return holds_tracks(table) and not any(key(column.name) == "vx" for column in table.columns)


def _limit(
    own: Measure, units: Units, by: FlockPredictor | CuckerSmale, args: argparse.Namespace
) -> Measure:
    """Simulate or predict the birds' limit positions, in the paper's units."""
    birds, simulates = units.applied(own), isinstance(by, CuckerSmale)
    work = {"pairs": birds.size**2, "steps": _USUAL_STEPS} if simulates else {"points": birds.size}
    device = device_for(args.device, **work)
    cure = ""
    if not (units.suits(own) or args.fit_units or args.reach or args.coupling):
        cure = f". The dynamics were applied at {units}; --fit-units takes {Units.suiting(own)}"
    if isinstance(by, FlockPredictor):
        if birds.dimension != by.dimension:
            raise InputError("the network knows only birds in 2-D: drop --predict to simulate")
        limit = by.to(device).predict(birds)
        if doubt := by.doubt(birds, limit):
            report_warnings(args.file, [f"the prediction is unreliable: {doubt}{cure}"])
        return limit
    if birds.size > _MANY and device == CPU:
        slow = f"simulating {birds.size:,} birds takes minutes or more; --predict is immediate"
        report_warnings(args.file, [slow])
    try:
        return _simulated(by, birds, 2e4 if args.patience is None else args.patience, device)
    except NoFlockError as error:
        raise NoFlockError(f"{error}{cure}") from None


def _simulated(step: CuckerSmale, birds: Measure, patience: float, device: torch.device) -> Measure:
    """Simulate the birds to their limit.

    A card takes them about their mean place and velocity, since it may have only float32.
    """
    if device == CPU:
        return step.limit(birds, patience=patience)
    shift = step.limit(centred(birds).to(device), patience=patience).points.cpu()
    return birds.with_points(finite(shift + birds.mean()[: birds.dimension // 2]))


def _encoded(limit: Measure, suffix: str, ids: list[str] | None) -> bytes:
    if ids is None or suffix.lower() != ".csv":
        return encode(limit, suffix)
    places = dict(zip("xyz", limit.points.cpu().numpy().T, strict=False))
    return table_csv({"id": np.array(ids), **places})


def _render(record: Record) -> str:
    units = Units(record["unit_length"], record["unit_time"])
    wrote = f"wrote the limit of {record['points']:,} birds to {record['out']}"
    return f"{wrote}\nthe dynamics were applied at {units}, in the file's units"
