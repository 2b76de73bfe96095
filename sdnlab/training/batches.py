"""What the tasks on sets of clouds share: the order, size and noise of batches."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import pad

from sdnlab.data.clouds import Clouds
from sdnlab.measure import Measure
from sdnlab.models.encoder import Encoder
from sdnlab.training.task import Draw


class Atoms(NamedTuple):
    """A batch of clouds as two plain tensors, which can go to another process or into a graph."""

    points: Tensor
    weights: Tensor

    @classmethod
    def of(cls, batch: Measure, size: int = 0) -> Self:
        """Take a batch's atoms, and pad them to `size` with copies of the last at weight zero."""
        if size <= batch.size:
            return cls(batch.points, batch.weights)
        copies = batch.points[:, -1:].expand(-1, size - batch.size, -1)
        return cls(torch.cat([batch.points, copies], 1), pad(batch.weights, (0, copies.shape[1])))

    @property
    def measure(self) -> Measure:
        return Measure._trusted(self.points, self.weights)


def scoring_batches(
    model: nn.Module, clouds: Clouds, n: int | None = None
) -> Iterator[tuple[NDArray, Measure]]:
    """Return `clouds.batches`, of a size that fits a CPU's cache, or that keeps a card busy."""
    return clouds.batches(n, 1 << 13 if next(model.parameters()).is_cpu else 1 << 16)


def takes_whole_samples(model: Encoder, clouds: Clouds, n: int) -> bool:
    """Tell whether the model takes samples of `n` atoms without merging or splitting them."""
    return min(n, clouds.most_atoms) <= model.most_atoms


def padded_size(clouds: Clouds, n: int, draw: Draw) -> int:
    """Return the most atoms that a sample of `n` from these clouds has, or 0 for no padding."""
    return min(n, clouds.most_atoms) if draw.pad else 0


def epoch_batch(count: int, batch: int, seed: int, step: int) -> NDArray:
    """Return the indices of a step's clouds. Each epoch is a shuffle, cut into whole batches."""
    epoch, place = divmod(step, count // batch)
    return _shuffle(count, seed, epoch)[place * batch :][:batch]


@lru_cache(maxsize=4)
def _shuffle(count: int, seed: int, epoch: int) -> NDArray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


def value_at_step(values: Sequence[int], step: int, steps: int) -> int:
    """Return the value that holds at a step, when each has an equal stretch of the run."""
    return values[step * len(values) // steps]


def sobol_noise(batch: int, n: int, dimension: int, rng: np.random.Generator) -> Tensor:
    """Return evenly spread draws from the unit cube, shifted at random for each cloud.

    Independent draws would leave clumps and gaps, which a decoder hedges against by blurring.
    """
    engine = torch.quasirandom.SobolEngine(dimension, True, int(rng.integers(1 << 31)))
    return (engine.draw(n) + torch.from_numpy(rng.random((batch, 1, dimension), np.float32))) % 1
