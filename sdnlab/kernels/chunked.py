"""y_i = Σ_j w_j f(x_i, x_j), or a sum over more atoms, for any f: O(nᵏ) time in bounded memory."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from sdnlab.errors import InputError
from sdnlab.kernels.memory import recomputed
from sdnlab.sums import is_symbolic

TUPLES = 1 << 16
"""f sees this many tuples of atoms at once. Memory is this times the width of f's layers."""


def chunked_mean(
    f: Callable[..., Tensor], x: Tensor, others: Tensor, weights: Tensor, order: int
) -> Tensor:
    """Return the means `[B, n, r]` of f, for `x` and `others` `[B, n, d]` and `weights` `[B, n]`.

    The grid of tuples is halved until a piece is small. Each piece is computed again in the
    backward pass, so nothing is kept for a tuple.
    """

    def piece(atoms: list[Tensor], masses: list[Tensor]) -> Tensor:
        grid = (atoms[0].shape[0], *(side.shape[1] for side in atoms))
        y = f(*(_along(side, axis, order).expand(*grid, -1) for axis, side in enumerate(atoms)))
        if y.shape == grid:  # a scalar for each tuple
            y = y.unsqueeze(-1)
        if y.shape[:-1] != grid:
            raise InputError(
                f"f must map shapes {[*grid, 'd']} to {[*grid, 'r']}, not {[*y.shape]}"
            )
        for axis in range(order - 1, 0, -1):
            y = (y * _along(masses[axis].unsqueeze(-1), axis, axis + 1)).sum(-2)
        return y

    lean_piece = recomputed(piece, is_random=True)

    def halve(atoms: list[Tensor], masses: list[Tensor], whole: bool = False) -> Tensor:
        sizes = [side.shape[1] for side in atoms]
        if is_symbolic(count := atoms[0].shape[0] * math.prod(sizes)) or count <= TUPLES:
            return (piece if whole else lean_piece)(atoms, masses)
        if len(atoms[0]) > 1:
            clouds = zip(*(tensor.chunk(2) for tensor in atoms + masses), strict=True)
            return torch.cat([halve(list(half[:order]), list(half[order:])) for half in clouds])
        axis = sizes.index(max(sizes))
        halves = [
            halve([*atoms[:axis], x, *atoms[axis + 1 :]], [*masses[:axis], w, *masses[axis + 1 :]])
            for x, w in zip(atoms[axis].chunk(2, 1), masses[axis].chunk(2, 1), strict=True)
        ]
        return torch.cat(halves, 1) if axis == 0 else halves[0] + halves[1]

    return halve([x] + [others] * (order - 1), [weights] * order, whole=True)


def _along(rows: Tensor, axis: int, axes: int) -> Tensor:
    """Reshape `[B, m, d]` to put its m on one of several axes, such as `[B, 1, m, 1, d]`."""
    sizes = [rows.shape[1] if k == axis else 1 for k in range(axes)]
    return rows.reshape(rows.shape[0], *sizes, rows.shape[-1])
