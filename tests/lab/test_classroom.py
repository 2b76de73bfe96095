"""Lessons, the classroom's address, and a tablet that slept."""

import os
import re
import socket
import sys
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import panel.command
import psutil
import pytest
from playwright.sync_api import expect

from sdnlab.cli import main
from sdnlab.lab.lessons import LESSONS, expanded
from sdnlab.lab.shell import LABS
from tests.browser import canvas, draw, drop, fetch, press
from tests.drawings import DRAWINGS

# Keeps each socket that the page opens, so that a test can cut it.
SOCKETS = """
window.WebSocket = class extends WebSocket {
  constructor(...given) { super(...given); (top.sockets ??= []).push(this) }
}"""


def test_the_path_takes_ninety_minutes():
    assert sum(lesson.minutes for lesson in LESSONS.values()) == 90


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_is_a_sound_link_to_controls_that_exist(name, server):
    link = expanded({"lesson": name})
    settings = LABS[link["lab"]].settings
    assert set(link) - {"lab", "lesson"} <= set(settings.fields())
    assert settings.from_link(link)[1] == []
    controls = re.findall(r'data-control="(\w+)"', fetch(f"{server}/apps?lesson={name}"))
    assert set(link["show"].split(".")) <= set(controls)


def test_a_lecturer_makes_a_lesson(visit):
    page = visit("/apps?lab=classify&rotate=30", permissions=["clipboard-read", "clipboard-write"])
    press(page, "Make a lesson")
    dialog, question = page.get_by_role("dialog"), "Is <b>this</b> a 6 & why?"
    dialog.get_by_label("The question").fill(question)
    dialog.get_by_label("Jitter").uncheck()
    dialog.get_by_role("button", name="Copy link").click()
    student = visit(page.evaluate("navigator.clipboard.readText()"))
    expect(student.get_by_role("complementary")).to_contain_text(question)
    expect(student.get_by_role("slider", name="Rotate")).to_have_value("30")
    expect(student.get_by_role("slider", name="Jitter")).to_be_hidden()
    press(student, "Show all controls")
    expect(student.get_by_role("slider", name="Jitter")).to_be_visible()


def test_a_presets_link_keeps_a_value_that_is_only_the_labs_default(visit):
    page = visit("/apps?lab=flow&preset=ring")
    page.get_by_role("slider", name="Points").fill("500")
    expect(page).to_have_url(re.compile("points"))
    assert parse_qs(urlsplit(page.url).query) == {
        "lab": ["flow"],
        "preset": ["ring"],
        "points": ["500"],
    }


def test_a_tablet_that_slept_reconnects_with_its_drawing_and_its_file(visit):
    page = visit("/apps", connect=False)
    page.context.add_init_script(SOCKETS)
    page.get_by_role("main").get_by_role("link", name="Classify").first.click()
    page.wait_for_selector("body[data-connected]")
    answer = page.get_by_role("status")

    page.context.set_offline(True)
    page.evaluate("sockets.at(-1).close()")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    draw(canvas(page), DRAWINGS["4"])
    page.context.set_offline(False)
    expect(answer).to_have_text(re.compile("^4"))
    expect(page.get_by_role("alert")).to_be_empty()

    drop(page, "line.csv", "x,y\n" + "".join(f"0,{k}\n" for k in range(40)))
    expect(answer).to_have_text(re.compile("^1"))
    page.evaluate("sockets.at(-1).close()")
    page.wait_for_function("sockets.length == 3 && 'connected' in document.body.dataset")
    page.get_by_label("Thin").fill("0.5")
    expect(page.locator("#cloud-caption")).to_contain_text("20 weighted points")
    expect(page.get_by_role("alert")).to_be_empty()


@pytest.fixture
def serve(monkeypatch):
    """Runs `sdnlab serve` on a made-up network, and gives what it would ask of Panel."""
    links = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "wlan0": "192.168.4.7"}
    addresses = {k: [SimpleNamespace(family=socket.AF_INET, address=v)] for k, v in links.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: addresses)
    monkeypatch.setattr(
        psutil, "net_if_stats", lambda: dict.fromkeys(links, SimpleNamespace(isup=True))
    )
    monkeypatch.setattr(panel.command, "main", lambda: None)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return lambda *flags: (main(["serve", *flags]), sys.argv)[1]


def test_only_a_classroom_is_open_to_the_network(serve, capsys):
    assert "--address=127.0.0.1" in serve()
    assert capsys.readouterr().out == ""
    asked = serve("--classroom")
    assert {"--address=0.0.0.0", "--allow-websocket-origin=192.168.4.7:5006"} <= set(asked)
    said = capsys.readouterr().out
    assert re.search(r"open to everyone.*http://192\.168\.4\.7:5006/apps.*█", said, re.S)
