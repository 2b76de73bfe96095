"""From a raw measure to a vector: what a classifier and a VAE's encoder have in common."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from sdnlab.devices import sent
from sdnlab.errors import enough_memory
from sdnlab.kernels.memory import recomputed
from sdnlab.measure import Measure, finite
from sdnlab.models.base import Model
from sdnlab.models.coarsen import coarsen
from sdnlab.models.parts import exceeds, most_atoms, parts
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import TRUNKS, Architecture
from sdnlab.nn.inputs import cast

MAX_ATOMS = 4096
"""A model with local blocks merges close atoms of a larger cloud, since pairs grow as n²."""

_FARTHEST = 1e6  # a scaled value beyond this counts as this, and nothing overflows


class Encoder(Model):
    """Scaling, a trunk that ends in an integration, and dense layers."""

    columns: tuple[str, ...] = ()
    """The names of the coordinates that it was trained on, if they had any."""
    group: str | None = None
    """The column by which its data was split, so that `evaluate` can make the same splits."""
    sample: str | None = None
    """The column that told its data's clouds apart, if that had to be named."""
    seen: tuple[str, ...] = ()
    """Fingerprints of clouds that trained it, so that `evaluate` can tell when it meets them."""
    compensated: bool = False
    """Whether its files were read with `compensate`, as later ones must then be."""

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
        cloud, shape = self._receive(cloud, self.columns), self.architecture
        widest = max(self.dimension, *shape.widths, shape.features)
        atoms = MAX_ATOMS if shape.radii else most_atoms(widest)
        if not exceeds(cloud, atoms):
            return self._finish(*self._pool(self.scaling(cloud)))
        if cloud.batched:
            return torch.stack([self._outputs(cloud[k]) for k in range(len(cloud))])
        scale = self.scaling.mapping(cloud)
        if shape.radii:
            return self._finish(*self._pool(coarsen(cloud, atoms, scale)))
        pool = recomputed(lambda x, w: self._pool(Measure._trusted(scale(x), w)))
        found = [(*pool(p.cloud.points, p.cloud.weights), p.mass) for p in parts(cloud, atoms)]
        pooled, shaped, masses = map(torch.stack, zip(*found, strict=True))
        return self._finish(self.trunk.merge(pooled, sent(masses, pooled)), shaped.any(0))

    def _pool(self, scaled: Measure) -> tuple[Tensor, Tensor]:
        """The trunk's integral, and whether any atom is off the origin."""
        scaled = cast(self, scaled.with_points(scaled.points.clamp(-_FARTHEST, _FARTHEST)))
        return self.trunk.pool(scaled), scaled.points.flatten(-2).any(-1, keepdim=True)

    def _finish(self, pooled: Tensor, shaped: Tensor) -> Tensor:
        """Once place and size are scaled away, nothing is left of a single point to speak for."""
        outputs = self.output(self.head(self.trunk.finish(pooled)))
        return outputs if self.scaling.kind == "fixed" else outputs * shaped

    @enough_memory()
    def _answer(self, cloud: Measure) -> Tensor:
        """The model's result for a user: with a warning if it is in doubt, and never NaN."""
        cloud = self._receive(cloud, self.columns)
        self.scaling.warn_of(cloud)
        return finite(self(cloud), wait=True)

    def config(self) -> dict[str, Any]:
        return {
            "dimension": self.dimension,
            "architecture": asdict(self.architecture),
            "scaling": asdict(self.scaling),
            "columns": self.columns,
            "group": self.group,
            "sample": self.sample,
            "seen": self.seen,
            "compensated": self.compensated,
        }

    def _named(self, config: dict[str, Any]) -> Self:
        self.columns = tuple(map(str, config.get("columns", ())))
        self.group = config.get("group") and str(config["group"])
        self.sample = config.get("sample") and str(config["sample"])
        self.seen = tuple(map(str, config.get("seen", ())))
        self.compensated = bool(config.get("compensated"))
        check_sizes(self.dimension, self.scaling, self.columns)
        return self

    @staticmethod
    def _parts(config: dict[str, Any]) -> tuple[int, Architecture, Scaling]:
        return (
            config["dimension"],
            Architecture(**with_tuples(config["architecture"])),
            Scaling(**with_tuples(config["scaling"])),
        )


def check_sizes(dimension: int, scaling: Scaling, columns: tuple[str, ...]) -> None:
    """Of a stored configuration."""
    needed = (scaling.centre, scaling.scale) if scaling.kind == "fixed" else ()
    if any(len(each) != dimension for each in (*needed, *filter(None, (scaling.bound, columns)))):
        raise ValueError("the scaling or the columns do not fit the dimension")


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """A dataclass's fields as they were before JSON made lists of them."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
