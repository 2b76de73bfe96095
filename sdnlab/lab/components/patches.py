"""Mends to Panel, without which messages are late or out of order. Each has a test.

They reach into Panel, so pyproject.toml bounds its version.
"""

import sys
from contextlib import suppress
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from panel.io import document, notebook
from panel.io.server import WSHandler
from tornado.ioloop import IOLoop


@cache
def apply() -> None:
    _send_at_once()
    _leave_nothing_queued()
    _keep_a_notebooks_order()


def _send_at_once() -> None:
    """Bokeh sends a message in three pieces, and Nagle's algorithm holds the last for 40 ms."""
    usual = WSHandler.open

    def open_(self: WSHandler, *args: Any, **kwargs: Any) -> Any:
        self.set_nodelay(True)
        return usual(self, *args, **kwargs)

    WSHandler.open = open_  # type: ignore[method-assign]


def _leave_nothing_queued() -> None:
    """A message that Panel queues while it empties its queue would wait there for the next one."""
    usual = document._dispatch_msgs

    async def dispatch(doc: Any) -> None:
        await usual(doc)
        while doc in document._WRITE_MSGS and doc not in document._WRITE_BLOCK:
            document._WRITE_BLOCK[doc] = True
            await usual(doc)

    document._dispatch_msgs = dispatch


def _keep_a_notebooks_order() -> None:
    """During Run All a notebook's channel is not yet open, and Panel tries each message again on a
    timer of its own. So a control would end on whichever of its values came through last.
    """
    usual, queues = notebook.push, WeakKeyDictionary[Any, list]()

    def flush(comm: Any) -> None:
        while queues[comm] and comm._comm:
            notebook.send(comm, queues[comm].pop(0))
        if queues[comm]:
            with suppress(RuntimeError):  # a thread has no loop, so the next message takes these
                IOLoop.current().call_later(0.1, flush, comm)

    def push(doc: Any, comm: Any, binary: bool = True, msg: Any = None) -> None:
        if (msg := msg or notebook.diff(doc, binary=binary)) is not None:
            queues.setdefault(comm, []).append(msg)
            flush(comm)

    for name, module in sys.modules.copy().items():
        if name.startswith("panel.") and vars(module).get("push") is usual:
            vars(module)["push"] = push
