"""The local block in Triton. A program takes a tile of one cloud's atoms, and some channels.

It passes over tiles of candidates, and finds each window anew in registers, so nothing is stored
for a pair. Windows are symmetric: in the backward pass an atom collects what it owes as i and as j,
with no atomic addition, and so with the same bits every time.

`p` is `[B, n, d]` in units of the radius, `w` `[B, n]` and `uv` `[B, n, 2, C]`. In the `order`
`[B, n]` of each cloud's atoms, a tile's candidates lie in a few `spans` `[B, tiles, count, 2]`.
"""

import triton
import triton.language as tl


@triton.jit
def _tile(order, cloud, n, first, last, TILE: tl.constexpr, CELLS: tl.constexpr):
    """The rows, in the whole batch, of a tile of `order`; and which are before `last`."""
    places = first + tl.arange(0, TILE)
    there = places < last
    if CELLS:
        places = tl.load(order + cloud * n + places, mask=there, other=0)
    return cloud * n + tl.where(there, places, 0), there


@triton.jit
def _span(spans, span, n, CELLS: tl.constexpr):
    if CELLS:
        first, last = tl.load(spans + 2 * span), tl.load(spans + 2 * span + 1)
    else:
        first, last = 0 * n, n
    return first, last


@triton.jit
def _gaps(p, i, j, axis, D: tl.constexpr):
    return tl.load(p + j * D + axis)[:, None] - tl.load(p + i * D + axis)[None, :]


@triton.jit
def _windows(p, i, j, real, D: tl.constexpr, TILE: tl.constexpr):
    """k_ij as `[j, i]`, so that the sum over j runs down each thread's own registers."""
    left = tl.full((TILE, TILE), 1.0, tl.float32)
    for axis in range(D):
        gap = _gaps(p, i, j, axis, D)
        left -= gap * gap
    return tl.where(real & (left > 0), left, 0.0)


@triton.jit
def _relu(z):
    return tl.where(z <= 0, 0.0, z)  # passes NaN on


@triton.jit
def _weighted(share, terms):
    """Σ_j of `[j, i]` times `[j, i, c]`. A term without a share has no effect, even if infinite."""
    return tl.sum(tl.where(share[:, :, None] > 0, share[:, :, None] * terms, 0.0), 0)


@triton.jit(do_not_specialize=["n", "count"])
def average(
    p, w, uv, bias, order, spans, y, masses, n, count, floor,
    D: tl.constexpr, C: tl.constexpr, TILE: tl.constexpr, WIDTH: tl.constexpr,
    CELLS: tl.constexpr,
):  # fmt: skip
    """Writes `y` `[B, n, C]`, and each atom's local mass, before the floor, to `masses`."""
    program, tiles = tl.program_id(0).to(tl.int64), tl.cdiv(n, TILE)
    cloud = program // tiles
    i, mine = _tile(order, cloud, n, program % tiles * TILE, n, TILE, CELLS)
    c = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    b = tl.load(bias + c, mask=c < C, other=0.0)
    u = tl.load(uv + i[:, None] * 2 * C + c, mask=c < C, other=0.0) + b
    total, mass = tl.zeros((TILE, WIDTH), tl.float32), tl.zeros((TILE,), tl.float32)
    span = program * count
    while span < (program + 1) * count:
        first, last = _span(spans, span, n, CELLS)
        while first < last:
            j, there = _tile(order, cloud, n, first, last, TILE, CELLS)
            share = _windows(p, i, j, there[:, None] & mine[None, :], D, TILE)
            share *= tl.load(w + j)[:, None]
            if tl.max(share) > 0:
                v = tl.load(uv + (j[:, None] * 2 + 1) * C + c, mask=c < C, other=0.0)
                total += _weighted(share, _relu(u[None, :, :] + v[:, None, :]))
                mass += tl.sum(share, 0)
            first += TILE
        span += 1
    total /= tl.maximum(mass, floor)[:, None]
    tl.store(y + i[:, None] * C + c, total, mask=mine[:, None] & (c < C))
    tl.store(masses + i[:, None] + c, mass[:, None], mask=mine[:, None] & (c == 0))


