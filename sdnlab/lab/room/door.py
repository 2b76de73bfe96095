"""A page's way into rooms: the Room button, and the role that its browser's memory gives it."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

import panel as pn

from sdnlab.errors import InputError
from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.parts.readings import count
from sdnlab.lab.parts.style import sheet
from sdnlab.lab.parts.widgets import button, column, row, styled, text
from sdnlab.lab.room import backup, rooms
from sdnlab.lab.room.invitation import invitation
from sdnlab.lab.room.lecturer import WALL, Lecturer
from sdnlab.lab.room.role import Role
from sdnlab.lab.room.scene import Scene
from sdnlab.lab.room.student import Student

_ABOUT = (
    "In a room, you send scenes and lessons to your students’ phones, they send drawings to your "
    "wall, and a network learns from those."
)
_BACKUPS = ("room", "earlier room")
_UNKEPT = "This browser cannot keep a copy of the room, so download the wall before you stop."


class Door:
    """It joins `lab`, which has the whole page. `code` is the room that its link names."""

    def __init__(self, lab: Dashboard, code: str):
        self._lab, self._linked = lab, rooms.tidied(code)
        self.lecturer, self.student = Lecturer(lab), Student(lab)
        self._page, self._device = "", dict[str, Any]()
        self._bars: dict[Role, Any] = {}
        self.tool = button("Room", self._open_dialog, "room", "quiet tool")
        self.bar = lab._ui.when(self._bar_is_wanted, column(""))
        lab._ui.follow(self.bar, objects=lambda: [self._bar()] if self._bar_is_wanted() else [])
        lab._host(self)

    @property
    def role(self) -> Role | None:
        return next((role for role in (self.lecturer, self.student) if role.code), None)

    def link(self) -> dict[str, str]:
        return {"room": code} if (code := self.role.code if self.role else self._linked) else {}

    def recall(self, kept: Mapping[str, str], page: str) -> None:
        """The page is up, and this is what its browser has kept."""
        outlines = {name: backup.outline(kept.get(name, "")) for name in _BACKUPS}
        self.lecturer.backups = {name: found for name, found in outlines.items() if found}
        self._page, self._device = page[:500], json.loads(kept.get("student", "{}"))
        tab = json.loads(kept.get("tab", "{}"))
        code, self._linked = self._linked or rooms.tidied(tab.get("code", "")), ""
        if code:
            self.lecturer.attempt(partial(self._enter, code, tab))

    def failed_to_keep(self) -> None:
        if self.lecturer.code:
            self._lab._notices.say("backup", _UNKEPT)

    def lesson_tools(self) -> list[Any]:
        def send() -> None:
            self.lecturer.send_scene(**self._lab._form.values() if self._lab._form else {})
            self._lab._close_dialogs()

        made = self.lecturer.button("Send it to the room", send, "send")
        return [self._lab._ui.when(lambda: self.lecturer.code, made)]

    def invitation(self) -> Any:
        def content() -> str:
            return invitation(code, self._page) if (code := self.lecturer.code) else ""

        view = self._lab._ui.text(content)
        view.stylesheets += [sheet("room")]
        return view

    def entrance(self) -> Any:
        """For a page that is in no room, or is only waiting for one."""
        ui, lecturer = self._lab._ui, self.lecturer

        def reopening(name: str) -> Any:
            def label() -> str:
                kept = lecturer.backups.get(name)
                return f"Reopen {kept.code}, with {count(kept.drawings, 'drawing')}" if kept else ""

            made = lecturer.button(
                "", lambda: self._enter(lecturer.backups[name].code, {}), "reset"
            )
            return ui.when(label, ui.follow(made, label=label))

        field = pn.widgets.TextInput(
            label="Or join", placeholder="A room’s code", max_length=12, **styled("grow", "input")
        )
        join = partial(lecturer.attempt, lambda: self._join(field.value_input or field.value or ""))
        field.param.watch(lambda _: join(), "enter_pressed")
        return column(
            "stack",
            text(_ABOUT, "muted"),
            lecturer.button("Open a room", self._open, "room", "primary"),
            *map(reopening, _BACKUPS),
            row("row ruled", field, button("Join", join)),
        )

    def _enter(self, code: str, tab: dict[str, Any]) -> None:
        """The browser that holds a room's key leads it, and any other joins."""
        if own := next(
            (kept for kept in self.lecturer.backups.values() if kept.code == code), None
        ):
            room = backup.reopened(own)
            self.student.leave()
            self.lecturer.lead(room)
        else:
            self.student.join(code, tab, self._device)

    def _open(self) -> None:
        name = self._lab.title.lower()
        room = rooms.new(Scene() if name == WALL else Scene(name))
        self.student.leave()
        self.lecturer.lead(room)

    def _join(self, typed: str) -> None:
        if not (code := rooms.tidied(typed)):
            raise InputError("Type the code that the lecturer shows.")
        self._lab._close_dialogs()
        self._enter(code, {})

    def _close(self) -> None:
        self._lab._close_dialogs()
        self.lecturer.close()

    def _open_dialog(self) -> None:
        ui, lecturer = self._lab._ui, self.lecturer

        def views() -> list[Any]:
            tally = ui.text(lambda: count(len(lecturer.room.students), "student") + " in the room")
            close = lecturer.button("Close the room", self._close, classes="right")
            leading = column("stack", self.invitation(), row("row", tally, close))
            return [
                ui.when(lambda: not lecturer.code, self.entrance()),
                ui.when(lambda: lecturer.code, leading),
            ]

        self._lab._open_dialog("Room", views, "narrow")

    def _bar_is_wanted(self) -> bool:
        return bool(self.student.code or (self.lecturer.code and self._lab.title.lower() != WALL))

    def _bar(self) -> Any:
        role = self.role or self.student
        if role not in self._bars:
            bar = row("room", *role._views())
            bar.stylesheets += [sheet("room")]
            self._bars[role] = self._lab._ui.hinted(bar, role="region", name="Room")
        return self._bars[role]
