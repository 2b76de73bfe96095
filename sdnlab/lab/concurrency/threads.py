"""Work beside the event loop, so that one visitor's does not hold up another's page."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

import panel as pn

from sdnlab.errors import InputError
from sdnlab.lab.concurrency.budget import allowance

T = TypeVar("T")

log = logging.getLogger(__name__)
_threads = ThreadPoolExecutor(64, thread_name_prefix="sdnlab lab")  # most only wait for their turn
_waited_for = ContextVar("waited_for", default=False)
_tasks: set[asyncio.Task] = set()


def has_loop() -> bool:
    """Return whether work can run beside the caller, as it can in a server or a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return not _waited_for.get()


def spawn(work: Coroutine[Any, Any, None], *, shown: bool = True) -> asyncio.Task | None:
    """Start it. If there is no page to keep alive, it is finished on return.

    That is so in a script, and in a notebook for what is not `shown` yet.
    """
    if has_loop() and (shown or (pn.state.curdoc and pn.state.curdoc.session_context)):
        _tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(_tasks.discard)
        return task
    mark = _waited_for.set(True)
    try:
        next(work.__await__(), None)  # it never has to wait, so one step is all of it
    finally:
        _waited_for.reset(mark)
    return None


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Run a function in a thread, once the page's allowance lets it."""
    if not has_loop():
        return function(*arguments)
    used = 0.0

    def timed() -> T:
        nonlocal used
        began = time.thread_time()
        try:
            return function(*arguments)
        finally:
            used = time.thread_time() - began

    await (own := allowance()).wait()
    try:
        return await asyncio.get_running_loop().run_in_executor(_threads, timed)
    finally:
        own.charge(used)


def explained(error: Exception) -> str:
    """Return what the visitor may be told. Any other error than bad input goes to the log."""
    if isinstance(error, InputError):
        return str(error)
    log.error("a lab failed", exc_info=error)
    return "The lab failed; the server’s log says why."
