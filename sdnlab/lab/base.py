"""What every lab is: settings, a first view, and the actions that its page may call."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from sdnlab.errors import InputError
from sdnlab.io.formats import SUFFIXES
from sdnlab.lab import gallery, sharing, shelf, strokes
from sdnlab.lab.settings import ModelSettings, Settings
from sdnlab.lab.upload import Upload
from sdnlab.models import Model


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
    quick: ClassVar[tuple[str, ...]] = ()
    """Those of them that follow the pointer."""
    shows: ClassVar[type[Model] | None] = None
    """The kind of model that its setting `trained` may name; None for any."""

    def __init__(self) -> None:
        self.upload = Upload()

    @classmethod
    def preload(cls) -> None:
        """Fill the caches that visitors share, so that the first does not wait."""
        cls().open({})

    @abstractmethod
    def first_view(self, state: Any, notices: list[str]) -> dict[str, Any]:
        """What the script needs to draw at once. It may mend the state, adding a notice."""

    def open(self, link: Mapping[str, str]) -> dict[str, Any]:
        """The template's variables."""
        state, notices = self.settings.from_link(link)
        if isinstance(state, ModelSettings) and state.trained:
            try:
                shelf.get(state.trained, self.shows)
            except InputError as error:
                state.trained = ""
                notices.append(str(error))
        view = self.first_view(state, notices)
        start = {
            "state": state.values(),
            "defaults": self.settings().values(),
            "bundledBy": self.settings.bundled_by,
            "bundles": self.settings.bundles,
            "maxSamples": strokes.MAX_SAMPLES,
            **view,
        }
        return {"state": state, "notices": notices, "start": start, "suffixes": SUFFIXES}

    def handle(self, action: str, arguments: dict[str, Any]) -> Any:
        if action == "ping":
            return True
        if action == "receive":
            return self.upload.receive(**arguments)
        if action not in (*self.actions, "open_model"):
            raise InputError("The lab has no such action.")
        state = self.settings.from_message(arguments.pop("state", None))
        with sharing.request(action in self.quick):
            return getattr(self, action)(state, **arguments)

    def open_model(self, state: Any) -> dict[str, Any]:
        """The link to the lab that shows the uploaded checkpoint."""
        return shelf.link_to(shelf.Shelved(shelf.dropped(self.upload.content(), self.upload.name)))

    def model(self, state: ModelSettings, shipped: str) -> Any:
        """The visitor's own, or else the shipped one of that name."""
        return (
            shelf.get(state.trained, self.shows).model if state.trained else gallery.model(shipped)
        )
