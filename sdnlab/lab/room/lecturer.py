"""The lecturer's page in a room: it steers, and its browser keeps the room's key."""

import json
import time
from collections.abc import Mapping
from typing import Any

import panel as pn
from markupsafe import Markup
from panel.viewable import Viewable

from sdnlab.lab.base import Lab
from sdnlab.lab.components.readings import count
from sdnlab.lab.components.widgets import text
from sdnlab.lab.concurrency.throttle import Throttle
from sdnlab.lab.room import backup, rooms
from sdnlab.lab.room.role import Role
from sdnlab.lab.room.room import Member, Room
from sdnlab.lab.room.scene import Scene

WALL = "wall"
"""The wall's name as a lab."""

_FORMER_NAMES = ("room", "earlier room")  # under which the first release kept its backups
_STORED = (
    "For the class, your file is now on the server’s disk: until you send another scene or close "
    "the room, and for a day at most."
)


class Lecturer(Role):
    def __init__(self, lab: Lab):
        super().__init__(lab)
        self.backups: dict[str, backup.Backup] = {}
        """The browser's, by code. Each has its own entry, so no tab writes over another's key."""
        self._doc = pn.state.curdoc  # a change may come from a student's page
        self._update_soon = Throttle(self._update, every=0.25)

    def recall(self, kept: Mapping[str, str]) -> None:
        """Take up the rooms among all that the browser keeps."""
        names = [*_FORMER_NAMES, *(name for name in kept if name.startswith("room "))]
        entries = (backup.outline(kept.get(name, "")) for name in names)
        self.backups = {found.code: found for found in entries if found}

    def newest_first(self) -> list[backup.Backup]:
        return sorted(self.backups.values(), key=lambda kept: -kept.led)

    def open(self, scene: Scene) -> None:
        """Lead a new room."""
        room, key = rooms.new(scene)
        self.browser.keep(f"room {room.code}", entry := backup.written(room.code, key))
        self.backups[room.code] = backup.Backup(room.code, key, 0, 0, False, entry)
        self.lead(room)

    def lead(self, room: Room) -> None:
        with room.editing():
            room.led, room.closed = time.time(), False
        self.lab.page.show_full_lab()
        self._enter(room, Member())
        self.browser.keep("tab", json.dumps({"code": room.code}), lasting=False)
        self.lab.page.room_changed()

    def close(self) -> None:
        self.room.close()
        self._hear()

    def send_scene(self, **changes: Any) -> None:
        scene, lab = Scene.of(self.lab, **changes), self.lab
        uploads = {slot: lab.files.upload_of(file) for slot, file in scene.files.items()}
        self.room.show(scene, uploads=uploads)
        lab.notices.say("stored", _STORED if uploads else "")

    def _hear(self) -> None:
        room = self.room
        now = {"drawings": len(room.wall.drawings), "led": room.led, "closed": room.closed}
        if kept := self.backups.get(room.code):
            self.backups[room.code] = kept._replace(**now)  # type: ignore[arg-type]
        return self.leave() if room.closed else self._update_soon()

    def _update(self) -> None:
        is_open = bool(self._doc and self._doc.session_context)
        with pn.io.hold(self._doc, freeze=is_open):  # or Bokeh walks the page for each shelf
            self.lab.page.room_changed()

    def _views(self) -> list[Viewable]:
        def words() -> Markup:
            drawings = len(self.room.wall.drawings)
            tally = count(len(self.room.students), "student")
            tally += f", {count(drawings, 'drawing')}" if drawings else ""
            return Markup('Room <b>{}</b> <span class="muted note">{}</span>').format(
                self.code, tally
            )

        def is_sent() -> bool:
            sent, own = self.room.scene, Scene.of(self.lab)
            return bool(sent.number) and sent == own

        def to_wall() -> None:
            self.browser.go(f"?lab={WALL}&room={self.code}", beside=bool(self.lab.files.in_use()))

        label = self.follow(lambda: "Sent" if is_sent() else "Send this scene")
        send = self.button(label, self.send_scene, "send", "primary")
        wall = self.button("Wall", to_wall, "grid", "to-wall")
        return [text(self.follow(words), "live"), send, wall]
