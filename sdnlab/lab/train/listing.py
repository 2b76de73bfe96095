"""A visitor's runs as the table lists them, each named by how it differs from the others."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sdnlab.lab.components.figures import Line, LineChart
from sdnlab.lab.train.data import DATA_TITLES
from sdnlab.lab.train.jobs import Job, score_text
from sdnlab.lab.train.results import Results
from sdnlab.lab.train.store import Store, Usage, began, entry_of
from sdnlab.training.comparison import Summary, as_word, differing, name_by, ranked
from sdnlab.training.run import Log, is_in_use
from sdnlab.training.tasks import TASKS

COLOURS = ("accent", "warm", "green", "pink", "text")
"""The first chosen runs have these, and any others are grey."""

_SHORT_NAME = 3  # settings. Where more differ, a name leaves out what most runs share
_MOST_LINES = 24


@dataclass(frozen=True)
class Listing:
    """Runs and their rows are under their ids."""

    runs: Mapping[str, Summary] = field(default_factory=dict)
    rows: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    sweep: Results | None = None


def id_of(folder: Path) -> str:
    entry = entry_of(folder)
    return folder.name if entry == folder else f"{entry.name}/{folder.name}"


def listing(store: Store | None, held: Sequence[Job], sweep: Path | None) -> Listing:
    """Return the kept runs and the `held` jobs', with the results of one sweep.

    That is the running one, or else the one that was asked for, or else the newest.
    """
    sweeps = store.entries("sweep") if store else []
    running = next(filter(is_in_use, sweeps), None)  # first, or its last runs could be missed
    runs = {id_of(run.folder): run for run in (store.runs() if store else ())}
    phases = {}
    for job in held:
        if job.record and (run := job.record.summary):
            is_unkept = not job.record.store or job.record.problem
            if is_unkept:
                runs[id_of(run.folder)] = run
            phases[id_of(run.folder)] = "not kept" if is_unkept else "" if job.ended else job.phase
    ranks = {run.folder: k for k, run in enumerate(ranked(runs.values()))}
    rows = {
        id: _row(run, name, ranks[run.folder], phases.get(id, ""))
        for (id, run), name in zip(runs.items(), names([*runs.values()]), strict=True)
    }
    if not store:
        return Listing(runs, rows)
    sweep = running or (sweep if sweep in sweeps else next(iter(sweeps), None))
    results = Results.read(sweep, runs.values(), bool(running)) if sweep else None
    return Listing(runs, rows, store.usage(), results)


def names(runs: Sequence[Summary]) -> list[str]:
    """Name each run by how it differs from those with the same task and data."""
    alike = defaultdict(list)
    for run in runs:
        alike[_problem(run)].append(run.settings)
    varied = {problem: differing(settings) for problem, settings in alike.items()}
    counts = {
        problem: Counter(
            (name, as_word(each.get(name))) for each in alike[problem] for name in names
        )
        for problem, names in varied.items()
    }

    def name(run: Summary) -> str:
        problem, settings = _problem(run), run.settings
        own = [key for key in varied[problem] if key in settings]
        if len(own) > _SHORT_NAME:
            most = len(alike[problem]) / 2
            own = [k for k in own if counts[problem][k, as_word(settings[k])] <= most] or own
        return name_by(settings, own) or problem

    return [*map(name, runs)]


def compared(runs: Sequence[Summary], column: str) -> LineChart:
    """Return one chart of these runs' curves: their score, or the column "loss".

    Only runs of the first one's task are drawn, since another's score is another quantity.
    """
    if not runs:
        return LineChart("", ())
    metric, task = runs[0].metric, runs[0].settings["task"]
    is_loss, has_problems = column == "loss", len({*map(_problem, runs)}) > 1
    lines = []
    for k, (run, name) in enumerate(zip(runs[:_MOST_LINES], names(runs), strict=False)):
        if run.settings["task"] == task:
            name += f" ({_problem(run)})" if has_problems and name != _problem(run) else ""
            ink = COLOURS[k] if k < len(COLOURS) else "neutral"
            lines.append(Line(name, *curve(run.log, "loss" if is_loss else metric.column), ink))
    title = "Training loss" if is_loss else metric.label
    return LineChart(title, lines, "step", is_fraction=metric.is_fraction and not is_loss)


def curve(log: Log, column: str) -> tuple[list[float], list[float]]:
    """Return the steps at which a column was logged, and its values."""
    rows = [row for row in log if column in row]
    return [row["step"] for row in rows], [row[column] for row in rows]


def _problem(run: Summary) -> str:
    data = DATA_TITLES.get(name := run.settings.get("data", ""), name)
    return f"{TASKS[run.settings['task']].lab.title}, {data}"


def _row(run: Summary, name: str, rank: int, phase: str) -> dict[str, Any]:
    entry, steps = entry_of(run.folder), run.settings["steps"]
    state = "failed" if run.error else "" if run.is_finished else "unfinished"
    about = [_problem(run) if name != _problem(run) else "", "sweep" if entry != run.folder else ""]
    return {
        "name": name,
        "about": " · ".join(filter(None, [*about, phase or state])),
        "score": "" if run.score is None else score_text(run.metric, run.score),
        "rank": rank,
        "step": run.step,
        "steps": f"{steps:,}" if run.step == steps else f"{run.step:,} of {steps:,}",
        "began": began(entry),
    }
