"""PLY, as text and in both byte orders, with faces of any size."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import XYZ, Column, Polygons, Table, check_complete, quote, surplus

_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"float": "f4", "double": "f8", "float32": "f4", "float64": "f8"},
    **{f"{sign}int{8 * n}": f"{sign or 'i'}{n}" for sign in ("", "u") for n in (1, 2, 4, 8)},
}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_CORNERS = ("vertex_indices", "vertex_index")
_TABLES = ("vertex", "chunk")
_SPLATS_IN_CHUNK = 256


class _Property(NamedTuple):
    name: str
    dtype: np.dtype
    length: np.dtype | None
    """If the property is a list, this is the type of the count before it."""


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)

    @property
    def noun(self) -> str:
        return {"vertex": "vertices", "face": "faces"}.get(self.name, "records")

    @property
    def corners(self) -> int | None:
        """This is the index of the property that lists a face's vertices, or None."""
        found = (
            i for i, p in enumerate(self.properties) if p.length is not None and p.name in _CORNERS
        )
        return next(found, None) if self.name == "face" else None


def read(data: bytes, options: Options, limits: Limits) -> Table:
    if b"\0" in data[:4]:
        data = text.utf8(data)
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r?\n|\r|$)", data)
    if b"ply" not in data[:16].lower() or end is None:
        raise InputError("the PLY header is missing or cut short")
    encoding, elements = _header(data[: end.start()].decode(errors="replace"))
    for element in elements:
        limits.check_values(element.count, element.noun)
        if element.name == "vertex":
            limits.check_shape(element.count, len(element.properties))
    if encoding == "ascii":
        return _read_text(text.lines(data[end.end() :], limits), elements)
    return _read_binary(data, end.end(), elements, "big" if "big" in encoding else "little")


def _header(header: str) -> tuple[str, list[_Element]]:
    encoding, elements = "", []

    def dtype(name: str) -> np.dtype:
        return np.dtype(_ORDERS[encoding] + _TYPES[name])

    for line in re.split(r"[\r\n]", header):
        try:
            match line.split():
                case ["format", name, *_]:
                    encoding = name
                case ["element", name, count] if count.isdecimal():
                    elements.append(_Element(name.lower(), int(count)))
                case ["property", "list", length, kind, name] if dtype(length).kind != "f":
                    elements[-1].properties.append(_Property(name, dtype(kind), dtype(length)))
                case ["property", kind, name]:
                    elements[-1].properties.append(_Property(name, dtype(kind), None))
                case ["element" | "property", *_]:
                    raise LookupError
        except LookupError:
            raise InputError(f"the header's line {quote(line)} is not valid PLY") from None
    return encoding, [element for element in elements if element.count and element.properties]


def _read_text(lines: list[bytes], elements: list[_Element]) -> Table:
    columns: dict[str, list[Column]] = {}
    faces: Polygons = []
    start = 0
    for element in elements:
        rows = lines[start : (start := start + element.count)]
        check_complete(len(rows), element.count, element.noun)
        scalars = list(takewhile(lambda p: p.length is None, element.properties))
        if element.name in _TABLES:
            if any(p.name in XYZ for p in element.properties[len(scalars) :]):
                raise InputError("a list among a vertex's coordinates is not supported")
            values = text.numbers(rows, range(len(scalars))).T
            columns[element.name] = [*map(Column, (p.name for p in scalars), values)]
        elif element.corners == len(scalars):
            faces = text.polygons(rows, len(scalars))
    return Table(_vertices(columns), spatial=True, faces=faces, warnings=surplus(lines[start:]))


