"""Let the cloud in a file flow down an energy, or along a learnt flow, and write its last state."""

import argparse
from dataclasses import replace
from functools import reduce
from itertools import islice
from operator import add

import numpy as np
import torch
from tqdm import tqdm

from sdnlab.cli.files import Record, add_read_options, check_out, for_each_file, open_file
from sdnlab.cli.files import report_warnings as warn
from sdnlab.cli.options import positive, whole
from sdnlab.dynamics import (
    Descent,
    Energy,
    EnergyDistance,
    Entropy,
    Potential,
    Sinkhorn,
)
from sdnlab.dynamics.landscapes import LANDSCAPES
from sdnlab.dynamics.named import INTERACTIONS
from sdnlab.errors import InputError
from sdnlab.io import Reading
from sdnlab.io.reading import align, with_columns
from sdnlab.io.writing import write
from sdnlab.measure import Measure, mean_radius
from sdnlab.models import LearntFlow, load_as
from sdnlab.perturb import parted, subsample

_TARGETS = ("sinkhorn", "energy-distance")
_NAMES = (*INTERACTIONS, *LANDSCAPES, *_TARGETS)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "--energy",
        action="append",
        choices=_NAMES,
        metavar="NAME",
        help=f"{', '.join(_NAMES)}; several add up",
    )
    what.add_argument("--model", help="a learnt flow's path, in place of an energy")
    add("--target", metavar="FILE", help=f"the cloud that {' and '.join(_TARGETS)} lead to")
    add("--out", required=True, metavar="CSV")
    add("--blur", type=positive, help="Sinkhorn's (default: 1/200 of the target's mean radius)")
    add("--temperature", type=positive, metavar="T", help="add entropy, as noise")
    add("--step", type=positive, help="the longest time step (default: 0.4, or 0.05 with noise)")
    add("--steps", type=whole(0), help="at most; a flow at rest stops (default 1000)")
    add("--duration", type=positive, help="of a learnt flow (default: its whole course)")
    add("--sample", type=whole(1), metavar="N", help="take N random points of each larger cloud")
    add("--seed", type=whole(0), default=0)
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    check_out(args.out)
    if bool(set(args.energy or ()) & set(_TARGETS)) != bool(args.target):
        raise InputError(f"--target goes with --energy {' or '.join(_TARGETS)}, and they need it")
    unused = ("blur", "temperature", "step", "steps") if args.model else ("duration",)
    if given := [name for name in unused if getattr(args, name) is not None]:
        raise InputError(f"--{given[0]} does not go with --{'model' if args.model else 'energy'}")
    model = load_as(LearntFlow, args.model) if args.model else None

    def describe(path: str, reading: Reading) -> Record:
        if model and not args.columns:
            names = model.course.columns
            reading = with_columns(reading, names, lambda names: open_file(path, args, names))
        reading = _sampled(reading, args)
        cloud, record = _learnt(model, reading.cloud, args) if model else _descend(reading, args)
        write(args.out, cloud, reading.columns)
        return {"out": args.out, "points": cloud.size, **record}

    return for_each_file([args.file], args, describe, _render)


def _sampled(reading: Reading, args: argparse.Namespace) -> Reading:
    if not args.sample:
        return reading
    cloud = subsample(reading.surface(args.sample), args.sample, np.random.default_rng(args.seed))
    return replace(reading, cloud=cloud)


def _learnt(model: LearntFlow, cloud: Measure, args: argparse.Namespace) -> tuple[Measure, Record]:
    duration = args.duration or model.course.times[-1] - model.course.times[0]
    return model.predict(cloud, duration, seed=args.seed), {"time": duration}


def _descend(reading: Reading, args: argparse.Namespace) -> tuple[Measure, Record]:
    """In float32, about an origin near the clouds unless a potential fixes one."""
    cloud, target = (
        parted(reading.cloud, args.seed),
        _target(reading, args) if args.target else None,
    )
    origin = (target or cloud).mean() * (not set(args.energy) & set(LANDSCAPES))

    def near(cloud: Measure) -> Measure:
        return cloud.with_points(cloud.points - origin).to(torch.float32)

    parts = [_energy(name, target and near(target), args.blur) for name in args.energy]
    energy = reduce(add, parts, Entropy(args.temperature or 0))
    step = args.step or (0.05 if args.temperature else 0.4)
    if target and args.energy == ["energy-distance"]:  # its speed is about 1, in any units
        step = args.step or step * max(mean_radius(near(c)).item() for c in (cloud, target)) or step
    block = Descent(energy, step, torch.Generator().manual_seed(args.seed))
    state, steps, time = near(cloud), 0, 0.0
    first = energy(state).item()
    most, fall = 1000 if args.steps is None else args.steps, 0.0
    for moment in tqdm(islice(block.run(state), most), total=most, disable=None):
        if not moment.step:
            break
        state, steps, time = moment.cloud, steps + 1, moment.time
        fall = moment.step * moment.speed**2
    record = {"steps": steps, "time": time, "first_energy": first, "energy": energy(state).item()}
    if steps == most and not args.temperature and most * fall > 0.01 * (first - record["energy"]):
        warn(args.file, [f"the flow is still moving after {most:,} steps: raise --steps"])
    return cloud.with_points(state.points + origin), record


def _target(source: Reading, args: argparse.Namespace) -> Measure:
    try:
        reading = open_file(args.target, args)
    except InputError as error:
        raise InputError(f"the target {args.target}: {error}") from None
    warn(args.target, reading.warnings)
    return align(source, _sampled(reading, args))[1]


def _energy(name: str, target: Measure | None, blur: float | None) -> Energy:
    if target is not None and name in _TARGETS:
        return Sinkhorn(target, blur) if name == "sinkhorn" else EnergyDistance(target)
    return INTERACTIONS[name].energy() if name in INTERACTIONS else Potential(LANDSCAPES[name])


def _render(record: Record) -> str:
    text = f"wrote {record['points']:,} points at time {record['time']:.4g} to {record['out']}"
    if "energy" not in record:
        return text
    return f"{text}; the energy went from {record['first_energy']:.4g} to {record['energy']:.4g}"
