"""The Flock lab's presets, and its painted scenes as they stand in a link."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.builtin.flocks import PAPER_VELOCITIES
from sdnlab.data.painting import Flock
from sdnlab.lab.inputs import strokes

MAX_FLOCKS = 8
MAX_SPEED = 0.5
SPREADS = (0.3, 2.0)
UNIT = 32
"""The length that 1 stands for in encoded strokes."""

_ARROW_TIME = 28  # an arrow reaches where its flock would be after this long, if nothing steered it


def _pair(place: tuple[float, float], velocity: tuple[float, float]) -> list[Flock]:
    """Return a unit Gaussian, and its image through the origin."""
    vx, vy = velocity
    return [Flock(np.array([place]), (vx, vy), 1), Flock(-np.array([place]), (-vx, -vy), 1)]


PRESETS: dict[str, tuple[str, list[Flock]]] = {
    **{f"paper-{k}": (f"Paper {k}", _pair((-4, 2), v)) for k, v in enumerate(PAPER_VELOCITIES, 1)},
    "head-on": ("Head-on", _pair((-6, 0), (0.13, 0))),
    "near-miss": ("Near miss", _pair((-6, 2), (0.14, 0))),
    "never-flocks": ("Never flocks", _pair((-5, 3.5), (0.33, 0))),
}


def decode_aims(text: str) -> list[list[float]]:
    """Return each painted flock's vx, vy and spread, which the text joins by underscores."""
    rows = np.array([float(part) for part in text.split("_") if text]).reshape(-1, 3)
    sound = (abs(rows[:, :2]) <= MAX_SPEED).all() and (
        rows[:, 2] == rows[:, 2].clip(*SPREADS)
    ).all()
    if len(rows) > MAX_FLOCKS or not sound:
        raise ValueError("these are not flocks' aims")
    return rows.tolist()


def painted(paths: str, aims: str) -> list[Flock]:
    """Return the flocks of a link. One without an aim is at rest."""
    rows = decode_aims(aims) + [[0, 0, 1]] * MAX_FLOCKS
    pairs = zip(strokes.decode(paths)[:MAX_FLOCKS], rows, strict=False)
    return [Flock(UNIT * path, (vx, vy), spread) for path, (vx, vy, spread) in pairs]


def written(flocks: Sequence[Flock]) -> dict[str, str]:
    """Return the flocks as the parameters `flocks` and `aims`."""
    numbers = (round(float(n), 4) for flock in flocks for n in (*flock.velocity, flock.spread))
    paths = strokes.encode([flock.path / UNIT for flock in flocks])
    return {"flocks": paths, "aims": "_".join(f"{number:g}" for number in numbers)}


def tip(flock: Flock) -> NDArray:
    """Return the tip of a flock's arrow."""
    return flock.path.mean(0) + _ARROW_TIME * np.array(flock.velocity)


def aimed(flock: Flock, target: NDArray, fastest: float = MAX_SPEED) -> Flock:
    gap = target - flock.path.mean(0)
    return flock._replace(velocity=tuple(gap / max(_ARROW_TIME, np.hypot(*gap) / fastest)))
