"""The moments of a ReLU, for powers from 1 to 4."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop


@njit(inline="always")
def _lower_power(z: Any, power: int) -> Any:
    """z^(power − 1), but zero where z ≤ 0."""
    one = np.float32(1)
    product = (z if power > 1 else one) * (z if power > 2 else one) * (z if power > 3 else one)
    return np.float32(0) if z <= 0 else product


@loop("f4[:, :, ::1], f4[:, ::1], f4[:, ::1], i8")
def sum_powers(z: NDArray, weights: NDArray, out: NDArray, power: int) -> None:
    batch, n, channels = z.shape
    for b in range(batch):
        total = np.zeros(channels)  # in float64, for a sum over millions of atoms
        for j in range(n):
            w = weights[b, j]
            for c in range(channels):
                total[c] += w * z[b, j, c] * _lower_power(z[b, j, c], power)
        for c in range(channels):
            out[b, c] = total[c]


@loop("f4[:, :, ::1], f4[:, ::1], f4[:, ::1], f4[:, :, ::1], i8")
def power_slopes(z: NDArray, weights: NDArray, grad: NDArray, out: NDArray, power: int) -> None:
    batch, n, channels = z.shape
    for b in range(batch):
        for j in range(n):
            factor = np.float32(power) * weights[b, j]
            for c in range(channels):
                out[b, j, c] = factor * grad[b, c] * _lower_power(z[b, j, c], power)
