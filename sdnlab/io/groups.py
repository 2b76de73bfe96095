"""A long table, whose rows belong to several clouds: one for each time, or for each sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.columns import choose
from sdnlab.io.options import Options
from sdnlab.io.reading import Reading, interpret
from sdnlab.io.table import Column, Table


def split_table(
    table: Table, keys: NDArray, describing: Sequence[Column], options: Options
) -> tuple[Iterator[tuple[NDArray, Reading | InputError]], list[str]]:
    """For each key in order, its rows and their cloud, or why they make none; and warnings.

    The `describing` columns are never coordinates, unless `options` asks for them.
    """
    warnings = list(table.warnings)
    if options.columns is None:
        rest = [column for column in table.columns if column not in describing]
        chosen, judgements = choose(replace(table, columns=rest, matrix=None))
        options = replace(options, columns=[column.name for column in chosen])
        warnings += judgements
    table = replace(table, warnings=())
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)

    def clouds() -> Iterator[tuple[NDArray, Reading | InputError]]:
        for rows in np.split(groups.argsort(kind="stable"), counts.cumsum()[:-1]):
            try:
                yield rows, interpret(table.take(rows), options)
            except InputError as error:
                yield rows, error

    return clouds(), warnings
