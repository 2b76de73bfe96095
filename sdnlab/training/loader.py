"""Makes a run's batches: in worker processes and ahead of time, where that is quicker.

A batch depends only on its step, so it is the same whoever makes it. torch's `DataLoader` would end
the run when a signal or a lack of memory ends a worker; here the run then makes its own batches.
"""

import gc
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from typing import Any

import torch
from torch.utils._pytree import tree_map

WORTH_SECONDS = 1.5
"""The time that the remaining batches must take, for workers to repay their start."""

_MOST_WORKERS = 8
_WARM_UP_BATCHES = 6  # made here and timed. They also fill the caches that workers inherit
_JOB_SECONDS = 0.01  # of work in one message, since each message costs this process too

_worker_make: Callable[[int], Any]


def batches(
    make: Callable[[int], Any], steps: range, busy_cores: int
) -> Generator[Any, None, None]:
    """Yield `make(step)` for each step. A batch is tensors, which may be nested in tuples."""
    seconds, done = math.inf, 0
    for done, step in enumerate(steps[:_WARM_UP_BATCHES], 1):  # noqa: B007
        began = time.perf_counter()
        batch = make(step)
        seconds = min(seconds, time.perf_counter() - began)
        yield batch
    workers = min(spare_cores(busy_cores), _MOST_WORKERS)
    if workers and steps[done:] and seconds * len(steps[done:]) > WORTH_SECONDS:
        with suppress(Exception):  # if a batch is at fault, it fails again below, at its own step
            for batch in _from_workers(make, steps[done:], workers, seconds):
                done += 1
                yield batch
    yield from map(make, steps[done:])


def spare_cores(busy: int) -> int:
    """Return how many workers may start.

    They are forked, so as to share the data. That is safe only on Linux, and not from a server's
    thread or from another pool's worker.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if sys.platform != "linux" or not is_main or multiprocessing.parent_process():
        return 0
    return max(0, len(os.sched_getaffinity(0)) // int(os.getenv("LOCAL_WORLD_SIZE", "1")) - busy)


def _from_workers(
    make: Callable[[int], Any], steps: range, workers: int, seconds: float
) -> Iterator[Any]:
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _init_worker, (make,))
    length = math.ceil(_JOB_SECONDS / seconds)
    parts = (steps[first : first + length] for first in range(0, len(steps), length))
    with ExitStack() as stack:
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        # Results come through files in memory, since the pool's pipe takes 64 kB at a time.
        files = [os.memfd_create("sdnlab batches") for _ in range(2 * workers)]
        for file in files:
            stack.callback(os.close, file)
        jobs = (pool.submit(_write_batches, *job) for job in zip(parts, cycle(files), strict=False))
        waiting = deque(islice(jobs, len(files)))
        while waiting:
            with open(waiting.popleft().result(), "rb", closefd=False) as stream:
                stream.seek(0)
                found = pickle.load(stream)
            waiting.extend(islice(jobs, 1))
            for batch in found:
                yield tree_map(torch.from_numpy, batch)


def _init_worker(make: Callable[[int], Any]) -> None:
    global _worker_make
    _worker_make = make
    gc.freeze()  # a forked process must not free the card's memory
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Leave when the parent is killed, or this process would keep the run's folder locked."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _write_batches(steps: range, file: int) -> int:
    """Write the steps' batches to the file with that descriptor, and return it."""
    with open(file, "wb", closefd=False) as stream:
        stream.seek(0)
        pickle.dump([tree_map(torch.Tensor.numpy, _worker_make(step)) for step in steps], stream, 5)
    return file
