import re
import shlex

import numpy as np
import pytest
from playwright.sync_api import expect
from torch.testing import assert_close

import sdnlab
from sdnlab.models.checkpoint import to_bytes
from sdnlab.training.comparison import run_folders
from sdnlab.training.run import read_config
from tests.browser import (
    canvas,
    choose,
    downloaded,
    draw,
    drop,
    eventually,
    press,
    ready,
    serving,
    slider,
)

SHAPES = {
    "+": [[(0.5, 0.2), (0.5, 0.8)], [(0.2, 0.5), (0.8, 0.5)]],
    "<b>V</b>": [[(0.2, 0.8), (0.5, 0.2), (0.8, 0.8)]],
}


def sketch(page, name, rng):
    draw(canvas(page), [stroke + rng.normal(0, 0.03, (len(stroke), 2)) for stroke in SHAPES[name]])


def phase(page, text):
    expect(page.locator(".phase")).to_contain_text(text, timeout=90_000)


def test_draw_two_classes_train_classify_and_repeat_by_command(
    visit, command, tmp_path, monkeypatch
):
    page, rng = visit("/apps?lab=train&data=drawn&steps=100"), np.random.default_rng(0)
    for k, name in enumerate(SHAPES, 1):
        page.get_by_label(f"Name of class {k}").fill(name)
        for _ in range(4):
            sketch(page, name, rng)
            press(page, f"Add to {name}")
    press(page, "Step")
    phase(page, "Paused at 1 of 100")
    slider(page, "Learning rate").press("ArrowLeft")
    press(page, "Resume")
    phase(page, "Done")
    for name in SHAPES:
        press(page, "Clear")
        sketch(page, name, rng)
        expect(page.get_by_role("status")).to_have_text(re.compile(f"^{re.escape(name)}"))

    words = shlex.split(page.get_attribute(".copies-command", "title"))
    assert "--rate-from" in words
    (tmp_path / "drawings.csv").write_bytes(downloaded(page, "Drawings").read_bytes())
    monkeypatch.chdir(tmp_path)
    assert command(*words[1:], "--device", "cpu")[0] == 0
    theirs = sdnlab.load(downloaded(page, "Download the model")).state_dict()
    assert_close(sdnlab.load("run").state_dict(), theirs, atol=1e-4, rtol=0)

    with page.expect_popup() as opened:
        press(page, "Open in its lab")
    draw(canvas(ready(opened.value)), SHAPES["+"])
    expect(opened.value.get_by_role("status")).to_have_text(re.compile(r"^\+"))


def test_a_reload_finds_the_run_and_another_visitor_does_not(visit):
    page = visit("/apps?lab=train&steps=5000")
    press(page, "Start")
    expect(page.locator(".chart", has_text="Validation")).to_contain_text("%", timeout=60_000)
    press(page, "Pause")
    phase(page, "Paused")
    page.reload()
    phase(page, "Paused")
    phase(visit(page.url), "Ready")
    press(page, "Stop")
    phase(page, "Stopped")
    press(page, "Step")
    expect(page.locator(".footnote")).to_contain_text("earlier runs")
    press(page, "Stop")


