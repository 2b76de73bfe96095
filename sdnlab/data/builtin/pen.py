"""Digits drawn with a stylus (Alpaydin and Alimoglu), inked as the canvas inks a drawing."""

from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.builtin.mnist import DIGITS
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.ink import BRUSH, BRUSH_RANGE, Stroke, ink, split_strokes
from sdnlab.measure import Measure

ARRAYS = {"points", "offsets", "stroke", "labels", "writer"}


def read_pen(arrays: Mapping[str, NDArray], brush: float = BRUSH, augment: bool = False) -> Dataset:
    """Make a data set of inked pen digits, split by writer as 6 : 2 : 2.

    Of 30, writers 1–18 train, 19–24 validate and 25–30 test.

    With `augment`, each training digit comes three times: at two random brush widths, and as its
    bare pen samples.
    """
    points, stroke = arrays["points"].astype(np.float64), arrays["stroke"]
    drawings = [split_strokes(points[a:b], stroke[a:b]) for a, b in pairwise(arrays["offsets"])]
    writers, rank = np.unique(arrays["writer"], return_inverse=True)
    part = np.digitize((rank + 0.5) / len(writers), [0.6, 0.8])
    rng = np.random.default_rng(0)

    def plain(strokes: list[Stroke]) -> list[Measure]:
        return [ink(strokes, brush)]

    def varied(strokes: list[Stroke]) -> list[Measure]:
        inked = [ink(strokes, width) for width in rng.uniform(*BRUSH_RANGE, size=2)]
        return [*inked, Measure(np.concatenate(strokes))]

    def pack(split: int, forms: Callable[[list[Stroke]], list[Measure]] = plain) -> Clouds:
        chosen = np.flatnonzero(part == split)
        clouds = [cloud.to(torch.float32) for k in chosen for cloud in forms(drawings[k])]
        return Clouds.pack(clouds, arrays["labels"][chosen].repeat(len(clouds) // len(chosen)))

    return Dataset("pen", DIGITS, pack(0, varied if augment else plain), pack(1), pack(2))
