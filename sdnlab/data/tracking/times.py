"""A table's column of frames or times, as numbers."""

import re
from collections.abc import Callable, Sequence
from datetime import timezone
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.labels import DATE, FRAME, SECONDS, TIME, unit_named, unit_of, with_role
from sdnlab.data.tracking.midnight import DAY
from sdnlab.data.tracking.positions import numbers
from sdnlab.errors import Advice, InputError
from sdnlab.io.names import has_role
from sdnlab.io.profile import are_whole
from sdnlab.io.quiet import quiet
from sdnlab.io.table import Column, quote

if TYPE_CHECKING:
    import pandas as pd

_DATE = re.compile(
    r"\d{1,4}(?P<mark>[-/. ])(\d\d?|[^\W\d]{3,9})(?P=mark)\d{1,4}"
    r"|\d\d?[^\W\d]{3}\d{2,4}|[^\W\d]{3,9}[ -]\d\d?,?[ -]\d{4}|(19|20)\d{6}"
)
_DURATION = re.compile(r"(\d+ days? )?\d+:\d\d(:\d\d([.,]\d+)?)?")
_HALF_DAY = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:[\d.,]+)?\s?(?P<half>[ap])\.?m\b\.?", re.I
)
_SAMPLE = 1000  # rows that show what a column holds
_ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)$")


class Timing(NamedTuple):
    """The unit and the origin of a table's times."""

    column: str = ""
    counts_frames: bool = True
    seconds: float | None = None
    """One unit of the times has this many seconds, if the table says."""
    dated: bool = False
    """This is True if the times are the seconds since 1970."""
    of_day: bool = False
    """This is True if the times start again at midnight, with no date that turns."""
    has_colons: bool = False
    """This is True if the times are written as hours, minutes and seconds."""
    zone: timezone | None = None
    """This is the first date's offset from UTC, if it states one."""


def read_times(
    columns: Sequence[Column], column: Column | None = None
) -> tuple[NDArray, Timing] | None:
    """Read the times in `column`, or else in the first of the usual columns that changes."""
    frames, clocks = with_role(columns, FRAME), with_role(columns, TIME)
    usual = [each for each in (*frames, *clocks) if not each.is_text or _is_clock(each, columns)]
    usual.sort(key=lambda each: (each not in frames, _is_day(each), not each.is_text))
    column = column or next(filter(_changes, usual), None) or next(iter(frames + clocks), None)
    if column is None:
        return None
    times, timing = _in_column(column, columns)
    if column not in frames:
        return times, timing
    timing = Timing(column.name, counts_frames=are_whole(times))
    stated = stated_seconds(columns)
    return times, timing if stated is None else timing._replace(seconds=slope(times, stated))


def stated_seconds(columns: Sequence[Column]) -> NDArray | None:
    """Return each row's seconds by the first column of times that has a unit, if there is one."""
    for clock in with_role(columns, TIME):
        if not clock.fault and (unit := _seconds_in(clock)):
            return clock.values * unit
    return None


def instant(text: str, zone: timezone | None = None) -> float:
    """Return the seconds since 1970 of a time in ISO 8601.

    Without a zone of its own it is in `zone`, or else in UTC.
    """
    if np.isnan(seconds := _instants([text])[0]):
        raise InputError(f"{quote(text)} is neither a number nor a time like 2024-05-01T10:00:00")
    is_local = zone and not _ZONE.search(text.strip())
    return float(seconds) - (zone.utcoffset(None).total_seconds() if zone and is_local else 0)


def since_midnight(text: str) -> float | None:
    """Return the seconds of a time like 14:03 or 2:03:32.4 PM, or None for any other text."""
    found = re.fullmatch(r"(\d{1,6}):([0-5]\d)(?::([0-5]\d(\.\d+)?))?", _on_24_hours(text.strip()))
    return 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3] or 0) if found else None


def _zone(text: str) -> timezone | None:
    import pandas as pd

    if not (found := _ZONE.search(text)):
        return None
    noon = pd.to_datetime(f"2000-01-01T12:00{found[2].replace('UTC', 'Z')}", errors="coerce")
    offset = None if pd.isna(noon) else noon.utcoffset()
    return None if offset is None else timezone(offset)


def _in_column(column: Column, columns: Sequence[Column]) -> tuple[NDArray, Timing]:
    import pandas as pd

    if not (column.is_text and column.fault):
        return numbers(column), Timing(column.name, False, _seconds_in(column))
    if not _DURATION.fullmatch(first := _on_24_hours(_first_word(column))):
        times = _seconds(column, _instants)
        return times, Timing(column.name, False, 1.0, dated=True, zone=_zone(first))
    day = _day_beside(column, columns)
    seconds = ":00" if day and first.count(":") == 1 else ""

    def durations(texts: Sequence[str]) -> NDArray:
        whole = [_on_24_hours(text).replace(",", ".") + seconds for text in texts]
        return pd.to_timedelta(whole, errors="coerce").total_seconds().to_numpy()

    times = _seconds(column, durations)
    timing = Timing(column.name, False, 1.0, of_day=bool(np.nanmax(times) < DAY), has_colons=True)
    if day and _changes(day):
        return times + _seconds(day, _instants), timing._replace(dated=True, of_day=False)
    if day and np.isfinite(midnight := _instants([day.texts()[0]])[0]):
        return times + midnight, timing._replace(dated=True)
    return times, timing


