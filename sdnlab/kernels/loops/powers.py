"""The moments of a ReLU, for powers from 1 to 4. Widths are multiples of WIDTH."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop
from sdnlab.kernels.loops.lanes import (
    WIDTH,
    fill,
    if_above,
    load,
    store,
    widen,
)

FEW = 32
"""This many atoms are summed in float32, on their way into a float64 sum over millions."""


@njit(inline="always")
def flush(part: NDArray, total: NDArray, offset: int) -> None:
    for c in range(0, len(part), WIDTH):
        store(total, offset + c, load(total, offset + c) + widen(load(part, c)))
        store(part, c, fill(0))


@njit(inline="always")
def times_power(factor: Any, z: Any, power: int, zero: Any) -> Any:
    """Return factor · z^power, or zero where z ≤ 0."""
    if power & 1:
        factor = factor * z
    if power & 2:
        factor = factor * (z * z)
    if power & 4:
        factor = factor * ((z * z) * (z * z))
    return if_above(z, zero, factor, zero)


@loop("f4[:, ::1], f4[::1], f4[::1], i8, i8, i8, f8[:, ::1]")
def sum_powers(
    z: NDArray, bias: NDArray, weights: NDArray, first: int, n: int, power: int, out: NDArray
) -> None:
    """Add w · relu(z + bias)^power for each atom to its cloud's row of `out`.

    `z` holds the atoms from `first` on, of clouds of n atoms.
    """
    rows, channels = z.shape
    part = np.zeros(channels, np.float32)
    for r in range(rows):
        b, j = divmod(first + r, n)
        w = fill(weights[first + r])
        for c in range(0, channels, WIDTH):
            value = load(z, r * channels + c) + load(bias, c)
            store(part, c, load(part, c) + times_power(w, value, power, fill(0)))
        if j % FEW == FEW - 1 or j == n - 1 or r == rows - 1:
            flush(part, out, b * channels)


@loop("f4[:, :, ::1], f4[:, ::1], f4[:, ::1], f4[:, :, ::1], i8")
def power_gradients(z: NDArray, weights: NDArray, grad: NDArray, out: NDArray, power: int) -> None:
    batch, n, channels = z.shape
    for b in range(batch):
        for j in range(n):
            row, factor = (b * n + j) * channels, fill(np.float32(power) * weights[b, j])
            for c in range(0, channels, WIDTH):
                gradient = factor * load(grad, b * channels + c)
                store(out, row + c, times_power(gradient, load(z, row + c), power - 1, fill(0)))
