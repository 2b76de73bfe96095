"""A flow's loss: how far it carries one snapshot from the next, and what its explanation costs.

Snapshots leave much open, so the costs settle it: short paths that stay among cells, little
growth, one law for all times, and one noise for all columns. docs/cells.md says how they were
chosen.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sdnlab.models import LearntFlow
from sdnlab.models.flow import Step
from sdnlab.models.flow_gradient import squared_distances

_PARTNERS = 16  # atoms that stand for the population in the interaction
_FINE = 0.1  # the logarithm's weight in the kernel, which makes it see small shapes
_NEAR = 0.2  # in radii of the data: beyond this and the cells' spacing, an atom is astray
_ASIDE, _FAR_ASIDE = 1.5, 0.3  # a path's cost, and the distance at which that levels off
_MASS, _MOTION, _QUIET = 0.3, 4e-3, 0.1
_GROWTH, _COUNTED_GROWTH = 2.0, 0.3  # each over the number of cells, as a prior is
_STEADY, _EXTREME = 1e-2, 2e-3  # or a few cells' growth would stand in for all motion
_SHAPE_IN_TIME, _PACE_IN_TIME, _COLUMNS = 3e-3, 3.6e-3, 1e-3


class Leg(NamedTuple):
    """One gap between snapshots for each example of a batch, in scaled coordinates."""

    before: Tensor
    """These are two even samples of the earlier snapshot, one after the other: `[B, n, d]`."""
    after: Tensor
    goes_on: Tensor
    """This is 1 where the atoms of the leg before go on, in place of `before`, and else 0."""
    weight: Tensor
    """This multiplies the distance to `after`. Below 1, the later size is not known."""
    rarity: Tensor
    """This is 1 / (N − 1), for an earlier snapshot of N cells."""
    log_ratio: Tensor
    """This is the logarithm of the later snapshot's size over the earlier one's."""
    least_noise: Tensor
    """The noise of the whole gap should be at least this in each column: `[B, d]`."""
    phases: Tensor
    """This and the rest are for `LearntFlow.carry`, but with the batch's axis first."""
    lengths: Tensor
    kicks: Tensor


