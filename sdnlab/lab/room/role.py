"""What a lecturer's page and a student's have in common: a place in a room, and a bar."""

import asyncio
from collections.abc import Callable

import panel as pn
import param
from panel.viewable import Viewable

from sdnlab.lab.base import Lab
from sdnlab.lab.components.references import Reference, depending, watch
from sdnlab.lab.components.widgets import button
from sdnlab.lab.concurrency.threads import spawn
from sdnlab.lab.room.room import Member, Room


class Role(param.Parameterized):
    """A page in a room. A subclass writes `_views` for its bar, and `_hear` for each change."""

    revision = param.Integer(0, doc="Rises when anything that the bar shows has changed")

    def __init__(self, lab: Lab):
        super().__init__()
        self.browser = lab.page.browser
        self._followed: dict[Callable[[], object], object] = {}
        self.attach(lab)
        self.room = Room()
        self.code = ""
        """The code of the room that the page is in, or is waiting for."""
        self._member = Member()
        self._task: asyncio.Task | None = None
        pn.state.on_session_destroyed(lambda _: self._let_go())

    def attach(self, lab: Lab) -> None:
        """Take the lab that the page now shows."""

        def revise() -> None:
            now = {function: function() for function in self._followed}
            if now != self._followed:
                self._followed = now
                self.revision += 1

        self.lab = lab
        watch(revise, lab.page.param.room_revision, lab.param["_revision"])

    def leave(self) -> None:
        self._let_go()
        self.room, self.code = Room(), ""
        self.browser.keep("tab", None, lasting=False)
        self.lab.page.room_changed()

    def button(
        self, label: Reference, act: Callable[[], object], icon: str = "", classes: str = ""
    ) -> Viewable:
        """Return a button, whose refusals become notices."""
        return button(label, lambda: self.attempt(act), icon, classes)

    def follow(self, function: Callable[[], object]) -> Reference:
        """Return a reference that follows the room, and the lab's history."""
        self._followed[function] = function()
        return depending(lambda: self._followed[function], self.param.revision)

    def attempt(self, act: Callable[[], object]) -> None:
        with self.lab.notices.reporting("room"):
            act()
        self.lab.page.room_changed()

    def _views(self) -> list[Viewable]:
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
