"""One block of a text table's rows, as numbers and words.

Arrow parses regular rows, since it rounds each number exactly at no cost. It refuses any others,
such as short rows or a slip among numbers, and pandas takes those.
"""

import io
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.cells import Coded, coded

if TYPE_CHECKING:
    import pandas as pd

# The commonest, for speed; `cells` knows the rest. "None" may well be a label.
_MISSING = ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL")
_UNNAMED = tuple(mark for mark in _MISSING if mark != "NA")
_TRUE, _FALSE = ("True", "TRUE", "true"), ("False", "FALSE", "false")
TRUTHS = (*_TRUE, *_FALSE)
_WIDE = 500  # columns


@dataclass(frozen=True)
class Dialect:
    """How a table's rows are written, as its first lines show."""

    delimiter: str
    decimal: str
    width: int
    verbatim: Collection[int]
    """These columns are kept as they were written, even NA, which may be a name."""
    texts: Mapping[int, bool]
    """These columns begin with words, and True marks those that are truth values."""
    gaps: Collection[str] = ()
    """These further marks, such as a dash, stand for missing numbers."""
    trailing: int = 0
    """Each row ends in this many separators too many."""

    @cached_property
    def middle(self) -> range | None:
        """This is a wide table's longest run of numeric columns, if it is most of them.

        A parser has a cost for each column of each block, which these are spared.
        """
        edges = [-1, *sorted({*self.verbatim, *self.texts}), self.width]
        longest = max((range(a + 1, b) for a, b in pairwise(edges)), key=len)
        return longest if len(longest) >= max(_WIDE, 0.9 * self.width) else None


class Block(NamedTuple):
    numbers: NDArray[np.float64]
    """This is `[rows, width]`, with NaN for a missing cell and in each column of words."""
    words: dict[int, Coded]


def parse(rows: bytes, dialect: Dialect, lines_before: Callable[[], int]) -> Block:
    """Parse whole rows that have plain line ends and no comments. A blank line is a row too."""
    regular = _by_arrow(rows, dialect) if dialect.middle is None else _folded(rows, dialect)
    return regular or _by_pandas(rows, dialect, lines_before)


def _folded(rows: bytes, dialect: Dialect) -> Block | None:
    """Parse a wide table's middle as a single long column, and its ends as a narrow table."""
    mark, middle = dialect.delimiter.encode(), dialect.middle
    assert middle is not None
    numbers, ends = [], []
    for line in rows.removesuffix(b"\n").split(b"\n"):
        *before, rest = line.split(mark, middle.start)
        inner, *after = rest.rsplit(mark, dialect.width + dialect.trailing - middle.stop)
        if inner.count(mark) + 1 != len(middle):
            return _by_arrow(rows, dialect)
        numbers.append(inner.replace(mark, b"\n"))
        ends.append(mark.join([*before, b"0", *after]))
    outer = [*range(middle.start + 1), *range(middle.stop, dialect.width)]
    narrow = replace(
        dialect,
        width=len(outer),
        verbatim=[outer.index(k) for k in dialect.verbatim],
        texts={outer.index(k): is_truth for k, is_truth in dialect.texts.items()},
    )
    single = replace(dialect, width=1, verbatim=(), texts={}, trailing=0)
    inside = _by_arrow(b"\n".join([*numbers, b""]), single)
    outside = _by_arrow(b"\n".join([*ends, b""]), narrow)
    if not (inside and outside and len(inside.numbers) == len(middle) * len(outside.numbers)):
        return _by_arrow(rows, dialect)
    left, _, right = np.hsplit(outside.numbers, [middle.start, middle.start + 1])
    found = np.hstack([left, inside.numbers.reshape(len(ends), -1), right])
    return Block(found, {outer[k]: cells for k, cells in outside.words.items()})


def _by_arrow(rows: bytes, dialect: Dialect) -> Block | None:
    import pyarrow as pa
    from pyarrow import csv

    delimiter, width, is_quoted = dialect.delimiter, dialect.width, b'"' in rows
    if dialect.decimal == delimiter or (is_quoted and not _has_plain_quotes(rows, delimiter)):
        return None
    if not is_quoted and (delimiter == " " or b" " in rows):
        rows = _without_padding(rows, delimiter)
    texts = {**dialect.texts, **dict.fromkeys(dialect.verbatim, False)}
    types = [pa.float64()] * width + [pa.null()] * dialect.trailing
    for k, is_truth in texts.items():
        types[k] = pa.bool_() if is_truth else pa.dictionary(pa.int32(), pa.string())
    names = list(map(str, range(len(types))))
    try:
        table = csv.read_csv(
            pa.py_buffer(rows),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(rows) + 1),
            csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=is_quoted, ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)),
                null_values=[*_MISSING, *dialect.gaps],
                true_values=_TRUE,
                false_values=_FALSE,
                decimal_point=dialect.decimal,
            ),
            pa.system_memory_pool(),  # Arrow's own keeps what is freed
        )
    except pa.ArrowInvalid:
        return None
    (batch,) = table.combine_chunks().to_batches()
    numeric = [k for k in range(width) if k not in texts]
    numbers = np.full((len(batch), width), np.nan)
    if numeric:
        tensor = batch.select(numeric).to_tensor(True, False, pa.system_memory_pool())
        numbers[:, numeric if texts else slice(None)] = tensor.to_numpy()
    words = {}
    for k, is_truth in texts.items():
        cells = batch.column(k).dictionary_encode()
        missing = pa.array(() if is_truth else _UNNAMED if k in dialect.verbatim else _MISSING)
        words[k] = _coded(cells, missing)
    return Block(numbers, words)


