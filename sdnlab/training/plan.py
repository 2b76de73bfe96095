"""A run as a person asks for it: a task, a recipe, and the few settings that they changed.

The command and the Train lab both make their task from a plan, so each can repeat the other's run.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
import torch

from sdnlab.data.clouds import Dataset
from sdnlab.data.snapshots import Snapshots
from sdnlab.errors import InputError, enough_memory
from sdnlab.models import (
    Architecture,
    Autoencoder,
    Classifier,
    FlockPredictor,
    LearntFlow,
    Model,
    Scaling,
)
from sdnlab.models.flow import Course
from sdnlab.training.classify import ClassifyTask
from sdnlab.training.flock import FlockTask
from sdnlab.training.flow import FlowTask
from sdnlab.training.recipes import RECIPES
from sdnlab.training.task import Task
from sdnlab.training.vae import VaeTask

MODELS: dict[str, type[Model]] = {
    "classifier": Classifier,
    "vae": Autoencoder,
    "flock": FlockPredictor,
    "flow": LearntFlow,
}
BLOCKS = ("local", "all-pairs", "pointwise")

_LAYERS = ("depth", "width", "block", "radius", "latent", "scaling", "arcsinh")
_UNUSED = {
    "classifier": ("latent",),
    "vae": (),
    "flock": ("block", "radius", "latent", "scaling", "arcsinh"),
    "flow": ("radius", "latent", "scaling"),
}
_SMALL = {"toy": "small", "mnist-sample": "small"}
_BY_KIND = {
    "classifier": {"mnist": "digits", "pen": "digits", "modelnet": "shapes", **_SMALL},
    "vae": {"mnist": "digits", **_SMALL},
}

Data = Sequence[Dataset] | Snapshots | None


@dataclass(frozen=True)
class Plan:
    """Each field is a flag of `sdnlab train`. None leaves a setting to the recipe."""

    task: str
    recipe: str | None = None
    depth: int | None = None
    width: int | None = None
    block: str | None = None
    radius: float | None = None
    latent: int | None = None
    scaling: Literal["cloud", "axes", "fixed"] | None = None
    arcsinh: float | None = None
    learning_rate: float | None = None
    rate_from: tuple[tuple[int, float], ...] = ()
    batch: int | None = None
    points: int | None = None
    steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.task not in MODELS:
            raise InputError(f"the tasks are {', '.join(MODELS)}, not {self.task!r}")
        if self.block not in (None, *BLOCKS):
            raise InputError(f"the kinds of block are {', '.join(BLOCKS)}, not {self.block!r}")
        for name in (
            "depth",
            "width",
            "radius",
            "latent",
            "learning_rate",
            "batch",
            "points",
            "steps",
        ):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be positive, not {value}")

    @enough_memory()
    def make(self, data: Dataset | Data = None, start: Any = None) -> Task:
        """`data` is one data set or several, or snapshots for a flow, or None for flocks."""
        data = [data] if isinstance(data, Dataset) else data
        wanted = {"flock": type(None), "flow": Snapshots}.get(self.task, Sequence)
        if not isinstance(data, wanted):
            raise InputError("a flow takes snapshots, a flock no data, and the others a data set")
        for name in self._given():
            if name in _UNUSED[self.task]:
                raise InputError(f"the {self.task} task has no setting --{name}")
            if name in _LAYERS and start is not None:
                raise InputError(f"--{name} is settled by the model to start from")
        recipe = self._recipe(data)
        if data is None:
            return FlockTask(recipe, start)
        if isinstance(data, Snapshots):
            return FlowTask(recipe, data, start)
        if self.task == "classifier":
            return ClassifyTask(recipe, data, start)
        if len(data) > 1:
            raise InputError("a VAE trains on one data set")
        return VaeTask(recipe, data[0], start)

    def blank(self, data: Data, start: Any = None) -> Model:
        """The layers that `make` would build, with no weights: to count and to draw."""
        recipe = self._recipe(data)
        with torch.device("meta"):
            if isinstance(start, Classifier) and isinstance(data, Sequence):
                return Classifier(data[0].classes, start.dimension, start.architecture, Scaling())
            if start is not None:
                return start
            if data is None:
                return FlockPredictor(recipe.widths, recipe.hidden)
            if isinstance(data, Snapshots):
                scaling = Scaling("fixed", (0.0,) * data.clouds[0].dimension)
                return LearntFlow(scaling, Course(data.times), recipe.widths, recipe.reaches)
            shape = data[0].train.dimension, recipe.architecture, Scaling()
            if self.task == "vae":
                return Autoencoder(*shape, recipe.decoding)
            return Classifier(data[0].classes, *shape)

    def arguments(self) -> list[str]:
        """The task and the flags that ask `sdnlab train` for this plan."""
        words = [self.task]
        for name in self._given():
            value, flag = getattr(self, name), "--" + name.replace("_", "-")
            for each in [f"{s}:{r}" for s, r in value] if name == "rate_from" else [value]:
                words += [flag, str(each)]
        return words

    def _given(self) -> list[str]:
        return [f.name for f in fields(self)[1:] if getattr(self, f.name) != f.default]

    def _recipe(self, data: Data) -> Any:
        known, sets = RECIPES[self.task], data if isinstance(data, Sequence) else ()
        name = self.recipe or (sets and _BY_KIND[self.task].get(sets[0].kind)) or "general"
        if (recipe := known.get(str(name))) is None:
            raise InputError(f"this task's recipes are {', '.join(known)}, not {self.recipe!r}")
        if sets and name == "general":
            recipe = _sized(recipe, sets[0])
        schedule = _changed(
            recipe.schedule,
            steps=self.steps,
            learning_rate=self.learning_rate,
            seed=self.seed,
            changes=tuple(sorted(dict(self.rate_from).items())),
        )
        recipe = _changed(recipe, schedule=schedule, batch=self.batch)
        if self.task == "flock":
            return _changed(recipe, widths=self._widths(recipe.widths), birds=self.points)
        if self.task == "flow":
            reaches = () if self.block == "pointwise" else None
            if self.block == "local":
                reaches = recipe.reaches[:2]
            widths = self._widths(recipe.widths)
            recipe = _changed(recipe, widths=widths, points=self.points, arcsinh=self.arcsinh)
            return _changed(recipe, reaches=reaches)
        if self.task == "vae":
            recipe = replace(recipe, decoding=_changed(recipe.decoding, latent=self.latent))
        return _changed(
            recipe,
            architecture=self._architecture(recipe.architecture),
            points=self.points and (self.points,),
            scaling=self.scaling,
            arcsinh=self.arcsinh,
        )

    def _widths(self, usual: tuple[int, ...]) -> tuple[int, ...]:
        if not (self.depth or self.width):
            return usual
        return (self.width or usual[-1],) * (self.depth or len(usual))

    def _architecture(self, usual: Architecture) -> Architecture:
        widths = self._widths(usual.widths)
        if usual.trunk == "paper" and len(widths) > 1:
            raise InputError("the paper's classifier has a depth of 1")
        block = self.block or ("local" if self.radius else None)
        if block is None:
            return replace(usual, widths=widths, radii=usual.radii[: len(widths)])
        if self.radius and block != "local":
            raise InputError("only local blocks have a --radius")
        radii = (self.radius or 0.5,) * len(widths) if block == "local" else ()
        trunk = "deep-sets" if block == "pointwise" else "blocks"
        return replace(usual, trunk=trunk, widths=widths, radii=radii)


def _changed(settings: Any, **changes: Any) -> Any:
    return replace(settings, **{name: new for name, new in changes.items() if new is not None})


def _sized(recipe: Any, data: Dataset) -> Any:
    """Large clouds get more points and a smaller batch, so that a rare part is seen in each."""
    if not hasattr(recipe, "reshift") or np.median(data.train.sizes) <= 2 * recipe.points[0]:
        return recipe
    return replace(recipe, points=(4 * recipe.points[0],), batch=recipe.batch // 2)
