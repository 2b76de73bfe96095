"""Which clouds are kept from training. That depends on the data alone, not on a run's seed."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError

HELD = 0.2
"""This share of a user's own clouds is held out for validation."""

_TRIES = 300


def hold_out(labels: NDArray, share: float, groups: NDArray | None = None) -> NDArray:
    """Return a mask of that share of each class, and of at least one where a class has several.

    With `groups`, each group is held whole or not at all, and the shares are as near as can be.
    """
    rng = np.random.default_rng(0)
    if groups is not None:
        return _whole_groups(labels, share, groups, rng)
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        held[members[: min(max(1, round(share * len(members))), len(members) - 1)]] = True
    return held


def _whole_groups(
    labels: NDArray, share: float, groups: NDArray, rng: np.random.Generator
) -> NDArray:
    """Hold out whole groups, by the best of many random orders, each cut at its best place."""
    names, member = np.unique(groups, return_inverse=True)
    shares = np.zeros((len(names), labels.max() + 1))
    np.add.at(shares, (member, labels), 1 / np.bincount(labels)[labels])
    best, chosen = np.inf, None
    for _ in range(_TRIES):
        order = rng.permutation(len(names))
        held = shares[order].cumsum(0)
        faults = np.square(held - share).sum(1) + (held == 0).sum(1)
        faults[(held > 1 - 1e-9).any(1)] = np.inf  # a class would be left out of training
        if faults.min() < best:
            best, chosen = faults.min(), order[: faults.argmin() + 1]
    if chosen is None:
        raise InputError("no group can be held out: each holds the whole of some class")
    return np.isin(member, chosen)
