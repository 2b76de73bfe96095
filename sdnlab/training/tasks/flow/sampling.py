"""Even samples of a snapshot, which keep each cluster's share of the mass."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.measure import Measure

_PROBES = 200  # rows whose nearest neighbours give the spacing


class Strata:
    """A scaled snapshot, in the order of a k-d tree, so that neighbouring rows lie together."""

    def __init__(self, cloud: Measure):
        from scipy.spatial import KDTree

        x, w = cloud.points.numpy(), cloud.weights.double().numpy()
        order = KDTree(x, 1, balanced_tree=False).indices
        self._points, self._edges = x[order], w[order].cumsum()
        self.count = float(w.sum() ** 2 / np.square(w).sum())
        """This is the number of equal rows that would be as good a sample."""
        self.spacing = _spacing(x)
        """This is the median step from a row to the nearest other one, shared among the columns."""

    def draw(self, n: int, rng: np.random.Generator) -> NDArray:
        """Return one row from each of `n` stretches of equal mass."""
        places = (np.arange(n) + rng.random(n)) / n * self._edges[-1]
        return self._points[self._edges.searchsorted(places).clip(max=len(self._edges) - 1)]


def _spacing(x: NDArray) -> NDArray:
    from scipy.spatial import KDTree

    if len(x := np.unique(x, axis=0)) < 2:
        return np.zeros(x.shape[1])
    probes = x[:: -(-len(x) // _PROBES)]
    lengths, rows = KDTree(x).query(probes, [2])
    squares = np.square(probes - x[rows[:, 0]], dtype=float).mean(0)
    return np.median(lengths) * np.sqrt(squares / squares.sum())


def with_mass_of(cloud: Measure, kept: NDArray, held: NDArray) -> NDArray:
    """Return the weights of the `kept` rows, once each `held` one has given its own to the nearest.

    Otherwise a split would change the clusters' shares, and a flow would take that for growth.
    """
    from scipy.spatial import KDTree

    x, w, held = cloud.points.numpy(), cloud.weights.numpy(), np.setdiff1d(held, kept)
    return w[kept] + np.bincount(KDTree(x[kept]).query(x[held])[1], w[held], len(kept))
