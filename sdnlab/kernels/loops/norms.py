"""Layer normalisation of a sum, in one pass each way. Widths are multiples of WIDTH."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop
from sdnlab.kernels.loops.lanes import WIDTH, across, fill, load, prefetch, store
from sdnlab.kernels.loops.powers import FEW, flush

_AHEAD = 1024  # values


@loop("f4[:, ::1], f4[::1], f4[:, ::1], f4[::1], f4[::1], f4[::1], f4[:, ::1], f4")
def normalise(
    z: NDArray,
    bias: NDArray,
    h: NDArray,
    gain: NDArray,
    shift: NDArray,
    scales: NDArray,
    out: NDArray,
    eps: float,
) -> None:
    """Write the layer normalisation of z + bias + h to `out`, where `h` may be narrower.

    `z` is left with the standardised rows.
    """
    rows, channels = z.shape
    share, carried = np.float32(1 / channels), h.shape[1]
    for r in range(rows):
        row, total, squares = r * channels, fill(0), fill(0)
        for c in range(0, channels, WIDTH):
            value = load(z, row + c) + load(bias, c)
            if c < carried:
                value = value + load(h, r * carried + c)
            store(z, row + c, value)
            total = total + value
        mean = fill(across(total) * share)
        for c in range(0, channels, WIDTH):
            gap = load(z, row + c) - mean
            squares = squares + gap * gap
            for line in (0, WIDTH // 2):
                prefetch(z, row + c + line + _AHEAD)
                prefetch(out, row + c + line + _AHEAD)
                prefetch(h, r * carried + c + line + _AHEAD)
        scales[r] = scale = np.float32(1) / np.sqrt(across(squares) * share + eps)
        for c in range(0, channels, WIDTH):
            value = (load(z, row + c) - mean) * fill(scale)
            store(z, row + c, value)
            store(out, row + c, value * load(gain, c) + load(shift, c))


@loop("f4[:, ::1], f4[::1], f4[::1], f4[:, ::1], f4[:, ::1], f8[::1]")
def norm_gradients(
    z: NDArray, scales: NDArray, gain: NDArray, grad: NDArray, grad_z: NDArray, sums: NDArray
) -> None:
    """Run the backward pass of `normalise`.

    The gradients of the bias, the gain and the shift are added to `sums`, end to end.
    """
    rows, channels = z.shape
    share, part = np.float32(1 / channels), np.zeros(3 * channels, np.float32)
    for r in range(rows):
        row, total, along = r * channels, fill(0), fill(0)
        for c in range(0, channels, WIDTH):
            gradient = load(grad, row + c) * load(gain, c)
            total, along = total + gradient, along + gradient * load(z, row + c)
            for line in (0, WIDTH // 2):
                prefetch(z, row + c + line + _AHEAD)
                prefetch(grad, row + c + line + _AHEAD)
                prefetch(grad_z, row + c + line + _AHEAD)
        mean, lean = fill(across(total) * share), fill(across(along) * share)
        for c in range(0, channels, WIDTH):
            g, value = load(grad, row + c), load(z, row + c)
            gradient = fill(scales[r]) * (g * load(gain, c) - mean - lean * value)
            store(grad_z, row + c, gradient)
            store(part, c, load(part, c) + gradient)
            store(part, channels + c, load(part, channels + c) + g * value)
            store(part, 2 * channels + c, load(part, 2 * channels + c) + g)
        if r % FEW == FEW - 1 or r == rows - 1:
            flush(part, sums, 0)
