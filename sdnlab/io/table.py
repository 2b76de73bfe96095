"""What every reader returns: a file's columns, before any is chosen as a coordinate."""

import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import Advice, InputError

if TYPE_CHECKING:
    import pandas as pd

FORMULA = ("=", "+", "-", "@")
"""A spreadsheet's formulas start with one of these. An apostrophe before one marks it as text."""

XYZ = ("x", "y", "z")

NO_NAME = {"NA", "N/A", "NaN", "nan", "NULL", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?"}
"""These mark a missing name. An apostrophe before one makes it a name."""

Words: TypeAlias = "pd.Categorical | NDArray[np.object_]"
"""Cells of text are categories where they repeat, and else an array with None for a missing one."""

Polygons = list[NDArray[np.int64]]
"""A mesh's faces are vertex numbers, in one `[faces, corners]` array for each size of face."""


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: NDArray
    """The values are real numbers of any width, and NaN where one is missing."""
    fault: str | None = None
    """This says where a cell is not a number. That is an error only if the column is used."""
    is_text: bool = False
    """This is True for words or nothing at all, and False for numbers with a slip among them."""
    words: "Words | None" = None
    """These are the cells as they were written, where a text table's were not all numbers."""
    marker: str = ""
    """This is what a cytometer's detector measured, which is a second name for its column."""
    describes: bool = False
    """This is True if the file itself says that the column is a time, a counter or a label."""
    measures: bool = False
    """This is True if the file itself says that the column is a coordinate, whatever its name."""
    source: str = ""
    """If the column is one-hot, this names the column of words whose category it marks."""
    unit: str = ""
    """This is what a row of units under the header says of the column."""

    def factorize(self, *, keep_na: bool = False) -> tuple[NDArray[np.intp], NDArray[np.str_]]:
        """Return each cell's place among the column's different names, and those names in order.

        A missing cell has the empty name. With `keep_na`, NA among other words is a name too.
        """
        import pandas as pd

        if isinstance(self.words, pd.Categorical):
            codes, distinct = _used(self.words)
        else:
            codes, distinct = pd.factorize(self.values if self.words is None else self.words)
        cells = distinct.tolist()
        if self.words is not None and (numeric := codes < 0).any():
            codes = codes.astype(np.intp)
            more, numbers = pd.factorize(self.values[numeric])
            codes[numeric] = np.where(more < 0, -1, more + len(cells))
            cells += numbers.tolist()
        texts = [f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in cells]
        kept = "NA" if keep_na and self.fault else None
        names = [text if text == kept else as_name(text) for text in texts]
        if (codes < 0).any():
            names.append("")
        distinct, places = np.unique(np.array(names, str), return_inverse=True)
        return places.take(codes), distinct

    def texts(self) -> NDArray[np.str_]:
        """Return each cell as a name. A missing one is empty."""
        codes, names = self.factorize()
        return names[codes]

    def labels(self) -> NDArray[np.str_]:
        """Return each cell as a name, of which NA is one among other words."""
        codes, names = self.factorize(keep_na=True)
        return names[codes]

    def take(self, rows: NDArray | slice) -> "Column":
        words = None if self.words is None else self.words[rows]
        return replace(self, values=self.values[rows], words=words)


def run_starts(values: NDArray) -> NDArray[np.bool_]:
    """Return a mask of the rows that differ from the one above, of which the first is one."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def _used(words: "pd.Categorical") -> tuple[NDArray, "pd.Index"]:
    """Return the codes and the categories, without those that no cell has."""
    codes = words.codes
    is_used = np.zeros(len(words.categories) + 1, bool)
    is_used[codes[run_starts(codes)]] = True
    if is_used[:-1].all():
        return codes, words.categories
    return np.append(is_used[:-1].cumsum() - 1, -1)[codes], words.categories[is_used[:-1]]


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    named: bool = True
    """This is True if the names are the file's own, and so can be matched with another file's."""
    spatial: bool = False
    """This is True in a format for places in space, where columns past x, y, z describe them."""
    lines: NDArray[np.int64] | None = None
    """This is the line, or the spreadsheet's row, that each row came from."""
    faces: Polygons | None = None
    warnings: Sequence[str] = ()
    matrix: NDArray | None = None
    """The first columns are views of this array, which can become the points as a whole."""
    void: NDArray[np.bool_] | None = None
    """This masks the rows that the file itself marks as deleted, or as holding no measurement."""
    compensated: bool | None = None
    """This is True if spillover was taken out, and False if nobody said what to do about it."""
    up: str | None = None
    """This names the axis that points up, where the format says so."""

    def without(self, names: Container[str]) -> "Table":
        """Return the table without the columns of those names."""
        kept = [column for column in self.columns if column.name not in names]
        if len(kept) == len(self.columns):
            return self
        return replace(self, columns=kept, matrix=self.matrix_of(kept[: self._matrix_width]))

    def matrix_of(self, columns: Sequence[Column]) -> NDArray | None:
        """Return the table's `matrix`, if these are exactly its columns."""
        return self.matrix if [*columns] == [*self.columns[: self._matrix_width]] else None

    @property
    def _matrix_width(self) -> int:
        return 0 if self.matrix is None else self.matrix.shape[1]

    @property
    def length(self) -> int:
        """This is the number of rows."""
        return len(self.columns[0].values) if self.columns else 0

    def only(self, rows: NDArray[np.bool_]) -> "Table":
        if (count := np.count_nonzero(rows)) == len(rows):
            return self
        return self.take(slice(count) if rows[:count].all() else rows)

    def take(self, rows: NDArray | slice) -> "Table":
        columns = [column.take(rows) for column in self.columns]
        lines = None if self.lines is None else self.lines[rows]
        void = None if self.void is None else self.void[rows]
        matrix = self.matrix[rows] if self.matrix is not None and isinstance(rows, slice) else None
        return replace(self, columns=columns, lines=lines, matrix=matrix, void=void)


def unnamed(array: NDArray) -> Table:
    """Make a table of an array `[n, d]`, whose columns are called "0", "1" and so on."""
    return Table([Column(str(i), values) for i, values in enumerate(array.T)], named=False)


def geometry(
    vertices: NDArray, faces: Polygons | None = None, warnings: Sequence[str] = ()
) -> Table:
    """Make a table of the vertices `[n, 3]` of a format that stores x, y and z without names."""
    columns = [Column(name, values) for name, values in zip(XYZ, vertices.T, strict=True)]
    return Table(columns, named=False, spatial=True, faces=faces, warnings=warnings)


def check_complete(found: int, declared: int, noun: str = "points") -> None:
    """Refuse a file that holds less than it declares, so that no part passes for the whole."""
    if found < declared:
        raise InputError(
            f"the file is cut short: it declares {declared:,} {noun} but holds {max(found, 0):,}"
        )


def surplus(rest: bytes | Sequence[bytes]) -> list[str]:
    """Return a warning if the bytes or lines after the declared data are more than padding."""
    more = rest.strip(b"\0 \t\r\n") if isinstance(rest, bytes) else rest
    return ["the file holds more than its header declares; the rest was not read"] if more else []


def choose_part(names: Sequence[str], wanted: str | None, noun: str) -> str:
    """Choose a sheet or an array: the one asked for, the one called "points", or the only one."""
    if wanted in names:
        return str(wanted)
    if matches := [name for name in names if name.casefold() == (wanted or "points").casefold()]:
        return matches[0]
    if not names:
        raise InputError(f"the file is empty: it has no {noun} with data in it")
    if wanted is not None:
        raise InputError(f"there is no {noun} {quote(wanted)}, only {listing(names)}")
    if len(names) > 1:
        raise InputError(
            Advice(
                f"the file has several {noun}s ({listing(names)}); choose one with the part option",
                "part",
            )
        )
    return names[0]


def choose_numbered(count: int, wanted: str | None, noun: str) -> tuple[int, list[str]]:
    """Return the index of the part asked for, counted from 1, or of the first with a warning."""
    if wanted is None:
        warning = f"the file holds {count:,} {noun}s; read the first, which the part option changes"
        return 0, [Advice(warning, "part")] if count > 1 else []
    if not (wanted.strip().isdecimal() and 1 <= int(wanted) <= count):
        message = f"there is no {noun} {quote(wanted)}: the file holds {count:,}, numbered from 1"
        raise InputError(Advice(message, "part"))
    return int(wanted) - 1, []


def as_name(cell: str) -> str:
    """Return the name in a cell, however it was typed or escaped, or "" if it is missing."""
    name = unicodedata.normalize("NFC", " ".join(cell.split()))
    if name in NO_NAME:
        return ""
    return name[1:] if name[:1] == "'" and (name[1:2] in FORMULA or name[1:] in NO_NAME) else name


def folded(name: str) -> str:
    """Return what all spellings of a name share, whatever their case, width and spaces."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def quote(value: object) -> str:
    """Quote a piece of a file, shortened to fit a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "...")


def listing(names: Sequence[str]) -> str:
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(map(quote, names[:12])) + more
