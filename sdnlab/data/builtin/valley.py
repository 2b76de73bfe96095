"""Simulated cells in a valley that forks. Their drift, noise, growth and fates are all known."""

from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor

from sdnlab.dynamics import Descent, Energy, Entropy, Gaussian, Potential
from sdnlab.measure import Measure

TIMES = (0.0, 0.4, 1.0, 1.8, 2.8, 4.0)
NOISE = 0.25
"""This is σ of the cells that divide."""

_STEP = 0.04
_CROWD = 300  # cells that stand for the population in the interaction


def _valley(x: Tensor) -> Tensor:
    """Return a potential that slopes down along x, and forks into two troughs on the way."""
    along, across = x.unbind(-1)
    return 0.14 * (along - 2.2) ** 2 + 0.3 * (across**2 - 1.1 * torch.tanh(along + 0.6)) ** 2


def true_energy() -> Energy:
    """Return the simulated population's energy: a forking valley, near repulsion and noise."""
    return Potential(_valley) + Gaussian(0.6, -0.9) + Entropy(0.01)


def true_growth(x: Tensor) -> Tensor:
    """Return the rate of growth: cells divide in the upper trough, and die in the lower."""
    along, across = x.unbind(-1)
    return 0.1 + 0.45 * torch.tanh(2 * across) * torch.sigmoid(2 * (along + 0.6))


def _first(count: int, generator: torch.Generator) -> Tensor:
    return 0.3 * torch.randn(count, 2, generator=generator) - torch.tensor([1.6, 0])


def steady(seed: int) -> list[Measure]:
    """Return snapshots of cells that neither divide nor die, with other cells in each."""
    generator, sizes = torch.Generator().manual_seed(seed), [500, 400, 600, 450, 550, 500]
    cloud, now, clouds = Measure(_first(sum(sizes), generator)), 0.0, []
    states = Descent(true_energy(), _STEP, generator).run(cloud)
    for time, rows in zip(TIMES, torch.arange(cloud.size).split(sizes), strict=True):
        while now < time - 1e-6:
            cloud, _, now, *_ = next(states)
        clouds.append(Measure(cloud.points[rows]))
    return clouds


def dividing(seed: int, cells: int = 1000) -> list[Measure]:
    """Return snapshots whose sizes follow the population's, from that many cells in the first."""
    generator, clouds = torch.Generator().manual_seed(seed), []
    kept = {round(time / _STEP) for time in TIMES}
    states = _states(_first(8 * cells, generator), generator)
    for step, (x, sizes) in enumerate(islice(states, max(kept) + 1)):
        if step in kept:
            count = round(cells * sizes.mean().item())
            clouds.append(Measure(x[torch.multinomial(sizes, count, True, generator=generator)]))
    return clouds


def true_fates(cells: Tensor, start: float, draws: int = 200) -> Tensor:
    """Return the share of each cell's descendants that end in the upper trough."""
    generator = torch.Generator().manual_seed(0)
    states = _states(_first(_CROWD, generator), generator)
    x, sizes = next(islice(states, round(start / _STEP), None))
    x = torch.cat([x, cells.float().repeat_interleave(draws, 0)])
    states = _states(x, generator, torch.cat([sizes, torch.ones(len(cells) * draws)]))
    x, sizes = next(islice(states, round((TIMES[-1] - start) / _STEP), None))
    sizes, is_upper = sizes[_CROWD:].view(-1, draws), x[_CROWD:, 1].view(-1, draws) > 0
    return (sizes * is_upper).sum(1) / sizes.sum(1)


def _states(
    x: Tensor, generator: torch.Generator, sizes: Tensor | None = None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the cells at each step, with the mean number of descendants of each."""
    energy, sizes = true_energy(), torch.ones(len(x)) if sizes is None else sizes
    while True:
        yield x, sizes
        drift = energy.velocity(Measure(x[:_CROWD], sizes[:_CROWD]), x)
        kick = NOISE * _STEP**0.5 * torch.randn(x.shape, generator=generator)
        x, sizes = x + _STEP * drift + kick, sizes * (_STEP * true_growth(x)).exp()
