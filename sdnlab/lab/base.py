"""What every lab is: settings, a first view, and the actions that its page may call."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from sdnlab.errors import InputError
from sdnlab.io import SUFFIXES
from sdnlab.lab.settings import Settings
from sdnlab.lab.upload import Upload


class Lab(ABC):
    """One visitor's lab. The browser holds the state, and sends all of it with each request.

    A lab named NAME in `shell.LABS` has the page `templates/NAME.html` and the script
    `apps/static/NAME.js`.
    """

    title: ClassVar[str]
    summary: ClassVar[str]
    settings: ClassVar[type[Settings]]
    actions: ClassVar[tuple[str, ...]]
    """The methods that the page may call. Each takes the state, then the request's arguments."""

    def __init__(self) -> None:
        self.upload = Upload()

    @classmethod
    @abstractmethod
    def preload(cls) -> None:
        """Fill the caches that visitors share, so that the first does not wait."""

    @abstractmethod
    def first_view(self, state: Any, notices: list[str]) -> dict[str, Any]:
        """What the script needs to draw at once. It may mend the state, adding a notice."""

    def open(self, link: Mapping[str, str]) -> dict[str, Any]:
        """The template's variables."""
        state, notices = self.settings.from_link(link)
        view = self.first_view(state, notices)
        start = {
            "state": state.values(),
            "defaults": self.settings().values(),
            **view,
        }
        return {"state": state, "notices": notices, "start": start, "suffixes": SUFFIXES}

    def handle(self, action: str, arguments: dict[str, Any]) -> Any:
        if action == "receive":
            return self.upload.receive(**arguments)
        if action not in self.actions:
            raise InputError("The lab has no such action.")
        state = self.settings.from_message(arguments.pop("state", None))
        return getattr(self, action)(state, **arguments)
