"""The compiled inner loops. Importing this module compiles them; only `backend` does so.

They are serial and release the GIL, because numba's own threading aborts the process when two
threads enter it. Indices are unsigned where they can be, which spares numba's wrap-around test.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba import uint32 as unsigned
from numpy.typing import NDArray

from sdnlab.kernels.lanes import WIDTH, fill, gate, load, store, turn_tile


def _loop(arguments: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}

    def compile_now(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return njit(f"({arguments})", cache=True, **options)(function)
        except RuntimeError:  # a read-only installation, with nowhere to keep the cache
            return njit(f"({arguments})", **options)(function)

    return compile_now


# The sorted kernel. Row r holds one channel of cloud r % B. A key is a float's bits, made to sort
# as an integer, above its index: j for v_j and n + i for −u_i. In a tie v_j thus sorts lower,
# and does not count as above −u_i.


@njit(inline="always")
def _ordered(bits: Any) -> Any:
    """Sign and magnitude to two's complement, in which −0 is 0."""
    return -(bits & 0x7FFFFFFF) if bits < 0 else bits


@njit(inline="always")
def _value(key: Any) -> Any:
    high = np.int32(key >> 32)
    return np.float64(np.int32(abs(high) | (high & -0x80000000)).view(np.float32))


@_loop("f4[:, ::1], f4[:, ::1], i8[:, ::1]")
def pack_keys(u: NDArray, v: NDArray, keys: NDArray) -> None:
    rows, n = u.shape
    u_bits, v_bits = u.view(np.int32), v.view(np.int32)
    for r in range(rows):
        low, high = keys[r, :n], keys[r, n:]
        for j in range(n):
            low[j] = (_ordered(np.int64(v_bits[r, j])) << 32) | j
        for i in range(n):
            high[i] = (-_ordered(np.int64(u_bits[r, i])) << 32) | (n + i)


@_loop("i8[:, ::1], f4[:, ::1], i8, f4[:, ::1]")
def sweep_down(keys: NDArray, weights: NDArray, first: int, y: NDArray) -> None:
    """t ↦ Σ_j w_j relu(v_j − t) is piecewise linear: add up its rise from the largest key down."""
    rows, n = y.shape
    slot = np.empty(2 * n, np.float32)  # a key's weight on the way in, its height on the way out
    for r in range(rows):
        w = weights[(first + r) % len(weights)]
        for j in range(n):
            slot[j] = w[j]
        slot[n:] = 0
        height = mass = previous = 0.0
        for k in range(2 * n):
            key = keys[r, unsigned(2 * n - 1 - k)]
            t, index = _value(key), unsigned(key)
            height += mass * (previous - t)
            mass += slot[index]
            slot[index] = height
            previous = t
        heights = slot[n:]
        for i in range(n):
            y[r, i] = heights[i]


@_loop("i8[:, ::1], f4[:, ::1], i8, f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1]")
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


@_loop("f4[:, ::1], f4[:, ::1]")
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


# The neighbour search, on atoms sorted by cell.


@_loop("i8[::1], i8[::1]")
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


@_loop("f4[:, ::1], f4[::1], i8[::1], i4[:, ::1], i4[:, ::1], i8, b1, f8")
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


# The local kernel. `uv` is `[N, 2, C]`, with C a multiple of WIDTH. An atom's own terms stay in
# registers while its neighbours go by.


@njit(inline="always")
def _run_end(atom: NDArray, start: int) -> int:
    """Where the pairs of the atom at `start` end."""
    end = start + 1
    while end < len(atom) and atom[unsigned(end)] == atom[unsigned(start)]:
        end += 1
    return end


@_loop("i4[::1], i4[::1], f4[:, :, ::1], f4[::1], f4[:, ::1]")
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


@_loop("i4[::1], i4[::1], f4[:, :, ::1], f4[::1], f4[:, ::1], f4[:, :, ::1]")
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


@_loop("i4[::1], i4[::1], f4[:, :, ::1], f4[:, ::1], f4[::1]")
def dot_pairs(atom: NDArray, near: NDArray, uv: NDArray, grad: NDArray, out: NDArray) -> None:
    zero = np.float32(0)
    for e in range(len(atom)):
        i, j, total = unsigned(atom[e]), unsigned(near[e]), zero
        for c in range(grad.shape[1]):
            z = uv[i, 0, c] + uv[j, 1, c]
            total += grad[i, c] * (zero if z < zero else z)
        out[e] = total


# The moments of a ReLU, for powers from 1 to 4.


@njit(inline="always")
def _lower_power(z: Any, power: int) -> Any:
    """z^(power − 1), but zero where z ≤ 0."""
    one = np.float32(1)
    product = (z if power > 1 else one) * (z if power > 2 else one) * (z if power > 3 else one)
    return np.float32(0) if z <= 0 else product


@_loop("f4[:, :, ::1], f4[:, ::1], f4[:, ::1], i8")
def sum_powers(z: NDArray, weights: NDArray, out: NDArray, power: int) -> None:
    batch, n, channels = z.shape
    for b in range(batch):
        total = np.zeros(channels)  # in float64, for a sum over millions of atoms
        for j in range(n):
            w = weights[b, j]
            for c in range(channels):
                total[c] += w * z[b, j, c] * _lower_power(z[b, j, c], power)
        for c in range(channels):
            out[b, c] = total[c]


@_loop("f4[:, :, ::1], f4[:, ::1], f4[:, ::1], f4[:, :, ::1], i8")
def power_slopes(z: NDArray, weights: NDArray, grad: NDArray, out: NDArray, power: int) -> None:
    batch, n, channels = z.shape
    for b in range(batch):
        for j in range(n):
            factor = np.float32(power) * weights[b, j]
            for c in range(channels):
                out[b, j, c] = factor * grad[b, c] * _lower_power(z[b, j, c], power)
