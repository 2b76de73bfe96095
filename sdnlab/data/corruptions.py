"""The seven ways in which Ren et al. (2022) damage a 3-D shape, each at five levels.

At level l from 1 to 5, on 1,024 points in the unit ball:

- "scale" multiplies each axis by a factor between 1/s and s, with s = 1.5 + l/10.
- "jitter" adds Gaussian noise of deviation 0.01 l.
- "rotate" draws each Euler angle within ±6° l.
- "drop-global" drops (l + 1)/8 of the points, and "drop-local" 100 l of them in up to 7 patches.
- "add-global" adds 10 l points anywhere in the ball, and "add-local" 100 l in up to 7 clumps.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.measure import Measure

LEVELS = range(1, 6)

_POINTS = 1024  # in the protocol's shapes; for another number, those dropped or added scale with it

Rows = tuple[NDArray, NDArray]
"""Rows are points in the unit ball, and their weights."""


def corrupt(cloud: Measure, kind: str, level: int, rng: Generator) -> Measure:
    """Damage a 3-D cloud within the least ball about its mean, and keep its units."""
    if cloud.dimension != 3:
        raise InputError(f"corruptions are for 3-D shapes, not for dimension {cloud.dimension}")
    live = cloud.weights.cpu().numpy() > 0
    x, w = (each.cpu().double().numpy()[live] for each in (cloud.points, cloud.weights))
    radius = np.linalg.norm(x - (centre := w @ x), axis=1).max() or 1.0
    x, w = KINDS[kind]((x - centre) / radius, w, level, rng)
    return Measure(centre + radius * x, w).named(cloud.columns)


def turned(cloud: Measure, rng: Generator) -> Measure:
    """Rotate a cloud about its mean, by a uniformly random rotation."""
    from scipy.stats import special_ortho_group

    turn = cloud.points.new_tensor(special_ortho_group.rvs(cloud.dimension, random_state=rng))
    return cloud.moved((cloud.points - cloud.mean()) @ turn + cloud.mean())


def _scale(x: NDArray, w: NDArray, level: int, rng: Generator) -> Rows:
    most = 1.5 + level / 10
    x = x * rng.uniform(1 / most, most, 3)
    return x / (np.linalg.norm(x, axis=1).max() or 1), w


def _jitter(x: NDArray, w: NDArray, level: int, rng: Generator) -> Rows:
    return x + rng.normal(0, 0.01 * level, x.shape), w


def _rotate(x: NDArray, w: NDArray, level: int, rng: Generator) -> Rows:
    from scipy.spatial.transform import Rotation

    return Rotation.from_euler("xyz", rng.uniform(-6, 6, 3) * level, degrees=True).apply(x), w


def _drop_global(x: NDArray, w: NDArray, level: int, rng: Generator) -> Rows:
    kept = rng.permutation(len(x))[: max(1, len(x) * (7 - level) // 8)]
    return x[kept], w[kept]


def _drop_local(x: NDArray, w: NDArray, level: int, rng: Generator) -> Rows:
    for size in _patches(x, level, rng):
        kept = np.linalg.norm(x - rng.choice(x), axis=1).argsort()[size:]
        x, w = x[kept], w[kept]
    return x, w


def _add_global(x: NDArray, w: NDArray, level: int, rng: Generator) -> Rows:
    new = rng.normal(size=(10 * level * len(x) // _POINTS, 3))
    new *= rng.random((len(new), 1)) ** (1 / 3) / np.linalg.norm(new, axis=1, keepdims=True)
    return _with(x, w, new)


def _add_local(x: NDArray, w: NDArray, level: int, rng: Generator) -> Rows:
    sizes = _patches(x, level, rng)
    new = np.vstack([rng.normal(rng.choice(x), rng.uniform(0.075, 0.125), (n, 3)) for n in sizes])
    return _with(x, w, new / np.square(new).sum(1, keepdims=True).clip(1))  # back into the ball


def _patches(x: NDArray, level: int, rng: Generator) -> NDArray:
    count = rng.integers(1, 8)
    return rng.multinomial(100 * level * len(x) // _POINTS, np.full(count, 1 / count))


def _with(x: NDArray, w: NDArray, new: NDArray) -> Rows:
    return np.vstack([x, new]), np.r_[w, np.full(len(new), w.mean())]


KINDS: dict[str, Callable[[NDArray, NDArray, int, Generator], Rows]] = {
    "scale": _scale,
    "jitter": _jitter,
    "rotate": _rotate,
    "drop-global": _drop_global,
    "drop-local": _drop_local,
    "add-global": _add_global,
    "add-local": _add_local,
}
