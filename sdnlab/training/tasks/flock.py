"""The task that predicts where a flock ends up, on simulated scenes."""

import statistics
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from sdnlab.data.builtin.flocks import PAPER_VELOCITIES, Flights, flights, paper_scene
from sdnlab.dynamics import CuckerSmale
from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.models.flock import FlockPredictor, extents
from sdnlab.training.batches import Atoms
from sdnlab.training.settings import Settings, override
from sdnlab.training.spec import EvaluationOptions, LabOptions, LabScore, TaskSpec
from sdnlab.training.task import Draw, Schedule, Scores, Task, make_identity
from sdnlab.transport import sinkhorn_loss, wasserstein

_TRAIN, _VALIDATION, _TEST = range(3)  # the seeds of the three sets of scenes


@dataclass(frozen=True)
class FlockRecipe:
    schedule: Schedule
    loss: Literal["birds", "sinkhorn"] = "birds"
    """Whether each bird is compared with its own limit, or the two clouds by the paper's
    divergence."""
    widths: tuple[int, ...] = (32, 32)
    hidden: int = 96
    batch: int = 48
    scenes: int = 30_000
    birds: int = 64


_FLOCK = FlockRecipe(Schedule(steps=10_000, learning_rate=3e-3, weight_decay=0.03, validations=2))


RECIPES = {
    "general": _FLOCK,
    "small": replace(_FLOCK, schedule=replace(_FLOCK.schedule, steps=600), scenes=600),
    "sinkhorn": replace(_FLOCK, loss="sinkhorn"),
}


class FlockTask(Task):
    """Trains a network to give each bird's limit under the Cucker-Smale model."""

    model: FlockPredictor

    def __init__(self, recipe: FlockRecipe, start: FlockPredictor | None = None):
        self.recipe, self.schedule, self.batch = recipe, recipe.schedule, recipe.batch
        scenes = min(recipe.scenes, recipe.batch * self.schedule.steps)
        rough = {"tolerance": 3e-3, "patience": 3e3}
        self.flights = _converged(flights(scenes, recipe.birds, _TRAIN, **rough))
        self.validation = _converged(
            flights(max(12, 1 + scenes // 120), 3 * recipe.birds, _VALIDATION, **rough)
        )
        torch.manual_seed(self.schedule.seed)
        self.model = start or FlockPredictor(recipe.widths, recipe.hidden)
        sizes = extents(Measure(self.flights.birds), self.flights.limits)
        self.model.learnt = sizes.quantile(0.99, 0)

    def make_batch(self, draw: Draw) -> tuple[Atoms, Tensor]:
        """Return some scenes, mirrored half of the time, and their limits."""
        chosen = draw.rng.integers(len(self.flights.birds), size=self.batch)[draw.share]
        mirror = torch.tensor([1, draw.rng.choice([-1, 1])] * 2)
        birds = Measure(self.flights.birds[chosen] * mirror)
        return Atoms.of(birds), self.flights.limits[chosen] * mirror[:2]

    def losses(self, batch: tuple[Atoms, Tensor]) -> Tensor:
        """Return the error over how far the birds go, so that no scene outweighs the rest."""
        birds, limits = batch[0].measure, batch[1]
        predicted = self.model(birds)
        if self.recipe.loss == "sinkhorn":
            squared = sinkhorn_loss(predicted, predicted.with_points(limits), blur=0.1, radius=6)
        else:
            squared = (predicted.points - limits).square().sum(-1).mean(-1)
        return (squared + 1e-6).sqrt() / (extents(birds, limits)[:, 2] + 0.3)

    def validate(self) -> dict[str, float]:
        return {"validation_median_error": median_error(self.model, self.validation)}

    def identity(self) -> dict[str, Any]:
        return make_identity(self.recipe, self.model)


class FlockSpec(TaskSpec[FlockPredictor, FlockRecipe, None]):
    model = FlockPredictor
    takes = "nothing"
    recipes = RECIPES
    noun = "a flock predictor"
    evaluation_uses = ("points",)
    lab = LabOptions(
        "Flock predictor",
        data=("flocks",),
        score=LabScore("validation_median_error", "Validation error", is_fraction=True),
        picture="A flock’s end",
        settings={"data": "flocks", "block": "all-pairs"},
        shipped=True,
    )

    def apply_settings(self, recipe: FlockRecipe, settings: Settings) -> FlockRecipe:
        return override(recipe, widths=settings.widths(recipe.widths), birds=settings.points)

    def build_task(
        self, recipe: FlockRecipe, data: None, start: FlockPredictor | None, settings: Settings
    ) -> FlockTask:
        return FlockTask(recipe, start)

    def build_model(
        self, recipe: FlockRecipe, data: None, start: FlockPredictor | None
    ) -> FlockPredictor:
        return start or FlockPredictor(recipe.widths, recipe.hidden)

    def evaluate(self, model: FlockPredictor, data: None, options: EvaluationOptions) -> Scores:
        if options.points is not None and options.points < 8:
            raise InputError("a scene needs at least 8 birds")
        return evaluate_flock(model, options.points or 750)

    def format_scores(self, scores: Scores) -> str:
        cases = ", ".join(f"{error:.1%}" for error in scores["paper_errors"])
        return (
            f"{scores['birds']} birds: W2 error as a share of that of 'nothing moves'\n"
            f"the paper's cases    {cases}\n"
            f"unseen scenes        {scores['median_error']:.1%}, the median of {scores['count']}"
        )


def relative_error(model: FlockPredictor, birds: Measure, limit: Measure) -> float:
    """Return W2 from the prediction to the limit, over that of the baseline "nothing moves"."""
    unmoved = birds.with_points(birds.points[:, :2])
    return (wasserstein(model.eval().predict(birds), limit) / wasserstein(unmoved, limit)).item()


def median_error(model: FlockPredictor, scenes: Flights) -> float:
    """Return the median `relative_error` over the scenes."""
    pairs = zip(*scenes, strict=True)
    return statistics.median(relative_error(model, Measure(b), Measure(end)) for b, end in pairs)


def paper_errors(model: FlockPredictor, birds: int = 750) -> list[float]:
    """Return the `relative_error` on each of the paper's three cases."""
    rng = np.random.default_rng(_TEST)
    scenes = [paper_scene(velocity, birds, rng) for velocity in PAPER_VELOCITIES]
    return [relative_error(model, scene, CuckerSmale().limit(scene)) for scene in scenes]


def evaluate_flock(model: FlockPredictor, birds: int = 750, scenes: int = 100) -> Scores:
    """Return relative errors on the paper's three cases, and on the unseen scenes that flock."""
    unseen = _converged(flights(scenes, birds, _TEST))
    return {
        "birds": birds,
        "paper_errors": paper_errors(model, birds),
        "count": len(unseen.birds),
        "median_error": median_error(model, unseen),
    }


def _converged(scenes: Flights) -> Flights:
    settled = scenes.limits[:, 0, 0].isfinite()
    return Flights(scenes.birds[settled], scenes.limits[settled])
