"""The unbalanced divergence and the kernel distances, against POT, SciPy and closed forms."""

import math

import numpy as np
import ot
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.testing import assert_close

from sdnlab import InputError, Measure, kernel_distance, sinkhorn, wasserstein
from sdnlab.dynamics import Descent, KernelDistance, Sinkhorn, rollout

KERNELS = {"gaussian": lambda r: np.exp(-(r**2) / 2), "laplacian": lambda r: np.exp(-r)}
DISTANCES = {
    "unbalanced": lambda a, b, unit=1: sinkhorn(a, b, reach=0.8 * unit, tolerance=1e-5) / unit**2,
    "gaussian": lambda a, b, unit=1: kernel_distance(a, b, 0.8 * unit),
    "laplacian": lambda a, b, unit=1: kernel_distance(a, b, 0.8 * unit, "laplacian"),
}


def cloud(n, d=2):
    rng = np.random.default_rng(n)
    return Measure(torch.tensor(rng.normal(n % 2, 1, (n, d))), torch.tensor(rng.uniform(1, 3, n)))


def pots_plan_and_cost(a, b, blur, reach):
    p, q, cost = a.weights.numpy(), b.weights.numpy(), cdist(a.points, b.points, "sqeuclidean")
    eps, rho, both = 2 * blur**2, 2 * reach**2, np.outer(p, q)
    plan = ot.sinkhorn_unbalanced(p, q, cost, eps, rho, c=both, numItermax=10**5, stopThr=1e-12)

    def kl(u, v):
        return (u * np.log(u.clip(1e-300) / v) - u + v).sum()

    lost = kl(plan.sum(1), p) + kl(plan.sum(0), q)
    return plan, (plan * cost).sum() + eps * kl(plan, both) + rho * lost


@pytest.mark.parametrize(("blur", "reach", "d"), [(0.2, 1, 2), (1, 0.5, 2), (0.3, 4, 5), (2, 2, 1)])
def test_the_unbalanced_divergence_and_plan_are_pots(blur, reach, d):
    a, b = cloud(30, d), cloud(41, d)
    (plan, across), (_, left), (_, right) = (
        pots_plan_and_cost(*pair, blur, reach) for pair in ((a, b), (a, a), (b, b))
    )
    found = sinkhorn(a, b, blur, reach=reach).item()
    assert found == pytest.approx(across - (left + right) / 2, rel=1e-3)
    assert np.abs(Sinkhorn(b, blur, reach=reach).plan(a).numpy() - plan).sum() < 5e-3


@pytest.mark.parametrize("r", [0.01, 1, 3, 5000])
def test_two_atoms_cost_their_squared_distance_until_they_are_out_of_reach(r):
    a, b, both = Measure([[0.0, 0]]), Measure([[r, 0]]), 2 * 0.7**2 + 0.1**2
    expected = -2 * both * math.expm1(-(r**2) / 2 / both)
    assert sinkhorn(a, b, 0.1, reach=0.7, tolerance=1e-6).item() == pytest.approx(expected, 1e-3)


def test_a_long_reach_gives_w2_and_a_short_one_ignores_how_far_an_outlier_is():
    a, b = cloud(60), cloud(50)
    assert_close(sinkhorn(a, b, reach=1e6), wasserstein(a, b) ** 2, atol=0, rtol=0.03)
    values = []
    for far in (20, 2000):
        points = b.points.clone()
        points[:5, 0] += far
        values.append(sinkhorn(a, b.with_points(points), reach=1))
    assert_close(*values, atol=0, rtol=0.01)
    assert 0 < sinkhorn(a, b, reach=0.002).item() <= 4.03 * 0.002**2


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_kernel_distance_is_the_naive_sum(kernel):
    a, b = cloud(30, 3), cloud(41, 3)
    points, signed = np.vstack([a.points, b.points]), np.r_[a.weights, -b.weights.numpy()]
    expected = signed @ KERNELS[kernel](cdist(points, points) / 1.5) @ signed
    assert kernel_distance(a, b, 1.5, kernel).item() == pytest.approx(expected, abs=1e-5)
    assert KernelDistance(b, 1.5, kernel)(a).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "distance",
    [
        lambda a, b: sinkhorn(a, b, 1.0, reach=0.7, tolerance=1e-11),
        DISTANCES["gaussian"],
        DISTANCES["laplacian"],
    ],
)
def test_gradients_in_points_and_weights_are_finite_differences(distance):
    given = [
        t.clone().requires_grad_() for c in (cloud(3), cloud(4)) for t in (c.points, c.weights)
    ]
    assert torch.autograd.gradcheck(
        lambda x, v, y, w: distance(Measure(x, v), Measure(y, w)), given
    )


