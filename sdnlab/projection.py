"""A plane in which to look at points of many dimensions."""

import numpy as np
from numpy.typing import NDArray

_FITTED = 4000  # rows


def principal_plane(points: NDArray) -> tuple[NDArray, NDArray]:
    """Return the centre `[d]` and the axes `[d, 2]` of the first two principal components.

    Each axis points to where its largest entry is positive, so that a picture does not flip.
    """
    some = points[:: max(1, len(points) // _FITTED)].astype(np.float64)
    axes = np.linalg.svd(some - some.mean(0), full_matrices=False)[2][:2]
    axes = axes * np.sign(np.take_along_axis(axes, abs(axes).argmax(1)[:, None], 1))
    return some.mean(0), np.pad(axes, [(0, 2 - len(axes)), (0, 0)]).T
