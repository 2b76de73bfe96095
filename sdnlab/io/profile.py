"""What a column's values do: stay the same all through each sample, or only count the rows."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sdnlab.io.categories import MOST
from sdnlab.io.names import key
from sdnlab.io.table import Column, Table, folded

MOSTLY = 0.9
"""A rule must hold in this share of the samples, so that a few slips do not hide it."""

_HEAD_ROWS = 16  # rows that rule out most columns


@dataclass(frozen=True, eq=False)
class Partition:
    """A table's rows, sample by sample."""

    order: NDArray | slice
    """This order of the rows keeps each sample's together, in the table's own order."""
    sizes: NDArray
    places: NDArray | None = None
    """This is each sample's place in that order, unless they simply follow one another."""

    @classmethod
    def of(cls, codes: NDArray) -> Self:
        """Return the partition in which row i belongs to sample `codes[i]`, counted from 0."""
        sizes, changes = np.bincount(codes), codes[1:] != codes[:-1]
        if np.count_nonzero(changes) + 1 == len(sizes) and sizes.all():  # no row need move
            return cls(slice(None), sizes, codes[np.r_[True, changes]].argsort())
        return cls(codes.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable"), sizes)

    @classmethod
    def whole(cls, length: int) -> Self:
        """Return the partition in which all rows are one sample."""
        return cls(slice(None), np.array([length]))

    @cached_property
    def _edges(self) -> NDArray:
        """These are the places in `order` where one sample after another begins."""
        sizes = self.sizes if self.places is None else self.sizes[self.places.argsort()]
        return sizes.cumsum() - sizes

    @cached_property
    def _starts(self) -> NDArray:
        return self._edges if self.places is None else self._edges[self.places]

    @property
    def firsts(self) -> NDArray:
        """This is each sample's first row."""
        return self._starts if isinstance(self.order, slice) else self.order[self._starts]

    def owners(self) -> NDArray:
        """Return a number for each row in `order`, which goes up by one from sample to sample."""
        return np.repeat(np.arange(len(self.sizes)), np.diff(self._edges, append=self.sizes.sum()))

    def rows(self, sample: int) -> NDArray | slice:
        span = slice(start := int(self._starts[sample]), start + int(self.sizes[sample]))
        return span if isinstance(self.order, slice) else self.order[span]

    @cached_property
    def _largest(self) -> NDArray | slice:
        return self.rows(int(self.sizes.argmax()))

    def head(self, values: Any, count: int) -> Any:
        """Return the first values of the largest sample."""
        rows = self._largest
        return values[rows][:count] if isinstance(rows, slice) else values[rows[:count]]

    def bounds(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """Return each sample's least and greatest value, or NaN where it has none."""
        values = np.ascontiguousarray(values[self.order])
        low = np.fmin.reduceat(values, self._edges).astype(float)
        high = np.fmax.reduceat(values, self._edges).astype(float)
        return (low, high) if self.places is None else (low[self.places], high[self.places])


class Cell(NamedTuple):
    """The value that one column has for a whole sample."""

    text: str = ""
    """The text is empty if it is missing on every row."""
    number: float = np.nan
    varies: bool = False
    """This is True if the sample's rows differ.

    The text is then one of theirs, and a word if there is one.
    """


Metadata = dict[str, Cell]
"""This holds what is known of a whole sample, by the name of each column."""


class Summary:
    """The range and the words of one table's column, sample by sample.

    Missing cells count for nothing.
    """

    def __init__(self, column: Column, partition: Partition):
        self.column = column
        self.low, self.high = partition.bounds(column.values)
        self.varies, self.names = self.low < self.high, None
        if column.words is None:
            return
        if len(set(partition.head(column.words, 2 * MOST))) > MOST + 1:  # a name for each row
            self.varies = np.ones(len(partition.sizes), bool)
            self.names, self._last = column.take(slice(4 * MOST)).factorize()[1], 0.0 * self.varies
        else:
            codes, self.names = column.factorize(keep_na=True)
            is_blank = self.names == ""
            first, self._last = partition.bounds(
                _or_nan(codes, is_blank[codes]) if is_blank.any() else codes
            )
            self.varies = first < self._last
            if self.varies.any():  # perhaps only in its spelling
                spellings = np.unique([*map(folded, self.names)], return_inverse=True)[1]
                self.varies = np.less(*partition.bounds(_or_nan(spellings, is_blank)[codes]))

    def is_steady(self) -> bool:
        """Tell whether it is the same all through most samples."""
        return bool(2 * np.count_nonzero(self.varies) < len(self.varies))

    def cells(self) -> list[Cell]:
        if self.names is None:
            texts = ["" if np.isnan(number) else f"{number:.15g}" for number in self.low.tolist()]
        else:  # a word sorts after numbers
            texts = np.append(self.names, "")[
                np.nan_to_num(self._last, nan=-1).astype(int)
            ].tolist()
        return list(map(Cell, texts, self.low.tolist(), self.varies.tolist()))


class Profile:
    """The columns of a data set's tables, over all of their samples."""

    def __init__(self) -> None:
        self._numbers = defaultdict[str, list[NDArray]](list)
        self._words = defaultdict[str, set[str]](set)
        self._abscissas = set[str]()
        self._varying = defaultdict[str, list[NDArray]](list)

    def add(self, table: Table, partition: Partition) -> list[Summary]:
        """Take in a table, and return the summary of each of its columns."""
        summaries = [Summary(column, partition) for column in table.columns]
        axes = xy_names(table)
        for summary in summaries:
            name = (column := summary.column).name
            if column.is_text and summary.names is not None:
                self._words[name].update(summary.names[: MOST + 2].tolist())
                self._varying[name].append(np.stack([partition.sizes, summary.varies]))
            elif not column.is_text:
                marks = _counting(column, partition)
                if name in axes:  # only R's X can be a counter, by running on through the samples
                    marks[: 2 if name == "X" else 3] = False
                    self._abscissas |= {name} if key(name) == "x" else set()
                about = partition.sizes, summary.low, summary.high, *marks
                self._numbers[name].append(np.array(about))
        return summaries

    def constants(self) -> dict[str, bool]:
        """Return the numeric columns that are one value in each sample, and if samples differ."""
        found = {}
        for name, parts in self._numbers.items():
            if not any((part[1] == part[2]).any() for part in parts):
                continue
            sizes, low, high, *_ = np.hstack(parts)
            judged = (sizes > 1) & ~np.isnan(low)
            if name in self._abscissas or not len(same := low[judged & (low == high)]):
                continue
            differs = bool(np.nanmin(low[low == high]) < np.nanmax(low[low == high]))
            # A gene that is 0 in most samples is no value of theirs, but an age with a slip is.
            if len(same) == judged.sum() or (differs and len(same) >= MOSTLY * judged.sum()):
                found[name] = differs
        return found

    def counters(self, *, restarting: bool = True) -> list[str]:
        """Return the columns that run on from one sample to the next, or that are `restarting`."""
        found = []
        for name, parts in self._numbers.items():
            if not any(part[3:].any() for part in parts):
                continue
            sizes, low, high, counting, in_ones, running = np.hstack(parts)
            order = low.argsort()
            apart = len(sizes) >= 4 and sizes.sum() >= 5 * len(sizes) and running.mean() >= MOSTLY
            counts = restarting and counting.all() and sizes.max() >= 4 and sizes.sum() >= 8
            goes_on = len(sizes) >= 4 and in_ones.mean() >= MOSTLY and len(set(low)) > len(low) / 2
            if counts or goes_on or (apart and _are_apart(low[order], high[order])):
                found.append(name)
        return found

    def categories(self) -> dict[str, list[str]]:
        """Return the different words of each column of words, or a few more than `MOST` of them."""
        return {name: sorted(words - {""}) for name, words in self._words.items() if any(words)}

    def categorical(self) -> list[str]:
        """Return the columns with a few words, which are not one to a sample or one to a row."""
        found = []
        for name, words in self.categories().items():
            sizes, varies = np.hstack(self._varying[name])
            is_few = len(words) <= min(MOST, sizes.sum() // 2)
            if is_few and varies.sum() > (1 - MOSTLY) * np.count_nonzero(sizes > 1):
                found.append(name)
        return found


def xy_names(table: Table) -> set[str]:
    """Return the names of a table's x and y, which may count along a line or a grid.

    R calls a column of row numbers X, so that is no partner of a y in lower case.
    """
    names = [column.name for column in table.columns if key(column.name) in ("x", "y")]
    for case in (str.islower, str.isupper):
        pair = {name for name in names if case(name.strip()[0])}
        if len(set(map(key, pair))) == 2:
            return pair
    return set()


def are_whole(values: NDArray) -> bool:
    """Tell whether all values that are not missing are whole numbers."""
    return all(
        not (part != np.round(part))[np.isfinite(part)].any()
        for part in (values[:_HEAD_ROWS], values)
    )


def counts_rows(name: str, values: NDArray) -> bool:
    """Tell whether these are the rows' numbers, of which a filter may have removed some."""
    if not all(b - a >= 1 for a, b in pairwise(values[:_HEAD_ROWS].tolist())):
        return False
    steps = np.diff(values.astype(float))
    is_dense = 0 <= values[0] <= 10 and 2 * np.count_nonzero(steps == 1) >= len(steps)
    return bool((is_dense or name == "X") and (steps >= 1).all() and are_whole(values))


def leaks_answer(values: NDArray, answers: NDArray) -> bool:
    """Tell whether a number of each sample is its answer again, in any units or coding.

    `answers` are floats if they are targets, and otherwise the codes of classes.
    """
    if len(values) < 6 or not np.ptp(values) or not np.ptp(answers):
        return False
    if answers.dtype.kind == "f":  # it rises or falls with the target, but for a few slips
        steps = np.diff(values[answers.argsort(kind="stable")])
        against, along = sorted(map(np.count_nonzero, (steps < 0, steps > 0)))
        is_copy = abs(np.corrcoef(values, answers)[0, 1]) > 0.999
        return bool(is_copy or (along >= 3 and against <= (1 - MOSTLY) * along))
    usual = set()
    for label in np.unique(answers):
        distinct, counts = np.unique(values[answers == label], return_counts=True)
        if counts.max() < MOSTLY * counts.sum():
            return False
        usual.add(distinct[counts.argmax()])
    return len(usual) > 1


def _counting(column: Column, partition: Partition) -> NDArray:
    """Return `[3, samples]` flags that say in which ways a column behaves as a counter.

    Row 0 is set where it is the rows' numbers, row 1 where it goes up in ones from any start, and
    row 2 where it never comes back to a value.
    """
    marks, values = np.zeros((3, len(partition.sizes)), bool), column.values
    head = [value for value in partition.head(values, _HEAD_ROWS).tolist() if value == value]
    is_sorted = sorted(head) in (head, head[::-1])
    if not (is_sorted or (len(set(head)) == len(head) and head[0] % 1 == 0)):  # the short way
        return marks
    if not _never_returns(np.array(head, float)):
        return marks
    for sample in range(len(partition.sizes)):
        if len(own := _known(values[partition.rows(sample)])):
            in_ones = len(own) >= 5 and np.mean(np.diff(own) == 1) >= 0.8 and are_whole(own)
            marks[:, sample] = counts_rows(column.name, own), in_ones, _never_returns(own)
    if len(partition.sizes) > 1 and 20 <= len(values) == np.ptp(values) + 1:
        marks[0] |= are_whole(values) and len(np.unique(values)) == len(values)  # in any order
    return marks


def _or_nan(values: NDArray, is_missing: NDArray) -> NDArray:
    return np.where(is_missing, np.nan, values)


def _known(values: NDArray) -> NDArray:
    return values[~np.isnan(values)].astype(float)


def _never_returns(values: NDArray) -> bool:
    """Tell whether values only rise or only fall, or are whole numbers that are all different."""
    steps = np.diff(values)
    if (steps >= 0).all() or (steps <= 0).all():
        return len(values) < 2 or bool(steps.any())
    return are_whole(values) and len(np.unique(values)) == len(values)


def _are_apart(low: NDArray, high: NDArray) -> bool:
    """Tell whether the samples' ranges, in order, follow one another without overlapping."""
    return bool(np.mean(high[:-1] <= low[1:]) >= MOSTLY)
