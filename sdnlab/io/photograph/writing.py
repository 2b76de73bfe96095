"""Which of a photograph's marks are the writing.

Marks are sought dark on light and light on dark, in the picture and in ever smaller copies of it.
Marks that are alike and close together form a group, as the strokes of a 4 do. Each group gets a
score from 0 to 1, the product of how well it has each trait of writing, and the best is taken.
Writing is slender, of one width, bent or else upright, and no mesh. It has the same blank ground on
both sides, and stays inside the frame.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from sdnlab.io.photograph.marks import Marks, Photograph, find_marks, ground_of
from sdnlab.io.photograph.ruling import without_ruling

_BLACK = 25  # is added to the light, whose logarithm would magnify the noise in the dark
_SMALLEST_SIDE = 40  # of a reduced copy, in pixels
_MOST_GROUPS = 8  # for each copy and each way round
_LEAST_SCORE, _SURE_SCORE = 0.04, 0.12
_CHANCE_SCORE = 0.2  # what a twig or a shadow may score, in a picture that is busy all over
_RIVAL = 0.6  # the share of the best score at which another group is worth a warning


@dataclass(frozen=True, eq=False)
class Writing:
    ink: NDArray
    """This is each pixel's contrast with the ground beside it, or 0 where it is not writing."""
    is_sure: bool
    """This is False if it looks little like writing, or something else looks nearly as much so."""


