"""The Train lab's builder, its view inside, and its script."""

import numpy as np
import panel as pn
import pytest
import torch
from playwright.sync_api import expect
from torch.testing import assert_close

import sdnlab
from sdnlab.lab import TrainLab
from sdnlab.lab.components.layers import Lines
from sdnlab.lab.inputs import strokes
from sdnlab.lab.inputs.models import StoredModel
from sdnlab.lab.train import setup
from sdnlab.lab.train.builder import describe, with_block
from sdnlab.lab.train.inside import DRAWING, MODELS, Choice, pictures
from sdnlab.models import stack
from tests.browser import downloaded, draw, picture, press, ready, repainting
from tests.stacks import EXAMPLE, random_stack, stacked_model

SEVEN = strokes.encode([np.array([[-0.2, 0.3], [0.2, 0.3], [-0.05, -0.3]])])


def test_a_new_block_goes_where_it_can_work():
    words = ["integrate(8)"]
    for kind in ("dense", "tensorize", "pointwise", "local", "noise", "pairs"):
        with_block(words, kind)
    kinds = [block.kind for block in stack.parse(" ".join(words))]
    assert kinds == ["local", "tensorize", "pointwise", "noise", "pairs", "integrate", "dense"]


@pytest.mark.parametrize(
    ("layers", "index", "cause"),
    [
        ("pairs(8) <b>x</b> integrate", 1, "write a name"),
        ("pairs(8) dense(8) integrate", 1, "takes a vector"),
        ("tensorize pointwise(512) integrate(8)", 1, "batch of 32 clouds of 64 points"),
        ("integrate(1024) dense(1024)", 1, "would have 1.05 million parameters"),
        ("pairs(8) " * 17, None, "at most 16"),
    ],
)
def test_a_fault_is_shown_at_its_block_and_nowhere_else_and_starts_nothing(layers, index, cause):
    lab = TrainLab(layers=layers)
    error = describe(lab.settings).error
    assert (error.index, cause in error.reason) == (index, True)
    assert "800 clouds" in lab._outline.value.summary
    assert not any(result.fault for result in lab._computed)
    texts = [pane.object for pane in pn.panel(lab._builder).select(pn.pane.HTML)]
    assert [cause in text.lower() for text in texts].index(True) == (
        0 if index is None else index + 1
    )
    assert "<b>x" not in "".join(texts)
    with pytest.raises(stack.StackError):
        setup.new_job(lab.settings, None, {})


def test_the_views_cost_a_visit_little_until_they_are_opened():
    lab = TrainLab()
    assert sum(len(pn.panel(view).select()) for view in (lab._builder, lab._inside)) <= 8
    lab.edit(layers=EXAMPLE, inside="run")
    assert describe(lab.settings).steps[2].shape == "4,096 × 128"
    assert "shipped digits" in lab._inside._shown.words


@pytest.mark.parametrize("name", [*MODELS, *range(6)])
def test_every_block_of_a_model_has_its_pictures(name):
    is_own = name not in MODELS
    latest = StoredModel(stacked_model(random_stack(name), name)) if is_own else None
    state = TrainLab.settings_for(inside="run" if is_own else name, drawing=SEVEN)
    first = pictures(state, latest, Choice(DRAWING, 0, 0, None))
    assert ("Your drawing" in first.clouds) == ("shapes" not in str(name))
    assert ("“7”" in first.words) == (name in ("run", "digits", "pointnet"))
    for block in first.blocks.numbers:
        found = pictures(state, latest, Choice(block % 2 - 1, block, 9999, (0.1, 0.1)))
        assert f"Block {block + 1}, " in found.words
        assert found.channels.numbers[-1] == found.width - 1
        assert np.isfinite(found.cloud[-1].shades).all()


def test_a_local_blocks_lines_end_within_its_radius_and_a_pointwise_block_has_none():
    latest = StoredModel(stacked_model("local(16, 0.3) pairs(16) pointwise(8) integrate(8)", 2))
    state = TrainLab.settings_for(inside="run", drawing=SEVEN)

    def reach(block):
        found = pictures(state, latest, Choice(DRAWING, block, 0, (0.2, 0.3)))
        ends = np.concatenate([each.paths for each in found.cloud if isinstance(each, Lines)])
        places = found.cloud[-1].points
        radius = np.linalg.norm(places - places.mean(0), axis=1).mean()
        return np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1).max() / radius

    assert (0.2 < reach(0) < 0.32, reach(1) > 2, reach(2)) == (True, True, 0)


def test_build_a_stack_train_it_look_inside_and_take_its_script(visit):
    page = visit("/apps?lab=train&steps=50&depth=1")
    written = page.get_by_label("The stack as text")
    press(page, "Build another, block by block")
    page.get_by_label("Add a block").select_option("Tensorize")
    expect(written).to_have_value("local(32, 0.5) tensorize integrate(128) dense(128)")
    press(page, "Move block 2 up")
    expect(page.locator(".faulty")).to_contain_text("put it before tensorize")
    press(page, "Undo")
    expect(page.locator(".faulty")).to_have_count(0)
    page.get_by_label("Channels of block 3").fill("24")
    page.keyboard.press("Enter")
    expect(written).to_have_value("local(32, 0.5) tensorize integrate(24) dense(128)")
    press(page, "Remove block 4")
    press(page, "Look inside")
    expect(page.locator(".findings")).to_contain_text("shipped digits")
    page.wait_for_url("**inside=run**")
    ready(page.reload() and page)
    expect(written).to_have_value("local(32, 0.5) tensorize integrate(24)")

    press(page, "Start")
    expect(page.locator(".phase")).to_contain_text("Done", timeout=90_000)
    expect(page.locator(".findings")).to_contain_text("Block 1, local, gives")
    (cloud := page.get_by_label("The cloud inside")).scroll_into_view_if_needed()
    with repainting(page.get_by_label("Each block’s output")):
        draw(cloud, [[(0.2, 0.5), (0.8, 0.5)], [(0.5, 0.2), (0.5, 0.8)]])
    expect(page.get_by_role("button", name="Erase the drawing")).to_be_enabled()
    cloud.click()
    expect(page.locator(".findings")).to_contain_text("The ringed point listens to")
    before = picture(cloud)
    page.get_by_label("The block’s channels").click(position={"x": 150, "y": 120})
    expect(page.get_by_text("Channel 6:")).to_be_visible()
    assert picture(cloud) != before

    exec(downloaded(page, "Script").read_text("utf-8"), names := {})
    model, points = sdnlab.load(downloaded(page, "Download the model")), torch.randn(30, 2)
    assert_close(names["network"](sdnlab.Measure(points)), model(sdnlab.Measure(points)))
