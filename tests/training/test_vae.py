import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.distributions import MultivariateNormal, kl_divergence
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.data import open_dataset
from sdnlab.data.builtin.mnist import bundled_digits
from sdnlab.training import Plan, train
from sdnlab.training.tasks import TASKS
from sdnlab.training.tasks.vae import VaeTask
from tests.steps import losses_of


@pytest.fixture(scope="module")
def vae():
    return sdnlab.load("vae")


def read(clouds):
    return sdnlab.load("digits").predict(clouds).argmax(-1)


def test_reconstructions_keep_their_class(vae):
    digits = bundled_digits()
    rebuilt = vae.decode(vae.encode(digits.first(np.arange(400))))
    assert (read(rebuilt).numpy() == digits.labels[:400]).mean() >= 0.93


def test_the_codes_of_old_links_show_the_same_digits(vae):
    stored = json.loads((Path(__file__).parents[1] / "fixtures/codes-format-1.json").read_text())
    assert (read(vae.decode(stored["codes"])).numpy() == stored["digits"]).mean() >= 0.98


def test_unseen_writers_digits_keep_their_class(vae, shared):
    pen = open_dataset(shared / "data/pendigits-train.npz").validation.select(slice(0, None, 3))
    rebuilt = vae.decode(vae.encode(pen.first(np.arange(len(pen)))))
    assert (read(rebuilt).numpy() == pen.labels).mean() >= 0.93


def test_the_prior_holds_every_class(vae):
    evenly = torch.special.ndtri(torch.quasirandom.SobolEngine(2, True, 0).draw(1024))
    assert read(vae.decode(evenly)).bincount(minlength=10).min() >= 0.04 * 1024


def test_a_zero_has_an_open_loop(vae):
    digits = bundled_digits()
    zeros = digits.first(np.flatnonzero(digits.labels == 0)[:50])
    inner = vae.decode(vae.encode(zeros), 500).points.norm(dim=-1) < 0.25
    assert inner.double().mean() < 0.005


def test_one_measure_at_any_size_and_points_that_glide(vae):
    few, many = (vae.decode([0.3, -1], n).points for n in (256, 4096))
    assert (few - many[:256]).norm(dim=1).max() < 0.05
    assert (vae.decode([0.301, -1], 256).points - few).norm(dim=1).max() < 0.05
    assert vae.decode(torch.zeros(3, 2), 7).points.shape == (3, 7, 2)
    assert vae.decode([1e30, 0]).points.isfinite().all()


@pytest.mark.parametrize(("code", "cause"), [([1, 2, 3], "shape"), ([np.nan, 0], "finite")])
def test_a_bad_code_names_its_cause(vae, code, cause):
    with pytest.raises(InputError, match=cause):
        vae.decode(code)


def test_the_loss_has_the_true_kl_term():
    task = Plan("vae", latent=4, points=128).make([open_dataset("toy")])
    mean, factor = task.model.posterior(task.validation.first(np.arange(len(task.validation))))
    prior = MultivariateNormal(torch.zeros(4), torch.eye(4))
    expected = kl_divergence(MultivariateNormal(mean, scale_tril=factor), prior).mean()
    assert task.validate()["validation_kl"] == pytest.approx(expected.item(), rel=0.01)


def test_labels_play_no_part():
    toy = open_dataset("toy")
    some = replace(toy, train=toy.train.select(slice(40)))
    blind = replace(some, train=replace(some.train, labels=0 * some.train.labels))
    a, b = (Plan("vae").make([data]) for data in (some, blind))
    assert_close(*map(losses_of, (a, b)))


def test_the_papers_sinkhorn_loss_trains_too(tmp_path):
    recipe = TASKS["vae"].recipes["small"]
    schedule = replace(recipe.schedule, steps=15, validations=1, learning_rate=0.01)
    toy = open_dataset("toy")
    toy = replace(toy, validation=toy.validation.select(slice(8)))
    task = VaeTask(replace(recipe, schedule=schedule, loss="sinkhorn", anchors=0, batch=4), toy)
    before = task.validate()["validation_w2"]
    assert train(task, tmp_path)["validation_w2"] < 0.75 * before


def test_any_folder_of_clouds_trains_and_decodes_in_its_own_units(tmp_path, command):
    (folder := tmp_path / "clouds").mkdir()
    for k in range(24):
        points = 30 * torch.randn(30 + k, 3).double() + torch.tensor([5e4 + 400 * (k % 2), 0, 0])
        sdnlab.write(folder / f"{k}.csv", Measure(points))
    run = tmp_path / "run"
    command("train", "vae", "--data", folder, "--out", run, "--steps", 120, "--latent", 3)
    model = sdnlab.load(run)
    for k in (0, 1):
        cloud = sdnlab.read(folder / f"{k}.csv")
        assert_close(model.decode(model.encode(cloud)).mean(), cloud.mean(), atol=60, rtol=0)
    _, (scores,) = command("evaluate", run, "--data", folder)
    assert scores["resampled_w2"] < scores["reconstruction_w2"] < scores["typical_w2"]
