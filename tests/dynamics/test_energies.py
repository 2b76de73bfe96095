"""Energies and their descent, against closed forms, autograd and the other solvers."""

import math
from itertools import islice, pairwise

import numpy as np
import ot
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure, nn
from sdnlab.dynamics import (
    Descent,
    EnergyDistance,
    Entropy,
    Gaussian,
    Morse,
    Pairs,
    Potential,
    PowerLaw,
    Sinkhorn,
    rollout,
    trajectory,
)
from sdnlab.dynamics.landscapes import bowl, double_well
from sdnlab.transport import interpolate, matched_cost


def gap(x, y):
    return (x - y).norm(dim=-1)


def weighted(n, d=2, dtype=torch.float64):
    return Measure(torch.randn(n, d, dtype=dtype), torch.rand(n) + 0.1)


def ring(n):
    angle = 2 * math.pi * torch.rand(n)
    return Measure(torch.stack([angle.cos(), angle.sin()], 1) * (1 + 0.1 * torch.randn(n, 1)))


def test_the_two_point_step():
    step = Descent(Pairs(lambda x, y: (x - y).square().sum(-1) / 2), 0.1)
    assert step(Measure([[0], [1]])).points.flatten().tolist() == pytest.approx([0.1, 0.9])


def test_a_step_is_the_papers_elementary_block_with_the_sign_mended():
    cloud = weighted(20)
    block = nn.Elementary(
        lambda x, y: x - 2 * 0.05 * (x - y) * (-gap(x, y).square() / 2).exp().unsqueeze(-1)
    )
    assert_close(Descent(Gaussian(1), 0.05)(cloud).points, block(cloud).points)


def test_the_disks_second_moment(path):
    end = rollout(Descent(PowerLaw(2, 0), 0.5), Measure(torch.randn(100, 2)), 100)
    second = (end.points - end.mean()).square().sum(1).mean()
    assert second.item() == pytest.approx((1 - 1 / 100) / 2, rel=1e-3)


@pytest.mark.parametrize(("attraction", "radius"), [(3, 3 * math.pi / 16), (4, 3**-0.5)])
def test_the_rings_radius(attraction, radius, path):
    end = rollout(Descent(PowerLaw(attraction, 2), 0.5), Measure(torch.randn(80, 2)), 400)
    radii = gap(end.points, end.mean())
    assert radii.mean().item() == pytest.approx(radius, rel=2e-3)
    assert radii.std() < 0.02


def test_the_ornstein_uhlenbeck_variance():
    k, sigma, h, variance = 2.0, 0.7, 0.1, 0.0
    step = Descent(k * Potential(bowl) + Entropy(sigma**2 / 2), h)
    for cloud in trajectory(step, Measure(torch.zeros(40_000, 1)), 15):
        assert cloud.points.var().item() == pytest.approx(variance, rel=0.03)
        variance = (1 - k * h) ** 2 * variance + sigma**2 * h


def test_the_entropy_of_a_gaussian():
    estimate = Entropy()(Measure(0.3 * torch.randn(3000, 2))).item()
    assert estimate == pytest.approx(-math.log(2 * math.pi * math.e * 0.09), abs=0.1)


PROFILES = {
    "power": (PowerLaw(3, 0.5), lambda r: (r**3 / 3 - r**0.5 / 0.5) / 2, 1e-3),
    "logarithm": (PowerLaw(2, 0), lambda r: (r**2 / 2 - r.log()) / 2, 1e-3),
    "Gaussian": (Gaussian(0.7, -2), lambda r: 2 * (-(r**2) / 0.98).exp(), 7e-7),
    "Morse": (Morse(), lambda r: 1.5 * (-r / 0.3).exp() - (-r).exp(), 3e-3),
}


