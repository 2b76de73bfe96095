"""CSV, TSV and TXT. The first lines settle the dialect and the layout; `rows` reads the rest."""

import csv
import re
from collections import defaultdict
from dataclasses import replace
from itertools import chain, compress, islice, repeat
from operator import not_

import numpy as np

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.blocks import TRUTHS, Dialect
from sdnlab.io.cells import decimal_mark, is_missing, thousands_warning
from sdnlab.io.comments import COMMENT, DELIMITERS, CommentRule, has_comment_marks
from sdnlab.io.layout import Layout, Row, distinct_names, find_layout
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options, TextOptions
from sdnlab.io.repeats import made_distinct
from sdnlab.io.rows import BLANK, Content, plain, read_rows, survey
from sdnlab.io.table import Table, check_complete

HEAD_LINES = 100
"""A header must be among so many first lines."""

_HEAD_BYTES, _PIECE_BYTES = 2**16, 3000
_ALIKE_LINES = 5
_ROW_BYTES = 1000  # a longer row counts as several
_LINE = re.compile(rb".*\n?")
_DIGITS = b"0123456789+-e"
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
    limits.check_shape(max(line_count - HEAD_LINES, 0), 1, "rows")
    lines, comments = _head(data, limits, CommentRule())
    is_bare = len(data) <= _HEAD_BYTES and not has_comment_marks(data[:])
    rule = CommentRule() if is_bare else CommentRule.from_head(lines, comments)
    if rule.keeps_numbered_names and comments:
        lines, comments = _head(data, limits, rule)
    comments = {n: line.lstrip().lstrip("#/%") for n, line in comments.items()}
    if isinstance(options, TextOptions):
        return _read_text(data, lines, line_count, options, limits, rule)
    head = _thinned(lines)
    delimiter, rows = _delimited(head, delimiter or DELIMITERS, options.decimal)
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

    data, warnings = _without_total(data, body[0].line, len(body) + len(lines) - len(head))
    if delimiter == ";" and decimal == "." and not options.decimal:
        warnings += thousands_warning([cell for row in body for cell in row.cells])
    layout = replace(layout, warnings=(*layout.warnings, *warnings))
    dialect = _dialect(body, len(layout.names), delimiter, decimal, options.verbatim(layout.names))
    table = read_rows(data, layout, dialect, most, rule)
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


def _dialect(
    body: list[Row], width: int, delimiter: str, decimal: str, verbatim: list[int]
) -> Dialect:
    """Return what the first rows of data show of the rest."""
    texts, gaps = {}, set()
    for k in {k for row in body for k in compress(range(width), map(not_, row.numbers))}:
        others = [row.cells[k] for row in body if k < len(row.cells) and not row.numbers[k]]
        numbers = sum(row.numbers[k] for row in body if k < len(row.cells))
        marks = set(filter(is_missing, set(others)))
        words = [cell for cell in others if cell not in marks]
        if len(words) > numbers or (not numbers and marks - {""}):
            texts[k] = bool(words) and set(words) <= set(TRUTHS)
        elif k not in verbatim:
            gaps |= {mark for mark in marks if not mark.isalpha()}  # None may be a category
    trailing = 0 if delimiter == " " else max(len(body[-1].cells) - width, 0)
    return Dialect(delimiter, decimal, width, verbatim, texts, gaps, trailing)


def _thinned(lines: dict[int, str]) -> dict[int, str]:
    """Return only the first few lines if the others have nothing to add.

    That is so where all but the first are the same row of fractions, but for their digits.
    """
    bare = "".join(lines.values()).encode().translate(None, _DIGITS)
    first, *rest = bare.splitlines(keepends=True) or [b""]
    if len(forms := set(rest)) != 1 or len(rest) + 1 != len(lines):
        return lines
    form = forms.pop()
    marks = set(form) - set(b".\n")
    if b"." not in form or len(marks) != 1 or (mark := marks.pop()) not in b",\t ":
        return lines
    is_as_wide = first.count(mark) == form.count(mark)
    return dict(islice(lines.items(), _ALIKE_LINES)) if is_as_wide else lines


def _read_text(
    data: Content,
    lines: dict[int, str],
    line_count: int,
    options: TextOptions,
    limits: Limits,
    rule: CommentRule,
) -> Table:
    """Read a table that need hold no number, under the row that has most of the known names."""
    head = _thinned(lines)
    text = "".join(head.values())
    splits = {d: _split(head, d) for d in DELIMITERS[:-1] if d in text}
    rows = [(d, row) for d in splits for row in splits[d] if row.width > 1]
    if not rows:
        raise InputError("it is empty, or has only one column")
    known = set(
        compress(cells := list({c for _, row in rows for c in row.cells}), options.are_known(cells))
    )
    delimiter, header = max(rows, key=lambda pair: sum(map(known.__contains__, pair[1].cells)))
    layout = Layout(distinct_names(header.cells), True, header.line + 1)
    most, width = max(line_count - header.line, 0), len(layout.names)
    limits.check_shape(most, width, "rows")
    if options.head is None:
        return read_rows(data, layout, Dialect(delimiter, ".", width, range(width), {}), most, rule)
    if not (verbatim := [k for k, cell in enumerate(header.cells) if cell in known]):
        raise InputError("it has no column of names")
    body = [row for row in splits[delimiter] if row.line > header.line][: options.head] or [header]
    decimal = "." if delimiter == "," else decimal_mark(body[-1].cells, usual=",")
    count = header.line + options.head
    rows_end = max(found.end() for found in islice(_LINE.finditer(data), count))
    end = min(rows_end, data.find(b"\n", count * _ROW_BYTES) + 1 or len(data))
    data = data if data[:end].count(b'"') % 2 else data[:end]
    return read_rows(data, layout, _dialect(body, width, delimiter, decimal, verbatim), most, rule)


