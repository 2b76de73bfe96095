import pytest
import torch
from torch.nn import Linear, ReLU, Sequential, Tanh
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure, nn
from sdnlab.kernels import chunked
from sdnlab.nn.tensorize import Product


def weighted(*shape):
    x = torch.randn(*shape, dtype=torch.float64, requires_grad=True)
    w = (torch.rand(*shape[:-1], dtype=torch.float64) + 0.1).requires_grad_()
    return x, w


@pytest.fixture(params=[7, 1 << 16], ids=["pieces", "whole"])
def tuples(request, monkeypatch):
    monkeypatch.setattr(chunked, "TUPLES", request.param)


def test_the_descent_step_on_two_points():
    step = nn.Elementary(lambda x, y: x - 2 * 0.1 * (x - y))
    assert step(Measure([[0], [1]])).points.flatten().tolist() == pytest.approx([0.1, 0.9])


def test_elementary_equals_its_sum_in_value_and_gradient(tuples):
    (x, w), layer = weighted(3, 6, 2), Linear(4, 3).double()

    def f(a, b):
        return layer(torch.cat([a, b], -1)).tanh()

    cloud = Measure(x, w)
    found = nn.Elementary(f)(cloud).points
    expected = sum(cloud.weights[:, j, None, None] * f(x, x[:, [j] * 6]) for j in range(6))
    assert_close(found, expected)
    inputs = [x, w, layer.weight]
    assert_close(
        *(
            torch.autograd.grad(y.square().sum(), inputs, retain_graph=True)
            for y in (found, expected)
        )
    )


def test_third_order_has_its_closed_form(tuples):
    cloud = Measure(*weighted(5, 2))
    found = nn.Elementary(lambda x, y, z: x * y * z**2, order=3)(cloud).points
    assert_close(found, cloud.points * cloud.mean() * (cloud.weights @ cloud.points**2))


def test_a_scalar_pair_function_gives_points_of_dimension_one():
    out = nn.Elementary(lambda x, y: (x - y).norm(dim=-1))(Measure([[0, 0], [3, 4]]))
    assert out.points.tolist() == [[2.5], [2.5]]


def test_elementary_keeps_nothing_for_a_pair(monkeypatch):
    monkeypatch.setattr(chunked, "TUPLES", 10_000)
    saved, x = [], torch.randn(400, 2, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: saved.append(t.numel()) or t, lambda t: t
    ):
        out = nn.Elementary(lambda a, b: (a * b).tanh())(Measure(x))
    assert out.points.requires_grad
    assert sum(saved) < 400 * 400 / 10


def test_tensorize_lists_every_pair():
    pairs = nn.Tensorize()(Measure([[1], [2]], [1, 3]))
    assert pairs.points.tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]
    assert (16 * pairs.weights).tolist() == pytest.approx([1, 3, 3, 9])
    assert nn.Tensorize()(pairs).points.shape == (16, 4)


@pytest.mark.parametrize(("order", "activation"), [(2, ReLU), (2, Tanh), (3, ReLU)])
def test_an_integration_never_builds_the_product(order, activation, tuples, monkeypatch):
    (x, w), g = weighted(2, 4, 2), Sequential(Linear(2 * order, 3), activation()).double()
    built = nn.Tensorize(order=order)(Measure(x, w))
    expected = (built.weights.unsqueeze(-1) * g(built.points)).sum(-2)
    monkeypatch.setattr(Product, "_tuples", lambda self: pytest.fail("the atoms were built"))
    found = Sequential(nn.Tensorize(order=order), nn.Integrate(g))(Measure(x, w))
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(y.sum(), [x, w, g[0].weight]) for y in (found, expected)))


def test_ten_billion_pairs_integrate_to_the_gaussians_closed_form():
    g = Sequential(Linear(2, 1, bias=False), ReLU())
    g[0].weight.data = torch.tensor([[1.0, -1.0]])
    value = Sequential(nn.Tensorize(), nn.Integrate(g))(Measure(torch.randn(100_000, 1)))
    assert value.item() == pytest.approx(torch.pi**-0.5, rel=0.01)  # E relu(X − X')


def test_the_relative_form_ignores_survey_sized_offsets():
    x = torch.randn(50, 3, dtype=torch.float64)
    for block in (nn.Interaction(3, 8, relative=True), nn.LocalInteraction(3, 8, 1, relative=True)):
        assert_close(block(Measure(x + 5e6)).points, block(Measure(x)).points)


def test_normalize_gives_weighted_mean_zero_and_variance_one():
    out = nn.Normalize(3, eps=0)(Measure(*weighted(2, 20, 3)))
    assert_close(out.mean(), torch.zeros(2, 3))
    assert_close(nn.Integrate(torch.square)(out), torch.ones(2, 3))


