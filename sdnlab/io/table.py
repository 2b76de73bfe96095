"""What every reader returns: a file's columns, before any is chosen as a coordinate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError

XYZ = ("x", "y", "z")

Polygons = list[NDArray[np.int64]]
"""A mesh's faces as vertex numbers: one `[faces, corners]` array for each number of corners."""


@dataclass(frozen=True)
class Column:
    name: str
    values: NDArray
    """Real numbers of any width, NaN where one is missing."""
    fault: str | None = None
    """Where a cell is not a number. That is an error only if the column is used."""
    is_text: bool = False
    """Words, or nothing at all, rather than numbers with a slip among them."""


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    named: bool = True
    """Whether the names are the file's own, and so can be matched with another file's."""
    coordinates: Sequence[str] | None = None
    """The coordinates, where the format lays them down."""
    lines: NDArray[np.int64] | None = None
    """The line or spreadsheet row that each row came from."""
    faces: Polygons | None = None
    warnings: Sequence[str] = ()


def unnamed(array: NDArray) -> Table:
    """The columns of `[n, d]`, called "0", "1", ..."""
    return Table([Column(str(i), values) for i, values in enumerate(array.T)], named=False)


def geometry(vertices: NDArray, faces: Polygons | None = None) -> Table:
    """The vertices `[n, 3]` of a format that stores x, y and z without naming them."""
    columns = [Column(name, values) for name, values in zip(XYZ, vertices.T, strict=True)]
    return Table(columns, named=False, coordinates=XYZ, faces=faces)


def check_complete(found: int, declared: int, noun: str = "points") -> None:
    """Never pass off part of a cloud as the whole."""
    if found != declared:
        cause = "is cut short" if found < declared else "contradicts its header"
        raise InputError(f"the file {cause}: it declares {declared:,} {noun} but holds {found:,}")


def quote(value: object) -> str:
    """A piece of a file, made fit for a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "...")


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(map(quote, names[:12])) + more
