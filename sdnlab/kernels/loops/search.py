"""The neighbour search, on atoms sorted by cell."""

import numpy as np
from numba import uint32 as unsigned
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop


@loop("i8[::1], i8[::1]")
def cell_ranges(keys: NDArray, steps: NDArray) -> tuple[NDArray, NDArray]:
    """For each atom and step, where the atoms of that row of three cells begin and end."""
    first = np.empty((len(keys), len(steps)), np.int32)
    last = np.empty((len(keys), len(steps)), np.int32)
    for s in range(len(steps)):
        low = high = 0
        for i in range(len(keys)):
            while low < len(keys) and keys[low] < keys[i] + steps[s] - 1:
                low += 1
            while high < len(keys) and keys[high] <= keys[i] + steps[s] + 1:
                high += 1
            first[i, s], last[i, s] = low, high
    return first, last


@loop("f4[:, ::1], f4[::1], i8[::1], i4[:, ::1], i4[:, ::1], i8, b1, f8")
def filter_pairs(
    p: NDArray,
    w: NDArray,
    order: NDArray,
    first: NDArray,
    last: NDArray,
    candidates: int,
    skip_padding: bool,
    floor: float,
) -> tuple[NDArray, NDArray, NDArray]:
    """The candidates closer than 1, with their shares. `p` is `[d, N]`."""
    atom = np.empty(candidates + 1, np.int32)  # pages that stay unwritten cost no memory
    neighbour = np.empty(candidates + 1, np.int32)
    share = np.empty(candidates + 1, np.float32)
    found = 0
    for i in range(len(w)):
        start = found
        for s in range(first.shape[1]):
            for j in range(unsigned(first[i, s]), unsigned(last[i, s])):
                window = np.float32(1)
                for axis in range(len(p)):
                    window -= (p[axis, i] - p[axis, j]) ** 2
                neighbour[unsigned(found)], share[unsigned(found)] = order[j], w[j] * window
                found += (window > 0) & ((w[j] > 0) | (not skip_padding))  # kept without a branch
        mine, mass = share[start:found], 0.0
        for e in range(len(mine)):
            mass += mine[e]
        scale = np.float32(1 / max(mass, floor))
        for e in range(len(mine)):
            mine[e] *= scale
        atom[start:found] = order[i]
    return atom[:found], neighbour[:found], share[:found]
