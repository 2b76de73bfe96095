"""A first potential for the Sinkhorn solver from geomloss's annealing, which `scaling` asks for."""

import torch
from torch import Tensor

_ATOMS = 128  # geomloss holds every pair in memory


def annealed(
    x: Tensor, a: Tensor, y: Tensor, b: Tensor, radius: float, scaling: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Some atoms of x, their weights, and the potential on them at a blur of 1."""
    from geomloss import SamplesLoss

    (x, a), (y, b) = _thinned(x, a), _thinned(y, b)
    loss = SamplesLoss(
        blur=1.0,
        diameter=max(2 * radius, 1),
        scaling=scaling,
        debias=False,
        potentials=True,
        backend="tensorized",
    )
    with torch.no_grad():  # on leaving, this undoes geomloss's switching it on
        return x, a, loss(a, x, b, y)[0]


def _thinned(points: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Draws that are evenly spaced in mass."""
    if weights.shape[1] <= _ATOMS:
        return points.contiguous(), weights.contiguous()
    shares = weights.new_full((len(weights), _ATOMS), 1 / _ATOMS)
    rows = torch.searchsorted(weights.cumsum(1), shares.cumsum(1) - shares / 2)
    return points.take_along_dim(rows.clamp_max(weights.shape[1] - 1).unsqueeze(2), 1), shares
