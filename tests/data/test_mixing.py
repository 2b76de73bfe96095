import numpy as np
import pytest
import torch
from torch.testing import assert_close

from sdnlab import Measure
from sdnlab.data import open_dataset
from sdnlab.data.mixing import mixed
from sdnlab.training import Plan
from tests.steps import losses_of


def normal(sizes):
    return Measure.stack([Measure(torch.randn(n, 3)) for n in sizes])


def test_the_foreign_share_is_the_mass_that_was_not_the_clouds_own():
    batch = normal([40, 25, 40, 10] * 8)
    clouds, partners, foreign = mixed(batch, 1, np.random.default_rng(0))
    assert foreign.max() > 0.3
    for k in np.flatnonzero(partners != np.arange(32)):
        gaps = (clouds.points[k, :, None] - batch.points[k]).abs().amax(-1).amin(1)
        # A patch's first atom lands on the place of one that was lost.
        slack = clouds.weights[k].max().item() + 1e-5
        assert clouds.weights[k][gaps > 1e-5].sum() == pytest.approx(foreign[k], abs=slack)


def test_with_no_chance_each_measure_stays():
    batch = normal([40, 25, 10])
    clouds, _, foreign = mixed(batch, 0, np.random.default_rng(0))
    assert not foreign.any()
    assert_close(clouds.mean(), batch.mean())


def test_atoms_that_are_not_traded_keep_their_rows():
    batch = normal([40] * 16)
    clouds, _, foreign = mixed(batch, 1, np.random.default_rng(0))
    moved = ((clouds.points - batch.points).abs().amax(-1) > 1e-5).double().mean(1)
    assert foreign.max() > 0.3 and (moved.numpy() <= foreign + 1e-6).all()


def test_mixing_changes_the_loss_and_can_be_switched_off():
    def losses(recipe, **settings):
        task = Plan("classifier", recipe, batch=8, points=32, **settings).make(open_dataset("toy"))
        return losses_of(task)

    others = "quarter_turns", "mirror", "stretch", "warp"
    plain = losses("shapes", no_augment=("all",))
    assert_close(losses("shapes", no_augment=(*others, "mixing")), plain)
    assert not torch.allclose(losses("shapes", no_augment=others), plain)