def losses(model: LearntFlow, legs: Sequence[Leg], softening: float) -> Tensor:
    """Return each example's loss over legs that follow each other."""
    x, rarity, total = legs[0].before, legs[0].rarity, _cost_of_change(model)
    logits, stride = torch.zeros_like(x[..., 0]), max(x.shape[1] // _PARTNERS, 1)

    def among(points: Tensor, grown: Tensor) -> tuple[Tensor, Tensor]:
        return points[:, ::stride], (logits + grown).detach()[:, ::stride].softmax(1)

    for leg in legs:
        x, rarity = (
            leg.before.lerp(x, leg.goes_on[:, None, None]),
            leg.rarity.lerp(rarity, leg.goes_on),
        )
        logits = (logits * leg.goes_on[:, None]).log_softmax(1)
        began = logits.exp().detach()
        phases, lengths, kicks = (t.transpose(0, 1) for t in (leg.phases, leg.lengths, leg.kicks))
        steps = list(model.carry(x, phases, lengths, kicks, among))
        x, logits = steps[-1].points, logits + steps[-1].grown
        apart = squared_distances(x, leg.after)
        total = total + leg.weight * discrepancy(x, logits, leg.after, apart, softening, rarity)

        drifts, rates = torch.stack([s.drift for s in steps]), torch.stack([s.rate for s in steps])
        squared_length, price = leg.lengths.sum(1, True).square(), leg.rarity * _GROWTH + _STEADY
        if model.course.counted:
            total = (
                total + _MASS * leg.weight.floor() * (logits.logsumexp(1) - leg.log_ratio).square()
            )
            rates, price = rates - rates.mean(2, True), leg.rarity * _COUNTED_GROWTH
        growth = rates.square().mean(0) * squared_length
        motion = drifts.square().sum(3).mean(0) * squared_length
        gaps = apart.amin(2).clamp_min(1e-12).sqrt()
        astray = (gaps - 1.2 * softening - _NEAR).relu().square()  # the kernel lets a few go far
        ended = logits.softmax(1)
        mass = (began + ended) / 2  # if atoms paid alike, a few would take all the weight cheaply
        growing = mass * growth * (price[:, None] + _EXTREME * growth)
        moving = _MOTION * mass.detach() * motion + leg.weight[:, None] * ended.detach() * astray
        total = total + (growing + moving).sum(1)
        total = total + _ASIDE * _off_the_way(steps, leg, gaps.detach().mean(1, True))
        if model.gains.noise:
            variance = (model.coefficients(leg.phases).noise.square() * leg.lengths[..., None]).sum(
                1
            )
            lack = leg.least_noise.log() - variance.clamp_min(1e-30).log() / 2
            total = total + _QUIET * lack.relu().square().mean(1)
    return total.where(x.abs().amax((1, 2)) < 1e6, torch.nan)  # it has diverged


def discrepancy(
    x: Tensor, logits: Tensor, y: Tensor, apart: Tensor, softening: float, rarity: Tensor
) -> Tensor:
    """Return a kernel distance 2 E c(X, Y) − E c(X, X′) − E c(Y, Y′), where c grows as r + log r.

    Its gradient is unbiased, where a transport loss on samples favours too little noise. So X and
    X′ come from the two halves of `x`. Pairs that began as one cell are taken out by `rarity`, or
    it would favour too much: noise makes a flow forget the accidents of the earlier sample.
    `apart` holds the squared distances from `x` to `y`.
    """

    def cost(squares: Tensor) -> Tensor:
        squares = squares + softening**2
        return squares.sqrt().add(squares.log(), alpha=_FINE)

    def pairs(a: Tensor, b: Tensor) -> Tensor:
        return cost(squared_distances(a, b).relu())

    def mean(v: Tensor, costs: Tensor, w: Tensor) -> Tensor:
        return (v.unsqueeze(1) @ costs @ w.unsqueeze(2)).flatten()

    weights = logits.unflatten(1, (2, -1)).softmax(2)
    (a, b), (u, v) = x.chunk(2, 1), weights.unbind(1)
    within, even = pairs(a, b), torch.full_like(y[..., 0], 1 / y.shape[1])
    twins = (cost((a - b).square().sum(2)) * u.detach()).sum(1)
    excess = mean(u.detach(), within, v.detach()) - twins  # or it would even out clusters' shares
    between = mean(weights.flatten(1) / 2, cost(apart.relu()), even)
    return 2 * between - mean(u, within, v) - rarity * excess - mean(even, pairs(y, y), even)


def _off_the_way(steps: Sequence[Step], leg: Leg, usual: Tensor) -> Tensor:
    """Return the cost of a short cut through a region where neither snapshot has cells.

    Only cells that lie beside a path count. Those ahead or behind would make a group that moves
    far linger, narrow and jump. `usual` is an atom's distance to the nearest cell at the end.
    """
    early, late = steps[len(steps) // 3], steps[2 * len(steps) // 3 - 1]
    x, drift = (
        torch.cat([a[:, ::2], b[:, 1::2]], 1)
        for a, b in [(early.points, late.points), (early.drift.detach(), late.drift.detach())]
    )
    cells = torch.cat([leg.before, leg.after], 1)
    nearest = squared_distances(x.detach(), cells).min(2, True).indices
    offsets, heading = x - cells.take_along_dim(nearest, 1), normalize(drift, dim=2)
    along = (offsets * heading).sum(2)
    across = (offsets.square().sum(2) - along.square()).clamp_min(1e-12).sqrt()
    excess = (across - 2 * along.detach().abs() - usual).relu().square()
    return (excess / (1 + excess / _FAR_ASIDE**2)).mean(1)


def _cost_of_change(model: LearntFlow) -> Tensor:
    """Return the cost of a law that differs among times and among columns."""
    if not (parts := model.development):
        return model.strengths.new_zeros(())
    shift, pace, louder, growth = (p.sum() for p in parts.timing.square().split(parts.sizes, 1))
    in_time = _SHAPE_IN_TIME * (shift + growth) + _PACE_IN_TIME * (pace + louder)
    return in_time + _COLUMNS * parts.log_noise.square().mean()
