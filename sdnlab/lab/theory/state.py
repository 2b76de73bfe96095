"""The Theory lab's parameters, experiment by experiment."""

from typing import Any

import numpy as np
import param
from numpy.typing import NDArray

from sdnlab.lab.common import strokes
from sdnlab.lab.common.state import State
from sdnlab.theory import blocks, robustness

BLURS = (0.01, 1.0)
NODES = (2, 24)
MAX_HANDLES = 12
"""Points in each cloud of the experiment on distance."""


def _dots(*places: tuple[float, float]) -> str:
    return strokes.encode([np.array([place]) for place in places])


def _place(default: float) -> Any:
    return param.Number(default, bounds=(-1, 1))


class TheoryState(State):
    unlinked = ("adding",)

    topic: param.Selector[str] = param.Selector(
        objects=["inside", "measures", "distance", "robustness", "universality"], label="Experiment"
    )
    drawing = strokes.Strokes(None, allow_None=True, doc="Shown in place of the example")

    block: param.Selector[str] = param.Selector(objects=[*blocks.KINDS, "trained"], label="Block")
    radius = param.Number(0.2, bounds=(0.05, 0.6), step=0.01, label="Radius")
    layer = param.Integer(
        1, bounds=(1, 4), step=1, label="Block no.", doc="Of the digit classifier"
    )
    at_x, at_y = _place(0.15), _place(0.2)

    shuffle = param.Boolean(False, label="Shuffle the rows")
    copies = param.Integer(
        1, bounds=(1, 5), step=1, label="Copies", doc="Of each point, sharing its mass"
    )
    resample = param.Integer(0, bounds=(0, 300), step=10, label="Resample", doc="Draws; 0 for none")
    mass = param.Number(1e-4, bounds=(1e-6, 0.1), label="Outlier", doc="Its share of the mass")
    outlier_x, outlier_y = _place(-0.7), _place(0.1)

    first = strokes.Strokes(
        _dots((-0.4, -0.1), (-0.2, 0.02), (0, -0.04), (-0.3, 0.33), (-0.25, -0.35))
    )
    second = strokes.Strokes(
        _dots((-0.16, -0.06), (0.04, 0.04), (0.4, -0.02), (0.2, 0.36), (0.3, -0.3))
    )
    adding: param.Selector[str] = param.Selector(objects=["first", "second"], label="New points")
    cost: param.Selector[str] = param.Selector(objects=["w2", "w1", "sinkhorn"], label="Plan")
    blur = param.Number(0.1, bounds=BLURS, label="Blur")

    network: param.Selector[str] = param.Selector(
        objects=list(robustness.NETWORKS), label="Network"
    )

    nodes = param.Integer(6, bounds=NODES, step=1, label="Grid", doc="Nodes along each side")
    rebuilt = param.Integer(0, bounds=(0, 600), step=20, label="From noise", doc="Points to draw")

    def handles(self, name: str) -> NDArray:
        """The points of the cloud `first` or `second`."""
        places = [stroke[0] for stroke in strokes.decode(getattr(self, name))]
        return np.reshape(places[:MAX_HANDLES], (-1, 2))
