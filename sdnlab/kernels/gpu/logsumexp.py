"""Sinkhorn's log-sum-exp, a tile of pairs at a time in registers, with a running maximum.

`kernels/gibbs.py` has the formulas. The gradient in x_i is the mean of y, less x_i.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROWS, _COLUMNS, _AXES = 32, 64, 16


def sums(x: Tensor, y: Tensor, p: Tensor, q: Tensor, lift: Tensor) -> Tensor:
    return _launch(x, y, p, q, lift, None)


def sums_and_means(x: Tensor, y: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    means = x.new_empty(x.shape)
    return _launch(x, y, x.new_zeros(x.shape[:2]), q, torch.zeros_like(q), means), means


def _launch(
    x: Tensor, y: Tensor, p: Tensor, q: Tensor, lift: Tensor, means: Tensor | None
) -> Tensor:
    (count, n, d), logs = x.shape, x.new_empty(x.shape[:2])
    grid = count * triton.cdiv(n, _ROWS), 1 if means is None else triton.cdiv(d, _AXES)
    _log_sum_exp[grid](
        *(tensor.contiguous() for tensor in (x, y, p, q, lift)),
        logs,
        logs if means is None else means,
        n,
        y.shape[1],
        D=d,
        MEANS=means is not None,
        ROWS=_ROWS,
        COLUMNS=_COLUMNS,
        AXES=_AXES,
    )
    return logs


@triton.jit(do_not_specialize=["n", "m"])
def _log_sum_exp(
    x: tl.tensor,
    y: tl.tensor,
    p: tl.tensor,
    q: tl.tensor,
    lift: tl.tensor,
    logs: tl.tensor,
    means: tl.tensor,
    n: int,
    m: int,
    D: tl.constexpr,
    MEANS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    AXES: tl.constexpr,
) -> None:
    """A program takes some rows of one problem, and some axes of their means."""
    blocks = tl.cdiv(n, ROWS)
    problem = (tl.program_id(0) // blocks).to(tl.int64)
    rows = tl.program_id(0) % blocks * ROWS + tl.arange(0, ROWS)
    i, real_i = problem * n + rows, rows < n
    axes = tl.program_id(1) * AXES + tl.arange(0, AXES)
    level = tl.load(p + i, real_i, 0.0)

    top = tl.full([ROWS], -3e38, tl.float32)
    total = tl.zeros([ROWS], tl.float32)
    moment = tl.zeros([ROWS, AXES], tl.float32)
    first = 0
    while first < m:
        columns = first + tl.arange(0, COLUMNS)
        j, real_j = problem * m + columns, columns < m
        squares = tl.zeros([ROWS, COLUMNS], tl.float32)
        for axis in range(D):
            here = tl.load(x + i * D + axis, real_i, 0.0)
            gaps = here[:, None] - tl.load(y + j * D + axis, real_j, 0.0)[None, :]
            squares += gaps * gaps
        z = level[:, None] + tl.load(q + j, real_j, 0.0)[None, :] - 0.5 * squares
        z = tl.where(real_j[None, :], z + tl.load(lift + j, real_j, 0.0)[None, :], -3e38)

        higher = tl.maximum(top, tl.max(z, 1))
        fade, terms = tl.exp(top - higher), tl.exp(z - higher[:, None])
        top, total = higher, total * fade + tl.sum(terms, 1)
        if MEANS:
            inside = real_j[:, None] & (axes < D)[None, :]
            places = tl.load(y + j[:, None] * D + axes[None, :], inside, 0.0)
            moment = moment * fade[:, None] + tl.dot(terms, places, input_precision="ieee")
        first += COLUMNS

    if tl.program_id(1) == 0:
        tl.store(logs + i, top + tl.log(total), real_i)
    if MEANS:
        wanted = real_i[:, None] & (axes < D)[None, :]
        tl.store(means + i[:, None] * D + axes[None, :], moment / total[:, None], wanted)
