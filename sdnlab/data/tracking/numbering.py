"""Ids that only number each frame's detections, and so follow nobody."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.rows import Rows
from sdnlab.errors import Advice, InputError
from sdnlab.io.table import quote, run_starts

_MOST_FRAMES, _MOST_ROWS = 1000, 50_000  # that are looked at
_SAMPLE, _LEAST_PAIRS = 300, 5  # the links, and the pairs of frames, that give the usual distance
_MOST_SWAPS = 0.05  # the share of its links that a poor tracker may get wrong


class _Film(NamedTuple):
    """Positions in order of frame and id, with each frame's first row and number of rows."""

    positions: NDArray
    firsts: NDArray
    sizes: NDArray

    def rows(self, frames: NDArray) -> NDArray:
        return self.firsts[frames].repeat(self.sizes[frames]) + _counts(self.sizes[frames])

    def nearest(self, rows: NDArray, frames: NDArray, k: int = 1) -> NDArray:
        """Return each row's distance to the k-th nearest in the frame that is given for it."""
        from scipy.spatial import KDTree

        if not len(rows):
            return np.empty(0)
        distinct = np.unique(frames)
        here, there = self.positions[rows], self.positions[self.rows(distinct)]
        far = 10 * (max(here.max(), there.max()) - min(here.min(), there.min())) + 1
        there = np.column_stack([there, far * distinct.repeat(self.sizes[distinct])])
        tree = KDTree(there, balanced_tree=False, compact_nodes=False)
        return tree.query(np.column_stack([here, far * frames]), [k])[0][:, 0]


def refuse_numbering(rows: Rows, column: str) -> None:
    """Refuse ids that count from the start in each frame, and pass from one body to another."""
    import pandas as pd

    numbers = np.asarray(pd.to_numeric(rows.id.levels, errors="coerce"), float)
    if not len(rows) or numbers.min() not in (0, 1):
        return
    frames = rows.recording.paired(rows.time)
    stride = 1 + max(len(frames.levels) // _MOST_FRAMES, len(rows) // _MOST_ROWS)
    some = np.flatnonzero((np.arange(len(frames.levels)) % stride < 2)[frames.codes])
    ranks = numbers.argsort().argsort().astype(rows.id.codes.dtype)
    some = some[np.lexsort([ranks[rows.id.codes[some]], frames.codes[some]])]
    firsts = np.flatnonzero(run_starts(frames.codes[some]))
    sizes = np.diff(firsts, append=len(some))
    is_place = numbers[rows.id.codes[some]] - numbers.min() == _counts(sizes)
    is_counted = np.logical_and.reduceat(is_place, firsts)
    if is_counted.mean() < 0.9:  # a row that was left out leaves a hole
        return
    recordings, is_fit = rows.recording.codes[some[firsts]], is_counted & (sizes > 1)
    is_looked_at = frames.codes[some[firsts[:-1]]].astype(int) % stride == 0
    is_linked = is_looked_at & (recordings[1:] == recordings[:-1]) & is_fit[1:] & is_fit[:-1]
    film = _Film(rows.positions.take(some, axis=0), firsts, sizes)
    if is_linked.any() and _follow_nobody(film, np.flatnonzero(is_linked)):
        raise InputError(
            Advice(
                f"column {quote(column)} seems to number each frame's detections afresh, since its "
                "ids pass from one body to another: link them with a tracker, or name the column "
                f"of tracks with --id. If it is that column, give --id {column}",
                "id",
            )
        )


def _follow_nobody(film: _Film, pairs: NDArray) -> bool:
    """Tell whether ids change hands too often, or just as a numbering would make them.

    Each pair is given by the first of two successive frames. A link is an id that is in both.
    """
    positions, firsts, sizes = film
    shared = np.minimum(sizes[pairs], sizes[pairs + 1])
    frames = pairs.repeat(shared)
    links = firsts[frames] + _counts(shared)
    moves = positions.take(links + sizes[frames], axis=0) - positions.take(links, axis=0)
    steps = np.sqrt(np.einsum("nd,nd->n", moves, moves))

    def nearest(some: NDArray) -> NDArray:
        return film.nearest(links[some], frames[some] + 1)

    def are_plain(some: NDArray) -> NDArray:
        """Tell of each link whether it is plain who it is in the next frame."""
        return 4 * nearest(some) < film.nearest(links[some], frames[some], 2)

    stride = 1 + min(len(links) // _SAMPLE, len(pairs) // _LEAST_PAIRS)
    sample = np.flatnonzero((np.arange(len(pairs)) % stride == 0).repeat(shared))
    sample = sample[:: 1 + len(sample) // (2 * _SAMPLE)]
    long = np.flatnonzero(steps > 5 * np.median(nearest(sample)))
    if not len(swapped := long[steps[long] > 3 * nearest(long)]):
        return False
    swaps = np.unique(frames[swapped])
    both = np.union1d(swaps, swaps + 1)
    rows = film.rows(both)[_counts(sizes[both]) > 0]
    rising = positions[rows] > positions[rows - 1]
    are_sorted = len(rising) >= 8 and abs(rising.mean(0) - 0.5).max() > 0.45
    close_up = np.count_nonzero(sizes[swaps + 1] < sizes[swaps]) > 1
    if are_sorted or close_up:
        return True
    most = _MOST_SWAPS * len(links)
    if len(swapped) <= most or are_plain(sample).mean() <= 0.5:
        return False
    return bool(are_plain(swapped).sum() > most)


def _counts(sizes: NDArray) -> NDArray:
    """Return the numbers from 0 up to each size, one run after another."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
