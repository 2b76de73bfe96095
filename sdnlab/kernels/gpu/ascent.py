"""The twin of `entropic.solve`, which keeps each problem's stage and L-BFGS memory on the card.

A sweep has three phases: the rows' sums, the columns' sums, and the step. One program takes a
small problem through all its sweeps in one launch. A large one has a launch for each phase, which
returns at once if the problem is solved. No sum is atomic, so every run gives the same bits.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from sdnlab.kernels import entropic, gibbs
from sdnlab.kernels.gpu.logsumexp import block, log_sums, operand, tile

_SMALL = 1 << 17  # pairs, up to which one program is quicker than three launches a sweep
_LOOK = 8  # sweeps of a large problem between two looks, each of which makes the host wait
_WHOLE = {"ROWS": 64, "COLUMNS": 32, "SPAN": 256, "num_warps": 8, "num_stages": 1}
_WHOLE_LIGHT = _WHOLE | {"ROWS": 128, "COLUMNS": 16, "num_warps": 16}  # for few float32 axes
_STEP = {"ROWS": 1, "COLUMNS": 1, "SPAN": 512, "num_warps": 16}

_MEMORY, _SOFTEST = tl.constexpr(entropic.MEMORY), tl.constexpr(entropic.SOFTEST)
_STRIDE, _NOTHING = tl.constexpr(gibbs.STRIDE), tl.constexpr(gibbs.NOTHING)
_SINGLE = tl.constexpr(entropic.SINGLE)

_ROWS, _COLUMNS, _STEPS, _ALL = map(tl.constexpr, range(4))
# A problem's state begins with the stages that have ended, the sweeps in this one and in all, and
# the error. Each row's level and lift follow, and then these vectors over the columns: the stage's
# first potential, that plus log b, the change in it, the end of the stage before, the mass
# received, the mass lacking a sweep ago, the last move, and the two matrices of `entropic._Steps`.
_ENDED, _COUNT, _SWEEPS, _ERROR, _NUMBERS = map(tl.constexpr, range(5))
_G, _Q, _CHANGE, _EARLIER, _RECEIVED, _LACK, _MOVE, _W = map(tl.constexpr, range(8))
_Y, _VECTORS = (tl.constexpr(_W.value + k * entropic.MEMORY) for k in (1, 2))


def solve(
    x: Tensor,
    a: Tensor,
    y: Tensor,
    b: Tensor,
    g: Tensor | None,
    halvings: int,
    budget: entropic.Budget,
    tolerance: float,
    small: int = _SMALL,
) -> entropic.Potential:
    """Solve in one launch if a problem has at most `small` pairs, and else in three a sweep."""
    (count, n, d), m, (here, _), (there, squares) = x.shape, y.shape[1], operand(x), operand(y)
    state = b.new_zeros(count, _NUMBERS.value + 2 * n + _VECTORS.value * m)
    potential, q = state[:, _NUMBERS.value + 2 * n :].view(count, -1, m)[:, :2].unbind(1)
    if g is not None:
        potential.add_(g, alpha=4.0**-halvings)
    if squares is not None:
        potential.sub_(squares, alpha=4.0**-halvings)
    torch.add(potential, gibbs.log_weights(b), out=q)
    limits = halvings, float(tolerance), budget.lenient, budget.coarse, budget.last
    given = here, a.contiguous(), there, b.contiguous(), state, n, m, *limits, d

    if n * m <= small:
        options = _WHOLE_LIGHT if here.dtype == torch.float32 else _WHOLE
        _ascend[(count,)](*given, _ALL.value, **options)
    else:
        options = tile(x)
        rows, columns = (_ascend[(count * -(-size // options["ROWS"]),)] for size in (n, m))
        for sweep in range(1, halvings * budget.coarse + budget.last + 1):
            rows(*given, _ROWS.value, SPAN=1, **options)
            columns(*given, _COLUMNS.value, SPAN=1, **options)
            _ascend[(count,)](*given, _STEPS.value, **_STEP)
            looks = budget.looks and sweep % _LOOK == 0
            if looks and min(state[:, _ENDED.value].tolist()) > halvings:
                break
    g = potential if squares is None else potential + squares
    return entropic.Potential(g, state[:, _ERROR.value], state[:, _SWEEPS.value])


@triton.jit(do_not_specialize=["n", "m", "halvings", "lenient", "coarse", "last"])
def _ascend(
    x: tl.tensor,
    a: tl.tensor,
    y: tl.tensor,
    b: tl.tensor,
    state: tl.tensor,
    n: int,
    m: int,
    halvings: int,
    tolerance: float,
    lenient: int,
    coarse: int,
    last: int,
    D: tl.constexpr,
    PHASE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    SPAN: tl.constexpr,
) -> None:
    """Make one phase of a sweep, or all the sweeps. A step takes `SPAN` columns at a time."""
    if PHASE == _ROWS:
        problem, first = block(n, ROWS)
    elif PHASE == _COLUMNS:
        problem, first = block(m, ROWS)
    else:
        problem, first = tl.program_id(0).to(tl.int64), 0
    state += problem * (_NUMBERS + 2 * n + _VECTORS * m)
    vectors, b = state + _NUMBERS + 2 * n, b + problem * m
    stage = halvings - tl.load(state + _ENDED).to(tl.int32)
    while stage >= 0:
        scale = 1 / (tl.full([], 1, tl.int64) << stage).to(b.dtype.element_ty)
        if PHASE == _ALL:
            for row in range(0, n, ROWS):
                _sum_rows(x, a, y, state, problem, row, n, m, scale * scale, D, ROWS, COLUMNS)
            tl.debug_barrier()
            for row in range(0, m, ROWS):
                _sum_columns(x, y, state, problem, row, n, m, scale * scale, D, ROWS, COLUMNS)
            tl.debug_barrier()
        elif PHASE == _ROWS:
            _sum_rows(x, a, y, state, problem, first, n, m, scale * scale, D, ROWS, COLUMNS)
        elif PHASE == _COLUMNS:
            _sum_columns(x, y, state, problem, first, n, m, scale * scale, D, ROWS, COLUMNS)
        if PHASE >= _STEPS:
            strict = tolerance * tl.minimum(scale * (1 << lenient), 1)
            strict = tl.maximum(strict, _SINGLE)
            count, sweeps = tl.load(state + _COUNT).to(tl.int32), tl.load(state + _SWEEPS)
            error = _error(b, vectors, m, SPAN)
            tl.debug_barrier()
            if (error > strict) & (count + 1 < tl.where(stage > 0, coarse, last)):
                _step(b, vectors, m, count, SPAN)
                count += 1
            else:
                _end_stage(b, vectors, m, stage, halvings, SPAN)
                count, stage = 0 * count, stage - 1
            tl.store(state + _ENDED, halvings - stage)
            tl.store(state + _COUNT, count)
            tl.store(state + _SWEEPS, sweeps + 1)
            tl.store(state + _ERROR, error)
            tl.debug_barrier()
        if PHASE != _ALL:
            stage = -1


@triton.jit
def _sum_rows(
    x: tl.tensor,
    a: tl.tensor,
    y: tl.tensor,
    state: tl.tensor,
    problem: tl.tensor,
    first: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    scale: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Find the factor that gives each row its mass, as a level for the whole stage and a lift."""
    rows, levels, vectors = first + tl.arange(0, ROWS), state + _NUMBERS, state + _NUMBERS + 2 * n
    i, fresh = tl.minimum(rows, n - 1), tl.load(state + _COUNT).to(tl.int32) == 0
    p, q, change = tl.where(fresh, 0, tl.load(levels + i)), vectors + _Q * m, vectors + _CHANGE * m
    top, rest = log_sums(
        x, y, problem * n + i, problem * m, m, scale, p, q, change, D, COLUMNS, False
    )
    log_a = _log(tl.load(a + problem * n + i))
    tl.store(levels + i, -top, rows < tl.where(fresh, n, 0))
    tl.store(levels + n + i, log_a - rest - tl.where(fresh, 0, top), rows < n)


