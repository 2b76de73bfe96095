"""The task that gives each cloud a label."""

from sdnlab.training.tasks.classifier.recipes import RECIPES
from sdnlab.training.tasks.classifier.spec import ClassifierSpec
from sdnlab.training.tasks.classifier.task import ClassifyTask

__all__ = ["RECIPES", "ClassifierSpec", "ClassifyTask"]
