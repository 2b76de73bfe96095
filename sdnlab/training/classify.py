"""The task of classifying clouds, and the recipe that sets it up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sdnlab.data.augment import Augmentation
from sdnlab.data.clouds import NO_CLASS, Clouds, Dataset
from sdnlab.data.scribbles import scribbles
from sdnlab.devices import sent
from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.models import Architecture, Classifier, Scaling
from sdnlab.training.baseline import baseline_accuracy
from sdnlab.training.batches import epoch_batch, stage
from sdnlab.training.fitting import acquaint, fitted_scaling
from sdnlab.training.scores import all_logits, best_temperature, report, score
from sdnlab.training.task import Schedule, Task, describe


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a classifier, but the data."""

    architecture: Architecture
    schedule: Schedule
    scaling: Literal["cloud", "axes", "fixed"] = "cloud"
    """With "fixed", centre and scale are fitted on the training split."""
    arcsinh: float | None = None
    """With "fixed", each value v first becomes arcsinh(v / arcsinh)."""
    batch: int = 64
    points: tuple[int, ...] = (256,)
    """Atoms drawn from each cloud, in equal stretches of the run."""
    leading: float = 0.0
    """Share of batches that take each cloud's first atoms instead of a draw."""
    augmentation: Augmentation = field(default_factory=Augmentation)
    reshift: bool = False
    """With "fixed", move each cloud as clouds of one class differ in their mean. A few dozen
    samples could otherwise be told apart by their accidental shifts alone."""
    smoothing: float = 0.0
    """Label smoothing. The temperature fitted at the end undoes its effect on confidence."""
    balanced: bool = False
    """Weight each class's loss by the inverse of its frequency."""
    xavier: bool = False
    scribbles: int = 0
    """Random drawings mixed in, with all classes equally likely as their target."""


class ClassifyTask(Task):
    model: Classifier
    last_logits: Tensor
    """Of the validation clouds, at the last `validate`."""

    def __init__(self, recipe: Recipe, sources: Sequence[Dataset], start: Classifier | None = None):
        """With `start`, that model is trained further, with a new last layer for other classes."""
        first = sources[0].like(start.columns if start else ())
        sources = [source.with_columns(first.columns) for source in sources]
        if len({(source.classes, source.train.dimension) for source in sources}) > 1:
            raise InputError("the data sets differ in their classes or their dimension")
        classes, dimension = sources[0].classes, sources[0].train.dimension
        if dimension != 2 and recipe.scribbles:
            raise InputError(f"this recipe is for 2-D clouds, but these have dimension {dimension}")
        if len(classes) < 2 or not any(len(source.validation) for source in sources):
            raise InputError("training needs at least two classes, and two clouds of one of them")
        if start is not None and start.dimension != dimension:
            raise InputError("the model to start from takes clouds of another dimension")
        self.recipe, self.schedule = recipe, recipe.schedule
        extra = [scribbles(recipe.scribbles, self.schedule.seed)] if recipe.scribbles else []
        self.clouds = Clouds.join([source.train for source in sources] + extra)
        self.validation = Clouds.join([source.validation for source in sources])
        self.batch = min(recipe.batch, len(self.clouds))

        labels = self.clouds.labels
        counts = np.bincount(labels[labels != NO_CLASS], minlength=len(classes))
        self.class_weights = (
            torch.tensor(counts.mean() / counts.clip(1)) if recipe.balanced else None
        )

        torch.manual_seed(self.schedule.seed)
        self.model = _fresh(recipe, classes, self.clouds) if start is None else start
        if tuple(self.model.classes) != classes:
            self.model.classes = list(classes)
            self.model.output = nn.Linear(self.model.output.in_features, len(classes))
        acquaint(self.model, first, self.clouds, self.validation)
        self.model.temperature.fill_(1)
        self.rescale(self.model.scaling)

    def rescale(self, scaling: Scaling) -> None:
        self.model.scaling = scaling
        moves = self.recipe.reshift and scaling.kind == "fixed"
        self.shifts = self._shifts_within_classes() if moves else None

    def losses(self, step: int, rng: np.random.Generator, share: slice) -> Tensor:
        recipe = self.recipe
        chosen = epoch_batch(len(self.clouds), self.batch, self.schedule.seed, step)
        n = stage(recipe.points, step, self.schedule.steps)
        leading = rng.random() < recipe.leading
        batch = self.clouds.first(chosen, n) if leading else self.clouds.sample(chosen, n, rng)
        batch = self._shifted(recipe.augmentation(batch, rng), chosen, rng)[share]
        labels = torch.from_numpy(self.clouds.labels[chosen[share]]).unsqueeze(1)
        count = len(self.model.classes)
        target = torch.where(labels == NO_CLASS, 1 / count, labels == torch.arange(count))
        like = self.model.temperature  # sent first, since a copy waits for all that is queued
        weights = None if self.class_weights is None else sent(self.class_weights, like)
        target = sent(target, like)
        return nn.functional.cross_entropy(
            self.model(batch), target, weights, reduction="none", label_smoothing=recipe.smoothing
        )

    def validate(self) -> dict[str, float]:
        self.last_logits = all_logits(self.model, self.validation)
        scores = score(self.last_logits, torch.from_numpy(self.validation.labels))
        return {"validation_accuracy": scores["accuracy"], "validation_loss": scores["log_loss"]}

    def finish(self) -> None:
        self.model.temperature *= best_temperature(*self._validation_logits())

    def report(self) -> dict[str, Any]:
        """On the validation split."""
        found = report(*self._validation_logits(), self.model.classes)
        baseline = baseline_accuracy(self.clouds, self.validation, self.model.scaling.arcsinh)
        return {"split": "validation", **found, "baseline_accuracy": baseline}

    def identity(self) -> dict[str, Any]:
        clouds = self.clouds
        return describe(self.recipe, self.model, clouds.points, clouds.weights, clouds.labels)

    def _validation_logits(self) -> tuple[Tensor, Tensor]:
        return all_logits(self.model, self.validation), torch.from_numpy(self.validation.labels)

    def _shifts_within_classes(self) -> NDArray:
        """Each training cloud's scaled mean, less that of its class."""
        clouds = self.clouds
        means = np.stack([self.model.scaling(clouds[k]).mean() for k in range(len(clouds))])
        for label in np.unique(clouds.labels):
            means[clouds.labels == label] -= means[clouds.labels == label].mean(0)
        return means

    def _shifted(self, batch: Measure, chosen: NDArray, rng: np.random.Generator) -> Measure:
        """Each cloud's own shift gives way to a Gaussian one with the covariance of them all."""
        if self.shifts is None:
            return batch
        some = self.shifts[rng.integers(len(self.shifts), size=(len(chosen), 16))]
        moves = (rng.standard_normal((len(chosen), 16, 1)) * some).sum(1) / 4 - self.shifts[chosen]
        scaled = self.model.scaling(batch)
        moved = scaled.points + torch.from_numpy(moves).unsqueeze(1)
        return self.model.scaling.undo(scaled.with_points(moved))


def _fresh(recipe: Recipe, classes: Sequence[str], clouds: Clouds) -> Classifier:
    scaling = fitted_scaling(recipe.scaling, clouds, recipe.arcsinh)
    model = Classifier(classes, clouds.dimension, recipe.architecture, scaling)
    for layer in model.modules():
        if recipe.xavier and isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return model
