"""Growth, fates and ancestors: against closed forms, and on a simulation whose truth is known."""

import json
import math
from functools import cache

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.data.snapshots import Snapshots, dividing, open_snapshots
from sdnlab.models import LearntFlow, Scaling
from sdnlab.models.course import Course
from sdnlab.training import Plan
from sdnlab.training.loop import fit
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.tasks.flow import loss
from tests.browser import ROOT

FIXTURES = ROOT / "tests/fixtures"
SIDES = {"left": [[-1.0, 0]], "right": [[1.0, 0]]}


def made_up(noise=0.5, counted=True):
    """A flow that only diffuses, with σ² = `noise`² in each unit of time."""
    course = Course((0.0, 0.5, 2.0, 3.0), ("a", "b"), cuts=4, counted=counted)
    model = LearntFlow(Scaling("fixed", (0.0, 0.0), (1.0, 1.0)), course, (8, 8), (0.5, 1.0))
    model.log_noise.data.fill_(math.log(noise) / 10)
    return model


def with_growth(model, slope):
    """Makes the rate `slope` times the first column, since silu(x) − silu(−x) = x."""
    parts = model.development.requires_grad_(False)
    parts.hidden.weight[:2], parts.hidden.bias[:] = torch.tensor([[1.0, 0], [-1, 0]]), 0
    parts.output.weight[0, :2] = torch.tensor([slope, -slope]) / 2
    return model


def scrambled():
    model = made_up()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter) * (parameter is not model.log_noise)
    return model


def test_growth_multiplies_the_weights_and_the_mass():
    x, w = torch.tensor([[-1.0, 0], [0.5, 3], [2, 1]]), torch.tensor([0.5, 0.3, 0.2])
    model, cloud = with_growth(made_up(), 0.4).scaled(noise=0), Measure(x, w)
    masses = w * (0.4 * x[:, 0] * 1.7).exp()
    assert_close(model.growth(cloud), 0.4 * x[:, 0])
    assert_close(model.mass(cloud, 1.7, start=0.2), masses.sum())
    assert_close(model.predict(cloud, 1.7, start=0.2).weights, masses / masses.sum())
    assert_close(model.scaled(growth=0).predict(cloud, 1.7).weights, w)
    assert_close(model.scaled(growth=2).growth(cloud), 0.8 * x[:, 0])


def test_growth_is_relative_unless_the_cells_were_counted():
    model, cloud = with_growth(made_up(counted=False), 0.4), Measure([[1.0, 0], [3, 0]])
    assert model.mass(cloud, 2) == 1
    model.examples[:, :, 0] = torch.tensor([[2.0], [4], [0], [0]])
    assert model.growth(cloud).tolist() == pytest.approx([-0.4, 0.4])
    assert model.growth(Measure([[1.0, 0]]), time=0.25).item() == pytest.approx(0.4 * (1 - 3))


@pytest.mark.parametrize("slope", [0, 0.8])
def test_the_chances_of_a_diffusing_cell_are_the_normal_laws(slope):
    """Growth at the rate s·x moves the descendants' mean by s σ² t² / 2."""
    x, model = torch.tensor([[-0.7, 0], [0, 5], [0.4, 0]]), with_growth(made_up(), slope)
    found = model.descendants(Measure(x), 2, SIDES, start=0.5, draws=20_000).shares
    expected = norm.cdf((x[:, 0] + slope * 0.25 * 2) / (0.5 * 2**0.5))
    assert found[:, 1].numpy() == pytest.approx(expected, abs=0.015)
    assert_close(found.sum(1), torch.ones(3))


def test_ancestors_count_by_weight_by_growth_and_by_chance():
    x, w = torch.tensor([[-1.0, 0], [1, 0], [2, 0]]), torch.tensor([0.5, 0.3, 0.2])
    model = with_growth(made_up(), 0.5).scaled(noise=0)
    found = model.ancestors(Measure(x, w), 2, SIDES["right"], SIDES["left"])
    expected = torch.tensor([0, 0.3 * math.e, 0.2 * math.e**2])
    assert_close(found.weights, expected / expected.sum())
    with pytest.raises(InputError, match="none of these cells"):
        model.ancestors(Measure(x[:1]), 2, SIDES["right"], SIDES["left"])


