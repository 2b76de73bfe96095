"""Entropic transport between two batches of measures, in any units and at any offset."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, NamedTuple, Self, TypeVar, cast

import torch
from torch import Tensor

from sdnlab.devices import sent
from sdnlab.errors import InputError, warn
from sdnlab.kernels import entropic, gibbs
from sdnlab.kernels.entropic import Budget
from sdnlab.kernels.gibbs import Pull
from sdnlab.measure import Measure, centred
from sdnlab.transport.annealing import annealed
from sdnlab.transport.pairing import finite_length

F = TypeVar("F", bound=Callable[..., Any])

_WIDE = 500  # blurs in a radius, beyond which float32 loses the kernel's exponents
_NARROW = 0.2  # blurs in a radius, below which the value is in the exponents' last digits
_TIGHT = 1e-4  # the least tolerance for float32
_WARM = Budget(last=60)  # beyond which it is quicker to start again
_ANNEALED = 3  # halvings of the blur that geomloss makes, if it is asked


@dataclass(frozen=True)
class Solution:
    """Where the Sinkhorn solver ended. As `start`, it speeds up a similar problem."""

    converged: bool
    """Whether every pair of clouds met the tolerance."""
    error: float
    """The share of the mass that the worst plan delivers wrongly."""
    iterations: int
    potential: Tensor = field(repr=False)
    """`[B, m]`, on the second cloud, for the cost |x − y|² / 2 with each cloud about its mean."""

    def checked(self) -> Self:
        if not self.converged:
            warn(
                f"Sinkhorn's plan has not converged, and delivers {self.error:.2g} of the mass "
                "wrongly: use a larger blur or tolerance, or the exact distance"
            )
        return self


def _precise(method: F) -> F:
    """Autocast would leave an exponent three digits."""

    @wraps(method)
    def inner(self: "Coupling", *arguments: Any) -> Any:
        if not torch.is_autocast_enabled(kind := self.device.type):
            return method(self, *arguments)
        with torch.autocast(kind, enabled=False):
            return method(self, *arguments)

    return cast(F, inner)


class _Cloud(NamedTuple):
    """About its mean, in blurs, and cut off from autograd."""

    points: Tensor
    weights: Tensor


class Coupling:
    """Two batches of one length, dtype and device. Call `solve` or `approach`, and then the rest.

    With a squared cost the means separate out exactly, so each cloud is taken about its own.

    Args:
        radius: about how far the atoms lie from their mean. Without it they are measured, for
            which a card waits, and float64 or a wider blur is taken if they need it.
    """

    def __init__(
        self, a: Measure, b: Measure, blur: float, tolerance: float, radius: float | None = None
    ):
        self.device, self.blur, self.tolerance = a.points.device, blur, tolerance
        self._centre(a, b)
        if radius is None:
            radii = [(c.points.detach().norm(dim=2) * (c.weights > 0)).max() for c in self._centred]
            radius = finite_length(torch.maximum(*radii).item())
            if 0 < radius < _NARROW * blur and not a.points.is_mps:
                self.tolerance = min(tolerance, _TIGHT**2)
            dtype, demanding = a.points.dtype, radius > _WIDE * blur or self.tolerance < _TIGHT
            if demanding and dtype != torch.float64 and not a.points.is_mps:
                self._centre(_doubled(a), _doubled(b))
                dtype = torch.float64
            if (finest := 3 * torch.finfo(dtype).eps ** 0.5 * radius) > blur:
                warn(f"the blur was raised from {blur:.3g}, which is too fine for clouds so wide")
                self.blur = finest
        self.radius = radius
        self._halvings = math.ceil(math.log2(max(radius / self.blur / 2, 1)))
        self._x, self._y = map(self._in_blurs, self._centred)

    @_precise
    def _centre(self, a: Measure, b: Measure) -> None:
        self._origin = a.mean().detach().unsqueeze(1)
        a, b = (cloud.with_points(cloud.points - self._origin) for cloud in (a, b))
        self._mean = a.mean()
        self._shift, self._centred = self._mean - b.mean(), (centred(a), centred(b))

    def _in_blurs(self, cloud: Measure) -> _Cloud:
        points, weights = cloud.points.detach() / self.blur, cloud.weights.detach()
        if cloud.weights.requires_grad:  # then `centred` has left the padding where it was
            points = points.where(weights.unsqueeze(2) > 0, 0)
        return _Cloud(points, weights)

    @_precise
    def solve(self, start: Solution | None = None, scaling: float | None = None) -> Solution:
        """To the tolerance: from `start` if that is near, and otherwise from a wide blur."""
        pairs, sweeps = self._kernel(), 0

        def attempt(g: Tensor | None, halvings: int, budget: Budget) -> Solution:
            found = entropic.solve(pairs, g, halvings, self.tolerance, budget)
            self._g, error = found.g, found.error.max().item()
            met = error <= self.tolerance
            return Solution(met, error, sweeps + found.sweeps, found.g * self.blur**2)

        if start is not None:
            if (solution := attempt(self._resumed(start), 0, _WARM)).converged:
                return solution
            sweeps = solution.iterations
        g, halvings = (None, self._halvings) if scaling is None else self._annealed(scaling)
        return attempt(g, halvings, Budget())

    @_precise
    def approach(self, budget: Budget) -> None:
        """As far towards the tolerance as the budget goes, without a report for which to wait."""
        self._g = entropic.solve(self._kernel(), None, self._halvings, self.tolerance, budget).g

    def _kernel(self) -> gibbs.Gibbs:
        (x, a), (y, b) = self._x, self._y
        return entropic.kernel(x, a, y, b, self.tolerance)

    def _resumed(self, start: Solution) -> Tensor:
        if not isinstance(start, Solution):
            raise TypeError(f"start must be an earlier solution, not a {type(start).__name__}")
        like, (count, size) = self._y.weights, start.potential.shape
        if size != like.shape[1] or count not in (1, len(like)):
            raise InputError(
                f"start was found for a second cloud of {count} × {size} atoms, "
                f"not {len(like)} × {like.shape[1]}"
            )
        return sent(start.potential, like).expand_as(like) / self.blur**2

    def _annealed(self, scaling: float) -> tuple[Tensor, int]:
        """geomloss's potential at a coarse blur, and the halvings that are then left."""
        unit = 2 ** (left := max(0, self._halvings - _ANNEALED))
        (x, a), (y, b) = ((points / unit, weights) for points, weights in (self._x, self._y))
        coarse = annealed(x, a, y, b, self.radius / self.blur / unit, scaling)
        return unit**2 * entropic.pull(y, *coarse, self.tolerance).potential, left

    @_precise
    def divergence(self, second: Tensor | None = None) -> Tensor:
        """`[B]`, in units of W2², and in float64 where there is one. It has first derivatives.

        `second` is `second_term()`, if that is known from before.
        """
        (xs, ys), (x, y), (there, own) = self._centred, (self._x, self._y), self._first
        second = self.second_term() if second is None else sent(second, self._g.device)
        # One more exact update, which charges for an atom too light for the tolerance to notice.
        back = self._pull(self._places(ys), x, there.potential)
        half = _mean(there.potential - (own.potential + self._own_x) / 2, x)
        value = 2 * self.blur**2 * (half + _mean(back.potential, y) - second).clamp_min(0)
        if _wants_gradient(xs):
            value = value + self._change(xs, there, own)
        if _wants_gradient(ys):
            value = value + self._change(ys, back, self._second[1])
        return value + self._shift.square().sum(1)

    @_precise
    def second_term(self) -> Tensor:
        """Half of the second cloud's cost against itself, in blurs."""
        g, own = self._second
        return _mean(g + own.potential, self._y) / 2

    @_precise
    def slopes(self, at: Tensor | None = None) -> Tensor:
        """The gradient of the first variation, at the first cloud's atoms or at `[B, k, d]`."""
        if at is None:
            there, own = self._first
        else:
            there, own = self._pulls((at - self._origin - self._mean.unsqueeze(1)) / self.blur)
        return 2 * (self._shift.unsqueeze(1) + self.blur * (own.partner - there.partner))

    @_precise
    def plan(self) -> Tensor:
        """`[B, n, m]`."""
        return gibbs.plan(*self._x, *self._y, self._g)

    def _change(self, cloud: Measure, there: Pull, own: Pull) -> Tensor:
        """Zero, with the divergence's gradient in one cloud. At an optimum the plans stay fixed."""
        points, weights = cloud.points, cloud.weights
        moved = ((own.partner - there.partner) * (points - points.detach())).sum(2)
        terms = weights.detach() * moved
        if weights.requires_grad:
            gain = self.blur * (there.potential - own.potential)
            terms = terms + gain * (weights - weights.detach())
        return 2 * self.blur * terms.sum(1)

    @cached_property
    def _own_x(self) -> Tensor:
        return entropic.solve_self(*self._x, self.tolerance)

    @cached_property
    def _first(self) -> tuple[Pull, Pull]:
        return self._pulls(self._places(self._centred[0]))

    @cached_property
    def _second(self) -> tuple[Tensor, Pull]:
        g = entropic.solve_self(*self._y, self.tolerance)
        return g, self._pull(self._places(self._centred[1]), self._y, g)

    def _places(self, cloud: Measure) -> Tensor:
        return cloud.points.detach() / self.blur

    def _pulls(self, at: Tensor) -> tuple[Pull, Pull]:
        """Of the second cloud, and of the first."""
        return self._pull(at, self._y, self._g), self._pull(at, self._x, self._own_x)

    def _pull(self, at: Tensor, cloud: _Cloud, g: Tensor) -> Pull:
        return entropic.pull(at.detach(), *cloud, g, self.tolerance)


def _mean(values: Tensor, cloud: _Cloud) -> Tensor:
    return (values * cloud.weights).sum(1, dtype=torch.float32 if values.is_mps else torch.float64)


def _wants_gradient(cloud: Measure) -> bool:
    return cloud.points.requires_grad or cloud.weights.requires_grad


def _doubled(cloud: Measure) -> Measure:
    weights = cloud.weights.double()
    return Measure._trusted(cloud.points.double(), weights / weights.sum(1, keepdim=True))
