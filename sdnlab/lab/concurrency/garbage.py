"""When to collect the labs that a scene has replaced.

A lab's views refer to each other, so only a full collection frees it. That halts every page, for
longer the more labs have been left. Python would make it several scenes later, at any moment. It
costs least right after a scene, before the controls are built and the class has begun to work.
"""

import asyncio
import gc
import time

from sdnlab.lab.concurrency import priority
from sdnlab.lab.concurrency.threads import spawn

WORTH_COLLECTING = 10
"""A collection follows once this many labs have been left."""

_LULL = 1.0  # seconds after the last lab was left, in which its page gets the scene

_left, _due = 0, 0.0


def note_left_lab() -> None:
    """Count a lab that another has replaced. Once there are enough, the next lull frees them."""
    global _left, _due
    priority.hurry()  # the rest of the class is still waiting for the scene
    _left, _due = _left + 1, time.monotonic() + _LULL
    if _left == WORTH_COLLECTING:
        spawn(_collect())


async def _collect() -> None:
    global _left
    while (wait := _due - time.monotonic()) > 0:
        await asyncio.sleep(wait)
    _left = 0
    gc.collect()
