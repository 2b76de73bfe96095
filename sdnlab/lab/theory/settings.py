"""The Theory lab's parameters, experiment by experiment."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.lab.inputs import strokes
from sdnlab.lab.settings import Settings

BLURS = (0.01, 1.0)
NODES = (2, 24)
MAX_HANDLES = 12
"""Points in each cloud of the experiment on distance."""


class TheorySettings(Settings):
    def handles(self, name: str) -> NDArray:
        """Return the points of the cloud `first` or `second`."""
        places = [stroke[0] for stroke in strokes.decode(getattr(self, name))]
        return np.reshape(places[:MAX_HANDLES], (-1, 2))
