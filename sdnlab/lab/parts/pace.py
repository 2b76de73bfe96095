"""Page updates that nobody's hand is waiting for. In a full class they come less often."""

import asyncio
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

from sdnlab.lab.parts.background import has_loop, spawn

_SHARE = 0.2  # of the event loop's time, which all visitors' paced work may take together

_queues: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()
_free_at = 0.0


class Paced:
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
