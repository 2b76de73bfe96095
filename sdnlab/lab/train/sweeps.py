"""The Train lab's sweeps: from its settings to a grid of runs, in processes that visitors share."""

import math
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import param
from cachetools import LRUCache, cached
from joblib.externals.loky.process_executor import ShutdownExecutorError

from sdnlab.errors import InputError, collected
from sdnlab.lab import links
from sdnlab.lab.concurrency.threads import explained
from sdnlab.lab.inputs import models
from sdnlab.lab.train import jobs, setup
from sdnlab.lab.train.data import data_of
from sdnlab.lab.train.settings import TrainSettings, blocks_for
from sdnlab.lab.train.store import Store, bytes_for, new_entry, read_entry
from sdnlab.models import stack
from sdnlab.training.comparison import name_by, scoring_settings
from sdnlab.training.run import asked, is_in_use
from sdnlab.training.sweep import (
    Sweep,
    WorkerKilled,
    folder_name,
    is_stopped,
    usual_workers,
    worker_pool,
)

MOST_RUNS, MOST_VALUES = 100, 8
WITHOUT, NOTHING = "without", "nothing"
TITLES = {
    WITHOUT: "Block left out",
    "block": "Kind of block",
    "depth": "Depth",
    "width": "Width",
    "radius": "Radius",
    "rate": "Learning rate",
    "batch": "Batch",
    "points": "Points",
    "steps": "Steps",
}
"""What can be varied. All but the first are parameters of the lab."""

_USUAL = {
    "block": ("local", "all-pairs", "pointwise"),
    "depth": (1, 2, 3),
    "width": (8, 16, 32, 64),
    "radius": (0.2, 0.5, 1.0),
    "rate": (0.001, 0.004, 0.016),
    "batch": (2, 8, 32),
    "points": (16, 64, 256),
    "steps": (50, 200, 600),
}

_SLIDERS = "block", "radius", "depth", "width"
_DECIDING = "task", "data", "start", "block", "layers", "points", "batch"  # what can be varied

Linker = Callable[[Mapping[str, Any]], dict[str, str]]
"""Gives the link of those of the lab's values that make a run."""

faults: dict[Path, str] = {}
"""Why each sweep that this process ran has stopped by itself."""
files: dict[Path, str] = {}
"""The name of the file that each has learnt from, which is not for the disk."""


class Axis(NamedTuple):
    name: str
    values: Sequence[Any]


@cached(LRUCache(64), lambda state: tuple(state.values(_DECIDING).values()), threading.Lock())
def offered(state: TrainSettings) -> list[str]:
    """Return what can be varied to some effect, and without changing what the score means."""
    names = [WITHOUT] if state.takes_layers else []
    for name, values in _USUAL.items():
        plans = set()
        for value in values:
            with suppress(InputError):  # it is past the limits for this stack
                plans.add(_changed(state, {name: value}).plan())
        if len(plans) > 1:
            names.append(name)
    return [name for name in names if name not in scoring_settings(state.task)]


def varied(state: TrainSettings) -> tuple[str, str]:
    """Return the two settings that a sweep would vary, of which the second may be "none"."""
    names = offered(state) or ["steps"]
    first = state.vary if state.vary in names else names[0]
    return first, state.versus if state.versus in names and state.versus != first else "none"


def usual_values(state: TrainSettings, name: str) -> str:
    """Return the values that are tried unless the visitor lists her own."""
    if name != WITHOUT:
        values = _USUAL.get(name, ())
        return ", ".join(
            str(v) for v in values if v != "local" or "local" in blocks_for(state.task, False)
        )
    words = []
    with suppress(InputError):
        kinds = [block.kind for block in stack.read(state.stack)]
        for kind in dict.fromkeys(kinds):
            numbers = range(1, kinds.count(kind) + 1) if kinds.count(kind) > 1 else ()
            for word in [*(f"{kind} {k}" for k in numbers), kind]:
                with suppress(InputError):  # as where integrate is left out
                    _without(state.stack, word)
                    words.append(word)
    distinct = {_without(state.stack, word): word for word in reversed(words)}
    return ", ".join([NOTHING, *(w for w in words if w in distinct.values())][:MOST_VALUES])


def axes(state: TrainSettings, fields: Mapping[str, param.Parameter]) -> list[Axis]:
    """Return the settings to vary, each with its values, or refuse them."""
    found = []
    chosen_axes = (state.vary, state.vary_over), (state.versus, state.versus_over)
    for name, (chosen, text) in zip(varied(state), chosen_axes, strict=True):
        if name == "none":
            continue
        text = text if name == chosen and text.strip() else usual_values(state, name)
        words = [word.strip().lower() for word in text.split(",") if word.strip()]
        values = [*dict.fromkeys(_value(name, word, fields) for word in words)]
        if not 0 < len(values) <= MOST_VALUES:
            raise InputError(f"List up to {MOST_VALUES} values of each setting, with commas.")
        found.append(Axis(name, values if isinstance(values[0], str) else sorted(values)))
    if (count := state.seeds * math.prod(len(axis.values) for axis in found)) > MOST_RUNS:
        raise InputError(f"That is {count} runs. The lab takes {MOST_RUNS}, and sdnlab sweep more.")
    return found