@pytest.mark.parametrize("dimension", [1, 2, 5])
@pytest.mark.parametrize("name", PROFILES)
def test_an_interaction_is_the_naive_double_sum(name, dimension, path):
    energy, profile, softening = PROFILES[name]
    cloud = weighted(300, dimension, torch.float32)
    x, w = cloud.points.double().requires_grad_(), cloud.weights.double()
    naive = w @ profile(((x[:, None] - x).square().sum(-1) + softening**2).sqrt()) @ w
    velocity = -torch.autograd.grad(naive, x)[0] / w[:, None]
    assert energy(cloud).item() == pytest.approx(naive.item(), rel=1e-4, abs=1e-5)
    assert_close(energy.velocity(cloud).double(), velocity, atol=2e-3, rtol=1e-3)


def test_any_function_will_do_even_a_singular_or_lopsided_one():
    cloud, places = weighted(30), torch.randn(5, 2)
    own = Pairs(lambda x, y: gap(x, y) ** 2 / 4 - gap(x, y).log() / 2)
    built = PowerLaw(2, 0, softening=1e-9)
    for at in (None, places):
        assert_close(own.velocity(cloud, at), built.velocity(cloud, at))
    lopsided = Pairs(lambda x, y: double_well(x) + 0 * y.sum(-1))
    assert_close(lopsided.velocity(cloud), Potential(double_well).velocity(cloud))


def test_energies_add_up():
    cloud, a, b = weighted(30), Morse(), Potential(double_well)
    assert_close((2 * a + b)(cloud), 2 * a(cloud) + b(cloud))
    assert_close((2 * a + b).velocity(cloud), 2 * a.velocity(cloud) + b.velocity(cloud))


def test_the_energy_distance_is_its_formula():
    a, b = weighted(40), Measure(torch.randn(50, 2).double() + 1)

    def mean_gap(p, q):
        return p.weights.numpy() @ cdist(p.points, q.points) @ q.weights.numpy()

    formula = 2 * mean_gap(a, b) - mean_gap(a, a) - mean_gap(b, b)
    assert EnergyDistance(b)(a).item() == pytest.approx(formula, abs=2e-3)


@pytest.mark.parametrize("blur", [0.1, 0.5])
def test_the_sinkhorn_energy_agrees_with_geomloss_and_its_plans_with_pots(blur):
    a, b = weighted(40), weighted(30)
    energy = Sinkhorn(b, blur, tolerance=1e-6)
    assert_close(energy(a), sdnlab.sinkhorn(a, b, blur, scaling=0.998), atol=0, rtol=0.01)

    def plan(p, q):
        costs = cdist(p.points, q.points) ** 2
        masses = p.weights.numpy(), q.weights.numpy()
        settings = {"method": "sinkhorn_log", "numItermax": 5000, "stopThr": 1e-6, "warn": False}
        return torch.from_numpy(ot.sinkhorn(*masses, costs, 2 * blur**2, **settings))

    assert_close(energy.plan(a), plan(a, b), atol=1e-4, rtol=0)
    velocity = 2 * (plan(a, b) @ b.points - plan(a, a) @ a.points) / a.weights[:, None]
    assert_close(energy.velocity(a), velocity, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: PowerLaw(5, 0),
        lambda: Morse() + Potential(double_well),
        lambda: EnergyDistance(ring(50)),
        lambda: Sinkhorn(ring(50), 0.1, tolerance=1e-6),
    ],
)
def test_the_energy_never_rises_however_long_the_step(make):
    energy, cloud = make(), Measure(3 * torch.randn(60, 2).double())
    values = [energy(state).item() for state in trajectory(Descent(energy, 1e3), cloud, 15)]
    assert all(later <= earlier + 1e-9 for earlier, later in pairwise(values))
    assert values[-1] < values[0] - 0.1


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e4, 1e7), (1e-4, 0)])
def test_a_flow_reaches_its_target_in_any_units(scale, offset, tmp_path, command):
    clouds = {"from": Measure(0.5 * torch.randn(300, 2)), "to": ring(300)}
    for name, cloud in clouds.items():
        sdnlab.write(tmp_path / f"{name}.csv", Measure(scale * cloud.points.double() + offset))
    source, target, out = (tmp_path / f"{name}.csv" for name in ("from", "to", "out"))
    status, _ = command("flow", source, "--energy", "sinkhorn", "--target", target, "--out", out)
    before, after = (sdnlab.wasserstein(sdnlab.read(f), sdnlab.read(target)) for f in (source, out))
    assert status == 0
    assert after < 0.02 * before


