"""A learnt flow's answers for each row of a table or each cell of an AnnData."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.row_names import row_names
from sdnlab.data.snapshots import times_of
from sdnlab.errors import InputError, warn
from sdnlab.io.limits import COMMAND_LIMITS
from sdnlab.io.names import find
from sdnlab.io.opening import Source, open_table
from sdnlab.io.options import Options
from sdnlab.io.reading import interpret
from sdnlab.io.table import Column, Table, listing, quote
from sdnlab.measure import Measure
from sdnlab.models.flow import LearntFlow
from sdnlab.models.futures import DRAWS, Descendants

if TYPE_CHECKING:
    from pandas import DataFrame

_OTHER = "other"
_MOST_FATES = 100
_BLOCK = 1 << 22  # values of a table that are correlated at a time


def annotate(
    flows: LearntFlow | Sequence[LearntFlow],
    data: Source,
    label: str | None = None,
    *,
    fates: Sequence[str] | None = None,
    time: str | None = None,
    until: float | None = None,
    draws: int = DRAWS,
    seed: int = 0,
    options: Options | None = None,
) -> "DataFrame":
    """Return each cell's `growth`, and its `fate_NAME` and `ancestor_NAME` for each fate.

    The rows are those of `data`, with its index, `obs_names` or ids. What cannot be answered
    is NaN. With several flows, each column is their mean, and `COLUMN_sd` their spread.

    Args:
        label: The column that names the fates of the cells at the time `until`, which is by
            default the last. Without it there is only the growth.
        fates: The names that count. The other cells of that time are then the fate "other".
        time: The column of times, if it has no usual name.
        draws: The number of futures of each cell.
        options: How to read a file.
    """
    import pandas as pd

    flows = [flows] if isinstance(flows, LearntFlow) else list(flows)
    if not flows or not all(isinstance(flow, LearntFlow) for flow in flows):
        raise InputError("give a learnt flow, or a list of them")
    if len({(flow.course.columns, flow.part, flow.course.counted) for flow in flows}) > 1:
        raise InputError("the flows were learnt on different columns, or only some with counts")
    if label is None and (fates is not None or until is not None):
        raise InputError("name the column of labels, which says what the fates are")
    options = options or Options()
    table = open_table(
        data, None, COMMAND_LIMITS, replace(options, part=options.part or flows[0].part)
    )
    column, times = times_of(table, time)
    reading = interpret(table.without({column.name}), options, flows[0].course.columns)
    for warning in reading.warnings:
        warn(warning)
    rows, cloud = np.flatnonzero(reading.complete), reading.cloud
    times = np.where(cloud.weights.numpy() > 0, times[rows], np.nan)
    if not np.isfinite(times).any():
        raise InputError(f"no cell has a time in column {quote(column.name)}")
    end, ends = float(np.nanmax(times) if until is None else until), {}
    if label is not None:
        named = find(table.columns, wanted=label)
        assert named is not None
        if (times == end).any() and not (times < end).any():
            raise InputError(f"fates are those of time {end:g}, but no cell is from before it")
        ends = _fates(named.labels()[rows], times == end, fates, end)

    for flow in flows:
        _check_course(flow, cloud, times, column.name)
    answers, index = [], row_names(data, table)
    for flow in flows:
        columns: dict[str, NDArray] = {}
        for name, places, values in _answers(flow, cloud, times, end, ends, draws, seed):
            columns.setdefault(name, np.full(table.length, np.nan))[rows[places]] = values
        answers.append(pd.DataFrame(columns, index))
    return _mean_and_spread(answers)


def drivers(
    data: Source,
    answers: "DataFrame",
    *,
    time: str | None = None,
    options: Options | None = None,
) -> "DataFrame":
    """Return the correlation of each column of `data` with each fate and with the growth.

    `answers` is the result of `annotate`. Each snapshot's mean is taken out first, so a column
    that only changes with time has none. The last snapshot is left out, since its fates are given.
    Of an AnnData it takes the genes of `X`, whichever matrix the flow was learnt on.
    """
    import pandas as pd

    table = open_table(data, None, COMMAND_LIMITS, options or Options())
    index = row_names(data, table)
    if len(answers) != table.length or not (index is None or answers.index.equals(index)):
        raise InputError("the answers are not those of these cells, in this order")
    column, times = times_of(table, time)
    every = set(answers.columns)
    names = [name for name in answers.columns if name == "growth" or name.startswith("fate_")]
    names = [name for name in names if name.removesuffix("_sd") not in every - {name}]
    known = answers[names].notna().all(axis=1).to_numpy()
    rows = np.flatnonzero(known & (times < times[known].max()))
    if not len(rows):
        raise InputError("there are no cells before the last snapshot")
    columns = _measurements(table.without({column.name}))

    def standardised(values: NDArray) -> NDArray:
        frame = pd.DataFrame(values, dtype=float)
        centred = (frame - frame.groupby(times[rows]).transform("mean")).fillna(0).to_numpy()
        norms = np.linalg.norm(centred, axis=0)
        return centred / np.where(norms > 1e-9 * frame.abs().max().to_numpy(), norms, np.nan)

    wanted, width = standardised(answers[names].to_numpy()[rows]), max(_BLOCK // len(rows), 1)
    blocks = (columns[first : first + width] for first in range(0, len(columns), width))
    found = [standardised(np.stack([c.values[rows] for c in b], 1)).T @ wanted for b in blocks]
    return pd.DataFrame(np.vstack(found), pd.Index([c.name for c in columns], name="column"), names)


def _measurements(table: Table) -> list[Column]:
    """Return an AnnData's genes, or a table's columns of numbers."""
    numbers = [c for c in table.columns if not (c.is_text or c.describes or c.fault)]
    return [c for c in numbers if c.measures] or numbers


def _part(cloud: Measure, rows: NDArray) -> Measure:
    some = Measure(cloud.points[rows], cloud.weights[rows])
    return some.described(cloud.columns, cloud.preprocessing)


def _check_course(flow: LearntFlow, cloud: Measure, times: NDArray, column: str) -> None:
    """Refuse cells whose times, or whose places at half of those, are not the flow's."""
    seen = np.unique(times[np.isfinite(times)]).tolist()
    for time in seen:
        flow.course.moment(time, f"a time in column {quote(column)}")
    foreign = [t for t in seen if flow.is_foreign(_part(cloud, np.flatnonzero(times == t)), time=t)]
    if 2 * len(foreign) >= len(seen):
        raise InputError(
            "these are not the cells that the flow was learnt from: most of those at time "
            f"{listing([f'{time:g}' for time in foreign])} lie where it saw none. Give them in "
            "the same embedding and units, or learn a flow from them"
        )


