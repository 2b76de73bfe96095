"""The Gibbs kernel K_ij = b_j exp(g_j − |x_i − y_j|² / 2) of a batch, in O(n + m) memory.

Lengths are in blurs, so ε is 1. Points are `[B, n, d]`, and weights and potentials `[B, n]`.
This module has the torch path and Triton's, and `tiles.py` the compiled one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sdnlab.kernels import backend
from sdnlab.kernels.gpu import Kernel

STRIDE = 3.0
"""The most by which a potential's entry may change from one sweep to the next."""

NOTHING = -1e30
"""The logarithm of a zero weight."""

_PAIRS = 1 << 18  # in one piece on the CPU, to stay in the cache
_FLOOR = -60.0  # of an exponent: exp is slow where it underflows
_LIFE = 6  # sweeps, whose strides leave the floor far below anything that counts


class Gibbs(ABC):
    """Two clouds' kernel, for many sweeps with a potential that changes little by little."""

    def __init__(self, x: Tensor, a: Tensor, y: Tensor, b: Tensor):
        self.x, self.a, self.y, self.b = x, a, y, b
        self.log_b = log_weights(b)

    @abstractmethod
    def reset(self, coarser: float, g: Tensor) -> None:
        """Start from `g`, at a blur that is so many times as long and is now the unit."""

    @abstractmethod
    def log_sums(self, change: Tensor) -> Tensor:
        """log Σ_j K_ij, for the potential `g + change`."""

    @abstractmethod
    def received(self, change: Tensor, moving: Tensor | None) -> Tensor:
        """Each column's mass, once row i is scaled to sum to a_i.

        `moving` `[B, 1]` is false for the problems whose `change` is as it was.
        """


class Products(Gibbs):
    """A sweep is two products with a vector. A small kernel is kept, and a large one made anew."""

    def reset(self, coarser: float, g: Tensor) -> None:
        self._x, self._y = self.x / coarser, self.y / coarser
        self._bias = _bias(self._y, g + self.log_b)
        self._absorbed: Tensor | None = None
        self._kept: list[tuple[Tensor, Tensor]] | None = None
        self._age = 0

    def log_sums(self, change: Tensor) -> Tensor:
        v = self._scaling(change)
        sums = [top + (kernel @ v).log_() for kernel, top in self._rows()]
        return _joined(sums).squeeze(2) - _half_squares(self._x)

    def received(self, change: Tensor, moving: Tensor | None) -> Tensor:
        v, masses = self._scaling(change), self.a.unsqueeze(2).split(self._height(), 1)
        parts = (
            (a / (kernel @ v)).mT @ kernel
            for a, (kernel, _) in zip(masses, self._rows(), strict=True)
        )
        return sum(parts, next(parts)).squeeze(1) * v.squeeze(2)

    def _scaling(self, change: Tensor) -> Tensor:
        moved = change if self._absorbed is None else change - self._absorbed
        self._age += 1
        if self._age % (_LIFE + 1) == 0 and not (moved.is_cpu and moved.abs().max() < STRIDE):
            self._absorbed, self._kept, moved = change, None, torch.zeros_like(change)
        return moved.exp().unsqueeze(2)

    def _height(self) -> int:
        return self.a.shape[1] if _fits(self.x, self.y) else _height(self.y)

    def _rows(self) -> Iterator[tuple[Tensor, Tensor]]:
        if not _fits(self.x, self.y):
            return map(self._made, self._x.split(self._height(), 1))
        self._kept = self._kept or [self._made(self._x)]
        return iter(self._kept)

    def _made(self, x: Tensor) -> tuple[Tensor, Tensor]:
        z, top = _exponents(x, self._y, self._bias)
        if self._absorbed is not None:  # added last, so that the large terms round as before
            z.add_(self._absorbed.unsqueeze(1))
            z.sub_(higher := z.amax(2, keepdim=True))
            top = top + higher
        return z.clamp_min_(_FLOOR).exp_(), top


