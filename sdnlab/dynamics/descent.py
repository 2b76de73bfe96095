"""A Wasserstein gradient flow as a recurrent block (§2.3)."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from sdnlab.dynamics.energy import Energy, check_range, mean
from sdnlab.errors import InputError
from sdnlab.measure import Measure, without_padding
from sdnlab.nn.inputs import check

_ENOUGH = (
    0.25  # of the fall that the gradient promises; less would let a step bounce across a valley
)
_FAINT = 1e-9  # a promised fall below this share of the energy is round-off


class FlowState(NamedTuple):
    """The state of a flow after one step."""

    cloud: Measure
    energy: float
    """This is the cloud's energy without its entropy."""
    time: float
    step: float
    """This is the length of the step that led here, or 0 if none could lower the energy."""
    speed: float
    """This is the root mean square of the atoms' velocities."""


class Field(NamedTuple):
    """Holds an energy's gradient on a cloud, and the numbers that a step needs of the two."""

    cloud: Measure
    gradient: Tensor
    energy: float
    mean_square: float
    """The mean square of the gradient says how fast the energy falls."""
    max_gradient: float
    """The gradient's largest absolute entry is finite only if all are."""
    max_coordinate: float
    """This is the cloud's largest absolute coordinate."""

    @classmethod
    def of(cls, energy: Energy, cloud: Measure) -> Self:
        """Evaluate the energy, and read the numbers together, so that a card waits once."""
        value, gradient = energy.field(cloud)
        mean_square = mean(gradient.square().sum(1), cloud)
        numbers = torch.hstack([value, mean_square, gradient.abs().max(), cloud.points.abs().max()])
        return cls(cloud, gradient, *map(float, numbers.detach().cpu()))

    def exceeds_round_off(self, tau: float) -> bool:
        """Return whether a step of `tau` moves a typical point and the energy beyond round-off."""
        if not tau * self.mean_square > _FAINT * abs(self.energy):
            return False
        # The step is lost in the rounding of a coordinate of this size. The median costs a wait.
        size = tau * self.max_gradient / torch.finfo(self.gradient.dtype).eps
        return size > self.max_coordinate or size > self.cloud.points.abs().amax(1).median().item()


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

    def run(self, cloud: Measure) -> Iterator[FlowState]:
        """Yield the state after each step from a single cloud, without end.

        It is quicker than `rollout`: a step starts from the last one's field and length.
        """
        here, time, tau = Field.of(self.energy, without_padding(cloud)), 0.0, math.inf
        while True:
            if not (math.isfinite(here.energy) and math.isfinite(here.max_gradient)):
                raise InputError("the energy or its gradient is not finite on this cloud")
            tried = min(tau, self.step)
            here, taken = self._downhill(here, tried)
            if temperature := self.energy.temperature:
                x, taken = here.cloud.points, taken or tried
                noise = torch.randn(
                    x.shape, generator=self.generator, dtype=x.dtype, device=x.device
                )
                shaken = here.cloud.moved(x + (2 * temperature * taken) ** 0.5 * noise)
                here = Field.of(self.energy, shaken)
            if taken:  # a step that `step` cut short says nothing against a longer one
                time, tau = time + taken, max(1.5 * taken, tau if taken == tried else 0)
            yield FlowState(here.cloud, here.energy, time, taken, math.sqrt(here.mean_square))

    def _downhill(self, here: Field, tau: float) -> tuple[Field, float]:
        """Follow Armijo's rule, and return where it leads with the length of the step."""
        while here.exceeds_round_off(tau):
            there = Field.of(self.energy, here.cloud.moved(here.cloud.points - tau * here.gradient))
            enough = here.energy - _ENOUGH * tau * here.mean_square
            if there.energy <= enough and math.isfinite(there.max_gradient):
                return there, tau
            tau /= 2
        return here, 0.0


def _each(batch: Measure) -> Iterator[Measure]:
    return (batch[k] for k in range(len(batch)))
