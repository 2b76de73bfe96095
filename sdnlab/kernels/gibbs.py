"""The Gibbs kernel K_ij = b_j exp(g_j − |x_i − y_j|² / 2) of a batch, in O(n + m) memory.

Lengths are in blurs, so ε is 1. Points are `[B, n, d]`, and weights and potentials `[B, n]`.
This module has the torch path, `tiles.py` the compiled one, and `gpu/logsumexp.py` Triton's.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from sdnlab.kernels import backend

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
        self._squares: Tensor | None = None
        self._absorbed: Tensor | None = None
        self._kept: list[tuple[Tensor, Tensor]] | None = None
        self._age = 0

    def log_sums(self, change: Tensor) -> Tensor:
        v = self._scaling(change)
        sums = [top + (kernel @ v).log_() for kernel, top in self._rows()]
        self._squares = half_squares(self._x) if self._squares is None else self._squares
        return _joined(sums).squeeze(2) - self._squares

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
        return self.a.shape[1] if fits(self.x, self.y) else _height(self.y)

    def _rows(self) -> Iterator[tuple[Tensor, Tensor]]:
        if not fits(self.x, self.y):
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


class Plans(Products):
    """A sweep makes the whole plan, from which Newton's method takes its Hessian."""

    def reset(self, coarser: float, g: Tensor) -> None:
        super().reset(coarser, g)
        self._z = _exponents(self._x, self._y, self._bias)[0]

    def received(self, change: Tensor, moving: Tensor | None) -> Tensor:
        self._shares = (self._z + change.unsqueeze(1)).softmax(2)
        self._plan = self.a.unsqueeze(2) * self._shares
        return self._plan.sum(1)

    def links(self) -> Tensor:
        """Return `[B, m, m]`: the graph whose Laplacian was the Hessian at the last sweep."""
        return self._plan.mT @ self._shares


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


def sums_and_means(x: Tensor, y: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    """log Σ_j exp(q_j − |x_i − y_j|² / 2), and the mean of y under those terms."""
    bias, sums, means = _bias(y, q), [], []
    for rows in x.split(_height(y), 1):
        z, top = _exponents(rows, y, bias)
        total = z.clamp_min_(_FLOOR).exp_().sum(2, keepdim=True)
        sums.append(top + total.log())
        means.append(z @ y / total)
    return _joined(sums).squeeze(2) - half_squares(x), _joined(means)


def _exponents(x: Tensor, y: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Each row less its largest entry, and that entry, which lacks −|x_i|² / 2."""
    z = torch.baddbmm(bias, x, y.mT)
    top = z.amax(2, keepdim=True)
    return z.sub_(top), top


def _bias(y: Tensor, q: Tensor) -> Tensor:
    return (q - half_squares(y)).unsqueeze(1)


def half_squares(x: Tensor) -> Tensor:
    return x.square().sum(-1).mul_(0.5)


def fits(x: Tensor, y: Tensor) -> bool:
    return x.shape[1] * y.shape[:2].numel() <= (backend.CHUNK if x.is_cpu else backend.CHUNK << 2)


def _height(y: Tensor) -> int:
    """Rows in a piece."""
    return max(1, (_PAIRS if y.is_cpu else backend.CHUNK << 2) // y.shape[:2].numel())


def _joined(pieces: list[Tensor]) -> Tensor:
    return torch.cat(pieces, 1) if pieces[1:] else pieces[0]
