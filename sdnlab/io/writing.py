"""Measures to files that `read` gives back unchanged."""

import csv
import io
import os
import re
import secrets
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.names import WEIGHT, key
from sdnlab.io.table import FORMULA, XYZ, quote
from sdnlab.measure import Measure

DRAFT = ".sdnlab-part"
"""A file has this suffix until it is whole."""


def write(path: str | Path, cloud: Measure, columns: Sequence[str] | None = None) -> None:
    """Save a cloud as CSV, NPY or PLY, according to the suffix. See `encode`."""
    replace_file(Path(path), encode(cloud, Path(path).suffix, columns))


def replace_file(path: Path, content: bytes) -> None:
    """Write a file in one step, so that a kill, a power cut or a full disk spares the old one."""
    target = path.resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}{DRAFT}")  # no other writer's
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path.name} cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def encode(cloud: Measure, suffix: str, columns: Sequence[str] | None = None) -> bytes:
    """Return a cloud as the bytes of a file with that suffix.

    Unequal weights go in a last column, `weight`.

    The coordinates are named by `columns`, or by the cloud, or else x, y, z, or x1, x2, ...
    """
    if (encoder := _ENCODERS.get(suffix.lower())) is None:
        raise InputError(f"cannot write {quote(suffix)} files, only {' '.join(WRITABLE_SUFFIXES)}")
    if cloud.batched:
        raise InputError("a file holds one cloud, not a batch")
    if not cloud.points.isfinite().all():
        raise InputError("the cloud holds NaN or infinity, which could not be read back")
    if columns is None and len(set(cloud.columns)) == cloud.dimension:
        columns = cloud.columns
    names = column_names(columns, cloud.dimension)
    values, weights = (t.detach().cpu().double().numpy() for t in (cloud.points, cloud.weights))
    if (weights != weights[0]).any():
        if WEIGHT in map(key, names):
            raise InputError("a coordinate named 'weight' would be mistaken for the weights")
        names, values = [*names, WEIGHT], np.column_stack([values, weights])
    return encoder(names, values)


def table_csv(columns: Mapping[str, NDArray]) -> bytes:
    """Return columns of equal length as a CSV file.

    Whole numbers stay whole, and text stays text in a spreadsheet.
    """
    text = io.StringIO()
    cells = (
        [*map(_as_text, values)] if values.dtype.kind == "U" else values.tolist()
        for values in columns.values()
    )
    rows = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    text.write(",".join(map(text_cell, columns)) + "\n")
    rows.writerows(zip(*cells, strict=True))
    return text.getvalue().encode(errors="replace")


def text_cell(name: object) -> str:
    """Return a name as it stands in a line of a CSV file, quoted and escaped as needed."""
    text = _as_text(str(name))
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",]', text) else text


def column_names(columns: Sequence[str] | None, dimension: int) -> list[str]:
    """Return the header of a cloud's coordinates: its `columns`, or else x, y, z or x1, x2, …"""
    if columns is not None and not len(columns) == len(set(columns)) == dimension:
        raise InputError(f"the cloud needs {dimension} different column names")
    if columns is not None and not all(name.isdecimal() for name in columns):
        return list(columns)  # a header of numbers would be read back as a point
    return list(XYZ[:dimension]) if dimension <= 3 else [f"x{i + 1}" for i in range(dimension)]


def _csv(names: list[str], values: NDArray) -> bytes:
    text = io.StringIO()
    # Quotes stop a spreadsheet that splits at semicolons from finding a formula inside a name.
    plain = all(re.fullmatch(r"[\w.-]+", name) for name in names)
    header = csv.writer(
        text, lineterminator="\n", quoting=csv.QUOTE_MINIMAL if plain else csv.QUOTE_ALL
    )
    header.writerow(map(_as_text, names))
    for first in range(0, len(values), 65536):
        rows = values[first : first + 65536].tolist()
        text.writelines(",".join(map(repr, row)) + "\n" for row in rows)
    return text.getvalue().encode(errors="replace")


def _as_text(name: str) -> str:
    """Escape a name that a spreadsheet would take for a formula, by a leading apostrophe."""
    name = " ".join(name.split())
    return "'" + name if name.startswith(FORMULA) and not re.fullmatch(r"-\d+", name) else name


def _npy(names: list[str], values: NDArray) -> bytes:
    if names[-1] == WEIGHT:  # only named fields can tell weights from a coordinate
        values = np.rec.fromarrays(list(values.T), dtype=[(name, "f8") for name in names])
    file = io.BytesIO()
    np.save(file, values, allow_pickle=False)
    return file.getvalue()


def _ply(names: list[str], values: NDArray) -> bytes:
    properties = [f"property double {re.sub(r'[^!-~]', '_', name) or '_'}" for name in names]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(values)}"]
    return (
        "\n".join([*header, *properties, "end_header\n"]).encode() + values.astype("<f8").tobytes()
    )


_ENCODERS: dict[str, Callable[[list[str], NDArray], bytes]] = {
    ".csv": _csv,
    ".npy": _npy,
    ".ply": _ply,
}
WRITABLE_SUFFIXES = tuple(_ENCODERS)
