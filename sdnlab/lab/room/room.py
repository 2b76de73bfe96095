"""A room: its scene, its wall and its model, and the pages that are in it.

Only the server's event loop touches a room, so there is no lock.
"""

import asyncio
import time
from dataclasses import dataclass, field, replace

from sdnlab.errors import InputError
from sdnlab.lab.inputs import models
from sdnlab.lab.room.scene import Scene
from sdnlab.lab.room.wall import Wall
from sdnlab.lab.train.jobs import Job
from sdnlab.models import Classifier

MAX_STUDENTS = 100
SECONDS_BETWEEN = 0.5
"""Two drawings of one student, or two scenes."""


@dataclass(eq=False)
class Member:
    """One page. `student` is empty for the lecturer's."""

    student: str = ""
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Room:
    def __init__(self, code: str = "", key: str = "", scene: Scene | None = None):
        """`key` is the secret that only the lecturer's browser holds."""
        self.code, self.key, self.scene = code, key, scene or Scene()
        self.wall = Wall()
        self.asked: tuple[str, ...] = ()
        self.job: Job | None = None
        self.held_out = 0
        """The students whose drawings validate the job."""
        self.model = b""
        """The file of the one that was sent last."""
        self.closed = False
        self.members: set[Member] = set()
        self.used = time.monotonic()
        self._sent_at: dict[str, float] = {}

    @property
    def students(self) -> set[str]:
        return {member.student for member in self.members} - {""}

    @property
    def model_key(self) -> str:
        """It follows from the model, so students' links still lead to it after a restart."""
        return models.key_of(self.model) if self.model else ""

    def admit(self, member: Member) -> None:
        if member.student and len(self.students | {member.student}) > MAX_STUDENTS:
            raise InputError(f"Room {self.code} is full: it takes {MAX_STUDENTS} students.")
        self.members.add(member)
        self.changed()

    def dismiss(self, member: Member) -> None:
        self.members.discard(member)
        self.changed()

    def changed(self, *, for_all: bool = False) -> None:
        """Wake the lecturer's pages, or everyone's."""
        self.used = time.monotonic()
        for member in self.members:
            if for_all or not member.student:
                member.woken.set()

    # What a student can do

    def receive(self, student: str, label: str, strokes: str) -> None:
        self._check_rate(student)
        self.wall.add(student, label, strokes)
        self._sent_at[student] = time.monotonic()
        self.changed()

    # What only the lecturer can

    def show(self, scene: Scene, asked: tuple[str, ...] = ()) -> None:
        self._check_rate("")
        self.scene, self.asked = replace(scene, number=self.scene.number + 1), asked
        self._sent_at[""] = time.monotonic()
        self.changed(for_all=True)

    def ask(self, names: list[str]) -> None:
        """With no names, it stops asking. A model that knows them all stays on the phones."""
        if not names:
            self.asked = ()
            return self.changed(for_all=True)
        asked = self.wall.open_classes(names)
        knows = self.model and set(asked) <= set(self._served().classes)
        link = {"trained": self.model_key} if knows else {}
        return self.show(Scene(link={"drawing": "", **link}), asked)

    def hand_out(self, model: bytes) -> None:
        self._check_rate("")
        self.keep(model)
        self.show(Scene(link={"drawing": "", "trained": self.model_key}), self.asked)

    def keep(self, model: bytes) -> None:
        self.model = model
        self._served()

    def close(self) -> None:
        self.closed = True
        if self.job:
            self.job.end("stopped")
        self.changed(for_all=True)

    def _served(self) -> Classifier:
        if not isinstance(model := models.dropped(self.model, "the room’s model"), Classifier):
            raise InputError("A room’s model must be a classifier.")
        models.put(models.StoredModel(model), self.model_key)
        return model

    def _check_rate(self, sender: str) -> None:
        if time.monotonic() - self._sent_at.get(sender, -SECONDS_BETWEEN) < SECONDS_BETWEEN:
            raise InputError("Not so fast: nothing was sent. Press again.")
