"""`sdnlab flow` moves a file's cloud down an energy, or along a learnt flow."""

import argparse
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from operator import add
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from sdnlab.cli.files import (
    Record,
    add_read_options,
    for_each_file,
    model_cloud,
    open_cloud,
    read_options,
)
from sdnlab.cli.options import add_device, check_device, positive, refuse, whole
from sdnlab.cli.outputs import add_overwrite, check_out, write_output
from sdnlab.cli.printing import report_warnings, warnings_about
from sdnlab.data.folders import Reader
from sdnlab.data.snapshots import time_in
from sdnlab.devices import device_for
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
from sdnlab.errors import InputError, warn
from sdnlab.io import Reading
from sdnlab.io.reading import align
from sdnlab.io.writing import encode
from sdnlab.measure import Measure, mean_radius
from sdnlab.models import LearntFlow, load_as
from sdnlab.perturb import parted, subsample
from sdnlab.strays import without_strays
from sdnlab.sums import middle
from sdnlab.training.run import warn_if_unfinished
from sdnlab.transport import wasserstein

_TARGETS = ("sinkhorn", "energy-distance")
_NAMES = (*INTERACTIONS, *LANDSCAPES, *_TARGETS)

_LANDSCAPE_PAIRS = 25  # that cost a CPU as much as one point in a potential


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
    add("--start", type=time_in, metavar="TIME", help="the cloud's time (default: a flow's first)")
    add("--sample", type=whole(1), metavar="N", help="take N random points of each larger cloud")
    add("--seed", type=whole(0), default=0)
    add_overwrite(parser)
    add_device(parser)
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    check_device(args)
    check_out(args, [args.file, args.target, args.model])
    if bool(set(args.energy or ()) & set(_TARGETS)) != bool(args.target):
        raise InputError(f"--target goes with --energy {' or '.join(_TARGETS)}, and they need it")
    if args.model:
        refuse(args, ["blur", "temperature", "step", "steps"], "--model")
    else:
        refuse(args, ["duration", "start"], "--energy")
        if "sinkhorn" not in args.energy:
            refuse(args, ["blur"], "an energy other than sinkhorn")
    model = load_as(LearntFlow, args.model) if args.model else None
    if args.model:
        warn_if_unfinished(args.model)
    if model and model.scaling.arcsinh:
        refuse(args, ["arcsinh"], "a model that takes raw values, and applies its own arcsinh")

    reader = Reader(read_options(args))
    if model:
        reader = replace(reader, columns=model.course.columns, matrix=model.part)

    def describe(path: str, reading: Reading) -> Record:
        reading = _sampled(reading, args)
        cloud, record = _learnt(model, reading, args) if model else _descend(reading, args)
        content = encode(cloud, Path(args.out).suffix, cloud.columns or reading.columns)
        write_output(args.out, content, args)
        return {"out": args.out, "points": cloud.size, **record}

    return for_each_file([args.file], args, describe, _render, partial(open_cloud, reader=reader))


def _sampled(reading: Reading, args: argparse.Namespace) -> Reading:
    if not args.sample:
        return reading
    cloud = subsample(reading.surface(args.sample), args.sample, np.random.default_rng(args.seed))
    return replace(reading, cloud=cloud)


def _learnt(
    model: LearntFlow, reading: Reading, args: argparse.Namespace
) -> tuple[Measure, Record]:
    start = model.course.moment(args.start, "--start")
    if (duration := args.duration or model.course.times[-1] - start) <= 0:
        raise InputError("--start is at the last snapshot: give a --duration")
    cloud = model_cloud(reading, reading.cloud, model.course.columns)
    grid = model.course.grid(duration, start, beyond=True)
    pairs, steps = cloud.size**2 * len(model.reaches), len(grid) - 1
    model.to(device_for(args.device, points=cloud.size, pairs=pairs, steps=steps))
    record: Record = {"time": duration if args.start is None else start + duration}
    if model.course.counted and model.course.covers(grid[-1]):
        record["mass"] = model.mass(cloud, duration, start=start, seed=args.seed).item()
    return model.predict(cloud, duration, start=start, seed=args.seed), record


