"""Parquet, through pyarrow: a file, or a folder of files that together are one table."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np

from sdnlab.errors import InputError
from sdnlab.io.frames import nested_warning, of_frame
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, listing, quote

if TYPE_CHECKING:
    import pyarrow as pa

_SUFFIXES = (".parquet", ".parq", ".pq")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def read(data: bytes, options: Options, limits: Limits) -> Table:
    nested = _check([data], limits)
    return _table(_flat(data, nested), nested, options)


def read_folder(folder: Path, options: Options, limits: Limits) -> Table:
    """Return the rows of all the files, with a column for each key of folders named key=value."""
    if (folder / "_delta_log").exists():
        raise InputError("a Delta table keeps rows that were deleted; export it as plain Parquet")
    if not (paths := files_in(folder)):
        raise InputError("the folder holds no Parquet file")
    limits.check_file(sum(path.stat().st_size for path in paths))
    nested = _check(paths, limits)
    import pyarrow as pa

    tables: list[pa.Table] = []
    for path in paths:
        table, place = _flat(path, nested), path.relative_to(folder)
        for name, value in _partition(place).items():
            if name not in table.column_names:
                word = pa.array([value], pa.string()).dictionary_encode()
                table = table.append_column(name, word.take(np.zeros(len(table), int)))
        if tables and (odd := sorted({*table.column_names} ^ {*tables[0].column_names})):
            raise InputError(
                f"{quote(place.as_posix())} and the first file differ in the columns {listing(odd)}"
            )
        tables.append(table)
    try:
        whole = pa.concat_tables(tables, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"the folder's files do not make one table: {error}") from None
    return _table(whole, nested, options)


def is_dataset(folder: Path) -> bool:
    """Return whether a folder is named *.parquet, or has only Parquet in key=value folders."""
    if not folder.is_dir():
        return False
    if folder.suffix.lower() in _SUFFIXES:
        return True
    inner = [path for path in folder.iterdir() if path.is_dir() and not _is_hidden(path.name)]
    if not inner or not all("=" in path.name for path in inner):
        return False
    paths = files_in(folder)
    return bool(paths) and all(path.parent != folder for path in paths)


def files_in(folder: Path) -> list[Path]:
    """Return the Parquet files below a folder, with part-2 before part-10."""

    def order(path: Path) -> list[str]:
        return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]

    paths = (p for p in folder.rglob("*") if not any(map(_is_hidden, p.relative_to(folder).parts)))
    return sorted(filter(_is_parquet, sorted(paths)), key=order)


def _is_hidden(name: str) -> bool:
    """Return whether this is a writer's own record, such as _SUCCESS or a checksum."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix:
        return path.suffix.lower() in _SUFFIXES
    with path.open("rb") as file:  # Hive and Athena give their files no suffix
        return file.read(4) == b"PAR1"


def _partition(place: Path) -> dict[str, str | None]:
    """Return what a file's folders say of its rows, as text, so that sample 01 is not 1."""
    pairs = (part.split("=", 1) for part in place.parent.parts if "=" in part)
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}


def _source(file: bytes | Path) -> "pa.Buffer | Path":
    from pyarrow import py_buffer

    return py_buffer(file) if isinstance(file, bytes) else file


def _check(files: Sequence[bytes | Path], limits: Limits) -> list[str]:
    """Hold the files to the limits together, and return their columns of lists or records."""
    from pyarrow import parquet, types

    rows, size, nested = 0, 0, []
    for file in files:
        about = parquet.read_metadata(_source(file))
        schema = about.schema.to_arrow_schema()
        rows += about.num_rows
        size += sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups))
        limits.check_shape(rows, len(schema))
        limits.check_unpacked(size)
        nested += [field.name for field in schema if types.is_nested(field.type)]
    return list(dict.fromkeys(nested))


def _flat(file: bytes | Path, nested: Sequence[str]) -> "pa.Table":
    """Return a file's columns that are not nested, with each repeated word kept once."""
    import pyarrow as pa
    from pyarrow import parquet

    schema = parquet.read_schema(_source(file))
    names = [name for name in dict.fromkeys(schema.names) if name not in nested]
    words = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
    with parquet.ParquetFile(_source(file), read_dictionary=words) as reader:
        table = reader.read(names, use_threads=False, use_pandas_metadata=True)
    if len(set(table.column_names)) == table.num_columns:
        return table
    places = [k for name in names for k in schema.get_all_field_indices(name)]  # as they were read
    return table.select(np.argsort(places).tolist()).replace_schema_metadata()


def _table(table: "pa.Table", nested: Sequence[str], options: Options) -> Table:
    import pandas as pd
    import pyarrow as pa

    if about := table.schema.pandas_metadata:  # it is needed for the index, but not for types
        for column in about["columns"]:
            column["numpy_type"] = "object"  # pandas cannot parse all the names that it writes
        table = table.replace_schema_metadata({"pandas": json.dumps(about)})
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # even beside a gap
    found = of_frame(table.to_pandas(types_mapper=exact.get, use_threads=False), options.columns)
    return replace(found, warnings=[*nested_warning(nested), *found.warnings])
