"""One table, long or wide, as rows of who was where, when, and in which recording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking import positions
from sdnlab.data.tracking.clock import keeps_pace
from sdnlab.data.tracking.cohorts import with_cohorts_apart
from sdnlab.data.tracking.factors import Factor
from sdnlab.data.tracking.labels import (
    BREED,
    COHORT,
    DEGREES,
    FRAME,
    ID,
    RECORDING,
    TIME,
    numbered,
    with_role,
)
from sdnlab.data.tracking.marks import MARKS, find_marks
from sdnlab.data.tracking.midnight import past_midnight
from sdnlab.data.tracking.numbering import refuse_numbering
from sdnlab.data.tracking.poses import centres
from sdnlab.data.tracking.positions import LEAST_LIKELIHOOD, Point
from sdnlab.data.tracking.recordings import row_recordings
from sdnlab.data.tracking.roles import Choices, NoTracksError, Roles, cell_names, roles_of
from sdnlab.data.tracking.rows import Rows
from sdnlab.data.tracking.times import Timing, slope, stated_seconds
from sdnlab.data.tracks import Header
from sdnlab.errors import Advice, InputError
from sdnlab.io.names import find
from sdnlab.io.profile import Partition
from sdnlab.io.table import Column, Table, listing, quote

MOST_REPEATS = 0.05
"""A collar may have sent this share of its dated fixes twice."""


@dataclass(frozen=True)
class Sightings:
    rows: Rows
    timing: Timing
    unit: str
    is_one_video: bool
    """This is True if the format says that nobody in another file was present."""
    header: Header


def read_sightings(table: Table, choices: Choices, warn: Callable[[str], None]) -> Sightings:
    """Return the sightings in a table's rows that have a whole position. The others are gaps."""
    roles = roles_of(table, choices)
    rows = _written(table, roles, choices, warn).in_order()
    rows = replace(rows, positions=_poses([*roles.bodies.values()]).take(rows.places, axis=0))
    if part := find(table.columns, "keypoint"):
        rows = _gathered(rows, cell_names(part).only(rows.places))
    elif rows.repeats().any():
        _refuse_repeats(rows, table, roles)
    rows = _placed(_by_body(rows, [*roles.bodies]), warn)
    if roles.id and not choices.id:
        refuse_numbering(rows, roles.id.name)
    if roles.id and not choices.recording and not roles.schema.is_one_arena:
        rows = with_cohorts_apart(rows, table.columns)
    if unsure := _unsure(roles):
        doubt = f"{unsure:,} keypoints with a likelihood below {LEAST_LIKELIHOOD}"
        if not len(rows):
            raise InputError(f"it has only {doubt}: to use them, remove the likelihood columns")
        warn(f"left out {doubt}")
    unit = next(iter(roles.bodies.values()))[0].unit
    unit = unit if unit == DEGREES else roles.schema.unit or unit
    header = _header(table, roles, choices)
    return Sightings(rows, roles.timing, unit, roles.schema.is_one_video, header)


def _written(table: Table, roles: Roles, choices: Choices, warn: Callable[[str], None]) -> Rows:
    """Return the table's rows that have a position, but not yet with it, as sorting copies it."""
    ids = cell_names(roles.id) if roles.id else Factor.constant("", table.length)
    recordings, times = row_recordings(table, roles, choices, ids), roles.times
    if roles.timing.of_day:
        part = find(table.columns, "keypoint")
        series = ids.paired(cell_names(part)) if part else ids
        times = past_midnight(times, recordings.codes, series.codes, roles.timing.column)
    times = _row_times(times, recordings, roles)
    kept = _kept(roles, times, ids, warn)
    places = np.arange(table.length, dtype=np.min_scalar_type(-table.length * len(roles.bodies)))
    about = _seconds(table, roles, recordings), _groups(table, roles, choices)
    none = np.empty((table.length, 0))
    return Rows(recordings, ids, Factor.of(times), none, places, *about).only(kept)


def _seconds(table: Table, roles: Roles, recordings: Factor) -> Factor:
    """Return the seconds in one unit of each row's time. Recordings may number frames unlike."""
    seconds = np.full(len(recordings.levels), roles.timing.seconds or 0.0)
    is_open = len(seconds) > 1 and roles.timing.counts_frames and not roles.timing.seconds
    if is_open and (stated := stated_seconds(table.columns)) is not None:
        each = map(Partition.of(recordings.codes).rows, range(len(seconds)))
        seconds[:] = [slope(roles.times[rows], stated[rows]) or 0 for rows in each]
    return Factor.from_codes(recordings.codes, seconds)