def _fates(
    labels: NDArray, is_last: NDArray, wanted: Sequence[str] | None, end: float
) -> dict[str, NDArray]:
    """Return the rows of each fate's cells. Those that have no fate are one more."""
    if not is_last.any():
        raise InputError(f"there is no snapshot at time {end:g}")
    seen = [name for name in np.unique(labels[is_last]).tolist() if name]
    names = seen if wanted is None else [wanted] if isinstance(wanted, str) else [*map(str, wanted)]
    if len(names) > _MOST_FATES:
        raise InputError(
            f"the labels name {len(names):,} fates, and at most {_MOST_FATES} are taken"
        )
    for name in names:
        if name not in seen:
            raise InputError(
                f"the fate {quote(name)} has no cells at time {end:g}, "
                f"where the labels are {listing(seen) or 'all missing'}"
            )
    fates = np.where(np.isin(labels, names), labels, _OTHER)
    found = {name: np.flatnonzero(is_last & (fates == name)) for name in [*names, _OTHER]}
    if len(found := {name: rows for name, rows in found.items() if len(rows)}) < 2:
        raise InputError(f"all the cells at time {end:g} have one fate, and it takes two to choose")
    return found


def _answers(
    flow: LearntFlow,
    cloud: Measure,
    times: NDArray,
    end: float,
    fates: dict[str, NDArray],
    draws: int,
    seed: int,
) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield a column's name, a snapshot's rows, and one flow's answers for those."""
    ends = {name: _part(cloud, rows) for name, rows in fates.items()}
    for time in np.unique(times[np.isfinite(times)]).tolist():
        cells = _part(cloud, rows := np.flatnonzero(times == time))
        yield "growth", rows, flow.growth(cells, time=time).numpy()
        if not fates or time > end:
            continue
        if time < end:
            found = flow.descendants(cells, end - time, ends, start=time, seed=seed, draws=draws)
        else:
            own = np.column_stack([np.isin(rows, members) for members in fates.values()])
            found = Descendants(torch.from_numpy(own).double(), torch.zeros(len(rows)))
        for kind, values in ("fate", found.shares), ("ancestor", found.ancestry(cells.weights)):
            for name, each in zip(fates, values.T, strict=True):
                yield f"{kind}_{name}", rows, each.numpy()


def _mean_and_spread(answers: Sequence["DataFrame"]) -> "DataFrame":
    import pandas as pd

    if len(answers) == 1:
        return answers[0]
    first, values = answers[0], np.stack(answers)
    names = [*first.columns, *(f"{name}_sd" for name in first.columns)]
    return pd.DataFrame(np.hstack([values.mean(0), values.std(0, ddof=1)]), first.index, names)
