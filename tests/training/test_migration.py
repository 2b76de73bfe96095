"""The runs of earlier releases resume with the commands that began them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sdnlab
from sdnlab import InputError
from sdnlab.data import open_dataset
from sdnlab.models import Autoencoder, Classifier, Scaling
from sdnlab.training import Plan, train
from sdnlab.training.migration import migrate, with_current_name
from sdnlab.training.tasks.classifier.recipes import PLAIN_SHAPES

FIXTURES = Path(__file__).parents[1] / "fixtures"
FIRST_RUN = FIXTURES / "shapes-run-format-1"
CLOUDS = FIRST_RUN / "clouds.csv"
STORED = json.loads((FIXTURES / "recipes-format-1.json").read_text())
SMALL = Plan("classifier", "shapes", depth=1, width=4, points=8, steps=2)


def settings_of(task):
    return json.loads(json.dumps(task.identity()))


def begin_plain_run(run, plan=SMALL):
    plan = replace(plan, recipe="shapes-plain")
    train(plan.build(plan.apply_settings(PLAIN_SHAPES), [open_dataset(CLOUDS)], None), run)


@pytest.mark.parametrize("stored", STORED, ids=lambda row: f"{row['release']}-{row['recipe']}")
def test_a_stored_run_keeps_the_recipe_that_began_it(stored, tmp_path):
    """Every later release must pass this with the fixture unchanged."""
    settings = stored["settings"]
    (tmp_path / "config.json").write_text(json.dumps({"format": 1, "settings": settings}))
    task = with_current_name(Plan("classifier", stored["recipe"])).make(open_dataset(CLOUDS))
    assert not settings.items() <= settings_of(task).items()
    migrate(task, tmp_path)
    assert settings.items() <= settings_of(task).items()


def test_a_run_of_the_first_release_keeps_its_flags():
    stored = json.loads((FIRST_RUN / "config.json").read_text())["settings"]
    task = replace(SMALL, points=None).make(open_dataset(CLOUDS))
    migrate(task, FIRST_RUN)
    now = settings_of(task)
    assert all(now[key] == stored[key] for key in stored.keys() - {"layers"})


def test_a_run_of_the_first_release_has_its_clouds_in_memory(tmp_path, monkeypatch):
    for k, points in enumerate(np.random.default_rng(0).normal(size=(6, 200, 3))):
        (folder := tmp_path / "data" / "ab"[k % 2]).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{k}.npy", points)
    stored = settings_of(SMALL.make(open_dataset(tmp_path / "data")))
    del stored["folds"]
    (tmp_path / "config.json").write_text(json.dumps({"format": 1, "settings": stored}))
    monkeypatch.setattr("sdnlab.data.stored.IN_MEMORY", 1)
    task = SMALL.make(open_dataset(tmp_path / "data"))
    assert task.identity()["data"] != stored["data"]
    migrate(task, tmp_path)
    assert task.identity()["data"] == stored["data"]


def test_the_callers_task_is_the_one_that_goes_on(tmp_path):
    begin_plain_run(tmp_path)
    task = replace(SMALL, steps=3).make(open_dataset(CLOUDS))
    assert train(task, tmp_path, resume=True)["step"] == 3
    assert task.model.output.weight.cpu().equal(sdnlab.load(tmp_path).output.weight)


def test_other_flags_are_still_refused(tmp_path):
    begin_plain_run(tmp_path)
    with pytest.raises(InputError, match=r"started with other.*seed"):
        train(replace(SMALL, seed=1).make(open_dataset(CLOUDS)), tmp_path, resume=True)


def test_a_withdrawn_recipe_resumes_a_run_but_begins_none(tmp_path, command):
    begin_plain_run(tmp_path / "old")
    plan = replace(SMALL, recipe="shapes-plain", steps=3)
    words = ["train", *plan.arguments(), "--data", CLOUDS, "--resume", "--out"]
    assert command(*words, tmp_path / "old")[1][0]["step"] == 3
    assert "not 'shapes-plain'" in command(*words, tmp_path / "new")[1][0]["error"]


def test_a_run_that_began_from_an_earlier_shapes_model_resumes(tmp_path):
    data, plan = open_dataset(CLOUDS), Plan("classifier", points=8, steps=1)
    earlier = Classifier("xyz", 3, PLAIN_SHAPES.architecture, Scaling())
    train(plan.make(data, earlier), tmp_path)
    task = replace(plan, steps=2).make(data, sdnlab.load("shapes"))
    assert train(task, tmp_path, resume=True)["step"] == 2
    assert task.model.architecture == earlier.architecture


def test_a_run_that_began_from_the_vae_without_a_chart_resumes(tmp_path):
    data, plan = open_dataset("toy"), Plan("vae", points=8, batch=2, steps=1)
    shipped = sdnlab.load("vae")
    earlier = Autoencoder(2, shipped.architecture, Scaling(), replace(shipped.decoding, chart=0))
    train(plan.make(data, earlier), tmp_path)
    assert train(replace(plan, steps=2).make(data, shipped), tmp_path, resume=True)["step"] == 2


def test_a_run_of_the_first_release_resumes_twice(tmp_path, command):
    run = shutil.copytree(FIXTURES / "wide-run-format-1", tmp_path / "run")
    words = ["train", "classifier", "--data", run / "cells.csv", "--out", run, "--resume"]
    assert [command(*words, "--steps", steps)[1][0]["step"] for steps in (3, 4)] == [3, 4]
    assert "folds" not in json.loads((run / "config.json").read_text())["settings"]