def _groups(table: Table, roles: Roles, choices: Choices) -> dict[str, Factor]:
    """Return the cells of the columns that name groups, treatments or recordings."""
    columns = [c for role in (RECORDING, COHORT, BREED) for c in with_role(table.columns, role)]
    columns += [c for c in table.columns if c.name in (choices.recording or "").split(",")]
    return {
        column.name: cell_names(column)
        for column in columns
        if column is not roles.id and column.name != roles.timing.column
    }


def _header(table: Table, roles: Roles, choices: Choices) -> Header:
    """Return the table's own names, except where the tracks' values are computed from its."""
    counts = roles.timing.counts_frames
    header = Header("frame" if counts else "time", counts_frames=counts)
    timing = roles.timing
    header = header._replace(of_day=timing.of_day, has_colons=timing.has_colons, zone=timing.zone)
    if not table.named:
        return header
    clocks = with_role(table.columns, FRAME) + with_role(table.columns, TIME)
    for clock in table.columns if choices.time else clocks:
        if clock.name == roles.timing.column and not clock.fault:
            header = header._replace(time=clock.name)
    point, *others = (point for points in roles.bodies.values() for point in points)
    if not (others or point.extent or point.unit == DEGREES):
        header = header._replace(axes=tuple(axis.name for axis in point.axes))
    return header._replace(id=roles.id.name) if roles.id else header


def _row_times(times: NDArray, recordings: Factor, roles: Roles) -> NDArray:
    """Return the rows' times, spaced evenly where rounding gave several rows the same one.

    That is done only in a wide table, which has a row for each frame.
    """
    if len(roles.bodies) == 1 or roles.timing.counts_frames:
        return times
    times = times.copy()
    for rows in map(Partition.of(recordings.codes).rows, range(len(recordings.levels))):
        own = times[rows]
        if not np.diff(own).all() and keeps_pace(own):
            counts = np.arange(len(own))
            times[rows] = own[0] + counts * np.polyfit(counts, own - own[0], 1)[0]
    return times


def _kept(roles: Roles, times: NDArray, ids: Factor, warn: Callable[[str], None]) -> NDArray:
    """Mask the rows that have a position, a time and an id, and that the tool calls valid."""
    axes = [point.axes[0] for points in roles.bodies.values() for point in points]
    kept = np.any([np.isfinite(positions.numbers(axis)) for axis in axes], 0)
    reasons = [(~np.isfinite(times), "without a time")]
    if roles.schema.void:
        reasons.insert(0, roles.schema.void)
    if roles.id:
        reasons.append((ids.equals(""), "without an id"))
        negative = [name for name in ids.levels if name[:1] == "-" and name[1:].isdecimal()]
        if len(negative) == 1 and int(mark := negative[0]) in MARKS:
            reasons.append((ids.equals(mark), f"with the id {mark}, which stands for none"))
    for lost, reason in reasons:
        if reason and (count := np.count_nonzero(kept & lost)):
            if count == kept.sum():
                raise NoTracksError(f"it has only rows {reason}")
            warn(f"left out {count:,} of the rows, {reason}")
        kept &= ~lost
    return kept


def _poses(bodies: Sequence[Sequence[Point]]) -> NDArray:
    """Return `[n, bodies, keypoints, d]`. A body with fewer keypoints repeats its last."""
    d, *others = {min(len(point.axes) for point in points) for points in bodies}
    if others:
        raise InputError("some tracks are in 2-D and some in 3-D")
    most = max(map(len, bodies))
    padded = [[*points, *[points[-1]] * (most - len(points))] for points in bodies]
    each = [point.values()[:, :d] for points in padded for point in points]
    return (np.stack(each, 1) if each[1:] else each[0]).reshape(-1, len(bodies), most, d)


def _unsure(roles: Roles) -> int:
    points = [point for points in roles.bodies.values() for point in points]
    return sum(
        int(np.sum((p.likelihood.values < LEAST_LIKELIHOOD) & np.isfinite(p.axes[0].values)))
        for p in points
        if p.likelihood
    )


def _gathered(rows: Rows, parts: Factor) -> Rows:
    """Gather a row for each keypoint into a row for each pose."""
    is_first = ~rows.repeats()
    poses, count = is_first.cumsum() - 1, np.count_nonzero(is_first)
    cells = np.sort(poses * len(parts.levels) + parts.codes)
    if (cells[1:] == cells[:-1]).any():
        raise InputError(
            Advice(
                "a keypoint appears twice in a frame: name the column of individuals with --id, "
                "or that of recordings with --recording",
                "id",
                "recording",
            )
        )
    if count * len(parts.levels) > 20 * len(rows):
        raise InputError("the keypoints have too many names to be those of one kind of body")
    _, bodies, _, d = rows.positions.shape
    gathered = np.full((count, bodies, max(len(parts.levels), 1), d), np.nan)
    gathered[poses, :, parts.codes] = rows.positions[:, :, 0]
    return replace(rows.only(is_first), positions=gathered)


