"""What can wait, so that a full class still gets its answers: it comes less often there."""

import asyncio
import statistics
import time
from collections import deque
from collections.abc import Callable
from weakref import WeakKeyDictionary

from cachetools import TTLCache

from sdnlab.lab.parts.background import has_loop, spawn

_SHARE = 0.2  # of the event loop's time, which all visitors' paced work may take together
_LONGEST_REST = 2.0

_queues: WeakKeyDictionary[object, asyncio.Lock] = WeakKeyDictionary()
_free_at = 0.0
_pointers: TTLCache[str, None] = TTLCache(1000, ttl=3)
_answer_times: deque[float] = deque(maxlen=31)


def rest_after(pointer: str, took: float) -> float:
    """The seconds until that pointer should report again, unless it is lifted.

    Each other one that has moved lately gets two turns meanwhile, so a lone one never rests.
    """
    _pointers[pointer] = None
    _answer_times.append(took)
    return min(2 * (len(_pointers) - 1) * statistics.median(_answer_times), _LONGEST_REST)


class Paced:
    """A page update that nobody's hand is waiting for.

    Calling it has `work` run soon, in its turn. Calls made meanwhile count as one.
    """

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
