"""The line between a page and its lab: JSON requests in, JSON replies out, off the event loop."""

import asyncio
import base64
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from panel.custom import JSComponent
from panel.io.state import set_curdoc
from torch import Tensor

from sdnlab.errors import InputError
from sdnlab.measure import Measure

MAX_WAITING = 16
"""Requests that one visitor may have queued. A page keeps only a few in flight."""

MAX_MESSAGE = 2 << 20
"""Characters in a request. A file comes in pieces of less."""

log = logging.getLogger(__name__)
# Most only wait for their turn, which `sharing` gives them.
_workers = ThreadPoolExecutor(48, thread_name_prefix="sdnlab lab")


class Channel(JSComponent):
    """Shows nothing. It hands its model to `static/connection.js`, and answers in order."""

    _esm = """
    export function render({model, view}) {
      window.sdnlabChannel = {model, document: view.model.document}
      window.dispatchEvent(new Event("sdnlab:channel"))
    }
    """

    def __init__(self, handle: Callable[[str, dict[str, Any]], Any]):
        super().__init__(width=0, height=0, margin=0)
        self._answer, self._turn, self._waiting = handle, asyncio.Lock(), 0

    def _process_param_change(self, params: dict[str, Any]) -> dict[str, Any]:
        """No styles. If the socket reaches another process than the page did, they are a CDN's."""
        return {**super()._process_param_change(params), "stylesheets": []}

    def _process_bokeh_event(self, doc: Any, event: Any) -> None:
        """Without Panel's account of busy events, which no page shows. It slows each message."""
        with set_curdoc(doc):
            self._process_event(event)

    async def _handle_msg(self, data: Any) -> None:  # type: ignore[override]
        if self._waiting >= MAX_WAITING or not isinstance(data, str) or len(data) > MAX_MESSAGE:
            return
        self._waiting += 1
        try:
            async with self._turn:
                loop = asyncio.get_running_loop()
                self._send_msg(await loop.run_in_executor(_workers, self._reply, data))
        finally:
            self._waiting -= 1

    def _reply(self, text: str) -> str:
        number = None
        try:
            number, action, arguments = json.loads(text)
            result = self._answer(action, arguments)
            return json.dumps({"id": number, "result": result}, allow_nan=False)
        except InputError as error:
            return json.dumps({"id": number, "error": str(error)})
        except Exception:
            log.exception("a lab failed to answer")
            return json.dumps({"id": number, "error": "The lab failed; the server's log says why."})


def pack(values: Tensor | NDArray) -> str:
    """Numbers as base-64 float32, row by row, for `unpack` in the browser."""
    return base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()


def pack_cloud(cloud: Measure) -> dict[str, str]:
    return {"points": pack(cloud.points), "weights": pack(cloud.weights)}


def unpack(text: str) -> NDArray:
    return np.frombuffer(base64.b64decode(text), "<f4")
