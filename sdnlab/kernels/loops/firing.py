"""The backward pass of a moment and its layer, which visits only the units that fire.

In a trained classifier they are a quarter to a third of all. The input's width is a multiple of
WIDTH, and the number of units of twice that.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop
from sdnlab.kernels.loops.lanes import fill, load, positives, prefetch, store, widen
from sdnlab.kernels.loops.powers import times_power

_TILE = 64  # atoms and units, with a bit for each


@njit(inline="always")
def _transpose_bits(rows: NDArray, columns: NDArray) -> None:
    """Transpose 64 × 64 bits, by swapping ever smaller corners."""
    for k in range(64):
        columns[k] = rows[k]
    span, mask = 32, 0xFFFFFFFF
    while span:
        for pair in range(32):
            low = np.uintp(pair + (pair & -span))
            swapped = ((columns[low] >> span) ^ columns[low + np.uintp(span)]) & mask
            columns[low] ^= swapped << span
            columns[low + np.uintp(span)] ^= swapped
        span //= 2
        mask ^= mask << span


@loop("f4[:, ::1], i8[::1], f4[:, :], f4[:, ::1], f4[:, ::1], i8")
def _add_rows(
    sums: NDArray, chosen: NDArray, gradients: NDArray, terms: NDArray, z: NDArray, ahead: int
) -> None:
    """Add `gradients` · `terms` to `sums`, over the chosen entries.

    Meanwhile half a tile of `z` is fetched.
    """
    d = sums.shape[1]

    def add(r: int, k: int, width: int) -> None:
        total, bits = load(sums, r * d + k, width), chosen[r]
        while bits:
            lane, bits = trailing_zeros(bits), bits & (bits - 1)
            gradient = fill(gradients[r, np.uintp(lane)], width)
            total = total + gradient * load(terms, lane * d + k, width)
        store(sums, r * d + k, total)

    for r in range(len(sums)):
        prefetch(z, ahead + r * z.shape[1])
        prefetch(z, ahead + r * z.shape[1] + 16)
        for k in range(0, d - 127, 128):
            add(r, k, 128)
        # Only powers of two: a vector of 96 compiles to code that is ten times as slow.
        if d & 64:
            add(r, d & -128, 64)
        if d & 32:
            add(r, d & -64, 32)


@loop(
    "f4[:, ::1], f4[::1], f4[::1], i8, i8, i8, f4[:, ::1],"
    "f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], f8[::1]"
)
def layer_gradients(
    z: NDArray,
    bias: NDArray,
    weights: NDArray,
    first: int,
    n: int,
    power: int,
    grad: NDArray,
    x: NDArray,
    matrix: NDArray,
    grad_x: NDArray,
    grad_matrix: NDArray,
    grad_bias: NDArray,
) -> None:
    """Compute the gradients of `sum_powers` through z = x · matrixᵀ.

    `grad_x` is written, and `grad_matrix` and `grad_bias` are added to.

    A tile of atoms and units goes by twice, so that each sum stays in registers.
    """
    rows, channels = z.shape
    gradients, zero = np.empty((_TILE, _TILE), np.float32), fill(0, _TILE)
    units, atoms = np.empty(_TILE, np.int64), np.empty(_TILE, np.int64)
    for top in range(0, rows, _TILE):
        height = min(_TILE, rows - top)
        own, grad_own = x[first + top :], grad_x[first + top : first + top + height]
        grad_own[:] = 0
        for c in range(0, channels, _TILE):
            b, j = divmod(first + top, n)
            summed = zero
            units[height:] = 0
            for r in range(height):
                at = (top + r) * channels + c
                value = load(z, at, _TILE) + load(bias, c, _TILE)
                factor = fill(np.float32(power) * weights[first + top + r], _TILE)
                factor = factor * load(grad, b * channels + c, _TILE)
                gradient = times_power(factor, value, power - 1, zero)
                store(gradients, r * _TILE, gradient)
                summed, units[r] = summed + gradient, positives(value)
                b, j = (b + 1, 0) if j == n - 1 else (b, j + 1)
            store(grad_bias, c, load(grad_bias, c, _TILE) + widen(summed))
            _transpose_bits(units, atoms)
            ahead = top * channels + c + _TILE if c + _TILE < channels else (top + _TILE) * channels
            _add_rows(grad_own, units, gradients, matrix[c:], z, ahead)
            _add_rows(grad_matrix[c : c + _TILE], atoms, gradients.T, own, z, ahead + 32)
