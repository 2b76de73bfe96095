"""The Train lab on a researcher's files, and a run's report, in a browser."""

import re
import shlex

import pytest
from playwright.sync_api import expect

import sdnlab
from sdnlab.cli import main
from tests.browser import canvas, downloaded, draw, drop, press, repainting
from tests.cohorts import cohort, saved, treated
from tests.drawings import DRAWINGS
from tests.lab.test_train_page import phase


def test_a_wide_table_is_shown_by_chosen_columns_and_coloured_by_attribution(visit):
    page = visit("/apps?lab=train")
    drop(page, "cells.csv", cohort(16).to_csv(index=False))
    expect(page.get_by_label("Blocks", exact=True)).to_have_value("Committee")
    expect(page.get_by_role("status")).to_contain_text("Train to see")
    with repainting(canvas(page)):
        page.get_by_label("Up", exact=True).select_option(label="CD8")
    expect(page).to_have_url(re.compile("up=CD8"))
    with repainting(canvas(page)):
        press(page, "Start")
        phase(page, "Done")
    expect(page.get_by_role("status")).to_contain_text("Blue speaks for")
    with repainting(canvas(page)):
        page.get_by_label("Sample", exact=True).select_option(index=1)


def test_a_regressor_reads_a_drawn_ring(visit):
    page = visit("/apps?lab=train&task=regressor&steps=100")
    press(page, "Start")
    phase(page, "the best baseline")
    draw(canvas(page), DRAWINGS["0"])
    expect(page.get_by_role("status")).to_have_text(re.compile(r"percent in ring: (\d{3}|[6-9]\d)"))


def test_a_predictor_from_a_file_is_repeated_by_its_command(visit, command, tmp_path, monkeypatch):
    page = visit("/apps?lab=train&task=predictor&steps=50")
    data = saved(treated().replace({"before": "red", "after": "blue"}), tmp_path / "cells.csv")
    drop(page, data.name, data.read_bytes())
    (field := page.get_by_label("Label of the clouds before")).fill("red")
    field.press("Enter")
    expect(page.get_by_text("4 pairs, from 'red' to 'blue'").first).to_be_visible()
    press(page, "Start")
    phase(page, "Done")
    monkeypatch.chdir(tmp_path)
    assert command(*shlex.split(page.get_attribute(".copies-command", "title"))[1:])[0] == 0
    ours, theirs = sdnlab.load("run"), sdnlab.load(downloaded(page, "Download the model"))
    assert (ours.output.weight - theirs.output.weight).abs().max() < 1e-3


@pytest.mark.parametrize("task", ["classifier", "regressor", "predictor"])
def test_a_report_draws_its_charts_offline_and_text_stays_text(task, browser, tmp_path):
    odd = "</script><img src=x onerror=alert(1)>$$"
    frame = treated(3) if task == "predictor" else cohort(8).replace({"case": odd})
    frame = frame.rename(columns={"CD8": odd}).assign(sample=frame["sample"] + odd)
    flags = ["--target", "score"] * (task == "regressor") + ["--steps", "5", "--folds", "2"]
    data = str(saved(frame, tmp_path / "cells.csv"))
    assert main(["train", task, "--data", data, *flags, "--out", str(tmp_path / "run")]) == 0
    with browser.new_context(offline=True) as context:
        page, events = context.new_page(), []
        for event in ("request", "pageerror", "dialog"):
            page.on(event, lambda each: events.append(each))
        page.goto((tmp_path / "run/report.html").as_uri())
        page.wait_for_function("Bokeh.documents[0]?.is_idle")
        assert page.locator(".bk-Figure").count() >= 5
        expect(page.locator("h3").first).to_contain_text(odd)
        expect(page.locator(".scores")).to_contain_text("±")
        assert len(events) == 1 and not page.locator("img").count()
