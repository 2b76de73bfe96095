"""The player: Python makes frames ahead of the playhead, and the browser plays them."""

import hashlib
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import param

from sdnlab.errors import InputError
from sdnlab.lab.components import wire
from sdnlab.lab.components.component import Component, script
from sdnlab.lab.components.style import icons, sheet
from sdnlab.lab.concurrency.threads import explained, in_thread, spawn

RATE = 30
"""Frames a second, at speed 1."""
SPEEDS = (0.25, 0.5, 1, 2, 4)
MAX_FRAMES = 3000
MEASURED_EVERY = 15
"""In play, labs measure one frame in this many, so that visitors share the answers."""

_AHEAD = 45  # frames made ahead of the playhead, at speed 1; more, when reports come seldom
_LONGEST_GAP = 1.5  # seconds between two reports
_KEPT = 5  # frames that still play after a change, while new ones are on their way
_SENT_TOGETHER = 20
_MOST_RECALLED = 200 << 20  # characters


class Frame:
    """A moment of a run: its time, and any fields for layers to name. `end` marks the last one."""

    on_gpu = False
    """Whether a GPU computed it."""
    clock = ""
    """What the player's clock says, in place of the time to three figures."""
    origin = ""
    """Names the data that it was made from. Frames of other data are never joined to it."""
    moving_fields: ClassVar[tuple[str, ...]] = ()
    """These fields hold the points' positions, which `digest` hashes."""

    def __init__(self, time: float = 0.0, end: str | None = None, **fields: Any):
        self.time, self.end = time, end
        vars(self).update(fields)

    def replace(self, **fields: Any) -> Self:
        return type(self)(**vars(self) | fields)

    def digest(self) -> str:
        """Return a hash of its time and its moving fields, which is the same after `dumps`."""
        fields = [self.time, *map(vars(self).get, self.moving_fields)]
        return hashlib.sha256(wire.encode(fields).encode()).hexdigest()[:32]

    def lack(self, name: str) -> str:
        return f"the frame has no field {name!r}, only {', '.join(vars(self))}"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(self.lack(name))


