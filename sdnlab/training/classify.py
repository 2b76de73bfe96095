"""The task of classifying clouds, and the recipe that sets it up."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sdnlab.data.augment import Augmentation
from sdnlab.data.clouds import NO_CLASS, Clouds, Dataset
from sdnlab.data.scribbles import scribbles
from sdnlab.errors import InputError
from sdnlab.models import Architecture, Classifier, Scaling
from sdnlab.training.loop import Schedule
from sdnlab.training.scores import all_logits, best_temperature, score


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a classifier, but the data."""

    architecture: Architecture
    schedule: Schedule
    scaling: Literal["cloud", "axes", "fixed"] = "cloud"
    """With "fixed", centre and scale are fitted on the training split."""
    batch: int = 64
    points: tuple[int, ...] = (256,)
    """Atoms drawn from each cloud, in equal stretches of the run."""
    leading: float = 0.0
    """Share of batches that take each cloud's first atoms instead of a draw."""
    augmentation: Augmentation = field(default_factory=Augmentation)
    smoothing: float = 0.0
    """Label smoothing. The temperature fitted at the end undoes its effect on confidence."""
    balanced: bool = False
    """Weight each class's loss by the inverse of its frequency."""
    xavier: bool = False
    scribbles: int = 0
    """Random drawings mixed in, with all classes equally likely as their target."""


class ClassifyTask:
    def __init__(self, recipe: Recipe, sources: Sequence[Dataset], start: Classifier | None = None):
        """With `start`, that model is trained further, in place of a new one."""
        if len({(source.classes, source.train.dimension) for source in sources}) > 1:
            raise InputError("the data sets differ in their classes or their dimension")
        classes, dimension = sources[0].classes, sources[0].train.dimension
        if dimension != 2 and recipe.scribbles:
            raise InputError(f"this recipe is for 2-D clouds, but these have dimension {dimension}")
        if len(classes) < 2 or not any(len(source.validation) for source in sources):
            raise InputError("training needs at least two classes, and two clouds of one of them")
        self.recipe, self.schedule = recipe, recipe.schedule
        extra = [scribbles(recipe.scribbles, self.schedule.seed)] if recipe.scribbles else []
        self.clouds = Clouds.join([source.train for source in sources] + extra)
        self.validation = Clouds.join([source.validation for source in sources])

        labels = self.clouds.labels
        counts = np.bincount(labels[labels != NO_CLASS], minlength=len(classes))
        self.class_weights = (
            torch.tensor(counts.mean() / counts.clip(1)) if recipe.balanced else None
        )

        if start is not None and (tuple(start.classes), start.dimension) != (classes, dimension):
            raise InputError("the model to start from has other classes or another dimension")
        self.model = _fresh(recipe, classes, self.clouds) if start is None else start
        self.model.temperature.fill_(1)

    def loss(self, step: int, rng: np.random.Generator) -> Tensor:
        recipe = self.recipe
        chosen = self._chosen(step)
        n = recipe.points[step * len(recipe.points) // self.schedule.steps]
        leading = rng.random() < recipe.leading
        batch = self.clouds.first(chosen, n) if leading else self.clouds.sample(chosen, n, rng)
        logits = self.model(recipe.augmentation(batch, rng))
        labels = torch.from_numpy(self.clouds.labels[chosen]).unsqueeze(1)
        count = len(self.model.classes)
        target = torch.where(labels == NO_CLASS, 1 / count, labels == torch.arange(count))
        weights = None if self.class_weights is None else self.class_weights.to(logits)
        return nn.functional.cross_entropy(
            logits, target.to(logits), weights, label_smoothing=recipe.smoothing
        )

    def validate(self) -> dict[str, float]:
        scores = score(*self._validation_logits())
        return {f"validation_{name}": scores[name] for name in ("accuracy", "log_loss")}

    def finish(self) -> None:
        self.model.temperature *= best_temperature(*self._validation_logits())

    def identity(self) -> dict[str, Any]:
        digest = hashlib.sha256(self.clouds.points.tobytes() + self.clouds.labels.tobytes())
        settings = asdict(self.recipe)
        return {
            **settings.pop("schedule"),
            **settings,
            "data": digest.hexdigest(),
            "layers": self.model.config(),
        }

    def _validation_logits(self) -> tuple[Tensor, Tensor]:
        return all_logits(self.model, self.validation), torch.from_numpy(self.validation.labels)

    def _chosen(self, step: int) -> NDArray:
        """The step's clouds: each epoch is a fresh shuffle, cut into whole batches."""
        batch = min(self.recipe.batch, len(self.clouds))
        epoch, place = divmod(step, len(self.clouds) // batch)
        return _shuffle(len(self.clouds), self.schedule.seed, epoch)[place * batch :][:batch]


@lru_cache(maxsize=1)
def _shuffle(count: int, seed: int, epoch: int) -> NDArray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


def _fresh(recipe: Recipe, classes: Sequence[str], clouds: Clouds) -> Classifier:
    torch.manual_seed(recipe.schedule.seed)
    scaling = _fit(clouds) if recipe.scaling == "fixed" else Scaling(recipe.scaling)
    model = Classifier(classes, clouds.dimension, recipe.architecture, scaling)
    for layer in model.modules():
        if recipe.xavier and isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return model


def _fit(clouds: Clouds) -> Scaling:
    """Zero mean and unit variance in each column, with every cloud counting equally."""
    points = clouds.points.astype(np.float64)
    centre = np.average(points, 0, clouds.weights)
    spread = np.sqrt(np.average((points - centre) ** 2, 0, clouds.weights))
    spread[np.ptp(points, axis=0) == 0] = 1
    return Scaling("fixed", tuple(centre.tolist()), tuple(spread.tolist()))
