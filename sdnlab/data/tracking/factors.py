"""Columns as codes into their different values, so that a name is handled once, not in each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdnlab.io.table import run_starts


@dataclass(frozen=True, eq=False)
class Factor:
    """A column whose row i holds `levels[codes[i]]`. The levels rise, and each is in some row."""

    codes: NDArray[np.signedinteger]
    levels: NDArray

    @classmethod
    def of(cls, values: ArrayLike) -> Self:
        """Number values in their order. NaN gets the code -1."""
        import pandas as pd

        values = np.asarray(values)
        # Hashing is slow, and times and names mostly come in runs.
        starts = np.flatnonzero(run_starts(values))
        codes, levels = pd.factorize(values[starts], sort=True, size_hint=1024)
        return cls(_narrow(codes, len(levels)).repeat(np.diff(starts, append=len(values))), levels)

    @classmethod
    def constant(cls, value: object, length: int) -> Self:
        return cls(np.zeros(length, np.int8), np.array([value], object))

    @classmethod
    def from_codes(cls, codes: NDArray, values: NDArray) -> Self:
        """Return the column `values[codes]`, where the values may repeat and be in any order."""
        levels, places = np.unique(values, return_inverse=True)
        return cls(_narrow(places, len(levels))[codes], levels)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        levels, places = np.unique(np.concatenate([p.levels for p in parts]), return_inverse=True)
        own = np.split(_narrow(places, len(levels)), np.cumsum([len(p.levels) for p in parts]))
        return cls(np.concatenate([k[p.codes] for k, p in zip(own, parts, strict=False)]), levels)

    def values(self, rows: NDArray | slice | int = slice(None)) -> Any:
        return self.levels[self.codes[rows]]

    def equals(self, value: object) -> NDArray[np.bool_]:
        """Return a mask of the rows that hold this value."""
        found = np.flatnonzero(self.levels == value).tolist()
        return self.codes == found[0] if found else np.zeros(len(self.codes), bool)

    def reordered(self, order: NDArray) -> Self:
        """Return the column with its rows in another order, in which each comes at least once."""
        return type(self)(self.codes.take(order), self.levels)

    def only(self, rows: NDArray | slice) -> Self:
        """Return those rows, without the levels that none of them has."""
        codes, is_used = self.codes[rows], np.zeros(len(self.levels), bool)
        if len(codes) and len(self.levels) == 1:
            return type(self)(codes, self.levels)
        is_used[codes[run_starts(codes)]] = True
        used, places = np.flatnonzero(is_used), np.empty(len(self.levels), codes.dtype)
        places[used] = np.arange(len(used))
        return type(self)(codes if is_used.all() else places[codes], self.levels[used])

    def renamed(self, rename: Callable[[Any], object]) -> Self:
        return self.from_codes(self.codes, np.array([*map(rename, self.levels)], object))

    def paired(self, other: "Factor") -> "Factor":
        """Number the pairs of values that the rows have, in order of this column and the other."""
        count = len(other.levels)
        if count == 1 or len(self.levels) == 1:
            codes = self.codes if count == 1 else other.codes
            return Factor(codes, np.arange(count * len(self.levels)))
        return Factor.of(_narrow(self.codes, count * len(self.levels)) * count + other.codes)

    def within(self, outer: "Factor") -> Self:
        """Return the names after those of another column, as in tank1/fish2. Either may be ""."""
        pairs = outer.paired(self)
        before, after = np.divmod(pairs.levels, len(self.levels))
        both = zip(outer.levels[before], self.levels[after], strict=True)
        names = ["/".join(filter(None, each)) for each in both]
        return self.from_codes(pairs.codes, np.array(names, object))

    def settles(self, values: NDArray) -> bool:
        """Tell whether all rows of each level have the same one of these values."""
        last = np.empty(len(self.levels), values.dtype)
        last[self.codes] = values
        return np.array_equal(last[self.codes], values)


def _narrow(codes: NDArray, count: int) -> NDArray[np.signedinteger]:
    """Return codes in the fewest bytes that hold `count`. NumPy sorts one or two in linear time."""
    return codes.astype(np.min_scalar_type(-1 - count), copy=False)
