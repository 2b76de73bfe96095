"""When to collect the labs that a scene has replaced.

A lab's views refer to each other, so only a full collection frees it. That halts every page, for
longer the more labs have been left. Python would make it several scenes later, at any moment.
"""

import asyncio
import gc
import time

from sdnlab.lab.concurrency import priority
from sdnlab.lab.concurrency.threads import spawn

WORTH_COLLECTING = 10
"""A collection follows once this many labs have been left."""

_LULL, _LONGEST_WAIT = 1.0, 8.0  # seconds in which nobody has waited, and to wait for that

_left = 0


def note_left_lab() -> None:
    """Count a lab that another has replaced. Once there are enough, the next lull frees them."""
    global _left
    priority.hurry()  # the rest of the class is still waiting for the scene
    if (_left := _left + 1) == WORTH_COLLECTING:
        spawn(_collect())


async def _collect() -> None:
    global _left
    until = time.monotonic() + _LONGEST_WAIT
    while priority.is_hurried(_LULL) and time.monotonic() < until:
        await asyncio.sleep(0.1)
    _left = 0
    gc.collect()
