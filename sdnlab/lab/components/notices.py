"""Messages at the top of a lab. They stay until dismissed, or until their topic is settled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sdnlab.lab.components.widgets import button, column, row, text
from sdnlab.lab.concurrency.threads import explained

Action = tuple[str, Callable[[], object]]
"""A button's label, and what it does."""


class Notices:
    def __init__(self) -> None:
        self.box = column("notices")
        self.texts: dict[object, str] = {}
        self._rows: dict[object, Any] = {}

    def say(self, topic: object, message: str, action: Action | None = None) -> None:
        """Show a message in place of the topic's last. An empty message settles the topic."""
        if message == self.texts.get(topic, "") and not action:
            return
        self._rows.pop(topic, None)
        self.texts.pop(topic, None)
        if message:
            dismiss = button("Dismiss", lambda: self.settle(topic), "close", "quiet bare")
            offer = [button(*action)] if action else []
            self._rows[topic] = row("notice", text(message, "grow"), *offer, dismiss)
            self.texts[topic] = message
        self.box.objects = list(self._rows.values())

    def settle(self, topic: object) -> None:
        self.say(topic, "")

    @contextmanager
    def reporting(self, topic: object) -> Iterator[None]:
        """Settle the topic, and if the block fails, say why under it."""
        self.settle(topic)
        try:
            yield
        except Exception as error:
            self.say(topic, explained(error))
