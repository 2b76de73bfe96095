"""The task of classifying clouds."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sdnlab.data.builtin.scribbles import scribbles
from sdnlab.data.clouds import NO_CLASS, Clouds, Dataset
from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.models import Classifier, Scaling
from sdnlab.training.baseline import baseline_accuracy
from sdnlab.training.encoding import EncodingTask, Recipe
from sdnlab.training.fitting import fitted_scaling, record_columns
from sdnlab.training.metrics import MODEL
from sdnlab.training.task import Scores
from sdnlab.training.tasks.classifier.scores import (
    ClassificationMetrics,
    all_logits,
    best_temperature,
    score,
)


class ClassifyTask(EncodingTask):
    """Trains a classifier by cross-entropy, and calibrates its confidence at the end."""

    model: Classifier
    metrics = ClassificationMetrics()
    last_logits: Tensor
    """The logits of the validation clouds, at the last `validate`."""

    def __init__(self, recipe: Recipe, sources: Sequence[Dataset], start: Classifier | None = None):
        """Train `start` further if it is given, with a new last layer if the classes differ."""
        first = sources[0].like(start.columns if start else ())
        sources = [source.with_columns(first.columns) for source in sources]
        if len({(source.classes, source.train.dimension) for source in sources}) > 1:
            raise InputError("the data sets differ in their classes or their dimension")
        classes, dimension = sources[0].classes, sources[0].train.dimension
        if dimension != 2 and recipe.scribbles:
            raise InputError(f"this recipe is for 2-D clouds, but these have dimension {dimension}")
        if len(classes) < 2 or sum(len(s.train) + len(s.validation) for s in sources) <= len(
            classes
        ):
            raise InputError("training needs at least two classes, and two clouds of one of them")
        if start is not None and start.dimension != dimension:
            raise InputError("the model to start from takes clouds of another dimension")
        self.recipe, self.schedule, self.is_new = recipe, recipe.schedule, start is None
        extra = [scribbles(recipe.scribbles, self.schedule.seed)] if recipe.scribbles else []
        self.clouds = Clouds.join([source.train for source in sources] + extra)
        self.validation = Clouds.join([source.validation for source in sources])
        self.batch = min(recipe.batch, len(self.clouds))

        labels = self.clouds.labels
        counts = np.bincount(labels[labels != NO_CLASS], minlength=len(classes))
        self.class_weights = counts.mean() / counts.clip(1) if recipe.balanced else 1.0

        torch.manual_seed(self.schedule.seed)
        self.model = _new_model(recipe, classes, self.clouds) if start is None else start
        if tuple(self.model.classes) != classes:
            self.model.classes = list(classes)
            self.model.output = self.model.last_layer(len(classes))
        record_columns(self.model, first, self.clouds, self.validation)
        self.model.temperature.fill_(1)
        self.rescale(self.model.scaling)

    def rescale(self, scaling: Scaling) -> None:
        super().rescale(scaling)
        moves = self.recipe.reshift and scaling.kind == "fixed"
        self.shifts = self._shifts_within_classes() if moves else None

    def validate(self) -> dict[str, float]:
        if not len(self.validation):
            return {}
        self.last_logits = all_logits(self.model, self.validation.resident())
        scores = score(self.last_logits, torch.from_numpy(self.validation.labels))
        return {"validation_accuracy": scores["accuracy"], "validation_loss": scores["log_loss"]}

    def finish(self) -> None:
        """Calibrate on held-out clouds: by a committee's shares, or else by the temperature."""
        super().finish()
        if self.bagging:
            return
        if self.folds:
            clouds, outputs, _ = self.folds.held_out()
            logits = torch.from_numpy(outputs[MODEL])
        elif len(clouds := self.validation):
            logits = all_logits(self.model, clouds.resident())
        else:
            return
        self.model.temperature *= best_temperature(logits, torch.from_numpy(clouds.labels))

    def report(self) -> Scores | None:
        if (found := super().report()) and not self.folds:
            arcsinh = self.model.scaling.arcsinh
            found["baseline_accuracy"] = baseline_accuracy(self.clouds, self.validation, arcsinh)
        return found

    def _targets(self, chosen: NDArray) -> Tensor:
        """Return the factor of each class's log-probability in each cloud's loss."""
        labels, count = self.clouds.labels[chosen, None], len(self.model.classes)
        target = np.where(labels == NO_CLASS, 1 / count, labels == np.arange(count))
        target = target * (1 - self.recipe.smoothing) + self.recipe.smoothing / count
        return torch.from_numpy(-target * self.class_weights) * self._sample_weights(chosen)

    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (targets * outputs.log_softmax(-1, targets.dtype)).sum(-1)

    def _shifts_within_classes(self) -> NDArray:
        """Return each training cloud's scaled mean, less that of its class."""
        clouds = self.clouds.resident()
        means = np.empty((len(clouds), clouds.dimension), clouds.points.dtype)
        for chosen, batch in clouds.batches():
            means[chosen] = self.model.scaling(batch).mean()
        for label in np.unique(clouds.labels):
            means[clouds.labels == label] -= means[clouds.labels == label].mean(0)
        return means

    def _augment(self, batch: Measure, chosen: NDArray, rng: np.random.Generator) -> Measure:
        """Also replace each cloud's own shift by a Gaussian one with the covariance of them all."""
        batch = super()._augment(batch, chosen, rng)
        if self.shifts is None:
            return batch
        some = self.shifts[rng.integers(len(self.shifts), size=(len(chosen), 16))]
        moves = (rng.standard_normal((len(chosen), 16, 1)) * some).sum(1) / 4 - self.shifts[chosen]
        scaled = self.model.scaling(batch)
        moved = scaled.points + torch.from_numpy(moves).unsqueeze(1)
        return self.model.scaling.undo(scaled.with_points(moved))


def _new_model(recipe: Recipe, classes: Sequence[str], clouds: Clouds) -> Classifier:
    scaling = fitted_scaling(recipe.scaling, clouds, recipe.arcsinh, recipe.architecture.pose)
    model = Classifier(classes, clouds.dimension, recipe.architecture, scaling)
    for layer in model.modules():
        if recipe.xavier and isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return model
