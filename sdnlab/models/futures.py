"""The possible futures of each cell under a learnt flow, and the fates that they end in."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sdnlab.devices import sent
from sdnlab.errors import InputError
from sdnlab.io.table import quote
from sdnlab.measure import Measure, finite

if TYPE_CHECKING:
    from sdnlab.models.flow import LearntFlow

DRAWS = 200
"""A chance is a share of this many futures, so its standard error is at most 0.035."""

_CROWD = 1000  # atoms of the population that is followed beside the futures
_PARTNERS = 48  # of those, drawn anew for each step, that a future interacts with
_ROWS = 4096  # futures at a time, which fit a CPU's cache


class Futures(NamedTuple):
    """Some draws of the futures of some cells, in scaled coordinates."""

    paths: Tensor
    """These are the places `[times, cells, draws, d]`, or at the last time alone."""
    grown: Tensor
    """This is the logarithm of each future's number of descendants, `[cells, draws]`."""


class Descendants(NamedTuple):
    """What becomes of each atom of a cloud."""

    shares: Tensor
    """This is the share of its descendants that have each fate, `[n, fates]`."""
    grown: Tensor
    """This is the logarithm of its mean number of descendants."""

    def ancestry(self, weights: Tensor) -> Tensor:
        """Return `[n, fates]`: each atom's share of each fate's ancestors, given its weight.

        It is NaN for a fate that no descendant has.
        """
        masses = (weights.log() + self.grown).softmax(0)[:, None] * self.shares
        return masses / masses.sum(0)


def futures(
    model: "LearntFlow",
    cells: Tensor,
    population: Measure,
    grid: Sequence[float],
    draws: int,
    seed: int,
    *,
    whole: bool = False,
) -> Iterator[Futures]:
    """Yield the futures of scaled `cells` `[n, d]` in a scaled population, a few cells at a time.

    The futures feel the population, and it does not feel them. With `whole`, every step is kept.
    """
    generator = torch.Generator(cells.device).manual_seed(seed)
    middles = [(earlier + later) / 2 for earlier, later in pairwise(grid)]
    phases = sent(torch.from_numpy(model.course.phases(middles)), cells)[:, None]
    lengths = sent(torch.from_numpy(np.diff(grid) / model.course.unit), cells)[:, None]
    crowd = Measure(_spread_sample(population, _CROWD, generator))
    states = model.states(crowd, list(grid), generator)
    partners = [_spread_sample(state.cloud, _PARTNERS, generator)[None] for state in states]
    even = cells.new_full((1, _PARTNERS), 1 / _PARTNERS)
    for some in cells.split(max(_ROWS // draws, 1)):
        x, others = some.repeat_interleave(draws, 0)[None], iter(partners)
        kicks = (x.new_empty(x.shape).normal_(generator=generator) for _ in middles)
        path, grown = [x], torch.zeros_like(x[..., 0])
        for step in model.carry(x, phases, lengths, kicks, lambda *_: (next(others), even)):  # noqa: B023
            path, grown = [*path, step.points] if whole else [step.points], step.grown
        places = finite(torch.cat(path), wait=True)
        yield Futures(places.unflatten(1, (-1, draws)), grown.view(-1, draws))


def _spread_sample(cloud: Measure, n: int, generator: torch.Generator) -> Tensor:
    """Draw `n` atoms by weight, one from each of `n` slices across the cloud's widest column."""
    x, w = cloud.points, cloud.weights
    order = x[:, (w @ (x - w @ x).square()).argmax()].argsort()
    places = (torch.arange(n).to(w) + w.new_empty(n).uniform_(generator=generator)) / n
    edges = w[order].cumsum(0)
    return x[order[torch.searchsorted(edges, places * edges[-1]).clamp_max(len(x) - 1)]]


def descendants(
    model: "LearntFlow",
    cloud: Measure,
    fates: Sequence[Tensor],
    grid: Sequence[float],
    draws: int,
    seed: int,
) -> Descendants:
    """Return a scaled cloud's descendants. Each has the fate whose scaled cells are nearest."""
    cells, each = torch.cat(list(fates)), torch.eye(len(fates)).to(cloud.points)
    marks = torch.cat([mark.expand(len(fate), -1) for mark, fate in zip(each, fates, strict=True)])
    shares, sizes = [], []
    for paths, grown in futures(model, cloud.points, cloud, grid, draws, seed):
        shares.append((grown.softmax(1)[..., None] * marks[nearest(paths[-1], cells)]).sum(1))
        sizes.append(grown.logsumexp(1) - math.log(draws))
    return Descendants(torch.cat(shares).clamp_max(1), torch.cat(sizes))


def checked_fates(fates: Mapping[str, Any]) -> list[Measure]:
    """Return each fate's cells as a measure, or refuse fates among which none could be chosen."""
    if not isinstance(fates, Mapping) or len(fates) < 2:
        raise InputError(
            "give two or more fates by name, each with its cells: every future ends in one of them"
        )
    for name, cells in fates.items():
        if cells is None or (not isinstance(cells, Measure) and not len(cells)):
            raise InputError(f"the fate {quote(str(name))} has no cells")
    return [cells if isinstance(cells, Measure) else Measure(cells) for cells in fates.values()]


def nearest(places: Tensor, cells: Tensor) -> Tensor:
    """Return the row of `cells` that is nearest to each of the scaled places `[..., d]`."""
    rows, norms = (
        places.flatten(0, -2).split(max((1 << 20) // len(cells), 1)),
        cells.square().sum(1),
    )
    found = [norms.addmm(some, cells.T, alpha=-2).argmin(1) for some in rows]
    return torch.cat(found).view(places.shape[:-1])
