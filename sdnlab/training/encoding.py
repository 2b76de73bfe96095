"""What the tasks of a classifier and a regressor share: their recipe, and a step's batch."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.augment import Augmentation
from sdnlab.data.clouds import Clouds
from sdnlab.data.mixing import mixed
from sdnlab.measure import Measure
from sdnlab.models import Architecture, Predictor, Scaling
from sdnlab.models.committee import MEMBERS
from sdnlab.models.encoder import Encoder
from sdnlab.training.bagging import Bagging
from sdnlab.training.batches import (
    Atoms,
    epoch_batch,
    padded_size,
    scoring_batches,
    takes_whole_samples,
    value_at_step,
)
from sdnlab.training.supervised import SupervisedTask
from sdnlab.training.task import Draw, Schedule, make_identity


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a classifier or a regressor, but the data."""

    architecture: Architecture
    schedule: Schedule
    scaling: Literal["cloud", "axes", "fixed"] = "cloud"
    """With "fixed", centre and scale are fitted on the training split."""
    arcsinh: float | None = None
    """With "fixed", each value v first becomes arcsinh(v / arcsinh)."""
    batch: int = 64
    points: tuple[int, ...] = (256,)
    """The number of atoms drawn from each cloud, in equal stretches of the run."""
    leading: float = 0.0
    """The share of batches that take each cloud's first atoms instead of a draw."""
    augmentation: Augmentation = field(default_factory=Augmentation)
    reshift: bool = False
    """With "fixed", move each cloud as clouds of one class differ in their mean. A few dozen
    samples could otherwise be told apart by their accidental shifts alone."""
    smoothing: float = 0.0
    """The label smoothing. The temperature fitted at the end undoes its effect on confidence."""
    balanced: bool = False
    """Weight each class's loss by the inverse of its frequency."""
    xavier: bool = False
    scribbles: int = 0
    """How many random drawings are mixed in, with all classes equally likely as their target."""
    mixing: float = 0.0
    """The chance that a cloud trades atoms with another. Its target is then a blend of the two,
    in the shares of their mass."""


COMMITTEE_RECIPE = Recipe(
    Architecture("committee", widths=(64,), features=128 * MEMBERS, head=(), dropout=0.3),
    Schedule(steps=150, learning_rate=5e-3, validations=5),
    scaling="fixed",
    batch=32,
    smoothing=0.05,
)
"""The recipe for few clouds in many columns."""

SMALL_ARCHITECTURE = Architecture(
    widths=(32, 32), radii=(0.5, 0.5), features=128, power=4, head=(128,)
)
"""An encoder for a few hundred drawings or digits."""

DRAWING_AUGMENTATION = Augmentation(turn=8, stretch=0.1, shear=0.12, warp=0.07, jitter=0.06)


class _Batch(NamedTuple):
    clouds: Atoms
    """The clouds, after the model's scaling."""
    targets: Tensor
    bags: tuple[Tensor, ...]
    """The result of `Bagging.bags` for a committee, and otherwise empty."""


class EncodingTask(SupervisedTask):
    """A task whose model encodes a cloud to a vector, and has a target for that vector."""

    model: Encoder
    recipe: Recipe
    is_new: bool
    bagging: Bagging | None

    def rescale(self, scaling: Scaling) -> None:
        self.model.scaling, self.bagging = scaling, None
        if self.model.architecture.trunk == "committee":
            self.bagging = Bagging(self.model, self.clouds, self.schedule.seed, is_new=self.is_new)

    def make_batch(self, draw: Draw) -> _Batch:
        recipe, (step, rng, share, _) = self.recipe, draw
        chosen = epoch_batch(len(self.clouds), self.batch, self.schedule.seed, step)
        n = value_at_step(recipe.points, step, self.schedule.steps)
        leading = rng.random() < recipe.leading
        batch = self.clouds.first(chosen, n) if leading else self.clouds.sample(chosen, n, rng)
        batch, targets = self._augment(batch, chosen, rng), self._targets(chosen)
        if recipe.mixing and not self.bagging:
            batch, partners, traded = mixed(batch, recipe.mixing, rng)
            targets = targets.lerp(targets[partners], torch.from_numpy(traded)[:, None].to(targets))
        clouds = Atoms.of(self.model.scaling(batch[share]), padded_size(self.clouds, n, draw))
        return _Batch(
            clouds, targets[share], self.bagging.bags(chosen[share]) if self.bagging else ()
        )

    def losses(self, batch: _Batch) -> Tensor:
        if self.bagging:
            loss = partial(self._loss, targets=batch.targets)
            return self.bagging.losses(batch.clouds.measure, *batch.bags, loss=loss)
        return self._loss(self.model._outputs(batch.clouds.measure, scaled=True), batch.targets)

    def is_capturable(self) -> bool:
        return takes_whole_samples(self.model, self.clouds, max(self.recipe.points))

    def finish(self) -> None:
        if self.bagging:
            targets = self._targets(np.arange(len(self.clouds)))
            self.bagging.fit_shares(partial(self._loss, targets=targets))

    def identity(self) -> dict[str, Any]:
        clouds = self.clouds
        targets = clouds.labels if clouds.targets is None else clouds.targets
        shares = () if clouds.sample_weights is None else (clouds.sample_weights,)
        found = make_identity(
            self.recipe, self.model, clouds.points, clouds.weights, targets, *shares
        )
        return found | self._fold_identity()

    def _augment(self, batch: Measure, chosen: NDArray, rng: np.random.Generator) -> Measure:
        return self.recipe.augmentation(batch, rng)

    def _sample_weights(self, chosen: NDArray) -> Tensor:
        """Return `[B, 1]`: the chosen clouds' weights, whose mean over all clouds is 1."""
        weights = self.clouds.sample_weights
        found = np.ones(len(chosen)) if weights is None else weights[chosen] / weights.mean()
        return torch.from_numpy(found).unsqueeze(1)

    @abstractmethod
    def _targets(self, chosen: NDArray) -> Tensor:
        """Return a row of float64 for each chosen cloud, with all that `_loss` needs to know."""

    @abstractmethod
    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the losses `[..., B]` of the last layer's outputs `[..., B, outputs]`."""


@torch.no_grad()
def embeddings(model: Encoder | Predictor, clouds: Clouds) -> NDArray:
    """Return the model's embedding of each cloud, as `[N, features]`."""
    found = [(chosen, model.embed(batch).cpu()) for chosen, batch in scoring_batches(model, clouds)]
    places, rows = zip(*found, strict=True)
    return torch.cat(rows).numpy()[np.concatenate(places).argsort()]
