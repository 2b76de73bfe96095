"""Sweeps: a run for each of several plans, each in a process and an ordinary run's folder.

All that is known of a sweep is in its folder. So any process can tell whether it is running and can
stop it, and a kill loses only the steps since each run's last checkpoint.
"""

import copy
import hashlib
import itertools
import json
import math
import multiprocessing
import os
import re
import signal
import threading
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    wait,
)
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch
from joblib import cpu_count
from joblib.externals import loky
from threadpoolctl import threadpool_limits

from sdnlab.errors import InputError, collected, warn
from sdnlab.models import Model
from sdnlab.training.comparison import (
    Summary,
    differing,
    name_by,
    read_run,
    run_folders,
    scoring_settings,
)
from sdnlab.training.loader import spare_cores
from sdnlab.training.loop import train
from sdnlab.training.plan import Data, Plan
from sdnlab.training.process_group import training_device
from sdnlab.training.run import asked, locked, read_config
from sdnlab.training.supervised import SupervisedTask
from sdnlab.training.task import Task

MOST_RUNS = 10_000

_GO = ".go"  # the runs go on while the sweep's folder has a file of this name
_WORKER_BYTES = 600 << 20
_IDLE_SECONDS = 120
_LONGEST_NAME = 100

_Outcome = tuple[str, list[str]]

_inherited: "Sweep"


class WorkerKilled(InputError):
    """A process of the pool was killed, and the pool takes no more runs."""


def grid(plan: Plan, vary: Mapping[str, Sequence[Any]], seeds: int = 1) -> dict[str, Plan]:
    """Return a plan for each combination of these settings and each seed, by its folder's name.

    The seeds count up from the plan's, and every combination has its first before any its second.
    """
    if (count := seeds * math.prod(map(len, vary.values()))) > MOST_RUNS:
        raise InputError(f"that is {count:,} runs, and a sweep takes up to {MOST_RUNS:,}")
    plans = {}
    for seed, *values in itertools.product(range(plan.seed, plan.seed + seeds), *vary.values()):
        changes = {**dict(zip(vary, values, strict=True)), "seed": seed}
        plans[folder_name(changes)] = replace(plan, **changes)
    return plans


def folder_name(changes: Mapping[str, Any]) -> str:
    """Return a name such as `width=16,seed=0`, which every file system and shell takes."""
    name = name_by(changes, changes, ",")
    plain = re.sub(r"[^a-z0-9=,.+-]+", "_", name)[:_LONGEST_NAME]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


