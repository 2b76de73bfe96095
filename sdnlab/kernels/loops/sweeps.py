"""The sorted kernel.

`uv` is `[B, n, 2, C]`, with C a multiple of COLUMNS. A task is that many channels of one cloud.
Its rows are j for v_j and n + i for −u_i, so in a tie v_j sorts lower, and does not count as above
−u_i. `slot` is scratch, with a number for each row and lane: a sweep takes it and leaves a result.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop
from sdnlab.kernels.loops.lanes import (
    COLUMNS,
    fill,
    load,
    narrow,
    pick,
    prefetch,
    put,
    store,
    widen,
)
from sdnlab.kernels.loops.network import before, places_of, sort_columns, to_keys, values_of

_SOON = 24  # atoms by which a walk down a few channels asks ahead: the processor will not
_CACHED = 1 << 14  # atoms beyond which a sweep's random accesses miss the cache
_AHEAD = 12  # so it asks for them this many rows early


@njit(inline="always")
def _prefetch_row(slot: NDArray, order: NDArray, row: int) -> None:
    for lane in range(COLUMNS):
        prefetch(slot, order[np.uintp(row), lane])


@loop(
    "f4[:, :, :, ::1], f4[::1], f4[:, ::1], i8, i8,"
    "f8[:, ::1], f4[:, ::1], i4[:, :, ::1], f4[:, :, ::1]"
)
def sweep_down(
    uv: NDArray,
    bias: NDArray,
    weights: NDArray,
    first: int,
    last: int,
    keys: NDArray,
    slot: NDArray,
    orders: NDArray,
    y: NDArray,
) -> None:
    """Compute the sorted kernel's forward pass.

    t ↦ Σ_j w_j relu(v_j − t) is piecewise linear: add up its rise from the largest key down.

    The order of each task's keys is left in `orders`, which has a place for all or for one.
    """
    _, n, channels = y.shape
    zero = fill(0, COLUMNS)
    keys[2 * n :] = np.inf
    for task in range(first, last):
        b, c = divmod(task * COLUMNS, channels)
        order, shift, spoilt = orders[task % len(orders)], zero - load(bias, c, COLUMNS), zero
        for j in range(n):
            at = 2 * (b * n + j) * channels + c
            prefetch(uv, at + 2 * _SOON * channels)
            prefetch(uv, at + (2 * _SOON + 1) * channels)
            t, v = shift - load(uv, at, COLUMNS), load(uv, at + channels, COLUMNS)
            spoilt = spoilt + (zero * t + zero * v)  # NaN, if any value is not finite
            store(keys, j * COLUMNS, to_keys(v, j))
            store(keys, (n + j) * COLUMNS, to_keys(t, n + j))
            store(slot, j * COLUMNS, fill(weights[b, j], COLUMNS))
            store(slot, (n + j) * COLUMNS, zero)
        sort_columns(keys, 2 * n)
        for k in range(2 * n):
            store(order, k * COLUMNS, places_of(load(keys, k * COLUMNS, COLUMNS)))
        height = mass = previous = widen(zero)
        for k in range(2 * n - 1, -1, -1):
            if n > _CACHED:
                _prefetch_row(slot, order, max(k - _AHEAD, 0))
            key = values_of(load(keys, k * COLUMNS, COLUMNS))
            height = height + mass * (previous - key)
            mass, previous = mass + widen(pick(slot, order, k * COLUMNS)), key
            put(slot, order, k * COLUMNS, narrow(height))
        for i in range(n):
            prefetch(y, (b * n + i + _SOON) * channels + c)
            store(y, (b * n + i) * channels + c, load(slot, (n + i) * COLUMNS, COLUMNS) + spoilt)


@loop("i4[:, :, ::1], f4[:, ::1], i8, i8, f4[:, ::1], f4[:, :, ::1], f4[:, :, :, ::1], f4[:, ::1]")
def sweep_up(
    orders: NDArray,
    weights: NDArray,
    first: int,
    last: int,
    slot: NDArray,
    grad: NDArray,
    grad_uv: NDArray,
    grad_bias: NDArray,
) -> None:
    """Compute ∂u_i = g_i Σ w_j over v_j above −u_i, and ∂v_j = w_j Σ g_i over −u_i below v_j.

    `grad_bias` is `[B, C]`.
    """
    _, n, channels = grad.shape
    zero = widen(fill(0, COLUMNS))
    for task in range(first, last):
        b, c = divmod(task * COLUMNS, channels)
        order, above, below, total = orders[task], zero, zero, zero
        for j in range(n):
            at, w = (b * n + j) * channels + c, fill(weights[b, j], COLUMNS)
            prefetch(grad, at + _SOON * channels)
            store(slot, j * COLUMNS, w)
            store(slot, (n + j) * COLUMNS, load(grad, at, COLUMNS))
            above = above + widen(w)
        for k in range(2 * n):
            if n > _CACHED:
                _prefetch_row(slot, order, min(k + _AHEAD, 2 * n - 1))
            places, own = load(order, k * COLUMNS, COLUMNS), widen(pick(slot, order, k * COLUMNS))
            above = above - before(places, n, own, zero)
            below = below + before(places, n, zero, own)
            put(slot, order, k * COLUMNS, narrow(own * before(places, n, below, above)))
        for j in range(n):
            at, grad_u = 2 * (b * n + j) * channels + c, load(slot, (n + j) * COLUMNS, COLUMNS)
            prefetch(grad_uv, at + 2 * _SOON * channels)
            prefetch(grad_uv, at + (2 * _SOON + 1) * channels)
            store(grad_uv, at, grad_u)
            store(grad_uv, at + channels, load(slot, j * COLUMNS, COLUMNS))
            total = total + widen(grad_u)
        store(grad_bias, task * COLUMNS, narrow(total))


@loop("i4[:, :, ::1], f4[:, :, :, ::1], f4[::1], i8, i8, f4[:, ::1], f4[:, :, ::1], f4[:, :, ::1]")
def sweep_weights(
    orders: NDArray,
    uv: NDArray,
    bias: NDArray,
    first: int,
    last: int,
    slot: NDArray,
    grad: NDArray,
    grad_w: NDArray,
) -> None:
    """Compute ∂w_j = Σ_i g_i relu(u_i + v_j) by channel, as `sweep_down` with roles swapped."""
    _, n, channels = grad.shape
    zero, values = fill(0, COLUMNS), np.empty_like(slot)
    for task in range(first, last):
        b, c = divmod(task * COLUMNS, channels)
        order, shift = orders[task], zero - load(bias, c, COLUMNS)
        for j in range(n):
            at = 2 * (b * n + j) * channels + c
            store(values, j * COLUMNS, load(uv, at + channels, COLUMNS))
            store(values, (n + j) * COLUMNS, shift - load(uv, at, COLUMNS))
            store(slot, j * COLUMNS, zero)
            store(slot, (n + j) * COLUMNS, load(grad, (b * n + j) * channels + c, COLUMNS))
        height = below = previous = widen(zero)
        for k in range(2 * n):
            key = widen(pick(values, order, k * COLUMNS))
            height = height + below * (key - previous)
            below, previous = below + widen(pick(slot, order, k * COLUMNS)), key
            put(slot, order, k * COLUMNS, narrow(height))
        for j in range(n):
            store(grad_w, (b * n + j) * channels + c, load(slot, j * COLUMNS, COLUMNS))
