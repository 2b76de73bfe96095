"""A case's CPU time and peak memory, as ratios to its peer's. It needs `fork`."""

import gc
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sdnlab.data.tracking import labels
from sdnlab.io import names

T = TypeVar("T")
Call = Callable[[], object]

_SECONDS = 0.6  # after which no further round of a race begins
_MOST_ROUNDS = 25


@dataclass(frozen=True)
class Case:
    """One feature through one interface."""

    feature: str
    interface: str
    peer: str
    sizes: tuple[int, ...]
    """These are a small size, the usual one, and ten times that."""
    unit: str
    write: Callable[[Path, int], Path]
    """This writes an input of a size into a folder, and returns its path."""
    calls: Callable[[Path], tuple[Call, Call]]
    """This returns sdnlab's call on that input, and the peer's."""
    memory: bool = False
    """If this is True, the peak memory is compared too, at the largest size."""


class Result(NamedTuple):
    seconds: list[tuple[float, float]]
    """These are sdnlab's time and the peer's, at each size."""
    peaks: tuple[int, int] | None


def measure(case: Case) -> Result:
    """Run a case in processes of its own, so that it finds no other's memory or caches."""
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(tempfile.mkdtemp(dir=name)) for _ in case.sizes]
        paths = _forked(lambda: list(map(case.write, folders, case.sizes)))
        seconds = _forked(lambda: _races(case, paths))
        if not case.memory:
            return Result(seconds, None)
        return Result(seconds, (_peak(case, paths, 0), _peak(case, paths, 1)))


def _races(case: Case, paths: list[Path]) -> list[tuple[float, float]]:
    for call in case.calls(paths[0]):  # start-up: imports, and what is compiled
        call()
    return [_race(*case.calls(path)) for path in paths]


def _race(ours: Call, peer: Call) -> tuple[float, float]:
    """Return the median of each call's times. They take turns, so a busy spell hits both."""
    gc.freeze()  # or one of the two would pay for a collection of all that was imported
    rounds = [(_seconds(ours), _seconds(peer))]
    while len(rounds) < 2 and sum(rounds[0]) < 4 * _SECONDS:
        rounds.append((_seconds(ours), _seconds(peer)))
    while len(rounds) < _MOST_ROUNDS and sum(map(sum, rounds)) < _SECONDS:
        rounds.append((_seconds(ours), _seconds(peer)))
    first, second = map(statistics.median_low, zip(*rounds, strict=True))
    return first, second


def _seconds(call: Call) -> float:
    """Return a call's CPU time, in all threads and child processes, for names that are new."""
    for function in (*vars(names).values(), labels.split_unit):
        if hasattr(function, "cache_clear"):
            function.cache_clear()
    start = _clock()
    call()
    return _clock() - start


def _clock() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _peak(case: Case, paths: list[Path], side: int) -> int:
    """Return the bytes by which one side's largest call raises the peak resident memory."""

    def growth(small: Call, large: Call) -> int:
        small()
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        large()
        after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return (after - before) * (1 if sys.platform == "darwin" else 1024)

    def prepared() -> int:
        small, large = (case.calls(path)[side] for path in (paths[0], paths[-1]))
        return _forked(lambda: growth(small, large))  # which forgets the peak of preparing

    return _forked(prepared)


_work: list[Callable[[], Any]] = []  # a child inherits this, so the work needs no pickling


def _forked(work: Callable[[], T]) -> T:
    _work[:] = [work]
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_do_work).result()


def _do_work() -> Any:
    return _work[0]()
