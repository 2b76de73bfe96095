"""A result that is made in a thread, for the newest state.

param's async references start a task for every change, and cancelling one does not stop its thread.
So a stroke's sixty changes a second would pile up. Here one runs at a time, and the next takes the
newest state.
"""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

import panel as pn
import param
from param.parameterized import discard_events

from sdnlab.errors import collected
from sdnlab.lab.concurrency import priority
from sdnlab.lab.concurrency.batch import Batch
from sdnlab.lab.concurrency.threads import explained, has_loop, in_thread, spawn

T = TypeVar("T")
Outcomes = dict[Callable, tuple[tuple, tuple]]
"""By function, the key of a result and what came of it. Pages with the same scene share one."""


class Computed(param.Parameterized, Generic[T]):
    """`value` is `work(*arguments())`. Views depend on it as on any parameter.

    Args:
        key: gives what the value is made from, or None while it is not wanted.
        done: hears of each new value, or of why there is none, before any view does.
        is_shown: says whether a page waits. If none does, `refresh` returns with the value made.
        quick: it follows the pointer, so it goes first, and the pointer waits for it.
        batch: makes the same values for several pages at once, from their first arguments.
        shared: gives the outcomes that it shares with other pages, if it does now.
    """

    value: T | None = param.Parameter()  # type: ignore[assignment]

    def __init__(
        self,
        work: Callable[..., T],
        key: Callable[[], tuple | None],
        arguments: Callable[[], tuple],
        done: Callable[["Computed[T]"], None],
        is_shown: Callable[[], bool],
        *,
        quick: bool,
        batch: Batch[T] | None = None,
        shared: Callable[[], Outcomes | None] = lambda: None,
    ):
        super().__init__()
        self._work, self._key, self._arguments = work, key, arguments
        self._done, self._is_shown, self._shared = done, is_shown, shared
        self._batch = batch
        self.quick, self.busy, self.fault = quick, False, ""
        self.warnings: list[str] = []
        """What the library warned of, in making the value."""
        self.task: asyncio.Task | None = None
        self._made_for: tuple | None = None

    @property
    def is_current(self) -> bool:
        """Whether the value is that of the present state."""
        return not self.busy and self._key() == self._made_for

    @property
    def is_pending(self) -> bool:
        """Whether another value is on its way, or is about to be."""
        return self.busy or self._key() not in (None, self._made_for)

    @property
    def current(self) -> T | None:
        """The value, unless a newer one is on its way."""
        return self.value if self.is_current else None

    def renew(self, event: param.parameterized.Event) -> None:
        """Make the value again if a parameter was given the very object that it had."""
        if event.old is event.new:
            self._made_for = None
            self.refresh()

    def refresh(self, *_: object, here: bool = False) -> None:
        """Make the value again if its key has changed. With `here`, make it in this thread."""
        if self.busy or (key := self._key()) is None or key == self._made_for:
            return
        self._made_for, self.busy = key, True
        if here:
            self._publish(self._make(self._arguments()))
        elif task := spawn(self._run(self._arguments()), shown=self._is_shown()):
            self.task = task

    async def _run(self, arguments: tuple) -> None:
        if (key := self._key()) is not None and key != self._made_for:  # one message, more edits
            self._made_for, arguments = key, self._arguments()
        batch = self._batch if has_loop() else None
        if batch and batch.takes(arguments[0]) and (value := await batch.answer(arguments[0])):
            return self._publish((value, "", []))
        return self._publish(
            await (priority.quickly if self.quick else in_thread)(self._make, arguments)
        )

    def _make(self, arguments: tuple) -> tuple[T | None, str, list[str]]:
        key, outcome = (self._shared() or {}).get(self._work, (None, None))
        if outcome and key == self._made_for:
            return outcome
        try:
            with collected() as warnings:
                return self._work(*arguments), "", warnings
        except Exception as error:
            return None, explained(error), []

    def _publish(self, outcome: tuple[T | None, str, list[str]]) -> None:
        shared = self._shared()
        if shared is not None and self.quick and self._made_for and self._made_for == self._key():
            shared.setdefault(self._work, (self._made_for, outcome))
        with discard_events(self):
            self.value, self.fault, self.warnings = outcome
        self.busy = False
        with pn.io.hold():
            self._done(self)
            self.param.trigger("value")
        self.refresh()
