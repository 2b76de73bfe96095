"""A student in a real Chromium, with a phone's screen, among visitors who have no browser."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from tests.browser import canvas, chromium, draw, press, ready
from tests.drawings import DRAWINGS

# The seconds from each message of gestures to its answer, as the page's own socket sees them.
_TIMING = r"""
const [send, asked, heard] = [WebSocket.prototype.send, new Map(), new WeakSet()]
window.answers = []
WebSocket.prototype.send = function (message) {
  const id = /id\W+([\d.]+)\W+kind\W+gestures/.exec(message)?.[1]
  if (id) asked.set(id, performance.now())
  if (!heard.has(this)) this.addEventListener("message", ({data}) => {
    const began = asked.get(/done\W+([\d.]+)/.exec(data)?.[1])
    if (began) answers.push((performance.now() - began) / 1000)
  })
  heard.add(this)
  send.call(this, message)
}"""


class Phone:
    """Playwright has a thread of its own, which waits while the other students go on."""

    def __init__(self) -> None:
        self._thread, self._stack, self.sent = ThreadPoolExecutor(1), ExitStack(), 0

    @classmethod
    async def start(cls) -> "Phone":
        def open_() -> None:
            browser = made._stack.enter_context(chromium())
            made._page = browser.new_page(viewport={"width": 390, "height": 750})
            made._page.set_default_timeout(180_000)
            made._page.add_init_script(_TIMING)

        await (made := cls())._do(open_)
        return made

    async def join(self, link: str) -> None:
        await self._do(lambda: (self._page.goto(link), ready(self._page)))

    async def follow(self, sign: str) -> None:
        def shown() -> None:
            self._page.wait_for_url(re.compile(re.escape(sign)))
            ready(self._page)
            lab = "Time" if "flock" in self._page.url else "Confidences"
            self._page.get_by_label(lab, exact=True).wait_for()

        await self._do(shown)

    async def draw(self) -> None:
        def one(turn: int) -> None:
            draw(canvas(self._page), DRAWINGS["037"[turn % 3]], steps=1, size=1 - turn / 200)
            self._page.wait_for_timeout(1000)
            press(self._page, "Clear" if turn % 4 else "Send")
            bar = self._page.get_by_role("region", name="Room").inner_text()
            self.sent = max([self.sent, *map(int, re.findall(r"(\d+) sent", bar))])

        await self._do(lambda: self._page.set_default_timeout(10_000))  # the server will be killed
        for turn in range(100):
            await self._do(lambda turn=turn: one(turn))  # type: ignore[misc]

    async def answers(self) -> list[float]:
        """Return the times of the answers since the last call."""
        return await self._do(lambda: self._page.evaluate("answers.splice(0)"))

    async def close(self) -> None:
        await self._do(self._stack.close)

    _page: Any

    async def _do(self, work: Callable[[], Any]) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
