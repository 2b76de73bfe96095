"""Clouds from clouds: pairing, learning, and the two scores."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist, pdist

import sdnlab
from sdnlab.data import Labelling, open_dataset
from sdnlab.data.pairs import as_pairs
from sdnlab.training.tasks.predictor import energy
from tests.cohorts import saved, treated

PAIRED = Labelling(paired=True)


def test_each_donor_held_out_is_foreseen_better_than_by_the_mean_shift(command, tmp_path):
    data, run, out = saved(treated(3), tmp_path / "cells.csv"), tmp_path / "run", tmp_path / "o.csv"
    words = "train", "predictor", "--data", data, "--folds", 3, "--steps", 150, "--points", 64
    report = command(*words, "--out", run)[1][0]["report"]
    still, shift = (report["baselines"][name] for name in ("nothing moves", "mean shift"))
    assert still["w2"] == pytest.approx(8**0.5, rel=0.1)  # half of the mass goes 4
    assert shift["w2"] == pytest.approx(2, rel=0.1)  # and all of it is then 2 off
    assert report["w2"] < 0.45 * shift["w2"]
    assert report["energy"] < 0.1 * shift["energy"]
    assert [*pd.read_csv(run / "predictions.csv").group] == ["d0", "d1", "d2"]

    new = treated(1, seed=1).query("label == 'before'")
    assert command("predict", saved(new, tmp_path / "n.csv"), "--model", run, "--out", out)[0] == 0
    rise = pd.read_csv(out).CD8 - new.CD8
    assert (rise[1::2].mean(), rise[::2].mean()) == pytest.approx((4, 0), abs=0.3)
    _, (scores,) = command("evaluate", run, "--data", saved(treated(1, seed=1), tmp_path / "t.csv"))
    assert scores["w2"] < 0.4 * scores["baselines"]["nothing moves"]["w2"]
    assert json.loads((run / "report.json").read_text())["format"] == 1


def test_the_energy_distance_is_its_formula_and_does_not_reward_a_narrow_cloud():
    x, y = np.random.default_rng(0).normal(size=(2, 400, 24))
    true, fair, narrow = map(sdnlab.Measure, (y, x, 0.6 * x))
    formula = 2 * cdist(x, y).mean() - pdist(x).mean() - pdist(y).mean()
    assert energy(fair, true).item() == pytest.approx(formula)
    assert sdnlab.wasserstein(narrow, true) < sdnlab.wasserstein(fair, true)
    assert energy(narrow, true) > 0.1 > abs(energy(fair, true))


@pytest.mark.parametrize("layout", ["donor", "name", "donor alone", "folders"])
def test_pairs_are_found_by_donor_or_by_name(layout, tmp_path):
    source = frame = treated(3)
    if layout == "name":
        source = frame.assign(sample=frame.donor).drop(columns="donor")
    elif layout == "donor alone":
        source = frame.drop(columns="sample")
    elif layout == "folders":
        for (stage, donor), rows in frame.groupby(["label", "donor"]):
            ((source := tmp_path / "data") / stage).mkdir(parents=True, exist_ok=True)
            saved(rows.iloc[:, :4], source / stage / f"{donor}.csv")
    data = as_pairs(open_dataset(source, labelling=PAIRED))
    pairs = data.split("all")
    assert data.classes == ("before", "after")
    assert [*pairs.sizes] == [*pairs.after.sizes] and sorted(pairs.sizes) == [150, 151, 152]
    assert all(pairs.after[k].mean()[2] > 1.5 > pairs[k].mean()[2] for k in range(3))


def test_a_sample_without_its_pair_is_named_and_left_out():
    data = open_dataset(treated(3).query("sample != 'after1'"), labelling=PAIRED)
    with pytest.warns(sdnlab.InputWarning, match="left out 'before1'"):
        assert len(as_pairs(data).split("all")) == 2


def test_labels_that_say_no_order_are_asked_about():
    data = open_dataset(treated(2).replace({"before": "red", "after": "blue"}), labelling=PAIRED)
    with pytest.raises(sdnlab.InputError, match="which of 'blue', 'red' comes first"):
        as_pairs(data)
    assert as_pairs(data, before="red").classes == ("red", "blue")


def test_real_cells_of_a_held_out_donor(shared, command, tmp_path):
    words = "train", "predictor", "--data", shared / "data/bcrxl.csv.gz", "--arcsinh", 5
    report = command(*words, "--out", tmp_path / "run")[1][0]["report"]
    for score in ("w2", "energy"):
        assert report[score] < report["baselines"]["mean shift"][score]
    cloud = sdnlab.Measure(torch.rand(7, 24), torch.arange(7.0))
    assert torch.equal(sdnlab.load(tmp_path / "run").predict(cloud).weights, cloud.weights)
