"""Tables from AnnData: one of its matrices, and then the columns of `obs`.

A matrix goes by its place in an H5AD file: "X", "layers/counts", "obsm/X_pca" or "raw/X".
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sdnlab.errors import Advice, InputError
from sdnlab.io.frames import columns_of
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.repeats import made_distinct
from sdnlab.io.table import Column, Table, choose_part, listing, quote

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

RAW = "raw/X"


def of_anndata(data: "AnnData", options: Options, limits: Limits) -> Table:
    """Return the table of an AnnData, which may be a view, or backed by its file."""
    matrices = {"X": _main_matrix(data)}
    matrices |= {f"layers/{name}": layer for name, layer in data.layers.items() if name}
    matrices |= {f"obsm/{name}": embedding for name, embedding in data.obsm.items()}
    if data.raw is not None:
        matrices[RAW] = data.raw.X
    place = choose_matrix([at for at, found in matrices.items() if found is not None], options.part)
    genes = data.raw.var_names if place == RAW else data.var_names
    return of_matrix(matrices[place], place, genes, data.obs, options, limits)


def choose_matrix(places: Sequence[str], part: str | None) -> str:
    """Return the place that `part` names, in full or by a name that no other matrix has."""
    if part in places or (part is None and "X" in places):
        return part or "X"
    short = {place: "raw" if place == RAW else place.rpartition("/")[2] for place in places}
    if len(clash := [place for place in places if short[place] == part]) > 1:
        message = f"several matrices are called {quote(part)}; choose among {listing(clash)}"
        raise InputError(Advice(message, "part"))
    uses = Counter(short.values())
    names = {name if uses[name] == 1 else place: place for place, name in short.items()}
    return names[choose_part(list(names), part, "matrix")]


def of_matrix(
    matrix: Any,
    place: str,
    genes: "pd.Index",
    obs: "pd.DataFrame",
    options: Options,
    limits: Limits,
) -> Table:
    """Return the matrix's columns as coordinates, and after them `obs`, which only describes.

    A column of `obs` that has the name of one in the matrix is called "obs/NAME".
    """
    if len(getattr(matrix, "shape", ())) != 2:
        raise InputError(f"{quote(place)} is not a matrix with a row for each cell")
    limits.check_shape(*matrix.shape)
    if hasattr(matrix, "iloc"):
        dense = None
        own = [replace(c, measures=not c.is_text) for c in columns_of(matrix.items())[0]]
    else:
        group, _, stem = place.partition("/")
        names = [f"{stem}_{k + 1}" for k in range(matrix.shape[1])] if group == "obsm" else genes
        dense = _dense(matrix, place)
        own = [Column(str(name), v, measures=True) for name, v in zip(names, dense.T, strict=True)]
    if not any(column.measures for column in own):
        raise InputError(f"{quote(place)} has no column of numbers")
    own, warnings = made_distinct(own, options.columns)
    taken = {column.name for column in own}
    about = [replace(column, describes=True) for column in columns_of(obs.items())[0]]
    about = [replace(c, name=f"obs/{c.name}") if c.name in taken else c for c in about]
    about, more = made_distinct(about, options.columns)
    return Table([*own, *about], warnings=[*warnings, *more], matrix=dense)


def _main_matrix(data: "AnnData") -> Any:
    try:
        return data.X
    except KeyError:  # the file that backs it has none
        return None


def _dense(matrix: Any, place: str) -> np.ndarray:
    """Return the values of a dense, sparse, masked or backed matrix, as a read-only array."""
    from scipy.sparse import issparse

    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    if matrix.dtype.kind not in "iufb":
        raise InputError(f"{quote(place)} does not hold real numbers")
    if issparse(matrix):
        matrix = matrix.toarray()
    if np.ma.isMaskedArray(matrix) or matrix.dtype.kind == "b":
        matrix = np.ma.filled(matrix.astype(np.float64), np.nan)
    values = np.asarray(matrix).view()
    values.flags.writeable = False  # they may be the caller's own
    return values
