"""Between a cloud's own units and the stage's."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.measure import Measure
from sdnlab.models import Scaling


def fitted(cloud: Measure) -> Measure:
    """Return the cloud centred, and 0.66 across in 2-D or within the unit ball in 3-D."""
    centre, unit = framing(cloud)
    return cloud.with_points((cloud.points - centre) / unit)


def framing(cloud: Measure) -> tuple[Tensor, float]:
    """Return the place and the length that `fitted` takes to 0 and 1."""
    low, high = cloud.points.aminmax(dim=0)
    centre = (low + high) / 2
    if cloud.dimension == 2:
        return centre, (high - low).max().item() / 0.66 or 1
    return centre, (cloud.points - centre).norm(dim=-1).max().item() or 1


def from_canvas(drawn: Measure, scaling: Scaling) -> Measure:
    """Return a drawing in a model's units. Under a fixed scaling, the canvas spans ±2.5
    deviations.
    """
    return scaling.undo(drawn.with_points(5 * drawn.points)) if scaling.kind == "fixed" else drawn


def planar(points: Tensor) -> Tensor:
    """Return the first two coordinates; on a line, the second is zero."""
    return torch.nn.functional.pad(points, (0, 1))[..., :2]


def with_mass(cloud: Measure) -> Measure:
    """Return the cloud without its padding."""
    live = cloud.weights > 0
    return Measure(cloud.points[live], cloud.weights[live])


def rounded(values: NDArray, size: float, digits: int = 7) -> NDArray:
    """Return the values to so many digits of `size`. A frame's 32 bits hold seven."""
    return values.round(digits - 1 - int(np.log10(size or 1) // 1)) + 0.0
