"""Clouds into the Flow lab, and out of it."""

from dataclasses import replace
from typing import Any

import numpy as np

from sdnlab.io.writing import encode, table_csv
from sdnlab.lab.common.framing import with_mass
from sdnlab.lab.common.upload import Opened, Upload, described
from sdnlab.lab.flow.film import Moment
from sdnlab.lab.flow.learnt import Film
from sdnlab.measure import Measure
from sdnlab.perturb import subsample

_KEPT = 20_000  # points of a file
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")


def read(upload: Upload, points: int, options: dict[str, Any]) -> Opened:
    """Its value is the cloud, and whether its atoms stand for the squares around them."""
    reading = upload.read(**options)
    file = described(reading, min(reading.cloud.size, points), sampled=False)
    if (dimension := reading.cloud.dimension) != 2:
        return replace(file, problem=f"its points have dimension {dimension}, and the lab shows 2")
    cloud = with_mass(subsample(reading.cloud, _KEPT, np.random.default_rng(0)))
    return replace(
        file, value=(cloud, upload.name.lower().endswith(_IMAGES) or bool(reading.strokes))
    )


def as_csv(frame: Moment) -> bytes:
    columns = {"x": frame.left[:, 0], "y": frame.left[:, 1]}
    if frame.right is not None:
        columns |= {"right_x": frame.right[:, 0], "right_y": frame.right[:, 1]}
    return table_csv({**columns, "weight": frame.weights / frame.weights.sum()})


def learnt_csv(film: Film, index: int) -> bytes:
    """In the units and columns of the data that it learnt from."""
    cloud = film.model.scaling.undo(Measure(film.states[index]))
    return encode(cloud, ".csv", film.model.course.columns or None)
