"""Training to the end, with a progress bar and a run's folder."""

import math
import signal
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from sdnlab.errors import InputError
from sdnlab.training.run import Log, Run
from sdnlab.training.task import Task
from sdnlab.training.team import assemble
from sdnlab.training.trainer import Trainer

SAVE_SECONDS = 20


def train(
    task: Task,
    run: str | Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    """Train, alone or under `torchrun`, and return the last row of the metrics.

    Ctrl-C saves, and then raises `KeyboardInterrupt`. Divergence and a failed write raise an
    `InputError`, and leave the last good checkpoint.
    """
    folder = Run(Path(run), task.identity())
    with assemble(device) as team:
        trainer = Trainer(task, team)
        about = {"seed": task.schedule.seed, "device": str(team.device), "processes": team.size}
        tensors, log = team.led(lambda: folder.open(resume, overwrite, **about))
        if log:
            trainer.restore(tensors, int(log[-1]["step"]))
        try:
            _steps(trainer, folder, log)
        except InputError as error:
            if not folder.state.exists():
                raise
            raise InputError(f"{error}. The last good checkpoint is kept in {run}") from None
        team.led(lambda: folder.write_report(report) if (report := task.report()) else None)
    task.model.eval()
    return log[-1]


def _steps(trainer: Trainer, run: Run, log: Log) -> None:
    team, schedule = trainer.team, trainer.task.schedule
    began, saved = time.monotonic() - (log[-1]["seconds"] if log else 0), time.monotonic()
    every, losses = max(1, schedule.steps // schedule.validations), list[float]()

    def checkpoint(validate: bool) -> dict[str, float]:
        row = {"step": trainer.step, "seconds": round(time.monotonic() - began, 1)}
        row |= {"learning_rate": schedule.rate(trainer.step - 1), "loss": statistics.fmean(losses)}
        sound = all(weight.isfinite().all() for weight in trainer.model.parameters())
        row |= trainer.task.validate() if validate and sound else {}
        if not (sound and all(map(math.isfinite, row.values()))):
            raise InputError(f"training diverged at step {trainer.step}: lower the learning rate")
        run.save(trainer, [*log, row])
        return row

    hidden = True if team.rank else None  # None: only where there is no terminal
    bar = tqdm(total=schedule.steps, initial=trainer.step, unit="step", disable=hidden)
    with bar, _deferred_interrupt() as interrupted:
        while not trainer.done:
            losses.append(trainer.advance())
            bar.update()
            stop, late = team.total(interrupted.is_set(), time.monotonic() - saved > SAVE_SECONDS)
            due = trainer.done or trainer.step % every == 0
            if due or late or stop:
                log.append(team.led(lambda: checkpoint(due)))  # noqa: B023
                losses.clear()
                saved = time.monotonic()
            if due:
                bar.set_postfix({k: v for k, v in log[-1].items() if "loss" in k or "valid" in k})
            if stop and not trainer.done:
                raise KeyboardInterrupt(f"saved at step {trainer.step}: add --resume to go on")


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C, or a scheduler's SIGTERM, only sets the event. A second one acts as usual."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(*_: object) -> None:
        asked.set()
        restore()

    usual = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        restore()
