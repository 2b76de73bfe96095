"""The training loop, the plan that sets up a run, and in `tasks` a module for each task."""

from sdnlab.training.loop import train
from sdnlab.training.plan import Plan

__all__ = ["Plan", "train"]
