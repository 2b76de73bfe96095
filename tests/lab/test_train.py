"""The Train lab on a researcher's files, and its models in their own labs, without a browser."""

import io
import shlex

import numpy as np
import pandas as pd
import panel as pn
import pytest
import torch
from torch.testing import assert_close

import sdnlab
from sdnlab.lab import TrainLab
from sdnlab.lab.components.layers import Points
from sdnlab.lab.components.readings import figure
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.inputs import models
from sdnlab.lab.manifold.codes import plane_of
from sdnlab.lab.train.data import data_of
from sdnlab.lab.train.plane import Plane
from sdnlab.models.checkpoint import to_bytes
from tests.browser import eventually
from tests.cohorts import MARKERS, cohort, treated
from tests.lab.tab import Tab
from tests.lab.test_history import tracks, widget

SMALL = {"depth": 1, "width": 8, "batch": 4, "points": 16, "steps": 50}


def csv(frame):
    return frame.to_csv(index=False).encode()


def trained(task, content=None, *, to_the_end=False, **settings):
    tab = Tab(lab := TrainLab(task=task))
    if content:
        tab.drop("data.csv", content)
    lab.param.update(SMALL | settings)
    lab.train(paused=not to_the_end)
    job = lab._run.job
    eventually(lambda: job.phase not in ("waiting", "training"), 120)
    assert job.phase == ("done" if to_the_end else "paused"), job.note
    lab._tick()
    if not to_the_end:
        job.end("stopped")
    return tab


def dots(lab):
    """Return the points on the pad."""
    pad = pn.panel(lab).select(Stage)[-1]
    return [np.asarray(layer.points) for layer in pad.layers if isinstance(layer, Points)]


def page_text(lab):
    return " ".join(str(pane.object) for pane in pn.panel(lab).select(pn.pane.HTML) if pane.visible)


def test_a_predictor_of_many_columns_shows_its_prediction_and_one_w2():
    frame = treated(cells=300)
    tab = trained("predictor", csv(frame), to_the_end=True, rate=0.03)
    lab, data = tab.lab, data_of(tab.lab.settings)[0]
    predicted = Plane.of(data)(lab.result.predict(data.validation[0]))
    assert np.allclose(dots(lab)[-1], predicted.points)
    assert f"is {figure(lab._last_row()['validation_w2'])};" in lab._run.headline()

    tab.drop("new.csv", csv(frame[MARKERS[:4]][:33]), "try")
    before, after = dots(lab)
    assert len(before) == len(after) == 33 and not np.allclose(before, after, atol=0.01)


@pytest.mark.parametrize("columns", [MARKERS, MARKERS[1:3]])
def test_each_sample_of_a_tried_table_has_its_answer_and_its_picture(columns):
    tab = trained("classifier", csv(cohort(8)[[*columns, "sample", "label"]]), block="pointwise")
    new = cohort(3, seed=1)[[*reversed(columns), "sample"]].iloc[7:].copy()
    new.iloc[0, 0] = np.nan
    tab.drop("new.csv", csv(new), "try")
    lab = tab.lab
    for name, rows in new.dropna().groupby("sample"):
        chances = lab.result.predict(sdnlab.Measure(rows[columns].to_numpy()))
        answer = f"{lab.result.classes[chances.argmax()]} ({chances.max():.1%})"
        assert f"<th>{name}</th><td>{answer}</td>" in page_text(lab)
    (warning,) = (text for text in lab.tried.warnings if "1 of 33 rows" in text)
    assert warning[1:20] in page_text(lab)
    assert [len(each) for each in dots(lab)] == [32]
    widget(lab, "Sample").value = 1
    assert [len(each) for each in dots(lab)] == [40]
    assert tab.reload()._samples.value.answers == lab._samples.value.answers


