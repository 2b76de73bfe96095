"""Averages over pairs of atoms, on plain tensors, without the n × n × channels tensor.

Each kernel has a torch path, which runs on any device and to any order of derivative. Most also
have compiled loops for the CPU, and some Triton code for CUDA; `backend` chooses among them.
"""

from sdnlab.kernels.alignment import Falloff, fly
from sdnlab.kernels.backend import use, warm_up
from sdnlab.kernels.chunked import chunked_mean
from sdnlab.kernels.dense import product, residual_norm
from sdnlab.kernels.local import Near, find_near, local_mean, pair_mean
from sdnlab.kernels.moments import relu_moment
from sdnlab.kernels.neighbours import Neighbours, find_neighbours
from sdnlab.kernels.radial import Term, radial_field
from sdnlab.kernels.sorted import sorted_mean

__all__ = [
    "Falloff",
    "Near",
    "Neighbours",
    "Term",
    "chunked_mean",
    "find_near",
    "find_neighbours",
    "fly",
    "local_mean",
    "pair_mean",
    "product",
    "radial_field",
    "relu_moment",
    "residual_norm",
    "sorted_mean",
    "use",
    "warm_up",
]
