"""Measures that move: blocks run as recurrent networks (§2.3, §4.3)."""

from sdnlab.dynamics.descent import Descent
from sdnlab.dynamics.energy import Energy, Entropy, Potential
from sdnlab.dynamics.flock import CuckerSmale, NoFlockError
from sdnlab.dynamics.orderliness import order
from sdnlab.dynamics.pairs import Gaussian, Morse, Pairs, PowerLaw
from sdnlab.dynamics.recurrence import rollout, trajectory
from sdnlab.dynamics.targets import EnergyDistance, KernelDistance, Sinkhorn

__all__ = [
    "CuckerSmale",
    "Descent",
    "Energy",
    "EnergyDistance",
    "Entropy",
    "Gaussian",
    "KernelDistance",
    "Morse",
    "NoFlockError",
    "Pairs",
    "Potential",
    "PowerLaw",
    "Sinkhorn",
    "order",
    "rollout",
    "trajectory",
]
