"""What the wall does with its room: it removes drawings, trains, and hands the model out."""

from typing import Any

import param

from sdnlab.errors import InputError
from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.common.state import State
from sdnlab.lab.parts.background import explained, in_thread
from sdnlab.lab.room import plane, training
from sdnlab.lab.room.door import Door
from sdnlab.lab.room.room import Room
from sdnlab.lab.room.wall import Drawing
from sdnlab.lab.train.run import Run
from sdnlab.models.checkpoint import to_bytes


class WallState(State):
    view: param.Selector[str] = param.Selector(objects=["drawings", "plane"], label="View")


class WallActions(Dashboard, WallState):
    """It shows the room that its page leads. A student's page is never given that room."""

    def __init__(self, **params: Any):
        self._door: Door | None = None
        self._starting = False
        self._handed: object = None
        super().__init__(**params)

    @property
    def _room(self) -> Room:
        return self._door.lecturer.room if self._door else Room()

    def _prepare(self) -> None:
        self._run = Run(self._update_soon, lambda: self._browser.on_page)
        self._redraws.insert(0, self._follow_job)
        self._plane = self._compute(
            lambda _, *shown: plane.layers(*shown), (), more=self._on_the_plane
        )

    def _on_the_plane(self) -> tuple | None:
        found = self._room.wall
        return (tuple(found.drawings), tuple(found.classes)) if self.view == "plane" else None

    def _follow_job(self) -> None:
        if (job := self._room.job) is None and self._run.job:
            self._run = Run(self._update_soon, lambda: self._browser.on_page)
        elif job and job is not self._run.job:
            self._run.follow(job)

    def _undo(self) -> None:
        self._room.wall.put_back()
        self._room.changed()

    def _remove(self, drawing: Drawing) -> None:
        self._room.wall.remove(drawing)
        self._room.changed()
        self._update()

    async def _train(self) -> None:
        room, self._starting = self._room, True
        self._notices.settle("room")
        self._update()
        try:
            job, held_out = await in_thread(training.new_job, room.wall.drawings)
            self._run.begin(job, paused=False)
            room.job, room.held_out = job, held_out
            room.changed()
        except Exception as error:
            self._notices.say("room", explained(error))
        self._starting = False
        self._update()

    def _model(self) -> bytes:
        if latest := self._run.latest:
            return to_bytes(latest.model)
        if self._room.model:
            return self._room.model
        raise InputError("There is no model yet: press Train on the wall.")

    def _hand_out(self) -> None:
        self._room.hand_out(self._model())
        self._handed = self._run.latest

    def _is_out(self) -> bool:
        room, latest = self._room, self._run.latest
        is_newest = not latest or latest is self._handed
        return is_newest and room.scene.link.get("trained") == room.model_key
