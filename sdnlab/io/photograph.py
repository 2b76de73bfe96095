"""The ink in a photograph of paper, apart from shadows, ruling and the desk around it.

Lengths are shares of the picture's shorter side. Darkness is the share of the light that is
missing beside the paper around it, which a shadow does not change.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

_WIDEST_STROKE = 0.1
_FAINTEST_INK, _FAINTEST_RULING = 0.15, 0.06  # darkness
_SHORTEST_RULING = 0.3
_MOST_LINES = 2500  # to look at closely
_NEIGHBOURS = np.ones((3, 3), bool)


def find_ink(grey: NDArray) -> tuple[NDArray, bool] | None:
    """Each pixel's ink, and whether the paper is ruled. None if this is not writing on paper."""
    grey = ndimage.gaussian_filter(grey.astype(np.float32), 0.8)
    paper = _paper(grey)
    brightest = max(np.quantile(paper, 0.98), 1)
    lit = paper / brightest
    darkness = np.maximum(paper - grey, 0) / np.maximum(paper, 0.4 * brightest)  # the dark is noisy
    if darkness.max() < _FAINTEST_INK:
        return None
    darkness = np.maximum(darkness - np.median(darkness[lit >= np.median(lit)]), 0)  # the noise
    edges = ndimage.morphological_gradient(np.log(paper + 1), 7) > 0.12
    ruling = _ruling(darkness, edges)
    marks = np.where(darkness > ruling, darkness, 0)
    ink = _writing(marks, lit, edges, ruling > 0)
    if ink is None or not _lies_on_paper(ink, marks, grey, paper):
        return None
    lines = (darkness > _FAINTEST_RULING) & (marks == 0) & ~ndimage.maximum_filter(ink, 15)
    return marks * ink, np.count_nonzero(lines) > 3 * min(grey.shape)


def _paper(grey: NDArray) -> NDArray:
    """The picture with its strokes filled in. The padding keeps a thin strip of desk as it is."""
    width = int(_WIDEST_STROKE * min(grey.shape)) | 1
    padded = np.pad(ndimage.gaussian_filter(grey, 0.8), width, "edge")
    return ndimage.grey_closing(padded, width)[width:-width, width:-width]


def _ruling(darkness: NDArray, edges: NDArray[np.bool_]) -> NDArray:
    """How dark the ruling can make each pixel.

    A ruled line is straight and has parallels like it; or, as a margin does, it crosses the whole
    picture, or is faint and crosses the sheet. A pen's stroke does none of these.
    """
    side, flat = min(darkness.shape), darkness.ravel()
    dark, shortest = darkness > _FAINTEST_RULING, int(_SHORTEST_RULING * side)
    angles, offsets, pixels, inside = _lines(dark, shortest)
    runs = ndimage.maximum_filter1d(dark.ravel()[pixels] & inside, 5)
    runs = ndimage.grey_opening(runs, (1, shortest), mode="constant") & inside
    found = runs.any(1)
    angles, offsets, pixels, inside, runs = (
        a[found] for a in (angles, offsets, pixels, inside, runs)
    )
    first, last = runs.argmax(1), runs.shape[1] - 1 - runs[:, ::-1].argmax(1)
    levels = np.array(
        [np.quantile(flat[line[run]], 0.4) for line, run in zip(pixels, runs, strict=True)]
    )

    def both_end_at(stops: NDArray[np.bool_], reach: float) -> NDArray[np.bool_]:
        near = ndimage.maximum_filter1d(stops, 2 * int(reach * side) + 1, mode="constant", cval=1)
        return near[np.arange(len(near)), first] & near[np.arange(len(near)), last]

    crosses_sheet = both_end_at(edges.ravel()[pixels] | ~inside, 0.07)
    is_faint = levels < 0.55 * np.quantile(flat, 0.999)
    is_ruled = both_end_at(~inside, 0.02) | (crosses_sheet & is_faint)
    is_long = crosses_sheet | (last - first > 0.5 * side)
    for k in np.flatnonzero(is_long & ~is_ruled):
        turn = np.cos(angles - angles[k])
        alike = (
            is_long
            & (abs(turn) > 0.995)
            & (abs(np.log((levels + 0.01) / (levels[k] + 0.01))) < 0.35)
        )
        places = np.sort((offsets * np.sign(turn))[alike])
        is_ruled[k] = np.count_nonzero(np.diff(places) > 0.03 * side) >= 2

    ceiling = np.zeros_like(flat)
    for k in np.flatnonzero(is_ruled):
        span = pixels[k, first[k] : last[k] + 1]
        ceiling[span] = np.maximum(ceiling[span], 1.3 * levels[k] + 0.04)
    return ndimage.maximum_filter(ceiling.reshape(darkness.shape), 3)


