"""A nearby measure with fewer atoms, for clouds too dense for a local block's pairs."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from sdnlab.measure import Measure
from sdnlab.sums import pieces

_SHIFT = 0.381966  # keeps the planes of a symmetric shape off the cell walls
_REACH = 1 << 30


def coarsen(
    cloud: Measure, atoms: int, scale: Callable[[Tensor], Tensor] = Tensor.clone
) -> Measure:
    """Merge the atoms in each cell of a grid into their centre of mass, leaving at most `atoms`.

    The grid is the finest that is coarse enough, in steps of 2^¼. Every point counts, and none
    moves farther than a cell's diagonal. `cloud` is single, and `scale` takes its rows, a piece
    at a time, to a radius near 1, where the result lies.
    """
    draws = np.random.default_rng(0).integers(1 << 62, size=cloud.dimension)
    mix = torch.as_tensor(2 * draws + 1, device=cloud.points.device)

    def located(level: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield the points, their weights and a 64-bit hash of each one's cell, in pieces."""
        for x, w in pieces(cloud.points, cloud.weights):
            x, w = scale(x[w > 0]), w[w > 0]
            place = (x.detach() * 2 ** (-level / 4) + _SHIFT).floor().clamp(-_REACH, _REACH)
            yield x, w, (place.long() * mix).sum(1)

    def cells(level: int, most: float) -> Tensor:
        """Return the hashes of the cells that hold mass.

        The search ends once there are too many.
        """
        found = mix[:0]
        for *_, keys in located(level):
            if len(found := torch.cat([found, keys]).unique()) > most:
                break
        return found

    fine, coarse = -64, 64
    while fine < coarse:
        middle = (fine + coarse) // 2
        fine, coarse = (
            (fine, middle) if len(cells(middle, atoms)) <= atoms else (middle + 1, coarse)
        )
    kept, dtype = cells(coarse, torch.inf), torch.float32 if mix.is_mps else torch.float64
    sums = kept.new_zeros(len(kept), cloud.dimension + 1, dtype=dtype)
    for x, w, keys in located(coarse):
        rows = torch.cat([x, torch.ones_like(x[:, :1])], 1).to(dtype) * w.unsqueeze(1)
        sums = sums.index_add(0, torch.searchsorted(kept, keys), rows)
    return Measure(sums[:, :-1] / sums[:, -1:], sums[:, -1]).to(cloud.points)
