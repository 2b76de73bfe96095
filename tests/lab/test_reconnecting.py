"""A lost connection, and a server that restarts: the page comes back whole."""

import re
from contextlib import contextmanager

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from sdnlab.lab.inputs.strokes import decode
from tests.browser import (
    HOLD,
    canvas,
    choose,
    downloaded,
    draw,
    drop,
    eventually,
    linked,
    pause_past,
    playhead,
    press,
    reach_frame,
    ready,
    serving,
    slide,
)
from tests.drawings import DRAWINGS

# Keeps the socket that the page opens, so that a test can cut it. The laptop is on no network.
SOCKET = """
Object.defineProperty(navigator, "onLine", {value: false})
window.WebSocket = class extends WebSocket {
  constructor(...given) { super(...given); window.socket = this }
}"""
LINE = "x,y\n" + "".join(f"0,{k}\n" for k in range(40))


def cuttable(visit, link):
    page = visit("/apps", connect=False)
    page.context.add_init_script(SOCKET)
    page.goto(page.url + link)
    return ready(page)


@contextmanager
def cut_off(page):
    """Chromium's offline mode would hold the socket's closing behind any message on its way."""
    page.route("**/*", lambda route: route.abort("internetdisconnected"))
    page.evaluate("socket.close()")
    expect(page.get_by_text("cannot be reached")).to_be_visible()
    yield
    page.unroute("**/*")
    ready(page)
    expect(page.locator(".notice")).to_have_count(0)


def test_what_is_drawn_while_cut_off_is_answered_afterwards(visit):
    page = cuttable(visit, "?lab=classify&example=1")
    with cut_off(page):
        expect(page.locator(".verdict")).to_have_css("opacity", "0.45")
        draw(canvas(page), DRAWINGS["4"])
    expect(page.get_by_role("status")).to_have_text(re.compile("^4"))
    with cut_off(page):
        pass
    for _ in DRAWINGS["4"]:
        press(page, "Undo")
    expect(page.get_by_role("status")).to_have_text(re.compile("^2"))


def test_a_network_that_falls_silent_dims_the_old_answer_until_the_new_one_comes(visit):
    page = visit("/apps?lab=classify&example=1")
    expect(page.get_by_role("status")).to_have_text(re.compile("^2"))
    page.evaluate(f"() => {{{HOLD}}}")
    draw(canvas(page), DRAWINGS["4"])
    expect(notice := page.get_by_text("Waiting for the server")).to_be_visible()
    expect(page.locator(".verdict")).to_have_css("opacity", "0.45")
    page.evaluate("release()")
    expect(notice).to_be_hidden()
    expect(page.locator(".verdict")).to_have_css("opacity", "1")
    expect(page.get_by_role("status")).to_have_text(re.compile("^4"))


def test_strokes_that_a_cut_has_held_up_are_made_with_the_choices_before_them(visit):
    def paint(is_held):
        page = cuttable(visit, "?lab=flow&points=50")
        if is_held:
            page.evaluate(f"() => {{{HOLD}}}")
        for side, x in (("Target", 0.8), ("Source", 0.2)):
            choose(page, side)
            draw(canvas(page), [[(x, 0.3), (x, 0.7)]])
        if is_held:
            with cut_off(page):
                pass
        eventually(lambda: linked(page, "source"))
        return [decode(linked(page, side))[-1][0] for side in ("source", "target")]

    assert np.allclose(paint(is_held=True), paint(is_held=False), atol=0.01)


def test_a_file_that_is_opened_while_cut_off_is_read_afterwards(visit):
    page = cuttable(visit, "?lab=classify&example=1")
    with cut_off(page):
        drop(page, "line.csv", LINE)
    expect(page.get_by_text("40 weighted points")).to_be_visible()
    with cut_off(page):
        pass
    press(page, "Undo")  # it was opened only once
    expect(page.get_by_role("status")).to_have_text(re.compile("^2"))


def test_a_training_run_is_found_again(visit):
    page = cuttable(visit, "?lab=train&steps=5000")
    press(page, "Step")
    expect(page.locator(".phase")).to_contain_text("Paused at 1 of", timeout=60_000)
    with cut_off(page):
        pass
    expect(page.locator(".phase")).to_contain_text("Paused at 1 of")
    press(page, "Stop")


