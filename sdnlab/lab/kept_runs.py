"""The runs that tabs have played, for Undo and for a tab's next page to come back to.

No settings would make a steered run again, so its frames are kept. A run is under a key that stands
for its page and its scene. When its page has gone, it goes where any process can find it.
"""

import json
import secrets
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import TTLCache
from tornado.ioloop import IOLoop
from tornado.process import task_id

from sdnlab.lab.components.player import Frame, Player, dumps
from sdnlab.lab.concurrency import exchange
from sdnlab.lab.concurrency.threads import has_loop
from sdnlab.lab.history import Step

KEPT_BYTES = 400 << 20
"""All runs may take this much in a process. Those that were played longest ago make room."""
_RECENT = 3  # runs that a page leaves for other processes
_MAX_PUT_AWAY = 3
_MAX_PAGES = 100  # earlier pages of a tab in which a run is looked for


class KeptRun(NamedTuple):
    frames: Sequence[Frame]
    position: int
    link: Mapping[str, str] | None
    """These were the lab's settings when the run was last seen. None fits no settings."""
    is_private: bool = False
    """Whether it may come from a visitor's file."""
    text: str = ""
    """These are the frames as `dumps` wrote them. If it has none, a run is simulated again."""
    played: int = 0
    """This many of the frames have been seen, though the playhead may have gone back since."""
    digest: str = ""
    """For a run that was put away, this is the digest of its last frame, and so its name."""
    files: Mapping[str, str] | None = None
    """For a run that was put away, these identify the files of its step, by parameter."""
    step: Step | None = None
    """For a run that was put away, this is its last step, unless another process had it."""

    @property
    def nbytes(self) -> int:
        """The frames' size is estimated from up to 16 of them, as if they shared no array."""
        some = self.frames[:: 1 + len(self.frames) // 16]
        size = sum(getattr(field, "nbytes", 0) for frame in some for field in vars(frame).values())
        files = sum(file.nbytes for file in self.step.files.values()) if self.step else 0
        return (len(self.frames) or 1) * (1000 + size // (len(some) or 1)) + len(self.text) + files

    def is_prefix_of(self, frames: Sequence[Frame]) -> bool:
        """Return whether these frames begin with all of this run, which was put away."""
        return len(frames) >= self.played and frames[self.played - 1].digest() == self.digest

    def load_into(self, player: Player) -> None:
        """Pause the player where this run was, unless it holds frames of other data."""
        player.playing = False
        if self.text:
            player.loads(self.text, 0)
        elif self.frames and self.frames[0].origin == player.frames[0].origin:
            player.load(*self.frames)
        elif self.frames:
            return
        if self.position < self.played - 1 < len(player.frames):
            player.position = self.played - 1  # so that the lab knows how far it was played
        player.position = min(self.position, len(player.frames) - 1) if self.text else self.position


NO_RUN = KeptRun((), 0, None)
"""A scene that was started afresh has this, which hides the runs of earlier pages."""

_runs: TTLCache[str, KeptRun] = TTLCache(
    KEPT_BYTES, exchange.TTL_SECONDS, getsizeof=lambda run: run.nbytes
)

_open_pages: WeakValueDictionary[str, "KeptRuns"] = WeakValueDictionary()


class KeptRuns:
    """A page's runs by scene. For a scene that it has not played, it finds an earlier page's.

    Each page writes only under its own key. The page before it may still be open, if the tab was
    duplicated or its socket closes late, and neither may overwrite the other's runs.
    """

    def __init__(self) -> None:
        self.pages = [secrets.token_urlsafe(16)]
        """These are the keys of the tab's pages, from this one back."""
        self.scenes: list[str] = []
        """These are the scenes whose runs were kept last, the newest first."""
        self.put_away: Sequence[KeptRun] = ()
        """These are the steered runs that others have replaced, as Last run offers them."""
        self._missing: list[str] = []  # the page that has them may still be open elsewhere
        _open_pages[self.pages[0]] = self

    def keys(self) -> dict[str, list[str]]:
        """Return what the tab keeps, for its next page to inherit."""
        names = [*(run.digest for run in self.put_away), *self._missing]
        return {"pages": self.pages, "put_away": names}

    def inherit(self, keys: Mapping[str, Sequence[str]]) -> None:
        self.pages[1:] = map(str, keys["pages"][:_MAX_PAGES])
        runs = {name: self.find(name) for name in keys["put_away"][: 2 * _MAX_PUT_AWAY]}
        self._missing = [name for name, run in runs.items() if run is None]
        self.set_put_away([run for run in runs.values() if run and run.digest])

    def add_put_away(self, run: KeptRun) -> None:
        """Put a run first in `put_away`, unless it is a prefix of one there. Its prefixes go."""
        if not any(
            run.digest == old.digest or run.is_prefix_of(old.frames) for old in self.put_away
        ):
            others = [old for old in self.put_away if not old.is_prefix_of(run.frames)]
            self.set_put_away([run, *others])

    def set_put_away(self, runs: Sequence[KeptRun]) -> None:
        """Set `put_away` to the first three of these runs, and delete those that leave it."""
        before, self.put_away = {run.digest for run in self.put_away}, runs[:_MAX_PUT_AWAY]
        for name in before - {run.digest for run in self.put_away}:
            self.discard(name)
        for run in self.put_away:
            self._write(run.digest, run, is_new=run.digest not in before)

    def find(self, scene: str) -> KeptRun | None:
        for page in self.pages:
            if (run := _runs.get(key := f"{page}-{scene}")) is not None:
                return run
            if text := exchange.read("runs", key):
                return KeptRun(*json.loads(text))
        return None

    def keep(self, scene: str, run: KeptRun, *, only_recent: bool = False) -> None:
        """Keep a scene's run. With `only_recent`, give up all but those of the last few scenes."""
        self._write(scene, run, is_new=scene not in self.scenes)
        self.scenes = [*dict.fromkeys([scene, *self.scenes])]
        if only_recent and self.scenes[_RECENT:]:
            self.discard(self.scenes[-1])
        del self.scenes[_RECENT:]

    def _write(self, name: str, run: KeptRun, *, is_new: bool) -> None:
        if is_new:  # earlier pages' runs of that name go, unless another tab may want them
            others = [each.pages for each in _open_pages.values() if each is not self]
            for page in {*self.pages}.difference(*others):
                _remove(f"{page}-{name}")
        if run.nbytes <= KEPT_BYTES:
            _runs[f"{self.pages[0]}-{name}"] = run

    def discard(self, scene: str) -> None:
        """Give up this page's run of a scene."""
        _remove(f"{self.pages[0]}-{scene}")

    def close(self, unsteered: str | None) -> None:
        """Leave the last runs for whichever process the tab reaches next, if there are several.

        Args:
            unsteered: a scene whose run its settings make again, so that no frames are written.
        """
        _open_pages.pop(self.pages[0], None)
        names = [*self.scenes, *(run.digest for run in self.put_away)]
        self.set_put_away(self.put_away)  # anew, in case the cache has let them go
        if names and has_loop():  # the cache frees nothing by itself
            IOLoop.current().call_later(exchange.TTL_SECONDS + 1, _runs.expire)
        for name in names if task_id() is not None else ():
            _hand_over(f"{self.pages[0]}-{name}", with_frames=name != unsteered)


def _remove(key: str) -> None:
    _runs.pop(key, None)
    exchange.remove("runs", key)


def _hand_over(key: str, *, with_frames: bool) -> None:
    run = _runs.get(key)
    if run is None or (with_frames and run.nbytes > 2 * exchange.MAX_BYTES):
        return  # to write a large one out would hold up every page, and in vain
    frames = run.text or (dumps(run.frames) if with_frames else "")
    text = json.dumps(run._replace(frames=(), text=frames, step=None))
    if exchange.try_write_expiring("runs", key, text.encode(), is_private=run.is_private):
        del _runs[key]
