"""Numbers as people type them, and columns made from cells."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import Advice, InputError
from sdnlab.io.names import STROKE, key
from sdnlab.io.table import Column, Words, quote

if TYPE_CHECKING:
    import pandas as pd

_MISSING = {"", "-", "--", ".", "?", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"}
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity|∞|1\.#(inf|ind|qnan)0*)")
_WORD = re.compile(r"(?!inf|n/?a|null|none)[a-z]|\d+[-_/:]\d", re.I)
_PLAIN = re.compile(r"-?\d+(?:\.\d*)?(?:e[+-]?\d+)?")
_PLAIN_EITHER = re.compile(r"-?\d+(?:[.,]\d*)?(?:e[+-]?\d+)?")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[ed][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_TO_PYTHON = {mark: str.maketrans(mark + "d", ".e", group + " '’") for mark, group in (".,", ",.")}
_TYPOGRAPHY = str.maketrans("−–－．，\xa0\u202f\u2009", "---.,   ")
_QUANTITY = re.compile(
    r"[-+(]?[$€£]\s?-?[\d.,]+\)?|\([\d.,]+\)|[-+]?[\d.,]+\s?[%€°]|-?\d+[.,]\d+\s?[a-zµ]{1,3}"
)


def number(cell: str, decimal: str) -> float | None:
    """Parse a cell as a number: NaN if it is missing or infinite, and None if it is no number."""
    if _PLAIN.fullmatch(cell) and decimal == ".":
        return float(cell)
    if _WORD.match(cell):
        return None
    cell = cell.strip().lower()
    if not cell.isascii() and cell not in _MISSING:
        cell = cell.translate(_TYPOGRAPHY)
    if _NUMBER[decimal].fullmatch(cell := cell.removeprefix("'")):
        return float(cell.translate(_TO_PYTHON[decimal]))
    return math.nan if cell in _MISSING or _NOT_FINITE.fullmatch(cell) else None


def is_missing(cell: str) -> bool:
    return (value := number(cell, ".")) is not None and math.isnan(value)


def is_number(cell: str) -> bool:
    """Return whether a cell is a finite number, with either decimal mark."""
    value = number(cell, ".")
    return number(cell, ",") is not None if value is None else not math.isnan(value)


def are_words(cells: Sequence[str]) -> NDArray[np.bool_]:
    """Return a mask of the cells that are plainly neither a number nor a mark for a missing one."""
    return np.fromiter(map(_WORD.match, cells), bool, len(cells))


def are_numbers(cells: Sequence[str]) -> list[bool]:
    """Return `is_number` of each cell, without a call for those that plainly are one, or not."""
    plain = list(map(bool, map(_PLAIN_EITHER.fullmatch, cells)))
    if all(plain):
        return plain
    return [
        found or (not _WORD.match(cell) and is_number(cell))
        for found, cell in zip(plain, cells, strict=True)
    ]


def decimal_mark(cells: Iterable[str], usual: str | None) -> str:
    """Return the decimal mark that the cells prove.

    If all are like 1,234, it is the `usual` one, and without that an error.
    """
    votes, doubtful, cells = {".": 0, ",": 0}, None, list(cells)
    if "," not in "".join(cells):
        return "."
    for cell in cells:
        point, comma = number(cell, "."), number(cell, ",")
        if (point is None) != (comma is None):
            votes["," if point is None else "."] += 1
        elif point is not None and "," in cell:
            doubtful = doubtful or cell
    if any(votes.values()) or not doubtful:
        return max(votes, key=votes.__getitem__)
    if usual is None:
        raise InputError(
            Advice(
                f"the comma in {quote(doubtful)} could mark decimals or thousands; "
                "set the decimal option to ',' or '.'",
                "decimal",
            )
        )
    return usual


def thousands_warning(cells: Iterable[str]) -> list[str]:
    """Return a warning if every point could mark thousands, as in a German table of counts."""
    pointed = [cell for cell in cells if "." in cell and is_number(cell)]
    if not pointed or any(number(cell, ",") is None for cell in pointed):
        return []
    warning = (
        f"took the point in {quote(pointed[0])} to mark decimals; "
        "if it marks thousands, set the decimal option to ','"
    )
    return [Advice(warning, "decimal")]


class Coded(NamedTuple):
    """Cells as places among the different ones, where -1 is a missing cell."""

    codes: NDArray[np.integer]
    distinct: NDArray[np.object_]


def coded(cells: "pd.Series") -> Coded:
    codes, distinct = cells.factorize()
    return Coded(codes, distinct.to_numpy(object))


def joined(parts: Sequence[tuple[int, Coded]], length: int) -> Words:
    """Return a column's words from its parts, each with its first row. Other rows have none."""
    import pandas as pd

    distinct = np.concatenate([part.distinct for _, part in parts])
    places, repeats = np.arange(len(distinct)), 2 * len(distinct) <= length
    if repeats:
        places, distinct = pd.factorize(distinct)
    codes, taken = np.full(length, -1, np.min_scalar_type(-1 - len(distinct))), 0
    for start, part in parts:
        own = np.append(places[taken : (taken := taken + len(part.distinct))], -1)
        codes[start : start + len(part.codes)] = own.astype(codes.dtype)[part.codes]
    if repeats:
        return pd.Categorical.from_codes(codes, pd.Index(distinct, object), validate=False)
    return np.append(distinct, np.array([None]))[codes]


