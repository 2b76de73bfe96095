"""Numbers as people type them, and columns made from cells."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import Advice, InputError
from sdnlab.io.names import STROKE, key
from sdnlab.io.table import Column, quote

if TYPE_CHECKING:
    import pandas as pd

_MISSING = {"", "-", "--", ".", "?", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"}
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity|∞|1\.#(inf|ind|qnan)0*)")
_WORD = re.compile(r"(?!inf|n/?a|null|none)[a-z]", re.I)
_PLAIN = re.compile(r"-?\d+(?:\.\d*)?")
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


def decimal_mark(cells: Iterable[str], usual: str | None) -> str:
    """Return the decimal mark that the cells prove.

    If all are like 1,234, it is the `usual` one, and without that an error.
    """
    votes, doubtful = {".": 0, ",": 0}, None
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


@dataclass
class ColumnBuilder:
    """Gathers one column's cells, a block of rows at a time."""

    name: str
    values: NDArray[np.float64]  # room for all of them
    decimal: str = "."
    place: str = "line"  # what the file calls a row, for messages
    _length: int = 0
    _fault: str | None = None
    _words: int = 0
    _numbers: int = 0
    _cells: NDArray[np.object_] | None = None
    _strokes: dict[object, int] = field(default_factory=dict)

    def add(self, cells: "pd.Series", first_line: int) -> None:
        if key(self.name) == STROKE:
            values = self._number_strokes(cells)
        elif cells.dtype.kind in "iuf":
            values = cells.to_numpy(np.float64)
        else:
            values = self._parse(cells, first_line)
            if self._cells is None:
                self._cells = np.empty(len(self.values), object)
            self._cells[self._length : self._length + len(values)] = cells.to_numpy(object)
        self._numbers += len(values) - int(np.count_nonzero(np.isnan(values)))
        self.values[self._length : self._length + len(values)] = values
        self._length += len(values)

    def build(self) -> Column:
        values = self.values[: self._length]
        words = None if self._cells is None else self._cells[: self._length]
        return Column(self.name, values, self._fault, 3 * self._numbers <= self._words, words)

    def _parse(self, cells: "pd.Series", first_line: int) -> NDArray:
        codes, distinct = cells.factorize()
        values = np.full(len(distinct) + 1, np.nan)  # a missing cell's code is -1
        counts = np.bincount(codes + 1)[1:].tolist()
        for code, cell in enumerate(distinct.tolist()):
            text = str(cell)
            if self._fault and _WORD.match(text):  # the short way, for a column of identifiers
                self._words += counts[code]
                continue
            value = cell if isinstance(cell, float) else number(text, self.decimal)
            if value is not None:
                values[code] = value
                continue
            if is_number(text) or _QUANTITY.fullmatch(text.strip()):
                self._numbers += counts[code]  # unreadable, but no label to be passed over
            else:
                self._words += counts[code]
            if self._fault is None:
                self._fault = self._describe(text, first_line + int((codes == code).argmax()))
        return values[codes]

    def _describe(self, cell: str, line: int) -> str:
        fault = f"{self.place} {line}: {quote(cell)} in column {quote(self.name)} is not a number"
        if is_number(cell):
            return Advice(
                f"{fault} if {self.decimal!r} marks decimals; see the decimal option", "decimal"
            )
        return Advice(
            f"{fault}; mend it, or leave the column out with the columns option", "columns"
        )

    def _number_strokes(self, cells: "pd.Series") -> NDArray:
        """Number the strokes in order of appearance, since they may go by names as well."""
        codes, distinct = cells.factorize()
        known = self._strokes
        return np.array([*(known.setdefault(s, len(known)) for s in distinct), np.nan])[codes]
