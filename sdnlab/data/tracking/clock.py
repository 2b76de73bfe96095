"""Evenly spaced frames from times that were rounded, that waver, or that each collar kept apart."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.factors import Factor
from sdnlab.data.tracking.steps import squared_steps
from sdnlab.errors import InputError

MAX_FRAMES = 10_000_000

_LATEST = 0.2  # of a frame: a fix that is farther from its frame's time belongs to none
_STRAYS = 0.1  # the share of the times that may be off the clock
_FINE = 0.05  # times with a finer last decimal may be those of a camera just below its rate
_UNEVEN = "the times are not those of evenly spaced frames: put all individuals on one clock"


class Clock(NamedTuple):
    frames: NDArray
    """This is each row's frame, counted from 0, or -1 if it lies between frames."""
    start: float
    dt: float
    jitter: float
    """This is the most by which a time misses its frame's."""


def find_clock(times: Factor, same: NDArray, positions: NDArray, counted: bool) -> Clock:
    """Find the frames of rows in order of individual and time.

    `same` says whether a row and the next are one individual's.

    Times that are `counted` are frame numbers, which are never late or rounded.
    """
    distinct, places = times.levels, times.codes
    if len(distinct) < 2:
        raise InputError(f"too few frames: tracks need at least 2, and there are {len(distinct)}")
    gaps, ticks = np.diff(distinct), None
    if not counted:
        own = np.diff(values := times.values()) * same
        steps = own[own > 0]
        if len(steps) and gaps.min() < 0.4 * np.quantile(steps, 0.25):
            return _schedule(values, same, steps)
        ticks = _rounded_ticks(distinct, places[:-1], own, positions)
    if ticks is None:
        ticks = _ticks(gaps)
    _check_span(ticks.sum())
    start, dt = float(distinct[0]), float(f"{(distinct[-1] - distinct[0]) / ticks.sum():.12g}")
    frames = np.append(0, ticks.cumsum()).astype(np.int64)
    return Clock(frames[places], start, dt, float(abs(start + dt * frames - distinct).max()))


def _check_span(frames: float) -> None:
    if frames > MAX_FRAMES:
        raise InputError(
            f"with their gaps the times span {frames:,.0f} frames, and the limit is "
            f"{MAX_FRAMES:,}: tell the sessions apart by a column called recording"
        )


def keeps_pace(times: NDArray) -> bool:
    """Tell whether these rising times are those of one frame after another, rounded."""
    gaps = np.diff(times)
    if not len(gaps) or not gaps.min() >= 0 or not gaps.any():
        return False
    return _departure(np.arange(len(times)), times) < 1.2 * gaps[gaps > 0].min()


def _departure(frames: NDArray, times: NDArray) -> float:
    """Return the range of the times about the straight line that fits them best."""
    since = times - times[0]
    return float(np.ptp(since - np.polyfit(frames, since, 1)[0] * frames))


