"""Training to the end, with a progress bar and a run's folder."""

import math
import multiprocessing
import signal
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

from sdnlab.errors import InputError, enough_memory, warn
from sdnlab.models.fitted import Fitted
from sdnlab.training.migration import migrate
from sdnlab.training.process_group import ProcessGroup, join_process_group
from sdnlab.training.run import Checkpoint, Log, Run, ScoresOnly, locked, metadata_of
from sdnlab.training.supervised import Folds, SupervisedTask
from sdnlab.training.task import Task
from sdnlab.training.trainer import Trainer

SAVE_SECONDS = 20


@enough_memory()
def train(
    task: Task,
    run: str | Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    owner: str | None = None,
    notes: Mapping[str, object] | None = None,
    scores_only: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
) -> dict[str, Any]:
    """Train, alone or under `torchrun`, and return the last row of the metrics.

    Ctrl-C saves, and then raises `KeyboardInterrupt`. Divergence, and a lack of memory or disk,
    raise an `InputError` and leave the last good checkpoint. A run that `overwrite` is to replace
    stays until the new one is finished. An `owner` is noted in it, for `may_replace`. The model
    ends on the device on which it began.

    Args:
        notes: go into the run's config. `notes["data"]` names the data in a table of runs.
        scores_only: whether to write only the settings and the scores, and nothing of the data.
        should_stop: is asked after each step, and acts as Ctrl-C does.
    """
    if resume:
        migrate(task, Path(run))
    folder = (ScoresOnly if scores_only else Run)(Path(run), task.identity())
    first_device = next(task.model.parameters()).device
    with join_process_group(device, task) as processes, ExitStack() as held:
        trainer = held.enter_context(closing(Trainer(task, processes)))
        metadata = metadata_of(task, notes)
        metadata |= {"device": str(processes.device), "processes": processes.size}
        metadata |= {"owner": owner} if owner else {}
        processes.run_on_first(lambda: held.enter_context(locked(folder.folder)))
        stored = processes.run_on_first(lambda: folder.open(resume, overwrite, **metadata))
        log = stored.log if stored else []
        if stored:
            restore(trainer, stored)
        try:
            with enough_memory():
                if isinstance(task, SupervisedTask) and task.folds:
                    _cross_validate(task.folds, folder, processes)
                if trainer.done:  # a file of the finished run may have been lost
                    processes.run_on_first(lambda: folder.save(trainer, log))
                _run_steps(trainer, folder, log, should_stop)
                processes.run_on_first(lambda: folder.finish(task.report(), task.predictions()))
        except InputError as error:
            if not processes.rank:
                folder.fail(error)
            raise InputError(f"{error}{folder.describe_kept()}") from None
    task.model.to(first_device).eval()
    return log[-1]


@enough_memory()
def fit(task: Task, processes: ProcessGroup, label: str | None = None) -> None:
    """Train to the end with no folder, and with a progress bar if it has a `label`."""
    from tqdm import trange

    hidden = True if processes.rank or not label else None
    with closing(Trainer(task, processes)) as trainer:
        for _ in trange(task.schedule.steps, desc=label, unit="step", disable=hidden, leave=False):
            trainer.advance()


def _cross_validate(folds: Folds, run: Run, processes: ProcessGroup) -> None:
    folds.done = processes.run_on_first(run.saved_folds)

    def save() -> None:
        if folds.done:
            processes.run_on_first(lambda: run.save_folds(folds.done))

    try:
        for task in folds.remaining():
            save()
            fit(task, processes, f"fold {len(folds.done) + 1} of {folds.count}")
    except KeyboardInterrupt:
        done = f"{len(folds.done)} of {folds.count} folds are saved"
        raise KeyboardInterrupt(f"{done}: add --resume to go on") from None
    save()


def restore(trainer: Trainer, stored: Checkpoint) -> None:
    """Go on from a checkpoint, with the scaling that its weights were trained with."""
    trainer.restore(stored.tensors, stored.step)
    if stored.scaling and stored.scaling != (fitted := cast(Fitted, trainer.task.model).scaling):
        if not all(map(math.isclose, stored.scaling.scale, fitted.scale)):
            warn("the run keeps the scaling that it began with; a new run would fit another")
        trainer.task.rescale(stored.scaling)


def _run_steps(trainer: Trainer, run: Run, log: Log, should_stop: Callable[[], bool]) -> None:
    from tqdm import tqdm

    processes, schedule = trainer.processes, trainer.task.schedule
    began, saved = time.monotonic() - (log[-1]["seconds"] if log else 0), time.monotonic()
    every = max(1, schedule.steps // schedule.validations)

    def checkpoint(losses: list[float], validate: bool) -> dict[str, float]:
        row = {"step": trainer.step, "seconds": round(time.monotonic() - began, 1)}
        row |= {"learning_rate": schedule.rate(trainer.step - 1), "loss": statistics.fmean(losses)}
        is_finite = all(weight.isfinite().all() for weight in trainer.model.parameters())
        row |= trainer.task.validate() if validate and is_finite else {}
        if not (is_finite and all(map(math.isfinite, row.values()))):
            raise InputError(f"training diverged at step {trainer.step}: lower the learning rate")
        run.save(trainer, [*log, row])
        return row

    is_worker = processes.rank or multiprocessing.parent_process()
    hidden = True if is_worker else None  # None: only where there is no terminal
    bar = tqdm(total=schedule.steps, initial=trainer.step, unit="step", disable=hidden)
    with bar, _deferred_interrupt() as interrupted:
        while not trainer.done:
            trainer.advance()
            bar.update()
            stop, late = processes.any(
                interrupted.is_set() or should_stop(), time.monotonic() - saved > SAVE_SECONDS
            )
            due = trainer.done or trainer.step % every == 0
            if due or late or stop:
                log.append(processes.run_on_first(partial(checkpoint, trainer.pop_losses(), due)))
                saved = time.monotonic()
            if due:
                bar.set_postfix({k: v for k, v in log[-1].items() if "loss" in k or "valid" in k})
            if stop and not trainer.done:
                raise KeyboardInterrupt(f"saved at step {trainer.step}: add --resume to go on")


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C or SIGTERM sets, in place of raising. A second acts as usual."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(*_: object) -> None:
        interrupted.set()
        restore()

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield interrupted
    finally:
        restore()
