import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.spatial.distance import cdist, pdist
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure, kernels, nn
from sdnlab.data.builtin.flocks import PAPER_VELOCITIES, paper_scene
from sdnlab.data.painting import Flock, paint
from sdnlab.dynamics import CuckerSmale, NoFlockError, rollout, trajectory
from sdnlab.dynamics.flock import observe
from sdnlab.kernels import alignment
from sdnlab.training.tasks.flock import evaluate_flock

PSI = {"figures": lambda r: (1 + (r / 0.7) ** 2) ** -0.6, "text": lambda r: 1 / (1 + r**0.6)}


def birds(*shape):
    return Measure(torch.randn(*shape).double(), torch.rand(*shape[:-1]).double() + 0.1)


def paper_case(n=60):
    return paper_scene(PAPER_VELOCITIES[0], n, np.random.default_rng(0))


@pytest.mark.parametrize("kernel", PSI)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_step_is_one_elementary_block(path, kernel, d):
    def f(x, y):
        (p, v), (q, u) = x.chunk(2, -1), y.chunk(2, -1)
        new = v + 1.3 * 0.2 * PSI[kernel]((p - q).norm(dim=-1, keepdim=True)) * (u - v)
        return torch.cat([p + 1.3 * new, new], -1)

    cloud = birds(2, 37, 2 * d)
    expected, step = nn.Elementary(f)(cloud).points, CuckerSmale(kernel=kernel)
    assert_close(step(cloud).points, expected)
    assert_close(step(cloud.to(torch.float32)).points, expected.float())


def test_momentum_is_kept(path):
    cloud = birds(40, 6)
    for dtype, error in ((torch.float64, 1e-13), (torch.float32, 1e-6)):
        end = rollout(CuckerSmale(), cloud.to(dtype), 200)
        assert (end.mean() - cloud.mean())[3:].abs().max() < error


@pytest.mark.parametrize("kernel", PSI)
def test_small_steps_meet_scipys_integrator_at_first_order(kernel):
    cloud = birds(12, 4)

    def slope(_, state):
        p, v = np.hsplit(state.reshape(-1, 4), 2)
        pull = PSI[kernel](cdist(p, p)) * cloud.weights.numpy()
        return np.hstack([v, 0.2 * (pull @ v - pull.sum(1, keepdims=True) * v)]).ravel()

    exact = solve_ivp(slope, (0, 4), cloud.points.numpy().ravel(), rtol=1e-10, atol=1e-12).y[:, -1]
    ends = [
        rollout(CuckerSmale(kernel=kernel, dt=4 / n), cloud, n).points.numpy() for n in (100, 400)
    ]
    coarse, fine = (np.abs(end.ravel() - exact).max() for end in ends)
    assert fine < 5e-3
    assert coarse / fine == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("share", [0.3, 0.8, 1.05, 3])
def test_two_birds_flock_exactly_below_the_threshold(share):
    step, gap = CuckerSmale(coupling=1, reach=1, exponent=1, dt=0.002), 0.5
    speed = share * (math.pi / 2 - math.atan(gap))
    pair = Measure([[0, 0, 3, 1], [gap, 0, 3 + speed, 1]])  # with a drift, which must not matter
    with kernels.use("compiled"):
        if share > 1:
            with pytest.raises(NoFlockError, match=r"do not flock.*ever undo"):
                step.limit(pair)
            return
        end = step.limit(pair)
    assert torch.pdist(end.points).item() == pytest.approx(
        math.tan(speed + math.atan(gap)), rel=0.01
    )
    assert end.mean().tolist() == pytest.approx([gap / 2, 0], abs=1e-5)


def test_the_limit_is_where_a_long_rollout_ends(path):
    cloud = paper_case(20)
    cloud = cloud.with_points(cloud.points + torch.tensor([5e6, 0, 0.3, 0.1]))
    far = rollout(CuckerSmale(), cloud, 3000).points[:, :2] - 3000 * 1.3 * cloud.mean()[2:]
    assert_close(
        CuckerSmale().limit(Measure.stack([cloud, cloud])).points[1], far, atol=2e-3, rtol=0
    )


def test_slow_birds_run_out_of_patience_and_the_texts_kernel_always_flocks():
    pair = Measure([[0, 0, 0, 0], [5, 0, 0.44, 0]])
    with pytest.raises(NoFlockError, match="by time"):
        CuckerSmale().limit(pair, patience=100)
    assert torch.pdist(CuckerSmale(kernel="text").limit(pair).points) < 30


@given(
    kernel=st.sampled_from(list(PSI)),
    coupling=st.sampled_from([0, 0.2, 1, 30]),
    reach=st.sampled_from([1e-3, 0.7, 1e3]),
    exponent=st.sampled_from([0, 0.05, 2, 50]),
    n=st.sampled_from([1, 2, 20]),
    scale=st.sampled_from([0, 1]),
    which=st.sampled_from(["torch", "compiled"]),
)
def test_no_setting_makes_a_bird_faster_than_the_fastest(n, scale, which, **settings):
    rows = torch.randn(n, 4) * torch.tensor([scale, scale, 1, 1])
    with kernels.use(which):
        end = rollout(CuckerSmale(**settings), Measure(rows), 4).points
    assert end.isfinite().all()
    assert end[:, 2:].norm(dim=1).max() <= rows[:, 2:].norm(dim=1).max() * (1 + 1e-5)


@pytest.mark.parametrize("kernel", PSI)
def test_a_rollout_is_differentiable(kernel, monkeypatch):
    monkeypatch.setattr(alignment, "_PAIRS", 8)
    cloud, step = birds(4, 4), CuckerSmale(kernel=kernel)
    inputs = cloud.points.requires_grad_(), cloud.weights.clone().requires_grad_()
    assert torch.autograd.gradcheck(lambda *a: rollout(step, Measure(*a), 2).points, inputs)


