"""Random drawings that are no digit, on which a classifier learns to be unsure."""

import numpy as np
import torch

from sdnlab.data.clouds import NO_CLASS, Clouds
from sdnlab.ink import Stroke, ink
from sdnlab.measure import Measure


def scribbles(count: int, seed: int) -> Clouds:
    """Draw tangles, crossing lines, zigzags, spirals and clumps of dust.

    A few are digits by chance.
    """
    rng = np.random.default_rng(seed)
    clouds = [_scribble(k % 6, rng).to(torch.float32) for k in range(count)]
    return Clouds.pack(clouds, np.full(count, NO_CLASS))


def _scribble(kind: int, rng: np.random.Generator) -> Measure:
    if kind == 0:
        centres = rng.random((rng.integers(1, 6), 2))
        dust = centres[rng.integers(len(centres), size=120)]
        return Measure(dust + rng.normal(0, rng.uniform(0.05, 0.3), dust.shape))
    if kind == 1:
        strokes = [_curve(rng, rng.integers(8, 20))]
    elif kind == 2:
        strokes = [_curve(rng, rng.integers(2, 4)) for _ in range(rng.integers(3, 7))]
    elif kind == 3:
        turns = rng.integers(5, 12)
        zigzag = np.stack([np.linspace(0, 1, turns), np.arange(turns) % 2], 1)
        strokes = [zigzag + rng.normal(0, 0.06, zigzag.shape)]
    elif kind == 4:
        angle = np.linspace(0, rng.uniform(2.2, 4) * 2 * np.pi, 100)
        strokes = [angle[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)]
    else:
        strokes = [rng.random((rng.integers(6, 14), 2))]
    turn = np.linalg.qr(rng.normal(size=(2, 2)))[0] * rng.choice([-1, 1], 2)
    skew = np.diag([1, rng.uniform(0.6, 1)]) @ turn
    return ink([stroke @ skew for stroke in strokes], rng.uniform(0.03, 0.16))


def _curve(rng: np.random.Generator, knots: int | np.integer) -> Stroke:
    from scipy.interpolate import make_interp_spline

    spline = make_interp_spline(np.arange(knots), rng.random((knots, 2)), k=min(3, knots - 1))
    return spline(np.linspace(0, knots - 1, 6 * knots))