@pytest.mark.slow
def test_runs_and_a_sweep_outlast_a_kill_of_the_server(visit, tmp_path):
    def finished():
        runs = (read_config(run) | {"run": run} for run in run_folders(tmp_path / "runs"))
        return {each["run"] for each in runs if each.get("finished")}

    link = "/apps?lab=train&steps=50&depth=1&width=8&batch=4&points=16&vary=width&vary_over=8,16"
    # With a core for each run, all eight would end together.
    with serving(SDNLAB_STATE=str(tmp_path), LOKY_MAX_CPU_COUNT="2") as address:
        page = visit(address + link + "&seeds=4", viewport={"width": 360, "height": 740})
        press(page, "Sweep")
        eventually(finished, 300)
    before = finished()
    assert len(before) < 8
    with serving(port=int(address.split(":")[-1]), SDNLAB_STATE=str(tmp_path)):
        press(page, "Resume the sweep")
        expect(page.locator(".sweeping")).to_have_text("Done: 8 of 8 runs", timeout=300_000)
        assert finished() > before
        press(page, "Score")
        scores = page.locator(".runs td:nth-child(3)").all_inner_texts()
        assert len(scores) == 8 and scores == sorted(scores, key=lambda s: -float(s[:-1]))
        choose(page, "width=16 seed=2 Classifier, Toy classes · sweep")
        phase(page, "Done")
        expect(page).to_have_url(re.compile("width=16.*seed=2|seed=2.*width=16"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        expect(visit(page.url).get_by_text("Only this browser sees them")).to_be_visible()

        page.get_by_label("Choose all runs").check()
        expect(page.get_by_role("img", name="Validation accuracy").first).to_contain_text("seed=3")
        for name in ("Delete", "Yes, delete"):
            press(page, name)
        expect(page.get_by_text("Only this browser sees them")).to_be_visible()
        assert [path.name for path in (tmp_path / "runs").glob("*/*")] == []


def test_a_dropped_table_trains_a_flow_that_opens_in_the_flow_lab(visit):
    page = visit("/apps?lab=train&task=flow&steps=50&points=16")
    rows = np.random.default_rng(0).normal(size=(120, 4)) + np.arange(120)[:, None] // 40
    lines = [f"{k // 40},{','.join(map(str, row))}" for k, row in enumerate(rows)]
    drop(page, "cells.csv", "\n".join(["age,a,b,c,d", *lines]))
    page.get_by_label("Column of times").fill("age")
    press(page, "Read")
    expect(page.get_by_text("3 snapshots in 4-D", exact=True)).to_be_visible()
    press(page, "Start")
    phase(page, "Done")
    with page.expect_popup() as opened:
        press(page, "Open in its lab")
    expect(opened.value.get_by_text("Learnt from")).to_contain_text("two main directions of 4")

    def share_of_rows(page):
        """Of the points that the Flow lab starts from."""
        shown = np.loadtxt(downloaded(page, "CSV"), delimiter=",", skiprows=1)
        return np.mean(abs(shown[:, None] - rows).max(-1).min(1) < 1e-4)

    ready(own := opened.value)
    expect(own.get_by_text("Learnt from")).not_to_contain_text("stand-ins")
    assert share_of_rows(own) == 1
    friend = visit(own.url)
    expect(friend.get_by_text("Learnt from")).to_contain_text("stand-ins")
    assert share_of_rows(friend) == 0


def test_a_dropped_model_opens_in_its_lab_and_a_damaged_one_says_so(visit):
    page = visit("/apps?lab=classify")
    drop(page, "model.safetensors", b"not a model")
    expect(page.get_by_role("alert")).to_contain_text("damaged")
    drop(page, "model.safetensors", to_bytes(sdnlab.load("vae")))
    expect(page).to_have_url(re.compile("lab=manifold.*trained="))


def test_a_dropped_model_stands_in_for_the_last_runs(visit):
    page, digits = visit("/apps?lab=train"), to_bytes(sdnlab.load("digits"))
    press(page, "Step")
    phase(page, "Paused")
    drop(page, "model.safetensors", digits)
    expect(page.get_by_role("alert")).to_contain_text("loaded")
    assert downloaded(page, "Download the model").read_bytes() == digits
    line = b"x,y\n" + b"".join(b"0,%d\n" % k for k in range(40))
    drop(page, "a.csv", line, "Try a file")
    expect(page.get_by_role("status")).to_have_text(re.compile("^1"))


def test_a_files_text_stays_text_wherever_it_shows(visit):
    page, markup = visit("/apps?lab=train&steps=50"), "<img src=x onerror=console.error(1)>"
    rows = np.random.default_rng(0).normal(size=(400, 2))
    lines = [f"{k // 20},{markup} {k // 200},{x},{y}" for k, (x, y) in enumerate(rows)]
    drop(page, f"{markup}.csv", "\n".join([f"sample,label,a{markup},![b](x)", *lines]))
    expect(page.locator(".file-card")).to_contain_text(
        re.compile(f"{re.escape(markup)}.csv.*!\\[b")
    )
    press(page, "Start")
    phase(page, "Done")
    drop(page, f"{markup}.csv", f"a{markup},![b](x)\n1,2\n3,4\n", "Try a file")
    for place in (".strip", ".matrix", ".answer", ".pad .caption"):
        expect(page.locator(place)).to_contain_text(markup)
    expect(page.locator(".file-card")).to_contain_text("2 classes")
    with page.expect_popup() as opened:
        press(page, "Open in its lab")
    expect(opened.value.locator(".bars")).to_contain_text(markup)
    assert [each.locator("img").count() for each in (page, opened.value)] == [0, 0]


def test_drawn_classes_outlast_a_visit_to_another_lab_and_can_be_removed(visit):
    page = visit("/apps?lab=train&data=drawn")
    press(page, "New class")
    sketch(page, "+", np.random.default_rng(0))
    press(page, "Add to C")
    press(page, "Remove class 1")
    expect(page.get_by_label("Name of class 2")).to_have_value("C")
    for lab in ("Theory", "Train"):
        page.get_by_role("link", name=lab).click()
        expect(page).to_have_title(re.compile(lab))
    ready(page).get_by_role("combobox", name="Data").select_option("Draw my own")
    examples = page.get_by_role("group", name="Some of the data").get_by_role("checkbox")
    expect(examples).to_have_count(1)
    examples.click()
    expect(examples).to_have_count(0)
    press(page, "Undo")
    expect(examples).to_have_count(1)
