"""The tasks, each listed once: its model, its data, its recipes, and how settings change those."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np

from sdnlab.data.clouds import Dataset
from sdnlab.data.snapshots import Snapshots
from sdnlab.data.tracks import Tracks
from sdnlab.errors import InputError
from sdnlab.models import (
    Autoencoder,
    Classifier,
    FlockPredictor,
    Generator,
    LearntFlow,
    LearntMotion,
    Model,
    Predictor,
    Regressor,
    Scaling,
)
from sdnlab.models.flow import Course
from sdnlab.models.laws import Sizes
from sdnlab.models.motion import Recording
from sdnlab.models.regressor import Units
from sdnlab.training import recipes
from sdnlab.training.classify import ClassifyTask
from sdnlab.training.flock import FlockTask
from sdnlab.training.flow import FlowTask
from sdnlab.training.gan import GanTask
from sdnlab.training.motion import MotionTask, starts_per_step
from sdnlab.training.predict import PredictTask
from sdnlab.training.regress import RegressTask
from sdnlab.training.settings import Settings, override
from sdnlab.training.sharpen import SharpenTask, SharpRecipe
from sdnlab.training.task import Task
from sdnlab.training.vae import VaeTask

_SMALL = {"toy": "small", "mnist-sample": "small"}
_FEW = 1000  # clouds, up to which a committee is the default
_FEW_PAIRS = 16  # below which a predictor's atoms do not interact
_SHAPE_PASSES, _FEWEST_STEPS = 300, 600  # bounds on a run of the shapes recipe

Takes = Literal["labels", "numbers", "pairs", "clouds", "snapshots", "tracks", "nothing"]


class Kind(ABC):
    """`data` is a sequence of data sets, snapshots, tracks or None, as it `takes`."""

    model: ClassVar[type[Model]]
    takes: ClassVar[Takes]
    recipes: ClassVar[dict[str, Any]]
    uses: ClassVar[tuple[str, ...]]
    """Its settings, beyond those of every task."""

    def usual(self, settings: Settings, data: Any, start: Any) -> str:
        """The name of the recipe that suits the data."""
        return "general"

    def sized(self, name: str, data: Any) -> Any:
        """That recipe, at a size that suits the data."""
        return self.recipes[name]

    @abstractmethod
    def tuned(self, recipe: Any, settings: Settings) -> Any:
        """With the layers and the points that were asked for."""

    @abstractmethod
    def task(self, recipe: Any, data: Any, start: Any, settings: Settings) -> Task: ...

    @abstractmethod
    def blank(self, recipe: Any, data: Any, start: Any) -> Model:
        """The layers that `task` would build."""


class _Encoding(Kind):
    uses: ClassVar[tuple[str, ...]] = ("block", "radius", "scaling", "arcsinh", "no_augment")
    by_data: ClassVar[dict[str, str]] = {}

    def usual(self, settings: Settings, data: Sequence[Dataset], start: Any) -> str:
        if "committee" not in self.recipes or data[0].kind in self.by_data:
            return self.by_data.get(data[0].kind, "general")
        if start is not None:
            return "committee" if start.architecture.trunk == "committee" else "general"
        shaped = settings.depth or settings.width or settings.block or settings.radius
        shaped = shaped or settings.any_pose
        few = sum(len(each.train) for each in data) <= _FEW
        spatial = data[0].train.dimension <= 3 or data[0].columns[:3] == ("x", "y", "z")
        plain = not (shaped or spatial) and settings.scaling in (None, "fixed")
        return "committee" if few and plain else "general"

    def sized(self, name: str, data: Sequence[Dataset]) -> Any:
        """Large clouds get more points and a smaller batch, so that a rare part is seen in each.

        A committee also gets a longer run: a rare part moves its integrals little, and slowly.
        """
        recipe = self.recipes[name]
        if name not in ("general", "committee") or not hasattr(recipe, "reshift"):
            return recipe
        if np.median(data[0].train.counts) <= 2 * recipe.points[0]:
            return recipe
        steps = recipe.schedule.steps * (4 if name == "committee" else 1)
        return replace(
            recipe,
            schedule=replace(recipe.schedule, steps=steps),
            points=(4 * recipe.points[0],),
            batch=recipe.batch // 2,
        )

    def tuned(self, recipe: Any, settings: Settings) -> Any:
        return override(
            settings.without_augmentations(recipe),
            architecture=settings.architecture(recipe.architecture),
            points=settings.points and (settings.points,),
            scaling=settings.scaling,
            arcsinh=settings.arcsinh,
        )


class _Classifier(_Encoding):
    model, takes, recipes = Classifier, "labels", recipes.CLASSIFIERS
    uses = (*_Encoding.uses, "folds", "any_pose")
    by_data: ClassVar = {"mnist": "digits", "pen": "digits", "modelnet": "shapes", **_SMALL}

    def sized(self, name: str, data: Sequence[Dataset]) -> Any:
        """Fewer shapes than ModelNet40's get a shorter run, of about as many passes over them."""
        recipe = super().sized(name, data)
        if name != "shapes":
            return recipe
        needed = _SHAPE_PASSES * sum(len(each.train) for each in data) // recipe.batch
        steps = int(np.clip(needed, _FEWEST_STEPS, recipe.schedule.steps))
        return replace(recipe, schedule=replace(recipe.schedule, steps=steps))

    def task(self, recipe: Any, data: Sequence[Dataset], start: Any, settings: Settings) -> Task:
        return ClassifyTask(recipe, data, start)

    def blank(self, recipe: Any, data: Sequence[Dataset], start: Any) -> Model:
        if start is not None:
            return Classifier(data[0].classes, start.dimension, start.architecture, Scaling())
        return Classifier(data[0].classes, data[0].train.dimension, recipe.architecture, Scaling())


