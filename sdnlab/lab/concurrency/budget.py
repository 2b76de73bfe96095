"""What one visitor may take of the server's time and memory while others need them."""

import asyncio
import statistics
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable

import panel as pn
from cachetools import TTLCache

from sdnlab.errors import InputError

LEAST_SHARE = 0.1
"""A visitor's share of a core falls by this much for each other who draws, down to this."""
BURST = 0.5
"""A page may owe this many seconds of work before it waits."""
LONGEST_REST = 2.0
"""At most this many seconds pass between two answers during a stroke."""
HELD_BYTES, SMALL_BYTES = 400 << 20, 2 << 20
"""All visitors' files and data sets may take this much. A small one is always taken."""

_drawing: TTLCache[int, None] = TTLCache(1000, ttl=3)
_answer_times: deque[float] = deque(maxlen=31)
_lock = threading.RLock()
_held = 0


class Allowance:
    """Charges a page for its work once that is done. Its next waits until the debt is small."""

    def __init__(self) -> None:
        self.on_waiting: Callable[[bool], object] = lambda waiting: None
        self._debt, self._at = 0.0, time.monotonic()

    def charge(self, seconds: float) -> None:
        self._debt = self._owed() + seconds

    async def wait(self) -> None:
        waited = 0
        while self._owed() > BURST:
            if (waited := waited + 1) == 20:
                self.on_waiting(True)
            await asyncio.sleep(0.05)
        if not self._debt:
            self.on_waiting(False)

    def count_in(self) -> None:
        """Count the page among those that need the server now, to which all other work yields."""
        with _lock:
            _drawing[id(self)] = None

    def rest_after(self, took: float) -> float:
        """Note a stroke's answer, and return the seconds until its pointer should report again.

        Each other who is drawing gets two turns meanwhile, so a lone one never rests.
        """
        self.count_in()
        _answer_times.append(took)
        return min(2 * _others(self) * statistics.median(_answer_times), LONGEST_REST)

    def _owed(self) -> float:
        before, self._at, part = self._at, time.monotonic(), share(self)
        self._debt = max(0, self._debt - part * (self._at - before)) if part < 1 else 0
        return self._debt


_allowances: weakref.WeakKeyDictionary[object, Allowance] = weakref.WeakKeyDictionary()


def allowance() -> Allowance:
    """Return the allowance of the page that is being served."""
    return _allowances.setdefault(doc, Allowance()) if (doc := pn.state.curdoc) else Allowance()


def share(own: Allowance | None = None) -> float:
    """Return the part of a core that a page may use while the others draw."""
    return max(LEAST_SHARE, 1 - LEAST_SHARE * _others(own))


def is_crowded() -> bool:
    """Return whether so many need the server that each has the least share."""
    return share() == LEAST_SHARE


def _others(own: Allowance | None) -> int:
    with _lock:
        return len(_drawing) - (id(own) in _drawing)


def hold(owner: object, size: int) -> None:
    """Count those bytes for as long as `owner` lives, or refuse them."""
    global _held
    if size <= SMALL_BYTES:
        return
    with _lock:
        if _held + size > HELD_BYTES:
            raise InputError(
                f"the server holds all the large files that it may, {HELD_BYTES >> 20} MB. A "
                f"page gives its own up two minutes after it is closed; {SMALL_BYTES >> 20} MB "
                "or less is always taken"
            )
        _held += size
    weakref.finalize(owner, _release, size)


def _release(size: int) -> None:
    global _held
    with _lock:
        _held -= size
