"""The Sinkhorn solver: entropic transport between the clouds of two batches, on plain tensors.

Lengths are in blurs. With the rows of the plan scaled to their weights, the dual is a concave
function of the potential g alone, whose gradient is the mass that each column lacks. Sinkhorn's
update climbs it slowly, so here it only preconditions L-BFGS, at a blur that is halved in stages.
A card without Triton pays for each launch, so it takes a small problem by Newton's method.
"""

import math
from collections.abc import Callable
from functools import cache, partial, wraps
from inspect import unwrap
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from sdnlab.kernels import backend, gibbs, tiles
from sdnlab.kernels.gibbs import STRIDE, Gibbs, Pull
from sdnlab.kernels.gpu import Kernel

F = TypeVar("F", bound=Callable[..., Any])

MOST_EXCESS = 1.5 * STRIDE  # of a row's logarithm, in a step of `solve_self`
MEMORY = 8  # steps that L-BFGS remembers
SOFTEST = 0.025  # of the stiffness, so that the first guess is at most 20 of Sinkhorn's steps
_LOOK = 6  # sweeps between two looks at the error, each of which makes a card wait
SINGLE = 2e-5  # the least error that a kernel in float32 reaches with ease
_FEW_COLUMNS = 256  # up to which Newton's method costs a card less than the launches that it saves
_NEWTON_COARSE, _NEWTON_LAST = (6, 0), (30, 3)  # its sweeps, and those between two looks
_NEWTON_STRIDE = 4.0  # beyond 5 its steps overshoot
_RIDGE = 1e-5  # of a column's mass, which keeps the Hessian definite in float32
_FEW_AXES = 16  # beyond which a matrix product beats the loops' differences


class Budget(NamedTuple):
    """The most sweeps at each coarser blur, and at the last."""

    coarse: int = 100
    last: int = 1000
    looks: bool = True
    """Without, a card spends them all and never waits. The answer is the same."""
    lenient: int = 0
    """The number of the last halvings that are held to the tolerance itself, and no lower."""
    newton: bool = False
    """Whether a card's torch path may take a small problem by a few of Newton's steps instead."""


class Potential(NamedTuple):
    g: Tensor
    error: Tensor
    """`[B]`: the share of the mass that the plan delivers wrongly."""
    sweeps: Tensor
    """Those of each problem, or of the whole batch."""


def _or_triton(plain: F) -> F:
    """Give a function's work to its twin of the same name in Triton, wherever that serves.

    The last argument is the tolerance. Triton's exponents are in either type, and its terms in
    float32, as the loops' are.
    """

    def twin(*arguments: Any) -> Any:
        return _twins()[plain.__name__](*arguments)

    @wraps(plain)
    def either(x: Tensor, *arguments: Any) -> Any:
        kernel = triton_kernel(x.shape[2], x.dtype)
        single = x.new_empty(0, dtype=torch.float32)
        if arguments[-1] < SINGLE or not kernel.serves(single):
            return plain(x, *arguments)
        return kernel.attempt(x.device, twin, plain, x, *arguments)

    return cast(F, either)


@_or_triton
def solve(
    x: Tensor,
    a: Tensor,
    y: Tensor,
    b: Tensor,
    g: Tensor | None,
    halvings: int,
    budget: Budget,
    tolerance: float,
) -> Potential:
    """The potential on y, from `g` or from nothing, starting at a blur of 2^halvings."""
    pairs: Gibbs
    if budget.newton and _suits_newton(x, y):
        # Its error lies in the moves that matter most, and one more step takes most of it away.
        pairs, tolerance = gibbs.Plans(x, a, y, b), _stricter(tolerance, 2)
        coarse, last = _NEWTON_COARSE, _NEWTON_LAST
    else:
        pairs, look = _kernel(x, a, y, b, tolerance), _LOOK if budget.looks else 0
        coarse, last = (budget.coarse, look), (budget.last, look)
    g, earlier, spent = torch.zeros_like(b) if g is None else g / 4**halvings, None, 0
    for stage in range(halvings, 0, -1):
        pairs.reset(2**stage, g)
        # Only while the blur spans a gap can a little mass cross it. So coarse stages are stricter.
        strict = _stricter(tolerance, max(stage - budget.lenient, 0))
        change, _, sweeps = _climb(pairs, strict, *coarse)
        found, spent = 4 * (g + change), spent + sweeps
        # A potential is nearly linear in ε, which gives a good guess at the next.
        g, earlier = found if earlier is None else 1.25 * found - earlier, found
    pairs.reset(1, g)
    change, error, sweeps = _climb(pairs, tolerance, *last)
    return Potential(g + change, error, torch.tensor(spent + sweeps, device="cpu"))


