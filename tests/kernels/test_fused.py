"""The compiled layers around a block, and the sort at awkward sizes, against float64."""

import copy

import numpy as np
import pytest
import torch
from torch.nn.functional import pad
from torch.testing import assert_close

from sdnlab import kernels
from sdnlab.kernels import backend, dense, memory, moments


@pytest.fixture(autouse=True)
def fused_at_any_size(monkeypatch):
    monkeypatch.setattr(backend, "WORTH_COMPILING", 1)
    monkeypatch.setattr(dense, "_LARGE", 1)
    with kernels.use("compiled"):
        yield


def assert_agree(fast, formula, made_by, tensors, layers=()):
    """Values, gradients, and the gradients of the gradients' length."""

    def outcome(way, dtype):
        given = [tensor.to(dtype).detach().requires_grad_() for tensor in tensors]
        own = [copy.deepcopy(layer).to(dtype) for layer in layers]
        wanted = given + [p for layer in own for p in layer.parameters()]
        y = way(*given, *own)
        if way is fast:
            assert made_by in type(y.grad_fn).__name__
        direction = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(dtype)
        first = torch.autograd.grad(y, wanted, direction, retain_graph=True)
        again = torch.autograd.grad(y, wanted, direction, create_graph=True)
        length = sum(slope.square().sum() for slope in again) + 0 * y.sum()
        return y, *first, *torch.autograd.grad(length, wanted)

    for a, b in zip(outcome(fast, torch.float32), outcome(formula, torch.float64), strict=True):
        size = b.detach().abs().numpy().max(initial=1)
        assert_close(a.double(), b, rtol=0, atol=1e-4 * size)


@pytest.mark.parametrize("widths", [(5,), (3, 32), (3, 0)])
def test_a_product_of_joined_columns(widths):
    tensors = [torch.randn(7, sum(widths)), *(torch.randn(2, 9, width) for width in widths)]
    assert_agree(kernels.product, lambda a, *parts: torch.cat(parts, -1) @ a.T, "Product", tensors)


@pytest.mark.parametrize(("carried", "width"), [(0, 32), (32, 96), (64, 64)])
def test_a_residual_and_its_norm(carried, width):
    def formula(y, h, readout, norm):
        return norm(readout(y) + pad(h, (0, width - carried)))

    layers = torch.nn.Linear(width, width), torch.nn.LayerNorm(width)
    for parameter in layers[1].parameters():
        torch.nn.init.normal_(parameter)
    tensors = torch.randn(2, 37, width), torch.randn(2, 37, carried)
    assert_agree(kernels.residual_norm, formula, "ResidualNorm", tensors, layers)


@pytest.mark.parametrize(
    ("power", "d", "n", "threads"), [(1, 32, 1, 1), (2, 64, 70, 3), (3, 96, 45, 1), (4, 160, 64, 2)]
)
def test_a_moment_with_its_layer(power, d, n, threads, monkeypatch):
    """Tiles that straddle clouds, stretches and threads."""
    monkeypatch.setattr(moments, "_STRETCH", 100 * 128)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    w = torch.rand(5, n)
    assert_agree(
        lambda x, linear: kernels.relu_moment(x, w, power, linear),
        lambda x, linear: (w.unsqueeze(-1) * linear(x).relu() ** power).sum(1),
        "LinearReluMoment",
        [torch.randn(5, n, d)],
        [torch.nn.Linear(d, 128)],
    )


def test_a_layer_with_a_hook_is_still_called():
    linear, x = torch.nn.Linear(64, 64), torch.randn(1, 9, 64)
    linear.register_forward_hook(lambda _, given, result: 0 * result)
    assert not kernels.relu_moment(x, torch.ones(1, 9), 2, linear).any()
    assert not kernels.residual_norm(x, 0 * x, linear, torch.nn.LayerNorm(64)).any()


@pytest.mark.parametrize("n", [7, 8, 17, 31, 33, 64, 100, 129, 257, 513, 1025, 2100, 16_400])
def test_the_sort_at_each_depth_of_its_network(n):
    uv, w = torch.randn(2, 8, 1, n, requires_grad=True), torch.rand(1, n) / n
    some = torch.randperm(n)[:20]
    u, v = uv.double()[:, :, 0]
    expected = (w * (u[:, some, None] + v[:, None]).relu()).sum(-1).T
    found = kernels.sorted_mean(uv, w)[0, some]
    assert_close(found, expected.float())
    assert_close(*(torch.autograd.grad(y.sum(), uv) for y in (found, expected)))


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_a_value_that_is_not_finite_spoils_its_channel_and_no_other(bad):
    uv = torch.randn(2, 8, 2, 30)
    uv[1, 3, 0, 5] = bad
    spoilt = kernels.sorted_mean(uv, torch.full((2, 30), 1 / 30)).isnan()
    assert (spoilt[0, :, 3].all(), spoilt.sum()) == (True, 30)


def test_memory_is_used_again_only_once_no_view_of_it_is_left(monkeypatch):
    monkeypatch.setattr(memory, "_spare", {})
    whole = memory.empty(1 << 16)
    place, view = whole.data_ptr(), whole[5:].numpy()
    del whole
    other = memory.empty(1 << 16)
    assert other.data_ptr() != place
    del view
    assert memory.empty(1 << 16).data_ptr() == place


def test_the_memory_that_is_kept_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "_spare", {})
    monkeypatch.setattr(memory, "SPARE", 1 << 20)
    [memory.empty(1 << 17, dtype=np.uint8) for _ in range(20)]
    assert 0 < sum(map(len, memory._spare.values())) <= 1 << 20
