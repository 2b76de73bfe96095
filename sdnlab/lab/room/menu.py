"""A page's way into rooms: the Room button, and the role that its browser's memory gives it."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import panel as pn
from panel.viewable import Viewable

from sdnlab.errors import InputError
from sdnlab.lab.base import Lab
from sdnlab.lab.components.readings import count
from sdnlab.lab.components.references import Reference, linked, watch
from sdnlab.lab.components.style import sheet
from sdnlab.lab.components.widgets import button, column, row, styled, text
from sdnlab.lab.inputs.upload import DroppedFile
from sdnlab.lab.room import backup, rooms
from sdnlab.lab.room.invitation import invitation
from sdnlab.lab.room.lecturer import WALL, Lecturer
from sdnlab.lab.room.role import Role
from sdnlab.lab.room.scene import Scene
from sdnlab.lab.room.student import OpenLab, Student

_ABOUT = (
    "In a room, you send scenes and lessons to your students’ phones, they send drawings to your "
    "wall, and a network learns from those."
)
_MOST_OFFERED = 4  # rooms to reopen
_UNKEPT = "This browser cannot keep the room’s key, so download the wall before you leave the page."
_HINTS = {
    "room": {"role": "region", "name": "Room"},
    "to-wall": {"title": "Ask for drawings, and train on them"},
    "to-send": {"title": "Puts this drawing on the lecturer’s wall"},
    "to-scene": {"title": "To the lecturer’s scene"},
    "to-work": {"title": "As it was before this scene"},
}


class RoomMenu:
    """The rooms of a `lab` that has the whole page. `code` is the room that its link names."""

    hints = _HINTS

    def __init__(self, lab: Lab, code: str, open_lab: OpenLab):
        self._lab, self._linked = lab, rooms.tidied(code)
        self.lecturer, self.student = Lecturer(lab), Student(lab, open_lab)
        self._page, self._device = "", dict[str, Any]()
        self._declined = ""
        """The code of the room that the lecturer does not want to be offered again."""
        self._bars: dict[Role | None, Viewable] = {}
        self.bar = linked(column(""), visible=False)
        watch(self._show_bar, lab.page.param.room_revision)

    def attach(self, lab: Lab) -> None:
        """Go on with a lab that has taken the place of the last."""
        self._lab = lab
        self.lecturer.attach(lab)
        self.student.attach(lab)
        watch(self._show_bar, lab.page.param.room_revision)

    @cached_property
    def tool(self) -> pn.widgets.Button:
        return button("Room", self._open_dialog, "room", "quiet tool")

    @cached_property
    def full_lab(self) -> pn.widgets.Button:
        return button("Full lab", lambda: self._lab.page.show_full_lab(), "grid", "quiet toolbar")

    @property
    def role(self) -> Role | None:
        return next((role for role in (self.lecturer, self.student) if role.code), None)

    def link(self) -> dict[str, str]:
        return {"room": code} if (code := self.role.code if self.role else self._linked) else {}

    async def lent_files(self) -> list[DroppedFile]:
        with suppress(InputError):
            if room := self.student.room if self.student.code else rooms.find(self._linked):
                await room.read_files(self._lab)
                return [*room.scene.files.values()]
        return []

    def _follow(self, function: Callable[[], object]) -> Reference:
        return self._lab.depends(function, "page.room_revision")

    def recall(self, kept: Mapping[str, str], page: str) -> None:
        """Take up what the browser keeps: when the page is up, and when another tab adds to it."""
        self.lecturer.recall(kept)
        is_first, self._page = not self._page, page[:500]
        self._device = json.loads(kept.get("student", "{}"))
        self._declined = kept.get("declined", "")
        tab = json.loads(kept.get("tab", "{}"))
        code, self._linked = self._linked or rooms.tidied(tab.get("code", "")), ""
        if code and is_first:
            self.lecturer.attempt(partial(self._enter, code, tab))
        self._lab.page.room_changed()

    def failed_to_keep(self) -> None:
        if self.lecturer.code:
            self._lab.notices.say("backup", _UNKEPT)

    def lesson_tools(self) -> list[Viewable]:
        def send() -> None:
            self.lecturer.send_scene(**self._lab.page.form.values() if self._lab.page.form else {})
            self._lab.page.close_dialogs()

        made = self.lecturer.button("Send it to the room", send, "send")
        return [self._lab.ui.when(self._follow(lambda: self.lecturer.code), made)]

    def invitation(self) -> Viewable:
        def content() -> str:
            return invitation(code, self._page) if (code := self.lecturer.code) else ""

        view = text(self._follow(content))
        view.stylesheets += [sheet("room")]
        return view

    def entrance(self) -> Viewable:
        """Return the ways into a room, for a page that is in none or is only waiting for one."""
        lecturer = self.lecturer
        field = pn.widgets.TextInput(
            label="Or join", placeholder="A room’s code", max_length=12, **styled("grow", "input")
        )
        join = partial(lecturer.attempt, lambda: self._join(field.value_input or field.value or ""))
        field.param.watch(lambda _: join(), "enter_pressed")
        return column(
            "stack",
            text(_ABOUT, "muted"),
            lecturer.button("Open a room", self._open, "room", "primary"),
            *map(self._reopen_button, range(_MOST_OFFERED)),
            row("row ruled", field, button("Join", join)),
        )

    def _reopen_button(self, k: int) -> Viewable:
        """Return the button of the browser's room that was led last, if `k` is 0, or before."""
        lecturer = self.lecturer

        def label() -> str:
            if not (kept := lecturer.newest_first()[k:]):
                return ""
            return f"Reopen {kept[0].code}, with {count(kept[0].drawings, 'drawing')}"

        def reopen() -> None:
            if not lecturer.code:
                self._enter(lecturer.newest_first()[k].code, {})

        made = lecturer.button(self._follow(label), reopen, "reset")
        return self._lab.ui.when(self._follow(label), made)

    def _enter(self, code: str, tab: dict[str, Any]) -> None:
        """Lead the room if this browser holds its key, and else join it."""
        if own := self.lecturer.backups.get(code):
            room = backup.reopened(own)
            self.student.leave()
            self.lecturer.lead(room)
        else:
            self.student.join(code, tab, self._device)

    def _open(self) -> None:
        if not self.lecturer.code:  # or a double tap would open two
            name = self._lab.page.route
            self.student.leave()
            self.lecturer.open(Scene() if name == WALL else Scene(name))

    def _join(self, typed: str) -> None:
        if not (code := rooms.tidied(typed)):
            raise InputError("Type the code that the lecturer shows.")
        self._lab.page.close_dialogs()
        self._enter(code, {})

    def _close(self) -> None:
        self._lab.page.close_dialogs()
        self.lecturer.close()

    def _open_dialog(self) -> None:
        ui, lecturer = self._lab.ui, self.lecturer

        def views() -> list[Viewable]:
            tally = text(
                self._follow(lambda: count(len(lecturer.room.students), "student") + " in the room")
            )
            close = lecturer.button("Close the room", self._close, classes="right")
            leading = column("stack", self.invitation(), row("row", tally, close))
            return [
                ui.when(self._follow(lambda: not lecturer.code), self.entrance()),
                ui.when(self._follow(lambda: lecturer.code), leading),
            ]

        self._lab.page.open_dialog("Room", views, "narrow")

    def _left_open(self) -> str:
        """Return the code of the browser's last room, unless that was closed or declined."""
        last = next(iter(self.lecturer.newest_first()), None)
        return last.code if last and not last.closed and last.code != self._declined else ""

    def _offer(self) -> list[Viewable]:
        def decline() -> None:
            self._declined = self._left_open()
            self._lab.page.browser.keep("declined", self._declined)

        dismiss = self.lecturer.button("Not now", decline, "close", "quiet bare")
        return [self._reopen_button(0), dismiss]

    def _show_bar(self) -> None:
        is_lecturers = self.lecturer.code or self._left_open()
        is_wanted = self.student.code or (is_lecturers and self._lab.page.route != WALL)
        if (bars := [self._bar()] if is_wanted else []) != self.bar.objects:
            self.bar.param.update(objects=bars, visible=bool(bars))

    def _bar(self) -> Viewable:
        if (role := self.role) not in self._bars:
            bar = row("room")
            _fill_as_needed(bar, role._views() if role else self._offer())
            bar.stylesheets += [sheet("room")]
            self._bars[role] = bar
        return self._bars[role]


def _fill_as_needed(bar: pn.Row, views: list[Viewable]) -> None:
    """Give the bar each of its views when that is first visible."""

    def fill() -> None:
        if (needed := [view for view in views if view.visible or view in bar]) != bar.objects:
            bar.objects = needed

    fill()
    watch(fill, *(view.param.visible for view in views))
