"""One training loop, a task for each kind of model, and the recipes of the shipped ones."""

from sdnlab.training.classify import ClassifyTask, Recipe
from sdnlab.training.flock import FlockRecipe, FlockTask
from sdnlab.training.loop import Schedule, Task, train
from sdnlab.training.recipes import FLOCK_RECIPES, RECIPES

__all__ = [
    "FLOCK_RECIPES",
    "RECIPES",
    "ClassifyTask",
    "FlockRecipe",
    "FlockTask",
    "Recipe",
    "Schedule",
    "Task",
    "train",
]
