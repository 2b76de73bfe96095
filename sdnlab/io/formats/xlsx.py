"""Excel workbooks. A sheet is turned into text, and so read by the same rules as a CSV file."""

import io
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from sdnlab.errors import InputError
from sdnlab.io.cells import is_number
from sdnlab.io.formats import delimited
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options, TextOptions
from sdnlab.io.quiet import quiet
from sdnlab.io.table import Table, choose_part

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

_LAST_ROW = 2**20  # of any sheet


def read(data: bytes, options: Options, limits: Limits) -> Table:
    import openpyxl

    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("the workbook has a password or is in the old XLS format; save it as XLSX")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_unpacked(sum(entry.file_size for entry in archive.infolist()))
    with quiet("openpyxl"):
        book = openpyxl.load_workbook(
            io.BytesIO(data), read_only=True, data_only=True, keep_links=False
        )
    names = [sheet.title for sheet in book.worksheets]
    if options.part is None and len(names) > 1:
        names = [name for name in names if _holds_data(book[name], options)]
    if isinstance(options, TextOptions) and names:
        names = [max(names, key=lambda name: _count_known(book[name], options))]
    sheet = book[choose_part(names, options.part, "sheet")]

    lines, cells = [], 0
    head = options.head if isinstance(options, TextOptions) else None
    for row in islice(_rows(sheet), head and head + delimited.HEAD_LINES):
        limits.check_values(cells := cells + len(row))
        lines.append("\t".join(map(_text, row)))
    return delimited.read("\n".join(lines).encode(), options, limits, delimiter="\t")


def _rows(sheet: "ReadOnlyWorksheet") -> Iterator[tuple]:
    sheet.reset_dimensions()  # some programs declare fewer rows than they write
    rows = islice(sheet.iter_rows(values_only=True), _LAST_ROW + 1)
    while True:
        with quiet("openpyxl"):
            batch = list(islice(rows, 100))
        if not batch:
            return
        yield from batch


def _holds_data(sheet: "ReadOnlyWorksheet", options: Options) -> bool:
    """Return whether a sheet holds data, as a hidden or blank one, a cover or a note does not.

    Those have at most one row with a number in it.
    """
    if sheet.sheet_state != "visible":
        return False
    if isinstance(options, TextOptions):
        return True
    rows = islice(_rows(sheet), 200)
    return sum(any(is_number(str(cell)) for cell in row) for row in rows) > 1


def _count_known(sheet: "ReadOnlyWorksheet", options: TextOptions) -> int:
    rows = islice(_rows(sheet), 100)
    return max((sum(options.are_known([*map(str, row)])) for row in rows), default=0)


def _text(cell: object) -> str:
    if cell is None:
        return ""
    if isinstance(cell, int | float):
        return repr(cell)
    return '"' + " ".join(str(cell).split()).replace('"', '""') + '"'
