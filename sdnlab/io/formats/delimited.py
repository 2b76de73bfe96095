"""CSV, TSV and TXT. The first lines settle the dialect and the layout; `rows` reads the rest."""

import csv
import re
from collections import Counter
from dataclasses import replace
from itertools import chain, repeat

import numpy as np

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.cells import decimal_mark, is_number, thousands_warning
from sdnlab.io.layout import Layout, Row, distinct_names, find_layout
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options, TextOptions
from sdnlab.io.repeats import made_distinct
from sdnlab.io.rows import BLANK, COMMENT, REMARK, Content, read_rows, survey
from sdnlab.io.table import Table, check_complete

_DELIMITERS = "\t;|, "  # in order of preference; a space stands for any run of white space
_HEAD_LINES, _HEAD_BYTES = 100, 2**16
_TOTAL = re.compile(rb"(?:grand )?totals?|sum|mean|average", re.I)
_SUMMARY = re.compile(
    rb'(?:^|[,;|\t"])(%b|median|sd|sem|std|st(?:d\.? ?)?dev|min|max|count):?(?:$|[,;|\t"]| +[-\d])'
    % _TOTAL.pattern,
    re.I,
)


def read(data: Content, options: Options, limits: Limits, delimiter: str | None = None) -> Table:
    line_count, is_plain = survey(data)
    if not is_plain:
        data = text.utf8(bytes(data))
        line_count, _ = survey(data)
    limits.check_shape(max(line_count - _HEAD_LINES, 0), 1, "rows")
    lines, comments = _head(data, limits)
    if isinstance(options, TextOptions):
        delimiter, layout = _text_header(lines, options)
        most, width = max(line_count - layout.first_line + 1, 0), len(layout.names)
        limits.check_shape(most, width, "rows")
        return read_rows(data, layout, delimiter, ".", most, [*range(width)])
    delimiter = delimiter or _delimiter(lines, options.decimal)
    rows = _split(lines, delimiter)
    if not rows:
        raise InputError("the file is empty, or holds only comments")
    # A header in a comment is often spaced, above rows that have tabs.
    is_spaced = delimiter == "\t" and not any("\t" in line for line in comments.values())
    spacer = " " if is_spaced else delimiter
    layout = find_layout(rows, _split(comments, spacer), spacer, options.header)
    body = [row for row in rows if row.line >= layout.first_line]
    decimal = options.decimal or decimal_mark(
        (cell for row in body for cell in row.cells), usual="," if delimiter in "; " else None
    )
    most = line_count - layout.first_line + 1
    limits.check_shape(most, len(layout.names), "rows")
    limits.check_shape(layout.declared or 0, 1)

    data, warnings = _without_total(data, body)
    if delimiter == ";" and decimal == "." and not options.decimal:
        warnings += thousands_warning([cell for row in body for cell in row.cells])
    layout = replace(layout, warnings=(*layout.warnings, *warnings))
    verbatim = [k for k, name in enumerate(layout.names) if options.is_verbatim(name)]
    table = read_rows(data, layout, delimiter, decimal, most, verbatim)
    if layout.repeats and options.columns:
        written = [replace(c, name=layout.repeats.get(c.name, c.name)) for c in table.columns]
        table = replace(table, columns=made_distinct(written, options.columns)[0])
    if len(layout.second_names) >= len(table.columns):
        pairs = zip(table.columns, layout.second_names, strict=False)
        table = replace(table, columns=[replace(column, marker=name) for column, name in pairs])
    if layout.units:
        pairs = zip(table.columns, chain(layout.units, repeat("")), strict=False)
        table = replace(table, columns=[replace(column, unit=unit) for column, unit in pairs])
    return table if layout.declared is None else _counted(table, layout.declared)


def _text_header(lines: dict[int, str], options: TextOptions) -> tuple[str, Layout]:
    rows = [(d, row) for d in _DELIMITERS[:-1] for row in _split(lines, d) if row.width > 1]
    if not rows:
        raise InputError("it is empty, or has only one column")
    delimiter, header = max(rows, key=lambda pair: options.count_known(pair[1].cells))
    return delimiter, Layout(distinct_names(header.cells), True, header.line + 1)


def _without_total(data: Content, body: list[Row]) -> tuple[Content, list[str]]:
    """Cut off a spreadsheet's last rows if they sum up the others, and return a warning of it."""
    above = tail = data[-_HEAD_BYTES:]
    heading = body[0].line - 1 if len(tail) == len(data) else 0  # a column may be called Mean
    labels: list[bytes] = []
    while len(labels) + 1 < len(body):
        rest, _, last = above.rstrip(BLANK).rpartition(b"\n")
        found = _SUMMARY.search(last)
        if not found or found[1] in rest.split(b"\n", heading)[-1]:  # other rows have it too
            break
        above = rest
        labels.insert(0, found[1])
    if not any(map(_TOTAL.fullmatch, labels)):  # alone, Max or SD may be a name
        return data, []
    rows = "row, which is" if len(labels) == 1 else f"{len(labels)} rows, which are"
    names = ", ".join(repr(label.decode()) for label in labels)
    return data[: len(data) - len(tail) + len(above)], [
        f"left out the last {rows} labelled {names}"
    ]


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


def _head(data: Content, limits: Limits) -> tuple[dict[int, str], dict[int, str]]:
    """Return the first lines of data and the comments among them, by line number."""
    lines: dict[int, str] = {}
    comments: dict[int, str] = {}
    size = 0
    for number, found in enumerate(re.finditer(rb".*\n?", data), 1):
        if not (line := found[0]).strip(BLANK):
            continue
        if len(line) > _HEAD_BYTES:
            limits.check_shape(0, max(line.strip().count(d) for d in _DELIMITERS.encode()))
        if not COMMENT.match(line):
            lines[number] = REMARK.sub(b"", line).decode()
            size += len(line)
        elif len(comments) < _HEAD_LINES:
            comments[number] = line.decode().lstrip().lstrip("#/%")
        if len(lines) == _HEAD_LINES or (size > _HEAD_BYTES and len(lines) > 7):
            break
    return lines, comments


def _split(lines: dict[int, str], delimiter: str) -> list[Row]:
    """Split the lines into rows, leaving out blank ones.

    A quoted cell may run over several lines.
    """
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
    """Guess the delimiter.

    Of those that split most rows, it is the one that puts most digits into rows of equal width.
    """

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
