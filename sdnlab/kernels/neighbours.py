"""Pairs of atoms within a radius, found on a grid of cells, with each neighbour's share."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sdnlab.errors import InputError
from sdnlab.kernels import backend, memory
from sdnlab.measure import has_values

MASS_FLOOR = 1e-9
"""The local mass that is divided by is at least this, so a lone atom fades with its weight."""

MAX_CANDIDATES = 1 << 30
"""The search is refused beyond this many pairs in adjacent cells, which would take over 4 GB."""

_FEW = 16  # up to this many atoms, listing every pair is quicker than a search
_ONE_RANGE = 1024  # up to this many, the loops pass over far atoms sooner than skip them
_KEY_BITS = 42  # for a cell's place; the cloud's number in the batch goes above


class Neighbours(NamedTuple):
    """Pairs (i, j), grouped by i, with atoms numbered through the whole batch."""

    atom: Tensor
    neighbour: Tensor
    share: Tensor
    """A share is w_j k_ij / Σ_j w_j k_ij, with k_ij = max(0, 1 − |p_i − p_j|² / radius²)."""
    size: int
    """Each cloud has this many atoms. Each cloud's pairs come before the next one's."""


def find_neighbours(points: Tensor, weights: Tensor, radius: float) -> Neighbours:
    """List the pairs within the radius, in time that follows their number.

    `points` `[B, n, d]` must be centred, and `weights` are `[B, n]`.
    """
    batch, n, _ = points.shape
    p, w = (points / radius).flatten(0, 1), weights.flatten()
    if n <= _FEW or not has_values(points):
        index = torch.arange(batch * n, device=p.device, dtype=torch.int32).view(batch, n, 1)
        atom, neighbour = (side.flatten() for side in torch.broadcast_tensors(index, index.mT))
        return Neighbours(atom, neighbour, _shares(p, w, atom, neighbour), n)

    keys, steps = cell_keys(p.detach().unflatten(0, (batch, n)))
    clouds = torch.arange(batch, device=p.device).unsqueeze(1)
    keys, order = keys.add(clouds, alpha=1 << _KEY_BITS).flatten().sort(stable=True)
    # Padding is no one's neighbour, unless the gradient of its weight is wanted.
    differentiate = torch.is_grad_enabled() and (p.requires_grad or w.requires_grad)
    skip_padding = not (differentiate and w.requires_grad)
    if backend.compiled(batch * n * 64, p, w):
        atom, neighbour, share = _search_compiled(p, w, keys, order, steps, skip_padding, n)
        if not differentiate:
            return Neighbours(atom, neighbour, share, n)
    else:
        atom, neighbour = _search(p.detach(), w, keys, order, steps, skip_padding)
    return Neighbours(atom, neighbour, _shares(p, w, atom, neighbour), n)


def _shares(p: Tensor, w: Tensor, atom: Tensor, neighbour: Tensor) -> Tensor:
    gap = p.index_select(0, atom) - p.index_select(0, neighbour)
    mass = w.index_select(0, neighbour) * (1 - gap.square().sum(-1)).relu()
    total = torch.zeros_like(w).index_add(0, atom.long(), mass).clamp_min(MASS_FLOOR)
    return mass / total.index_select(0, atom)


def cell_keys(p: Tensor) -> tuple[Tensor, Tensor]:
    """Return each atom's cell as one integer, and the rising steps to each adjacent row of 3.

    Cells have side 1 in the first three coordinates. Far outliers share the outermost ones.
    """
    axes = min(p.shape[-1], 3)
    bits = _KEY_BITS // axes
    half = 1 << min(bits - 2, 22)
    cells = p[..., :axes].clamp(-half, half).floor().long() + 2 * half
    keys, steps = cells[..., 0], cells.new_zeros(1)
    for axis in range(1, axes):  # made on the device: a copy to it would wait for its queue
        unit = 1 << (bits * axis)
        keys = keys.add(cells[..., axis], alpha=unit)
        steps = torch.cat([steps - unit, steps, steps + unit])
    return keys, steps


def _search(
    p: Tensor, w: Tensor, keys: Tensor, order: Tensor, steps: Tensor, skip_padding: bool
) -> tuple[Tensor, Tensor]:
    middle = keys.unsqueeze(1) + steps
    first = torch.searchsorted(keys, middle - 1)
    count = torch.searchsorted(keys, middle + 2) - first
    candidates = _refuse_too_many(int(count.sum()))
    pieces = 1 + candidates * p.shape[1] // backend.CHUNK
    atoms, neighbours = [], []
    for own, starts, lengths in zip(*(t.chunk(pieces) for t in (order, first, count)), strict=True):
        atom = own.repeat_interleave(lengths.sum(1))
        starts, lengths = starts.flatten(), lengths.flatten()
        offset = (starts + lengths - lengths.cumsum(0)).repeat_interleave(lengths)
        neighbour = order[offset + torch.arange(len(atom), device=p.device)]
        near = (p[atom] - p[neighbour]).square().sum(-1) < 1
        if skip_padding:
            near &= w[neighbour] > 0
        atoms.append(atom[near].int())
        neighbours.append(neighbour[near].int())
    return torch.cat(atoms), torch.cat(neighbours)


def _search_compiled(
    p: Tensor, w: Tensor, keys: Tensor, order: Tensor, steps: Tensor, skip_padding: bool, n: int
) -> list[Tensor]:
    loops = backend.loops()
    ends = np.add.outer(steps.numpy(), [-1, 1])
    if n <= _ONE_RANGE:
        ends = np.array([[ends.min(), ends.max()]])
    first, last = loops.cell_ranges(keys.numpy(), ends)
    candidates = _refuse_too_many(int(last.sum() - first.sum()))
    # Pages that stay unwritten cost no memory.
    lists = [memory.empty(candidates + 1, dtype=kind) for kind in (np.int32, np.int32, np.float32)]
    found = loops.filter_pairs(
        pad(p.detach().index_select(0, order).T, (0, 64)).contiguous().numpy(),
        w.detach()[order].numpy(),
        order.numpy(),
        first,
        last,
        skip_padding,
        MASS_FLOOR,
        *backend.arrays(*lists),
    )
    return [each[:found] for each in lists]


def _refuse_too_many(candidates: int) -> int:
    if candidates > MAX_CANDIDATES:
        raise InputError(
            f"the radius is too large for a cloud this dense: {candidates:,} pairs are close. "
            "Use a smaller radius, fewer points, or Interaction, which needs no pairs"
        )
    return candidates
