"""A server of several processes."""

import asyncio
import json
import sys
import time
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
from tornado.httputil import HTTPServerRequest, RequestStartLine

from benchmarks.classroom import Record, stroke
from benchmarks.room import Server, acknowledged, until
from benchmarks.visitor import Visitor
from sdnlab.lab.server import handlers, processes
from tests.browser import eventually, fetch, run_apart, serving

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks")


def test_a_process_that_is_ahead_leaves_pages_to_the_others_while_they_answer(monkeypatch):
    monkeypatch.setattr(processes, "_loads", np.zeros((processes.MAX_PROCESSES, 2)))
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    assert [processes.has_room(0, 3), processes.has_room(1, 4)] == [True, True]
    assert [processes.has_room(1, 5), processes.has_room(0, 3)] == [False, True]
    monkeypatch.setattr(time, "monotonic", lambda: 102.0)
    assert processes.has_room(1, 5)


def test_a_request_for_a_labs_page_builds_no_lab_and_keeps_no_session(monkeypatch):
    async def usual(handler):
        return "a session with its page"

    def session(query):
        line = RequestStartLine("GET", f"/apps?{query}", "HTTP/1.0")
        handler = Mock(request=HTTPServerRequest(start_line=line))
        handler._generate_token_payload.return_value = {}
        return run_apart(handlers.get_session(handler))

    monkeypatch.setattr(handlers, "_usual_session", usual)
    (root,) = (doc := session("lab=train").document).roots
    assert (doc.title, root.references()) == ("Train · sdnlab", {root})
    assert session("theme=dark") == "a session with its page"


@pytest.mark.slow
def test_killed_processes_lose_no_acknowledged_drawing_and_end_with_their_parent():
    async def draw_and_kill(server):
        await (lecturer := Visitor(server.address, "lab=wall")).join()
        await lecturer.press("Open a room")
        await until(lambda: lecturer.has("title", "What should they draw?"))
        await lecturer.fill("What should they draw?", "7")
        await asyncio.sleep(1)
        await lecturer.press("Ask")
        link = f"room={json.loads(lecturer.kept['tab'])['code']}"
        await (student := Visitor(server.address, link)).join(cached=True)
        await until(lambda: student.reads("Draw:"))
        await stroke(student, "classify", Record(), np.random.default_rng(0), "7")
        await student.press("Send")
        await until(lambda: acknowledged(student))
        for each in server.processes():
            each.kill()
        await asyncio.sleep(0.5)
        await (back := Visitor(server.address, link, lecturer.kept)).join(cached=True)
        await until(lambda: back.reads("1 drawing"))

    with serving([sys.executable, "-m", "sdnlab", "serve", "--num-procs=2"]) as address:
        run_apart(draw_and_kill(server := Server(address)))
        assert "There is no lab called" in fetch(f"{address}/apps?lab=none")
        page = fetch(f"{address}/apps?lesson=flocks&theme=dark")
        assert "<title>Flock" in page and 'data-theme="dark"' in page
        forked = server.processes()
        server.first.kill()
        eventually(lambda: not any(map(is_alive, forked)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
