"""STL, binary and text. It lists each triangle's corners anew, so equal corners are merged."""

import re

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, check_complete, geometry, surplus

_HEADER = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_TEXT = re.compile(rb"\W*solid.*\s+(facet|endsolid)\b", re.I)


def read(data: bytes, options: Options, limits: Limits) -> Table:
    # Many binary files start with "solid" too, so their length is the better witness.
    count = int.from_bytes(data[_HEADER - 4 : _HEADER], "little")
    end = _HEADER + count * _TRIANGLE.itemsize
    start = data[:1024].replace(b"\0", b"").replace(b"\r", b"\n")
    if end != len(data) and _TEXT.match(start):
        return _merged(_text_corners(data, limits), [])
    check_complete(len(data), _HEADER, "bytes of header")
    limits.check_shape(count, 9, "triangles")
    check_complete((len(data) - _HEADER) // _TRIANGLE.itemsize, count, "triangles")
    corners = np.frombuffer(data, _TRIANGLE, count, _HEADER)["corners"].reshape(-1, 3)
    return _merged(corners, surplus(data[end:]))


def _text_corners(data: bytes, limits: Limits) -> NDArray:
    lines = text.lines(data.lower(), limits)
    if not lines[-1].startswith((b"endsolid", b"end solid")):
        raise InputError("the file is cut short: it does not end with 'endsolid'")
    corners = [line for line in lines if line.startswith(b"vertex")]
    limits.check_shape(len(corners) // 3, 9, "triangles")
    if len(corners) != 3 * sum(line.startswith(b"facet") for line in lines):
        raise InputError("a facet does not have three vertices")
    return text.numbers(corners, range(1, 4))


def _merged(corners: NDArray, warnings: list[str]) -> Table:
    order = np.lexsort(corners.T[::-1])
    ranked = corners[order]
    is_new = np.ones(len(corners), bool)
    is_new[1:] = (ranked[1:] != ranked[:-1]).any(1)
    vertex = np.empty(len(corners), np.int64)
    vertex[order] = np.cumsum(is_new) - 1
    return geometry(ranked[is_new], [vertex.reshape(-1, 3)], warnings)