def test_a_code_becomes_copies_with_their_own_noise():
    code, block = torch.tensor([[1.0, 2], [3, 4]], requires_grad=True), nn.AppendNoise(3, n=10)
    out = block(code)
    assert out.points.shape == (2, 10, 5)
    assert out.points[..., 2:].unique().numel() == 60
    assert_close(torch.autograd.grad(out.mean().sum(), code)[0], torch.ones(2, 2))
    again = [block(code[0], n=7, generator=torch.Generator().manual_seed(1)) for _ in range(2)]
    assert again[0].size == 7
    assert_close(again[0].points, again[1].points)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Interaction(2, 4),
        lambda: nn.Interaction(2, 4, relative=True),
        lambda: nn.PushForward(Sequential(Linear(2, 4), ReLU())),
        nn.Tensorize,
        lambda: Sequential(nn.Interaction(2, 3), nn.Tensorize(), nn.Integrate(Linear(6, 2))),
    ],
)
def test_the_lipschitz_bound_holds(make):
    block = make()
    for size in (0.01, 0.3, 3):
        a = Measure(torch.randn(8, 2), torch.rand(8))
        b = Measure(a.points + size * torch.randn(8, 2), a.weights + size * torch.rand(8) / 8)
        u, v = block(a), block(b)
        moved = sdnlab.wasserstein(u, v, 1) if isinstance(u, Measure) else (u - v).norm()
        assert 0 < moved <= nn.lipschitz_bound(block) * sdnlab.wasserstein(a, b, 1) * (1 + 1e-4)


def test_the_lipschitz_bound_is_reached_and_multiplies():
    block = nn.Interaction(1, 1)
    block.linear.weight.data, block.linear.bias.data = torch.tensor([[2.0, 3.0]]), torch.zeros(1)
    network = Sequential(block, block)
    assert nn.lipschitz_bound(network) == pytest.approx(25)
    assert sdnlab.wasserstein(network(Measure([[1]])), network(Measure([[2]])), 1).item() == 25


@pytest.mark.parametrize(
    ("action", "error", "cause"),
    [
        (
            lambda: nn.Interaction(3, 4)(Measure([[0, 0]])),
            InputError,
            "dimension 3, but.* dimension 2",
        ),
        (lambda: nn.Interaction(2, 4)(torch.zeros(3, 2)), TypeError, "takes a Measure"),
        (lambda: nn.Interaction(0, 4), InputError, "d_in"),
        (lambda: nn.LocalInteraction(2, 4, radius=0), InputError, "radius"),
        (lambda: nn.LocalInteraction(2, 4, radius=1, space=3), InputError, "space"),
        (lambda: nn.PushForward(torch.sum)(Measure([[0, 0]])), InputError, "one row for each atom"),
        (lambda: nn.Elementary(lambda x, y: x.sum())(Measure([[0]])), InputError, "f must map"),
        (
            lambda: nn.lipschitz_bound(nn.LocalInteraction(2, 4, 1)),
            InputError,
            "no Lipschitz bound",
        ),
        (lambda: nn.lipschitz_bound(nn.PushForward(torch.exp)), InputError, "no Lipschitz bound"),
    ],
)
def test_misuse_names_its_cause(action, error, cause):
    with pytest.raises(error, match=cause):
        action()


@pytest.mark.parametrize(
    "block",
    [
        nn.Integrate(torch.log),
        Sequential(nn.PushForward(lambda x: x / x.norm(dim=-1, keepdim=True)), nn.Integrate()),
        Sequential(nn.Elementary(lambda x, y: y / x + x / y), nn.Integrate()),
        Sequential(nn.Tensorize(), nn.Integrate(torch.log)),
    ],
)
def test_a_function_may_be_singular_where_the_padding_lies(block):
    x = (torch.rand(3, 2) + 1).requires_grad_()
    expected = block(Measure(x))
    assert_close(block(Measure(torch.cat([x, torch.zeros(1, 2)]), [1, 1, 1, 0])), expected)
    stacked = block(Measure.stack([Measure(x), Measure(torch.ones(5, 2))]))[0]
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in (stacked, expected)))


def test_an_indicator_integrates_to_a_probability():
    cloud = Measure([[-1], [2], [3], [4]])
    assert nn.Integrate(lambda x: x[..., 0] > 0)(cloud).item() == 0.75
    assert nn.PushForward(lambda x: x.long())(cloud).mean().item() == 2


def test_a_linear_layer_and_relu_are_fused_to_the_same_values_and_gradients(monkeypatch):
    monkeypatch.setattr("sdnlab.nn.elementary._VALUES", 100)
    h, g = (torch.nn.Sequential(torch.nn.Linear(d, 8), torch.nn.ReLU()) for d in (4, 8))
    x, w = torch.randn(3, 9, 2, requires_grad=True), torch.rand(3, 9, requires_grad=True)

    def results(h, g):
        y = nn.Integrate(g)(nn.PushForward(h)(nn.Tensorize()(Measure(x, w))))
        return y, *torch.autograd.grad(y.square().sum(), [x, w])

    torch.testing.assert_close(results(h, g), results(h.forward, g.forward))
    seen = []
    h[1].register_forward_hook(lambda *_: seen.append(1))
    results(h, g)
    assert seen == [1]