def test_any_block_can_be_rolled_out():
    halve, cloud = nn.PushForward(lambda x: x / 2), Measure([[8]])
    assert [state.points.item() for state in trajectory(halve, cloud, 3)] == [8, 4, 2, 1]
    assert [rollout(halve, cloud, steps).points.item() for steps in (0, 3)] == [8, 1]


def test_observations():
    cloud = birds(50, 4)
    v, w = cloud.points[:, 2:].numpy(), cloud.weights.numpy()
    assert observe(cloud) == pytest.approx(
        {
            "spread": np.trace(np.cov(v.T, aweights=w, bias=True)) ** 0.5,
            "vx": w @ v[:, 0],
            "vy": w @ v[:, 1],
            "diameter": pdist(cloud.points[:, :2]).max(),
        },
        rel=2e-3,
    )


def test_painted_birds_are_shared_by_area_and_stay_when_more_come():
    flocks = [
        Flock(np.array([[9.0, 9]]), (1, 0), 1),
        Flock(np.array([[0.0, 0], [5, 0]]), (0, 1), 1),
    ]
    rows, members = paint(flocks, 2000, seed=0)
    assert np.bincount(members).tolist() == pytest.approx([500, 1500], abs=2)
    assert rows[members == 1].mean(0) == pytest.approx([2.5, 0, 0, 1], abs=0.1)
    assert np.array_equal(paint(flocks, 10, seed=0)[0], rows[:10])


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: CuckerSmale()(birds(5, 3)), "dimension 3"),
        (lambda: CuckerSmale(dt=0), "dt"),
        (lambda: CuckerSmale(coupling=math.nan), "coupling"),
        (lambda: CuckerSmale(kernel="gaussian"), "kernel"),
        (lambda: rollout(CuckerSmale(), birds(5, 4), -1), "steps"),
        (lambda: sdnlab.load("flock").predict(birds(5, 6)), "dimension 6"),
    ],
)
def test_misuse_names_its_cause(action, cause):
    with pytest.raises(InputError, match=cause):
        action()


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("angle", [0.7, math.pi, 4])
def test_the_predictor_respects_translation_rotation_and_drift(angle, symmetric):
    model, rows = sdnlab.load("flock"), paper_case().points
    rows = torch.cat([rows, -rows]) if symmetric else rows
    turn = torch.tensor(
        [[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]
    ).double()
    moved = rows @ torch.block_diag(turn, turn) + torch.tensor([5e6, -40, 2, 0.3])
    expected = model.predict(Measure(rows)).points @ turn + torch.tensor([5e6, -40])
    assert_close(model.predict(Measure(moved)).points, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("rows", [[[1, 2, 3, 4]], [[1, 2, 0.5, 0], [1, 2, 0.5, 0], [7, 0, 0.5, 0]]])
def test_birds_that_agree_are_their_own_limit(rows):
    cloud = Measure(rows)
    assert_close(sdnlab.load("flock").predict(cloud).points, cloud.points[:, :2])
    assert_close(CuckerSmale().limit(cloud).points, cloud.points[:, :2])


def test_the_shipped_predictor_meets_its_targets():
    scores = evaluate_flock(sdnlab.load("flock"), scenes=5)
    assert max(scores["paper_errors"]) <= 0.05
    assert scores["median_error"] <= 0.15


def test_the_command_simulates_predicts_and_reports_parting(tmp_path, command):
    cloud, file, out = paper_case(), tmp_path / "birds.csv", tmp_path / "limit.csv"
    sdnlab.write(file, cloud, ["x", "y", "vx", "vy"])
    for flags, expected in (
        ([], CuckerSmale().limit(cloud)),
        (
            ["--kernel", "text", "--coupling", 0.5],
            CuckerSmale(kernel="text", coupling=0.5).limit(cloud),
        ),
        (["--predict"], sdnlab.load("flock").predict(cloud)),
    ):
        assert command("flock", file, "--out", out, *flags)[0] == 0
        assert out.read_text().startswith("x,y\n")
        assert_close(sdnlab.read(out).points, expected.points)
    kept = out.read_text()
    for flags, cause in (
        (["--exponent", 2], "do not flock"),
        (["--predict", "--dt", 1], "figures' dynamics"),
    ):
        status, (record,) = command("flock", file, "--out", out, *flags)
        assert (status, out.read_text()) == (1, kept)
        assert cause in record["error"]


@pytest.mark.parametrize("recipe", ["general", "sinkhorn"])
def test_a_predictor_can_be_trained_and_used(recipe, tmp_path, command):
    status, (report,) = command(
        "train", "flock", "--recipe", recipe, "--steps", 2, "--out", tmp_path / "run"
    )
    assert (status, report["step"]) == (0, 2)
    assert 0 < report["validation_median_error"] < 10
    assert sdnlab.load(tmp_path / "run").predict(paper_case()).points.shape == (60, 2)
    assert (
        "not a classifier"
        in command("classify", "any.csv", "--model", tmp_path / "run")[1][0]["error"]
    )


def test_the_command_needs_velocities_and_finds_them_by_name(tmp_path, command):
    file, out = tmp_path / "birds.csv", tmp_path / "limit.csv"
    file.write_text("x,y\n1,2\n3,4\n")
    assert "birds need" in command("flock", file, "--out", out)[1][0]["error"]
    file.write_text("vx,vy,px,py\n0,0,1,2\n0,0,3,4\n")
    command("flock", file, "--out", out)
    assert sdnlab.read(out).points.tolist() == [[1, 2], [3, 4]]