def changes_network(state: TrainSettings, varying: list[Axis]) -> bool:
    """Return whether a stack takes the sliders' place, since only its blocks can be left out."""
    return WITHOUT in dict(varying) and not state.has_stack


def start(
    state: TrainSettings, varying: list[Axis], store: Store, link_of: Linker, entry: Path | None
) -> Path:
    """Start a sweep, or go on with the one in `entry`, and return its folder once it runs."""
    if any(map(is_in_use, store.entries("sweep"))):
        raise InputError("One sweep of yours is running. Stop it first.")
    data, cells = data_of(state), _cells(state, varying)
    first = setup.start_of(state, data)
    start_key = models.StoredModel(first).key if first is not None else ""
    if entry and read_entry(entry).get("start") != start_key:
        raise InputError("This sweep began from another model. Drop that model’s file to go on.")
    plans = {name: cell.plan() for name, (_, cell) in cells.items()}
    notes = {
        name: setup.notes_of(cell, data, link_of(vars(cell))) for name, (_, cell) in cells.items()
    }
    if not entry:
        store.release()
    entry = entry or new_entry(store, "sweep")
    with jobs.SEEDED, collected():
        sweep = Sweep(plans, data, entry, first, notes, state.lacks_consent, "cpu")
    each = max(
        bytes_for(None if sweep.scores_only else plan.meta_model(data, first), notes[name])
        for name, plan in plans.items()
        if plan.seed == state.seed
    )
    about = {"runs": len(plans), "each": each, "link": link_of(vars(state)), "start": start_key}
    about |= {"axes": varying, "seeds": state.seeds, "consent": state.consent}
    about["network"] = _network(state, varying)
    store.reserve(entry, about | {"places": {name: place for name, (place, _) in cells.items()}})
    faults.pop(entry, None)
    if state.data == "file":
        files[entry] = state.file.name
    thread = threading.Thread(target=_drive, args=(sweep,), name="sdnlab sweep", daemon=True)
    thread.start()
    while thread.is_alive() and (is_stopped(entry) or not is_in_use(entry)):
        time.sleep(0.02)
    return entry


def _network(state: TrainSettings, varying: list[Axis]) -> str:
    """Name the network that a sweep varies."""
    if state.start != "fresh":
        return "from the shipped model" if state.start == "shipped" else "from my model"
    swept, plan = dict(varying), state.plan()
    if state.has_stack or WITHOUT in swept:
        return f"the stack {stack.as_text(stack.parse(state.stack))}"
    names = [name for name in _SLIDERS if name not in swept and getattr(plan, name)]
    kind = "a committee" if plan.recipe == "committee" else "the sliders’ network"
    return f"{kind} {name_by(asked(plan), names)}".strip()


def _cells(
    state: TrainSettings, varying: list[Axis]
) -> dict[str, tuple[tuple[int, ...], TrainSettings]]:
    """Return each run's place in the grid and its settings, by the name of its folder."""
    cells = {}
    for seed, *place in product(range(state.seeds), *(range(len(a.values)) for a in varying)):
        changes = {axis.name: axis.values[k] for axis, k in zip(varying, place, strict=True)}
        changes["seed"] = (state.seed + seed) % 1_000_000
        cells[folder_name(changes)] = tuple(place), _changed(state, changes)
    return cells


def _changed(state: TrainSettings, changes: Mapping[str, Any]) -> TrainSettings:
    new = state.replace(**changes)
    return new.replace(layers=_without(new.stack, changes[WITHOUT])) if WITHOUT in changes else new


def _without(text: str, word: str) -> str:
    """Return a stack without one block, such as "local 2", or without all of a kind."""
    blocks, (kind, _, number) = stack.read(text), word.partition(" ")
    places = [k for k, block in enumerate(blocks) if block.kind == kind]
    gone = [k for n, k in enumerate(places, 1) if number in ("", str(n))]
    if not gone and word != NOTHING:
        raise InputError(f"There is no block “{links.shorten(word)}” in {text}.")
    return stack.as_text(
        stack.parse(stack.as_text(b for k, b in enumerate(blocks) if k not in gone))
    )


def _value(name: str, word: str, fields: Mapping[str, param.Parameter]) -> Any:
    if name == WITHOUT:
        return word
    values, notices = links.decode({name: fields[name]}, {name: word})
    if notices:
        raise InputError(
            f"{TITLES[name]} cannot be “{links.shorten(word)}”:{notices[0].rpartition(':')[2]}"
        )
    return values[name]


@cache
def _pool() -> tuple[Executor, int]:
    """Return the workers that all sweeps share. They give way to the server, and end when idle."""
    return worker_pool(workers := usual_workers(), polite=True), workers


def _drive(sweep: Sweep) -> None:
    try:
        pool, workers = _pool()
        with collected():
            for _ in sweep.run(resume=True, workers=workers, pool=pool):
                pass
    except (KeyboardInterrupt, ShutdownExecutorError):  # it was stopped, or the server is ending
        pass
    except Exception as error:
        if isinstance(error, WorkerKilled):
            _pool.cache_clear()
        faults[sweep.folder] = explained(error).replace(f"{sweep.folder}{os.sep}", "the run ")
