"""Tracks as trackers write them: a long table, a wide one, or a file for each individual."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data import school
from sdnlab.data.folders import Entry, Reader, in_archive, in_folder
from sdnlab.data.tracks import Tracks
from sdnlab.errors import Advice, InputError
from sdnlab.io.columns import named
from sdnlab.io.opening import open_table
from sdnlab.io.table import XYZ, Column, Table, listing, quote

SIMULATED = "tracks"
"""The name that stands for the simulated school, where a path is expected."""

_TIMES = (
    r"frames?([ _.]?(id|idx|index|no|number))?|slice( n.)?",
    r"(position[ _])?(t|time|time.?stamp|time.?point|seconds?|step)([ _]?[(\[].*|_(s|ms|sec))?",
)
_IDS = (
    r"(track(let)?|trajectory)([ _.]?(id|no|n.|number|index|name))?",
    r"(individual|animal|fish|bird|agent|particle|cell|object|person|pedestrian|ant|fly)"
    r"([ _.]?(id|no|number|index|name))?",
    r"id|identity|name",
)
_UNIT = r"\s*[(\[].*"
_PLACES = (
    "{0}",
    "(pos(ition)?|centroid|cent(er|re)|location|coord)[ _.]?{0}",
    "{0}[ _.#](w?centroid|pos(ition)?|px|mm|cm|m|um)",
)
_WIDE = (r"(?P<axis>[xyz])([ _.-]|(?=\d))(?P<id>.+)", r"(?P<id>.+?)([ _.-]|(?<=\d))(?P<axis>[xyz])")
_MOTIONS = {"v", "vel", "velocity", "speed"}  # pos_x and vel_x are one bird's, and not two birds'


class _Sightings(NamedTuple):
    times: NDArray
    ids: NDArray
    positions: NDArray


def open_tracks(
    source: str | Path | bytes,
    *,
    name: str | None = None,
    time: str | None = None,
    identity: str | None = None,
    reader: Reader | None = None,
) -> Tracks:
    """From a table, or a folder or ZIP archive with a table for each individual.

    `time` and `identity` name those columns, and the reader's `columns` the positions, if need be.
    """
    reader = reader or Reader()
    if source == SIMULATED and not Path(SIMULATED).exists():
        return school.simulated()
    path = Path(name or "") if isinstance(source, bytes) else Path(source)
    if not isinstance(source, bytes) and path.is_dir():
        parts = list(_in_files(in_folder(path), time, identity, reader))
    elif path.suffix.lower() == ".zip" and (isinstance(source, bytes) or path.is_file()):
        archive = in_archive(source if isinstance(source, bytes) else path, reader.limits)
        parts = list(_in_files(archive, time, identity, reader))
    else:
        table = open_table(source, name, reader.limits, reader.options)
        parts = _in_table(table, time, identity, reader)
    return _joined(parts, reader)


def holds_tracks(table: Table) -> bool:
    """Whether it follows individuals through several frames, by the usual names."""
    clock = _usual(table.columns, _TIMES)
    if _usual(table.columns, _IDS) or _axes(table.columns):
        return clock is not None and 1 < len(np.unique(clock.texts())) <= len(clock.values) / 2
    return len(wide := _side_by_side(table.columns)) > 1 and wide.keys().isdisjoint(_MOTIONS)


def _joined(parts: Sequence[_Sightings], reader: Reader) -> Tracks:
    if len({part.positions.shape[1] for part in parts}) != 1:
        raise InputError("some tracks are in 2-D and some in 3-D" if parts else "it has no table")
    times, ids, positions = map(np.concatenate, zip(*parts, strict=True))
    if not (seen := np.isfinite(positions).all(1)).any():
        raise InputError("no row has a whole position: a column of it may be empty")
    for lost, what in ((~np.isfinite(times), "time"), (ids == "", "id")):
        if count := np.count_nonzero(seen & lost):
            reader.warn(f"left out {count:,} of the rows, which have no {what}")
        seen &= ~lost
    positions = positions[seen]
    if np.abs(positions).max(initial=0) > 1e15:
        raise InputError("the positions are too large, beyond 10¹⁵")
    if positions.shape[1] == 3 and (positions[:, 2] == positions[:1, 2]).all():
        positions = positions[:, :2]
    return Tracks.of(times[seen], ids[seen], positions, columns=XYZ[: positions.shape[1]])


def _in_files(
    entries: Sequence[Entry], time: str | None, identity: str | None, reader: Reader
) -> Iterator[_Sightings]:
    for entry in entries:
        try:
            table = open_table(entry.source(), entry.path.name, reader.limits, reader.options)
            yield from _in_table(table, time, identity, reader, str(entry.path))
        except InputError as error:
            raise error.within(str(entry.path)) from None


def _in_table(
    table: Table, time: str | None, identity: str | None, reader: Reader, alone: str = ""
) -> list[_Sightings]:
    """`alone` is the name of the individual, if the table may hold just one."""
    reader.tell(table.warnings)
    columns, chosen = table.columns, reader.options.columns
    axes = [_chosen(columns, each) for each in chosen] if chosen else _axes(columns)
    if chosen and len(axes) not in (2, 3):
        raise InputError(f"a position has 2 or 3 columns, not {len(axes)}")
    if not axes and not identity and not _usual(columns, _IDS) and (wide := _side_by_side(columns)):
        clock = named(columns, time, _TIMES, "time") if time else _usual(columns, _TIMES)
        times = _numbers(clock) if clock else np.arange(len(columns[0].values), dtype=float)
        return [
            _Sightings(times, np.full(len(times), each), _stacked(places))
            for each, places in wide.items()
        ]
    if not axes:
        names = listing([column.name for column in columns])
        cure = "name the positions with the columns option"
        raise InputError(Advice(f"the table has no x and y among {names}; {cure}", "columns"))
    times = _numbers(named(columns, time, _TIMES, "time"))
    if alone and not identity and not _usual(columns, _IDS):
        return [_Sightings(times, np.full(len(times), alone), _stacked(axes))]
    if not identity and not _usual(columns, _IDS) and len(np.unique(times)) == len(times):
        raise InputError("it holds one individual: give a folder or ZIP of everyone's files")
    ids = named(columns, identity, _IDS, "id").labels()
    return [_Sightings(times, np.where(ids == "None", "", ids), _stacked(axes))]


def _usual(columns: Sequence[Column], patterns: Sequence[str]) -> Column | None:
    found = (c for each in patterns for c in columns if re.fullmatch(each, c.name.strip(), re.I))
    return next(found, None)


def _chosen(columns: Sequence[Column], wanted: str | int) -> Column:
    if str(wanted).isdecimal() and int(wanted) < len(columns):
        return columns[int(wanted)]
    return named(columns, str(wanted), (), "position")


def _axes(columns: Sequence[Column]) -> list[Column]:
    for pattern in _PLACES:
        x, y, z = (_usual(columns, [f"{pattern.format(axis)}({_UNIT})?"]) for axis in XYZ)
        if x and y:
            return [x, y, z] if z and not z.is_text else [x, y]
    return []


def _side_by_side(columns: Sequence[Column]) -> dict[str, list[Column]]:
    """Each individual's columns, such as x1 and y1, or anna_x and anna_y."""
    found: dict[str, dict[str, Column]] = defaultdict(dict)
    for column in columns:
        name = re.sub(_UNIT, "", column.name.strip())
        if match := next(filter(None, (re.fullmatch(form, name, re.I) for form in _WIDE)), None):
            found[match["id"]][match["axis"].lower()] = column
    whole = {name: axes for name, axes in found.items() if axes.keys() >= {"x", "y"}}
    return {name: [axes[k] for k in XYZ if k in axes] for name, axes in whole.items()}


def _stacked(axes: Sequence[Column]) -> NDArray:
    return np.column_stack([_numbers(axis) for axis in axes])


def _numbers(column: Column) -> NDArray:
    if column.fault:
        raise InputError(f"column {quote(column.name)} needs numbers: {column.fault.split(';')[0]}")
    return column.values.astype(np.float64)
