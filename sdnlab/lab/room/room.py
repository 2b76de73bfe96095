"""A room: its scene, its wall and its model, and the pages that are in it.

Only the server's event loop touches a room, so there is no lock.
"""

import asyncio
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sdnlab.errors import InputError
from sdnlab.lab.inputs import models
from sdnlab.lab.room.scene import Scene
from sdnlab.lab.room.wall import Wall
from sdnlab.lab.train.jobs import Job
from sdnlab.models import Classifier
from sdnlab.models.checkpoint import to_bytes

MAX_STUDENTS = 100
SECONDS_BETWEEN = 0.5
"""The least time between two drawings of one student, or between two scenes."""


@dataclass(eq=False)
class Member:
    """A page in a room. `student` is empty for the lecturer's."""

    student: str = ""
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Trained(NamedTuple):
    """A model's file, and its accuracy on the drawings of the students who were held out."""

    file: bytes = b""
    accuracy: float = 0.0
    held_out: int = 0


class Room:
    def __init__(self, code: str = "", key: str = "", scene: Scene | None = None):
        """`key` is the secret that only the lecturer's browser holds."""
        self.code, self.key, self.scene = code, key, scene or Scene()
        self.wall = Wall()
        self.asked: tuple[str, ...] = ()
        self.job: Job | None = None
        self.trained = Trained()
        """The newest model, whether or not it was sent."""
        self.model = b""
        """The file of the model that was sent last."""
        self.closed = False
        self.led = 0.0
        """When a lecturer's page last entered, in seconds since 1970."""
        self._held_out, self._step = 0, 0.0
        self.members: set[Member] = set()
        self.used = time.monotonic()
        self._sent_at: dict[str, float] = {}

    @property
    def students(self) -> set[str]:
        return {member.student for member in self.members} - {""}

    @property
    def model_key(self) -> str:
        """The key of the model that was sent, which is the same after a restart."""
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
        if self._is_too_soon("") and (scene, asked) == (self.scene, self.asked):
            return  # a double tap
        self._check_rate("")
        self.scene, self.asked = replace(scene, number=self.scene.number + 1), asked
        self._sent_at[""] = time.monotonic()
        self.changed(for_all=True)

    def ask(self, names: list[str]) -> None:
        """Ask for these drawings, or for none. A model that knows them all stays on the phones."""
        if not names:
            self.asked = ()
            return self.changed(for_all=True)
        asked = self.wall.open_classes(names)
        knows = self.model and set(asked) <= set(self._served().classes)
        link = {"trained": self.model_key} if knows else {}
        return self.show(Scene(link={"drawing": "", **link}), asked)

    def train(self, job: Job, held_out: int) -> None:
        """Take a job that validates on so many students. The last model stays until it has one."""
        self.collect_model()
        if self.job:
            self.job.end("stopped")
        self.job, self._held_out, self._step = job, held_out, 0
        self.changed()

    def collect_model(self) -> None:
        """Make the job's newest model the room's, which outlasts the job."""
        job = self.job
        if job and job.rows and job.latest and (row := job.rows[-1])["step"] != self._step:
            file, self._step = to_bytes(job.latest.model), row["step"]
            self.trained = Trained(file, row["validation_accuracy"], self._held_out)

    def hand_out(self, model: bytes) -> None:
        if model != self.model:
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

    def _is_too_soon(self, sender: str) -> bool:
        return time.monotonic() - self._sent_at.get(sender, -SECONDS_BETWEEN) < SECONDS_BETWEEN

    def _check_rate(self, sender: str) -> None:
        if self._is_too_soon(sender):
            raise InputError("Not so fast: nothing was sent. Press again.")
