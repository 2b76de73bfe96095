"""ModelNet (Wu et al.): the official folders of OFF meshes, or points prepared from them."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset, hold_out

ARRAYS = {"points", "scale", "labels", "class_names", "split"}


def read_prepared(arrays: Mapping[str, NDArray]) -> Dataset:
    """`points` is `[N, n, 3]`. A twentieth of each class's training shapes validates."""
    points = arrays["points"].astype(np.float32) * np.float32(arrays["scale"])
    classes, rank = np.unique(arrays["class_names"], return_inverse=True)
    count, n, d = points.shape
    shapes = Clouds.uniform(points.reshape(-1, d), np.full(count, n), rank[arrays["labels"]])
    tested = arrays["split"] == "test"
    known = shapes.select(~tested)
    held = hold_out(known.labels, 0.05)
    return Dataset(
        "modelnet",
        tuple(classes.tolist()),
        known.select(~held),
        known.select(held),
        shapes.select(tested),
    )
