"""A run that is saved as one HTML file, and one that outlasts a reload."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from sdnlab.errors import InputError
from sdnlab.lab import FlockLab, FlowLab, ManifoldLab, playback
from sdnlab.lab.components import wire
from tests.browser import (
    HOLD,
    downloaded,
    pause_past,
    picture,
    playhead,
    press,
    reach_frame,
    ready,
    repainting,
    run_apart,
    slide,
)
from tests.lab.tab import Tab

HOSTILE = "</script><img src=x onerror=alert(1)> {{ 7 * 7 }} <!--<script>"


def saved(lab):
    """The page's frames, each with its stages' layers in full."""
    text = run_apart(lab._saved_page()).decode()
    run = wire.decode(re.search(r'id="run">(.*?)</script>', text, re.S)[1])
    fields, frames = {}, []
    for changes in run["frames"]:
        fields = fields | changes
        layers = [[run["layers"][k] for k in stage["layers"]] for stage in fields["stages"]]
        frames.append(fields | {"layers": layers})
    return frames


def test_a_page_holds_the_run_that_the_lab_would_play_and_leaves_the_lab_alone():
    lab = FlockLab(birds=20, coupling=1)
    frames = saved(lab)
    assert (len(lab.player.frames), lab.player.position) == (1, 0)
    lab.player.position = 3000
    assert len(frames) == len(lab.player.frames) > 30
    for ours, theirs in zip(frames, lab.player.frames, strict=True):
        assert np.array_equal(ours["birds"], theirs.birds)
    assert not any(layer["kind"] == "Arrows" for layer in frames[0]["layers"][0])
    (words,) = frames[-1]["stages"]
    assert "Outside what the network learnt" in words["caption"] and "Coupling 1," in words["hint"]


def test_a_steered_flow_has_the_target_formula_and_layers_of_each_moment(monkeypatch):
    monkeypatch.setattr(playback, "MAX_UNPLAYED", 5)
    lab = FlowLab(points=20)
    lab.player.position = 4
    lab.edit(potential="bowl", target=[[[0.1, 0], [0.2, 0.1]]])
    lab.player.position = 20
    lab.field = True
    frames = saved(lab)
    assert len(frames) == len(lab.player.frames) + 5
    for k, has_bowl in (2, False), (15, True):
        lab.player.position = k
        shown = [wire.decode(layer.text) for layer in lab._layers(0)]
        assert wire.encode(frames[k]["layers"][0]) == wire.encode(shown)
        assert any(layer["kind"] == "Lines" for layer in shown) == has_bowl
        assert ("V(x)" in frames[k]["stages"][0]["hint"]) == has_bowl
    assert all(frame["left_field"] is not None for frame in frames)


def test_a_page_stops_at_its_limit_of_size_and_needs_a_run(monkeypatch):
    monkeypatch.setattr(playback, "MAX_PAGE_BYTES", 20_000)
    assert len(saved(FlockLab(birds=50))) < 60
    with pytest.raises(InputError, match="no run"):
        saved(ManifoldLab())


def test_a_page_has_no_names_from_the_file(tmp_path):
    rows = "".join(f"secret{k},{k % 5},{k // 5},0.1,0\n" for k in range(20))
    (path := tmp_path / "private.csv").write_text("id,x,y,vx,vy\n" + rows)
    lab = FlockLab()
    lab.open(path)
    assert not re.search(b"secret|private", run_apart(lab._saved_page()))


@pytest.mark.parametrize(
    ("link", "stages"),
    [
        ("flock&birds=30&coupling=1", 1),
        ("flow&preset=distances&points=20&trails=1", 2),
        ("manifold&from_x=0&from_y=1&to_x=1&to_y=-1&speed=0.5", 4),
    ],
)
def test_the_page_plays_and_scrubs_offline_and_text_stays_text(visit, tmp_path, link, stages):
    lab = visit(f"/apps?lab={link}&question={HOSTILE}")
    path = tmp_path / "run.html"
    path.write_bytes(downloaded(lab, "Page").read_bytes())
    page, faults = lab.context.new_page(), []
    lab.close()
    page.context.set_offline(True)
    page.on("pageerror", faults.append)
    page.on("console", faults.append)
    page.goto(path.as_uri())
    expect(page.locator("body > p")).to_have_text(HOSTILE)
    expect(page.locator("canvas")).to_have_count(stages)
    canvas = page.locator("canvas").last
    with repainting(canvas):
        press(page, "Play")
        pause_past(page, 10)
    before = picture(canvas)
    page.get_by_role("slider", name="Time").press("End")
    assert playhead(page) > 20 and picture(canvas) != before
    assert faults == []


def test_a_reload_and_the_top_bar_keep_a_steered_run_and_a_link_does_not(visit):
    page = visit("/apps?lab=flock&birds=30&speed=0.5")  # or it may end before a busy server hears
    press(page, "Play")
    reach_frame(page, 10)
    slide(page, "Coupling", 0)
    pause_past(page, playhead(page) + 20)
    expect(page.get_by_role("status")).to_have_text("Paused")
    before, paused = downloaded(page, "CSV").read_text(), playhead(page)
    ready(page.reload() and page)
    reach_frame(page, paused)
    assert downloaded(page, "CSV").read_text() == before
    for lab in ("Theory", "Flock"):
        page.get_by_role("link", name=lab).click()
        expect(page).to_have_title(f"{lab} · sdnlab")
    reach_frame(ready(page), paused)
    assert downloaded(page, "CSV").read_text() == before
    ready(page.goto(page.url + "&trails=1") and page)
    assert playhead(page) == 0


def test_a_copy_of_a_tab_has_its_history_and_its_run(visit):
    page = visit("/apps?lab=flock&birds=30")
    page.get_by_role("slider", name="Time").fill("10")
    slide(page, "Coupling", 0)
    page.wait_for_function(
        "Object.values(sessionStorage).some((text) => text.includes('coupling'))"
    )
    expect(page).to_have_url(re.compile("coupling=0"))
    with page.context.expect_page() as opened:
        page.evaluate("void open(location.href)")
    reach_frame(ready(opened.value), 10)
    expect(opened.value.get_by_role("button", name="Undo")).to_be_enabled()


def test_while_work_is_on_its_way_back_the_lab_says_so_and_saves_nothing(visit):
    page = visit("/apps?lab=flock&birds=30")
    page.add_init_script(HOLD.replace("PATCH-DOC", "is_back"))
    page.reload()
    expect(page.get_by_text("Getting your work back")).to_be_visible()
    expect(page.get_by_role("button", name="CSV")).to_have_css("pointer-events", "none")
    page.evaluate("release()")
    expect(ready(page).get_by_text("Getting your work back")).to_be_hidden()
    expect(page.get_by_role("button", name="CSV")).to_have_css("pointer-events", "auto")


def test_a_reload_keeps_the_last_run():
    tab = Tab(FlockLab(birds=20))
    tab.reload().player.position = 5
    tab.lab.coupling = 0
    tab.lab.player.position = 30
    birds = tab.lab.player.frame.birds
    tab.lab._restart()
    lab = tab.reload()
    run_apart(lab._bring_back())
    assert np.array_equal(lab.player.frame.birds, birds)
