"""The lecturer's page in a room: it steers, and keeps the room's backup in its browser."""

import json
from typing import Any

from markupsafe import Markup
from panel.viewable import Viewable

from sdnlab.lab.base import Lab
from sdnlab.lab.components.readings import count
from sdnlab.lab.components.widgets import text
from sdnlab.lab.concurrency.throttle import Throttle
from sdnlab.lab.room import backup
from sdnlab.lab.room.role import Role
from sdnlab.lab.room.room import Member, Room
from sdnlab.lab.room.scene import Scene

WALL = "wall"
"""The wall's name as a lab."""


class Lecturer(Role):
    def __init__(self, lab: Lab):
        super().__init__(lab)
        self.backups: dict[str, backup.Backup] = {}
        """The browser's, by its name for each: this room, and the one before it."""
        self._back_up_soon = Throttle(self._back_up, every=0.5)
        self._update_soon = Throttle(lab.page.room_changed, every=0.25)

    def lead(self, room: Room) -> None:
        if (last := self.backups.get("room")) and last.code != room.code:
            earlier = self.backups.get("earlier room")
            if last.drawings or not earlier or earlier.code == room.code:
                self._keep("earlier room", last.text)
        self._enter(room, Member())
        self.browser.keep("tab", json.dumps({"code": room.code}), lasting=False)
        self._back_up()
        self.lab.page.room_changed()

    def close(self) -> None:
        self._back_up()
        self.room.close()
        self.leave()

    def send_scene(self, **changes: Any) -> None:
        self.room.show(Scene.of(self.lab, **changes))

    def _hear(self) -> None:
        if self.room.closed:  # from another of the lecturer's tabs
            return self.leave()
        self._back_up_soon()
        return self._update_soon()

    def _back_up(self) -> None:
        if self.code:
            self._keep("room", backup.written(self.room))

    def _keep(self, name: str, text: str) -> None:
        kept = self.backups.get(name)
        if (not kept or kept.text != text) and (found := backup.outline(text)):
            self.backups[name] = found
            self.browser.keep(name, text)

    def _views(self) -> list[Viewable]:
        ui, lab = self.ui, self.lab

        def words() -> Markup:
            drawings = len(self.room.wall.sent) - len(self.room.wall.removed)
            tally = count(len(self.room.students), "student")
            tally += f", {count(drawings, 'drawing')}" if drawings else ""
            return Markup('Room <b>{}</b> <span class="muted note">{}</span>').format(
                self.code, tally
            )

        def is_sent() -> bool:
            return bool(self.room.scene.number) and self.room.scene == Scene.of(lab)

        def to_wall() -> None:
            self.browser.go(f"?lab={WALL}&room={self.code}", beside=bool(lab.files.in_use()))

        label = self.follow(lambda: "Sent" if is_sent() else "Send this scene")
        send = self.button(label, self.send_scene, "send", "primary")
        wall = ui.hinted(
            self.button("Wall", to_wall, "grid"), "Ask for drawings, and train on them"
        )
        return [text(self.follow(words), "live"), send, wall]
