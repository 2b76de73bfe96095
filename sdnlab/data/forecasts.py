"""A forecast in the terms of the tracks' file: its ids, its frames or times, and its units."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.projection import unproject
from sdnlab.data.tracks import Tracks
from sdnlab.errors import InputError
from sdnlab.io.table import XYZ, listing, quote

if TYPE_CHECKING:
    import pandas as pd

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def rows_of(known: Tracks, ids: Sequence[object] | None) -> NDArray:
    """Return the rows of these ids in the last frame, or of all who have a velocity there."""
    frame = known.length - 1
    moving = known.moving(frame)
    if ids is None:
        return moving
    rows = {known.names[known.individuals[row]]: row for row in known.seen(frame)}
    names = list(dict.fromkeys(map(str, np.ravel(np.array(ids, object)))))
    for name in names:
        when = f"the id {quote(name)} at {known.written(known.time(frame))}"
        if name not in rows:
            raise InputError(f"nobody has {when}: the ids there are {listing([*rows])}")
        if rows[name] not in moving:
            raise InputError(f"{when} has no velocity: that takes the frame before it too")
    return np.array([rows[name] for name in names], int)


def forecast_table(known: Tracks, rows: NDArray, moves: NDArray, sampled: bool) -> "pd.DataFrame":
    """Return the places of these rows after the displacements `[samples, n, frames, d]`."""
    import pandas as pd

    places = (known.positions[rows, None] + moves).swapaxes(1, 2)
    sample, later, who = np.indices(places.shape[:3]).reshape(3, -1)
    places = places.reshape(-1, known.dimension)
    names = [known.names[k] for k in known.individuals[rows]]
    are_numbers = all(map(_WHOLE.fullmatch, known.names))
    columns = {"sample": sample} if sampled else {}
    columns["frame"] = _times(known, moves.shape[2])[later]
    columns["id"] = (np.array(names, np.int64) if are_numbers else np.array(names, object))[who]
    columns |= dict(zip(XYZ, places.T, strict=False))
    if known.units.centre:
        columns |= dict(zip(("lon", "lat"), unproject(places, known.units.centre).T, strict=False))
    table = pd.DataFrame(columns)
    if known.header.zone:
        table["frame"] = table["frame"].dt.tz_localize("UTC").dt.tz_convert(known.header.zone)
    return table


def _times(known: Tracks, frames: int) -> NDArray:
    """Return the file's frame numbers, times or dates for the frames that follow the last."""
    times = known.time(known.length - 1) + known.dt * np.arange(1, frames + 1)
    if known.epoch is not None:
        return np.round((known.epoch + times) * 1e3).astype("datetime64[ms]")
    if known.header.has_colons:
        return np.array([*map(known.written, times)], object)
    step, size = np.log10([known.dt, abs(times).max() + known.dt]) // 1
    times = times.round(int(np.clip(13 - size, 3 - step, 9 - step)))  # a Unix time has few to spare
    return times.astype(np.int64) if (times == times.round()).all() else times
