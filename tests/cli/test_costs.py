"""What the commands cost, counted in calls of the model and in rows that are read."""

import json
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import sdnlab
from sdnlab import cli
from sdnlab.data import clouds_from, stored
from sdnlab.estimators import CloudClassifier, CloudRegressor
from sdnlab.io import blocks
from sdnlab.models.encoder import Encoder


def long_table(count):
    rng = np.random.default_rng(0)
    owners = np.repeat(np.arange(count), rng.integers(20, 60, count))
    table = pd.DataFrame(rng.normal(size=(len(owners), 2)), columns=["x", "y"])
    return table.assign(sample=[f"s{k}" for k in owners])


@pytest.mark.parametrize("kind", [CloudClassifier, CloudRegressor])
def test_predict_answers_small_samples_in_batches_as_it_would_alone(
    kind, tmp_path, monkeypatch, capsys
):
    model = kind(steps=2, recipe="general").fit(long_table(8), np.arange(8) % 2).model_
    sdnlab.save(model, path := tmp_path / "model.safetensors")
    (table := long_table(300)).to_csv(tmp_path / "new.csv", index=False)
    calls, outputs = [], Encoder._outputs
    monkeypatch.setattr(Encoder, "_outputs", lambda *args: calls.append(1) or outputs(*args))
    words = ["predict", str(tmp_path / "new.csv"), "--model", str(path), "--json", "--embeddings"]
    assert cli.main(words) == 0
    assert len(calls) <= 3
    records = list(map(json.loads, capsys.readouterr().out.splitlines()))
    clouds = clouds_from(table)
    assert [record["sample"] for record in records] == list(clouds)
    for record in records[::37]:
        cloud, answer = clouds[record["sample"]], record.get("values") or record["probabilities"]
        assert list(answer.values()) == pytest.approx(model.predict(cloud).tolist(), abs=1e-5)
        assert record["embedding"] == pytest.approx(model.embed(cloud).tolist(), abs=1e-4)

    table.loc[table["sample"] == "s7", "x"] += 1000
    table.to_csv(tmp_path / "new.csv", index=False)
    assert cli.main(words) == 0
    (warning,) = capsys.readouterr().err.splitlines()
    assert "sample s7: warning: some values lie far outside" in warning


def test_a_cohort_on_disk_is_read_whole_a_few_times_however_many_folds(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for k in range(12):
        (folder := tmp_path / "data" / "ab"[k % 2]).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{k}.npy", rng.normal(size=(300, 4)))
    reads, whole = Counter(), stored.Stored.whole
    monkeypatch.setattr(stored, "IN_MEMORY", 100)
    monkeypatch.setattr(stored.Stored, "whole", lambda s: reads.update([s.start]) or whole(s))
    flags = "--recipe", "general", "--steps", "2", "--folds", "4", "--out", str(tmp_path / "run")
    assert cli.main(["train", "classifier", "--data", str(tmp_path / "data"), *flags]) == 0
    assert len(reads) == 12
    assert max(reads.values()) <= 3  # for the baselines, its prediction, and the report's picture


def test_flock_reads_its_birds_once(tmp_path, monkeypatch):
    birds = np.random.default_rng(0).normal(size=(20, 4)) * [1, 1, 0.02, 0.02]
    path = tmp_path / "birds.csv"
    pd.DataFrame(birds, columns=["x", "y", "vx", "vy"]).to_csv(path, index=False)
    monkeypatch.setattr(blocks, "parse", parse := Mock(wraps=blocks.parse))
    assert cli.main(["flock", str(path), "--out", str(tmp_path / "limit.csv")]) == 0
    assert parse.call_count == 1
