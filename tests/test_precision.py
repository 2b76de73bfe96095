"""Means, blocks and distances in float32, against formulas in float64 on the same numbers."""

import copy
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import sdnlab
from sdnlab import InputError, InputWarning, Measure, dynamics, kernels, nn

EPS = np.finfo(np.float32).eps
PATHS = pytest.mark.parametrize("which", ["torch", "compiled"])


@st.composite
def clouds(draw, sizes, weighted=True):
    """A cloud in float32 and its scale. Its offset and its strays are in that scale."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n, scale = draw(st.sampled_from(sizes)), draw(st.sampled_from([1, 1e-6, 1e-2, 1e3, 1e9]))
    x = rng.normal(size=(n, 3)) + draw(st.sampled_from([0, 100, -1e4]))
    if n > 20:
        x[rng.integers(n, size=2)] += draw(st.sampled_from([0, 1e3, -1e5, 1e8])) * rng.random(
            (2, 3)
        )
    w = rng.random(n) + 0.01 if weighted and draw(st.booleans()) else None
    return Measure(np.float32(scale * x), w), scale


def exact(cloud):
    x, w = (t.double().numpy() for t in (cloud.points, cloud.weights))
    return x, w / w.sum()


def close(found, expected, room):
    assert np.all(abs(found.detach().double().numpy() - expected) <= room)


@given(clouds([1, 3, 200, 5000, 400_000]))
@settings(max_examples=40)
def test_means_and_normalisation(case):
    cloud, _ = case
    x, w = exact(cloud)
    mean = w @ x
    for found in (cloud.mean(), nn.Integrate(lambda x: x)(cloud), Measure.stack([cloud]).mean()):
        close(found, mean, EPS * (abs(mean) + 4 * w @ abs(x - mean)))
    standard = (x - mean) / np.sqrt(w @ (x - mean) ** 2 + 1e-5)
    close(nn.Normalize(3)(cloud).points, standard, 1e-5 * (1 + abs(standard)))


def test_ten_million_points_have_their_mean():
    assert Measure(torch.randn(10**7, 1) + 100).mean().item() == pytest.approx(100, abs=2e-3)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_squares_neither_overflow_nor_vanish(scale):
    a, b = (Measure(scale * torch.tensor(x)) for x in ([[0.0, 0], [6, 8]], [[3.0, 4]]))
    assert sdnlab.wasserstein(a, b).item() / scale == pytest.approx(5)
    if scale > 1:
        close(nn.Normalize(2)(a).points, [[-1, -1], [1, 1]], 1e-6)


@PATHS
@given(clouds([2, 50, 1500, 100_000]), st.booleans(), st.booleans())
@settings(max_examples=50)
def test_interactions(which, case, relative, local):
    cloud, scale = case
    torch.manual_seed(0)
    local = local and cloud.size < 2000
    block = nn.Interaction(3, 4, relative=relative)
    block = nn.LocalInteraction(3, 4, 2 * scale, relative=relative) if local else block
    block.linear.bias.data *= scale
    with kernels.use(which), torch.no_grad():
        found = block(cloud).points

    x, w = exact(cloud)
    centre = np.median(x, 0)
    rows = np.flatnonzero(abs(x - centre).max(1) < 10 * scale)[:8]
    x = x - relative * centre
    twin = copy.deepcopy(block).double().requires_grad_(False)
    a1, a2, bias = (t.numpy() for t in (*twin.halves(), twin.linear.bias))
    for i in rows:
        share = w * np.maximum(1 - ((x - x[i]) ** 2).sum(1) / (2 * scale) ** 2, 0) if local else w
        terms = np.maximum(a1 @ x[i] + x @ a2.T + bias, 0)
        size = scale + abs(x[i]).max() + (share * abs(x).max(1)) @ (terms > 0) / share.sum()
        close(found[i], share @ terms / share.sum(), 2e-5 * size)


@PATHS
def test_a_classifiers_integral_over_many_atoms(which):
    with kernels.use(which):
        found = kernels.relu_moment(torch.full((1, 10**6, 3), 3.0), torch.full((1, 10**6), 1e-6), 2)
    close(found, 9, 1e-5)


@PATHS
@given(clouds([50, 600]))
@settings(max_examples=20)
def test_pair_sums_of_energies_and_flocks(which, case):
    cloud, scale = case
    plane = cloud.with_points(cloud.points[:, :2].contiguous())
    speeds = torch.randn(cloud.size, 2, generator=torch.Generator().manual_seed(0))
    with kernels.use(which):
        force = dynamics.Gaussian(scale).velocity(plane)
        step = dynamics.CuckerSmale(reach=scale, dt=1, coupling=1)
        pulled = step(plane.with_points(torch.cat([plane.points, speeds], 1))).points[:, 2:]
    (x, w), v = exact(plane), speeds.double().numpy()
    gaps = (x[None] - x[:, None]) / scale
    squares, bulk = (gaps**2).sum(2), abs(x - np.median(x, 0)).max(1) < 10 * scale
    expected = 2 * np.einsum("ij,j,ijk->ik", np.exp(-squares / 2), w, gaps)
    close(scale * force[bulk], expected[bulk], 1e-5)
    psi = (1 + squares) ** -0.6
    close(pulled, v + np.einsum("ij,j,ijk->ik", psi, w, v[None] - v[:, None]), 1e-5)


@given(clouds([1, 5, 60], weighted=False), st.sampled_from([1, 2]))
@settings(max_examples=25)
def test_distances(case, p):
    a, scale = case
    moves = np.random.default_rng(0).normal(0.5, 1, (a.size, 3))
    b = a.with_points(a.points + torch.tensor(scale * moves).float())
    cost = cdist(exact(a)[0], exact(b)[0]) ** p
    expected = cost[linear_sum_assignment(cost)].mean()
    assert sdnlab.wasserstein(a, b, p).item() == pytest.approx(expected ** (1 / p), rel=1e-5)
    if p == 2:
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always", InputWarning)
            found = sdnlab.sinkhorn(a, b, 0.05 * scale, scaling=0.97).item()
        hopeless = cost.max() > 1e13 * scale**2
        assert (hopeless and said) or found == pytest.approx(expected, rel=0.03)


def test_a_call_rounds_alike_before_and_after_a_large_one():
    script = """
