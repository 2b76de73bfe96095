"""The data that one visitor of the Train lab has chosen: built in, drawn, or dropped as a file."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from sdnlab.data.clouds import Dataset
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.snapshots import Snapshots, open_snapshots, simulated
from sdnlab.data.sources import BUILT_IN, dataset_in
from sdnlab.errors import Advice, InputError, options_of
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.options import Options
from sdnlab.io.table import listing
from sdnlab.lab.common.state import shorten
from sdnlab.lab.common.upload import READERS, Opened, Upload
from sdnlab.lab.parts import budget
from sdnlab.lab.train.state import TrainState, drawings_csv
from sdnlab.training.plan import Data

LIMITS = replace(BROWSER_LIMITS, values=15_000_000)
"""Of a data set, which stays in memory while it trains. The command takes far larger ones."""

_MOST_CLASSES, _MOST_COLUMNS, _WARNINGS = 200, 64, 8
_LABELLED = "a ZIP with a folder for each class, or a table with sample and label columns"


def data_of(state: TrainState) -> Data:
    if state.data == "drawn":
        return [_drawn(state.examples)]
    if state.data != "file":
        return built_in(state.data)
    found, is_flow = state.file and state.file.value, state.task == "flow"
    if found is None or isinstance(found, Snapshots) != is_flow:
        raise InputError(f"Open or drop {'a table with a time column' if is_flow else _LABELLED}.")
    return found if is_flow else [found]


def flags(state: TrainState) -> list[str]:
    """Those that give the same data to `sdnlab train`."""
    if state.data == "file":
        options = state.file.options
        return ["--data", state.file.name, *map(_flag, options, options.values())]
    return {"drawn": ["--data", "drawings.csv"], "flocks": []}.get(
        state.data, ["--data", state.data]
    )


def read(upload: Upload, task: str, choices: dict[str, Any]) -> Opened:
    """With the reader's options and the columns' roles in `choices`."""
    warnings: list[str] = []
    with READERS:
        found = _read(upload, task, choices, warnings)
    clouds = found.train if isinstance(found, Dataset) else found.clouds[0]
    if clouds.dimension > _MOST_COLUMNS or len(getattr(found, "classes", ())) > _MOST_CLASSES:
        limit = f"the lab takes up to {_MOST_COLUMNS} columns and {_MOST_CLASSES} classes"
        cure = "choose fewer with the columns option, or use sdnlab train"
        raise InputError(Advice(f"{limit}; {cure}", "columns"))
    parts = (found.train, found.validation) if isinstance(found, Dataset) else found.clouds
    budget.hold(found, sum(part.points.nbytes + part.weights.nbytes for part in parts))
    more = [f"and {len(warnings) - _WARNINGS:,} more"] * (len(warnings) > _WARNINGS)
    offers = [option for text in warnings for option in options_of(text)]
    return Opened(
        found,
        found.summary() + (f"; columns {listing(found.columns)}" if found.columns else ""),
        [shorten(text, 300) for text in warnings[:_WARNINGS]] + more,
        offers=offers + ["group"] * isinstance(found, Dataset),
    )


def suggested(found: Dataset | Snapshots) -> dict[str, Any]:
    """Settings that suit a file."""
    large = isinstance(found, Dataset) and np.median(found.train.sizes) > 512
    return {"block": "all-pairs", **({"points": 1024, "batch": 16} if large else {"points": 256})}


def built_in(name: str) -> Data:
    if name in BUILT_IN:
        return [BUILT_IN[name]()]
    return simulated() if name == "snapshots" else None


def summary(data: Data) -> str:
    if data is None:
        return "simulated flocks, each with the place where it ends"
    return (data if isinstance(data, Snapshots) else data[0]).summary()


def _read(
    upload: Upload, task: str, choices: dict[str, Any], warnings: list[str]
) -> Dataset | Snapshots:
    time, *roles = (choices.pop(role, None) for role in ("time", "label", "sample", "group"))
    reader = Reader(Options(**choices), LIMITS, warnings.append)
    if task == "flow":
        return open_snapshots(upload.content(), name=upload.name, time=time, **vars(reader))
    try:
        return dataset_in(upload.content(), upload.name, Labelling(*roles), reader)
    except InputError as error:
        hint = ". For snapshots, choose the task Learnt flow first" * ("sample" in error.options)
        raise InputError(Advice(f"{error}{hint}", *error.options)) from None


def _flag(name: str, value: object) -> str:
    return f"--{'' if value else 'no-'}{name}" if isinstance(value, bool) else f"--{name}={value}"


@lru_cache(maxsize=16)
def _drawn(examples: str) -> Dataset:
    quiet = Reader(warn=lambda _: None)  # a class with one example so far is no news
    return dataset_in(drawings_csv(examples), "drawings.csv", Labelling(), quiet)
