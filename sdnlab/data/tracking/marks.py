"""Positions that a tracker writes for an individual that it has lost, such as 0,0 or -1,-1.

A place is such a mark if individuals jump to it and back. One who walks there keeps her position.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

MARKS = (0, -1, -9, *(sign * (10**digits - 1) for digits in range(2, 7) for sign in (1, -1)))
"""These are the usual marks. Any other takes more evidence."""

_MOST_MARKS = 6
_WALK, _JUMP, _LEAP = 2, 3, 20  # times the individual's step nearby


def find_marks(positions: NDArray, individuals: NDArray, times: NDArray) -> dict[str, NDArray]:
    """Return the rows that hold each mark, among rows in order of individual and time."""
    found: dict[str, NDArray] = {}
    rows = np.flatnonzero(np.isfinite(positions[:, 0]))
    while len(found) < _MOST_MARKS and len(rows) > 1:
        places = positions[rows, :2]
        steps = _steps(places, individuals[rows], times[rows])
        for name, there, is_usual in _candidates(places, steps):
            if name not in found and (lost := _lost(places, there, steps, is_usual)).any():
                # The steps to a mark would make marks of its neighbours, so they are taken anew.
                found[name], rows = rows[lost], rows[~lost]
                break
        else:
            break
    return found


def _steps(positions: NDArray, individuals: NDArray, times: NDArray) -> NDArray:
    """Return each row's distance to the next, per frame, with NaN between individuals."""
    same, gaps = np.diff(individuals) == 0, np.diff(times)
    frames = gaps / (np.median(gaps[same]) or 1) if same.any() else gaps
    return np.where(same, np.hypot(*np.diff(positions, axis=0).T) / np.maximum(frames, 1), np.nan)


def _candidates(positions: NDArray, steps: NDArray) -> Iterator[tuple[str, NDArray, bool]]:
    """Yield the usual marks that occur, and the repeated places that the longest steps lead to."""
    import pandas as pd

    x, y = np.ascontiguousarray(positions.T)
    for mark in MARKS:
        both, either = (x == mark) & (y == mark), (x == mark) | (y == mark)
        if both.any():
            yield f"{mark},{mark}", both, True
        if (either & ~both).any():
            yield str(mark), either, False
    codes, places = pd.factorize(x + 1j * y)
    lengths = np.nan_to_num(steps)
    travel = np.bincount(codes, np.r_[0, lengths] + np.r_[lengths, 0]) * (np.bincount(codes) > 1)
    for code in np.argsort(travel)[:-5:-1]:
        if travel[code]:
            yield f"{places[code].real:g},{places[code].imag:g}", codes == code, False


def _lost(positions: NDArray, there: NDArray, steps: NDArray, is_usual: bool) -> NDArray:
    """Return a mask of the rows that are `there`, and were not reached by walking."""
    lost, rows = np.zeros_like(there), np.flatnonzero(there)
    elsewhere = np.where(there[:-1] | there[1:], np.nan, steps)
    some = elsewhere[:: 1 + len(steps) // 50_000]
    pace = np.median(some[some > 0]) if (some > 0).any() else np.nan
    # A stay is a run of rows there. It is judged by the step into it and the step out of it.
    steps, elsewhere = (np.pad(each, 2, constant_values=np.nan) for each in (steps, elsewhere))
    goes_on = (np.diff(rows) == 1) & np.isfinite(steps[rows[:-1] + 2])
    firsts, lasts = rows[np.r_[True, ~goes_on]], rows[np.r_[~goes_on, True]]
    nearby = np.array([elsewhere[firsts], elsewhere[lasts + 3]])
    ratios = np.array([steps[firsts + 1], steps[lasts + 2]]) / np.fmax(nearby, pace)
    # A jump to a lone stray point and back says nothing against the place where one rests.
    counted = ratios if is_usual else ratios[np.isfinite(nearby)]
    counted = counted[np.isfinite(counted)]
    before, after = positions[firsts - 1], positions[(lasts + 1) % len(positions)]
    returns = np.hypot(*(after - before).T) < np.hypot(*(positions[firsts] - before).T) / 2
    if _is_mark(counted, ratios.min(0)[returns], is_usual):
        is_lost = ~(np.fmax(*ratios) <= _WALK)
    elif is_usual and not len(counted):
        is_lost = np.full(len(firsts), _is_empty_slot(positions, there))
    else:
        return lost
    lost[rows] = np.repeat(is_lost, lasts - firsts + 1)
    return lost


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