def test_training_takes_the_steps_that_a_prediction_takes():
    model, cloud = scrambled().double(), Measure(torch.randn(20, 2).double(), torch.rand(20))
    grid = np.array(model.course.grid(2.2, 0.3))
    *_, expected = model.states(cloud, grid.tolist(), torch.Generator().manual_seed(0))
    draws = torch.Generator().manual_seed(0)
    kicks = [torch.randn(1, 20, 2, generator=draws, dtype=torch.float64) for _ in grid[1:]]
    *_, found = model.carry(
        cloud.points[None],
        torch.from_numpy(model.course.phases((grid[1:] + grid[:-1]) / 2))[:, None],
        torch.from_numpy(np.diff(grid))[:, None],
        torch.stack(kicks),
        lambda x, grown: (x, (cloud.weights.log() + grown).softmax(1)),
    )
    assert_close(
        (found.points[0], found.grown[0]),
        (expected.cloud.points, expected.grown),
        atol=1e-5,
        rtol=0,
    )


def test_a_prediction_may_stop_and_go_on():
    model, cloud = scrambled().scaled(noise=0), Measure(torch.randn(20, 2))
    whole, halfway = model.predict(cloud, 3), model.predict(cloud, 2)
    rest = model.predict(halfway, 1, start=2)
    assert_close((rest.points, rest.weights), (whole.points, whole.weights))
    assert not torch.allclose(model.predict(halfway, 1).points, whole.points, atol=1e-2)


def test_each_part_can_be_switched_off_and_stays_so_in_a_file(tmp_path):
    model, cloud = scrambled(), Measure(torch.randn(20, 2))
    sdnlab.save(model.scaled(interaction=0, time=0), file := tmp_path / "flow.safetensors")
    plain, alone = sdnlab.load(file), Measure(cloud.points[:1])
    assert_close(plain.velocity(cloud, time=0)[:1], plain.velocity(alone, time=3))
    assert not torch.allclose(model.velocity(cloud)[:1], model.velocity(alone))
    assert not torch.allclose(model.velocity(cloud), model.velocity(cloud, time=3))


