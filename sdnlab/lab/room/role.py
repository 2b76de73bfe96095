"""What a lecturer's page and a student's have in common: a place in a room, and a bar."""

import asyncio
from collections.abc import Callable
from typing import Any

import panel as pn

from sdnlab.errors import InputError
from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.parts.background import spawn
from sdnlab.lab.parts.widgets import button
from sdnlab.lab.room.room import Member, Room


class Role:
    """A subclass writes `_views` for its bar, and `_hear` for each change of the room."""

    def __init__(self, lab: Dashboard):
        self.lab, self.ui, self.browser = lab, lab._ui, lab._browser
        self.room = Room()
        self.code = ""
        """Of the room that the page is in, or is waiting for."""
        self._member = Member()
        self._task: asyncio.Task | None = None
        pn.state.on_session_destroyed(lambda _: self._let_go())

    def leave(self) -> None:
        self._let_go()
        self.room, self.code = Room(), ""
        self.browser.keep("tab", None, lasting=False)
        self.lab._update()

    def button(
        self, label: str, act: Callable[[], object], icon: str = "", classes: str = ""
    ) -> Any:
        """A refusal becomes a notice."""
        return button(label, lambda: self.attempt(act), icon, classes)

    def attempt(self, act: Callable[[], object]) -> None:
        try:
            self.lab._notices.settle("room")
            act()
        except InputError as error:
            self.lab._notices.say("room", str(error))
        self.lab._update()

    def _views(self) -> list[Any]:
        raise NotImplementedError

    def _hear(self) -> None:
        raise NotImplementedError

    def _enter(self, room: Room, member: Member) -> None:
        room.admit(member)
        self._let_go()
        self.room, self.code, self._member = room, room.code, member
        self._task = spawn(self._listen())
        self._hear()

    async def _listen(self) -> None:
        """The room only wakes this task, which updates the page from within its own session."""
        while await self._member.woken.wait():
            self._member.woken.clear()
            self._hear()

    def _let_go(self) -> None:
        if self._task:
            self._task.cancel()
        self.room.dismiss(self._member)
