"""A stack's text, its limits, and the network that it makes."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.nn.functional import layer_norm
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.cli import main
from sdnlab.data import open_dataset
from sdnlab.estimators import CloudClassifier, CloudRegressor
from sdnlab.models import save, stack
from sdnlab.models.checkpoint import read_tensors
from sdnlab.models.trunks import Architecture, Stack
from sdnlab.training import Plan
from tests.stacks import EXAMPLE, random_stack, stacked_model


def test_a_text_has_one_written_form():
    loose = " Local( 32 ,.50 ),pairs(064)\ntensorize() pointwise (32) integrate(128), dense(64)"
    assert Plan("classifier", layers=loose).layers == EXAMPLE
    assert stack.as_text(stack.parse("local(4) integrate")) == "local(4, 0.5) integrate"


@pytest.mark.parametrize(
    ("text", "index", "cause"),
    [
        ("", None, "empty"),
        (["integrate"], None, "a text"),
        ("pairs(8) " * 16 + "integrate", None, "at most 16"),
        ("pairs(8) piars(8) integrate", 1, "did you mean pairs"),
        ("__import__('os').system('x')", 0, "write a name"),
        ("pairs(2**3) integrate", 0, "whole number"),
        ("pairs(0) integrate", 0, "whole number"),
        ("pairs(٣) integrate", 0, "whole number"),
        ("pairs(1025) integrate", 0, "1 to 1,024"),
        ("pairs(8 integrate", 0, "write a name"),
        ("pairs integrate", 0, r"as in pairs\(32\)"),
        ("tensorize(3) integrate", 0, "as in tensorize"),
        *((f"local(8, {r}) integrate", 0, "radius") for r in ("0", "nan", "1e999", "-1", "")),
        ("pairs(8) dense(8) integrate", 1, "takes a vector"),
        ("integrate(8) pairs(8)", 1, "takes a measure"),
        ("integrate(8) integrate(8)", 1, "takes a measure"),
        ("pairs(8) tensorize", 1, "put integrate after it"),
        ("tensorize local(8) integrate", 1, "position"),
        ("tensorize " * 3 + "integrate(8)", 3, "limit"),
        ("tensorize " * 15 + "integrate", 15, "limit"),
        ("noise(1) " * 15 + "integrate", 8, "limit"),
    ],
)
def test_a_stack_that_cannot_work_says_why_and_where(text, index, cause):
    with pytest.raises(stack.StackError, match=cause) as caught:
        stack.parse(text)
    assert caught.value.index == index
    assert index is None or str(caught.value).startswith(f"block {index + 1}, ")


@pytest.mark.parametrize("seed", range(20))
def test_shapes_and_parameters_are_the_networks(seed):
    model = stacked_model(text := random_stack(seed), seed)
    steps, result = stack.trace(stack.parse(text), 2, 9), Measure(torch.randn(9, 2))
    for step, block in zip(steps, model.trunk.blocks, strict=False):
        result = block(result)
        shape = result.points.shape if isinstance(result, Measure) else (0, *result.shape)
        assert shape == (step.atoms, step.channels)
    hidden = [p.numel() for name, p in model.named_parameters() if not name.startswith("output")]
    assert sum(step.parameters for step in steps) == sum(hidden)


def test_the_example_computes_its_formulas():
    model, cloud = stacked_model(EXAMPLE).double(), Measure(torch.randn(7, 2), torch.rand(7))
    (local, norm1), (pairs, norm2), _, pointwise, integrate = model.trunk.blocks
    x, w = (cloud.points.double() - 0.5) / 1.5, cloud.weights.double()

    def side_by_side(x):
        return torch.cat(torch.broadcast_tensors(x[:, None], x[None]), -1)

    k = w * (1 - torch.cdist(x, x) ** 2 / 0.25).relu()
    terms = (side_by_side(x) @ torch.cat(local.halves(), 1).T + local.linear.bias).relu()
    x = norm1.h((k[..., None] * terms).sum(1) / k.sum(1, keepdim=True))
    x = norm2.h((w[:, None] * pairs.linear(side_by_side(x)).relu()).sum(1))
    y = torch.einsum("i,j,ijc->c", w, w, integrate.g(pointwise.h(side_by_side(x))))
    y = model.head[0](layer_norm(y, [128], *model.trunk.norm.parameters())).relu()
    assert_close(model(cloud), model.output(y), atol=1e-6, rtol=0)


def test_a_later_local_block_finds_neighbours_by_position():
    model = stacked_model("pointwise(8) local(8, 0.4) integrate")
    near, far = torch.rand(5, 2), 9 + torch.rand(5, 2)
    alone, both = (
        model.trunk.blocks[:2](Measure(x)).points for x in (near, torch.cat([near, far]))
    )
    assert_close(both[:5], alone, atol=1e-4, rtol=0)


def test_the_limits_follow_the_datas_number_of_points():
    toy, wide = open_dataset("toy"), "tensorize pointwise(1024) pointwise(1024) integrate(8)"
    with pytest.raises(InputError, match=r"block 2, pointwise.*32 clouds of 119 points"):
        Plan("classifier", layers=wide, points=1000).make(toy)
    with pytest.raises(InputError, match=r"block 3, integrate.*64 points.*16.8 million atoms"):
        Plan("classifier", layers="tensorize tensorize integrate(8)").meta_model([toy])
    Plan("classifier", layers=wide, points=32, batch=4).meta_model([toy])


def test_a_cloud_past_the_limits_is_answered_from_fair_parts():
    model, x = stacked_model("tensorize pointwise(512) integrate(8)"), torch.randn(3000, 2)
    assert (model.most_atoms, model.merges) == (256, False)
    with torch.no_grad():
        tenths = torch.stack([model(Measure(part)) for part in x.chunk(12)])
        assert_close(model(Measure(x)), tenths.mean(0), atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("layers", "dimension", "cause"),
    [
        ("tensorize " * 5 + "integrate(8)", 2, "block 6.*limit"),
        ("tensorize pairs(8) integrate(8)", 10**6, "block 2.*limit"),
        ("print(1)", 2, "block 1"),
        ({"a": 1}, 2, "a text"),
        ("", 2, "empty"),
        ("pairs(9) integrate(8)", 2, "disagree"),
    ],
)
def test_a_files_text_meets_the_same_limits(tmp_path, layers, dimension, cause):
    save(stacked_model("pairs(8) integrate(8)"), file := tmp_path / "model.safetensors")
    tensors, header = read_tensors(file)
    header["config"]["architecture"]["layers"], header["config"]["dimension"] = layers, dimension
    save_file(tensors, file, {"sdnlab": json.dumps(header)})
    with pytest.raises(InputError, match=cause):
        sdnlab.load(file)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "classifier", "width": 8}, "leave out --width"),
        ({"task": "classifier", "recipe": "committee"}, "no --layers"),
        ({"task": "vae"}, "no setting --layers"),
    ],
)
def test_settings_that_clash_with_a_stack_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Plan(layers="integrate(8)", **settings).make(open_dataset("toy"))


def test_the_command_trains_a_stack_that_loads_and_trains_further(tmp_path, capsys):
    layers = "local(32, 0.5) tensorize integrate(64) dense(32)"
    words = ["train", "classifier", "--data", "toy", "--json", "--out"]
    assert main([*words, str(tmp_path / "a"), "--layers", layers, "--steps", "120"]) == 0
    assert json.loads(capsys.readouterr().out)["validation_accuracy"] > 0.85
    assert main([*words, str(tmp_path / "b"), "--start", str(tmp_path / "a"), "--steps", "2"]) == 0
    assert sdnlab.load(tmp_path / "b").architecture.layers == layers


def test_the_estimators_take_a_stack():
    rng = np.random.default_rng(0)
    spreads = rng.uniform(0.5, 2, 80)
    clouds = [spread * rng.normal(size=(40, 5)) for spread in spreads]
    layers = {"layers": "pairs(32) integrate(64) dense(32)", "steps": 100}
    for estimator, y in (CloudClassifier, spreads > 1.25), (CloudRegressor, spreads):
        fitted = estimator(**layers).fit(clouds[:60], y[:60])
        assert fitted.model_.architecture.layers == layers["layers"]
        assert fitted.score(clouds[60:], y[60:]) > 0.8


@pytest.mark.parametrize(
    "layers",
    [
        "noise(2) pairs(8) integrate(8)",
        "pointwise(4) noise(3) local(8, 1) local(8, 1) integrate(8)",
        "noise(1) noise(2) tensorize integrate(8)",
    ],
)
def test_a_fresh_stack_is_not_blurred_by_its_noise_and_can_learn_to_use_it(layers):
    torch.manual_seed(0)
    trunk, cloud = Stack(2, Architecture(layers=layers)), Measure(torch.randn(20, 2))
    assert_close(trunk.pool(cloud), trunk.pool(cloud))
    trunk.pool(cloud).sum().backward()
    torch.optim.SGD(trunk.parameters(), 0.1).step()
    assert not torch.allclose(trunk.pool(cloud), trunk.pool(cloud))
