"""A visitor without a browser: it fetches what the page would, and speaks to its lab as it does.

Thirty Chromiums on the server's own two cores would measure Chromium.
"""

import asyncio
import base64
import itertools
import json
import re
from collections.abc import Coroutine, Iterable, Iterator
from html import unescape
from typing import Any
from urllib.parse import urljoin

from tornado.httpclient import AsyncHTTPClient, HTTPRequest
from tornado.websocket import websocket_connect

_PIECE = 1 << 20


class Visitor:
    """`shown` holds all that each component was last told, by the id of its model."""

    def __init__(self, address: str, query: str, kept: dict[str, str] | None = None):
        """`kept` is its browser's storage, from an earlier page."""
        self.address, self.query, self.kept = address, query, kept or {}
        self.rest = 0.0
        """The seconds that the server last asked its pointer to rest."""
        self.bytes = 0
        self.shown: dict[str, dict[str, Any]] = {}
        self.texts: dict[str, str] = {}
        self.slot, self._histories = "", dict[str, object]()
        self._greetings: set[asyncio.Task] = set()
        self._models: dict[str, dict[str, Any]] = {}
        self._numbers = itertools.count(1)
        self._waiting: dict[str, asyncio.Future] = {}
        self._http = AsyncHTTPClient(force_instance=True, max_clients=6)  # as a browser

    async def join(self, cached: bool = False) -> None:
        """With an empty cache, unless `cached`, until every component has been answered."""
        page = (await self._get(f"apps?{self.query}")).decode()
        links = re.findall(r'<(?:script|link)[^>]* (?:src|href)="(?!data:)([^"]+)"', page)
        await asyncio.gather(*(self._get(unescape(link)) for link in set(links) if not cached))
        (item,) = json.loads(re.findall(r"render_items = (.*);", page)[0])
        url = f"{self.address.replace('http', 'ws', 1)}/apps/ws?{self.query}"
        patient = HTTPRequest(url, connect_timeout=120, request_timeout=120)
        self._socket = await websocket_connect(patient, subprotocols=["bokeh", item["token"]])
        assert self._socket.protocol
        self._socket.protocol.set_nodelay(True)  # as a browser
        await self._receive()
        await self._send("PULL-DOC-REQ", {})
        while "doc" not in (reply := await self._receive()):
            pass
        self._meet(reply)
        sheets = {m["url"] for m in self._models.values() if m["kind"] == "ImportedStyleSheet"}
        wanted = [url for url in sheets if url.startswith("static/") and not cached]
        await asyncio.gather(*map(self._get, wanted))
        await self._event("document_ready", [])
        self._listener = asyncio.create_task(self._listen())
        self._greet(self._models)
        self.slot = self._models[self.find("Browser")[0]].get("slot", "")
        await self.settled()
        await self.ask(self.find("Browser")[0], "ready", remembered=None)
        hints = self.shown[self.find("Browser")[0]]["hints"]
        if charts := [key for key, hint in hints.items() if hint.get("watched")]:
            await self.ask(self.find("Browser")[0], "seen", charts=charts)  # as on a laptop
        await self.ask(self.find("Browser")[0], "kept", kept=self.kept, page=self.address)

    async def settled(self) -> None:
        """Wait until each component that has come to the page has been answered."""
        while self._greetings:
            await asyncio.gather(*self._greetings)

    def leave(self) -> None:
        self._listener.cancel()
        self._socket.close()
        self._http.close()

    def find(self, kind: str) -> list[str]:
        """Return the components of that kind, the newest lab's alone."""
        return [key for key, model in self._models.items() if model["kind"] == kind]

    def has(self, attribute: str, value: str) -> bool:
        return any(model.get(attribute) == value for model in self._models.values())

    async def ask(self, part: str, kind: str, **values: Any) -> Any:
        number = str(next(self._numbers))
        self._waiting[number] = reply = asyncio.get_running_loop().create_future()
        message = json.dumps({"id": number, "kind": kind, "values": values})
        await self._event("data_event", [["model", {"id": part}], ["data", message]])
        return await reply

    async def press(self, label: str) -> None:
        await self._event("button_click", [["model", {"id": self._one("label", label)}]])

    async def fill(self, title: str, value: object) -> None:
        """Set a field or a slider."""
        change = {"model": {"id": self._one("title", title)}, "attr": "value", "new": value}
        await self._send("PATCH-DOC", {"events": [{"kind": "ModelChanged", **change}]})

    async def drop(self, name: str, content: bytes) -> None:
        about = {"id": name, "purpose": "open", "name": name, "size": len(content)}
        for offset in range(0, len(content), _PIECE):
            piece = base64.b64encode(content[offset : offset + _PIECE]).decode()
            await self.ask(self.find("Browser")[0], "piece", **about, offset=offset, piece=piece)

    def reads(self, words: str) -> bool:
        return any(words in text for text in self.texts.values())

    def _one(self, attribute: str, value: str) -> str:
        return [key for key, model in self._models.items() if model.get(attribute) == value][-1]

    def _greet(self, keys: Iterable[str]) -> None:
        for key in keys:
            if self._models[key]["kind"] in ("Browser", "Stage", "Player", "FileButton"):
                self._begin(self.ask(key, "hello"))

    def _begin(self, work: Coroutine) -> None:
        self._greetings.add(task := asyncio.create_task(work))
        task.add_done_callback(self._greetings.discard)

    async def _move(self, browser: str, saved: object, resume: bool) -> None:
        await asyncio.gather(*self._greetings - {asyncio.current_task()})
        await self.ask(browser, "ready", remembered=None)
        if saved:
            await self.ask(browser, "restore", saved=saved, resume=resume, is_back=True)

    async def _get(self, link: str) -> bytes:
        url = urljoin(f"{self.address}/", link)
        body = (await self._http.fetch(url, request_timeout=120, connect_timeout=120)).body
        self.bytes += len(body)
        return body

    def _meet(self, content: Any) -> list[str]:
        found = list(_objects(content))
        for model in found:
            attributes = model.get("attributes", {})
            kind = attributes.get("class_name", model["name"]).replace(" ", "")
            self._models[model["id"]] = attributes | {"kind": kind}
            self.texts[model["id"]] = str(attributes.get("text", ""))
        return [model["id"] for model in found]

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
        header, _, content = [await self._socket.read_message() for _ in range(3)]
        if header is None or content is None:
            raise ConnectionError("the server closed the line")
        for _buffer in range(2 * json.loads(header).get("num_buffers", 0)):
            await self._socket.read_message()
        return json.loads(content)

    async def _listen(self) -> None:
        while True:
            for event in (await self._receive()).get("events", ()):
                if event["kind"] == "MessageSent":
                    self._hear(dict(event["msg_data"]["values"]["entries"]))
                elif event.get("attr") == "text":
                    self.texts[event["model"]["id"]] = str(event["new"])
                else:
                    self._greet(self._meet(event))

    def _hear(self, entries: dict[str, Any]) -> None:
        message = json.loads(entries["data"])
        if entry := message.pop("keep", None):
            self.kept[entry["name"]] = entry["text"] or "{}"
        if move := message.pop("move", None):  # as browser.js puts one lab's history away
            shown = self.shown[browser := entries["model"]["id"]]
            steps = [shown[f"step {number}"] for number in shown["history"]["steps"]]
            self._histories[self.slot], self.slot = (
                shown["history"] | {"steps": steps},
                move["slot"],
            )
            for model in self._models.values():
                if model["kind"] in ("Stage", "Player") or "title" in model:
                    model.update(kind="gone", title=None)
            self._begin(self._move(browser, self._histories.get(self.slot), move["resume"]))
        if "done" not in message:
            self.shown.setdefault(entries["model"]["id"], {}).update(message)
        elif not (reply := self._waiting.pop(message["done"])).cancelled():
            reply.set_result(message.get("reply"))


def _objects(content: Any) -> Iterator[dict[str, Any]]:
    """The Bokeh models that a message defines."""
    if isinstance(content, dict):
        if content.get("type") == "object" and "id" in content:
            yield content
        content = list(content.values())
    for each in content if isinstance(content, list) else ():
        yield from _objects(each)
