"""The one Sinkhorn solver, against POT and closed forms, on each of its paths."""

import math
import warnings
from functools import partial

import geomloss
import numpy as np
import ot
import pytest
import torch
from scipy.spatial.distance import cdist
from torch.testing import assert_close

from sdnlab import InputError, InputWarning, Measure, dynamics, kernels, sinkhorn, wasserstein
from sdnlab.kernels import backend, gibbs, tiles
from sdnlab.transport import coupling, sinkhorn_loss

pytestmark = pytest.mark.filterwarnings("error::sdnlab.InputWarning")


def cloud(n, d=2):
    return Measure(torch.randn(n, d), torch.rand(n) + 0.1)


def clumps(n, far):
    return Measure(0.2 * torch.randn(n, 2) + 5 * (torch.arange(n) < far)[:, None])


def with_gradients(function, a, b):
    """The value, and its gradients in both clouds' points and weights."""
    leaves = [t.detach().requires_grad_() for c in (a, b) for t in (c.points, c.weights)]
    value = function(*map(Measure, leaves[::2], leaves[1::2]))
    return value.detach(), *torch.autograd.grad(value.sum(), leaves)


def by_pot(a, b, blur):
    """As `with_gradients`, from POT's plans and potentials."""
    reg = 2 * blur**2

    def solved(x, v, y, w):
        options = {"stopThr": 1e-9, "numItermax": 3000, "log": True, "warn": False}
        plan, log = ot.sinkhorn(v, w, cdist(x, y, "sqeuclidean"), reg, **options)
        return plan, reg * np.log(log["u"] / v), reg * np.log(log["v"] / w)

    x, v, y, w = (t.double().numpy() for c in (a, b) for t in (c.points, c.weights))
    v, w = v / v.sum(), w / w.sum()
    (plan, f, g), (own_x, *p), (own_y, *q) = (
        solved(*one, *other) for one, other in [((x, v), (y, w)), [(x, v)] * 2, [(y, w)] * 2]
    )
    f, g = f - sum(p) / 2, g - sum(q) / 2
    slope_x, slope_y = 2 * (own_x @ x - plan @ y), 2 * (own_y @ y - plan.T @ x)
    return map(torch.as_tensor, (v @ f + w @ g, slope_x, f - v @ f, slope_y, g - w @ g))


def assert_near(found, expected, share):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.cpu() - theirs).norm() <= share * theirs.norm()


def solved(a, b, *blur, **options):
    return sinkhorn(a, b, *blur, solution=True, **options)


@pytest.mark.parametrize(
    ("n", "m", "d", "blur"), [(30, 45, 1, 0.3), (70, 150, 2, 0.3), (9, 7, 20, 1)]
)
def test_the_value_and_every_gradient_are_pots(path, n, m, d, blur):
    a, b = cloud(n, d), cloud(m, d)
    found = with_gradients(partial(sinkhorn, blur=blur, tolerance=1e-4), a, b)
    assert_near(found, by_pot(a, b, blur), 3e-3)


@pytest.mark.parametrize("blur", [0.2, 1, 4])
def test_two_gaussians_meet_the_closed_form(path, blur):
    """Janati et al. (2020), on a grid whose weights span ten orders of magnitude."""

    def cost(s, t):
        root = math.sqrt(4 * s**2 * t**2 + blur**4)
        return s**2 + t**2 - root + blur**2 * (1 + math.log((root + blur**2) / (2 * blur**2)))

    z = torch.linspace(-7, 7, 281)
    a, b = (Measure(x[:, None], (-z.square() / 2).exp()) for x in (0.5 * z, 1.5 * z + 0.3))
    expected = 0.3**2 + cost(0.5, 1.5) - (cost(0.5, 0.5) + cost(1.5, 1.5)) / 2
    assert sinkhorn(a, b, blur).item() == pytest.approx(expected, rel=1e-3)


