"""A visitor without a browser: it fetches what the page would, and speaks to its lab as it does.

Thirty Chromiums on the server's own two cores would measure Chromium.
"""

import asyncio
import itertools
import json
import re
from html import unescape
from typing import Any
from urllib.parse import urljoin

from tornado.httpclient import AsyncHTTPClient
from tornado.websocket import websocket_connect


class Visitor:
    def __init__(self, address: str, query: str):
        self.address, self.query = address, query
        self.bytes = 0
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future] = {}
        self._http = AsyncHTTPClient(force_instance=True, max_clients=6)  # as a browser

    async def join(self) -> None:
        """With an empty cache, until the line has answered once."""
        page = await self._get(f"{self.address}/apps?{self.query}")
        links = re.findall(r'<(?:script|link)[^>]* (?:src|href)="(?!data:)([^"]+)"', page)
        await self._load([urljoin(f"{self.address}/", unescape(link)) for link in links], set())
        self.start = json.loads(re.findall(r'<script id="start"[^>]*>(.*?)</script>', page)[0])
        self.state = self.start["state"]
        (item,) = json.loads(re.findall(r"render_items = (.*);", page)[0])
        self._model = {"id": item["root_ids"][0]}
        url = f"{self.address.replace('http', 'ws', 1)}/apps/ws?{self.query}"
        self._socket = await websocket_connect(url, subprotocols=["bokeh", item["token"]])
        assert self._socket.protocol
        self._socket.protocol.set_nodelay(True)  # as a browser
        await self._receive()
        await self._send("PULL-DOC-REQ", {})
        await self._receive()
        await self._event("document_ready", [])
        self._listener = asyncio.create_task(self._listen())
        await self.ask("ping")

    def leave(self) -> None:
        self._listener.cancel()
        self._socket.close()
        self._http.close()

    async def ask(self, action: str, **values: Any) -> Any:
        number = next(self._numbers)
        self._waiting[number] = reply = asyncio.get_running_loop().create_future()
        message = json.dumps([number, action, {"state": self.state, **values}])
        await self._event("data_event", [["model", self._model], ["data", message]])
        if "error" in (answer := await reply):
            raise RuntimeError(f"{self.query}: {action}: {answer['error']}")
        return answer["result"]

    async def _get(self, url: str) -> str:
        body = (await self._http.fetch(url, request_timeout=120, connect_timeout=120)).body
        self.bytes += len(body)
        return body.decode()

    async def _load(self, urls: list[str], seen: set[str]) -> None:
        """The files, and the modules that they import."""

        async def load(url: str) -> None:
            text = await self._get(url)
            if "/apps/static/" in url:
                imports = re.findall(r'^import .*"(\./.+)"', text, re.M)
                await self._load([urljoin(url, name) for name in imports], seen)

        fresh = set(urls) - seen
        seen |= fresh
        await asyncio.gather(*map(load, fresh))

    async def _event(self, name: str, entries: list) -> None:
        event = {"type": "event", "name": name, "values": {"type": "map", "entries": entries}}
        sent = {"kind": "MessageSent", "msg_type": "bokeh_event", "msg_data": event}
        await self._send("PATCH-DOC", {"events": [sent]})

    async def _send(self, kind: str, content: dict) -> None:
        header = {"msgid": str(next(self._numbers)), "msgtype": kind}
        await asyncio.gather(
            *(self._socket.write_message(json.dumps(p)) for p in (header, {}, content))
        )

    async def _receive(self) -> dict:
        *_, content = [await self._socket.read_message() for _ in range(3)]
        if content is None:
            raise ConnectionError("the server closed the line")
        return json.loads(content)

    async def _listen(self) -> None:
        while True:
            for event in (await self._receive()).get("events", ()):
                if event["kind"] == "MessageSent":
                    answer = json.loads(dict(event["msg_data"]["values"]["entries"])["data"])
                    if not (reply := self._waiting.pop(answer["id"])).cancelled():
                        reply.set_result(answer)
