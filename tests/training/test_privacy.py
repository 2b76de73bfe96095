"""A model's file, a run's state and a link hold no row of the data, and no extreme value of it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial import ConvexHull, KDTree

import sdnlab
from sdnlab import Measure
from sdnlab.data.builtin import school
from sdnlab.data.snapshots import Snapshots
from sdnlab.models.checkpoint import read_tensors, write_tensors
from sdnlab.training import Plan, train
from sdnlab.training.privacy import mixture_draws, rounded_up
from sdnlab.training.tasks.motion.mean_field import MeanFieldTask, recipe_for
from tests.tracking import long_table

FILES = ("model.safetensors", "state.safetensors")
COLUMNS = ["a", "b", "c"]
KINDS = {
    "classifier": ["classifier", "--block", "all-pairs", "--scaling", "fixed"],
    "committee": ["classifier", "--recipe", "committee"],
    "regressor": ["regressor", "--target", "age"],
    "predictor": ["predictor"],
    "vae": ["vae", "--scaling", "fixed"],
    "gan": ["gan", "--scaling", "fixed"],
    "flow": ["flow"],
}


def study(kind):
    """Samples of 30 rows with long tails, far from where any weight lies."""
    sample = np.arange(24).repeat(30)
    values = 500 + 20 * np.random.default_rng(0).standard_t(4, (len(sample), 3))
    stage = np.array(["before", "after"])[sample % 2]
    about = {
        "flow": {"day": sample % 4},
        "regressor": {"sample": sample, "age": 30 + sample % 7},
        "predictor": {"sample": sample, "donor": [f"d{k // 2}" for k in sample], "label": stage},
    }.get(kind, {"sample": sample, "label": stage})
    return pd.DataFrame(values, columns=COLUMNS).assign(**about)


def contents(run):
    """Every tensor in a run's files, and every number in their headers and its settings."""
    tensors, numbers = [], []
    texts = [(run / "config.json").read_text()]
    for name in FILES:
        found, header = read_tensors(run / name)
        tensors += [tensor.double().numpy() for tensor in found.values()]
        texts.append(json.dumps(header))
    for text in texts:
        json.loads(text, parse_float=lambda digits: numbers.append(float(digits)))
    return tensors, np.array(numbers)


def nearest(found, rows):
    return KDTree(rows).query(found)[0].min()


@pytest.mark.parametrize("kind", KINDS)
def test_a_trained_model_holds_no_row(kind, tmp_path, command):
    (table := study(kind)).to_csv(data := tmp_path / "data.csv", index=False)
    run, rows = tmp_path / "run", table[COLUMNS].to_numpy()
    assert command("train", *KINDS[kind], "--data", data, "--steps", 2, "--out", run)[0] == 0
    scaling, (tensors, numbers) = sdnlab.load(run).scaling, contents(run)
    centre, scale = np.array(scaling.centre), np.array(scaling.scale)

    for tensor in tensors:
        for axis in np.flatnonzero(np.array(tensor.shape) == 3):
            found = np.moveaxis(tensor, axis, -1).reshape(-1, 3)
            assert nearest(np.vstack([found, centre + scale * found]), rows) > 0.01
    everything = np.concatenate([numbers, *(tensor.ravel() for tensor in tensors)])
    assert nearest(everything[:, None], rows.reshape(-1, 1)) > 1e-5
    if scaling.bound:  # which is three times the farthest value
        assert max(scaling.bound) > 12
        assert abs(abs(rows - centre) - scale * scaling.bound / 3).min() > 1e-3