class Streams(Gibbs):
    """A sweep is two launches of the Triton kernel, and no pair reaches memory."""

    def reset(self, coarser: float, g: Tensor) -> None:
        self._x, self._y, self._q = self.x / coarser, self.y / coarser, g + self.log_b
        self._log_a, zeros = log_weights(self.a), torch.zeros_like
        self._p = -SUMS(self._x, self._y, zeros(self.a), self._q, zeros(g))

    def log_sums(self, change: Tensor) -> Tensor:
        return SUMS(self._x, self._y, self._p, self._q, change) - self._p

    def received(self, change: Tensor, moving: Tensor | None) -> Tensor:
        rows = SUMS(self._x, self._y, self._p, self._q, change)
        return (SUMS(self._y, self._x, self._q, self._p, self._log_a - rows) + change).exp_()


class Pull(NamedTuple):
    """What a potential on one cloud implies at some places."""

    potential: Tensor
    """f_i = −log Σ_j K_ij."""
    partner: Tensor
    """The mean of the atoms to which the plan sends each place."""


def plan(x: Tensor, a: Tensor, y: Tensor, b: Tensor, g: Tensor) -> Tensor:
    """The mass that each atom of x sends to each of y: `[B, n, m]`."""
    return a.unsqueeze(2) * torch.baddbmm(_bias(y, g + log_weights(b)), x, y.mT).softmax(2)


def log_weights(weights: Tensor) -> Tensor:
    return weights.log().clamp_min_(NOTHING)


def _sums_and_means(x: Tensor, y: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    """log Σ_j exp(q_j − |x_i − y_j|² / 2), and the mean of y under those terms."""
    bias, sums, means = _bias(y, q), [], []
    for rows in x.split(_height(y), 1):
        z, top = _exponents(rows, y, bias)
        total = z.clamp_min_(_FLOOR).exp_().sum(2, keepdim=True)
        sums.append(top + total.log())
        means.append(z @ y / total)
    return _joined(sums).squeeze(2) - _half_squares(x), _joined(means)


def _sums(x: Tensor, y: Tensor, p: Tensor, q: Tensor, lift: Tensor) -> Tensor:
    """log Σ_j exp(p_i + q_j − |x_i − y_j|² / 2 + lift_j). It rounds alike with x and y swapped."""
    sums, height = [], max(1, _height(y) // y.shape[2])
    for rows, level in zip(x.split(height, 1), p.split(height, 1), strict=True):
        z = level.unsqueeze(2) + q.unsqueeze(1) - _half_squares(rows.unsqueeze(2) - y.unsqueeze(1))
        sums.append((z + lift.unsqueeze(1)).logsumexp(2))
    return _joined(sums)


def _exponents(x: Tensor, y: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Each row less its largest entry, and that entry, which lacks −|x_i|² / 2."""
    z = torch.baddbmm(bias, x, y.mT)
    top = z.amax(2, keepdim=True)
    return z.sub_(top), top


def _bias(y: Tensor, q: Tensor) -> Tensor:
    return (q - _half_squares(y)).unsqueeze(1)


def _half_squares(x: Tensor) -> Tensor:
    return x.square().sum(-1).mul_(0.5)


def _fits(x: Tensor, y: Tensor) -> bool:
    return x.shape[1] * y.shape[:2].numel() <= (backend.CHUNK if x.is_cpu else backend.CHUNK << 2)


def _height(y: Tensor) -> int:
    """Rows in a piece."""
    return max(1, (_PAIRS if y.is_cpu else backend.CHUNK << 2) // y.shape[:2].numel())


def _joined(pieces: list[Tensor]) -> Tensor:
    return torch.cat(pieces, 1) if pieces[1:] else pieces[0]


def _launch(name: str, *tensors: Tensor) -> Any:
    from sdnlab.kernels.gpu import logsumexp

    return getattr(logsumexp, name)(*tensors)


def _sample(generator: torch.Generator, lengths: tuple[int, ...]) -> list[Tensor]:
    """Two clouds, and vectors of those lengths, none of which fills a tile."""
    shapes = [(2, 37, 3), (2, 150, 3), *((2, length) for length in lengths)]
    return [2 * torch.randn(shape, generator=generator, device="cpu") for shape in shapes]


SUMS = Kernel(
    "Sinkhorn's sums", partial(_launch, "sums"), _sums, partial(_sample, lengths=(37, 150, 150))
)
SUMS_AND_MEANS = Kernel(
    "Sinkhorn's gradient",
    partial(_launch, "sums_and_means"),
    _sums_and_means,
    partial(_sample, lengths=(150,)),
)
