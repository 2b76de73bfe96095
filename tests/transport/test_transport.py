import numpy as np
import ot
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance
from torch.testing import assert_close

from sdnlab import InputError, Measure, sinkhorn, wasserstein

BOTH = pytest.mark.parametrize("distance", [wasserstein, sinkhorn])


def cloud(*shape):
    return Measure(torch.randn(*shape).double(), torch.rand(*shape[:-1]).double() + 0.1)


@pytest.mark.parametrize("p", [1, 2, 3.5, 400])
def test_two_points(p):
    assert wasserstein(Measure([[0, 0]]), Measure([[3, 4]]), p).item() == pytest.approx(5)


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_equal_weights_give_scipys_assignment_in_any_units(p, unit):
    x, y = torch.randn(2, 40, 3).double().numpy()
    cost = cdist(x, y) ** p
    expected = cost[linear_sum_assignment(cost)].mean() ** (1 / p)
    assert wasserstein(Measure(unit * x), Measure(unit * y), p).item() / unit == pytest.approx(
        expected
    )


def test_a_line_is_solved_at_any_size():
    a, b = cloud(30_000, 1), cloud(20_000, 1)
    expected = wasserstein_distance(a.points[:, 0], b.points[:, 0], a.weights, b.weights)
    assert wasserstein(a, b, 1).item() == pytest.approx(expected)


def test_a_positive_definite_map_meets_the_bures_formula():
    x = torch.randn(200, 2).double()
    x -= x.mean(0)
    matrix = torch.tensor([[2, 0.5], [0.5, 1]]).double()
    covariance = x.T @ x / 200
    mean, mapped = np.zeros(2), (matrix @ covariance @ matrix).numpy()
    bures = ot.gaussian.bures_wasserstein_distance(mean, mean, covariance.numpy(), mapped)
    assert wasserstein(Measure(x), Measure(x @ matrix)).item() == pytest.approx(float(bures))


@pytest.mark.parametrize("dimension", [1, 2])
def test_the_plan_has_the_marginals_and_the_cost(dimension):
    a, b = Measure(torch.randn(5, dimension).double(), [1, 0, 2, 3, 0]), cloud(8, dimension)
    distance, plan = wasserstein(a, b, plan=True)
    assert_close((plan.sum(1), plan.sum(0)), (a.weights, b.weights))
    assert_close((plan * torch.cdist(a.points, b.points) ** 2).sum(), distance**2)


def test_the_exact_distance_has_its_gradients():
    inputs = [
        t.clone().requires_grad_()
        for c in (cloud(4, 2), cloud(5, 2))
        for t in (c.points, c.weights)
    ]
    assert torch.autograd.gradcheck(
        lambda x, v, y, w: wasserstein(Measure(x, v), Measure(y, w)), inputs
    )


def test_a_large_problem_is_refused_with_the_alternative():
    with pytest.raises(InputError, match="sinkhorn"):
        wasserstein(cloud(20_000, 2), cloud(20_000, 2))


def test_sinkhorn_is_in_units_of_squared_w2_and_within_three_percent():
    a, b = cloud(100, 2), cloud(120, 2)
    assert sinkhorn(a, b, blur=0.02).item() == pytest.approx(
        wasserstein(a, b).item() ** 2, rel=0.03
    )
    assert sinkhorn(Measure([[0], [1]]), Measure([[10], [11]]), blur=0.07).item() == pytest.approx(
        100
    )


def test_blur_is_a_length():
    a, b, blur = cloud(20, 2), cloud(25, 2), 0.7

    def entropic(a, b):
        v, w, cost = a.weights.numpy(), b.weights.numpy(), cdist(a.points, b.points) ** 2
        plan = ot.sinkhorn(v, w, cost, 2 * blur**2, stopThr=1e-12, numItermax=10_000)
        return (plan * (cost + 2 * blur**2 * np.log(plan / np.outer(v, w)))).sum()

    expected = entropic(a, b) - (entropic(a, a) + entropic(b, b)) / 2
    assert sinkhorn(a, b, blur).item() == pytest.approx(expected, rel=1e-3)


