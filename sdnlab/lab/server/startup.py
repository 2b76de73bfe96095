"""What a process does before it serves the labs."""

import gc
import logging
import os
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar

import panel as pn
import torch
from bokeh.server.tornado import BokehTornado
from panel.io import document
from panel.io.server import DocHandler
from panel.theme.native import Native
from tornado.ioloop import PeriodicCallback
from tornado.process import task_id

from sdnlab import kernels
from sdnlab.devices import choose_device
from sdnlab.errors import InputError
from sdnlab.kernels import memory
from sdnlab.lab.concurrency import store
from sdnlab.lab.server import handlers, processes, warmup

log = logging.getLogger(__name__)


class _Design(Native):
    """Caches what Panel's design reads from the disk at each change of each widget."""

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
    DocHandler.get_session = handlers.get_session  # type: ignore[method-assign]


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
    # Panel collects garbage this many seconds after a page closes, and every other page waits.
    document.GC_DEBOUNCE = 60
    BokehTornado.find_handler = handlers.find_handler  # type: ignore[assignment, method-assign]
    threads = [kernels.warm_up()]  # first, so that not even the preloading waits for the compiler
    if os.environ.get("SDNLAB_PRESETS") != "0":
        warmup.open_each_lab()
        threads.append(presets := warmup.play_presets_in_background())
        if os.environ.get("SDNLAB_CLASSROOM"):
            log.warning("The labs open in about half a minute, when the presets are ready")
            presets.join()  # or they would stall for a class that joins at once
    gc.freeze()  # spares each later collection a walk over torch's objects
    return threads