@triton.jit
def _terms(uv, b, masses, y, grad, rows, c, floor, C: tl.constexpr):
    """u, v, the gradient over the mass, and y where it is a mean, which more mass would dilute."""
    u = tl.load(uv + rows[:, None] * 2 * C + c, mask=c < C, other=0.0) + b
    v = tl.load(uv + (rows[:, None] * 2 + 1) * C + c, mask=c < C, other=0.0)
    mass = tl.load(masses + rows)[:, None]
    g = tl.load(grad + rows[:, None] * C + c, mask=c < C, other=0.0) / tl.maximum(mass, floor)
    return u, v, g, tl.load(y + rows[:, None] * C + c, mask=(c < C) & (mass >= floor), other=0.0)


@triton.jit(do_not_specialize=["n", "count"])
def slopes(
    p, w, uv, bias, order, spans, y, masses, grad, grad_uv, grad_places, n, count, floor,
    D: tl.constexpr, C: tl.constexpr, TILE: tl.constexpr, WIDTH: tl.constexpr,
    CELLS: tl.constexpr, PLACES: tl.constexpr,
):  # fmt: skip
    """Writes `grad_uv`; and these channels' part of ∂p and ∂w to `grad_places`, unless PLACES is 0.

    That is `[B, n, groups of channels, D + 1]`, and PLACES a power of two above D.
    """
    program, tiles = tl.program_id(0).to(tl.int64), tl.cdiv(n, TILE)
    cloud = program // tiles
    i, mine = _tile(order, cloud, n, program % tiles * TILE, n, TILE, CELLS)
    c = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    b, w_i = tl.load(bias + c, mask=c < C, other=0.0), tl.load(w + i)
    u_i, v_i, g_i, y_i = _terms(uv, b, masses, y, grad, i, c, floor, C)
    as_i, as_j = tl.zeros((TILE, WIDTH), tl.float32), tl.zeros((TILE, WIDTH), tl.float32)
    if PLACES:
        axes, moved = tl.arange(0, PLACES)[None, :], tl.zeros((TILE, PLACES), tl.float32)
    span = program * count
    while span < (program + 1) * count:
        first, last = _span(spans, span, n, CELLS)
        while first < last:
            j, there = _tile(order, cloud, n, first, last, TILE, CELLS)
            k = _windows(p, i, j, there[:, None] & mine[None, :], D, TILE)
            if tl.max(k) > 0:
                u_j, v_j, g_j, y_j = _terms(uv, b, masses, y, grad, j, c, floor, C)
                w_j = tl.load(w + j)[:, None]
                z_ij, z_ji = u_i[None, :, :] + v_j[:, None, :], u_j[:, None, :] + v_i[None, :, :]
                as_i += tl.sum(tl.where(z_ij <= 0, 0.0, (k * w_j)[:, :, None]), 0)
                as_j += _weighted(k, tl.where(z_ji <= 0, 0.0, g_j[:, None, :]))
                if PLACES:  # e_ij is the slope along w_j k_ij
                    e_ij = tl.sum(g_i[None, :, :] * (_relu(z_ij) - y_i[None, :, :]), 2)
                    e_ji = tl.sum(g_j[:, None, :] * (_relu(z_ji) - y_j[:, None, :]), 2)
                    by_weight = tl.sum(tl.where(k > 0, k * e_ji, 0.0), 0)
                    moved += tl.where(axes == D, by_weight[:, None], 0.0)
                    pull = 2 * (w_j * e_ij + w_i[None, :] * e_ji)
                    for axis in range(D):
                        gap = _gaps(p, i, j, axis, D)
                        along = tl.sum(tl.where(k > 0, pull * gap, 0.0), 0)
                        moved += tl.where(axes == axis, along[:, None], 0.0)
            first += TILE
        span += 1
    wanted = mine[:, None] & (c < C)
    tl.store(grad_uv + i[:, None] * 2 * C + c, g_i * as_i, mask=wanted)
    tl.store(grad_uv + (i[:, None] * 2 + 1) * C + c, w_i[:, None] * as_j, mask=wanted)
    if PLACES:
        rows = i[:, None] * tl.num_programs(1) + tl.program_id(1)
        tl.store(grad_places + rows * (D + 1) + axes, moved, mask=mine[:, None] & (axes <= D))
