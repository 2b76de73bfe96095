"""The local kernel, over a list of pairs."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from sdnlab.kernels import backend, memory
from sdnlab.kernels.neighbours import Neighbours


def listed_mean(uv: Tensor, near: Neighbours, bias: Tensor) -> Tensor:
    """`uv` `[N, 2, C]` gives `[N, C]`."""
    channels, bias = uv.shape[-1], bias.to(uv.dtype)
    share = near.share.to(uv.dtype)
    if not backend.compiled(uv.numel() // 2, uv, share):
        return _plain(near.atom, near.neighbour, uv, bias, share)
    if spare := -channels % backend.loops().WIDTH:
        uv, bias = pad(uv, (0, spare)), pad(bias, (0, spare))
    y = _Fused.apply(near.atom, near.neighbour, uv.contiguous(), bias.contiguous(), share)
    return y[:, :channels].contiguous() if spare else y


def _plain(atom: Tensor, neighbour: Tensor, uv: Tensor, bias: Tensor, share: Tensor) -> Tensor:
    atom = atom.long()  # index_add is far slower with 32-bit indices

    def kernel(u: Tensor, v: Tensor) -> Tensor:
        terms = (u.index_select(0, atom) + v.index_select(0, neighbour)).relu()
        return u.new_zeros(u.shape).index_add(0, atom, share.unsqueeze(-1) * terms)

    u, v = uv.unbind(1)
    return backend.by_channels(kernel, u + bias, v, dim=1, cost=len(share))


class _Fused(torch.autograd.Function):
    """One pass over the pairs each way, with nothing stored for a pair and channel."""

    @staticmethod
    def forward(ctx: Any, *given: Tensor) -> Tensor:
        ctx.save_for_backward(*given)
        atoms, _, channels = given[2].shape
        out = memory.empty(atoms, channels)
        backend.loops().gather_pairs(*backend.arrays(*given, out))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        atom, neighbour, uv, bias, share = given = ctx.saved_tensors
        if torch.is_grad_enabled():
            plain = partial(_plain, atom, neighbour)
            return None, None, *backend.graph_gradients(plain, (uv, bias, share), grad)
        grad, grad_uv, grad_share = grad.contiguous(), memory.empty(*uv.shape), None
        grad_bias = torch.zeros_like(bias, dtype=torch.float64)
        backend.loops().scatter_pairs(*backend.arrays(*given, grad, grad_uv, grad_bias))
        if ctx.needs_input_grad[4]:
            grad_share = torch.empty_like(share)
            backend.loops().dot_pairs(*backend.arrays(*given[:4], grad, grad_share))
        return None, None, grad_uv, grad_bias.float(), grad_share
