"""Rows of the Gibbs kernel 2^−(lift_j + |x_i − y_j|²), for Sinkhorn's iteration.

Exponents are in float64, and the kernel in float32. `y` is `[d, m]`, and no lift is negative.
"""

from typing import Any

import numpy as np
from numba import njit
from numba import uint64 as unsigned
from numpy.typing import NDArray

from sdnlab.kernels.loops.exponentials import exp2
from sdnlab.kernels.loops.jit import loop
from sdnlab.kernels.loops.lanes import WIDTH, fill, load, store

KERNEL = (
    "Tuple((f8[:, :, ::1], f4[:, ::1], f8[:, :, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], f8, "
    "f8[:, ::1], i8[::1], i8[:, ::1], f8[:, ::1], i4[:, ::1], f4[:, ::1], f8[:, ::1], f8[:, ::1]))"
)


@njit(inline="always")
def _exponents(
    x: NDArray, i: int, y: NDArray, lift: NDArray, cost: NDArray, bits: NDArray
) -> np.float64:
    """Fill `cost` for row i, and return its least entry. `bits` is the same memory, as integers."""
    if len(y) == 2:
        first, second = x[i, 0], x[i, 1]
        for j in range(len(cost)):
            cost[j] = lift[j] + (y[0, j] - first) ** 2 + (y[1, j] - second) ** 2
    else:
        for j in range(len(cost)):
            cost[j] = lift[j]
        for axis in range(len(y)):
            place = x[i, axis]
            for j in range(len(cost)):
                cost[j] += (y[axis, j] - place) ** 2
    least = bits[0]  # positive floats are ordered as their bits are, whose minimum vectorises
    for j in range(len(cost)):
        least = min(least, bits[j])
    return np.int64(least).view(np.float64)


@loop("i8, i8, f8[:, ::1], f8[:, :, ::1], f8[:, ::1], f8[::1], f8[:, ::1]")
def soft_minima(
    start: int, stop: int, x: NDArray, y: NDArray, lift: NDArray, minima: NDArray, means: NDArray
) -> None:
    """Write −log₂ of each row's sum, and the mean of y under that row.

    `x` has all the problems' rows.
    """
    cost, rows = np.empty(y.shape[2]), len(x) // len(y)
    bits = cost.view(np.int64)
    for i in range(start, stop):
        sources = y[i // rows]
        least, total = _exponents(x, i, sources, lift[i // rows], cost, bits), 0.0
        for j in range(len(cost)):
            cost[j] = exp2(np.float32(least - cost[j]))
            total += cost[j]
        minima[i] = least - np.log2(total)
        for axis in range(len(sources)):
            moment = 0.0
            for j in range(len(cost)):
                moment += cost[j] * sources[axis, j]
            means[i, axis] = moment / total


@loop(f"i8[::1], {KERNEL}")
def sweep_tiles(parts: NDArray, kernel: tuple[Any, ...]) -> None:
    """Compute the kernel's row sums and the columns' masses, for the lift `base − change`.

    A row's sum is up to its offset. A column's mass is what it gets when row i is scaled to sum to
    a_i. A part is some rows of one problem.

    A tile is `WIDTH` columns of a row. It is dropped if each entry is `depth` below the row's top.
    The others are stored for the first `kept` rows, as far as there is room, and serve until
    `change` has moved from `absorbed` by `drift`. The remaining rows are made again at each call.
    """
    x, a, y, base, depth, change, drift = kernel[:7]
    absorbed, kept, ends, offsets, columns, tiles, totals, received = kernel[7:]
    m, rows, share = y.shape[2], x.shape[1], len(x) // len(y)
    cost, lift = np.empty(m), np.empty(m)
    bits = cost.view(np.int64)
    scale, sums = np.empty(m, np.float32), np.empty(m, np.float32)
    lanes = np.empty(WIDTH, np.float32)
    for part in parts:
        b = part // share
        places, sources, deep = x[part], y[b], depth[b]
        values, starts = tiles[part], columns[part]
        low, high = np.inf, -np.inf
        for j in range(m):
            moved = change[b, j] - absorbed[part, j]
            low, high = min(low, moved), max(high, moved)
        if high - low > drift:
            kept[part], high = 0, 0.0
            for j in range(m):
                absorbed[part, j] = change[b, j]
        for j in range(m):
            scale[j] = exp2(np.float32(change[b, j] - absorbed[part, j] - high))
            lift[j], sums[j], received[part, j] = base[b, j] - absorbed[part, j], 0, 0
        floor = 0.0
        if kept[part] < rows:
            floor = lift[0]
            for j in range(m):
                floor = min(floor, lift[j])
            for j in range(m):
                lift[j] -= floor

        for i in range(rows):
            first = ends[part, min(i, kept[part])]
            if i < kept[part]:
                last = ends[part, i + 1]
            else:
                last, least = first, _exponents(places, i, sources, lift, cost, bits)
                offsets[part, i] = least + floor
                for tile in range(m // WIDTH):
                    j, to, near = unsigned(tile * WIDTH), unsigned(last * WIDTH), 0
                    for k in range(unsigned(WIDTH)):
                        near += cost[j + k] - deep[j + k] < least
                    if near:
                        for k in range(unsigned(WIDTH)):
                            values[to + k] = exp2(np.float32(least - cost[j + k]))
                        starts[last] = j
                        last += 1
                if i == kept[part] and last * WIDTH + m <= len(values):
                    kept[part], ends[part, i + 1] = i + 1, last

            running = fill(np.float32(0))
            for tile in range(first, last):
                running = running + load(values, tile * WIDTH) * load(scale, starts[tile])
            store(lanes, 0, running)
            total = np.float32(0)
            for k in range(WIDTH):
                total += lanes[k]
            totals[part, i] = total
            weight = fill(a[part, i] / total)
            for tile in range(first, last):
                at = starts[tile]
                store(sums, at, load(sums, at) + weight * load(values, tile * WIDTH))
            if i % 256 == 255 or i == rows - 1:  # before the sums in float32 lose digits
                for j in range(m):
                    received[part, j] += sums[j] * scale[j]
                    sums[j] = 0