class _Regressor(_Encoding):
    model, takes, recipes = Regressor, "numbers", recipes.REGRESSORS
    uses = (*_Encoding.uses, "folds", "size", "any_pose")

    def sized(self, name: str, data: Sequence[Dataset]) -> Any:
        """Many clouds get a longer run: 60 passes over them, within bounds."""
        recipe = super().sized(name, data)
        if name != "general":
            return recipe
        steps = np.clip(60 * len(data[0].train) // recipe.batch, recipe.schedule.steps, 20_000)
        return replace(recipe, schedule=replace(recipe.schedule, steps=int(steps)))

    def task(self, recipe: Any, data: Sequence[Dataset], start: Any, settings: Settings) -> Task:
        return RegressTask(recipe, _only(data, "a regressor"), start, settings.size)

    def blank(self, recipe: Any, data: Sequence[Dataset], start: Any) -> Model:
        shape = data[0].train.dimension, recipe.architecture, Scaling(), Units((), ())
        return start or Regressor(data[0].targets, *shape)


class _Predictor(Kind):
    model, takes, recipes = Predictor, "pairs", recipes.PREDICTORS
    uses = ("block", "arcsinh", "folds")

    def usual(self, settings: Settings, data: Sequence[Dataset], start: Any) -> str:
        return "few" if len(data[0].train) < _FEW_PAIRS else "general"

    def tuned(self, recipe: Any, settings: Settings) -> Any:
        if settings.block == "local":
            raise InputError("a predictor's blocks are all-pairs or pointwise")
        return override(
            recipe,
            widths=settings.widths(recipe.widths),
            interact=settings.block and settings.block == "all-pairs",
            points=settings.points,
            arcsinh=settings.arcsinh,
        )

    def task(self, recipe: Any, data: Sequence[Dataset], start: Any, settings: Settings) -> Task:
        return PredictTask(recipe, _only(data, "a predictor"), start)

    def blank(self, recipe: Any, data: Sequence[Dataset], start: Any) -> Model:
        layers = data[0].train.dimension, recipe.widths, recipe.interact
        return start or Predictor(*layers, Scaling("fixed"))


class _Vae(_Encoding):
    model, takes, recipes = Autoencoder, "clouds", recipes.VAES
    uses = (*_Encoding.uses, "latent")
    by_data: ClassVar = {"mnist": "digits", **_SMALL}

    def tuned(self, recipe: Any, settings: Settings) -> Any:
        decoding = override(recipe.decoding, latent=settings.latent)
        return replace(super().tuned(recipe, settings), decoding=decoding)

    def task(self, recipe: Any, data: Sequence[Dataset], start: Any, settings: Settings) -> Task:
        if isinstance(recipe, SharpRecipe):
            return SharpenTask(recipe, data, start)
        return VaeTask(recipe, _only(data, "a VAE"), start)

    def blank(self, recipe: Any, data: Sequence[Dataset], start: Any) -> Model:
        shape = data[0].train.dimension, recipe.architecture, Scaling()
        return start or Autoencoder(*shape, recipe.decoding)


class _Gan(_Encoding):
    """The settings of blocks are the critic's."""

    model, takes, recipes = Generator, "clouds", recipes.GANS
    by_data: ClassVar = {"mnist": "digits", **_SMALL}
    uses = ("block", "radius", "scaling", "arcsinh", "latent")

    def tuned(self, recipe: Any, settings: Settings) -> Any:
        return override(
            recipe,
            architecture=settings.architecture(recipe.architecture),
            decoding=override(recipe.decoding, latent=settings.latent),
            points=settings.points and (settings.points,),
            scaling=settings.scaling,
            arcsinh=settings.arcsinh,
        )

    def task(self, recipe: Any, data: Sequence[Dataset], start: Any, settings: Settings) -> Task:
        return GanTask(recipe, _only(data, "a GAN"), start)

    def blank(self, recipe: Any, data: Sequence[Dataset], start: Any) -> Model:
        return start or Generator(data[0].train.dimension, Scaling(), recipe.decoding)


class _Flock(Kind):
    model, takes, recipes, uses = FlockPredictor, "nothing", recipes.FLOCKS, ()

    def tuned(self, recipe: Any, settings: Settings) -> Any:
        return override(recipe, widths=settings.widths(recipe.widths), birds=settings.points)

    def task(self, recipe: Any, data: None, start: Any, settings: Settings) -> Task:
        return FlockTask(recipe, start)

    def blank(self, recipe: Any, data: None, start: Any) -> Model:
        return start or FlockPredictor(recipe.widths, recipe.hidden)


class _Flow(Kind):
    model, takes, recipes, uses = LearntFlow, "snapshots", recipes.FLOWS, ("block", "arcsinh")

    def tuned(self, recipe: Any, settings: Settings) -> Any:
        return override(
            recipe,
            widths=settings.widths(recipe.widths),
            reaches={"pointwise": (), "local": recipe.reaches[:2]}.get(settings.block or ""),
            points=settings.points,
            arcsinh=settings.arcsinh,
        )

    def task(self, recipe: Any, data: Snapshots, start: Any, settings: Settings) -> Task:
        return FlowTask(recipe, data, start)

    def blank(self, recipe: Any, data: Snapshots, start: Any) -> Model:
        scaling = Scaling("fixed", (0.0,) * data.clouds[0].dimension)
        return start or LearntFlow(scaling, Course(data.times), recipe.widths, recipe.reaches)


class _Motion(Kind):
    model, takes, recipes, uses = LearntMotion, "tracks", recipes.MOTIONS, ("horizon", "walls")

    def sized(self, name: str, data: Tracks) -> Any:
        return replace(self.recipes[name], batch=starts_per_step(data))

    def tuned(self, recipe: Any, settings: Settings) -> Any:
        if settings.points:
            raise InputError("a law of motion sees the whole group, and has no setting --points")
        widths = settings.widths(recipe.widths)
        return override(recipe, widths=widths, horizon=settings.horizon, walls=settings.walls)

    def task(self, recipe: Any, data: Tracks, start: Any, settings: Settings) -> Task:
        return MotionTask(recipe, data, start)

    def blank(self, recipe: Any, data: Tracks, start: Any) -> Model:
        recording = Recording((0.0,) * data.dimension)
        return start or LearntMotion(recording, Sizes(), recipe.widths, recipe.walls)


TASKS: dict[str, Kind] = {
    "classifier": _Classifier(),
    "regressor": _Regressor(),
    "predictor": _Predictor(),
    "vae": _Vae(),
    "gan": _Gan(),
    "flock": _Flock(),
    "flow": _Flow(),
    "motion": _Motion(),
}


def _only(data: Sequence[Dataset], model: str) -> Dataset:
    if len(data) > 1:
        raise InputError(f"{model} trains on one data set")
    return data[0]
