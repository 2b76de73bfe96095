"""The Flock lab and its player, in Chromium."""

import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect

from sdnlab import Measure
from sdnlab.dynamics import CuckerSmale, rollout
from tests.browser import (
    HOLD,
    canvas,
    choose,
    curve,
    downloaded,
    drop,
    eventually,
    picture,
    press,
    slide,
)


def says(page, text):
    expect(page.get_by_role("status")).to_contain_text(text, timeout=90_000)


def clock(page):
    return int(re.sub(r"\D", "", page.locator(".clock").inner_text()))


def plays_past(page, time):
    eventually(lambda: clock(page) > time, 60)


def drag(page, start, end):
    """Between two places in pixels from the middle of the sky, y up."""
    box = canvas(page).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x + start[0], y - start[1])
    page.mouse.down()
    page.mouse.move(x + end[0], y - end[1], steps=5)
    page.mouse.up()


def test_paint_aim_play_pause_and_scrub(visit):
    page = visit("/apps?lab=flock&flocks=&birds=200")
    says(page, "No birds")
    box = canvas(page).bounding_box()
    unit = min(box["width"] / 19, box["height"] / 12)
    drag(page, (-5 * unit, -unit), (-5 * unit, unit))
    drag(page, (5 * unit, -unit), (5 * unit, unit))
    says(page, "Ready")
    drag(page, (2.2 * unit, 0), (5 * unit, 2.8 * unit))  # the second flock's arrow, to straight up
    page.wait_for_function("new URLSearchParams(location.search).get('aims').split('_')[4] > 0.09")
    expect(page.locator(".chart", has_text="Mean velocity")).to_have_text(
        re.compile(r"x = 0\.0[45].*y = 0\.0[45]")
    )

    press(page, "Play")
    plays_past(page, 30)
    press(page, "Pause")
    says(page, "Paused")
    stopped = clock(page)
    page.wait_for_timeout(400)
    assert clock(page) == stopped
    before = picture(canvas(page))
    page.get_by_label("Time").fill("10")
    assert clock(page) == 13
    assert picture(canvas(page)) != before
    press(page, "Step forward")
    assert clock(page) == 14


def test_keys(visit):
    page = visit("/apps?lab=flock&birds=50")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".clock")).to_have_text("t = 1")
    page.keyboard.press("+")
    expect(page.get_by_label("Speed")).to_have_value("2")
    page.keyboard.press("Space")
    plays_past(page, 10)
    page.keyboard.press("r")
    says(page, "Ready")
    choose(page, "Head-on")
    expect(page).to_have_url(re.compile("head-on"))
    page.keyboard.press("Space")
    plays_past(page, 10)


def test_play_is_heard_before_the_first_frame_and_the_key_matches_the_chart_in_the_dark(visit):
    page = visit("/apps", connect=False, color_scheme="dark")
    page.add_init_script(HOLD)
    page.goto(page.url + "?lab=flock&birds=50")
    press(page, "Play")
    page.evaluate("release()")
    plays_past(page, 10)
    for key, name in zip(page.locator(".key").all(), ("vx", "vy"), strict=True):
        eventually(lambda name=name: curve(page, name))
        line = f"Bokeh.documents[0].get_model_by_name('{name}').glyph.line_color.value"
        expect(key).to_have_css("color", f"rgb{ImageColor.getrgb(page.evaluate(line))}")


def test_the_csv_ends_under_the_playhead_though_the_server_has_not_answered_the_scrubbing(visit):
    page = visit("/apps?lab=flock&birds=20")
    press(page, "Play")
    plays_past(page, 30)
    press(page, "Pause")
    says(page, "Paused")
    page.evaluate(f"() => {{{HOLD}}}")
    for frame in ("20", "10"):
        page.get_by_label("Time").fill(frame)
    with page.expect_download() as download:
        press(page, "CSV")
        page.evaluate("release()")
    assert pd.read_csv(download.value.path()).time.max() == clock(page) == 13