def _coded(cells: Any, missing: Any) -> Coded:
    """Return the codes and the words of an Arrow dictionary array, without the `missing` ones."""
    from pyarrow import compute

    codes, distinct = cells.indices.fill_null(-1).to_numpy(), cells.dictionary
    if len(missing) and (lost := compute.is_in(distinct, missing)).true_count:
        kept = compute.invert(lost)
        is_kept = np.asarray(kept)
        codes, distinct = np.where(is_kept, is_kept.cumsum() - 1, -1)[codes], distinct.filter(kept)
    return Coded(codes.astype(np.min_scalar_type(-2 - len(distinct))), np.asarray(distinct, object))


def _has_plain_quotes(rows: bytes, delimiter: str) -> bool:
    """Tell whether every quotation is closed, and no cell begins with a space."""
    codes = np.frombuffer(rows, np.uint8)
    if np.count_nonzero(codes == ord('"')) % 2 or (delimiter == " " and b"\t" in rows):
        return False
    return b" " not in rows or not _padding(codes, delimiter).any()


def _padding(codes: NDArray[np.uint8], delimiter: str) -> NDArray[np.bool_]:
    """Return a mask of the spaces that begin a cell."""
    found = codes == ord(" ")
    found[1:] &= (codes[:-1] == ord(delimiter)) | (codes[:-1] == ord("\n"))
    return found


def _without_padding(rows: bytes, delimiter: str) -> bytes:
    """Take out the space after each delimiter, and so leave one space between spaced cells.

    Further spaces do no harm, since numbers and names are trimmed.
    """
    codes = np.frombuffer(rows.replace(b"\t", b" ") if delimiter == " " else rows, np.uint8)
    if (padding := _padding(codes, delimiter)).any():
        codes = codes[~padding]
    return codes.tobytes().replace(b" \n", b"\n") if delimiter == " " else codes.tobytes()


def _by_pandas(rows: bytes, dialect: Dialect, lines_before: Callable[[], int]) -> Block:
    # pandas checks the width of every row but the first, so the first is one of our own.
    ruler = dialect.delimiter.join(["NA"] * dialect.width).encode() + b"\n"
    frame = _frame(ruler + rows, dialect, lines_before).iloc[1:]
    numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
    numbers = np.full(frame.shape, np.nan)
    numbers[:, numeric] = frame.loc[:, numeric].to_numpy(np.float64)
    return Block(numbers, {k: coded(frame[k]) for k in np.flatnonzero(~numeric).tolist()})


def _frame(block: bytes, dialect: Dialect, lines_before: Callable[[], int]) -> "pd.DataFrame":
    import pandas as pd

    delimiter, decimal, verbatim = dialect.delimiter, dialect.decimal, dialect.verbatim
    missing = {k: _UNNAMED if k in verbatim else _MISSING for k in range(dialect.width)}
    # Before 3.1, pandas by default misreads a long float's last digit.
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    precision: dict[str, Any] = {} if is_exact else {"float_precision": "round_trip"}

    def parsed(rows: bytes) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(rows),
            sep=r"\s+" if delimiter == " " else delimiter,
            decimal="." if decimal == delimiter else decimal,
            dtype=str if decimal == delimiter else dict.fromkeys(verbatim, str),
            header=None,
            keep_default_na=False,
            na_values=missing if verbatim else _MISSING,
            skip_blank_lines=False,
            skipinitialspace=b" " in rows,
            low_memory=False,
            **precision,
        )

    try:
        return parsed(block)
    except pd.errors.ParserError:  # perhaps only for trailing separators
        trimmed = (row.rstrip(delimiter.encode() + b" \t") for row in block.split(b"\n"))
    try:
        return parsed(b"\n".join(trimmed))
    except pd.errors.ParserError as error:
        found = re.search(r"(\d+) fields in line (\d+), saw (\d+)", str(error))
    if found is None:
        raise InputError("a quotation mark is opened and never closed")
    width, line, cells = map(int, found.groups())
    raise InputError(
        f"line {lines_before() + line - 1} has {cells} cells where the table has {width}"
        + ("; decimal commas need another separator, or quotes" if delimiter == "," else "")
    )
