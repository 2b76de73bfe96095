"""Simulated scenes of birds in the plane, as rows (x, y, vx, vy), and where they end up."""

import io
import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.cache import cache_folder
from sdnlab.dynamics import CuckerSmale, NoFlockError
from sdnlab.dynamics.flock import velocities_last
from sdnlab.errors import InputError
from sdnlab.io import Reading
from sdnlab.io.writing import replace_file
from sdnlab.measure import Measure

PAPER_VELOCITIES = ((0.057, -0.081), (0.0081, -0.098), (0.086, -0.048))
"""These are the first flock's velocities in the three cases of Figures 4 and 5."""

_CACHE_FORMAT = 1


def birds_in(reading: Reading) -> Measure:
    """Return a file's rows as birds in 2-D or 3-D. Columns named like velocities are put last."""
    if reading.cloud.dimension not in (4, 6):
        raise InputError(
            f"its points have dimension {reading.cloud.dimension}, but birds need x, y, vx, vy"
        )
    return velocities_last(reading.cloud.named(reading.columns))


def paper_scene(velocity: tuple[float, float], n: int, rng: np.random.Generator) -> Measure:
    """Draw unit Gaussian flocks at (−4, 2) and (4, −2), with this velocity and its opposite."""
    side = np.where(np.arange(n) % 2, -1, 1)[:, None]
    return Measure(np.hstack([side * [-4, 2] + rng.normal(size=(n, 2)), side * np.array(velocity)]))


def random_scene(n: int, rng: np.random.Generator) -> Measure:
    """Draw one to four flocks of random place, spread, shape, size and heading.

    One scene in ten is the paper's, at a random angle.
    """
    if rng.random() < 0.1:
        angle = rng.uniform(-math.pi / 2 - 0.2, 0.2)
        return paper_scene((0.1 * math.cos(angle), 0.1 * math.sin(angle)), n, rng)
    count = rng.choice([1, 2, 3, 4], p=[0.08, 0.42, 0.3, 0.2])
    sizes = 1 + rng.multinomial(n - count, rng.dirichlet(np.full(count, 4)))
    centres = rng.uniform([-8, -5], [8, 5], (count, 2)) @ [1, 1j] * rng.uniform(0.4, 1.1)
    fastest, birds = rng.choice([0.14, 0.22], p=[0.65, 0.35]), []
    for size, centre in zip(sizes, centres, strict=True):
        offsets = _outline(size, rng) * np.exp(2j * np.pi * rng.random())
        inward = np.angle(centres.mean() - centre) + rng.normal(0, rng.choice([0.3, 0.8, 3]))
        velocity = np.full(size, rng.uniform(0.01, fastest) * np.exp(1j * inward))
        if count == 1 or rng.random() < 0.2:  # a lone flock that agrees already goes nowhere
            velocity += rng.uniform(0, 0.04) * (rng.normal(size=(size, 2)) @ [1, 1j])
            velocity += rng.normal(0, 0.01, 2) @ [1, 1j] * offsets
        birds.append(np.stack([centre + offsets, velocity], 1).view(np.float64))
    return Measure(np.concatenate(birds))


def _outline(n: int, rng: np.random.Generator) -> NDArray:
    """Draw complex positions about 0: a Gaussian, a disc, or a stroke that may curl to a ring."""
    spread, noise = rng.uniform(0.3, 1.8), rng.normal(size=(n, 2))
    match rng.integers(4):
        case 0:
            return spread * noise @ [1, 1j * rng.uniform(0.3, 1)]
        case 1:
            return 1.5 * spread * np.sqrt(rng.random(n)) * np.exp(2j * np.pi * rng.random(n))
    turn, length = rng.uniform(0.01, 2.5) ** 2, rng.uniform(0, 11)
    arc = length / turn * np.exp(1j * turn * rng.random(n))
    return arc - arc.mean() + rng.uniform(0.2, 0.7) * noise @ [1, 1j]


class Flights(NamedTuple):
    birds: Tensor
    """The birds' first states have shape `[scenes, n, 4]`."""
    limits: Tensor
    """The limits `[scenes, n, 2]` are by the figures' dynamics, and NaN where none exists."""


def flights(scenes: int, n: int, seed: int, **precision: float) -> Flights:
    """Return random scenes with their limits, simulated once and then cached.

    `precision` goes to `CuckerSmale.limit`.
    """
    from tqdm import tqdm

    name = "-".join(map(str, (_CACHE_FORMAT, scenes, n, seed, *precision.values())))
    cached = cache_folder("flocks") / f"{name}.npy"
    try:
        rows = np.load(cached)
    except (EOFError, OSError, ValueError):
        rows = np.full((scenes, n, 6), np.nan, np.float32)
        for k in tqdm(range(scenes), desc="simulating", unit="scene", disable=None, leave=False):
            scene = random_scene(n, np.random.default_rng([seed, k]))
            rows[k, :, :4] = scene.points
            with suppress(NoFlockError):
                rows[k, :, 4:] = CuckerSmale().limit(scene, **precision).points
        np.save(content := io.BytesIO(), rows)
        with suppress(InputError):  # a full disk only costs the next run the same time
            replace_file(cached, content.getvalue())
    return Flights(*torch.from_numpy(rows).split([4, 2], -1))
