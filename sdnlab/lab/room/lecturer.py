"""The lecturer's page in a room: it steers, and keeps the room's backup in its browser."""

import json
import time
from collections.abc import Mapping
from typing import Any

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
from sdnlab.lab.train.run import Run

WALL = "wall"
"""The wall's name as a lab."""

_FORMER_NAMES = ("room", "earlier room")  # under which the first release kept its backups


class Lecturer(Role):
    def __init__(self, lab: Lab):
        super().__init__(lab)
        self.backups: dict[str, backup.Backup] = {}
        """The browser's, by code. Each has its own entry, so no tab writes over another's room."""
        self._back_up_soon = Throttle(self._back_up, every=0.5)
        self._update_soon = Throttle(lab.page.room_changed, every=0.25)
        self.run = self._new_run()

    def recall(self, kept: Mapping[str, str]) -> None:
        """Take up the backups among all that the browser keeps."""
        entries = (backup.outline(text) for name, text in kept.items() if name.startswith("room "))
        self.backups = {found.code: found for found in entries if found}
        for name in _FORMER_NAMES:
            if found := backup.outline(kept.get(name, "")):
                self.browser.keep(name, None)
                if found.code not in self.backups:
                    self._keep(found.text)

    def newest_first(self) -> list[backup.Backup]:
        return sorted(self.backups.values(), key=lambda kept: -kept.led)

    def open(self, scene: Scene) -> None:
        """Lead a new room. The browser keeps those in use, and the last other that has drawings."""
        room = rooms.new(scene)
        idle = [kept for kept in self.newest_first() if not rooms.is_in_use(kept.code)]
        for old in sorted(idle, key=lambda kept: not kept.drawings)[1:]:
            del self.backups[old.code]
            self.browser.keep(f"room {old.code}", None)
        self.lead(room)

    def lead(self, room: Room) -> None:
        room.led, self.run = time.time(), self._new_run()
        self._enter(room, Member())
        self.browser.keep("tab", json.dumps({"code": room.code}), lasting=False)
        self._back_up()
        self.lab.page.room_changed()

    def close(self) -> None:
        self.room.close()
        self._hear()

    def send_scene(self, **changes: Any) -> None:
        self.room.show(Scene.of(self.lab, **changes))

    def _new_run(self) -> Run:
        return Run(self._hear, lambda: bool(self.code) and self.browser.on_page)

    def _hear(self) -> None:
        room = self.room
        room.collect_model()
        if room.closed:
            self._back_up()
            return self.leave()
        if room.job and room.job is not self.run.job:
            self.run.follow(room.job)
        self._back_up_soon()
        return self._update_soon()

    def _back_up(self) -> None:
        if self.code:
            self._keep(backup.written(self.room))

    def _keep(self, text: str) -> None:
        if (found := backup.outline(text)) and found != self.backups.get(found.code):
            self.backups[found.code] = found
            self.browser.keep(f"room {found.code}", text)

    def _views(self) -> list[Viewable]:
        ui, lab = self.ui, self.lab

        def words() -> Markup:
            drawings = len(self.room.wall.drawings)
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
