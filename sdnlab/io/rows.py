"""The rows of a text table whose dialect is known, parsed a block at a time."""

import codecs
import mmap
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sdnlab.io import blocks
from sdnlab.io.blocks import Block, Dialect
from sdnlab.io.cells import ColumnBuilder
from sdnlab.io.comments import CommentRule
from sdnlab.io.layout import Layout
from sdnlab.io.table import Column, Table

BLANK = b' \t\r\n,;|"'

_BLOCK_BYTES = 2**20
_CACHED_BYTES = 2**19
_THREADS = min(os.cpu_count() or 1, 8)

T = TypeVar("T")
Content = bytes | mmap.mmap


def survey(data: Content) -> tuple[int, bool]:
    """Return the number of lines, and whether the text is UTF-8 whose lines end in LF or CRLF.

    It takes one quick pass.
    """
    ends, is_plain, decoder = 0, True, codecs.getincrementaldecoder("utf-8")()
    for start in range(0, len(data), _CACHED_BYTES):
        span = slice(start, start + _CACHED_BYTES)
        piece, following = data[span], data[span.stop : span.stop + 1]
        codes = np.frombuffer(piece + (following or b"."), np.uint8)
        ends += (found := int(np.count_nonzero(codes[:-1] == ord("\n"))))
        if others := np.count_nonzero(codes[:-1] < ord(" ")) - found:
            returns = (codes[:-1] == ord("\r")) & (codes[1:] == ord("\n"))
            is_plain &= bool(others == np.count_nonzero(returns | (codes[:-1] == ord("\t"))))
        try:
            decoder.decode(piece, final=not following)
        except UnicodeDecodeError:
            is_plain = False
        _release(data, span)
    return ends + (data[-1:] != b"\n"), is_plain


def plain(lines: bytes) -> bytes:
    """Return whole lines with plain ends, and without the marks that joined files begin with."""
    if b"\r" in lines:
        lines = lines.translate(None, b"\r")
    return lines.replace(codecs.BOM_UTF8, b"") if b"\xef" in lines else lines


def read_rows(
    data: Content, layout: Layout, dialect: Dialect, most: int, rule: CommentRule
) -> Table:
    """Read up to `most` rows from the layout's first line on, without comments and blank rows."""

    def parse(span: slice) -> tuple[Block, NDArray[np.bool_], int]:
        rows, doubtful = rule.remove_comments(plain(data[span]))
        _release(data, span)
        block = blocks.parse(rows, dialect, lambda: data[: span.start].count(b"\n"))
        return block, _blank_rows(rows, block), doubtful

    matrix, length = np.empty((most, dialect.width)), 0
    builders, blanks = dict[int, ColumnBuilder](), []
    spans = [*_blocks(data, layout.first_line, dialect)]
    above = plain(data[: spans[0].start]) if spans and rule.header else b""
    dropped = rule.remove_comments(above.split(b"\n", rule.header)[-1])[1]
    for block, blank, doubtful in _in_threads(parse, spans):
        dropped += doubtful
        matrix[length : length + len(blank)] = block.numbers
        for k, cells in block.words.items():
            if k not in builders:
                builders[k] = ColumnBuilder(layout.names[k], matrix[:, k], dialect.decimal)
            builders[k].add(cells, length)
        blanks.append(blank)
        length += len(blank)
    matrix = matrix[:length]
    is_empty = np.asarray(np.isnan(matrix[:1]).all(0))
    for k in np.flatnonzero(is_empty).tolist():
        is_empty[k] = k in builders or np.isnan(matrix[:, k]).all()
    built = {k: builder.build(length, layout.first_line) for k, builder in builders.items()}
    columns = [
        built.get(k) or Column(name, values, is_text=empty)
        for k, (name, values, empty) in enumerate(
            zip(layout.names, matrix.T, is_empty.tolist(), strict=True)
        )
    ]
    lines = np.arange(layout.first_line, layout.first_line + length)
    warnings = [*layout.warnings]
    if dropped:
        warnings.append(
            f"took {dropped:,} of the rows for comments, since they begin with #, % or //; "
            "if they are data, put another column first"
        )
    table = Table(columns, layout.named, lines=lines, warnings=warnings, matrix=matrix)
    return table.only(~np.concatenate(blanks)) if blanks else table


def _release(data: Content, span: slice) -> None:
    """Let go of a mapped file's pages, which would count as the process's memory."""
    if isinstance(data, mmap.mmap) and hasattr(data, "madvise"):  # Windows has none
        start = span.start - span.start % mmap.PAGESIZE
        data.madvise(mmap.MADV_DONTNEED, start, span.stop - start)


def _blocks(data: Content, first_line: int, dialect: Dialect) -> Iterator[slice]:
    """Yield spans of whole rows. Each column has a cost in each, so a wide table's are longer."""

    def line_end(position: int) -> int:
        return data.find(b"\n", position) + 1 or len(data)

    start, size = 0, _BLOCK_BYTES * (1 if dialect.middle else 1 + dialect.width // 2000)
    for _ in range(first_line - 1):
        start = line_end(start)
    while start < len(data):
        end = line_end(start + size)
        if data.find(b'"', start, end) >= 0:  # a quoted cell may hold line ends
            quotes = np.count_nonzero(np.frombuffer(data[start:end], np.uint8) == ord('"'))
            for _ in range(100):
                if quotes % 2:
                    quotes += data[end : (end := line_end(end))].count(b'"')
        yield (span := slice(start, end))
        _release(data, span)
        start = end


def _in_threads(work: Callable[[slice], T], spans: Sequence[slice]) -> Iterator[T]:
    """Map `work` over the spans in threads, only a little ahead, so results do not pile up."""
    if len(spans) < 2:
        yield from map(work, spans)
        return
    with ThreadPoolExecutor(_THREADS) as pool:
        ahead = deque[Future[T]]()
        for span in spans:
            ahead.append(pool.submit(work, span))
            if len(ahead) > _THREADS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _blank_rows(rows: bytes, block: Block) -> NDArray[np.bool_]:
    """Return a mask of the rows with nothing in them.

    A row of NaN is not one: it is a lost point, to be counted.
    """
    blank = np.isnan(block.numbers[:, 0])
    for cells in block.words.values():
        blank &= cells.codes < 0
    if blank.any():
        blank[blank] = np.isnan(block.numbers[blank]).all(1)
    if blank.any() and len(lines := rows.removesuffix(b"\n").split(b"\n")) == len(blank):
        blank[blank] = [not lines[i].strip(BLANK) for i in np.flatnonzero(blank)]
    return blank
