from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from sdnlab import InputError, Measure
from sdnlab.models import Architecture, Classifier, Scaling
from sdnlab.models.thinning import thinned

STRIDED = Architecture(widths=(8, 8, 8), radii=(0.5, 0.5, 0.5), strides=(2, 3))


def classifier(shape):
    torch.manual_seed(0)
    return Classifier(["a", "b"], 3, shape, Scaling())


def test_each_atom_keeps_its_mass_on_average_and_padding_stays_nothing():
    torch.manual_seed(0)
    weights, draws = torch.tensor([1.0, 3, 0, 0, 0, 0, 2, 1, 1, 2]) / 10, 20_000
    rows = torch.arange(10.0).expand(draws, 10)[..., None]
    cloud, features = thinned(Measure(rows, weights.expand(draws, 10)), -rows, 3)
    assert cloud.size == 4 and torch.equal(features, -cloud.points)
    mean = cloud.points.flatten().long().bincount(cloud.weights.flatten()) / draws
    assert_close(mean, weights, atol=5e-3, rtol=0)
    assert not mean[weights == 0].any()


@pytest.mark.parametrize(("atoms", "sizes"), [(400, [200, 67, 67]), (70, [35] * 3), (9, [9] * 3)])
def test_training_thins_all_but_a_small_cloud(atoms, sizes):
    stages = classifier(STRIDED).train().trunk.stages(Measure(torch.randn(2, atoms, 3)))
    assert [stage.size for stage in stages] == sizes


def test_an_answer_takes_every_atom():
    cloud = Measure(torch.randn(400, 3))
    strided, whole = classifier(STRIDED), classifier(replace(STRIDED, strides=()))
    assert torch.equal(strided.eval()(cloud), whole.eval()(cloud))


def test_holding_the_windows_fixed_changes_no_gradient_of_a_parameter():
    cloud, slopes = Measure(torch.randn(2, 60, 3)), []
    for posed in (True, False):
        model = classifier(replace(STRIDED, pose=3)).train()
        model.trunk.posed = posed
        slopes.append(torch.autograd.grad(model(cloud).square().sum(), [*model.parameters()]))
    assert_close(*slopes)


def test_a_stride_is_at_least_one():
    with pytest.raises(InputError, match="strides"):
        Architecture(strides=(2, 0))
