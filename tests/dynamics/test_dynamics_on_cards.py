"""Flocks and flows as a GPU runs them: Triton's kernels in its interpreter, and a stand-in."""

from collections import Counter
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import sdnlab
from sdnlab import InputWarning, Measure, devices, dynamics, kernels
from sdnlab.dynamics import CuckerSmale, Descent, rollout, targets
from sdnlab.dynamics.flock import observe
from sdnlab.dynamics.landscapes import moat
from sdnlab.kernels import Falloff, Term, alignment, fly, radial, radial_field
from sdnlab.lab import FlockLab, FlowLab
from sdnlab.lab.flock import flight
from sdnlab.lab.flow import film, scenes
from sdnlab.transport import coupling
from tests.ahead_of_time import CARDS, compile_launches
from tests.dynamics.test_energies import PROFILES, weighted
from tests.dynamics.test_flock import PSI, birds, paper_case

close = partial(assert_close, check_dtype=False, check_device=False)


@pytest.fixture
def device(triton_device):
    """Once it has failed its check, a kernel would leave every test to the torch path."""
    probe = torch.ones(1, device=triton_device)
    assert alignment.KERNEL.serves(probe) and radial.KERNEL.serves(probe)
    return triton_device


@pytest.fixture(params=["low", "tall"])
def tiles(request, device, monkeypatch):
    """Runs a test with the tiles of small clouds, and with those of large ones."""
    monkeypatch.setattr("sdnlab.kernels.gpu.pairs._MANY", 0 if request.param == "tall" else 4096)


@pytest.fixture
def launches(device, monkeypatch):
    """Counts Triton's launches, which it skips, and torch's operations that launch a kernel."""
    from triton.runtime.jit import KernelInterface

    counts = Counter()

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            counts["torch"] += not (operation.is_view or "empty" in operation.name())
            return operation(*args, **kwargs or {})

    def count(work):
        counts.clear()
        with Counting():
            work()
        return counts["triton"], counts["torch"]

    monkeypatch.setattr(
        KernelInterface, "__getitem__", lambda *_: lambda *_, **__: counts.update(["triton"])
    )
    return count


@pytest.fixture
def lab_card(card, monkeypatch):
    monkeypatch.setattr("sdnlab.lab.flock.flight.device_for", lambda **_: card.device)
    monkeypatch.setattr("sdnlab.lab.flow.film.device_for", lambda **_: card.device)
    return card


def naive_flight(cloud, kernel, steps, kick=0.26, dt=1.3):
    (p, v), w = cloud.points.double().chunk(2, -1), cloud.weights.double()
    for _ in range(steps):
        shares = PSI[kernel]((p.unsqueeze(-2) - p.unsqueeze(-3)).norm(dim=-1)) * w.unsqueeze(-2)
        v = v + kick * (shares.unsqueeze(-1) * (v.unsqueeze(-3) - v.unsqueeze(-2))).sum(-2)
        p = p + dt * v
    return torch.cat([p, v], -1)


@pytest.mark.parametrize("kernel", PSI)
@pytest.mark.parametrize(("sizes", "d"), [([1], 2), ([19, 4, 9], 1), ([133], 2), ([7, 11], 5)])
def test_tritons_step_is_the_naive_formula(device, tiles, kernel, sizes, d):
    cloud = Measure.stack([birds(n, 2 * d) for n in sizes]).to(torch.float32)
    cloud = cloud.with_points(cloud.points.where(cloud.weights.unsqueeze(2) > 0, 1e12))
    found, real = CuckerSmale(kernel=kernel)(cloud.to(device)).points.cpu(), cloud.weights > 0
    close(found[real], naive_flight(cloud, kernel, 1)[real], atol=2e-6, rtol=1e-6)


@pytest.mark.parametrize("kernel", PSI)
def test_tritons_steps_keep_the_digits_of_a_far_and_fast_flock(device, kernel):
    cloud = birds(2, 13, 6)
    cloud = cloud.with_points(cloud.points + torch.tensor([5e6, -3e7, 0, 2e3, 0, -7e3]))
    cloud.points[0, 0, :3] += 1e6  # a stray
    there, psi = cloud.to(device), CuckerSmale(kernel=kernel)._falloff()
    given = there.points.clone()
    found = fly(there.points, there.weights, psi, kick=0.26, dt=1.3, steps=7, fast=True)
    assert found.dtype == torch.float64 and torch.equal(there.points, given)
    close(found, naive_flight(cloud, kernel, 7), atol=2e-6, rtol=0)


