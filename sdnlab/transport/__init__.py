"""Distances between measures. The only importer of POT and geomloss, each at its first use."""

from sdnlab.transport.coupling import Coupling, Solution
from sdnlab.transport.divergence import sinkhorn, sinkhorn_loss
from sdnlab.transport.exact import (
    MAX_PAIRS,
    couple,
    interpolate,
    is_solving,
    matched_cost,
    wasserstein,
)
from sdnlab.transport.kernel import kernel_distance

__all__ = [
    "MAX_PAIRS",
    "Coupling",
    "Solution",
    "couple",
    "interpolate",
    "is_solving",
    "kernel_distance",
    "matched_cost",
    "sinkhorn",
    "sinkhorn_loss",
    "wasserstein",
]
