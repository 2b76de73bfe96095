"""A model's script gives the model's answers, from torch and the public blocks alone."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import sdnlab
from sdnlab import Measure
from sdnlab.cli import main
from sdnlab.data import open_dataset
from sdnlab.models import Architecture, Classifier, Predictor, Regressor, Scaling
from sdnlab.models.regressor import TargetScaling
from sdnlab.models.script import as_script
from sdnlab.training import Plan
from sdnlab.training.loop import fit
from sdnlab.training.process_group import ProcessGroup
from tests.stacks import EXAMPLE, random_stack, stacked_model

FIXTURES = Path(__file__).parents[1] / "fixtures"


def network_of(model):
    exec(script := as_script(model), names := {})
    imports = [node for node in ast.walk(ast.parse(script)) if isinstance(node, ast.ImportFrom)]
    assert {node.module for node in imports} == {"torch", "sdnlab", "sdnlab.nn"}
    return names["network"]


@torch.no_grad()
def assert_same_answers(model, clouds=(), **size):
    network, d = network_of(model.eval()), model.dimension
    made = [Measure(torch.randn(n, d, dtype=t), torch.rand(n)) for n, t in ((40, float), (9, None))]
    for cloud in (*clouds, *made, Measure.stack(made), Measure(torch.ones(1, d))):
        found, expected = network(cloud, **size), model(cloud, **size)
        if isinstance(model, Classifier):
            found, expected = found.softmax(-1), expected.softmax(-1)
        if isinstance(model, Predictor):
            found, expected = found.points, expected.points
        assert_close(found, expected, atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_stack(seed):
    assert_same_answers(stacked_model(random_stack(seed), seed, dimension=1 + seed % 5))


def test_a_stack_in_any_pose():
    assert_same_answers(stacked_model(EXAMPLE, 2, dimension=3, pose=3))


@pytest.mark.parametrize(
    "name",
    [
        *("digits", "shapes", "shapes-any-pose", "pointnet"),
        *(f"{kind}-format-2" for kind in ("classifier", "committee", "regressor", "predictor")),
    ],
)
def test_a_shipped_or_stored_model(name):
    assert_same_answers(sdnlab.load(FIXTURES / f"{name}.safetensors" if "format" in name else name))


@pytest.mark.parametrize(
    ("task", "data", "settings"),
    [
        ("classifier", "toy", {}),
        ("classifier", "toy", {"recipe": "general", "arcsinh": 2}),
        ("classifier", "toy", {"recipe": "committee"}),
        ("classifier", "toy", {"block": "pointwise"}),
        ("classifier", "toy", {"recipe": "paper-digits", "points": 16}),
        ("classifier", "toy", {"recipe": "authors-digits", "points": 16, "batch": 4}),
        ("regressor", "toy-numbers", {"size": "atoms"}),
        ("regressor", "toy-numbers", {"recipe": "committee"}),
        ("regressor", "toy-numbers", {"layers": EXAMPLE, "points": 16}),
        ("predictor", "toy-pairs", {"block": "pointwise", "arcsinh": 3, "points": 16}),
        ("predictor", "toy-pairs", {"block": "all-pairs", "points": 16}),
    ],
)
def test_a_trained_recipe(task, data, settings):
    task = Plan(task, steps=4, **settings).make(data := open_dataset(data))
    task.validate = dict
    task.validation = data.validation.select(slice(4))
    fit(task, ProcessGroup(torch.device("cpu")))
    assert_same_answers(task.model, [data.validation[0]])


def test_a_regressor_that_takes_the_mass():
    units = TargetScaling((3.0,), (2.0,), "mass", 10.0, 4.0)
    assert_same_answers(Regressor(["y"], 2, Architecture(), Scaling("axes"), units), size=17.0)


def test_names_stay_text_and_columns_are_found_by_name():
    names = [
        '"""\nraise SystemExit #',
        "'] + [1/0] + ['",
        "{about} \\",
        "\u202e é\r\x0c" + "x" * 200,
    ]
    model = stacked_model("pairs(8) integrate(8)", dimension=4)
    model.classes, model.columns = names[:3], tuple(names)
    network = network_of(model)
    assert (network.classes, network.columns) == (names[:3], names)
    cloud = Measure(torch.randn(9, 5)).named(["other", *names[::-1]])
    assert_close(network(cloud), model(cloud))
    with pytest.raises(ValueError, match="not in list"):
        network(Measure(torch.randn(9, 4)).named(["a", *names[1:]]))


def test_the_commands_script_runs_by_itself(tmp_path, capsys):
    sdnlab.save(model := stacked_model(EXAMPLE), file := tmp_path / "model.safetensors")
    assert main(["code", str(tmp_path)]) == 0
    (tmp_path / "network.py").write_text(capsys.readouterr().out, "utf-8")
    file.unlink()
    use = "from network import *; print(network(Measure(torch.eye(2))).softmax(-1).tolist())"
    found = subprocess.run(
        [sys.executable, "-c", use], cwd=tmp_path, capture_output=True, text=True
    )
    assert_close(torch.tensor(ast.literal_eval(found.stdout)), model.predict(Measure(torch.eye(2))))


def test_other_kinds_are_refused(capsys):
    assert main(["code", "vae"]) == 1
    printed = capsys.readouterr()
    assert (printed.out, "a VAE has no script" in printed.err) == ("", True)
