"""Σ_j w_j relu(z_j)^p in each channel: a classifier's integration, and its widest tensor."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from sdnlab.kernels import backend


def relu_moment(z: Tensor, weights: Tensor, power: int) -> Tensor:
    """`z` `[B, n, C]` and `weights` `[B, n]` give `[B, C]`."""
    if power <= 4 and not weights.requires_grad and backend.compiled(z.numel() // 8, z, weights):
        return _Fused.apply(z.contiguous(), weights.contiguous(), power)
    return _plain(z, weights=weights, power=power)


def _plain(z: Tensor, *, weights: Tensor, power: int) -> Tensor:
    return (weights.unsqueeze(-1) * z.relu() ** power).sum(1)  # pairwise, unlike a matrix product


class _Fused(torch.autograd.Function):
    """One pass over z each way, where the torch path makes nine."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, weights: Tensor, power: int) -> Tensor:
        ctx.save_for_backward(z, weights)
        ctx.power = power
        out = z.new_zeros(len(z), z.shape[-1])
        backend.loops().sum_powers(*backend.arrays(z, weights, out), power)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        z, weights = ctx.saved_tensors
        if torch.is_grad_enabled():
            plain = partial(_plain, weights=weights, power=ctx.power)
            return *backend.graph_gradients(plain, (z,), grad), None, None
        grad_z = torch.empty_like(z)
        arrays = backend.arrays(z, weights, grad.contiguous(), grad_z)
        backend.loops().power_slopes(*arrays, ctx.power)
        return grad_z, None, None
