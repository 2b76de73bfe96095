"""Tracks as trackers write them: a long table, a wide one, or a folder of either."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sdnlab.data.builtin import school
from sdnlab.data.folders import Entry, Reader, in_archive, in_folder, on_disk
from sdnlab.data.tracking import hdf5
from sdnlab.data.tracking.folders import read_entries
from sdnlab.data.tracking.joining import combined, join
from sdnlab.data.tracking.labels import BREED, COHORT, ID, RECORDING
from sdnlab.data.tracking.roles import Choices, roles_of
from sdnlab.data.tracking.schemas import VERBATIM, unstacked
from sdnlab.data.tracking.sightings import Sightings, read_sightings
from sdnlab.data.tracks import Tracks
from sdnlab.errors import InputError
from sdnlab.io.frames import of_frame
from sdnlab.io.layout import are_units, stacked_names
from sdnlab.io.opening import Source, open_table
from sdnlab.io.options import Naming, Options
from sdnlab.io.table import Table

if TYPE_CHECKING:
    import pandas as pd

SIMULATED = "tracks"
"""This name stands for the simulated school, where a path is expected."""


def open_tracks(
    source: "str | Path | bytes | pd.DataFrame | list",
    *,
    name: str | None = None,
    time: str | None = None,
    identity: str | None = None,
    recording: str | None = None,
    reader: Reader | None = None,
    same_units: bool = False,
) -> Tracks:
    """Read the tracks in a tracker's file, a folder or ZIP of such files, or a DataFrame.

    A list of paths or DataFrames gives their recordings one after another.

    Args:
        name: The file's name, if `source` is its bytes.
        time: The column of frames or times, if its name is unusual.
        identity: Likewise, the column that names each track.
        recording: Likewise, the column that names each recording; or "none" if all individuals
            were recorded together. Those of different recordings never meet.
        reader: Its `columns` name the positions, if need be.
        same_units: Vouch that the unit of length and the frame rate are those of the law that is
            given these tracks, as far as the files do not say otherwise.
    """
    how: dict[str, Any] = {"time": time, "identity": identity, "recording": recording}
    if same_units:
        return replace(open_tracks(source, name=name, reader=reader, **how), same_units=True)
    reader = reader or Reader()
    choices = Choices(time, identity, recording, reader.options.columns)
    if isinstance(source, list):
        return _of_several(source, partial(open_tracks, reader=reader, **how))
    if isinstance(source, str) and source == SIMULATED and not Path(SIMULATED).exists():
        return school.simulated()

    def opened(entry: Entry) -> Table:
        return open_track_table(entry.source(), entry.path.name, reader, choices)

    def read(table: Table, place: str = "") -> Sightings:
        def warn(message: str) -> None:
            reader.warn(f"{place}: {message}" if place else message)

        sightings = read_sightings(table, choices, warn)
        reader.tell(table.warnings)
        return sightings

    if not isinstance(source, str | Path | bytes):
        parts = [_on_its_own(read(_of_dataframe(source, reader, choices)))]
    elif (entries := _entries(source, name, reader)) is None:
        parts = [_on_its_own(read(open_track_table(source, name, reader, choices)))]
    else:
        parts = read_entries(entries, opened, read, reader.warn)
    return join(parts, recording, reader.warn)


def open_track_table(
    source: Source,
    name: str | None,
    reader: Reader,
    choices: Choices = Choices(),  # noqa: B008
) -> Table:
    """Read a file's columns, keeping ids and recordings as written, so that 1.10 is not 1.1."""
    if (name or ("" if isinstance(source, bytes) else str(source))).lower().endswith(hdf5.SUFFIX):
        return hdf5.read_hdf5(source if isinstance(source, bytes) else Path(source), reader.limits)
    given = [choices.id or "", *(choices.recording or "").split(",")]
    named = [each for each in given if each and not each.isdecimal()]
    options = {field.name: getattr(reader.options, field.name) for field in fields(Options)}
    naming = Naming(**options, roles=(ID, RECORDING, COHORT, BREED), names=[*VERBATIM, *named])
    table = open_table(source, name, reader.limits, naming)
    return table if choices.columns else unstacked(table)


def holds_tracks(table: Table) -> bool:
    """Tell whether a table follows individuals through several frames, by the usual names."""
    try:
        roles = roles_of(table, Choices())
    except InputError:
        return False
    if len(roles.bodies) > 1 or roles.schema.is_one_video:
        return True
    # Collars each keep their own time, so with ids no two rows need share one.
    most = len(roles.times) if roles.id else len(roles.times) / 2
    return 1 < len(np.unique(roles.times)) <= most


def _of_several(sources: list, read: Callable[..., Tracks]) -> Tracks:
    """Read each source, and name it by its path or else by its place in the list."""
    if not sources:
        raise InputError("the list of tracks is empty")
    files = {}
    for place, source in enumerate(sources):
        if (name := str(source if isinstance(source, str | Path) else place)) in files:
            raise InputError(f"{name} is given twice")
        try:
            files[name] = read(source)
        except InputError as error:
            raise error.within(name) from None
    return combined(files) if len(files) > 1 else files[name]


def _entries(source: str | Path | bytes, name: str | None, reader: Reader) -> list[Entry] | None:
    """List the files in a folder or an archive, or return None if the source is neither."""
    if isinstance(source, bytes):
        return in_archive(source, reader.limits) if str(name).lower().endswith(".zip") else None
    if (path := Path(source)).is_dir():
        binary = sorted(path.rglob(f"[!.]*{hdf5.SUFFIX}"))
        return in_folder(path) + [on_disk(p, p.relative_to(path).as_posix()) for p in binary]
    is_archive = path.suffix.lower() == ".zip" and path.is_file()
    return in_archive(path, reader.limits) if is_archive else None


def _on_its_own(sightings: Sightings) -> Sightings:
    """Refuse a table of one nameless individual, unless it is known to be a whole video's."""
    if not len(rows := sightings.rows) or any(rows.id.levels):
        return sightings
    if not sightings.is_one_video:
        raise InputError("it holds one individual: give a folder or ZIP of everyone's files")
    return replace(sightings, rows=replace(rows, id=rows.id.renamed(lambda _: "0")))


def _of_dataframe(frame: "pd.DataFrame", reader: Reader, choices: Choices) -> Table:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"tracks come from a path or a DataFrame, not a {type(frame).__name__}")
    if frame.empty:
        raise InputError("the DataFrame is empty")
    if frame.columns.nlevels > 1:
        if frame.columns[0][-1] != "coords":  # else DeepLabCut's index is a column already
            levels = tuple(name or "" for name in frame.columns.names)
            has_names = any(frame.index.names) and levels[-1] != "coords"
            index = (*[""] * (len(levels) - 1), frame.index.names[-1]) if has_names else levels
            frame = frame.copy(deep=False)
            frame.insert(0, index, frame.index.get_level_values(-1), allow_duplicates=True)
        rows = [[*map(str, level)] for level in zip(*frame.columns, strict=True)]
        return of_frame(frame.set_axis(stacked_names(rows), axis=1).reset_index(drop=True))
    if frame.index.name == "scorer":
        frame = frame.reset_index()
    first = [*map(str, frame.iloc[0])]
    if {"bodyparts", "individuals", "Spot ID"} & {*first} or are_units(first):
        # pandas took only the first of several header rows for a header.
        return open_track_table(frame.to_csv(index=False).encode(), "table.csv", reader, choices)
    return of_frame(frame) if choices.columns else unstacked(of_frame(frame))