def test_the_command_makes_a_ring_and_keeps_names_and_weights(tmp_path, command):
    cloud = Measure(torch.randn(100, 2).double() + 50, torch.rand(100) + 2)
    sdnlab.write(source := tmp_path / "a.csv", cloud, ["left", "up"])
    command("flow", source, "--energy", "ring", "--out", out := tmp_path / "b.csv")
    assert out.read_text().startswith("left,up,weight\n")
    radii = gap(sdnlab.read(out).points, cloud.mean())
    assert_close(radii, torch.full_like(radii, 3 * math.pi / 16), atol=0.02, rtol=0)
    status, (error,) = command("flow", source, "--energy", "sinkhorn", "--out", out)
    assert (status, "--target" in error["error"]) == (1, True)


def test_the_command_parts_points_that_coincide(tmp_path, command):
    source, target, out = (tmp_path / f"{name}.csv" for name in ("from", "to", "out"))
    sdnlab.write(source, Measure(torch.randint(5, (100, 2))))
    sdnlab.write(target, Measure(torch.randn(100, 2)))
    command("flow", source, "--energy", "sinkhorn", "--target", target, "--out", out)
    assert sdnlab.wasserstein(sdnlab.read(out), sdnlab.read(target)) < 0.02


def test_run_is_rollout_with_an_account_of_each_step():
    cloud, step = weighted(20), Descent(Gaussian(1), 0.1)
    *_, last = islice(step.run(cloud), 5)
    assert_close(last.cloud.points, rollout(step, cloud, 5).points)
    assert (last.time, last.energy) == pytest.approx((0.5, Gaussian(1)(last.cloud).item()))


def test_gradients_flow_through_steps():
    step = Descent(Gaussian(1) + Potential(double_well), 0.05)
    x = torch.randn(5, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: rollout(step, Measure(x), 2).points, x)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Descent(Morse(), 0), "step must be"),
        (lambda: Entropy(-1), "temperature"),
        (lambda: Sinkhorn(ring(5))(weighted(5, 3)), "dimension 3"),
        (lambda: Sinkhorn(ring(5))(weighted(6000)), "subsample"),
        (lambda: Potential(lambda x: x)(weighted(5)), "one number for each point"),
        (lambda: Descent(Potential(lambda x: x.sum(-1).log()))(weighted(50)), "not finite"),
    ],
)
def test_bad_input_names_its_cause(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()


def test_interpolation_runs_at_constant_speed_and_matching_is_exact():
    a, b = Measure(torch.randn(30, 2).double()), Measure(torch.randn(30, 2).double() + 2)
    whole = sdnlab.wasserstein(a, b)
    assert_close(sdnlab.wasserstein(a, interpolate(a, b, 0.25)), 0.25 * whole)
    assert np.isclose(matched_cost(a.points[None], b.points[None]).item(), whole**2)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_target_of_one_point_takes_its_units_from_the_cloud(unit):
    x = torch.randn(40, 2)
    cloud, target = Measure(unit * x), Measure(torch.zeros(3, 2))
    squared = x.square().sum(1).mean().item()
    assert Sinkhorn(target)(cloud).item() / unit**2 == pytest.approx(squared, 0.01)
    expected = 2 * x.norm(dim=1).mean() - torch.cdist(x, x).mean()
    assert EnergyDistance(target)(cloud).item() / unit == pytest.approx(expected.item(), 0.03)
