"""Training in the background: one thread for all visitors, who take turns.

The rest of the server only reads what a job publishes, and never touches the model in training.
"""

import copy
import logging
import math
import secrets
import shlex
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

from sdnlab.devices import CPU
from sdnlab.errors import InputError, collected
from sdnlab.lab.components.readings import figure, sentence
from sdnlab.lab.concurrency.priority import give_way
from sdnlab.lab.inputs.models import StoredModel
from sdnlab.lab.train.pictures import Picture, picture, with_data
from sdnlab.lab.train.record import Record
from sdnlab.models import Model
from sdnlab.training import Plan
from sdnlab.training.plan import Data
from sdnlab.training.process_group import ProcessGroup, training_device
from sdnlab.training.run import Log
from sdnlab.training.spec import LabScore
from sdnlab.training.supervised import SupervisedTask
from sdnlab.training.task import Scores
from sdnlab.training.trainer import Trainer

MAX_JOBS = 64
TURN_SECONDS = 8.0
"""A job that has trained this long goes to the back of the queue, if there is one."""
ABANDONED_SECONDS = 90.0
"""A job that no page has shown for this long is paused."""
KEPT_SECONDS = 1800.0
"""And after this long it is forgotten."""

_LOOK_SECONDS, _LOOK_SHARE = 0.7, 0.2  # between two validations; and of the time that they may take

Phase = Literal["waiting", "training", "paused", "done", "stopped", "failed"]

SEEDED = threading.Lock()
"""Whoever seeds torch's one generator holds this, or a run could not be repeated."""

log = logging.getLogger(__name__)


