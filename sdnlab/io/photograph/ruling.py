"""Taking the lines off ruled or squared paper, and leaving the strokes that cross them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sdnlab.io.photograph.marks import ground_of, texture_of

_WIDEST = 9  # pixels
_FAINTEST = 0.03
_SHORTEST = 0.25  # of the picture's shorter side
_ANGLES = 720
_MOST_VOTERS, _MOST_LINES = 12_000, 600


@dataclass(frozen=True, eq=False)
class _Line:
    """A straight run of dark pixels."""

    normal: tuple[float, float]
    middle: tuple[float, float]
    pixels: NDArray
    """These are the pixels' flat indices, in order."""
    contrast: float
    tone: float
    crosses: bool
    """This is True if the line runs from one side of the picture to another."""


def without_ruling(tone: NDArray) -> NDArray:
    """Return the picture with the paper's tone in place of its ruling."""
    contrast = ground_of(tone, _WIDEST) - tone
    texture = texture_of(contrast)
    contrast = np.maximum(contrast - texture, 0)
    lines = _ruled(_straight_lines(tone, contrast, contrast > _FAINTEST + texture), min(tone.shape))
    if not lines:
        return tone
    expected = np.zeros(tone.size, np.float32)
    for line in lines:
        expected[line.pixels] = np.maximum(expected[line.pixels], line.contrast)
    expected = ndimage.maximum_filter(expected.reshape(tone.shape), 5)
    # Where a stroke crosses a line, it is darker than the line, or goes on at both sides of it.
    is_ruling = contrast < 1.5 * expected + np.where(expected > 0, _FAINTEST, 0)
    strokes = ndimage.grey_closing(np.where(is_ruling, 0, contrast), 7)
    return tone + np.where(is_ruling, np.maximum(contrast - strokes, 0), 0)


def _ruled(lines: list[_Line], side: int) -> list[_Line]:
    """Return the lines that cross the picture, or have parallels like them, or are a margin.

    A pen's stroke does none of these.
    """
    normal, middle = np.array([ln.normal for ln in lines]), np.array([ln.middle for ln in lines])
    contrast, tone = np.array([ln.contrast for ln in lines]), np.array([ln.tone for ln in lines])
    length = np.array([len(line.pixels) for line in lines])
    is_ruled = np.array([line.crosses for line in lines], bool)
    for k in np.flatnonzero(~is_ruled):
        is_long = length[k] > 0.5 * side
        alike = (abs(normal @ normal[k]) > 0.995) & (abs(np.log(contrast / contrast[k])) < 0.4)
        alike &= is_long | (abs(tone - tone[k]) < 0.3)  # the desk's grain is no parallel of a 1
        places = np.sort(middle[alike] @ normal[k])
        parallels = np.count_nonzero(np.diff(places) > max(0.01 * side, 5))
        is_ruled[k] = parallels >= (2 if is_long else 4)
    if is_ruled.any():
        is_faint = contrast < 2.5 * np.median(contrast[is_ruled])
        is_ruled |= is_faint & (length > max(0.5 * side, 0.8 * np.median(length[is_ruled])))
    return [line for line, ruled in zip(lines, is_ruled, strict=True) if ruled]


def _straight_lines(tone: NDArray, contrast: NDArray, dark: NDArray[np.bool_]) -> list[_Line]:
    """Return the longest run along each line that Hough's transform finds."""
    height, width = dark.shape
    shortest, radius = int(_SHORTEST * min(dark.shape)) + 1, int(np.hypot(height, width) / 2) + 2
    crest = contrast >= np.minimum(*(ndimage.maximum_filter1d(contrast, 5, k) for k in (0, 1)))
    angles, offsets = _hough(dark & crest, shortest, radius)
    cos, sin, along = np.cos(angles)[:, None], np.sin(angles)[:, None], np.arange(-radius, radius)
    column = np.rint(offsets[:, None] * cos - along * sin).astype(np.intp) + width // 2
    row = np.rint(offsets[:, None] * sin + along * cos).astype(np.intp) + height // 2
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    pixels = np.where(inside, row * width + column, 0)
    runs = ndimage.maximum_filter1d(dark.ravel()[pixels] & inside, 7)
    runs = ndimage.grey_opening(runs, (1, shortest), mode="constant") & inside
    strongest = ndimage.maximum_filter(contrast, 3).ravel()
    lines = []
    for k in np.flatnonzero(runs.any(1)):
        first, last = np.flatnonzero(runs[k])[[0, -1]]
        level = float(np.median(strongest[pixels[k, runs[k]]]))
        crosses = bool(runs[k].sum() > 0.95 * inside[k].sum())
        run = pixels[k, first : last + 1]
        normal, middle = (sin[k, 0], cos[k, 0]), divmod(run[len(run) // 2], width)
        lines.append(_Line(normal, middle, run, level, tone.ravel()[run].mean(), crosses))
    return lines


def _hough(voters: NDArray[np.bool_], least: int, radius: int) -> tuple[NDArray, NDArray]:
    """Return the angles, and the offsets from the centre, of the lines through most pixels."""
    places = (np.argwhere(voters) - np.array(voters.shape) // 2).astype(np.float32)
    share = min(1, _MOST_VOTERS / max(len(places), 1))
    y, x = places[np.random.default_rng(0).random(len(places)) < share].T
    angles = np.linspace(0, np.pi, _ANGLES, endpoint=False, dtype=np.float32)
    votes = np.array(
        [
            np.bincount((x * c + y * s + (radius + 0.5)).astype(np.intp), minlength=2 * radius)
            for c, s in zip(np.cos(angles), np.sin(angles), strict=True)
        ],
        np.float32,
    )
    votes = ndimage.uniform_filter1d(votes, 2) * 2
    standing = votes - ndimage.uniform_filter1d(votes, 15)
    is_peak = standing >= ndimage.maximum_filter(standing, 5)
    angle, offset = np.nonzero(is_peak & (votes >= 0.6 * share * least))
    order = np.argsort(-standing[angle, offset])[:_MOST_LINES]
    return angles[angle[order]], offset[order] - radius - 0.5
