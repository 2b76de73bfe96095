"""From a measure to class probabilities (§4.1)."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.models.encoder import Encoder
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import Architecture


class Classifier(Encoder):
    """An encoder with a logit for each class. It takes raw clouds."""

    temperature: Tensor

    def __init__(
        self, classes: Sequence[str], dimension: int, architecture: Architecture, scaling: Scaling
    ):
        super().__init__(dimension, architecture, scaling, len(classes))
        self.classes = list(classes)
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, cloud: Measure) -> Tensor:
        """Return the logits, of shape `[classes]` or `[B, classes]`."""
        return self._outputs(cloud) / self.temperature

    @torch.no_grad()
    def predict(self, cloud: Measure) -> Tensor:
        """Return the probabilities in the order of `.classes`: `[classes]` or `[B, classes]`."""
        return self._answer(cloud).softmax(-1)

    def influence(self, cloud: Measure, label: str | None = None) -> Tensor:
        """Return each atom's effect on the log-odds of `label`, by default the likeliest class.

        It is the slope of the log-odds along (1 − ε) · cloud + ε · δ(x_i) at ε = 0: positive
        where more mass would support the label. Its mean under the weights is zero.
        """
        return self._influence(self._receive(cloud, self.columns), self._odds(label))

    def attribution(self, cloud: Measure, label: str | None = None) -> Tensor:
        """Average each atom's `influence` on a single cloud's label over random subsamples.

        Where a cloud already holds plenty of some kind of atom, one more changes little, however
        much the answer rests on that kind. Small subsamples often lack it, and so show its worth.
        """
        cloud = self._receive(cloud, self.columns)
        if label is None and not cloud.batched:
            label = self.classes[int(self.predict(cloud).argmax())]
        return self._attribution(cloud, self._odds(label))

    def _odds(self, label: str | None) -> Callable[[Measure], Tensor]:
        if label is not None and label not in self.classes:
            raise InputError(f"the model has no class {label!r}; it has {', '.join(self.classes)}")

        def odds(cloud: Measure) -> Tensor:
            logits = self(cloud)
            index = logits.argmax(-1, keepdim=True) if label is None else self.classes.index(label)
            chosen = torch.arange(len(self.classes), device=logits.device) == index
            return (logits * chosen).sum(-1) - logits.masked_fill(chosen, -torch.inf).logsumexp(-1)

        return odds

    def config(self) -> dict[str, Any]:
        return {"classes": self.classes, **super().config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        classes = [str(name) for name in config["classes"]]
        if len(set(classes)) < len(classes):
            raise ValueError("two classes have one name")
        return cls(classes, *cls._parts(config))._named(config)