def test_a_shifted_copy_costs_the_shifts_square(path):
    a, shift = cloud(80), torch.tensor([3.0, -4])
    value, slope, *_ = with_gradients(sinkhorn, a.with_points(a.points + shift), a)
    assert value.item() == pytest.approx(25)
    assert_near([slope], [2 * a.weights[:, None] * shift], 1e-3)


def test_the_defaults_are_within_one_percent_of_the_limit(path):
    a, b = map(Measure, torch.randn(2, 2, 100, 2))
    limit = sinkhorn(a.to(torch.float64), b, tolerance=1e-5)
    assert_close(sinkhorn(a, b).double(), limit, atol=0, rtol=1e-3)


def test_the_report_is_the_true_error_of_the_potential(path):
    a, b, blur, spent = cloud(60), cloud(140), 0.1, 0
    x, y = ((c.points - c.mean()).double() for c in (a, b))
    for tolerance in (1e-2, 1e-3, 1e-4, 1e-7):
        found = solved(a, b, blur, tolerance=tolerance)[1]
        exponents = (found.potential - torch.cdist(x, y) ** 2 / 2) / blur**2 + b.weights.log()
        error = (a.weights.double() @ exponents.softmax(1) - b.weights).abs().sum().item()
        assert found.converged and found.error <= tolerance and found.iterations > spent
        assert error == pytest.approx(found.error, abs=3e-5)
        spent = found.iterations


def test_a_tolerance_out_of_reach_is_reported_once():
    a, b = cloud(8), cloud(200)
    value, found = solved(a, b, 0.5, tolerance=1e-30)
    assert not found.converged
    assert value.item() == pytest.approx(next(by_pot(a, b, 0.5)).item(), rel=1e-4)
    with pytest.warns(InputWarning, match="not converged") as said:
        sinkhorn(a, b, 0.5, tolerance=1e-30)
    assert len(said) == 1


def test_an_earlier_solution_saves_sweeps_and_a_wrong_one_does_no_harm(path):
    a, b = cloud(100), cloud(90)
    first = solved(a, b)[1]
    assert solved(a, b, start=first)[1].iterations <= 2
    moved = a.with_points(a.points + 7 + 0.002 * torch.randn(100, 2))
    (expected, cold), (value, warm) = solved(moved, b), solved(moved, b, start=first)
    assert warm.converged and warm.iterations < cold.iterations / 2
    assert_close(value, expected)

    wrong = solved(Measure(9 * torch.randn(5, 2)), cloud(90), 1)[1]
    both = Measure.stack([a, a])
    assert_close(sinkhorn(both, b, start=wrong), sinkhorn(both, b), atol=0, rtol=1e-3)


@pytest.mark.parametrize("n", [40, 200])
def test_a_slower_annealing_takes_more_iterations_to_the_same_value(n):
    a, b = cloud(n), cloud(n + 5)
    quick, slow = (sinkhorn(a, b, scaling=scaling, solution=True) for scaling in (0.5, 0.95))
    for value, _ in quick, slow:
        assert_close(value, sinkhorn(a, b), atol=0, rtol=1e-3)
    assert slow[1].iterations > quick[1].iterations


def test_geomloss_agrees_where_it_converges():
    a, b = cloud(30), cloud(40)
    loss = geomloss.SamplesLoss(blur=0.5, scaling=0.99)
    expected = 2 * loss(a.weights, a.points, b.weights, b.points)
    assert_close(sinkhorn(a, b, 0.5), expected, atol=0, rtol=0.01)


def stray(place, weight=1.0):
    points, weights = torch.randn(60, 2), torch.ones(60)
    points[0], weights[0] = place, weight
    return Measure(points, weights)


