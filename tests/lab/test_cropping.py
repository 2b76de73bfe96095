"""A photograph in the Classify lab, and its crop."""

import io
import re

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from sdnlab.lab import ClassifyLab
from tests.browser import canvas, choose, draw, drop, eventually, on_canvas, press, repainting
from tests.drawings import DRAWINGS
from tests.io.samples import picture
from tests.lab.test_reconnecting import cut_off, cuttable

AROUND_THE_7 = [(0.55, 0.72), (0.92, 0.3)]


@pytest.fixture(scope="module")
def photograph():
    """A large 3 and a smaller 7 on green paper, which is square, as the canvas's units are."""
    page = Image.new("RGB", (400, 400), (170, 230, 170))
    for digit, size, corner in ("3", 240, (-10, 320)), ("7", 190, (200, 295)):
        for stroke in DRAWINGS[digit]:
            ImageDraw.Draw(page).line([*map(tuple, corner + stroke * [size, -size])], "navy", 5)
    lit = np.asarray(page) * np.linspace(1, 0.8, 400)[:, None]
    return picture(lit.astype(np.uint8), "JPEG")


def reads(page, label):
    expect(page.get_by_role("status")).to_have_text(re.compile(f"^{label} "))


def shows_green_paper_and_pink(page):
    shown = np.asarray(Image.open(io.BytesIO(canvas(page).screenshot())).convert("RGB"), int)
    red, green = shown[..., 0], shown[..., 1]
    return np.mean(green > red + 20) > 0.3 and np.any(red > green + 150)


def test_a_drag_crops_and_the_crop_can_be_taken_back_and_outlives_a_lost_connection(
    visit, photograph
):
    page = cuttable(visit, "?lab=classify&example=1")
    drop(page, "two.jpg", photograph)
    reads(page, "3")
    eventually(lambda: shows_green_paper_and_pink(page))
    expect(page.get_by_text("Not sure. Drag a box")).to_be_visible()
    draw(canvas(page), [AROUND_THE_7])
    reads(page, "7")
    expect(page.get_by_text("Pink is what was taken")).to_be_visible()
    press(page, "Uncrop")
    reads(page, "3")
    press(page, "Undo")
    reads(page, "7")
    with cut_off(page):
        pass
    reads(page, "7")
    press(page, "Uncrop")
    reads(page, "3")
    choose(page, "Erase")
    before = page.get_by_text("centred and scaled").inner_text()
    draw(canvas(page), [[(0.1, 0.68), (0.45, 0.68)]])
    expect(page.get_by_text("centred and scaled")).not_to_have_text(before)
    press(page, "Clear")
    expect(page.get_by_role("radio", name="Pen")).to_be_checked()


def test_a_finger_crops_on_a_phone(visit, photograph):
    page = visit(
        "/apps?lab=classify&example=1", has_touch=True, viewport={"width": 360, "height": 740}
    )
    drop(page, "two.jpg", photograph)
    reads(page, "3")
    canvas(page).scroll_into_view_if_needed()
    send = page.context.new_cdp_session(page).send
    with repainting(canvas(page)):  # the box shows before the finger lifts
        for kind, corner in zip(("touchStart", "touchMove"), AROUND_THE_7, strict=True):
            x, y = on_canvas(canvas(page), corner)
            send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    reads(page, "7")


@pytest.mark.parametrize("mode", ["1", "P", "LA", "CMYK", "I;16", "F"])
def test_any_image_is_shown_and_python_can_crop_it(mode, tmp_path):
    bar = np.zeros((40, 30), np.uint8)
    bar[5:35, 5:7] = bar[20:22, 15:28] = 255
    Image.fromarray(bar).convert(mode).save(path := tmp_path / "bar.tif")
    lab = ClassifyLab()
    lab.open(path, crop="0,0,12,39")
    assert lab.settings.photo.size.tolist() == [30, 40]
    assert max(lab.prediction, key=lab.prediction.get) == "1"
