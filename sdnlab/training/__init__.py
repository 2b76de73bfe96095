"""One training loop, a task for each kind of model, and the recipes of the shipped ones."""

from sdnlab.training.classify import ClassifyTask, Recipe
from sdnlab.training.loop import Schedule, train
from sdnlab.training.recipes import RECIPES

__all__ = ["RECIPES", "ClassifyTask", "Recipe", "Schedule", "train"]
