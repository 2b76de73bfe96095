"""A flock's step and a radial field: sums over pairs, a tile at a time in registers.

`kernels/alignment.py` and `kernels/radial.py` have the formulas. A program is one warp, which takes
a few rows against all columns, so that even a small cloud gives every multiprocessor some.
A tile's spare places repeat the last atom, with no weight.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_COLUMNS = 128
_MANY = 4096  # rows, from which taller tiles fill a card too, and load each column less often

Profile = tuple[str, float, float]
"""A profile is the kind, the weight and the parameter of a `Term`."""


def flock_steps(
    birds: Tensor, w: Tensor, psi: tuple[float, float, float], kick: float, dt: float, steps: int
) -> Tensor:
    """Advance a flock, with one launch for each step.

    The state keeps its type, and the pair sums are in float32.
    """
    birds, w, (count, n), (reach, inner, outer) = birds.contiguous(), w.contiguous(), w.shape, psi
    tile = _tile(count * n, birds.shape[2] // 2)
    launch = _flock_step[(count * triton.cdiv(n, tile["ROWS"]),)]
    numbers = [float(number) for number in (reach**-2, inner, outer, kick, dt)]
    for _ in range(steps):
        before, birds = birds, torch.empty_like(birds)
        launch(before, w, birds, n, *numbers, INNER=inner != 1, **tile)
    return birds


def radial_sums(
    at: Tensor, y: Tensor, w: Tensor, softening: float, a: Profile, b: Profile = ("none", 0, 0)
) -> Tensor:
    """Return `[m, 1 + d]`: the value and the gradient of one or two terms, in one launch."""
    (m, d), tile = at.shape, _tile(*at.shape)
    sums = at.new_empty(m, 1 + d)
    tensors = at.contiguous(), y.contiguous(), w.contiguous(), sums
    numbers = [float(number) for number in (softening**2, *a[1:], *b[1:])]
    grid = (triton.cdiv(m, tile["ROWS"]),)
    _radial_sums[grid](*tensors, m, len(y), *numbers, KIND_A=a[0], KIND_B=b[0], **tile)
    return sums


def _tile(rows: int, d: int) -> dict[str, int]:
    height, axes = 2 if rows < _MANY else 8, triton.next_power_of_2(d)
    return {"D": d, "AXES": axes, "ROWS": height, "COLUMNS": _COLUMNS, "num_warps": 1}


@triton.jit(do_not_specialize=["n"])
def _flock_step(
    birds: tl.tensor,
    w: tl.tensor,
    moved: tl.tensor,
    n: int,
    scale: float,
    inner: float,
    outer: float,
    kick: float,
    dt: float,
    INNER: tl.constexpr,
    D: tl.constexpr,
    AXES: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Advance a few birds by one step.

    `INNER` says that the inner exponent is not 1, so that the outer one is.
    """
    blocks = tl.cdiv(n, ROWS)
    start = (tl.program_id(0) // blocks).to(tl.int64) * n
    rows = tl.program_id(0) % blocks * ROWS + tl.arange(0, ROWS)
    i = (start + tl.minimum(rows, n - 1)) * (2 * D)

    pull = tl.zeros([ROWS, AXES], tl.float32)
    first = 0
    while first < n:
        columns = first + tl.arange(0, COLUMNS)
        j = (start + tl.minimum(columns, n - 1)) * (2 * D)
        s = scale * _squares(birds + i, birds + j, D, ROWS, COLUMNS)
        if INNER:
            psi = 1.0 / (1.0 + tl.where(s > 0, _power(s, inner), 0.0))
        else:
            psi = _power(1.0 + s, -outer)
        shares = psi * tl.load(w + start + columns, columns < n, 0.0)[None, :]
        pull -= _weighted_gaps(birds + i + D, birds + j + D, shares, D, ROWS, AXES)
        first += COLUMNS

    axes = tl.arange(0, AXES)
    own, real = i[:, None] + axes[None, :], (rows < n)[:, None] & (axes < D)[None, :]
    v = tl.load(birds + own + D, real, 0.0) + kick * pull
    tl.store(moved + own + D, v, real)
    tl.store(moved + own, tl.load(birds + own, real, 0.0) + dt * v, real)


@triton.jit(do_not_specialize=["m", "n"])
def _radial_sums(
    at: tl.tensor,
    y: tl.tensor,
    w: tl.tensor,
    sums: tl.tensor,
    m: int,
    n: int,
    floor: float,
    weight_a: float,
    p_a: float,
    weight_b: float,
    p_b: float,
    KIND_A: tl.constexpr,
    KIND_B: tl.constexpr,
    D: tl.constexpr,
    AXES: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    own = at + tl.minimum(rows, m - 1) * D

    values = tl.zeros([ROWS], tl.float32)
    gradients = tl.zeros([ROWS, AXES], tl.float32)
    first = 0
    while first < n:
        columns = first + tl.arange(0, COLUMNS)
        others = y + tl.minimum(columns, n - 1).to(tl.int64) * D
        squares = _squares(own, others, D, ROWS, COLUMNS)
        value, slope = _profile(squares + floor, weight_a, p_a, KIND_A)
        if KIND_B != "none":
            value_b, slope_b = _profile(squares + floor, weight_b, p_b, KIND_B)
            value += value_b
            slope += slope_b
        weights = tl.load(w + columns, columns < n, 0.0)[None, :]
        values += tl.sum(value * weights, 1)
        shares = tl.where(squares > 0, slope, 0.0) * weights
        gradients += _weighted_gaps(own, others, shares, D, ROWS, AXES)
        first += COLUMNS

    axes = tl.arange(0, AXES)
    row, real = sums + rows * (1 + D), rows < m
    tl.store(row, values, real)
    tl.store(row[:, None] + 1 + axes[None, :], gradients, real[:, None] & (axes < D)[None, :])


@triton.jit
def _profile(s: tl.tensor, c: float, p: float, KIND: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return F and F′(r) / r, from s = r²."""
    if KIND == "power":
        slope = c * _power(s, 0.5 * p - 1.0)
        value = slope * s * (1.0 / p)
    elif KIND == "logarithm":
        value = 0.5 * c * tl.log(s)
        slope = c / s
    elif KIND == "gaussian":
        value = c * tl.exp(s * (-0.5 / (p * p)))
        slope = value * (-1.0 / (p * p))
    else:
        r = tl.sqrt(s)
        value = c * tl.exp(r * (-1.0 / p))
        slope = value * (-1.0 / p) / r
    return value, slope


@triton.jit
def _power(base: tl.tensor, exponent: float) -> tl.tensor:
    return tl.exp2(exponent * tl.log2(tl.maximum(base, 2e-38)))


@triton.jit
def _gaps(own: tl.tensor, others: tl.tensor) -> tl.tensor:
    return tl.load(own).to(tl.float32)[:, None] - tl.load(others).to(tl.float32)[None, :]


@triton.jit
def _squares(
    own: tl.tensor, others: tl.tensor, D: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tensor:
    """Return |x_i − y_j|², from pointers to the first coordinates."""
    squares = tl.zeros([ROWS, COLUMNS], tl.float32)
    for axis in range(D):
        gaps = _gaps(own + axis, others + axis)
        squares += gaps * gaps
    return squares


@triton.jit
def _weighted_gaps(
    own: tl.tensor,
    others: tl.tensor,
    shares: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    AXES: tl.constexpr,
) -> tl.tensor:
    """Return Σ_j shares_ij (x_i − y_j), from pointers to the first coordinates."""
    sums = tl.zeros([ROWS, AXES], tl.float32)
    for axis in range(D):
        along = tl.sum(shares * _gaps(own + axis, others + axis), 1)
        sums = tl.where(tl.arange(0, AXES)[None, :] == axis, along[:, None], sums)
    return sums
