"""The part that each column of a table of tracks plays."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking import positions
from sdnlab.data.tracking.factors import Factor
from sdnlab.data.tracking.labels import ID, chosen, with_role
from sdnlab.data.tracking.positions import Point
from sdnlab.data.tracking.schemas import TrackerSchema, schema_of, schema_without_header
from sdnlab.data.tracking.times import Timing, read_times
from sdnlab.errors import Advice, InputError
from sdnlab.io.table import Column, Table, listing, quote


class NoTracksError(InputError):
    """The table is about something else, as are many that trackers save beside their tracks."""


class Choices(NamedTuple):
    """The columns of times, ids, recordings and positions that the user has named."""

    time: str | None = None
    id: str | None = None
    recording: str | None = None
    columns: Sequence[str | int] | None = None


@dataclass(frozen=True)
class Roles:
    """The columns of a table of tracks, by the part that each plays."""

    schema: TrackerSchema
    times: NDArray
    timing: Timing
    id: Column | None
    bodies: dict[str, list[Point]]
    """These are each individual's keypoints. They are under "" if a row has only one individual."""


def roles_of(table: Table, choices: Choices) -> Roles:
    columns, schema = table.columns, _schema(table, choices)
    identity = chosen(columns, choices.id, "id") if choices.id else _id_column(columns, schema)
    bodies = _bodies(columns, schema, choices, has_ids=identity is not None)
    if not bodies:
        names = listing([column.name for column in columns])
        cure = "name the positions with --columns"
        raise NoTracksError(Advice(f"the table has no x and y among {names}; {cure}", "columns"))
    if schema.not_id and not identity:
        message = (
            f"column {quote(schema.not_id.name)} numbers each image's objects afresh: add "
            "CellProfiler's TrackObjects module, or name the column of tracks with --id"
        )
        raise NoTracksError(Advice(message, "id"))
    clock = chosen(columns, choices.time, "time") if choices.time else schema.time
    is_own = clock is not None and clock not in columns
    found = read_times([clock] if clock and is_own else columns, clock)
    if found is None and len(bodies) == 1:
        names = listing([column.name for column in columns])
        message = f"the table has no time column among {names}; name one with --time"
        raise NoTracksError(Advice(message, "time"))
    times, timing = found or (np.arange(float(len(columns[0].values))), Timing())
    return Roles(schema, times, timing, identity, bodies)


def _schema(table: Table, choices: Choices) -> TrackerSchema:
    if table.named or not all(column.name.isdecimal() for column in table.columns):
        return schema_of(table)
    if choices.columns and choices.time and choices.id:
        return TrackerSchema()
    if schema := schema_without_header(table):
        return schema
    if choices.columns:
        return TrackerSchema()
    raise NoTracksError(
        Advice(
            f"the table has no header, and its {len(table.columns)} columns are not clearly those "
            "of a known tracker. If a row holds one position, number the columns from 0, as in "
            "--time 0 --id 1 --columns 2,3. For boxes, or several individuals in a row, add a "
            "header such as frame,id,xmin,ymin,xmax,ymax or frame,x1,y1,x2,y2",
            "time",
            "id",
            "columns",
        )
    )


def _id_column(columns: Sequence[Column], schema: TrackerSchema) -> Column | None:
    """Return the first usual column of ids that does more than number the rows or name them all."""
    import pandas as pd

    if schema.id or schema.bodies or schema.is_one_individual:
        return schema.id
    counts = {
        column: len(pd.unique(column.values if column.words is None else column.words))
        for column in with_role(columns, ID)
        if column is not schema.not_id
    }
    repeating = (column for column, count in counts.items() if count < len(column.values))
    return min(repeating, key=lambda column: counts[column] == 1, default=None)


def _bodies(
    columns: Sequence[Column], schema: TrackerSchema, choices: Choices, has_ids: bool
) -> dict[str, list[Point]]:
    if choices.columns:
        return {"": [positions.chosen_point(columns, choices.columns)]}
    if schema.bodies:
        return schema.bodies
    if point := schema.point or positions.plain_point(columns):
        if not has_ids and positions.has_numbered_individuals(columns):
            return positions.individuals([c for c in columns if c not in point.axes])
        if any(column.name == f"{point.axes[0].name}.1" for column in columns):
            message = f"several columns are called {quote(point.axes[0].name)}"
            raise InputError(Advice(f"{message}: call them x1, y1, x2, y2 and so on", "columns"))
        return {"": [point]}
    if has_ids or schema.is_one_individual:
        return {"": points} if (points := positions.keypoints(columns)) else {}
    return positions.individuals(columns)


def cell_names(column: Column) -> Factor:
    """Return each cell as a name, where 7.0 is 7 unless other names have decimals too."""
    codes, distinct = column.factorize(keep_na=True)
    names = ["" if name == "None" else name for name in distinct.tolist()]
    if all(re.fullmatch(r"(-?\d+\.0)?", name) for name in names):
        names = [name.removesuffix(".0") for name in names]
    return Factor.from_codes(codes, np.array(names, object))
