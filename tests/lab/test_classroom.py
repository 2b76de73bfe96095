"""Lessons, and the classroom's address."""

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
from sdnlab.lab.server import origins, startup
from sdnlab.lab.server.lessons import LESSONS, expanded
from sdnlab.lab.server.pages import LABS
from tests.browser import press, slide, slider


@pytest.mark.parametrize("name", [name for name in LESSONS if name != "together"])
def test_a_lesson_opens_with_its_question_and_only_its_controls(name, visit):
    link, page = expanded({"lesson": name}), visit(f"/apps?lesson={name}")
    expect(page.get_by_role("complementary")).to_contain_text(link["question"])
    expect(page.locator(".notice")).to_have_count(0)
    assert set(link["show"].split(".")) <= {c.name for c in LABS[link["lab"]]().ui.offered}
    controls = page.locator("input, select, button, [role=slider]").locator("visible=true")
    fewer = controls.count()
    press(page, "Show all controls")
    expect(controls.nth(fewer)).to_be_attached()


def test_each_lesson_leads_to_the_next(visit):
    page = visit("/apps?lesson=points")
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_role("complementary")).to_contain_text(LESSONS["block"].question)


def test_a_lecturer_makes_a_lesson(visit):
    page = visit("/apps?lab=classify&rotate=30", permissions=["clipboard-read", "clipboard-write"])
    press(page, "Make a lesson")
    dialog, question = page.get_by_role("dialog"), "Is <b>this</b> a 6 & why?"
    dialog.get_by_label("The question").fill(question)
    dialog.get_by_label("Jitter").uncheck()
    press(page, "Close")
    press(page, "Make a lesson")  # the form is as it was left
    dialog.get_by_role("button", name="Copy link").click()
    expect(dialog.get_by_role("button", name="Copied")).to_be_visible()
    student = visit(page.evaluate("navigator.clipboard.readText()"))
    expect(student.get_by_role("complementary")).to_contain_text(question)
    expect(slider(student, "Rotate")).to_have_attribute("aria-valuenow", "30.0")
    expect(student.get_by_role("slider", name="Jitter")).to_be_hidden()
    press(student, "Show all controls")
    expect(student.get_by_role("slider", name="Jitter")).to_be_visible()


def test_a_presets_link_keeps_a_value_that_is_only_the_labs_default(visit):
    page = visit("/apps?lab=flow&preset=ring")
    slide(page, "Points", 500)
    expect(page).to_have_url(re.compile("points"))
    assert parse_qs(urlsplit(page.url).query) == {
        "lab": ["flow"],
        "preset": ["ring"],
        "points": ["500"],
    }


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
    monkeypatch.setattr(startup, "prepare_to_fork", lambda: None)
    monkeypatch.setattr(origins, "_names", set())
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


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it has one process unless asked")
@pytest.mark.parametrize(("cores", "wanted"), [(1, []), (2, ["2"]), (16, ["4"])])
def test_a_classroom_has_a_process_for_each_core(serve, monkeypatch, cores, wanted):
    def numbers(*flags):
        return re.findall(r"--num-procs=(\d+)", " ".join(serve("--device", "cpu", *flags)))

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    assert (numbers("--classroom"), numbers()) == (wanted, [])
    assert numbers("--classroom", "--num-procs", "1") == []


def test_only_a_classroom_answers_to_the_networks_names(serve):
    serve()
    assert origins._names == {"localhost", "127.0.0.1"}
    serve("--classroom", "--host", "Lectern.example")
    assert {"192.168.4.7", "lectern.example", socket.gethostname().lower()} <= origins._names


@pytest.mark.parametrize("origin", ["*", "*.example", "a b", "labs.example:99999", ""])
def test_an_origin_is_one_name(serve, origin, capsys):
    with pytest.raises(SystemExit):
        serve("--allow-origin", origin)
    assert "needs one name" in capsys.readouterr().err
