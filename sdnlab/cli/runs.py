"""The `sdnlab runs` command."""

import argparse
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from sdnlab.cli.printing import as_json, report_error
from sdnlab.errors import InputError
from sdnlab.state import state_folder
from sdnlab.training.comparison import (
    Group,
    Summary,
    as_word,
    differing,
    over_seeds,
    ranked,
    read_run,
    run_folders,
)
from sdnlab.training.formatting import format_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="*", type=Path, metavar="FOLDER", help="default: the Train lab's runs"
    )


def run(args: argparse.Namespace) -> int:
    found, status = [], 0
    for folder in args.folders or [state_folder("runs")]:
        if not (places := run_folders(folder)):
            raise InputError(f"there is no run in {folder}")
        for place in places:
            try:
                found.append(read_run(place))
            except InputError as error:
                report_error(str(place), error, args)
                status = 1
    show([*{each.folder.resolve(): each for each in found}.values()], args)
    return status


def show(runs: Sequence[Summary], args: argparse.Namespace) -> None:
    """Print the best first: as JSON for each run, or as a table with a row for each setting."""
    groups = over_seeds(runs)
    if not args.json:
        tables = groupby(groups, lambda group: group.runs[0].benchmark)
        print("\n\n".join(_table(list(alike)) for _, alike in tables))
        return
    seeds = {
        each.folder: {"count": len(group.scores), "mean": group.mean, "spread": group.spread}
        for group in groups
        for each in group.runs
    }
    for each in ranked(runs):
        line = {"run": str(each.folder), "settings": each.settings, "finished": each.is_finished}
        line |= {name: row[name] for row in each.log[-1:] for name in ("seconds", "loss")}
        line |= {"step": each.step, **each.scores}
        failure = {"error": each.error} if each.error else {}
        print(as_json(line | {"seeds": seeds[each.folder]} | failure))


def outcome(run: Summary) -> str:
    """Return a run's score in words, or why it has none."""
    if run.score is not None:
        return f"{run.metric.label.lower()} {_figure(run, run.score)}"
    if run.is_finished:
        return "no validation score"
    return run.error or f"at step {run.step:,} of {run.settings['steps']:,}"


def _table(groups: list[Group]) -> str:
    first, names = groups[0].runs[0], differing([group.settings for group in groups])
    rows = [[*(name.replace("_", "-") for name in names), first.metric.label, "Seeds", "Best run"]]
    for group in groups:
        best, done = ranked(group.runs)[0], len(group.scores)
        score = " ± ".join(_figure(first, x) for x in (group.mean, group.spread) if x is not None)
        begun = len({each.settings["seed"] for each in group.runs})
        seeds = str(done) if done == begun else f"{done} of {begun}"
        settings = [as_word(group.settings.get(name)) for name in names]
        rows.append(
            [
                *settings,
                score or ("failed" if best.error else outcome(best)),
                seeds,
                str(best.folder),
            ]
        )
    title = " on ".join(first.settings[name] for name in ("task", "data") if name in first.settings)
    spread = ": the mean ± the standard deviation over the seeds"
    has_spread = any(group.spread is not None for group in groups)
    return f"{title}{spread if has_spread else ''}\n{format_table(rows)}"


def _figure(run: Summary, value: float) -> str:
    return f"{value:.1%}" if run.metric.is_fraction else f"{value:.4g}"
