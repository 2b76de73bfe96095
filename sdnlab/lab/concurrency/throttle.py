"""What nobody's hand is waiting for: page updates, and a class's move to another lab."""

import asyncio
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from sdnlab.lab.concurrency.threads import has_loop, spawn

_SHARE = 0.2  # of the event loop's time, which all visitors' paced work may take together
_SERVED = 1.5  # the time that a page takes in all, over that of building it

_queues: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()
_free_at = 0.0
_page_seconds: deque[float] = deque([0.1], maxlen=9)
_next_page_at = 0.0


@contextmanager
def building_a_page() -> Iterator[None]:
    began = time.thread_time()
    yield
    _page_seconds.append(time.thread_time() - began)


async def turn_to_move() -> None:
    """If a whole class asked for a page at once, all would wait as long as the last."""
    global _next_page_at
    start = max(_next_page_at, now := time.monotonic())
    _next_page_at = start + _SERVED * statistics.median(_page_seconds)
    await asyncio.sleep(start - now)


class Throttle:
    """Calling it has `work` run soon, in its turn. Calls made meanwhile count as one."""

    def __init__(self, work: Callable[[], object], every: float = 0.0):
        self._work, self._every = work, every
        self._waiting, self._due = False, 0.0

    def __call__(self) -> None:
        if not has_loop():
            self._work()
        elif not self._waiting:
            self._waiting = True
            spawn(self._in_turn())

    async def _in_turn(self) -> None:
        global _free_at
        await asyncio.sleep(self._due - time.monotonic())
        async with _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            await asyncio.sleep(_free_at - time.monotonic())
            self._waiting, began = False, time.monotonic()
            self._work()
            now = time.monotonic()
            _free_at, self._due = began + (now - began) / _SHARE, now + self._every
