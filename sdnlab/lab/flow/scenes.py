"""The clouds that the Flow lab starts from and aims at: presets, drawings and files."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from sdnlab.data.clouds import Clouds
from sdnlab.data.painting import Flock, paint
from sdnlab.lab.flow.settings import FlowSettings
from sdnlab.lab.inputs import examples, strokes
from sdnlab.lab.inputs.framing import fitted, framing, rounded
from sdnlab.lab.inputs.upload import DroppedFile, thinned
from sdnlab.measure import Measure
from sdnlab.perturb import parted

UNIT = 8
"""The length that 1 stands for in encoded strokes."""

REACH = 2.3
"""Half the stage's longer side."""

_TALL = ("distances", "blurs", "outlier")  # presets that are seen two abreast, and so run downwards
_SPREAD = 0.05  # of points about a stroke
_SOURCE_DIGIT, _TARGET_DIGIT = 1, 61  # a 2 and an 8
_SIZE = 3.1  # of a file or a digit on the stage, beside its fitted size


class FileCloud(NamedTuple):
    cloud: Measure
    rows: NDArray
    """Each atom's place among the file's."""
    ids: NDArray | None
    """None for a picture, whose atoms stand for the squares around them."""


def half(preset: str) -> tuple[float, float]:
    """Return half the width and height that the stage always shows."""
    return (1.4, REACH + 0.25) if preset in _TALL else (REACH, 1.6)


def home(preset: str, side: int) -> tuple[float, float]:
    """Return the centre of the source, on side −1, or of the target, on side 1."""
    return (0, -1.12 * side) if preset in _TALL else (1.12 * side, 0)


def source(state: FlowSettings) -> Measure | None:
    if state.file:
        return _file(state.file, home(state.preset, -1), state.points, state.seed)
    return _source(state.preset, state.source, state.points, state.seed)


def target(state: FlowSettings) -> Measure | None:
    if all(terms.match == "none" for terms in state.sides()):
        return None
    if state.target_file:
        return _file(state.target_file, home(state.preset, 1), state.points, state.seed)
    return _target(state.preset, state.target, state.points, state.seed)


@lru_cache(maxsize=16)
def _file(file: DroppedFile, centre: tuple[float, float], n: int, seed: int) -> Measure:
    cloud, _, ids = file.value
    if ids is None:
        return _filled(cloud, centre, n, seed)
    some, _ = chosen(fitted(cloud), n, seed)
    return parted(_cloud(_SIZE * some.points.numpy() + centre, some.weights.numpy()))


@lru_cache(maxsize=64)
def _source(preset: str, drawn: str | None, n: int, seed: int) -> Measure | None:
    if drawn is not None:
        return _drawn(drawn, n, seed)
    rng = np.random.default_rng(seed)
    if preset == "double-well":
        return _cloud(rng.normal([-1.3, 0.9], 0.2, (n, 2)))
    if preset == "outlier":
        return _cloud(rng.normal(home(preset, -1), 0.2, (n, 2)))
    if preset == "clusters":
        return _cloud(rng.uniform(-1, 1, (n, 2)) * [2, 1.35])
    if preset in ("ring", "disk"):
        return _cloud(rng.uniform(-1, 1, (n, 2)) * [1.5, 1.1])
    return _digit(_SOURCE_DIGIT, home(preset, -1), n, seed)


@lru_cache(maxsize=64)
def _target(preset: str, drawn: str | None, n: int, seed: int) -> Measure | None:
    if drawn is not None:
        return _drawn(drawn, n, seed + 1)
    if preset == "outlier":  # a ring about the source, and a tenth of the mass far away
        rng = np.random.default_rng(seed + 1)
        angles = np.linspace(0, 2 * np.pi, n - n // 10, endpoint=False)
        ring = 0.75 * np.column_stack([np.cos(angles), np.sin(angles)]) + home(preset, -1)
        return _cloud(rng.normal(np.vstack([ring, np.tile([0, -2.1], (n // 10, 1))]), 0.05))
    return _digit(_TARGET_DIGIT, home(preset, 1), n, seed + 1)


def chosen(cloud: Measure, n: int, seed: int) -> tuple[Measure, NDArray]:
    """Return the atoms of a file that flow, and their rows."""
    return thinned(cloud, n, np.random.default_rng(seed))


def unplaced(points: NDArray, cloud: Measure, centre: tuple[float, float]) -> NDArray:
    """Return points of the stage in the units of a cloud that was fitted about that centre."""
    middle, unit = framing(cloud)
    return rounded((points - np.array(centre)) * (unit / _SIZE) + middle.numpy(), unit, 6)


def _filled(cloud: Measure, centre: tuple[float, float], n: int, seed: int) -> Measure:
    """Return `n` points that fill a picture's squares, fitted to half of the stage."""
    rng, shown = np.random.default_rng(seed), fitted(cloud)
    clouds, first = Clouds.pack([shown], [0]), np.zeros(1, int)
    some = clouds.draw(first, n, rng)[0]
    points, order = some.points.numpy(), rng.permutation(np.flatnonzero(some.weights))
    if cloud.size > 1:
        pitch = cKDTree(shown.points).query(points[:50], [2])[0].min()
        points = points + rng.uniform(-pitch / 2, pitch / 2, points.shape)
    return parted(_cloud(_SIZE * points[order] + centre, some.weights.numpy()[order]))


def _digit(index: int, centre: tuple[float, float], n: int, seed: int) -> Measure:
    return _filled(examples.digits()[index], centre, n, seed)


def _drawn(text: str, n: int, seed: int) -> Measure | None:
    paths = [Flock(UNIT * path, (0, 0), _SPREAD) for path in strokes.decode(text)[-200:]]
    return _cloud(paint(paths, n, seed)[0][:, :2]) if paths else None


def _cloud(points: NDArray, weights: NDArray | None = None) -> Measure:
    return Measure(points.astype(np.float32), weights)
