"""A saved video holds the whole run, as it was on the screen."""

import time
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from sdnlab.lab.parts.player import RATE
from tests.browser import HOLD, downloaded, playhead, press, reach_frame, slide, slider
from tests.lab.videos import differing, pixels, played

STALLED = """async (scrubber) => {
  for (let still = 0, at; still < 8; at = scrubber.value) {
    await new Promise(requestAnimationFrame)
    still = at === scrubber.value ? still + 1 : 0
  }
}"""
WAIT = 1.5  # seconds for which the player gets no frames


def test_a_comparison_is_filmed_to_its_end_with_both_sides_and_no_waits(visit, browser):
    page = visit(
        "/apps?lab=flow&compare=1&match_b=none&potential_b=bowl&contours=0&points=20&speed=2"
    )
    expect(page.get_by_role("img", name="The second flow")).to_be_visible()
    began = time.monotonic()
    with page.expect_download(timeout=90_000) as download:
        press(page, "Video")
        reach_frame(page, 1)
        page.evaluate(f"() => {{{HOLD}}}")
        slider(page, "Time").evaluate(STALLED)
        time.sleep(WAIT)
        page.evaluate("release()")
    video, took = Path(download.value.path()), time.monotonic() - began
    expect(page.get_by_role("status")).to_contain_text("At rest")
    seconds, first, last = played(browser, video)
    assert 0.9 * playhead(page) / (2 * RATE) < seconds < took - WAIT
    screen = pixels(downloaded(page, "PNG"))
    assert last.shape[1] > 1.9 * page.get_by_label("Drawing canvas").bounding_box()["width"]
    for side in np.array_split(np.arange(screen.shape[1] - 1), 2):
        assert differing(last[:, side], screen[:, side]) < 0.05
        assert differing(first[:, side], screen[:, side]) > 0.5


def test_a_steered_run_is_filmed_as_it_happened_and_can_be_brought_back(visit, browser):
    page = visit("/apps?lab=flock&birds=40&ghost=0")
    slider(page, "Time").fill("30")
    expect(page.locator(".clock")).to_have_text("t = 39")
    slide(page, "Birds", 10)
    expect(page.get_by_role("button", name="Start afresh")).to_be_visible()
    slider(page, "Time").fill("120")
    expect(page.locator(".clock")).to_have_text("t = 286")
    expect(page.get_by_text("Distance W₂ to the flock now")).to_be_visible()
    run = downloaded(page, "CSV").read_text()

    press(page, "Video")
    expect(page.get_by_role("status")).to_have_text("Replaying")
    reach_frame(page, 60)
    seconds, first, last = played(browser, downloaded(page, "Stop"))
    assert seconds > 0.9 * playhead(page) / RATE
    screen = pixels(downloaded(page, "PNG"))
    assert differing(last, screen) < 0.05 < 1 < differing(first, screen)

    press(page, "Start afresh")
    press(page, "Last run")
    reach_frame(page, 120)
    assert downloaded(page, "CSV").read_text().startswith(run)
