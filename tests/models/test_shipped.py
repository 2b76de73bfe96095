"""The shipped classifiers, as users meet them."""

import hashlib
import json

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import sdnlab
from sdnlab import Measure
from sdnlab.bundled import ASSETS
from sdnlab.data.builtin.mnist import bundled_digits
from sdnlab.data.builtin.scribbles import scribbles
from sdnlab.data.builtin.shapes import SHAPES, build_shape
from sdnlab.ink import BRUSH_RANGE, ink
from sdnlab.lab.components.readings import UNSURE
from sdnlab.models.coarsen import coarsen
from sdnlab.training.tasks.classifier.scores import all_logits, evaluate
from tests.drawings import DRAWINGS


@pytest.fixture(scope="module")
def digits():
    return sdnlab.load("digits")


@pytest.fixture(scope="module")
def manifest():
    return json.loads((ASSETS / "manifest.json").read_text())["files"]


def label(model, cloud):
    return model.classes[model.predict(cloud).argmax()]


def test_the_manifest_describes_every_asset(manifest):
    files = {
        file.name: file.read_bytes() for file in ASSETS.iterdir() if file.name != "manifest.json"
    }
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    assert hashes == {name: entry["sha256"] for name, entry in manifest.items()}
    assert sum(map(len, files.values())) < 15e6


@pytest.mark.parametrize("name", ["digits", "shapes"])
def test_models_are_small(name):
    assert sum(parameter.numel() for parameter in sdnlab.load(name).parameters()) <= 600_000


@pytest.mark.parametrize("brush", [*BRUSH_RANGE, 0.13])
def test_drawings_are_read_at_any_brush_width(digits, brush):
    assert [label(digits, ink(strokes, brush)) for strokes in DRAWINGS.values()] == list(DRAWINGS)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 5e6)])
def test_position_and_size_do_not_matter(digits, scale, offset):
    cloud = ink(DRAWINGS["3"])
    assert_close(
        digits(cloud.with_points(scale * cloud.points + offset)), digits(cloud), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("n", [12, 50, 400])
def test_a_line_without_width_is_a_one(digits, n):
    assert label(digits, Measure(np.stack([np.full(n, 0.3), np.linspace(0, 1, n)], 1))) == "1"


@pytest.mark.parametrize("copies", [1, 7])
def test_one_point_gives_the_same_finite_answer_anywhere(digits, copies):
    answer = digits.predict(Measure([[0.1, 1e5 / 3]] * copies))
    assert_close(answer, digits.predict(Measure([[0, 0]])))


def test_the_bundled_digits_are_read(digits):
    assert evaluate(digits, bundled_digits().select(slice(500)), digits.classes)["accuracy"] >= 0.99


def test_scribbles_are_doubted_and_digits_are_not(digits):
    def doubted(clouds):
        return (all_logits(digits, clouds).softmax(-1).amax(-1) < UNSURE).double().mean()

    assert doubted(scribbles(120, seed=123)) > 0.85
    assert doubted(bundled_digits().select(slice(300))) < 0.01


def test_influence_is_the_slope_of_adding_mass():
    model, cloud = sdnlab.load("digits").double(), ink(DRAWINGS["7"])

    def log_odds(weights):
        return model.predict(Measure(cloud.points, weights))[1].logit()

    influence, step = model.influence(cloud, "1"), 1e-7
    for atom in (0, 25, 50):
        moved = (1 - step) * cloud.weights + step * (torch.arange(cloud.size) == atom)
        slope = (log_odds(moved) - log_odds(cloud.weights)) / step
        assert influence[atom].item() == pytest.approx(slope.item(), rel=1e-2)


def test_a_dense_cloud_is_merged_and_still_read(digits):
    small = ink(DRAWINGS["4"])
    atoms = torch.multinomial(small.weights, 30_000, replacement=True)
    dense = Measure(small.points[atoms] + 0.04 * (torch.rand(30_000, 2) - 0.5))
    assert label(digits, dense) == "4"
    merged = coarsen(dense, 300)
    assert 150 < merged.size <= 300
    assert_close(merged.mean(), dense.mean())


def test_merging_undoes_the_splitting_of_atoms(digits):
    cloud = ink(DRAWINGS["3"])
    split = Measure(cloud.points.repeat(40, 1), cloud.weights.repeat(40))
    assert_close(digits(split), digits(cloud), atol=1e-3, rtol=0)


def test_the_example_shapes_are_what_they_claim():
    model = sdnlab.load("shapes")
    assert [label(model, build_shape(name)) for name in SHAPES] == list(SHAPES)


def test_real_meshes_are_read(shared, command):
    meshes = sorted((shared / "data/meshes").iterdir())
    status, records = command("classify", *meshes, "--model", "shapes")
    assert status == 0
    assert [record["label"] for record in records] == [mesh.name.split("_")[1] for mesh in meshes]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "data"),
    [("digits", "mnist"), ("pointnet", "mnist"), ("shapes", "modelnet40_1024.npz")],
)
def test_evaluate_reproduces_the_manifests_figure(shared, command, manifest, model, data):
    _, (scores,) = command("evaluate", model, "--data", shared / "data" / data)
    stated = manifest[f"{model}.safetensors"]["test"]
    assert scores["count"] == stated["count"]
    assert abs(scores["errors"] - stated["errors"]) <= 1  # processors round differently


def test_unseen_writers_are_read(shared, command):
    _, (scores,) = command("evaluate", "digits", "--data", shared / "data/pendigits-train.npz")
    assert scores["split"] == "test"
    assert scores["accuracy"] >= 0.985


def test_inference_mode_and_extreme_float32_units_change_nothing(digits):
    cloud = ink(DRAWINGS["7"]).to(torch.float32)
    expected = digits.influence(cloud)
    with torch.inference_mode():
        assert_close(digits.influence(cloud), expected)
    for scale in (1e-25, 1e20):
        assert label(digits, cloud.with_points(scale * cloud.points)) == "7"
