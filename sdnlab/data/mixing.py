"""Mixing the clouds of a batch: each trades some of its atoms for a partner's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.measure import Measure

_SCATTERED = 0.3  # of the trades; the others are of one patch for another


class Mixed(NamedTuple):
    clouds: Measure
    partners: NDArray
    """This is each cloud's partner, as an index into the batch."""
    partner_share: NDArray
    """This is the share of each cloud's mass that is its partner's."""


def mixed(batch: Measure, chance: float, rng: np.random.Generator) -> Mixed:
    """Let each cloud, with that `chance`, trade up to half of its atoms for a partner's.

    They are scattered, as in PointCutMix (Zhang et al. 2022), or else a patch that moves rigidly
    to where the lost one was, as in RSMix (Lee et al. 2021). The other atoms keep their rows.
    """
    x, w = batch.points.numpy(), batch.weights.numpy()
    count, n, _ = x.shape
    partners, rows = rng.permutation(count), np.arange(count)[:, None]
    scattered = rng.random((count, 1)) < _SCATTERED

    def trading_order(x: NDArray, w: NDArray) -> NDArray:
        """Return the order in which each cloud's atoms are traded, with padding last."""
        luck = rng.random((count, n)) + (w == 0)
        distance = np.square(x - x[rows, luck.argmin(1)[:, None]]).sum(-1)
        return np.where(w > 0, np.where(scattered, luck, distance), np.inf).argsort(1)

    ours, theirs = trading_order(x, w), trading_order(x[partners], w[partners])
    other, other_mass = x[partners[:, None], theirs], w[partners[:, None], theirs]
    other = other + np.where(scattered[..., None], 0, x[rows, ours[:, :1]] - other[:, :1])
    part = rng.random((count, 1)) / 2 * (rng.random((count, 1)) < chance)
    traded = (np.arange(n) + 1 <= part * (w > 0).sum(1, keepdims=True)) & (other_mass > 0)
    places, x, w = (traded.nonzero()[0], ours[traded]), x.copy(), w.copy()
    x[places], w[places] = other[traded], other_mass[traded]
    return Mixed(Measure(x, w), partners, (other_mass * traded).sum(1) / w.sum(1))
