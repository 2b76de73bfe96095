"""The day of each time of day, where a file gives no dates."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import Advice, InputError
from sdnlab.io.profile import Partition
from sdnlab.io.table import quote

HOUR, DAY = 3600.0, 86400.0


def past_midnight(times: NDArray, recordings: NDArray, ids: NDArray, column: str) -> NDArray:
    """Return the rows' times, counted on through each midnight that their recording passes.

    Recordings and ids are given by their codes, and the rows are in the order of their writing.
    """
    times, rows, partition = times.copy(), np.arange(len(times)), Partition.of(recordings)
    for places in (rows[partition.rows(k)] for k in range(len(partition.sizes))):
        if len(places := places[np.isfinite(times[places])]) > 1:
            times[places] += DAY * _days(times[places] % DAY, ids[places], column)
    return times


def _days(times: NDArray, ids: NDArray, column: str) -> NDArray:
    """Return the midnights before each time of one recording."""
    import pandas as pd

    own = pd.Series(times).groupby(ids)
    steps, starts = own.diff(), own.transform("first").to_numpy()
    is_ordered = 4 * (steps < 0).sum() <= (steps > 0).sum()
    days = (is_ordered & (steps < -DAY / 2)).groupby(ids).cumsum().to_numpy()
    first_start, rest = _longest_pause(starts)
    if days.any() and rest > DAY - HOUR:  # all set out together
        return days + (starts < first_start)
    if is_ordered and np.mean(np.diff(ids) != 0) > 0.5:  # the rows go frame by frame
        falls = np.diff(times, prepend=times[0])
        days = np.cumsum(falls < -DAY / 2) - np.cumsum(falls > DAY - HOUR)
        if days.max() > 0:
            return days - days.min()
        days = np.zeros_like(days)
    start, pause = _longest_pause(times)
    usual = np.median(np.diff(distinct)) if len(distinct := np.unique(times)) > 1 else 0
    usual = max(usual, steps.abs().where(steps != 0).quantile(0.1) if is_ordered else 0)
    has_pause = pause > max(HOUR, 3 * usual)
    reaches_midnight = DAY - np.ptp(times) <= 3 * usual
    if not days.any() and not (reaches_midnight and has_pause):
        return days
    counted = (times < start).astype(int)
    agrees = pd.Series(counted - days).groupby(ids).nunique().max() == 1
    if (has_pause and agrees) or (not days.any() and pause > DAY / 2):
        return counted
    raise InputError(
        Advice(
            f"the times in column {quote(column)} pass midnight, and the order of the rows does "
            "not tell each one's day: add a column of dates, or name another with --time",
            "time",
        )
    )


def _longest_pause(times: NDArray) -> tuple[float, float]:
    """Return the end and the length of the longest part of the clock's face without a time."""
    distinct = np.unique(times)
    pauses = np.diff(distinct, prepend=distinct[-1] - DAY)
    return distinct[pauses.argmax()], pauses.max()
