"""Labs in a page of one's own and in a notebook, and a new lab from the public parts."""

import json
import re
import shutil
import sys

import pytest
from playwright.sync_api import expect

from tests.browser import (
    ROOT,
    canvas,
    draw,
    on_canvas,
    playhead,
    press,
    reach_frame,
    repainting,
    serving,
    slide,
    slider,
)
from tests.drawings import DRAWINGS

PANEL = [sys.executable, "-m", "panel", "serve", "--address", "127.0.0.1"]
MARKUP = "<img src=x onerror=console.error(1)> ![a](http://localhost:1/a.png) $$x$$"

PAGE = f"""
import panel as pn, sdnlab, torch
from sdnlab import nn
from sdnlab.lab import ClassifyLab, FlockLab

first, second = FlockLab(birds=30), FlockLab(birds=40)
own = ClassifyLab(nn.Integrate(torch.nn.Linear(2, 2)), classes=[{MARKUP!r}, "b"], effect=True)
stiffen = pn.widgets.Button(label="Stiffen", on_click=lambda _: setattr(first, "coupling", 0.9))
birds = pn.bind("{{}} birds".format, second.param.birds)
pn.Column(pn.pane.Str(sdnlab.__file__), stiffen, birds, first, second, own).servable()
"""


def test_labs_share_a_page_from_an_installed_wheel(visit, installed, tmp_path):
    (tmp_path / "mine.py").write_text(PAGE)
    with serving([*PANEL, "mine.py"], tmp_path, path="/mine", PYTHONPATH=str(installed)) as address:
        page = visit(f"{address}/mine", connect=False)
        expect(page.locator(".lab[data-connected]")).to_have_count(3, timeout=60_000)
        expect(page.get_by_text(str(installed))).to_be_visible()
        first, second, own = page.locator(".lab").all()

        press(page, "Stiffen")
        expect(slider(first, "Coupling")).to_have_attribute("aria-valuenow", "0.9")

        for lab, presses in ((second, 3), (own, 1), (first, 1)):
            lab.get_by_role("heading", level=1).click()
            for _ in range(presses):
                clock = lab.locator(".clock").all_inner_texts()
                page.keyboard.press("ArrowRight")
                if clock:  # a step counts from the last frame that has arrived
                    expect(lab.locator(".clock")).not_to_have_text(clock)
        assert (playhead(first), playhead(second)) == (1, 3)
        slide(second, "Birds", 25)
        expect(page.get_by_text("25 birds")).to_be_visible()

        expect(own.get_by_role("listitem").first).to_contain_text(MARKUP)
        assert (page.url, page.locator("img").count()) == (f"{address}/mine", 0)


def test_the_example_lab_is_short_and_plays(visit):
    assert len((ROOT / "examples/opinion_lab.py").read_text("utf-8").splitlines()) < 80
    with serving([*PANEL, "examples/opinion_lab.py"], path="/opinion_lab") as address:
        page = visit(f"{address}/opinion_lab", connect=False)
        expect(page.get_by_role("button", name="Play")).to_be_enabled()
        with repainting(canvas(page)):
            page.mouse.click(*on_canvas(canvas(page), (0.5, 0.5)))
        with repainting(canvas(page)):
            page.keyboard.press("Space")
            reach_frame(page, 20)


@pytest.fixture
def jupyter(tmp_path):
    shutil.copy(ROOT / "examples/own_points.ipynb", tmp_path)
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--IdentityProvider.token=", "--LabApp.news_url=None", "--expose-app-in-browser"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command += ["--LabApp.extension_manager=readonly", "--ServerApp.port_retries=0"]
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = dict.fromkeys(folders, str(tmp_path / ".jupyter"))
    with serving(command, tmp_path, path="/api", OMP_NUM_THREADS="1", **environment) as address:
        yield address


@pytest.fixture
def run_all(jupyter, browser):
    """Runs a notebook in JupyterLab, offline. Any request to another server fails the test."""
    page, outside = browser.new_page(viewport={"width": 1500, "height": 1100}), []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    def run_all(name):
        page.route(lambda url: not url.startswith((jupyter, "blob:")), refuse)
        page.goto(f"{jupyter}/lab/tree/{name}")
        expect(page.get_by_text("| Idle")).to_be_visible(timeout=90_000)
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        return page

    yield run_all
    page.close()
    assert outside == []


def test_the_notebook_trains_a_network_that_reads_a_drawing_in_jupyterlab_offline(run_all):
    page = run_all("own_points.ipynb")
    expect(page.get_by_text(re.compile(r"(9\d|100)% of the held-out"))).to_be_attached(
        timeout=180_000
    )
    expect(page.locator(".jp-InputPrompt", has_text="[6]")).to_be_attached(timeout=60_000)
    page.get_by_text("lab.open(clouds").scroll_into_view_if_needed()
    answer = page.locator(".lab[data-connected]").get_by_role("status")
    expect(answer).to_have_text(re.compile("^ring"), timeout=60_000)
    expect(page.get_by_role("checkbox", name="Colour by effect")).to_be_checked()
    expect(slider(page, "Jitter")).to_have_attribute("aria-valuenow", "0.1")  # to one decimal
    expect(page.locator(".bk-slider-value", has_text="5%")).to_have_count(2)  # with Brush
    canvas(page).scroll_into_view_if_needed()
    draw(canvas(page), DRAWINGS["1"], steps=6)
    expect(answer).to_have_text(re.compile("^line"))
    page.get_by_text("a measure shows itself").scroll_into_view_if_needed()
    expect(page.locator(".bk-Figure").first).to_be_visible()
    expect(page.locator(".jp-RenderedText[data-mime-type*=stderr]")).to_have_count(0)


BOUND = """
import panel as pn
from sdnlab.lab import FlockLab
pn.extension(inline=True)
slider = pn.widgets.FloatSlider(start=0, end=1, value=0.4)
flock = FlockLab(coupling=slider, birds=30)
slider.value = 0.7
flock.undo(); flock.redo()
"""


def undoes_and_redoes(page):
    expect(slider(page, "Coupling")).to_have_attribute("aria-valuenow", "0.7", timeout=90_000)
    lab = page.locator(".lab[data-connected]")
    for button, value in (("Undo", "0.4"), ("Redo", "0.7")):
        press(lab, button)
        expect(slider(page, "Coupling")).to_have_attribute("aria-valuenow", value)


def test_show_serves_a_lab_that_follows_a_widget(visit):
    show = "import sys; flock.show(port=int(sys.argv[-1]), address='localhost', open=False)"
    with serving([sys.executable, "-c", BOUND + show], path="/") as address:
        undoes_and_redoes(visit(f"{address}/", connect=False))


def test_a_lab_follows_a_widget_in_a_notebook(run_all, tmp_path):
    notebook = json.loads((tmp_path / "own_points.ipynb").read_text("utf-8"))
    cell = next(cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    notebook["cells"] = [cell | {"source": BOUND + "flock"}]
    (tmp_path / "bound.ipynb").write_text(json.dumps(notebook))
    undoes_and_redoes(run_all("bound.ipynb"))


def test_a_page_of_apps_is_served_alone_with_its_link(visit):
    with serving([*PANEL, "apps/theory.py"], path="/theory") as address:
        page = visit(f"{address}/theory?topic=universality&nodes=9")
        expect(page).to_have_title(re.compile("Theory"))
        slide(page, "Grid", 4)
        expect(page).to_have_url(re.compile("nodes=4"))
        press(page, "Undo")
        expect(page).to_have_url(re.compile("nodes=9"))