class Player(Component):
    """Plays frames on the stages that were given it.

    Args:
        advance: from a frame to the next, or to a list of the next few. It runs in a thread.
        first: the frame to start from; `load` sets another.
    """

    position = param.Integer(0, bounds=(0, None), doc="The playhead, in frames")
    playing = param.Boolean(False)
    speed: param.Selector[float] = param.Selector(objects=list(SPEEDS), default=1)
    frames = param.List(doc="Those made so far")
    fault = param.String(doc="Why the last frames could not be made")
    recording = param.Boolean(False)
    key = param.String()

    _esm, _importmap = script("player")
    _constants: ClassVar = {"rate": RATE, "speeds": list(SPEEDS)}
    _synced = ("key",)
    _stylesheets: ClassVar = [
        sheet("button"),
        sheet("player"),
        icons("play", "pause", "reset", "back", "forward"),
    ]

    def __init__(
        self,
        advance: Callable[[Any], Frame | Sequence[Frame]] | None = None,
        first: Frame | None = None,
        **params: Any,
    ):
        params = {"margin": (5, 10)} | params
        if not {"sizing_mode", "width"} & params.keys():
            params["sizing_mode"] = "stretch_width"
        super().__init__(
            frames=_checked([] if first is None else [first]), key=secrets.token_hex(6), **params
        )
        self._advance = advance
        self.load_count = 0
        """It rises with each `load`, and so tells one run from the next."""
        self._order = 0  # counts Python's orders, so that a report which crossed one is ignored
        self._making = self._stale = self._reporting = False
        self._reported = self._gap = 0.0
        self._recalled: list[Frame] = []
        self._recalled_size = 0
        self.param.watch(self._ordered, ["position", "playing", "speed"], precedence=0)
        self.param.watch(lambda event: self._tell(fault=event.new), "fault")

    @property
    def index(self) -> int:
        return max(0, min(self.position, len(self.frames) - 1))

    @property
    def frame(self) -> Any:
        """The one under the playhead, if there is one."""
        return self.frames[self.index] if self.frames else None

    @property
    def measured(self) -> Any:
        index = self.index - (self.index % MEASURED_EVERY if self.playing else 0)
        return self.frames[index] if self.frames else None

    @property
    def finished(self) -> bool:
        return bool(self.frames) and self.frame.end is not None

    def load(self, *frames: Frame) -> None:
        """Start anew from these, or from nothing."""
        _checked(frames)
        self.load_count += 1
        self._set_frames(frames)

    def _set_frames(self, frames: Sequence[Frame]) -> None:
        self._stale = False
        self._send_frames(0, frames)
        self._command(position=0)
        with param.parameterized.batch_call_watchers(self):
            self.param.update(
                frames=list(frames), position=0, playing=self.playing and bool(frames)
            )
        self._make()

    def steer(self) -> None:
        """Something has changed: make the frames beyond the playhead again."""
        self._stale = True
        if not (self.playing and self._making):
            self._cut()
        self._make()

    def truncate(self, count: int) -> None:
        """Drop all but the first `count` frames, and move the playhead back if it is past them."""
        self.position = min(self.position, count - 1)
        self._cut(count)
        self._make()

    def amend(self, old: Frame, new: Frame) -> None:
        """Put another frame in the place of one, and keep those around it."""
        if old in self.frames:
            self._send_frames(self.frames.index(old), [new], kept=True)
            self.frames = [new if frame is old else frame for frame in self.frames]

    def record(self, stem: str) -> None:
        """Play from the start, and have the browser save a film of it."""
        self._command(position=0, playing=True, record=stem)
        self._set_reported(position=0, playing=True, recording=True)

    def loads(self, text: str, position: int) -> None:
        """Take up a run from `dumps`, if it is of the same data as the present one."""
        self.load_count += 1
        self._on_recall(text)
        self._on_resume(position)

    async def frames_after(self, last: Frame, count: int) -> list[Frame]:
        """Return the next few frames of a run that has `count` so far. The player keeps none."""
        return await in_thread(self._batch, self._advance, last, count)

    def _ordered(self, *events: Any) -> None:
        if not self._reporting:
            self._command(**{event.name: event.new for event in events})
        self._make()

    def _command(self, **message: object) -> None:
        self._order += 1
        self._reported = time.monotonic()
        self._tell(order=self._order, **message)

    def _cut(self, count: int | None = None) -> None:
        gone = min(_LONGEST_GAP, time.monotonic() - self._reported) * RATE * self.speed
        count = count or self.index + 1 + (round(gone) + _KEPT if self.playing else 0)
        self._stale, frames = False, self.frames[:count]
        if frames and self._advance:
            frames[-1] = frames[-1].replace(end=None) if frames[-1].end is not None else frames[-1]
            self._send_frames(len(frames) - 1, frames[-1:])
            self.frames = frames

    @property
    def _wants_more(self) -> bool:
        ahead = (_AHEAD + RATE * self._gap) * max(1, self.speed) if self.playing else 0
        is_open = self._advance is not None and self.frames and self.frames[-1].end is None
        return bool(is_open) and len(self.frames) <= self.position + ahead

    def _make(self) -> None:
        if not self._making and self._wants_more:
            self._making = True
            spawn(self._make_frames(), shown=self._heard)

    async def _make_frames(self) -> None:
        try:
            while self._advance and self._wants_more:
                before = self.frames
                made = await self.frames_after(before[-1], len(before))
                if self.frames is before:
                    self._send_frames(len(before), made)
                    self.param.update(frames=before + made, fault="")
                if self._stale:
                    self._cut()
        except Exception as error:
            self.param.update(fault=explained(error), playing=False, position=self.index)
        finally:
            self._making = False

    @staticmethod
    def _batch(advance: Callable[[Any], Any], last: Frame, count: int) -> list[Frame]:
        """Single frames are gathered for a moment, since each message has a cost."""
        made: list[Frame] = []
        until = time.monotonic() + 0.05
        while last.end is None:
            more = advance(last)
            made += more if isinstance(more, Sequence) else [more]
            if not made or not isinstance(last := made[-1], Frame):
                raise InputError("a player’s function must return a Frame, or a list of them")
            if isinstance(more, Sequence) or len(made) >= 10 or time.monotonic() > until:
                break
        if count + len(made) >= MAX_FRAMES:
            made[-1] = last.replace(end=f"Stopped after {MAX_FRAMES:,} frames.")
        return made

    def _send_frames(self, first: int, frames: Sequence[Frame], *, kept: bool = False) -> None:
        for start in range(0, max(1, len(frames)) if self._heard else 0, _SENT_TOGETHER):
            some = [vars(frame) for frame in frames[start : start + _SENT_TOGETHER]]
            self._tell(first=first + start, frames=changes(some), kept=kept)

    def _set_reported(self, **values: object) -> None:
        self._reporting = True
        try:
            self.param.update(**values)
        finally:
            self._reporting = False

    def _on_hello(self) -> None:
        self._heard = True
        self._send_frames(0, self.frames)
        self._tell(**{"fault": self.fault} if self.fault else {})
        self._command(
            position=self.position, speed=self.speed, **{"playing": True} if self.playing else {}
        )

    def _on_report(self, order: int, position: int, ran_out: bool, **values: Any) -> None:
        was_steered = self._stale or (self.frames[position:] and self.frames[position].end is None)
        if order == self._order and ran_out and self.playing and was_steered:
            self._command(playing=True)  # the end that it met is no longer one
        elif order == self._order:
            since, self._reported = time.monotonic() - self._reported, time.monotonic()
            self._gap = min(since, _LONGEST_GAP) if self.playing and since > 0.5 else 0.0
            self._set_reported(
                position=min(position, MAX_FRAMES),
                **{name: values[name] for name in ("playing", "speed", "recording")},
            )

    def _on_recall(self, text: str) -> None:
        """After a lost connection the page sends back the messages that made its film."""
        self._recalled_size += len(text)
        if not self.frames or self._recalled_size > _MOST_RECALLED:
            return
        message, model, fields = wire.decode(text), self.frames[0], {}
        made = [model.replace(**(fields := fields | new)) for new in message["frames"]]
        if all(_is_like(frame, model) for frame in made):
            first = message["first"]
            self._recalled[first : first + len(made) if message["kept"] else None] = made

    def _on_resume(self, position: int) -> None:
        frames, self._recalled = self._recalled[:MAX_FRAMES], []
        if frames:
            self._set_frames(frames)  # it may hold the same run already
            self.position = min(position, len(frames) - 1)


def dumps(frames: Sequence[Frame]) -> str:
    """Return frames as a message, which a player's `loads` takes in another process."""
    return wire.encode({"first": 0, "frames": changes([*map(vars, frames)]), "kept": False})


def changes(frames: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return each frame's fields, without those that it shares with the frame before."""
    return [
        {name: value for name, value in now.items() if before.get(name, now) is not value}
        for before, now in zip([{}, *frames], frames, strict=False)
    ]


def _checked(frames: Sequence[object]) -> list[Any]:
    for frame in frames:
        if not isinstance(frame, Frame):
            raise InputError(f"a player takes a Frame(name=...), not {type(frame).__name__}")
    return list(frames)


def _is_like(frame: Frame, model: Frame) -> bool:
    """Return whether a frame that came back has the model's data, fields and shapes."""
    if frame.origin != model.origin or (vars(frame).keys() ^ vars(model).keys()) - {"on_gpu"}:
        return False
    return all(
        np.shape(getattr(frame, name))[1:] == array.shape[1:]
        and np.isfinite(getattr(frame, name)).all()
        for name, array in vars(model).items()
        if isinstance(array, np.ndarray)
    )
