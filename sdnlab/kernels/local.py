"""y_i = Σ_j a_ij relu(u_i + v_j), over each atom's neighbours j with their shares a_ij."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from sdnlab.kernels import backend
from sdnlab.kernels.neighbours import Neighbours


def local_mean(uv: Tensor, near: Neighbours) -> Tensor:
    """`uv` `[N, 2, C]`, for all N atoms of a batch, gives `[N, C]`."""
    share = near.share.to(uv.dtype)
    if backend.compiled(uv.numel() // 2, uv, share):
        channels = uv.shape[-1]
        if spare := -channels % backend.loops().WIDTH:
            uv = pad(uv, (0, spare))
        y = _Fused.apply(near.atom, near.neighbour, uv.contiguous(), share)
        return y[:, :channels].contiguous() if spare else y
    return _plain(near.atom, near.neighbour, uv, share)


def _plain(atom: Tensor, neighbour: Tensor, uv: Tensor, share: Tensor) -> Tensor:
    atom = atom.long()  # index_add is far slower with 32-bit indices

    def kernel(u: Tensor, v: Tensor) -> Tensor:
        terms = (u.index_select(0, atom) + v.index_select(0, neighbour)).relu()
        return u.new_zeros(u.shape).index_add(0, atom, share.unsqueeze(-1) * terms)

    u, v = uv.unbind(1)
    return backend.by_channels(kernel, u, v, dim=1, cost=len(share))


class _Fused(torch.autograd.Function):
    """One pass over the pairs each way, with nothing stored for a pair and channel."""

    @staticmethod
    def forward(ctx: Any, atom: Tensor, neighbour: Tensor, uv: Tensor, share: Tensor) -> Tensor:
        ctx.save_for_backward(atom, neighbour, uv, share)
        out = uv.new_zeros(len(uv), uv.shape[-1])
        backend.loops().gather_pairs(*backend.arrays(atom, neighbour, uv, share, out))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        atom, neighbour, uv, share = ctx.saved_tensors
        if torch.is_grad_enabled():
            plain = partial(_plain, atom, neighbour)
            return None, None, *backend.graph_gradients(plain, (uv, share), grad)
        grad, grad_uv, grad_share = grad.contiguous(), torch.zeros_like(uv), None
        backend.loops().scatter_pairs(*backend.arrays(atom, neighbour, uv, share, grad, grad_uv))
        if ctx.needs_input_grad[3]:
            grad_share = torch.empty_like(share)
            backend.loops().dot_pairs(*backend.arrays(atom, neighbour, uv, grad, grad_share))
        return None, None, grad_uv, grad_share
