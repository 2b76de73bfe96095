from dataclasses import replace

import numpy as np
import pytest
import torch

import sdnlab
from sdnlab import Measure
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.training import train
from sdnlab.training.optimizer import Muon
from sdnlab.training.tasks import TASKS
from sdnlab.training.tasks.classifier import ClassifyTask
from sdnlab.training.tasks.classifier.scores import best_temperature, confusion, score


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


@pytest.mark.parametrize("name", TASKS["classifier"].recipes)
def test_every_recipe_lowers_its_loss(name, tmp_path):
    dimension = 3 if "shapes" in name else 2
    lines = [
        Measure(torch.randn(12, 1) * torch.tensor([1.0, k % 2 * 2 - 1, 1][:dimension]))
        for k in range(8)
    ]
    clouds = Clouds.pack(lines, np.arange(8) % 2)
    recipe = TASKS["classifier"].recipes[name]
    schedule = replace(recipe.schedule, steps=25, validations=1)
    recipe = replace(recipe, schedule=schedule, scribbles=min(recipe.scribbles, 2))
    job = ClassifyTask(recipe, [Dataset("toy", ("down", "up"), clouds, clouds)])
    before = job.validate()["validation_loss"]
    assert train(job, tmp_path)["validation_loss"] < before / 2


@pytest.mark.parametrize(("count", "steps"), [(20, 600), (640, 3000), (9354, 42_000)])
def test_fewer_shapes_get_a_shorter_run(count, steps):
    clouds = Clouds.uniform(np.zeros((count, 3)), np.ones(count, int), np.arange(count) % 2)
    data = [Dataset("modelnet", ("a", "b"), clouds, clouds)]
    assert TASKS["classifier"].sized_recipe("shapes", data).schedule.steps == steps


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


def test_muon_steps_each_matrix_along_its_own_polar_factor():
    """These shapes make stacks of one and of several, with padding and with tall matrices."""
    shapes = (60, 20), (16, 50), (20, 70), (150, 400), (17, 41)
    matrices = [torch.randn(shape) for shape in shapes]
    before = [matrix.clone() for matrix in matrices]
    for k, matrix in enumerate(matrices):
        matrix.grad = 10.0**-k * torch.randn_like(matrix)
    Muon(matrices, lr=0.1, weight_decay=0.5).step()
    for matrix, old in zip(matrices, before, strict=True):
        u, _, vh = torch.linalg.svd(matrix.grad, full_matrices=False)
        direction = (0.95 * old - matrix) / (0.1 * 0.2 * max(matrix.shape) ** 0.5)
        assert torch.linalg.matrix_norm(direction - u @ vh, 2) < 0.35
        (alone := old.clone()).grad = matrix.grad
        Muon([alone], lr=0.1, weight_decay=0.5).step()
        torch.testing.assert_close(matrix, alone, atol=1e-4, rtol=0)


def test_a_run_can_start_from_a_model_even_of_other_classes(folder, tmp_path, command):
    train_on = ("train", "classifier", "--data", folder, "--out")
    command(*train_on, tmp_path / "a", "--steps", 60)
    _, (report,) = command(*train_on, tmp_path / "b", "--steps", 1, "--start", tmp_path / "a")
    assert report["validation_accuracy"] == 1
    command(*train_on, tmp_path / "c", "--steps", 1, "--start", "digits")
    assert sdnlab.load(tmp_path / "c").classes == ["blob", "far blob", "ring"]
    assert "dimension" in command(*train_on, tmp_path / "d", "--start", "shapes")[1][0]["error"]


def test_the_temperature_is_the_minimum_and_moves_no_more_than_the_logits():
    labels = torch.randint(5, (200,))
    logits = 4 * torch.randn(200, 5) + 6 * torch.nn.functional.one_hot(labels)
    found = best_temperature(logits, labels)
    losses = [
        torch.nn.functional.cross_entropy(logits.double() / t, labels, label_smoothing=1 / 201)
        for t in (0.999 * found, found, 1.001 * found)
    ]
    assert losses[0] > losses[1] < losses[2]
    for factor in torch.linspace(1, 1.02, 9).tolist():  # more than a step of any sensible grid
        assert best_temperature(factor * logits, labels) == pytest.approx(factor * found, rel=1e-5)
    assert best_temperature(torch.zeros(4, 2), torch.tensor([0, 1, 0, 1])) == pytest.approx(1)