import sys, torch, sdnlab
model, block = sdnlab.load("digits"), sdnlab.nn.Interaction(2, 64)
small = sdnlab.Measure(torch.rand(100, 2))
before = model.predict(small), block(small).points
block(sdnlab.Measure(torch.rand(4096, 2)))
assert "numba" in sys.modules
assert all(map(torch.equal, before, (model.predict(small), block(small).points)))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_masked_values_are_left_out():
    points = np.ma.masked_invalid([[0, 0], [2, 4], [7, np.nan]])
    assert Measure(points).mean().tolist() == [1, 2]
    assert Measure(np.ma.stack([points, points[::-1]])).mean().tolist() == [[1, 2]] * 2
    assert Measure([[0], [2], [9]], np.ma.masked_equal([1, 1, -99], -99)).mean().item() == 1
    assert Measure.from_grid(np.ma.masked_equal([1, 9, 1, 9], 9)).mean().item() == 1
    with pytest.raises(InputError, match="no mass"):
        Measure(np.ma.masked_all((2, 2)))


def test_what_overflows_is_an_error():
    cloud = Measure([[0, 0], [1e300, 1]])
    for call in (nn.Interaction(2, 4), dynamics.PowerLaw(4, 2), dynamics.PowerLaw(4, 2).velocity):
        with pytest.raises(InputError, match="too large"):
            call(cloud)


def test_a_sinkhorn_flow_says_when_it_has_not_converged():
    """The few atoms that must cross from one clump to the other are slow to be found."""
    a, b = (
        Measure(0.2 * torch.randn(100, 2) + 5 * (torch.arange(100) < k)[:, None]) for k in (50, 48)
    )
    exact = sdnlab.wasserstein(a, b).item() ** 2
    with pytest.warns(InputWarning, match="not converged"):
        dynamics.Sinkhorn(b, 0.5, tolerance=1e-30)(Measure(a.points[:77]))
    with warnings.catch_warnings(action="error", category=InputWarning):
        assert dynamics.Sinkhorn(b)(a).item() == pytest.approx(exact, rel=0.01)


def test_a_blur_that_had_to_grow_is_reported():
    cloud = Measure(torch.cat([torch.randn(50, 2), torch.full((1, 2), 1e9)]))
    with pytest.warns(InputWarning, match="blur was raised"):
        dynamics.Sinkhorn(cloud)(cloud)
