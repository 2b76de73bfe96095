"""One training loop, a task for each kind of model, and the recipes of the shipped ones."""

from sdnlab.training.loop import train
from sdnlab.training.plan import Plan

__all__ = ["Plan", "train"]
