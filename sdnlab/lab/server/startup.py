"""Start-up, and three answers to a request that Panel has no setting for.

They reach into its request handlers, so pyproject.toml bounds its version and tests cover each one.
"""

import gc
import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar

import panel as pn
import torch
from panel.io import document
from panel.io.server import DocHandler, RootHandler
from panel.io.session import generate_session
from panel.theme.native import Native
from tornado.ioloop import PeriodicCallback
from tornado.process import task_id
from tornado.web import RequestHandler

from sdnlab import kernels
from sdnlab.devices import choose_device
from sdnlab.errors import InputError
from sdnlab.kernels import memory
from sdnlab.lab.concurrency import store
from sdnlab.lab.server import origins, pages, processes, warmup

log = logging.getLogger(__name__)


class _Design(Native):
    """Panel's own looks for its theme's files on disk at each change of each widget."""

    _known: ClassVar[dict[tuple, Any]] = {}

    @classmethod
    def _get_modifiers(cls, viewable: Any, theme: Any = None, isolated: bool = True) -> Any:
        served = bool(pn.state.curdoc and pn.state.curdoc.session_context)
        if (key := (type(viewable), type(theme), isolated, served)) not in cls._known:
            cls._known[key] = super()._get_modifiers(viewable, theme, isolated)
        own, childrens = cls._known[key]
        return dict(own), childrens


def prepare_server(server: Any = None) -> None:
    """Get a process ready to serve the labs. `server` is what `on_server_loaded` is given."""
    _warm_up()
    _expire()
    if server is None:
        return
    PeriodicCallback(_expire, 3600_000).start()
    gc.set_threshold(20_000, 4, 30)  # a page is 9,000 objects, and nearly all of them last
    if (number := task_id()) is not None:
        processes.join_the_others(
            number, lambda: sum(each.connection_count for each in server.sessions)
        )


def prepare_to_fork() -> None:
    """Warm up before there are several processes, so that they share the work and its memory."""
    for thread in _warm_up():
        thread.join()
    gc.freeze()
    memory.release()
    _wrap(DocHandler, "get_session", _leave_the_lab_to_the_socket)


def _expire() -> None:
    with suppress(InputError, OSError):  # whoever opens a room is told
        if store.path().exists():
            store.expire()


@cache
def _warm_up() -> list[threading.Thread]:
    """Set Panel and torch up, and return the threads that go on filling the caches."""
    sys.setswitchinterval(0.001)  # each write to a socket waits this long for a busy thread
    pn.config.design = _Design
    torch.set_num_threads(1)  # on busy cores, two threads can be a hundred times slower than one
    try:
        choose_device()
    except InputError as error:  # Panel would log it, and then serve an error for every page
        raise SystemExit(f"SDNLAB_DEVICE: {error}") from None
    pn.config.browser_info = False
    # Panel collects garbage this many seconds after a page closes, which halts a class for one.
    document.GC_DEBOUNCE = 60
    origins.guard_requests()
    _wrap(RootHandler, "get", _keep_the_query)
    _wrap(DocHandler, "get", _drop_the_slash)
    threads = [kernels.warm_up()]  # first, so that not even the preloading waits for the compiler
    warmup.open_each_lab()
    if os.environ.get("SDNLAB_PRESETS") != "0":
        threads.append(presets := warmup.play_presets_in_background())
        if os.environ.get("SDNLAB_CLASSROOM"):
            log.warning("The labs open in about half a minute, when the presets are ready")
            presets.join()  # or they would stall for a class that joins at once
    gc.freeze()  # spares each later collection a walk over torch's objects
    return threads


def _wrap(handler: Any, method: str, wrapper: Callable[..., Any]) -> None:
    usual = getattr(handler, method)
    setattr(handler, method, lambda self, *args, **kwargs: wrapper(self, usual, *args, **kwargs))


async def _leave_the_lab_to_the_socket(self: Any, get_session: Callable[..., Any]) -> Any:
    """Answer with a lab's page but not yet its lab, since the socket may reach another process.

    Panel's `reuse_sessions` would keep the first visitor's session, and its files, for good.
    """
    application, payload = self.application_context.application, self._generate_token_payload()
    session = generate_session(application, self.request, payload, initialize=False)
    return session if pages.frame(session.document) else await get_session(self)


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
