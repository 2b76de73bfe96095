"""What a server's processes need beyond `--num-procs`: equal shares of pages, and a common end."""

import atexit
import mmap
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from tornado import netutil
from tornado.ioloop import IOLoop, PeriodicCallback

from sdnlab.lab.concurrency import exchange

MAX_PROCESSES = 64

_SLACK = 1  # the pages that a process may be ahead by
_SILENT_SECONDS = 1.0  # until a process is no longer waited for

_loads = np.frombuffer(mmap.mmap(-1, 16 * MAX_PROCESSES)).reshape(-1, 2)
"""Each process's number of pages, and when it last said so. All that are forked share it."""


def join_the_others(number: int, pages: Callable[[], int]) -> None:
    """Take part in a server as its process of that number."""
    loop: Any = IOLoop.current()
    parent, was_open = os.getppid(), True
    ports = [port for port, _ in loop.handlers.values()]  # no connection has been taken yet
    netutil._DEFAULT_BACKLOG = 1  # or the first to wake would take a whole class

    def look() -> None:
        nonlocal was_open
        if os.getppid() != parent:  # Tornado would go on without it, and keep the port
            exchange.clear()
            os._exit(0)
        if (is_open := has_room(number, pages())) != was_open:
            was_open = is_open
            for port in ports:
                loop.update_handler(port, IOLoop.READ if is_open else 0)

    atexit.register(exchange.clear)
    PeriodicCallback(look, 25).start()


def has_room(number: int, pages: int) -> bool:
    """Note a process's pages, and return whether it should take connections.

    A page stays with its process, so one that has more than another leaves the next to that.
    """
    _loads[number % MAX_PROCESSES] = pages, (now := time.monotonic())
    return bool(pages <= _loads[_loads[:, 1] > now - _SILENT_SECONDS, 0].min() + _SLACK)