def _descend(reading: Reading, args: argparse.Namespace) -> tuple[Measure, Record]:
    """Run the gradient flow, and return its last cloud with a record of the run.

    It runs in float32, about an origin near the clouds unless a potential fixes one.
    """
    cloud, target = (
        parted(reading.cloud, args.seed),
        _target(reading, args) if args.target else None,
    )
    centre = middle((target or cloud).points, (target or cloud).weights)
    origin = centre * (not set(args.energy) & set(LANDSCAPES))
    most = 1000 if args.steps is None else args.steps
    is_paired = not set(args.energy) <= set(LANDSCAPES)
    partners = max(cloud.size, (target or cloud).size) if is_paired else _LANDSCAPE_PAIRS
    device = device_for(args.device, pairs=cloud.size * partners, steps=most)

    def near(cloud: Measure) -> Measure:
        return cloud.with_points(cloud.points - origin).to(torch.float32).to(device)

    parts = [_energy(name, target and near(target), args.blur) for name in args.energy]
    energy = reduce(add, parts, Entropy(args.temperature or 0))
    step = args.step or (0.05 if args.temperature else 0.4)
    if target and args.energy == ["energy-distance"]:  # its speed is about 1, in any units
        step = args.step or step * max(_distance(near(c)) for c in (cloud, target)) or step
    block = Descent(energy, step, torch.Generator(device).manual_seed(args.seed))
    state, steps, time = near(cloud), 0, 0.0
    first = energy(state).item()
    fall = 0.0
    for reached in tqdm(islice(block.run(state), most), total=most, disable=None):
        if not reached.step:
            break
        state, steps, time = reached.cloud, steps + 1, reached.time
        fall = reached.step * reached.speed**2
    record = {"steps": steps, "time": time, "first_energy": first, "energy": energy(state).item()}
    if steps == most and not args.temperature and most * fall > 0.01 * (first - record["energy"]):
        warn(f"the flow is still moving after {most:,} steps: raise --steps")
    elif most and not args.temperature and len(parts) == 1 and isinstance(parts[0], Sinkhorn):
        _check_arrival(state, parts[0], record["energy"])
    return cloud.with_points(state.points.cpu() + origin), record


def _distance(cloud: Measure) -> float:
    """Return the cloud's mean distance from the origin, without its strays."""
    return mean_radius(without_strays(cloud)).item()


def _check_arrival(cloud: Measure, energy: Sinkhorn, value: float) -> None:
    """Warn if the flow has stopped short of its target.

    A plan that is within its tolerance can still miss a few far points, and stop the flow.
    """
    gap = wasserstein(cloud, energy.target).item()
    blurred = 3 * energy.blur * cloud.dimension**0.5
    if gap > 2 * value**0.5 + blurred + 0.05 * energy.radius or gap > 2 * energy.radius:
        warn(f"the flow stopped short of the target, at a distance W2 of {gap:.3g}")


def _target(source: Reading, args: argparse.Namespace) -> Measure:
    try:
        with warnings_about(args.target):
            reading = open_cloud(args.target, args)
    except InputError as error:
        raise InputError(f"the target {args.target}: {error}") from None
    report_warnings(args.target, reading.warnings)
    return align(source, _sampled(reading, args))[1]


def _energy(name: str, target: Measure | None, blur: float | None) -> Energy:
    if target is not None and name in _TARGETS:
        return Sinkhorn(target, blur) if name == "sinkhorn" else EnergyDistance(target)
    return INTERACTIONS[name].energy() if name in INTERACTIONS else Potential(LANDSCAPES[name])


def _render(record: Record) -> str:
    text = f"wrote {record['points']:,} points at time {record['time']:.4g} to {record['out']}"
    if "mass" in record:
        return f"{text}; the population is {record['mass']:.3g} times as large"
    if "energy" not in record:
        return text
    return f"{text}; the energy went from {record['first_energy']:.4g} to {record['energy']:.4g}"
