"""One table, long or wide, as rows of who was where, when, and in which recording."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking import positions
from sdnlab.data.tracking.clock import keeps_pace
from sdnlab.data.tracking.cohorts import with_cohorts_apart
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
from sdnlab.data.tracking.times import Timing
from sdnlab.data.tracks import Header
from sdnlab.errors import Advice, InputError
from sdnlab.io.names import find
from sdnlab.io.table import XYZ, Column, Table, listing, quote

if TYPE_CHECKING:
    import pandas as pd

MOST_REPEATS = 0.05
"""A collar may have sent this share of its dated fixes twice."""

GROUP = "group "
"""This comes before the name of each of the file's columns of groups, among the sightings'."""


@dataclass(frozen=True)
class Sightings:
    rows: "pd.DataFrame"
    """The columns are recording, id, time, x, y, perhaps z, and any of groups.

    A name that is not given is empty.
    """
    timing: Timing
    unit: str
    is_one_video: bool
    """This is True if the format says that nobody in another file was present."""
    header: Header


def read_sightings(table: Table, choices: Choices, warn: Callable[[str], None]) -> Sightings:
    """Return the sightings in a table's rows that have a whole position. The others are gaps."""
    import pandas as pd

    roles = roles_of(table, choices)
    recordings = row_recordings(table, roles, choices)
    ids = cell_names(roles.id) if roles.id else np.full(len(recordings), "", object)
    rows = written = pd.DataFrame({"recording": recordings, "id": ids, "time": roles.times})
    part = find(table.columns, "keypoint")
    if roles.timing.of_day:
        series = rows.assign(id=ids + "/" + cell_names(part)) if part else rows
        rows["time"] = past_midnight(series, roles.timing.column)
    rows["time"] = times = _row_times(rows["time"].to_numpy(), recordings, roles)
    kept = _kept(roles, times, ids, warn)
    poses = {name: _poses(points) for name, points in roles.bodies.items()}
    if len({each.shape[2] for each in poses.values()}) > 1:
        raise InputError("some tracks are in 2-D and some in 3-D")
    rows, poses = rows[kept], {name: each[kept] for name, each in poses.items()}
    if part:
        rows, poses = _gathered(rows, poses, cell_names(part)[kept])
    elif rows.duplicated().any():
        _refuse_repeats(rows, table.only(kept), roles)
    rows = _placed(rows, poses, warn)
    if roles.id and not choices.id:
        refuse_numbering(rows, roles.id.name)
    if groups := _groups(table, roles, choices):
        keys = ["recording", "time", "id"] if roles.id else ["recording", "time"]
        rows = rows.merge(written[keys].assign(**groups)[kept].drop_duplicates(keys), "left", keys)
    if roles.id and not choices.recording and not roles.schema.is_one_arena:
        rows = with_cohorts_apart(rows, written[kept], table.only(kept))
    if unsure := _unsure(roles):
        doubt = f"{unsure:,} keypoints with a likelihood below {LEAST_LIKELIHOOD}"
        if not len(rows):
            raise InputError(f"it has only {doubt}: to use them, remove the likelihood columns")
        warn(f"left out {doubt}")
    unit = next(iter(roles.bodies.values()))[0].unit
    unit = unit if unit == DEGREES else roles.schema.unit or unit
    header = _header(table, roles, choices)
    return Sightings(rows, roles.timing, unit, roles.schema.is_one_video, header)


