"""Start-up, and every adjustment that sdnlab makes to Panel's request handlers.

These reach into Panel, so pyproject.toml bounds its version and browser tests cover each one.
"""

import gc
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from panel.io.server import DocHandler, RootHandler, WSHandler
from tornado.web import RequestHandler, StaticFileHandler

from sdnlab import kernels
from sdnlab.lab import rehearsal, sharing
from sdnlab.lab.shell import LABS


@cache
def prepare_server() -> None:
    torch.set_num_threads(1)  # on busy cores, two threads can be a hundred times slower than one
    _wrap(RootHandler, "get", _keep_the_query)
    _wrap(DocHandler, "get", _drop_the_slash)
    _wrap(WSHandler, "open", _send_at_once)
    _wrap(StaticFileHandler, "set_extra_headers", _revalidate_scripts)
    kernels.warm_up()  # first, so that not even the preloading waits for the compiler
    for lab in LABS.values():
        lab.preload()
    sharing.rehearse(rehearsal.presets())
    gc.freeze()  # spares each later collection a walk over torch's objects


def _wrap(handler: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(handler, name)
    setattr(handler, name, lambda self, *args, **kwargs: wrapper(self, original, *args, **kwargs))


def _redirect(handler: RequestHandler, path: str) -> None:
    handler.redirect(f"{path}?{handler.request.query}" if handler.request.query else path)


def _keep_the_query(self: Any, get: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Panel's redirect from / to /apps would lose a link's state."""
    if self.use_redirect and len(self.applications) == 1:
        return _redirect(self, f".{next(iter(self.applications))}")
    return get(self, *args, **kwargs)


def _drop_the_slash(self: Any, get: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """From /apps/, the page's relative addresses would all miss."""
    if self.request.path.endswith("/apps/"):
        return _redirect(self, "../apps")
    return get(self, *args, **kwargs)


def _send_at_once(self: Any, open_: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Bokeh sends a message in three pieces, and Nagle's algorithm holds the last for 40 ms."""
    self.set_nodelay(True)
    return open_(self, *args, **kwargs)


def _revalidate_scripts(self: Any, set_headers: Callable[..., Any], path: str) -> None:
    """After an upgrade, a browser must not run yesterday's scripts against today's server."""
    set_headers(self, path)
    if "/apps/static/" in self.request.path:
        self.set_header("Cache-Control", "no-cache")
