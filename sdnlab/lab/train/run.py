"""One visitor's training as the lab shows it: the job, its curves, and the latest model.

A job is found by a key that only its visitor's tab holds, and that is never part of a link.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from typing import Any

from sdnlab.devices import CPU
from sdnlab.lab.components.charts import Curves
from sdnlab.lab.components.readings import count, figure
from sdnlab.lab.concurrency.threads import has_loop, spawn
from sdnlab.lab.inputs.models import StoredModel
from sdnlab.lab.train import jobs
from sdnlab.lab.train.pictures import Picture

_POLL = 0.35
_EARLIER = 6

Rows = list[dict[str, float]]


class Run:
    def __init__(self, changed: Callable[[], None], watched: Callable[[], bool]):
        self._changed, self._watched = changed, watched
        self.job: jobs.Job | None = None
        self.earlier: list[tuple[str, Rows]] = []
        self.runs: list[jobs.Job] = []
        """The last few jobs, so that a new one destroys no model."""
        self.adopted = False
        """A model that was given stands in for the job's, until that has a newer one."""
        self._latest: StoredModel | None = None
        self._picture = Picture()
        self._published: StoredModel | None = None
        self._polling = False

    @property
    def latest(self) -> StoredModel | None:
        """The latest model, which stays until another exists."""
        if self.job and self.job.latest is not self._published and self.job.picture:
            self._latest = self._published = self.job.latest
            self._picture, self.adopted = self.job.picture, False
        return self._latest

    @property
    def picture(self) -> Picture:
        return self._picture if self.latest else Picture()

    @property
    def is_live(self) -> bool:
        return self.job is not None and self.job.phase in ("waiting", "training")

    @property
    def is_open(self) -> bool:
        return self.job is not None and not self.job.ended

    def adopt(self, model: StoredModel) -> None:
        self._published = self.job.latest if self.job else None
        self._latest, self._picture, self.adopted = model, Picture(), True

    def begin(self, job: jobs.Job, *, paused: bool) -> None:
        """Submit a job in place of the last. With `paused`, it stops after one step."""
        job.until = 1 if paused else math.inf
        jobs.submit(job)
        if self.latest and self.runs:
            old = self.runs[-1]
            self.earlier = [*self.earlier, (old.plan.task, old.rows)][-_EARLIER:]
        for old in self.runs:
            old.end("stopped")
        self.runs = [*[old for old in self.runs if old.latest][-_EARLIER:], job]
        self._published = None
        self.follow(job)

    def choices(self) -> dict[str, str]:
        """Return the key of each run with a model, by its name in a menu."""
        return {
            f"Run {k}: {count(job.step, 'step')}" if job.ended else f"Run {k}": job.key
            for k, job in enumerate(self.runs, 1)
            if job.latest or job is self.job
        }

    def go_back(self, key: str) -> None:
        """Show that run, with its model. The one on show is paused meanwhile."""
        job = next(job for job in self.runs if job.key == key)
        if self.job and job is not self.job:
            jobs.pause(self.job)
        self._published, self.adopted = None, False
        self.follow(job)

    def follow(self, job: jobs.Job) -> None:
        self.job = job
        if has_loop() and not self._polling:
            self._polling = True
            spawn(self._poll())

    async def _poll(self) -> None:
        """Report each change of the job, and tell even a paused one that its page is there."""
        try:
            seen, unwatched = None, 0
            while (job := self.job) and unwatched * _POLL < jobs.ABANDONED_SECONDS:
                unwatched = 0 if self._watched() and jobs.find(job.key) else unwatched + 1
                now = job, job.phase, job.step, len(job.rows), jobs.ahead_of(job)
                if now != seen:
                    seen = now
                    self._changed()
                elif job.ended:
                    return
                await asyncio.sleep(_POLL)
        finally:
            self._polling = False

    def headline(self) -> str:
        if not (job := self.job):
            return "Ready: press Start"
        done, ahead = f"{job.step:,} of {job.plan.steps:,} steps", jobs.ahead_of(job)
        return {
            "waiting": f"Waiting: {ahead} {'runs are' if ahead > 1 else 'run is'} ahead"
            if ahead
            else "Starting…",
            "training": f"Training: {done}" if job.step else "Preparing the data…",
            "paused": f"Paused at {done}" + (f". {job.note}" if job.note else ""),
            "done": f"Done. {job.note}",
            "stopped": f"Stopped at {done}. {job.note}",
            "failed": job.note,
        }[job.phase]

    def pace(self) -> str:
        if not ((job := self.job) and job.pace):
            return ""
        device = "CPU" if job.device == CPU else "GPU"
        left = math.ceil(((job.plan.steps or 0) - job.step) * job.pace * 1.2)
        speed = f"{figure(1 / job.pace, 2)} steps a second on the {device}"
        return f"{speed} · {left} s left" if job.phase == "training" else speed

    def others(self, task: str) -> Rows:
        """Return the earlier runs of that task, with an empty row between two."""
        return [row for kind, rows in self.earlier if kind == task for row in [*rows, {}]]

    def curves(self, task: str, column: str, steps: int, y: list[float]) -> Curves:
        def curve(rows: Rows, name: str) -> tuple[list[float], list[float]]:
            return [row.get("step", math.nan) for row in rows], [
                row.get(name, math.nan) for row in rows
            ]

        rows = self.job.rows if self.job else []
        lines = {"earlier": curve(self.others(task), column), "now": curve(rows, column)}
        return Curves(
            {**lines, "held": curve(rows, "validation_loss") if column == "loss" else ([], [])},
            (0, steps),
            y,
        )

    def remembered(self) -> dict[str, Any]:
        keys = {"job": self.job and self.job.key, "runs": [job.key for job in self.runs]}
        return {**keys, "earlier": self.earlier, "adopted": self.adopted}

    def recall(self, job: str | None, earlier: list, adopted: bool, runs: Sequence = ()) -> bool:
        """Find the tab's runs again. Return False if the server no longer has its job."""
        self.earlier = [
            (str(task), [{str(k): float(v) for k, v in row.items()} for row in rows])
            for task, rows in earlier[-_EARLIER:]
        ]
        keys = dict.fromkeys(map(str, [*runs[-_EARLIER - 1 :], job]))
        self.runs = [run for key in keys if (run := jobs.find(key))]
        if found := jobs.find(str(job)):
            self.follow(found)
            if adopted and self._latest:
                self._published = found.latest
        return bool(found) or not job