def _refuse_repeats(rows: Rows, table: Table, roles: Roles) -> None:
    """Refuse an individual that is in two places at once, naming the column that explains it."""
    repeats = np.flatnonzero(rows.repeats())
    if roles.timing.dated and len(repeats) <= MOST_REPEATS * len(rows):
        return
    if roles.id is None and len(rows.time.levels) == 1:
        raise InputError("too few frames: tracks need at least 2, and there is 1")
    first = repeats[rows.places[repeats].argmin()]
    name, time = rows.id.values(first), rows.time.values(first)
    spare = [
        c for c in table.columns if c.name not in (roles.timing.column, roles.id and roles.id.name)
    ]
    splitting = [c.name for c in spare[:30] if _tells_apart(c.take(rows.places), rows)]
    if roles.id is None and len(roles.bodies) == 1:
        names = listing([column.name for column in table.columns])
        message = f"the table has no id column among {names}; name one with --id"
        if roles.schema.is_one_individual:
            message = "several animals share a frame, and none has a track: track them first"
        raise InputError(Advice(message, "id"))
    who = f"the id {quote(name)}" if name else "everyone"
    cure = "give each recording its own file, and each branch of a track that splits its own id"
    if splitting:
        cure = f"if column {quote(splitting[0])} names recordings, give --recording {splitting[0]}"
    elif not roles.timing.counts_frames:
        cure = f"if column {quote(roles.timing.column)} is rounded, give frame numbers; or {cure}"
    raise InputError(Advice(f"{who} appears twice in the frame at {time:g}: {cure}", "recording"))


def _tells_apart(column: Column, rows: Rows) -> bool:
    if not column.is_text and len(np.unique(column.values)) > len(rows) / 8:
        return False
    if len((names := cell_names(column)).levels) > len(rows) / 8:
        return False
    return len(rows.individuals.paired(rows.time).paired(names).levels) == len(rows)


def _by_body(rows: Rows, names: Sequence[str]) -> Rows:
    """Return a row for each body in each row, with positions `[n, keypoints, d]`.

    A wide table's name for an individual may give a recording too: tank1_fish2.
    """
    positions = rows.positions.swapaxes(0, 1)
    if names == [""]:
        return replace(rows, positions=positions[0])
    order, n = np.argsort(names), len(rows)
    each = replace(rows, positions=np.empty((n, 0))).reordered(np.tile(np.arange(n), len(names)))
    bodies = order.astype(rows.places.dtype).repeat(n)
    within = [numbered(name, RECORDING) if numbered(name, ID) else [] for name in names]
    tanks = Factor.from_codes(bodies, np.array([k[0][0] if k else "" for k in within], object))
    return replace(
        each,
        recording=tanks.within(each.recording),
        id=Factor.from_codes(bodies, np.array(names, object)),
        positions=positions[order].reshape(-1, *positions.shape[2:]),
        places=each.places + bodies * (rows.places.max(initial=0) + 1),
    ).in_order()


def _placed(rows: Rows, warn: Callable[[str], None]) -> Rows:
    """Return the rows in which an individual has a centre, with that for their position."""
    points, individuals = rows.positions, rows.individuals.codes
    points[~_are_finite(points)] = np.nan
    if max(np.nanmax(points, initial=0), -np.nanmin(points, initial=0)) > 1e15:
        raise InputError("the positions are too large, beyond 10¹⁵")
    for mark, count in _erase_marks(points, individuals, rows.time).items():
        warn(f"took {count:,} positions at {mark} for gaps: the tracks do not lead there")
    found = centres(points, individuals) if len(points) else points[:, 0]
    return replace(rows, positions=found).only(_are_finite(found))


def _are_finite(points: NDArray) -> NDArray[np.bool_]:
    """Return `np.isfinite(points).all(-1)`, which NumPy is slow to find along so short an axis."""
    return reduce(np.logical_and, np.moveaxis(np.isfinite(points), -1, 0))


def _erase_marks(points: NDArray, individuals: NDArray, times: Factor) -> dict[str, int]:
    """Set the keypoints that hold a mark for a lost frame to NaN, and count them by mark."""
    counts: dict[str, int] = {}
    for keypoint in points.swapaxes(0, 1):
        for mark, rows in find_marks(keypoint, individuals, times).items():
            keypoint[rows] = np.nan
            counts[mark] = counts.get(mark, 0) + len(rows)
    return counts
