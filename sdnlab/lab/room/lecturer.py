"""The lecturer's page in a room: it steers, and keeps the room's backup in its browser."""

import json
from typing import Any

from markupsafe import Markup

from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.parts.pace import Paced
from sdnlab.lab.parts.readings import count
from sdnlab.lab.room import backup
from sdnlab.lab.room.role import Role
from sdnlab.lab.room.room import Member, Room
from sdnlab.lab.room.scene import Scene

WALL = "wall"
"""The wall's name as a lab."""


class Lecturer(Role):
    def __init__(self, lab: Dashboard):
        super().__init__(lab)
        self.backups: dict[str, backup.Backup] = {}
        """The browser's, by its name for each: this room, and the one before it."""
        self._back_up_soon = Paced(self._back_up, every=0.5)
        self._update_soon = Paced(lab._update, every=0.25)

    def lead(self, room: Room) -> None:
        if (last := self.backups.get("room")) and last.code != room.code:
            earlier = self.backups.get("earlier room")
            if last.drawings or not earlier or earlier.code == room.code:
                self._keep("earlier room", last.text)
        self._enter(room, Member())
        self.browser.keep("tab", json.dumps({"code": room.code}), lasting=False)
        self._back_up()
        self.lab._update()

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

    def _views(self) -> list[Any]:
        ui, lab = self.ui, self.lab

        def words() -> Markup:
            drawings = len(self.room.wall.sent) - len(self.room.wall.removed)
            tally = count(len(self.room.students), "student")
            tally += f", {count(drawings, 'drawing')}" * bool(drawings)
            return Markup('Room <b>{}</b> <span class="muted note">{}</span>').format(
                self.code, tally
            )

        def is_sent() -> bool:
            return bool(self.room.scene.number) and self.room.scene == Scene.of(lab)

        def to_wall() -> None:
            self.browser.go(f"?lab={WALL}&room={self.code}", beside=bool(lab._files_in_use()))

        send = self.button("Send this scene", self.send_scene, "send", "primary")
        ui.follow(send, label=lambda: "Sent" if is_sent() else "Send this scene")
        wall = ui.hinted(
            self.button("Wall", to_wall, "grid"), "Ask for drawings, and train on them"
        )
        return [ui.text(words, "live"), send, wall]
