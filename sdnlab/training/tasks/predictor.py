"""The task that predicts a cloud from an earlier one, when their points are not paired."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.models import Predictor, Scaling
from sdnlab.training.batches import Atoms, epoch_batch, padded_size
from sdnlab.training.fitting import fitted_scaling, record_columns
from sdnlab.training.formatting import format_comparison
from sdnlab.training.metrics import Metrics, Outputs
from sdnlab.training.settings import Settings, override
from sdnlab.training.spec import VALIDATION_W2, EvaluationOptions, LabOptions, TaskSpec
from sdnlab.training.supervised import SupervisedTask
from sdnlab.training.task import Draw, Schedule, Scores, make_identity
from sdnlab.transport import wasserstein

SCORED = 1000
"""The number of atoms of each cloud in a reported distance."""

_VALIDATION_ATOMS, _VALIDATION_PAIRS = 256, 16
_FEW_PAIRS = 16  # below which the atoms do not interact by default


@dataclass(frozen=True)
class PredictorRecipe:
    schedule: Schedule
    widths: tuple[int, ...] = (64, 64)
    interact: bool = True
    """Whether atoms see each other. If they do not, a few pairs cannot be learnt by heart."""
    batch: int = 8
    points: int = 128
    arcsinh: float | None = None
    """Each value v first becomes arcsinh(v / arcsinh). Distances are then reported after that."""
    thrift: float = 0.01
    """The weight of the atoms' mean squared move. Of the maps that fit, it favours the optimal
    transport, and so keeps each atom as like itself as the data allow."""


_PREDICTOR = PredictorRecipe(Schedule(steps=600, validations=4))


RECIPES = {
    "general": _PREDICTOR,
    "few": replace(
        _PREDICTOR, schedule=replace(_PREDICTOR.schedule, steps=300), interact=False, points=256
    ),
}


class PairMetrics(Metrics[Predictor]):
    """The metrics of a predictor. An output is W2 and the energy distance to the true cloud."""

    NAMES = ("w2", "energy")

    @torch.no_grad()
    def outputs(self, model: Predictor, clouds: Clouds, n: int = SCORED) -> NDArray:
        starts, ends = _sample_pairs(clouds, n)
        moved = (_compressed(model.scaling, model(start).to("cpu")) for start in starts)
        return np.array([*map(_distances, moved, (_compressed(model.scaling, e) for e in ends))])

    def baselines(self, model: Predictor, train: Clouds | None, clouds: Clouds) -> Outputs:
        starts, ends = (
            [_compressed(model.scaling, cloud) for cloud in side]
            for side in _sample_pairs(clouds, SCORED)
        )
        predictions = {"nothing moves": starts}
        if train is not None:
            shift = mean_shift(model.scaling, train)
            predictions["mean shift"] = [
                start.with_points(start.points + shift) for start in starts
            ]
        return {
            name: np.array([*map(_distances, predicted, ends)])
            for name, predicted in predictions.items()
        }

    def scores(self, outputs: NDArray, clouds: Clouds) -> dict[str, float]:
        return dict(zip(self.NAMES, outputs.mean(0).tolist(), strict=True))

    def details(self, model: Predictor, outputs: NDArray, clouds: Clouds) -> Scores:
        return {}

    def columns(self, model: Predictor, outputs: NDArray, clouds: Clouds) -> dict[str, NDArray]:
        return dict(zip(self.NAMES, outputs.T, strict=True))


class PredictTask(SupervisedTask):
    """Trains a network to move the atoms of each cloud towards its `after`."""

    model: Predictor
    metrics: PairMetrics = PairMetrics()

    def __init__(self, recipe: PredictorRecipe, data: Dataset, start: Predictor | None = None):
        """Train `start` further if it is given. Each of the clouds must have its `after`."""
        data = data.like(start.columns if start else ())
        self.recipe, self.schedule = recipe, recipe.schedule
        self.clouds, self.validation, dimension = data.train, data.validation, data.train.dimension
        assert self.clouds.after is not None
        self.after, self.batch = self.clouds.after, min(recipe.batch, len(self.clouds))
        if start is not None and start.dimension != dimension:
            raise InputError("the model to start from takes clouds of another dimension")
        torch.manual_seed(self.schedule.seed)
        both = Clouds.join([self.clouds.resident(), self.after.resident()])
        scaling = start.scaling if start else fitted_scaling("fixed", both, recipe.arcsinh)
        self.model = start or Predictor(dimension, recipe.widths, recipe.interact, scaling)
        if start is None:
            shift = mean_shift(scaling, self.clouds) / torch.tensor(scaling.scale)
            self.model.output.bias.data.copy_(shift)
        record_columns(self.model, data, self.clouds, self.after, self.validation)
        self.rescale(scaling)

    def rescale(self, scaling: Scaling) -> None:
        """Weigh the loss's columns as the scores do, but none so little that it is not learnt."""
        self.model.scaling, scale = scaling, torch.tensor(scaling.scale, dtype=torch.float64)
        self._gains = (scale / scale.square().mean().sqrt()).clamp_min(0.3) / len(scale) ** 0.5

    def make_batch(self, draw: Draw) -> tuple[Atoms, Atoms, Tensor]:
        """Return scaled samples from before and from after, and each column's weight."""
        chosen = epoch_batch(len(self.clouds), self.batch, self.schedule.seed, draw.step)

        def sample(side: Clouds) -> Atoms:
            batch = side.sample(chosen, n := self.recipe.points, draw.rng)[draw.share]
            return Atoms.of(self.model.scaling(batch), padded_size(side, n, draw))

        return sample(self.clouds), sample(self.after), self._gains

    def losses(self, batch: tuple[Atoms, Atoms, Tensor]) -> Tensor:
        """Return the energy distance, which is least at the true cloud, plus the moves' cost."""
        start, end, gains = batch[0].measure, batch[1].measure, batch[2]
        moves = self.model.moves(start)
        predicted = start.with_points((start.points + moves) * gains)
        work = (start.weights * (moves * gains).square().sum(-1)).sum(-1)
        return energy(predicted, end.with_points(end.points * gains)) + self.recipe.thrift * work

    def validate(self) -> dict[str, float]:
        if not len(held := self.validation.select(slice(_VALIDATION_PAIRS))):
            return {}
        scores = self.metrics.scores(
            self.metrics.outputs(self.model.eval(), held, _VALIDATION_ATOMS), held
        )
        return {f"validation_{name}": value for name, value in scores.items()}

    def identity(self) -> dict[str, Any]:
        arrays = (a for side in (self.clouds, self.after) for a in (side.points, side.weights))
        return make_identity(self.recipe, self.model, *arrays) | self._fold_identity()