@triton.jit
def _sum_columns(
    x: tl.tensor,
    y: tl.tensor,
    state: tl.tensor,
    problem: tl.tensor,
    first: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    scale: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Find the mass that each column receives."""
    rows, levels, vectors = first + tl.arange(0, ROWS), state + _NUMBERS, state + _NUMBERS + 2 * n
    j = tl.minimum(rows, m - 1)
    q, change = tl.load(vectors + _Q * m + j), tl.load(vectors + _CHANGE * m + j)
    top, rest = log_sums(
        y, x, problem * m + j, problem * n, n, scale, q, levels, levels + n, D, COLUMNS, True
    )
    tl.store(vectors + _RECEIVED * m + j, tl.exp(top + change + rest), rows < m)


@triton.jit
def _log(weights: tl.tensor) -> tl.tensor:
    return tl.where(weights > 0, tl.log(tl.where(weights > 0, weights, 1)), _NOTHING)


@triton.jit
def _masses(
    b: tl.tensor, vectors: tl.tensor, m: tl.tensor, j: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return what the columns lack, and the mass by which Sinkhorn's step divides that."""
    wanted, received = tl.load(b + j, j < m, 0.0), tl.load(vectors + _RECEIVED * m + j, j < m, 0.0)
    return wanted - received, wanted + received + 1e-12


@triton.jit
def _error(b: tl.tensor, vectors: tl.tensor, m: tl.tensor, SPAN: tl.constexpr) -> tl.tensor:
    error = tl.zeros([SPAN], b.dtype.element_ty)
    for first in range(0, m, SPAN):
        error += tl.abs(_masses(b, vectors, m, first + tl.arange(0, SPAN))[0])
    return tl.sum(error)


@triton.jit
def _step(
    b: tl.tensor, vectors: tl.tensor, m: tl.tensor, count: tl.tensor, SPAN: tl.constexpr
) -> None:
    """Make `entropic._Steps.next`, in three passes that each need the sums of the one before."""
    k, row = tl.arange(0, _MEMORY), (count + _MEMORY - 1) % _MEMORY
    older, newest = ((k < count) & (k != row))[:, None], (k == row)[:, None]
    ws, ys = vectors + (_W + k[:, None]) * m, vectors + (_Y + k[:, None]) * m
    moves, lacks, changes = vectors + _MOVE * m, vectors + _LACK * m, vectors + _CHANGE * m

    # Until it is scaled, the last move stands in the newest row.
    falls = tl.zeros([_MEMORY, SPAN], b.dtype.element_ty)
    slopes, stiffness = tl.zeros_like(falls), tl.zeros([SPAN], falls.dtype)
    for first in range(0, m, SPAN):
        j = first + tl.arange(0, SPAN)
        lack, mass = _masses(b, vectors, m, j)
        s, y = tl.load(moves + j, j < m, 0.0), tl.load(lacks + j, j < m, 0.0) - lack
        w = tl.where(newest, s[None, :], tl.load(ws + j[None, :], older & (j < m)[None, :], 0.0))
        falls += w * y[None, :]
        slopes += w * lack[None, :]
        stiffness += y * y / mass
    fall, slope = tl.sum(falls, 1)[:, None], tl.sum(slopes, 1)[:, None]
    curvature = tl.sum(tl.where(newest, fall, 0))
    scale = tl.where(curvature > 1e-36, 1 / tl.sqrt(tl.maximum(curvature, 1e-36)), 0)
    shares = tl.where(newest, scale, -fall * scale * scale)  # of the last move, in each new row
    along = tl.where(newest, 0, slope) + shares * tl.sum(tl.where(newest, slope, 0))
    stiff = tl.where(count > 0, tl.maximum(tl.sum(stiffness) * scale * scale, _SOFTEST), 0.5)

    backs = tl.zeros_like(falls)
    for first in range(0, m, SPAN):
        j = first + tl.arange(0, SPAN)
        inside = (j < m)[None, :]
        lack, mass = _masses(b, vectors, m, j)
        s, y = tl.load(moves + j, j < m, 0.0), tl.load(lacks + j, j < m, 0.0) - lack
        w = tl.load(ws + j[None, :], older & inside, 0.0) + shares * s[None, :]
        past = tl.where(newest, scale * y[None, :], tl.load(ys + j[None, :], older & inside, 0.0))
        guess = (lack - tl.sum(along * past, 0)) / mass / stiff
        backs += past * guess[None, :]
        tl.debug_barrier()
        tl.store(ws + j[None, :], w, inside)
        tl.store(ys + j[None, :], past, newest & inside)
        tl.store(lacks + j, lack, j < m)
        tl.store(moves + j, guess, j < m)
    along -= tl.sum(backs, 1)[:, None]
    tl.debug_barrier()

    for first in range(0, m, SPAN):
        j = first + tl.arange(0, SPAN)
        w, change = (
            tl.load(ws + j[None, :], (j < m)[None, :], 0.0),
            tl.load(changes + j, j < m, 0.0),
        )
        move = tl.load(moves + j, j < m, 0.0) + tl.sum(along * w, 0)
        move = tl.minimum(tl.maximum(move, -_STRIDE), _STRIDE)
        tl.debug_barrier()
        tl.store(moves + j, move, j < m)
        tl.store(changes + j, change + move, j < m)


@triton.jit
def _end_stage(
    b: tl.tensor,
    vectors: tl.tensor,
    m: tl.tensor,
    stage: tl.tensor,
    halvings: tl.tensor,
    SPAN: tl.constexpr,
) -> None:
    """Add the change to the potential, and if a finer stage follows, guess where that will end."""
    for first in range(0, m, SPAN):
        j = first + tl.arange(0, SPAN)
        here, real = vectors + j, j < m
        g = tl.load(here + _G * m, real, 0.0) + tl.load(here + _CHANGE * m, real, 0.0)
        found, log_b = 4 * g, _log(tl.load(b + j, real, 0.0))
        if stage > 0:
            earlier = tl.load(here + _EARLIER * m, real, 0.0)
            g = tl.where(stage == halvings, found, 1.25 * found - earlier)
        tl.debug_barrier()
        tl.store(here + _G * m, g, real)
        tl.store(here + _Q * m, g + log_b, real)
        tl.store(here + _CHANGE * m, tl.zeros_like(g), real)
        tl.store(here + _MOVE * m, tl.zeros_like(g), real)
        tl.store(here + _EARLIER * m, found, real)
