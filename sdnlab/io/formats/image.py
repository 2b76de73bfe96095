"""PNG and JPEG as densities: an atom for each pixel that stands out from the background.

Pixel centres are at whole numbers, with (0, 0) at the bottom left.
"""

import io
import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import Advice, InputError
from sdnlab.io.columns import WEIGHT
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.quiet import quiet
from sdnlab.io.table import Column, Table

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_PIXELS = 2**20  # a larger picture is averaged in square blocks
_JPEG_RINGING = 0.1  # the share of the contrast that compression scatters around an edge


def read(data: bytes, options: Options, limits: Limits) -> Table:
    image, lossy = _open(data, limits)
    block = math.ceil(math.sqrt(image.width * image.height / _MOST_PIXELS))
    warnings = [f"averaged the image in blocks of {block} × {block} pixels"] if block > 1 else []
    grey = _grey(image, options.foreground, block)
    if grey.min() == grey.max():
        raise InputError("the image is blank: every pixel is the same")

    edge, low, high = _edge(grey), grey.min(), grey.max()
    level = np.median(edge)
    noise = np.median(abs(edge - level))
    foreground = options.foreground or ("dark" if level > (low + high) / 2 else "light")
    sign, farthest = (-1, high) if foreground == "dark" else (1, low)
    mass = sign * (grey - level)
    floor = max(5 * noise, _JPEG_RINGING * mass.max() * lossy)
    if mass.max() <= 2 * floor:  # no plain background, so all that is not white or black counts
        mass, floor = sign * (grey - farthest), 0
        if options.foreground is None:
            warnings.append(
                Advice(
                    f"the image has no plain background; took its {foreground} pixels "
                    "for the mass, which the foreground option can change",
                    "foreground",
                )
            )

    row, column = np.nonzero(mass > floor)
    x, y = _centres(column, block, image.width), _centres(row, block, image.height)
    columns = [Column("x", x), Column("y", image.height - 1 - y), Column(WEIGHT, mass[row, column])]
    return Table(columns, named=False, warnings=warnings)


def _open(data: bytes, limits: Limits) -> tuple["Image", bool]:
    """The picture, the right way up, and whether it is a JPEG. The content decides which."""
    from PIL import ImageOps, JpegImagePlugin, PngImagePlugin

    lossy = data.startswith(b"\xff\xd8")
    if not lossy and not data.startswith(b"\x89PNG"):
        raise InputError("the file is neither a PNG nor a JPEG image")
    decoder = JpegImagePlugin.JpegImageFile if lossy else PngImagePlugin.PngImageFile
    with quiet("PIL"):
        image = decoder(io.BytesIO(data))
    limits.check_values(image.width * image.height, "pixels")
    if not lossy:
        with quiet("PIL"):
            decoder(io.BytesIO(data)).verify()  # decoding alone skips the checksums
    image.load()
    with quiet("PIL"):
        ImageOps.exif_transpose(image, in_place=True)
    return image, lossy


def _grey(image: "Image", foreground: str | None, block: int) -> NDArray[np.float64]:
    def reduced(band: "Image") -> NDArray[np.float64]:
        return np.asarray(band.convert("F").reduce(block), np.float64)

    if image.mode.startswith("I"):  # 16 bits
        return reduced(image)
    if not image.has_transparency_data:
        return reduced(image.convert("L"))
    grey, alpha = map(reduced, image.convert("RGBA").convert("LA").split())
    if foreground is None and np.median(_edge(alpha)) == 0:
        return alpha  # ink of any colour on nothing
    paper = 0 if foreground == "light" else 255
    return paper + (grey - paper) * alpha / 255


def _edge(pixels: NDArray) -> NDArray:
    return np.concatenate([pixels[0], pixels[-1], pixels[1:-1, 0], pixels[1:-1, -1]])


def _centres(index: NDArray, block: int, length: int) -> NDArray:
    """Of blocks along one side, where the last may be short."""
    return (index * block + np.minimum((index + 1) * block, length) - 1) / 2
