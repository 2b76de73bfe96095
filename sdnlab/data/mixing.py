"""Mixing the clouds of a batch: each trades some of its atoms for a partner's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.measure import Measure

_SCATTERED = 0.3  # of the trades; the others are of one patch for another


class Mixed(NamedTuple):
    clouds: Measure
    partners: NDArray
    """Each cloud's partner, as a place in the batch."""
    foreign: NDArray
    """The share of each cloud's mass that is its partner's."""


def mixed(batch: Measure, chance: float, rng: np.random.Generator) -> Mixed:
    """With that `chance`, a cloud trades up to half of its atoms.

    They are scattered, as in PointCutMix (Zhang et al. 2022), or else a patch that moves rigidly
    to where the lost one was, as in RSMix (Lee et al. 2021).
    """
    x, w = batch.points.numpy(), batch.weights.numpy()
    count, n, _ = x.shape
    partners, rows = rng.permutation(count), np.arange(count)[:, None]
    scattered = rng.random((count, 1)) < _SCATTERED

    def ranked(x: NDArray, w: NDArray) -> tuple[NDArray, NDArray]:
        """The atoms in the order of their trading, with padding last."""
        luck = rng.random((count, n)) + (w == 0)
        distance = np.square(x - x[rows, luck.argmin(1)[:, None]]).sum(-1)
        order = np.where(w > 0, np.where(scattered, luck, distance), np.inf).argsort(1)
        return x[rows, order], w[rows, order]

    (own, own_mass), (other, other_mass) = ranked(x, w), ranked(x[partners], w[partners])
    other = other + np.where(scattered[..., None], 0, own[:, :1] - other[:, :1])
    part = rng.random((count, 1)) / 2 * (rng.random((count, 1)) < chance)
    traded = (np.arange(n) + 1 <= part * (w > 0).sum(1, keepdims=True)) & (other_mass > 0)
    mass = np.where(traded, other_mass, own_mass)
    clouds = Measure(np.where(traded[..., None], other, own), mass)
    return Mixed(clouds, partners, (mass * traded).sum(1) / mass.sum(1))
