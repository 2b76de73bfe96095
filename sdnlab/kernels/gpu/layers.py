"""The layers around a block in Triton, each in one pass over memory either way.

`kernels/dense.py` and `kernels/moments.py` have the formulas. A program takes some rows, and
writes its part of each sum over rows, so that torch adds the parts in a fixed order.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_VALUES = 4096  # in a program's tile
_ATOMS, _CHANNELS = 32, 128  # of a moment's tile


def added_norm(z: Tensor, h: Tensor, gain: Tensor, shift: Tensor, eps: float) -> tuple[Tensor, ...]:
    """Return the result, and for its gradients the standardised rows and their factors."""
    out, standard, factors = torch.empty_like(z), torch.empty_like(z), z.new_empty(z.shape[:-1])
    grid, sizes = _norm_tiles(z)
    _added_norm[grid](z, h, gain, shift, out, standard, factors, eps, h.shape[-1], **sizes)
    return out, standard, factors


def added_norm_gradients(_: object, grad: Tensor, *saved: Any) -> tuple[Tensor, ...]:
    """Return the gradients of z, h, the gain and the shift."""
    (_, h, gain, _, _, standard, factors), (grid, sizes) = saved, _norm_tiles(grad)
    grad_z, sums = torch.empty_like(grad), grad.new_empty(*grid, 2, len(gain))
    _added_norm_gradients[grid](grad, gain, standard, factors, grad_z, sums, **sizes)
    return grad_z, grad_z[..., : h.shape[-1]], *sums.sum(0)


def moment(z: Tensor, w: Tensor, power: int) -> tuple[Tensor]:
    batch, n, channels = z.shape
    sums = z.new_empty(batch, triton.cdiv(n, _ATOMS), channels)
    _launch_moment(z, w, sums, None, power)
    return (sums.sum(1),)


def moment_gradient(_: object, grad: Tensor, z: Tensor, w: Tensor, power: int) -> tuple[Tensor]:
    _launch_moment(z, w, grad_z := torch.empty_like(z), grad, power)
    return (grad_z,)


def _norm_tiles(z: Tensor) -> tuple[tuple[int], dict[str, int]]:
    count, width = z.shape[:-1].numel(), triton.next_power_of_2(z.shape[-1])
    rows = max(1, _VALUES // width)
    return (triton.cdiv(count, rows),), {"n": count, "C": z.shape[-1], "ROWS": rows, "WIDTH": width}


def _launch_moment(z: Tensor, w: Tensor, out: Tensor, grad: Tensor | None, power: int) -> None:
    batch, n, channels = z.shape
    grid = batch * triton.cdiv(n, _ATOMS), triton.cdiv(channels, _CHANNELS)
    _moment[grid](z, w, out, grad, n, channels, POWER=power, ROWS=_ATOMS, WIDTH=_CHANNELS)


@triton.jit(do_not_specialize=["n"])
def _added_norm(
    z, h, gain, shift, out, standard, factors, eps, H, n, C, ROWS: tl.constexpr, WIDTH: tl.constexpr
):  # fmt: skip
    i = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    c = tl.arange(0, WIDTH)[None, :]
    real = (i < n) & (c < C)
    x = tl.load(z + i * C + c, real, 0.0) + tl.load(h + i * H + c, (i < n) & (c < H), 0.0)
    x = tl.where(real, x - tl.sum(x, 1, keep_dims=True) / C, 0.0)
    factor = 1 / tl.sqrt(tl.sum(x * x, 1, keep_dims=True) / C + eps)
    x *= factor
    tl.store(factors + i, factor, i < n)
    tl.store(standard + i * C + c, x, real)
    tl.store(out + i * C + c, x * tl.load(gain + c, c < C) + tl.load(shift + c, c < C), real)


@triton.jit(do_not_specialize=["n"])
def _added_norm_gradients(
    grad, gain, standard, factors, grad_z, sums, n, C, ROWS: tl.constexpr, WIDTH: tl.constexpr
):  # fmt: skip
    program = tl.program_id(0).to(tl.int64)
    i, c = program * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, WIDTH)[None, :]
    real = (i < n) & (c < C)
    g, x = tl.load(grad + i * C + c, real, 0.0), tl.load(standard + i * C + c, real, 0.0)
    tl.store(sums + 2 * program * C + c, tl.sum(g * x, 0, keep_dims=True), c < C)
    tl.store(sums + (2 * program + 1) * C + c, tl.sum(g, 0, keep_dims=True), c < C)
    g *= tl.load(gain + c, c < C, 0.0)
    g -= (tl.sum(g, 1, keep_dims=True) + x * tl.sum(g * x, 1, keep_dims=True)) / C
    tl.store(grad_z + i * C + c, g * tl.load(factors + i, i < n, 0.0), real)


@triton.jit(do_not_specialize=["n"])
def _moment(
    z, w, out, grad, n, C, POWER: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr
):  # fmt: skip
    """Writes this tile's part of the moment to `out`, or with a `grad`, the gradient of z."""
    program, tiles = tl.program_id(0).to(tl.int64), tl.cdiv(n, ROWS)
    cloud, places = program // tiles, program % tiles * ROWS + tl.arange(0, ROWS)[:, None]
    i, c = cloud * n + places, tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    real = (places < n) & (c < C)
    x = tl.load(z + i * C + c, real, 0.0)
    terms = tl.load(w + i, places < n, 0.0) + tl.zeros_like(x)
    for _ in tl.static_range(POWER - 1):
        terms *= x
    if grad is None:
        part = tl.sum(tl.where(x <= 0, 0.0, terms * x), 0, keep_dims=True)
        tl.store(out + program * C + c, part, c < C)
    else:
        terms *= POWER * tl.load(grad + cloud * C + c, c < C, 0.0)
        tl.store(out + i * C + c, tl.where(x <= 0, 0.0, terms), real)
