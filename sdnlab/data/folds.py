"""Which fold each cloud is held out in."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds


def assign_folds(clouds: Clouds, count: int, seed: int) -> NDArray:
    """Return each cloud's fold, stratified by class or by the first target's rank.

    A group is never divided.
    """
    rng, strata = np.random.default_rng([seed, count]), clouds.labels - clouds.labels.min()
    if clouds.targets is not None:
        ranks = clouds.targets[:, 0].argsort().argsort()
        strata = ranks * max(1, min(10, len(clouds) // (2 * count))) // len(clouds)
    if not clouds.groups:
        return np.lexsort([rng.random(len(clouds)), strata]).argsort() % count
    names, member = np.unique(clouds.groups, return_inverse=True)
    shares = np.zeros((len(names), strata.max() + 1))
    np.add.at(shares, (member, strata), 1 / np.bincount(strata)[strata])
    held, places = np.zeros((count, shares.shape[1])), np.empty(len(names), int)
    for group in np.lexsort([rng.random(len(names)), -shares.sum(1).round(9)]):
        # The largest first, each to the fold that has least of its classes, and then least in all.
        places[group] = np.lexsort([held.sum(1), (held @ shares[group]).round(12)])[0]
        held[places[group]] += shares[group]
    return places[member]
