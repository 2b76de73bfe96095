"""Sinkhorn as a GPU runs it: Triton's kernel in its interpreter, and the rest on a stand-in."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close

from sdnlab import InputWarning, Measure, kernels, sinkhorn
from sdnlab.data.snapshots import simulated
from sdnlab.kernels import gibbs
from sdnlab.training import Plan
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.trainer import Trainer
from sdnlab.transport import sinkhorn_loss
from tests.ahead_of_time import CARDS, compile_launches
from tests.stand_in import stand_in
from tests.transport.test_sinkhorn import GAPS, assert_near, by_pot, cloud, exactly, with_gradients


@pytest.fixture
def device(triton_device):
    """Once it has failed its check, a kernel would leave every test to the torch path."""
    probe = torch.ones(1, device=triton_device)
    assert gibbs.SUMS.serves(probe) and gibbs.SUMS_AND_MEANS.serves(probe)
    return triton_device


@pytest.mark.parametrize(("batch", "n", "m", "d"), [(1, 1, 1, 1), (2, 33, 140, 2), (1, 5, 64, 19)])
def test_tritons_sums_and_their_gradient_equal_the_naive_formula(device, batch, n, m, d):
    """With exponents that would underflow, and whole tiles of padding before any mass."""
    x, y = 9 * torch.randn(batch, n, d), 9 * torch.randn(batch, d, m).mT
    p, (q, lift) = torch.randn(batch, n), 30 * torch.randn(2, batch, m)
    q[:, : m // 2] = gibbs.NOTHING
    at = x.double().requires_grad_()
    z = q[:, None] - (at[:, :, None] - y[:, None]).square().sum(3) / 2
    (slope,) = torch.autograd.grad(z.logsumexp(2).sum(), at)

    close = partial(assert_close, atol=2e-3, rtol=1e-5, check_dtype=False, check_device=False)
    x, y, p, q, lift = (t.to(device) for t in (x, y, p, q, lift))
    close(gibbs.SUMS(x, y, p, q, lift) - p, (z + lift.cpu()[:, None]).logsumexp(2))
    close(gibbs.SUMS_AND_MEANS(x, y, q), (z.logsumexp(2), at + slope))


def test_the_solver_on_triton_gives_pots_value_and_gradients(device):
    a, b = cloud(20), cloud(27)
    found = with_gradients(partial(sinkhorn, blur=0.5, tolerance=1e-4), a.to(device), b.to(device))
    assert_near(found, by_pot(a, b, 0.5), 3e-3)


def test_tritons_formulas_converge_in_float32_at_a_fine_blur(monkeypatch):
    """By the kernels' torch twins, since the interpreter is too slow for so many sweeps."""
    a, b = Measure.stack([cloud(50), cloud(9)]), cloud(60)
    expected = sinkhorn(a, b, 0.01)
    monkeypatch.setattr(gibbs.SUMS, "serves", lambda *_: True)
    monkeypatch.setattr(gibbs.SUMS, "fast", gibbs.SUMS.plain)
    value, found = sinkhorn(a, b, 0.01, solution=True)
    assert found.converged
    assert_close(value, expected, atol=0, rtol=1e-3)


def test_a_kernel_that_fails_midway_leaves_the_right_answer(device, monkeypatch):
    a, b = cloud(10), cloud(12)
    monkeypatch.setattr(gibbs.SUMS, "_sound", dict(gibbs.SUMS._sound))
    monkeypatch.setattr("sdnlab.kernels.gpu.logsumexp.sums", None)
    with pytest.warns(InputWarning, match="Sinkhorn's sums cannot be used"):
        value = sinkhorn(a.to(device), b.to(device), 0.5)
    assert value.item() == pytest.approx(next(by_pot(a, b, 0.5)).item(), rel=1e-3)


def test_triton_compiles_for_cards(device):
    x, q = torch.randn(1, 5, 3, device=device), torch.randn(1, 5, device=device)
    found = compile_launches(lambda: (gibbs.SUMS(x, x, q, q, q), gibbs.SUMS_AND_MEANS(x, x, q)))
    assert found == {("_log_sum_exp", card) for card in CARDS}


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
    assert card.operations <= 2200
