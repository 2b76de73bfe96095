"""Who gets the processor first.

Threads that run many small torch calls mostly wait for each other's turn at the interpreter. So few
run at once, and a quick answer never queues behind a slow one.
"""

import os
import threading
import time
from contextlib import AbstractContextManager

_LANES = max(1, min(3, (os.cpu_count() or 1) // 2))
_ACTIVE_SECONDS = 0.2  # after quick work, more is likely

slow = threading.Semaphore(_LANES)
_quick = threading.Semaphore(_LANES)
_last_quick = 0.0


def quick() -> AbstractContextManager:
    """Around work that follows a pointer, and takes a few milliseconds."""
    hurry()
    return _quick


def hurry() -> None:
    """Someone is waiting, so background work should give way."""
    global _last_quick
    _last_quick = time.monotonic()


def give_way(worked: float) -> None:
    """For background work, after so many seconds of it: rest for longer, if anyone is waiting."""
    if time.monotonic() - _last_quick < _ACTIVE_SECONDS:
        time.sleep(min(1.5 * worked, 0.5))
