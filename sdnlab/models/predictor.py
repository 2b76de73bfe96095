"""From a measure to a measure (§2.2, §4.3): what a cloud will have become."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from sdnlab.devices import sent
from sdnlab.errors import enough_memory
from sdnlab.measure import Measure, finite
from sdnlab.models.encoder import with_tuples
from sdnlab.models.fitted import Fitted
from sdnlab.models.parts import in_parts, most_atoms
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import Residual
from sdnlab.nn import PushForward
from sdnlab.nn.inputs import cast


class Predictor(Fitted):
    """Moves each atom, by its own coordinates and, if atoms `interact`, by the cloud around it."""

    def __init__(self, dimension: int, widths: Sequence[int], interact: bool, scaling: Scaling):
        super().__init__(dimension, scaling)
        self.widths, self.interact = list(widths), interact
        sizes = pairwise((dimension, *widths))
        layers = (layer for size in sizes for layer in (nn.Linear(*size), nn.SiLU()))
        self.trunk = (
            Residual(dimension, widths) if interact else PushForward(nn.Sequential(*layers))
        )
        self.output = nn.Linear(dimension + widths[-1], dimension)
        nn.init.zeros_(self.output.weight)

    def forward(self, cloud: Measure) -> Measure:
        """Move the atoms to new places in raw units, keeping their order and their weights."""
        cloud = self._receive(cloud, self.columns)
        x, scaling = cloud.points, self.scaling
        moves = in_parts(
            lambda part: self.moves(scaling(part)), cloud, self.most_atoms, self.dimension
        )
        moved = scaling.compressed(x) + sent(moves, x) * x.new_tensor(scaling.scale)
        moved = moved.sinh() * scaling.arcsinh if scaling.arcsinh else moved
        return cloud.with_points(moved).named(self.columns or cloud.columns)

    @torch.no_grad()
    @enough_memory()
    def predict(self, cloud: Measure) -> Measure:
        """Move the atoms as `forward` does, and warn if the cloud is unlike those of training."""
        self.scaling.warn_of(cloud := self._receive(cloud, self.columns), self.columns)
        finite((moved := self(cloud)).points, wait=True)
        return moved

    def embed(self, cloud: Measure) -> Tensor:
        """Return the mean of the atoms' last features: `[width]` or `[B, width]`."""
        cloud = self._receive(cloud, self.columns)

        def features(part: Measure) -> Tensor:
            return self.trunk(cast(self, self.scaling(part))).points

        return cloud.with_points(in_parts(features, cloud, self.most_atoms, self.widths[-1])).mean()

    def moves(self, scaled: Measure) -> Tensor:
        """Return each atom's displacement, in scaled units."""
        scaled = cast(self, scaled)
        return self.output(torch.cat([scaled.points, self.trunk(scaled).points], -1))

    @property
    def most_atoms(self) -> int:
        """A cloud above this size is split into parts."""
        return most_atoms(max(self.dimension, *self.widths))

    def config(self) -> dict[str, Any]:
        layers = {"dimension": self.dimension, "widths": self.widths, "interact": self.interact}
        return {**layers, "scaling": asdict(self.scaling), **self._notes()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        layers = config["dimension"], config["widths"], bool(config["interact"])
        if (scaling := Scaling(**with_tuples(config["scaling"]))).kind != "fixed":
            raise ValueError("a predictor answers in the data's units")
        return cls(*layers, scaling)._named(config)
