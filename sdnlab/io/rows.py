"""The rows of a text table whose dialect is known, parsed by pandas a block at a time."""

import io
import mmap
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.cells import ColumnBuilder
from sdnlab.io.layout import Layout
from sdnlab.io.table import Table

if TYPE_CHECKING:
    import pandas as pd

# Colours such as #ff8000 and a spreadsheet's #N/A are cells, not comments.
COMMENT = re.compile(
    rb'^[ \t]*"?(?:#(?![0-9a-fA-F]{6}[,;\t "]|[A-Z/0]{3,}[!?]|N/A)|//|%|```|sep=).*', re.M
)
REMARK = re.compile(rb"(?<=\d)[ \t]{1,80}# [^\n\"]*")
BLANK = b' \t\n,;|"'

# The commonest, for speed; `cells` knows the rest. "None" may well be a label.
_MISSING = ("", "NA", "N/A", "#N/A", "NaN", "nan", "NULL")
_BLOCK_BYTES = 2**21
_CACHED_BYTES = 2**19
_THREADS = min(os.cpu_count() or 1, 8)

T = TypeVar("T")
Content = bytes | mmap.mmap


def survey(data: Content) -> tuple[int, bool]:
    """Return the number of lines, and whether the text is ASCII with plain line ends.

    It takes one quick pass.
    """
    codes = np.frombuffer(data, np.int8)  # signed, so that what is not ASCII is below a space

    def count(span: slice) -> tuple[int, int]:
        ends = odd = 0
        for start in range(span.start, span.stop, _CACHED_BYTES):
            piece = codes[start : start + _CACHED_BYTES]
            ends += (found := int(np.count_nonzero(piece == ord("\n"))))
            if others := int(np.count_nonzero(piece < ord(" "))) - found:
                odd += others - int(np.count_nonzero(piece == ord("\t")))
        return ends, odd

    step = 8 * _CACHED_BYTES
    counts = list(_in_threads(count, (slice(i, i + step) for i in range(0, len(data), step))))
    return sum(ends for ends, _ in counts) + (data[-1:] != b"\n"), not any(odd for _, odd in counts)


def read_rows(
    data: Content, layout: Layout, delimiter: str, decimal: str, most: int, verbatim: list[int]
) -> Table:
    """Read up to `most` rows from the layout's first line on, without comments and blank rows."""
    width = len(layout.names)
    # pandas checks the width of every row but the first, so the first is one of our own.
    ruler = delimiter.join(["NA"] * width).encode() + b"\n"
    # A column of names keeps NA as it was written, since it may be one.
    unnamed = [mark for mark in _MISSING if mark != "NA"]
    missing = {k: unnamed if k in verbatim else _MISSING for k in range(width)}

    def parse(span: slice) -> tuple["pd.DataFrame", NDArray[np.bool_]]:
        block = ruler + memoryview(data)[span]
        if any(mark in block for mark in b"#/%`"):
            block = REMARK.sub(b"", COMMENT.sub(b"", block))
        frame = _frame(
            block, delimiter, decimal, verbatim, missing, lambda: data[: span.start].count(b"\n")
        )
        return frame.iloc[1:], _blank_rows(block, frame)[1:]

    matrix = np.empty((most, width))
    builders = [ColumnBuilder(name, matrix[:, i], decimal) for i, name in enumerate(layout.names)]
    line, blanks = layout.first_line, []
    for frame, blank in _in_threads(parse, _blocks(data, layout.first_line, width)):
        for builder, (_, cells) in zip(builders, frame.items(), strict=True):
            builder.add(cells, line)
        blanks.append(blank)
        line += len(frame)
    columns, lines = [builder.build() for builder in builders], np.arange(layout.first_line, line)
    table = Table(
        columns, layout.named, lines=lines, warnings=layout.warnings, matrix=matrix[: len(lines)]
    )
    return table.only(~np.concatenate(blanks)) if blanks else table


def _blocks(data: Content, first_line: int, width: int) -> Iterator[slice]:
    """Yield spans of whole rows. Each column has a cost in each, so a wide table's are longer."""

    def line_end(position: int) -> int:
        return data.find(b"\n", position) + 1 or len(data)

    start = 0
    for _ in range(first_line - 1):
        start = line_end(start)
    while start < len(data):
        end = line_end(start + _BLOCK_BYTES * min(1 + width // 50, 32))
        if data.find(b'"', start, end) >= 0:  # a quoted cell may hold line ends
            quotes = data[start:end].count(b'"')
            for _ in range(100):
                if quotes % 2:
                    quotes += data[end : (end := line_end(end))].count(b'"')
        yield slice(start, end)
        start = end


def _in_threads(work: Callable[[slice], T], spans: Iterable[slice]) -> Iterator[T]:
    """Map `work` over the spans in threads, only a little ahead, so results do not pile up."""
    with ThreadPoolExecutor(_THREADS) as pool:
        ahead = deque[Future[T]]()
        for span in spans:
            ahead.append(pool.submit(work, span))
            if len(ahead) > 2 * _THREADS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _frame(
    block: bytes,
    delimiter: str,
    decimal: str,
    verbatim: list[int],
    missing: dict,
    lines_before: Callable[[], int],
) -> "pd.DataFrame":
    import pandas as pd

    # Before 3.1, pandas by default misreads a long float's last digit, and is slow otherwise.
    exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    exact = exact or (decimal == "." and _has_only_short_numbers(block))
    precision: dict[str, Any] = {} if exact else {"float_precision": "round_trip"}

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


def _has_only_short_numbers(block: bytes) -> bool:
    """Tell whether no number has an exponent or over 15 digits, so that one division gives each."""
    codes = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero(codes - np.uint8(ord(".")) > ord("9") - ord("."))
    lengths = np.diff(ends, prepend=-1, append=len(codes)) - 1
    is_exponent = (codes[ends] | 32 == ord("e")) & (lengths[:-1] > 0)
    return lengths.max() <= 15 and not is_exponent.any()


def _blank_rows(block: bytes, frame: "pd.DataFrame") -> NDArray[np.bool_]:
    """Return a mask of the rows with nothing in them.

    A row of NaN is not one: it is a lost point, to be counted.
    """
    blank = frame[0].isna().to_numpy(copy=True)
    if blank[1:].any():
        blank &= frame.isna().all(axis=1).to_numpy()
        lines = block.removesuffix(b"\n").split(b"\n")
        if len(lines) == len(frame):
            blank[blank] = [not lines[i].strip(BLANK) for i in np.flatnonzero(blank)]
    return blank