def cells():
    """Two clusters at rest, at uneven hours and in large units. One doubles every day."""
    rng, frames = np.random.default_rng(0), []
    for hour in (0, 24, 72):
        for name, place, count in ("idle", -300, 40), ("busy", 300, 40 * 2 ** (hour // 24)):
            x = rng.normal([5e3 + place, 0], 30, (count, 2))
            frames.append(pd.DataFrame({"hour": hour, "a": x[:, 0], "b": x[:, 1], "kind": name}))
    table = pd.concat(frames).sample(frac=1, random_state=0)
    return table.set_axis([f"cell {k}" for k in range(len(table))])


@cache
def learnt():
    task = Plan("flow", counts=True, steps=150, points=48, width=16).make(open_snapshots(cells()))
    fit(task, ProcessGroup(torch.device("cpu")))
    return task.model


def test_a_flow_learns_who_divides_and_answers_for_each_row():
    table = cells()
    found, is_busy = sdnlab.annotate(learnt(), table, "kind", draws=20), table["kind"] == "busy"
    assert found.index.equals(table.index)
    rates = found["growth"].groupby(is_busy).mean() * 24 / math.log(2)
    assert rates.tolist() == pytest.approx([0, 1], abs=0.15)
    assert (found["fate_busy"] - is_busy).abs().mean() < 0.05
    assert found["ancestor_idle"].groupby(table["hour"]).sum().tolist() == pytest.approx([1] * 3)
    assert learnt().mass(open_snapshots(table).clouds[0], 72) == pytest.approx(4.5, rel=0.1)


def test_answers_line_up_with_an_anndatas_cells_and_drivers_are_its_genes(tmp_path, command):
    table, rng = cells(), np.random.default_rng(1)
    genes = {
        "marker": table["kind"] == "busy",
        "clock": table["hour"],
        "noise": rng.random(len(table)),
    }
    data = anndata.AnnData(pd.DataFrame(genes).astype(float), table[["hour", "kind"]])
    data.obsm["X_pca"] = table[["a", "b"]].assign(a=table["a"].mask(table.index == "cell 3"))
    flows = [learnt().scaled(), learnt().scaled(growth=2)]
    for k, flow in enumerate(flows):
        flow.part = "X_pca"
        sdnlab.save(flow, tmp_path / f"{k}.safetensors")
    with pytest.warns(sdnlab.InputWarning, match="dropped"):
        found = sdnlab.annotate(flows, data, "kind", fates=["busy"], draws=10)
    assert [*found.index[found["fate_other"].isna()]] == ["cell 3"]
    assert_close(
        found["growth_sd"].values,
        found["growth"].abs().values * 2**0.5 / 3,
        equal_nan=True,
        atol=1e-6,
        rtol=0,
    )
    correlations = sdnlab.drivers(data, found)["fate_busy"]
    assert correlations["marker"] > 0.9 > 0.3 > abs(correlations["noise"])
    assert np.isnan(correlations["clock"])

    data.write_h5ad(file := tmp_path / "cells.h5ad")
    flags = "--data", file, "--label", "kind", "--fate", "busy", "--draws", 10
    outs = "--out", tmp_path / "out.csv", "--drivers", tmp_path / "genes.csv"
    _, (record,) = command("fates", *sorted(tmp_path.glob("*.safetensors")), *flags, *outs)
    assert record["drivers"]["fate_busy"][0] == "marker"
    written = pd.read_csv(tmp_path / "out.csv", index_col=0)
    pd.testing.assert_frame_equal(written, found, check_names=False, check_index_type=False)


def test_only_a_prediction_goes_on_after_the_last_snapshot(tmp_path, command):
    assert made_up().predict(ONE, 60).points.isfinite().all()
    sdnlab.save(made_up(), model := tmp_path / "flow.safetensors")
    (file := tmp_path / "a.csv").write_text("a,b\n0,0\n1,1\n")
    flags = "flow", file, "--model", model, "--duration", 60, "--out"
    _, (record,) = command(*flags, tmp_path / "late.csv")
    assert record["time"] == 60 and "mass" not in record
    assert command(*flags, tmp_path / "never.csv", "--start", 50)[0]
    assert not (tmp_path / "never.csv").exists()


def test_the_ancestry_of_a_fate_that_nobody_reaches_is_undefined():
    found = made_up().scaled(noise=0).descendants(Measure(SIDES["left"]), 1, SIDES)
    assert found.ancestry(torch.ones(1))[0].tolist() == pytest.approx([1, math.nan], nan_ok=True)


def test_cells_of_another_embedding_are_refused_and_a_part_of_the_flows_own_is_not():
    flow, data = sdnlab.load("fates"), dividing(seed=5)
    pairs = zip(data.times, data.clouds, strict=True)
    table = pd.concat(pd.DataFrame(c.points, columns=["x", "y"]).assign(time=t) for t, c in pairs)
    for own in table, table[table["y"] < 0], table[table["time"] == 1].assign(time=1.2):
        assert sdnlab.annotate(flow, own)["growth"].notna().all()
    with pytest.raises(InputError, match="not the cells that the flow was learnt from"):
        sdnlab.annotate(flow, table.assign(x=table["x"].mean() * 2 - table["x"]))
    with pytest.warns(sdnlab.InputWarning, match="saw none at time 0"):
        flow.growth(data.clouds[-1])


@pytest.mark.parametrize("name", [None, "barcode", "cell"])
def test_the_command_names_the_cells_as_their_file_does(tmp_path, command, name):
    sdnlab.save(learnt(), model := tmp_path / "flow.safetensors")
    cells().rename_axis(name).to_csv(file := tmp_path / "cells.csv")
    command("fates", model, "--data", file, "--out", tmp_path / "out.csv")
    assert [*pd.read_csv(tmp_path / "out.csv")["cell"]] == [*cells().index]


ONE = Measure([[0.0, 0]])
BAD = {
    "'right' has no cells": lambda: made_up().fates(ONE, 1, SIDES | {"right": np.zeros((0, 2))}),
    "two or more fates": lambda: made_up().fates(ONE, 1, {"left": ONE}),
    "dimension": lambda: made_up().fates(ONE, 1, SIDES | {"right": [[1.0, 2, 3]]}),
    "the duration": lambda: made_up().fates(ONE, -1, SIDES),
    "the start": lambda: made_up().predict(ONE, 1, start=math.nan),
    "noise": lambda: made_up().scaled(noise=-1),
    "two or more snapshots": lambda: Snapshots((0.0,), (ONE,)),
    "parts are growth": lambda: Plan("flow", without="fate").make(open_snapshots(cells())),
    "'dead' has no cells": lambda: sdnlab.annotate(made_up(), cells(), "kind", fates=["dead"]),
    "`group` is empty": lambda: made_up().ancestors(ONE, 1, np.zeros((0, 2)), ONE),
    "the time is 100, but": lambda: made_up().growth(ONE, time=100),
    "the start is -1, but": lambda: made_up().predict(ONE, 1, start=-1),
    "duration is 60, but": lambda: made_up().mass(ONE, 60),
    "duration is 4, but": lambda: made_up().fates(ONE, 2, SIDES, start=2),
    "'hour' is 24, but .* 0 to 3": lambda: sdnlab.annotate(made_up(), cells()),
    "AnnData is empty": lambda: sdnlab.annotate(made_up(), anndata.AnnData(np.zeros((0, 2)))),
    "DataFrame is empty": lambda: sdnlab.annotate(made_up(), cells()[:0]),
    "no snapshot at time 5": lambda: sdnlab.annotate(made_up(), cells(), "kind", until=5),
    "have one fate": lambda: sdnlab.annotate(made_up(), cells().assign(kind="a"), "kind"),
    "at time 24": lambda: open_snapshots(cells().assign(a=lambda t: t["a"].mask(t["hour"] == 24))),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_names_its_cause(cause):
    with pytest.raises(InputError, match=cause):
        BAD[cause]()


def test_a_stored_flow_with_growth_still_gives_the_answers_that_it_gave():
    """Every later release must pass this with the files unchanged."""
    stored = json.loads((FIXTURES / "growing-flow-format-3.json").read_text())
    model, cloud = (
        sdnlab.load(FIXTURES / "growing-flow-format-3.safetensors"),
        Measure(stored["points"]),
    )
    for noise, (points, weights) in zip((0, 1), stored["answers"], strict=True):
        later = model.scaled(noise=noise).predict(cloud, 2, start=0.3)
        assert later.points.numpy() == pytest.approx(np.array(points), abs=1e-4)
        assert later.weights.tolist() == pytest.approx(weights, abs=1e-4)


@pytest.mark.parametrize("without", [None, "growth,noise,interaction,time"])
def test_a_lone_cell_repeated_cells_and_a_constant_column_train(without):
    rows = [[[0.0, 7]], [[1.0, 7]] * 12, [[2.0, 7], [3, 7], [2, 7]]]
    data = Snapshots((0.0, 1.0, 1e3), tuple(map(Measure, rows)))
    fit(
        task := Plan("flow", steps=3, points=7, without=without).make(data),
        ProcessGroup(torch.device("cpu")),
    )
    assert task.validate()["validation_w2"] < 3


def fitted_briefly(*clouds):
    data = Snapshots(tuple(map(float, range(len(clouds)))), tuple(map(Measure, clouds)))
    task = Plan("flow", steps=200, points=64, width=16).make(data)
    fit(task, ProcessGroup(torch.device("cpu")))
    return task.model, data.clouds[0]


def test_a_group_that_moves_far_keeps_its_pace_its_width_and_its_weights():
    rng = np.random.default_rng(0)
    flow, first = fitted_briefly(
        *(rng.standard_t(5, (300, 2)) + np.r_[12 * t, 0] for t in range(3))
    )
    for time in (0.25, 0.5, 0.75):
        cloud = flow.predict(first, time)
        assert cloud.mean()[0] == pytest.approx(12 * time, abs=1.5)
        assert cloud.points[:, 1].std() > 0.75 * first.points[:, 1].std()
        assert 1 / cloud.weights.square().sum() > 0.9 * 300


def test_fewer_cells_cut_across_a_region_where_none_was_seen(monkeypatch):
    def arc(angles):
        return np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.04, (len(angles), 2))

    rng = np.random.default_rng(0)
    clouds, crossing = (arc(rng.uniform(0, 0.5, 400)), arc(3 * rng.random(400) ** 0.5)), []
    for cost in (loss._ASIDE, 0):
        monkeypatch.setattr(loss, "_ASIDE", cost)
        flow, first = fitted_briefly(*clouds)
        crossing.append((flow.predict(first, 0.5).points.norm(dim=1) < 0.7).double().mean().item())
    assert crossing[0] < 0.8 * crossing[1]


def test_fates_need_earlier_cells_and_a_column_that_drowns_the_others_is_named():
    table = cells()
    with pytest.raises(InputError, match="no cell is from before it"):
        sdnlab.annotate(learnt(), table[table["hour"] == 0], "kind")
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)) * [1, 900, 1], columns=["a", "depth", "c"])
    with pytest.warns(sdnlab.InputWarning, match="depth.* times as much"):
        Plan("flow").make(open_snapshots(table.assign(day=np.arange(60) % 2)))
