"""CSV, TSV and TXT. The first lines settle the dialect and the layout; pandas reads the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.cells import ColumnBuilder, decimal_mark, is_number
from sdnlab.io.layout import Layout, Row, find_layout
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, check_complete

if TYPE_CHECKING:
    import pandas as pd

_DELIMITERS = "\t;|, "  # in order of preference; a space stands for any run of white space
_HEAD_LINES, _HEAD_BYTES = 200, 2**16
_BLOCK_BYTES = 2**22

# Colours such as #ff8000 and a spreadsheet's #N/A are cells, not comments.
_COMMENT = re.compile(
    rb'^[ \t]*"?(?:#(?![0-9a-fA-F]{6}[,;\t "]|[A-Z/0]{3,}[!?]|N/A)|//|%|sep=).*', re.M
)
_REMARK = re.compile(rb"(?<=\d)[ \t]{1,80}# [^\n\"]*")
_BLANK = b' \t\n,;|"'


def read(data: bytes, options: Options, limits: Limits) -> Table:
    return parse(text.utf8(data), options, limits)


def parse(data: bytes, options: Options, limits: Limits, delimiter: str | None = None) -> Table:
    """A table from text that `text.utf8` has made plain."""
    line_count = _count_lines(data)
    limits.check_shape(max(line_count - _HEAD_LINES, 0), 1, "rows")
    lines, comments = _head(data, limits)
    delimiter = delimiter or _delimiter(lines, options.decimal)
    rows = _split(lines, delimiter)
    if not rows:
        raise InputError("the file is empty but for comments and blank rows")
    layout = find_layout(rows, _split(comments, delimiter), options.header)
    body = [row for row in rows if row.line >= layout.first_line]
    decimal = options.decimal or decimal_mark(
        (cell for row in body for cell in row.cells), usual="," if delimiter in "; " else None
    )
    limits.check_shape(line_count - layout.first_line + 1, len(layout.names), "rows")
    limits.check_shape(layout.declared or 0, 1)

    table = _read_body(data, layout, delimiter, decimal)
    return table if layout.declared is None else _counted(table, layout.declared)


def _counted(table: Table, declared: int) -> Table:
    """Hold the rows to the count above them. A file of several scans has a count before each."""
    first, second = (column.values for column in table.columns[:2])
    keep = np.ones(len(first), bool)
    end = declared
    while end < len(first) and np.isnan(second[end]) and 0 <= first[end] < np.inf:
        keep[end] = False
        end += 1 + int(first[end])
    counts = int((~keep).sum())
    check_complete(len(first) - counts, end - counts)
    if end < len(first):
        table = replace(
            table, warnings=["the file holds more points than its count; all were read"]
        )
    return table.only(keep)


def _count_lines(data: bytes) -> int:
    """As `bytes.count` would, several times faster."""
    view = np.frombuffer(data, np.uint8)
    blocks = (view[i : i + 2**18] for i in range(0, len(view), 2**18))
    return sum(int(np.count_nonzero(block == 10)) for block in blocks) + (data[-1:] != b"\n")


def _head(data: bytes, limits: Limits) -> tuple[dict[int, str], dict[int, str]]:
    """The first lines of data and the comments among them, by line number."""
    lines: dict[int, str] = {}
    comments: dict[int, str] = {}
    size = 0
    for number, line in enumerate(io.BytesIO(data), 1):
        if not line.strip(_BLANK):
            continue
        limits.check_shape(0, max(line.strip().count(d) for d in _DELIMITERS.encode()))
        if not _COMMENT.match(line):
            lines[number] = _REMARK.sub(b"", line).decode()
            size += len(line)
        elif len(comments) < _HEAD_LINES:
            comments[number] = line.decode().lstrip().lstrip("#/%")
        if len(lines) == _HEAD_LINES or (size > _HEAD_BYTES and len(lines) > 7):
            break
    return lines, comments


def _split(lines: dict[int, str], delimiter: str) -> list[Row]:
    """Rows that are not blank. A quoted cell may run over several lines."""
    texts = [" ".join(line.split()) if delimiter == " " else line for line in lines.values()]
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    numbers, rows, taken = list(lines), [], 0
    try:
        for cells in reader:
            rows.append(Row(numbers[taken], [cell.strip() for cell in cells]))
            taken = reader.line_num
    except csv.Error:  # a cell too long to be one: the wrong delimiter
        return []
    return [row for row in rows if row.width]


def _delimiter(lines: dict[int, str], decimal: str | None) -> str:
    """Of those that split most rows, the one that puts most digits into rows of equal width."""

    def score(delimiter: str) -> tuple[bool, int]:
        if not any(delimiter in line for line in lines.values()) and delimiter != " ":
            return False, -1
        digits, splits = Counter[int](), 0
        for row in _split(lines, delimiter):
            numbers = [cell for cell in row.cells if is_number(cell)]
            words = "".join(set(row.cells).difference(numbers))
            if delimiter == " " and re.search(r"[,;|]-?\d|\d[,;|]", words):
                continue  # the spaces are inside labels
            if delimiter == "," == decimal and not any("," in cell for cell in numbers):
                continue
            digits[row.width] += sum(map(str.isdigit, "".join(numbers)))
            if numbers:
                splits += 1 if row.width > 1 else -1
        return splits > 0, max(digits.values(), default=0)

    return max(_DELIMITERS, key=score)


def _read_body(data: bytes, layout: Layout, delimiter: str, decimal: str) -> Table:
    builders = [ColumnBuilder(name, decimal) for name in layout.names]
    line, blanks = layout.first_line, []
    for block in _blocks(data, layout.first_line):
        frame = _frame(block, len(builders), delimiter, decimal, line)
        for builder, (_, cells) in zip(builders, frame.items(), strict=True):
            builder.add(cells, line)
        blanks.append(_blank_rows(block, frame))
        line += len(frame)
    columns, numbers = [builder.build() for builder in builders], np.arange(layout.first_line, line)
    table = Table(columns, layout.named, lines=numbers, warnings=layout.warnings)
    return table.only(~np.concatenate(blanks))


def _blocks(data: bytes, first_line: int) -> Iterator[bytes]:
    """Whole rows, a few megabytes at a time, with comments blanked."""
    file = io.BytesIO(data)
    for _ in range(first_line - 1):
        file.readline()
    while block := file.read(_BLOCK_BYTES) + file.readline():
        for _ in range(20):  # a quoted cell may hold line ends
            if b'"' not in block or block.count(b'"') % 2 == 0:
                break
            block += file.readline()
        if any(mark in block for mark in b"#/%"):
            block = _REMARK.sub(b"", _COMMENT.sub(b"", block))
        yield block


def _frame(block: bytes, width: int, delimiter: str, decimal: str, line: int) -> "pd.DataFrame":
    import pandas as pd

    # Before 3.1, pandas by default misreads a float's last digit.
    exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    precision: dict[str, Any] = {} if exact else {"float_precision": "round_trip"}
    # pandas checks the width of every row but the first, so the first is one of our own.
    ruler = delimiter.join(["NA"] * width).encode() + b"\n"

    def parsed(rows: bytes) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(ruler + rows),
            sep=r"\s+" if delimiter == " " else delimiter,
            decimal="." if decimal == delimiter else decimal,
            dtype=str if decimal == delimiter else None,
            header=None,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **precision,
        ).iloc[1:]

    try:
        return parsed(block)
    except pd.errors.ParserError:
        trimmed = (row.rstrip(delimiter.encode() + b" \t") for row in block.split(b"\n"))
    try:
        return parsed(b"\n".join(trimmed))
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise InputError(
                f"line {line + int(found[1]) - 2} has {found[2]} cells where the table has {width}"
                + ("; decimal commas need another separator, or quotes" if delimiter == "," else "")
            ) from None
        raise InputError("a quotation mark is opened and never closed") from None


def _blank_rows(block: bytes, frame: "pd.DataFrame") -> NDArray[np.bool_]:
    """Rows with nothing in them. A row of NaN is not one: it is a lost point, to be counted."""
    blank = frame[0].isna().to_numpy(copy=True)
    if blank.any():
        blank &= frame.isna().all(axis=1).to_numpy()
        lines = block.removesuffix(b"\n").split(b"\n")
        if len(lines) == len(frame):
            blank[blank] = [not lines[i].strip(_BLANK) for i in np.flatnonzero(blank)]
    return blank