@pytest.mark.parametrize("name", DISTANCES)
def test_each_is_a_function_of_the_measures_in_any_units_and_batch(name):
    distance, a, b = DISTANCES[name], cloud(20), cloud(25)
    with torch.no_grad():
        expected = distance(a, b)
        assert not torch.is_grad_enabled()
    split = Measure(a.points.repeat(2, 1).flip(0), a.weights.repeat(2).flip(0))
    assert_close(distance(Measure.stack([split, cloud(60)]), b)[0], expected, atol=0, rtol=1e-3)
    far = (c.with_points(1e-3 * c.points + 1000) for c in (a, b))
    assert_close(distance(*far, 1e-3), expected, atol=0, rtol=1e-3)
    assert 0 <= distance(a, a).item() < 1e-6
    assert distance(a.to(torch.float32), b.to(torch.float32)).dtype == torch.float32
    assert distance(*[Measure(torch.ones(3, 2))] * 2).item() == pytest.approx(0, abs=1e-9)


def test_an_earlier_solution_saves_the_iterations():
    a, b = Measure.stack([cloud(20), cloud(30)]), cloud(25)
    value, first = sinkhorn(a, b, reach=1, solution=True)
    again, second = sinkhorn(a, b, reach=1, start=first, solution=True)
    assert first.converged and first.iterations > second.iterations == 0
    assert_close(again, value)


@pytest.mark.parametrize(
    "energy",
    [
        Sinkhorn(cloud(9), 0.5, reach=0.8, tolerance=1e-10),
        KernelDistance(cloud(9)),
        KernelDistance(cloud(9), 2, "laplacian"),
    ],
)
def test_an_energys_velocity_is_its_gradient(energy):
    a, step = cloud(6), torch.zeros(6, 2, dtype=torch.float64)
    step[2, 1] = 1e-5
    rise = energy(a.with_points(a.points + step)) - energy(a.with_points(a.points - step))
    expected = -rise.item() / 2e-5 / a.weights[2].item()
    assert energy.velocity(a)[2, 1].item() == pytest.approx(expected, 1e-4)
    assert energy.velocity(a, a.points[2:3])[0, 1].item() == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize(("reach", "dragged"), [(None, 4), (1.5, 0)])
def test_an_outlier_drags_points_only_without_a_reach(reach, dragged):
    target, start = cloud(20).points.clone(), Measure(cloud(40).points[:20])
    target[:4, 0] += 30
    end = rollout(Descent(Sinkhorn(Measure(target), 0.2, reach=reach), 0.4), start, 8)
    assert (end.points[:, 0] > 15).sum() == dragged


def test_bad_input_is_named():
    a, large = cloud(5), Measure(torch.zeros(5001, 2))
    for call, cause in (
        (lambda: sinkhorn(a, a, reach=0), "reach must be positive"),
        (lambda: sinkhorn(a, a, reach=math.nan), "reach must be positive"),
        (lambda: sinkhorn(a, a, reach=1e-9), "in the data's units"),
        (lambda: sinkhorn(large, a, reach=1), "random subsample"),
        (lambda: kernel_distance(a, large, 1), "random subsample"),
        (lambda: kernel_distance(a, a, -1), "width must be positive"),
        (lambda: kernel_distance(a, cloud(5, 3), 1), "differ in dimension"),
        (lambda: KernelDistance(a, 1, "cosine"), "cosine"),
    ):
        with pytest.raises(InputError, match=cause):
            call()
