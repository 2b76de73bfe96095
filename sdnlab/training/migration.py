"""Resuming the runs of earlier releases, whose defaults were not today's.

The command that began a run must resume it. So when a recipe changes, its earlier form goes into
`_EARLIER`, and a run whose stored settings are those of that form goes on with it.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sdnlab.errors import InputError
from sdnlab.models import (
    Architecture,
    Autoencoder,
    Classifier,
    LearntFlow,
    LearntMotion,
    Model,
    load,
    load_as,
)
from sdnlab.models.laws import Sizes
from sdnlab.training.encoding import Recipe
from sdnlab.training.plan import BuildArguments, Plan
from sdnlab.training.run import MODEL, STATE, stored_settings
from sdnlab.training.task import Schedule, Task, TaskRecipe, make_identity
from sdnlab.training.tasks.classifier import ClassifyTask
from sdnlab.training.tasks.classifier.recipes import PLAIN_SHAPES, RECIPES
from sdnlab.training.tasks.flow import FlowRecipe, FlowTask
from sdnlab.training.tasks.motion import MotionTask, mean_field
from sdnlab.training.tasks.motion.setup import without_extremes


def _like(name: str, steps: int, **changes: Any) -> Recipe:
    """Return today's recipe of that name, with another length and those changes."""
    recipe = RECIPES[name]
    return replace(recipe, schedule=replace(recipe.schedule, steps=steps), **changes)


_STRIDED = Architecture(
    widths=(32, 64, 96, 128, 128),
    radii=(0.25, 0.45, 0.7, 0.7, 0.9),
    features=512,
    power=4,
    head=(256,),
    dropout=0.2,
    strides=(2, 3),
)
_STRIDED_POINTS = (324,) * 6 + (384, 384, 432, 576)
_QUARTER_SIZE = replace(RECIPES["authors-digits"].architecture, features=256)

_EARLIER = {
    "shapes": [
        _like("shapes", 40_000, architecture=_STRIDED, batch=32, points=_STRIDED_POINTS),
        PLAIN_SHAPES,
    ],
    "paper-digits": [_like("paper-digits", 12_000)],
    "paper-shapes": [_like("paper-shapes", 9000)],
    "authors-digits": [_like("authors-digits", 24_000, architecture=_QUARTER_SIZE, batch=32)],
    "authors-shapes": [
        _like(
            "authors-shapes",
            36_000,
            architecture=_QUARTER_SIZE,
            batch=16,
            points=(96, 96, 96, 96, 96, 256),
        )
    ],
}
"""The earlier forms of each of a classifier's recipes."""

_FIXED_FLOW = FlowRecipe(Schedule(steps=400, validations=4), points=256, cuts=0)
"""A flow without growth or time. Its run keeps its layers, and goes on with today's loss."""

_WITHDRAWN: dict[str | None, str] = {"shapes-plain": "shapes"}
"""For each name that is no longer offered, the recipe that has it among its earlier forms."""


def migrate(task: Task, run: Path) -> None:
    """Change a task, in place, into the one that began the run in that folder.

    A task that no release would have made for those settings is left alone, and resuming it
    then says what differs.
    """
    for place, stored in stored_settings(run).items():
        if isinstance(task, MotionTask):
            _keep_mean_field(task, stored, place)
            _keep_sizes(task, stored)
        elif isinstance(task, FlowTask):
            _keep_fixed_energy(task, stored)
        elif (arguments := task.build_arguments) and (
            recipe := _recipe_that_began(stored, task, arguments)
        ):
            data, start = arguments.data, _model_to_start_from(place, arguments)
            if in_memory := isinstance(task, ClassifyTask) and is_from_first_release(stored):
                data = [source.in_memory() for source in data]
            if in_memory or recipe != arguments.recipe or start is not arguments.start:
                task.__dict__ = arguments.plan.build(recipe, data, start).__dict__
            return


def with_current_name(plan: Plan) -> Plan:
    """Return the plan that resumes a run which was begun with a withdrawn recipe."""
    return replace(plan, recipe=_WITHDRAWN.get(plan.recipe, plan.recipe))


