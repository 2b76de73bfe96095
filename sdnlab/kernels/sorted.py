"""y_i = Σ_j w_j relu(u_i + v_j) in each channel: exact, in O(n log n) time and O(n) memory.

Only the v_j above −u_i count, so y_i = u_i W(−u_i) + S(−u_i), where W(t) and S(t) sum w_j and
w_j v_j over v_j > t. One sort gives both as running sums.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sdnlab.kernels import backend, memory

_BLOCK = 1 << 15  # keys packed, sorted and swept together, while they are in the cache


def sorted_mean(uv: Tensor, weights: Tensor) -> Tensor:
    """`uv` `[2, C, B, n]` and `weights` `[B, n]` give `[B, n, C]`.

    Channels come first in `uv` so that each sort runs along contiguous memory.
    """
    if backend.compiled(uv.numel() // 2, uv, weights):
        keep = torch.is_grad_enabled() and (uv.requires_grad or weights.requires_grad)
        return _Swept.apply(uv.contiguous(), weights.contiguous(), keep)
    return _plain(uv, weights)


def _plain(uv: Tensor, weights: Tensor) -> Tensor:
    def kernel(u: Tensor, v: Tensor) -> Tensor:
        falling, order = v.sort(descending=True)
        above = torch.searchsorted(-falling.detach(), u.detach().contiguous())  # v_j > −u_i
        w = weights.expand_as(v).gather(-1, order)
        running = w.cumsum(-1)
        median = (running[..., :-1] < 0.5).sum(-1, keepdim=True)
        shift = falling.detach().gather(-1, median)  # keeps the running sum small
        mass = pad(running, (1, 0)).gather(-1, above)
        moment = pad((w * (falling - shift)).cumsum(-1), (1, 0)).gather(-1, above)
        return (u + shift) * mass + moment

    u, v = uv.to(weights.dtype)  # under autocast, the sums must not be in half precision
    y = backend.by_channels(kernel, u, v, dim=0, cost=weights.numel())
    return y.permute(1, 2, 0).contiguous()


class _Swept(torch.autograd.Function):
    """One merged sort of v and −u, then one sweep down it forward and one up it backward."""

    @staticmethod
    def forward(ctx: Any, uv: Tensor, weights: Tensor, keep: bool) -> Tensor:
        loops = backend.loops()
        n = uv.shape[-1]
        (u, v), w = uv.detach().view(2, -1, n).numpy(), weights.detach().numpy()
        out = memory.empty(*uv.shape[1:])
        y = out.view(-1, n).numpy()
        kept = memory.empty(len(u) if keep else 0, 2 * n, dtype=np.int64)
        step = max(1, _BLOCK // (2 * n))

        def work(rows: range) -> None:
            scratch, slot = np.empty((step, 2 * n), np.int64), np.empty(2 * n, np.float32)
            for first in rows[::step]:
                part = slice(first, min(first + step, rows.stop))
                keys = kept.numpy()[part] if keep else scratch[: part.stop - first]
                loops.pack_keys(u[part], v[part], keys)
                keys.sort()  # NumPy's is vectorised, and about ten times as fast as torch's
                loops.sweep_down(keys, w, first, slot, y[part])

        backend.in_threads(work, len(u), n)
        ctx.save_for_backward(uv, weights, kept)
        return _transposed(out.flatten(1)).view(*weights.shape, -1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        uv, weights, kept = ctx.saved_tensors
        if torch.is_grad_enabled():
            return *backend.graph_gradients(_plain, (uv, weights), grad), None
        loops = backend.loops()
        n = uv.shape[-1]
        keys, w = kept.numpy(), weights.detach().numpy()
        g = _transposed(grad.contiguous().flatten(0, 1)).view(-1, n).numpy()
        grad_uv = memory.empty(*uv.shape)
        grad_u, grad_v = grad_uv.view(2, -1, n).numpy()
        by_channel = uv.new_empty(uv.shape[1] if ctx.needs_input_grad[1] else 0, *weights.shape)
        grad_w = by_channel.view(-1, n).numpy()

        def work(rows: range) -> None:
            part = slice(rows.start, rows.stop)
            loops.sweep_up(
                keys[part], w, rows.start, g[part], grad_u[part], grad_v[part], grad_w[part]
            )

        backend.in_threads(work, len(keys), n)
        return grad_uv, by_channel.sum(0), None


def _transposed(matrix: Tensor) -> Tensor:
    out = memory.empty(*matrix.T.shape)
    backend.loops().transpose(*backend.arrays(matrix, out))
    return out