def _seconds(column: Column, parse: Callable[[Sequence[str]], NDArray]) -> NDArray:
    """Return each cell's seconds, as `parse` finds them in the distinct cells."""
    codes, names = column.factorize()
    texts = [name for name in names.tolist() if name]
    if np.isnan(seconds := parse(texts)).any():
        raise InputError(
            Advice(
                f"column {quote(column.name)} needs numbers, or times like 2024-05-01T10:00:00, "
                f"not {quote(texts[np.isnan(seconds).argmax()])}; or name another with --time",
                "time",
            )
        )
    if len({bool(_ZONE.search(text)) for text in texts[:: 1 + len(texts) // 1000]}) > 1:
        raise InputError(f"only some times in column {quote(column.name)} have a zone")
    return np.r_[[np.nan] * (len(names) - len(texts)), seconds][codes]  # the empty name is first


def _day_beside(clock: Column, columns: Sequence[Column]) -> Column | None:
    """Return the dates of a column of times of day: UTC_Date, and not LMT_Date, for UTC_Time."""

    def unlikeness(column: Column) -> int:
        return len(set(re.findall("[a-z]+", column.name.lower())) ^ own)

    own = set(re.findall("[a-z]+", clock.name.lower()))
    days = [column for column in columns if _is_day(column)]
    named = [column for column in days if has_role(column.name, DATE)]
    # Under another name it may be a day of birth or capture, unless it turns at midnight.
    return min(named or [c for c in days if _turns_with(c, clock)], key=unlikeness, default=None)


def _turns_with(day: Column, clock: Column) -> bool:
    """Tell whether each time of day has one date, or the date turns only as the clock falls."""
    import pandas as pd

    dates, times = day.factorize()[0], clock.factorize()[0]
    falls, turns = np.diff(times) < 0, np.diff(dates) != 0
    is_shared = pd.Series(dates).groupby(times).nunique().max() == 1
    return bool(is_shared or falls[turns].all())


def _on_24_hours(text: str) -> str:
    """Return the text with 10:05 PM as 22:05:00."""

    def converted(time: re.Match[str]) -> str:
        hour = int(time["hour"]) % 12 + 12 * (time["half"] in "pP")
        return f"{hour:02}:{time['minute']}{time['second'] or ':00'}"

    return _HALF_DAY.sub(converted, text) if "m" in text or "M" in text else text


def _instants(texts: Sequence[str]) -> NDArray:
    import pandas as pd

    plain = [_on_24_hours(text).removesuffix(" UTC") for text in texts]
    dates = pd.to_datetime(plain, format="ISO8601", utc=True, errors="coerce")
    if dates.isna().all():
        dates = _in_local_form(plain, dates)
    return (dates - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()


def _in_local_form(texts: Sequence[str], failing: "pd.DatetimeIndex") -> "pd.DatetimeIndex":
    """Parse dates as a spreadsheet writes them, if only one order of day and month fits all."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    # With points between its numbers, a date never starts with the month.
    orders = [True] if re.match(r"\d\d?\.\d", texts[0]) else [False, True]
    with quiet(".*"):  # pandas warns where the order that it was asked to try does not fit
        forms = {guess_datetime_format(texts[0], dayfirst=first) for first in orders}
    whole = (form for form in forms if form and "%Y" in form and "%d" in form)
    readings = (pd.to_datetime(texts, format=form, utc=True, errors="coerce") for form in whole)
    fitting = [dates for dates in readings if dates.notna().all()]
    return fitting[0] if fitting and fitting[0].equals(fitting[-1]) else failing


def _first_word(column: Column) -> str:
    cells = () if column.words is None else column.words
    parts = (cells[k : k + _SAMPLE] for k in range(0, len(cells), _SAMPLE))  # pandas lists them all
    return next((cell.strip() for part in parts for cell in part if isinstance(cell, str)), "")


def _is_clock(column: Column, columns: Sequence[Column]) -> bool:
    """Tell whether it holds dates or times. Without a date, 10:30 may be minutes and seconds."""
    if _DURATION.fullmatch(cell := _on_24_hours(_first_word(column))):
        return cell.count(":") == 2 or _day_beside(column, columns) is not None
    return bool(_DATE.match(cell))


def _is_day(column: Column) -> bool:
    """Tell whether it holds dates alone. A spreadsheet gives each the time 00:00:00."""
    if not (_DATE.match(_first_word(column)) or has_role(column.name, DATE)):
        return False
    some = column.take(slice(0, None, 1 + len(column.values) // _SAMPLE))
    days = [name.removesuffix(" 00:00:00") for name in some.factorize()[1].tolist() if name]
    return bool(days) and 2 * sum(bool(_DATE.fullmatch(day)) for day in days) > len(days)


def _changes(column: Column) -> bool:
    def changes(part: Column) -> bool:
        if part.is_text:
            return len(part.factorize()[1]) > 1
        cells = part.values[np.isfinite(part.values)]
        return bool((cells != cells[:1]).any())

    stride = 1 + len(column.values) // _SAMPLE
    return changes(column.take(slice(0, None, stride))) or (stride > 1 and changes(column))


def _seconds_in(column: Column) -> float | None:
    return SECONDS.get(unit_of(column) or unit_named(column.name))


def slope(frames: NDArray, seconds: NDArray) -> float | None:
    """Return the seconds from one frame number to the next, if the two columns keep step."""
    known = np.isfinite(frames) & np.isfinite(seconds)
    frames, seconds = frames[known], seconds[known]
    if not len(frames) or not np.ptp(frames) or not np.ptp(seconds):
        return None
    slope = np.ptp(seconds) / np.ptp(frames)
    return float(slope) if np.ptp(seconds - slope * frames) < 0.05 * np.ptp(seconds) else None
