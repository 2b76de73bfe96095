"""Fills the caches that visitors share, so that the first of them does not wait."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

from sdnlab import kernels
from sdnlab.lab.common import turns
from sdnlab.lab.common.cache import kept_for_good
from sdnlab.lab.flock import flight
from sdnlab.lab.flow import film
from sdnlab.lab.site.page import LABS
from sdnlab.lab.theory.state import TheoryState

log = logging.getLogger(__name__)

_LINKS = [
    *({"lab": name} for name in LABS),
    {"lab": "classify", "model": "shapes", "effect": "1"},
    {"lab": "flow", "mode": "learnt"},
    {"lab": "manifold", "plane": "data"},
    *({"lab": "theory", "topic": topic} for topic in TheoryState.param.topic.objects),
]


def open_each_lab() -> None:
    """In a thread, where a lab has no event loop and so computes all that it shows at once."""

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
        with kept_for_good():
            for _ in chain(film.play_presets(), flight.play_presets()):
                turns.give_way(time.monotonic() - resumed)
                resumed = time.monotonic()
                if not threading.main_thread().is_alive():
                    return
        log.warning("The presets are ready, after %.0f s", time.monotonic() - began)

    (thread := threading.Thread(target=play, name="sdnlab presets")).start()
    return thread