@dataclass(frozen=True, eq=False)
class _Group:
    score: float
    pixels: NDArray
    """These are its rows and columns in the copy where it was found, `[n, 2]`."""
    width: float
    block: int
    """A pixel of that copy covers this many of the picture's along each side."""
    sign: int
    """The sign is 1 for dark on light, and −1 for light on dark."""

    def overlaps(self, other: "_Group") -> bool:
        low = np.maximum(self.pixels.min(0) * self.block, other.pixels.min(0) * other.block)
        high = np.minimum(*((group.pixels.max(0) + 1) * group.block for group in (self, other)))
        return bool((low < high).all())

    def frames(self, other: "_Group") -> bool:
        """Tell whether it runs round other writing and keeps clear of it, as a bezel does."""
        own, inner = (group.pixels * group.block for group in (self, other))
        if (
            other.score < _SURE_SCORE
            or np.ptp(inner, axis=0).max() > 0.6 * np.ptp(own, axis=0).min()
        ):
            return False
        rows, columns = (own - inner.mean(0)).T
        directions = np.unique(np.floor(np.arctan2(rows, columns) * 8 / np.pi) % 16)
        gap = KDTree(own).query(inner[:: len(inner) // 200 + 1])[0].min()
        is_round = len(directions) >= 9  # of 16: a side may have been taken for ruling
        return is_round and bool(gap > 2 * self.width * self.block)


def find_writing(colours: NDArray[np.uint8], within: tuple[slice, ...] = ()) -> Writing | None:
    """Return the writing in `[height, width, 3]`, or None if nothing looks like it.

    It is sought only `within` these rows and columns, if they are given.
    """
    channels = np.log(colours.astype(np.float32) + _BLACK)
    ruled = ndimage.gaussian_filter(channels @ np.full(3, 1 / 3, np.float32), 0.8)
    tone = without_ruling(ruled)
    # Wood's grain passes for ruling, and the desk must not look blank without it.
    roughness = np.maximum(*(ndimage.morphological_gradient(t, 3) for t in (tone, ruled / 2)))
    is_wanted = np.zeros(tone.shape, bool)
    is_wanted[within] = True
    picture = Photograph(tone, channels, roughness, is_wanted)
    groups = [
        _Group(score, pixels, width, block, sign)
        for block, copy in _copies(picture)
        for sign in (1, -1)
        for score, pixels, width in _groups(find_marks(copy.signed(sign)))
    ]
    groups = [group for group in groups if not any(map(group.frames, groups))]
    best = max(groups, key=lambda group: group.score, default=None)
    busy = np.mean(picture.roughness[within] > 0.1) if is_wanted.any() else 1
    if best is None or best.score < _LEAST_SCORE + busy * _CHANCE_SCORE:
        return None
    rival = max((group.score for group in groups if not group.overlaps(best)), default=0)
    is_sure = best.score > _SURE_SCORE and rival < _RIVAL * best.score
    ink = np.where(is_wanted, _ink(best, tone), 0)
    return Writing(ink, is_sure) if ink.any() else None


def _copies(picture: Photograph) -> Iterator[tuple[int, Photograph]]:
    """Yield the picture, and copies of it that are halved again and again, each with its block."""
    block = 1
    yield block, picture
    while min(picture.tone.shape) >= 2 * _SMALLEST_SIDE:
        block, picture = 2 * block, picture.halved()
        yield block, picture


def _groups(marks: Marks) -> Iterator[tuple[float, NDArray, float]]:
    """Yield the score, the pixels and the strokes' width of the groups around the best marks."""
    # What runs out of the picture is mostly a cable or a rim, and what lies in a texture is grain.
    whole = np.where(marks.is_cut, 0.1, 1)
    quiet = _ramp(marks.texture / marks.contrast, 0.5, 0.05)
    promise = _stroke_score(marks.size, marks.width, marks.contrast, min(marks.ground.shape))
    promise *= _ramp(marks.on_edge, 0.7, 0.25) * whole * quiet
    for _ in range(_MOST_GROUPS):
        if promise.max(initial=0) < _LEAST_SCORE / 2:
            return
        first = int(promise.argmax())
        members = _gather(marks, first)
        promise[members] = 0
        pixels, width = marks.pixels[members[marks.owner]], float(marks.width[first])
        contrast = np.average(marks.contrast[members], weights=marks.area[members])
        on_edge = np.average(marks.on_edge[members], weights=marks.area[members])
        size = np.ptp(pixels, axis=0).max() + 1
        # Writing is a few long strokes, and no swarm of specks.
        joined = np.average(marks.size[members] > 0.25 * size, weights=marks.area[members])
        traits = (
            whole[first],
            quiet[first],
            0.3 + 0.7 * _ramp(joined, 0.2, 0.7),
            _stroke_score(size, width, contrast, min(marks.ground.shape)),
            _ramp(on_edge, 0.7, 0.25),
            _shape_score(pixels, width),
            _line_score(pixels, width, marks.ground.shape),
            _ground_score(marks, pixels, width, contrast),
        )
        yield math.prod(map(float, traits)), pixels, width


def _gather(marks: Marks, first: int) -> NDArray[np.bool_]:
    """Return which marks the same pen made near the first. A speck must be very near."""
    width, strength = marks.width / marks.width[first], marks.contrast / marks.contrast[first]
    alike = (marks.is_cut <= marks.is_cut[first]) & (marks.on_edge < 0.7)
    alike &= (width < 1.7) & (strength > 0.33) & (strength < 2.5)
    alike &= abs(marks.hue - marks.hue[first]).sum(1) < 0.22 + 0.04 / marks.contrast
    is_stroke = (marks.size > 2.5 * marks.width) & (strength > 0.5)
    is_stroke &= abs(marks.width - marks.width[first]) < 0.3 * marks.width[first] + 0.3
    is_stroke &= marks.on_edge < 0.4
    members = np.arange(len(alike)) == first
    for _ in range(8):
        taken, others = marks.pixels[members[marks.owner]], (alike & ~members)[marks.owner]
        size = np.ptp(taken, axis=0).max()
        smaller, larger = np.minimum(size, marks.size), np.maximum(size, marks.size)
        # The flag of a 5 may stand well off. A mark as large as the rest may be a pen.
        far = np.where(smaller < 0.6 * larger, np.minimum(0.27 * larger, smaller), 0.14 * larger)
        far = np.where(is_stroke, far, 0)
        reach = np.maximum(far, 0.08 * size + 4)[marks.owner[others]]
        tree = KDTree(taken[:: len(taken) // 500 + 1])
        gaps = tree.query(marks.pixels[others], distance_upper_bound=reach.max(initial=1))[0]
        if not (gaps < reach).any():
            break
        members[marks.owner[others][gaps < reach]] = True
    return members


def _stroke_score(size: NDArray, width: NDArray | float, contrast: NDArray, side: int) -> NDArray:
    """Score how slender, clear and large it is. The largest piece is the one that was meant."""
    slender = _ramp(size / width, 2.5, 9)
    large = _ramp(size, 6, 14) * np.sqrt(np.minimum(size / side, 0.4) / 0.4)
    return slender * large * contrast / (contrast + 0.2)


def _shape_score(pixels: NDArray, width: float) -> float:
    """Score how it bends. What is straight may be a 1, if it is upright and thin."""
    spreads, axes = np.linalg.eigh(np.cov(pixels.T) + np.eye(2) / 12)
    across, along = np.sqrt(12 * spreads)
    bent = _ramp((across - width) / along, 0.06, 0.25)
    upright = _ramp(abs(axes[0, 1]), 0.6, 0.9)
    one = (0.05 + 0.4 * upright) * (0.4 + 0.6 * _ramp(along / width, 10, 25))
    return float(bent + (1 - bent) * one)


def _line_score(pixels: NDArray, width: float, shape: tuple[int, ...]) -> float:
    """Score whether it has one width, leaves most of its box empty, and is no mesh."""
    inked = _window(pixels, 1, shape)[1]
    even = _ramp(ndimage.grey_opening(inked, int(1.6 * width + 2)).sum() / len(pixels), 0.45, 0.1)
    sparse = _ramp(len(pixels) / (max(inked.shape) - 2) ** 2, 0.65, 0.4)
    crossings = max(np.diff(rows).sum() / 2 / rows.any(1).sum() for rows in (inked, inked.T))
    return float(even * sparse * (0.15 + 0.85 * _ramp(crossings, 4.5, 2.7)))


def _ground_score(marks: Marks, pixels: NDArray, width: float, contrast: NDArray) -> float:
    """Score whether the ground around it is blank, and has the tone of the ground under it.

    The second fails for the gaps between strokes, which are marks the other way round.
    """
    near = int(width / 5 + 2.8)
    far = near + int(max(4, 2 * width, 0.15 * np.ptp(pixels, axis=0).max()))
    box, inked = _window(pixels, far, marks.ground.shape)
    band = ndimage.maximum_filter(inked, 2 * far + 1) & ~ndimage.maximum_filter(inked, 2 * near + 1)
    if not band.any():
        return 0.0
    tone = marks.picture.tone[box]
    busy = np.mean(marks.picture.roughness[box][band] > 0.35 * contrast)
    darker = (np.median(marks.ground[box][inked]) - np.quantile(tone[band], 0.75)) / contrast
    tints = marks.picture.channels[box][band] - tone[band, None]
    busy += 0.5 * np.mean(np.ptp(tints - np.median(tints, 0), axis=1) > 0.15 + 0.1 * contrast)
    return float(np.exp(-busy / 0.15) * _ramp(darker, 0.7, 0.3))


def _ink(group: _Group, tone: NDArray) -> NDArray:
    """Return the group's contrast in the picture's own pixels."""
    window = int(group.block * (3 * group.width + 4)) | 1
    corners = np.indices((group.block, group.block)).reshape(2, -1).T
    pixels = (group.block * group.pixels[:, None] + corners).reshape(-1, 2)
    box, inked = _window(pixels, window, tone.shape)
    part = group.sign * tone[box]
    contrast = ground_of(part, window) - part
    level = np.quantile(contrast[inked], 0.6)
    ink = np.zeros_like(tone)
    ink[box] = np.where(inked & (contrast > 0.3 * level), np.minimum(contrast, level), 0)
    return ink


def _window(
    pixels: NDArray, margin: int, shape: tuple[int, ...]
) -> tuple[tuple[slice, ...], NDArray[np.bool_]]:
    """Return the box around these pixels, with a margin, and a mask of them within it."""
    low, high = np.maximum(pixels.min(0) - margin, 0), np.minimum(pixels.max(0) + margin + 1, shape)
    mask = np.zeros(high - low, bool)
    mask[*(pixels - low).T] = True
    return tuple(map(slice, low, high)), mask


def _ramp(value: NDArray | float, zero: float, one: float) -> NDArray:
    """Return 0 at `zero` and 1 at `one`, with a straight line between them."""
    return np.clip((value - zero) / (one - zero), 0, 1)