@dataclass
class ColumnBuilder:
    """Gathers a column in which some cells are not plain numbers, a block of rows at a time."""

    name: str
    values: NDArray[np.float64]  # with room for all of them, and those that are plain numbers
    decimal: str = "."
    place: str = "line"  # what the file calls a row, for messages
    _fault: str | None = None
    _words: int = 0
    _unreadable: int = 0
    _parts: list[tuple[int, Coded]] = field(default_factory=list)

    def add(self, cells: Coded, start: int, first_line: int) -> None:
        """Take the cells from row `start` on, in a table whose row 0 is on that line."""
        self._parts.append((start, cells))
        if not np.isnan(values := self._parse(cells, first_line + start)).all():
            self.values[start : start + len(cells.codes)] = values[cells.codes]

    def build(self, length: int) -> Column:
        values, words = self.values[:length], joined(self._parts, length)
        if key(self.name) == STROKE:  # strokes may go by names, so they are numbered in order
            return _numbered(Column(self.name, values, words=words))
        numbers = self._unreadable + length - int(np.count_nonzero(np.isnan(values)))
        return Column(self.name, values, self._fault, 3 * numbers <= self._words, words)

    def _parse(self, cells: Coded, first_line: int) -> NDArray:
        """Return the number in each different cell, and then NaN for a missing one."""
        codes, distinct = cells
        values = np.full(len(distinct) + 1, np.nan)
        counts = np.bincount(codes + 1, minlength=len(values))[1:]
        texts = list(map(str, distinct))
        is_word = are_words(texts)
        for code in np.flatnonzero(~is_word).tolist():
            cell, text = distinct[code], texts[code]
            value = cell if isinstance(cell, float) else number(text, self.decimal)
            if value is not None:
                values[code] = value
                counts[code] = 0
            elif is_number(text) or _QUANTITY.fullmatch(text.strip()):
                self._unreadable += int(counts[code])  # but no label to be passed over
            else:
                is_word[code] = True
        self._words += int(counts[is_word].sum())
        if self._fault is None and counts.any():
            row = int(np.append(counts > 0, False)[codes].argmax())
            self._fault = self._describe(texts[codes[row]], first_line + row)
        return values

    def _describe(self, cell: str, line: int) -> str:
        fault = f"{self.place} {line}: {quote(cell)} in column {quote(self.name)} is not a number"
        if is_number(cell):
            return Advice(
                f"{fault} if {self.decimal!r} marks decimals; see the decimal option", "decimal"
            )
        return Advice(
            f"{fault}; mend it, or leave the column out with the columns option", "columns"
        )


def _numbered(column: Column) -> Column:
    """Return a column of names as their places in the order in which they appear."""
    import pandas as pd

    codes, names = column.factorize()
    column.values[:] = np.where(names[codes] == "", np.nan, pd.factorize(codes)[0])
    return Column(column.name, column.values, is_text=bool(np.isnan(column.values).all()))
