"""Σ_j w_j relu(z_j)^p in each channel: a classifier's integration, and its widest tensor."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sdnlab.kernels import backend, memory
from sdnlab.kernels.dense import is_unmodified
from sdnlab.kernels.gpu import Kernel, launch

_STRETCH = 1 << 17  # values of z that stay in the cache from their product to their sum


def relu_moment(x: Tensor, weights: Tensor, power: int, linear: nn.Linear | None = None) -> Tensor:
    """Return the moments `[B, C]` of z = `linear(x)`, or of x without a layer.

    `x` is `[B, n, d]`, and `weights` are `[B, n]`.
    """
    channels = linear.out_features if linear else x.shape[-1]
    values = weights.numel() * channels
    if power > 4 or weights.requires_grad or not backend.compiled(values // 8, x, weights):
        way = _moment if weights.requires_grad else MOMENT
        return way(linear(x) if linear else x, weights, power)
    weights, width = weights.contiguous(), backend.loops().WIDTH
    fits = not (channels % (2 * width) or x.shape[-1] % width)
    if linear and fits and is_unmodified(linear, nn.Linear):
        given = [tensor.contiguous() for tensor in (x, linear.weight, linear.bias)]
        keep = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in given)
        return _LinearReluMoment.apply(*given, weights, power, keep)
    z = linear(x).to(x.dtype) if linear else x
    z = nn.functional.pad(z, (0, -channels % width)) if channels % width else z
    return _ReluMoment.apply(z.contiguous(), weights, power)[:, :channels]


def _plain(x: Tensor, *layer: Tensor, weights: Tensor, power: int) -> Tensor:
    return _moment(nn.functional.linear(x, *layer) if layer else x, weights, power)


def _moment(z: Tensor, weights: Tensor, power: int) -> Tensor:
    return (weights.unsqueeze(-1) * z.relu() ** power).sum(1)  # pairwise, unlike a matrix product


def _sample(generator: torch.Generator) -> list[Tensor | int]:
    """Return two clouds, with tiles of atoms and of channels that are not full."""
    z, w = (torch.rand(size, generator=generator, device="cpu") for size in ((2, 45, 150), (2, 45)))
    return [(z - 0.5).requires_grad_(), w, 4]


MOMENT = Kernel(
    "the integration of features",
    partial(launch, "layers", "moment"),
    _moment,
    _sample,
    partial(launch, "layers", "moment_gradient"),
)


class _ReluMoment(torch.autograd.Function):
    """The moment in one pass over z each way, where the torch path makes nine."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, weights: Tensor, power: int) -> Tensor:
        ctx.save_for_backward(z, weights)
        ctx.power = power
        batch, n, channels = z.shape
        out = z.new_zeros(batch, channels, dtype=torch.float64)
        given = backend.arrays(z.flatten(0, 1), z.new_zeros(channels), weights.view(-1))
        backend.loops().sum_powers(*given, 0, n, power, out.numpy())
        return out.float()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        z, weights = ctx.saved_tensors
        if torch.is_grad_enabled():
            plain = partial(_plain, weights=weights, power=ctx.power)
            return *backend.graph_gradients(plain, (z,), grad), None, None
        grad_z = memory.empty(*z.shape)
        arrays = backend.arrays(z, weights, grad.contiguous(), grad_z)
        backend.loops().power_gradients(*arrays, ctx.power)
        return grad_z, None, None


class _LinearReluMoment(torch.autograd.Function):
    """The moment, fused with the linear layer that makes z.

    The gradient of z is never stored, and z itself only if a gradient is wanted.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, matrix: Tensor, bias: Tensor, weights: Tensor, power: int, keep: bool
    ) -> Tensor:
        (batch, n), channels, kept = weights.shape, len(bias), []
        out = x.new_zeros(batch, channels, dtype=torch.float64)
        *given, total = backend.arrays(bias, weights.view(-1), out)
        step = max(64, _STRETCH // channels) * torch.get_num_threads()
        for k, rows in enumerate(x.flatten(0, 1).split(step)):
            z = torch.mm(rows, matrix.T, out=memory.empty(len(rows), channels))
            backend.loops().sum_powers(z.numpy(), *given, k * step, n, power, total)
            kept += [z] if keep else []
        ctx.save_for_backward(x, matrix, bias, weights, *kept)
        ctx.power = power
        return out.float()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, matrix, bias, weights, *kept = ctx.saved_tensors
        if torch.is_grad_enabled():
            plain = partial(_plain, weights=weights, power=ctx.power)
            return *backend.graph_gradients(plain, (x, matrix, bias), grad), None, None, None
        grad_x, sums = memory.empty(*x.shape), {}
        given = backend.arrays(bias, weights.view(-1))
        layer = backend.arrays(grad.contiguous(), x.flatten(0, 1), matrix, grad_x.flatten(0, 1))
        step, n, channels = len(kept[0]), weights.shape[1], len(bias)
        rows = max(64, _STRETCH // channels)

        def work(atoms: range) -> None:
            results = sums[atoms.start] = np.zeros(matrix.shape, np.float32), np.zeros(channels)
            first = atoms.start
            while first < atoms.stop:
                k, row = divmod(first, step)
                z = kept[k].numpy()[row : row + min(rows, atoms.stop - first)]
                backend.loops().layer_gradients(z, *given, first, n, ctx.power, *layer, *results)
                first += len(z)

        backend.in_threads(work, weights.numel(), channels)
        parts = zip(*(sums[start] for start in sorted(sums)), strict=True)
        grad_matrix, grad_bias = (torch.from_numpy(sum(each)).float() for each in parts)
        return grad_x, grad_matrix, grad_bias, None, None, None
