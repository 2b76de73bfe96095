import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.data import Clouds, Dataset, open_dataset
from sdnlab.training import RECIPES, ClassifyTask, Schedule, loop, train
from sdnlab.training.optimizer import orthogonalised
from sdnlab.training.scores import best_temperature, confusion, score


@pytest.fixture
def folder(tmp_path):
    """Three classes in raw units. Two differ only by a shift, and two only by their shape."""
    rng = np.random.default_rng(0)
    for k in range(15):
        angle = rng.uniform(0, 2 * np.pi, 30 + k)
        ring, blob = np.stack([np.cos(angle), np.sin(angle)], 1), rng.normal(0, 0.5, (30 + k, 2))
        for name, points in (("ring", ring), ("blob", blob), ("far blob", blob + 2)):
            (tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
            sdnlab.write(tmp_path / "data" / name / f"{k}.csv", Measure(1000 * points + 5e4))
    return tmp_path / "data"


def test_train_evaluate_and_classify_on_ones_own_clouds(folder, tmp_path, command):
    run = tmp_path / "run"
    status, (report,) = command(
        "train", "classifier", "--data", folder, "--out", run, "--steps", 60
    )
    assert (status, report["step"], report["validation_accuracy"]) == (0, 60, 1)
    _, (scores,) = command("evaluate", run / "model.safetensors", "--data", folder)
    assert (scores["count"], scores["accuracy"]) == (45, 1)
    _, (answer,) = command("classify", folder / "far blob/3.csv", "--model", run)
    assert (answer["label"], list(answer["probabilities"])) == (
        "far blob",
        ["blob", "far blob", "ring"],
    )
    status, (refusal,) = command("evaluate", "digits", "--data", folder)
    assert status == 1
    assert "no class 'blob'" in refusal["error"]


def task(folder, steps=12, **changes):
    recipe = replace(
        RECIPES["shapes"], schedule=Schedule(steps, validations=1), batch=4, points=(20,)
    )
    return ClassifyTask(replace(recipe, **changes), [open_dataset(folder)])


def test_an_interrupted_run_resumes_to_the_same_weights(folder, tmp_path, monkeypatch):
    whole, broken, resumed = task(folder), task(folder), task(folder)
    train(whole, tmp_path / "whole", device="cpu")

    def loss(step, rng):
        if step == 7:
            raise KeyboardInterrupt
        return ClassifyTask.loss(broken, step, rng)

    broken.loss = loss
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(broken, tmp_path / "run", device="cpu")
    train(resumed, tmp_path / "run", resume=True, device="cpu")
    assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    log = (tmp_path / "run/log.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in log] == list(range(1, 13))


def test_a_run_is_never_overwritten_or_resumed_with_other_settings(folder, tmp_path):
    train(task(folder, 1), run := tmp_path / "run")
    before = (run / "model.safetensors").read_bytes()
    with pytest.raises(InputError, match="--resume"):
        train(task(folder, 1), run)
    with pytest.raises(InputError, match="other batch"):
        train(task(folder, 1, batch=5), run, resume=True)
    assert train(task(folder, 1), run, resume=True)["step"] == 1
    assert (run / "model.safetensors").read_bytes() == before


def test_divergence_and_a_missing_device_are_reported(folder, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train(task(folder, schedule=Schedule(20, learning_rate=1e30)), tmp_path / "a")
    with pytest.raises(InputError, match="no device"):
        train(task(folder), tmp_path / "b", device="abacus")


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_lowers_its_loss(name, tmp_path):
    dimension = 3 if "shapes" in name else 2
    lines = [
        Measure(torch.randn(12, 1) * torch.tensor([1.0, k % 2 * 2 - 1, 1][:dimension]))
        for k in range(8)
    ]
    clouds = Clouds.pack(lines, np.arange(8) % 2)
    recipe = RECIPES[name]
    schedule = replace(recipe.schedule, steps=25, validations=1)
    recipe = replace(recipe, schedule=schedule, scribbles=min(recipe.scribbles, 2))
    job = ClassifyTask(recipe, [Dataset("toy", ("down", "up"), clouds, clouds)])
    before = job.validate()["validation_log_loss"]
    assert train(job, tmp_path)["validation_log_loss"] < before / 2


def test_scores_on_a_case_worked_by_hand():
    logits = torch.tensor([[0.9, 0.1], [0.9, 0.1], [0.9, 0.1], [0.3, 0.7]]).log()
    labels = torch.tensor([0, 0, 1, 1])
    assert confusion(logits, labels).tolist() == [[2, 0], [1, 1]]
    assert score(logits, labels) == pytest.approx(
        {
            "accuracy": 0.75,
            "class_accuracy": 0.75,
            "log_loss": -np.log(0.9 * 0.9 * 0.1 * 0.7) / 4,
            "calibration_error": (3 * (0.9 - 2 / 3) + 0.3) / 4,
        }
    )


def test_the_temperature_undoes_overconfidence():
    logits = 2 * torch.randn(20_000, 5)
    labels = torch.multinomial(logits.softmax(-1), 1).flatten()
    assert best_temperature(2.5 * logits, labels) == pytest.approx(2.5, rel=0.04)


def test_muons_direction_is_near_the_polar_factor():
    matrix = torch.randn(60, 20)
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrix) - u @ vh, 2) < 0.35


def test_a_run_can_start_from_a_model_of_the_same_classes(folder, tmp_path, command):
    train_on = ("train", "classifier", "--data", folder, "--out")
    command(*train_on, tmp_path / "a", "--steps", 60)
    _, (report,) = command(*train_on, tmp_path / "b", "--steps", 1, "--start", tmp_path / "a")
    assert report["validation_accuracy"] == 1
    assert "other classes" in command(*train_on, tmp_path / "c", "--start", "digits")[1][0]["error"]
