"""What nobody's hand is waiting for: page updates, and the controls of a light page."""

import asyncio
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

from sdnlab.lab.concurrency import budget, priority
from sdnlab.lab.concurrency.threads import has_loop, spawn

_MOST_SHARE = 0.2  # of the event loop's time, for all the work of the usual queue


class _Queue:
    def __init__(self) -> None:
        self.lock, self.free_at = asyncio.Lock(), 0.0


_queues: WeakKeyDictionary[object, tuple[_Queue, _Queue]] = WeakKeyDictionary()


class Throttle:
    """Calling it has `work` run soon, in its turn. Calls made meanwhile count as one.

    If it is `eager`, it has its own queue, which rests only while someone waits for the server.
    """

    def __init__(self, work: Callable[[], object], every: float = 0.0, *, eager: bool = False):
        self._work, self._every, self._eager = work, every, eager
        self._waiting, self._due = False, 0.0

    def __call__(self) -> None:
        if not has_loop():
            self._work()
        elif not self._waiting:
            self._waiting = True
            spawn(self._in_turn())

    async def _in_turn(self) -> None:
        await asyncio.sleep(self._due - time.monotonic())
        queue = _queues.setdefault(asyncio.get_running_loop(), (_Queue(), _Queue()))[self._eager]
        async with queue.lock:
            await asyncio.sleep(0.001 if self._eager else queue.free_at - time.monotonic())
            while self._eager and priority.is_hurried() and time.monotonic() < queue.free_at:
                await asyncio.sleep(0.02)
            self._waiting, began = False, time.monotonic()
            self._work()
            now = time.monotonic()
            share = budget.LEAST_SHARE if self._eager else min(_MOST_SHARE, budget.share())
            queue.free_at, self._due = began + (now - began) / share, now + self._every
