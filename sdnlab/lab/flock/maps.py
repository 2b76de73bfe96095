"""A law of motion as two maps: what a neighbour does to one individual, by where it is."""

from typing import NamedTuple

import numpy as np

from sdnlab.lab.components.layers import Darts, Layer, Points
from sdnlab.lab.flock.replay import Replay
from sdnlab.lab.flock.settings import FlockSettings

_CELLS = 45
_SPACINGS = 5  # from the individual to a map's edge, unless the group is smaller


class Maps(NamedTuple):
    attraction: list[Layer]
    alignment: list[Layer]
    reach: float
    """From the middle to the edge, in the tracks' units."""


def maps(state: FlockSettings, found: Replay) -> Maps:
    """Return the maps for one who heads up the page. The sliders leave their scale alone."""
    law = found.law
    assert law
    reach = float(f"{law.recording.spacing * min(_SPACINGS, law.sizes.farthest):.1g}")
    x, y = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-1, 1, _CELLS)] * 2))
    where = reach * np.hypot(x, y), np.arctan2(x, y)
    learnt = law.kernel(*where)
    shown = law.kernel(*where, "cucker-smale") if state.law == "cucker-smale" else learnt
    inside, both = np.hypot(x, y) <= 1.01, []
    for usual, values, gain in zip(learnt, shown, (state.attraction, state.alignment), strict=True):
        shares = (gain * values / (usual.abs().quantile(0.98) + 1e-300)).numpy()[inside]
        cells = Points(
            np.column_stack([x, y])[inside],
            ("warm", "stage", "accent"),
            shades=1 + np.sign(shares) * np.sqrt(abs(shares).clip(max=1)),
            radius=1.2 / (_CELLS - 1),
            square=True,
        )
        both.append([cells, Darts([[0, 0, 0, 1]], "text")])
    return Maps(both[0], both[1], reach)
