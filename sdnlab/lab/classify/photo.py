"""A dropped image as the canvas shows it: the picture, what was taken from it, and its crop."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sdnlab.io.formats import READERS, image
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.packing import suffixes
from sdnlab.io.pictures import decode
from sdnlab.lab.components.layers import Layer, Lines, Picture, Points, Spotlight
from sdnlab.lab.inputs import upload as uploads
from sdnlab.measure import Measure

_SHOWN = 900  # pixels along the longer side
_MARK = "#ff2d95"  # the picture is the same in both themes, and few inks have this colour


@dataclass(frozen=True, eq=False)
class Photo:
    """A picture that lies in the middle of the canvas, with a longer side of 1."""

    size: NDArray
    """Its width and height in its own pixels."""
    picture: Picture

    @classmethod
    def of(cls, upload: uploads.Upload, options: dict[str, Any]) -> "Photo | None":
        """Return the photo in a file, or None if the file is no image or is compressed."""
        suffix, packed = suffixes(upload.name)
        if packed or READERS.get(suffix) is not image.read:
            return None
        part = None if options.get("part") is None else str(options["part"])
        with uploads.READERS:
            whole = decode(upload.content(), part, BROWSER_LIMITS).image
            size, url = np.array(whole.size), _data_url(whole)
        half = size / size.max() / 2
        return cls(size, Picture(url, [-half, half]))

    @property
    def framing(self) -> tuple[NDArray, float]:
        """The pixel at the canvas's centre, and the number of pixels in its unit."""
        return (self.size - 1) / 2, float(self.size.max())

    @property
    def view(self) -> tuple[float, ...]:
        return 0, 0, *(self.size / self.size.max() / 2).tolist()

    def on_canvas(self, pixels: NDArray) -> NDArray:
        centre, unit = self.framing
        return (pixels - centre) / unit

    def crop_between(self, corners: NDArray) -> list[int] | None:
        """Return the `crop` option for two places on the canvas, or None if it holds nothing."""
        centre, unit = self.framing
        low, high = np.sort(corners * unit + centre, axis=0).clip(0, self.size - 1).round()
        return [int(side) for side in (*low, *high)] if (low < high).all() else None

    def layers(self, taken: Measure | None, crop: Sequence[float] | None) -> list[Layer]:
        layers: list[Layer] = [self.picture]
        if crop:
            layers.append(Spotlight(self.on_canvas(np.reshape(crop, (2, 2)))))
        if taken:
            points = taken.points.numpy()
            (x0, y0), (x1, y1) = points.min(0) - 0.02, points.max(0) + 0.02
            box = [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)]
            layers += [Points(points, _MARK, pixels=1), Lines([box], _MARK)]
        return layers


def _data_url(whole: Image.Image) -> str:
    """Return a small JPEG of a Pillow image, on grey where it is transparent."""
    if whole.mode.startswith(("I", "F")):  # more than 8 bits
        values = np.nan_to_num(np.asarray(whole, np.float32), posinf=0, neginf=0)
        whole = Image.fromarray(np.uint8(255 * (values - values.min()) / (np.ptp(values) or 1)))
    small = whole if whole.mode == "RGB" else whole.convert("RGBA")
    small.thumbnail((_SHOWN, _SHOWN))
    flat, file = Image.new("RGBA", small.size, "silver"), io.BytesIO()
    Image.alpha_composite(flat, small.convert("RGBA")).convert("RGB").save(file, "JPEG")
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
