import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import sdnlab
from sdnlab import Measure, nn
from sdnlab.theory import blocks, robustness, universality


def in_square(n=25):
    return Measure(torch.rand(n, 2) - 0.5, torch.rand(n) + 0.1)


@pytest.mark.parametrize("kind", ["all-pairs", "local", "push-forward", "integration"])
def test_the_terms_shown_average_to_the_blocks_output(kind):
    output, terms, shares = blocks.inside(kind, in_square(), 7, 0.3)
    assert_close(shares @ terms, output.points[min(7, output.size - 1)])


def test_the_last_features_shown_are_those_that_the_classifier_uses():
    model, cloud = sdnlab.load("digits"), in_square()
    seen = []
    model.trunk.integrate.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model.predict(cloud)
    assert_close(blocks.features(model, cloud)[-1], seen[0].points)


@pytest.mark.parametrize("name", robustness.NETWORKS)
def test_every_trial_is_under_the_bound_and_the_steepest_beat_jitter(name):
    net = robustness.network(name, seed=1)
    ratios = {kind: [] for kind in robustness.KINDS}
    for trial in robustness.trials(net, in_square(), 4, seed=0):
        ratios[trial.kind].append(trial.after / trial.before)
    assert max(map(max, ratios.values())) <= nn.lipschitz_bound(net)
    assert max(ratios["steepest"]) > max(ratios["jitter"])


@given(nodes=st.integers(2, 12), n=st.integers(1, 20))
def test_lemma_1(nodes, n):
    cloud = in_square(n)
    grid = universality.discretise(cloud, nodes)
    assert_close(grid.mean(), cloud.mean())  # hat functions reproduce linear ones
    apart = sdnlab.wasserstein(cloud, grid, 1)
    assert apart <= universality.lemma_bound(nodes)
    assert abs(universality.functional(grid) - universality.functional(cloud)) <= 2 * apart + 1e-6


def test_a_point_in_a_cells_middle_goes_to_its_four_corners():
    grid = universality.discretise(Measure([[0.25, -0.25]]), 3)
    assert grid.weights.tolist() == [0, 0, 0, 0.25, 0.25, 0, 0.25, 0.25, 0]
    assert universality.functional(grid).item() == pytest.approx(math.sqrt(2) / 4)


def test_noise_rebuilds_the_measure():
    grid = universality.discretise(in_square(), 4)
    assert sdnlab.wasserstein(universality.rebuild(grid, 4000, 0), grid, 1) < 0.02


def test_the_monomials_are_integrals_over_the_tensorized_measure():
    cloud = in_square().to(torch.float64)

    def products(pairs):
        a, b = (universality.bumps(half) for half in pairs.chunk(2, -1))
        i, j = torch.triu_indices(a.shape[-1], a.shape[-1])
        return a[..., i] * b[..., j]

    assert_close(universality.monomials(cloud, 2), nn.Integrate(products)(nn.Tensorize()(cloud)))


def test_a_higher_order_fits_better():
    first, second, third = (universality.fitted(order)[1] for order in universality.ORDERS)
    assert first > 3 * second > 3 * third
