"""Stochastic Deep Networks: neural networks whose inputs and outputs are probability measures."""

from sdnlab import dynamics, nn
from sdnlab.errors import InputError, InputWarning
from sdnlab.io.opening import read
from sdnlab.io.writing import write
from sdnlab.measure import Measure
from sdnlab.models import load
from sdnlab.plotting import plot
from sdnlab.transport import sinkhorn, wasserstein

__all__ = [
    "InputError",
    "InputWarning",
    "Measure",
    "dynamics",
    "load",
    "nn",
    "plot",
    "read",
    "sinkhorn",
    "wasserstein",
    "write",
]
