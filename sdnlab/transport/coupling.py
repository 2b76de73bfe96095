"""Entropic transport between two batches of measures, in any units and at any offset."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial, wraps
from typing import Any, NamedTuple, Self, TypeVar, cast

import torch
from torch import Tensor

from sdnlab.devices import sent
from sdnlab.errors import InputError, warn
from sdnlab.kernels import entropic, gibbs
from sdnlab.kernels.entropic import Budget
from sdnlab.kernels.gibbs import Pull
from sdnlab.measure import Measure, centred
from sdnlab.transport import slices
from sdnlab.transport.balancing import Cells, balanced
from sdnlab.transport.pairing import finite_length

F = TypeVar("F", bound=Callable[..., Any])

_WIDE = 500  # blurs in a radius, beyond which float32 loses the kernel's exponents
_NARROW = 0.2  # blurs in a radius, below which the value is in the exponents' last digits
_FINE = 8  # blurs in a radius, beyond which L-BFGS needs many more sweeps than Newton's method
_TIGHT = 1e-4  # the least tolerance for float32
# Budgets from an earlier solution, beyond which it is quicker to start again, and from nothing.
_BUDGETS = Budget(last=60), Budget()
_DEFAULT_BLUR_BUDGETS = Budget(last=300), Budget(lenient=4)  # whose last stages span no gap
_PATIENT = Budget(coarse=1000)
_ANNEALING = Budget(last=8)  # at each blur that `scaling` asks for
_GRADIENT_ERROR, _VALUE_ERROR = 50, 5  # the relative errors that are allowed, in tolerances
_LOOSE = 1e-3  # the tolerance below which those errors stay as they are
_SPECK = 1e-8  # of the radius squared: a smaller value is held to the absolute error of this one
_CELLS = (16, 32, 64, 128, 256, 512)  # in each round of refinement
_SINGLE_ROUNDING = 3e-7  # of a mass that the compiled loops' kernel, in float32, delivers
_ROOM = 1 << 22  # pairs of an atom and a cell
_STRICTER = 3  # the factor by which each round lowers the tolerance


@dataclass(frozen=True)
class Solution:
    """Where the Sinkhorn solver ended. As `start`, it speeds up a similar problem."""

    converged: bool
    """Whether every pair of clouds met the tolerance, in its mass, value and gradient."""
    error: float
    """The share of the mass that the worst plan delivers wrongly."""
    iterations: int
    potential: Tensor = field(repr=False)
    """`[B, m]`, on the second cloud, for the cost |x − y|² / 2 with each cloud about its mean."""
    blur: Tensor = field(repr=False)
    """`[B]`: the blur at which each pair was solved."""

    def potential_like(self, weights: Tensor) -> Tensor:
        """Return the potential for a second cloud with these weights."""
        count, size = self.potential.shape
        if size != weights.shape[1] or count not in (1, len(weights)):
            raise InputError(
                f"start was found for a second cloud of {count} × {size} atoms, "
                f"not {len(weights)} × {weights.shape[1]}"
            )
        return sent(self.potential, weights).expand_as(weights)

    def checked(self) -> Self:
        if not self.converged:
            warn(
                f"Sinkhorn's plan has not converged, and delivers {self.error:.2g} of the mass "
                "wrongly, which may spoil the gradient: use a larger blur or tolerance, or the "
                "exact distance"
            )
        return self


def _precise(method: F) -> F:
    """Autocast would leave an exponent three digits."""

    @wraps(method)
    def inner(self: "Coupling", *arguments: Any, **options: Any) -> Any:
        if not torch.is_autocast_enabled(kind := self.device.type):
            return method(self, *arguments, **options)
        with torch.autocast(kind, enabled=False):
            return method(self, *arguments, **options)

    return cast(F, inner)


class _Cloud(NamedTuple):
    """About its mean, in blurs, and cut off from autograd."""

    points: Tensor
    weights: Tensor


class Coupling:
    """Two batches of one length, dtype and device. Call `solve` or `approach`, and then the rest.

    With a squared cost the means separate out exactly, so each cloud is taken about its own.

    Args:
        blur: None gives each pair its own, which is short beside its atoms' moves.
        radius: about how far the atoms lie from their mean. Without it they are measured, for
            which a card waits, and float64 or a wider blur is taken if they need it.
    """

    def __init__(
        self,
        a: Measure,
        b: Measure,
        blur: float | None,
        tolerance: float,
        radius: float | None = None,
    ):
        self.device, self.tolerance, self._given = a.points.device, tolerance, (a, b)
        self._resolved = True  # whether the numbers are precise enough for the default blur
        self._budgets = _DEFAULT_BLUR_BUDGETS if blur is None else _BUDGETS
        self._centre(a, b)
        if blur is None or radius is None:
            self._fit_blur(blur)
        else:
            self.blur = a.points.new_full((len(a.points),), blur, dtype=_widest(a.points))
            self.radius, self._span = radius, radius / blur
        self._halvings = math.ceil(math.log2(max(self._span / 2, 1)))
        self._x, self._y = map(self._in_blurs, self._centred)

    @_precise
    def _fit_blur(self, blur: float | None) -> None:
        """Set each pair's blur, and take the precision that the clouds' span in blurs needs."""
        extents = ((c.points.detach().norm(dim=2) * (c.weights > 0)).amax(1) for c in self._centred)
        radii = torch.maximum(*extents).to(_widest(self._origin))
        if blur is None:
            precise = 10 * radii / _most_span(radii.dtype)
            wanted = slices.default_blur(*self._centred, precise).to(radii)
            wanted = wanted.where(wanted > 0, 1e-3 * radii).where(radii > 0, 1)
        else:
            wanted = torch.full_like(radii, blur)
        radius, span = torch.stack([radii, radii / wanted]).amax(1).tolist()
        self.radius = finite_length(radius)
        if 0 < span < _NARROW and not radii.is_mps:
            self.tolerance = min(self.tolerance, _TIGHT**2)
        if span > _WIDE or self.tolerance < _TIGHT:
            self._use_float64()
        most = _most_span(self._origin.dtype)
        self.blur, self._span = wanted.maximum(radii / most), min(span, most)
        if blur is None:
            self._resolved = span < 3 * most
        elif span > most:
            warn(f"the blur was raised from {blur:.3g}, which is too fine for clouds so wide")

    @property
    def lacks_precision(self) -> bool:
        """Whether it needs float64, on a device that has none."""
        return self._origin.is_mps and self._span > _WIDE

    def _use_float64(self) -> None:
        if self._origin.dtype != _widest(self._origin):
            self._centre(*map(_doubled, self._given))

    @_precise
    def _centre(self, a: Measure, b: Measure) -> None:
        self._origin = a.mean().detach().unsqueeze(1)
        a, b = (cloud.with_points(cloud.points - self._origin) for cloud in (a, b))
        self._mean = a.mean()
        self._forget("_unit")
        self._shift, self._centred = self._mean - b.mean(), (centred(a), centred(b))

    def _in_blurs(self, cloud: Measure) -> _Cloud:
        points, weights = self._places(cloud), cloud.weights.detach()
        if cloud.weights.requires_grad:  # then `centred` has left the padding where it was
            points = points.where(weights.unsqueeze(2) > 0, 0)
        return _Cloud(points, weights)

    @_precise
    def solve(
        self,
        start: Solution | None = None,
        scaling: float | None = None,
        second: Tensor | None = None,
        least_move: float = 0.01,
    ) -> Solution:
        """Solve to the tolerance: from `start` if that is near, and otherwise from a wide blur.

        Args:
            second: `second_term()`, if that is known from before.
            least_move: in blurs. A gradient that stands for shorter moves is held to the absolute
                error of one that stands for this.
        """
        self._sweeps, tolerance, error = 0, self.tolerance, math.inf
        warm, cold = (budget._replace(newton=self._span > _FINE) for budget in self._budgets)
        if start is not None:
            g = start.potential_like(self._y.weights) / self._unit[..., 0] ** 2
            error = self._climb(g, 0, warm)
        if error > tolerance and scaling is not None:
            error = self._climb(self._annealed(scaling), 0, cold)
        if error > tolerance:
            error = self._climb(None, self._halvings, cold)
        if error > tolerance:  # a stage that ends short leaves four times the error to the next
            error = self._climb(None, self._halvings, _PATIENT)
        met, error = self._refine(error, second, least_move)
        potential = self._g * self._unit[..., 0] ** 2
        return Solution(met and self._resolved, error, self._sweeps, potential, self.blur)

    def _climb(self, g: Tensor | None, halvings: int, budget: Budget) -> float:
        found = entropic.solve(*self._x, *self._y, g, halvings, budget, self.tolerance)
        self._sweeps += int(found.sweeps.max())
        self._adopt(found.g)
        return _above_rounding(found.error)

    def _adopt(self, g: Tensor) -> None:
        self._g = g
        self._forget("_there", "_back")

    def _forget(self, *properties: str) -> None:
        for name in properties:
            vars(self).pop(name, None)

    def _refine(self, error: float, second: Tensor | None, least_move: float) -> tuple[bool, float]:
        """Go on until the value and the gradient are right too. Return that, and the mass's error.

        A share of the mass within the tolerance can still spoil them, if it has far to go.
        """
        tolerance = self.tolerance
        allowance = partial(self._allowed, tolerance, second, least_move)
        for most in _CELLS:
            if not self._doubtful(error, tolerance, allowance()):
                return error <= tolerance, error
            self._tighten(tolerance / _STRICTER**3)
            error = self._climb(self._g.to(self._y.weights), 0, Budget())
            if not (doubtful := self._doubtful(error, tolerance, allowed := allowance())):
                return error <= tolerance, error
            count = min(most, max(_ROOM // self._x.weights.shape[1], _CELLS[0]))
            cells = {k: Cells.of(self._y.points[k], self._y.weights[k], count) for k in doubtful}
            met = self._balance(cells, allowed)
            lack = self._lack()
            error = _above_rounding(lack.abs().sum(1))
            rounding = torch.finfo(lack.dtype).eps * self._squared_spans() + _SINGLE_ROUNDING
            beyond = (lack.abs() - rounding[:, None] * self._y.weights).clamp_min(0)
            costs = torch.stack([cells[k].repair_costs(beyond[k]) for k in doubtful])
            if met and error <= tolerance and (costs <= allowance()[doubtful]).all():
                return True, error
        return False, error

    def _doubtful(self, error: float, tolerance: float, allowed: Tensor) -> list[int]:
        """Return the pairs whose mass, value or gradient may be too far off."""
        lack = self._lack()
        doubts = (slices.repair_costs(self._y.points, lack) > allowed).any(1)
        if error > tolerance:
            doubts |= lack.abs().sum(1) > tolerance
        return [k for k, doubt in enumerate(doubts.tolist()) if doubt]

    def _allowed(self, tolerance: float, second: Tensor | None, least_move: float) -> Tensor:
        """Return `[B, 2]`, in blurs: the most that each of the two repair costs may be."""
        a, b = self._x.weights, self._y.weights
        moves = self.slopes().detach() / (2 * self._unit)
        gradient = (a * moves.norm(dim=2).clamp_min(least_move)).norm(dim=1)
        gradient = gradient * (b.norm(dim=1) / a.norm(dim=1)).clamp_max(1)
        value = (self._value(second).detach() / self.blur**2).clamp_min(least_move).to(gradient)
        value = value.maximum(_SPECK * self._squared_spans())
        errors = torch.stack([_GRADIENT_ERROR * gradient, _VALUE_ERROR * value], 1)
        return max(tolerance, _LOOSE) * errors

    def _squared_spans(self) -> Tensor:
        """Return `[B]`: the square of each pair's radius, in blurs."""
        return torch.maximum(*(c.points.square().sum(2).amax(1) for c in (self._x, self._y)))

    def _lack(self) -> Tensor:
        """Return `[B, m]`: the mass that each atom of the second cloud has yet to receive."""
        b = self._y.weights
        return (-b * (self._g - self._back.potential).expm1()).where(b > 0, 0)

    def _balance(self, cells: dict[int, Cells], allowed: Tensor) -> bool:
        """Give each cell of these pairs its mass, and return whether that was achieved."""
        g, all_met, diameter = self._g.clone(), True, 2 * max(self._span, 1)
        for k, partition in cells.items():
            gradient, value = allowed[k].tolist()
            tolerance = max(0.1 * min(gradient / diameter, value / diameter**2), 1e-14)
            x, a, y, b = (tensor[k] for tensor in (*self._x, *self._y))
            g[k], met = balanced(x, a, y, b, g[k], partition, min(tolerance, self.tolerance / 10))
            all_met &= met
        self._adopt(g)
        return all_met

    def _tighten(self, least: float) -> None:
        self.tolerance = max(self.tolerance / _STRICTER, least)
        if self.tolerance < _TIGHT:
            self._use_float64()
            self._x, self._y = map(self._in_blurs, self._centred)
        self._forget("_own_x", "_own_pull", "_second")

    @_precise
    def approach(self, budget: Budget) -> None:
        """As far towards the tolerance as the budget goes, without a report for which to wait."""
        self._g = entropic.solve(*self._x, *self._y, None, self._halvings, budget, self.tolerance).g

    def _annealed(self, scaling: float) -> Tensor:
        """Return a first potential, from a few sweeps at each blur as it falls by this factor."""
        (x, a), (y, b), g = self._x, self._y, torch.zeros_like(self._y.weights)
        for k in range(math.ceil(-math.log(max(self._span, 1), scaling)), 0, -1):
            unit = scaling**-k
            problem = x / unit, a, y / unit, b, g / unit**2, 0, _ANNEALING, self.tolerance
            found = entropic.solve(*problem)
            g, self._sweeps = unit**2 * found.g, self._sweeps + int(found.sweeps.max())
        return g

    @_precise
    def divergence(self, second: Tensor | None = None) -> Tensor:
        """`[B]`, in units of W2², and in float64 where there is one. It has first derivatives.

        `second` is `second_term()`, if that is known from before.
        """
        value, (xs, ys) = self._value(second), self._centred
        if _wants_gradient(xs):
            value = value + self._change(xs, self._there, self._own_pull)
        if _wants_gradient(ys):
            value = value + self._change(ys, self._back, self._second[1])
        return value

    def _value(self, second: Tensor | None) -> Tensor:
        second = self.second_term() if second is None else sent(second, self._g.device)
        half = _mean(self._there.potential - (self._own_pull.potential + self._own_x) / 2, self._x)
        blurred = (half + _mean(self._back.potential, self._y) - second).clamp_min(0)
        return 2 * self.blur**2 * blurred + self._shift.square().sum(1)

    @_precise
    def second_term(self) -> Tensor:
        """Half of the second cloud's cost against itself, in blurs."""
        g, own = self._second
        return _mean(g + own.potential, self._y) / 2

    @_precise
    def slopes(self, at: Tensor | None = None) -> Tensor:
        """The gradient of the first variation, at the first cloud's atoms or at `[B, k, d]`."""
        if at is None:
            there, own = self._there, self._own_pull
        else:
            at = (at - self._origin - self._mean.unsqueeze(1)) / self._unit
            there, own = self._pull(at, self._y, self._g), self._pull(at, self._x, self._own_x)
        return 2 * (self._shift.unsqueeze(1) + self._unit * (own.partner - there.partner))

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
            gain = self._unit[..., 0] * (there.potential - own.potential)
            terms = terms + gain * (weights - weights.detach())
        return 2 * self._unit[:, 0, 0] * terms.sum(1)

    @cached_property
    def _own_x(self) -> Tensor:
        return entropic.solve_self(*self._x, self.tolerance)

    @cached_property
    def _own_pull(self) -> Pull:
        return self._pull(self._places(self._centred[0]), self._x, self._own_x)

    @cached_property
    def _there(self) -> Pull:
        return self._pull(self._places(self._centred[0]), self._y, self._g)

    @cached_property
    def _back(self) -> Pull:
        """One more exact update, which charges for an atom too light for the tolerance."""
        return self._pull(self._places(self._centred[1]), self._x, self._there.potential)

    @cached_property
    def _second(self) -> tuple[Tensor, Pull]:
        g = entropic.solve_self(*self._y, self.tolerance)
        return g, self._pull(self._places(self._centred[1]), self._y, g)

    @cached_property
    def _unit(self) -> Tensor:
        """The blur as `[B, 1, 1]`, in the points' type."""
        return self.blur.to(self._origin.dtype)[:, None, None]

    def _places(self, cloud: Measure) -> Tensor:
        return cloud.points.detach() / self._unit

    def _pull(self, at: Tensor, cloud: _Cloud, g: Tensor) -> Pull:
        return entropic.pull(at.detach(), *cloud, g, self.tolerance)


def _mean(values: Tensor, cloud: _Cloud) -> Tensor:
    return (values * cloud.weights).sum(1, dtype=_widest(values))


def _above_rounding(errors: Tensor) -> float:
    """Return the largest error. One that rounds to zero is no proof of a smaller one."""
    return max(errors.max().item(), torch.finfo(errors.dtype).eps)


def _most_span(dtype: torch.dtype) -> float:
    """Return the number of blurs in a radius at which an exponent has one digit left."""
    return 1 / (3 * torch.finfo(dtype).eps ** 0.5)


def _widest(like: Tensor) -> torch.dtype:
    return torch.float32 if like.is_mps else torch.float64


def _wants_gradient(cloud: Measure) -> bool:
    return cloud.points.requires_grad or cloud.weights.requires_grad


def _doubled(cloud: Measure) -> Measure:
    weights = cloud.weights.double()
    return Measure._trusted(cloud.points.double(), weights / weights.sum(1, keepdim=True))
