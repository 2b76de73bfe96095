"""ASTM E57, through pye57: every scan, placed in the world by its pose."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, check_complete, choose_numbered, geometry

if TYPE_CHECKING:
    import pye57

_FIELDS = {"cartesian": ("X", "Y", "Z"), "spherical": ("Range", "Azimuth", "Elevation")}


def read(data: bytes, options: Options, limits: Limits, path: Path | None = None) -> Table:
    """Read the scans of an E57 file as one table.

    `path` is a file with just these bytes, if there is one, since the library opens only paths.
    """
    if not data.startswith(b"ASTM-E57"):
        raise InputError("the file does not start with ASTM-E57, so it is not in E57 format")
    check_complete(len(data), int.from_bytes(data[16:24], "little"), "bytes")
    check_complete(len(data), int.from_bytes(data[32:40], "little"), "bytes of XML")
    try:
        import pye57
    except ImportError:
        raise InputError("reading E57 files needs an extra: pip install 'sdnlab[e57]'") from None

    with nullcontext(str(path)) if path else _in_memory(data) as name, pye57.E57(name) as file:
        headers = [file.get_header(k) for k in range(file.scan_count)]
        if options.part is not None:
            headers = [headers[choose_numbered(len(headers), options.part, "scan")[0]]]
        limits.check_shape(sum(header.point_count for header in headers), 3)
        scans = [_scan(file, header) for header in headers if header.point_count]
    if not scans:
        raise InputError("the file is empty: it holds no points")
    points, void = map(np.concatenate, zip(*scans, strict=True))
    return replace(geometry(points), void=void, up="z")


@contextmanager
def _in_memory(data: bytes) -> Iterator[str]:
    """Give the path of a file that is only in memory, so that an upload never reaches the disk."""
    if not hasattr(os, "memfd_create") or not Path("/proc/self/fd").is_dir():
        raise InputError(
            "this system cannot read E57 from memory, and sdnlab puts no copy on disk; "
            "open the unpacked file by its path, or export it as PLY or LAS"
        )
    with os.fdopen(os.memfd_create("scans.e57"), "wb") as file:
        file.write(data)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"


def _scan(file: "pye57.E57", header: "pye57.ScanHeader") -> tuple[NDArray, NDArray[np.bool_]]:
    """Return a scan's points in the world's frame, and a mask of the invalid ones.

    pye57's own `read_scan` hides invalid points, and takes a pose's parts by their order.
    """
    from scipy.spatial.transform import Rotation

    system = "cartesian" if "cartesianX" in header.point_fields else "spherical"
    axes, state = [system + field for field in _FIELDS[system]], f"{system}InvalidState"
    fields = [*axes, state] if state in header.point_fields else axes
    values, buffers = file.make_buffers(fields, header.point_count)
    reader = header.points.reader(buffers)
    try:
        check_complete(reader.read(), header.point_count)
    finally:
        reader.close()
    a, b, c = (values[axis] for axis in axes)
    if system == "spherical":
        a, b, c = a * np.cos(c) * np.cos(b), a * np.cos(c) * np.sin(b), a * np.sin(c)
    points = np.column_stack([a, b, c])

    def pose(part: str, names: str) -> list[float]:
        return [header.node["pose"][part][name].value() for name in names]

    if header.node.isDefined("pose/rotation") and any(quaternion := pose("rotation", "xyzw")):
        points = Rotation.from_quat(quaternion).apply(points)
    if header.node.isDefined("pose/translation"):
        points += pose("translation", "xyz")
    return points, values.get(state, np.zeros(len(points))) != 0
