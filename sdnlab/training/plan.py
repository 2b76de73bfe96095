"""A run as a person asks for it: a task, a recipe, and the few settings that they changed.

The command and the Train lab both make their task from a plan, so each can repeat the other's run.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, NamedTuple

import torch

from sdnlab.data.clouds import Dataset
from sdnlab.data.own import with_shared_subjects
from sdnlab.data.pairs import as_pairs
from sdnlab.data.snapshots import Snapshots
from sdnlab.data.tracks import Tracks
from sdnlab.errors import InputError, enough_memory
from sdnlab.models import Model
from sdnlab.training.encoder_spec import EncoderSpec
from sdnlab.training.settings import Settings, override
from sdnlab.training.spec import TaskSpec
from sdnlab.training.supervised import Folds, SupervisedTask
from sdnlab.training.task import Task, TaskRecipe
from sdnlab.training.tasks import TASKS

_LAYER_SETTINGS = ("depth", "width", "block", "radius", "latent", "any_pose", "walls", "layers")
_FIXED_BY_START = (*_LAYER_SETTINGS, "scaling", "arcsinh", "size")

Data = Sequence[Dataset] | Snapshots | Tracks | None


class BuildArguments(NamedTuple):
    """A plan and the arguments with which its `build` made a task, and can make it again."""

    plan: "Plan"
    recipe: TaskRecipe
    data: Any
    start: Model | None


@dataclass(frozen=True)
class Plan(Settings):
    """A task's name and its settings, from which `make` builds the `Task`.

    Each field is a flag of `sdnlab train`. None leaves a setting to the recipe.
    """

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise InputError(f"the tasks are {', '.join(TASKS)}, not {self.task!r}")
        super().__post_init__()

    @property
    def spec(self) -> TaskSpec:
        return TASKS[self.task]

    @enough_memory()
    def make(self, data: Dataset | Data = None, start: Model | None = None) -> Task:
        """Return the task that trains on `data`, from the model `start` if one is given.

        `data` is one data set or several, snapshots for a flow, tracks, or None for flocks.
        """
        data = self._checked_data([data] if isinstance(data, Dataset) else data)
        task_specific = {name for spec in TASKS.values() for name in spec.uses}
        for name in self._changed_fields():
            if name in task_specific and name not in self.spec.uses:
                raise InputError(f"the {self.task} task has no setting {_flag(name)}")
            if name in _FIXED_BY_START and start is not None:
                raise InputError(f"{_flag(name)} is settled by the model to start from")
        if self.folds:
            data = _pooled(data)
        return self.build(self._recipe(data, start), data, start)

    def build(self, recipe: TaskRecipe, data: Any, start: Model | None) -> Task:
        """Return the task of a recipe with its settings applied, on data that `make` checked."""
        if self.folds:
            task = self._build_with_folds(recipe, data[0], start, self.folds)
        else:
            task = self.spec.build_task(recipe, data, start, self)
        task.build_arguments = BuildArguments(self, recipe, data, start)
        return task

    def recipe_name(self, data: Data, start: Model | None) -> str:
        """Return the name of the recipe that was asked for, or of the one that suits the data."""
        return self.recipe or self.spec.default_recipe(self, data, start)

    def apply_settings(self, recipe: TaskRecipe) -> TaskRecipe:
        """Return the recipe with the settings that this plan changes."""
        schedule = override(
            recipe.schedule,
            steps=self.steps,
            learning_rate=self.learning_rate,
            seed=self.seed,
            changes=tuple(sorted(dict(self.rate_from).items())),
        )
        return self.spec.apply_settings(override(recipe, schedule=schedule, batch=self.batch), self)

    def meta_model(self, data: Data, start: Model | None = None) -> Model:
        """Return the model that `make` would build, without weights, to count and to draw."""
        recipe = self._recipe(data := self._checked_data(data), start)
        with torch.device("meta"):
            return self.spec.build_model(recipe, data, start)

    def arguments(self) -> list[str]:
        """Return the task and the flags that ask `sdnlab train` for this plan."""
        words = [self.task]
        for name in self._changed_fields():
            value = ",".join(self.no_augment) if name == "no_augment" else getattr(self, name)
            changes = [f"{step}:{rate}" for step, rate in self.rate_from]
            for each in changes if name == "rate_from" else [str(value)]:
                words += [_flag(name)] if value is True else [_flag(name), each]
        return words

    def _changed_fields(self) -> list[str]:
        return [f.name for f in fields(self)[1:] if getattr(self, f.name) != f.default]

    def _checked_data(self, data: Any) -> Any:
        takes = self.spec.takes
        types: dict[str, Any] = {"nothing": type(None), "snapshots": Snapshots, "tracks": Tracks}
        if isinstance(data, str | PathLike):
            raise InputError("a plan takes data, not its path: see sdnlab.data.open_dataset")
        if not isinstance(data, types.get(takes, Sequence)):
            raise InputError(
                "a flow takes snapshots, a law of motion tracks, a flock no data, "
                "and the others a data set"
            )
        if self.any_pose == 3 and "any_pose" in self.spec.uses and data[0].train.dimension == 2:
            raise InputError("these clouds are 2-D: give --any-pose 2")
        if takes == "labels" and len(data) > 1:
            return with_shared_subjects(data)
        return [as_pairs(each) for each in data] if takes == "pairs" else data

    def _build_with_folds(
        self, recipe: TaskRecipe, everything: Dataset, start: Model | None, count: int
    ) -> Task:
        """Return the task on all of the data, with folds that train by the same recipe."""
        original = copy.deepcopy(start)

        def build(data: Dataset, start: Model | None) -> SupervisedTask:
            task = self.spec.build_task(recipe, [data], start, self)
            assert isinstance(task, SupervisedTask)
            return task

        task = build(everything, start)
        task.folds = Folds(
            everything, count, self.seed, lambda part: build(part, copy.deepcopy(original))
        )
        return task

    def _recipe(self, data: Any, start: Any) -> TaskRecipe:
        spec = self.spec
        if (name := self.recipe_name(data, start)) not in spec.recipes:
            raise InputError(f"this task's recipes are {', '.join(spec.recipes)}, not {name!r}")
        recipe: Any = self.apply_settings(spec.sized_recipe(name, data))
        if isinstance(spec, EncoderSpec):
            return spec.within_limits(recipe, self, data, start)
        return recipe


def _pooled(data: Sequence[Dataset]) -> list[Dataset]:
    if len(data) > 1:
        raise InputError("folds are made of one data set")
    return [data[0].pooled()]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