class Job:
    def __init__(self, plan: Plan, data: Data, start: Model | None, source: str, flags: list[str]):
        """`source` is the lab's name for the data, and `flags` give it to the command."""
        self.key, self.plan = secrets.token_urlsafe(16), plan
        self.source, self._flags = source, flags
        self.phase: Phase = "waiting"
        self.note, self.seen = "", time.monotonic()
        self.rows: list[dict[str, float]] = []
        self.latest: StoredModel | None = None
        """A copy of the model, as it was at the last row."""
        self.picture: Picture | None = None
        self.step, self.pace, self.device = 0, 0.0, CPU
        self.upload: tuple[str, Mapping[str, Any]] | None = None
        """The browser's key for the data's file, and the options with which it was read."""
        self.record: Record | None = None
        self.rate = plan.rate_from[-1][1] if plan.rate_from else plan.learning_rate
        self.until = math.inf
        """The step at which to pause."""
        self._inputs: tuple[Data, Model | None] | None = data, start
        self._trainer: Trainer | None = None
        self._next_look = self._seconds = 0.0
        self._warned: tuple[list[str], list[str]] = [], []

    @property
    def warnings(self) -> list[str]:
        """What the library has warned of, such as wild values in the data."""
        unkept = [self.record.problem] if self.record and self.record.problem else []
        return [*dict.fromkeys(unkept + self._warned[0] + self._warned[1])][:3]

    def hear(self, messages: list[str]) -> None:
        """Take the list in which this turn's warnings will arrive."""
        self._warned = self.warnings, messages

    @property
    def ended(self) -> bool:
        return self.phase in ("done", "stopped", "failed")

    @property
    def abandoned(self) -> bool:
        return time.monotonic() - self.seen > ABANDONED_SECONDS

    @property
    def command(self) -> str:
        """The line that repeats the run."""
        return shlex.join(["sdnlab", "train", *self.plan.arguments(), *self._flags, "--out", "run"])

    def end(self, phase: Phase, note: str = "") -> None:
        if not self.ended:
            self.phase, self.note = phase, note
        self._trainer = self._inputs = None

    def work(self, others_wait: Callable[[], bool]) -> None:
        """Train for one turn, in the training thread."""
        if (trainer := self._trainer or self._prepare()) is None:
            return
        if self.record:
            self.record.claim()
        began = time.monotonic()
        while self.phase == "training" and self.step < self.until and not trainer.done:
            self._advance(trainer)
            if (now := time.monotonic()) - began > TURN_SECONDS and others_wait():
                break
            if now > self._next_look and not trainer.done:
                self._publish(trainer)
                if self.record and self.record.is_due:
                    self._save(trainer)
            _expire()
        if trainer.step > (self.rows[-1]["step"] if self.rows else 0):
            self._publish(trainer)
        if self.rows and self._save(trainer) and trainer.done:
            report = trainer.task.report() or {}
            if self.record:
                self.record.finish(self.rows, report, trainer.task.predictions())
            self._finish(report)

    def reopen(self, report: Scores | None) -> None:
        """Take up the record's run: paused at its checkpoint, or done if it has a `report`."""
        assert self.record and self._inputs
        with SEEDED:
            trainer = self._new_trainer(*self._inputs)
        *rows, last = self.record.resume(trainer)
        self.rows, self._seconds = [*rows, trainer.task.validate() | last], last["seconds"]
        self._show(trainer)
        self._trainer, self._inputs, self.step = trainer, None, trainer.step
        self.phase, self.until = "paused", 0
        if report is not None:
            self._finish(report)

    def show_only(self, rows: Log, model: Model | None, note: str) -> None:
        """Show what is kept of a run that cannot go on here."""
        self.rows, self.step = rows, int(rows[-1]["step"]) if rows else 0
        self.picture = Picture(caption="")
        if model is not None:
            self.latest, self.picture = StoredModel(model), picture(None, model)
        self.end("done" if self.step == self.plan.steps else "stopped", note)

    def _save(self, trainer: Trainer) -> bool:
        """Write a checkpoint, and return whether the run is still this job's."""
        if self.record and self.record.is_taken:
            self.end("stopped", "It was deleted, or goes on in another tab.")
            return False
        if self.record:
            self.record.save(trainer, self.plan, self.rows)
        return True

    def _finish(self, report: Scores) -> None:
        """End with the report's score, also on the curve: a validation may draw fewer points."""
        spec, note = self.plan.spec, ""
        score = spec.lab.score
        if (own := report.get(score.in_report)) is not None:
            if report.get("split") == "validation":  # and not a test, as a law of motion's is
                self.rows = [*self.rows[:-1], self.rows[-1] | {score.column: own}]
            if spec.lab.verdict:
                best = score_text(score, spec.best_baseline(report))
                note = spec.lab.verdict.format(own=score_text(score, own), best=best)
        self.end("done", note)

    def _prepare(self) -> Trainer | None:
        if (inputs := self._inputs) is None:
            return None
        with SEEDED:
            trainer = self._new_trainer(*inputs)
        if self.record:
            self.record.begin(trainer)
        self._trainer, self._inputs = None if self.ended else trainer, None
        return self._trainer

    def _new_trainer(self, data: Data, start: Model | None) -> Trainer:
        task = self.plan.make(data, copy.deepcopy(start))
        if isinstance(task, SupervisedTask) and not len(task.validation):
            raise InputError("there are too few clouds to hold any out: sdnlab train needs none")
        self.device = training_device(task)
        return Trainer(task, ProcessGroup(self.device))

    def _advance(self, trainer: Trainer) -> None:
        task, changes = trainer.task, self.plan.rate_from
        if (rate := self.rate) and rate != (changes[-1][1] if changes else self.plan.learning_rate):
            self.plan = replace(self.plan, rate_from=(*changes, (trainer.step, rate)))
            task.schedule = replace(task.schedule, changes=self.plan.rate_from)
        began, used = time.monotonic(), time.thread_time()
        with SEEDED:
            trainer.advance()
        self._seconds += (took := time.monotonic() - began)
        self.step, self.pace = trainer.step, 0.9 * self.pace + 0.1 * took if self.step > 1 else took
        give_way(time.thread_time() - used)

    def _publish(self, trainer: Trainer) -> None:
        began, used, task = time.monotonic(), time.thread_time(), trainer.task
        loss = statistics.fmean(trainer.pop_losses())
        row = {"step": trainer.step, "seconds": round(self._seconds, 1)}
        row |= {"learning_rate": task.schedule.rate(trainer.step - 1), "loss": loss}
        row |= task.validate()
        if not all(map(math.isfinite, row.values())):
            raise InputError(f"training diverged at step {self.step}: lower the learning rate")
        self._show(trainer)
        self.rows = [*self.rows, row]
        now = time.monotonic()
        self._next_look = now + max(_LOOK_SECONDS, (now - began) / _LOOK_SHARE)
        give_way(time.thread_time() - used)

    def _show(self, trainer: Trainer) -> None:
        """Publish a copy of the model and its picture, once the task has validated it."""
        task, is_private = trainer.task, self.source in ("file", "drawn")
        model = copy.deepcopy(task.model).cpu()
        latest = replace(with_data(task, model), is_private=is_private, upload=self.upload)
        self.latest, self.picture = latest, picture(task, model)


