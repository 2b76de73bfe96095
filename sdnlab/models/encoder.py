"""From a raw measure to a vector: what a classifier and a VAE's encoder have in common."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from sdnlab.measure import Measure, has_values
from sdnlab.models.base import Model
from sdnlab.models.coarsen import coarsen
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import TRUNKS, Architecture
from sdnlab.nn.inputs import cast, check

MAX_ATOMS = 4096
"""A model with local blocks merges close atoms of a larger cloud, since pairs grow as n²."""


class Encoder(Model):
    """Scaling, a trunk that ends in an integration, and dense layers."""

    columns: tuple[str, ...] = ()
    """The names of the coordinates that it was trained on, if they had any."""
    group: str | None = None
    """The column by which its data was split, so that `evaluate` can make the same splits."""

    def __init__(self, dimension: int, architecture: Architecture, scaling: Scaling, outputs: int):
        super().__init__()
        self.dimension, self.architecture, self.scaling = dimension, architecture, scaling
        self.trunk = TRUNKS[architecture.trunk](dimension, architecture)
        self.head = nn.Sequential()
        sizes = (architecture.features, *architecture.head)
        for size in pairwise(sizes):
            self.head.extend([nn.Linear(*size), nn.ReLU(), nn.Dropout(architecture.dropout)])
        self.output = nn.Linear(sizes[-1], outputs)

    def _outputs(self, cloud: Measure) -> Tensor:
        check(self, cloud, self.dimension)
        cloud = cast(self, self.scaling(cloud))
        if not (self.architecture.radii and cloud.size > MAX_ATOMS and has_values(cloud.points)):
            features = self.trunk(cloud)
        elif cloud.batched:
            singles = (cloud[k] for k in range(len(cloud)))
            features = torch.stack([self.trunk(coarsen(one, MAX_ATOMS)) for one in singles])
        else:
            features = self.trunk(coarsen(cloud, MAX_ATOMS))
        return self.output(self.head(features))

    def config(self) -> dict[str, Any]:
        return {
            "dimension": self.dimension,
            "architecture": asdict(self.architecture),
            "scaling": asdict(self.scaling),
            "columns": self.columns,
            "group": self.group,
        }

    def _named(self, config: dict[str, Any]) -> Self:
        self.columns = tuple(map(str, config.get("columns", ())))
        self.group = config.get("group") and str(config["group"])
        return self

    @staticmethod
    def _parts(config: dict[str, Any]) -> tuple[int, Architecture, Scaling]:
        return (
            config["dimension"],
            Architecture(**with_tuples(config["architecture"])),
            Scaling(**with_tuples(config["scaling"])),
        )


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """A dataclass's fields as they were before JSON made lists of them."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
