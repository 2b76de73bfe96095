"""A cloud too large for memory, as random parts that are each a fair sample of it.

An atom then interacts with its own part only. That errs by about 1 / √size in each atom's result,
and by about 1 / size in their mean.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from sdnlab.devices import sent
from sdnlab.measure import Measure, has_values
from sdnlab.sums import release_pages

VALUES = 1 << 24
"""A cloud is taken whole while its widest tensor has this many values: atoms × channels.

A part has a quarter of them.
"""


class Part(NamedTuple):
    rows: Tensor
    cloud: Measure
    mass: Tensor


def most_atoms(channels: int) -> int:
    return max(8192, VALUES // max(channels, 128))


def exceeds(cloud: Measure, atoms: int) -> bool:
    return has_values(cloud.points) and cloud.size > atoms


def parts(cloud: Measure, most: int) -> Iterator[Part]:
    """Yield random parts of a single cloud, which is their mixture.

    A heavy atom is shared by all parts, and padding is in none.
    """
    atoms, weights, draws = most // 4, cloud.weights, torch.Generator().manual_seed(0)
    order = torch.randperm(cloud.size, generator=draws, dtype=torch.int32, device="cpu")
    order, heavy = order.to(weights.device), weights > 4 / atoms
    light = ~heavy if weights.requires_grad else ~heavy & (weights > 0)
    order, shared = order[light[order]], heavy.nonzero().squeeze(1)
    count = max(1, -(-len(order) // atoms))
    for k, own in enumerate(order.tensor_split(count)):
        rows, w = torch.cat([own, shared]), torch.cat([weights[own], weights[shared] / count])
        if k % 4 == 3:
            release_pages()
        mass = w.sum().clamp_min(1e-30)
        yield Part(rows, Measure._trusted(cloud.points[rows], w / mass, cloud.columns), mass)


def in_parts(move: Callable[[Measure], Tensor], cloud: Measure, atoms: int, width: int) -> Tensor:
    """Apply `move`, which gives `width` numbers an atom, to a cloud or a batch of any size."""
    if not exceeds(cloud, atoms):
        return move(cloud)
    if cloud.batched:
        return torch.stack([in_parts(move, cloud[k], atoms, width) for k in range(len(cloud))])
    result = cloud.points.new_zeros(cloud.size, width)
    for part in parts(cloud, atoms):
        result[part.rows] = sent(move(part.cloud), result)
    return result
