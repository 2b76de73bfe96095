"""The Triton kernels of the layers around a block, against torch's layers in float64."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import pad
from torch.testing import assert_close

from sdnlab.kernels import dense, moments, relu_moment, residual_norm
from tests.ahead_of_time import CARDS, compile_launches


@pytest.fixture
def device(triton_device):
    """Once it has failed its check, a kernel would leave every test to the torch path."""
    probe = torch.ones(1, device=triton_device)
    assert dense.ADDED_NORM.serves(probe) and moments.MOMENT.serves(probe)
    return triton_device


def derivatives(function, layers, *given, order=1):
    leaves = [tensor.detach().requires_grad_() for tensor in given]
    wanted = [*(leaf for leaf in leaves if leaf.numel()), *layers.parameters()]
    result = function(layers, *leaves)
    found = torch.autograd.grad(result.sin().sum(), wanted, create_graph=order > 1)
    if order > 1:
        found = torch.autograd.grad(found[0].square().sum(), wanted, materialize_grads=True)
    return [tensor.detach().cpu().double() for tensor in (result, *found)]


def assert_agree(fast, naive, layers, device, *given, order):
    exact = copy.deepcopy(layers).double()
    expected = derivatives(naive, exact, *(tensor.double() for tensor in given), order=order)
    found = derivatives(fast, layers.to(device), *(t.to(device) for t in given), order=order)
    for a, b in zip(found, expected, strict=True):
        assert_close(a, b, rtol=0, atol=1e-4 * (1 + b.abs().max().item()))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("shape", "carried"), [((3, 50, 96), 64), ((7, 5), 5), ((2, 9, 32), 0), ((1, 1, 300), 1)]
)
def test_the_residual_normalisation(device, shape, carried, order):
    layers = nn.Sequential(nn.Linear(shape[-1], shape[-1]), nn.LayerNorm(shape[-1]))
    for parameter in layers[1].parameters():
        nn.init.normal_(parameter)

    def naive(layers, y, h):
        return layers[1](layers[0](y) + pad(h, (0, shape[-1] - carried)))

    given = 3 + torch.randn(shape), 3 + torch.randn(*shape[:-1], carried)
    assert_agree(
        lambda on, y, h: residual_norm(y, h, *on), naive, layers, device, *given, order=order
    )


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("power", "n", "channels"), [(1, 1, 1), (2, 70, 130), (7, 32, 20)])
def test_the_moment(device, power, n, channels, order):
    w = torch.rand(2, n) * (torch.arange(n) % 4 != 3)

    def naive(layer, x):
        return torch.einsum("bn,bnc->bc", w.double(), layer(x).relu() ** power)

    def fast(layer, x):
        return relu_moment(x, w.to(device), power, layer)

    assert_agree(fast, naive, nn.Linear(3, channels), device, torch.randn(2, n, 3) / 2, order=order)


def test_they_compile_for_cards(device):
    layers = nn.Sequential(nn.Linear(40, 40), nn.LayerNorm(40)).to(device)
    y, w = torch.randn(2, 9, 40, device=device), torch.rand(2, 9, device=device)
    found = compile_launches(
        lambda: relu_moment(residual_norm(y, y, *layers), w, 4).sum().backward()
    )
    names = "_added_norm", "_added_norm_gradients", "_moment"
    assert found == {(name, card) for name in names for card in CARDS}
