"""A server of several processes."""

import asyncio
import json
import shutil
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
from sdnlab.lab import FlockLab, FlowLab, kept_runs
from sdnlab.lab.concurrency import exchange
from sdnlab.lab.server import handlers, processes
from tests.browser import (
    downloaded,
    eventually,
    fetch,
    pause_past,
    playhead,
    press,
    reach_frame,
    ready,
    run_apart,
    serving,
    slide,
)
from tests.lab.tab import Tab

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks")


@pytest.fixture
def forked(monkeypatch, tmp_path):
    """Have runs handed over as among several processes, and return the event loop's mock."""
    monkeypatch.setattr(exchange, "FOLDER", tmp_path / "exchange")
    monkeypatch.setattr(exchange, "IOLoop", loop := Mock())
    monkeypatch.setattr(kept_runs, "task_id", lambda: 0)
    return loop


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


@pytest.mark.parametrize("is_steered", [True, False])
@pytest.mark.parametrize(("kind", "name"), [(FlockLab, "coupling"), (FlowLab, "noise")])
def test_another_process_takes_up_a_run(kind, name, is_steered, forked, tmp_path):
    tab = Tab(kind(**{"birds": 12} if kind is FlockLab else {"points": 20}))
    tab.reload().player.position = 3
    tab.lab.edit(**{name: 0.05} if is_steered else {})
    tab.lab.player.position = 6
    run = tab.lab._table()()
    tab.lab._leave_page()
    assert not any(key.startswith(tab.lab._kept.pages[0]) for key in kept_runs._runs)
    assert (tab.reload().player.index, tab.lab._table()()) == (6, run)
    seconds, forget, *arguments = forked.current().call_later.call_args.args
    forget(*arguments)
    assert (seconds, [*(tmp_path / "exchange/runs").iterdir()]) == (1800, [])


@pytest.mark.parametrize("file", ["none", "kept", "lost"])
def test_last_run_reaches_other_processes(file, forked):
    tab = Tab(FlockLab(birds=12))
    if file != "none":
        tab.drop("birds.csv", b"x,y,vx,vy\n0,0,0.1,0\n1,0,0,0.1\n0,1,-0.1,0\n")
    tab.lab.player.position = 3
    tab.lab.coupling = 0
    tab.lab.player.position = 6
    run = tab.lab._table()()
    tab.lab.edit(preset="head-on", coupling=0.3)
    if file == "lost":
        tab.files.clear()
    for _ in range(3):
        lab = tab.reload()
    assert not any(each.frames for each in lab._kept.put_away)  # it came as text
    run_apart(lab._bring_back())
    if file == "lost":
        assert "no longer has" in lab.notices.texts["last run"]
    else:
        assert (lab.player.index, lab.coupling, lab._table()()) == (6, 0, run)


@pytest.mark.parametrize("has_file", [False, True])
def test_no_run_that_has_met_a_visitors_file_goes_to_a_disk(
    has_file, forked, monkeypatch, tmp_path
):
    monkeypatch.setattr(exchange, "_IS_IN_MEMORY", False)
    lab = (tab := Tab(FlowLab(points=20))).lab
    lab.player.position = 3
    if has_file:
        lab.tool = "target"
        tab.drop("aim.csv", b"x,y\n0,0\n1,0\n0,1\n")
        assert lab.target_file
    lab.noise = 0.1
    lab.player.position = 5
    lab.go_to(0)
    lab.player.position = 8
    lab._start_afresh()
    lab._leave_page()
    assert (
        any("base64" in path.read_text() for path in tmp_path.glob("exchange/runs/*")) != has_file
    )


def test_a_steered_run_comes_back_to_a_page_that_reaches_another_process(visit):
    def left():
        return {*exchange.FOLDER.parent.glob("sdnlab-*/runs/[!.]*")}

    with serving([sys.executable, "-m", "sdnlab", "serve", "--num-procs=2"]) as address:
        page = visit(f"{address}/apps?lab=flock&birds=30&speed=0.5")
        press(page, "Play")
        reach_frame(page, 5)
        slide(page, "Coupling", 0)
        pause_past(page, playhead(page) + 20)
        run, paused, before = downloaded(page, "CSV").read_text(), playhead(page), left()
        page.goto("about:blank")
        folder = eventually(lambda: left() - before).pop().parents[1]
        for each in Server(address).processes():
            each.kill()
        reach_frame(ready(page.go_back() and page), paused)
        assert downloaded(page, "CSV").read_text() == run
    shutil.rmtree(folder)  # which a server that is killed cannot


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
