"""A long table, whose rows belong to several clouds: one for each time, or for each sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.categories import with_indicators
from sdnlab.io.cells import is_missing
from sdnlab.io.columns import choose, pick
from sdnlab.io.options import Options
from sdnlab.io.reading import NOT_COMPENSATED, Reading, interpret
from sdnlab.io.table import Column, Table, listing, quote


def split_table(
    table: Table,
    keys: NDArray,
    describing: Sequence[Column],
    options: Options,
    more: Sequence[str] = (),
) -> tuple[Iterator[tuple[NDArray, Reading | InputError]], list[str]]:
    """For each key in order, its rows and their cloud, or why they make none; and warnings.

    The `describing` columns are never coordinates, unless `options` asks for them. If it asks
    for none, `more` are taken beside the usual ones.
    """
    _, firsts, groups, counts = np.unique(keys, True, True, True)
    warnings = list(table.warnings)
    if options.columns is None:
        rest = [column for column in table.columns if column not in describing]
        chosen, judgements = choose(replace(table, columns=rest, matrix=None))
        # An age or an outcome would hand a network the answer.
        fixed = [c for c in chosen if is_fixed_in_each(c.values, firsts[groups])]
        if fixed and len(fixed) < len(chosen):
            chosen = [column for column in chosen if column not in fixed]
            names = listing([column.name for column in fixed])
            judgements.append(f"left out {names}, for being the same all through each cloud")
        options = replace(options, columns=[*(column.name for column in chosen), *more])
        warnings += judgements
    if options.compensate and not table.compensated:  # said once, and not for each cloud
        warnings.append(NOT_COMPENSATED)
        options = replace(options, compensate=False)
    table = with_indicators(table, options.columns or ())
    slips = {c: _slips(c) for c in pick(table, options.columns or ())[0] if c.words is not None}
    sound = [replace(column, fault=None) if column in slips else column for column in table.columns]
    mended = replace(table, columns=sound, warnings=())

    def cloud(rows: NDArray) -> Reading:
        for column, bad in slips.items():
            if bad[rows].any() and column.words is not None:
                row = rows[bad[rows].argmax()]
                where = "" if table.lines is None else f"line {table.lines[row]}: "
                cell = f"{quote(column.words[row])} in column {quote(column.name)}"
                raise InputError(f"{where}{cell} is not a number")
        return interpret(mended.take(rows), options)

    def clouds() -> Iterator[tuple[NDArray, Reading | InputError]]:
        for rows in np.split(groups.argsort(kind="stable"), counts.cumsum()[:-1]):
            try:
                yield rows, cloud(rows)
            except InputError as error:
                yield rows, error

    return clouds(), warnings


def is_fixed_in_each(values: NDArray, leaders: NDArray) -> bool:
    return np.array_equal(values, values[leaders], equal_nan=values.dtype.kind == "f")


def _slips(column: Column) -> NDArray[np.bool_]:
    """The cells that hold neither a number nor a mark for a missing one."""
    bad = np.isnan(column.values)
    bad[bad] = [not is_missing(text) for text in column.take(bad).texts()]
    return bad