def test_a_tried_file_of_another_dimension_is_shown_without_an_answer():
    tab = Tab(TrainLab(sdnlab.load("vae")))
    tab.drop("line.csv", b"x,y\n0,0\n0,1\n0,2\n", "try")
    assert [len(each) for each in dots(tab.lab)] == [3, 300]
    tab.lab.network = sdnlab.load("shapes")
    assert "It reads 3-D clouds, not 2-D" in page_text(tab.lab)
    assert [len(each) for each in dots(tab.lab)] == [3]


@pytest.mark.parametrize("task", ["classifier", "predictor"])
def test_raw_cytometry_takes_an_arcsinh_which_the_command_repeats(task):
    frame = cohort(8) if task == "classifier" else treated(cells=20)
    frame[MARKERS[:4]] = 150 * np.sinh(frame[MARKERS[:4]])
    lab = trained(task, csv(frame), block="pointwise", arcsinh=150).lab
    assert lab.result.scaling.arcsinh == 150
    words = shlex.split(lab._run.job.command)
    assert float(words[words.index("--arcsinh") + 1]) == 150
    (field := widget(lab, "Arcsinh")).value = 5
    assert field.visible and "arcsinh=5" in lab.page.query()
    lab.data = lab.param.data.default
    assert not field.visible and lab.settings.plan().arcsinh is None


def test_a_gan_is_browsed_in_manifold_where_its_points_move_most():
    lab = trained("gan").open_in_its_lab().lab
    model = lab.settings.model()
    assert (lab.title, lab.notices.texts) == ("Manifold", {})
    axes = plane_of(model)
    assert_close(axes @ axes.T, torch.eye(2))
    lab.edit(x=1.0, y=-0.5, drawing="", plane="data")
    expected = model.decode_scaled(axes[0] - 0.5 * axes[1], lab.points).points
    assert_close(lab._decoded.value.points, expected)
    assert lab._background.value and "has no encoder" in page_text(lab)

    def move(z):
        return (model.decode_scaled(z, 32).points - model.decode_scaled(-z, 32).points).norm()

    assert move(axes[0]) > max(map(move, torch.eye(model.latent)))


def test_a_gans_pad_shows_any_two_coordinates_of_its_code():
    lab = trained("gan").lab
    seen = [dots(lab)[0]]
    for menu, value in (("Sample", 3), ("Across", "z5"), ("Up", "z7")):
        widget(lab, menu).value = value
        seen.append(dots(lab)[0])
        assert not np.allclose(*seen[-2:])


@pytest.mark.parametrize(
    ("task", "content", "title"),
    [
        ("regressor", None, "Train"),
        ("classifier", csv(cohort(8)), "Train"),
        ("classifier", None, "Classify"),
        ("flow", None, "Flow"),
    ],
    ids=["regressor", "committee", "classifier", "flow"],
)
def test_a_model_opens_in_its_lab_and_outlasts_a_restart(task, content, title):
    training = trained(task, content)
    tab = training.open_in_its_lab()
    key, model = tab.lab.trained, to_bytes(training.lab.result)
    assert tab.lab.title == title
    lab = tab.restart()
    assert (lab.trained, lab.notices.texts) == (key, {})
    assert to_bytes(models.own(lab.settings).model) == model


def test_a_law_that_was_opened_in_its_lab_plays_the_same_tracks_after_a_restart():
    tab = trained("motion", tracks(), horizon=2).open_in_its_lab()
    tab.lab.player.position = 5
    run = tab.lab._table()()
    assert set(pd.read_csv(io.BytesIO(run)).id) == {f"f{k}" for k in range(6)}
    for again in (tab.reload, tab.restart, tab.restart):
        lab = again()
        lab.player.position = 5
        assert (lab._table()(), lab.notices.texts) == (run, {})


def test_counts_makes_a_flow_follow_the_numbers_of_rows_and_is_part_of_its_command():
    lab = trained("flow", counts=True).lab
    assert lab.result.course.counted and "--counts" in lab._run.job.command
    assert not trained("flow").lab.result.course.counted
    lab.task = "classifier"
    assert not lab.settings.plan().counts
