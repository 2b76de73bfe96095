import numpy as np
import pytest
import torch
from torch.testing import assert_close

from sdnlab import Measure
from sdnlab.perturb import perturb, stand_up, subsample


@pytest.fixture
def ring():
    angle = torch.arange(2000).double() * 2 * torch.pi / 2000
    return Measure(5 + 3 * torch.stack([angle.cos(), angle.sin()], 1))


def test_rotation_is_anticlockwise_about_the_mean():
    turned = perturb(Measure([[2, 0, 1], [0, 0, 5]]), rotate=90)
    assert_close(turned.points, torch.tensor([[1.0, 1, 1], [1, -1, 5]]).double())


def test_jitter_is_in_mean_radii(ring):
    assert (perturb(ring, jitter=0.1).points - ring.points).std() == pytest.approx(0.3, rel=0.05)


def test_thinning_further_only_removes_points(ring):
    half, tenth = (perturb(ring, thin=thin, jitter=0.1, seed=3) for thin in (0.5, 0.9))
    assert (half.size, tenth.size, perturb(ring, thin=1).size) == (1000, 200, 1)
    assert torch.isin(tenth.points, half.points).all()
    assert not torch.isin(perturb(ring, thin=0.9, jitter=0.1, seed=4).points, half.points).any()


def test_outliers_take_their_share_of_the_mass(ring):
    cloud = perturb(ring, outliers=0.2)
    assert cloud.weights[2000:].sum().item() == pytest.approx(0.2)


@pytest.mark.parametrize("weights", [None, np.arange(50_000)])
def test_a_subsample_keeps_the_mean(weights):
    cloud = Measure(np.linspace(0, 1, 50_000)[:, None], weights)
    small = subsample(cloud, 4000, np.random.default_rng(0))
    assert small.size <= 4000
    assert small.mean().item() == pytest.approx(cloud.mean().item(), abs=0.015)


@pytest.mark.parametrize("axis", range(3))
def test_standing_up_is_a_rotation(axis):
    turn = stand_up(Measure(torch.eye(3)), "xyz"[axis]).points
    assert turn[axis].tolist() == [0, 0, 1]
    assert turn.det() == 1
