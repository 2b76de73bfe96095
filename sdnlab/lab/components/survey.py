"""What a stage works out from its layers: where to look, and why one cannot be drawn."""

from collections.abc import Sequence

import numpy as np

from sdnlab.lab.components import wire
from sdnlab.lab.components.layers import Layer
from sdnlab.lab.components.player import Frame


def missing_field(layers: Sequence[Layer], frame: Frame) -> str:
    """Return a sentence about the first name that the frame lacks, or nothing."""
    for layer in layers:
        for name in layer.names.values():
            if name not in vars(frame):
                return f"{type(layer).__name__} cannot be drawn: {frame.lack(name)}."
    return ""


def view_of(layers: Sequence[Layer], frame: Frame | None) -> tuple[float, ...]:
    """Return a view that holds all the layers. A 3-D cloud turns about the origin."""
    places = []
    for layer in layers:
        rows = getattr(layer, "points", getattr(layer, "paths", ()))
        rows = getattr(frame, rows, ()) if isinstance(rows, str) else rows
        for part in rows if isinstance(rows, Sequence) else [rows]:
            if not (array := wire.numbers(part)).size:
                continue
            array = array.reshape(-1, array.shape[-1])
            if array.shape[1] == 3:
                array = np.outer([-1, 1], [np.linalg.norm(array, axis=1).max()] * 2)
            places.append(array[np.isfinite(array).all(1), :2])
    if not len(every := np.concatenate([np.empty((0, 2)), *places])):
        return 0, 0, 1, 1
    half = 0.56 * np.ptp(every, axis=0)
    centre = (every.min(0) + every.max(0)) / 2
    return *centre.tolist(), *np.where(half > 0, half, half.max() or 1).tolist()
