"""What the Flock lab does when its parameters change, and with what a visitor gives it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from sdnlab.data.painting import Flock
from sdnlab.errors import InputError
from sdnlab.lab.common.moving import MovingLab
from sdnlab.lab.common.upload import Opened, Upload
from sdnlab.lab.flock import flight, scenes
from sdnlab.lab.flock.flight import MEASURED_IN_FLIGHT, Scene
from sdnlab.lab.flock.scenes import MAX_FLOCKS
from sdnlab.lab.flock.state import DYNAMICS, MAX_BIRDS, SCENE, FlockState
from sdnlab.lab.parts.gestures import Drag
from sdnlab.models import FlockPredictor


class FlockActions(MovingLab, FlockState):
    _undoable = SCENE
    _covered: ClassVar = {"file": ("flocks",)}
    _kind = FlockPredictor

    def _prepare(self) -> None:
        self.player = self._new_player(
            lambda last: flight.frames_after(self._frozen(), last), whole_times=True
        )
        self._loaded: tuple | None = None
        self._editing: Callable[[Drag], list[Flock]] | None = None
        on = (*SCENE, "birds", "trained", "network")
        self._scene = self._compute(flight.scene, on, then=self._begin, quick=True)
        self._score = self._compute(lambda _, *asked: flight.score(*asked), (), more=self._measured)
        self.param.watch(lambda *_: setattr(self.player, "playing", False), list(SCENE))
        self.param.watch(lambda *_: self.player.steer(), [*DYNAMICS, "birds"])

    def _implied(self, changed: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        if changed & {"preset", "flocks", "file"}:
            return {"file": None, "aims": ""} | ({"flocks": None} if "preset" in changed else {})
        return {}

    def _begin(self, found: Scene | None) -> None:
        """Birds in flight fly on if only their number or the network has changed."""
        in_flight = self.player.position or self.player.playing
        if not (found and found.key == self._loaded and in_flight):
            self.player.load(*[found.first] if found else [])
        self._loaded = found.key if found else None

    def _is_steered(self) -> bool:
        now = [*self.dynamics(), self.file.value.birds.size if self.file else self.birds]
        return any(frame.dynamics != now for frame in self.player.frames[1:])

    def _was_steered(self, frames: Sequence[Any]) -> bool:
        return any(frame.dynamics != frames[1].dynamics for frame in frames[2:])

    def _restart(self) -> None:
        self._loaded = None
        self._begin(self._scene.value)

    def _measured(self) -> tuple | None:
        frame, found = self.player.measured, self._scene.current
        most = MEASURED_IN_FLIGHT if self.player.playing else MAX_BIRDS
        return (found, frame, most) if found and frame and frame.step else None

    def _axes(self) -> Sequence[str]:
        return "x", "y", "vx", "vy"

    def _read(self, state: Any, upload: Upload, slot: str, options: dict[str, Any]) -> Opened:
        return flight.read(upload, options)

    def _table(self) -> Callable[[], bytes]:
        if not (found := self._scene.value):
            raise InputError("There are no birds to save.")
        frames = self.player.frames[: self.player.index + 1]
        return partial(flight.as_csv, frames, found.origin, self.file and self.file.value)

    # The pointer

    def _drag(self, drag: Drag) -> None:
        if drag.began:
            self._editing = self._take_hold(drag)
        if self._editing:
            self._assign(file=None, **scenes.written(self._editing(drag)))

    def _take_hold(self, drag: Drag) -> Callable[[Drag], list[Flock]] | None:
        """What the drag will make of the scene: it aims a flock, or paints another."""
        in_flight, flocks = self.player.position or self.player.playing, self.painted()
        self.player.param.update(playing=False, position=0)
        held = drag.grabbed([scenes.tip(flock) for flock in flocks])
        if in_flight:
            return None
        if held is None and len(flocks) >= MAX_FLOCKS:
            full = f"A scene holds up to {MAX_FLOCKS} flocks. Undo or clear to paint others."
            self._notices.say("scene", full)
            return None
        self._remember()
        middle = np.mean([flock.path.mean(0) for flock in flocks] or [[0, 0]], 0)

        def edited(now: Drag) -> list[Flock]:
            if held is None:
                return [*flocks, scenes.aimed(Flock(now.path, (0, 0), self.brush), middle, 0.1)]
            turned = scenes.aimed(flocks[held], now.place) if len(now.path) > 1 else flocks[held]
            return [*flocks[:held], turned, *flocks[held + 1 :]]

        return edited
