"""The blocks as a GPU runs them: Triton's kernel in its interpreter, and the rest on a stand-in."""

import copy
import dataclasses

import pytest
import torch
from torch.testing import assert_close

from sdnlab import InputWarning, Measure, nn
from sdnlab.kernels import local, windowed
from tests.ahead_of_time import CARDS, compile_launches
from tests.kernels.test_kernels import fast, naive, with_gradients
from tests.stand_in import RULES, stand_in
from tests.test_contract import SUBJECTS

BLOCKS = {name: SUBJECTS[name] for name in SUBJECTS if name not in ("CuckerSmale", "flock", "vae")}


@pytest.fixture
def device(triton_device):
    """Once it has failed its check, the kernel would leave every test to the torch path."""
    assert windowed.KERNEL.serves(torch.ones(1, device=triton_device))
    return triton_device


def problem(batch, n, d, channels, spread=1.0):
    """With padding, and atoms that have no neighbour."""
    x, w = spread * torch.randn(batch, n, d), torch.rand(batch, n) + 0.1
    w[:, 3::5], x[:, 2:4] = 0, x[:, 2:4] + 40
    return x, w, torch.randn(batch, n, channels)


def assert_naive(block, device, *given):
    exact = copy.deepcopy(block).double()
    expected = with_gradients(naive, exact, *(t.double() for t in given))
    found = with_gradients(fast, block.to(device), *(t.to(device) for t in given))
    for a, b in zip(found, expected, strict=True):
        assert_close(a.cpu().double(), b, rtol=0, atol=1e-4 * (1 + b.abs().max().item()))


@pytest.mark.parametrize(
    ("batch", "n", "d", "space", "channels"),
    [(1, 1, 1, 1, 1), (2, 37, 4, 2, 40), (1, 32, 5, 5, 130)],
)
def test_triton_equals_the_naive_formula(device, batch, n, d, space, channels):
    block = nn.LocalInteraction(d, channels, 2.0, space, relative=d == 5)
    assert_naive(block, device, *problem(batch, n, d, channels))


@pytest.mark.parametrize(("batch", "n", "channels"), [(1, 1, 1), (2, 35, 130)])
def test_triton_takes_all_pairs_of_a_small_cloud_without_a_sort(
    device, monkeypatch, batch, n, channels
):
    monkeypatch.setattr(local, "sorted_mean", None)
    block, (x, w, direction) = nn.Interaction(3, channels), problem(batch, n, 3, channels)
    wanted = [x.requires_grad_(), *block.parameters()]
    expected = (y := naive(block, Measure(x, w))), torch.autograd.grad(y, wanted, direction)
    y = fast(block.to(device), Measure(x, w).to(device))
    found = y, torch.autograd.grad(y, [x, *block.parameters()], direction.to(y))
    assert_close(found, expected, atol=1e-3, rtol=1e-4, check_device=False)


@pytest.mark.parametrize(("space", "spread"), [(1, 9), (2, 2.5), (4, 1)])
def test_triton_finds_every_neighbour_on_its_grid(device, monkeypatch, space, spread):
    monkeypatch.setattr(windowed, "EVERY_PAIR", 30)
    x, w, direction = problem(2, 90, space, 2, spread)
    spans = windowed._candidates(x)[1]
    assert spans.diff().clamp_min(0).sum((2, 3)).min() < 90, "the grid spares some pairs"
    assert_naive(nn.LocalInteraction(space, 2, 1.0), device, x, w, direction)


def test_triton_trains_without_the_gradients_of_places(device):
    block, (x, w, direction) = nn.LocalInteraction(2, 33, 1.0), problem(2, 20, 2, 33)
    expected = torch.autograd.grad(naive(block, Measure(x, w)), block.parameters(), direction)
    y = fast(block.to(device), Measure(x, w).to(device))
    found = torch.autograd.grad(y, block.parameters(), direction.to(y))
    assert_close(found, expected, atol=1e-4, rtol=1e-4, check_device=False)


def test_triton_gives_second_derivatives(device):
    def curvature(function, block, x):
        total = function(block, Measure(x.requires_grad_())).square().sum()
        (slope,) = torch.autograd.grad(total, x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [x, block.linear.weight])

    block, x = (
        nn.LocalInteraction(2, 3, 1.5).to(device),
        torch.randn(12, 2).to(device),
    )
    assert_close(curvature(fast, block, x), curvature(naive, block, x), atol=1e-3, rtol=1e-3)