def test_a_restart_keeps_an_erased_file_and_the_steered_run_of_another(visit):
    birds = pd.DataFrame(
        np.random.default_rng(0).normal(size=(30, 4)), columns=["x", "y", "vx", "vy"]
    )
    with serving() as address:
        classify, flock = visit(f"{address}/apps?lab=classify"), visit(f"{address}/apps?lab=flock")
        train = visit(f"{address}/apps?lab=train")
        press(train, "Step")
        drop(classify, "line.csv", LINE)
        expect(classify.get_by_text("40 weighted points")).to_be_visible()
        choose(classify, "Erase")
        draw(canvas(classify), [[(0.5, 0.9), (0.5, 0.5)]])
        expect(classify.get_by_text(re.compile("^17 weighted points"))).to_be_visible()

        drop(flock, "birds.csv", (birds * [2, 2, 0.05, 0.05]).to_csv(index=False))
        expect(flock.locator(".file-card")).to_be_visible()
        press(flock, "Play")
        reach_frame(flock, 10)
        slide(flock, "Coupling", 0)
        pause_past(flock, playhead(flock) + 30)
        expect(flock.get_by_role("status")).to_have_text("Paused")
        expect(train.locator(".phase")).to_contain_text("Paused", timeout=60_000)
        with train.expect_popup() as opened:
            press(train, "Open in its lab")
        own = ready(opened.value)
        before, paused = downloaded(flock, "CSV").read_text(), playhead(flock)
    expect(flock.get_by_text("cannot be reached")).to_be_visible()
    for answer in (".bars", ".chart"):
        expect(flock.locator(answer).first).to_have_css("opacity", "0.45")
    with serving(port=int(address.rpartition(":")[2])):
        expect(ready(classify).get_by_text(re.compile("^17 weighted points"))).to_be_visible()
        expect(ready(own).get_by_text("Your model", exact=True)).to_be_visible()
        press(classify, "Undo")
        expect(classify.get_by_text("40 weighted points")).to_be_visible()
        expect(ready(train).get_by_role("alert")).to_contain_text("no longer has your last run")
        assert playhead(ready(flock)) == paused
        assert downloaded(flock, "CSV").read_text() == before


KEPT_BYTES = """async () => {
  const result = (asked) => new Promise((done) => (asked.onsuccess = () => done(asked.result)))
  const database = await result(indexedDB.open("sdnlab"))
  const entries = await result(database.transaction("pages").objectStore("pages").getAll())
  return entries.map(({data}) => new TextDecoder("latin1").decode(data))
}"""


def test_a_dropped_file_cannot_be_read_from_the_browser_without_its_tabs_key(visit):
    page = visit("/apps?lab=classify&example=7")
    drop(page, "line.csv", LINE)
    expect(page.get_by_text("40 weighted points")).to_be_visible()
    (kept,) = next(filter(None, (page.evaluate(KEPT_BYTES) for _ in range(500))))
    assert len(kept) > len(LINE) and "line.csv" not in kept and "x,y" not in kept
    page.evaluate("sessionStorage.removeItem('sdnlab key')")
    ready(page.reload() and page)
    expect(page.get_by_text("Drop the file here again")).to_be_visible()


def test_a_reload_keeps_undo_and_redo_with_their_files_and_a_lessons_form(visit):
    def reads(label):
        expect(page.get_by_role("status")).to_have_text(re.compile(f"^{label}"))

    page = visit("/apps?lab=classify&example=1")
    drop(page, "line.csv", LINE)
    reads("1")
    choose(page, "Example 0")
    reads("0")
    press(page, "Make a lesson")
    page.get_by_label("The question").fill("Why?")
    press(page, "Close")
    press(page, "Undo")
    reads("1")
    ready(page.reload() and page)
    expect(page.get_by_text("40 weighted points")).to_be_visible()
    expect(page.locator(".notice")).to_have_count(0)
    for keys, label in (("Control+Shift+Z", "0"), ("Control+z", "1"), ("Control+z", "2")):
        page.keyboard.press(keys)
        reads(label)
    press(page, "Redo")
    reads("1")
    press(page, "Make a lesson")
    expect(page.get_by_label("The question")).to_have_value("Why?")

    ready(page.goto(page.url.partition("?")[0] + "?lab=classify&example=0") and page)
    reads("7")
    press(page, "Undo")
    reads("1")
