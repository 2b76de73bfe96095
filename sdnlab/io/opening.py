"""The way in: a path, bytes, a DataFrame or an AnnData, through its reader, to a measure."""

import mmap
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from sdnlab.arguments import as_seed
from sdnlab.errors import InputError, InputWarning
from sdnlab.io import packing
from sdnlab.io.annotated import of_anndata
from sdnlab.io.formats import MAPPABLE, READERS, e57, gltf, parquet
from sdnlab.io.frames import of_frame
from sdnlab.io.limits import COMMAND_LIMITS, Limits
from sdnlab.io.options import Options
from sdnlab.io.reading import Reading, interpret
from sdnlab.io.table import Table, quote
from sdnlab.measure import Measure

if TYPE_CHECKING:
    from anndata import AnnData
    from pandas import DataFrame

Source: TypeAlias = "str | os.PathLike[str] | bytes | DataFrame | AnnData"

_MAPPED_FROM = 2**23  # bytes


def read(
    path: Source,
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
    crop: Sequence[float] | None = None,
) -> Measure:
    """Read the cloud in a file, in float64. The suffix gives the format.

    Args:
        path: A file, a folder of partitioned Parquet, a DataFrame or an AnnData.
        columns: The coordinates, by name or by position from 0. By default x, y, z and their
            velocities, or else every numeric column but labels, times, colours and normals.
        sample: Draw this many points from a mesh's surface instead of taking its vertices.
        seed: The seed of that draw.
        header: Whether a table's first row holds names.
        decimal: A table's decimal mark, "." or ",".
        part: The sheet of a workbook, the array of an NPZ file, the key of a JSON object or the
            matrix of an AnnData; or, counting from 1, the data set of an FCS file, a scan, or
            the page of an image.
        foreground: Whether an image's mass is its "dark" or its "light" pixels. With either,
            it is read as a density, and never as a photograph of ink.
        arcsinh: Replace each value v by arcsinh(v / arcsinh), as cytometrists do.
        compensate: Whether to apply an FCS file's spillover matrix. By default it is not
            applied, and a warning says so.
        crop: The part of an image to read, as (left, bottom, right, top) in pixels with y up.

    Dropped rows and guesses are reported as warnings. Any failure is an `InputError`.
    """
    options = Options(columns, header, decimal, _text(part), foreground, arcsinh, compensate, crop)
    reading = inspect(path, **vars(options))
    for warning in reading.warnings:
        warnings.warn(warning, InputWarning, stacklevel=2)
    return reading.cloud if sample is None else reading.surface(sample, as_seed(seed))


def inspect(
    source: Source,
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
    crop: Sequence[float] | None = None,
) -> Reading:
    """Read as `read` does, and return all that was understood, with the warnings in a list.

    `source` may also be a file's bytes, along with its `name`. Safe to call from any thread.
    """
    options = Options(columns, header, decimal, _text(part), foreground, arcsinh, compensate, crop)
    table = open_table(source, name, limits, options)
    if isinstance(source, str | os.PathLike):
        name = name or os.fspath(source)
    with _as_input_errors(packing.suffixes(name or "")[0]):
        return interpret(table, options)


def open_table(source: Source, name: str | None, limits: Limits, options: Options) -> Table:
    """Return all the columns of a file, a Parquet folder, a DataFrame or an AnnData.

    `name` gives the format of bytes, and takes the place of a path's own name.
    """
    if isinstance(source, bytes):
        return _open_file(source, name, limits, options)
    if isinstance(source, str | os.PathLike):
        if not is_table_folder(path := Path(source)):
            return _open_file(path, name, limits, options)
        with _as_input_errors(".parquet"):
            return parquet.read_folder(path, options, limits)
    if hasattr(source, "obsm"):
        if not len(source):
            raise InputError("the AnnData is empty: it has no cells")
        return of_anndata(source, options, limits)
    if hasattr(source, "iloc") and source.ndim == 2:
        if not len(source):
            raise InputError("the DataFrame is empty: it has no rows")
        return of_frame(source, options.columns)
    raise TypeError(f"give a DataFrame, an AnnData or a path, not a {type(source).__name__}")


def is_table_folder(path: Path) -> bool:
    """Return whether a path is a folder that `open_table` reads as one table.

    That is a folder named *.parquet, or one whose Parquet files lie in folders named key=value.
    """
    try:
        return parquet.is_dataset(path)
    except OSError:  # whoever opens it names the cause
        return False


def _open_file(source: Path | bytes, name: str | None, limits: Limits, options: Options) -> Table:
    if isinstance(source, bytes):
        (suffix, packed), data = _suffixes(name or ""), source
        limits.check_file(len(data))
    else:
        suffix, packed, data = _load(source, name, limits)
    if packed:
        with _as_input_errors(packed):
            data = packing.unpack(data, packed, limits)
    if len(data) < 1024 and not data[:].strip():
        raise InputError("the file is empty")
    with _as_input_errors(suffix):
        if READERS[suffix] is gltf.read and not isinstance(source, bytes):
            return gltf.read(data, options, limits, folder=source.parent)
        if READERS[suffix] is e57.read and not isinstance(source, bytes) and not packed:
            return e57.read(data, options, limits, path=source)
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
        if not suffix:  # there was no file to be damaged
            raise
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
