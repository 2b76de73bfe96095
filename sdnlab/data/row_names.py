"""The names of a table's rows, such as the barcodes of cells."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING

from sdnlab.io.names import has_role, words
from sdnlab.io.opening import Source
from sdnlab.io.quiet import quiet
from sdnlab.io.table import Table

if TYPE_CHECKING:
    from pandas import Index

_INDICES = {("unnamed", "0"), ("unnamed", "1"), ("index", "level", "0"), ("index",), ("cell",), ()}
"""These are the words of an index's column, as pandas and R write it."""


def row_names(source: Source, table: Table, name: str = "") -> "Index | None":
    """Return an index, an AnnData's `obs_names`, or a file's column of different ids, if any.

    `table` was opened from `source`, and `name` is the file's, if that is bytes.
    """
    import pandas as pd

    if not isinstance(source, str | os.PathLike | bytes):
        return getattr(source, "index" if hasattr(source, "iloc") else "obs_names", None)
    if Path(name if isinstance(source, bytes) else source).suffix.lower() == ".h5ad":
        import anndata
        import h5py

        content = io.BytesIO(source) if isinstance(source, bytes) else source
        with h5py.File(content) as file, quiet("anndata"):
            return anndata.AnnData(obs=anndata.io.read_elem(file["obs"])).obs_names
    found = [c for c in table.columns if has_role(c.name, "point") or words(c.name) in _INDICES]
    for column in sorted(found, key=lambda column: not column.is_text):
        is_text = column.fault or column.is_text
        if column.measures or not (is_text or (column.values % 1 == 0).all()):
            continue
        if (names := pd.Index(column.labels() if is_text else column.values.astype(int))).is_unique:
            return names
    return None
