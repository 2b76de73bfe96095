"""Nothing that a visitor must read is cut off, squeezed or hidden."""

import numpy as np
from playwright.sync_api import expect

from tests.browser import (
    canvas,
    drop,
    eventually,
    pause_past,
    playhead,
    press,
    reach_frame,
    repainting,
    serving,
    slide,
)
from tests.lab.test_embedding import PANEL

LAPTOP = {"width": 1280, "height": 800}

FAILING = """
import panel as pn
from sdnlab import InputError
from sdnlab.lab import Frame, Lab, Player

def advance(frame):
    raise InputError("out of <b>steam</b>")

class Failing(Lab):
    title = "Failing"

    def layout(self):
        return [Player(advance, Frame())]

pn.Column(Player(advance, Frame()), Failing()).servable()
"""

TABLES = """
import pandas as pd, panel as pn, param
from sdnlab.lab import Lab, Points, lab_page

pn.extension("tabulator")

class Tables(Lab):
    title = "Tables"
    sites = param.DataFrame(pd.DataFrame({"x": [3, 4]}))

    def setup(self):
        self.total = self.compute(lambda s: f"Total {s.sites.x.sum()}", ["sites"])
        self.dots = self.compute(lambda s: [Points(s.file.value if s.file else [[0, 0]])], ["file"])

    def layout(self):
        return [
            pn.widgets.Tabulator.from_param(self.param.sites, show_index=False),
            pn.widgets.DataFrame(self.sites.copy(), height=130, width=400),
            pn.pane.Str(self.total.param.value),
            pn.Row(*self.undo_buttons(), self.files.button()),
            self.stage(layers=self.dots.param.value),
        ]

lab_page(Tables).servable()
"""


def test_a_lab_of_ones_own_shows_panels_tables_and_survives_a_failed_result(visit, tmp_path):
    (tmp_path / "mine.py").write_text(TABLES)
    with serving([*PANEL, "mine.py"], tmp_path, path="/mine") as address:
        page = visit(f"{address}/mine")
        assert page.locator(".bk-DataTable").bounding_box()["height"] == 130
        page.locator(".tabulator-cell", has_text="3").click()
        page.locator(".tabulator-cell input").fill("10")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Total 14")).to_be_visible()
        press(page, "Undo")
        expect(page.get_by_text("Total 7")).to_be_visible()
        expect(page.locator(".tabulator-cell", has_text="3")).to_be_visible()
        with repainting(canvas(page)):
            drop(page, "wide.csv", "a,b,c,d,e\n1,2,3,4,5\n5,3,2,1,0.5\n")
            expect(page.get_by_role("alert")).to_contain_text("Points needs rows")


def test_a_files_card_and_the_status_of_a_steered_run_can_be_read_on_a_laptop(visit):
    page = visit("/apps?lab=flow&preset=ring&points=30", viewport=LAPTOP)
    rows = "".join(f"{a},{x},{y}\n" for a, x, y in np.random.default_rng(0).normal(size=(30, 3)))
    drop(page, "cloud.csv", f"depth,x,y\n{rows}1,nan,2\n")
    expect(page.get_by_role("button", name="Use these columns")).to_be_in_viewport(ratio=1)

    def steer(noise):
        press(page, "Play")
        reach_frame(page, 5)
        slide(page, "Noise T", noise)
        pause_past(page, playhead(page) + 60)

    steer(0.05)
    press(page, "Start afresh")
    eventually(lambda: playhead(page) == 0)
    steer(0.1)
    for name in ("Start afresh", "Last run"):
        expect(page.get_by_role("button", name=name)).to_be_visible()
    assert page.get_by_role("status").bounding_box()["width"] > 150


def test_a_players_fault_shows_in_a_page_and_in_a_lab_of_ones_own(visit, tmp_path):
    (tmp_path / "failing.py").write_text(FAILING)
    with serving([*PANEL, str(tmp_path / "failing.py")], path="/failing") as address:
        page = visit(f"{address}/failing", connect=False)
        expect(page.locator(".lab[data-connected]")).to_be_visible(timeout=60_000)
        for player in page.get_by_role("group", name="Player").all():
            player.get_by_role("button", name="Play").click()
            expect(player.get_by_role("alert")).to_contain_text("out of <b>steam</b>")


def test_ten_classes_and_a_charts_long_reading_have_room_on_a_laptop(visit):
    page = visit("/apps?lab=train&data=mnist-sample&depth=1&width=8&points=16")
    press(page, "Step")
    expect(page.locator(".matrix tr")).to_have_count(11, timeout=60_000)
    assert page.locator(".scroll").evaluate("box => box.scrollHeight <= box.clientHeight")

    chart = visit("/apps?lab=flock&birds=20").locator(".chart", has_text="Mean velocity")
    expect(chart.locator(".plot")).to_be_visible()
    plot, key = (chart.locator(part).first.bounding_box() for part in (".plot", ".key"))
    assert key["y"] + key["height"] <= plot["y"] + 2 and plot["height"] > 60