def test_triton_keeps_nothing_for_a_pair(device):
    block, sizes = nn.LocalInteraction(2, 4, 100.0).to(device), []
    cloud = Measure(torch.randn(64, 2, device=device, requires_grad=True))
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.numel()), lambda _: None
    ):
        block(cloud)
    assert max(sizes) == 64 * 2 * 4


@pytest.mark.parametrize("broken", ["average", "gradients"])
@pytest.mark.parametrize("checked", [False, True])
def test_a_kernel_that_fails_leaves_the_right_answer(device, monkeypatch, broken, checked):
    kernel = dataclasses.replace(windowed.KERNEL)
    for module in (local, windowed):
        monkeypatch.setattr(module, "KERNEL", kernel)
    if checked:
        assert kernel.serves(torch.ones(1, device=device))
    monkeypatch.setattr(f"sdnlab.kernels.gpu.windows.{broken}", None)
    with pytest.warns(InputWarning, match="the local block cannot be used"):
        assert_naive(nn.LocalInteraction(2, 3, 1.0), device, *problem(1, 20, 2, 3))


def test_triton_compiles_for_cards(device, monkeypatch):
    block = nn.LocalInteraction(3, 64, 1.0).to(device)

    def call():
        for wanted in (False, True):
            x = torch.randn(5, 3, device=device, requires_grad=wanted)
            block(Measure(x)).points.sum().backward()
        nn.Interaction(3, 130).to(device)(Measure(x)).points.sum().backward()
        monkeypatch.setattr(windowed, "EVERY_PAIR", 4)
        block(Measure(x)).points.sum().backward()

    expected = {(name, card) for name in ("average", "gradients") for card in CARDS}
    assert compile_launches(call) == expected


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("name", BLOCKS)
def test_both_passes_never_wait_for_a_card(rules, name):
    def both_passes(module, cloud):
        result = module(cloud)
        values = result.points if isinstance(result, Measure) else result
        wanted = [cloud.points, *module.parameters()]
        return values, *torch.autograd.grad(values.square().sum(), wanted, materialize_grads=True)

    module = BLOCKS[name]().eval().requires_grad_()
    x, w = torch.randn(2, 40, getattr(module, "dimension", 2)), torch.rand(2, 40)
    cloud = Measure(x.requires_grad_(), w * (w > 0.2))
    expected = both_passes(module, cloud)
    with stand_in(rules) as card:
        module, cloud = module.to(card.device), cloud.to(card.device)
        card.reset()
        found = both_passes(module, cloud)
        assert card.waits == []
        found = [tensor.cpu() for tensor in found]
    for a, b in zip(found, expected, strict=True):
        assert_close(a, b, rtol=0, atol=1e-3 * (1 + b.abs().max().item()))


@pytest.mark.parametrize("rules", RULES)
def test_noise_on_a_code_never_waits(rules):
    with stand_in(rules) as card:
        code = torch.randn(3, 2).to(card.device).requires_grad_()
        nn.AppendNoise(4, n=10)(code).mean().sum().backward()
        assert card.waits == []
        assert_close(code.grad.cpu(), torch.ones(3, 2))


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize(("piece", "atoms"), [(900, 1024), (9000, 1024), (10**6, 20)])
def test_the_torch_path_in_pieces_and_on_a_grid(monkeypatch, rules, piece, atoms):
    """Parts of a cloud; two clouds at a time; and the search, which alone must wait."""
    monkeypatch.setattr(windowed, "_PIECE", piece)
    monkeypatch.setattr(local, "EVERY_PAIR", atoms)
    with stand_in(rules) as card:
        assert_naive(nn.LocalInteraction(3, 4, 1.5), card.device, *problem(3, 30, 3, 4))
        waits = [place for place in card.waits if place.startswith("kernels/")]
    assert bool(waits) == (atoms < 30)


def test_tritons_grid_never_waits(monkeypatch):
    monkeypatch.setattr(windowed, "EVERY_PAIR", 30)
    with stand_in("cuda") as card:
        places = torch.randn(2, 50, 3).to(card.device)
        card.reset()
        windowed._candidates(places)
    assert card.waits == card.uploads == []
