"""Nothing that a visitor must read is cut off, squeezed or hidden."""

import numpy as np
from playwright.sync_api import expect

from tests.browser import drop, eventually, playhead, press, reach_frame, serving, slide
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


def test_a_files_card_and_the_status_of_a_steered_run_can_be_read_on_a_laptop(visit):
    page = visit("/apps?lab=flow&preset=ring&points=30", viewport=LAPTOP)
    rows = "".join(f"{a},{x},{y}\n" for a, x, y in np.random.default_rng(0).normal(size=(30, 3)))
    drop(page, "cloud.csv", f"depth,x,y\n{rows}1,nan,2\n")
    expect(page.get_by_role("button", name="Use these columns")).to_be_in_viewport(ratio=1)

    def steer(noise):
        press(page, "Play")
        reach_frame(page, 5)
        slide(page, "Noise T", noise)
        reach_frame(page, playhead(page) + 60)
        press(page, "Pause")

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