def _single(gaps: NDArray) -> NDArray:
    """Return which gaps are one frame long, allowing for a 2 and a 3 that both stand for 2.5."""
    least = np.partition(gaps, tenth := (len(gaps) - 1) // 10)[tenth]
    return (gaps > 0.6 * least) & (gaps < 1.55 * least)


def _ticks(gaps: NDArray) -> NDArray:
    """Return the number of frames in each gap, and refuse times that are uneven."""
    single = _single(gaps)
    lengths = gaps / gaps[single].mean()
    ticks = np.where(single, 1, lengths.round())
    is_off = ~single & (ticks < 5) & (abs(lengths - ticks) > 0.35)
    if not ticks.all() or is_off.mean() > _STRAYS:
        raise InputError(_UNEVEN)
    return ticks


def _rounded_ticks(
    distinct: NDArray, places: NDArray, own: NDArray, positions: NDArray
) -> NDArray | None:
    """Count the frames in each gap, if a frame lasts one to two units of the last decimal.

    A gap of two units is then one frame, where otherwise it hides a missing one. Only the animals
    can tell which: in a missing frame they go twice as far. Each of their `own` steps in time
    starts at one of the `places` among the distinct times.
    """
    gaps = np.diff(distinct)
    unit = 10 ** np.round(np.log10(gaps.min()))
    units = (gaps / unit).round()
    if units.min() != 1 or units.max() == 1 or abs(gaps / unit - units).max() > 0.02:
        return None
    lengths, own = np.sqrt(squared_steps(positions)), (own / unit).round()
    turns = np.flatnonzero((own[:-1] * own[1:] == 2) & (lengths[:-1] * lengths[1:] > 0))
    ratios = (lengths[turns] / lengths[turns + 1]) ** (own[turns] - own[turns + 1])
    strides = _strides(units, places, own, lengths)
    # The gaps of one unit show by what factor a stride may be off, if there are enough of them.
    plain = strides[(units == 1) & np.isfinite(strides)]
    error = np.maximum(plain, 1 / plain).max() ** 2 if 2 * len(plain) > len(units) else np.inf
    is_rounded = (units == 2) & (strides < min(1.25, 2 / error))
    if len(ratios) >= 4 and np.median(ratios) <= 1.25:
        single = (units == 1) | ((units == 2) & ~(strides > max(1.6, error)))
    elif is_rounded.any():
        single = (units == 1) | is_rounded
    else:
        single = units == 1
    length = units[single].mean()
    # Where roundings are rare, one may pass for a missing frame, unless the strides deny it.
    may_hide = unit < _FINE and length < 1.15
    in_doubt = may_hide and (~single & (units <= 3) & (strides < 0.8 * units - 0.2)).any()
    if length == 1 and not in_doubt:
        return None
    ticks = np.where(single, 1, np.maximum(2, (units / length).round()))
    if not in_doubt and _departure(np.r_[0, ticks.cumsum()], distinct) < 1.2 * unit:
        return ticks
    if not may_hide and np.sum(units == 2) < 3:
        return None
    raise InputError(
        f"the times are rounded to {unit:g}, too coarsely to tell which frames are missing: "
        "give a column of frame numbers, called frame"
    )


def _strides(units: NDArray, places: NDArray, own: NDArray, lengths: NDArray) -> NDArray:
    """Return how far individuals go in each gap, over how far in a gap of one unit beside it."""
    import pandas as pd

    is_one_gap = own == np.r_[units, np.nan][places]
    steps = pd.Series(lengths).where(is_one_gap & (lengths > 0))
    plain = steps.where(own == 1)
    ratios = pd.concat([steps / plain.shift(1), steps / plain.shift(-1)])
    return ratios.groupby(np.tile(places, 2)).median().reindex(range(len(units))).to_numpy()


def _schedule(times: NDArray, same: NDArray, steps: NDArray) -> Clock:
    """Find the frames of fixes that were due at the same times, and each came a little late."""
    since, single = times - times.min(), steps[_single(steps)]
    some = since[:: 1 + len(since) // 20_000]

    def phase(dt: float) -> complex:
        return complex(np.exp(2j * np.pi * some / dt).mean())

    mean = single.mean()
    near = mean * (1 + np.linspace(-1, 1, 41) * min(0.02, 2 * mean / since.max()))
    best = max(near, key=lambda dt: abs(phase(dt)))
    # Schedules are set in round numbers, so the roundest that fits as well is taken.
    rounded = (float(f"{best:.{digits}g}") for digits in range(1, 13))
    close = (dt for dt in rounded if abs(dt / best - 1) < 0.01)
    dt = next((dt for dt in close if abs(phase(dt)) > 0.99 * abs(phase(best))), best)
    places = since / dt - np.angle(phase(dt)) / (2 * np.pi)
    frames, lateness = places.round(), abs(places - places.round())
    kept = np.flatnonzero(lateness <= _LATEST)
    individuals = np.r_[0, np.cumsum(~same)][kept]
    order = np.lexsort([lateness[kept], frames[kept], individuals])
    is_first = np.r_[True, (np.diff(frames[kept][order]) != 0) | (np.diff(individuals[order]) != 0)]
    kept = kept[order[is_first[: len(order)]]]
    if len(kept) < (1 - _STRAYS) * len(times):
        raise InputError(_UNEVEN)
    _check_span(np.ptp(frames))
    counts = np.full(len(times), -1)
    counts[kept] = frames[kept] - frames[kept].min()
    start = float(times[counts == 0].min())
    return Clock(counts, start, float(dt), float(abs(start + dt * counts - times)[kept].max()))
