"""`sdnlab flock`."""

import argparse

import torch

from sdnlab.cli.files import Record, add_read_options, check_out, for_each_file
from sdnlab.cli.options import add_device, check_device, refuse
from sdnlab.cli.pooled import SAMPLES, TIMES, add_pool, check_single
from sdnlab.cli.printing import report_warnings
from sdnlab.data.flocks import birds_in
from sdnlab.devices import CPU, device_for
from sdnlab.dynamics import CuckerSmale
from sdnlab.errors import InputError
from sdnlab.io import Reading
from sdnlab.io.writing import write
from sdnlab.measure import Measure, centred, finite
from sdnlab.models import FlockPredictor, load_as
from sdnlab.training.run import warn_if_unfinished

_DYNAMICS = ("kernel", "coupling", "reach", "exponent", "dt")
_MANY = 8000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--out", required=True, metavar="CSV")
    parser.add_argument("--predict", action="store_true", help="ask a network, and do not simulate")
    parser.add_argument("--model", help="that network's path (default: the shipped one)")
    add = parser.add_argument_group("dynamics (default: those of the paper's figures)").add_argument
    add("--kernel", choices=["figures", "text"])
    add("--coupling", type=float, metavar="K")
    add("--reach", type=float, help="the kernel's length")
    add("--exponent", type=float)
    add("--dt", type=float, help="the time step")
    add("--patience", type=float, help="give up at time PATIENCE / K (default 20000)")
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
    check_out(args.out, args.file, args.model)

    def describe(path: str, reading: Reading) -> Record:
        check_single(path, reading, args, f"{SAMPLES}|{TIMES}")
        birds = birds_in(reading)
        device = device_for(args.device, points=birds.size, pairs=0 if model else birds.size**2)
        if not model and birds.size > _MANY and device == CPU:
            slow = f"simulating {birds.size:,} birds takes minutes or more; --predict is immediate"
            report_warnings(args.file, [slow])
        patience = 2e4 if args.patience is None else args.patience
        if model:
            limit = model.to(device).predict(birds)
        else:
            limit = _simulated(step, birds, patience, device)
        write(args.out, limit)
        if model and (doubt := model.doubt(birds, limit)):
            report_warnings(args.file, [f"the prediction is unreliable: {doubt}"])
        return {"out": args.out, "points": birds.size}

    return for_each_file([args.file], args, describe, _render)


def _simulated(step: CuckerSmale, birds: Measure, patience: float, device: torch.device) -> Measure:
    """On a card, about the birds' mean place and velocity, since it may have only float32."""
    if device == CPU:
        return step.limit(birds, patience=patience)
    shift = step.limit(centred(birds).to(device), patience=patience).points.cpu()
    return birds.with_points(finite(shift + birds.mean()[: birds.dimension // 2]))


def _render(record: Record) -> str:
    return f"wrote the limit of {record['points']:,} birds to {record['out']}"
