"""Steps of a flock. Each pair is visited once, and its power is a polynomial that vectorises."""

import numpy as np
from numba import uint32 as unsigned
from numpy.typing import NDArray

from sdnlab.kernels.loops.exponentials import exp2, log2
from sdnlab.kernels.loops.jit import loop

_PADDING = 16  # rows are whole vectors long, so no scalar loop has to finish them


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
    """Repeat in place, `steps` times: v_i += kick · Σ_j w_j ψ_ij (v_j − v_i); p_i += dt · v_i.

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
                    psi[j] = exp2(-outer * log2(one + r2))
            else:
                for j in range(first, last):
                    r2 = (x[j] - xi) ** 2 + (y[j] - yi) ** 2 + (z[j] - zi) ** 2
                    psi[j] = one / (one + (exp2(inner * log2(r2)) if r2 > 0 else r2))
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
