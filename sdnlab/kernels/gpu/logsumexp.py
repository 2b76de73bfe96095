"""Sinkhorn's sums over pairs, a tile at a time in registers, with `solve_self` and `pull`.

`kernels/entropic.py` has the formulas. With few axes a pair's exponent is −|x − y|² / 2. With many
it is x · y, which the tensor cores make, and each potential is carried less |y|² / 2.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from sdnlab.kernels import entropic, gibbs

_FEW_AXES = tl.constexpr(8)
_AXES = tl.constexpr(32)  # in one product
_SHRINK = tl.constexpr(16.0)  # so that float16 holds a million blurs
_LOWEST = tl.constexpr(-3e38)
_MOST_EXCESS = tl.constexpr(entropic.MOST_EXCESS)

_NARROW = {"ROWS": 8, "COLUMNS": 128, "num_warps": 4}
_WIDE = {"ROWS": 64, "COLUMNS": 32, "num_warps": 4}
_MEANS = {
    torch.float32: {"ROWS": 16, "COLUMNS": 64, "num_warps": 4, "num_stages": 2},
    torch.float64: {"ROWS": 32, "COLUMNS": 32, "num_warps": 4, "num_stages": 1},
}


def tile(points: Tensor) -> dict[str, int]:
    """Return the options of a launch in which each program sums a few rows."""
    if points.shape[2] <= _FEW_AXES.value:
        return _NARROW
    fits = points.dtype == torch.float32 and points.shape[2] <= 64  # three tiles, in shared memory
    return _WIDE | {"num_stages": 3 if fits else 1}


def operand(points: Tensor) -> tuple[Tensor, Tensor | None]:
    """Return the points as the kernels read them, and what their potentials are then less.

    A float32 is split into two float16s, whose products keep 22 of its 24 bits.
    """
    if points.shape[2] <= _FEW_AXES.value:
        return points.contiguous(), None
    parts = pad(points / _SHRINK.value, (0, -points.shape[2] % _AXES.value))
    if points.dtype == torch.float32:
        high = parts.half()
        parts = torch.cat([high, (parts - high).half()], 2)
    return parts.contiguous(), gibbs.half_squares(points)


def solve_self(x: Tensor, a: Tensor, tolerance: float) -> Tensor:
    (count, n, d), (places, squares), options = x.shape, operand(x), tile(x)
    g, spare = a.new_zeros(2, count, n)
    if squares is not None:
        g -= squares
    log_a, launch = gibbs.log_weights(a).contiguous(), _damp[(count * -(-n // options["ROWS"]),)]
    for damping in entropic.dampings(tolerance):
        launch(places, log_a, g, spare, n, damping, D=d, **options)
        g, spare = spare, g
    return g if squares is None else g + squares


def pull(at: Tensor, y: Tensor, b: Tensor, g: Tensor, tolerance: float) -> gibbs.Pull:
    (count, n, d), (here, own), (there, squares) = at.shape, operand(at), operand(y)
    potential, partner = at.new_empty(count, n), at.new_empty(at.shape)
    axes, options = min(max(16, 1 << (d - 1).bit_length()), 64), _MEANS[at.dtype]
    q = g + gibbs.log_weights(b)
    _pull[count * -(-n // options["ROWS"]), -(-d // axes)](
        here,
        there,
        y.contiguous(),
        (q if squares is None else q - squares).contiguous(),
        potential,
        partner,
        n,
        y.shape[1],
        D=d,
        AXES=axes,
        **options,
    )
    return gibbs.Pull(potential if own is None else potential + own, partner)


@triton.jit
def _exponents(
    x: tl.tensor, y: tl.tensor, i: tl.tensor, j: tl.tensor, D: tl.constexpr, SWAP: tl.constexpr
) -> tl.tensor:
    """Return a tile's exponents. Those of the swapped clouds are the same to the last bit."""
    if D <= _FEW_AXES:
        z = tl.zeros([i.shape[0], j.shape[0]], x.dtype.element_ty)
        for axis in tl.static_range(D):
            gaps = tl.load(x + i * D + axis)[:, None] - tl.load(y + j * D + axis)[None, :]
            z = tl.fma(gaps, gaps, z)
        z *= -0.5
    else:
        SPLIT: tl.constexpr = x.dtype.element_ty == tl.float16
        LENGTH: tl.constexpr = (D + _AXES - 1) // _AXES * _AXES
        WIDTH: tl.constexpr = 2 * LENGTH if SPLIT else LENGTH
        here = x + i[:, None] * WIDTH + tl.arange(0, _AXES)[None, :]
        there = y + j[None, :] * WIDTH + tl.arange(0, _AXES)[:, None]
        z = tl.zeros([i.shape[0], j.shape[0]], tl.float32 if SPLIT else tl.float64)
        for first in tl.range(0, LENGTH, _AXES, loop_unroll_factor=2):
            u, v = tl.load(here + first), tl.load(there + first)
            if SPLIT:
                low_u, low_v = tl.load(here + first + LENGTH), tl.load(there + first + LENGTH)
                if SWAP:
                    z = tl.dot(low_u, v, tl.dot(u, low_v, z))
                else:
                    z = tl.dot(u, low_v, tl.dot(low_u, v, z))
            z = tl.dot(u, v, z, out_dtype=z.dtype)
        z *= _SHRINK * _SHRINK
    return z


