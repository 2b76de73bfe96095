"""What a learnt flow adds to a fixed energy: a law that changes with time, and growth."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from sdnlab.models.course import HARMONICS

_GROWTH_WIDTH = 24


class Gains(NamedTuple):
    """The factor on each part of a flow: 1 as it was learnt, and 0 when it is switched off."""

    growth: float = 1.0
    noise: float = 1.0
    interaction: float = 1.0
    time: float = 1.0


class Coefficients(NamedTuple):
    """A flow's law at some times. Each tensor has their shape, and then one more axis."""

    shift: Tensor
    """It is added to the potential's first layer."""
    pace: Tensor
    """It multiplies the energy."""
    noise: Tensor
    """This is σ in each column."""
    growth_shift: Tensor
    """It is added to the first layer of the growth's network."""


class Development(nn.Module):
    """The weights by which a flow depends on the time, differs among columns, and grows.

    A new one changes nothing.
    """

    def __init__(self, dimension: int, width: int):
        super().__init__()
        self.sizes = [width, 1, 1, _GROWTH_WIDTH]
        self.timing = nn.Parameter(torch.zeros(HARMONICS, sum(self.sizes)))
        self.stiffness = nn.Parameter(torch.zeros(dimension))
        self.log_noise = nn.Parameter(torch.zeros(dimension))
        self.hidden = nn.Linear(dimension, _GROWTH_WIDTH)
        self.output = nn.Linear(_GROWTH_WIDTH, 1)
        nn.init.normal_(self.hidden.weight)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, phases: Tensor, noise: Tensor) -> Coefficients:
        """Return the law at the times whose `Course.phases` these are, given the usual σ."""
        shift, pace, louder, growth_shift = (phases @ self.timing).split(self.sizes, -1)
        noise = noise * (pace + louder + self.log_noise).exp()
        return Coefficients(shift, (2 * pace).exp(), noise, growth_shift)

    def growth(self, x: Tensor, shift: Tensor, gain: float) -> Tensor:
        """Return the rate of growth at scaled places `[..., d]`, times `gain`."""
        return 2 * gain * self.output(silu(self.hidden(x) + shift)).squeeze(-1)
