"""Two mends to Panel's socket, without which messages are late. Each has a test.

They reach into Panel, so pyproject.toml bounds its version.
"""

from functools import cache
from typing import Any

from panel.io import document
from panel.io.server import WSHandler


@cache
def apply() -> None:
    _send_at_once()
    _leave_nothing_queued()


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
