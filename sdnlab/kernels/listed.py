"""The local kernel, over a list of pairs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sdnlab.kernels import backend, memory
from sdnlab.kernels.neighbours import Neighbours

_TERMS = 256  # of pairs and channels that count as one value: a thread pays off after milliseconds


def listed_mean(uv: Tensor, near: Neighbours, bias: Tensor) -> Tensor:
    """Return the local means `[N, C]` of `uv` `[N, 2, C]`, over the pairs listed in `near`."""
    channels, bias = uv.shape[-1], bias.to(uv.dtype)
    share = near.share.to(uv.dtype)
    if not backend.compiled(uv.numel() // 2, uv, share):
        return _plain(near.atom, near.neighbour, uv, bias, share)
    if spare := -channels % backend.loops().WIDTH:
        uv, bias = pad(uv, (0, spare)), pad(bias, (0, spare))
    y = _ListedMean.apply(
        near.size, near.atom, near.neighbour, uv.contiguous(), bias.contiguous(), share
    )
    return y[:, :channels].contiguous() if spare else y


def _plain(atom: Tensor, neighbour: Tensor, uv: Tensor, bias: Tensor, share: Tensor) -> Tensor:
    atom = atom.long()  # index_add is far slower with 32-bit indices

    def kernel(u: Tensor, v: Tensor) -> Tensor:
        terms = (u.index_select(0, atom) + v.index_select(0, neighbour)).relu()
        return u.new_zeros(u.shape).index_add(0, atom, share.unsqueeze(-1) * terms)

    u, v = uv.unbind(1)
    return backend.by_channels(kernel, u + bias, v, dim=1, cost=len(share))


class _ListedMean(torch.autograd.Function):
    """Runs the local kernel in one pass each way, with nothing stored for a pair and channel."""

    @staticmethod
    def forward(ctx: Any, size: int, *given: Tensor) -> Tensor:
        ctx.save_for_backward(*given)
        ctx.size = size
        atoms, _, channels = given[2].shape
        out = memory.empty(atoms, channels)
        _by_clouds(backend.loops().gather_pairs, size, given, lambda _: [out])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        atom, neighbour, uv, bias, share = given = ctx.saved_tensors
        if torch.is_grad_enabled():
            plain = partial(_plain, atom, neighbour)
            return None, None, None, *backend.graph_gradients(plain, (uv, bias, share), grad)
        grad, grad_uv, grad_share = grad.contiguous(), memory.empty(*uv.shape), None
        sums = bias.new_zeros(len(uv) // ctx.size, len(bias), dtype=torch.float64)
        _by_clouds(
            backend.loops().scatter_pairs, ctx.size, given, lambda k: [grad, grad_uv, sums[k]]
        )
        if ctx.needs_input_grad[5]:
            grad_share = torch.empty_like(share)
            backend.loops().dot_pairs(*backend.arrays(*given[:4], grad, grad_share))
        return None, None, None, grad_uv, sums.sum(0).float(), grad_share


def _by_clouds(
    loop: Callable[..., None],
    size: int,
    given: Sequence[Tensor],
    others: Callable[[int], list[Tensor]],
) -> None:
    """Run a loop over pairs in threads, each on whole clouds and with `others` of its first."""
    atom, neighbour, uv, bias, share = backend.arrays(*given)

    def work(clouds: range) -> None:
        rows = clouds.start * size, clouds.stop * size
        pairs = slice(*atom.searchsorted(np.array(rows, atom.dtype)))
        rest = backend.arrays(*others(clouds.start))
        loop(atom[pairs], neighbour[pairs], uv, bias, share[pairs], *rest, *rows)

    count = len(uv) // size
    backend.in_threads(work, count, len(atom) * len(bias) // (count * _TERMS))
