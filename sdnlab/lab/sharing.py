"""How visitors share the processor: who goes first, and which answers are kept for the next.

Threads that run many small torch calls mostly wait for each other's turn at the interpreter. So few
run at once, and a quick answer never queues behind a slow one.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_LANES = max(1, min(3, (os.cpu_count() or 1) // 2))
_ACTIVE_SECONDS = 0.2  # after a quick request, another is likely

_quick, _slow = threading.Semaphore(_LANES), threading.Semaphore(_LANES)
_last_pointer = 0.0
_rehearsing = threading.local()

log = logging.getLogger(__name__)


def request(quick: bool) -> AbstractContextManager:
    """Around each request. A quick one follows a pointer, and takes a few milliseconds."""
    global _last_pointer
    if not quick:
        return nullcontext()
    _last_pointer = time.monotonic()
    return _quick


def give_way(worked: float) -> None:
    """For background work, after so many seconds of it: rest for longer, if anyone is drawing."""
    if time.monotonic() - _last_pointer < _ACTIVE_SECONDS:
        time.sleep(min(1.5 * worked, 0.5))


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
    """Go through the steps in the background, giving way between them."""

    def run() -> None:
        _rehearsing.now, began = True, time.monotonic()
        resumed = began
        for _ in steps:
            give_way(time.monotonic() - resumed)
            resumed = time.monotonic()
            if not threading.main_thread().is_alive():
                return
        log.warning("The presets are ready, after %.0f s", time.monotonic() - began)

    threading.Thread(target=run, name="sdnlab rehearsal").start()
