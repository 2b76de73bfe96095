"""Looking inside a model shows what its blocks compute."""

import pytest
import torch
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.models import Architecture, Classifier, Scaling, stack
from sdnlab.models.inside import look_inside, most_points
from sdnlab.nn import Interaction, LocalInteraction
from tests.stacks import EXAMPLE, random_stack, stacked_model


def of_trunk(trunk, **shape):
    return lambda: Classifier("ab", 2, Architecture(trunk, **shape), Scaling()).eval()


MODELS = {
    **{f"stack {k}": lambda k=k: stacked_model(random_stack(k), k) for k in range(12)},
    **{
        name: lambda name=name: sdnlab.load(name)
        for name in ("digits", "shapes", "shapes-any-pose", "pointnet", "vae")
    },
    "paper": of_trunk("paper", widths=(5,)),
    "authors": of_trunk("authors", widths=(5,), radii=(0.9,)),
    "deep sets": of_trunk("deep-sets"),
    "committee": of_trunk("committee", widths=(4,), features=120, head=()),
}


def cloud_for(model, n=9):
    return Measure(torch.randn(n, model.dimension), torch.rand(n) + 0.1)


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_the_activations_are_the_models_and_messages_sum_to_each_blocks_mean(name):
    model = MODELS[name]()
    found = look_inside(model, cloud := cloud_for(model))
    if text := model.architecture.layers:
        assert [each.kind for each in found] == [block.kind for block in stack.parse(text)]
    if not model.architecture.pose and name != "committee":
        assert_close(found[-1].output, model.embed(cloud), atol=1e-4, rtol=1e-4)

    blocks = [m for m in model.modules() if isinstance(m, Interaction | LocalInteraction)]
    for before, each in zip([None, *found], found, strict=False):
        values = torch.stack([each.on_points(k) for k in range(min(each.channels, 2))], 1)
        assert values.shape[0] == 9
        if each.kind in ("integrate", "maximum"):
            assert_close(each.messages(3).sum(0), each.output, atol=1e-5, rtol=1e-4)
        elif each.kind in ("pointwise", "noise"):
            assert not each.messages(3)[[0, 1, 2, 4, 5, 6, 7, 8]].any()
        elif each.kind == "pairs" and text and len(blocks) == 1 and before:
            means = blocks[0](before.output)
            w = means.weights.view(9, -1)[3]
            expected = w @ means.points.view(9, len(w), -1)[3] / w.sum()
            assert_close(each.messages(3).sum(0), expected, atol=1e-5, rtol=1e-4)
        if isinstance(each.output, Measure):
            assert_close(cloud.weights @ values, each.output.mean()[:2], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["digits", "stack"])
@torch.no_grad()
def test_whom_a_point_listens_to_is_the_naive_sum(name):
    model = stacked_model("local(8, 1) local(8, 1.5) pairs(8) integrate(8)", 2)
    model = sdnlab.load(name) if name == "digits" else model
    found, i = look_inside(model, cloud := cloud_for(model, 40)), 5
    p, w = model.scaling(cloud).points, cloud.weights
    blocks = [m for m in model.modules() if isinstance(m, Interaction | LocalInteraction)]
    x = p
    for block, each in zip(blocks, found, strict=False):
        x = x[:, -block.d_in :]
        a, terms, masses = torch.cat(block.halves(), 1), [], []
        for j in range(40):
            k = max(0, 1 - (p[i] - p[j]).square().sum() / getattr(block, "radius", 1e9) ** 2)
            terms.append(w[j] * k * (a @ torch.cat([x[i], x[j]]) + block.linear.bias).relu())
            masses.append(w[j] * k)
        assert_close(each.messages(i), torch.stack(terms) / sum(masses), atol=1e-5, rtol=1e-4)
        own = block(cloud.with_points(x)).points[i]
        assert_close(each.messages(i).sum(0), own, atol=1e-4, rtol=1e-4)
        assert (each.kind == "local") == (min(masses) == 0)
        x = torch.cat([p, each.output.points], 1)


def test_a_dense_channel_shows_each_points_influence():
    model = stacked_model("pairs(8) integrate(16) dense(8)").double()
    dense = look_inside(model, cloud := cloud_for(model).to(torch.float64))[-1]
    channel, more = int(dense.output.argmax()), 1e-6 * torch.eye(9, dtype=float)[4]
    moved = model.embed(Measure(cloud.points, (1 - 1e-6) * cloud.weights + more))[channel]
    slope = (moved - dense.output[channel]) / 1e-6
    assert_close(dense.on_points(channel)[4], slope, atol=1e-4, rtol=1e-3)


def test_a_cloud_whose_pairs_would_not_fit_is_refused():
    model = stacked_model(EXAMPLE)
    assert (most_points(model), most_points(model, 1 << 19)) == (512, 64)
    with pytest.raises(InputError, match="at most 512 points"):
        look_inside(model, cloud_for(model, 513))
