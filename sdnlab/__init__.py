"""Stochastic Deep Networks: neural networks whose inputs and outputs are probability measures."""

from sdnlab.errors import InputError
from sdnlab.measure import Measure

__all__ = ["InputError", "Measure"]
