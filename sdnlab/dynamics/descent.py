"""A Wasserstein gradient flow as a recurrent block (§2.3)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sdnlab.dynamics.energy import Energy, check_range, mean
from sdnlab.errors import InputError
from sdnlab.measure import Measure, without_padding
from sdnlab.nn.inputs import check

_ENOUGH = 0.25  # of the fall that the slope promises; less would let a step bounce across a valley
_FAINT = 1e-9  # a promised fall below this share of the energy is round-off


class Moment(NamedTuple):
    """A flow's state."""

    cloud: Measure
    energy: float
    """Without the entropy."""
    time: float
    step: float
    """The length of the step that led here; 0 if none could lower the energy."""
    speed: float
    """The root mean square of the atoms' velocities."""


class Descent(nn.Module):
    """One step x ← x − τ ∇E′(x) down an energy, with the weights kept.

    For `Pairs(F)` it is the elementary block of f(x, x′) = x − 2τ ∇ₓF(x, x′). τ is `step`, halved
    until the energy falls, so without entropy the energy never rises. With entropy, noise follows.

    Args:
        generator: the source of that noise, on the cloud's device.
    """

    def __init__(self, energy: Energy, step: float = 0.1, generator: torch.Generator | None = None):
        super().__init__()
        if not isinstance(energy, Energy):
            raise TypeError(f"expected an Energy, such as Pairs(F), not a {type(energy).__name__}")
        check_range(0, strictly=True, step=step)
        self.energy, self.step, self.generator = energy, step, generator

    def forward(self, cloud: Measure) -> Measure:
        check(self, cloud)
        if cloud.batched:
            return cloud.moved(torch.stack([self(one).points for one in _each(cloud)]))
        return next(self.run(cloud)).cloud

    def run(self, cloud: Measure) -> Iterator[Moment]:
        """The moments after a single cloud, without end.

        It is quicker than `rollout`: a step starts from the last one's field and length.
        """
        cloud, time, tau = without_padding(cloud), 0.0, math.inf
        value, gradient = self.energy.field(cloud)
        while True:
            if not (value.isfinite() and gradient.isfinite().all()):
                raise InputError("the energy or its gradient is not finite on this cloud")
            tried = min(tau, self.step)
            cloud, value, gradient, taken = self._downhill(cloud, value, gradient, tried)
            if temperature := self.energy.temperature:
                x, taken = cloud.points, taken or tried
                noise = torch.randn(
                    x.shape, generator=self.generator, dtype=x.dtype, device=x.device
                )
                cloud = cloud.moved(x + (2 * temperature * taken) ** 0.5 * noise)
                value, gradient = self.energy.field(cloud)
            if taken:  # a step that `step` cut short says nothing against a longer one
                time, tau = time + taken, max(1.5 * taken, tau if taken == tried else 0)
            speed = mean(gradient.square().sum(1), cloud).sqrt().item()
            yield Moment(cloud, value.item(), time, taken, speed)

    def _downhill(
        self, cloud: Measure, value: Tensor, gradient: Tensor, tau: float
    ) -> tuple[Measure, Tensor, Tensor, float]:
        """Armijo's rule. A step too short to move a typical point ends the search."""
        slope = mean(gradient.square().sum(1), cloud).item()
        level, speed = value.item(), gradient.abs().max().item()
        grain = torch.finfo(gradient.dtype).eps * cloud.points.abs().amax(1).median().item()
        while tau * speed > grain and tau * slope > _FAINT * abs(level):
            moved = cloud.moved(cloud.points - tau * gradient)
            lower, onward = self.energy.field(moved)
            if lower.item() <= level - _ENOUGH * tau * slope and onward.isfinite().all():
                return moved, lower, onward, tau
            tau /= 2
        return cloud, value, gradient, 0.0


def _each(batch: Measure) -> Iterator[Measure]:
    return (batch[k] for k in range(len(batch)))
