"""A visitor's tracks, for the labs that play them and learn from them."""

from typing import Any

import numpy as np

from sdnlab.data.folders import Reader
from sdnlab.data.track_files import holds_tracks, open_tracks
from sdnlab.errors import InputError
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.opening import open_table
from sdnlab.io.options import Options
from sdnlab.lab.common.state import shorten
from sdnlab.lab.common.upload import READERS, Opened, Upload
from sdnlab.lab.parts import budget

MAX_GROUP = 500
"""Individuals in one frame."""


def are_tracks(upload: Upload, choices: dict[str, Any]) -> bool:
    """By its columns' names."""
    try:
        with READERS:
            table = open_table(upload.content(), upload.name, BROWSER_LIMITS, _options(choices))
    except InputError:
        return False
    return holds_tracks(table)


def read_tracks(upload: Upload, choices: dict[str, Any]) -> Opened:
    warnings: list[str] = []
    roles = {"time": choices.get("time"), "identity": choices.get("id")}
    with READERS:
        reader = Reader(_options(choices), BROWSER_LIMITS, warnings.append)
        tracks = open_tracks(upload.content(), name=upload.name, reader=reader, **roles)
    if (most := np.unique(tracks.frames, return_counts=True)[1].max()) > MAX_GROUP:
        raise InputError(
            f"a frame has {most:,} individuals, and the lab takes {MAX_GROUP}; "
            "sdnlab train motion takes more"
        )
    budget.hold(tracks, 3 * tracks.positions.nbytes)
    return Opened(tracks, tracks.summary(), [shorten(text, 300) for text in warnings[:8]])


def _options(choices: dict[str, Any]) -> Options:
    return Options(**{name: value for name, value in choices.items() if hasattr(Options, name)})
