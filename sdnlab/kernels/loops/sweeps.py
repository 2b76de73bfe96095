"""The sorted kernel.

Row r holds one channel of cloud r % B. A key is a float's bits, made to sort as an integer, above
its index: j for v_j and n + i for −u_i. In a tie v_j thus sorts lower, and does not count as above
−u_i.
"""

from typing import Any

import numpy as np
from numba import njit
from numba import uint32 as unsigned
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop
from sdnlab.kernels.loops.lanes import prefetch, turn_tile

_CACHED = 1 << 15  # atoms beyond which a sweep's random accesses miss the cache
_AHEAD = 48  # so it asks for them this many keys early


@njit(inline="always")
def _ordered(bits: Any) -> Any:
    """Sign and magnitude to two's complement, in which −0 is 0."""
    sign = bits >> 31
    return ((bits & 0x7FFFFFFF) ^ sign) - sign


@njit(inline="always")
def _value(key: Any) -> Any:
    high = np.int32(key >> 32)
    return np.float64(np.int32(abs(high) | (high & -0x80000000)).view(np.float32))


@loop("f4[:, ::1], f4[:, ::1], i8[:, ::1]")
def pack_keys(u: NDArray, v: NDArray, keys: NDArray) -> None:
    rows, n = u.shape
    u_bits, v_bits = u.view(np.int32), v.view(np.int32)
    for r in range(rows):
        for j in range(n):
            keys[r, j] = (np.int64(_ordered(v_bits[r, j])) << 32) | j
        for i in range(n):
            keys[r, np.uint64(n + i)] = (-np.int64(_ordered(u_bits[r, i])) << 32) | (n + i)


@loop("i8[:, ::1], f4[:, ::1], i8, f4[::1], f4[:, ::1]")
def sweep_down(keys: NDArray, weights: NDArray, first: int, slot: NDArray, y: NDArray) -> None:
    """t ↦ Σ_j w_j relu(v_j − t) is piecewise linear: add up its rise from the largest key down.

    `slot` is scratch for 2n values: a key's weight on the way in, its height on the way out.
    """
    rows, n = y.shape
    for r in range(rows):
        w = weights[(first + r) % len(weights)]
        for j in range(n):
            slot[j] = w[j]
        slot[n:] = 0
        height = mass = previous = 0.0
        for k in range(2 * n):
            key = keys[r, unsigned(2 * n - 1 - k)]
            if n > _CACHED:
                prefetch(slot, unsigned(keys[r, unsigned(max(0, 2 * n - _AHEAD - k))]))
            t, index = _value(key), unsigned(key)
            height += mass * (previous - t)
            mass += slot[index]
            slot[index] = height
            previous = t
        heights = slot[n:]
        for i in range(n):
            y[r, i] = heights[i]


@loop("i8[:, ::1], f4[:, ::1], i8, f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1]")
def sweep_up(
    keys: NDArray,
    weights: NDArray,
    first: int,
    grad: NDArray,
    grad_u: NDArray,
    grad_v: NDArray,
    grad_w: NDArray,
) -> None:
    """∂u_i = g_i Σ w_j over v_j above −u_i, and ∂v_j = w_j Σ g_i over −u_i below v_j.

    ∂w_j = Σ_i g_i relu(u_i + v_j) is found too, unless `grad_w` has no rows.
    """
    rows, n = grad.shape
    slot = np.empty((2 * n, 2), np.float32)  # (w_j, 0) or (0, g_i) in; both running sums out
    atoms, queries = slot[:n], slot[n:]
    for r in range(rows):
        w, g = weights[(first + r) % len(weights)], grad[r]
        above = below = 0.0
        for j in range(n):
            atoms[j, 0], atoms[j, 1], queries[j, 0], queries[j, 1] = w[j], 0, 0, g[j]
            above += w[j]
        for k in range(2 * n):
            index = unsigned(keys[r, k])
            if n > _CACHED:
                prefetch(slot, 2 * unsigned(keys[r, unsigned(min(k + _AHEAD, 2 * n - 1))]))
            above -= slot[index, 0]
            below += slot[index, 1]
            slot[index, 0], slot[index, 1] = above, below
        for j in range(n):
            grad_u[r, j], grad_v[r, j] = g[j] * queries[j, 0], w[j] * atoms[j, 1]
        if len(grad_w):
            height = below = previous = 0.0
            for k in range(2 * n):
                t, index = _value(keys[r, k]), unsigned(keys[r, k])
                height += below * (t - previous)
                below, previous = slot[index, 1], t
                slot[index, 0] = height
            for j in range(n):
                grad_w[r, j] = atoms[j, 0]


@loop("f4[:, ::1], f4[:, ::1]")
def transpose(source: NDArray, target: NDArray) -> None:
    """torch's own copy of a transposed matrix would take as long as the sort."""
    rows, columns = source.shape
    tiled_rows, tiled_columns = rows - rows % 8, columns - columns % 8
    for band in range(0, tiled_columns, 64):
        for r in range(0, tiled_rows, 8):
            for c in range(band, min(band + 64, tiled_columns), 8):
                turn_tile(source, r * columns + c, columns, target, c * rows + r, rows)
    for r in range(rows):
        for c in range(tiled_columns if r < tiled_rows else 0, columns):
            target[c, r] = source[r, c]
