"""Parquet, through pyarrow."""

from sdnlab.errors import InputError
from sdnlab.io.frames import of_frame
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, listing


def read(data: bytes, options: Options, limits: Limits) -> Table:
    try:
        from pyarrow import BufferReader, parquet, types
    except ImportError:
        raise InputError('reading Parquet needs an extra: pip install "sdnlab[parquet]"') from None

    file = parquet.ParquetFile(BufferReader(data))
    about, schema = file.metadata, file.schema_arrow
    limits.check_shape(about.num_rows, len(schema))
    groups = map(about.row_group, range(about.num_row_groups))
    limits.check_unpacked(sum(group.total_byte_size for group in groups))
    nested = [field.name for field in schema if types.is_nested(field.type)]
    flat = [name for name in schema.names if name not in nested]
    table = of_frame(file.read(flat, use_threads=False, use_pandas_metadata=True).to_pandas())
    warnings = [f"left out {listing(nested)}, for holding lists or records"] * bool(nested)
    return Table(table.columns, table.named, warnings=warnings)
