"""Which way up the Classify lab takes things, and what it says of a photograph. No browser."""

import asyncio

import numpy as np
import panel as pn
import pytest
import trimesh
from PIL import Image, ImageDraw

import sdnlab
from sdnlab.data.builtin.mnist import bundled_digits
from sdnlab.data.builtin.shapes import SHAPES, build_shape
from sdnlab.io.writing import encode
from sdnlab.lab import ClassifyLab
from sdnlab.lab.classify.answer import STROKES, answer
from sdnlab.lab.inputs import strokes
from tests.browser import run_apart
from tests.drawings import DRAWINGS, as_csv
from tests.io.samples import picture
from tests.lab.tab import Tab
from tests.lab.test_history import drag, stages, widget


def label(lab):
    return max(lab.prediction, key=lab.prediction.get)


def press(lab, name):
    widget(lab, name).clicks += 1


def y_up(name):
    x, y, z = build_shape(name).points.T
    return np.stack([x, z, -y], 1)


def as_obj(points):
    return "".join(f"v {x} {y} {z}\n" for x, y, z in points.tolist()).encode()


def y_down(example):
    cloud = bundled_digits()[example]
    return encode(cloud.with_points(cloud.points * cloud.points.new_tensor([1, -1])), ".csv")


def words(view):
    return " ".join(pane.object for pane in pn.panel(view).select(pn.pane.HTML))


def photograph(strokes):
    page = Image.new("RGB", (400, 400), (170, 230, 170))
    for stroke in strokes:
        ImageDraw.Draw(page).line([*map(tuple, (80, 320) + stroke * [240, -240])], "navy", 5)
    return picture((np.asarray(page) * np.linspace(1, 0.8, 400)[:, None]).astype(np.uint8), "JPEG")


@pytest.mark.parametrize("name", ["chair", "table", "sofa", "bottle"])
def test_it_asks_which_way_is_up_and_the_answer_is_for_that_file_alone(name):
    tab = Tab(lab := ClassifyLab(model="shapes"))
    tab.drop("lying.obj", as_obj(y_up(name)))
    assert f"With y up, it reads as {name}" in lab.notices.texts["up"]
    press(lab, "Make y up")
    assert (label(lab), lab.notices.texts) == (name, {})
    tab.drop("lamp.obj", as_obj(build_shape("lamp").points))
    assert (lab.up, label(lab)) == ("z", "lamp")
    lab.undo()
    assert (lab.up, label(lab)) == ("y", name)


def test_it_asks_nothing_of_an_upright_shape_or_of_a_format_that_says():
    tab = Tab(lab := ClassifyLab(model="shapes"))
    for name in SHAPES:
        tab.drop(f"{name}.obj", as_obj(build_shape(name).points))
        assert lab.notices.texts == {}, name
    tab.drop("chair.glb", trimesh.PointCloud(y_up("chair")).export(file_type="glb"))
    assert (label(lab), lab.notices.texts) == ("chair", {})


def test_a_flip_is_offered_where_it_reads_better_and_is_for_that_file_alone():
    tab = Tab(lab := ClassifyLab())
    tab.drop("two.csv", y_down(1))
    assert (label(lab), "reads as 2" in lab.notices.texts["up"]) == ("5", True)
    press(lab, "Flip it")
    assert (label(lab), lab.notices.texts) == ("2", {})
    lab = tab.restart()
    assert label(lab) == "2"
    tab.drop("seven.csv", y_down(0))
    assert "reads as 7" in lab.notices.texts["up"]
    tab.drop("upright.csv", encode(bundled_digits()[1], ".csv"))
    assert (label(lab), lab.notices.texts) == ("2", {})


def test_a_pens_strokes_can_be_flipped_too():
    tab = Tab(lab := ClassifyLab())
    tab.drop("7.csv", as_csv([stroke * [1, -1] for stroke in DRAWINGS["7"]]).encode())
    press(lab, "Flip it")
    assert label(lab) == "7"


def test_the_eraser_takes_what_is_under_it_in_a_flipped_file():
    tab = Tab(lab := ClassifyLab())
    tab.drop("two.csv", y_down(1))
    lab.edit(flip=True, tool="erase")
    drag(stages(lab)[0].on_drag, (-0.5, 0.31), (0.5, 0.31))
    heights = lab._answer.source.points[:, 1]
    assert heights.max() < 0.27 and heights.min() < -0.3


@pytest.mark.parametrize("switch", [{"model": "digits"}, {"network": sdnlab.load("digits")}])
def test_the_turn_of_a_shape_does_not_reach_the_digits(switch):
    lab = ClassifyLab(model="shapes", rotate=120, tilt=40, up="y")
    lab.param.update(switch)
    assert (lab.rotate, lab.tilt, lab.up, label(lab)) == (0, 0, "z", "7")
    lab.undo()
    assert (lab.rotate, lab.tilt, lab.up) == (120, 40, "y")


def test_reset_moves_a_large_cloud_back():
    lab, chair = ClassifyLab(model="shapes"), build_shape("chair").points
    lab.open(sdnlab.Measure(chair.repeat(20, 1)))
    camera, points = stages(lab)[0].camera, lab._answer.cloud.points
    stages(lab)[0].camera = (2, -1)
    lab.edit(rotate=50, tilt=20, jitter=0.1)
    press(lab, "Reset")
    assert [stage.camera for stage in stages(lab)] == [camera, camera]
    assert lab._answer.cloud.points.equal(points)


def test_a_photograph_that_is_read_rightly_has_no_warning_and_no_options():
    tab = Tab(lab := ClassifyLab())
    tab.drop("3.jpg", photograph(DRAWINGS["3"]))
    assert (label(lab), lab.files.card.select(pn.widgets.Widget)) == ("3", [])
    assert "<li>" not in words(lab.files.card) and "Pink is what was taken" in words(lab)


def test_a_photograph_that_reads_as_no_digit_gets_advice_and_options():
    tab = Tab(lab := ClassifyLab())
    zigzag = np.array([(0.1 + 0.1 * k, 0.3 + 0.4 * (k % 2)) for k in range(9)])
    tab.drop("zigzag.jpg", photograph([zigzag]))
    assert "Drag a box round the writing" in words(lab)
    assert widget(lab, "Dark is mass")


def test_strokes_that_come_together_share_one_call_and_get_their_own_answers():
    drawn = [*(strokes.encode([p - 0.5 for p in DRAWINGS[digit]]) for digit in "047"), ""]
    states = [ClassifyLab.settings_for(drawing=each, thin=k / 10) for k, each in enumerate(drawn)]
    alone, sizes = [answer(state) for state in states], []

    async def together():
        return await asyncio.gather(*map(STROKES.answer, states))

    network = states[0].classifier()
    with network.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0]))):
        found = run_apart(together())
    assert sizes == [3]
    for one, other in zip(found, alone, strict=True):
        assert one.verdict.chances == pytest.approx(other.verdict.chances, abs=1e-5)
        assert other.cloud is None or one.cloud.points.equal(other.cloud.points)
