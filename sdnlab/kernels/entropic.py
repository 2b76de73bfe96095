"""Entropic transport between two clouds, solved to convergence and from a warm start.

A flow solves nearly the same problem at every step. So the Gibbs kernel is kept as a matrix, with
the potentials absorbed into it, and an iteration is two products with a vector.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from sdnlab.kernels.radial import squared_distances

_ROUND = 12  # iterations between two looks at the error
_PATIENCE = 60  # rounds at the last blur
_DRIFT = 12.0  # the log of a scaling that is absorbed before it can overflow


class Pull(NamedTuple):
    potential: Tensor
    """f at each query, for the cost |x − y|² / 2."""
    partner: Tensor
    """The mean of the places to which the plan sends the query."""


def pull(at: Tensor, y: Tensor, b: Tensor, g: Tensor, blur: float) -> Pull:
    """What the potential `g` on the cloud (y, b) implies at any places."""
    kernel, f = _gibbs(at, y, b, g, blur**2)
    return Pull(f, kernel @ y)


def plan(x: Tensor, a: Tensor, y: Tensor, b: Tensor, g: Tensor, blur: float) -> Tensor:
    """The mass that each atom of x sends to each of y."""
    return a.unsqueeze(1) * _gibbs(x, y, b, g, blur**2)[0]


def solve(
    x: Tensor, a: Tensor, y: Tensor, b: Tensor, blur: float, start: Tensor | None, tolerance: float
) -> tuple[Tensor, bool]:
    """The potential on y, and whether the error in the mass that reaches y is near `tolerance`.

    All of b > 0.
    """
    if start is not None:
        g, error = _iterate(x, a, y, b, start, blur**2, tolerance, _PATIENCE // 4)
        if error < 5 * tolerance:
            return g, True
    reach = 2 * max(x.norm(dim=1).max().item(), y.norm(dim=1).max().item(), blur)
    g = torch.zeros_like(b)
    for level in range(math.ceil(math.log2(reach / blur)) - 1, 0, -1):
        g, _ = _iterate(x, a, y, b, g, (blur * 2**level) ** 2, 3 * tolerance, _PATIENCE // 4)
    g, error = _iterate(x, a, y, b, g, blur**2, tolerance, _PATIENCE)
    return g, error < 5 * tolerance


def solve_self(x: Tensor, a: Tensor, blur: float) -> Tensor:
    """The potential of a cloud against itself, which needs only a few averaged steps."""
    kernel = (squared_distances(x, x) * (-0.5 / blur**2)).clamp_min_(-60).exp_()
    u = torch.ones_like(a)
    for _ in range(14):
        u = (u / (kernel @ (a * u))).sqrt()
    return blur**2 * u.log()


def _iterate(
    x: Tensor, a: Tensor, y: Tensor, b: Tensor, g: Tensor, eps: float, tolerance: float, rounds: int
) -> tuple[Tensor, float]:
    """Sinkhorn's updates, over-relaxed once they are close, which takes several times fewer."""
    kernel, _ = _gibbs(x, y, b, g, eps)
    u, v, error = a, torch.ones_like(b), math.inf
    for _ in range(rounds):
        error = (v * ((a / (kernel @ v)) @ kernel) - b).abs().sum().item()
        if error < tolerance:
            break
        for _ in range(_ROUND):
            u = u * _relaxed(a / (u * (kernel @ v)).clamp_min(1e-30))
            v = v * _relaxed(b / (v * (u @ kernel)))
        if v.log().abs().max() > _DRIFT:
            g = g + eps * v.log()
            (kernel, _), u, v = _gibbs(x, y, b, g, eps), a, torch.ones_like(b)
    return g + eps * v.log(), error


def _relaxed(ratio: Tensor) -> Tensor:
    return ratio.clamp_(0.1, 10) * ratio.clamp(0.7, 1.4).pow_(0.85)


def _gibbs(x: Tensor, y: Tensor, b: Tensor, g: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """The plan's rows, each scaled to sum to 1, and the potential f that does so."""
    z = torch.add(b.log() + g / eps, squared_distances(x, y), alpha=-0.5 / eps)
    top = z.amax(1, keepdim=True)
    total = z.sub_(top).clamp_min_(-45).exp_().sum(1, keepdim=True)  # above denormal products
    return z.div_(total), -eps * (top + total.log()).squeeze(1)
