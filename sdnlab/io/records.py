"""A small table of words, such as a list of files and their labels. It need hold no number."""

import csv
import io
import zipfile
from pathlib import Path

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.limits import Limits
from sdnlab.io.table import as_name, quote

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")

_DELIMITERS = "\t;,|"


def read_records(source: Path | bytes, suffix: str, limits: Limits) -> list[list[str]]:
    """The header and the rows, all of one width, without blank rows, comments or titles."""
    try:
        if isinstance(source, Path):
            limits.check_file(source.stat().st_size)
        data = source if isinstance(source, bytes) else source.read_bytes()
        found = _sheet(data, limits) if suffix.lower() == ".xlsx" else _text(data)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from None
    except Exception as error:  # decoders answer damage with errors of every kind
        raise InputError("it is damaged, or is not a table") from error
    rows = [[as_name(cell) for cell in row] for row in found]
    rows = [row for row in rows if any(row) and not (row[0].startswith("#") and not any(row[1:]))]
    first = next((k for k, row in enumerate(rows) if sum(map(bool, row)) > 1), None)
    if first is None:
        raise InputError("it is empty, or has only one column")
    width = len(rows[first])
    if wide := next((row for row in rows[first:] if any(row[width:])), None):
        raise InputError(f"the row of {quote(wide[0])} has more cells than the header")
    return [(row + [""] * width)[:width] for row in rows[first:]]


def _text(data: bytes) -> list[list[str]]:
    content = text.utf8(data).decode()
    head = [line for line in content.split("\n", 30)[:30] if not line.startswith("# ")]
    delimiter = max(_DELIMITERS, key=lambda mark: sum(mark in line for line in head))
    rows = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
    return [row for row in rows if row and row[0] != "sep="]


def _sheet(data: bytes, limits: Limits) -> list[list[str]]:
    import pandas as pd

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_unpacked(sum(entry.file_size for entry in archive.infolist()))
    sheets = pd.read_excel(io.BytesIO(data), None, header=None, dtype=str, keep_default_na=False)
    return max(sheets.values(), key=lambda sheet: sheet.size).fillna("").to_numpy().tolist()
