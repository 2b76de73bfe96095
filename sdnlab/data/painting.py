"""Scenes of birds from brush strokes, each of which is a flock."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.ink import Stroke


class Flock(NamedTuple):
    path: Stroke
    velocity: tuple[float, float]
    spread: float
    """The birds lie about the path with this standard deviation."""


def paint(flocks: Sequence[Flock], n: int, seed: int) -> tuple[NDArray, NDArray]:
    """Return `n` birds (x, y, vx, vy) and the flock of each, shared out by the strokes' areas.

    The first birds are a fair sample of all, and stay as they are when `n` grows.
    """
    from scipy.stats import qmc  # which takes half a second to import

    runs = [
        np.linalg.norm(np.diff(f.path, axis=0, prepend=f.path[:1]), axis=1).cumsum() for f in flocks
    ]
    areas = np.cumsum(
        [f.spread * (run[-1] + 2.5 * f.spread) for f, run in zip(flocks, runs, strict=True)]
    )
    evenly = qmc.Halton(2, scramble=False).random(n)
    members = np.searchsorted(areas / areas[-1], evenly[:, 0], side="right")
    noise = np.random.default_rng(seed).normal(size=(n, 2))
    birds = np.empty((n, 4))
    for k, (flock, run) in enumerate(zip(flocks, runs, strict=True)):
        own = members == k
        places = np.stack([np.interp(evenly[own, 1] * run[-1], run, c) for c in flock.path.T], 1)
        birds[own, :2], birds[own, 2:] = places + flock.spread * noise[own], flock.velocity
    return birds, members


def resized(birds: NDArray, n: int) -> tuple[NDArray, NDArray]:
    """Return `n` birds and the parent of each, adding new ones beside the old if need be."""
    parents = np.arange(n) % len(birds)
    rows, new = birds[parents], max(0, n - len(birds))
    rows[n - new :, :2] += np.random.default_rng(0).normal(0, 0.1, (new, 2))
    return rows, parents
