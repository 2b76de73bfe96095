"""What the tasks on sets of clouds share: the order, size and noise of batches."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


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


def lattice(batch: int, n: int, dimension: int, rng: np.random.Generator) -> Tensor:
    """Evenly spread draws from the unit cube, shifted at random for each cloud.

    Independent draws would leave clumps and gaps, which a decoder hedges against by blurring.
    """
    engine = torch.quasirandom.SobolEngine(dimension, True, int(rng.integers(1 << 31)))
    return (engine.draw(n) + torch.from_numpy(rng.random((batch, 1, dimension), np.float32))) % 1
