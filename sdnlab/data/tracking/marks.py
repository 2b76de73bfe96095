"""Positions that a tracker writes for an individual that it has lost, such as 0,0 or -1,-1.

A place is such a mark if individuals jump to it and back. One who walks there keeps her position.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.factors import Factor
from sdnlab.data.tracking.steps import squared_steps

MARKS = (0, -1, -9, *(sign * (10**digits - 1) for digits in range(2, 7) for sign in (1, -1)))
"""These are the usual marks. Any other takes more evidence."""

_MOST_MARKS = 6
_WALK, _JUMP, _LEAP = 2, 3, 20  # times the individual's step nearby
_SAMPLE = 20_000  # steps that give a median
_LONGEST, _LONGEST_SHARE = 2_000, 0.02  # of the steps, whose ends may be an unusual mark


def find_marks(positions: NDArray, individuals: NDArray, times: Factor) -> dict[str, NDArray]:
    """Return the rows that hold each mark, among rows in order of individual and time."""
    found: dict[str, NDArray] = {}
    is_left = np.isfinite(positions[:, 0])
    while len(found) < _MOST_MARKS and np.count_nonzero(is_left) > 1:
        rows = slice(None) if is_left.all() else np.flatnonzero(is_left)
        places = positions[rows, :2]
        steps = _steps(places, individuals[rows], times.codes[rows], times.levels)
        for name, there, is_usual in _candidates(places, steps):
            if name not in found and len(lost := _lost(places, there, steps, is_usual)):
                # The steps to a mark would make marks of its neighbours, so they are taken anew.
                found[name] = lost if isinstance(rows, slice) else rows[lost]
                is_left[found[name]] = False
                break
        else:
            break
    return found


def _steps(positions: NDArray, individuals: NDArray, codes: NDArray, times: NDArray) -> NDArray:
    """Return each row's distance to the next, per frame, with NaN between individuals."""
    steps, same = squared_steps(positions), individuals[1:] == individuals[:-1]
    steps[~same] = np.nan
    np.sqrt(steps, out=steps)

    def gaps(rows: NDArray) -> NDArray:
        return times[codes[rows + 1]] - times[codes[rows]]

    some = np.arange(0, len(steps), 1 + len(steps) // _SAMPLE)
    if len(some := some[same[some]]):
        frame = np.median(gaps(some)) or 1
        is_long = np.append(np.diff(times) > frame, False)
        rows = np.flatnonzero(same & ((np.diff(codes) > 1) | is_long[codes[:-1]]))
        steps[rows] /= np.maximum(gaps(rows) / frame, 1)
    return steps


def _candidates(positions: NDArray, steps: NDArray) -> Iterator[tuple[str, NDArray, bool]]:
    """Yield the usual marks that occur, and the repeated places that the longest steps lead to.

    Each comes with the rows that are there.
    """
    cells = positions.ravel()
    low, high = cells.min(), cells.max()
    for mark in (mark for mark in MARKS if low <= mark <= high):
        rows = np.flatnonzero(cells == mark) // 2
        is_second = np.diff(rows, prepend=-1) == 0
        if is_second.any():
            yield f"{mark},{mark}", rows[is_second], True
        if len(rows) > 2 * np.count_nonzero(is_second):
            yield str(mark), rows[~is_second], False
    places = cells.view(complex)
    for place in _most_travelled(places, steps):
        yield f"{place.real:g},{place.imag:g}", np.flatnonzero(places == place), False


def _most_travelled(places: NDArray, steps: NDArray) -> NDArray:
    """Return up to four repeated places, by the sum of the longest steps to and from them."""
    import pandas as pd

    some = np.nan_to_num(steps[:: 1 + len(steps) // _SAMPLE])
    shorter = int(len(some) * (1 - max(_LONGEST_SHARE, _LONGEST / len(steps))))
    long = np.flatnonzero(steps >= (np.partition(some, shorter)[shorter] if shorter > 0 else 0))
    long = long[steps[long] > 0]
    codes, distinct = pd.factorize(places[np.concatenate([long, long + 1])])
    travel = np.bincount(codes, np.tile(steps[long], 2))
    visits = np.append(np.diff(long, prepend=-2) > 1, np.ones(len(long)))  # no row counts twice
    repeated = np.flatnonzero(np.bincount(codes, visits) > 1)
    return distinct[repeated[np.argsort(travel[repeated])[:-5:-1]]]


def _lost(positions: NDArray, rows: NDArray, steps: NDArray, is_usual: bool) -> NDArray:
    """Return those of the rows at one place that were not reached by walking."""
    there = np.zeros(len(positions), bool)
    there[rows] = True

    def step(starts: NDArray) -> NDArray:
        exists = (starts >= 0) & (starts < len(steps))
        return np.where(exists, steps.take(starts, mode="clip"), np.nan)

    def elsewhere(starts: NDArray) -> NDArray:
        touches = there.take(starts, mode="clip") | there.take(starts + 1, mode="clip")
        return np.where(touches, np.nan, step(starts))

    some = elsewhere(np.arange(0, len(steps), 1 + len(steps) // _SAMPLE))
    pace = np.median(some[some > 0]) if (some > 0).any() else np.nan
    # A stay is a run of rows there. It is judged by the step into it and the step out of it.
    goes_on = (np.diff(rows) == 1) & np.isfinite(steps[rows[:-1]])
    firsts, lasts = rows[np.append(True, ~goes_on)], rows[np.append(~goes_on, True)]
    nearby = elsewhere(np.array([firsts - 2, lasts + 1]))
    ratios = step(np.array([firsts - 1, lasts])) / np.fmax(nearby, pace)
    # A jump to a lone stray point and back says nothing against the place where one rests.
    counted = ratios if is_usual else ratios[np.isfinite(nearby)]
    counted = counted[np.isfinite(counted)]
    before, after = positions[firsts - 1], positions[(lasts + 1) % len(positions)]
    returns = np.hypot(*(after - before).T) < np.hypot(*(positions[firsts] - before).T) / 2
    if _is_mark(counted, ratios.min(0)[returns], is_usual):
        return rows[np.repeat(~(np.fmax(*ratios) <= _WALK), lasts - firsts + 1)]
    return rows if is_usual and not len(counted) and _is_empty_slot(positions, there) else rows[:0]


def _is_mark(passages: NDArray, round_trips: NDArray, is_usual: bool) -> bool:
    """Tell whether the steps to and from a place, over those nearby, are too long for darts.

    `round_trips` has the shorter of the two for each stay that ends about where it began.
    """
    count, jumps, leaps = len(passages), np.sum(passages > _JUMP), np.sum(passages > _LEAP)
    if jumps >= max(5, 0.6 * count):
        return True
    if is_usual:
        return bool(np.sum(round_trips > _JUMP) >= max(1, count / 8) or leaps >= max(1, count / 2))
    return bool((round_trips > _LEAP).any() and jumps >= max(2, count / 2))


def _is_empty_slot(positions: NDArray, there: NDArray) -> bool:
    """Tell whether a mark that nobody enters or leaves stands for those who were never found.

    One may rest at the origin, but not at -1,-1 or 9999,9999 where nobody else comes near.
    """
    place, others = positions[there][0], positions[~there]
    is_inside = len(others) and (others.min(0) <= place).all() and (place <= others.max(0)).all()
    return bool(place.any() and not is_inside)
