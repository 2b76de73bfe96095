"""Whether cells are like those of the snapshots that a flow was learnt from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_MAIN = 3  # directions, in which a shift shows that the noise of many columns would hide
_LEAST = 0.1  # radii of the data, within which any cell is near


def unlike(cells: NDArray, time: float, examples: NDArray, times: Sequence[float]) -> NDArray:
    """Return which scaled cells lie farther from that time's examples than those from each other.

    Only where cells lie counts, and not how many, so a part of a snapshot is like it.
    """
    every = examples.reshape(-1, examples.shape[-1])
    if not np.ptp(every, axis=0).any():  # a flow that was built by hand has no examples
        return np.zeros(len(cells), bool)
    place = round(float(np.interp(time, times, np.arange(len(times)))), 3)
    before, after = (np.unique(examples[int(k(place))], axis=0) for k in (np.floor, np.ceil))
    main = np.linalg.svd(every - every.mean(0), full_matrices=False)[2][:_MAIN].T
    return _far(cells, before, after) | _far(cells @ main, before @ main, after @ main)


def _far(cells: NDArray, before: NDArray, after: NDArray) -> NDArray:
    """Between two snapshots, a cell may also be as far from both as they are from each other."""
    from scipy.spatial.distance import cdist

    known, across = np.unique(np.vstack([before, after]), axis=0), cdist(before, after)
    spacing = np.quantile(np.sort(cdist(known, known))[:, min(len(known) - 1, 1)], 0.95)
    way = max(np.median(across.min(0)), np.median(across.min(1)))
    return cdist(cells, known).min(1) > max(1.5 * spacing, _LEAST) + way / 2
