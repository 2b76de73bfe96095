import re

import numpy as np
from playwright.sync_api import expect

from sdnlab.lab.inputs.strokes import decode
from tests.browser import (
    canvas,
    downloaded,
    draw,
    drop,
    eventually,
    linked,
    pause_past,
    press,
    reach_frame,
    repainting,
    slide,
)
from tests.io.samples import picture as png


def reading(page):
    return page.locator(".chart", has_text="Energy over time").locator(".muted")


def energies(page):
    texts = eventually(reading(page).inner_text).split("|")
    return [float(text.replace("−", "-")) for text in texts]


def last_cloud(page):
    return np.loadtxt(downloaded(page, "CSV"), delimiter=",", skiprows=1)


def test_a_drawn_source_flows_to_a_drawn_target_as_the_energy_falls(visit):
    page = visit("/apps?lab=flow&points=150")
    press(page, "Clear")
    expect(page.get_by_role("status")).to_have_text("Draw a source")
    draw(canvas(page), [[(0.1, 0.3), (0.1, 0.7)]])
    page.get_by_role("radio", name="Target").check()
    draw(canvas(page), [[(0.6, 0.8), (0.9, 0.8)]])
    expect(page.locator(".bars li")).to_have_count(2)
    eventually(lambda: linked(page, "target"))
    mirrored = -decode(linked(page, "source"))[0][0, 0]  # where the target's stroke ends
    eventually(lambda: decode(linked(page, "target"))[0][-1, 0] > 0.99 * mirrored)
    page = visit(page.url)  # the link holds both
    (first,) = energies(page)
    press(page, "Play")
    expect(page.get_by_role("status")).to_contain_text("At rest", timeout=60_000)
    assert energies(page)[0] < 1e-3 * first
    assert last_cloud(page)[:, 1].min() > 0.6


def test_sliders_and_paint_act_on_the_running_flow(visit):
    page = visit("/apps?lab=flow&preset=ring&points=100&speed=4")
    press(page, "Play")
    reach_frame(page, 20)
    draw(canvas(page), [[(0.05, 0.1), (0.1, 0.15)]], steps=5)
    slide(page, "Pull a", 2)
    slide(page, "Push b", 0)
    expect(page.locator(".text", has_text="E(α)")).to_contain_text("log r")
    expect(page.get_by_role("status")).to_contain_text("At rest", timeout=60_000)
    points = last_cloud(page)[:, :2]
    assert len(points) > 100
    assert abs(points.var(0).sum() - 0.5) < 0.02  # the disk's, and not the ring's 0.35


def test_two_settings_run_on_one_clock(visit):
    page = visit("/apps?lab=flow&points=100")
    page.get_by_role("checkbox", name="Compare").check()
    expect(page.get_by_label("To target")).to_have_value("Energy distance")
    page.get_by_role("radio", name="Left").check()
    expect(page.get_by_label("To target")).to_have_value("Sinkhorn")
    expect(reading(page)).to_contain_text("|")
    before = energies(page)
    press(page, "Play")
    pause_past(page, 20)
    eventually(lambda: all(now < then for now, then in zip(energies(page), before, strict=True)))


def test_each_layer_and_a_new_energy_show_while_paused(visit):
    page = visit("/apps?lab=flow&points=100&potential=bowl&contours=0")
    press(page, "Play")
    pause_past(page, 10)
    for layer in ("Trails", "Velocity", "Plan", "Contours"):
        with repainting(canvas(page)):
            page.get_by_label(layer, exact=True).check()
    before = eventually(reading(page).inner_text)
    slide(page, "Depth c", 3)
    expect(reading(page)).not_to_have_text(before)


def test_an_image_will_do_as_the_source(visit):
    page = visit("/apps?lab=flow&preset=disk&points=200")
    bar = np.full((40, 40), 255, np.uint8)
    bar[18:22, 5:35] = 0
    before = eventually(reading(page).inner_text)
    drop(page, "bar.png", png(bar))
    expect(reading(page)).not_to_have_text(before)
    expect(page.locator(".file-card")).to_be_visible()
    width, height = np.ptp(last_cloud(page)[:, :2], axis=0)
    assert 6 < width / height < 9


def test_the_learnt_flow_plays_over_its_snapshots(visit):
    page = visit("/apps?lab=flow&speed=4")
    page.get_by_role("radio", name="A learnt flow").check()
    expect(page.get_by_text("Learnt from")).to_contain_text("simulated")
    with_interaction = page.inner_text(".bars")
    press(page, "Play")
    expect(page.locator(".clock")).to_have_text(re.compile("t = 4$"))
    slide(page, "Growth", 0)
    expect(page.locator(".bars")).not_to_have_text(with_interaction, use_inner_text=True)


def test_charts_shrink_when_the_words_above_them_grow(visit):
    heights = """[...Bokeh.index.all_views()].filter((view) => view.model.type === "Figure")
        .map((view) => [view.el.clientHeight, view.canvas_view.bbox.height])"""
    page = visit("/apps?lab=flow&mode=learnt&cell=3")
    assert eventually(lambda: len(page.evaluate(heights)) == 2)
    before = page.evaluate(heights)[0][0]
    draw(canvas(page), [[(0.6, 0.2), (0.95, 0.2), (0.95, 0.5), (0.6, 0.5), (0.6, 0.2)]])
    assert eventually(lambda: all(before > a and abs(a - b) < 2 for a, b in page.evaluate(heights)))
