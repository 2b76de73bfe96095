"""Fills the caches that visitors share, so that the first of them does not wait."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from sdnlab import kernels
from sdnlab.lab.concurrency import priority
from sdnlab.lab.concurrency.cache import keep_for_good
from sdnlab.lab.flock import flight
from sdnlab.lab.flow import film
from sdnlab.lab.server.pages import LABS
from sdnlab.lab.theory.lab import TheoryLab

log = logging.getLogger(__name__)

_LINKS = [
    *({"lab": name} for name in LABS),
    {"lab": "classify", "model": "shapes", "effect": "1"},
    {"lab": "flow", "mode": "learnt"},
    {"lab": "manifold", "plane": "data"},
    *({"lab": "theory", "topic": topic} for topic in TheoryLab.param.topic.objects),
]


def open_each_lab() -> None:
    """Open each lab in a thread, where it has no event loop and so computes all at once."""

    def open_all() -> None:
        for link in _LINKS:
            lab = LABS[link["lab"]]
            lab(**lab.from_link(link)[0])

    with ThreadPoolExecutor(1) as pool:
        pool.submit(open_all).result()


def play_presets_in_background() -> threading.Thread:
    def play() -> None:
        began = resumed = time.monotonic()
        kernels.backend.loops()  # waits for them: the torch path would round another way
        keep_for_good()
        flows = film.play_presets(LABS["flow"].settings_for)
        for _ in chain(flows, flight.play_presets(LABS["flock"].settings_for)):
            priority.give_way(time.monotonic() - resumed)
            resumed = time.monotonic()
            if not threading.main_thread().is_alive():
                return
        log.warning("The presets are ready, after %.0f s", time.monotonic() - began)

    (thread := threading.Thread(target=play, name="sdnlab presets")).start()
    return thread
