"""Tables from pandas' DataFrames."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sdnlab.io.cells import Coded, are_words, as_words, factorized, is_missing, merged
from sdnlab.io.repeats import made_distinct
from sdnlab.io.table import Column, Table, listing, quote

if TYPE_CHECKING:
    import pandas as pd

_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_EXACT_BELOW = 10**15  # a larger whole number loses digits as a float, and may be a name


def of_frame(frame: "pd.DataFrame", wanted: Sequence[str | int] | None = None) -> Table:
    """Return a DataFrame's columns, with each named level of its index before them.

    `wanted` is the coordinates that will be asked for. The frame is not changed, and its columns
    of floats are not copied.
    """
    import pandas as pd

    levels = [
        (name, pd.Series(frame.index.get_level_values(level)))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in list(frame.columns)
    ]
    cells = [each for each in (*levels, *frame.items()) if not _is_stored_index(each[0])]
    columns, nested = columns_of(cells)
    columns, warnings = made_distinct(columns, wanted)
    numbered = all(isinstance(name, int) or name == str(k) for k, (name, _) in enumerate(cells))
    return Table(columns, named=not numbered, warnings=[*nested_warning(nested), *warnings])


def columns_of(cells: Iterable[tuple[object, "pd.Series"]]) -> tuple[list[Column], list[str]]:
    """Return a column for each Series of single values, and the names of the other Series."""
    columns, nested = [], []
    for name, series in cells:
        if series.dtype.kind in "iufbm":
            columns.append(_numbers(str(name), series))
            continue
        try:
            codes, distinct = factorized(series)
        except (TypeError, NotImplementedError):  # lists and records have no hash
            nested.append(str(name))
        else:
            columns.append(_words(str(name), codes, distinct))
    return columns, nested


def nested_warning(names: Sequence[str]) -> list[str]:
    """Return the warning that these columns were left out, if there are any."""
    return [f"left out {listing(names)}, for holding lists or records"] if names else []


def _is_stored_index(name: object) -> bool:
    """Return whether this is an index that had no name, as pandas or Dask puts it in a file."""
    return _STORED_INDEX.fullmatch(str(name)) is not None


def _numbers(name: str, cells: "pd.Series") -> Column:
    """Return numbers as they are, truth values as 0 and 1, and durations in seconds."""
    if cells.dtype.kind == "m":
        seconds = cells.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
        return Column(name, seconds, describes=True)
    if isinstance(cells.dtype, np.dtype):
        values = cells.to_numpy(np.float64).view()
    else:
        values = cells.to_numpy(np.float64, na_value=np.nan).view()
    values.flags.writeable = False  # they may be the caller's own
    if cells.dtype.kind == "b":  # as a label, it is spelt as in a CSV file
        truths = Coded(
            np.nan_to_num(values, nan=-1).astype(np.int8), np.array(["False", "True"], object)
        )
        return Column(name, values, words=as_words(truths))
    if cells.dtype.kind in "iu" and (abs(values) >= _EXACT_BELOW).any():
        return Column(name, values, words=cells.astype(object).to_numpy())
    return Column(name, values)


def _words(name: str, codes: np.ndarray, distinct: "pd.Index") -> Column:
    """Return a column whose rows share one string for each distinct cell. Code -1 is missing."""
    import pandas as pd

    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.astype(distinct.categories.dtype)
    if distinct.inferred_type == "boolean":
        return _numbers(name, pd.Series(pd.array([*distinct, None], "boolean")[codes]))
    if isinstance(distinct, pd.DatetimeIndex):
        distinct = distinct.astype(str)  # as in a CSV file: days alone have no time of day
    texts = distinct.tolist()
    if distinct.inferred_type != "string":
        texts = [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in distinct]
    spelt, parsed = np.array([*texts, None], object), np.full(len(texts) + 1, np.nan)
    doubted = np.flatnonzero(~are_words(texts))
    parsed[doubted] = pd.to_numeric(spelt[doubted], errors="coerce")
    numeric = ~np.isnan(parsed)
    odd = (k for k, text in enumerate(texts) if not numeric[k] and not is_missing(text))
    first = next(odd, None)
    fault = None
    if first is not None:
        fault = f"{quote(texts[first])} in column {quote(name)} is not a number"
    cells = as_words(merged([(0, Coded(codes, spelt[:-1]))], len(codes)))
    if not numeric.any():
        return Column(name, np.broadcast_to(np.nan, len(codes)), fault, True, cells)
    parsed[numeric] = [float(text) for text in spelt[numeric]]  # pandas rounds the last digit
    counts = np.bincount(codes[codes >= 0], minlength=len(spelt))
    words = 0 if first is None else counts[[first, *odd]].sum()
    return Column(name, parsed[codes], fault, bool(counts[numeric].sum() <= words), cells)
