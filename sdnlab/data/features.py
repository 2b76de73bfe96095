"""Coordinates beyond a table's numbers: its columns of words, and values of a whole sample."""

from collections.abc import Sequence

import numpy as np

from sdnlab.errors import InputError
from sdnlab.io.categories import MOST, indicators
from sdnlab.io.columns import key, named
from sdnlab.io.table import Column, Table, quote


def spelt_out(names: Sequence[str | int], tables: Sequence[Table]) -> list[str | int]:
    """With each column of words replaced by a name for each of its categories."""
    found: list[str | int] = []
    for name in names:
        alike = [c for table in tables for c in table.columns if key(c.name) == key(str(name))]
        if alike and all(column.is_text and column.fault for column in alike):
            words = (word for column in alike for word in np.unique(column.labels()).tolist())
            found += indicators(alike[0].name, words)
        else:
            found.append(name)
    return found


def categorical(columns: Sequence[Column], *, repeated: bool = True) -> list[str]:
    """The names of those with a few different words. Unless one small cloud is all that is seen,
    the words must be `repeated`, and so not be a name for each row."""
    return [
        column.name
        for column in columns
        if column.is_text and column.fault and column.name and not column.describes
        if len(np.unique(column.labels())) <= min(MOST, len(column.values) // (1 + repeated))
    ]


def with_covariates(
    columns: Sequence[str | int], covariates: Sequence[str], table: Table
) -> tuple[list[str | int], list[str]]:
    """The atoms' own columns, and the sample's. A model's `columns` spell the latter out."""
    sources = {key(name) for name in covariates}
    given = [str(c) for c in columns if sources & {key(str(c)), key(str(c).partition("=")[0])}]
    names = [named(table.columns, name, (), "covariate").name for name in covariates]
    return [c for c in columns if c not in given], [*map(str, spelt_out(given or names, [table]))]


def numbers_in(columns: Sequence[Column], rows: Sequence[int] | np.ndarray) -> tuple[float, ...]:
    """A sample's one value in each column. It may be written on any of its rows."""
    found = []
    for column in columns:
        values = column.values[rows]
        if not np.isfinite(values).all():
            cells = set(column.take(np.asarray(rows)[~np.isfinite(values)]).texts().tolist()) - {""}
            if cells:
                raise InputError(f"its {quote(column.name)} is {quote(min(cells))}, not a number")
        if not len(values := values[np.isfinite(values)]):
            raise InputError(f"it has no {quote(column.name)}")
        if values.min() < values.max():
            raise InputError(f"its rows differ in {quote(column.name)}")
        found.append(float(values[0]))
    return tuple(found)
