"""Measures that move: blocks run as recurrent networks (§2.3, §4.3)."""

from sdnlab.dynamics.flock import CuckerSmale, NoFlockError
from sdnlab.dynamics.recurrence import rollout, trajectory

__all__ = ["CuckerSmale", "NoFlockError", "rollout", "trajectory"]
