"""Who gets the processor first.

Threads that run many small torch calls mostly wait for each other's turn at the interpreter. So few
run at once, and a quick answer never queues behind a slow one.
"""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from sdnlab.lab.concurrency import budget
from sdnlab.lab.concurrency.threads import has_loop, in_thread

T = TypeVar("T")

_LANES = max(1, min(3, (os.cpu_count() or 1) // 2))
_ACTIVE_SECONDS = 0.2  # after quick work, more is likely
_QUICK_SECONDS = 0.06  # after which work has proved slow, and the next begins beside it
_LONGEST_REST = 10.0

slow = threading.Semaphore(_LANES)
_quick: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()
_last_quick = 0.0


async def quickly(work: Callable[..., T], *arguments: object) -> T:
    """Run work in a thread, first in line, since it follows a pointer and should be brief."""
    if not has_loop():
        return work(*arguments)
    hurry()
    await budget.allowance().wait()
    async with _quick.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_LANES)):
        running = asyncio.ensure_future(in_thread(work, *arguments))
        await asyncio.wait([running], timeout=_QUICK_SECONDS)
    return await running


def hurry() -> None:
    """Someone is waiting, so background work should give way."""
    global _last_quick
    _last_quick = time.monotonic()


def is_hurried() -> bool:
    """Return whether anyone has just been waiting for the server."""
    return time.monotonic() - _last_quick < _ACTIVE_SECONDS


def give_way(worked: float) -> None:
    """Rest after so many seconds of background work, if anyone is waiting.

    Beside a whole class it gets one visitor's share, also while their controls are being sent.
    """
    until = time.monotonic() + min(worked * max(1.5, 1 / budget.share() - 1), _LONGEST_REST)
    while (left := until - time.monotonic()) > 0 and (is_hurried() or budget.is_crowded()):
        time.sleep(min(left, 0.25))
