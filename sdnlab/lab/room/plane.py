"""A wall's drawings, each at its code on the VAE's plane."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.ink import ink
from sdnlab.lab.components.layers import Layer, Lines, Points
from sdnlab.lab.components.style import CLASS_COLOURS
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.manifold import codes
from sdnlab.lab.manifold.lab import ManifoldLab
from sdnlab.lab.manifold.settings import EXTENT
from sdnlab.lab.room.wall import MAX_DRAWINGS, Drawing

VIEW = (0, 0, 1.12 * EXTENT, 1.12 * EXTENT)


def layers(drawings: Sequence[Drawing], classes: Sequence[str]) -> list[Layer]:
    """Return the drawings over the plane's digits. The more there are, the smaller."""
    (grid,) = codes.background(ManifoldLab.settings_for())
    assert isinstance(grid, Points)
    size = float(np.clip(3 / max(len(drawings), 1) ** 0.5, 0.16, 0.42))
    found: list[Layer] = [Points(grid.points, "neutral", radius=grid.radius)]
    for label, colour in zip(classes, CLASS_COLOURS, strict=False):
        own = [drawing.strokes for drawing in drawings if drawing.label == label]
        paths = [_code(text) + size * path for text in own for path in strokes.fitted(text)]
        found.append(Lines(paths, colour, width=2.2))
    return found


@lru_cache(2 * MAX_DRAWINGS)
@torch.no_grad()
def _code(text: str) -> NDArray:
    """Return a drawing's code. One beyond the view is drawn at its edge."""
    mean, _ = models.shipped("vae").posterior(ink(strokes.decode(text), codes.MNIST_BRUSH))
    return mean.clamp(-VIEW[2] + 0.2, VIEW[2] - 0.2).numpy()
