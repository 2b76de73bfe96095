"""Transport that may leave mass where it is, at a price. geomloss makes the iterations.

geomloss stops after a fixed schedule, far from the optimum, and its gradient lacks a factor that
matters when the blur nears the reach. So it is called in rounds until the plan is right, and only
its potentials are used. Lengths are in blurs: the cost is |x − y|² / 2, ε is 1, and ρ is reach².
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sdnlab.devices import sent
from sdnlab.errors import InputError
from sdnlab.kernels import entropic
from sdnlab.kernels.gibbs import log_weights
from sdnlab.measure import Measure
from sdnlab.transport.coupling import Solution
from sdnlab.transport.pairing import dense

_ITERATIONS = 4  # in a round
_MOST_ROUNDS = 200  # at each blur
_MEMORY = 10  # rounds, from which Anderson's method extrapolates
_DROPPED = 60  # in ρ: the largest potential, at which an atom moves e⁻⁶⁰ of its mass
_FINEST = 1e-6  # of the clouds' extent: the least blur that leaves an exponent four digits


class _Cloud(NamedTuple):
    points: Tensor
    weights: Tensor


class _Problem(NamedTuple):
    """Two batches and ρ. Its unknown `g` is the potential on y."""

    x: _Cloud
    y: _Cloud
    rho: float

    def at_blur(self, blur: float) -> "_Problem":
        x, y = (_Cloud(points / blur, weights) for points, weights in (self.x, self.y))
        return _Problem(x, y, self.rho / blur**2)

    def answer(self, g: Tensor) -> Tensor:
        """Return the best potential on x."""
        f = entropic.pull(self.x.points, *self.y, g, 0).potential / (1 + 1 / self.rho)
        return f.clamp_max(_DROPPED * self.rho)

    def dual(self, f: Tensor, g: Tensor) -> Tensor:
        """Return the cost, if `f` answers `g`. Its error is of second order in that of `g`."""
        kept = [
            (cloud.weights * (-potential / self.rho).expm1()).where(cloud.weights > 0, 0).sum(1)
            for cloud, potential in ((self.x, f), (self.y, g))
        ]
        return -(self.rho + 1) * kept[0] - self.rho * kept[1]

    def field(self, g: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cost's first variation in x at some places, and its gradient there."""
        potential, partner = entropic.pull(at, *self.y, g, 0)
        moved = (-potential / (self.rho + 1)).clamp_max(200)  # the log of the share of the mass
        return -(self.rho + 1) * moved.expm1(), moved.exp().unsqueeze(2) * (at - partner)

    def solve(self, g: Tensor, tolerance: float) -> tuple[Tensor, float, int]:
        """Return the potential, the share of the mass that goes wrongly, and the iterations."""
        (x, y, rho), f = self, self.answer(g)
        ends, steps = list[Tensor](), list[Tensor]()
        for made in range(_MOST_ROUNDS + 1):
            a, b = ((log_weights(c.weights) - p / rho).exp() for c, p in ((x, f), (y, g)))
            back = entropic.pull(y.points, *x, f, 0).potential
            errors = (b - (log_weights(y.weights) + g - back).exp()).abs().sum(1)
            if errors.max() <= tolerance or made == _MOST_ROUNDS:
                break
            # What is left to find solves a problem of the same kind, with other weights and costs.
            rows, columns = _joined(x, (1 + 1 / rho) * f), _joined(y, (1 + 1 / rho) * g)
            end = (g + _iterated(a, rows, b, columns, rho)).clamp_max(_DROPPED * rho)
            ends, steps = [*ends[-_MEMORY:], end], [*steps[-_MEMORY:], end - g]
            guess = _mixed(ends, steps, b).clamp_max(_DROPPED * rho)
            tries = [(self.answer(each), each) for each in (end, guess)]
            is_better = (self.dual(*tries[1]) > self.dual(*tries[0])).unsqueeze(1)
            f, g = (mixed.where(is_better, plain) for plain, mixed in zip(*tries, strict=True))
        return g, errors.max().item(), made * _ITERATIONS