@dataclass
class Sweep:
    """Plans that train on the same data, and are scored on the same validation split."""

    plans: Mapping[str, Plan]
    """Each by the name of its run's folder."""
    data: Data
    folder: Path
    start: Model | None = None
    notes: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By the same names, what `train` notes in each run."""
    scores_only: bool = False
    device: str | None = None
    """For "auto" it becomes the one that is quickest for one of the runs."""

    def __post_init__(self) -> None:
        """Refuse plans that cannot be made or compared, and choose the device."""
        first, varied = (
            next(iter(self.plans.values())),
            differing([*map(asked, self.plans.values())]),
        )
        if unfair := [name for name in varied if name in ("task", *scoring_settings(first.task))]:
            raise InputError(
                f"{unfair[0].replace('_', '-')} changes what the validation score measures, so "
                "runs that differ in it cannot be ranked"
            )
        configs = {name: read_config(self.folder / name) for name in self.plans}
        for name, plan in self.plans.items():
            if configs[name].get("plan") not in (None, asked(plan)):
                raise InputError(f"{self.folder / name} was started with other settings")
            if plan.seed == first.seed:
                try:
                    plan.meta_model(self.data, self.start)
                except InputError as error:
                    raise error.within(name_by(asked(plan), varied) or name) from None
        begun = [name for name in self.plans if configs[name]]
        name = max(begun or self.plans, key=lambda name: len(asked(self.plans[name])))
        task = self.task(name, configs[name])
        if isinstance(task, SupervisedTask) and not (len(task.validation) or task.folds):
            raise InputError("there are too few clouds to hold any out, so nothing ranks the runs")
        self.device = str(training_device(task, self.device))

    def task(self, name: str, config: Mapping[str, Any]) -> Task:
        """Return a run's task, unless its folder's `config` is of other settings or other data."""
        task = self.plans[name].make(self.data, copy.deepcopy(self.start))
        now, before = json.loads(json.dumps(task.identity())), config.get("settings", {})
        if changed := [key for key, each in before.items() if now.get(key, each) != each]:
            raise InputError(f"{self.folder / name} was started with other {' and '.join(changed)}")
        return task

    def run(
        self,
        *,
        resume: bool = False,
        workers: int | None = None,
        pool: Executor | None = None,
    ) -> Iterator[Summary]:
        """Train the runs, and yield each when it has finished or failed.

        Ctrl-C and `stop` save the runs in training, and raise `KeyboardInterrupt`.

        Args:
            workers: how many train at once. A card, being no faster for several, takes one.
            pool: from `worker_pool`, for sweeps that share their processes and take turns.
        """
        if not resume and run_folders(self.folder):
            raise InputError(
                f"{self.folder} already holds runs: add --resume to go on, or choose another folder"
            )
        with ExitStack() as stack:
            is_cpu = self.device == "cpu"
            stack.enter_context(locked(self.folder))
            (self.folder / _GO).touch()
            stack.callback(stop, self.folder)
            workers = min(workers or (usual_workers() if is_cpu else 1), len(self.plans))
            if workers == 1 and not pool:
                outcomes = (_train(self, name) for name in self.plans)
            else:
                is_forked = not pool and is_cpu and spare_cores(0) > 0 and _forks_can_train()
                pool = pool or stack.enter_context(
                    worker_pool(workers, self if is_forked else None)
                )
                outcomes = self._in_pool(pool, workers, is_forked)
                stack.callback(outcomes.close)
            for name, warnings in outcomes:
                for message in warnings:
                    warn(message)
                yield read_run(self.folder / name)

    def _in_pool(
        self, pool: Executor, workers: int, is_forked: bool
    ) -> Generator[_Outcome, None, None]:
        """Keep no more runs in the pool than it has workers, so that other sweeps get turns."""
        names, running = iter(self.plans), set[Future]()
        try:
            while True:
                for name in itertools.islice(names, workers - len(running)):
                    running.add(pool.submit(_train, None if is_forked else self, name))
                if not running:
                    return
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        except BrokenExecutor:
            raise WorkerKilled(
                "a run's process was killed, perhaps for lack of memory. The finished runs are kept"
            ) from None
        finally:
            stop(self.folder)
            wait([future for future in running if not future.cancel()])


def stop(folder: Path) -> None:
    """Tell the sweep in that folder to save its runs and stop, whichever process runs it."""
    (folder / _GO).unlink(missing_ok=True)


def is_stopped(folder: Path) -> bool:
    return not (folder / _GO).exists()


def usual_workers() -> int:
    """Return the number of cores, or fewer where the free memory would not hold a run on each."""
    return max(1, min(cpu_count(), psutil.virtual_memory().available // _WORKER_BYTES))


def worker_pool(workers: int, forked: Sweep | None = None, *, polite: bool = False) -> Executor:
    """Return processes that train on one thread each, and end with this one.

    Args:
        forked: a sweep to fork them with, so that they share its data and need import nothing.
        polite: whether they give way to other processes.
    """
    setup = {"initializer": _init_worker, "initargs": (os.getpid(), forked, polite)}
    if forked:
        return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), **setup)  # type: ignore[call-overload]
    # Unlike the standard library's, loky's workers do not run the user's script again.
    return loky.ProcessPoolExecutor(workers, timeout=_IDLE_SECONDS, **setup)


def _forks_can_train() -> bool:
    """Return whether autograd works in a fork, which it does not once it has started threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_differentiate).exception() is None


def _differentiate() -> None:
    with torch.enable_grad():
        torch.zeros((), requires_grad=True).backward()


def _init_worker(parent: int, forked: Sweep | None, polite: bool) -> None:
    global _inherited
    if forked:
        _inherited = forked
    torch.set_num_threads(1)
    threadpool_limits(1)
    if polite:
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # `train` hears it all the same, and saves
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """Leave when the parent is killed, or this process would keep the folders locked."""
    while psutil.pid_exists(parent) and os.getppid() == parent:
        time.sleep(0.1)
    os._exit(0)


def _train(sweep: Sweep | None, name: str) -> _Outcome:
    """Train one run unless it is finished, and return its name and its warnings."""
    sweep = sweep or _inherited
    folder = sweep.folder / name
    if is_stopped(sweep.folder):
        raise KeyboardInterrupt
    with collected() as warnings:
        task = sweep.task(name, config := read_config(folder))
        if config.get("finished"):
            return name, []
        try:
            train(
                task,
                folder,
                resume=True,
                device=sweep.device,
                notes=sweep.notes.get(name),
                scores_only=sweep.scores_only,
                should_stop=partial(is_stopped, sweep.folder),
            )
        except InputError:
            if "error" not in read_config(folder):  # a run that diverged is a result
                raise
    return name, warnings
