"""A small table of words, such as a list of files and their labels. It need hold no number."""

import csv
import io
import zipfile
from pathlib import Path

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.limits import Limits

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
    rows = [[cell.strip() for cell in row] for row in found]
    rows = [row for row in rows if any(row) and not row[0].startswith("#")]
    first = next((k for k, row in enumerate(rows) if sum(map(bool, row)) > 1), None)
    if first is None:
        raise InputError("it is empty, or has only one column")
    width = len(rows[first])
    return [(row + [""] * width)[:width] for row in rows[first:]]


def _text(data: bytes) -> list[list[str]]:
    content = text.utf8(data).decode()
    head = [line for line in content.split("\n", 30)[:30] if not line.startswith("#")]
    delimiter = max(_DELIMITERS, key=lambda mark: sum(mark in line for line in head))
    rows = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
    return [row for row in rows if row and row[0] != "sep="]


def _sheet(data: bytes, limits: Limits) -> list[list[str]]:
    import pandas as pd

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_unpacked(sum(entry.file_size for entry in archive.infolist()))
    sheet = pd.read_excel(io.BytesIO(data), header=None, dtype=str, keep_default_na=False)
    return sheet.to_numpy().tolist()