def test_a_step_in_parts_and_the_limit_on_triton_are_the_cpus(device):
    cloud, step = birds(5, 4), CuckerSmale(coupling=1.5, reach=9)
    with kernels.use("torch"):
        expected = step(cloud).points, step.limit(cloud).points
    found = step(cloud.to(torch.float32).to(device)).points, step.limit(cloud.to(device)).points
    close(found, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("kernel", PSI)
@pytest.mark.parametrize(("reach", "exponent"), [(1e-3, 50), (1e3, 0), (0.7, 0.05)])
def test_triton_takes_extreme_settings_and_birds_in_one_place(device, kernel, reach, exponent):
    step, rows = CuckerSmale(kernel=kernel, reach=reach, exponent=exponent), torch.randn(6, 4)
    rows[:3, :2] = 1
    with np.errstate(over="ignore"):
        found = step(Measure(rows).to(device)).points
    close(found, step(Measure(rows.double())).points, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize(("n", "d", "offset"), [(1, 2, 0), (133, 1, 0), (21, 3, 1e4), (9, 19, 0)])
def test_tritons_field_is_the_naive_double_sum(device, tiles, name, n, d, offset):
    energy, profile, softening = PROFILES[name]
    weights = torch.rand(n).index_fill(0, torch.arange(n)[1::3], 0)
    cloud = Measure(torch.randn(d, n).T / d**0.5 + offset, weights)
    at = torch.cat([cloud.points[:3], torch.randn(8, d) / d**0.5 + offset])
    x = at.double().requires_grad_()
    r = ((x[:, None] - cloud.points).square().sum(-1) + softening**2).sqrt()
    values = profile(r) @ cloud.weights.double()
    expected = values, *torch.autograd.grad(values.sum(), x)
    close(energy.around(cloud.to(device), at.to(device)), expected, atol=1e-5, rtol=1e-4)


def test_triton_sums_any_number_of_terms_at_any_number_of_places(device):
    terms = Term("power", 2, 1), Term("gaussian", -1, 0.4), Term("exponential", 3, 2)
    y, w = torch.randn(7, 3), torch.rand(7)
    for at in (y, y[:0]):
        found = radial_field(at.to(device), y.to(device), w.to(device), terms, 1e-6)
        expected = radial_field(at.double(), y.double(), w.double(), terms, 1e-6)
        close(found, expected, atol=1e-5, rtol=0)


def test_a_flow_on_triton_is_the_cpus(device):
    start, target = weighted(9), weighted(12)

    def end(start, target):
        energy = dynamics.EnergyDistance(target) + dynamics.Morse()
        return rollout(Descent(energy, 0.2), start, 3).points

    found = end(*(cloud.to(torch.float32).to(device) for cloud in (start, target)))
    close(found, end(start, target), atol=1e-4, rtol=0)


def test_a_flocks_step_and_a_field_are_one_launch_each(device, launches):
    cloud, step = birds(750, 4).to(device), CuckerSmale()
    single = cloud.to(torch.float32)
    assert launches(lambda: rollout(step, single, 10)) == (10, 0)
    assert launches(lambda: dynamics.Morse().around(single, single.points)) == (1, 0)
    on_triton, in_torch = launches(lambda: step._advance(cloud, 100, fast=True))
    assert on_triton == 100 and in_torch <= 20


def test_gradients_and_float64_keep_to_torch(device, launches):
    exact, energy = birds(5, 4).to(device), dynamics.Morse()
    learnt = Measure(exact.points.float().requires_grad_())
    for cloud in (exact, learnt):
        assert launches(partial(CuckerSmale(), cloud))[0] == 0
        assert launches(partial(energy, cloud))[0] == 0


def test_a_kernel_that_fails_after_its_check_leaves_the_right_flight(device, monkeypatch):
    cloud = birds(1, 9, 4)
    monkeypatch.setattr(alignment.KERNEL, "_sound", dict(alignment.KERNEL._sound))
    monkeypatch.setattr("sdnlab.kernels.gpu.pairs._flock_step", None)
    with pytest.warns(InputWarning, match="a flock's step cannot be used"):
        found = CuckerSmale()._advance(cloud.to(device), 3, fast=True)
    close(found.points, naive_flight(cloud, "figures", 3))


def test_triton_compiles_for_cards(device, monkeypatch):
    def work():
        for d, psi in ((2, Falloff(1, 1, 0.6)), (3, Falloff(1, 0.3, 1))):
            x, w = torch.randn(1, 3, 2 * d, device=device), torch.rand(1, 3, device=device)
            fly(x, w, psi, kick=0.1, dt=1, steps=d - 1, fast=False)
            radial_field(x[0], x[0], w[0], radial.KERNEL.sample(None)[3][d - 2 :], 0.1)
            monkeypatch.setattr("sdnlab.kernels.gpu.pairs._MANY", 0)

    names = "_flock_step", "_radial_sums"
    assert compile_launches(work) == {(name, card) for name in names for card in CARDS}


def test_a_look_at_a_flock_is_one_or_two_waits(card):
    cloud = Measure.stack([birds(30, 4), birds(41, 4)])[0].to(torch.float32)
    cloud = cloud.with_points(cloud.points.where(cloud.weights.unsqueeze(1) > 0, 99))
    there, step = cloud.to(card.device), CuckerSmale(exponent=3)
    card.reset()
    assert observe(there) == pytest.approx(observe(Measure(cloud.points[:30], cloud.weights[:30])))
    assert len(card.waits + card.stalls) == 1
    card.reset()
    assert step.fate(there) == step.fate(cloud)
    assert len(card.waits + card.stalls) == 2


def test_the_limit_makes_a_hundred_steps_between_looks(card):
    cloud = paper_case(8).to(card.device)
    card.reset()
    CuckerSmale(coupling=0.7, reach=2).limit(cloud)
    steps = card.used["bmm"]
    assert steps >= 100 and len(card.waits + card.stalls) <= 3 + 2 * steps / 100


def test_the_flock_lab_waits_once_for_a_batch_of_frames(lab_card):
    state = FlockLab.settings_for(birds=20)
    last = flight._key(flight.scene(state).first.replace(step=70))
    frames = flight._fly.__wrapped__(last, None, state.dynamics(), flight.Units())
    assert [frame.step for frame in frames] == list(range(72, 112, 2))
    assert len(lab_card.waits + lab_card.stalls) == 1


ENERGIES = {
    "pairs": lambda _: dynamics.PowerLaw(4, 0),
    "potential": lambda _: 2 * dynamics.Potential(moat),
    "noise": lambda _: dynamics.Morse() + dynamics.Entropy(0.1),
    "target": dynamics.EnergyDistance,
}


@pytest.mark.parametrize("name", ENERGIES)
def test_a_descent_waits_once_for_each_field_and_is_the_cpus(card, name):
    clouds, fields = [weighted(n, 3, torch.float32) for n in (30, 20)], []

    def moments(device):
        start, target = (cloud.to(device) for cloud in clouds)
        energy = ENERGIES[name](target)
        field = energy.field
        energy.field = lambda cloud: fields.append(cloud) or field(cloud)
        flow = Descent(energy, 9, torch.Generator(device).manual_seed(0)).run(start)
        fields.clear()
        card.reset()
        return [(moment.cloud.points, *moment[1:]) for moment in islice(flow, 6)]

    with kernels.use("torch"):
        expected, found = moments(devices.CPU), moments(card.device)
    assert len(card.waits + card.stalls) == len(fields) > 6
    close([(x.cpu(), *rest) for x, *rest in found], expected, atol=1e-4, rtol=1e-4)


def test_the_sinkhorn_energy_adds_no_wait_to_its_solvers(card):
    start, target = (weighted(n, 2, torch.float32).to(card.device) for n in (12, 9))
    energy = dynamics.Sinkhorn(target, 0.5)
    card.reset()
    energy.field(start)
    assert not [place for place in card.waits + card.stalls if place.startswith("dynamics/")]
    assert coupling._most_span(torch.float32) > targets._FINE


@pytest.mark.parametrize(("energy", "operations"), [("ring", 45), ("moat", 32)])
def test_the_flow_commands_step_is_one_wait(card, command, tmp_path, energy, operations):
    sdnlab.write(source := tmp_path / "in.csv", Measure(0.5 * torch.randn(40, 2)))
    flags = "--energy", energy, "--step", 0.01, "--device", card.device, "--overwrite"
    counts = []
    for steps in (1, 11):
        card.reset()
        assert (
            command("flow", source, "--out", tmp_path / "out.csv", "--steps", steps, *flags)[0] == 0
        )
        counts.append(np.array([len(card.waits + card.stalls), card.operations]))
    assert (counts[1] - counts[0] <= [10, 10 * operations]).all()


@pytest.mark.parametrize(
    ("field", "noise", "waits"), [(False, 0, 2), (True, 0, 3), (False, 0.1, 6)]
)
def test_a_frame_of_the_flow_lab_waits_for_its_step_and_what_it_shows(
    lab_card, field, noise, waits
):
    state = FlowLab.settings_for(
        **FlowLab.bundles["ring"] | {"points": 40, "field": field, "noise": noise}
    )
    first = film.first_frame(scenes.source(state), state.compare)
    frames = film._batch(first, film.Course.of(state, None))
    assert len(lab_card.waits + lab_card.stalls) <= 2 + waits * len(frames)
