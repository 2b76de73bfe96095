"""Sinkhorn as a GPU runs it: Triton's kernel in its interpreter, and the rest on a stand-in."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close

from sdnlab import InputWarning, Measure, kernels, sinkhorn
from sdnlab.data.snapshots import simulated
from sdnlab.kernels import entropic
from sdnlab.kernels.entropic import Budget
from sdnlab.kernels.gpu import Kernel
from sdnlab.training import Plan
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.trainer import Trainer
from sdnlab.transport import sinkhorn_loss
from tests.ahead_of_time import CARDS, compile_launches
from tests.stand_in import stand_in
from tests.transport.test_sinkhorn import (
    GAPS,
    HARD,
    assert_near,
    by_pot,
    cloud,
    exactly,
    with_gradients,
)


@pytest.fixture
def device(triton_device):
    """Once it has failed its check, a kernel would leave every test to the torch path."""
    entropic.triton_kernel.cache_clear()
    yield triton_device
    entropic.triton_kernel.cache_clear()


def padded(n, m, d, dtype=torch.float32):
    """Two pairs of clouds in blurs. Most of one cloud, and a little of another, is padding."""
    x, y = (8 * torch.randn(2, size, d, dtype=dtype) / d**0.5 for size in (n, m))
    a, b = torch.rand(2, n, dtype=dtype), torch.rand(2, m, dtype=dtype)
    a[0, :3] = b[1, :-5] = 0
    return x, a / a.sum(1, keepdim=True), y, b / b.sum(1, keepdim=True)


@pytest.mark.parametrize(
    ("batch", "n", "m", "d"), [(1, 1, 1, 1), (2, 33, 140, 2), (1, 5, 64, 19), (1, 3, 9, 70)]
)
def test_tritons_sums_and_their_gradient_equal_the_naive_formula(device, batch, n, m, d):
    """With exponents that would underflow, and whole tiles of padding before any mass."""
    x, y = 9 * torch.randn(batch, n, d), 9 * torch.randn(batch, d, m).mT
    a, b, g = torch.rand(batch, n), torch.rand(batch, m), 30 * torch.randn(batch, m)
    b[:, : m // 2] = 0
    at = x.double().requires_grad_()
    z = (g + b.log())[:, None] - (at[:, :, None] - y[:, None]).square().sum(3) / 2
    (slope,) = torch.autograd.grad(z.logsumexp(2).sum(), at)
    error = ((a[:, :, None] * z.softmax(2)).sum(1) - b).abs().sum(1)

    close = partial(assert_close, atol=2e-3, rtol=1e-5, check_dtype=False, check_device=False)
    x, a, y, b, g = (t.to(device) for t in (x, a, y, b, g))
    close(tuple(entropic.pull(x, y, b, g, 1e-3)), (-z.logsumexp(2), at + slope))
    close(entropic.solve(x, a, y, b, g, 0, Budget(last=1), 1e-3).error, error)


@pytest.mark.parametrize(
    ("way", "m", "d", "dtype"),
    [
        ("solve", 40, 2, torch.float64),
        ("solve", 300, 40, torch.float32),
        ("solve_large", 20, 3, torch.float32),
        ("solve_large", 70, 12, torch.float64),
    ],
)
def test_tritons_solver_makes_the_torch_paths_steps(device, way, m, d, dtype):
    """Through three stages, for longer than L-BFGS remembers, and until a problem stops."""
    clouds = padded(9, m, d, dtype)
    rest = 2, Budget(3, 11, lenient=1), 2e-3
    start = torch.randn_like(clouds[3])
    with kernels.use("torch"):
        expected = entropic.solve(*clouds, start, *rest)
        own = entropic.solve_self(*clouds[:2], 1e-3)
    given = [tensor.to(device) for tensor in (*clouds, start)]
    found, room = entropic._twins()[way](*given, *rest), 3e-4
    assert_near([found.g.cpu()[clouds[3] > 0]], [expected.g[clouds[3] > 0]], room)
    assert_close(found.error.cpu(), expected.error, atol=room, rtol=0)
    assert found.sweeps.max() == expected.sweeps
    assert_near([entropic.solve_self(*given[:2], 1e-3)], [own], room)


def test_the_solver_on_triton_gives_pots_value_and_gradients(device):
    a, b = cloud(20), cloud(27)
    found = with_gradients(partial(sinkhorn, blur=0.5, tolerance=1e-4), a.to(device), b.to(device))
    assert_near(found, by_pot(a, b, 0.5), 3e-3)


@pytest.mark.parametrize(
    ("sizes", "m", "d", "blur"), [((50, 9), 60, 2, 0.01), ((9,), 14, 64, 0.03)]
)
def test_tritons_formulas_converge_in_float32_at_a_fine_blur(device, sizes, m, d, blur):
    a, b = Measure.stack([cloud(n, d) for n in sizes]), cloud(m, d)
    with kernels.use("torch"):
        expected = sinkhorn(a, b, blur)
    value, found = sinkhorn(a.to(device), b.to(device), blur, solution=True)
    assert found.converged and found.potential.dtype == torch.float32
    assert_close(value.cpu(), expected, atol=0, rtol=1e-3)


def test_a_kernel_that_fails_midway_leaves_the_right_answer(device, monkeypatch):
    a, b = cloud(10), cloud(12)
    assert entropic.triton_kernel(2, torch.float32).serves(torch.ones(1, device=device))
    monkeypatch.setattr("sdnlab.kernels.gpu.logsumexp.pull", None)
    with pytest.warns(InputWarning, match="Sinkhorn cannot be used"):
        value = sinkhorn(a.to(device), b.to(device), 0.5)
    assert value.item() == pytest.approx(next(by_pot(a, b, 0.5)).item(), rel=1e-3)


@pytest.mark.parametrize("way", ["solve", "solve_large", "solve_self", "pull"])
def test_the_check_finds_a_wrong_answer_from_any_kernel(device, monkeypatch, way):
    twins = entropic._twins()
    wrong = {way: lambda x, *rest: twins[way](1.1 * x, *rest)}
    monkeypatch.setattr(entropic, "_twins", lambda: twins | wrong)
    with pytest.warns(InputWarning, match="results differ"):
        assert not entropic.triton_kernel(2, torch.float32).serves(torch.ones(1, device=device))


@pytest.mark.parametrize(("d", "dtype"), [(3, torch.float64), (40, torch.float32)])
def test_triton_compiles_for_cards(device, d, dtype):
    clouds = [tensor.to(device) for tensor in padded(5, 6, d, dtype)]
    found = compile_launches(lambda: entropic._trial(*clouds, **entropic._twins()))
    assert found == {(name, card) for name in ("_ascend", "_damp", "_pull") for card in CARDS}


@pytest.mark.parametrize(("blur", "operations", "waits"), [(0.05, 7192, 41), (None, 9033, 50)])
def test_a_batch_of_small_clouds_takes_few_operations_and_waits(blur, operations, waits):
    """A quarter of those that commit 7f759d3 took."""
    a, b = map(Measure, torch.randn(2, 64, 100, 2, generator=torch.Generator().manual_seed(0)))
    with stand_in("cuda") as card:
        there = a.to(card.device), b.to(card.device)
        card.reset()
        value = sinkhorn(*there, blur)
        assert card.operations <= operations / 4
        assert len(card.waits + card.stalls) <= waits / 4
        assert_close(value.cpu(), sinkhorn(a, b, blur), atol=0, rtol=1e-3)


@pytest.mark.parametrize(("n", "m", "d", "blur"), [(30, 45, 1, 0.2), (150, 70, 20, 0.7)])
def test_a_cards_torch_path_gives_pots_value_and_gradients(card, n, m, d, blur):
    a, b = cloud(n, d), cloud(m, d)
    function = partial(sinkhorn, blur=blur, tolerance=1e-4)
    found = with_gradients(function, a.to(card.device), b.to(card.device))
    assert_near(found, by_pot(a, b, blur), 3e-3)
    assert bool(card.used["linalg_cholesky_ex"]) == (card.rules == "cuda")


@pytest.mark.filterwarnings("error::sdnlab.InputWarning")
@pytest.mark.parametrize("name", HARD)
def test_newtons_method_takes_hard_clouds_to_the_exact_distance(name):
    a, b = HARD[name]()
    with stand_in("cuda") as card:
        value = sinkhorn(a.to(card.device), b.to(card.device), 0.03).item()
    assert value == pytest.approx(exactly(a, b)[0].item(), rel=0.01)


def test_the_loss_never_waits_and_is_the_cpus(card):
    a, b = map(Measure, 0.7 * torch.randn(2, 3, 30, 2))
    with kernels.use("torch"):
        expected = with_gradients(partial(sinkhorn_loss, blur=0.1), a, b)[:2]
    a, b = a.to(card.device), b.to(card.device)
    x = a.points.requires_grad_()
    card.reset()
    value = sinkhorn_loss(a, b, 0.1)
    (slope,) = torch.autograd.grad(value.sum(), x)
    assert card.waits == card.stalls == []
    assert_near([value.detach(), slope], expected, 1e-2)


@pytest.mark.parametrize(("n", "d", "most"), [(256, 2, 160), (64, 30, 280), (600, 2, 220)])
def test_on_triton_the_loss_makes_few_launches_and_no_wait_or_upload(monkeypatch, n, d, most):
    """The stand-in cannot run Triton's kernels, so here their launches are only counted."""
    kernel_type = pytest.importorskip("triton.runtime.jit").KernelInterface
    monkeypatch.setattr(Kernel, "serves", lambda *_: True)
    with stand_in("cuda") as card:
        launch = lambda *_, **__: card.used.update(["Triton"])  # noqa: E731
        monkeypatch.setattr(kernel_type, "__getitem__", lambda *_: launch)
        a, b = (Measure(x).to(card.device) for x in torch.randn(2, 2, n, d))
        x = a.points.requires_grad_()
        card.reset()
        torch.autograd.grad(sinkhorn_loss(a, b, 0.1, sweeps=3).sum(), x)
    assert card.waits == card.uploads == []
    assert card.used["Triton"] > 0 and card.operations <= most


@pytest.mark.filterwarnings("error::sdnlab.InputWarning")
def test_the_default_blur_and_the_balancing_run_on_a_card(card):
    a, b = GAPS["two"]()
    found = with_gradients(sinkhorn, a.to(card.device), b.to(card.device))
    assert_near(found[:2], exactly(a, b)[:2], 0.15)


def test_a_flows_step_takes_few_operations():
    with stand_in("cuda") as card:
        trainer = Trainer(Plan("flow").make(simulated()), ProcessGroup(card.device))
        card.reset()
        trainer.advance()
    assert card.operations <= 2400  # ten Euler steps with growth, forward and back