HARD = {
    "zero weights": lambda: [Measure(torch.randn(90, 2), torch.rand(90) < 0.2) for _ in "ab"],
    "uneven weights": lambda: [
        Measure(torch.randn(60, 2), torch.randn(60).mul(5).exp()) for _ in "ab"
    ],
    "duplicates": lambda: [Measure(torch.randint(k, (150, 2)).float()) for k in (3, 4)],
    "one point": lambda: [cloud(1), cloud(50)],
    "one point, many times": lambda: [cloud(50), Measure(torch.ones(20, 2))],
    "a stray": lambda: [stray(1e4), cloud(50)],
    "a shared stray": lambda: [stray(1e4), stray(1e4)],
    "a light stray": lambda: [stray(3e3, 1e-5), cloud(50)],
    "a light stray in the second": lambda: [cloud(50), stray(3e3, 1e-5)],
    "a little mass across a gap": lambda: [clumps(100, 50), clumps(100, 48)],
    "wide": lambda: [Measure(1000 * torch.randn(n, 2)) for n in (40, 50)],
    "784 dimensions": lambda: [cloud(30, 784), cloud(40, 784)],
}


@pytest.mark.parametrize("name", HARD)
def test_hard_clouds_at_a_fine_blur_give_the_exact_distance(path, name):
    a, b = HARD[name]()
    value, *slopes = with_gradients(partial(sinkhorn, blur=0.03), a, b)
    assert value.item() == pytest.approx(wasserstein(a, b).item() ** 2, rel=0.01)
    assert all(slope.isfinite().all() for slope in slopes)


@pytest.mark.parametrize(
    ("unit", "dtype"), [(1e-15, "f4"), (1e15, "f4"), (1e-100, "f8"), (1e100, "f8")]
)
def test_units_change_nothing(path, unit, dtype):
    x, y = torch.randn(2, 40, 2).numpy().astype(dtype)
    value = sinkhorn(Measure(unit * x), Measure(unit * y), 0.1 * unit)
    assert value.numpy().dtype == dtype
    expected = sinkhorn(Measure(x), Measure(y), 0.1).item()
    assert value.item() / unit**2 == pytest.approx(expected, rel=1e-3)


def exactly(a, b):
    """W2² and its gradients in both clouds' points, from POT's exact plan."""
    x, v, y, w = (t.double().numpy() for c in (a, b) for t in (c.points, c.weights))
    costs = cdist(x, y, "sqeuclidean")
    plan = ot.emd(v / v.sum(), w / w.sum(), costs / costs.max())
    moves = 2 * plan[..., None] * (x[:, None] - y)
    return [torch.as_tensor(t) for t in ((plan * costs).sum(), moves.sum(1), -moves.sum(0))]


def assert_exact(a, b, function=sinkhorn):
    value, in_a, _, in_b, _ = with_gradients(function, a, b)
    expected = exactly(a, b)
    assert_near([value], expected[:1], 0.01)
    assert_near([in_a, in_b], expected[1:], 0.15)


def clusters(sizes, gap, d=2):
    """In a row, so that the two outer ones of three can err alike and leave the mean right."""
    places = gap * torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    return Measure(torch.randn(sum(sizes), d) + places[:, None] * torch.eye(d)[0])


def reweighted(count, size, gap, change):
    centres = gap * torch.randn(count, 3).repeat_interleave(size, 0)
    masses = (1 + change * torch.randn(2, count)).repeat_interleave(size, 1)
    return [Measure(centres + torch.randn_like(centres), weights) for weights in masses]


def stretched():
    return Measure(torch.randn(200, 2)), Measure(torch.randn(200, 2) * torch.tensor([2, 0.5]))


def jittered():
    a = cloud(100)
    return a, a.with_points(a.points + 1e-3 * torch.randn(100, 2))


SCALES = {
    "stretched": stretched,
    "an outlier": lambda: [stray(1e4), cloud(50)],
    "a shared outlier": lambda: [stray(1e4), stray(1e4)],
    "far clusters": lambda: [clusters([80, 40], 1e4) for _ in "ab"],
    "a narrow cloud": lambda: [Measure(1e-3 * torch.randn(90, 2)), cloud(100)],
    "nearly a copy": jittered,
    "a line": lambda: [cloud(200, 1), cloud(150, 1)],
    "200 dimensions": lambda: [cloud(60, 200), cloud(70, 200)],
}


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("name", SCALES)
def test_the_default_blur_gives_the_exact_distance_and_gradient_in_any_units(name, unit):
    assert_exact(*(c.with_points(unit * (c.points + 3)) for c in SCALES[name]()))


