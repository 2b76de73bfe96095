"""The birds or tracks in a visitor's file."""

from dataclasses import replace
from typing import Any

import numpy as np

from sdnlab.data.builtin.flocks import birds_in
from sdnlab.errors import InputError
from sdnlab.lab.flock.settings import MAX_BIRDS, FileBirds
from sdnlab.lab.inputs.tracks import are_tracks, read_tracks
from sdnlab.lab.inputs.upload import DroppedFile, Names, Upload, described, thinned


def read(upload: Upload, mode: str, options: dict[str, Any]) -> DroppedFile:
    """Read a file, whose value is then a `FileBirds`, or `Tracks` if it has several frames."""
    told = options.keys() & {"time", "id", "recording"} or upload.name.lower().endswith(
        (".zip", ".h5")
    )
    if told or are_tracks(upload, options):
        return read_tracks(upload, options)
    if mode == "flocks":
        return _birds(upload, options)
    try:
        return read_tracks(upload, options)
    except InputError:
        file = _birds(upload, options)
        if {"vx", "vy"} <= {name.lower() for name in file.columns}:
            return file
        raise


def _birds(upload: Upload, options: dict[str, Any]) -> DroppedFile:
    reading, names = upload.read_with_names(**options)
    file = described(reading, min(reading.cloud.size, MAX_BIRDS), sampled=False)
    try:
        everyone = birds_in(reading)
        birds, rows = thinned(everyone, MAX_BIRDS, np.random.default_rng(0))
    except InputError as error:
        return replace(file, problem=str(error))
    if birds.points.abs().max() > 1e12:
        return replace(file, problem="its values are too large to fly, beyond 10¹²")
    both = names["id"], names.get("group", Names("group", np.zeros(everyone.size, int)))
    ids, groups = (Names(column, cells[rows]) for column, cells in both)
    columns = [name for name in everyone.columns or () if not name.isdecimal()]
    return replace(file, value=FileBirds(birds, rows, ids, groups, columns))
