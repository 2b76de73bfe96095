"""A saved video holds the whole run, as it was on the screen."""

import time

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from sdnlab.lab.components.player import RATE
from tests.browser import (
    CLASSROOM,
    HOLD,
    downloaded,
    playhead,
    press,
    reach_frame,
    ready,
    slide,
    slider,
)
from tests.lab.videos import differing, pixels, played

STALLED = """async (scrubber) => {
  for (let still = 0, at; still < 8; at = scrubber.value) {
    await new Promise(requestAnimationFrame)
    still = at === scrubber.value ? still + 1 : 0
  }
}"""
SMALL_FLOCK = "/apps?lab=flock&birds=40&ghost=0"
WAIT = 1.5  # seconds for which the player gets no frames
STILL = 0.5  # seconds for which a video stays on its last picture


def test_a_comparison_is_filmed_to_its_end_with_both_sides_and_no_waits(visit, browser):
    page = visit(
        "/apps?lab=flow&compare=1&match_b=none&potential_b=bowl&contours=0&points=20&speed=2"
    )
    expect(page.get_by_role("img", name="The second flow")).to_be_visible()
    with page.expect_download(timeout=90_000) as download:
        press(page, "Video")
        reach_frame(page, 1)
        page.evaluate(f"() => {{{HOLD}}}")
        slider(page, "Time").evaluate(STALLED)
        time.sleep(WAIT)
        page.evaluate("release()")
    expect(page.get_by_role("status")).to_contain_text("At rest")
    seconds, first, last = played(browser, download.value.path())
    assert seconds == pytest.approx(playhead(page) / (2 * RATE) + STILL, abs=2 / RATE)
    screen = pixels(downloaded(page, "PNG"))
    assert last.shape[1] > 1.9 * page.get_by_label("Drawing canvas").bounding_box()["width"]
    for side in np.array_split(np.arange(screen.shape[1] - 1), 2):
        assert differing(last[:, side], screen[:, side]) < 0.05
        assert differing(first[:, side], screen[:, side]) > 0.5


def test_a_steered_run_is_filmed_as_it_happened_and_can_be_brought_back(visit, browser):
    page = visit(SMALL_FLOCK)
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


BUSY = """() => setInterval(() => {
  for (const end = performance.now() + 120; performance.now() < end; );
}, 150)"""
# The first tick is late. Each later one comes a rounding error short of a frame.
SHORT_TICKS = """() => {
  const request = requestAnimationFrame
  let [latest, told] = [null, performance.now() + 1e6]
  window.requestAnimationFrame = (callback) => request((now) => {
    if (now !== latest) [latest, told] = [now, told + 33.3333333]
    callback(told)
  })
}"""


@pytest.mark.parametrize(
    ("secure", "ticks"), [(True, "late"), (False, "late"), (True, "just short")]
)
def test_a_busy_device_loses_no_frame(visit, server, secure, ticks):
    """Without a secure origin, as in a classroom, a browser has no WebCodecs."""
    page = visit((server if secure else server.replace("localhost", CLASSROOM)) + SMALL_FLOCK)
    assert page.evaluate("'VideoEncoder' in window") == secure
    if ticks == "just short":
        page.evaluate(SHORT_TICKS)
    press(page, "Video")
    if ticks == "late":
        page.evaluate(BUSY)
    reach_frame(page, 15)
    with av.open(downloaded(page, "Stop")) as video:
        frames = list(video.decode(video=0))
    times = np.array([frame.time for frame in frames])
    assert np.diff(times[times <= (playhead(page) - 1) / RATE]).max() < 1.1 / RATE
    assert times[-1] > playhead(page) / RATE
    last = np.array(frames[-1].to_image().convert("L")).astype(int)
    assert differing(last, pixels(downloaded(page, "PNG"))) < 0.05


def test_a_browser_with_no_encoder_records_in_real_time(visit):
    page = visit(SMALL_FLOCK, connect=False)
    page.add_init_script(
        "delete window.VideoEncoder; HTMLCanvasElement.prototype.toDataURL = () => ''"
    )
    page.reload()
    press(ready(page), "Video")
    reach_frame(page, 30)
    with av.open(downloaded(page, "Stop")) as video:
        assert video.metadata["encoder"] != "sdnlab"
        assert next(video.decode(video=0)).width > 100
