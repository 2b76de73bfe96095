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
from sdnlab.io.table import Column, Words, quote, run_starts

if TYPE_CHECKING:
    import pandas as pd

_MISSING = {"", "-", "--", ".", "?", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"}
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity|∞|1\.#(inf|ind|qnan)0*)")
_WORD = re.compile(r"(?!inf|n/?a|null|none)[a-z]|\d+[-_/:]\d|[^;|]*+[;|]", re.I)
_PLAIN = re.compile(r"-?\d+(?:\.\d*)?(?:e[+-]?\d+)?")
_PLAIN_EITHER = re.compile(r"-?\d+(?:[.,]\d*)?(?:e[+-]?\d+)?")
_PLAIN_COMMA = re.compile(r"-?\d+,(?!\d{3}$)\d+")  # which cannot mark thousands
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[ed][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_HEAD_ROWS = 5000  # which show whether a column has runs
_TO_PYTHON = {mark: str.maketrans(mark + "d", ".e", group + " '’") for mark, group in (".,", ",.")}
_TYPOGRAPHY = str.maketrans("−–－．，\xa0\u202f\u2009", "---.,   ")
_QUANTITY = re.compile(
    r"[-+(]?[$€£]\s?-?[\d.,]+\)?|\([\d.,]+\)|[-+]?[\d.,]+\s?[%€°]|-?\d+[.,]\d+\s?[a-zµ]{1,3}"
)


def number(cell: str, decimal: str) -> float | None:
    """Parse a cell as a number: NaN if it is missing or infinite, and None if it is no number."""
    if cell.isdecimal() or (decimal == "." and _PLAIN.fullmatch(cell)):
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
        if _PLAIN_COMMA.fullmatch(cell):
            votes[","] += 1
            continue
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
    codes, distinct = factorized(cells)
    return Coded(codes, distinct.to_numpy(object))


def factorized(cells: "pd.Series") -> tuple[NDArray, "pd.Index"]:
    """Return `cells.factorize()`. Hashing is slow, so a run of like cells is hashed once."""
    is_coded = cells.dtype.name == "category"
    if not (is_coded or cells.dtype == object):
        return cells.factorize()
    keys = cells.cat.codes.to_numpy() if is_coded else cells.to_numpy()
    try:
        has_runs = 4 * np.count_nonzero(run_starts(keys[:_HEAD_ROWS])) < _HEAD_ROWS < len(keys)
        starts = np.flatnonzero(run_starts(keys)) if has_runs else None
    except (TypeError, ValueError):  # pd.NA and arrays are neither equal nor unequal
        starts = None
    if starts is None:
        return cells.factorize()
    codes, distinct = cells.take(starts).factorize()
    narrow = codes.astype(np.min_scalar_type(-2 - len(distinct)))
    return narrow.repeat(np.diff(starts, append=len(keys))), distinct


def merged(parts: Sequence[tuple[int, Coded]], length: int) -> Coded:
    """Return a column's cells from its parts, each with its first row. Other rows have none.

    A cell that is in several parts gets one code, unless most cells differ anyway.
    """
    import pandas as pd

    distinct = np.concatenate([part.distinct for _, part in parts])
    places = np.arange(len(distinct))
    if 2 * len(distinct) <= length:
        places, distinct = pd.factorize(distinct)
    codes, taken = np.full(length, -1, np.min_scalar_type(-2 - len(distinct))), 0
    for start, part in parts:
        own = np.append(places[taken : (taken := taken + len(part.distinct))], -1)
        codes[start : start + len(part.codes)] = own.astype(codes.dtype).take(part.codes)
    return Coded(codes, distinct)


def as_words(cells: Coded) -> Words:
    import pandas as pd

    codes, distinct = cells
    if 2 * len(distinct) <= len(codes):
        return pd.Categorical.from_codes(codes, pd.Index(distinct, object), validate=False)
    return np.append(distinct, np.array([None]))[codes]


@dataclass
class ColumnBuilder:
    """Gathers a column in which some cells are not plain numbers, a block of rows at a time."""

    name: str
    values: NDArray[np.float64]  # with room for all of them, and those that are plain numbers
    decimal: str = "."
    place: str = "line"  # what the file calls a row, for messages
    _parts: list[tuple[int, Coded]] = field(default_factory=list)

    def add(self, cells: Coded, start: int) -> None:
        """Take the cells from row `start` on."""
        self._parts.append((start, cells))

    def build(self, length: int, first_line: int) -> Column:
        """Return the column of a table whose row 0 is on that line."""
        codes, distinct = cells = merged(self._parts, length)
        values, words = self.values[:length], as_words(cells)
        if key(self.name) == STROKE:  # strokes may go by names, so they are numbered in order
            return _numbered(Column(self.name, values, words=words))
        found, is_word, is_unreadable = self._parse(distinct)
        if not np.isnan(found).all():
            for start, part in self._parts:
                span = slice(start, start + len(part.codes))
                values[span] = found.take(codes[span])
        if not (is_word | is_unreadable).any():
            return Column(self.name, values, None, bool(np.isnan(values).all()), words)
        row = int((is_word | is_unreadable).take(codes).argmax())
        fault = self._describe(str(distinct[codes[row]]), first_line + row)
        numbers = length - np.count_nonzero(np.isnan(values))
        if is_unreadable.any():
            numbers += np.count_nonzero(is_unreadable.take(codes))
        is_text = not numbers or 3 * numbers <= np.count_nonzero(is_word.take(codes))
        return Column(self.name, values, fault, bool(is_text), words)

    def _parse(self, distinct: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Return the number in each cell, and masks of the words and of the unreadable numbers.

        Each has one more place, for a missing cell.
        """
        texts = [*map(str, distinct.tolist()), ""]
        values, is_word = np.full(len(texts), np.nan), are_words(texts)
        is_unreadable, rest = np.zeros_like(is_word), np.flatnonzero(~is_word[:-1])
        values[rest] = found = [
            cell if isinstance(cell, float) else number(texts[code], self.decimal)
            for code, cell in zip(rest.tolist(), distinct[rest].tolist(), strict=True)
        ]
        for code in rest[[value is None for value in found]].tolist():
            # A number in another form is no label to be passed over.
            is_like = is_number(texts[code]) or _QUANTITY.fullmatch(texts[code].strip())
            (is_unreadable if is_like else is_word)[code] = True
        return values, is_word, is_unreadable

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