@_or_triton
def solve_self(x: Tensor, a: Tensor, tolerance: float) -> Tensor:
    """A cloud's potential against itself."""
    pairs, g = _kernel(x, a, x, a, tolerance), torch.zeros_like(a)
    pairs.reset(1, g)
    for damping in dampings(tolerance):
        g = g.sub((g + pairs.log_sums(g)).clamp_(-MOST_EXCESS, MOST_EXCESS), alpha=damping)
    return g


def dampings(tolerance: float) -> list[float]:
    """Return those of `solve_self`'s steps, each of which leaves a third of the error at most."""
    steps = 1 + math.ceil(-math.log(max(tolerance, 1e-12), 3))
    return [2 / 3 if step > 1 else 1 / 2 for step in range(steps)]


@_or_triton
def pull(at: Tensor, y: Tensor, b: Tensor, g: Tensor, tolerance: float) -> Pull:
    """What the potential `g` on the cloud (y, b) implies at any places."""
    q = g + gibbs.log_weights(b)
    if _compiled(at, y, tolerance):
        return tiles.pull(at, y, q)
    sums, means = gibbs.sums_and_means(at, y, q)
    return Pull(-sums, means)


@cache
def triton_kernel(dimension: int, dtype: torch.dtype) -> Kernel:
    """Return the check on the three twins. Triton makes other code for each dimension and type."""

    def sample(generator: torch.Generator) -> list[Tensor]:
        """Return two clouds, neither of which fills its last tile."""
        x, y = (torch.randn(2, n, dimension, generator=generator, device="cpu") for n in (9, 35))
        a, b = (torch.randn(2, n, generator=generator, device="cpu").softmax(1) for n in (9, 35))
        return [3 * x / dimension**0.5, a, 3 * y / dimension**0.5, b]

    def fast(*clouds: Tensor) -> list[Tensor]:
        x, a, y, b = (tensor.to(dtype) for tensor in clouds)
        return _trial(x, a, y, b, **_twins())

    ways = {way.__name__: unwrap(way) for way in (solve, solve_self, pull)}
    return Kernel("Sinkhorn", fast, partial(_trial, solve_large=unwrap(solve), **ways), sample)


def _twins() -> dict[str, Callable[..., Any]]:
    from sdnlab.kernels.gpu import ascent, logsumexp

    return {
        "solve": ascent.solve,
        "solve_large": partial(ascent.solve, small=0),
        "solve_self": logsumexp.solve_self,
        "pull": logsumexp.pull,
    }


def _trial(x: Tensor, a: Tensor, y: Tensor, b: Tensor, **ways: Callable[..., Any]) -> list[Tensor]:
    """Return what each of the ways makes of two clouds, in a few sweeps."""
    problem = x, a, y, b, None, 2, Budget(1, 4), SINGLE
    g, again = ways["solve"](*problem).g, ways["solve_large"](*problem).g
    return [g, again, ways["solve_self"](y, b, 0.5), *ways["pull"](x, y, b, g, SINGLE)]


def _kernel(x: Tensor, a: Tensor, y: Tensor, b: Tensor, tolerance: float) -> Gibbs:
    """The quickest kind that can meet the tolerance."""
    return (tiles.Tiles if _compiled(x, y, tolerance) else gibbs.Products)(x, a, y, b)


def _stricter(tolerance: float, halvings: int) -> float:
    """Return the tolerance halved so many times, as far as float32 allows."""
    return max(tolerance / 2**halvings, min(tolerance, SINGLE))


def _suits_newton(x: Tensor, y: Tensor) -> bool:
    on_cuda = not (x.is_cpu or x.is_mps)
    return on_cuda and y.shape[1] <= _FEW_COLUMNS and gibbs.fits(x, y) and gibbs.fits(y, y)


