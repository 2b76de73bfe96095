"""The way in: a path or bytes, through its format's reader, to a measure."""

import mmap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import numpy as np

from sdnlab.errors import InputError, InputWarning
from sdnlab.io import packing
from sdnlab.io.formats import MAPPABLE, READERS, gltf
from sdnlab.io.limits import COMMAND_LIMITS, Limits
from sdnlab.io.options import Options
from sdnlab.io.reading import Reading, interpret
from sdnlab.io.table import Table, quote
from sdnlab.measure import Measure

_MAPPED_FROM = 2**23  # bytes


def read(
    path: str | Path,
    *,
    columns: Sequence[str | int] | None = None,
    sample: int | None = None,
    seed: int = 0,
    header: bool | None = None,
    decimal: str | None = None,
    part: str | int | None = None,
    foreground: str | None = None,
    arcsinh: float | None = None,
    compensate: bool | None = None,
) -> Measure:
    """The cloud in a file, in float64. The suffix gives the format.

    Args:
        columns: The coordinates, by name or by position from 0. By default x, y, z and their
            velocities, or else every numeric column but labels, times, colours and normals.
        sample: Draw this many points from a mesh's surface instead of taking its vertices.
        seed: The seed of that draw.
        header: Whether a table's first row holds names.
        decimal: A table's decimal mark, "." or ",".
        part: The sheet of a workbook, the array of an NPZ file or the key of a JSON object; or,
            counting from 1, the data set of an FCS file, a scan, or the page of an image.
        foreground: Whether an image's mass is its "dark" or its "light" pixels. With either,
            it is read as a density, and never as a photograph of ink.
        arcsinh: Replace each value v by arcsinh(v / arcsinh), as cytometrists do.
        compensate: Whether to apply an FCS file's spillover matrix. By default it is not
            applied, and a warning says so.

    Dropped rows and guesses are reported as warnings. Any failure is an `InputError`.
    """
    options = Options(columns, header, decimal, _text(part), foreground, arcsinh, compensate)
    reading = inspect(path, **vars(options))
    for warning in reading.warnings:
        warnings.warn(warning, InputWarning, stacklevel=2)
    return reading.cloud if sample is None else reading.surface(sample, seed)


def inspect(
    source: str | Path | bytes,
    *,
    name: str | None = None,
    limits: Limits = COMMAND_LIMITS,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    part: str | int | None = None,
    foreground: str | None = None,
    arcsinh: float | None = None,
    compensate: bool | None = None,
) -> Reading:
    """As `read`, but with what was understood, and with the warnings returned, not raised.

    `source` is a path, or a file's bytes along with its `name`. Safe to call from any thread.
    """
    options = Options(columns, header, decimal, _text(part), foreground, arcsinh, compensate)
    table = open_table(source, name, limits, options)
    with _as_input_errors(packing.suffixes(name or str(source))[0]):
        return interpret(table, options)


def open_table(
    source: str | Path | bytes, name: str | None, limits: Limits, options: Options
) -> Table:
    """All of a file's columns."""
    if isinstance(source, bytes):
        (suffix, packed), data = _suffixes(name or ""), source
        limits.check_file(len(data))
    else:
        suffix, packed, data = _load(Path(source), name, limits)
    if packed:
        with _as_input_errors(packed):
            data = packing.unpack(data, packed, limits)
    if len(data) < 1024 and not data[:].strip():
        raise InputError("the file is empty")
    with _as_input_errors(suffix):
        if READERS[suffix] is gltf.read and not isinstance(source, bytes):
            return gltf.read(data, options, limits, folder=Path(source).parent)
        return READERS[suffix](data, options, limits)


def _text(part: str | int | None) -> str | None:
    return None if part is None else str(part)


@contextmanager
def _as_input_errors(suffix: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):  # what overflows is dropped, and counted
            yield
    except InputError:
        raise
    except MemoryError:
        raise InputError("there is not enough memory to read the file") from None
    except ImportError as error:
        raise InputError(f"reading {suffix} files needs the package {error.name}") from error
    except Exception as error:  # decoders answer damage with errors of every kind
        raise InputError(
            f"the file is damaged, or is not in {suffix[1:].upper()} format"
        ) from error


def _suffixes(name: str) -> tuple[str, str]:
    suffix, packed = packing.suffixes(name)
    if packed and not suffix:
        raise InputError(f"the name must give the format before {packed}, as in cells.csv{packed}")
    if suffix not in READERS:
        cause = f"the suffix {quote(suffix)} is unknown" if suffix else "the name has no suffix"
        raise InputError(f"{cause}; the formats are {' '.join(READERS)}")
    return suffix, packed


def _load(path: Path, name: str | None, limits: Limits) -> tuple[str, str, bytes]:
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise InputError("this is a folder, not a file" if path.is_dir() else "not a file")
        suffix, packed = _suffixes(name or path.name)
        limits.check_file(size)
        with path.open("rb") as file:
            if size >= _MAPPED_FROM and READERS[suffix] in MAPPABLE and not packed:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                return suffix, packed, cast(bytes, mapped)
            return suffix, packed, file.read()
    except FileNotFoundError:
        raise InputError("no such file: it does not exist") from None
    except OSError as error:
        raise InputError(f"the file cannot be opened: {error.strerror}") from None