def test_a_law_of_motion_holds_no_sighting(tmp_path, command):
    table = long_table(tracks := school.simulated(8, 60, seed=1), 10, 500)
    table.to_csv(data := tmp_path / "tracks.csv", index=False)
    run = tmp_path / "run"
    assert command("train", "motion", "--walls", "--data", data, "--steps", 2, "--out", run)[0] == 0
    law, rows = sdnlab.load(run), table[["x", "y"]].to_numpy()
    seen, walls = rows[tracks.frames < 40], law.walls["learnt"]
    spacing, normals = law.recording.spacing, walls.normals.double().numpy()
    offsets = spacing * walls.offsets.double().numpy() + normals @ law.recording.origin
    faces = np.stack([normals, np.roll(normals, 1, 0)], 1)
    corners = np.linalg.solve(faces, np.stack([offsets, np.roll(offsets, 1)], 1)[..., None])[..., 0]
    width = np.ptp(seen, axis=0).max()
    assert nearest(corners, seen[ConvexHull(seen).vertices]) > 1e-5 * width
    assert -0.02 * width < (offsets - (seen @ normals.T).max(0)).min() < 0.02 * width

    steps = np.linalg.norm(np.diff(rows, axis=0), axis=1)
    assert abs(steps / spacing - law.sizes.fastest).min() > 1e-7
    tensors, numbers = contents(run)
    everything = np.concatenate([numbers, *(tensor.ravel() for tensor in tensors)])
    assert nearest(everything[:, None], rows.reshape(-1, 1)) > 1e-5


@pytest.mark.filterwarnings("ignore:.*beyond the walls")
def test_a_run_of_motion_with_exact_extremes_resumes(tmp_path, monkeypatch):
    tracks = school.simulated(5, 30)
    with monkeypatch.context() as patch:
        patch.setattr("sdnlab.training.tasks.motion.setup.rounded_up", float)
        recipe = Plan("motion", steps=2, horizon=2, walls=True).apply_settings(recipe_for(tracks))
        train(first := MeanFieldTask(recipe, tracks), tmp_path)
    longer = Plan("motion", steps=3, horizon=2, walls=True).make(tracks)
    assert longer.model.sizes != first.model.sizes
    assert train(longer, tmp_path, resume=True)["step"] == 3
    assert sdnlab.load(tmp_path).sizes == first.model.sizes


def test_a_run_that_holds_rows_loses_them_when_it_goes_on(tmp_path):
    clouds = [Measure(rows[COLUMNS].to_numpy()) for _, rows in study("flow").groupby("day")]
    data, plan = Snapshots((0.0, 1.0, 2.0, 3.0), tuple(clouds)), Plan("flow", steps=1, points=16)
    train(task := plan.make(data), tmp_path)
    tensors, header = read_tensors(state := tmp_path / "state.safetensors")
    write_tensors(state, tensors | {"model/examples": task.individuals()}, header)
    train(replace(plan, steps=2).make(data), tmp_path, resume=True)
    assert torch.equal(sdnlab.load(tmp_path).examples, task.model.examples)
    assert not torch.equal(task.model.examples, task.individuals())


def test_the_draws_look_like_the_cloud():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 900)
    ring = np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.03, (900, 2))
    weights = np.where(ring[:, 0] > 0, 3.0, 1.0)
    draws = mixture_draws(ring, weights, 300)
    assert draws.shape == (300, 2)
    assert np.linalg.norm(draws, axis=1) == pytest.approx(1, abs=0.2)
    assert np.mean(draws[:, 0] > 0) == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize(
    ("distinct", "copies", "heavy"), [(1, 1, 1), (2, 1, 1), (3, 100, 1), (200, 1, 1e6)]
)
def test_a_few_rows_are_not_given_away_by_the_draws_or_their_mean(distinct, copies, heavy):
    rows = np.random.default_rng(distinct).normal(size=(distinct, 10)).repeat(copies, 0) / 3
    draws = mixture_draws(rows, np.r_[heavy, np.ones(len(rows) - 1)], 300)
    assert nearest(np.vstack([draws, draws.mean(0)]), rows) > 0.03


@pytest.mark.parametrize(
    ("value", "rounded"), [(1.01, 1.1), (1.1, 1.1), (987.6, 990), (0.0991, 0.1), (3e-7, 3e-7)]
)
def test_an_extreme_is_rounded_up(value, rounded):
    assert rounded_up(value) == rounded
