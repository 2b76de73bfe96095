"""The steps from one row of tracks to the next, and which of them are jumps."""

import math

import numpy as np
from numpy.typing import NDArray

_CACHED_ROWS = 2**13


def squared_steps(positions: NDArray, order: int = 1) -> NDArray:
    """Return the squared length of each step, or with order 2 that of each change of step."""
    found, ones = np.empty(max(len(positions) - order, 0)), np.ones(positions.shape[1])
    for start in range(0, len(found), _CACHED_ROWS):
        steps = np.diff(positions[start : start + _CACHED_ROWS + order], order, axis=0)
        np.matmul(np.square(steps, out=steps), ones, out=found[start : start + _CACHED_ROWS])
    return found


def stretches(positions: NDArray, frames: NDArray, individuals: NDArray) -> tuple[NDArray, int]:
    """Return each row's number of steps since its stretch began, and the number of jumps."""
    linked = (individuals[1:] == individuals[:-1]) & (np.diff(frames) == 1)
    linked[jumps := _jumps(positions, linked)] = False
    firsts = np.append(0, np.flatnonzero(~linked) + 1)
    behind = np.arange(len(frames))
    behind -= firsts.repeat(np.diff(firsts, append=len(frames)))
    return behind, len(jumps)


def _jumps(positions: NDArray, linked: NDArray) -> NDArray:
    """Return the indices of the steps far longer than usual, and unlike those on either side.

    Both the step and its changes must exceed 3 times the 90th percentile of the steps, and 8 times
    that of their changes. So a swap of identities between two that touch goes unseen.
    """
    none, both = np.empty(0, int), linked[1:] & linked[:-1]
    if not both.any():
        return none
    lengths = squared_steps(positions)
    sudden = 3 * _upper_decile(lengths[linked])
    if not len(long := np.flatnonzero(linked & (lengths > sudden**2))):
        return none
    lengths, changes = lengths[long], squared_steps(positions, 2)
    sudden = max(sudden, 8 * _upper_decile(changes[both]))
    changes[~both] = np.inf
    before = np.where(long > 0, changes.take(long - 1, mode="clip"), np.inf)
    after = np.where(long < len(changes), changes.take(long, mode="clip"), np.inf)
    return long[np.min([lengths, before, after], 0) > sudden**2] if sudden else none


def _upper_decile(squares: NDArray) -> float:
    """Return `np.quantile(np.sqrt(squares), 0.9)`, by one partition of the squares in place."""
    share, k = math.modf(0.9 * (len(squares) - 1))
    squares.partition(place := int(k))
    low, high = math.sqrt(squares[place]), math.sqrt(squares[place + (share > 0) :].min())
    return low + share * (high - low)
