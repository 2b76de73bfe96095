"""`sdnlab distance` measures the Wasserstein distance between two files' clouds."""

import argparse
from dataclasses import replace

import numpy as np
import torch

from sdnlab.cli.files import add_read_options, open_cloud, refuse_unread
from sdnlab.cli.options import add_device, check_device, whole
from sdnlab.cli.printing import as_json, report_error, report_warnings, warnings_about
from sdnlab.devices import CPU, device_for
from sdnlab.errors import InputError, warn
from sdnlab.io import Reading
from sdnlab.io.limits import COMMAND_LIMITS
from sdnlab.io.reading import align
from sdnlab.measure import Measure, centred, finite
from sdnlab.perturb import subsample
from sdnlab.transport import sinkhorn, wasserstein

_SWEEPS = 60  # that Sinkhorn usually makes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A")
    parser.add_argument("b", metavar="B")
    method = parser.add_mutually_exclusive_group()
    method.add_argument("--p", type=float, default=2, help="the order of the distance (default 2)")
    method.add_argument(
        "--blur", type=float, help="estimate W2 as the root of the Sinkhorn divergence at this blur"
    )
    parser.add_argument(
        "--sample",
        type=whole(1, COMMAND_LIMITS.points),
        metavar="N",
        help="compare N random points of each larger cloud, or of each mesh's surface",
    )
    add_device(parser)
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    check_device(args)
    refuse_unread(args, [args.a, args.b])
    readings = []
    for path in (args.a, args.b):
        try:
            with warnings_about(path):
                reading = open_cloud(path, args)
            readings.append(_sampled(reading, args.sample) if args.sample else reading)
            report_warnings(path, reading.warnings)
        except InputError as error:
            report_error(path, error, args)
    if len(readings) < 2:
        return 1
    a, b = (cloud.named(()) for cloud in align(*readings))
    if args.blur is not None:
        distance = _blurred(
            a, b, args.blur, device_for(args.device, pairs=a.size * b.size, steps=_SWEEPS)
        )
    else:
        if device_for(args.device) != CPU:
            warn("the exact solver works on the CPU alone; the estimate of --blur takes a GPU")
        distance = wasserstein(a, b, args.p)
    print(as_json({"distance": distance.item()}) if args.json else f"{distance.item():.8g}")
    return 0


def _blurred(a: Measure, b: Measure, blur: float, device: torch.device) -> torch.Tensor:
    """Estimate W2 as the root of the Sinkhorn divergence.

    A card takes each cloud in float32 and about its mean, which loses nothing to an offset.
    """
    if device == CPU:
        return sinkhorn(a, b, blur).sqrt()
    near = (centred(cloud).to(torch.float32) for cloud in (a, b))
    x, y = (cloud.moved(finite(cloud.points)).to(device) for cloud in near)
    shift = (a.mean() - b.mean()).square().sum()
    return finite(sinkhorn(x, y, blur).cpu() + shift).sqrt()


def _sampled(reading: Reading, n: int) -> Reading:
    return replace(reading, cloud=subsample(reading.surface(n), n, np.random.default_rng(0)))
