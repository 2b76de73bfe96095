"""From a measure to numbers (§2.2)."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sdnlab.devices import sent
from sdnlab.errors import InputError, enough_memory
from sdnlab.measure import Measure, finite
from sdnlab.models.encoder import Encoder, with_tuples
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import Architecture


@dataclass(frozen=True)
class TargetScaling:
    """The centres and scales that standardise a regressor's targets and a cloud's size."""

    centre: tuple[float, ...]
    scale: tuple[float, ...]
    size: Literal["atoms", "mass"] | None = None
    """The answer is affine in this size of a cloud, which a probability measure forgets."""
    usual_size: float = 1.0
    size_spread: float = 1.0

    def __post_init__(self) -> None:
        sizes = (*self.scale, self.usual_size, self.size_spread)
        sound = all(map(math.isfinite, self.centre)) and all(0 < s < math.inf for s in sizes)
        if not (sound and self.size in (None, "atoms", "mass")):
            raise InputError("the targets or the sizes are too large or too small to be squared")


class Regressor(Encoder):
    """An encoder with a number for each target. It takes raw clouds, and answers in raw units."""

    def __init__(
        self,
        targets: Sequence[str],
        dimension: int,
        architecture: Architecture,
        scaling: Scaling,
        units: TargetScaling,
    ):
        super().__init__(dimension, architecture, scaling, len(targets) * (1 + bool(units.size)))
        self.targets, self.units = list(targets), units

    def forward(self, cloud: Measure, size: Tensor | ArrayLike | None = None) -> Tensor:
        """Return the targets' values in raw units, of shape `[targets]` or `[B, targets]`.

        Args:
            size: the cloud's total mass, if the model takes it. Atoms are counted by default.
        """
        found = self.standard(self._outputs(cloud), self._size(cloud, size))
        found = found if found.is_mps else found.double()  # the centre may dwarf the scale
        centre, scale = found.new_tensor([self.units.centre, self.units.scale])
        return centre + scale * found

    @torch.no_grad()
    @enough_memory()
    def predict(self, cloud: Measure, size: Tensor | ArrayLike | None = None) -> Tensor:
        """Return the values in the order of `.targets`, and warn if the cloud is unusual."""
        cloud = self._receive(cloud, self.columns)
        self.scaling.warn_of(cloud, self.columns)
        return finite(self(cloud, size), wait=True)

    def attribution(
        self, cloud: Measure, target: str | None = None, size: float | None = None
    ) -> Tensor:
        """Return each atom's effect on a target, by default the first, in the target's units.

        It is found as in `Classifier.attribution`.
        """
        cloud = self._receive(cloud, self.columns)
        if target is not None and target not in self.targets:
            raise InputError(
                f"the model has no target {target!r}; it has {', '.join(self.targets)}"
            )
        index, told = self.targets.index(target) if target else 0, self._size(cloud, size)
        return self._attribution(cloud, lambda part: self(part, told)[..., index])

    def standard(self, outputs: Tensor, size: Tensor | None) -> Tensor:
        """Turn the last layer's outputs into the answer, in standard deviations of each target."""
        if size is None:
            return outputs
        level, slope = outputs.chunk(2, -1)
        excess = (size - self.units.usual_size) / self.units.size_spread
        return level + slope * sent(excess, outputs).unsqueeze(-1)

    def _size(self, cloud: Measure, size: Tensor | ArrayLike | None) -> Tensor | None:
        if self.units.size is None:
            return None
        if size is not None:
            return torch.as_tensor(size)
        if self.units.size == "mass":
            raise InputError("this model takes each cloud's total mass: give it as size")
        return (cloud.weights > 0).sum(-1)

    def config(self) -> dict[str, Any]:
        return {"targets": self.targets, "units": asdict(self.units), **super().config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        targets, units = (
            [*map(str, config["targets"])],
            TargetScaling(**with_tuples(config["units"])),
        )
        if not len(targets) == len(units.centre) == len(units.scale):
            raise ValueError("the units do not fit the targets")
        return cls(targets, *cls._parts(config), units)._named(config)
