"""The recording that each row of a table belongs to."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.factors import Factor
from sdnlab.data.tracking.labels import DATE, RECORDING, chosen, with_role
from sdnlab.data.tracking.roles import Choices, Roles, cell_names
from sdnlab.errors import Advice, InputError
from sdnlab.io.table import Column, Table, quote, run_starts

TOGETHER = "none"
"""As the column of recordings, this says that all individuals were recorded together."""


def row_recordings(table: Table, roles: Roles, choices: Choices, ids: Factor) -> Factor:
    """Return each row's recording, named by all the columns that tell recordings apart."""
    if choices.recording == TOGETHER:
        columns = []
    elif choices.recording:
        columns = [
            chosen(table.columns, each, "recording") for each in choices.recording.split(",")
        ]
    else:
        usual = with_role(table.columns, RECORDING)
        columns = [c for c in usual if c is not roles.id and c.name != roles.timing.column]
    found, is_timed = Factor.constant("", len(roles.times)), np.isfinite(roles.times)
    for column in columns:
        names = cell_names(column)
        if np.count_nonzero(names.levels != "") < 2:
            continue
        if names.paired(ids).only(is_timed).settles(roles.times[is_timed]):
            continue  # it changes with every frame, as the file of each frame's image does
        if names.equals("")[is_timed].any():
            raise InputError(
                Advice(
                    f"column {quote(column.name)} names the recording of only some rows: "
                    f"fill it in, or give --recording {TOGETHER} if all were recorded together",
                    "recording",
                )
            )
        if roles.id and not choices.recording:
            _refuse_zones(column, names, ids, roles.times)
        found = names.within(found)
    if not choices.recording and not roles.timing.dated:
        for column in with_role(table.columns, DATE):
            _refuse_days(column, found, roles)
    return found


def _refuse_days(column: Column, recordings: Factor, roles: Roles) -> None:
    """Refuse a recording whose times do not run on from each of its days to the next."""
    import pandas as pd

    if column.name == roles.timing.column:
        return
    if np.count_nonzero((days := cell_names(column)).levels != "") < 2:
        return
    times = pd.Series(roles.times).where(~days.equals(""))
    spans = times.groupby([recordings.codes, days.codes], sort=False).agg(["min", "max"]).dropna()
    orders = spans, spans.sort_index()  # as the days were written, or by their names
    if all((each["min"] < each["max"].groupby(level=0).shift()).any() for each in orders):
        raise InputError(
            Advice(
                f"column {quote(roles.timing.column)} starts again where column "
                f"{quote(column.name)} changes: give --recording {column.name} if those are "
                "separate recordings, or else write times like 2024-05-01T10:00:00",
                "recording",
            )
        )


def _refuse_zones(column: Column, names: Factor, ids: Factor, times: NDArray) -> None:
    """Refuse a column that individuals leave and come back to, which may be part of one arena."""
    if ids.settles(names.codes):
        return
    moments = ids.paired(Factor.of(np.nan_to_num(times, nan=np.inf)))
    if len(moments.levels) < len(times):
        return  # one id is in two places at once, so those are two recordings
    order, visits = np.empty(len(times), np.intp), ids.paired(names)
    order[moments.codes] = np.arange(len(times))
    if np.count_nonzero(run_starts(visits.codes[order])) > len(visits.levels):
        raise InputError(
            Advice(
                f"individuals go back and forth between the values of column {quote(column.name)}: "
                f"give --recording {column.name} if those are separate recordings, "
                f"or else --recording {TOGETHER}",
                "recording",
            )
        )
