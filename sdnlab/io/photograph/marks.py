"""Marks: the connected patches of a picture that are thin, and darker than what is around them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

WINDOW = 11
"""Marks are narrower than this many pixels. Wider ones are found in a reduced picture."""

_BESIDE = WINDOW // 2 + 1
_FAINTEST = 0.025
_TILE = 8  # the side of the squares in which texture is measured, in pixels
_NEIGHBOURS = np.ones((3, 3), bool)


def ground_of(tone: NDArray, window: int) -> NDArray:
    """Return the picture with its marks filled in. A thin strip along its side stays as it is."""
    padded = np.pad(tone, window, "edge")
    return ndimage.grey_closing(padded, window)[window:-window, window:-window]


def texture_of(contrast: NDArray) -> NDArray:
    """Return the contrast that is usual around each pixel, as of noise, grain or weave."""
    height, width = contrast.shape
    padded = np.pad(contrast, [(0, -height % _TILE), (0, -width % _TILE)], "symmetric")[::2, ::2]
    side = _TILE // 2
    tiles = padded.reshape(len(padded) // side, side, -1, side).mean((1, 3))
    usual = ndimage.percentile_filter(tiles, 35, 5)
    return usual.repeat(_TILE, 0).repeat(_TILE, 1)[:height, :width]


@dataclass(frozen=True, eq=False)
class Photograph:
    tone: NDArray
    channels: NDArray
    """These are the tones of red, green and blue, `[height, width, 3]`."""
    roughness: NDArray
    """This is how much the tone varies around each pixel, counting what a reduced copy hides."""
    is_wanted: NDArray[np.bool_]
    """Marks are sought where this mask is True.

    The rest of the picture only shows what they lie on.
    """

    def signed(self, sign: int) -> "Photograph":
        """Return the picture as it is, or for −1 its negative, in which light marks are dark."""
        return Photograph(sign * self.tone, sign * self.channels, self.roughness, self.is_wanted)

    def halved(self) -> "Photograph":
        def half(values: NDArray) -> NDArray:
            rows = values[:-1:2] + values[1::2]
            return (rows[:, :-1:2] + rows[:, 1::2]) / 4

        tone = half(self.tone)
        roughness = np.maximum(ndimage.morphological_gradient(tone, 3), 1.3 * half(self.roughness))
        return Photograph(tone, half(self.channels), roughness, self.is_wanted[1::2, 1::2])


@dataclass(frozen=True, eq=False)
class Marks:
    """The marks in a picture. The arrays from `area` on have an entry for each."""

    picture: Photograph
    ground: NDArray
    pixels: NDArray
    """These are the row and the column of each pixel that belongs to a mark, `[n, 2]`."""
    owner: NDArray
    """This is the index of the mark that each of the `pixels` belongs to."""
    area: NDArray
    size: NDArray
    """A mark's size is the longer side of its box."""
    width: NDArray
    contrast: NDArray
    texture: NDArray
    """A mark's texture is the contrast that is usual around it."""
    hue: NDArray
    """This is how each mark's contrast is shared among red, green and blue, `[marks, 3]`."""
    on_edge: NDArray
    """This share of a mark is the edge or a detail of something else, as a sheet's shadow is."""
    is_cut: NDArray
    """This is True for a mark that reaches the picture's side."""


def find_marks(picture: Photograph) -> Marks:
    """Cut each mark out at about half its own contrast, so that faint and strong ones both show."""
    tone, channels = picture.tone, picture.channels
    ground = ground_of(tone, WINDOW)
    texture = texture_of(ground - tone)
    contrast = ground - tone - texture
    least = np.maximum(0.42 * ndimage.maximum_filter(contrast, WINDOW), 1.5 * texture + _FAINTEST)
    inked = (contrast > least) & picture.is_wanted
    labels, count = ndimage.label(inked, _NEIGHBOURS)
    rows, columns = np.nonzero(inked)
    owner = labels[rows, columns] - 1
    area = np.bincount(owner, minlength=count)

    def mean(values: NDArray) -> NDArray:
        return np.bincount(owner, values, count) / area

    def span(values: NDArray) -> NDArray:
        low, high = np.full(count, values.max(initial=0)), np.zeros(count, values.dtype)
        np.minimum.at(low, owner, values)
        np.maximum.at(high, owner, values)
        return high - low + 1

    def around(values: NDArray, reach: int) -> NDArray:
        """Return its values above, below, left and right of each pixel, `[4, n]`."""
        down = (rows + reach * np.array([[-1], [1], [0], [0]])).clip(0, len(tone) - 1)
        right = (columns + reach * np.array([[0], [0], [-1], [1]])).clip(0, tone.shape[1] - 1)
        return values[down, right]

    levels = contrast[rows, columns]
    outline = mean((~around(inked, 1)).sum(0)) * np.pi / 4  # steps overstate a slanting line
    lost = np.maximum(around(channels, _BESIDE).max(0) - channels[rows, columns], 0)
    hue = np.column_stack([mean(channel) for channel in lost.T]) + 0.02
    # On both sides of a stroke lies its own ground, and it is no part of something broader.
    own_ground, slack = ground[rows, columns], 2 * texture[rows, columns] + 0.03
    is_apart = around(ndimage.maximum_filter(labels, 3), _BESIDE) != owner + 1
    steps = (around(tone, _BESIDE) - own_ground).reshape(2, 2, -1).sum(1)
    is_foreign = is_apart.reshape(2, 2, -1).all(1) & (abs(steps) > 0.3 * levels + 2 * slack)
    is_detail = ground_of(ground, 4 * WINDOW)[rows, columns] - own_ground > 0.4 * levels + slack
    is_fringe = own_ground - around(ground, _BESIDE).min(0) > 0.6 * levels + slack
    is_at_side = (np.minimum(rows, columns) < 2) | (rows > len(tone) - 3)
    is_at_side |= columns > tone.shape[1] - 3
    return Marks(
        picture=picture,
        ground=ground,
        pixels=np.column_stack([rows, columns]),
        owner=owner,
        area=area,
        size=np.maximum(span(rows), span(columns)),
        width=2 / np.maximum(outline, 0.01),
        contrast=mean(levels),
        texture=mean(texture[rows, columns]),
        hue=hue / hue.sum(1, keepdims=True),
        on_edge=mean(is_foreign.any(0) | is_detail | is_fringe),
        is_cut=mean(is_at_side) > 0,
    )
