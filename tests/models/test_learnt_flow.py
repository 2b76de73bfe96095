import numpy as np
import pytest
import torch

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.data.snapshots import open_snapshots, simulated
from sdnlab.training import Plan, train
from sdnlab.training.tasks.flow import evaluate_flow, true_cosine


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
        task = Plan("flow", block=block, steps=120, points=96, learning_rate=0.01).make(simulated())
        train(task, tmp_path / block)
        cosines[block] = true_cosine(task.model, simulated(seed=1))
    assert cosines["all-pairs"] >= 0.95 > cosines["pointwise"]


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


@pytest.mark.parametrize("room", [0, 10**6])
def test_training_carries_a_batch_as_the_energy_moves_each_cloud(monkeypatch, room):
    monkeypatch.setattr("sdnlab.models.flow_gradient.CHUNK", room)
    model = sdnlab.load("flow").double().requires_grad_()
    batch, times = Measure(torch.randn(2, 20, 2).double(), torch.rand(2, 20)), [0.3, 0.15]
    kicks, ends = torch.randn(model.course.steps(0.3), 2, 20, 2).double(), []
    lengths = kicks.new_zeros(len(kicks), 2)
    for k, time in enumerate(times):
        cloud, steps = batch[k], model.course.steps(time)
        dt = time / steps / model.course.unit
        lengths[:steps, k] = dt
        for kick in kicks[:steps, k]:
            move = dt * model.energy().velocity(cloud) + model.noise * dt**0.5 * kick
            cloud = cloud.with_points(cloud.points + move)
        ends.append(cloud.points)
    found, expected = (
        (x, torch.autograd.grad(x.sin().sum(), model.parameters()))
        for x in (model.carry(batch, lengths, kicks).points, torch.stack(ends))
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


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
