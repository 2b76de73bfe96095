import shutil

import numpy as np
import pytest
import torch

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.data.snapshots import open_snapshots, simulated
from sdnlab.training import Plan, train
from sdnlab.training.tasks.flow import evaluate_flow, true_cosine
from tests.browser import ROOT


def table(times, cell=str, header="time,a,b,c"):
    """A blob that drifts along a by 100 a unit of time, far from the origin."""
    rng = np.random.default_rng(0)
    rows = [
        ",".join([cell(time), *map(str, 5e4 + rng.normal([100 * time, 0, 0], 20))])
        for k, time in enumerate(times)
        for _ in range(60 + 15 * k)
    ]
    return "\n".join([header, *rng.permutation(rows)])


def test_the_shipped_flow_has_the_true_velocity_field():
    model = sdnlab.load("flow")
    assert model.course.simulated
    assert true_cosine(model, simulated(seed=1)) >= 0.95


def test_the_interaction_is_worth_having(tmp_path):
    cosines = {}
    for block in ("all-pairs", "pointwise"):
        task = Plan("flow", block=block, without="growth,time", steps=200, points=96).make(
            simulated()
        )
        train(task, tmp_path / block)
        cosines[block] = true_cosine(task.model, simulated(seed=1))
    assert cosines["all-pairs"] >= 0.95 > cosines["pointwise"]


def test_a_run_of_a_flow_without_growth_resumes_with_its_own_layers(tmp_path, command):
    """Every later release must pass this with the fixture unchanged."""
    run = shutil.copytree(ROOT / "tests/fixtures/flow-run-format-1", tmp_path / "run")
    data, before = shutil.move(run / "cells.csv", tmp_path), sdnlab.load(run).state_dict()
    flags = "--data", data, "--width", 4, "--steps", 4, "--out", run, "--resume"
    assert command("train", "flow", *flags)[1][0]["step"] == 4
    torch.testing.assert_close(
        sdnlab.load(run).state_dict()["hidden.0.weight"],
        before["hidden.0.weight"],
        atol=0.02,
        rtol=0,
    )
    assert sdnlab.load(run).state_dict().keys() == before.keys()


def test_the_commands_learn_score_and_run_a_flow_in_raw_units(tmp_path, command):
    (data := tmp_path / "cells.csv").write_text(table([0, 1, 1.5, 4]))
    run, small = tmp_path / "run", ("--steps", 60, "--points", 48, "--block", "pointwise")
    assert command("train", "flow", "--data", data, "--out", run, "--hold-out", 1, *small)[0] == 0
    held = command("evaluate", run, "--data", data)[1][0]["snapshots"][0]
    assert held["held_out"]
    assert held["previous"] == pytest.approx(100, rel=0.15)
    assert held["flow"] < 0.5 * held["previous"]

    first = open_snapshots(data).clouds[0]
    sdnlab.write(start := tmp_path / "start.csv", Measure(first.points.flip(1)), list("cba"))
    command("flow", start, "--model", run, "--out", out := tmp_path / "end.csv")
    moved = sdnlab.read(out).mean() - first.mean()
    assert moved.tolist() == pytest.approx([400, 0, 0], abs=50)


def test_real_cells_held_out(shared, tmp_path):
    """A short fit; `benchmarks.cells` makes the full ones."""
    data = open_snapshots(shared / "data/cells_hematopoiesis_weinreb2020.csv")
    task = Plan("flow", steps=60, points=96, learning_rate=0.01).make(data.without(4))
    train(task, tmp_path)
    held = evaluate_flow(task.model, data, draws=1)["snapshots"][0]
    assert held["floor"] < held["flow"] < 0.6 * held["previous"]


def test_a_prediction_repeats_with_its_seed():
    model, cloud = sdnlab.load("flow"), simulated().clouds[0]
    same, again, other = (model.predict(cloud, 0.5, seed=seed).points for seed in (1, 1, 2))
    assert torch.equal(same, again)
    assert not torch.equal(same, other)


@pytest.mark.parametrize(
    ("cell", "header"), [(str, "Time (h),a,b,c"), ("day-{}".format, "timepoint,a,b,c")]
)
def test_times_as_people_write_them(cell, header):
    data = open_snapshots(table([0, 2, 10], cell, header).encode(), name="a.csv")
    assert (data.times, data.columns) == ((0, 2, 10), ("a", "b", "c"))
    assert [cloud.size for cloud in data.clouds] == [60, 75, 90]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table([0, 1], header="age,a,b,c"), "no time column.*time option"),
        (table([3]), "2 to 200 times"),
        (table([0, 1], lambda time: ["8h", "1d"][time]), "one unit"),
    ],
    ids=["unnamed", "single", "units"],
)
def test_a_table_that_is_no_course_says_why(text, cause):
    with pytest.raises(InputError, match=cause):
        open_snapshots(text.encode(), name="a.csv")