def test_each_pair_of_a_batch_gets_a_blur_on_its_own_scale(path):
    (a, b), units = stretched(), torch.tensor([1e-6, 1, 1e6])
    batches = (Measure(units[:, None, None] * (c.points - 5)) for c in (a, b))
    values, found = solved(*batches)
    assert_close(values / units**2, exactly(a, b)[0].float().expand(3), atol=0, rtol=3e-3)
    assert_close(found.blur / units, solved(a, b)[1].blur.expand(3), atol=0, rtol=1e-3)


def test_the_default_blur_is_a_function_of_the_measures():
    a, b = cloud(50), cloud(60)
    points = torch.cat([a.points.flip(0), a.points, torch.full((3, 2), 1e9)])
    split = Measure(points, torch.cat([a.weights.flip(0), a.weights, torch.zeros(3)]))
    assert_close(solved(b, split)[1].blur, solved(a, b)[1].blur, atol=0, rtol=1e-4)


@pytest.mark.parametrize("name", ["duplicates", "one point", "one point, many times"])
def test_the_default_blur_takes_coincident_points(name):
    a, b = (c.with_points(1e-4 * c.points) for c in HARD[name]())
    assert_near([sinkhorn(a, b)], exactly(a, b)[:1], 0.015)
    assert all(sinkhorn(c, c) < 1e-14 for c in (a, b))


GAPS = {
    "two": lambda: [clusters([81, 40], 1e3), clusters([79, 39], 1e3)],
    "two, in 20 dimensions": lambda: [clusters([81, 40], 1e3, 20), clusters([79, 39], 1e3, 20)],
    "a millionth of the mass": lambda: [clusters([501, 500], 1e3), clusters([500, 499], 1e3)],
    "three": lambda: [clusters([40, 41, 40], 1e3), clusters([39, 40, 39], 1e3)],
    "thirty": lambda: reweighted(30, 6, 1e3, 1e-4),
}


@pytest.mark.parametrize("blur", [None, 0.02])
@pytest.mark.parametrize("name", GAPS)
def test_a_little_mass_crosses_between_far_clusters(name, blur):
    assert_exact(*GAPS[name](), partial(sinkhorn, blur=blur))


@pytest.mark.parametrize("blur", [None, 0.02])
def test_across_millions_of_blurs_the_gradient_is_right_or_is_said_to_be_in_doubt(blur):
    """There float64 rounds the potential at about the tolerance, and so by the processor."""
    a, b = clusters([81, 40], 1e5), clusters([79, 39], 1e5)
    value, solution = sinkhorn(a, b, blur, solution=True)
    assert_near([value], exactly(a, b)[:1], 0.01)
    if solution.converged:
        assert_exact(a, b, lambda a, b: sinkhorn(a, b, blur, solution=True)[0])


def test_a_flow_carries_a_little_mass_between_far_clusters():
    a, b = GAPS["two"]()
    velocity = dynamics.Sinkhorn(b, 0.05).velocity(a)
    assert_near([-a.weights[:, None] * velocity], exactly(a, b)[1:2], 0.15)


def test_a_plan_within_the_tolerance_has_not_converged_while_its_gradient_is_off(monkeypatch):
    monkeypatch.setattr(coupling, "balanced", lambda x, a, y, b, g, *_: (g, False))
    monkeypatch.setattr(coupling, "_STRICTER", 1)
    a, b = GAPS["two"]()
    x = a.points.requires_grad_()
    value, found = solved(a, b)
    (gradient,), expected = torch.autograd.grad(value, x), exactly(Measure(x.detach()), b)[1]
    assert (gradient - expected).norm() > 0.3 * expected.norm()
    assert found.error <= 1e-3 and not found.converged


