"""The frame around every lab, in Chromium."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from sdnlab.lab.server.pages import LABS
from tests.browser import ready, slider


def test_the_home_page_leads_to_each_lab(visit):
    page = visit("/apps", connect=False)
    for lab in LABS.values():
        page.get_by_role("main").get_by_role("link", name=lab.title).first.click()
        expect(page).to_have_title(re.compile(lab.title))
        ready(page)
        page.get_by_role("link", name="sdnlab").click()


@pytest.mark.parametrize("start", ["/", "/apps/"])
def test_other_addresses_keep_the_links_state(visit, start):
    page = visit(f"{start}?lab=classify&rotate=15")
    expect(slider(page, "Rotate")).to_have_attribute("aria-valuenow", "15.0")


def test_text_in_a_link_stays_text(visit):
    markup = "<img src=x onerror=alert(1)>"
    for query, connect in (
        (f"lab={quote(markup)}", False),
        (f"lesson={quote(markup)}", False),
        (f"lab=classify&seed={quote(markup)}", True),
    ):
        page = visit(f"/apps?{query}", connect=connect)
        expect(page.get_by_role("alert")).to_contain_text(markup)
        page.get_by_role("button", name="Dismiss").click()
        expect(page.locator(".notice")).to_have_count(0)


def test_the_theme_follows_the_system_then_the_button(visit):
    page = visit(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.get_by_label("Switch between light and dark").click()
    expect(page).to_have_url(re.compile("theme=light"))
    page.get_by_role("link", name="sdnlab").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")


@pytest.mark.parametrize("name", LABS)
def test_a_lab_fits_each_screen_and_labels_its_controls(visit, name):
    page = visit(f"/apps?lab={name}")
    for width, height in ((1920, 1080), (1366, 768), (820, 1180)):
        page.set_viewport_size({"width": width, "height": height})
        size = page.evaluate(
            "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
        )
        if name == "train":  # its runs and sweeps lie below
            box = page.locator(".bench.train").bounding_box()
            assert size[0] == width and box["y"] + box["height"] <= height
        else:
            assert size == [width, height]
    nameless = re.findall(
        r"- (?:button|slider|checkbox|radio|combobox|img)\b(?! \").*",
        page.locator("body").aria_snapshot(),
    )
    assert nameless == []
