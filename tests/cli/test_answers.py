"""What the models and commands do with names, wild values, long tables and huge clouds."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, InputWarning, Measure, dynamics
from sdnlab.cli import main
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.snapshots import Snapshots
from sdnlab.models import Architecture, Classifier, Scaling, save
from sdnlab.training import Plan, train
from sdnlab.training.fitting import fitted_scaling

FIXTURES = Path(__file__).parents[1] / "fixtures"
MARKERS = ("CD3", "CD4", "CD8", "CD19")


@pytest.fixture(autouse=True)
def _no_unexpected_warning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="error", category=InputWarning):
        yield


@pytest.fixture
def run(capsys):
    """Runs a command line, and gives its status, its JSON objects and its standard error."""

    def run(line):
        status = main([*line.split(), "--json"])
        out, err = capsys.readouterr()
        return status, [json.loads(row) for row in out.splitlines()], err

    return run


def table(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def cohort(wild=None, value=0.0):
    """Forty samples whose classes differ by a unit shift. The last eight validate."""
    x, labels = normal(40, 200, 4), np.arange(40) % 2
    x += labels[:, None, None]
    if wild is not None:
        x[wild, 0, 1] = value
    clouds = Clouds.pack([*map(Measure, x)], labels, [f"{k}.csv" for k in range(40)])
    splits = clouds.select(slice(32)), clouds.select(slice(32, None))
    return Dataset("own", ("a", "b"), *splits, columns=MARKERS)


@pytest.mark.parametrize(("wild", "value"), [(3, 999999), (35, -3.4e38)])
def test_one_wild_cell_is_named_and_does_no_harm(wild, value):
    with pytest.warns(InputWarning, match=f"'CD4' of '{wild}.csv'"):
        task = Plan("classifier", steps=30, points=64, depth=1).make(cohort(wild, value))
    assert train(task, "run")["validation_accuracy"] == 1
    assert task.report()["baseline_accuracy"] == 1
    model, cloud = sdnlab.load("run"), cohort(wild, value).split("all")[wild]
    with pytest.warns(InputWarning, match="clipped"):
        assert model.predict(cloud)[1] > 0.5


@pytest.mark.parametrize("count", [1, 40, 500])
def test_a_scaling_ignores_strays_but_not_long_tails_or_sparse_columns(count):
    rng = np.random.default_rng(0)
    x = np.stack([rng.normal(size=8000), rng.lognormal(size=8000), rng.random(8000) < 0.003], 1)
    wild = x.copy()
    wild[:count, 0] = -9999 * rng.uniform(1, 1000, count)
    scaling = fitted_scaling("fixed", Clouds.pack([Measure(wild)], [0]), None)
    assert scaling.scale == pytest.approx([x[count:, 0].std(), *x[:, 1:].std(0)])
    assert scaling.beyond(torch.from_numpy(wild)).sum(0).tolist() == [count, 0, 0]


def test_a_flow_leaves_a_stray_out():
    x = normal(2, 100, 2)
    x[1, 7] = 1e6
    with pytest.warns(InputWarning, match="at time 5: left out 1 "):
        task = Plan("flow").make(Snapshots((0, 5), (Measure(x[0]), Measure(x[1]))))
    assert task.model.scaling.scale[0] == pytest.approx(2**0.5, rel=0.1)


@pytest.mark.parametrize("model", ["digits", FIXTURES / "run-format-1"])
@pytest.mark.parametrize("mark", [-3.4e38, 1e300])
def test_a_mark_for_no_data_gives_a_warning_and_no_nan(model, mark, run):
    table("a.csv", x=[mark, *normal(99)], y=normal(100, seed=1))
    status, (record,), err = run(f"classify a.csv --model {model}")
    assert (status, sum(record["probabilities"].values())) == (0, pytest.approx(1))
    assert err.splitlines()[-1].startswith("a.csv: warning: ")
    assert "far" in err


@pytest.mark.parametrize("copies", [1, 5000])
def test_a_single_point_is_no_digit(copies, run):
    table("a.csv", x=[0.3] * copies, y=[7.1] * copies)
    _, (record,), _ = run("classify a.csv")
    assert record["label"] == "No digit"
    assert max(record["probabilities"].values()) == pytest.approx(0.1)


def test_a_sinkhorn_flow_passes_a_shared_stray(run):
    a, b = normal(100, 2), normal(100, 2, seed=1) + 2
    a[0] = b[0] = 1e4
    np.save("a.npy", a), np.save("b.npy", b)
    assert run("flow a.npy --energy sinkhorn --target b.npy --out c.npy")[::2] == (0, "")
    assert sdnlab.wasserstein(Measure(np.load("c.npy")), Measure(b)) < 0.02


def test_a_flow_that_cannot_reach_its_target_says_so(run):
    np.save("a.npy", normal(1, 2)), np.save("b.npy", np.vstack([normal(99, 2), [1e4, 0]]))
    assert "stopped short" in run("flow a.npy --energy sinkhorn --target b.npy --out c.npy")[2]


def test_models_match_columns_by_name():
    data, order = cohort(), [2, 0, 3, 1]
    cloud = data.train[0]
    turned = Measure(cloud.points[:, order]).named([MARKERS[k].lower() for k in order])
    wider = Measure(torch.cat([turned.points, cloud.points[:, :1]], 1))
    wider = wider.named([*turned.columns, "other"])
    classifier = Plan("classifier").make(data).model.eval()
    vae = Plan("vae", latent=4).make(data).model.eval()
    flow = Plan("flow").make(Snapshots((0, 1), (cloud, data.train[1]), MARKERS)).model
    calls = classifier.predict, classifier.attribution, vae.encode, flow.velocity
    for call in (*calls, lambda cloud: flow.predict(cloud, 1).points):
        assert_close((call(turned), call(wider)), (call(cloud),) * 2)
        with pytest.raises(InputError, match="CD19"):
            call(cloud.named(["a", "b", "c", "d"]))
    assert flow.predict(turned, 1).columns == vae.decode([0] * 4).columns == MARKERS


def test_clouds_meet_each_other_by_name():
    a = Measure(normal(30, 2) * [1, 5]).named(["u", "v"])
    b = Measure(a.points.flip(1)).named(["v", "u"])
    assert sdnlab.wasserstein(a, b) == 0
    assert sdnlab.sinkhorn(a, b, 1) < 1e-6
    assert_close(*Measure.stack([a, b]).points)
    end = dynamics.rollout(dynamics.Descent(dynamics.EnergyDistance(b)), a, 3)
    assert_close(end.points, a.points)
    with pytest.warns(InputWarning, match="by position"):
        sdnlab.wasserstein(a, b.named(["v", "w"]))
    sdnlab.write("b.csv", b)
    assert list(pd.read_csv("b.csv")) == ["v", "u"]


def test_birds_velocities_are_found_by_name():
    birds = Measure(normal(20, 4) * [1, 1, 0.02, 0.02])
    mixed = Measure(birds.points[:, [0, 2, 1, 3]]).named(["x", "vx", "y", "vy"])
    for call in (sdnlab.load("flock").predict, dynamics.CuckerSmale().limit):
        assert_close(call(mixed).points, call(birds).points)


def test_the_command_matches_columns_that_were_chosen_in_another_order(run):
    save(Plan("classifier").make(cohort()).model, "m.safetensors")
    table("a.csv", **dict(zip(MARKERS, normal(4, 50) + np.arange(4)[:, None], strict=True)))
    line = "classify a.csv --model m.safetensors"
    assert run(f"{line} --columns CD4,CD3,CD19,CD8") == run(line)
    pd.read_csv("a.csv").iloc[:, ::-1].to_csv("b.csv", index=False)
    found = sdnlab.load("m.safetensors").predict(sdnlab.read("b.csv")).tolist()
    assert found == pytest.approx([*run(line)[1][0]["probabilities"].values()])


@pytest.mark.parametrize(
    ("line", "column", "values"),
    [
        ("classify a.csv", "sample", ["p", "q"]),
        ("classify a.csv --columns x,y", "Donor_ID", [1, 2]),
        ("flock a.csv --out b.csv --predict", "frame", [0, 1]),
        ("flock a.csv --out b.csv --predict", "time (s)", [0.1, 0.2]),
    ],
)
def test_a_table_of_several_clouds_is_not_pooled_unasked(line, column, values, run):
    rows = dict(
        zip(["x", "y", "vx", "vy"][: 4 if "flock" in line else 2], normal(4, 40), strict=False)
    )
    table("a.csv", **rows, **{column: values * 20})
    assert column in run(line)[1][0]["error"]
    assert run(f"{line} --pool")[0] == 0
    assert column in run("distance a.csv a.csv")[2]
    table("a.csv", **rows, **{column: values[:1] * 40})
    assert run(line)[0] == 0


@pytest.mark.parametrize(
    "line",
    [
        "train flow --data cells.csv --out run --group a",
        "train flow --data cells.csv --out run --sample a",
        "train flow --out run --time t",
        "train flock --out run --columns a",
        "train classifier --data toy --out run --label a",
        "train classifier --data toy --out run --no-header",
        "train vae --data toy --out run --farthest",
        "train vae --data toy --out run --time t",
        "evaluate flow --split test",
        "evaluate flock --label a",
        "evaluate vae --data toy --points 9",
        "evaluate digits --data mnist-sample --brush 0.1",
        "classify cells.csv --towards 3",
        "classify cells.csv --up y",
        "classify cells.csv --foreground dark",
        "distance a.npy b.ply --decimal ,",
        "train flow --data cells.csv --out run --part a",
        "flock cells.csv --out b.csv --predict --patience 9",
        "flow cells.csv --out b.csv --energy ring --blur 1",
    ],
)
def test_a_flag_without_a_use_is_refused(line, run):
    table("cells.csv", time=[0, 1] * 20, a=normal(40), b=normal(40, seed=1))
    flag = [word for word in line.split() if word.startswith("--")][-1]
    assert run(line)[1][0]["error"].startswith(f"{flag} does not go with")


def test_a_flow_trains_under_an_arcsinh_and_takes_raw_values(run):
    time, z = np.arange(200) % 2, normal(2, 200) + 3
    table("raw.csv", time=time, a=5 * np.sinh(z[0] + time), b=5 * np.sinh(z[1]))
    table("taken.csv", time=time, a=z[0] + time, b=z[1])
    scores = [
        run(f"train flow --data {data} --steps 2 --out {out}")[1][0]["validation_w2"]
        for data, out in [("raw.csv --arcsinh 5", "raw"), ("taken.csv", "taken")]
    ]
    assert scores[0] == pytest.approx(scores[1], rel=1e-3)
    raw, taken = (run(f"evaluate {name} --data {name}.csv")[1][0] for name in ("raw", "taken"))
    assert raw["snapshots"][0] == pytest.approx(taken["snapshots"][0], rel=1e-3)
    drift = sdnlab.load("raw").velocity(Measure(5 * np.sinh(z.T))) / torch.tensor(5 * np.cosh(z.T))
    assert_close(drift.float(), sdnlab.load("taken").velocity(Measure(z.T)), atol=1e-3, rtol=0)


def test_evaluate_knows_the_clouds_that_trained_the_model(run):
    rows = pd.read_csv(old := FIXTURES / "run-format-1.csv")
    run(f"train classifier --data {old} --steps 1 --out run")
    rows[rows["sample"] != rows["sample"][0]][::-1].to_csv("some.csv", index=False)
    rows.assign(x=rows["x"] + 0.01).to_csv("other.csv", index=False)

    def warned(line):
        status, _, err = run(f"evaluate {line}")
        return status == 0 and "sdnlab: warning: some of these clouds trained" in err

    assert warned("run --data some.csv")
    assert warned(f"{FIXTURES / 'run-format-1'} --data {old}")
    assert not warned("run --data other.csv")
    assert not warned(f"run --data {old} --split validation")


@pytest.mark.parametrize(
    ("trunk", "radii", "kind"),
    [
        ("blocks", (), "fixed"),
        ("blocks", (0.5,), "cloud"),
        ("paper", (), "axes"),
        ("deep-sets", (), "cloud"),
        ("pointnet", (), "fixed"),
    ],
)
def test_a_cloud_taken_in_parts_has_the_answer_of_the_whole(trunk, radii, kind, monkeypatch):
    """Copies of a small cloud's atoms, with one left heavy and some padding, are that measure."""
    monkeypatch.setattr("sdnlab.models.parts.VALUES", 1)
    monkeypatch.setattr("sdnlab.sums.PIECE", 5000)
    scaling = Scaling(kind, *[(50.0, 50.0), (1.0, 2.0)] * (kind == "fixed"))
    model = Classifier("abc", 2, Architecture(trunk, (8,), radii, 16), scaling).eval()
    x, copies = normal(51, 2) * [1, 2] + 50, np.array([1] + [400] * 50)
    w = np.array([20.0] + [1] * 50)
    small = Measure(x, w)
    rows, weights = np.repeat(x, copies, 0), np.repeat(w / copies, copies)
    large = Measure(np.vstack([rows, normal(99, 2)]), [*weights, *[0] * 99])
    widest, pool = [], model.trunk.pool
    monkeypatch.setattr(model.trunk, "pool", lambda c: widest.append(c.size) or pool(c))
    assert_close(model(large), model(small), atol=2e-4, rtol=0)
    assert max(widest) < 4096
    if trunk != "pointnet":
        effects = model.influence(large)[1:-99].view(50, 400).mean(1)
        assert_close(effects, model.influence(small)[1:], atol=5e-3, rtol=0.05)


def test_moving_models_give_each_atom_of_a_large_cloud_its_own_row(monkeypatch):
    birds = Measure(normal(9000, 4) * [2, 1, 0.05, 0.02] + normal(9000, 1, seed=1) ** 2 * 0.02)
    cells = birds.with_points(birds.points[:, :2] / 3)
    flock, flow = sdnlab.load("flock"), sdnlab.load("flow")

    def moves():
        with torch.no_grad():
            return flock.predict(birds).points - birds.points[:, :2], flow.velocity(cells)

    whole = moves()
    monkeypatch.setattr("sdnlab.models.parts.VALUES", 1)
    for found, expected in zip(moves(), whole, strict=True):
        assert 0 < (found - expected).norm() < 0.1 * expected.norm()


def test_the_command_names_the_file_of_a_wild_cell(run):
    for k, x in enumerate(normal(10, 50, 2)):
        Path("data", "ab"[k % 2]).mkdir(parents=True, exist_ok=True)
        x[0, 0] = 999999 * (k == 3)
        np.save(f"data/{'ab'[k % 2]}/{k}.npy", x)
    assert "'b/3.npy'" in run("train classifier --data data --steps 1 --out run")[2]
