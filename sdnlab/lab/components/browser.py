"""A lab's line to the page around it, and two small components that need a script."""

import asyncio
import base64
from collections.abc import Callable
from typing import Any, ClassVar

import param
from panel.custom import Child, JSComponent

from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.lab.components.component import Component, script
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.style import icons, sheet

_PIECE = 1 << 20


class Browser(Component):
    """Does for a lab what Panel cannot, and shows nothing while the connection holds.

    It writes the address bar without adding to the browser's history, copies to the clipboard, and
    sends files in pieces under the server's limit. It keeps the lab's history and the dropped
    files, to hand them back after a lost connection.
    """

    slot = param.String(doc="Tells it from other labs on its page, also after a reload")
    served = param.Boolean(doc="The page is a server's, and not a notebook's")
    whole_page = param.Boolean(doc="The address bar and the theme are this lab's")
    limit = param.Integer(BROWSER_LIMITS.file_bytes)

    _esm, _importmap = script("browser")
    _synced = "slot", "served", "whole_page", "limit"
    _stylesheets: ClassVar = [sheet("frame")]

    def __init__(self, **params: Any):
        super().__init__(css_classes=["browser"], sizing_mode=None, **params)
        self.disconnected: Callable[[], None] = lambda: None
        """This is called when the page's WebSocket closes."""

    def connect(
        self, shown: Callable[[], dict[str, object]], handlers: dict[str, Callable]
    ) -> None:
        """Speak for a lab, whose state `shown` gives and whose `handlers` answer the script."""
        vars(self).update(_shown=shown)
        self.answer(**handlers)

    def disconnect(self, _: object) -> None:
        """Call `disconnected`, and only log an error, which would keep Bokeh's session open."""
        with self._logging_faults():
            self.disconnected()

    def move(self, slot: str, title: str, route: str, *, resume: bool) -> None:
        """Have the page put the history away, and bring out that of the lab that comes next."""
        self._tell(move={"slot": slot, "title": title, "route": route, "resume": resume})

    def answer(self, **handlers: Callable) -> None:
        vars(self).update({f"_on_{kind}": handler for kind, handler in handlers.items()})

    def update(self) -> None:
        self._show()

    def copy(self, text: str) -> None:
        """Text that starts with a question mark is a query, and is copied as a whole address."""
        self._tell(copy=text)

    def go(self, link: str, *, beside: bool = False) -> None:
        self._tell(go={"link": link, "beside": beside})

    def keep(self, name: str, text: str | None, *, lasting: bool = True) -> None:
        """Store text for later pages' handler `kept`: in this browser, or only in this tab."""
        self._tell(keep={"name": name, "text": text, "lasting": lasting})

    def hold_model(self, id: str, content: bytes) -> None:
        """Give the page a model's file, which it keeps and sends back as it does a dropped one."""
        self._tell(held={"id": id, "content": {"base64": base64.b64encode(content).decode()}})

    async def download(self, name: str, content: bytes) -> None:
        """Send a file in pieces. Panel's button would keep all of it for as long as the page."""
        for start in range(0, len(content), _PIECE):
            piece = base64.b64encode(content[start : start + _PIECE]).decode()
            self._tell(save={"name": name, "piece": {"base64": piece}, "size": len(content)})
            await asyncio.sleep(0.01)

    def save_picture(self, name: str, *stages: Stage) -> None:
        self._tell(picture={"name": name, "stages": [stage.key for stage in stages]})

    def _on_ping(self) -> None:
        pass


class FileButton(Component):
    """Panel's own take a file whole, or check its size only in the browser; and neither can send
    it again after a lost connection. This one hands it to the lab's `Browser`."""

    label = param.String("Open a file")
    purpose = param.String("open")
    progress = param.String(doc="Shown in place of the label")
    title = param.String()
    off = param.Boolean()

    _esm, _importmap = script("files")
    _synced = "label", "purpose"
    _stylesheets: ClassVar = [sheet("button"), icons("open")]

    def __init__(self, **params: Any):
        super().__init__(sizing_mode=None, **params)
        self.param.watch(self._show, list(self._rename))

    def _shown(self) -> dict[str, object]:
        return {"text": self.progress or self.label, "title": self.title, "off": self.off}


class Dialog(JSComponent):
    """Panel's modal needs an extension to be loaded first, which a page with a lab may lack."""

    content = Child()
    label = param.String()
    open = param.Boolean(True)

    _esm, _importmap = script("dialog")
    _stylesheets: ClassVar = [sheet("frame")]
