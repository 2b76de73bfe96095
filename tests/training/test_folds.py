"""Cross-validation, committees, and what a run writes of them."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, roc_auc_score

import sdnlab
from sdnlab.cli import main
from sdnlab.data import Labelling, open_dataset
from sdnlab.data.clouds import Clouds
from sdnlab.data.folds import assign_folds
from sdnlab.training import Plan, loop, train
from tests.browser import ROOT
from tests.cohorts import cohort, saved

QUICK = {"steps": 30, "width": 16}


def test_folds_by_command_give_scikit_learns_scores_and_a_model_of_everything(command, tmp_path):
    data, run = saved(cohort(), tmp_path / "cells.csv"), tmp_path / "run"
    words = "train", "classifier", "--data", data, "--group", "donor", "--folds", 3, "--steps", 40
    report, table = (
        command(*words, "--out", run)[1][0]["report"],
        pd.read_csv(run / "predictions.csv"),
    )
    assert sorted(table["sample"]) == [f"s{k:02}" for k in range(24)]
    assert (table.groupby("group").fold.nunique() == 1).all()
    folds = [rows for _, rows in table.groupby("fold")]
    for name, each in {
        "accuracy": [accuracy_score(f.label, f.predicted) for f in folds],
        "auc": [roc_auc_score(f.label == "case", f["P(case)"]) for f in folds],
    }.items():
        assert report["mean"][name] == pytest.approx(np.mean(each))
        assert report["spread"][name] == pytest.approx(np.std(each, ddof=1))
    assert report["mean"]["auc"] > 0.95 < report["baselines"]["random forest"]["mean"]["auc"]
    model = sdnlab.load(run)
    assert (model.architecture.trunk, len(model.seen)) == ("committee", 24)


def test_labels_that_mean_nothing_score_as_chance_though_they_are_learnt_by_heart(tmp_path):
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.normal(size=(240, 60))).add_prefix("g").assign(sample=np.arange(240) // 4)
    )
    data = open_dataset(frame.assign(label=frame["sample"] % 2))
    train(task := Plan("classifier", folds=3, steps=60, width=16).make(data), tmp_path)
    assert task.report()["auc"] < 0.7
    assert (
        task.metrics.scores(task.metrics.outputs(task.model, task.clouds), task.clouds)["auc"]
        > 0.95
    )


@given(st.lists(st.integers(0, 2), min_size=6, max_size=40), st.integers(2, 5), st.integers(1, 3))
def test_folds_are_stratified_and_divide_no_group(labels, count, together):
    clouds = Clouds.uniform(np.zeros((len(labels), 1)), np.ones(len(labels), int), labels)
    table = pd.crosstab(assign_folds(clouds, count, 0), clouds.labels)
    assert len(table) == count and (table.max() - table.min() <= 1).all()
    groups = tuple(str(k // together) for k in range(len(labels)))
    places = assign_folds(replace(clouds, groups=groups), count, 0)
    assert len(set(zip(groups, places, strict=True))) == len(set(groups))
    assert len(set(places)) == min(count, len(set(groups)))


def test_fewer_groups_than_folds_are_named():
    data = open_dataset(cohort(12), labelling=Labelling(group="donor"))
    with pytest.warns(sdnlab.InputWarning, match=r"3 groups \('d0', 'd1', 'd2'\): took 3 folds"):
        assert Plan("classifier", folds=5).make(data).folds.count == 3


def test_an_interrupted_run_keeps_its_folds_and_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    def task():
        return Plan("classifier", folds=3, **QUICK).make(open_dataset(cohort(12)))

    train(task(), tmp_path / "whole")
    fit, calls = loop.fit, []

    def interrupted(*given):
        calls.append(given[-1])
        if len(calls) == 2:
            raise KeyboardInterrupt
        fit(*given)

    monkeypatch.setattr(loop, "fit", interrupted)
    with pytest.raises(KeyboardInterrupt, match="1 of 3 folds are saved"):
        train(task(), tmp_path / "broken")
    train(task(), tmp_path / "broken", resume=True)
    assert calls == ["fold 1 of 3", "fold 2 of 3", "fold 2 of 3", "fold 3 of 3"]
    for name in ("predictions.csv", "model.safetensors"):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "broken" / name).read_bytes()


def test_a_run_of_the_first_release_resumes_without_a_committee(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/wide-run-format-1", tmp_path / "run")
    words = ["train", "classifier", "--data", str(run / "cells.csv"), "--steps", "4"]
    assert main([*words, "--out", str(run), "--resume"]) == 0
    assert sdnlab.load(run).architecture.trunk == "blocks"
    assert json.loads((run / "config.json").read_text())["settings"]["reshift"] is True
    assert [*pd.read_csv(run / "metrics.csv").step] == [1, 2, 3, 4]


def test_any_augmentation_can_be_switched_off():
    data = open_dataset("toy")
    usual, less, none = (
        Plan("classifier", no_augment=names).make(data).recipe.augmentation
        for names in ((), ("turn", "warp"), ("all",))
    )
    assert less == replace(usual, turn=0, warp=0) != usual
    assert none == type(usual)()
    assert Plan("classifier", "general").make(data).shifts is not None
    assert Plan("classifier", "general", no_augment=("reshift",)).make(data).shifts is None


def test_a_committee_is_a_function_of_the_measure_in_parts_too(monkeypatch):
    model = Plan("classifier", **QUICK).make(open_dataset(cohort(8))).model.eval()
    x, w = torch.randn(30, 5), torch.rand(30)
    split = sdnlab.Measure(torch.cat([x, x[:9], 1e4 * x]), torch.cat([w, w[:9], 0 * w]))
    w[:9] *= 2
    torch.testing.assert_close(model(split), model(sdnlab.Measure(x.flip(0), w.flip(0))))
    large = sdnlab.Measure(x.repeat(400, 1), w.repeat(400))
    torch.testing.assert_close(model(large), model(split), atol=5e-3, rtol=0)


def test_donors_are_kept_together_unasked_and_a_model_recalls_its_label(tmp_path, capsys):
    data, run = saved(cohort().rename(columns={"label": "disease"}), tmp_path / "c.csv"), tmp_path
    words = ["train", "classifier", "--data", str(data), "--label", "disease", "--steps", "2"]
    assert main([*words, "--out", str(run / "split")]) == 0
    assert "held out, by 'donor'" in capsys.readouterr().err
    assert main([*words, "--group", "donor", "--folds", "2", "--out", str(run / "kept")]) == 0
    assert main(["evaluate", str(run / "kept"), "--data", str(data), "--split", "validation"]) == 0
    assert "see the run's report" in capsys.readouterr().err
