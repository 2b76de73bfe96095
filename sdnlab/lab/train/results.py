"""What a sweep has found so far: its chart, and which differences are more than luck."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from scipy.special import stdtrit

from sdnlab.io.writing import table_csv
from sdnlab.lab.components.figures import HeatMap, Line, LineChart
from sdnlab.lab.components.readings import count
from sdnlab.lab.links import written
from sdnlab.lab.train.data import DATA_TITLES
from sdnlab.lab.train.jobs import score_text
from sdnlab.lab.train.store import read_entry
from sdnlab.lab.train.sweeps import NOTHING, TITLES, WITHOUT, Axis, faults, files
from sdnlab.training.comparison import Group, Summary, is_higher_better, over_seeds
from sdnlab.training.spec import LabScore
from sdnlab.training.sweep import is_stopped
from sdnlab.training.tasks import TASKS

Place = tuple[int, ...]

_EMPTY = Group({}, [])
_TIE = 1e-9  # means that differ by less are equal but for rounding


@dataclass(frozen=True)
class Results:
    """A sweep as its folder shows it. It is also the chart of its scores."""

    entry: Path
    about: dict[str, Any]
    cells: dict[Place, Group]
    is_running: bool
    is_stopping: bool
    is_averaged: bool = False

    @classmethod
    def read(cls, entry: Path, runs: Iterable[Summary], is_running: bool) -> "Results | None":
        """Return the results of the sweep in that folder, from those runs that are its own."""
        if not (about := read_entry(entry)):
            return None
        cells: dict[Place, Group] = {}
        for run in runs:
            if run.folder.parent == entry and (place := about["places"].get(run.folder.name)):
                cells.setdefault(tuple(place), Group(run.settings, [])).runs.append(run)
        return cls(entry, about, cells, is_running, is_running and is_stopped(entry))

    @property
    def axes(self) -> list[Axis]:
        return [Axis(*axis) for axis in self.about["axes"]]

    @property
    def metric(self) -> LabScore:
        return TASKS[self.about["link"].get("task", "classifier")].lab.score

    @property
    def title(self) -> str:
        return (
            f"{self.metric.label}, averaged over training"
            if self.is_averaged
            else self.metric.label
        )

    @property
    def subject(self) -> dict[str, str]:
        """The names of the data and of the network that were swept."""
        link = self.about["link"]  # it leaves out the data that is usual for its task
        source = link.get("data") or TASKS[link.get("task", "classifier")].lab.settings.get(
            "data", "toy"
        )
        data = (
            files.get(self.entry, "An earlier file")
            if source == "file"
            else DATA_TITLES[str(source)]
        )
        return {"data": data, "network": self.about.get("network", "")}

    @property
    def runs(self) -> list[Summary]:
        return [run for cell in self.cells.values() for run in cell.runs]

    @property
    def done(self) -> int:
        return sum(run.is_finished or bool(run.error) for run in self.runs)

    @property
    def total(self) -> int:
        return len(self.about["places"])

    def averaged(self) -> "Results":
        """Return each run with its mean score over training, which tells how fast it learns."""

        def mean(run: Summary) -> Summary:
            column = self.metric.column
            scores = [row[column] for row in run.log if column in row]
            return replace(run, scores={column: float(np.mean(scores))}) if scores else run

        cells = {p: Group(cell.settings, [*map(mean, cell.runs)]) for p, cell in self.cells.items()}
        return replace(self, cells=cells, is_averaged=True)

    def headline(self) -> str:
        done, failed = (
            f"{self.done} of {count(self.total, 'run')}",
            sum(bool(r.error) for r in self.runs),
        )
        done += f", of which {failed} failed" if failed else ""
        if self.is_running:
            return f"{'Stopping' if self.is_stopping else 'Sweeping'}: {done}"
        if self.done == self.total:
            return f"Done: {done}"
        return f"Stopped at {done}" + (f": {faults[self.entry]}" if self.entry in faults else "")

    def verdict(self) -> str:
        """Name the best settings, and those that are worse by more than the seeds explain."""
        scored = {place: cell for place, cell in self.cells.items() if cell.scores}
        if len(scored) < 2:
            return ""
        if NOTHING in dict(self.axes).get(WITHOUT, ()):
            return self._effects(scored)
        leader = over_seeds(run for cell in scored.values() for run in cell.runs)[0].runs[0]
        best = tuple(self.about["places"][leader.folder.name])
        praise = "Quickest to learn" if self.is_averaged else "Best"
        gaps = {p: abs(np.mean(c.scores) - np.mean(scored[best].scores)) for p, c in scored.items()}
        if len(tied := [place for place in scored if gaps[place] < _TIE]) == len(scored):
            return "All settings score the same."
        so_far = "" if self.done == self.total else " so far"
        words = f"{praise}{so_far}{', in a tie' if tied[1:] else ''}: {self._names(tied)}."
        if not (margin := self._margin()):
            return f"{words} With one seed, that may be luck."
        errors = {
            p: math.sqrt(1 / len(c.scores) + 1 / len(scored[best].scores))
            for p, c in scored.items()
        }
        worse = [p for p in sorted(gaps, key=lambda p: -gaps[p]) if gaps[p] > margin * errors[p]]
        if not worse:
            return "No setting is clearly worse than another, beyond the spread over seeds."
        names = self._names(worse)
        rest = " The other differences may be luck." if len(worse + tied) < len(scored) else ""
        return f"{words} Clearly {'slower' if self.is_averaged else 'worse'}: {names}.{rest}"

    def _effects(self, scored: dict[Place, Group]) -> str:
        """Say what leaving out each block does, against the whole stack with the same settings."""
        k = [axis.name for axis in self.axes].index(WITHOUT)
        nothing, margin = self.axes[k].values.index(NOTHING), self._margin(sides=2)
        sign = 1 if is_higher_better(self.metric) else -1
        changes, kinds = {}, {}
        for place, cell in scored.items():
            whole = scored.get((*place[:k], nothing, *place[k + 1 :]))
            if whole and whole is not cell:
                changes[place] = change = float(np.mean(cell.scores) - np.mean(whole.scores))
                luck = margin * math.sqrt(1 / len(cell.scores) + 1 / len(whole.scores))
                kinds[place] = 0 if abs(change) <= max(luck, _TIE) else sign * np.sign(change)
        if not changes:
            return ""
        worse, better = ("slower", "quicker") if self.is_averaged else ("worse", "better")
        clearly, same = ("clearly ", "may be luck") if margin else ("", "no change")
        parts = []
        for kind, words in (-1, clearly + worse), (1, clearly + better), (0, same):
            places = sorted((p for p in kinds if kinds[p] == kind), key=lambda p: -abs(changes[p]))
            parts += [f"{words.capitalize()}: {self._names(places, changes)}."] if places else []
        so_far = "" if self.done == self.total else ", so far"
        caution = [] if margin else ["With one seed, that may be luck."]
        return " ".join([f"Compared with the whole stack{so_far}.", *parts, *caution])

    def svg(self, *, on_page: bool = False) -> Markup:
        first, *second = self.axes
        is_curve = not second and not isinstance(first.values[0], str)
        chart = self._curve(first) if is_curve else self._map(first, *second)
        note = "; ".join(filter(None, self.subject.values()))
        return replace(chart, note=note).svg(on_page=on_page)

    def csv(self) -> bytes:
        """Return a row for each finished run, with the mean and the spread over its seeds."""
        column = f"average_{self.metric.column}" if self.is_averaged else self.metric.column
        head = [*(axis.name for axis in self.axes), "seed", column, "mean", "spread"]
        head += (subject := self.subject)
        rows = [
            (
                *self._values(place),
                run.settings["seed"],
                run.score,
                cell.mean,
                cell.spread,
                *subject.values(),
            )
            for place, cell in sorted(self.cells.items())
            for run in cell.runs
            if run.score is not None
        ]
        return table_csv({name: np.array([row[k] for row in rows]) for k, name in enumerate(head)})

    def _margin(self, sides: int = 1) -> float:
        """Return the pooled deviation over seeds, times the quantile for comparing with the best.

        It is Hsu's method with Bonferroni's bound: a setting that is in truth as good as the best
        is called worse in at most 5% of sweeps. With two `sides` it is Dunnett's, for a control.
        """
        scores = [cell.scores for cell in self.cells.values() if cell.scores]
        if not (freedom := sum(len(each) - 1 for each in scores)) or len(scores) < 2:
            return 0
        variance = sum(len(each) * np.var(each) for each in scores) / freedom
        quantile = stdtrit(freedom, 1 - 0.05 / sides / (len(scores) - 1))
        return max(float(quantile * variance**0.5), 1e-12)

    def _curve(self, axis: Axis) -> LineChart:
        cells = [self.cells.get((k,), _EMPTY) for k in range(len(axis.values))]
        dots = [(k, score) for k, cell in enumerate(cells) for score in cell.scores]
        means = [math.nan if cell.mean is None else cell.mean for cell in cells]
        spreads = [cell.spread or 0 for cell in cells]
        lines = [
            Line("Each seed", [k + 0.08 for k, _ in dots], [y for _, y in dots], "muted", "dots"),
            Line("Their mean ± standard deviation", range(len(cells)), means, spread=spreads),
        ]
        labels, is_fraction = [*map(written, axis.values)], self.metric.is_fraction
        return LineChart(self.title, lines, TITLES[axis.name], False, False, is_fraction, labels)

    def _map(self, down: Axis, across: Axis | None = None) -> HeatMap:
        """Shade by the mean, over a range so wide that luck alone makes little contrast."""
        sign = 1 if is_higher_better(self.metric) else -1
        means = [sign * cell.mean for cell in self.cells.values() if cell.mean is not None]
        best, worst = max(means, default=0), min(means, default=0)
        reach = max(best - worst, 2 * self._margin()) or 1

        def shown(place: Place) -> tuple[float, str, str]:
            cell = self.cells.get(place, _EMPTY)
            failed = sum(bool(run.error) for run in cell.runs)
            if cell.mean is None:
                return 0, "failed" if failed else "…" if cell.runs and self.is_running else "", ""
            spread = (
                "1 seed" if cell.spread is None else f"± {score_text(self.metric, cell.spread)}"
            )
            second = f"{failed} failed" if failed else spread
            return 1 - (best - sign * cell.mean) / reach, score_text(self.metric, cell.mean), second

        columns: Sequence[Place] = [(j,) for j in range(len(across.values))] if across else [()]
        return HeatMap(
            self.title,
            [*map(written, down.values)],
            [*map(written, across.values)] if across else ["mean ± standard deviation over seeds"],
            [[shown((i, *j)) for j in columns] for i in range(len(down.values))],
            TITLES[down.name],
            f"{TITLES[across.name]}; mean ± deviation over seeds" if across else "",
        )

    def _values(self, place: Place) -> list[Any]:
        return [axis.values[k] for axis, k in zip(self.axes, place, strict=True)]

    def _names(self, places: Sequence[Place], changes: dict[Place, float] | None = None) -> str:
        """Name the first few places, each with any change of its score."""

        def change(place: Place) -> str:
            if not changes or abs(by := changes[place]) < _TIE:
                return ""
            size = score_text(self.metric, abs(by)).replace("%", " points")
            return f" ({'+' if by > 0 else '−'}{size})"

        more = [f"and {len(places) - 4} more"] if places[4:] else []
        return "; ".join([self._name(place) + change(place) for place in places[:4]] + more)

    def _name(self, place: Place) -> str:
        return ", ".join(
            f"{written(value)} left out"
            if axis.name == WITHOUT
            else f"{axis.name} {written(value)}"
            for axis, value in zip(self.axes, self._values(place), strict=True)
        )
