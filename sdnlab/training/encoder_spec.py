"""How a classifier and a regressor choose their recipe, and apply a user's settings to it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from sdnlab.data.clouds import Dataset
from sdnlab.models import stack
from sdnlab.models.encoder import Encoder, trunk_inputs
from sdnlab.training.encoding import Recipe
from sdnlab.training.settings import Settings, override
from sdnlab.training.spec import TaskSpec

E = TypeVar("E", bound=Encoder)

_LAYER_SETTINGS = ("block", "radius", "any_pose", "layers")
_FEW_CLOUDS = 1000  # up to which a committee is the default
_PAIRED_POINTS = 64  # drawn from a cloud by default, for a stack that visits their pairs


class EncoderSpec(TaskSpec[E, Recipe, Sequence[Dataset]]):
    """The spec of a task that has a "general" recipe and a "committee" one."""

    uses: tuple[str, ...] = (*_LAYER_SETTINGS, "scaling", "arcsinh", "no_augment", "folds")

    def default_recipe(self, settings: Settings, data: Sequence[Dataset], start: E | None) -> str:
        """Return "committee" for few clouds that are not shapes, unless a setting rules it out."""
        if start is not None:
            return "committee" if start.architecture.trunk == "committee" else "general"
        layers = settings.depth, settings.width, settings.block, settings.radius, settings.any_pose
        if any(layers) or settings.layers or settings.scaling not in (None, "fixed"):
            return "general"
        are_few = sum(len(each.train) for each in data) <= _FEW_CLOUDS
        are_spatial = data[0].train.dimension <= 3 or data[0].columns[:3] == ("x", "y", "z")
        return "committee" if are_few and not are_spatial else "general"

    def sized_recipe(self, name: str, data: Sequence[Dataset]) -> Recipe:
        """Give large clouds more points and a smaller batch, so that a rare part is seen in each.

        A committee also gets a longer run: a rare part moves its integrals little, and slowly.
        """
        recipe = self.recipes[name]
        if name not in ("general", "committee"):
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

    def apply_settings(self, recipe: Recipe, settings: Settings) -> Recipe:
        return override(
            settings.without_augmentations(recipe),
            architecture=settings.architecture(recipe.architecture),
            points=settings.points and (settings.points,),
            scaling=settings.scaling,
            arcsinh=settings.arcsinh,
        )

    def within_limits(
        self, recipe: Recipe, settings: Settings, data: Sequence[Dataset], start: E | None
    ) -> Recipe:
        """Return the recipe with as many points as its stack can take, or refuse the stack."""
        shape = start.architecture if start else recipe.architecture
        if not (blocks := stack.read(shape.layers)):
            return recipe
        dimension = start.dimension if start else data[0].train.dimension
        trace = partial(stack.trace, blocks, trunk_inputs(dimension, shape), space=shape.pose)
        if stack.builds_pairs(blocks) and not settings.points:
            recipe = replace(  # a validation visits the pairs of whole clouds
                recipe,
                points=tuple(min(n, _PAIRED_POINTS) for n in recipe.points),
                schedule=replace(recipe.schedule, validations=min(recipe.schedule.validations, 3)),
            )
        largest = max((each.train.most_atoms for each in data if len(each.train)), default=1)
        points = min(max(recipe.points), largest)
        batch = min(recipe.batch, sum(len(each.train) for each in data))
        stack.check_cost(trace(points), points)
        stack.check_batch(trace(points, training=True), points, batch, stack.BATCH_LIMITS)
        return recipe
