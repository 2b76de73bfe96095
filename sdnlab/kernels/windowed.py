"""The local kernel for a GPU, where the host would have to wait for the length of a list of pairs.

So no list is made. Triton finds each window as it goes, and the torch path tries every pair.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from sdnlab.kernels import backend
from sdnlab.kernels.gpu import Kernel
from sdnlab.kernels.listed import listed_mean
from sdnlab.kernels.memory import recomputed
from sdnlab.kernels.neighbours import MASS_FLOOR, cell_keys, find_neighbours
from sdnlab.measure import has_values

EVERY_PAIR = 1024
"""Atoms in a cloud up to which every pair is tried. Beyond, a grid is worth its cost."""

_TILE, _WIDTH = 4, 256  # the atoms of one Triton program, and its most channels
_PIECE = 4 * backend.CHUNK  # values


class Windows(NamedTuple):
    """What decides the neighbours: places `[B, n, d]` in units of the radius, and weights."""

    places: Tensor
    weights: Tensor


def windowed_mean(uv: Tensor, near: Windows, bias: Tensor) -> Tensor:
    """`uv` `[N, 2, C]` gives `[N, C]`. The sums are never in half precision."""
    p, w = near
    return KERNEL(uv.reshape(*w.shape, *uv.shape[1:]).to(w.dtype), bias.to(w.dtype), p, w).flatten(
        0, 1
    )


def _plain(uv: Tensor, bias: Tensor, p: Tensor, w: Tensor) -> Tensor:
    batch, n, _, channels = uv.shape
    if has_values(p) and n > EVERY_PAIR:
        return listed_mean(uv.flatten(0, 1), find_neighbours(p, w, 1), bias).view(batch, n, -1)
    u, v = uv.unbind(2)
    if not has_values(p):
        return _piece(u + bias, p, v, p, w)
    if (rows := max(1, _PIECE // (n * max(channels, p.shape[-1])))) >= batch * n:
        return _piece(u + bias, p, v, p, w)
    piece, found = recomputed(_piece), []
    clouds = (tensor.split(max(1, rows // n)) for tensor in (u + bias, v, p, w))
    for own, *others in zip(*clouds, strict=True):
        stretches = zip(own.split(rows, 1), others[1].split(rows, 1), strict=True)
        found.append(torch.cat([piece(*stretch, *others) for stretch in stretches], 1))
    return torch.cat(found)


def _piece(u: Tensor, at: Tensor, v: Tensor, p: Tensor, w: Tensor) -> Tensor:
    window = (1 - (at.unsqueeze(2) - p.unsqueeze(1)).square().sum(-1)).relu()
    mass = w.unsqueeze(1) * window
    share = mass / mass.sum(-1, keepdim=True).clamp_min(MASS_FLOOR)
    # Not a matrix product, which autocast or TF32 would round.
    return (share.unsqueeze(-1) * (u.unsqueeze(2) + v.unsqueeze(1)).relu_()).sum(2)


def _candidates(p: Tensor) -> tuple[Tensor, Tensor]:
    """An order of each cloud's atoms, and for each tile the spans that hold its neighbours.

    Both are empty for a small cloud, in which every atom is a candidate.
    """
    batch, n, _ = p.shape
    if n <= EVERY_PAIR:
        return (none := p.new_empty(batch, 0, 1, dtype=torch.int64)), none
    keys, steps = cell_keys(p)
    keys, order = keys.sort(stable=True)
    heads = torch.arange(0, n, _TILE, device=p.device)
    lowest, highest = (keys[:, k, None] for k in (heads, (heads + _TILE - 1).clamp_max(n - 1)))
    first, last = (
        torch.searchsorted(keys, ends.flatten(1)).view_as(ends)
        for ends in (lowest + steps - 1, highest + steps + 2)
    )
    first = first.maximum(pad(last[..., :-1], (1, 0)))  # spans may overlap
    return order, torch.stack([first, last], -1)


def _launch(name: str, given: Sequence[Tensor], *others: Tensor, **options: int) -> None:
    from sdnlab.kernels.gpu import windows

    uv, bias, p, w, order, spans = given
    (batch, n, d), channels = p.shape, len(bias)
    width = min(_WIDTH, max(32, 1 << (channels - 1).bit_length()))
    getattr(windows, name)[batch * -(-n // _TILE), -(-channels // _WIDTH)](
        *(p, w, uv, bias, order, spans, *others, n, spans.shape[2], channels, MASS_FLOOR),
        **{"D": d, "TILE": _TILE, "WIDTH": width, "CELLS": n > EVERY_PAIR, **options},
        num_warps=1,
    )


def _forward(uv: Tensor, bias: Tensor, p: Tensor, w: Tensor) -> tuple[Tensor, ...]:
    y, masses, found = uv.new_empty(*w.shape, len(bias)), torch.empty_like(w), _candidates(p)
    _launch("average", (uv, bias, p, w, *found), y, masses)
    return y, *found, y, masses


def _backward(needed: Sequence[bool], grad: Tensor, *saved: Tensor) -> tuple[Tensor, ...]:
    *given, y, masses = saved
    (batch, n, d), groups = given[2].shape, -(-y.shape[-1] // _WIDTH)
    grad_uv, parts = torch.empty_like(given[0]), y.new_empty(batch, n, groups, d + 1)
    places = 1 << d.bit_length() if any(needed[2:]) else 0
    _launch("gradients", given, y, masses, grad, grad_uv, parts, PLACES=places)
    grad_bias = grad_uv[:, :, 0].sum(1).sum(0)  # in two stages, which fill a card better than one
    if not places:
        return grad_uv, grad_bias
    total = parts.sum(2)
    return grad_uv, grad_bias, total[..., :d], total[..., d]


def _sample(generator: torch.Generator) -> list[Tensor]:
    """Two clouds, with tiles of atoms and of channels that are not full."""
    uv, bias, p, w = (
        torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu")
        for shape in ((2, 21, 2, 35), (35,), (2, 21, 3), (2, 21))
    )
    return [tensor.requires_grad_() for tensor in (uv - 0.7, bias - 0.2, 1.5 * p, w + 0.1)]


KERNEL = Kernel("the local block", _forward, _plain, _sample, _backward)