@pytest.mark.parametrize("blur", [30, 1000])
def test_a_very_wide_blur_leaves_the_means_and_covariances(path, blur):
    a, b = cloud(50), cloud(60)
    p, q = (torch.cov(c.points.T, correction=0, aweights=c.weights) for c in (a, b))
    expected = (a.mean() - b.mean()).square().sum() + (p - q).square().sum() / (2 * blur**2)
    assert_close(sinkhorn(a, b, blur), expected, atol=0, rtol=1e-3)


def test_each_pair_of_a_padded_batch_is_solved_as_if_alone(path):
    pairs = [(cloud(50), cloud(7)), (cloud(1), cloud(140)), (clumps(30, 9), clumps(30, 10))]
    batches = (Measure.stack(side) for side in zip(*pairs, strict=True))
    values, slopes, *_ = with_gradients(sinkhorn, *batches)
    for (a, b), value, slope in zip(pairs, values, slopes, strict=True):
        assert_near([value, slope[: a.size]], with_gradients(sinkhorn, a, b)[:2], 0.01)
        assert not slope[a.size :].any()


@pytest.mark.parametrize("room", [16, 1024])
def test_a_kernel_too_large_to_keep_changes_nothing(path, monkeypatch, room):
    a, b = cloud(70), cloud(150)
    for module, name, value in [
        (backend, "CHUNK", 4000),
        (gibbs, "_PAIRS", 4000),
        (tiles, "_PART", 4000),
        (tiles, "_ROOM", room),
    ]:
        monkeypatch.setattr(module, name, value)
    found = with_gradients(partial(sinkhorn, blur=0.3, tolerance=1e-4), a, b)
    assert_near(found, by_pot(a, b, 0.3), 3e-3)


def test_the_loops_room_grows_with_the_points_and_not_the_pairs():
    def held(n):
        x, w = torch.randn(1, n, 2), torch.full((1, n), 1 / n)
        return sum(getattr(part, "nbytes", 0) for part in vars(tiles.Tiles(x, w, x, w)).values())

    assert held(40_000) < 5 * held(10_000) < 10_000**2 * 4


def test_threads_change_no_bit():
    a, b = map(Measure, torch.randn(2, 4, 200, 2))
    with kernels.use("compiled"):
        expected = sinkhorn(a, b)
        torch.set_num_threads(2)
        try:
            assert torch.equal(sinkhorn(a, b), expected)
        finally:
            torch.set_num_threads(1)


def test_autocast_changes_nothing():
    a, b = cloud(30), cloud(40)
    with torch.autocast("cpu"):
        found = sinkhorn(a, b)
    assert_close(found, sinkhorn(a, b), atol=0, rtol=1e-3)


@pytest.mark.parametrize(("blur", "radius"), [(0.1, 1), (0.05, 1), (0.1, 6)])
def test_the_training_loss_is_near_the_divergence(path, blur, radius):
    x, y = 0.7 * radius * torch.randn(2, 4, 64, 2)
    a, b = Measure(x * torch.tensor([1.3, 0.6])), Measure(y)
    found = with_gradients(partial(sinkhorn_loss, blur=blur, radius=radius), a, b)
    expected = with_gradients(partial(sinkhorn, blur=blur), a, b)
    assert_close(found[0], expected[0], atol=0, rtol=0.01)
    assert_near(found[1:2], expected[1:2], 0.1)


def test_misuse_names_its_cause():
    a, b = cloud(5), cloud(6)
    for options in ({"tolerance": 0}, {"tolerance": math.nan}, {"scaling": 1}, {"blur": math.inf}):
        with pytest.raises(InputError, match=next(iter(options))):
            sinkhorn(a, b, **options)
    with pytest.raises(InputError, match="1 × 5 atoms, not 1 × 6"):
        sinkhorn(a, b, start=solved(b, a)[1])
    with pytest.raises(TypeError, match="earlier solution"):
        sinkhorn(a, b, start=solved(a, b))
    with warnings.catch_warnings(action="ignore"), pytest.raises(InputError, match="data's units"):
        sinkhorn(a, b, 1e-20)