class UnbalancedCoupling:
    """Two batches of one length, dtype and device. Call `solve`, and then the rest."""

    def __init__(self, a: Measure, b: Measure, blur: float, reach: float, tolerance: float):
        self._given, self._origin = dense(a, b)
        self.blur, self.tolerance = blur, tolerance
        x, y = (_Cloud(c.points.detach() / blur, c.weights.detach()) for c in self._given)
        self._span = max(c.points.norm(dim=2).where(c.weights > 0, 0).max().item() for c in (x, y))
        if self._span * _FINEST > 1:
            raise InputError(
                f"a blur of {blur:.3g} is nothing beside clouds {self._span * blur:.3g} across: "
                "the reach and the blur are in the data's units"
            )
        rho = min(reach / blur, 1e9) ** 2
        self._across, self._own = _Problem(x, y, rho), (_Problem(x, x, rho), _Problem(y, y, rho))

    def solve(self, start: Tensor | None = None, scaling: float | None = None) -> Solution:
        """Solve to the tolerance, from an earlier solution's potential or else from a wide blur."""
        across, scaling, iterations = self._across, scaling or 0.5, 0
        g, widest = 0 * across.y.weights, max(min(self._span, across.rho**0.5), 1)
        if start is not None:
            g, widest = sent(start, g) / self.blur**2, 1
        for stage in range(math.ceil(-math.log(widest, scaling)), -1, -1):
            blur = scaling**-stage
            g, error, made = across.at_blur(blur).solve(g / blur**2, self.tolerance)
            g, iterations = g * blur**2, iterations + made
        self._g = g
        self._own_g = [
            own.solve(own.answer(0 * own.y.weights) / 2, self.tolerance)[0] for own in self._own
        ]
        blurs = g.new_full((len(g),), self.blur)
        return Solution(error <= self.tolerance, error, iterations, g * self.blur**2, blurs)

    def divergence(self) -> Tensor:
        """Return `[B]`, in units of W2². It has first derivatives in points and weights."""
        (x, y, rho), f = self._across, self._across.answer(self._g)
        value = self._across.dual(f, self._g)
        ways = (self._across, self._g), (_Problem(y, x, rho), f)
        change = torch.zeros_like(value)
        for cloud, (way, p), own, q in zip(self._given, ways, self._own, self._own_g, strict=True):
            value = value - own.dual(own.answer(q), q) / 2
            if cloud.points.requires_grad or cloud.weights.requires_grad:
                points, weights = own.x
                heights, slopes = map(torch.sub, way.field(p, points), own.field(q, points))
                moves = (slopes * (cloud.points - cloud.points.detach())).sum(2) / self.blur
                change = change + (weights * moves + heights * (cloud.weights - weights)).sum(1)
        return 2 * self.blur**2 * (value.clamp_min(0) + change)

    def slopes(self, at: Tensor | None = None) -> Tensor:
        """Return the first variation's gradient, at the first cloud's atoms or at `[B, k, d]`."""
        places = self._across.x.points
        if at is not None:
            places = (sent(at, places) - self._origin) / self.blur
        there, own = self._across.field(self._g, places), self._own[0].field(self._own_g[0], places)
        return 2 * self.blur * (there[1] - own[1])

    def plan(self) -> Tensor:
        """Return `[B, n, m]`, whose total is the mass that is moved."""
        (x, y, _), f = self._across, self._across.answer(self._g)
        rows, columns = f + log_weights(x.weights), self._g + log_weights(y.weights)
        return (-_reduced_cost(_joined(x, rows), _joined(y, columns))).exp()


def unbalanced_divergence(
    xs: Measure,
    ys: Measure,
    blur: float | None,
    reach: float,
    tolerance: float,
    start: Solution | None,
    scaling: float | None,
) -> tuple[Tensor, Solution]:
    """Return the divergences of two like batches. Each pair with its own blur is solved apart."""
    values, found = [], []
    starts = None if start is None else start.potential_like(ys.weights)
    for rows in [slice(None)] if blur else [slice(k, k + 1) for k in range(len(xs))]:
        a, b = (Measure._trusted(c.points[rows], c.weights[rows]) for c in (xs, ys))
        own = blur or default_blur(reach, a[0], b[0])
        coupling = UnbalancedCoupling(a, b, own, reach, tolerance)
        found.append(coupling.solve(None if starts is None else starts[rows], scaling))
        values.append(coupling.divergence())
    worst = max(found, key=lambda solution: solution.error)
    potential, blurs = torch.cat([s.potential for s in found]), torch.cat([s.blur for s in found])
    return torch.cat(values), replace(worst, potential=potential, blur=blurs)


def default_blur(reach: float, *clouds: Measure) -> float:
    """Return a tenth of the reach, or if that is less, a twentieth of the larger cloud's radius.

    The radius is a median, so that an outlier does not set the blur.
    """
    radii = []
    for cloud in clouds:
        points, weights = cloud.points.detach().cpu().numpy(), cloud.weights.detach().cpu().numpy()
        median = partial(np.quantile, q=0.5, axis=0, weights=weights, method="inverted_cdf")
        radii.append(float(median(np.linalg.norm(points - median(points), axis=1))))
    return min(reach / 10, max(radii) / 20 or math.inf)


def _iterated(a: Tensor, x: Tensor, b: Tensor, y: Tensor, rho: float) -> Tensor:
    """Return geomloss's potential on y after one round. Its schedule is held at the last blur."""
    from geomloss import SamplesLoss

    loss = SamplesLoss(
        blur=1.0,
        reach=rho**0.5,
        diameter=1 + 1e-12,
        scaling=(1 + 1e-12) ** (-1 / (_ITERATIONS - 2.5)),
        cost=_reduced_cost,
        debias=False,
        potentials=True,
        backend="tensorized",
    )
    with torch.no_grad():  # on leaving, this undoes geomloss's switching it on
        return loss(a, x, b, y)[1]


def _mixed(ends: list[Tensor], steps: list[Tensor], masses: Tensor) -> Tensor:
    """Return Anderson's mixture of the rounds' ends: the one whose step would be the shortest."""
    rows = torch.stack(steps, 1) * masses.sqrt().unsqueeze(1)
    gram = rows @ rows.mT
    gram = gram + 1e-9 * gram.diagonal(0, 1, 2).diag_embed()
    shares = torch.linalg.solve_ex(gram, torch.ones_like(gram[..., :1])).result
    return (torch.stack(ends, 1) * shares / shares.sum(1, keepdim=True)).sum(1)


def _joined(cloud: _Cloud, potential: Tensor) -> Tensor:
    return torch.cat([cloud.points, potential.unsqueeze(2)], 2)


def _reduced_cost(x: Tensor, y: Tensor) -> Tensor:
    """Return |x − y|² / 2, less the potential that each row carries in its last column."""
    rows, columns = (z[..., :-1].square().sum(2, keepdim=True) / 2 - z[..., -1:] for z in (x, y))
    return torch.baddbmm(rows + columns.mT, x[..., :-1], y[..., :-1].mT, alpha=-1)
