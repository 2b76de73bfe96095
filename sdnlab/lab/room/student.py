"""A student's page in a room: it shows the lecturer's scenes, and sends the drawings asked for."""

import asyncio
import hashlib
import json
import secrets
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from markupsafe import Markup
from panel.viewable import Viewable

from sdnlab.errors import InputError
from sdnlab.lab.base import Lab
from sdnlab.lab.components.references import linked
from sdnlab.lab.components.widgets import text
from sdnlab.lab.concurrency.threads import spawn
from sdnlab.lab.history import Step, same
from sdnlab.lab.links import NO_FILE
from sdnlab.lab.page import Placement
from sdnlab.lab.room import rooms
from sdnlab.lab.room.role import Role
from sdnlab.lab.room.room import Member, Room

FORMAT = 1
"""The version of what the browser keeps, which is the student's secret."""

OpenLab = Callable[[Mapping[str, str], Placement], None]
"""A function that puts the lab of a link on the page."""

_LOOK_SECONDS = 0.5  # for a room that is not there


class Student(Role):
    def __init__(self, lab: Lab, open_lab: OpenLab):
        super().__init__(lab)
        self._open_lab = open_lab
        self._secret, self._trouble, self._label = "", "", ""
        self._seen = -1
        """The number of the last scene that this tab has shown."""
        self._left = ""
        """The lab from whose work a scene took this tab."""
        self._has_newer_work = False
        """Whether a scene has replaced work in this lab since then."""
        self._read: tuple[object, object, dict[str, Any] | None] = None, None, None
        self._sent: Counter[str] = Counter()
        self._cleared: Step | None = None
        """The step in which Send last cleared the canvas."""

    @property
    def _is_in(self) -> bool:
        return self._member in self.room.members

    @property
    def _scene(self) -> dict[str, Any] | None:
        """The scene's values, if it is of the lab on the page. Each stroke asks for them."""
        scene, lab = self.room.scene, self.lab
        if self._read[0] is not scene or self._read[1] is not lab:
            self._read = scene, lab, scene.values_for(lab)
        return self._read[2]

    def join(self, code: str, tab: dict[str, Any], device: dict[str, Any]) -> None:
        """Join a room, or wait for it. `tab` and `device` are what the browser has kept."""
        self.leave()
        tab = tab if tab.get("code") == code else {}
        self.code, self._trouble = code, ""
        self._seen, self._left = int(tab.get("seen", -1)), str(tab.get("left", ""))
        self._secret = self._secret or str(device.get("secret") or secrets.token_urlsafe(16))
        self.browser.keep("student", json.dumps({"format": FORMAT, "secret": self._secret}))
        self._task = spawn(self._wait_for_room())

    async def _wait_for_room(self) -> None:
        student = hashlib.sha256(f"{self._secret} {self.code}".encode()).hexdigest()[:12]
        while True:
            try:
                room = self._open_room()
                self._task = None
                self._enter(room, Member(student))
                return
            except InputError as error:
                self._task = asyncio.current_task()
                if self._trouble != str(error):
                    self._trouble = str(error)
                    self._remember()
                    self.lab.page.show_full_lab()
                    self.lab.page.room_changed()
            await asyncio.sleep(_LOOK_SECONDS)

    def _open_room(self) -> Room:
        if (room := rooms.find(self.code)) and not room.closed:
            return room
        if room:
            raise InputError(f"The lecturer has closed room {self.code}.")
        raise InputError(
            f"There is no room {self.code}. Check the code, and join again under Room."
        )

    def _hear(self) -> None:
        room = self.room
        if room.closed:
            self._let_go()
            self._task = spawn(self._wait_for_room())
            return
        self._choose_label()
        if self._seen < 0 and not room.scene.number:
            self._seen = 0  # nothing was sent yet, so there is nothing to give way to
        if self._seen != room.scene.number:
            self._return()
        else:
            self._settle()

    def _settle(self) -> None:
        self._remember()
        self.lab.page.room_changed()

    def _return(self) -> None:
        """Show the scene. If it is another lab's, that takes this one's place."""
        room, lab, scene = self.room, self.lab, self.room.scene
        is_at_work = lab.history.last_own() == lab.history.index
        self._seen, values = scene.number, self._scene
        is_newer = is_at_work or self._has_newer_work
        self._has_newer_work = values is not None and is_newer
        if values is None:
            if is_newer or (lab.history.last_own() and not self._left):
                self._left = lab.page.route
            self._left = "" if self._left == scene.lab else self._left
            self._move({"lab": scene.lab, **scene.link}, Placement(True, lab.page, scene.outcomes))
        if room.has_unread_files:
            spawn(self._return_with_files())
        elif values is not None or scene.files:
            self.lab.notices.settle(NO_FILE)
            self.lab.page.outcomes = scene.outcomes
            self.lab.show_scene(self._scene or {})
        self._settle()

    async def _return_with_files(self) -> None:
        with (lab := self.lab).notices.reporting("room"):
            await self.room.read_files(lab)
            if self._is_in and lab is self.lab and not self.room.has_unread_files:
                self._return()

    def _move(self, link: Mapping[str, str], placement: Placement) -> None:
        with self.lab.notices.reporting("room"):
            self._open_lab({**link, "theme": self.lab.theme}, placement)

    def leave(self) -> None:
        if self.code:
            self.lab.page.show_full_lab()
        super().leave()

    def _at_scene(self) -> bool:
        scene = self._scene
        return scene is not None and all(same(getattr(self.lab, k), v) for k, v in scene.items())

    def _has_own_work(self) -> bool:
        """Return whether a scene has replaced something that the student made."""
        history = self.lab.history
        if self._left and self._has_newer_work:
            return True
        return history.last_own() != history.index and bool(self._left or history.last_own())

    def _to_own_work(self) -> None:
        """Go to her newest work that a scene replaced, and from there to that in the lab before."""
        history = self.lab.history
        if self._left and not (self._has_newer_work and history.last_own() != history.index):
            left, self._left, self._has_newer_work = self._left, "", False
            self._move({"lab": left}, Placement(True, self.lab.page, resumes=True))
            self._settle()
        elif index := history.last_own():
            self.lab.go_to(index)

    def _remember(self) -> None:
        tab = {"code": self.code, "seen": self._seen, "left": self._left}
        self.browser.keep("tab", json.dumps(tab), lasting=False)

    def _has_model(self) -> bool:
        return self.lab.trained == self._scene_model_key() == self.room.model != ""

    def _scene_model_key(self) -> str:
        return self.room.scene.link.get("trained", "")

    # Drawings

    def _choose_label(self) -> None:
        """Choose what this student has sent least of. Students start at different places."""
        own = self.room.wall.sent_by(self._member.student)
        asked, self._sent = self.room.asked, (sent := Counter(drawing.label for drawing in own))
        start = int(self._member.student, 16) % (len(asked) or 1)
        self._label = min(asked[start:] + asked[:start], key=lambda name: sent[name], default="")

    def _send(self) -> None:
        if self.lab.history.present is self._cleared:
            return  # a double tap
        self.room.receive(self._member.student, self._label, self.lab._sketch or "")
        self._choose_label()
        self.lab.edit(drawing="")
        self._cleared = self.lab.history.present

    # The bar

    def _can_send(self) -> bool:
        return self._is_in and bool(self._label) and self.lab._sketch is not None

    def _words(self) -> str:
        if not self._is_in:
            trouble = Markup('<span class="warning">{}</span>').format(self._trouble)
            return trouble if self._trouble else f"Room {self.code}"
        if self._label:
            verb = "Fool it with" if self._has_model() else "Draw"
            sent = f"{self._sent.total()} sent" if self._sent else ""
            form = Markup('{}: <b>{}</b> <span class="muted note">{}</span>')
            return form.format(verb, self._label, sent)
        return "Try the class’s model" if self._has_model() else f"Room {self.code}"

    def _views(self) -> list[Viewable]:
        send = self.button("Send", self._send, "send", "primary to-send")
        back = self.button("Return", self._return, "back", "to-scene")
        own = self.button("My work", self._to_own_work, "undo", "to-work")

        def has_strayed() -> bool:
            is_drawing = self._can_send() and self._scene is not None
            is_set = self.room.scene.number and self._is_in and not self._at_scene()
            return bool(is_set) and (self.lab.trained != self._scene_model_key() or not is_drawing)

        return [
            text(self.follow(self._words), "live"),
            linked(own, visible=self.follow(self._has_own_work)),
            linked(back, visible=self.follow(has_strayed)),
            linked(send, visible=self.follow(self._can_send)),
            self.button("Leave the room", self.leave, "close", "quiet bare"),
        ]
