import re

from playwright.sync_api import expect

from tests.browser import canvas, draw, on_canvas, press, repainting, slide
from tests.drawings import DRAWINGS


def test_each_kind_of_block_and_each_tap_gives_its_own_picture(visit):
    page = visit("/apps?lab=theory")
    expected = {
        "Push-forward": "mean of 1 small one",
        "Tensorization": "in 60 pairs",
        "The trained classifier’s": "64 features",
        "All pairs": "mean of 100 small ones",
    }
    for kind, finding in expected.items():
        page.get_by_role("combobox", name="Block").select_option(label=kind)
        expect(page.get_by_role("status")).to_contain_text(finding)
    with repainting(page.get_by_role("img", name="Out")):
        page.mouse.click(*on_canvas(canvas(page), (0.4, 0.25)))


def test_a_faint_outlier_moves_pointnet_and_not_our_network(visit):
    page = visit("/apps?lab=theory&topic=measures&mass=0.000001&shuffle=1&copies=3")
    row = page.get_by_role("row", name="Belief moved").get_by_role("cell")
    expect(row.first).to_have_text("<0.1%")
    assert float(row.last.inner_text().removesuffix("%")) > 1


def test_two_points_are_as_far_apart_as_they_look(visit):
    page = visit("/apps?lab=theory&topic=distance")
    press(page, "Clear")
    expect(page.get_by_role("status")).to_contain_text("Nothing")
    side = 2 * 1.06 * 0.53  # of the view
    page.mouse.click(*on_canvas(canvas(page), (0.2, 0.2)))
    page.get_by_role("radio", name="Orange").check()
    page.mouse.click(*on_canvas(canvas(page), (0.8, 0.3)))
    draw(canvas(page), [[(0.8, 0.3), (0.2 + 0.3 / side, 0.2 + 0.4 / side)]], steps=4)
    expect(page.locator(".figures td")).to_have_text([re.compile(r"0\.(49\d?|5|50\d)$")] * 3)


def test_the_theorems_hold_on_a_drawn_cloud(visit):
    page = visit("/apps?lab=theory&topic=robustness&drawing=")
    expect(page.get_by_role("status")).to_contain_text("Nothing to measure")
    draw(canvas(page), DRAWINGS["4"])
    expect(page.get_by_role("status")).to_contain_text("Every trial lies under the bound")
    expect(page.get_by_text(re.compile("T is a network.*α your cloud.*β that"))).to_be_visible()
    page.get_by_role("radio", name="Universality").check()
    slide(page, "Grid", 15)
    expect(page.get_by_role("status")).to_have_text(
        re.compile(r"is 0\.0\d+; Lemma 1 allows 0\.1\.")
    )
    expect(page.locator(".figures tr").first.locator("th")).to_contain_text(["Error", "Usually"])
