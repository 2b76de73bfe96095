"""A run as a CSV file, in the units, ids, groups and column names of the visitor's own."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sdnlab.io.writing import text_cell
from sdnlab.lab.flock.flight import Flight, Scene
from sdnlab.lab.flock.replay import Replay, TracksFrame
from sdnlab.lab.flock.settings import FileBirds
from sdnlab.lab.inputs.framing import rounded


def of_flight(found: Scene, frames: Sequence[Flight], file: FileBirds | None) -> bytes:
    """Return a line for each bird in each frame. A file's birds keep its order."""
    (length, time), d = found.units, len(found.origin) // 2
    names = ["id", "group", *"xyz"[:d], *_velocities(d)]
    order: NDArray | slice = slice(None)
    if file:
        names = [file.ids.column, file.groups.column, *(file.columns or names[2:])]
        order, labels = file.rows.argsort(), [_text(file.ids.cells), _text(file.groups.cells)]
    lines = [_line(["time", *names, "weight"])]
    for frame in frames:
        if not file:
            labels = [np.arange(len(frame.birds)), frame.groups]
        p, v = np.hsplit(frame.birds * np.repeat([length, length / time], d), 2)
        rows = np.hstack([rounded(p + found.origin[:d], abs(p).max()), rounded(v, abs(v).max())])
        if file and not frame.step:
            rows = _as_written(file.birds.points.numpy())
        weights = rounded(frame.weights.astype(float), frame.weights.max())
        lines.append(
            _lines(f"{frame.time:.14g}", [each[order] for each in (*labels, *rows.T, weights)])
        )
    return "".join(lines).encode(errors="replace")


def of_tracks(found: Replay, frames: Sequence[TracksFrame]) -> bytes:
    """Return a line for each individual or newcomer in each frame. A gap leaves no velocity."""
    tracks, ratio = found.given, found.ratio
    assert tracks and found.tracks
    header, d, (middle, half) = tracks.header, tracks.dimension, found.box
    middle = tracks.positions[0] + ratio * (middle - found.tracks.positions[0])
    newcomer = "newcomer"
    while newcomer in tracks.names:
        newcomer += "+"
    names = [header.time, header.id, *tracks.groups, *header.axes[:d], *_velocities(d), "moved_by"]
    lines, ids = [_line(names)], _text(tracks.names)
    last_seen = np.searchsorted(tracks.individuals, np.arange(len(ids)))  # each one's first row
    for frame in {frame.step: frame for frame in frames}.values():
        rows = tracks.seen(frame.step)
        if frame.simulated:
            who, mover = frame.birds_ids, frame.dynamics[0]
            p, v = np.hsplit(ratio * np.vstack([frame.birds, frame.newcomer]).astype(float), 2)
            p, v = (
                rounded(p + middle, ratio * half.max()),
                rounded(v / tracks.dt, abs(v).max() / tracks.dt),
            )
        else:
            who, mover, p = tracks.individuals[rows], "recorded", tracks.positions[rows]
            p, before = _as_written(p), _as_written(tracks.positions[rows - 1])
            steps = rounded(p - before, abs(p).max(initial=0), 13)
            v = rounded(steps / tracks.dt, abs(steps).max(initial=0) / tracks.dt, 10)
            v[tracks.behind[rows] == 0], last_seen[who] = np.nan, rows
        groups = [_text(cells[last_seen[who]]) for cells in tracks.groups.values()]
        labels = [ids[who], *groups]
        if len(frame.newcomer):
            labels = [np.append(ids[who], newcomer), *(np.append(cells, "") for cells in groups)]
        columns = [*labels, *p.T, *v.T, np.full(len(p), mover)]
        lines.append(_lines(tracks.written(frame.time), columns))
    return "".join(lines).encode(errors="replace")


def _velocities(dimension: int) -> list[str]:
    return ["vx", "vy", "vz"][:dimension]


def _as_written(values: NDArray) -> NDArray:
    """Return a file's numbers without the digits that those of 32 bits gain in 64."""
    short = values.astype(np.float32)
    return short.astype(str).astype(float) if np.array_equal(short, values) else values


def _text(names: Sequence[str] | NDArray) -> NDArray:
    return np.array([*map(text_cell, names)], object)


def _line(names: Sequence[str]) -> str:
    return ",".join(map(text_cell, names)) + "\n"


def _lines(time: str, columns: Sequence[NDArray]) -> str:
    """Return a frame's lines. Text must have been escaped, and NaN leaves an empty cell."""
    table, form = np.empty((len(columns[0]), len(columns)), object), time
    for k, cells in enumerate(columns):
        if cells.dtype.kind == "f" and np.isnan(cells).any():
            cells = np.where(np.isnan(cells), "", np.char.mod("%.15g", cells))
        table[:, k] = cells
        form += ",%.15g" if cells.dtype.kind == "f" else ",%s"
    return f"{form}\n" * len(table) % tuple(table.ravel())
