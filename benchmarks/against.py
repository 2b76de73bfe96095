"""The blocks of two checkouts, forward and backward, in turns.

Each checkout runs this file in a process of its own, so it imports nothing else from here. The
times are CPU time, which other work on the machine disturbs least.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch

import sdnlab
from sdnlab import Measure, nn

SIZES = ((32, 100), (8, 256), (2, 1024), (1, 4096))
ROUNDS = 15
TURN = 0.15  # seconds


def interaction(batch: int, n: int, pointwise: bool = False) -> Callable[[], object]:
    block, cloud = nn.Interaction(32, 64), Measure(torch.randn(batch, n, 32, requires_grad=True))
    inputs, upstream = [cloud.points, *block.parameters()], torch.randn(batch, n, 64)

    def forward() -> torch.Tensor:
        if pointwise:
            weight, bias = block.halves()[0], block.linear.bias
            return torch.nn.functional.linear(cloud.points, weight, bias).relu()
        return block(cloud).points

    return lambda: torch.autograd.grad(forward(), inputs, upstream)


def shapes(batch: int, n: int) -> Callable[[], object]:
    """On the surfaces of ellipsoids, where an atom has about as many neighbours as in ModelNet."""
    model = sdnlab.load(sys.argv[1]).requires_grad_()
    sphere = torch.nn.functional.normalize(torch.randn(batch, n, 3), dim=-1)
    cloud = Measure(sphere * (0.15 + torch.rand(batch, 1, 3)))
    return lambda: torch.autograd.grad(model(cloud).square().sum(), list(model.parameters()))


CASES = {
    **{f"Interaction(32, 64), {b} × {n:,}": partial(interaction, b, n) for b, n in SIZES},
    "shapes, 32 × 256": partial(shapes, 32, 256),
}


def compare(checkout: Path) -> None:
    print(f"| Forward and backward, ms of CPU time | Now | {checkout} | Ratio, with quartiles |")
    model = checkout / "assets" / "shapes.safetensors"  # for both: their own may differ
    with ExitStack() as stack:
        both = Path(__file__).parents[1], checkout
        workers = [stack.enter_context(_start(each, model)) for each in both]
        for case in CASES:
            now, then = zip(
                *([_turn(w, case) for w in workers] for _ in range(ROUNDS)), strict=True
            )
            low, ratio, high = statistics.quantiles(b / a for a, b in zip(now, then, strict=True))
            times = " | ".join(f"{1e3 * statistics.median(each):,.2f}" for each in (now, then))
            print(f"| {case} | {times} | {ratio:.2f} ({low:.2f} to {high:.2f}) |", flush=True)


def _start(checkout: Path, model: Path) -> subprocess.Popen:
    return subprocess.Popen(
        [sys.executable, "-P", __file__, str(model)],
        env=os.environ | {"PYTHONPATH": str(checkout.resolve()), "PYTHONUTF8": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    )


def _turn(worker: subprocess.Popen, case: str) -> float:
    assert worker.stdin and worker.stdout
    print(case, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def _serve() -> None:
    calls: dict[str, Callable[[], object]] = {}
    for case in map(str.strip, sys.stdin):
        if case not in calls:
            torch.manual_seed(0)
            calls[case] = CASES[case]()
            calls[case]()
        times: list[float] = []
        while len(times) < 2 or sum(times) < TURN:
            start = time.process_time()
            calls[case]()
            times.append(time.process_time() - start)
        print(statistics.median(times), flush=True)


if __name__ == "__main__":
    _serve()
