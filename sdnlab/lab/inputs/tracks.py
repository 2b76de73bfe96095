"""A visitor's tracks, for the labs that play them and learn from them."""

from typing import Any

import numpy as np

from sdnlab.data.folders import Reader
from sdnlab.data.track_files import holds_tracks, open_track_table, open_tracks
from sdnlab.errors import InputError
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.options import Options
from sdnlab.lab.concurrency import budget
from sdnlab.lab.inputs.upload import READERS, DroppedFile, Upload
from sdnlab.lab.links import shorten

MAX_GROUP = 500
"""Individuals in one frame."""


def are_tracks(upload: Upload, choices: dict[str, Any]) -> bool:
    """Return whether the file follows individuals through several frames."""
    reader = Reader(_options(choices), BROWSER_LIMITS)
    try:
        with READERS:
            return holds_tracks(open_track_table(upload.content(), upload.name, reader))
    except InputError:
        return False


def read_tracks(upload: Upload, choices: dict[str, Any]) -> DroppedFile:
    warnings: list[str] = []
    roles: dict[str, Any] = {"time": choices.get("time"), "identity": choices.get("id")}
    roles["recording"] = choices.get("recording")
    with READERS:
        reader = Reader(_options(choices), BROWSER_LIMITS, warnings.append)
        tracks = open_tracks(upload.content(), name=upload.name, reader=reader, **roles)
    if (most := np.unique(tracks.frames, return_counts=True)[1].max()) > MAX_GROUP:
        raise InputError(
            f"a frame has {most:,} individuals, and the lab takes {MAX_GROUP}; "
            "sdnlab train motion takes more"
        )
    budget.hold(tracks, 3 * tracks.positions.nbytes)
    return DroppedFile(tracks, tracks.summary(), [shorten(text, 300) for text in warnings[:8]])


def _options(choices: dict[str, Any]) -> Options:
    return Options(**{name: value for name, value in choices.items() if hasattr(Options, name)})
