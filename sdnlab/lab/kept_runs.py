"""The runs that tabs have played, for Undo and for a tab's next page to come back to.

No settings would make a steered run again, so its frames are kept. A run is under a key that stands
for its tab and its scene. When its page has gone, it goes where any process can find it.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cachetools import TTLCache
from tornado.ioloop import IOLoop
from tornado.process import task_id

from sdnlab.lab.components.player import Frame, Player, dumps
from sdnlab.lab.concurrency import exchange
from sdnlab.lab.concurrency.threads import has_loop

KEPT_BYTES = 400 << 20
"""All runs may take this much in a process. Those that were played longest ago make room."""


class KeptRun(NamedTuple):
    frames: Sequence[Frame]
    position: int
    link: Mapping[str, str]
    """These were the lab's settings when the run was last seen."""
    is_private: bool
    """Whether it may come from a visitor's file."""
    text: str = ""
    """These are the frames as `dumps` wrote them. If it has none, a run is simulated again."""

    @property
    def nbytes(self) -> int:
        """The run's size is estimated from up to 16 frames, as if they shared no array."""
        some = self.frames[:: 1 + len(self.frames) // 16]
        size = sum(getattr(field, "nbytes", 0) for frame in some for field in vars(frame).values())
        return len(self.frames) * (1000 + size // len(some))

    def load_into(self, player: Player) -> None:
        """Pause the player where this run was, unless it holds frames of other data."""
        player.playing = False
        if self.text:
            player.loads(self.text, self.position)
        elif not self.frames:
            player.position = self.position
        elif self.frames[0].origin == player.frames[0].origin:
            player.load(*self.frames)
            player.position = self.position


_runs: TTLCache[str, KeptRun] = TTLCache(
    KEPT_BYTES, exchange.TTL_SECONDS, getsizeof=lambda run: run.nbytes
)


def keep(key: str, run: KeptRun) -> None:
    if run.nbytes <= KEPT_BYTES:
        _runs[key] = run


def find(key: str) -> KeptRun | None:
    if key not in _runs and (text := exchange.read("runs", key)):
        return KeptRun(*json.loads(text))
    return _runs.get(key)


def discard(key: str) -> None:
    _runs.pop(key, None)
    exchange.remove("runs", key)


def hand_over(key: str, *, is_steered: bool) -> None:
    """Leave a run for whichever process the tab reaches next, if there are several."""
    if has_loop():  # the cache frees nothing by itself
        IOLoop.current().call_later(exchange.TTL_SECONDS + 1, _runs.expire)
    if task_id() is None or (run := _runs.get(key)) is None:
        return
    exchange.remove("runs", key)  # an older one
    if is_steered and run.nbytes > 2 * exchange.MAX_BYTES:
        return  # to write it out would hold up every page, and in vain
    text = json.dumps(run._replace(frames=(), text=dumps(run.frames) if is_steered else ""))
    if exchange.try_write_expiring("runs", key, text.encode(), is_private=run.is_private):
        del _runs[key]
