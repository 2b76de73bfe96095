"""Sums over atoms that keep their precision at any size and offset, in bounded memory."""

import ctypes
import sys
from collections.abc import Iterator

import torch
from torch import Tensor

PIECE = 1 << 20
"""A large cloud is summed in pieces of this many values."""

_FEW = 4096  # terms whose plain sum in float64 keeps twelve digits
_DRAWS = 15
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def is_symbolic(size: object) -> bool:
    """Return whether a size is symbolic, as under `torch.export`.

    To compare such a size with a number would fix it.
    """
    return isinstance(size, torch.SymInt)


def average(values: Tensor, weights: Tensor) -> Tensor:
    """Return Σ_i w_i v_i, for `values` `[..., n, d]` and `weights` `[..., n]` that sum to 1.

    A matrix product adds term after term, so its error grows with n. It gives the gradient and a
    first guess, whose error is then summed pairwise.
    """
    guess = (weights.unsqueeze(-2) @ values).squeeze(-2)
    if guess.dtype == torch.float64 and (is_symbolic(values.shape[-2]) or values.shape[-2] <= _FEW):
        return guess
    level, parts = guess.detach().unsqueeze(-2), pieces(values.detach(), weights.detach())
    first, *others = [((v - level) * w.unsqueeze(-1)).sum(-2) for v, w in parts]
    error = torch.stack([first, *others]).sum(0) if others else first
    return guess + error.nan_to_num(0, 0, 0)  # where a difference overflows, the guess stands


def middle(points: Tensor, weights: Tensor) -> Tensor:
    """Return an origin `[..., 1, d]` that lies among most of the mass.

    It is the median of a few atoms, drawn by weight.

    About its mean, a cloud with one far atom would lose the others' digits.
    """
    marks = torch.linspace(0.03, 0.97, _DRAWS, dtype=weights.dtype, device=weights.device)
    marks = marks.expand(*weights.shape[:-1], -1).contiguous()
    rows = torch.searchsorted(weights.detach().cumsum(-1), marks).clamp_max(points.shape[-2] - 1)
    return rows_of(points.detach(), rows).sort(-2).values[..., _DRAWS // 2, None, :]


def rows_of(points: Tensor, rows: Tensor) -> Tensor:
    """Gather the `rows` `[..., m]` of `points` `[..., n, d]`.

    `take_along_dim` would fix an exported size.
    """
    return points.gather(-2, rows.unsqueeze(-1).expand(*rows.shape, points.shape[-1]))


def upcast_on_cuda(values: Tensor) -> Tensor:
    """Cast values to float64 on CUDA, so that a scatter or a gather's gradient is repeatable.

    CUDA adds them in any order. In float64, that changes digits which float32 then drops.
    """
    return values.double() if values.is_cuda else values


def pieces(points: Tensor, weights: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield consecutive rows of `points` `[..., n, d]` with their weights, a piece at a time."""
    if is_symbolic(points.numel()) or points.numel() <= PIECE:
        yield points, weights
        return
    room = PIECE if points.is_cpu else PIECE << 5
    rows = max(1, room * points.shape[-2] // points.numel())
    for count, part in enumerate(zip(points.split(rows, -2), weights.split(rows, -1), strict=True)):
        if count % 12 == 11:
            release_pages()
        yield part


def release_pages() -> None:
    """Return freed pages to the system.

    Call this now and then between pieces, or memory grows with every one.

    glibc cannot reuse an aligned block once small lasting ones, such as each piece's result or its
    graph's nodes, sit on both sides of it. But it can hand the pages back.
    """
    if _trim:
        _trim(0)
