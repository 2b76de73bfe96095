"""A value that follows a lab's state: made in a thread, and for the newest state next."""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from sdnlab.errors import collected
from sdnlab.lab.common import turns
from sdnlab.lab.parts.background import explained, in_thread, spawn

T = TypeVar("T")


class Computed(Generic[T]):
    """`value` is `work(*arguments())`, made again whenever `key()` has changed.

    Args:
        key: what the value depends on; None while it is not wanted.
        quick: it follows the pointer, so it goes first, and the page waits for it.
        done: hears of each new value, or of why there is none.
    """

    def __init__(
        self,
        work: Callable[..., T],
        key: Callable[[], tuple | None],
        arguments: Callable[[], tuple],
        done: Callable[["Computed[T]"], None],
        *,
        quick: bool,
    ):
        self._work, self._key, self._arguments, self._done = work, key, arguments, done
        self.quick, self.busy, self.fault = quick, False, ""
        self.value: T | None = None
        self.doubts: list[str] = []
        """What the library warned of, in making the value."""
        self.task: asyncio.Task | None = None
        self._asked: tuple | None = None

    @property
    def current(self) -> T | None:
        """The value, unless a newer one is on its way."""
        return None if self.busy or self._key() != self._asked else self.value

    def poll(self, *, shown: bool, here: bool = False) -> None:
        """With `here`, or with no page to keep alive, it is made before this returns."""
        if self.busy or (key := self._key()) is None or key == self._asked:
            return
        self._asked, self.busy = key, True
        if here:
            self._make(self._arguments())
            self._finish()
        else:
            self.task = spawn(self._run(self._arguments()), shown=shown)

    async def _run(self, arguments: tuple) -> None:
        await (turns.quickly if self.quick else in_thread)(self._make, arguments)
        self._finish()

    def _make(self, arguments: tuple[Any, ...]) -> None:
        try:
            with collected() as doubts:
                self.value, self.fault = self._work(*arguments), ""
            self.doubts = doubts
        except Exception as error:
            self.value, self.fault = None, explained(error)

    def _finish(self) -> None:
        self.busy = False
        self._done(self)
