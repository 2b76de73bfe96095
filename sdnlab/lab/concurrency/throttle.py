"""What nobody's hand is waiting for: page updates, and the controls of a light page."""

import asyncio
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

from sdnlab.lab.concurrency import priority
from sdnlab.lab.concurrency.threads import has_loop, spawn

_SHARE = 0.2  # of the event loop's time, which all visitors' paced work may take together

_queues: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()
_free_at = 0.0


class Throttle:
    """Calling it has `work` run soon, in its turn. Calls made meanwhile count as one.

    If it is `eager`, it takes more than its share while nobody is waiting for the server.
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
        global _free_at
        await asyncio.sleep(self._due - time.monotonic())
        async with _queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            while self._eager and priority.is_hurried() and time.monotonic() < _free_at:
                await asyncio.sleep(0.02)
            await asyncio.sleep(0.001 if self._eager else _free_at - time.monotonic())
            self._waiting, began = False, time.monotonic()
            self._work()
            now = time.monotonic()
            _free_at, self._due = began + (now - began) / _SHARE, now + self._every
