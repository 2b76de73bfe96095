"""The recording that each row of a table belongs to."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.labels import DATE, RECORDING, chosen, with_role
from sdnlab.data.tracking.roles import Choices, Roles, cell_names
from sdnlab.errors import Advice, InputError
from sdnlab.io.table import Column, Table, quote

if TYPE_CHECKING:
    import pandas as pd

TOGETHER = "none"
"""As the column of recordings, this says that all individuals were recorded together."""


def row_recordings(table: Table, roles: Roles, choices: Choices) -> NDArray:
    """Return each row's recording, named by all the columns that tell recordings apart."""
    import pandas as pd

    if choices.recording == TOGETHER:
        columns = []
    elif choices.recording:
        columns = [
            chosen(table.columns, each, "recording") for each in choices.recording.split(",")
        ]
    else:
        usual = with_role(table.columns, RECORDING)
        columns = [c for c in usual if c is not roles.id and c.name != roles.timing.column]
    found = pd.Series("", range(len(roles.times)), object)
    for column in columns:
        names = pd.Series(cell_names(column), dtype=object)
        if names[names != ""].nunique() < 2 or _names_frames(names, roles):
            continue
        if (names == "")[np.isfinite(roles.times)].any():
            raise InputError(
                Advice(
                    f"column {quote(column.name)} names the recording of only some rows: "
                    f"fill it in, or give --recording {TOGETHER} if all were recorded together",
                    "recording",
                )
            )
        if not choices.recording:
            _refuse_zones(column, names, roles)
        found = found + "/" + names if found.iloc[0] else names
    if not choices.recording and not roles.timing.dated:
        for column in with_role(table.columns, DATE):
            _refuse_days(column, found, roles)
    return found.to_numpy()


def _refuse_days(column: Column, recordings: "pd.Series", roles: Roles) -> None:
    """Refuse a recording whose times do not run on from each of its days to the next."""
    import pandas as pd

    if column.name == roles.timing.column or len(set(days := cell_names(column)) - {""}) < 2:
        return
    times = pd.Series(roles.times).where(days != "")
    spans = times.groupby([recordings, days], sort=False).agg(["min", "max"]).dropna()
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


def _names_frames(names: "pd.Series", roles: Roles) -> bool:
    """Tell whether a column changes with every frame, as the file of each frame's image does."""
    import pandas as pd

    keys = [names, cell_names(roles.id)] if roles.id else [names]
    spans = pd.Series(roles.times).groupby(keys).agg(["min", "max"])
    return not (spans["min"] < spans["max"]).any()


def _refuse_zones(column: Column, names: "pd.Series", roles: Roles) -> None:
    """Refuse a column that individuals leave and come back to, which may be part of one arena."""
    import pandas as pd

    if roles.id is None:
        return
    rows = pd.DataFrame({"id": pd.factorize(cell_names(roles.id))[0], "time": roles.times})
    if rows.duplicated().any():
        return
    rows = rows.assign(name=names.factorize()[0]).sort_values(["id", "time"])[["id", "name"]]
    if rows[rows.diff().ne(0).any(axis=1)].duplicated().any():
        raise InputError(
            Advice(
                f"individuals go back and forth between the values of column {quote(column.name)}: "
                f"give --recording {column.name} if those are separate recordings, "
                f"or else --recording {TOGETHER}",
                "recording",
            )
        )
