"""What the tasks on sets of clouds share: the order of batches, and the scaling of a split."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds
from sdnlab.models import Scaling


def epoch_batch(count: int, batch: int, seed: int, step: int) -> NDArray:
    """The step's clouds: each epoch is a fresh shuffle, cut into whole batches."""
    epoch, place = divmod(step, count // batch)
    return _shuffle(count, seed, epoch)[place * batch :][:batch]


@lru_cache(maxsize=4)
def _shuffle(count: int, seed: int, epoch: int) -> NDArray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


def stage(values: Sequence[int], step: int, steps: int) -> int:
    """The value whose turn it is, when each has an equal stretch of the run."""
    return values[step * len(values) // steps]


def fitted_scaling(
    kind: Literal["cloud", "axes", "fixed"], clouds: Clouds, arcsinh: float | None
) -> Scaling:
    """For "fixed": zero mean and unit variance in each column, every cloud counting equally."""
    if kind != "fixed":
        return Scaling(kind, arcsinh=arcsinh)
    points = clouds.points.astype(np.float64)
    points = np.arcsinh(points / arcsinh) if arcsinh else points
    centre = np.average(points, 0, clouds.weights)
    spread = np.sqrt(np.average((points - centre) ** 2, 0, clouds.weights))
    spread[np.ptp(points, axis=0) == 0] = 1
    return Scaling("fixed", tuple(centre.tolist()), tuple(spread.tolist()), arcsinh)
