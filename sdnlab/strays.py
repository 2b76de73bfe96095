"""Values so far from all the others that they should not set a scale."""

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.measure import Measure, centred, mean_radius
from sdnlab.sums import middle

_GAP = 20


def reach(distances: NDArray) -> float:
    """Return the largest of the distances from a centre, leaving out those of strays.

    A stray is 20 times as far as 99% are, or among the farthest tenth and beyond a twentyfold
    gap. Zeros do not count, so the few values of a sparse column are no strays.
    """
    rising = np.sort(distances[distances > 0])
    if not len(rising):
        return 0.0
    rising = rising[rising / _GAP <= rising[int(0.99 * (len(rising) - 1))]]
    tail = rising[int(0.9 * (len(rising) - 1)) :]
    gaps = np.flatnonzero(tail[1:] / _GAP > tail[:-1])
    return float(tail[gaps[0] if len(gaps) else -1])


def strays(cloud: Measure) -> NDArray[np.bool_]:
    """Return a mask of the atoms of a single cloud that lie far from all the others."""
    gaps = cloud.points.detach() - middle(cloud.points, cloud.weights)
    distances = gaps.abs().amax(1).where(cloud.weights > 0, 0).cpu().numpy()
    return distances > reach(distances)


def without_strays(cloud: Measure) -> Measure:
    if len(kept := np.flatnonzero(~strays(cloud))) == cloud.size:
        return cloud
    rows = torch.as_tensor(kept, device=cloud.points.device)
    return Measure(cloud.points[rows], cloud.weights[rows]).named(cloud.columns)


def bulk_radius(cloud: Measure) -> float:
    """Return the mean radius of a single cloud without its strays, or 1 if it has no size."""
    return mean_radius(centred(without_strays(cloud))).item() or 1.0
