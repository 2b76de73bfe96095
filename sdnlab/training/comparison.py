"""Comparing runs: what each folder says, how the runs differ, and their ranks.

Only validation scores are read, so that a test split never chooses a model.
"""

import csv
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sdnlab.errors import InputError
from sdnlab.models import load
from sdnlab.training.run import CONFIG, FORMAT, METRICS, MODEL, Log, read_config, read_report
from sdnlab.training.spec import VALIDATION_W2, LabScore
from sdnlab.training.task import Scores
from sdnlab.training.tasks import TASKS, spec_for

DEFAULT = "default"
"""The word for a setting that is left to the recipe."""


@dataclass(frozen=True)
class Summary:
    """What a run's folder says of it, short of its weights."""

    folder: Path
    settings: dict[str, Any]
    """The task, the names of the data and of a first model, and the known fields of its plan."""
    log: Log
    scores: dict[str, float]
    """The last validation scores."""
    is_finished: bool
    error: str
    validation: str
    """A digest of the data that scored it."""
    notes: dict[str, Any]

    @property
    def step(self) -> int:
        return int(self.log[-1]["step"]) if self.log else 0

    @property
    def metric(self) -> LabScore:
        """The score by which its task ranks runs."""
        return TASKS[self.settings["task"]].lab.score

    @property
    def score(self) -> float | None:
        """The score that ranks it. A run that is not finished has none."""
        return self.scores.get(self.metric.column) if self.is_finished else None

    @property
    def benchmark(self) -> Hashable:
        """A key that runs share if their scores can be compared."""
        task = self.settings["task"]
        return task, self.validation, *map(self.settings.get, scoring_settings(task))


class Group(NamedTuple):
    """Runs that differ only in their seed."""

    settings: dict[str, Any]
    runs: list[Summary]

    @property
    def scores(self) -> list[float]:
        """A score for each seed that has one. A run that was made twice counts once."""
        return [*{r.settings["seed"]: r.score for r in self.runs if r.score is not None}.values()]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    @property
    def spread(self) -> float | None:
        """The standard deviation over the seeds, if at least two have a score."""
        return statistics.stdev(self.scores) if len(self.scores) > 1 else None


def scoring_settings(task: str) -> tuple[str, ...]:
    """Return the settings that change what a task's validation score measures."""
    units = ("scaling", "arcsinh") if TASKS[task].lab.score == VALIDATION_W2 else ()
    return "folds", "horizon", *units, *(["points"] if task == "flock" else [])


def is_higher_better(metric: LabScore) -> bool:
    return metric.column == "validation_accuracy"


def read_run(folder: Path) -> Summary:
    """Return the summary of the run in a folder, which may be in training."""
    config = read_config(folder)
    try:
        if config["format"] > FORMAT:
            raise InputError(f"{folder} is from a later release of sdnlab")
        return summarise(folder, config, _read_log(folder), read_report(folder))
    except InputError:
        raise
    except (LookupError, OSError, TypeError, ValueError, csv.Error):
        raise InputError(f"{folder} is damaged, or holds no run") from None


def summarise(folder: Path, config: Mapping[str, Any], log: Log, report: Scores) -> Summary:
    """Return the summary of a run with these contents."""
    identity, notes = config["settings"], dict(config.get("notes", {}))
    plan = config.get("plan") or _plan_of_model(folder, identity)
    usual = {name: identity[name] for name in ("learning_rate", "batch", "steps", "seed")}
    named = {name: str(notes[name]) for name in ("data", "start") if name in notes}
    scores = {k: v for row in log for k, v in row.items() if k.startswith("validation_")}
    is_done = bool(log) and log[-1]["step"] >= identity["steps"]
    metric = TASKS[plan["task"]].lab.score
    if is_done and report.get("split") in ("validation", "folds"):  # it is of all held-out clouds
        scores[metric.column] = float(report[metric.in_report])
    return Summary(
        folder,
        {"task": plan["task"], **named, **plan, **usual},
        log,
        scores,
        is_done and config.get("finished", "plan" not in config),
        str(config.get("error", "")),
        str(config.get("validation", identity["data"])),
        notes,
    )


def run_folders(folder: Path) -> list[Path]:
    """Return the folder if it holds a run, and else the runs up to three levels down."""
    if "settings" in read_config(folder):
        return [folder]
    found = [path.parent for depth in (1, 2, 3) for path in folder.glob("*/" * depth + CONFIG)]
    return sorted(path for path in found if path.name != "replacement")


def ranked(runs: Iterable[Summary]) -> list[Summary]:
    """Return the runs with the best first, among each set that can be compared."""
    return [group.runs[0] for group in _ranked([Group(run.settings, [run]) for run in runs])]


def over_seeds(runs: Iterable[Summary]) -> list[Group]:
    """Return the runs in groups that differ only in their seed, ranked by the mean score."""
    groups: dict[Hashable, Group] = {}
    for run in runs:
        settings = {name: value for name, value in run.settings.items() if name != "seed"}
        key = run.benchmark, json.dumps(settings, sort_keys=True)
        groups.setdefault(key, Group(settings, [])).runs.append(run)
    return _ranked(groups.values())


def differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return the names of the settings in which these differ, with the seed last."""
    names = sorted({name: 0 for each in settings for name in each}, key=lambda name: name == "seed")
    return [n for n in names if any(each.get(n) != settings[0].get(n) for each in settings)]


def name_by(settings: Mapping[str, Any], names: Iterable[str], joint: str = " ") -> str:
    """Return those settings as words, such as `width=16 learning-rate=0.01`."""
    return joint.join(f"{name.replace('_', '-')}={as_word(settings.get(name))}" for name in names)


def as_word(value: object) -> str:
    """Return a setting's value as a command's flag takes it."""
    if isinstance(value, list | tuple):
        words = (each if isinstance(each, str) else ":".join(map(str, each)) for each in value)
        return ",".join(words) or DEFAULT
    if isinstance(value, bool):
        return str(value).lower()
    return DEFAULT if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)


def _ranked(groups: Iterable[Group]) -> list[Group]:
    """Sort by the score, and then by the validation loss, since accuracies often tie.

    Settings with which a seed failed come after the others, since their mean leaves it out.
    """

    def place(group: Group) -> tuple[float, ...]:
        if (mean := group.mean) is None:
            return (math.inf,)
        losses = [r.scores.get("validation_loss", 0) for r in group.runs if r.score is not None]
        error = -mean if is_higher_better(group.runs[0].metric) else mean
        return any(run.error for run in group.runs), round(error, 12), statistics.fmean(losses)

    comparable = defaultdict(list)
    for group in groups:
        comparable[group.runs[0].benchmark].append(group)
    return [group for alike in comparable.values() for group in sorted(alike, key=place)]


def _read_log(folder: Path) -> Log:
    with suppress(FileNotFoundError), (folder / METRICS).open(encoding="utf-8") as file:
        return [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]
    return []


def _plan_of_model(folder: Path, identity: dict[str, Any]) -> dict[str, Any]:
    """Return what can be told of a run that no plan made, or whose release stored none."""
    if not (folder / MODEL).exists():
        raise InputError(f"{folder} has no checkpoint yet")
    spec = spec_for(load(folder / MODEL))
    plan: dict[str, Any] = {"task": next(name for name in TASKS if TASKS[name] is spec)}
    if widths := identity.get("architecture", identity).get("widths"):
        plan |= {"depth": len(widths), "width": widths[-1]}
    return plan | {name: identity[name] for name in ("folds", "horizon") if identity.get(name)}
