"""The twin of `entropic._climb`, for problems so small that Python would cost more than a sweep."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sdnlab.kernels.loops.gibbs import KERNEL, sweep_tiles
from sdnlab.kernels.loops.jit import loop


@njit(inline="always")
def _dot(u: NDArray, v: NDArray) -> float:
    total = 0.0
    for j in range(len(u)):
        total += u[j] * v[j]
    return total


@njit(inline="always")
def _add(u: NDArray, factor: float, v: NDArray) -> None:
    for j in range(len(u)):
        u[j] += factor * v[j]


@loop(f"i8[::1], f8[:, ::1], f8, i8, Tuple((i8, f8, f8)), f8[::1], i8[::1], {KERNEL}")
def climb_tiles(
    problems: NDArray,
    b: NDArray,
    tolerance: float,
    most: int,
    settings: tuple[int, float, float],
    errors: NDArray,
    sweeps: NDArray,
    kernel: tuple[Any, ...],
) -> None:
    """Run two-loop L-BFGS on the kernel's `change`. Each problem is one part."""
    (memory, stride, softest), change, received, m = settings, kernel[5], kernel[-1], b.shape[1]
    steps, falls, along = np.empty((memory, m)), np.empty((memory, m)), np.empty(memory)
    lack, before, ease, step = np.zeros(m), np.zeros(m), np.empty(m), np.empty(m)
    for place in range(len(problems)):
        k = problems[place]
        for count in range(most):
            sweep_tiles(problems[place : place + 1], kernel)
            error = 0.0
            for j in range(m):
                before[j], lack[j] = lack[j], b[k, j] - received[k, j]
                ease[j] = 1 / (b[k, j] + received[k, j] + 1e-12)
                error += abs(lack[j])
            errors[k], sweeps[k] = error, count + 1
            if not error > tolerance or count + 1 == most:
                break

            stiffness = 0.5
            if count:
                s, y = steps[(count - 1) % memory], falls[(count - 1) % memory]
                curvature, stiffness = _dot(step, before) - _dot(step, lack), 0.0
                scale = 1 / np.sqrt(curvature) if curvature > 0 else 0.0
                for j in range(m):
                    s[j], y[j] = scale * step[j], scale * (before[j] - lack[j])
                    stiffness += y[j] * y[j] * ease[j]
            for j in range(m):
                step[j] = lack[j]
            for past in range(count - 1, max(count - memory, 0) - 1, -1):
                along[past % memory] = _dot(steps[past % memory], step)
                _add(step, -along[past % memory], falls[past % memory])
            for j in range(m):
                step[j] *= ease[j] / max(stiffness, softest)
            for past in range(max(count - memory, 0), count):
                row = past % memory
                _add(step, along[row] - _dot(falls[row], step), steps[row])
            for j in range(m):
                step[j] = min(max(step[j], -stride), stride)
                change[k, j] += step[j] / np.log(2)
