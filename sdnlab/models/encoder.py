"""From a raw measure to a vector: what classifiers, regressors and a VAE's encoder share."""

from collections.abc import Callable
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sdnlab.devices import sent
from sdnlab.errors import InputError, enough_memory
from sdnlab.kernels.memory import recomputed
from sdnlab.measure import Measure, finite
from sdnlab.models.coarsen import coarsen
from sdnlab.models.committee import Vote
from sdnlab.models.fitted import Fitted
from sdnlab.models.parts import exceeds, most_atoms, parts
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import TRUNKS, Architecture, Stack, as_stored
from sdnlab.nn.inputs import cast
from sdnlab.nn.pose import Surroundings, frames

MAX_ATOMS = 4096
"""A model that compares places merges close atoms of a larger cloud, since pairs grow as n²."""

_SUBSAMPLES = (64, 64, 64, 64, 128, 128, 128, 128, 256, 256, 512, 1024)
_DESCRIBED = 16  # columns that an atom gains from its surroundings, in any pose
_FARTHEST = 1e6  # a scaled value beyond this counts as this, and nothing overflows


class Encoder(Fitted):
    """A network of a scaling, a trunk that ends in an integration, and dense layers."""

    def __init__(self, dimension: int, architecture: Architecture, scaling: Scaling, outputs: int):
        super().__init__(dimension, scaling)
        self.architecture = architecture
        if architecture.pose:
            if scaling.kind == "axes" or scaling.arcsinh:
                raise InputError("a scaling by axes, or an arcsinh, depends on the cloud's pose")
            self.surroundings = Surroundings(dimension, _DESCRIBED, architecture.pose)
        self.trunk = TRUNKS[architecture.trunk](trunk_inputs(dimension, architecture), architecture)
        self.head = nn.Sequential()
        pooled = self.trunk.features if isinstance(self.trunk, Stack) else architecture.features
        sizes = (pooled, *architecture.head)
        self._features = sizes[-1]
        for size in pairwise(sizes):
            self.head.extend([nn.Linear(*size), nn.ReLU(), nn.Dropout(architecture.dropout)])
        self.output = self.last_layer(outputs)

    def last_layer(self, outputs: int) -> nn.Linear | Vote:
        layer = Vote if self.architecture.trunk == "committee" else nn.Linear
        return layer(self._features, outputs)

    def embed(self, cloud: Measure) -> Tensor:
        """Return the features that the last layer sees: `[features]` or `[B, features]`."""
        return self._encoded(cloud)[0]

    @property
    def merges(self) -> bool:
        """This is True if the model compares places, and so merges a large cloud's close atoms."""
        if isinstance(self.trunk, Stack) and self.trunk.builds_pairs:
            return False  # it takes so few atoms that a fair sample is nearer than merged cells
        return bool(self.architecture.radii or self.architecture.pose)

    @property
    def most_atoms(self) -> int:
        """A cloud above this size is merged into fewer atoms, or split into parts."""
        shape = self.architecture
        widest = max(self.dimension, *shape.widths, shape.features)
        most = MAX_ATOMS if self.merges else most_atoms(widest)
        return min(most, self.trunk.most_atoms) if isinstance(self.trunk, Stack) else most

    def _outputs(self, cloud: Measure, *, scaled: bool = False) -> Tensor:
        """Return the last layer's outputs, for a raw cloud or for one that is `scaled` already.

        Once place and size are scaled away, nothing is left of a single point to speak for.
        """
        features, shaped = self._encoded(cloud, scaled=scaled)
        outputs = self.output(features)
        return outputs if self.scaling.kind == "fixed" else outputs * shaped

    def _encoded(self, cloud: Measure, *, scaled: bool = False) -> tuple[Tensor, Tensor]:
        cloud, atoms = self._receive(cloud, self.columns), self.most_atoms
        if not exceeds(cloud, atoms):
            return self._finish(*self._pool(cloud if scaled else self.scaling(cloud)))
        if cloud.batched:
            each = [self._encoded(cloud[k], scaled=scaled) for k in range(len(cloud))]
            features, shaped = map(torch.stack, zip(*each, strict=True))
            return features, shaped
        scale = Tensor.clone if scaled else self.scaling.mapping(cloud)
        if self.merges:
            return self._finish(*self._pool(coarsen(cloud, atoms, scale)))
        pool = recomputed(lambda x, w: self._pool(Measure._trusted(scale(x), w)), is_random=True)
        found = [(*pool(p.cloud.points, p.cloud.weights), p.mass) for p in parts(cloud, atoms)]
        pooled, shaped, masses = map(torch.stack, zip(*found, strict=True))
        return self._finish(self.trunk.merge(pooled, sent(masses, pooled)), shaped.any(0))

    def _pool(self, scaled: Measure) -> tuple[Tensor, Tensor]:
        """Return the trunk's integral, and whether any atom is off the origin."""
        scaled = cast(self, scaled.with_points(scaled.points.clamp(-_FARTHEST, _FARTHEST)))
        shaped = scaled.points.flatten(-2).any(-1, keepdim=True)
        if not (space := self.architecture.pose):
            return self.trunk.pool(scaled), shaped
        views = frames(self.surroundings(scaled), space, training=self.training)
        return torch.stack([self.trunk.pool(view) for view in views]), shaped

    def _finish(self, pooled: Tensor, shaped: Tensor) -> tuple[Tensor, Tensor]:
        features = self.head(self.trunk.finish(pooled))
        return features.mean(0) if self.architecture.pose else features, shaped

    @enough_memory()
    def _influence(self, cloud: Measure, value: Callable[[Measure], Tensor]) -> Tensor:
        """Return the derivative of `value` along (1 − ε) · cloud + ε · δ(x_i) at ε = 0."""
        with torch.inference_mode(False), torch.enable_grad():
            weights = cloud.weights.detach().clone().requires_grad_()
            total = value(Measure(cloud.points.detach().clone(), weights)).sum()
            return finite(torch.autograd.grad(total, weights)[0], wait=True)

    def _attribution(self, cloud: Measure, value: Callable[[Measure], Tensor]) -> Tensor:
        if cloud.batched:
            raise InputError("attribution takes a single cloud, not a batch")
        if self.merges:  # an atom needs its neighbours
            return self._influence(cloud, value)
        rng, mass = np.random.default_rng(0), cloud.weights.detach().cpu().double().numpy()
        total = torch.zeros_like(cloud.weights)
        for size in _SUBSAMPLES:
            some = Measure(cloud.points, rng.multinomial(size, mass / mass.sum()))
            gradients = self._influence(some, value)
            total += gradients - (cloud.weights * gradients).sum()
        return total / len(_SUBSAMPLES)

    @enough_memory()
    def _answer(self, cloud: Measure) -> Tensor:
        """Run the model for a user: warn if the cloud is unusual, and never return NaN."""
        cloud = self._receive(cloud, self.columns)
        self.scaling.warn_of(cloud, self.columns)
        return finite(self(cloud), wait=True)

    def config(self) -> dict[str, Any]:
        return {
            "dimension": self.dimension,
            "architecture": asdict(self.architecture, dict_factory=as_stored),
            "scaling": asdict(self.scaling),
            **self._notes(),
        }

    @staticmethod
    def _parts(config: dict[str, Any]) -> tuple[int, Architecture, Scaling]:
        return (
            config["dimension"],
            Architecture(**with_tuples(config["architecture"])),
            Scaling(**with_tuples(config["scaling"])),
        )


def trunk_inputs(dimension: int, architecture: Architecture) -> int:
    """Return the number of channels that the trunk receives, for clouds of that dimension."""
    return dimension + _DESCRIBED if architecture.pose else dimension


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """Turn back into tuples the fields of a dataclass that JSON made lists of."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
