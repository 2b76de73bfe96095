"""Damaged and turned shapes."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.cli import main
from sdnlab.data import open_dataset
from sdnlab.data.builtin.shapes import build_shape
from sdnlab.data.clouds import Clouds
from sdnlab.data.corruptions import KINDS, corrupt, turned
from sdnlab.training import Plan
from sdnlab.training.baseline import baseline_accuracy, class_baselines
from sdnlab.training.tasks.classifier.text import format_report

BALL = np.random.default_rng(0).normal(size=(512, 3))
BALL = np.vstack([BALL, -BALL]) / np.linalg.norm(BALL, axis=1).max()


def damaged(kind, level, seed=1):
    """In units of 50, about (7, 7, 7), and back."""
    cloud = corrupt(Measure(50 * BALL + 7), kind, level, np.random.default_rng(seed))
    return (cloud.points.numpy() - 7) / 50


@pytest.mark.parametrize("level", [1, 5])
def test_the_counts_are_the_protocols(level):
    counts = [len(damaged(kind, level)) - 1024 for kind in KINDS]
    assert counts == [0, 0, 0, -128 * (level + 1), -100 * level, 10 * level, 100 * level]


def test_the_sizes_are_the_protocols():
    assert (damaged("jitter", 3) - BALL).std() == pytest.approx(0.03, rel=0.05)
    turns = [Rotation.align_vectors(damaged("rotate", 2, k), BALL)[0] for k in range(30)]
    assert 11 < max(abs(turn.as_euler("xyz", degrees=True)).max() for turn in turns) <= 12
    factors = np.array([damaged("scale", 5, k)[0] / BALL[0] for k in range(60)])
    assert 3 < (factors.max(1) / factors.min(1)).max() <= 4
    added = np.vstack([damaged("add-global", 5, k)[1024:] for k in range(20)])
    assert (np.linalg.norm(added, axis=1) ** 3).mean() == pytest.approx(0.5, abs=0.03)


def test_local_damage_comes_in_patches():
    def gap(kind, level):
        return KDTree(damaged(kind, level)).query(BALL)[0].mean()

    assert gap("drop-local", 4) > 1.4 * gap("drop-global", 2)  # both drop about 400


def test_a_turn_keeps_distances_and_has_no_favourite_direction():
    rng, cloud = np.random.default_rng(0), Measure(BALL[[0, 1, 512, 513]])
    ends = torch.stack([turned(cloud, rng).points for _ in range(500)])
    assert torch.pdist(ends[0]).numpy() == pytest.approx(torch.pdist(cloud.points).numpy())
    assert ends[:, 0].mean(0).norm() < 0.1 * cloud.points[0].norm()


def test_flat_clouds_are_refused():
    with pytest.raises(InputError, match="3-D"):
        corrupt(Measure(BALL[:, :2]), "jitter", 1, np.random.default_rng(0))


def test_the_command_divides_each_error_by_dgcnns(command, tmp_path):
    classes, names = sdnlab.load("shapes").classes, ["airplane", "chair", "table"]
    points = np.stack([build_shape(name).points[:200] for name in names])
    labels, data = [*map(classes.index, names)], tmp_path / "shapes.npz"
    np.savez(data, points=points, scale=1, labels=labels, class_names=classes, split=["test"] * 3)
    scores = command("evaluate", "shapes", "--data", data, "--corruptions")[1][0]
    errors = [1 - np.mean(each["levels"]) for each in scores["corruptions"].values()]
    assert 0 < np.mean(errors) < 0.5
    published = np.array([0.906, 0.684, 0.785, 0.752, 0.793, 0.705, 0.725])
    assert scores["mce"] == pytest.approx(np.mean(errors / (1 - published)))
    scores = command("evaluate", "shapes", "--data", data, "--turned")[1][0]
    assert scores["errors"] > 0 and "turned at random" in format_report(scores)
    assert command("evaluate", "flock", "--corruptions")[0] == 1


@pytest.mark.parametrize("name", ["chair", "airplane", "table"])
def test_the_any_pose_model_gives_one_answer_however_a_shape_is_turned(name):
    model, rng = sdnlab.load("shapes-any-pose"), np.random.default_rng(0)
    upright = model.predict(shape := Measure(build_shape(name).points[:400]))
    assert (
        model.classes == sdnlab.load("shapes").classes and model.classes[upright.argmax()] == name
    )
    for _ in range(3):
        torch.testing.assert_close(model.predict(turned(shape, rng)), upright, atol=2e-3, rtol=0)


def test_a_model_of_shapes_is_not_scored_on_mnist_for_want_of_data(capsys):
    assert main(["evaluate", "shapes", "--turned"]) == 1
    assert "give its clouds with --data" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("axes", "cause"), [(3, "give --any-pose 2"), (True, "any_pose is the number of axes")]
)
def test_a_pose_that_does_not_fit_names_the_setting(axes, cause):
    with pytest.raises(InputError, match=cause):
        Plan("classifier", any_pose=axes).make(open_dataset("toy"))


def test_a_plan_that_is_given_a_path_says_how_to_open_it():
    with pytest.raises(InputError, match="open_dataset"):
        Plan("classifier").make("toy")


@pytest.mark.filterwarnings("error")
def test_baselines_are_quiet_with_few_clouds_to_a_class():
    clouds = Clouds.pack([Measure(BALL[:20] + k) for k in range(30)], np.arange(30))
    assert baseline_accuracy(clouds, clouds, None) > 0
    assert (class_baselines(clouds, clouds, None, 30)["random forest"].argmax(1) == range(30)).all()
