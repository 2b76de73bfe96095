"""Work beside the event loop, so that one visitor's does not hold up another's page."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from sdnlab.errors import InputError

T = TypeVar("T")

log = logging.getLogger(__name__)
_threads = ThreadPoolExecutor(64, thread_name_prefix="sdnlab lab")  # most only wait for their turn
_tasks: set[asyncio.Task] = set()


def has_loop() -> bool:
    """True in a server or a notebook, and false in a script."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task | None:
    """Start it. Without an event loop it is finished on return, as it never has to wait."""
    if not has_loop():
        next(work.__await__(), None)
        return None
    _tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(_tasks.discard)
    return task


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    if not has_loop():
        return function(*arguments)
    return await asyncio.get_running_loop().run_in_executor(_threads, function, *arguments)


def explained(error: Exception) -> str:
    """What the visitor may be told. Any other error than bad input goes to the log."""
    if isinstance(error, InputError):
        return str(error)
    log.error("a lab failed", exc_info=error)
    return "The lab failed; the server’s log says why."