def _lines(dark: NDArray[np.bool_], least: int) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Hough's transform: the lines that have at least so many dark pixels.

    Gives their angles, their offsets, their pixels' flat indices, and which of those are real.
    """
    height, width = dark.shape
    radius = int(np.hypot(height, width) / 2) + 2
    y, x = (np.argwhere(dark) - [height // 2, width // 2]).astype(np.float32).T
    angles = np.linspace(0, np.pi, 480, endpoint=False, dtype=np.float32)
    cos, sin = np.cos(angles), np.sin(angles)
    votes = np.array(
        [
            np.bincount((x * c + y * s + (radius + 0.5)).astype(np.intp), minlength=2 * radius)
            for c, s in zip(cos, sin, strict=True)
        ]
    )
    # Of a fan of lines that share most of their pixels, only the best few.
    best = ndimage.maximum_filter(votes, 9)
    angle, offset = np.nonzero((votes >= least) & (votes >= 0.8 * best))
    standing = (votes - votes.mean(1, keepdims=True))[angle, offset]
    order = np.argsort(-standing)[:_MOST_LINES]
    angle, offset = angle[order, None], offset[order, None] - radius
    c, s = cos[angle], sin[angle]
    along = np.arange(-radius, radius + 1)
    column = np.rint(offset * c - along * s).astype(np.intp) + width // 2
    row = np.rint(offset * s + along * c).astype(np.intp) + height // 2
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    return angles[angle[:, 0]], offset[:, 0], np.where(inside, row * width + column, 0), inside


def _writing(
    marks: NDArray, lit: NDArray, edges: NDArray[np.bool_], ruled: NDArray[np.bool_]
) -> NDArray[np.bool_] | None:
    """The strongest mark that lies free on the paper, and those like it close by.

    None if most of the marks are elsewhere, as in scenery.
    """
    side = min(marks.shape)
    margin = np.ones(marks.shape, bool)
    margin[2:-2, 2:-2] = False
    clear = ~(margin | edges | ruled)
    likely = marks * np.sqrt(lit) * clear
    top = np.argpartition(likely.ravel(), -side // 4)[-side // 4 :]
    strength = np.median(marks.ravel()[top])
    if strength < _FAINTEST_INK:
        return None
    inked = marks > 0.45 * strength
    labels, count = ndimage.label(inked, _NEIGHBOURS)

    def total(values: NDArray) -> NDArray:
        return np.bincount(labels[inked], values[inked], count + 1)

    area = np.maximum(total(inked), 1)
    is_free = (total(margin) == 0) & (total(edges) < 0.6 * area) & (total(ruled) < 0.9 * area)
    mass = total(marks**2 * lit) * is_free
    spans = [max(s.stop - s.start for s in box) for box in ndimage.find_objects(labels)]
    strokes = mass * (np.square([0, *spans]) > 3.5 * area)  # a disc gives 4 / π
    if not strokes.any():
        return None
    first = strokes.argmax()
    darkness = total(marks) / area
    alike = is_free & (darkness > 0.65 * darkness[first]) & (mass > 0.01 * mass[first])
    taken = np.arange(count + 1) == first
    for _ in range(8):
        size = max(np.ptp(np.argwhere(taken[labels]), axis=0))
        gap = np.full(count + 1, np.inf)
        np.minimum.at(gap, labels[inked], ndimage.distance_transform_edt(~taken[labels])[inked])
        near = alike & (gap < size * np.where(mass > 0.1 * mass[first], 0.6, 0.12) + 4)
        if not (near & ~taken).any():
            break
        taken |= near
    return taken[labels] if mass[taken].sum() > 0.5 * mass.sum() else None


def _lies_on_paper(ink: NDArray[np.bool_], marks: NDArray, grey: NDArray, paper: NDArray) -> bool:
    """Strokes are long and thin, with blank paper around them. Blobs and scenery are not."""
    depth = ndimage.distance_transform_edt(ink)
    thickness = 4 * depth[ink].mean() - 2
    (top, left), (bottom, right) = np.argwhere(ink).min(0), np.argwhere(ink).max(0) + 1
    size = max(bottom - top, right - left)
    if size < 4 * thickness or size < 0.07 * min(ink.shape):
        return False
    distance = ndimage.distance_transform_edt(~ink)
    around = (distance > 2 + thickness / 2) & (distance < 4 + thickness + 0.15 * size)
    if not around.any():
        return False
    level, shade = np.median(marks[ink]), np.median(paper[ink])
    is_blank = np.mean((marks * np.minimum(paper / shade, 1))[around] > 0.33 * level) < 0.04
    # The gaps between light strokes are dark and thin too, but the ground around is as dark.
    is_ground = np.quantile(grey[around], 0.75) > 0.75 * shade > 0.15 * paper.max()
    return bool(is_blank and is_ground)
