"""Small pictures of clouds and drawings, as the options of Panel's radio boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.lab.components.style import svg_url
from sdnlab.lab.components.wire import numbers
from sdnlab.measure import Measure

_YAW, _PITCH = 0.7, 0.4


class Card(NamedTuple):
    picture: str
    caption: str
    value: object = None


def of_cloud(cloud: Measure, dot: float = 5.5) -> str:
    """Return a picture of a fitted cloud. `dot` is in hundredths of the picture's side."""
    points = numbers(cloud)
    if cloud.dimension == 3:
        x, y, z = points.T / 2.1
        away = y * np.cos(_YAW) - x * np.sin(_YAW)
        right = x * np.cos(_YAW) + y * np.sin(_YAW)
        points = np.stack([right, z * np.cos(_PITCH) + away * np.sin(_PITCH)], 1)
    return of_strokes(list(points[:, None] / 0.94), dot)


def of_strokes(strokes: Sequence[NDArray], width: float = 4) -> str:
    """Return a picture of strokes that lie in the square ±½."""
    lines = (np.rint(200 * stroke * [1, -1]).astype(int).ravel() for stroke in strokes)
    path = "".join(f"M{' '.join(map(str, line))}h0" for line in lines)
    return svg_url(
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="-100 -100 200 200">'
        f'<path d="{path}" fill="none" stroke="#000" stroke-width="{2 * width}" '
        'stroke-linecap="round" stroke-linejoin="round"/></svg>'
    )


def as_options(pictures: Sequence[str]) -> str:
    """Return the style sheet that gives each option its picture."""
    return "".join(f"label:nth-child({k}){{--picture:{url}}}" for k, url in enumerate(pictures, 1))
