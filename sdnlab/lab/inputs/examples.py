"""The bundled digits and shapes, and the server's own data set: loaded once, for all visitors."""

import os
from functools import cache

import numpy as np

from sdnlab.data import open_dataset
from sdnlab.data.builtin.mnist import bundled_digits
from sdnlab.data.builtin.shapes import build_shape
from sdnlab.data.clouds import Clouds
from sdnlab.errors import InputError

digits = cache(bundled_digits)
shape = cache(build_shape)


@cache
def local_shapes() -> tuple[Clouds, tuple[str, ...]] | None:
    """Return the 3-D data set that `sdnlab serve --data` named, in order of class; and its
    classes.
    """
    if not (path := os.environ.get("SDNLAB_DATA")):
        return None
    data = open_dataset(path)
    if data.train.dimension != 3:
        raise InputError(f"the lab browses 3-D shapes, but {path} is {data.train.dimension}-D")
    clouds = data.test or data.split("all")
    return clouds.select(np.argsort(clouds.labels, kind="stable")), data.classes
