"""The exact Wasserstein distance and its plan, by POT on the CPU."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, Literal, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.errors import InputError, enough_memory
from sdnlab.kernels.backend import in_threads
from sdnlab.kernels.gpu.graphs import between_graphs
from sdnlab.measure import Measure, aligned
from sdnlab.sums import rows_of
from sdnlab.transport.pairing import finite_length, paired

MAX_PAIRS = 50_000_000
"""For the exact solver: two clouds of about 7,000 points, 3 GB and some tens of seconds."""

_QUICK = 250_000  # pairs that the exact solver is done with in a moment
_SOLVER = "sdnlab solver"


@overload
def wasserstein(a: Measure, b: Measure, p: float = 2, *, plan: Literal[False] = ...) -> Tensor: ...
@overload
def wasserstein(
    a: Measure, b: Measure, p: float = 2, *, plan: Literal[True]
) -> tuple[Tensor, Tensor]: ...
@enough_memory()
def wasserstein(
    a: Measure, b: Measure, p: float = 2, *, plan: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    """The exact distance W_p: a scalar, or `[B]` if either measure is a batch.

    First derivatives reach points and weights. With `plan`, the optimal coupling comes too: the
    mass sent from each atom of `a` to each of `b`, `[n, m]` or `[B, n, m]`.
    """
    if not 1 <= p < math.inf:
        raise InputError(f"p must be a finite number of at least 1, not {p}")
    xs, ys = paired(a, b)
    solved = [_exact(xs[k], ys[k], p) for k in range(len(xs.points))]
    batch = slice(None) if a.batched or b.batched else 0
    distance = torch.stack([distance for distance, _ in solved])[batch]
    if not plan:
        return distance
    _refuse_large(a.size, b.size)
    couplings = distance.new_zeros(len(solved), a.size, b.size)
    for coupling, (_, (i, j, mass)) in zip(couplings, solved, strict=True):
        coupling.index_put_((i, j), mass, accumulate=True)
    return distance, couplings[batch]


def couple(a: Measure, b: Measure) -> tuple[Tensor, Tensor, Tensor]:
    """The optimal plan of W2 between single clouds, as moves: rows of `a`, rows of `b`, masses."""
    xs, ys = paired(a, b)
    return _exact(xs[0], ys[0], 2)[1]


def interpolate(a: Measure, b: Measure, share: float) -> Measure:
    """The measure that is `share` of the way from `a` to `b` along the W2 geodesic."""
    b = aligned(b, a.columns)
    i, j, mass = couple(a, b)
    return Measure(a.points[i].to(mass).lerp(b.points[j].to(mass), share), mass).named(a.columns)


def matched_cost(x: Tensor, y: Tensor) -> Tensor:
    """W2² between equally weighted points `[B, n, d]`: `[B]`. For losses, it is the fastest way."""
    matched = rows_of(y, best_partners(x, y))
    return (x - matched).square().sum(-1).mean(-1)


def best_partners(x: Tensor, y: Tensor) -> Tensor:
    """Return `[B, n]`: the row of `y` that an optimal matching in W2 gives each row of `x`."""
    from scipy.optimize import linear_sum_assignment

    costs = torch.cdist(x.detach().float(), y.detach().float()).square().nan_to_num()
    partners = costs.new_empty(costs.shape[:2], dtype=torch.int64)

    def solve() -> None:
        given, found = costs.cpu().numpy(), np.empty(partners.shape, np.int64)

        def work(part: range) -> None:
            for k in part:
                found[k] = linear_sum_assignment(given[k])[1]

        in_threads(work, len(given), 4 * given[0].size)
        partners.copy_(torch.from_numpy(found))

    between_graphs(solve)
    return partners


def _exact(a: Measure, b: Measure, p: float) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
    """The distance, and the plan as rows, columns and masses."""
    wants_duals = a.weights.requires_grad or b.weights.requires_grad
    x, v, y, w = (t.detach().cpu().double().numpy() for c in (a, b) for t in (c.points, c.weights))
    rows, columns = (np.flatnonzero((u > 0) | wants_duals) for u in (v, w))
    x, v, y, w = x[rows], v[rows] / v.sum(), y[columns], w[columns] / w.sum()
    if a.dimension == 1 and not wants_duals:
        i, j, masses = _solve_line(x[:, 0], v, y[:, 0], w)
    else:
        i, j, masses, duals, dual_unit = _solve(x, v, y, w, p)

    source, target = (torch.as_tensor(k, device=a.points.device) for k in (rows[i], columns[j]))
    mass = a.points.new_tensor(masses)
    moves = a.points[source] - b.points[target]
    span = finite_length(moves.abs().max().item()) or 1.0  # so that no square overflows or vanishes
    lengths = span * torch.linalg.vector_norm(moves / span, dim=-1)
    unit = finite_length(lengths.max().item())  # nor any other power
    if unit == 0:  # the distance has a corner here, and its root would give a NaN slope
        return lengths.sum(), (source, target, mass)
    cost = (mass * (lengths / unit) ** p).sum()
    if wants_duals:  # the potentials are the cost's gradient in the weights
        for weights, dual in zip((a.weights, b.weights), duals, strict=True):
            slope = weights.new_tensor(dual * (dual_unit / unit) ** p)
            cost = cost + (slope * (weights - weights.detach())).sum()
    return unit * cost ** (1 / p), (source, target, mass)


def _interruptible(solve: Callable[[], Any], pairs: int) -> Any:
    """POT is deaf to Ctrl-C, so it gets a thread, which an interrupted caller leaves to run out."""
    if pairs <= _QUICK:
        return solve()
    outcome: Future = Future()

    def work() -> None:
        try:
            outcome.set_result(solve())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name=_SOLVER, daemon=True).start()
    while not outcome.done():
        wait([outcome], timeout=0.1)  # Windows delivers no signal during a wait
    return outcome.result()


def is_solving() -> bool:
    """Whether the exact solver is at work, perhaps for a caller who has left."""
    return any(thread.name == _SOLVER for thread in threading.enumerate())


def _solve(x: NDArray, v: NDArray, y: NDArray, w: NDArray, p: float) -> tuple[Any, ...]:
    """The network simplex. Gives the plan, both potentials, and the length that they are in."""
    _refuse_large(len(x), len(y))
    import ot  # slow to import, so only when needed
    from scipy.spatial.distance import cdist

    np.empty(7 * len(x) * len(y))  # raises where POT, short of memory, would abort the process
    lengths = np.concatenate([cdist(rows, y) for rows in np.array_split(x, 1 + len(x) // 256)])
    unit, best = finite_length(lengths.max()) or 1.0, math.inf
    found: tuple[Any, ...] = ()
    # The solver resolves costs down to a fixed share of the largest. So where the optimum turns
    # out far smaller than that, the long moves are capped and the problem is solved again.
    while True:
        cost = np.minimum(lengths, unit)
        cost /= unit
        cost **= p
        simplex = partial(ot.emd, v, w, cost, numItermax=1 << 40, log=True)
        plan, log = _interruptible(simplex, cost.size)
        if log["warning"]:
            raise RuntimeError(f"the exact solver failed: {log['warning']}")
        i, j = np.nonzero(plan)
        i, j, masses = _without_specks(i, j, plan[i, j], v, w)
        longest = lengths[i, j].max() or 1.0
        distance = longest * (masses @ (lengths[i, j] / longest) ** p) ** (1 / p)
        if distance >= best:
            return found
        best, found = distance, (i, j, masses, (log["u"], log["v"]), unit)
        if distance == 0 or (distance / unit) ** p > 1e-7:
            return found
        unit = distance * 1e5 ** (1 / p)


def _without_specks(
    i: NDArray, j: NDArray, masses: NDArray, v: NDArray, w: NDArray
) -> tuple[NDArray, ...]:
    """Round-off leaves specks of mass, which the p-th root would turn into a visible distance."""
    real = masses > 1e-9 * np.minimum(v[i], w[j])
    return i[real], j[real], masses[real]


def _solve_line(x: NDArray, v: NDArray, y: NDArray, w: NDArray) -> tuple[NDArray, ...]:
    """In one dimension the sorted order is optimal for every p, at any size."""
    import ot

    plan = _interruptible(partial(ot.emd_1d, x, y, v, w, dense=False), len(x) + len(y)).tocoo()
    return _without_specks(plan.row, plan.col, plan.data, v, w)


def _refuse_large(n: int, m: int) -> None:
    if n * m > MAX_PAIRS:
        raise InputError(
            f"{n:,} × {m:,} points are too many for the exact solver, which takes up to "
            f"{MAX_PAIRS:,} pairs. Compare random subsamples (--sample N), or use the Sinkhorn "
            "divergence (sdnlab.sinkhorn, or --blur)"
        )
