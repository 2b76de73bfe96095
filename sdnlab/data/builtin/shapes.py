"""Example shapes built from boxes and surfaces of revolution, z up. None was trained on."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.folders import SURFACE_POINTS
from sdnlab.io import mesh
from sdnlab.measure import Measure

Quads = NDArray
"""Quadrilaterals are an array `[m, 4, 3]` of their corners."""
Range = tuple[float, float]


def build_shape(name: str) -> Measure:
    corners = np.concatenate(SHAPES[name]()).reshape(-1, 3)
    triangles = np.arange(len(corners)).reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return Measure(mesh.sample(corners, [triangles], SURFACE_POINTS, seed=0))


def _skin(rings: NDArray) -> Quads:
    """Return the surface between closed rings `[r, k, 3]`."""
    turned = np.roll(rings, 1, axis=1)
    return np.stack([rings[:-1], turned[:-1], turned[1:], rings[1:]], 2).reshape(-1, 4, 3)


def _slab(outline: Sequence[tuple[float, float]], z: Range) -> Quads:
    """Return the faces of a prism on a quadrilateral."""
    ends = np.array([[(*corner, height) for corner in outline] for height in z])
    return np.concatenate([_skin(ends), ends])


def _box(x: Range, y: Range, z: Range) -> Quads:
    return _slab([(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])], z)


def _lathe(*profile: tuple[float, float]) -> Quads:
    """Return the surface that a profile of (radius, height) sweeps about the z axis."""
    angle = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    rings = [[r * np.cos(angle), r * np.sin(angle), np.full(24, z)] for r, z in profile]
    return _skin(np.array(rings, float).transpose(0, 2, 1))


def _legs(x: float, y: float, side: float, height: float) -> list[Quads]:
    leg = _box((-side / 2, side / 2), (-side / 2, side / 2), (0, height))
    return [leg + np.array([*place, 0]) for place in product((-x, x), (-y, y))]


def _chair() -> list[Quads]:
    seat = _box((-0.23, 0.23), (-0.23, 0.23), (0.42, 0.46))
    posts = [_box((x, x + 0.04), (0.19, 0.23), (0.46, 0.95)) for x in (-0.23, 0.19)]
    slats = [_box((-0.19, 0.19), (0.2, 0.22), (z, z + 0.11)) for z in (0.62, 0.84)]
    return [seat, *posts, *slats, *_legs(0.21, 0.21, 0.04, 0.42)]


def _airplane() -> list[Quads]:
    hull = _lathe((0, -1), (0.06, -0.92), (0.1, -0.72), (0.1, 0.5), (0.02, 1))[..., [0, 2, 1]]
    engine = _lathe((0, -0.3), (0.05, -0.3), (0.05, -0.12), (0, -0.05))[..., [0, 2, 1]]
    right = [
        _slab([(0.08, -0.25), (0.95, 0.22), (0.95, 0.31), (0.08, 0.14)], (-0.04, -0.02)),
        _slab([(0.03, 0.74), (0.35, 0.94), (0.35, 1), (0.03, 0.93)], (0.02, 0.03)),
        engine + np.array([0.33, 0, -0.09]),
    ]
    fin = _slab([(0.05, 0.62), (0.38, 0.92), (0.38, 1.02), (0.05, 0.92)], (-0.006, 0.006))
    return [hull, fin[..., ::-1], *right, *(part * [-1, 1, 1] for part in right)]


def _table() -> list[Quads]:
    return [_box((-0.8, 0.8), (-0.45, 0.45), (0.71, 0.75)), *_legs(0.7, 0.37, 0.08, 0.71)]


def _lamp() -> list[Quads]:
    stand = _lathe((0, 0), (0.16, 0), (0.16, 0.03), (0.03, 0.06), (0.02, 0.62))
    return [stand, _lathe((0.28, 0.55), (0.14, 0.9))]


def _bottle() -> list[Quads]:
    return [_lathe((0, 0), (0.13, 0), (0.13, 0.58), (0.1, 0.66), (0.045, 0.74), (0.045, 1), (0, 1))]


def _sofa() -> list[Quads]:
    arms = [_box((x, x + 0.2), (-0.45, 0.45), (0, 0.6)) for x in (-1.1, 0.9)]
    seat, back = (
        _box((-0.9, 0.9), (-0.45, 0.22), (0.05, 0.4)),
        _box((-0.9, 0.9), (0.22, 0.45), (0, 0.8)),
    )
    return [seat, back, *arms]


def _stairs() -> list[Quads]:
    return [
        _box((-0.5, 0.5), (0.28 * k, 0.28 * k + 0.3), (0.2 * k, 0.2 * k + 0.2)) for k in range(8)
    ]


def _laptop() -> list[Quads]:
    lid = _slab([(0.01, 0.24), (0.012, 0.233), (0.235, 0.3), (0.233, 0.307)], (-0.17, 0.17))
    return [_box((-0.17, 0.17), (0, 0.24), (0, 0.015)), lid[..., ::-1]]


SHAPES: dict[str, Callable[[], list[Quads]]] = {
    "chair": _chair,
    "airplane": _airplane,
    "table": _table,
    "lamp": _lamp,
    "bottle": _bottle,
    "sofa": _sofa,
    "stairs": _stairs,
    "laptop": _laptop,
}
