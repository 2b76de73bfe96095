"""Theorems 1 and 2 at work on one functional, for clouds in the square [−½, ½]²."""

import math
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

from sdnlab import nn
from sdnlab.measure import Measure, centred, mean_radius

ORDERS = (1, 2, 3)

_BUMPS = 3  # along each side
_TRAINED, _TESTED, _ATOMS = 3000, 500, 48


def functional(cloud: Measure) -> Tensor:
    """Return the mean radius F(α) = E|X − EX|. It is 2-Lipschitz in W1, and no polynomial in α."""
    return mean_radius(centred(cloud))


def discretise(cloud: Measure, nodes: int) -> Measure:
    """Apply Theorem 1's first block: each hat function's integral is the mass at its grid node."""
    ticks = torch.linspace(-0.5, 0.5, nodes, dtype=cloud.points.dtype)

    def hats(x: Tensor) -> Tensor:
        across, up = (1 - (x.unsqueeze(-1) - ticks).abs() * (nodes - 1)).relu().unbind(-2)
        return (across.unsqueeze(-1) * up.unsqueeze(-2)).flatten(-2)

    return Measure.from_grid(nn.Integrate(hats)(cloud).view(nodes, nodes), [ticks, ticks])


def lemma_bound(nodes: int) -> float:
    """Bound W1 from a cloud to its discretisation, by how far a hat reaches from its node."""
    return math.sqrt(2) / (nodes - 1)


def rebuild(grid: Measure, n: int, seed: int) -> Measure:
    """Apply the poster's third block: push uniform noise through the masses' quantile function."""
    noise = Measure(np.random.default_rng(seed).random((n, 1)))
    steps = grid.weights.double().cumsum(0)

    def node_of(u: Tensor) -> Tensor:
        return grid.points[torch.searchsorted(steps, u[:, 0].contiguous()).clamp_max(grid.size - 1)]

    return nn.PushForward(node_of)(noise)


def bumps(x: Tensor) -> Tensor:
    """Evaluate the functions φ_a of one point, whose products make up Theorem 2's integrand."""
    ticks = torch.linspace(-0.35, 0.35, _BUMPS, dtype=x.dtype)
    squares = (x.unsqueeze(-2) - torch.cartesian_prod(ticks, ticks)).square().sum(-1)
    return torch.cat([torch.ones_like(x[..., :1]), (-squares / 0.18).exp()], -1)


def monomials(cloud: Measure, order: int) -> Tensor:
    """Integrate each product φ_a(x) φ_b(x′) … over `order` copies of the cloud.

    The integral factorises.
    """
    moments = nn.Integrate(bumps)(cloud.to(torch.float64))
    factors = list(combinations_with_replacement(range(moments.shape[-1]), order))
    return moments[..., factors].prod(-1)


@cache
def fitted(order: int) -> tuple[Tensor, float]:
    """Fit the monomials' coefficients to random clouds, and return them with the test error.

    The fit is by least squares, and the error is a root mean square.
    """
    train, test = _random_clouds(_TRAINED, 0), _random_clouds(_TESTED, 1)
    x = monomials(train, order)
    gram = x.T @ x + 1e-9 * _TRAINED * torch.eye(x.shape[1])
    coefficients = torch.linalg.solve(gram, x.T @ functional(train))
    errors = monomials(test, order) @ coefficients - functional(test)
    return coefficients, errors.square().mean().sqrt().item()


def tensorized(cloud: Measure, order: int) -> float:
    """Approximate `functional` as Theorem 2 does, by a polynomial of that order."""
    return (monomials(cloud, order) @ fitted(order)[0]).item()


def _random_clouds(count: int, seed: int) -> Measure:
    """Draw scribbles of any size and place, as points along a polygon of four random corners."""
    rng = np.random.default_rng(seed)
    size = rng.uniform(0.05, 0.65, (count, 1, 1))
    corners = rng.uniform(-0.3, 0.3, (count, 1, 2)) + size * rng.uniform(-1, 1, (count, 4, 2))
    along = np.linspace(0, 3, _ATOMS)[:, None]
    return Measure((np.maximum(0, 1 - abs(along - np.arange(4))) @ corners).clip(-0.5, 0.5))
