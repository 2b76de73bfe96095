"""Laws of motion, in a group's own scale: lengths in spacings between neighbours, times in frames.

Positions and velocities are `[B, n, d]`, and weights `[B, n]`.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sdnlab.devices import constants
from sdnlab.kernels.memory import recomputed

HISTORY = 8
"""A start is estimated from this many past steps."""

_PAIRS_ON_CPU, _PAIRS_ON_CARD = 1 << 17, 1 << 20  # that are held at once
_NEAR = 0.05  # within this, the direction to a neighbour fades away


class Sizes(NamedTuple):
    """The typical speeds, distances and accelerations of a recording."""

    speed: float = 1.0
    fastest: float = 1.0
    disagreement: float = 1.0
    """This is the typical difference between two individuals' velocities."""
    acceleration: float = 1.0
    farthest: float = 1.0
    """This is the largest distance between two individuals."""
    crowding: float = 1.0
    """This is the mean of `nearness` over pairs."""


class Gains(NamedTuple):
    attraction: float = 1.0
    alignment: float = 1.0


def nearness(r: Tensor) -> Tensor:
    return 1 / (1 + r) ** 2


class Law(nn.Module):
    """v_i += own(v_i) + Σ_j w_j [a_ij r̂_ij + b_ij (v_j − v_i) + c_ij v̂_i], and then p_i += v_i.

    Alignment is held to where v_i becomes the others' weighted mean, so it cannot overshoot.
    """

    def __init__(self, sizes: Sizes):
        super().__init__()
        self.sizes = sizes
        self.smoothing = nn.Parameter(torch.zeros(2, HISTORY - 1))
        """These weigh the past's departures from the law in a start's position and velocity."""

    def own(self, v: Tensor) -> Tensor:
        return torch.zeros_like(v)

    def pair(self, r: Tensor, bearing: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the coefficients a, b and c of each pair.

        `bearing` is the cosine of the angle from i's heading to j.
        """
        raise NotImplementedError

    def social(self, p: Tensor, v: Tensor, w: Tensor, movers: int, gains: Gains) -> Tensor:
        """Return the elementary block's sum, for the first `movers` of each group."""

        def piece(pi: Tensor, vi: Tensor, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
            offsets = [p[:, None, :, k] - pi[:, :, None, k] for k in range(p.shape[-1])]
            squares = sum((offset.square() for offset in offsets), p.new_full((), _NEAR**2))
            speed, heading = self.heading(vi)
            inverse = squares.rsqrt()
            along = sum(offset * heading[..., k, None] for k, offset in enumerate(offsets))
            a, b, c = self.pair(squares * inverse, along * inverse, speed)
            a, b = a * inverse * w[:, None], b * (gains.alignment * w[:, None])
            pull = torch.stack([(a * offset).sum(-1) for offset in offsets], -1)
            pull = pull + (c @ w[..., None]) * heading
            total = b.sum(-1, keepdim=True)
            return gains.attraction * pull + (b @ v - total * vi) / total.clamp_min(1)

        rows = max(1, (_PAIRS_ON_CPU if w.is_cpu else _PAIRS_ON_CARD) // w.numel())
        if movers <= rows:
            return piece(p[:, :movers], v[:, :movers], p, v, w)
        parts = zip(p[:, :movers].split(rows, 1), v[:, :movers].split(rows, 1), strict=True)
        return torch.cat([recomputed(piece)(pi, vi, p, v, w) for pi, vi in parts], 1)

    def heading(self, v: Tensor) -> tuple[Tensor, Tensor]:
        """Return the speed as a share of the usual one, and the direction, which fades at rest."""
        speed = (v.square().sum(-1, keepdim=True) + (_NEAR * self.sizes.speed) ** 2).sqrt()
        return speed / self.sizes.speed, v / speed


class CuckerSmaleLaw(Law):
    """Cucker-Smale's law, in which b = K (1 + (r / reach)²)^−exponent and all else is zero."""

    def __init__(self, sizes: Sizes):
        super().__init__(sizes)
        self.logs = nn.Parameter(torch.zeros(3))

    def constants(self) -> Tensor:
        """Return the coupling K, the reach and the exponent."""
        rate = 2 * self.sizes.acceleration / self.sizes.disagreement
        return (3 * self.logs).exp() * constants([rate, 2, 0.6], self.logs)

    def pair(self, r: Tensor, bearing: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        coupling, reach, exponent = self.constants()
        b = coupling * (-exponent * (r / reach).square().log1p()).exp()
        return torch.zeros_like(b), b, torch.zeros_like(b)


class IndependentLaw(Law):
    """A law without interaction, in which each speeds up or slows down by its own speed."""

    def __init__(self, sizes: Sizes, widths: Sequence[int]):
        super().__init__(sizes)
        self.drive = network(1, widths, 1)

    def own(self, v: Tensor) -> Tensor:
        speed, heading = self.heading(v)
        return self.sizes.acceleration * self.drive(speed - 1) * heading

    def social(self, p: Tensor, v: Tensor, w: Tensor, movers: int, gains: Gains) -> Tensor:
        return torch.zeros_like(v[:, :movers])


class InteractingLaw(CuckerSmaleLaw):
    """Cucker-Smale's law, plus networks for the own term and for what that lacks in a, b and c.

    The pairs' network sees the neighbour's distance and bearing, and one's own speed.
    """

    def __init__(self, sizes: Sizes, widths: Sequence[int]):
        super().__init__(sizes)
        self.drive, self.pairs = network(1, widths, 1), network(3, widths, 3)

    own = IndependentLaw.own

    def pair(self, r: Tensor, bearing: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sizes, within = self.sizes, r.clamp_max(self.sizes.farthest)
        place = within.log1p() * (4 / math.log1p(sizes.farthest)) - 2
        inputs = torch.stack([place, bearing, (speed - 1).expand_as(r)], -1)
        a, b, c = self.pairs(inputs).unbind(-1)
        unit = (nearness(within) / sizes.crowding + 1) * sizes.acceleration
        b = (1 + b) * super().pair(r, bearing, speed)[1]
        return a * unit, b, c * unit

    @torch.no_grad()
    def reduce_to(self, simple: CuckerSmaleLaw) -> None:
        """Copy a Cucker-Smale law's parameters and zero the networks, so that the two agree."""
        self.load_state_dict(simple.state_dict(), strict=False)
        for tensor in (*self.drive[-1].parameters(), *self.pairs[-1].parameters()):
            tensor.zero_()

    def complexity(self) -> Tensor:
        """Sum the networks' four outputs, each as a root mean square over usual inputs."""
        line = torch.linspace(-1, 1, 7, device=self.logs.device)
        grid = torch.cartesian_prod(2 * line, line[::2], line[::2])
        outputs = torch.cat([self.drive(grid[:, 2:]), self.pairs(grid)], 1)
        return (outputs.square().mean(0) + 1e-8).sqrt().sum()


def network(inputs: int, widths: Sequence[int], outputs: int) -> nn.Sequential:
    """Build a dense network whose output starts at zero, so that it exerts no force."""
    layers = [m for pair in pairwise([inputs, *widths]) for m in (nn.Linear(*pair), nn.SiLU())]
    last = nn.Linear(widths[-1], outputs)
    nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)
    return nn.Sequential(*layers, last)