def score_text(score: LabScore, value: float) -> str:
    return f"{value:.1%}" if score.is_fraction else figure(value)


_jobs: dict[str, Job] = {}
_queue: deque[Job] = deque()  # its first is being worked on
_changed = threading.Condition()
_worker: threading.Thread | None = None


def submit(job: Job) -> None:
    """Take a job on, and queue it unless it is paused."""
    global _worker
    with _changed:
        _expire()
        if len(_jobs) >= MAX_JOBS:
            if not (spare := [other for other in _jobs.values() if other.ended or other.abandoned]):
                raise InputError("The server has too many runs. Try again when some have ended.")
            forget(min(spare, key=lambda other: (not other.ended, other.seen)))
        _jobs[job.key] = job
        if _worker is None:
            _worker = threading.Thread(target=_work, name="sdnlab training", daemon=True)
            _worker.start()
        if job.phase != "paused":
            proceed(job, job.until)


def find(key: str) -> Job | None:
    if job := _jobs.get(key):
        job.seen = time.monotonic()
    return job


def proceed(job: Job, until: float = math.inf) -> None:
    """Train up to that step, after those who are waiting already."""
    with _changed:
        job.until = until
        if not job.ended and job not in _queue:
            job.phase, job.note = "waiting", ""
            _queue.append(job)
            _changed.notify()


def pause(job: Job) -> None:
    with _changed:
        job.until = 0
        if job.phase == "waiting":
            job.phase = "paused"
            _queue.remove(job)


def ahead_of(job: Job) -> int:
    with _changed:
        return (
            sum(not other.ended for other in list(_queue)[: _queue.index(job)])
            if job in _queue
            else 0
        )


def _work() -> None:
    while True:
        with _changed:
            while not _changed.wait_for(lambda: _queue, ABANDONED_SECONDS):
                _expire()
            if not (job := _queue[0]).ended:
                job.phase = "training"
        _take_turn(job)
        with _changed:
            _queue.popleft()
            if not job.ended:
                job.phase = "paused"
                if job.step < job.until:
                    proceed(job, job.until)
        del job  # or the thread would keep its model while it waits


def _take_turn(job: Job) -> None:
    try:
        with collected() as warnings:
            job.hear(warnings)
            job.work(lambda: len(_queue) > 1)
    except InputError as error:
        if job.record:
            job.record.fail(error, job.rows)
        job.end("failed", sentence(str(error)))
    except Exception:
        log.exception("a training job failed")
        job.end("failed", "Training failed; the server’s log says why.")


def _expire() -> None:
    with _changed:
        for job in list(_jobs.values()):
            if time.monotonic() - job.seen > KEPT_SECONDS:
                forget(job)
            elif job.abandoned and job.phase in ("waiting", "training"):
                job.note = "No page was watching it."
                pause(job)


def forget(job: Job) -> None:
    with _changed:
        job.end("stopped")
        _jobs.pop(job.key, None)
