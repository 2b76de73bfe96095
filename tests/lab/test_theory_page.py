import re

from playwright.sync_api import expect

from tests.browser import canvas, draw, on_canvas, picture, press
from tests.drawings import DRAWINGS


def test_each_kind_of_block_and_each_tap_gives_its_own_picture(visit):
    page = visit("/apps?lab=theory")
    expected = {
        "push-forward": "mean of 1 small one",
        "tensorization": "in 60 pairs",
        "trained": "64 features",
        "all-pairs": "mean of 100 small ones",
    }
    for kind, finding in expected.items():
        page.get_by_label("Block", exact=True).select_option(kind)
        expect(page.get_by_role("status")).to_contain_text(finding)
    before = picture(page.locator("#output"))
    page.mouse.click(*on_canvas(canvas(page), (0.4, 0.25)))
    page.wait_for_function(
        "old => document.getElementById('output').toDataURL() != old", arg=before
    )


def test_a_faint_outlier_moves_pointnet_and_not_our_network(visit):
    page = visit("/apps?lab=theory&topic=measures&mass=0.000001&shuffle=1&copies=3")
    row = page.get_by_role("row", name="Belief moved").get_by_role("cell")
    expect(row.first).to_have_text("<0.1%")
    assert float(row.last.inner_text().removesuffix("%")) > 1


def test_two_points_are_as_far_apart_as_they_look(visit):
    page = visit("/apps?lab=theory&topic=distance")
    press(page, "Clear")
    side = 2 * 1.06 * 0.53  # of the view
    page.mouse.click(*on_canvas(canvas(page), (0.2, 0.2)))
    page.get_by_role("radio", name="Orange").check()
    page.mouse.click(*on_canvas(canvas(page), (0.8, 0.3)))
    draw(canvas(page), [[(0.8, 0.3), (0.2 + 0.3 / side, 0.2 + 0.4 / side)]], steps=4)
    expect(page.locator("#readings td")).to_have_text([re.compile(r"0\.(49\d?|5|50\d)$")] * 3)


def test_the_theorems_hold_on_a_drawn_cloud(visit):
    page = visit("/apps?lab=theory&topic=robustness&drawing=")
    expect(page.get_by_role("status")).to_contain_text("Nothing to measure")
    draw(canvas(page), DRAWINGS["4"])
    expect(page.get_by_role("status")).to_contain_text("Every trial lies under the bound")
    page.get_by_role("radio", name="Universality").check()
    page.get_by_label("Grid").fill("15")
    expect(page.get_by_role("status")).to_have_text(
        re.compile(r"is 0\.0\d+; Lemma 1 allows 0\.1\.")
    )
