"""The critic of measures, the GAN, and the VAE's second stage."""

import copy
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import softplus
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.data import open_dataset
from sdnlab.data.builtin.mnist import bundled_digits
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.devices import CPU
from sdnlab.models import Architecture
from sdnlab.training import Plan
from sdnlab.training.critic import Critic
from sdnlab.training.loop import fit
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.tasks.vae import similarity
from sdnlab.training.trainer import Trainer
from tests.steps import losses_of

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_one_pass_gives_each_player_the_gradient_of_its_own_loss():
    critic = Critic(2, Architecture(widths=(8, 8), radii=(0.8,), features=8)).double()
    real, made = torch.randn(2, 3, 20, 2, dtype=torch.float64)
    made.requires_grad_()
    critic.losses(real, made).sum().backward()
    of_real, of_made = critic(Measure(real)), critic(Measure(made))
    (makers,) = torch.autograd.grad(softplus(-of_made).sum(), made, retain_graph=True)
    loss = (softplus(-of_real) + softplus(of_made)).sum()
    assert_close(made.grad, makers)
    own = torch.autograd.grad(loss, list(critic.parameters()))
    assert_close([each.grad for each in critic.parameters()], list(own))


def two_kinds():
    """Tight clouds about (−5, 100) or (5, 100)."""
    rng = np.random.default_rng(0)
    clouds = [Measure(rng.normal((10 * (k % 2) - 5, 100), 1, (24, 2))) for k in range(96)]
    packed = Clouds.pack(clouds, [0] * 96)
    return Dataset("own", ("a",), packed.select(slice(64)), packed.select(slice(64, None)))


def test_a_gan_learns_both_kinds_of_cloud_in_their_own_units():
    task = Plan("gan", steps=200, learning_rate=0.02, batch=16, points=16, latent=2).make(
        two_kinds()
    )
    before = task.validate()["validation_w2"]
    fit(task, ProcessGroup(CPU))
    made = task.model.decode(torch.randn(200, 2), 64)
    x, y = made.mean().T
    assert task.validate()["validation_w2"] < 0.75 * before
    assert min((x < -3).double().mean(), (x > 3).double().mean()) > 0.2
    assert abs(y.mean() - 100) < 1


def test_a_resumed_gan_has_its_critic_back():
    plan = Plan("gan", steps=6, batch=4, points=16)
    whole, resumed = (Trainer(plan.make(two_kinds()), ProcessGroup(CPU)) for _ in range(2))
    for _ in range(3):
        whole.advance()
    resumed.restore(copy.deepcopy(whole.state()), 3)
    for _ in range(3):
        whole.advance(), resumed.advance()
    assert whole.pop_losses()[3:] == resumed.pop_losses() != []


def test_the_commands_train_and_score_a_gan(tmp_path, command):
    for k in range(12):
        sdnlab.write(tmp_path / f"{k}.csv", Measure(torch.randn(20, 3)))
    run = tmp_path.with_name(f"{tmp_path.name}-run")
    assert command("train", "gan", "--data", tmp_path, "--out", run, "--steps", 2)[0] == 0
    assert not any("critic" in name for name in sdnlab.load(run).state_dict())
    _, (scores,) = command("evaluate", run, "--data", tmp_path)
    assert scores["count"] == 12
    assert 0.5 < scores["matched_w2"] < 3
    assert command("evaluate", run, "--data", "toy")[0] == 1
    gan, code = sdnlab.load(run), torch.ones(8)
    assert_close(gan(code).points, gan.decode(code).points)


@pytest.mark.parametrize("name", ["generator", "charted-vae"])
def test_a_stored_decoder_still_gives_the_cloud_that_it_gave(name):
    stored = json.loads((FIXTURES / f"{name}-format-2.json").read_text())
    made = sdnlab.load(FIXTURES / f"{name}-format-2.safetensors").decode(stored["code"], 5)
    assert_close(made.points.float(), torch.tensor(stored["answer"]), atol=1e-4, rtol=0)


def test_like_digits_are_mostly_of_one_class_however_they_slant():
    digits = bundled_digits().select(slice(1000))
    slanted = replace(digits, points=digits.points @ np.array([[1, 0], [0.5, 1]], np.float32))
    likest = (
        (similarity.edge_features(slanted) @ similarity.edge_features(digits).T)
        .fill_diagonal_(-1)
        .argmax(1)
    )
    assert (digits.labels[likest] == digits.labels).mean() > 0.9


def families(kinds):
    """Unit vectors, alike within each kind."""
    return torch.nn.functional.normalize(torch.eye(8)[kinds] + 0.05 * torch.randn(len(kinds), 8))


def test_a_stray_joins_its_kin_and_a_stranger_gets_an_island():
    kinds = torch.arange(600) % 3
    homes = torch.tensor([[-1.0, 0], [1, 0], [0, 1.5]])
    drawings, codes = families(kinds), homes[kinds] + 0.1 * torch.randn(600, 2)
    codes[1] = homes[0]
    places = similarity.relocate_outliers(codes, drawings)
    assert (places - homes[kinds]).norm(dim=1).max() < 0.5
    assert (places == codes).all(1).double().mean() > 0.95

    newcomers = torch.tensor([1] * 60 + [7] * 60)
    theirs, strange = similarity.place_new_drawings(families(newcomers), places, drawings)
    assert strange.tolist() == (newcomers == 7).tolist()
    assert (theirs[~strange] - homes[1]).norm(dim=1).max() < 0.5
    assert theirs[strange].norm(dim=1).min() > 2


def test_strangers_that_shade_into_each_other_share_an_island():
    turns = torch.linspace(0, 1.5, 600)[:, None]
    shades = torch.eye(8)[5] * turns.cos() + torch.eye(8)[6] * turns.sin()
    newcomers = torch.cat([shades, families(torch.full((60,), 7))])
    known = families(torch.arange(600) % 3)
    theirs, strange = similarity.place_new_drawings(newcomers, torch.randn(600, 2), known)
    assert strange.all() and len(theirs[:600].unique(dim=0)) == 1
    assert (theirs[600:] - theirs[0]).norm(dim=1).min() > 1


def test_an_island_keeps_off_a_crowded_shore_even_of_its_nearest_kin():
    kin = (torch.eye(8)[0] * 0.8 + torch.eye(8)[7] * 0.6).expand(300, -1)
    known = torch.cat([kin, families(torch.full((300,), 1))])
    places = 0.1 * torch.randn(600, 2)
    places[:300, 0] += 2.3
    theirs, strange = similarity.place_new_drawings(families(torch.full((60,), 7)), places, known)
    assert strange.all() and torch.cdist(theirs, places).min() > 1


def test_the_second_stage_starts_from_the_same_plane_and_needs_no_labels():
    toy = open_dataset("toy")
    first, second = (replace(toy, train=toy.train.select(slice(k, 120, 2))) for k in (0, 1))
    blind = replace(first, train=replace(first.train, labels=0 * first.train.labels))
    start = sdnlab.load(FIXTURES / "vae-format-1.safetensors")
    plan = Plan("vae", "digits-sharp", batch=4, points=16)
    a, b = (plan.make([data, second], start) for data in (first, blind))
    assert_close(a.model.decode([0.3, 1]).points, start.decode([0.3, 1]).points)
    assert_close(losses_of(b, share=slice(1, None, 2)), losses_of(a)[1::2])
    with pytest.raises(InputError, match="--start"):
        plan.make(toy)