def _read_binary(
    data: bytes, offset: int, elements: list[_Element], order: Literal["little", "big"]
) -> Table:
    columns: dict[str, list[Column]] = {}
    faces: Polygons = []
    for element in elements:
        groups = list(_records(data, offset, element, order))
        offset += sum(records.nbytes for _, records in groups)
        if element.name in _TABLES:
            columns[element.name] = [
                Column(prop.name, _in_file_order(groups, f"p{i}"))
                for i, prop in enumerate(element.properties)
                if prop.length is None
            ]
        elif element.corners is not None:
            faces = [records[f"p{element.corners}"].astype(np.int64) for _, records in groups]
    return Table(_vertices(columns), spatial=True, faces=faces, warnings=surplus(data[offset:]))


def _vertices(columns: dict[str, list[Column]]) -> list[Column]:
    """Return the vertices' columns, with packed positions unpacked.

    A compressed Gaussian splat packs each place into 32 bits, within its chunk's bounds.
    """
    vertex, chunk = ({c.name: c.values for c in columns.get(name, [])} for name in _TABLES)
    if "packed_position" not in vertex or "x" in vertex:
        return columns.get("vertex", [])
    packed = vertex["packed_position"].astype(np.uint32)
    owner = np.arange(len(packed)) // _SPLATS_IN_CHUNK
    if len(chunk.get("min_x", ())) != owner[-1] + 1:
        raise InputError("the positions are packed, and the chunks that bound them are missing")
    unpacked = []
    for axis, shift, top in zip(XYZ, (21, 11, 0), (2047, 1023, 2047), strict=True):
        low, high = (chunk[f"{end}_{axis}"].astype(np.float64)[owner] for end in ("min", "max"))
        unpacked.append(Column(axis, low + (high - low) * (packed >> shift & top) / top))
    return unpacked


def _records(
    data: bytes, offset: int, element: _Element, order: Literal["little", "big"]
) -> Iterator[tuple[list[int], NDArray]]:
    """Yield the records in groups whose lists have equal lengths, each after its offsets."""
    lengths, size = _measure(data, offset, element, order)
    if not lengths:
        check_complete((len(data) - offset) // size, element.count, element.noun)
    if offset + size * element.count <= len(data):  # nearly always, all are like the first
        records = np.frombuffer(data, _dtype(element, lengths), element.count, offset)
        if all((records[f"n{i}"] == length).all() for i, length in lengths):
            yield [], records
            return

    groups = defaultdict(list)
    for found in range(element.count):
        lengths, size = _measure(data, offset, element, order)
        groups[lengths].append(offset)
        if (offset := offset + size) > len(data):
            check_complete(found, element.count, element.noun)
    for lengths, offsets in groups.items():
        dtype = _dtype(element, lengths)
        windows = sliding_window_view(np.frombuffer(data, np.uint8), dtype.itemsize)
        yield offsets, windows[offsets].view(dtype)[:, 0]


def _measure(
    data: bytes, offset: int, element: _Element, order: Literal["little", "big"]
) -> tuple[tuple[tuple[int, int], ...], int]:
    """Return the index and length of each list in the record at `offset`, and its size."""
    lengths, at = [], offset
    for i, prop in enumerate(element.properties):
        count = 1
        if prop.length is not None:
            count = int.from_bytes(data[at : (at := at + prop.length.itemsize)], order)
            lengths.append((i, count))
        at += count * prop.dtype.itemsize
    return tuple(lengths), at - offset


def _dtype(element: _Element, lengths: tuple[tuple[int, int], ...]) -> np.dtype:
    fields: list[tuple] = []
    for i, prop in enumerate(element.properties):
        if prop.length is None:
            fields.append((f"p{i}", prop.dtype))
        else:
            fields += [(f"n{i}", prop.length), (f"p{i}", prop.dtype, (dict(lengths)[i],))]
    return np.dtype(fields)


def _in_file_order(groups: list[tuple[list[int], NDArray]], name: str) -> NDArray:
    if len(groups) == 1:
        return groups[0][1][name]
    order = np.argsort(np.concatenate([offsets for offsets, _ in groups]))
    return np.concatenate([records[name] for _, records in groups])[order]
