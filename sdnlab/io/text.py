"""Text as editors save it, and lines of numbers as mesh formats hold them."""

import io
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.limits import Limits
from sdnlab.io.table import Polygons, quote

_BINARY = "the file holds binary data where text was expected; save it as UTF-8"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")


def decode(data: bytes, code_page: str = "cp1252") -> str:
    """Decode text as Unicode, or else in that older code page."""
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=(*_ENCODINGS, code_page)
    )
    return data.decode(found["encoding"] or "utf-8", "replace")


def utf8(data: bytes) -> bytes:
    """Convert text to UTF-8 with plain line ends, without the marks of joined files and DOS."""
    content = decode(data).replace("\ufeff", "")
    if "\0" in content:
        raise InputError(_BINARY)
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    return newlines.decode(content, final=True).encode().removesuffix(b"\x1a")


def lines(data: bytes, limits: Limits) -> list[bytes]:
    """Return the stripped lines that hold anything but a `#` comment."""
    data = utf8(data)
    limits.check_values(3 * data.count(b"\n"))
    if b"#" in data:
        data = re.sub(rb"#.*", b"", data)
    return list(filter(None, map(bytes.strip, data.split(b"\n"))))


def numbers(rows: Sequence[bytes], columns: range, dtype: type = np.float64) -> NDArray:
    """Parse those columns of each line, into an array `[len(rows), len(columns)]`."""
    if not rows:
        return np.empty((0, len(columns)), dtype)
    if columns.stop > len(rows[0]):
        raise InputError(f"the line {quote(rows[0].decode())} is cut short")
    try:
        return np.loadtxt(rows, dtype, comments=None, usecols=columns, ndmin=2)
    except ValueError:
        for row in rows:
            _check_line(row.decode(), columns, dtype)
        raise


def polygons(rows: Sequence[bytes], first: int = 0) -> Polygons:
    """Parse faces that are written as a count of corners, at word `first`, and the corners."""
    counts = numbers(rows, range(first, first + 1), np.int64)[:, 0]
    order = np.argsort(counts, kind="stable")
    sizes, starts = np.unique(counts[order], return_index=True)
    return [
        numbers([rows[i] for i in group], range(first + 1, first + 1 + size), np.int64)
        for size, group in zip(sizes.tolist(), np.split(order, starts)[1:], strict=True)
        if size >= 3
    ]


def _check_line(line: str, columns: range, dtype: type) -> None:
    words = line.split()
    if len(words) < columns.stop:
        raise InputError(f"the line {quote(line)} is cut short")
    for word in words[columns.start : columns.stop]:
        try:
            dtype(word)
        except ValueError:
            kind = "a whole number" if dtype is np.int64 else "a number"
            raise InputError(f"{quote(word)} is not {kind}, in the line {quote(line)}") from None
