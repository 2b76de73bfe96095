"""The compiled inner loops. Importing this package compiles them; only `backend` does so.

They are serial and release the GIL, because numba's own threading aborts the process when two
threads enter it. Indices are unsigned where they can be, which spares numba's wrap-around test.
"""

from sdnlab.kernels.loops.ascent import climb_tiles
from sdnlab.kernels.loops.birds import align_birds
from sdnlab.kernels.loops.firing import layer_gradients
from sdnlab.kernels.loops.gibbs import soft_minima, sweep_tiles
from sdnlab.kernels.loops.lanes import COLUMNS, WIDTH
from sdnlab.kernels.loops.norms import norm_gradients, normalise
from sdnlab.kernels.loops.pairs import dot_pairs, gather_pairs, scatter_pairs
from sdnlab.kernels.loops.powers import power_gradients, sum_powers
from sdnlab.kernels.loops.profiles import sum_profiles
from sdnlab.kernels.loops.search import cell_ranges, filter_pairs
from sdnlab.kernels.loops.sweeps import sweep_down, sweep_up, sweep_weights

__all__ = [
    "COLUMNS",
    "WIDTH",
    "align_birds",
    "cell_ranges",
    "climb_tiles",
    "dot_pairs",
    "filter_pairs",
    "gather_pairs",
    "layer_gradients",
    "norm_gradients",
    "normalise",
    "power_gradients",
    "scatter_pairs",
    "soft_minima",
    "sum_powers",
    "sum_profiles",
    "sweep_down",
    "sweep_tiles",
    "sweep_up",
    "sweep_weights",
]
