"""Steps of a flock. Each pair is visited once, and its power is a polynomial that vectorises."""

from typing import Any

import numpy as np
from numba import njit
from numba import uint32 as unsigned
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop

_LOG = tuple(np.float32(2 / np.log(2) / k) for k in (7, 5, 3, 1))  # the series of atanh
_EXP = tuple(np.float32(np.log(2) ** k / np.prod(range(1, k + 1))) for k in range(6, -1, -1))
_ROOT_HALF = int(np.float32(0.5**0.5).view(np.int32))
_PADDING = 16  # rows are whole vectors long, so no scalar loop has to finish them


@njit(inline="always")
def _power(x: Any, exponent: Any) -> Any:
    """2^(exponent · log₂ x) for x > 0, to a few parts in ten million."""
    bits = np.float32(x).view(np.int32)
    octave = np.int32(np.int32(bits - _ROOT_HALF) >> 23)
    mantissa = np.int32(bits - (octave << 23)).view(np.float32)  # between √½ and √2
    t = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    s = t * t
    y = exponent * (
        np.float32(octave) + t * (((_LOG[0] * s + _LOG[1]) * s + _LOG[2]) * s + _LOG[3])
    )
    y = min(max(y, np.float32(-60)), np.float32(60))
    whole = np.rint(y)
    f = y - whole
    high = ((_EXP[0] * f + _EXP[1]) * f + _EXP[2]) * f + _EXP[3]
    fraction = ((high * f + _EXP[4]) * f + _EXP[5]) * f + _EXP[6]
    return fraction * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@loop("f8[:, ::1], f8[:, ::1], f4[::1], f8, f4, f4, f8, f8, i8")
def align_birds(
    p: NDArray,
    v: NDArray,
    weights: NDArray,
    reach: float,
    inner: float,
    outer: float,
    kick: float,
    dt: float,
    steps: int,
) -> None:
    """In place, `steps` times: v_i += kick · Σ_j w_j ψ_ij (v_j − v_i), and then p_i += dt · v_i.

    `p` and `v` are `[d, n]`, d ≤ 3. The state is in float64, and the pair sums in float32.
    """
    n = len(weights)
    size = n + _PADDING
    place, speed = np.zeros((3, size), np.float32), np.zeros((3, size), np.float32)
    pull, w, psi = np.zeros_like(speed), np.zeros(size, np.float32), np.zeros(size, np.float32)
    x, y, z = place[0], place[1], place[2]
    w[:n] = weights
    one = np.float32(1)
    for _ in range(steps):
        for axis in range(len(p)):
            for i in range(n):
                place[axis, i], speed[axis, i] = p[axis, i] / reach, v[axis, i]
                pull[axis, i] = 0
        for i in range(n - 1):
            first = unsigned(i + 1)
            last = unsigned(first + (n - i - 2 + _PADDING) // _PADDING * _PADDING)
            xi, yi, zi, wi = x[i], y[i], z[i], w[i]
            if inner == 1:
                for j in range(first, last):
                    r2 = (x[j] - xi) ** 2 + (y[j] - yi) ** 2 + (z[j] - zi) ** 2
                    psi[j] = _power(one + r2, -outer)
            else:
                for j in range(first, last):
                    r2 = (x[j] - xi) ** 2 + (y[j] - yi) ** 2 + (z[j] - zi) ** 2
                    psi[j] = one / (one + (_power(r2, inner) if r2 > 0 else r2))
            for axis in range(len(p)):
                own, total = speed[axis, i], np.float32(0)
                for j in range(first, last):
                    drag = psi[j] * (speed[axis, j] - own)
                    total += w[j] * drag
                    pull[axis, j] -= wi * drag
                pull[axis, i] += total
        for axis in range(len(p)):
            for i in range(n):
                v[axis, i] += kick * pull[axis, i]
                p[axis, i] += dt * v[axis, i]
