"""The manual's examples of pages, served as they are printed."""

import re
import shutil
import sys

import pytest
from playwright.sync_api import expect

from tests.browser import ROOT, canvas, press, reach_frame, repainting, serving, slide, slider

PAGES = [
    code
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for code in re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.S)
    if "import panel" in code
]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """The address of each example. One that is written for a notebook shows its last line."""
    folder = tmp_path_factory.mktemp("pages")
    for number, code in enumerate(PAGES):
        shown = code if ".servable()" in code else code.rstrip() + ".servable()"
        (folder / f"page{number}.py").write_text(shown, "utf-8")
    command = [sys.executable, "-m", "panel", "serve", *sorted(folder.glob("*.py"))]
    with serving([*command, "--address", "127.0.0.1"], folder, path="/page0") as address:
        yield [f"{address}/page{number}" for number in range(len(PAGES))]


@pytest.mark.parametrize("number", [k for k, code in enumerate(PAGES) if "Spiral" not in code])
def test_a_page_is_shown_and_plays(visit, pages, number):
    page = visit(pages[number], connect=False)
    expect(canvas(page).first).to_be_visible(timeout=60_000)
    page.get_by_role("button", name="Play").first.click()
    reach_frame(page, 2)


def test_a_markdown_pane_follows_the_lab(visit, pages):
    (number,) = [number for number, code in enumerate(PAGES) if "{} birds" in code]
    page = visit(pages[number], connect=False)
    expect(page.get_by_text("300 birds")).to_be_visible(timeout=60_000)
    expect(slider(page, "Coupling")).to_have_attribute("aria-valuenow", "0.4")
    slide(page, "Birds", 25)
    expect(page.get_by_text("25 birds")).to_be_visible()


def test_a_lab_of_ones_own_follows_its_link_and_undoes(visit, pages):
    (number,) = [number for number, code in enumerate(PAGES) if "Spiral" in code]
    page = visit(pages[number] + "?turns=3")
    assert canvas(page).bounding_box()["height"] > 200
    with repainting(canvas(page)):
        slide(page, "Turns", 5)
    expect(page).to_have_url(re.compile("turns=5"))
    press(page, "Undo")
    expect(page).to_have_url(re.compile("turns=3"))


def test_a_copy_of_apps_serves_its_own_pages_and_whole_numbers_slide_by_one(visit, tmp_path):
    (code,) = [code for code in PAGES if "Spiral" in code]
    code = code.replace("Number(2, bounds=(1, 9), step=0.5,", "Integer(2, bounds=(1, 9),")
    (shutil.copytree(ROOT / "apps", tmp_path / "apps") / "spiral.py").write_text(code, "utf-8")
    with serving(cwd=tmp_path, SDNLAB_PRESETS="0") as address:
        page = visit(f"{address}/apps?lab=spiral")
        slider(page, "Turns").press("ArrowRight")
        expect(page).to_have_url(re.compile("turns=3"))
        expect(slider(page, "Turns")).to_have_attribute("aria-valuenow", "3.0")
