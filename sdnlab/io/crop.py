"""The `crop` option: a rectangle of an image, in the units of its cloud, which has y up."""

import math
from collections.abc import Sequence

from sdnlab.errors import Advice, InputError

Box = tuple[int, int, int, int]
"""A box is left, top, and one past the right and the bottom, in Pillow's pixels with y down."""


def as_crop(given: Sequence[float] | str) -> tuple[float, ...]:
    """Return left, bottom, right and top, from four numbers or from text such as "0,0,99,49"."""
    try:
        sides = tuple(map(float, given.split(",") if isinstance(given, str) else given))
    except (TypeError, ValueError):
        sides = ()
    is_box = len(sides) == 4 and sides[0] < sides[2] and sides[1] < sides[3]
    if not (is_box and all(map(math.isfinite, sides))):
        form = "left, bottom, right and top in pixels, with y up, such as 0,0,99,49"
        raise InputError(Advice(f"crop must be {form}, not {given!r}", "crop"))
    return sides


def pixel_box(crop: Sequence[float] | None, width: int, height: int) -> Box:
    """Return the pixels whose centres lie in the crop, or all if there is none."""
    x0, y0, x1, y1 = crop or (0, 0, width, height)
    left, right = max(math.ceil(x0), 0), min(math.floor(x1) + 1, width)
    top, bottom = max(height - 1 - math.floor(y1), 0), min(height - math.ceil(y0), height)
    if left >= right or top >= bottom:
        outside = f"the crop holds none of the picture, which is {width} × {height} pixels"
        raise InputError(Advice(outside, "crop"))
    return left, top, right, bottom
