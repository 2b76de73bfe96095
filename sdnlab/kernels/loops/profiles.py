"""Sums of a radial profile over a planar cloud, with their gradients."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.kernels.loops.exponentials import exp2, log2
from sdnlab.kernels.loops.jit import loop

_LN2, _HALF = np.float32(np.log(2)), np.float32(0.5)


@loop("f4[:, ::1], f4[:, ::1], f4[::1], f4[:, ::1], f4, f4[::1], f4[:, ::1]")
def sum_profiles(
    at: NDArray,
    sources: NDArray,
    w: NDArray,
    terms: NDArray,
    floor: float,
    values: NDArray,
    gradients: NDArray,
) -> None:
    """Write the profile's sum and its gradient at each place of `at` `[m, 2]`.

    `sources` is `[2, n]`. A term is a row of its kind, weight and shape.
    """
    x, y = sources[0], sources[1]
    n = len(w)
    s, f, df = np.empty(n, np.float32), np.empty(n, np.float32), np.empty(n, np.float32)
    for i in range(len(at)):
        xi, yi = at[i, 0], at[i, 1]
        for j in range(n):
            s[j], f[j], df[j] = (xi - x[j]) ** 2 + (yi - y[j]) ** 2 + floor, 0, 0
        for k in range(len(terms)):
            kind, c, p = terms[k, 0], terms[k, 1], terms[k, 2]
            if kind == 0 and p == 0:
                for j in range(n):
                    f[j] += c * _HALF * _LN2 * log2(s[j])
                    df[j] += c / s[j]
            elif kind == 0:
                half, scaled = _HALF * p - np.float32(1), c / p
                for j in range(n):
                    power = exp2(half * log2(s[j]))
                    f[j] += scaled * power * s[j]
                    df[j] += c * power
            elif kind == 1:
                rate, curvature = -_HALF / (p * p * _LN2), c / (p * p)
                for j in range(n):
                    bump = exp2(rate * s[j])
                    f[j] += c * bump
                    df[j] -= curvature * bump
            else:
                rate, steepness = np.float32(-1) / (p * _LN2), c / p
                for j in range(n):
                    r = np.sqrt(s[j])
                    bump = exp2(rate * r)
                    f[j] += c * bump
                    df[j] -= steepness * bump / r
        total = along_x = along_y = np.float32(0)
        for j in range(n):
            total += w[j] * f[j]
            along_x += w[j] * df[j] * (xi - x[j])
            along_y += w[j] * df[j] * (yi - y[j])
        values[i], gradients[i, 0], gradients[i, 1] = total, along_x, along_y
