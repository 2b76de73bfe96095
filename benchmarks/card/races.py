"""What is timed: for each piece of work, the ways to do it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import torch
from torch import Tensor

from benchmarks import rivals
from benchmarks.card.cases import quickest
from sdnlab import Measure, dynamics, kernels, nn, sinkhorn
from sdnlab.devices import CPU
from sdnlab.kernels.backend import Path

Call = Callable[[], Tensor | float]
Ways = dict[str, Callable[[], Call]]
"""Each makes its call only when asked, so that one that fails leaves the others."""

OURS, PLAIN, PAIRS, HOST = "sdnlab", "Its torch path", "Pair tensor", "sdnlab on the CPU"
BLUR = 0.05

_MOST_VALUES = 1 << 28  # in a pair tensor
_MOST_ON_HOST = 1 << 25  # pairs


def races(device: torch.device, shrink: int) -> Iterator[tuple[str, Ways]]:
    """Every size is divided by `shrink`, and for a trial only the first of each kind is taken."""
    kinds: dict[str, tuple[Callable[..., Ways], list[tuple[int, int]]]] = {
        "Interaction(32, 64)": (_interaction, [(32, 100), (2, 1024), (1, 4096), (1, 262_144)]),
        "LocalInteraction(32, 64)": (_local, [(32, 256), (1, 1024), (1, 102_400)]),
        "sinkhorn": (_sinkhorn, [(64, 100), (1, 1000), (1, 10_000)]),
        "CuckerSmale, a step": (_flock, [(1, 750), (1, 1500), (1, 4096), (1, 32_768)]),
    }
    for name, (ways, sizes) in kinds.items():
        for size in sizes if shrink == 1 else sizes[:1]:
            batch, n = (math.ceil(length / shrink) for length in size)
            if device != CPU or batch * n * n <= _MOST_ON_HOST:
                yield f"{name}, {batch} × {n:,}", ways(device, batch, n)


def _ours(make: Callable[[torch.device, Path], Call], device: torch.device, pairs: int) -> Ways:
    def way(device: torch.device, path: Path) -> Call:
        return kernels.use(path)(make(device, path))

    ways: Ways = {
        OURS: partial(way, device, quickest(device)),
        PLAIN: partial(way, device, "torch"),
    }
    if device != CPU and pairs <= _MOST_ON_HOST:
        ways[HOST] = partial(way, CPU, quickest(CPU))
    return ways


def _points(device: torch.device, *shape: int, draw: Callable = torch.randn) -> Tensor:
    return draw(shape, generator=torch.Generator().manual_seed(0)).to(device)


def _block(make: Callable, device: torch.device, batch: int, n: int, others: dict) -> Ways:
    """Forward, and backward to the points and the parameters."""

    def prepared(device: torch.device, way: Callable) -> Call:
        torch.manual_seed(0)
        block, upstream = make().to(device), _points(device, batch, n, 64)
        cloud = Measure(_points(device, batch, n, 32, draw=torch.rand).requires_grad_())

        def call() -> Tensor:
            torch.autograd.grad(
                y := way(block, cloud), [cloud.points, *block.parameters()], upstream
            )
            return y

        return call

    if 64 * batch * n * n > _MOST_VALUES:
        del others[PAIRS]
    ways = _ours(
        lambda on, _: prepared(on, lambda block, x: block(x).points), device, batch * n * n
    )
    return ways | {name: partial(prepared, device, way) for name, way in others.items()}


def _interaction(device: torch.device, batch: int, n: int) -> Ways:
    others = {PAIRS: rivals.pair_tensor}
    if find_spec("pykeops") and device.type != "mps" and n <= 4096:
        others["KeOps"] = rivals.keops
    return _block(lambda: nn.Interaction(32, 64), device, batch, n, others)


def _local(device: torch.device, batch: int, n: int) -> Ways:
    make = partial(nn.LocalInteraction, 32, 64, (32 / n / math.pi) ** 0.5, 2)  # 32 neighbours
    return _block(make, device, batch, n, {PAIRS: rivals.masked_pair_tensor})


def _sinkhorn(device: torch.device, batch: int, n: int) -> Ways:
    def ours(device: torch.device, _: Path) -> Call:
        return partial(sinkhorn, *map(Measure, _points(device, 2, batch, n, 2)), BLUR)

    def geomloss() -> Call:
        loss = import_module("geomloss").SamplesLoss(blur=BLUR, scaling=0.9, backend="tensorized")
        x, y = _points(device, 2, batch, n, 2)
        return lambda: 2 * loss(x, y)

    ways = _ours(ours, device, batch * n * n)
    return ways | {"geomloss": geomloss} if find_spec("geomloss") else ways


def _flock(device: torch.device, _: int, n: int) -> Ways:
    """Each call gives the change in the velocities."""
    step = dynamics.CuckerSmale()

    def ours(device: torch.device, _: Path) -> Call:
        birds = Measure(_points(device, n, 4))
        return lambda: (step(birds).points - birds.points)[:, 2:]

    def broadcast(p: Tensor, v: Tensor) -> Tensor:
        psi = (
            1 + (p[:, None] - p).square().sum(-1, keepdim=True) / step.reach**2
        ) ** -step.exponent
        return step.dt * step.coupling * (psi * (v - v[:, None])).mean(1)

    ways = _ours(ours, device, n * n)
    if 4 * n * n <= _MOST_VALUES:
        ways[PAIRS] = lambda: partial(broadcast, *_points(device, n, 4).chunk(2, 1))
    return ways