def _groups(table: Table, roles: Roles, choices: Choices) -> dict[str, NDArray]:
    """Return the cells of the columns that name groups, treatments or recordings."""
    columns = [c for role in (RECORDING, COHORT, BREED) for c in with_role(table.columns, role)]
    columns += [c for c in table.columns if c.name in (choices.recording or "").split(",")]
    return {
        GROUP + column.name: cell_names(column)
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


def _row_times(times: NDArray, recordings: NDArray, roles: Roles) -> NDArray:
    """Return the rows' times, spaced evenly where rounding gave several rows the same one.

    That is done only in a wide table, which has a row for each frame.
    """
    if len(roles.bodies) == 1 or roles.timing.counts_frames:
        return times
    times = times.copy()
    for name in set(recordings):
        own = times[rows := np.flatnonzero(recordings == name)]
        if not np.diff(own).all() and keeps_pace(own):
            counts = np.arange(len(own))
            times[rows] = own[0] + counts * np.polyfit(counts, own - own[0], 1)[0]
    return times


def _kept(roles: Roles, times: NDArray, ids: NDArray, warn: Callable[[str], None]) -> NDArray:
    """Mask the rows that have a position, a time and an id, and that the tool calls valid."""
    axes = [point.axes[0] for points in roles.bodies.values() for point in points]
    kept = np.any([np.isfinite(positions.numbers(axis)) for axis in axes], 0)
    reasons = [(~np.isfinite(times), "without a time")]
    if roles.schema.void:
        reasons.insert(0, roles.schema.void)
    if roles.id:
        reasons.append((ids == "", "without an id"))
        negative = [name for name in set(ids) if re.fullmatch(r"-\d+", name)]
        if len(negative) == 1 and int(mark := negative[0]) in MARKS:
            reasons.append((ids == mark, f"with the id {mark}, which stands for none"))
    for lost, reason in reasons:
        if reason and (count := np.count_nonzero(kept & lost)):
            if count == kept.sum():
                raise NoTracksError(f"it has only rows {reason}")
            warn(f"left out {count:,} of the rows, {reason}")
        kept &= ~lost
    return kept


def _poses(points: Sequence[Point]) -> NDArray:
    d = min(len(point.axes) for point in points)
    return np.stack([point.values()[:, :d] for point in points], 1)


def _unsure(roles: Roles) -> int:
    points = [point for points in roles.bodies.values() for point in points]
    return sum(
        int(np.sum((p.likelihood.values < LEAST_LIKELIHOOD) & np.isfinite(p.axes[0].values)))
        for p in points
        if p.likelihood
    )


def _gathered(
    rows: "pd.DataFrame", poses: dict[str, NDArray], parts: NDArray
) -> tuple["pd.DataFrame", dict[str, NDArray]]:
    """Gather a row for each keypoint into a row for each pose."""
    import pandas as pd

    if rows.assign(part=parts).duplicated().any():
        raise InputError(
            Advice(
                "a keypoint appears twice in a frame: name the column of individuals with --id, "
                "or that of recordings with --recording",
                "id",
                "recording",
            )
        )
    places = rows.groupby([*rows.columns], sort=False).ngroup().to_numpy()
    keypoints, names = pd.factorize(parts)
    rows, gathered = rows.drop_duplicates(), {}
    if len(rows) * len(names) > 20 * len(parts):
        raise InputError("the keypoints have too many names to be those of one kind of body")
    for name, points in poses.items():
        gathered[name] = np.full((len(rows), len(names), points.shape[2]), np.nan)
        gathered[name][places, keypoints] = points[:, 0]
    return rows, gathered


def _refuse_repeats(rows: "pd.DataFrame", table: Table, roles: Roles) -> None:
    """Refuse an individual that is in two places at once, naming the column that explains it."""
    repeats = rows.duplicated()
    if roles.timing.dated and repeats.mean() <= MOST_REPEATS:
        return
    if roles.id is None and rows["time"].nunique() == 1:
        raise InputError("too few frames: tracks need at least 2, and there is 1")
    _, name, time = rows[repeats].iloc[0]
    spare = [
        c for c in table.columns if c.name not in (roles.timing.column, roles.id and roles.id.name)
    ]
    splitting = [c.name for c in spare[:30] if _tells_apart(c, rows)]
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


def _tells_apart(column: Column, rows: "pd.DataFrame") -> bool:
    if not column.is_text and len(np.unique(column.values)) > len(rows) / 8:
        return False
    names = cell_names(column)
    return len(set(names)) <= len(rows) / 8 and not rows.assign(n=names).duplicated().any()


def _placed(
    rows: "pd.DataFrame", poses: dict[str, NDArray], warn: Callable[[str], None]
) -> "pd.DataFrame":
    """Return a row for each sighting of each individual, with its centre."""
    import pandas as pd

    rows = pd.concat([_owned(rows, name) for name in poses], ignore_index=True)
    most = max(each.shape[1] for each in poses.values())
    padding = [[(0, 0), (0, most - each.shape[1]), (0, 0)] for each in poses.values()]
    points = np.concatenate(
        [np.pad(each, pad, "edge") for each, pad in zip(poses.values(), padding, strict=True)]
    )
    individuals = rows.groupby(["recording", "id"], sort=False).ngroup().to_numpy()
    order = np.lexsort([rows["time"], individuals])
    rows, points, individuals = rows.iloc[order], points[order], individuals[order]
    points[~np.isfinite(points).all(-1)] = np.nan
    if np.nanmax(abs(points), initial=0) > 1e15:
        raise InputError("the positions are too large, beyond 10¹⁵")
    for mark, count in _erase_marks(points, individuals, rows["time"].to_numpy()).items():
        warn(f"took {count:,} positions at {mark} for gaps: the tracks do not lead there")
    found = centres(points, individuals) if len(points) else points[:, 0]
    return rows.assign(**dict(zip(XYZ, found.T, strict=False)))[np.isfinite(found).all(1)]


def _owned(rows: "pd.DataFrame", name: str) -> "pd.DataFrame":
    """Label rows with a wide table's individual, whose name may give a recording: tank1_fish2."""
    if not name:
        return rows
    if (within := numbered(name, RECORDING)) and numbered(name, ID):
        rows = rows.assign(recording=(rows["recording"] + f"/{within[0][0]}").str.lstrip("/"))
    return rows.assign(id=name)


def _erase_marks(points: NDArray, individuals: NDArray, times: NDArray) -> dict[str, int]:
    """Set the keypoints that hold a mark for a lost frame to NaN, and count them by mark."""
    counts: dict[str, int] = {}
    for keypoint in points.swapaxes(0, 1):
        for mark, rows in find_marks(keypoint, individuals, times).items():
            keypoint[rows] = np.nan
            counts[mark] = counts.get(mark, 0) + len(rows)
    return counts
