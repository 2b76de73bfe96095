"""The Point Cloud Library's PCD, from version .5: text, binary and compressed."""

import re
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Column, Table, check_complete, surplus

_DATA = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(ascii|binary_compressed|binary)[ \t]*(\r?\n|\r)", re.I)


class _Field(NamedTuple):
    name: str
    dtype: np.dtype
    width: int

    def columns(self, values: NDArray) -> list[Column]:
        """Split the field's values `[points, width]` into columns. Fields named "_" are padding."""
        if self.width == 1 and self.name != "_":
            return [Column(self.name, values[:, 0])]
        return [Column(f"{self.name}_{i}", v) for i, v in enumerate(values.T) if self.name != "_"]


def read(data: bytes, options: Options, limits: Limits) -> Table:
    if b"\0" in data[:4]:
        data = text.utf8(data)
    marker = _DATA.search(data)
    if marker is None:
        raise InputError("the PCD header is missing or cut short: it has no DATA line")
    fields, count = _header(text.lines(data[: marker.start()], limits))
    limits.check_shape(count, sum(field.width for field in fields))
    decode = {b"ascii": _text, b"binary": _binary, b"binary_compressed": _compressed}
    blocks, warnings = decode[marker[1].lower()](data[marker.end() :], fields, count, limits)
    columns = [c for field, v in zip(fields, blocks, strict=True) for c in field.columns(v)]
    return Table(columns, spatial=True, warnings=warnings)


def _header(lines: list[bytes]) -> tuple[list[_Field], int]:
    entries = {key.upper(): words for key, *words in (line.decode().split() for line in lines)}
    names = entries.get("FIELDS") or entries["COLUMNS"]
    sizes, kinds, widths = (
        entries.get(key, [default] * len(names))
        for key, default in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1"))
    )
    fields = [
        _Field(name, np.dtype(f"<{'fiu'['FIU'.index(kind.upper())]}{int(size)}"), int(width))
        for name, size, kind, width in zip(names, sizes, kinds, widths, strict=True)
    ]
    if "POINTS" in entries:
        return fields, int(entries["POINTS"][0])
    return fields, int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0])


_Decoded = tuple[list[NDArray], list[str]]


def _text(body: bytes, fields: list[_Field], count: int, limits: Limits) -> _Decoded:
    lines = text.lines(body, limits)
    check_complete(len(lines), count)
    ends = np.cumsum([field.width for field in fields])
    values = text.numbers(lines[:count], range(ends[-1]))
    return np.split(values, ends[:-1], axis=1), surplus(lines[count:])


def _binary(body: bytes, fields: list[_Field], count: int, limits: Limits) -> _Decoded:
    record = np.dtype([("", field.dtype, (field.width,)) for field in fields])
    check_complete(len(body) // record.itemsize, count)
    records = np.frombuffer(body, record, count)
    return [records[f"f{i}"] for i in range(len(fields))], surplus(body[records.nbytes :])


def _compressed(body: bytes, fields: list[_Field], count: int, limits: Limits) -> _Decoded:
    """Decode LZF-compressed data, which runs field by field and not point by point."""
    from sdnlab.io import lzf

    packed, unpacked = struct.unpack_from("<II", body)
    limits.check_unpacked(unpacked)
    check_complete(len(body) - 8, packed, "compressed bytes")
    sizes = [count * field.width * field.dtype.itemsize for field in fields]
    if sum(sizes) != unpacked:  # PCL leaves padding out, though the header may list it
        sizes = [size * (field.name != "_") for field, size in zip(fields, sizes, strict=True)]
    plain = np.empty(unpacked, np.uint8)
    if sum(sizes) != unpacked or not lzf.unpack(np.frombuffer(body, np.uint8, packed, 8), plain):
        raise InputError(
            "the compressed data is damaged: it does not unpack to the declared points"
        )
    parts = np.split(plain, np.cumsum(sizes)[:-1])
    return [p.view(f.dtype).reshape(-1, f.width) for f, p in zip(fields, parts, strict=True)], []
