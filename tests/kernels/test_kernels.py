"""The fast paths against the pair tensor, in value and gradient."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from torch.testing import assert_close

from sdnlab import InputError, Measure, kernels, nn
from sdnlab.kernels import backend, neighbours

PATHS = pytest.mark.parametrize("which", ["torch", "compiled"])


def naive(block, cloud):
    """The formula as printed."""
    x, w = cloud.points, cloud.weights
    xi, xj = torch.broadcast_tensors(x.unsqueeze(-2), x.unsqueeze(-3))
    terms = block.linear(xj - xi if block.relative else torch.cat([xi, xj], -1)).relu()
    share = w.unsqueeze(-2)
    if isinstance(block, nn.LocalInteraction):
        r2 = (xi - xj)[..., : block.space].square().sum(-1)
        share = share * (1 - r2 / block.radius**2).relu()
        share = share / share.sum(-1, keepdim=True).clamp_min(1e-9)
    return (share.unsqueeze(-1) * terms).sum(-2)


@st.composite
def problems(draw):
    """Small multiples of a quarter: ties are common, and float32 meets them exactly."""
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**20)))

    def quarters(*shape, low=-4):
        return torch.randint(low, 5, shape, generator=generator).double() / 4

    batch, n, d = (
        draw(st.integers(1, 3)),
        draw(st.sampled_from([1, 2, 9, 40])),
        draw(st.integers(1, 5)),
    )
    channels, relative = draw(st.sampled_from([1, 8, 35])), draw(st.booleans())
    if draw(st.booleans()):
        block = nn.Interaction(d, channels, relative=relative)
    else:
        space = draw(st.integers(1, d))
        block = nn.LocalInteraction(d, channels, 0.9, space, relative=relative)
    with torch.no_grad():
        block.linear.weight.copy_(quarters(*block.linear.weight.shape))
        # Centring rounds, so in the relative form a tie at the kink has no one right slope.
        block.linear.bias.copy_(quarters(channels) + relative / 32)
    w = quarters(batch, n, low=0)
    w[:, 0] += 0.25
    x = quarters(batch, n, d) + draw(st.sampled_from([0, 1000]))
    return block, x, w, quarters(batch, n, channels)


def with_gradients(function, block, x, w, direction):
    x, w = x.clone().requires_grad_(), w.clone().requires_grad_()
    y = function(block, Measure(x, w))
    counted = direction * (w > 0).unsqueeze(-1)  # a lone atom without mass divides by the floor
    return y, *torch.autograd.grad((y * counted).sum(), [x, w, *block.parameters()])


def fast(block, cloud):
    return block(cloud).points


@PATHS
@given(problems())
def test_float32_equals_the_naive_formula(which, problem):
    block, *rest = problem
    expected = with_gradients(naive, copy.deepcopy(block).double(), *rest)
    with kernels.use(which):
        found = with_gradients(fast, block, *rest)
    size = 1 if block.relative else max(1, rest[0].abs().max().item())
    for a, b, scale in zip(
        found, expected, (size, 20 * size, 20 * size, 20 * size, 20), strict=True
    ):
        assert_close(a.double(), b, atol=1e-5 * scale, rtol=1e-5)


@given(problems())
def test_float64_equals_the_naive_formula(problem):
    block, *rest = problem
    block.double()
    assert_close(with_gradients(fast, block, *rest), with_gradients(naive, block, *rest))


def blocks():
    return [nn.Interaction(3, 40), nn.LocalInteraction(3, 40, 1.0)]


def random_problem(n=150):
    return torch.randn(2, n, 3), torch.rand(2, n) + 0.1, torch.randn(2, n, 40)


@pytest.mark.parametrize("threads", [1, 3])
def test_pieces_and_threads_change_nothing(path, threads, monkeypatch):
    monkeypatch.setattr(backend, "CHUNK", 2000)
    monkeypatch.setattr(backend, "WORTH_COMPILING", 100)
    monkeypatch.setattr("sdnlab.kernels.sorted._BURST", 400)
    monkeypatch.setattr("sdnlab.kernels.listed._TERMS", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    for block in blocks():
        problem = random_problem()
        expected = with_gradients(naive, block, *problem)
        assert_close(with_gradients(fast, block, *problem), expected, atol=2e-4, rtol=1e-4)
        with torch.no_grad():
            assert_close(fast(block, Measure(*problem[:2])), expected[0], atol=1e-5, rtol=1e-5)


def test_second_derivatives_equal_the_naive_ones(path):
    def curvature(function, block, x, w, direction):
        x, w = x.requires_grad_(), w.requires_grad_()
        loss = (function(block, Measure(x, w)).square() * direction).sum()
        slopes = torch.autograd.grad(loss, [x, w], create_graph=True)
        return torch.autograd.grad(
            sum(s.square().sum() for s in slopes), [x, w, block.linear.weight]
        )

    for block in blocks():
        problem = random_problem(20)
        assert_close(
            curvature(fast, block, *problem),
            curvature(naive, block, *problem),
            atol=2e-2,
            rtol=2e-3,
        )


def test_gradgradcheck():
    x, w = (
        torch.randn(18, 2).double().requires_grad_(),
        (torch.rand(18).double() + 0.5).requires_grad_(),
    )
    for block in (nn.Interaction(2, 2).double(), nn.LocalInteraction(2, 2, 1.5).double()):
        assert torch.autograd.gradgradcheck(
            lambda *a, block=block: block(Measure(*a)).points, (x, w)
        )


def test_function_transforms_work_at_compiled_sizes():
    block, x = nn.Interaction(3, 64), torch.randn(2048, 3, requires_grad=True)

    def total(points):
        return block(Measure(points)).points.sum()

    assert_close(
        torch.func.grad(total)(x), torch.autograd.grad(total(x), x)[0], atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize("power", [1, 2, 3, 4, 5])
def test_moments(path, power):
    z, w, g = torch.randn(3, 50, 19, requires_grad=True), torch.rand(3, 50), torch.randn(3, 19)
    found, expected = (
        kernels.relu_moment(z, w, power),
        (w[..., None] * z.clamp_min(0) ** power).sum(1),
    )
    assert_close(found, expected, atol=1e-4, rtol=1e-5)
    assert_close(*(torch.autograd.grad(y, z, g) for y in (found, expected)))


@pytest.mark.parametrize(("dimension", "radius"), [(1, 0.004), (2, 0.1), (3, 0.3), (5, 0.9)])
def test_the_search_finds_scipys_pairs(path, dimension, radius):
    x = torch.randn(1500, dimension)
    x[:2], x[2] = 1e12, -3e9  # outliers beyond the grid
    near = kernels.find_neighbours(x[None], torch.ones(1, 1500), radius)
    found = {
        (i, j) for i, j in zip(near.atom.tolist(), near.neighbour.tolist(), strict=True) if i < j
    }
    tree = cKDTree(x.numpy())
    assert tree.query_pairs(radius * 0.999) <= found <= tree.query_pairs(radius * 1.001)
    assert len(found) > 1000


def test_too_many_pairs_are_refused(path, monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_CANDIDATES", 1000)
    with pytest.raises(InputError, match="smaller radius"):
        nn.LocalInteraction(2, 4, 10.0)(Measure(torch.rand(100, 2)))


def test_threads_can_share_the_compiled_loops():
    clouds, network = [Measure(torch.randn(2000, 3)) for _ in range(6)], nn.Interaction(3, 64)
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda cloud: network(cloud).points, clouds))
    assert_close(together, [network(cloud).points for cloud in clouds], atol=0, rtol=0)


def test_no_call_waits_for_the_compiler():
    """One digit never loads it; nor does a large cloud while a server is warming up."""
    script = """
import sys, threading, torch, sdnlab
from sdnlab.kernels import backend
sdnlab.load("digits").predict(sdnlab.Measure(torch.rand(200, 2)))
compiling = threading.Event()
backend.loops = compiling.wait
thread = backend.warm_up()
sdnlab.nn.Interaction(3, 64)(sdnlab.Measure(torch.rand(4096, 3)))
compiling.set()
thread.join()
assert not {"numba", "triton", "panel", "bokeh"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
