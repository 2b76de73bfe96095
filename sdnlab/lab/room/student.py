"""A student's page in a room: it shows the lecturer's scenes, and sends the drawings asked for."""

import asyncio
import hashlib
import json
import secrets
from collections import Counter
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup
from panel.viewable import Viewable

from sdnlab.errors import InputError
from sdnlab.lab.base import Lab
from sdnlab.lab.components.widgets import text
from sdnlab.lab.concurrency.threads import spawn
from sdnlab.lab.concurrency.throttle import turn_to_move
from sdnlab.lab.history import Step
from sdnlab.lab.room import rooms
from sdnlab.lab.room.role import Role
from sdnlab.lab.room.room import Member, Room

FORMAT = 1
"""The version of what the browser keeps: the student's secret, and the drawings that she sent."""

_LOOK_SECONDS = 0.5  # for a room that is not there


class Student(Role):
    def __init__(self, lab: Lab):
        super().__init__(lab)
        self._secret, self._trouble, self._label = "", "", ""
        self._seen = -1
        """The number of the last scene that this tab has shown."""
        self._left = ""
        """The link of the work that a scene took this tab from."""
        self._trying = self._moving = False
        self._scene: dict[str, Any] | None = None
        """The scene's values, if it is of this lab."""
        self._lent: set[str] = set()
        """The keys of the lecturer's files."""
        self._sent: list[list[str]] = []
        self._cleared: Step | None = None
        """The step in which Send last cleared the canvas."""

    @property
    def _is_in(self) -> bool:
        return self._member in self.room.members

    def join(self, code: str, tab: dict[str, Any], device: dict[str, Any]) -> None:
        """Join a room, or wait for it. `tab` and `device` are what the browser has kept."""
        self.leave()
        tab = tab if tab.get("code") == code else {}
        self.code, self._trouble = code, ""
        self._seen, self._left = int(tab.get("seen", -1)), str(tab.get("left", ""))
        self._trying = bool(tab.get("trying"))
        self._secret = self._secret or str(device.get("secret") or secrets.token_urlsafe(16))
        self._sent = device.get("sent", []) if device.get("code") == code else []
        self._task = spawn(self._wait_for_room())

    async def _wait_for_room(self) -> None:
        student = hashlib.sha256(f"{self._secret} {self.code}".encode()).hexdigest()[:12]
        while True:
            try:
                room = self._open_room()
                self._task = None
                self._arrive(room, student)
                return
            except InputError as error:
                self._task = asyncio.current_task()
                if self._trouble != str(error):
                    self._trouble = str(error)
                    self._remember()
                    self.lab.page.room_changed()
            await asyncio.sleep(_LOOK_SECONDS)

    def _open_room(self) -> Room:
        if (room := rooms.find(self.code)) and not room.closed:
            return room
        if room:
            raise InputError(f"The lecturer has closed room {self.code}.")
        if self._seen >= 0:
            raise InputError(f"Waiting for the lecturer to bring room {self.code} back…")
        raise InputError(
            f"There is no room {self.code}. Check the code, and join again under Room."
        )

    def _arrive(self, room: Room, student: str) -> None:
        for label, strokes in self._sent:  # the lecturer's backup may be a moment older
            with suppress(InputError):
                room.wall.add(student, label, strokes)
        if self._trying and room.model and self.lab.title == "Classify":
            self.lab.notices.settle("trained")
            self.lab.amend(trained=room.model_key)
        self._enter(room, Member(student))
        self._count_sent()

    def _hear(self) -> None:
        room, lab = self.room, self.lab
        if room.closed:
            self._let_go()
            self._task = spawn(self._wait_for_room())
            return None
        self._scene = room.scene.values_for(lab)
        self._lent |= {file.key for file in room.scene.files.values()}
        self._choose_label()
        if self._seen < 0 and not room.scene.number:
            self._seen = 0  # nothing was sent yet, so there is nothing to give way to
        if self._scene and self._has_news():
            return self._return()
        if self._has_news() and not self._moving:
            self._moving = True
            spawn(self._move_in_turn())
        self._remember()
        return lab.page.room_changed()

    def _has_news(self) -> bool:
        return self._is_in and self._seen != self.room.scene.number

    async def _move_in_turn(self) -> None:
        await turn_to_move()
        self._moving = False
        if self._has_news() and not self._has_own_file():
            self._return()

    def _return(self) -> None:
        """Go to the scene. Another lab's is on another page, and a file would not come along."""
        lab, scene = self.lab, self.room.scene
        is_at_work = lab.history.last_own() == lab.history.index
        if self._scene is None:
            self._left, self._seen = lab.page.query() if is_at_work else self._left, -1
            self._remember()
            link = {"lab": scene.lab, **scene.link, "room": self.code}
            return self.browser.go("?" + urlencode(link), beside=self._has_own_file())
        if self._seen >= 0 and is_at_work:
            self._left = ""
        self._seen = scene.number
        lab.show_scene(self._scene)
        self._remember()
        return lab.page.room_changed()

    def _has_own_file(self) -> bool:
        return any(file.key not in self._lent for file in self.lab.files.in_use().values())

    def _at_scene(self) -> bool:
        return self._scene is not None and self.lab.values(self._scene) == self._scene

    def _has_own_work(self) -> bool:
        """Return whether a scene is on show, in the place of something that the student made."""
        history = self.lab.history
        return history.last_own() != history.index and bool(self._left or history.last_own())

    def _to_own_work(self) -> None:
        if self._left:
            self.browser.go(self._left)
        elif index := self.lab.history.last_own():
            self.lab.go_to(index)

    def _remember(self) -> None:
        if self._is_in:
            self._trying = bool(self.room.model) and self._has_model()
        tab = {"code": self.code, "seen": self._seen, "left": self._left, "trying": self._trying}
        self.browser.keep("tab", json.dumps(tab), lasting=False)

    def _has_model(self) -> bool:
        return getattr(self.lab, "trained", None) == self.room.model_key != ""

    # Drawings

    def _choose_label(self) -> None:
        """Choose what this student has sent least of. Students start at different places."""
        asked, sent = self.room.asked, Counter(label for label, _ in self._sent)
        start = int(self._member.student, 16) % (len(asked) or 1)
        self._label = min(asked[start:] + asked[:start], key=lambda name: sent[name], default="")

    def _send(self) -> None:
        if self.lab.history.present is self._cleared:
            return  # a double tap
        self.room.receive(self._member.student, self._label, self.lab._sketch or "")
        self._count_sent()
        self.lab.edit(drawing="")
        self._cleared = self.lab.history.present

    def _count_sent(self) -> None:
        own = self.room.wall.sent_by(self._member.student)
        self._sent = [[drawing.label, drawing.strokes] for drawing in own]
        self._choose_label()
        device = {"format": FORMAT, "secret": self._secret, "code": self.code, "sent": self._sent}
        self.browser.keep("student", json.dumps(device))

    # The bar

    def _can_send(self) -> bool:
        return self._is_in and bool(self._label) and self.lab._sketch is not None

    def _words(self) -> str:
        if not self._is_in:
            trouble = Markup('<span class="warning">{}</span>').format(self._trouble)
            return trouble if self._trouble else f"Room {self.code}"
        if self._label:
            verb = "Fool it with" if self._has_model() else "Draw"
            sent = f"{len(self._sent)} sent" if self._sent else ""
            form = Markup('{}: <b>{}</b> <span class="muted note">{}</span>')
            return form.format(verb, self._label, sent)
        if self._has_news():
            return f"The lecturer sent a scene in {self.room.scene.lab.title()}"
        return "Try the class’s model" if self._has_model() else f"Room {self.code}"

    def _views(self) -> list[Viewable]:
        ui = self.ui
        send = self.button("Send", self._send, "send", "primary")
        ui.hinted(send, "Puts this drawing on the lecturer’s wall")
        back = ui.hinted(self.button("Return", self._return, "back"), "To the lecturer’s scene")
        own = ui.hinted(
            self.button("My work", self._to_own_work, "undo"), "As it was before this scene"
        )

        def has_strayed() -> bool:
            is_drawing = self._can_send() and self._scene is not None
            is_set = self.room.scene.number and self._is_in and not self._at_scene()
            has_lost_model = (
                bool(self._scene and self._scene.get("trained")) and not self._has_model()
            )
            return bool(is_set) and (has_lost_model or not is_drawing)

        return [
            text(self.follow(self._words), "live"),
            ui.when(self.follow(self._has_own_work), own),
            ui.when(self.follow(has_strayed), back),
            ui.when(self.follow(self._can_send), send),
            self.button("Leave the room", self.leave, "close", "quiet bare"),
        ]
