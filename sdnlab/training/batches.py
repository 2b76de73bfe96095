"""What the tasks on sets of clouds share: the order and the size of batches."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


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
