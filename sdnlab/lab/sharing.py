"""How visitors share the processor: who goes first, and which answers are kept for the next.

Threads that run many small torch calls mostly wait for each other's turn at the interpreter. So few
run at once, and a quick answer never queues behind a slow one.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_LANES = max(1, min(3, (os.cpu_count() or 1) // 2))
_IDLE_SECONDS = 0.5

_quick, _slow = threading.Semaphore(_LANES), threading.Semaphore(_LANES)
_pointers: list[None] = []  # one for each quick request, waiting or running
_last_request = 0.0
_rehearsing = threading.local()

log = logging.getLogger(__name__)


@contextmanager
def request(quick: bool) -> Iterator[None]:
    """Around each request. A quick one follows a pointer, and takes a few milliseconds."""
    global _last_request
    _last_request = time.monotonic()
    if not quick:
        yield
        return
    _pointers.append(None)
    try:
        with _quick:
            yield
    finally:
        _pointers.pop()


def give_way(worked: float) -> None:
    """For background work, after so many seconds of it: rest as long, if pointers are queuing."""
    if len(_pointers) > 2 * _LANES:
        time.sleep(min(worked, 0.5))


def shared(size: int) -> Callable[[F], F]:
    """For a slow, pure function of positional arguments: calls take turns, and `size` are cached.

    What `rehearse` computes is kept for good. A cached answer waits for nobody.
    """

    def decorate(function: F) -> F:
        kept: dict[tuple, Any] = {}

        @lru_cache(size)
        def recent(*arguments: Any) -> list:
            return []  # a slot for the answer, so that two who ask together compute it once

        @wraps(function)
        def call(*arguments: Any) -> Any:
            if arguments in kept:
                return kept[arguments]
            if not (slot := recent(*arguments)):
                with _slow:
                    if not slot:
                        slot.append(function(*arguments))
            if getattr(_rehearsing, "now", False):
                kept[arguments] = slot[0]
            return slot[0]

        return cast(F, call)

    return decorate


def rehearse(steps: Iterable[object]) -> None:
    """Go through the steps in the background, each only while no visitor is asking for anything."""

    def run() -> None:
        _rehearsing.now, began = True, time.monotonic()
        for _ in steps:
            while time.monotonic() - _last_request < _IDLE_SECONDS:
                time.sleep(_IDLE_SECONDS)
            if not threading.main_thread().is_alive():
                return
        log.warning("The presets are ready, after %.0f s", time.monotonic() - began)

    threading.Thread(target=run, name="sdnlab rehearsal").start()
