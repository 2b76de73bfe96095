"""Pairs of atoms within a radius, found on a grid of cells, with each neighbour's share."""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from sdnlab.errors import InputError
from sdnlab.kernels import backend
from sdnlab.measure import has_values

MASS_FLOOR = 1e-9
"""The least local mass that is divided by, so a lone atom's output fades with its weight."""

MAX_CANDIDATES = 1 << 30
"""Pairs in adjacent cells beyond which the search is refused: they would take over 4 GB."""

_FEW = 16  # up to this many atoms, listing every pair is quicker than a search
_KEY_BITS = 42  # for a cell's place; the cloud's number in the batch goes above


class Neighbours(NamedTuple):
    """Pairs (i, j), grouped by i, with atoms numbered through the whole batch."""

    atom: Tensor
    neighbour: Tensor
    share: Tensor
    """w_j k_ij / Σ_j w_j k_ij, with the window k_ij = max(0, 1 − |p_i − p_j|² / radius²)."""


def find_neighbours(points: Tensor, weights: Tensor, radius: float) -> Neighbours:
    """For centred `points` `[B, n, d]` and `weights` `[B, n]`, in time that follows the pairs."""
    batch, n, _ = points.shape
    p, w = (points / radius).flatten(0, 1), weights.flatten()
    if n <= _FEW or not has_values(points):
        index = torch.arange(batch * n, device=p.device, dtype=torch.int32).view(batch, n, 1)
        atom, neighbour = (side.flatten() for side in torch.broadcast_tensors(index, index.mT))
        return Neighbours(atom, neighbour, _shares(p, w, atom, neighbour))

    keys, steps = _cell_keys(p.detach(), batch)
    keys, order = keys.sort(stable=True)
    # Padding is no one's neighbour, unless the gradient of its weight is wanted.
    differentiate = torch.is_grad_enabled() and (p.requires_grad or w.requires_grad)
    skip_padding = not (differentiate and w.requires_grad)
    if backend.compiled(batch * n * 64, p, w):
        atom, neighbour, share = _search_compiled(p, w, keys, order, steps, skip_padding)
        if not differentiate:
            return Neighbours(atom, neighbour, share)
    else:
        atom, neighbour = _search(p.detach(), w, keys, order, steps, skip_padding)
    return Neighbours(atom, neighbour, _shares(p, w, atom, neighbour))


def _shares(p: Tensor, w: Tensor, atom: Tensor, neighbour: Tensor) -> Tensor:
    gap = p.index_select(0, atom) - p.index_select(0, neighbour)
    mass = w.index_select(0, neighbour) * (1 - gap.square().sum(-1)).relu()
    total = torch.zeros_like(w).index_add(0, atom.long(), mass).clamp_min(MASS_FLOOR)
    return mass / total.index_select(0, atom)


def _cell_keys(p: Tensor, batch: int) -> tuple[Tensor, Tensor]:
    """Each atom's cell as one integer, and the steps from it to each adjacent row of 3 cells.

    Cells have side 1 in the first three coordinates. Far outliers share the outermost ones.
    """
    axes = min(p.shape[1], 3)
    bits = _KEY_BITS // axes
    half = 1 << min(bits - 2, 22)
    cells = p[:, :axes].clamp(-half, half).floor().long() + 2 * half
    units = [1 << (bits * axis) for axis in range(axes)]
    cloud = torch.arange(batch, device=p.device).repeat_interleave(len(p) // batch)
    keys = (cloud << _KEY_BITS) + (cells * cells.new_tensor(units)).sum(-1)
    steps = [sum(row) for row in product(*((-unit, 0, unit) for unit in units[1:]))]
    return keys, keys.new_tensor(steps)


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
    p: Tensor, w: Tensor, keys: Tensor, order: Tensor, steps: Tensor, skip_padding: bool
) -> Neighbours:
    loops = backend.loops()
    first, last = loops.cell_ranges(keys.numpy(), steps.numpy())
    candidates = _refuse_too_many(int(last.sum() - first.sum()))
    found = loops.filter_pairs(
        p.detach()[order].T.contiguous().numpy(),
        w.detach()[order].numpy(),
        order.numpy(),
        first,
        last,
        candidates,
        skip_padding,
        MASS_FLOOR,
    )
    return Neighbours(*map(torch.from_numpy, found))


def _refuse_too_many(candidates: int) -> int:
    if candidates > MAX_CANDIDATES:
        raise InputError(
            f"the radius is too large for a cloud this dense: {candidates:,} pairs are close. "
            "Use a smaller radius, fewer points, or Interaction, which needs no pairs"
        )
    return candidates
