"""Energies of a measure, which add up; and the two that need no pairs: potential and entropy."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from sdnlab.devices import sent
from sdnlab.errors import InputError
from sdnlab.kernels import Term, radial_field
from sdnlab.measure import Measure, centred, finite, without_padding
from sdnlab.strays import without_strays


class Energy(ABC):
    """A function from measures to numbers. Energies can be added, and multiplied by a number.

    A new kind needs only `field`.
    """

    temperature: float = 0.0
    """This is the weight of the entropy, which a flow follows by noise and not by a velocity."""

    @abstractmethod
    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return a single cloud's energy without entropy, and its first variation's gradient.

        The gradient `[m, d]` is taken at the places `at`, or else at the cloud's atoms.
        """

    def __call__(self, cloud: Measure) -> Tensor:
        """Return the energy as a scalar, or `[B]` for a batch. Its entropy is an estimate."""
        if cloud.batched:
            return torch.stack([self(cloud[k]) for k in range(len(cloud))])
        cloud = without_padding(cloud)
        value = self.field(cloud)[0]
        return finite(value + self.temperature * entropy(cloud) if self.temperature else value)

    def velocity(self, cloud: Measure, at: Tensor | None = None) -> Tensor:
        """Return the velocity of a single cloud's flow at `at` `[m, d]`, or else at its atoms."""
        places = None if at is None else sent(torch.as_tensor(at), cloud.points)
        return -finite(self.field(without_padding(cloud), places)[1])

    def __add__(self, other: Energy) -> Energy:
        return Sum((1, self), (1, other)) if isinstance(other, Energy) else NotImplemented

    def __mul__(self, weight: float) -> Energy:
        return Sum((weight, self))

    __rmul__ = __mul__


class Sum(Energy):
    def __init__(self, *parts: tuple[float, Energy]):
        self.parts = parts
        self.temperature = sum(weight * part.temperature for weight, part in parts)
        check_range(0, temperature=self.temperature)

    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        fields = [
            _scaled(weight, *part.field(cloud, at))
            for weight, part in self.parts
            if type(part) is not Entropy  # whose field is zero
        ]
        (value, gradient), *others = fields or [Entropy().field(cloud, at)]
        for other_value, other_gradient in others:
            value, gradient = value + other_value, gradient + other_gradient
        return value, gradient


def _scaled(weight: float, value: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    if not torch.is_tensor(weight) and weight == 1:
        return value, gradient
    return weight * value, weight * gradient


class Potential(Energy):
    """Σ_i w_i V(x_i), for any torch function V from `[..., d]` to `[...]`."""

    def __init__(self, v: Callable[[Tensor], Tensor]):
        self.v = v

    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        heights, gradients = with_gradient(self.v, cloud.points)
        return mean(heights, cloud), gradients if at is None else with_gradient(self.v, at)[1]


class Entropy(Energy):
    """T ∫ ρ log ρ. Its flow is diffusion: a step of length τ adds noise of variance 2Tτ."""

    def __init__(self, temperature: float = 1.0):
        check_range(0, temperature=temperature)
        self.temperature = temperature

    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return cloud.points.new_zeros(()), torch.zeros_like(cloud.points if at is None else at)


def entropy(cloud: Measure) -> Tensor:
    """Estimate ∫ ρ log ρ, with a Gaussian kernel for ρ at half of Scott's bandwidth."""
    x, w, d = cloud.points, cloud.weights, cloud.dimension
    bulk = centred(without_strays(cloud))
    spread = mean(bulk.points.square().mean(1), bulk).sqrt()
    width = max((0.5 * spread * w.square().sum().to(spread) ** (1 / (d + 4))).item(), 1e-12)
    density = radial_field(x, x, w, [Term("gaussian", 1.0, width)], 0)[0]
    return mean(density.clamp_min(1e-30).log(), cloud) - d / 2 * math.log(2 * math.pi * width**2)


def mean(values: Tensor, cloud: Measure) -> Tensor:
    """Return the weighted mean of a value for each atom.

    It is summed in float64 where the device has it, since a descent compares nearly equal energies.
    """
    return (values * cloud.weights).sum(dtype=torch.float32 if values.is_mps else torch.float64)


def with_gradient(f: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
    """Return f's value at each row and its gradient there, by autograd, in any grad mode."""

    def total(x: Tensor) -> tuple[Tensor, Tensor]:
        values = f(x)
        if values.shape not in (x.shape[:-1], (*x.shape[:-1], 1)):
            raise InputError(
                f"an energy's function must give one number for each point, "
                f"shape {list(x.shape[:-1])}, not {list(values.shape)}"
            )
        return values.sum(), values.reshape(x.shape[:-1])

    gradient, values = torch.func.grad(total, has_aux=True)(x)
    return values, gradient


def check_range(least: float, *, strictly: bool = False, **numbers: float) -> None:
    for name, value in numbers.items():
        if not least <= value < math.inf or (strictly and value == least):
            rule = "above" if strictly else "at least"
            raise InputError(f"{name} must be finite and {rule} {least:g}, not {value}")
