"""The dense layers around a block, with fewer passes over memory. The products are torch's."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear, pad

from sdnlab.kernels import backend, memory
from sdnlab.kernels.gpu import Kernel, launch
from sdnlab.sums import is_symbolic

_LARGE = 1 << 17  # values in a product whose fresh pages cost more than a call into Python


def product(matrix: Tensor, *parts: Tensor) -> Tensor:
    """Return `cat(parts, -1) @ matrix.T`.

    A large product and its gradients lie in memory that is reused.
    """
    values = math.prod(parts[0].shape[:-1]) * len(matrix)
    if is_symbolic(values) or values < _LARGE:
        return _joined_product(matrix, *parts)
    if not backend.compiled(values // 2, matrix, *parts) or _autocast():
        return _joined_product(matrix, *parts)
    return _Product.apply(matrix, *parts)


def residual_norm(y: Tensor, h: Tensor, readout: nn.Module, norm: nn.Module) -> Tensor:
    """Return `norm(readout(y) + h)`, for a square `Linear` and a `LayerNorm`.

    `h` is padded to fit.
    """
    fused = (
        not is_symbolic(y.numel())
        and y.numel() >= backend.WORTH_COMPILING
        and backend.compiled(y.numel(), y, h)
        and is_unmodified(readout, nn.Linear)
        and is_unmodified(norm, nn.LayerNorm)
        and h.shape[-1] <= y.shape[-1]
        and not any(side.shape[-1] % backend.loops().WIDTH for side in (y, h))
    )
    if not fused:
        z = readout(y)
        if ADDED_NORM.serves(z, h) and is_unmodified(norm, nn.LayerNorm) and _fits_a_tile(z, h):
            return ADDED_NORM(z, h, norm.weight, norm.bias, norm.eps)
        return norm(_added(z, h))
    parameters = readout.weight, readout.bias, norm.weight, norm.bias
    return _ResidualNorm.apply(norm.eps, y.contiguous(), h.contiguous(), *parameters)


def is_unmodified(layer: nn.Module, kind: type) -> bool:
    """Return whether a kernel may replace the layer: no hook, subclass or autocast alters it."""
    hooks = (
        layer._forward_pre_hooks,
        layer._forward_hooks,
        layer._backward_pre_hooks,
        layer._backward_hooks,
    )
    changed = any(hooks) or "forward" in vars(layer) or _autocast()
    return type(layer) is kind and layer.bias is not None and not changed


def _autocast() -> bool:
    return torch.is_autocast_enabled("cpu")


def _added(z: Tensor, h: Tensor) -> Tensor:
    return z + (pad(h, (0, grown)) if (grown := z.shape[-1] - h.shape[-1]) else h)


def _fits_a_tile(z: Tensor, h: Tensor) -> bool:
    return h.shape[-1] <= z.shape[-1] <= 4096


def _added_norm(z: Tensor, h: Tensor, gain: Tensor, shift: Tensor, eps: float) -> Tensor:
    return layer_norm(_added(z, h), gain.shape, gain, shift, eps)


def _sample(generator: torch.Generator) -> list[Tensor | float]:
    """Return rows that fill neither a tile nor its width, with a narrower `h`."""
    shapes = (2, 45, 40), (2, 45, 24), (40,), (40,)
    tensors = (torch.randn(shape, generator=generator, device="cpu") for shape in shapes)
    return [*(tensor.requires_grad_() for tensor in tensors), 1e-5]


ADDED_NORM = Kernel(
    "a residual layer's normalisation",
    partial(launch, "layers", "added_norm"),
    _added_norm,
    _sample,
    partial(launch, "layers", "added_norm_gradients"),
)


def _rows(tensor: Tensor) -> Tensor:
    return tensor.flatten(0, -2)


def _joined_product(matrix: Tensor, *parts: Tensor) -> Tensor:
    return linear(torch.cat(parts, -1) if len(parts) > 1 else parts[0], matrix)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor, *parts: Tensor) -> Tensor:
        x, shape = parts[0].contiguous(), parts[0].shape[:-1]
        if len(parts) > 1:
            x = torch.cat(parts, -1, out=memory.empty(*shape, matrix.shape[1]))
        ctx.save_for_backward(x, matrix, *parts)
        out = memory.empty(*shape, len(matrix))
        torch.mm(_rows(x), matrix.T, out=_rows(out))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, matrix, *parts = ctx.saved_tensors
        if torch.is_grad_enabled():
            return backend.graph_gradients(_joined_product, (matrix, *parts), grad)
        grad, columns = _rows(grad), matrix.split([part.shape[-1] for part in parts], 1)
        found = [grad.T @ _rows(x) if ctx.needs_input_grad[0] else None]
        for part, own, needed in zip(parts, columns, ctx.needs_input_grad[1:], strict=True):
            found.append(gradient := memory.empty(*part.shape) if needed else None)
            if gradient is not None:
                torch.mm(grad, own, out=_rows(gradient))
        return tuple(found)


def _plain(
    y: Tensor, h: Tensor, matrix: Tensor, bias: Tensor, gain: Tensor, shift: Tensor, *, eps: float
) -> Tensor:
    return _added_norm(linear(y, matrix, bias), h, gain, shift, eps)


class _ResidualNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, eps: float, y: Tensor, h: Tensor, *parameters: Tensor) -> Tensor:
        matrix, bias, gain, shift = parameters
        out, rows = memory.empty(*y.shape), _rows(y)
        z, scales = memory.empty(*rows.shape), y.new_empty(len(rows))
        torch.mm(rows, matrix.T, out=z)
        arrays = backend.arrays(z, bias, _rows(h), gain, shift, scales, _rows(out))
        backend.loops().normalise(*arrays, eps)
        ctx.save_for_backward(z, scales, y, h, *parameters)
        ctx.eps = eps
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        z, scales, *given = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *backend.graph_gradients(partial(_plain, eps=ctx.eps), given, grad)
        y, h, matrix, _, gain, _ = given
        grad_z, grad_y = memory.empty(*y.shape), memory.empty(*y.shape)
        sums = y.new_zeros(3 * len(gain), dtype=torch.float64)
        arrays = backend.arrays(z, scales, gain, _rows(grad.contiguous()), _rows(grad_z), sums)
        backend.loops().norm_gradients(*arrays)
        torch.mm(_rows(grad_z), matrix, out=_rows(grad_y))
        grad_matrix = _rows(grad_z).T @ _rows(y) if ctx.needs_input_grad[3] else None
        grad_h = grad_z if h.shape == y.shape else grad_z[..., : h.shape[-1]]
        return None, grad_y, grad_h, grad_matrix, *sums.float().chunk(3)