class PredictorSpec(TaskSpec[Predictor, PredictorRecipe, Sequence[Dataset]]):
    model = Predictor
    takes = "pairs"
    recipes = RECIPES
    noun = "a predictor"
    uses = ("block", "arcsinh", "folds")
    lab = LabOptions(
        "Cloud predictor",
        data=("toy-pairs", "file"),
        score=VALIDATION_W2,
        picture="Its prediction",
        file_hint="a table with a sample or donor column, and a label that says before or after",
        settings={
            "data": "toy-pairs",
            "block": "pointwise",
            "batch": 8,
            "points": 128,
            "steps": 400,
        },
        verdict="Its W₂ is {own}; the best baseline’s is {best}.",
    )

    def default_recipe(
        self, settings: Settings, data: Sequence[Dataset], start: Predictor | None
    ) -> str:
        return "few" if len(data[0].train) < _FEW_PAIRS else "general"

    def apply_settings(self, recipe: PredictorRecipe, settings: Settings) -> PredictorRecipe:
        if settings.block == "local":
            raise InputError("a predictor's blocks are all-pairs or pointwise")
        return override(
            recipe,
            widths=settings.widths(recipe.widths),
            interact=settings.block and settings.block == "all-pairs",
            points=settings.points,
            arcsinh=settings.arcsinh,
        )

    def build_task(
        self,
        recipe: PredictorRecipe,
        data: Sequence[Dataset],
        start: Predictor | None,
        settings: Settings,
    ) -> PredictTask:
        return PredictTask(recipe, self.single_dataset(data), start)

    def build_model(
        self, recipe: PredictorRecipe, data: Sequence[Dataset], start: Predictor | None
    ) -> Predictor:
        layers = data[0].train.dimension, recipe.widths, recipe.interact
        return start or Predictor(*layers, Scaling("fixed"))

    def evaluate(
        self, model: Predictor, data: Sequence[Dataset], options: EvaluationOptions
    ) -> Scores:
        return PairMetrics().evaluate(model, data[0], options.split)

    def format_scores(self, scores: Scores) -> str:
        return format_comparison(scores)


def energy(a: Measure, b: Measure) -> Tensor:
    """Return 2 E|X − Y| − E|X − X'| − E|Y − Y'| over distinct atoms, which is unbiased on draws."""

    def total(p: Measure, q: Measure) -> Tensor:
        x, y = p.points, q.points
        squares = x.square().sum(-1, True) + y.square().sum(-1).unsqueeze(-2) - 2 * x @ y.mT
        lengths = squares.clamp_min(1e-8 if x.dtype == torch.float32 else 1e-30).sqrt()
        if p is q:
            lengths = lengths * (1 - torch.eye(p.size, device=x.device))
        return (p.weights.unsqueeze(-1) * lengths * q.weights.unsqueeze(-2)).sum((-2, -1))

    within = (total(p, p) / (1 - p.weights.square().sum(-1)).clamp_min(1e-6) for p in (a, b))
    return 2 * total(a, b) - sum(within)


def mean_shift(scaling: Scaling, pairs: Clouds) -> Tensor:
    """Return the mean move from before to after, under the arcsinh, with all pairs equal."""
    assert pairs.after is not None
    means = [
        torch.stack([_compressed(scaling, side[k]).mean() for k in range(len(side))]).mean(0)
        for side in (pairs, pairs.after)
    ]
    return means[1] - means[0]


def _sample_pairs(pairs: Clouds, n: int) -> list[list[Measure]]:
    """Return draws from before and from after, the same for the model and for each baseline."""
    assert pairs.after is not None
    return [
        [side.sample(np.array([k]), n, np.random.default_rng(0))[0] for k in range(len(side))]
        for side in (pairs, pairs.after)
    ]


def _compressed(scaling: Scaling, cloud: Measure) -> Measure:
    return cloud.with_points(scaling.compressed(cloud.points.double()))


def _distances(predicted: Measure, true: Measure) -> tuple[float, float]:
    centre = true.mean()
    predicted, true = (cloud.with_points(cloud.points - centre) for cloud in (predicted, true))
    return wasserstein(predicted, true).item(), energy(predicted, true).item()