def is_from_first_release(stored: dict[str, Any]) -> bool:
    """Tell whether a run on labelled clouds is from before there were folds.

    Such a run had all its clouds in memory, and its digest of the data is of those.
    """
    return bool(stored) and "folds" not in stored


def _recipe_that_began(
    stored: dict[str, Any], task: Task, arguments: BuildArguments
) -> TaskRecipe | None:
    """Return the form of the task's recipe that has the stored settings, or None if none has."""
    plan, recipe, data, start = arguments
    earlier: Sequence[TaskRecipe] = []
    if isinstance(task, ClassifyTask):
        earlier = _EARLIER.get(name := plan.recipe_name(data, start), [])
        if name == "committee" and not (plan.recipe or start):  # it was not always the default
            earlier = [plan.spec.sized_recipe("general", data)]

    def fits(form: TaskRecipe) -> bool:
        settings = json.loads(json.dumps(make_identity(form, task.model)))
        compared = (settings.keys() & stored.keys()) - {"steps", "data", "layers"}
        return all(settings[key] == stored[key] for key in compared)

    # A run may be lengthened, so its steps only decide between forms that are otherwise alike.
    fitting = list(filter(fits, [recipe, *map(plan.apply_settings, earlier)]))
    as_long = [form for form in fitting if form.schedule.steps == stored.get("steps")]
    return next(iter(as_long or fitting), None)


def _model_to_start_from(place: Path, arguments: BuildArguments) -> Model | None:
    """Return the run's own model if the shipped one that it began from has other layers today.

    Folds cannot take it, since it has trained on the clouds that they hold out.
    """
    if arguments.start is not None and not arguments.plan.folds and (place / STATE).exists():
        with suppress(InputError):  # resuming says what differs
            if _was_replaced_by(own := load(place / MODEL), arguments.start):
                return own
    return arguments.start


def _was_replaced_by(old: Model, new: Model) -> bool:
    """Tell whether two models have the layers of an earlier `shapes` or `vae`, and of today's."""
    if isinstance(old, Classifier) and isinstance(new, Classifier):
        was_shapes = any(old.architecture == form.architecture for form in _EARLIER["shapes"])
        return was_shapes and new.architecture == RECIPES["shapes"].architecture
    if isinstance(old, Autoencoder) and isinstance(new, Autoencoder) and new.decoding.chart:
        uncharted = replace(new.decoding, chart=0)
        return (old.architecture, old.decoding) == (new.architecture, uncharted)
    return False


def _keep_mean_field(task: MotionTask, stored: dict[str, Any], place: Path) -> None:
    """Go on with the mean-field law and its batch, if the run began with that law."""
    if not (arguments := task.build_arguments) or "local" in stored.get("layers", {"local"}):
        return
    plan, recipe, data, start = arguments
    if isinstance(start, LearntMotion) and start.local:  # the shipped law, which was replaced
        if not (place / MODEL).exists():
            return
        start = load_as(LearntMotion, place / MODEL)
    if (stored.get("learning_rate"), stored.get("batch")) != (
        task.schedule.learning_rate,
        task.batch,
    ):
        recipe = plan.apply_settings(mean_field.recipe_for(data))
    task.__dict__ = mean_field.MeanFieldTask(recipe, data, start).__dict__  # type: ignore[arg-type]
    task.__class__ = mean_field.MeanFieldTask


def _keep_sizes(task: MotionTask, stored: dict[str, Any]) -> None:
    """Go on with a stored law's sizes, if they differ only in not being rounded."""
    with suppress(ArithmeticError, KeyError, TypeError, ValueError):  # resuming says why not
        sizes, model = Sizes(**stored["layers"]["sizes"]), task.model
        if not model.local and sizes != model.sizes and without_extremes(sizes) == model.sizes:
            task.model = LearntMotion(
                model.recording, sizes, model.widths, bool(model.walls), False
            )


def _keep_fixed_energy(task: FlowTask, stored: dict[str, Any]) -> None:
    """Go on without growth or time, if the run is from before flows had them."""
    if "blur" in stored and task.build_arguments:
        plan, _, data, start = task.build_arguments
        if isinstance(start, LearntFlow):
            start.development = None  # which today's task has added
        task.__dict__ = plan.build(plan.apply_settings(_FIXED_FLOW), data, start).__dict__
