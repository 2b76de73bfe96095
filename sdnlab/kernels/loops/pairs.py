"""The local kernel.

`uv` is `[N, 2, C]`, with C a multiple of WIDTH. An atom's own terms stay in registers while its
neighbours go by. Results are cleared just before a pair reaches them, and so stay in the cache.
A call is given the pairs of some whole clouds, and writes their rows, from `ready` to `stop`.
"""

import numpy as np
from numba import njit
from numba import uint32 as unsigned
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop
from sdnlab.kernels.loops.lanes import WIDTH, fill, if_above, load, prefetch, relu, store, widen

_WIDE = 2 * WIDTH  # enough sums at once to hide the time that each addition takes


@njit(inline="always")
def _run(atom: NDArray, near: NDArray, start: int) -> tuple[int, int]:
    """Return where the pairs of the atom at `start` end, and the last row that they reach."""
    i = last = atom[unsigned(start)]
    end = start
    while end < len(atom) and atom[unsigned(end)] == i:
        last = max(last, near[unsigned(end)])
        end += 1
    return end, last


@njit(inline="always")
def _clear(array: NDArray, first: int, last: int) -> None:
    for at in range(first, last, WIDTH):
        store(array, at, fill(0))


@loop("i4[::1], i4[::1], f4[:, :, ::1], f4[::1], f4[::1], f4[:, ::1], i8, i8")
def gather_pairs(
    atom: NDArray,
    near: NDArray,
    uv: NDArray,
    bias: NDArray,
    share: NDArray,
    y: NDArray,
    ready: int,
    stop: int,
) -> None:
    channels, start = y.shape[1], 0

    def gather(i: int, start: int, end: int, c: int, width: int) -> None:
        u, total = load(uv, 2 * i * channels + c, width) + load(bias, c, width), fill(0, width)
        for e in range(unsigned(start), unsigned(end)):
            z = u + load(uv, (2 * near[e] + 1) * channels + c, width)
            total = total + fill(share[e], width) * relu(z)
        store(y, i * channels + c, total)

    while start < len(atom):
        end, last = _run(atom, near, start)
        for at in range(2 * ready * channels, 2 * (last + 1) * channels, 16):
            prefetch(uv, at)
        _clear(y, ready * channels, (last + 1) * channels)
        ready = max(ready, last + 1)
        for c in range(0, channels - WIDTH, _WIDE):
            gather(atom[start], start, end, c, _WIDE)
        if channels % _WIDE:
            gather(atom[start], start, end, channels - WIDTH, WIDTH)
        start = end
    _clear(y, ready * channels, stop * channels)


@loop(
    "i4[::1], i4[::1], f4[:, :, ::1], f4[::1], f4[::1], f4[:, ::1], f4[:, :, ::1], f8[::1], i8, i8"
)
def scatter_pairs(
    atom: NDArray,
    near: NDArray,
    uv: NDArray,
    bias: NDArray,
    share: NDArray,
    grad: NDArray,
    grad_uv: NDArray,
    grad_bias: NDArray,
    ready: int,
    stop: int,
) -> None:
    """Run the backward pass of `gather_pairs`, writing `grad_uv` and adding to `grad_bias`."""
    channels, start = grad.shape[1], 0

    def scatter(i: int, start: int, end: int, c: int, width: int) -> None:
        g, mass = load(grad, i * channels + c, width), fill(0, width)
        limit = mass - load(bias, c, width) - load(uv, 2 * i * channels + c, width)
        for e in range(unsigned(start), unsigned(end)):
            at, a = (2 * near[e] + 1) * channels + c, fill(share[e], width)
            # Choosing between whole sums would compile to a masked store, which AMD's are slow at.
            a = if_above(load(uv, at, width), limit, a, fill(0, width))
            mass = mass + a
            store(grad_uv, at, load(grad_uv, at, width) + a * g)
        store(grad_uv, 2 * i * channels + c, mass * g)
        store(grad_bias, c, load(grad_bias, c, width) + widen(mass * g))

    while start < len(atom):
        end, last = _run(atom, near, start)
        for at in range(ready * channels, (last + 1) * channels, 16):
            prefetch(uv, 2 * at)
            prefetch(uv, 2 * at + 16)
            prefetch(grad, at)
        _clear(grad_uv, 2 * ready * channels, 2 * (last + 1) * channels)
        ready = max(ready, last + 1)
        for c in range(0, channels - WIDTH, _WIDE):
            scatter(atom[start], start, end, c, _WIDE)
        if channels % _WIDE:
            scatter(atom[start], start, end, channels - WIDTH, WIDTH)
        start = end
    _clear(grad_uv, 2 * ready * channels, 2 * stop * channels)


@loop("i4[::1], i4[::1], f4[:, :, ::1], f4[::1], f4[:, ::1], f4[::1]")
def dot_pairs(
    atom: NDArray, near: NDArray, uv: NDArray, bias: NDArray, grad: NDArray, out: NDArray
) -> None:
    zero = np.float32(0)
    for e in range(len(atom)):
        i, j, total = unsigned(atom[e]), unsigned(near[e]), zero
        for c in range(grad.shape[1]):
            z = uv[i, 0, c] + bias[c] + uv[j, 1, c]
            total += grad[i, c] * (zero if z < zero else z)
        out[e] = total
