"""What a law of motion cannot foresee: the error of a start, and a random kick in each frame."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from sdnlab.devices import sent
from sdnlab.models.laws import (
    OBSERVED,
    STEP_FEATURES,
    Gains,
    Sizes,
    bounded,
    nearness,
    network,
    step_features,
)


class Draws(NamedTuple):
    """A source of noise. Its generator is the CPU's, so a seed gives one future on any device."""

    generator: torch.Generator
    widening: Sequence[float] = (1.0,)
    """These are the factors on a fan's spread in each frame ahead. The last holds from then on."""

    @classmethod
    def seeded(cls, seed: int, widening: Sequence[float] = (1.0,)) -> Self:
        return cls(torch.Generator().manual_seed(seed), widening)


class Noise(nn.Module):
    """Gaussian noise in the laws' scale, with one size along the heading and one across it."""

    calibration: Tensor
    social: Tensor

    def __init__(self, sizes: Sizes, widths: Sequence[int]):
        super().__init__()
        self.sizes = sizes
        self.starts, self.kicks = network(STEP_FEATURES + 1, widths, 4), network(1, widths, 3)
        self.register_buffer("calibration", torch.ones(()))  # a factor of every draw
        self.register_buffer("social", torch.ones(2))  # those of attraction and alignment

    def gains(self, given: Gains) -> Gains:
        """Return the gains of a random rollout, in which the interaction has noise to undo."""
        attraction, alignment = self.social
        return Gains(given.attraction * attraction, given.alignment * alignment)

    def start(
        self, p: Tensor, steps: Tensor, ages: Tensor, w: Tensor, heading: Tensor, draws: Draws
    ) -> Tensor:
        """Draw errors `[B, n, 2, d]` of positions and velocities, by each one's past and crowd."""
        present = w.sign()[..., None]
        crowds = [
            nearness((x[:, :, None] - p[:, None]).norm(dim=-1)) @ present for x in p.split(256, 1)
        ]
        others = (torch.cat(crowds, 1) - 1).relu()
        logs = self.starts(torch.cat([step_features(steps, self.sizes), bounded(others)], -1))
        more = nn.functional.pad(_unfiltered(steps, ages, present), (1, 0))[..., None]
        return self._gaussian(logs.unflatten(-1, (2, 2)), heading[:, :, None], draws, more)

    def kick(self, speed: Tensor, heading: Tensor, draws: Draws) -> Tensor:
        """Draw one frame's kicks. Their mean along the heading is learnt too.

        The best forecast of one who moves in bursts is a glide, so without it samples would stall.
        """
        logs, push = self.kicks(bounded(speed)).split([2, 1], -1)
        return self._gaussian(logs, heading, draws) + self.sizes.acceleration * push * heading

    def _gaussian(
        self, logs: Tensor, heading: Tensor, draws: Draws, more: Tensor | None = None
    ) -> Tensor:
        unit = self.sizes.acceleration * draws.widening[-1] * self.calibration
        sizes = unit * (5 * (logs / 5).tanh()).exp()
        along, across = (sizes if more is None else sizes.hypot(more)).split(1, -1)
        shape = *logs.shape[:-1], heading.shape[-1]
        normal = sent(torch.randn(shape, generator=draws.generator), heading)
        return (
            across * normal + (along - across) * (normal * heading).sum(-1, keepdim=True) * heading
        )


def _unfiltered(steps: Tensor, ages: Tensor, present: Tensor) -> Tensor:
    """Return the deviation `[B, n, 1]` that a short past leaves in each velocity.

    One who was seen twice looks perfectly steady, so the tracker's noise is read from the whole
    group. It gives a step a third of the variance that it gives a change of step.
    """
    known = ages.diff(dim=2) * present
    changes = (steps.diff(dim=2).square().mean(-1) * known).sum((1, 2), keepdim=True)
    variance = changes / known.sum((1, 2), keepdim=True).clamp_min(1) / 3
    lacking = ((OBSERVED - 1) / (ages[..., -1:] + 1) - 1).relu() / (OBSERVED - 2)
    return (variance * lacking).sqrt()