def test_sinkhorn_gradients_match_finite_differences():
    inputs = [
        t.clone().requires_grad_()
        for c in (cloud(3, 2), cloud(4, 2))
        for t in (c.points, c.weights)
    ]
    assert torch.autograd.gradcheck(
        lambda x, v, y, w: sinkhorn(Measure(x, v), Measure(y, w), blur=1.5, scaling=0.9),
        inputs,
        atol=1e-3,
        rtol=1e-2,
    )


def test_float32_far_from_the_origin_keeps_its_gradient():
    x, y = (torch.randn(2, 60, 2) * 1024).round() / 1024  # so that adding 1,000 is exact
    slopes = []
    for offset in (0, 1000):
        moved = (x + offset).requires_grad_()
        slopes.append(torch.autograd.grad(sinkhorn(Measure(moved), Measure(y + offset)), moved)[0])
    assert (slopes[1] - slopes[0]).norm() < 0.01 * slopes[0].norm()


def test_sinkhorn_passes_the_size_at_which_geomloss_wants_keops():
    a, b = Measure(torch.randn(5100, 1)), Measure(2 * torch.randn(5100, 1))
    assert sinkhorn(a, b, blur=30).item() < wasserstein(a, b).item() ** 2


@BOTH
def test_grad_mode_is_left_alone(distance):
    x = torch.randn(5, 2, requires_grad=True)
    with torch.no_grad():
        assert not distance(Measure(x), cloud(5, 2)).requires_grad
        assert not torch.is_grad_enabled()


@BOTH
def test_second_derivatives_are_refused_not_wrong(distance):
    x = torch.randn(5, 2, requires_grad=True)
    with pytest.raises(RuntimeError, match="second derivatives"):
        torch.autograd.grad(distance(Measure(x), cloud(5, 2)), x, create_graph=True)


@BOTH
@pytest.mark.parametrize("points", [torch.ones(4, 2), torch.arange(14.0).view(7, 2).sin()])
def test_equal_clouds_give_zero_and_a_finite_gradient(distance, points):
    x = points.clone().requires_grad_()
    value = distance(Measure(x), Measure(points.flip(0)))
    assert 0 <= value < 1e-6
    assert torch.autograd.grad(value, x)[0].abs().max() < 1e-3


@BOTH
def test_batches_padding_and_strides_change_nothing(distance):
    a, b = cloud(10, 2), cloud(12, 2)
    points = torch.cat([a.points, torch.full((3, 2), 1e9)])
    weights = torch.cat([7 * a.weights, torch.zeros(3)])
    strided = torch.stack([points, 30 * points], 1).transpose(0, 1)
    assert_close(distance(Measure(strided, weights), b)[0], distance(a, b), atol=0, rtol=1e-3)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: wasserstein(cloud(2, 2), cloud(2, 3)), "dimension: 2 and 3"),
        (lambda: sinkhorn(cloud(2, 4, 2), cloud(3, 4, 2)), "length: 2 and 3"),
        (lambda: wasserstein(cloud(2, 2), cloud(2, 2), p=0.5), "at least 1"),
        (lambda: sinkhorn(cloud(2, 2), cloud(2, 2), blur=0), "blur"),
    ],
)
def test_misuse_names_its_cause(action, cause):
    with pytest.raises(InputError, match=cause):
        action()


@pytest.mark.parametrize(("p", "apart"), [(50, 0), (2, 1e7)])
def test_costs_of_very_different_sizes_stay_exact(p, apart):
    x, y = torch.randn(2, 100, 2).double().numpy()
    x[:50], y[:50] = x[:50] + apart, y[:50] + apart
    cost = cdist(x, y) ** p
    expected = cost[linear_sum_assignment(cost)].mean() ** (1 / p)
    assert wasserstein(Measure(x), Measure(y), p).item() == pytest.approx(expected)


@BOTH
def test_overflow_is_reported(distance):
    with pytest.raises(InputError, match="too large"):
        distance(Measure([[0, 0], [1e200, 0]]), Measure([[0, 1]]))
