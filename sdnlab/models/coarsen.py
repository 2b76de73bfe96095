"""A nearby measure with fewer atoms, for clouds too dense for a local block's pairs."""

import torch
from torch import Tensor

from sdnlab.measure import Measure

_SHIFT = 0.381966  # keeps the planes of a symmetric shape off the cell walls
_REACH = 1 << 30


def coarsen(cloud: Measure, atoms: int) -> Measure:
    """Merge the atoms in each cell of a grid into their centre of mass, leaving at most `atoms`.

    The grid is the finest that is coarse enough, in steps of 2^¼. Every point counts, and none
    moves farther than a cell's diagonal. `cloud` is single, and scaled to a radius near 1.
    """
    live = cloud.weights > 0
    x, w = cloud.points[live], cloud.weights[live]

    def cells(level: int) -> tuple[Tensor, int]:
        # Ranks, axis by axis, so that no dimension or outlier overflows the key.
        key = torch.zeros_like(w, dtype=torch.int64)
        for column in (x.detach() * 2 ** (-level / 4) + _SHIFT).floor().T:
            key = key * (2 * _REACH + 1) + (column.clamp(-_REACH, _REACH).long() + _REACH)
            distinct, key = key.unique(return_inverse=True)
        return key, len(distinct)

    fine, coarse = -64, 64
    while fine < coarse:
        middle = (fine + coarse) // 2
        fine, coarse = (fine, middle) if cells(middle)[1] <= atoms else (middle + 1, coarse)
    row, count = cells(coarse)
    mass = w.new_zeros(count).index_add(0, row, w)
    points = x.new_zeros(count, cloud.dimension).index_add(0, row, w[:, None] * x) / mass[:, None]
    return Measure(points, mass)
