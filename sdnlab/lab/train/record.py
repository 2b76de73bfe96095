"""What a job in the lab writes to its visitor's store, and reads from it to go on."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sdnlab.errors import InputError
from sdnlab.io.writing import replace_file
from sdnlab.lab.train.store import Store, bytes_for
from sdnlab.models import Model, save
from sdnlab.training import Plan
from sdnlab.training.comparison import Summary, summarise
from sdnlab.training.loop import restore
from sdnlab.training.run import MODEL, Log, Run, ScoresOnly, asked, metadata_of
from sdnlab.training.task import Scores
from sdnlab.training.trainer import Trainer

SAVE_SECONDS = 5.0

_WRITER = ".writer"  # it names the one job that may write the run, in whichever process


class Record:
    """A job's run folder. A job that cannot write one trains all the same, and `problem` says why.

    Args:
        store: None until a browser has said whose runs these are.
        scores_only: whether the data is an upload, of which nothing may be written.
    """

    def __init__(
        self, store: Store | None, folder: Path, notes: Mapping[str, Any], scores_only: bool = False
    ):
        self.store, self.folder, self.notes, self.scores_only = store, folder, notes, scores_only
        self.problem = ""
        self.summary: Summary | None = None
        """The run as it was when last saved, whether or not the disk took it."""
        self._run: Run | None = None
        self._token, self._saved, self._has_consent = "", 0.0, False

    @property
    def is_whole(self) -> bool:
        """Whether all of the run is on the disk, so that the job need not be kept."""
        return bool(self.store) and not (self.scores_only or self.problem)

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved > SAVE_SECONDS

    @property
    def is_taken(self) -> bool:
        """Whether the run was deleted, or goes on in another job."""
        with suppress(OSError):
            return (self.folder / _WRITER).read_text() != self._token != ""
        return bool(self._token)

    def begin(self, trainer: Trainer) -> None:
        """Make the folder of a new run."""
        run = self._open(trainer)
        each = bytes_for(None if self.scores_only else trainer.model, self.notes)
        with self._writing():
            if self.store:
                self.store.reserve(self.folder, {"runs": 1, "each": each})
                self.claim()
                run.write_config()
        self._summarise([])

    def resume(self, trainer: Trainer) -> Log:
        """Give the trainer the run's last checkpoint, and return the log. Nothing is written."""
        checkpoint = self._open(trainer).read_checkpoint(self.folder)
        restore(trainer, checkpoint)
        return checkpoint.log

    def claim(self) -> None:
        """Become the run's one writer, unless this job has been that before."""
        if self.store and not (self._token or self.problem):
            with self._writing():
                replace_file(self.folder / _WRITER, (token := secrets.token_hex(8)).encode())
                self._token = token

    def save(self, trainer: Trainer, plan: Plan, log: Log) -> None:
        """Write a checkpoint. The plan has the changes of rate that were made meanwhile."""
        assert self._run is not None
        self._run.identity["changes"] = json.loads(json.dumps(plan.rate_from))
        self._run.metadata["plan"], self._saved = asked(plan), time.monotonic()
        with self._writing():
            if self._token:
                self._run.write_config()
                self._run.save(trainer, log)
                if self._has_consent:
                    save(trainer.model, self.folder / MODEL)
        self._summarise(log)

    def finish(self, log: Log, report: Scores, table: dict[str, Any] | None) -> None:
        assert self._run is not None
        with self._writing():
            if self._token:
                self._run.finish(report, table)
        self._summarise(log, report, finished=True)

    def fail(self, error: InputError, log: Log) -> None:
        if self._run:
            if self._token and not self.is_taken:
                self._run.fail(error)
            self._summarise(log, error=str(error))

    def agree(self, consent: bool, model: Model | None) -> None:
        """Write the model beside the scores from now on, since its visitor has agreed; or stop."""
        self._has_consent = consent and self.scores_only
        if self._has_consent and self._token and model is not None and not self.is_taken:
            save(model, self.folder / MODEL)

    def _open(self, trainer: Trainer) -> Run:
        task = trainer.task
        self._run = (ScoresOnly if self.scores_only else Run)(self.folder, task.identity())
        self._run.metadata = metadata_of(task, self.notes) | {
            "device": str(trainer.processes.device)
        }
        return self._run

    def _summarise(self, log: Log, report: Scores | None = None, **outcome: object) -> None:
        assert self._run is not None
        config = {**self._run.metadata, **outcome, "settings": self._run.identity}
        self.summary = summarise(self.folder, config, log, report or {})

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problem, self._token = f"this run is not kept, since {error}", ""
