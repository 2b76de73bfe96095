"""What a few projections onto lines say about a transport problem, for the price of a sort."""

from functools import cache

import torch
from torch import Tensor

from sdnlab.measure import Measure

_LINES = 4
_LEVELS = 128  # quantiles of each projection
_OUTLYING = 5  # medians, at which a length is capped
_SHARED = 4  # the least factor by which sharing an error among atoms lowers its norm
_BLUR_PER_MOVE = 0.095
_GROWTH = 0.25  # a move is √d times its projection, but with more axes more partners nearly tie
_LEAST_PER_SPACING, _MOST_PER_SPACING = 1e-3, 0.1


def default_blur(a: Measure, b: Measure, precise: Tensor) -> Tensor:
    """Return `[B]`: for each pair of centred clouds, a blur well below its atoms' usual move.

    On a line the optimal plan matches quantiles, so their differences estimate the moves. Outliers
    and gaps between clusters touch few quantiles, and do not set the scale. Clouds that nearly
    coincide need no blur far below their atoms' spacing, and there it stays above `precise` `[B]`.
    """
    p, q = _quantiles(a), _quantiles(b)
    move = _typical((p - q - (p - q).median(2, keepdim=True).values).abs())
    spacings = _typical(p.diff()), _typical(q.diff())
    narrow, wide = torch.minimum(*spacings), torch.maximum(*spacings)
    # The plan depends on x · y / blur², so shrinking one cloud blurs it as a longer blur would.
    ratio = (narrow / wide).where(narrow > 0, 1).clamp_min(1e-6)
    least = _LEAST_PER_SPACING * wide
    least = least.where(move > least, precise.to(wide).clamp(least, _MOST_PER_SPACING * wide))
    return (_BLUR_PER_MOVE * move * a.dimension**_GROWTH).maximum(least) * ratio.sqrt()


def repair_costs(points: Tensor, lack: Tensor) -> Tensor:
    """Estimate `[B, 2]`: the errors in gradient and value that the missing mass `lack` causes.

    Errors of opposite sign on neighbouring atoms cost little, and one across a gap costs much.
    """
    places, order = _projected(points).sort()
    flux = lack.unsqueeze(1).take_along_dim(order, 2).cumsum(2)[..., :-1].abs()
    lengths = places.diff() * points.shape[2] ** 0.5
    moves = flux * lengths
    # A gap's error falls on one atom. Short moves share theirs, unless the line hides gaps in them.
    gradient = moves.norm(dim=2).maximum(moves.sum(2) / _SHARED)
    return torch.stack([gradient, (moves * lengths).sum(2)], 1).mean(2)


def _quantiles(cloud: Measure) -> Tensor:
    places, order = _projected(cloud.points.detach()).sort()
    masses = cloud.weights.detach().unsqueeze(1).take_along_dim(order, 2).cumsum(2)
    # The odd offset keeps a level off the step between two equal atoms, where rounding would pick.
    levels = (torch.arange(_LEVELS, device=masses.device) + 0.4857).to(masses) / _LEVELS
    return places.take_along_dim(torch.searchsorted(masses, levels * masses[..., -1:]), 2)


def _typical(lengths: Tensor) -> Tensor:
    """Return each pair's mean length, with the outlying ones capped."""
    ordered = lengths.flatten(1).sort().values
    zeros = (ordered == 0).sum(1, keepdim=True)
    median = ordered.take_along_dim(
        ((zeros + ordered.shape[1]) // 2).clamp_max(ordered.shape[1] - 1), 1
    )
    return ordered.minimum(_OUTLYING * median).mean(1)


def _projected(points: Tensor) -> Tensor:
    return _directions(points.shape[2], points.device, points.dtype) @ points.mT


@cache
def _directions(dimension: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return fixed unit vectors, in sets of orthogonal ones, along none of the axes."""
    generator = torch.Generator().manual_seed(0)
    shape = _LINES, dimension, min(dimension, _LINES)
    frames = torch.randn(shape, generator=generator, dtype=torch.float64, device="cpu")
    return torch.linalg.qr(frames).Q.mT.flatten(0, 1)[:_LINES].to(dtype).to(device)
