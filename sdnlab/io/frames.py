"""Tables from pandas' DataFrames and from AnnData, in memory or from a file."""

from dataclasses import replace
from typing import Any

import numpy as np

from sdnlab.io.columns import key
from sdnlab.io.limits import Limits
from sdnlab.io.table import Column, Table, choose_part, quote


def of_frame(frame: Any) -> Table:
    """A named index is a column too. Columns that are only numbered have no names."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = [_column(str(name), cells) for name, cells in frame.items()]
    return Table(columns, named=not all(isinstance(name, int) for name in frame.columns))


def of_anndata(data: Any, part: str | None, limits: Limits) -> Table:
    """`X`, or the layer or embedding that `part` names, and then `obs`, which only describes."""
    from scipy.sparse import issparse

    layers = {name: layer for name, layer in data.layers.items() if name}
    parts = {"X": data.X} if data.X is not None else {}
    parts |= {**layers, **data.obsm}
    name = choose_part(list(parts), part or ("X" if "X" in parts else None), "matrix")
    limits.check_shape(*(matrix := parts[name]).shape)
    matrix = matrix.toarray() if issparse(matrix) else np.asarray(matrix)
    names = [f"{name}_{k + 1}" for k in range(matrix.shape[1])]
    if name not in data.obsm:
        names = list(map(str, data.var_names))
    measured = [Column(*each, measures=True) for each in zip(names, matrix.T, strict=True)]
    taken = set(map(key, names))
    about = [_column(str(name), cells) for name, cells in data.obs.items()]
    return Table(measured + [replace(c, describes=True) for c in about if key(c.name) not in taken])


def _column(name: str, cells: Any) -> Column:
    import pandas as pd

    if cells.dtype.kind in "iuf":
        exact = cells.dtype.kind == "f" or not (cells.abs() >= 10**15).any()  # as a name, too
        words = None if exact else cells.astype(object).to_numpy()
        return Column(name, cells.to_numpy(np.float64, na_value=np.nan), words=words)
    codes, distinct = cells.factorize()
    spelt = pd.Series([*map(str, distinct), None], dtype=object)
    numbers = pd.to_numeric(spelt, errors="coerce").to_numpy(np.float64)
    if cells.dtype.kind == "b":
        numbers = np.array([*distinct, np.nan], np.float64)
    odd = spelt[:-1][np.isnan(numbers[:-1])].tolist()
    fault = f"{quote(odd[0])} in column {quote(name)} is not a number" if odd else None
    is_text = 2 * np.isfinite(numbers[codes]).sum() <= (codes >= 0).sum()
    return Column(name, numbers[codes], fault, bool(is_text), spelt.to_numpy()[codes])
