import re

import numpy as np
from playwright.sync_api import expect

import sdnlab
from sdnlab.ink import ink
from sdnlab.lab.manifold.codes import MNIST_BRUSH
from sdnlab.lab.manifold.settings import EXTENT
from tests.browser import (
    HOLD,
    canvas,
    downloaded,
    draw,
    eventually,
    linked,
    on_canvas,
    press,
    repainting,
)
from tests.drawings import DRAWINGS


def plane(page):
    return page.get_by_role("img", name="The plane of codes")


def code_of(digit):
    return sdnlab.load("vae").encode(ink(DRAWINGS[digit], MNIST_BRUSH))


def place_of(page, digit):
    return on_canvas(plane(page), (0.5 + code_of(digit) / (2 * EXTENT)).tolist())


def says(page, digit):
    expect(page.get_by_role("status")).to_have_text(re.compile(f"^{digit}"))


def test_dragging_across_the_plane_changes_the_class_and_the_link_holds_the_code(visit):
    page = visit("/apps?lab=manifold")
    page.mouse.move(*place_of(page, "0"))
    says(page, 0)
    page.mouse.down()
    page.mouse.move(*place_of(page, "7"), steps=8)
    page.mouse.up()
    says(page, 7)
    end = code_of("7").tolist()
    eventually(lambda: np.allclose([float(linked(page, k) or 0) for k in "xy"], end, atol=0.05))
    says(visit(page.url), 7)


def test_the_export_is_the_librarys_cloud(visit):
    page = visit("/apps?lab=manifold&x=1&y=-0.5&points=5000")
    exported = np.loadtxt(downloaded(page, "CSV"), delimiter=",", skiprows=1)
    assert np.allclose(exported, sdnlab.load("vae").decode([1, -0.5], 5000).points, atol=1e-4)
    assert downloaded(page, "PNG").read_bytes().startswith(b"\x89PNG")


def test_a_drawn_digit_lands_among_its_kind(visit):
    page = visit("/apps?lab=manifold&plane=data")
    draw(canvas(page), DRAWINGS["7"])
    says(page, 7)
    expect(page.get_by_text("Yours in orange")).to_contain_text("W₂ = 0.")


def test_pins_play_a_path_and_the_keyboard_moves_and_zooms(visit):
    page = visit("/apps?lab=manifold&x=1&y=0&speed=4")
    press(page, "Pin A")
    page.evaluate(f"() => {{{HOLD}}}")  # the keys wait for an answer, and Pin must not pass them
    for _ in range(10):
        plane(page).press("ArrowLeft")
    press(page, "Pin B")
    page.evaluate("release()")
    expect(page).to_have_url(re.compile("from_x=1&from_y=0.*to_x=0&to_y=0"))
    expect(page.locator(".clock")).to_have_text("t = 1")
    with repainting(plane(page)):
        press(page, "Zoom in")


def test_a_paused_path_shows_and_exports_the_frame_under_the_playhead(visit):
    page = visit("/apps?lab=manifold&from_x=1&from_y=0&to_x=-2&to_y=1.5&points=50")
    page.get_by_role("slider", name="Time").fill("25")
    expect(page.get_by_text("Code (0.00, 0.50)")).to_be_visible()
    exported = np.loadtxt(downloaded(page, "CSV"), delimiter=",", skiprows=1)
    assert np.allclose(exported, sdnlab.load("vae").decode([0, 0.5], 128).points[:50], atol=1e-4)
