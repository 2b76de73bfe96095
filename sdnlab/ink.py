"""Pen strokes to a measure: the one inking that the canvas, files and training all use."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.measure import Measure

BRUSH = 0.05
"""This is the default width of a stroke, as a share of the drawing's longer side.

MNIST's strokes are about 0.13 wide, but thin ink keeps small loops open, and is read better.
"""

BRUSH_RANGE = (0.02, 0.25)
"""The lab offers widths in this range, and the shipped classifier was trained on them."""

_CELLS = 18  # lattice steps along the longer side, which also matches MNIST
_CHUNK = 128  # segments measured at once

Stroke = NDArray[np.float64]
"""A stroke is an array `[m, 2]` of pen samples, in order."""


def ink(strokes: Sequence[Stroke], brush: float = BRUSH) -> Measure:
    """Return the lattice points under the brush, each weighted by how much of it is covered.

    Lattice and brush follow the drawing's own centre and size, and ink is laid along the lines
    between samples, once however often the pen passes. So position, size and speed do not matter.
    The result is in the strokes' units.
    """
    strokes = [stroke for stroke in strokes if len(stroke)]
    if not strokes:
        raise InputError("the drawing is empty")
    samples = np.concatenate(strokes)
    if samples.shape[1] != 2:
        raise InputError(f"a drawing needs 2 coordinates, x and y, but has {samples.shape[1]}")
    low, high = samples.min(0), samples.max(0)
    centre, step = (low + high) / 2, (high - low).max() / _CELLS
    if step == 0:
        return Measure(centre[None])

    reach = brush * _CELLS / 2 + 0.5  # in steps; coverage fades to zero over the last one
    ticks = [np.arange(-half, half + 1) for half in np.ceil((high - centre) / step + reach)]
    lattice = np.stack(np.meshgrid(*ticks), -1).reshape(-1, 2)
    coverage = np.minimum(reach - distance_to([(s - centre) / step for s in strokes], lattice), 1)
    inked = coverage > 0.01
    return Measure(centre + step * lattice[inked], coverage[inked])


def split_strokes(samples: NDArray[np.float64], stroke: NDArray) -> list[Stroke]:
    """Cut rows of pen samples wherever the stroke's number or name changes."""
    return np.split(samples, np.flatnonzero(stroke[1:] != stroke[:-1]) + 1)


def distance_to(strokes: Sequence[Stroke], points: NDArray) -> NDArray:
    """Return the distance from each of the points to the nearest place on any stroke."""
    starts = np.concatenate(strokes)
    steps = np.concatenate([np.diff(stroke, axis=0, append=stroke[-1:]) for stroke in strokes])
    squared = np.full(len(points), np.inf)
    for first in range(0, len(starts), _CHUNK):
        (x0, y0), (dx, dy) = starts[first : first + _CHUNK].T, steps[first : first + _CHUNK].T
        x, y = points[:, :1] - x0, points[:, 1:] - y0
        along = np.clip((x * dx + y * dy) / np.maximum(dx * dx + dy * dy, 1e-18), 0, 1)
        squared = np.minimum(squared, ((x - along * dx) ** 2 + (y - along * dy) ** 2).min(1))
    return np.sqrt(squared)
