"""y_i = Σ_j w_j relu(u_i + v_j) in each channel: exact, in O(n log n) time and O(n) memory.

Only the v_j above −u_i count, so y_i = u_i W(−u_i) + S(−u_i), where W(t) and S(t) sum w_j and
w_j v_j over v_j > t. One sort gives both as running sums.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sdnlab.kernels import backend, memory
from sdnlab.sums import upcast_on_cuda

_BURST = 1 << 18  # atoms
_MOST = 1 << 27  # atoms in a cloud whose places fit the loops' 32 bits


def sorted_mean(uv: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return the means `[B, n, C]`, for `uv` `[2, C, B, n]` and `weights` `[B, n]`.

    `bias` `[C]` is added to u.

    The loops want the channels last in memory, and the torch path first. Any other order is copied.
    """
    uv, channels = uv.permute(2, 3, 0, 1), uv.shape[1]
    bias = uv.new_zeros(channels) if bias is None else bias
    if not backend.compiled(uv.numel() // 2, uv, weights, bias) or weights.shape[1] > _MOST:
        return _plain(uv, weights, bias)
    if spare := -channels % backend.loops().COLUMNS:
        uv, bias = pad(uv, (0, spare)), pad(bias, (0, spare))
    keep = torch.is_grad_enabled() and any(t.requires_grad for t in (uv, weights, bias))
    y = _Swept.apply(uv.contiguous(), weights.contiguous(), bias.contiguous(), keep)
    return y[..., :channels].contiguous() if spare else y


def _plain(uv: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """Compute the means by torch's sort and running sums, for `uv` `[B, n, 2, C]`."""

    def kernel(u: Tensor, v: Tensor) -> Tensor:
        falling, order = v.sort(descending=True)
        above = torch.searchsorted(-falling.detach(), u.detach().contiguous())  # v_j > −u_i
        w = weights.expand_as(v).gather(-1, order)
        running = w.cumsum(-1)
        median = (running < 0.5 * running[..., -1:]).sum(-1, keepdim=True)
        shift = falling.detach().gather(-1, median)  # keeps the running sum small
        mass = pad(running, (1, 0)).gather(-1, above)
        moments = upcast_on_cuda(pad((w * (falling - shift)).cumsum(-1), (1, 0)))
        return (u + shift) * mass + moments.gather(-1, above).to(u.dtype)

    # Under autocast, the sums must not be in half precision.
    u, v = uv.permute(2, 3, 0, 1).to(weights.dtype).contiguous()
    y = backend.by_channels(kernel, u + bias[:, None, None], v, dim=0, cost=weights.numel())
    return y.permute(1, 2, 0).contiguous()


class _Swept(torch.autograd.Function):
    """Makes one merged sort of v and −u, then sweeps down it forward and up it backward."""

    @staticmethod
    def forward(ctx: Any, uv: Tensor, weights: Tensor, bias: Tensor, keep: bool) -> Tensor:
        loops = backend.loops()
        (batch, n, _, channels), lanes = uv.shape, loops.COLUMNS
        tasks = batch * channels // lanes
        y = memory.empty(batch, n, channels)
        kept = memory.empty(tasks if keep else 0, 2 * n, lanes, dtype=np.int32)
        given = backend.arrays(uv, bias, weights)

        def work(part: range) -> None:
            keys = memory.empty(max(16, 2 << (n - 1).bit_length()), lanes, dtype=np.float64)
            orders = kept if keep else memory.empty(1, 2 * n, lanes, dtype=np.int32)
            written = backend.arrays(keys, memory.empty(2 * n, lanes), orders, y)
            for burst in _bursts(part, n):
                loops.sweep_down(*given, *burst, *written)

        backend.in_threads(work, tasks, n * lanes)
        ctx.save_for_backward(uv, weights, bias, kept)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        uv, weights, bias, kept = ctx.saved_tensors
        if torch.is_grad_enabled():
            return *backend.graph_gradients(_plain, (uv, weights, bias), grad), None
        loops = backend.loops()
        tasks, rows, lanes = kept.shape
        grad_uv, grad_bias = memory.empty(*uv.shape), uv.new_empty(len(uv), len(bias))
        grad_w = memory.empty(*grad.shape) if ctx.needs_input_grad[1] else None
        orders, w, g, *results = backend.arrays(
            kept, weights, grad.contiguous(), grad_uv, grad_bias
        )

        def work(part: range) -> None:
            slot = memory.empty(rows, lanes).numpy()
            for burst in _bursts(part, rows // 2):
                loops.sweep_up(orders, w, *burst, slot, g, *results)
                if grad_w is not None:
                    values = backend.arrays(uv, bias)
                    loops.sweep_weights(orders, *values, *burst, slot, g, grad_w.numpy())

        backend.in_threads(work, tasks, rows // 2 * lanes)
        return grad_uv, None if grad_w is None else grad_w.sum(-1), grad_bias.sum(0), None


def _bursts(tasks: range, n: int) -> Iterator[tuple[int, int]]:
    """Split the tasks into short ranges, since Ctrl-C cannot stop a loop."""
    step = max(1, _BURST // n)
    return ((first, min(first + step, tasks.stop)) for first in tasks[::step])
