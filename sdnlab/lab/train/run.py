"""One visitor's training as the lab shows it: the job on show, and the latest model.

A job is found by a key that only its visitor's tab holds, and that is never part of a link.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from typing import Any

from sdnlab.devices import CPU
from sdnlab.lab.components.readings import figure
from sdnlab.lab.concurrency.threads import has_loop, spawn
from sdnlab.lab.inputs.models import StoredModel
from sdnlab.lab.train import jobs
from sdnlab.lab.train.jobs import Job
from sdnlab.lab.train.pictures import WITHOUT_DATA, Picture

_POLL = 0.35
_HELD = 6


class Run:
    def __init__(self, changed: Callable[[], None], watched: Callable[[], bool]):
        self._changed, self._watched = changed, watched
        self.job: Job | None = None
        self.jobs: list[Job] = []
        """The one on show, and the last few of which the disk does not have all."""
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
    def rows(self) -> list[dict[str, float]]:
        return self.job.rows if self.job else []

    @property
    def is_live(self) -> bool:
        return self.job is not None and self.job.phase in ("waiting", "training")

    @property
    def is_open(self) -> bool:
        return self.job is not None and not self.job.ended

    def adopt(self, model: StoredModel) -> None:
        self._published = self.job.latest if self.job else None
        self._latest, self._picture, self.adopted = model, WITHOUT_DATA, True

    def begin(self, job: Job, *, paused: bool) -> None:
        """Submit a job in place of the last. With `paused`, it stops after one step."""
        job.until = 1 if paused else math.inf
        jobs.submit(job)
        for old in self.jobs:
            old.end("stopped")
        self.show(job)

    def show(self, job: Job, *, adopted: bool = False) -> None:
        """Show a job with its model, or if `adopted` with the given one. Any other stops."""
        others = [old for old in self.jobs if old is not job]
        held = [old for old in others if not (old.record and old.record.is_whole)][-_HELD:]
        for old in others:  # a job saves its run as it ends, and leaves its place to other visitors
            (jobs.pause if old in held else jobs.forget)(old)
        self.jobs = [*held, job]
        if adopted and self.adopted:
            self._published = job.latest
        elif job.ended and not job.latest:
            self._latest, self.adopted = None, False
        else:
            self._published, self.adopted = None, False
        self.follow(job)

    def discard(self, job: Job) -> None:
        """Forget a job whose run was deleted, with its model."""
        jobs.forget(job)
        self.jobs = [other for other in self.jobs if other is not job]
        if job is self.job:
            self.job, self._latest = None, self._latest if self.adopted else None

    def follow(self, job: Job) -> None:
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

    def remembered(self) -> dict[str, Any]:
        keys = {"job": self.job and self.job.key, "runs": [job.key for job in self.jobs]}
        return {**keys, "adopted": self.adopted}

    def recall(self, job: str | None, runs: Sequence[str], *, adopted: bool) -> bool:
        """Find the tab's jobs again. Return False if this process does not have the one on show."""
        keys = dict.fromkeys(map(str, [*runs[-_HELD - 1 :], job]))
        self.jobs = [found for key in keys if (found := jobs.find(key))]
        if found := jobs.find(str(job)):
            self.show(found, adopted=adopted)
        return bool(found) or not job
