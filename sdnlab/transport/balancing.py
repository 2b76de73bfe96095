"""Moves the little mass that must cross a gap, which Sinkhorn's sweeps are slow to find.

The second cloud is cut into cells, and the potential is shifted by one number in each, so that
every cell receives exactly its mass. That problem is small enough for Newton's method.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.devices import sent
from sdnlab.kernels import entropic
from sdnlab.kernels.gibbs import STRIDE

_FIRST_STEPS, _STEPS = 12, 150  # of Newton's method, before and after the exact solver
_FLOOR = -100.0  # of an exponent, since products of far smaller numbers are slow


class Cells(NamedTuple):
    """A partition of a single cloud, in which no cell spans a gap that is wider than its radius."""

    labels: Tensor
    """`[m]`: each atom's cell."""
    offsets: Tensor
    """`[m]`: each atom's distance from its cell's centre."""
    size: int

    @classmethod
    def of(cls, points: Tensor, weights: Tensor, most: int) -> "Cells":
        """Each centre is the atom that lies farthest from the earlier ones."""
        offsets = torch.full_like(weights, math.inf).where(weights > 0, 0)
        labels, size = torch.zeros_like(weights, dtype=torch.long), 0
        while size < most and offsets.max() > 0:
            distances = (points - points[offsets.argmax(0, keepdim=True)]).norm(dim=1)
            labels, offsets = labels.where(offsets <= distances, size), offsets.minimum(distances)
            size += 1
        return cls(labels, offsets, size)

    def sums(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.size).index_add(0, self.labels, values)

    def repair_costs(self, lack: Tensor) -> Tensor:
        """Bound what `slices.repair_costs` estimates, once no cell as a whole lacks any mass."""
        moves = lack.abs() * self.offsets
        return torch.stack([self.sums(moves).norm(), (moves * self.offsets).sum()])


def balanced(
    x: Tensor, a: Tensor, y: Tensor, b: Tensor, g: Tensor, cells: Cells, tolerance: float
) -> tuple[Tensor, bool]:
    """Return one pair's shifted potential, and whether its cells' masses met the tolerance."""
    labels = cells.labels.cpu().numpy()
    order, sizes = cells.labels.argsort(stable=True), np.bincount(labels).tolist()
    members = zip(*(tensor[None, order].split(sizes, 1) for tensor in (y, b, g)), strict=True)
    pulls = [entropic.pull(x[None], ys, bs, gs, 1) for ys, bs, gs in members]
    logits = -_array(torch.cat([pull.potential for pull in pulls]).T)
    rows, columns = _array(a), np.bincount(labels, _array(b))
    logits, rows = logits[rows > 0], rows[rows > 0]
    shift, met = _shifts(logits, rows / rows.sum(), columns / columns.sum(), tolerance)
    return g + sent(torch.from_numpy(shift), g)[cells.labels], met


def _shifts(
    logits: NDArray, rows: NDArray, columns: NDArray, tolerance: float
) -> tuple[NDArray, bool]:
    """Solve from no shift, or else from the exact solver's, which is a few blurs off at most."""
    shift, met = _newton(logits, rows, columns, tolerance, _FIRST_STEPS)
    if met:
        return shift, met
    import ot  # slow to import, so only when needed

    costs = logits.max(1, keepdims=True) - logits
    unit = max(costs.max(), 1)
    start = unit * ot.emd(rows, columns, costs / unit, numItermax=1 << 40, log=True)[1]["v"]
    shift, met = _newton(start - costs, rows, columns, tolerance, _STEPS)
    return start + shift, met


def _newton(
    logits: NDArray, rows: NDArray, columns: NDArray, tolerance: float, steps: int
) -> tuple[NDArray, bool]:
    """Levenberg and Marquardt's form, whose stride grows along a plateau and shrinks at a wall."""
    logits = logits - logits.max(1, keepdims=True)

    def plan(shift: NDArray) -> tuple[NDArray, NDArray]:
        z = logits + shift
        shares = np.exp(np.maximum(z - z.max(1, keepdims=True), _FLOOR))
        shares /= shares.sum(1, keepdims=True)
        return shares, columns - rows @ shares

    shift, stride = np.zeros_like(columns), STRIDE
    shares, lack = plan(shift)
    for _ in range(steps):
        if np.abs(lack).sum() <= tolerance:
            return shift, True
        links = (shares.T * rows) @ shares  # the Hessian is their Laplacian
        np.fill_diagonal(links, 0)
        damping = (np.abs(lack) + tolerance / len(lack)) / stride + 1e-15 * columns
        step = np.linalg.solve(np.diag(links.sum(1) + damping) - links, lack)
        tried = plan(shift + step)
        before, after = lack @ step, tried[1] @ step  # the dual's slope along the step
        if after < -2 * before:
            stride = min(stride, np.abs(step).max()) / 4
            continue
        shift, (shares, lack) = shift + step, tried
        if after > 0.25 * before:
            stride *= 2
    return shift, False


def _array(values: Tensor) -> NDArray:
    return values.cpu().double().numpy()