def _compiled(x: Tensor, y: Tensor, tolerance: float) -> bool:
    """The loops' exponents are in float64, so they take either type."""
    if tolerance < SINGLE or x.shape[2] > _FEW_AXES or not x.is_cpu:
        return False
    return backend.compiled(x.shape[1] * y.shape[:2].numel(), x[:0].float())


def _climb(pairs: Gibbs, tolerance: float, most: int, look: int) -> tuple[Tensor, Tensor, int]:
    """The change in the potential, its error, and the sweeps made.

    A problem stops once it is within the tolerance, whatever the rest of its batch does. A card
    looks whether they all have after every `look` sweeps, or never if that is zero.
    """
    if isinstance(pairs, tiles.Tiles) and pairs.share == 1:
        return pairs.climb(tolerance, most, (MEMORY, STRIDE, SOFTEST))
    b = pairs.b
    change, moving = torch.zeros_like(b), None
    step = partial(_newton, pairs) if isinstance(pairs, gibbs.Plans) else _Steps(b).next
    least = b + 1e-12  # so that no padding divides by zero
    for sweep in range(1, most + 1):
        received = pairs.received(change, moving)
        lack = b - received
        error = torch.linalg.vector_norm(lack, 1, 1, keepdim=True)
        moving = error > tolerance
        if sweep == most or ((b.is_cpu or (look and sweep % look == 0)) and not moving.any()):
            break
        change = change + step(lack, least + received, moving)
    return change, error.squeeze(1), sweep


def _newton(pairs: gibbs.Plans, gradient: Tensor, mass: Tensor, moving: Tensor) -> Tensor:
    """Return Newton's step, with the damping that keeps each entry within the stride."""
    links = pairs.links()
    diagonal = links.sum(2).add_(gradient.abs(), alpha=1 / _NEWTON_STRIDE).add_(mass, alpha=_RIDGE)
    factor = torch.linalg.cholesky_ex(diagonal.diag_embed().sub_(links)).L
    half = torch.linalg.solve_triangular(factor, (gradient * moving).unsqueeze(2), upper=False)
    step = torch.linalg.solve_triangular(factor.mT, half, upper=True)
    return step.squeeze(2).nan_to_num_(0, 0, 0)  # a failed factor leaves the problem to L-BFGS


class _Steps:
    """L-BFGS without a line search, whose two loops are each a product with a small matrix.

    Row k of `_y` is the fall in the gradient at a remembered step s, over √(s · y). Row k of `_w`
    is that step, scaled alike, less its parts along the later ones.
    """

    def __init__(self, like: Tensor):
        self._w, self._y = like.new_zeros(2, len(like), MEMORY, like.shape[1])
        self._last: tuple[Tensor, Tensor] | None = None
        self._count = 0

    def next(self, gradient: Tensor, mass: Tensor, moving: Tensor) -> Tensor:
        """`2 gradient / mass` is Sinkhorn's own step, to second order, and is bounded."""
        gradient, mass = gradient.unsqueeze(1), mass.unsqueeze(1)
        if self._last is None:
            step = 2 * gradient / mass
        else:
            y = self._remember(self._last[0], self._last[1] - gradient)
            stiffness = ((y / mass) @ y.mT).clamp_min_(SOFTEST)
            along = gradient @ self._w.mT
            step = torch.baddbmm(gradient, along, self._y, alpha=-1).div_(mass).div_(stiffness)
            step.baddbmm_(along.baddbmm_(step, self._y.mT, alpha=-1), self._w)
        self._last = step.clamp_(-STRIDE, STRIDE).mul_(moving.unsqueeze(2)), gradient
        return step.squeeze(1)

    def _remember(self, s: Tensor, y: Tensor) -> Tensor:
        scale = (s @ y.mT).rsqrt_().nan_to_num_(0, 0, 0)  # no curvature, nothing learnt
        row, s, y = slice(k := self._count % MEMORY, k + 1), s * scale, y * scale
        self._w.baddbmm_(self._w @ y.mT, s, alpha=-1)
        self._w[:, row], self._y[:, row], self._count = s, y, self._count + 1
        return y