def test_the_flock_flies_into_the_prediction_and_stops(visit):
    page = visit("/apps?lab=flock&birds=300&speed=4&trails=1")
    press(page, "Play")
    says(page, "have flocked")
    expect(page.locator(".guess")).to_contain_text("limit")
    values = page.locator(".bars li > :last-child")
    eventually(lambda: float(values.first.inner_text()) < 0.1 * float(values.last.inner_text()))
    expect(page.locator(".guess .warning")).to_be_empty()
    eventually(lambda: (y := curve(page, "spread")) and y[-1] < 0.01 * y[0])


def test_birds_that_never_flock_are_said_to(visit):
    page = visit("/apps?lab=flock&birds=100&speed=4")
    choose(page, "Never flocks")
    expect(page.locator(".guess")).to_contain_text("Outside what the network learnt")
    press(page, "Play")
    says(page, "never flock")


def test_sliders_act_on_the_running_flock(visit):
    page = visit("/apps?lab=flock&birds=40&speed=0.25")  # or it may end before a busy server hears
    press(page, "Play")
    plays_past(page, 10)
    slide(page, "Coupling", 0)
    slide(page, "Birds", 60)
    expect(page.locator(".guess")).to_contain_text("dynamics")
    expect(page).to_have_url(re.compile("birds=60"))
    plays_past(page, clock(page) + 50)
    page.keyboard.press("Space")
    frames = [rows for _, rows in pd.read_csv(downloaded(page, "CSV")).groupby("time")]
    assert (len(frames[0]), len(frames[-1])) == (40, 60)
    assert not np.allclose(frames[0].vx, frames[1].vx)
    assert np.allclose(frames[-2].vx, frames[-1].vx)


def test_a_file_flies_as_in_the_library_and_exports(visit):
    page, rng = visit("/apps?lab=flock"), np.random.default_rng(0)
    drop(page, "flat.csv", "x,y\n1,2\n")
    expect(page.get_by_role("alert")).to_contain_text("birds need x, y, vx, vy")
    rows = rng.normal(size=(30, 4)) * [2, 2, 0.05, 0.05] + [5e6, 0, 0.1, 0]
    drop(page, "birds.csv", pd.DataFrame(rows, columns=["x", "y", "vx", "vy"]).to_csv(index=False))
    expect(page.locator(".chart", has_text="Mean velocity")).to_contain_text(
        f"{rows[:, 2].mean():.3g}"
    )
    press(page, "Play")
    plays_past(page, 15)
    press(page, "Pause")
    table = pd.read_csv(downloaded(page, "CSV"))
    flown = Measure(table[table.time == 13][["x", "y", "vx", "vy"]].to_numpy())
    assert (flown.points - rollout(CuckerSmale(), Measure(rows), 10).points).abs().max() < 1e-4
    assert len(Image.open(downloaded(page, "PNG")).getcolors(1 << 24)) > 20


@pytest.mark.parametrize(
    "query", ["birds=1", "birds=2&coupling=1&reach=0.1&exponent=0&kernel=text"]
)
def test_extreme_settings_still_show_birds(visit, query):
    page = visit(f"/apps?lab=flock&speed=4&ghost=0&{query}")
    press(page, "Play")
    says(page, "have flocked")
    expect(page.get_by_text("NaN")).to_have_count(0)
    pixels = np.array(Image.open(downloaded(page, "PNG")).convert("RGB")).astype(int)
    assert (pixels[..., 2] - pixels[..., 0] > 100).any()  # the first flock's blue


def test_a_steered_run_is_replayed_as_it_was_until_it_is_started_afresh(visit):
    page = visit("/apps?lab=flock&birds=40&speed=0.5")
    press(page, "Play")
    plays_past(page, 10)
    slide(page, "Birds", 25)
    slide(page, "Coupling", 0)
    plays_past(page, clock(page) + 40)
    press(page, "Reset")
    says(page, "replay")
    page.get_by_label("Time").fill("5")
    says(page, "Paused")
    table = pd.read_csv(downloaded(page, "CSV"))
    assert table.id.max() == 39 and table.vx.round(5).nunique() > 2
    press(page, "Start afresh")
    says(page, "press Play")
    press(page, "Play")
    plays_past(page, 5)
    press(page, "Pause")
    table = pd.read_csv(downloaded(page, "CSV"))
    assert (table.id.max(), table.vx.round(5).nunique()) == (24, 2)