def _without_total(data: Content, first_line: int, rows: int) -> tuple[Content, list[str]]:
    """Cut off a spreadsheet's last rows if they sum up the others, and return a warning of it."""
    above = tail = data[-_HEAD_BYTES:]
    heading = first_line - 1 if len(tail) == len(data) else 0  # a column may be called Mean
    labels: list[bytes] = []
    while len(labels) + 1 < rows:
        rest, _, last = above.rstrip(BLANK).rpartition(b"\n")
        found = _SUMMARY.search(last) if last.translate(None, _DIGITS + b"." + BLANK) else None
        if not found or found[1] in rest.split(b"\n", heading)[-1]:  # other rows have it too
            break
        above = rest
        labels.insert(0, found[1])
    if not any(map(_TOTAL.fullmatch, labels)):  # alone, Max or SD may be a name
        return data, []
    which = "row, which is" if len(labels) == 1 else f"{len(labels)} rows, which are"
    names = ", ".join(repr(label.decode()) for label in labels)
    return data[: len(data) - len(tail) + len(above)], [
        f"left out the last {which} labelled {names}"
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


def _head(
    data: Content, limits: Limits, rule: CommentRule
) -> tuple[dict[int, str], dict[int, str]]:
    """Return the first lines of data and the comments among them, by line number."""
    lines: dict[int, str] = {}
    comments: dict[int, str] = {}
    size, start, first = 0, 0, 1
    while start < len(data) and len(lines) < (HEAD_LINES if size <= _HEAD_BYTES else 8):
        end = data.find(b"\n", start + _PIECE_BYTES) + 1 or len(data)
        written = (piece := plain(data[start:end])).splitlines(keepends=True)
        if len(piece) > _HEAD_BYTES:  # only its last line can be so long
            limits.check_shape(0, max(map(written[-1].strip().count, DELIMITERS.encode())))
        above = sum(map(len, written[: max(rule.header + 1 - first, 0)]))
        rows = (
            CommentRule().remove_comments(piece[:above])[0] + rule.remove_comments(piece[above:])[0]
        )
        kept = rows.splitlines(keepends=True)
        found = {n: line.decode() for n, line in enumerate(kept, first) if line.strip(BLANK)}
        lines.update(islice(found.items(), HEAD_LINES - len(lines)))
        if rows != piece:
            for n, line in enumerate(written, first):
                if COMMENT.match(line) and n not in found and len(comments) < HEAD_LINES:
                    comments[n] = line.decode()
        size, start, first = size + len(rows), end, first + len(written)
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
            rows.append(Row(numbers[taken], list(map(str.strip, cells))))
            taken = reader.line_num
    except csv.Error:  # a cell too long to be one: the wrong delimiter
        return []
    return [row for row in rows if row.width]


def _delimited(
    lines: dict[int, str], candidates: str, decimal: str | None
) -> tuple[str, list[Row]]:
    """Guess the delimiter, and return it with the rows that it gives.

    Of those that split most rows, it is the one that puts most digits into rows of equal width.
    """
    text = "".join(lines.values())
    occurs = {d: d in text for d in candidates} | {" ": len(text.split()) > len(lines)}
    splits = {d: _split(lines, d) for d in candidates if occurs[d]}

    def numbers_by_width(delimiter: str) -> dict[int, list[str]]:
        found = defaultdict(list)
        for row in splits[delimiter]:
            numbers = "".join(compress(row.cells, row.numbers))
            if delimiter == " " and not all(row.numbers):
                words = compress(row.cells, map(not_, row.numbers))
                unquoted = "".join(word for word in words if " " not in word)
                if re.search(r"[,;|]-?\d|\d[,;|]", unquoted):
                    continue  # the spaces are inside labels
            if numbers and not (delimiter == "," == decimal and "," not in numbers):
                found[row.width].append(numbers)
        return found

    def digits(delimiter: str) -> int:
        alike = map("".join, numbers[delimiter].values())
        return max((sum(map(str.isdigit, text)) for text in alike), default=0)

    last = candidates[-1]
    numbers = {d: numbers_by_width(d) for d in splits} if splits.keys() - {last} else {}
    fitting = [d for d in numbers if _splits_most(numbers[d])]
    if last not in splits and not fitting:
        splits[last] = _split(lines, last)  # it may be a single column
        numbers[last] = numbers_by_width(last)
        fitting = [last] if _splits_most(numbers[last]) else []
    fitting = fitting or [*numbers] or [last]
    best = max(fitting, key=digits) if fitting[1:] else fitting[0]
    return best, splits[best]


def _splits_most(rows: dict[int, list[str]]) -> bool:
    """Tell whether most rows, which are given by their width, have more than one cell."""
    return sum(map(len, rows.values())) > 2 * len(rows.get(1, ()))
