"""The local block in Triton. A program is one warp, with a tile of atoms and some channels.

It tries 32 candidates at once, and then visits those that are near any of its atoms. Each window is
found anew in registers, so nothing is stored for a pair. Windows are symmetric: in the backward
pass an atom collects what it owes as i and as j, with no atomic addition, and so with the same bits
every time.

`p` is `[B, n, d]` in units of the radius, `w` `[B, n]` and `uv` `[B, n, 2, C]`. With `CELLS`, a
tile's candidates lie in a few `spans` `[B, tiles, count, 2]` of the `order` `[B, n]` of its cloud's
atoms. Without, they are all of them.
"""

import triton
import triton.language as tl


@triton.jit
def _rows(order, start, places, CELLS: tl.constexpr):
    """Return the rows, in the whole batch, of some places in the cloud that begins at `start`."""
    if CELLS:
        places = tl.load(order + start + places)
    return start + places


@triton.jit
def _tile(order, n, TILE: tl.constexpr, CELLS: tl.constexpr):
    """Return the first row of this program's cloud, its own rows, and which of those are real."""
    tiles = tl.cdiv(n, TILE)
    start = (tl.program_id(0) // tiles).to(tl.int64) * n
    places = tl.program_id(0) % tiles * TILE + tl.arange(0, TILE)[:, None]
    return start, _rows(order, start, tl.minimum(places, n - 1), CELLS), places < n


@triton.jit
def _span(spans, k, count, n, CELLS: tl.constexpr):
    if CELLS:
        span = spans + 2 * (tl.program_id(0).to(tl.int64) * count + k)
        first, last = tl.load(span).to(tl.int32), tl.load(span + 1).to(tl.int32)
    else:
        first, last = 0 * n, n
    return first, last


@triton.jit
def _coordinate(p, rows, axis: tl.constexpr, D: tl.constexpr):
    return tl.load(p + rows * D + axis) if axis < D else tl.zeros(rows.shape, tl.float32)


@triton.jit
def _windows(p, i, x, y, z, j, D: tl.constexpr):
    """Return k_ij. The first three coordinates of i are given, so that they stay in registers."""
    left = tl.full(x.shape, 1.0, tl.float32)
    for axis in tl.static_range(3):
        if axis < D:
            gap = tl.load(p + j * D + axis) - (x if axis == 0 else y if axis == 1 else z)
            left -= gap * gap
    for further in range(3, D):
        gap = tl.load(p + j * D + further) - tl.load(p + i * D + further)
        left -= gap * gap
    return tl.maximum(left, 0.0)


@triton.jit
def _near(p, order, start, first, last, i, x, y, z, D: tl.constexpr, CELLS: tl.constexpr):
    """Return a bit for each of 32 places from `first` on, which is set if it is in any window."""
    lanes = tl.arange(0, 32)
    is_near = first + lanes < last
    if D > 0:
        j = _rows(order, start, tl.minimum(first + lanes, last - 1), CELLS)
        is_near &= tl.max(_windows(p, i, x, y, z, j[None, :], D), 0) > 0
    return tl.sum(is_near.to(tl.int32) << lanes, 0)


@triton.jit
def _pop(bits):
    """Return the place of the lowest bit that is set, by a float's exponent, and the other bits."""
    lowest = bits & -bits
    return (lowest.to(tl.float32).to(tl.int32, bitcast=True) >> 23 & 255) - 127, bits ^ lowest


@triton.jit
def _relu(z):
    return tl.maximum(z, 0.0, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def _read(table, rows, columns, length):
    return tl.load(table + rows * length + columns, columns < length, 0.0)


@triton.jit(do_not_specialize=["n", "count"])
def average(
    p, w, uv, bias, order, spans, means, masses, n, count, C, floor,
    D: tl.constexpr, TILE: tl.constexpr, WIDTH: tl.constexpr, CELLS: tl.constexpr,
):  # fmt: skip
    """Writes `means` `[B, n, C]`, and each atom's local mass, before the floor, to `masses`."""
    start, i, mine = _tile(order, n, TILE, CELLS)
    x, y, z = _coordinate(p, i, 0, D), _coordinate(p, i, 1, D), _coordinate(p, i, 2, D)
    c = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    u = _read(uv, 2 * i, c, C) + _read(bias, 0, c, C)
    total, mass = tl.zeros((TILE, WIDTH), tl.float32), tl.zeros((TILE, 1), tl.float32)
    span = 0
    while span < count:
        first, last = _span(spans, span, count, n, CELLS)
        while first < last:
            bits = _near(p, order, start, first, last, i, x, y, z, D, CELLS)
            while bits != 0:
                place, bits = _pop(bits)
                j = _rows(order, start, first + place, CELLS)
                share = _windows(p, i, x, y, z, j, D) * tl.load(w + j)
                term = _relu(u + _read(uv, 2 * j + 1, c, C))
                total = tl.where(share > 0, total + share * term, total)  # even if it is infinite
                mass += share
            first += 32
        span += 1
    tl.store(means + i * C + c, total / tl.maximum(mass, floor), mine & (c < C))
    if tl.program_id(1) == 0:
        tl.store(masses + i, mass, mine)


@triton.jit
def _gain(z, gradient, means, row, mass, c, C, floor):
    """Return the loss's derivative in the mass of a pair, whose term also dilutes a mean."""
    diluted = tl.where(mass >= floor, _read(means, row, c, C), 0.0)
    return tl.sum(gradient * (_relu(z) - diluted), 1, keep_dims=True) / tl.maximum(mass, floor)


@triton.jit(do_not_specialize=["n", "count"])
def gradients(
    p, w, uv, bias, order, spans, means, masses, grad, grad_uv, grad_places, n, count, C, floor,
    D: tl.constexpr, TILE: tl.constexpr, WIDTH: tl.constexpr, CELLS: tl.constexpr,
    PLACES: tl.constexpr,
):  # fmt: skip
    """Writes `grad_uv`; and these channels' part of ∂p and ∂w to `grad_places`, unless PLACES is 0.

    That is `[B, n, groups of channels, D + 1]`, and PLACES a power of two above D.
    """
    start, i, mine = _tile(order, n, TILE, CELLS)
    x, y, z = _coordinate(p, i, 0, D), _coordinate(p, i, 1, D), _coordinate(p, i, 2, D)
    c = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    b = _read(bias, 0, c, C)
    u_i, v_i = _read(uv, 2 * i, c, C) + b, _read(uv, 2 * i + 1, c, C)
    as_i, as_j = tl.zeros((TILE, WIDTH), tl.float32), tl.zeros((TILE, WIDTH), tl.float32)
    if PLACES:
        axes, moved = tl.arange(0, PLACES)[None, :], tl.zeros((TILE, PLACES), tl.float32)
        g_i, w_i, mass_i = _read(grad, i, c, C), tl.load(w + i), tl.load(masses + i)
    span = 0
    while span < count:
        first, last = _span(spans, span, count, n, CELLS)
        while first < last:
            bits = _near(p, order, start, first, last, i, x, y, z, D, CELLS)
            while bits != 0:
                place, bits = _pop(bits)
                j = _rows(order, start, first + place, CELLS)
                k, w_j, mass_j = _windows(p, i, x, y, z, j, D), tl.load(w + j), tl.load(masses + j)
                u_j, v_j = _read(uv, 2 * j, c, C) + b, _read(uv, 2 * j + 1, c, C)
                g_j = _read(grad, j, c, C)
                owed = g_j * (1 / tl.maximum(mass_j, floor))
                as_i = tl.where(u_i <= -v_j, as_i, as_i + k * w_j)
                as_j = tl.where(v_i <= -u_j, as_j, as_j + k * owed)
                if PLACES:  # e_ij is the derivative in w_j k_ij
                    e_ij = _gain(u_i + v_j, g_i, means, i, mass_i, c, C, floor)
                    e_ji = _gain(u_j + v_i, g_j, means, j, mass_j, c, C, floor)
                    gaps = _read(p, j, axes, D) - _read(p, i, axes, D)
                    change = tl.where(axes == D, k * e_ji, 2 * (w_j * e_ij + w_i * e_ji) * gaps)
                    moved += tl.where(k > 0, change, 0.0)
            first += 32
        span += 1
    as_i *= _read(grad, i, c, C) / tl.maximum(tl.load(masses + i), floor)
    tl.store(grad_uv + 2 * i * C + c, as_i, mine & (c < C))
    tl.store(grad_uv + (2 * i + 1) * C + c, tl.load(w + i) * as_j, mine & (c < C))
    if PLACES:
        rows = i * tl.num_programs(1) + tl.program_id(1)
        tl.store(grad_places + rows * (D + 1) + axes, moved, mine & (axes <= D))
