"""LAS and LAZ, through laspy. Coordinates are scaled and offset in float64."""

import io
import struct
from typing import TYPE_CHECKING

import numpy as np

from sdnlab.errors import InputError
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import XYZ, Column, Table, check_complete, surplus

if TYPE_CHECKING:
    import laspy

_ATTRIBUTES = ("intensity", "classification", "return_number", "gps_time", "red", "green", "blue")
_RECORD_HEADER = 54  # bytes before each of the header's variable-length records
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}  # for each kind of item; extra bytes have one apiece
_VARIABLE = 2**32 - 1  # as a chunk size


def read(data: bytes, options: Options, limits: Limits) -> Table:
    import laspy

    # laspy and lazrs trust the counts that they find, so those are checked here first.
    if not data.startswith(b"LASF"):
        raise InputError("the file does not start with LASF, so it is not in LAS format")
    start, records = struct.unpack_from("<II", data, 96)
    check_complete(len(data), max(start, records * _RECORD_HEADER), "bytes of header")
    reader = laspy.LasReader(io.BytesIO(data), laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
    header = reader.header
    count, size = header.point_count, header.point_format.size
    limits.check_shape(count, 3)
    limits.check_unpacked(count * size)
    warnings = []
    if not header.are_points_compressed:
        check_complete((len(data) - start) // size, count)
        if header.version.minor < 3:  # later versions may keep records after the points
            warnings = surplus(data[start + count * size :])
    elif count:
        _check_chunks(data, start, header)

    try:
        points = reader.read_points(count)
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's, which cannot be imported
            raise
        raise InputError("the compressed points are damaged") from None
    check_complete(len(points), count)
    present = set(header.point_format.dimension_names)
    names = [*XYZ, *(name for name in _ATTRIBUTES if name in present)]
    columns = [Column(name, np.asarray(points[name])) for name in names]
    void = np.asarray(points["withheld"]) > 0
    return Table(columns, spatial=True, warnings=warnings, void=void, up="z")


def _check_chunks(data: bytes, start: int, header: "laspy.LasHeader") -> None:
    """Refuse a LAZ file whose description of its chunks is damaged.

    lazrs ends the whole process if a damaged count asks for more memory than there is.
    """
    description = header.vlrs.get("LasZipVlr")[0].record_data
    (length,) = struct.unpack_from("<H", description, 32)
    items = [struct.unpack_from("<2H", description, 34 + 6 * i) for i in range(length)]
    sizes = [size for _, size in items]
    if any((kind >= min(_LAYERS)) != (description[0] == 3) for kind, _ in items):
        raise InputError("the compressed points are damaged: their scheme is unknown")
    if sum(sizes) != header.point_format.size:
        raise InputError("the compressed points are damaged: they differ in size from the header's")
    if description[0] == 1:  # the oldest scheme has no chunks
        return
    (table,) = struct.unpack_from("<q", data, start)
    if table <= start:  # written as a stream, with the table's place at the end
        (table,) = struct.unpack("<q", data[-8:])
    check_complete(len(data), table + 8, "bytes")
    if table <= start or struct.unpack_from("<I", data, table + 4)[0] > len(data) // sum(sizes):
        raise InputError("the compressed points are damaged: their table of chunks is wrong")
    if description[0] == 3:
        layers = sum(_LAYERS.get(kind, size) for kind, size in items)
        counts = _layered_counts(data, start + 8, table, header.point_format.size, layers)
        check_complete(sum(counts), header.point_count)
        (step,) = struct.unpack_from("<I", description, 12)
        if step != _VARIABLE and (max(counts) > step or set(counts[:-1]) - {step}):
            raise InputError("the compressed points are damaged: their chunks are uneven")


def _layered_counts(data: bytes, at: int, end: int, point_size: int, layers: int) -> list[int]:
    """Return the number of points in each chunk of a layered LAZ file.

    LAS 1.4 starts each chunk with one plain point, its count and the sizes of its layers.
    """
    counts = []
    while at < end:
        count, *sizes = struct.unpack_from(f"<{1 + layers}I", data, at + point_size)
        counts.append(count)
        at += point_size + 4 * (1 + layers) + sum(sizes)
    check_complete(end, at, "compressed bytes")
    return counts
