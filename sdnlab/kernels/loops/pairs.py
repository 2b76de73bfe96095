"""The local kernel.

`uv` is `[N, 2, C]`, with C a multiple of WIDTH. An atom's own terms stay in registers while its
neighbours go by.
"""

import numpy as np
from numba import njit
from numba import uint32 as unsigned
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop
from sdnlab.kernels.loops.lanes import WIDTH, fill, gate, load, store


@njit(inline="always")
def _run_end(atom: NDArray, start: int) -> int:
    """Where the pairs of the atom at `start` end."""
    end = start + 1
    while end < len(atom) and atom[unsigned(end)] == atom[unsigned(start)]:
        end += 1
    return end


@loop("i4[::1], i4[::1], f4[:, :, ::1], f4[::1], f4[:, ::1]")
def gather_pairs(atom: NDArray, near: NDArray, uv: NDArray, share: NDArray, y: NDArray) -> None:
    channels, start = y.shape[1], 0
    while start < len(atom):
        i, end = atom[start], _run_end(atom, start)
        for c in range(0, channels, WIDTH):
            u, total = load(uv, 2 * i * channels + c), fill(0)
            for e in range(unsigned(start), unsigned(end)):
                z = u + load(uv, (2 * near[e] + 1) * channels + c)
                total = total + fill(share[e]) * gate(z, z)
            store(y, i * channels + c, total)
        start = end


@loop("i4[::1], i4[::1], f4[:, :, ::1], f4[::1], f4[:, ::1], f4[:, :, ::1]")
def scatter_pairs(
    atom: NDArray, near: NDArray, uv: NDArray, share: NDArray, grad: NDArray, grad_uv: NDArray
) -> None:
    channels, start = grad.shape[1], 0
    while start < len(atom):
        i, end = atom[start], _run_end(atom, start)
        for c in range(0, channels, WIDTH):
            u, g, total = load(uv, 2 * i * channels + c), load(grad, i * channels + c), fill(0)
            for e in range(unsigned(start), unsigned(end)):
                v = (2 * near[e] + 1) * channels + c
                flow = gate(u + load(uv, v), fill(share[e]) * g)
                total = total + flow
                store(grad_uv, v, load(grad_uv, v) + flow)
            store(grad_uv, 2 * i * channels + c, total)
        start = end


@loop("i4[::1], i4[::1], f4[:, :, ::1], f4[:, ::1], f4[::1]")
def dot_pairs(atom: NDArray, near: NDArray, uv: NDArray, grad: NDArray, out: NDArray) -> None:
    zero = np.float32(0)
    for e in range(len(atom)):
        i, j, total = unsigned(atom[e]), unsigned(near[e]), zero
        for c in range(grad.shape[1]):
            z = uv[i, 0, c] + uv[j, 1, c]
            total += grad[i, c] * (zero if z < zero else z)
        out[e] = total
