"""A potential's level lines, and the lattice on which a velocity field is shown."""

from collections.abc import Callable

import numpy as np
import torch
from contourpy import contour_generator
from torch import Tensor

from sdnlab.lab.components.layers import Lines

_LEVELS = 14


def lattice(half_width: float, half_height: float, columns: int) -> Tensor:
    """Return evenly spaced places `[rows, columns, 2]` about the origin."""
    x = torch.linspace(-half_width, half_width, columns)
    y = torch.linspace(-half_height, half_height, round(columns * half_height / half_width))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)


@torch.no_grad()
def contours(
    height: Callable[[Tensor], Tensor], half_width: float, half_height: float
) -> list[Lines]:
    """Return a layer for each level. They are closest, and drawn strongest, near the bottom."""
    places = lattice(half_width, half_height, 110)
    heights = height(places).numpy()
    x, y = places.permute(2, 0, 1).numpy()
    lines = contour_generator(x, y, heights).lines
    levels = np.quantile(heights, np.linspace(0.05, 0.97, _LEVELS) ** 2)
    return [
        Lines(lines(level), "green", width=1.2, alpha=0.6 - 0.45 * k / _LEVELS)
        for k, level in enumerate(levels)
    ]
