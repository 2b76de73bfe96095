"""From a measure to class probabilities (§4.1)."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from sdnlab.errors import InputError
from sdnlab.measure import Measure, has_values
from sdnlab.models.base import Model
from sdnlab.models.coarsen import coarsen
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import TRUNKS, Architecture
from sdnlab.nn.inputs import cast, check

MAX_ATOMS = 4096
"""A model with local blocks merges close atoms of a larger cloud, since pairs grow as n²."""


class Classifier(Model):
    """Scaling, a trunk that ends in an integration, and dense layers. It takes raw clouds."""

    temperature: Tensor

    def __init__(
        self, classes: Sequence[str], dimension: int, architecture: Architecture, scaling: Scaling
    ):
        super().__init__()
        self.classes, self.dimension = list(classes), dimension
        self.architecture, self.scaling = architecture, scaling
        self.trunk = TRUNKS[architecture.trunk](dimension, architecture)
        self.head = nn.Sequential()
        sizes = (architecture.features, *architecture.head)
        for size in pairwise(sizes):
            self.head.extend([nn.Linear(*size), nn.ReLU(), nn.Dropout(architecture.dropout)])
        self.output = nn.Linear(sizes[-1], len(self.classes))
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, cloud: Measure) -> Tensor:
        """Logits, `[classes]` or `[B, classes]`."""
        check(self, cloud, self.dimension)
        cloud = cast(self, self.scaling(cloud))
        if not self._too_dense(cloud):
            return self._logits(cloud)
        if not cloud.batched:
            return self._logits(coarsen(cloud, MAX_ATOMS))
        singles = (cloud[k] for k in range(len(cloud)))
        return torch.stack([self._logits(coarsen(one, MAX_ATOMS)) for one in singles])

    @torch.no_grad()
    def predict(self, cloud: Measure) -> Tensor:
        """Probabilities in the order of `.classes`: `[classes]` or `[B, classes]`."""
        return self(cloud).softmax(-1)

    def influence(self, cloud: Measure, label: str | None = None) -> Tensor:
        """Each atom's effect on the log-odds of `label`, by default the most probable class.

        It is the slope of the log-odds along (1 − ε) · cloud + ε · δ(x_i) at ε = 0: positive
        where more mass would support the label. Its mean under the weights is zero.
        """
        check(self, cloud, self.dimension)
        if label is not None and label not in self.classes:
            raise InputError(f"the model has no class {label!r}; it has {', '.join(self.classes)}")
        with torch.inference_mode(False), torch.enable_grad():
            weights = cloud.weights.detach().clone().requires_grad_()
            logits = self(Measure(cloud.points.detach().clone(), weights))
            index = logits.argmax(-1, keepdim=True) if label is None else self.classes.index(label)
            chosen = torch.arange(len(self.classes), device=logits.device) == index
            odds = (logits * chosen).sum(-1) - logits.masked_fill(chosen, -torch.inf).logsumexp(-1)
            return torch.autograd.grad(odds.sum(), weights)[0]

    def _too_dense(self, cloud: Measure) -> bool:
        return bool(self.architecture.radii) and cloud.size > MAX_ATOMS and has_values(cloud.points)

    def _logits(self, scaled: Measure) -> Tensor:
        return self.output(self.head(self.trunk(scaled))) / self.temperature

    def config(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "dimension": self.dimension,
            "architecture": asdict(self.architecture),
            "scaling": asdict(self.scaling),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        def fields(name: str) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in config[name].items()}

        return cls(
            [str(name) for name in config["classes"]],
            config["dimension"],
            Architecture(**fields("architecture")),
            Scaling(**fields("scaling")),
        )
