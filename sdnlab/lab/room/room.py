"""A room: its scene, its wall and its model, and the pages that are in it.

The room itself is in the store. Each process has a copy, which it brings up to date before a change
and whenever another process has written. Only the server's event loop touches that copy.
"""

import asyncio
import contextvars
import json
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sdnlab.errors import InputError
from sdnlab.lab.base import Lab
from sdnlab.lab.concurrency import budget, store
from sdnlab.lab.concurrency.threads import has_loop, in_thread
from sdnlab.lab.inputs import models
from sdnlab.lab.inputs.upload import Upload
from sdnlab.lab.room.scene import Scene
from sdnlab.lab.room.wall import Drawing, Wall
from sdnlab.models import Classifier

MAX_STUDENTS = 100
SECONDS_BETWEEN = 0.5
"""The least time between two drawings of one student, or between two scenes."""
GONE_SECONDS = 10.0
"""A process that has been silent for this long has ended, with its pages and its training."""

_LOOK_SECONDS, _REPORT_SECONDS = 0.03, 2.0  # for others' changes; that this process is there


@dataclass(eq=False)
class Member:
    """A page in a room. `student` is empty for the lecturer's."""

    student: str = ""
    woken: asyncio.Event = field(default_factory=asyncio.Event)


class Trained(NamedTuple):
    """A model's key, and its accuracy on the drawings of the students who were held out."""

    key: str = ""
    accuracy: float = 0.0
    held_out: int = 0


class Progress(NamedTuple):
    """What the wall shows of its training. `live_at` is 0 once that has ended."""

    words: str = ""
    share: float = 0.0
    table: str = ""
    live_at: float = 0.0


