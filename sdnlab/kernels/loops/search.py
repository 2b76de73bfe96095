"""The neighbour search, on atoms sorted by cell."""

import numpy as np
from numba import uint32 as unsigned
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop
from sdnlab.kernels.loops.lanes import fill, load, positives, store

_WIDE = 64  # candidates that are tried at once, with a bit for each


@loop("i8[::1], i8[:, ::1]")
def cell_ranges(keys: NDArray, steps: NDArray) -> tuple[NDArray, NDArray]:
    """Find, for each atom and pair of steps, the atoms whose keys lie that far from its own."""
    first = np.empty((len(keys), len(steps)), np.int32)
    last = np.empty((len(keys), len(steps)), np.int32)
    for s in range(len(steps)):
        low = high = 0
        for i in range(len(keys)):
            while low < len(keys) and keys[low] < keys[i] + steps[s, 0]:
                low += 1
            while high < len(keys) and keys[high] <= keys[i] + steps[s, 1]:
                high += 1
            first[i, s], last[i, s] = low, high
    return first, last


@loop("f4[:, ::1], f4[::1], i8[::1], i4[:, ::1], i4[:, ::1], b1, f8, i4[::1], i4[::1], f4[::1]")
def filter_pairs(
    p: NDArray,
    w: NDArray,
    order: NDArray,
    first: NDArray,
    last: NDArray,
    skip_padding: bool,
    floor: float,
    atom: NDArray,
    neighbour: NDArray,
    share: NDArray,
) -> int:
    """List the candidates closer than 1, and return their count. `p` is `[d, N + 64]`."""
    found, windows = 0, np.empty(_WIDE, np.float32)
    for i in range(len(w)):
        start, mass = found, 0.0
        for s in range(first.shape[1]):
            for head in range(first[i, s], last[i, s], _WIDE):
                window = fill(1, _WIDE)
                for axis in range(len(p)):
                    gap = fill(p[axis, i], _WIDE) - load(p, axis * p.shape[1] + head, _WIDE)
                    window = window - gap * gap
                store(windows, 0, window)
                inside = positives(window)
                if last[i, s] - head < _WIDE:
                    inside &= (1 << (last[i, s] - head)) - 1
                while inside:
                    lane = unsigned(trailing_zeros(inside))
                    j, inside = unsigned(head + lane), inside & (inside - 1)
                    neighbour[unsigned(found)] = order[j]
                    share[unsigned(found)] = part = w[j] * windows[lane]
                    mass += part
                    found += (w[j] > 0) | (not skip_padding)
        scale = np.float32(1 / max(mass, floor))
        for e in range(unsigned(start), unsigned(found)):
            atom[e], share[e] = order[i], share[e] * scale
    return found
