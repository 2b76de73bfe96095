"""Images as densities, with an atom for each pixel that stands out from the background; or, in a
photograph of writing, for each pixel of ink.

Pixel centres are at whole numbers, with (0, 0) at the bottom left of the uncropped picture.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import Advice, InputError
from sdnlab.io.crop import Box, pixel_box
from sdnlab.io.limits import Limits
from sdnlab.io.names import WEIGHT
from sdnlab.io.options import Options
from sdnlab.io.pictures import block_for, decode
from sdnlab.io.table import Column, Table

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_PIXELS = 2**20  # a larger picture is averaged in square blocks
_PHOTOGRAPH_PIXELS = 2**19  # likewise, to look for writing
_JPEG_RINGING = 0.1  # the share of the contrast that compression scatters around an edge

_NO_WRITING = Advice(
    "found no writing, and read the picture as a density; if it is a photograph of writing, "
    "crop it to that",
    "crop",
)
_UNSURE = Advice("this may not be the writing, or not all of it; if not, crop the picture", "crop")
_MORE_THAN_WRITING = Advice(
    "the picture is evenly lit, as a scan or a plot is, so all that stands out in it was taken; "
    "to take only some writing, crop it to that",
    "crop",
)


class _Mass(NamedTuple):
    """Atoms, by their columns and rows in the whole picture."""

    places: NDArray
    weights: NDArray
    block: int
    """An atom covers this many of the picture's pixels along each side."""
    warnings: list[str]

    @classmethod
    def of(cls, pixels: NDArray, block: int, box: Box, warnings: list[str]) -> "_Mass":
        """Return an atom for each block of the `box` whose entry in `pixels` is not 0."""
        row, column = np.nonzero(pixels)
        left, top, right, bottom = box
        x, y = _centres(column, block, right - left), _centres(row, block, bottom - top)
        return cls(np.column_stack([left + x, top + y]), pixels[row, column], block, warnings)

    def with_warning(self, warning: str) -> "_Mass":
        return self._replace(warnings=[warning, *self.warnings])


def read(data: bytes, options: Options, limits: Limits) -> Table:
    from sdnlab.io.photograph.signs import origin_of

    image, lossy, warnings = decode(data, options.part, limits)
    box = pixel_box(options.crop, *image.size)
    origin = "drawn" if options.foreground else origin_of(image, lossy)
    if origin == "drawn":
        mass = _density(image, box, lossy, options.foreground)
    elif (writing := _writing(image, box)) is None:
        mass = _density(image, box, lossy, None).with_warning(_NO_WRITING)
    elif origin == "scanned":
        mass = _of_scan(_density(image, box, lossy, None), writing, image)
    else:
        mass = writing
    x, row = mass.places.T
    columns = [Column("x", x), Column("y", image.height - 1 - row), Column(WEIGHT, mass.weights)]
    return Table(columns, named=False, warnings=warnings + mass.warnings)


def _writing(image: "Image", box: Box) -> _Mass | None:
    """Return the writing in the box. A margin around that shows what the writing lies on."""
    from sdnlab.io.photograph.writing import find_writing

    corners = np.reshape(box, (2, 2))
    margin = np.ptp(corners, axis=0).max() // 6 + 8
    start = np.maximum(corners[0] - margin, 0)
    around = (*start.tolist(), *np.minimum(corners[1] + margin, image.size).tolist())
    part = image if around == (0, 0, *image.size) else image.crop(around)
    block = block_for(part, _PHOTOGRAPH_PIXELS)
    (left, top), (right, bottom) = -((start - corners) // block)
    colours = np.asarray((part if part.mode == "RGB" else part.convert("RGB")).reduce(block))
    if (found := find_writing(colours, np.s_[top:bottom, left:right])) is None:
        return None
    mass = _Mass.of(found.ink, block, around, [] if found.is_sure else [_UNSURE])
    (x0, y1), (x1, y0) = mass.places.min(0), mass.places.max(0)
    taken = (
        f"read as a photograph: took the writing in x {x0:.0f} to {x1:.0f} and "
        f"y {image.height - 1 - y0:.0f} to {image.height - 1 - y1:.0f}; "
        "if it shows no writing, set the foreground option"
    )
    return mass.with_warning(Advice(taken, "foreground"))


def _of_scan(density: _Mass, writing: _Mass, image: "Image") -> _Mass:
    """Return the density, with a warning unless it is the writing and nothing else.

    Writing that is lost in the paper's grain, or that a pen lies beside, is a photograph after all.
    """
    low, high = writing.places.min(0), writing.places.max(0)
    slack = 4 * writing.block
    is_beside = ((density.places < low - slack) | (density.places > high + slack)).any(1)
    if density.weights[is_beside].sum() < 0.05 * density.weights.sum():
        return density
    across, along = np.linalg.eigvalsh(np.cov(density.places[is_beside].T, bias=True))
    is_grain = len(density.places) * density.block**2 > image.width * image.height / 2
    is_paper = 128 < np.median(_edge(np.asarray(image.convert("L")))) < 252
    if is_paper and (is_grain or along > 16 * across):
        return writing
    return density.with_warning(_MORE_THAN_WRITING)


def _density(image: "Image", box: Box, lossy: bool, wanted: str | None) -> _Mass:
    image = image if box == (0, 0, *image.size) else image.crop(box)
    block = block_for(image, _MOST_PIXELS)
    warnings = [f"averaged the image in blocks of {block} × {block} pixels"] if block > 1 else []
    grey = _grey(image, wanted, block)
    if not (known := np.isfinite(grey)).all() and known.any():
        warnings.append(f"left out {np.count_nonzero(~known):,} NaN or infinite pixels")
    if not known.any() or (low := grey[known].min()) == (high := grey[known].max()):
        raise InputError("the image is blank: every pixel is the same")

    edge = _edge(grey)[_edge(known)] if _edge(known).any() else grey[known]
    level = np.median(edge)
    noise = np.median(abs(edge - level))
    foreground = wanted or ("dark" if level > (low + high) / 2 else "light")
    sign, farthest = (-1, high) if foreground == "dark" else (1, low)
    mass = np.where(known, sign * (grey - level), 0)
    floor = max(5 * noise, _JPEG_RINGING * mass.max() * lossy)
    if mass.max() <= 2 * floor:  # no plain background, so all that is not white or black counts
        mass, floor = np.where(known, sign * (grey - farthest), 0), 0
        if wanted is None:
            warnings.append(
                Advice(
                    f"the image has no plain background; took its {foreground} pixels "
                    "for the mass, which the foreground option can change",
                    "foreground",
                )
            )
    return _Mass.of(np.where(mass > floor, mass, 0), block, box, warnings)


def _grey(image: "Image", foreground: str | None, block: int) -> NDArray[np.float64]:
    def reduced(band: "Image") -> NDArray[np.float64]:
        return np.asarray(band.convert("F").reduce(block), np.float64)

    if image.mode.startswith(("I", "F")):  # more than 8 bits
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
    """Return the centres of blocks along one side, where the last block may be short."""
    return (index * block + np.minimum((index + 1) * block, length) - 1) / 2