class Room:
    def __init__(self, code: str = ""):
        self.code, self.scene, self.wall = code, Scene(), Wall()
        self.asked: tuple[str, ...] = ()
        self.progress, self.trained = Progress(), Trained()
        self.model = ""
        """The key of the model that was sent last."""
        self.closed = False
        self.led = 0.0
        """When a lecturer's page last entered, in seconds since 1970."""
        self.members: set[Member] = set()
        """The pages of this process."""
        self._elsewhere: set[str] = set()
        self._process, self._state = secrets.token_hex(8), ""
        self._sent_at: dict[str, float] = {}
        self.has_unread_files = False
        """Whether the scene has files in the store that this process has not read."""
        self._reading = asyncio.Lock()
        self._watching: asyncio.Task | None = None
        self._told: tuple[object, object] = None, None

    @property
    def students(self) -> set[str]:
        return ({member.student for member in self.members} | self._elsewhere) - {""}

    @property
    def is_training(self) -> bool:
        return time.time() - self.progress.live_at < GONE_SECONDS

    def admit(self, member: Member) -> None:
        with self.editing():
            if member.student and len(self.students | {member.student}) > MAX_STUDENTS:
                raise InputError(f"Room {self.code} is full: it takes {MAX_STUDENTS} students.")
            self._report(self.members | {member})
        self.members.add(member)
        self._wake()
        if has_loop() and (self._watching is None or self._watching.done()):
            self._watching = asyncio.create_task(self._watch(), context=contextvars.Context())

    def dismiss(self, member: Member) -> None:
        if member in self.members:
            self.members.remove(member)
            with suppress(InputError):
                self._report(self.members)
            self._wake()

    # What a student can do

    def receive(self, student: str, label: str, strokes: str) -> None:
        """Put a drawing on the wall. When this returns, it is in the store."""
        self._check_rate(student)
        with self.editing():
            self.wall.add(student, label, strokes)
        self._sent_at[student] = time.monotonic()

    async def read_files(self, lab: Lab) -> None:
        """Have a lab of its kind read the files of a scene that another process stored."""
        async with self._reading:
            values = (scene := self.scene).values_for(lab)
            if not self.has_unread_files or values is None:
                return
            settings, files = lab.settings_type(lab.defaults() | values), {}
            sql = "select slot, key, name, options, content from files where room = ?"
            for slot, key, name, options, content in store.query(sql, self.code):
                (upload := Upload(key, name, len(content))).receive(0, content)
                files[slot] = await in_thread(
                    lab.files.read, settings, upload, slot, json.loads(options)
                )
            if self.scene is scene:
                self.scene, self.has_unread_files = replace(scene, files=files), False

    # What only the lecturer can

    def show(
        self, scene: Scene, asked: tuple[str, ...] = (), uploads: Mapping[str, Upload] = {}
    ) -> None:
        """Send a scene. `uploads` are its files as they were dropped, by parameter."""
        if self._is_too_soon("") and (scene, asked) == (self.scene, self.asked):
            return  # a double tap
        self._check_rate("")
        with self.editing():
            if key := scene.link.get("trained"):
                models.store_for(self.code, key, models.file_of(key))
            self._store_files(scene, uploads)
            self.scene, self.asked = replace(scene, number=self.scene.number + 1), asked
        self._sent_at[""] = time.monotonic()

    def ask(self, names: list[str]) -> None:
        """Ask for these drawings, or for none. A model that knows them all stays on the phones."""
        with self.editing():
            asked = self.wall.open_classes(names)
            self.asked = self.asked if asked else ()
        if asked:
            model = models.get(self.model).model if self.model else None
            knows = isinstance(model, Classifier) and set(asked) <= set(model.classes)
            self.show(_blank_canvas(self.model if knows else ""), asked)

    def report(self, progress: Progress, file: bytes = b"", score: tuple = ()) -> None:
        """Say how far training is, with the file and the score of a newer model if there is one."""
        with self.editing():
            self.progress = progress
            if file:
                self.trained = Trained(self.keep(file), *score)

    def hand_out(self) -> None:
        """Send the newest model."""
        self.show(_blank_canvas(key := self.trained.key), self.asked)
        with self.editing():
            self.model = key

    def keep(self, file: bytes) -> str:
        """Store a model's file, while the room is being edited, and return its key."""
        models.store_for(self.code, key := models.key_of(file), file)
        return key

    def close(self) -> None:
        with self.editing():
            self.closed = True
            self._store_files(self.scene, {})

    def _is_too_soon(self, sender: str) -> bool:
        return time.monotonic() - self._sent_at.get(sender, -SECONDS_BETWEEN) < SECONDS_BETWEEN

    def _check_rate(self, sender: str) -> None:
        if self._is_too_soon(sender):
            raise InputError("Not so fast: the last press sent nothing.")

    # The store

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Store what is changed within, and tell the pages. After an error nothing has changed."""
        try:
            with store.transaction():
                self._load()
                stored = len(self.wall.sent)
                yield
                self._save(stored)
        except BaseException:
            self._state = ""
            with suppress(InputError):
                self.refresh()
            raise
        self._wake()

    def refresh(self) -> None:
        """Take up what other processes have changed."""
        with store.transaction(writes=False):
            self._load()
        self._wake()

    def _load(self) -> None:
        code, wall = self.code, self.wall
        if not (rows := store.query("select state from rooms where code = ?", code)):
            raise InputError(f"The server no longer has room {code}.")
        known = wall.sent if self._state else []
        sql = "select student, label, strokes from drawings where room = ? and place >= ?"
        newer = store.query(f"{sql} order by place", code, len(known))
        wall.sent = [*known, *(Drawing(*row) for row in newer)]
        sql = "select students from presence where room = ? and process != ? and seen > ?"
        others = store.query(sql, code, self._process, time.time() - GONE_SECONDS)
        self._elsewhere = {student for (text,) in others for student in text.split()}
        if (text := rows[0][0]) not in (self._state, None):
            self.take(state := json.loads(text))
            self.model, self.trained = state["model"], Trained(*state["trained"])
            self.progress, self.closed = Progress(*state["progress"]), state["closed"]
            self.led, self._state = state["led"], text

    def take(self, state: Mapping[str, Any]) -> None:
        """Take the scene and the wall's classes and removals, as the store or a backup has them."""
        scene, wall = state["scene"], self.wall
        link = {str(name): str(value) for name, value in scene["link"].items()}
        if (number := int(scene["number"])) != self.scene.number or not number:
            self.scene = Scene(str(scene["lab"]), link, {}, number)
            self.has_unread_files = bool(
                store.query("select 1 from files where room = ?", self.code)
            )
        self.asked, wall.classes = tuple(state["asked"]), list(state["classes"])
        wall.removed = [wall.sent[place] for place in state["removed"]]
        wall.restored = [wall.sent[place] for place in state.get("restored", [])]

    def _save(self, stored: int) -> None:
        code, scene, wall = self.code, self.scene, self.wall
        for place, drawing in enumerate(wall.sent[stored:], stored):
            store.query("insert into drawings values (?, ?, ?, ?, ?)", code, place, *drawing)
        places = {drawing: k for k, drawing in enumerate(wall.sent)}
        state = {
            "scene": {"lab": scene.lab, "link": scene.link, "number": scene.number},
            "asked": self.asked,
            "classes": wall.classes,
            "removed": [places[drawing] for drawing in wall.removed],
            "restored": [places[drawing] for drawing in wall.restored],
            "model": self.model,
            "trained": self.trained,
            "progress": self.progress,
            "closed": self.closed,
            "led": self.led,
        }
        if (text := json.dumps(state)) != self._state:
            keys = self.model, self.trained.key, scene.link.get("trained", "")
            store.query("delete from models where room = ? and key not in (?, ?, ?)", code, *keys)
        store.query("update rooms set state = ?, used = ? where code = ?", text, time.time(), code)
        self._state = text

    def _store_files(self, scene: Scene, uploads: Mapping[str, Upload]) -> None:
        store.query("delete from files where room = ?", self.code)
        ((held,),) = store.query("select total(length(content)) from files")
        if held + sum(upload.size for upload in uploads.values()) > budget.HELD_BYTES:
            raise InputError(f"The rooms’ files may take {budget.HELD_BYTES >> 20} MB together.")
        for slot, upload in uploads.items():
            about = upload.key, upload.name, json.dumps(scene.files[slot].options)
            row = self.code, time.time(), slot, *about, upload.content()
            store.query("insert into files values (?, ?, ?, ?, ?, ?, ?)", *row)
        self.has_unread_files = False

    def _report(self, members: set[Member]) -> None:
        students = " ".join(member.student for member in members)
        row = self.code, self._process, students, time.time() if members else 0
        store.query("replace into presence values (?, ?, ?, ?)", *row)

    async def _watch(self) -> None:
        seen, reported = None, time.monotonic()
        while self.members:
            with suppress(InputError):
                if time.monotonic() - reported > _REPORT_SECONDS:
                    seen, reported = None, time.monotonic()
                    self._report(self.members)
                if seen != (now := store.version()):
                    self.refresh()
                    seen = now
            await asyncio.sleep(_LOOK_SECONDS)

    def _wake(self) -> None:
        """Wake each page for which something has changed."""
        to_all = self.scene.number, self.asked, self.model, self.closed
        to_lecturer = self._state, len(self.wall.sent), len(self.students), self.is_training
        (all_had, lecturer_had), self._told = self._told, (to_all, to_lecturer)
        for member in self.members:
            if to_all != all_had or (not member.student and to_lecturer != lecturer_had):
                member.woken.set()


def _blank_canvas(model: str) -> Scene:
    """Return the scene in which a class draws: Classify, without its controls."""
    return Scene(link={"drawing": "", "show": "", **({"trained": model} if model else {})})
