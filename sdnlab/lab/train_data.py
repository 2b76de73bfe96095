"""The data that one visitor of the Train lab has chosen: built in, drawn, or dropped as a file."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from sdnlab.data.clouds import Dataset
from sdnlab.data.folders import Reader
from sdnlab.data.labelled import Labelling
from sdnlab.data.snapshots import Snapshots, open_snapshots, simulated
from sdnlab.data.sources import BUILT_IN, dataset_in
from sdnlab.errors import InputError
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.options import Options
from sdnlab.io.table import listing
from sdnlab.lab.settings import shorten
from sdnlab.lab.train_settings import DATA, TrainSettings, drawings_csv
from sdnlab.lab.upload import READERS, Upload
from sdnlab.training.plan import Data

LIMITS = replace(BROWSER_LIMITS, values=15_000_000)
"""Of a data set, which stays in memory while it trains. The command takes far larger ones."""

_MOST_CLASSES, _MOST_COLUMNS, _WARNINGS = 200, 64, 8
_LABELLED = "a ZIP with a folder for each class, or a table with sample and label columns"


class Chosen:
    def __init__(self) -> None:
        self._file: Dataset | Snapshots | None = None
        self._file_flags: list[str] = []

    def data(self, state: TrainSettings) -> Data:
        if state.data not in DATA[state.task]:
            raise InputError("This task does not train on that data.")
        if state.data == "drawn":
            return [_drawn(state.examples)]
        if state.data != "file":
            return built_in(state.data)
        is_flow = state.task == "flow"
        if self._file is None or isinstance(self._file, Snapshots) != is_flow:
            raise InputError(
                f"Open or drop {'a table with a time column' if is_flow else _LABELLED}."
            )
        return self._file if isinstance(self._file, Snapshots) else [self._file]

    def flags(self, state: TrainSettings) -> list[str]:
        """Those that give the same data to `sdnlab train`."""
        special = {"file": self._file_flags, "drawn": ["--data", "drawings.csv"], "flocks": []}
        return special.get(state.data, ["--data", state.data])

    def open(self, upload: Upload, task: str, choices: dict[str, Any]) -> dict[str, Any]:
        """Read the upload with the reader's options and the columns' roles in `choices`."""
        warnings: list[str] = []
        with READERS:
            found = _read(upload, task, dict(choices), warnings)
        clouds = found.train if isinstance(found, Dataset) else found.clouds[0]
        if clouds.dimension > _MOST_COLUMNS or len(getattr(found, "classes", ())) > _MOST_CLASSES:
            raise InputError(
                f"the lab takes up to {_MOST_COLUMNS} columns and {_MOST_CLASSES} classes; "
                "choose fewer with the columns option, or use sdnlab train"
            )
        self._file = found
        self._file_flags = ["--data", upload.name, *map(_flag, choices, choices.values())]
        more = [f"and {len(warnings) - _WARNINGS:,} more"] * (len(warnings) > _WARNINGS)
        large = isinstance(found, Dataset) and np.median(found.train.sizes) > 512
        columns = f"; columns {listing(found.columns)}" if found.columns else ""
        return {
            "summary": found.summary() + columns,
            "warnings": [shorten(text, 300) for text in warnings[:_WARNINGS]] + more,
            "columns": [],
            "available": [],
            "suggested": {"points": 1024, "batch": 16} if large else {},
            "grouped": isinstance(found, Dataset),
        }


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
        hint = ". For snapshots, choose the task Learnt flow first" * ("no sample" in str(error))
        raise InputError(f"{error}{hint}") from None


def _flag(name: str, value: object) -> str:
    return f"--{'' if value else 'no-'}{name}" if isinstance(value, bool) else f"--{name}={value}"


@lru_cache(maxsize=16)
def _drawn(examples: str) -> Dataset:
    quiet = Reader(warn=lambda _: None)  # a class with one example so far is no news
    return dataset_in(drawings_csv(examples), "drawings.csv", Labelling(), quiet)
