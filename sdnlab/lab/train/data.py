"""The data that one visitor of the Train lab has chosen: built in, drawn, or dropped as a file."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from sdnlab.data.builtin import school
from sdnlab.data.clouds import Dataset
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.pairs import as_pairs
from sdnlab.data.snapshots import Snapshots, open_snapshots, simulated
from sdnlab.data.sources import BUILT_IN, dataset_in
from sdnlab.data.tracks import Tracks
from sdnlab.errors import Advice, InputError, collected, options_of
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.options import Options
from sdnlab.io.table import listing
from sdnlab.lab.concurrency import budget
from sdnlab.lab.inputs.models import MAX_DIMENSION
from sdnlab.lab.inputs.tracks import are_tracks, read_tracks
from sdnlab.lab.inputs.upload import READERS, DroppedFile, Upload
from sdnlab.lab.links import shorten
from sdnlab.lab.train.settings import TrainSettings, drawings_csv
from sdnlab.training.plan import Data, Plan
from sdnlab.training.tasks import TASKS

DATA_TITLES = {
    "toy": "Toy classes",
    "toy-spots": "Toy ring or spots",
    "mnist-sample": "MNIST sample",
    "drawn": "Draw my own",
    "file": "My file",
    "flocks": "Simulated flocks",
    "snapshots": "Simulated cells",
    "tracks": "Simulated fish",
    "toy-numbers": "Toy rings",
    "toy-pairs": "Toy cells and a drug",
}

LIMITS = replace(BROWSER_LIMITS, values=15_000_000)
"""A data set stays in memory while it trains, so the lab takes less than the command."""

_MOST_CLASSES, _WARNINGS = 200, 8
_ROLES = ("time", "label", "sample", "group", "target", "before", "after")


def data_of(state: TrainSettings) -> Data:
    if state.data == "drawn":
        return [_drawn(state.examples)]
    if state.data != "file":
        return built_in(state.data)
    found, takes = state.file and state.file.value, state.spec.takes
    if found is None or _holds(found) != takes.replace("clouds", "labels"):
        raise InputError(f"Open or drop {state.spec.lab.file_hint}.")
    return [found] if isinstance(found, Dataset) else found


def flags(state: TrainSettings) -> list[str]:
    """Return the flags that give the same data to `sdnlab train`."""
    if state.data == "file":
        options = state.file.options
        return ["--data", state.file.name, *map(_flag, options, options.values())]
    return {"drawn": ["--data", "drawings.csv"], "flocks": []}.get(
        state.data, ["--data", state.data]
    )


def read(upload: Upload, task: str, choices: dict[str, Any]) -> DroppedFile:
    """Read a file, with the reader's options and the columns' roles in `choices`.

    Tracks are read as such where a file is of no use to the task otherwise.
    """
    if task == "motion":
        return read_tracks(upload, choices)
    try:
        file = _read_clouds(upload, task, dict(choices))
    except InputError:
        if choices or task == "regressor" or not are_tracks(upload, choices):
            raise
        return read_tracks(upload, choices)
    is_unlabelled = task == "classifier" and len(file.value.classes) < 2 and not choices
    return read_tracks(upload, choices) if is_unlabelled and are_tracks(upload, choices) else file


def _read_clouds(upload: Upload, task: str, choices: dict[str, Any]) -> DroppedFile:
    warnings: list[str] = []
    with READERS, collected() as caught:
        found = _read(upload, TASKS[task].takes, choices, warnings)
    warnings += caught
    clouds = found.train if isinstance(found, Dataset) else found.clouds[0]
    if clouds.dimension > MAX_DIMENSION or len(getattr(found, "classes", ())) > _MOST_CLASSES:
        limit = f"the lab takes up to {MAX_DIMENSION} columns and {_MOST_CLASSES} classes"
        cure = "choose fewer with the columns option, or use sdnlab train"
        raise InputError(Advice(f"{limit}; {cure}", "columns"))
    parts: tuple = (found.train, found.validation) if isinstance(found, Dataset) else found.clouds
    parts += tuple(after for part in parts if (after := getattr(part, "after", None)))
    budget.hold(found, sum(part.points.nbytes + part.weights.nbytes for part in parts))
    offers = [option for text in warnings for option in options_of(text)]
    return DroppedFile(
        found,
        found.summary() + (f"; columns {listing(found.columns)}" if found.columns else ""),
        first_few(warnings),
        offers=offers
        + (["group"] if isinstance(found, Dataset) else [])
        + (["target"] if _holds(found) == "numbers" else []),
    )


def first_few(warnings: list[str]) -> list[str]:
    """Return as many different warnings as a card has room for, and a count of the rest."""
    texts = [shorten(text, 300) for text in dict.fromkeys(warnings)]
    rest = len(texts) - _WARNINGS
    return [*texts[:_WARNINGS], f"and {rest:,} more"] if rest > 0 else texts


def suggested(found: Dataset | Snapshots | Tracks, task: str) -> dict[str, Any]:
    """Return settings that suit a file."""
    if isinstance(found, Tracks):
        return {}
    if isinstance(found, Snapshots):
        return {"block": "all-pairs", "points": 256}
    large = np.median(found.train.sizes) > 512
    usual = TASKS[task].default_recipe(Plan(task), [found], None)
    committee = {}
    if usual == "committee":
        committee = {"steps": TASKS[task].sized_recipe(usual, [found]).schedule.steps, "width": 64}
    return {
        "block": {"committee": "committee", "few": "pointwise"}.get(usual, "all-pairs"),
        **({"points": 1024, "batch": 16} if large and task != "predictor" else {"points": 256}),
        **committee,
    }


def built_in(name: str) -> Data:
    if name in BUILT_IN:
        return [BUILT_IN[name]()]
    if name == "tracks":
        return school.simulated()
    return simulated() if name == "snapshots" else None


def summary(data: Data) -> str:
    if data is None:
        return "simulated flocks, each with the place where it ends"
    return (data if isinstance(data, Snapshots | Tracks) else data[0]).summary()


def _holds(found: Dataset | Snapshots | Tracks) -> str:
    if not isinstance(found, Dataset):
        return "tracks" if isinstance(found, Tracks) else "snapshots"
    return "numbers" if found.targets else "labels" if found.train.after is None else "pairs"


def _read(
    upload: Upload, takes: str, choices: dict[str, Any], warnings: list[str]
) -> Dataset | Snapshots:
    time, label, sample, group, target, *stages = (choices.pop(role, None) for role in _ROLES)
    options, content = Options(**choices), upload.content()
    if takes == "snapshots":
        how = {"options": options, "limits": LIMITS, "warn": warnings.append}
        return open_snapshots(content, name=upload.name, time=time, **how)  # type: ignore[arg-type]
    targets = (target.split(",") if target else ()) if takes == "numbers" else None
    labelling = Labelling(
        label, sample, group, targets, paired=takes == "pairs", supervised=takes != "clouds"
    )
    try:
        found = dataset_in(
            content, upload.name, labelling, Reader(options, LIMITS, warnings.append)
        )
        return as_pairs(found, *stages) if takes == "pairs" else found
    except InputError as error:
        hint = (
            ". For snapshots, choose the task Learnt flow first"
            if "sample" in error.options
            else ""
        )
        raise InputError(Advice(f"{error}{hint}", *error.options)) from None


def _flag(name: str, value: object) -> str:
    return f"--{'' if value else 'no-'}{name}" if isinstance(value, bool) else f"--{name}={value}"


@lru_cache(maxsize=16)
def _drawn(examples: str) -> Dataset:
    quiet = Reader(warn=lambda _: None)  # a class with one example so far is no news
    return dataset_in(drawings_csv(examples), "drawings.csv", Labelling(), quiet)
