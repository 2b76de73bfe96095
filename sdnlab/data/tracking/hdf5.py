"""The HDF5 files of SLEAP's analysis and of idtracker.ai, as the tables that they also export."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.limits import Limits
from sdnlab.io.table import XYZ, Column, Table

SUFFIX = ".h5"

_SLEAP_AXES = ["track", "xy", "node", "frame"]


def read_hdf5(source: Path | bytes, limits: Limits) -> Table:
    try:
        import h5py
    except ImportError:
        raise InputError('reading HDF5 needs an extra: pip install "sdnlab[anndata]"') from None

    def array(name: str) -> NDArray:
        """Read an array within the limits, and refuse one that is not all in this file.

        An HDF5 file can point to other files, which a visitor's upload must not read.
        """
        is_own = isinstance(file.get(name, getlink=True), h5py.HardLink)
        if not is_own or file[name].external or file[name].is_virtual:
            raise InputError("the file keeps some of its data in other files")
        limits.check_unpacked(file[name].nbytes)
        limits.check_values(file[name].size)
        return file[name][()]

    try:
        with h5py.File(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
            if {"tracks", "track_names", "node_names"} <= set(file):
                tracks, names = array("tracks"), array("track_names")
                return _sleap(tracks, file["tracks"].attrs.get("dims"), names, array("node_names"))
            if "trajectories" in set(file):
                return _idtracker(array("trajectories"))
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError("no such file: it does not exist") from None
    except Exception as error:  # h5py answers damage with errors of every kind
        raise InputError("the file is damaged, or is not in HDF5 format") from error
    raise InputError(
        "it is neither SLEAP's analysis nor idtracker.ai's trajectories. DeepLabCut's HDF5 holds "
        "pickles, which are never loaded: give its CSV, or the DataFrame from pandas.read_hdf"
    )


def _sleap(tracks: NDArray, dims: Any, names: NDArray, nodes: NDArray) -> Table:
    """Make a table of SLEAP's tracks.

    Newer files name their axes, which may then be in another order.
    """
    if dims is not None:
        dims = json.loads(dims) if isinstance(dims, str | bytes) else list(dims)
        tracks = tracks.transpose([dims.index(axis) for axis in _SLEAP_AXES])
    if tracks.shape[:3] != (max(len(names), 1), 2, len(nodes)):
        raise InputError(f"its tracks have the shape {list(tracks.shape)}, which is not SLEAP's")
    who, frames = np.nonzero(np.isfinite(tracks).any((1, 2)))
    words = np.array([name.decode() for name in names] or [""], object)[who]
    columns = [
        Column("track", np.full(len(who), np.nan), is_text=True, words=words),
        Column("frame_idx", frames),
    ]
    for k, node in enumerate(nodes):
        places = enumerate(XYZ[:2])
        columns += [
            Column(f"{node.decode()}.{axis}", tracks[who, i, k, frames]) for i, axis in places
        ]
    return Table(columns)


def _idtracker(trajectories: NDArray) -> Table:
    frames, individuals = np.indices(trajectories.shape[:2]).reshape(2, -1)
    x, y = trajectories.reshape(len(frames), 2).T
    named = {"frame": frames, "id": individuals + 1, "x": x, "y": y}
    return Table([Column(name, values) for name, values in named.items()])