@triton.jit
def log_sums(
    x: tl.tensor,
    y: tl.tensor,
    i: tl.tensor,
    start: tl.tensor,
    m: tl.tensor,
    scale: tl.tensor,
    p: tl.tensor,
    q: tl.tensor,
    lift: tl.tensor,
    D: tl.constexpr,
    COLUMNS: tl.constexpr,
    SWAP: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return log Σ_j exp(scale · exponent_ij + q_j + p_i + lift_j), as a large and a small part.

    The rows `i` of x meet the `m` columns of y from `start`. `p` holds values, and `q` and `lift`
    point to them. With `SWAP`, p is added before q, so that a transposed sum rounds alike.
    The exponents are in the potentials' type, and the terms in float32.
    """
    top = tl.full([i.shape[0], COLUMNS], _LOWEST, p.dtype)
    total = tl.zeros([i.shape[0], COLUMNS], tl.float32)
    for first in range(0, m, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        j = tl.minimum(columns, m - 1)
        z, level = scale * _exponents(x, y, i, start + j, D, SWAP), tl.load(q + j)[None, :]
        z = z + p[:, None] + level if SWAP else z + level + p[:, None]
        z += tl.load(lift + j, columns < m, _LOWEST)[None, :]
        # Each entry of the tile keeps its own running maximum, so that no thread waits for another.
        rise = (z - top).to(tl.float32)
        ratio = tl.exp(-tl.abs(rise))
        top = tl.where(rise > 0, z, top)
        total = tl.where(rise > 0, total * ratio + 1, total + ratio)
    highest = tl.max(top, 1)
    total *= tl.exp((top - highest[:, None]).to(tl.float32))
    return highest, tl.log(tl.sum(total, 1)).to(p.dtype)


@triton.jit
def block(n: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return the problem and the first row that are this program's."""
    blocks = tl.cdiv(n, ROWS)
    return (tl.program_id(0) // blocks).to(tl.int64), tl.program_id(0) % blocks * ROWS


@triton.jit(do_not_specialize=["n"], do_not_specialize_on_alignment=["g", "result"])
def _damp(
    x: tl.tensor,
    log_a: tl.tensor,
    g: tl.tensor,
    result: tl.tensor,
    n: int,
    damping: float,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Make one step towards a cloud's potential against itself."""
    problem, first = block(n, ROWS)
    start, rows = problem * n, first + tl.arange(0, ROWS)
    i = start + tl.minimum(rows, n - 1)
    own = tl.load(g + i)
    top, rest = log_sums(x, x, i, start, n, 1.0, own, g + start, log_a + start, D, COLUMNS, False)
    excess = tl.minimum(tl.maximum(top + rest, -_MOST_EXCESS), _MOST_EXCESS)
    tl.store(result + i, own - damping * excess, rows < n)


@triton.jit(do_not_specialize=["n", "m"])
def _pull(
    x: tl.tensor,
    y: tl.tensor,
    places: tl.tensor,
    q: tl.tensor,
    potential: tl.tensor,
    partner: tl.tensor,
    n: int,
    m: int,
    D: tl.constexpr,
    AXES: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Find the potential at some rows of one problem, and some axes of their partners."""
    problem, first_row = block(n, ROWS)
    rows, axes = first_row + tl.arange(0, ROWS), tl.program_id(1) * AXES + tl.arange(0, AXES)
    i, start = problem * n + tl.minimum(rows, n - 1), problem * m
    top = tl.full([ROWS], _LOWEST, q.dtype.element_ty)
    total, moment = tl.zeros([ROWS], top.dtype), tl.zeros([ROWS, AXES], top.dtype)
    for first in range(0, m, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        j = start + tl.minimum(columns, m - 1)
        z = _exponents(x, y, i, j, D, False) + tl.load(q + j, columns < m, _LOWEST)[None, :]
        higher = tl.maximum(top, tl.max(z, 1))
        fade, terms = tl.exp(top - higher), tl.exp(z - higher[:, None])
        top, total = higher, total * fade + tl.sum(terms, 1)
        there = tl.load(places + j[:, None] * D + axes[None, :], (axes < D)[None, :], 0.0)
        moment = moment * fade[:, None] + tl.dot(terms, there, input_precision="ieee")
    if tl.program_id(1) == 0:
        tl.store(potential + i, -top - tl.log(total), rows < n)
    wanted = (rows < n)[:, None] & (axes < D)[None, :]
    tl.store(partner + i[:, None] * D + axes[None, :], moment / total[:, None], wanted)
