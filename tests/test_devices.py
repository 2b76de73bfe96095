"""No assumption of a CPU hides in the core."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

import sdnlab
from sdnlab import Measure, kernels, nn
from sdnlab.models.coarsen import coarsen
from tests.test_contract import SUBJECTS

EVERYTHING = {**SUBJECTS, "AppendNoise": lambda: nn.AppendNoise(2)}


def both_passes(module, x, w):
    x, w = x.detach().requires_grad_(), w.detach().requires_grad_()
    result = module(Measure(x, w))
    values = result.points if isinstance(result, Measure) else result
    return values, torch.autograd.grad(values.square().sum(), x)[0]


def inputs(module):
    return torch.randn(2, 40, getattr(module, "dimension", 2)), torch.rand(2, 40) + 0.1


@pytest.mark.parametrize("name", EVERYTHING)
def test_both_passes_stay_on_the_meta_device(name):
    module = EVERYTHING[name]()
    x, w = inputs(module)
    shapes = [tensor.shape for tensor in both_passes(module, x, w)]
    results = both_passes(module.to("meta"), x.to("meta"), w.to("meta"))
    assert [(tensor.device.type, tensor.shape) for tensor in results] == [
        ("meta", s) for s in shapes
    ]


def test_fake_tensors_take_the_torch_path():
    with FakeTensorMode():
        network = torch.nn.Sequential(
            nn.Interaction(3, 64), nn.LocalInteraction(64, 32, 1, space=3)
        )
        assert network(Measure(torch.randn(2, 2048, 3))).points.shape == (2, 2048, 32)


def test_code_that_looks_at_values_never_uses_the_default_device():
    """Meta tensors cannot drive a search or a solver. Here a stray tensor would be a meta one."""
    a, b = Measure(torch.randn(60, 2)), Measure(torch.randn(50, 2))
    model, dense = sdnlab.load("digits"), Measure(torch.randn(5000, 2) * torch.tensor([1, 3]))

    def results():
        distances = sdnlab.sinkhorn(a, b, 0.5), *sdnlab.wasserstein(a, b, plan=True)
        return model.predict(a), model.influence(a), coarsen(dense, 100).points, *distances

    with kernels.use("torch"):
        expected = results()
        with torch.device("meta"):
            found = results()
    assert_close(found, expected)
