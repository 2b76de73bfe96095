"""JSON: a list of rows or of records, an object of columns, or any of these under a key."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.cells import ColumnBuilder, coded, decimal_mark, is_missing, is_number
from sdnlab.io.layout import distinct_names
from sdnlab.io.limits import Limits
from sdnlab.io.names import WEIGHT
from sdnlab.io.options import Options
from sdnlab.io.table import Column, Table, choose_part, quote

_Columns = dict[str, Sequence[Any]]
_USUAL_KEYS = ("points", "vertices", "data")


def read(data: bytes, options: Options, limits: Limits) -> Table:
    data = text.utf8(data)
    limits.check_values(data.count(b",") + data.count(b"[") + data.count(b"{"))
    try:
        document = json.loads(data)
    except json.JSONDecodeError as error:
        raise InputError(
            f"the JSON is broken or cut short at line {error.lineno}, column {error.colno}"
        ) from None
    cells = _columns(document, options.part, limits)
    limits.check_shape(max(map(len, cells.values()), default=0), len(cells))
    names = distinct_names(list(cells))
    columns = [_column(n, values, options) for n, values in zip(names, cells.values(), strict=True)]
    return Table(columns, named=not all(name.isdecimal() or name == WEIGHT for name in names))


def _columns(node: object, part: str | None, limits: Limits) -> _Columns:
    if isinstance(node, list):
        return _from_rows(node, limits)
    if not isinstance(node, dict):
        raise InputError("the JSON holds neither a list of points nor an object of columns")
    if part is None and isinstance(node.get("columns"), list) and "data" in node:
        return _from_rows([list(map(str, node["columns"])), *node["data"]], limits)
    if part is None and _is_indexed_records(node):
        return _from_rows(list(node.values()), limits)

    containers = {name: value for name, value in node.items() if isinstance(value, list | dict)}
    tables = [name for name, value in containers.items() if _is_table(value)]
    tables = [name for name in _USUAL_KEYS if name in tables][:1] or tables
    if part is not None or tables:
        inner = containers[choose_part(list(containers) if part else tables, part, "key")]
        return _with_weights(_columns(inner, None, limits), node)
    return _from_columns(containers, limits)


def _is_indexed_records(node: dict) -> bool:
    """Return whether an object is of the form {"0": {"x": 1, "y": 2}, "1": ...}."""
    first = next(iter(node.values()), None)
    has_names = isinstance(first, dict) and not all(map(str.isdecimal, first))
    return has_names and all(map(str.isdecimal, node))


def _is_flat(node: object) -> bool:
    if not isinstance(node, list | dict):
        return False
    cells = node.values() if isinstance(node, dict) else node
    return not any(isinstance(cell, list | dict) for cell in cells)


def _is_table(node: list | dict) -> bool:
    """Return whether a node is or holds a list of rows, and is no lone column or few settings."""
    if isinstance(node, list):
        return not _is_flat(node)
    lists = [value for value in node.values() if isinstance(value, list)]
    numeric = [cells for cells in lists if cells and isinstance(cells[0], int | float)]
    return (
        len(numeric) > 1
        or any(not _is_flat(cells) for cells in lists)
        or any(_is_table(value) for value in node.values() if isinstance(value, dict))
    )


def _from_columns(containers: dict[str, Any], limits: Limits) -> _Columns:
    if lists := {name: value for name, value in containers.items() if isinstance(value, list)}:
        if len({len(value) for value in lists.values()}) > 1:
            raise InputError("the JSON's columns differ in length")
        return dict(lists)
    index = dict.fromkeys(chain.from_iterable(containers.values()))  # as pandas saves a frame
    limits.check_shape(len(index), len(containers))
    return {name: [column.get(i) for i in index] for name, column in containers.items()}


def _from_rows(rows: list, limits: Limits) -> _Columns:
    if _is_flat(rows):
        return {"0": rows}
    if all(isinstance(row, dict) for row in rows):
        names = dict.fromkeys(chain.from_iterable(rows))
        limits.check_shape(len(rows), len(names))
        return {name: [row.get(name) for row in rows] for name in names}
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(rows[0]):
            raise InputError(f"item {number} of the JSON's list differs in length or kind")
    limits.check_shape(len(rows), len(rows[0]))
    header = [str(i) for i in range(len(rows[0]))]
    if all(isinstance(cell, str) for cell in rows[0]) and (
        not any(is_number(cell) or is_missing(cell) for cell in rows[0]) or rows[0] == header
    ):
        header, rows = distinct_names(rows[0]), rows[1:]
    return {name: [row[i] for row in rows] for i, name in enumerate(header)}


def _with_weights(columns: _Columns, parent: dict) -> _Columns:
    weights = parent.get("weights", parent.get(WEIGHT))
    if not isinstance(weights, list):
        return columns
    if any(len(cells) != len(weights) for cells in columns.values()):
        raise InputError("the JSON's weights are not one for each point")
    return {**columns, WEIGHT: weights}


def _column(name: str, cells: Sequence[Any], options: Options) -> Column:
    import pandas as pd

    if set(map(type, cells)) <= {int, float, type(None)}:
        return Column(name, np.array(cells, np.float64))
    if any(isinstance(cell, list | dict) for cell in cells):
        fault = f"column {quote(name)} holds lists or objects; each point must be a flat one"
        return Column(name, np.full(len(cells), np.nan), fault)
    words = (cell for cell in cells[:200] if isinstance(cell, str))
    decimal = options.decimal or decimal_mark(words, None)
    builder = ColumnBuilder(name, np.full(len(cells), np.nan), decimal, place="item")
    series = pd.Series([str(c) if isinstance(c, bool) else c for c in cells], dtype=object)
    builder.add(coded(series), 0)
    return builder.build(len(cells), 1)
