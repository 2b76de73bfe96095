"""The Train lab's table of a visitor's runs, and the chart of those that she chooses."""

import asyncio
import re
from collections.abc import Awaitable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import param
from panel.viewable import Viewable

from sdnlab.lab.components.figures import LineChart
from sdnlab.lab.components.readings import count
from sdnlab.lab.components.references import Reference, derived, watch
from sdnlab.lab.components.run_table import RunTable
from sdnlab.lab.components.style import colour
from sdnlab.lab.components.widgets import button, card, column, header, row, text
from sdnlab.lab.concurrency.threads import has_loop, in_thread, spawn
from sdnlab.lab.train import jobs, setup, store
from sdnlab.lab.train.listing import COLOURS, Listing, compared, id_of, listing
from sdnlab.training.comparison import Summary

if TYPE_CHECKING:
    from sdnlab.lab.train.lab import TrainLab

_POLL = 1.0  # seconds between two looks at a running sweep
_LOST = "The server no longer has your last run. Press Start to train again."


class RunsView(param.Parameterized):
    listed: Any = param.Parameter(Listing(), instantiate=False, doc="The last `Listing`")
    chosen: Any = param.List(doc="The ids of the runs in the chart")
    column = param.String("score", doc="What the chart shows")
    is_deleting = param.Boolean(doc="The visitor is being asked to confirm")
    revision = param.Integer(0, doc="Rises when the disk may have changed")

    def __init__(self, lab: "TrainLab"):
        super().__init__()
        self._lab, self._run = lab, lab._run
        self.store: store.Store | None = None
        self.sweep: Path | None = None
        """The sweep on show, if it is not the newest and none is running."""
        self._wanted, self._is_adopted = "", False
        self._is_polling, self._opened = False, 0
        self.table = RunTable(self._shown, key=self.identify, choose=self.choose, open=self.open)
        self._listing = lab.compute(
            lambda _, *parts: listing(*parts[:3]),
            more=derived(self._inputs, self.param.revision, lab.param["_progress"]),
            then=self._listed,
        )
        watch(self.table.update, self.param.listed, self.param.chosen, lab.param["_progress"])
        lab.param.watch(self._reopen_with_file, "file")

    @property
    def current(self) -> str:
        """The id of the run on show."""
        job = self._run.job
        return id_of(job.record.folder) if job and job.record else ""

    def chosen_runs(self) -> list[Summary]:
        return [self.listed.runs[id] for id in self.chosen if id in self.listed.runs]

    def identify(self, key: str) -> None:
        """Take the key that the visitor's browser keeps, and look for her runs."""
        if not self.store and re.fullmatch("[0-9a-f]{32}", key):
            self.store = store.Store(key)
        self.refresh()

    def refresh(self) -> None:
        self.revision += 1

    def choose(self, ids: Sequence[str], on: bool) -> None:
        others, known = [id for id in self.chosen if id not in ids], self.listed.runs
        added = [id for id in dict.fromkeys(ids) if on and id in known]
        self.param.update(chosen=others + added, is_deleting=False)

    def compare_with(self, new: jobs.Job) -> None:
        """Choose the run on show, so that a new one on the same data is seen against it."""
        problem = attrgetter("plan.task", "source", "upload")
        if not self._run.job or problem(self._run.job) != problem(new):
            return
        if self.current and self.current not in self.chosen and len(self.chosen) <= len(COLOURS):
            self.chosen = [*self.chosen, self.current][-len(COLOURS) :]

    def open(self, id: str) -> None:
        """Bring back a run's settings, as a step that Undo takes back, and its model."""
        if run := self.listed.runs.get(id):
            values = self._lab.values_of_run(run.notes.get("link", {}))
            self._lab.edit(**values)
            is_sweeping = self.listed.sweep and self.listed.sweep.is_running
            if (entry := store.entry_of(run.folder)) != run.folder and not is_sweeping:
                self.sweep = entry
            self.attempt("start", self._show(run, values))

    def attempt(self, topic: str, work: Awaitable[object]) -> None:
        """Do some work, say why if it fails, and look at the disk again."""

        async def attempt() -> None:
            with self._lab.notices.reporting(topic):
                await work
            self.refresh()

        spawn(attempt(), shown=self._lab.page.is_shown)

    def remembered(self) -> dict[str, Any]:
        return {"current": self._wanted or self.current, "chosen": self.chosen}

    def recall(self, remembered: Mapping[str, Any], *, is_lost: bool, adopted: bool) -> None:
        """Take up the tab's choices. A run that `is_lost` to this process comes from the disk."""
        self.chosen = [*map(str, remembered.get("chosen", ()))][: store.MOST_RUNS]
        self._is_adopted = adopted
        self._wanted = str(remembered.get("current") or "lost") if is_lost else ""
        self.refresh()

    def _inputs(self, revision: int, _: int) -> tuple | None:
        held = tuple(self._run.jobs)
        states = tuple((job.phase, id(job.record and job.record.summary)) for job in held)
        return (self.store, held, self.sweep, revision, states) if self.store or held else None

    def _listed(self, found: Listing) -> None:
        self.listed = found
        if self._wanted and self.store and self._listing.is_current:
            run, self._wanted = found.runs.get(self._wanted), ""
            if not run:
                self._lab.notices.say("start", _LOST)
            elif not self._run.job:
                self._reopen(run, self._is_adopted)
        if found.sweep and found.sweep.is_running and has_loop() and not self._is_polling:
            self._is_polling = True
            spawn(self._poll())

    async def _poll(self) -> None:
        await asyncio.sleep(_POLL)
        self._is_polling = False
        if self.table.on_page:
            self.refresh()

    def _reopen(self, run: Summary, adopted: bool) -> None:
        """Show a run again, and leave the settings as they are, and an `adopted` model too."""
        values = self._lab.values_of_run(run.notes.get("link", {}))
        self.attempt("start", self._show(run, values, adopted))

    def _reopen_with_file(self, _: object) -> None:
        job, run = self._run.job, self.listed.runs.get(self.current)
        if job and run and job.note == setup.NEEDS_FILE:
            self._reopen(run, self._run.adopted)

    async def _show(self, run: Summary, values: Mapping[str, Any], adopted: bool = False) -> None:
        lab, held = self._lab, (job for job in self._run.jobs if job.record)
        job = next((job for job in held if job.record and job.record.folder == run.folder), None)
        self._opened = ticket = self._opened + 1
        while self.store and (not job or (job.ended and job.record and job.record.is_whole)):
            state, before = lab.settings.replace(**values), self._run.job
            job = await in_thread(setup.reopened, state, self.store, run)
            if ticket != self._opened or self._run.job is not before:
                return  # the visitor has gone on to another run meanwhile
            if state.file is lab.file:  # after a reload, it may have arrived meanwhile
                jobs.submit(job)
                break
            job = None
        if job:
            self._run.show(job, adopted=adopted)
            lab.show_run()

    async def _delete(self) -> None:
        folders = {run.folder for run in self.chosen_runs()}
        self.param.update(chosen=[], is_deleting=False)
        for job in self._run.jobs:
            if job.record and job.record.folder in folders:
                self._run.discard(job)
        self._lab.show_run()
        if self.store:
            kept = [folder for folder in folders if folder.is_relative_to(self.store.folder)]
            await in_thread(self.store.delete, kept)

    # The page

    def _shown(self) -> dict[str, object]:
        rows, inks = self.listed.rows, dict(enumerate(map(colour, COLOURS)))
        chosen = {id: inks.get(k) for k, id in enumerate(id for id in self.chosen if id in rows)}
        about = {"order": [*rows], "chosen": chosen, "current": self.current}
        return about | {f"run {id}": each for id, each in rows.items()}

    def _follow(self, function: Any, *more: Reference) -> Reference:
        return derived(lambda *_: function(), self.param.listed, self.param.chosen, *more)

    def _chart(self) -> LineChart:
        return compared(self.chosen_runs(), self.column)

    def _quota(self) -> str:
        runs, size = self.listed.usage
        most = f"{store.MOST_RUNS} runs and {store.MOST_BYTES >> 20} MB"
        if not self.listed.rows:
            return f"The server keeps your runs, up to {most}. Only this browser sees them."
        used = f"You keep {count(runs, 'run')} in {size / 2**20:.1f} MB; the limits are {most}"
        return f"Click a run to bring it back; tick some to compare them. {used}."

    def view(self) -> Viewable:
        lab, ui, asks = self._lab, self._lab.ui, self.param.is_deleting
        has_chosen = self._follow(self.chosen_runs)
        question = self._follow(lambda: f"Delete {count(len(self.chosen_runs()), 'run')} for good?")
        confirming = row(
            "row",
            text(question, "warning grow"),
            button("Yes, delete", lambda: self.attempt("runs", self._delete()), "erase", "accent"),
            button("No", lambda: setattr(self, "is_deleting", False)),
        )
        choices = {"Score": "score", "Loss": "loss"}
        tools = row(
            "row",
            ui.picker(
                "Curves", choices, self.param.column, lambda new: setattr(self, "column", new)
            ),
            button("Delete", lambda: setattr(self, "is_deleting", True), "erase", "right"),
        )
        drawn = self._follow(lambda: self._chart().svg(on_page=True), self.param.column)
        chart = column("figure", text(drawn), lab.page.export.button(self._chart, "runs"))
        more = column("stack", tools, ui.later(asks, confirming), chart)
        runs = header("Your runs"), self.table, text(self._follow(self._quota), "muted note")
        return card("runs", *runs, ui.later(has_chosen, more))
