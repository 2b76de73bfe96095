"""A law of motion learnt from tracks, and the paper's dynamics in other units."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.cli import main
from sdnlab.data.builtin import school
from sdnlab.dynamics import CuckerSmale, order, rollout
from sdnlab.models import LearntMotion
from sdnlab.models.laws import Sizes, bounded, nearness
from sdnlab.models.motion import Recording
from sdnlab.training import Plan, train
from sdnlab.training.tasks.motion.scores import evaluate_motion
from tests.tracking import cucker_smale_film, from_film, long_table

SMALL = school.simulated(10, 60, seed=2)


def random_law(d):
    torch.manual_seed(0)
    model = LearntMotion(Recording((0.0,) * d), Sizes(fastest=99, farthest=9), (8,), False)
    for tensor in model.parameters():
        tensor.data.normal_(0, 0.1)
    return model.double()


def command(capsys, *words):
    status = main([*map(str, words)])
    return status, *capsys.readouterr()


@pytest.mark.parametrize("d", [2, 3])
def test_moving_turning_or_mirroring_the_group_does_the_same_to_its_next_frame(d):
    law, rows = random_law(d), torch.randn(20, 2 * d).double()
    turn = Rotation.from_rotvec([0.4 * (d - 2), 0, 1.1]).as_matrix()[:d, :d] * [-1, 1, 1][:d]
    both, shift = torch.block_diag(*[torch.tensor(turn)] * 2), torch.tensor([1e6] * d + [0] * d)
    assert_close(law(Measure(rows @ both + shift)).points - shift, law(Measure(rows)).points @ both)


def test_the_interaction_is_an_elementary_block():
    model = random_law(2)
    law, birds = model.law("learnt"), Measure(torch.randn(15, 4).double(), torch.rand(15).double())

    def force(x, y):
        """The pair's term times its attention, and the attention itself."""
        offset, (speed, heading) = y[..., :2] - x[..., :2], law.heading(x[..., 2:])
        r = (offset.square().sum(-1, keepdim=True) + 0.05**2).sqrt()
        towards, relative = offset / r, y[..., 2:] - x[..., 2:]
        scale = (relative.square().sum(-1, keepdim=True) + 0.25).rsqrt()
        bearing, closing, overtaking = (
            (a * b).sum(-1, keepdim=True)
            for a, b in [(towards, heading), (relative, towards), (relative, heading)]
        )
        seen = bounded(r), bearing, bounded(speed).expand_as(r), 2 * closing * scale
        wait = (-closing * r).relu() / (relative.square().sum(-1, keepdim=True) + 0.05)
        miss = ((offset + wait * relative).square().sum(-1, keepdim=True) + 0.05**2 + 0.2**2).sqrt()
        moving = 2 * overtaking * scale, 3 - 1.5 * scale, bounded(2 * miss), bounded(wait / 2)
        a, b, c, aside = (8 * law.pairs(torch.cat([*seen, *moving], -1))).split(1, -1)
        aside = aside / (miss * (1 + miss**2))
        a, b = a + aside * r, b + aside * wait
        term = a * towards + 0.1 * b * relative + c * (1 - 0.05 / r) * heading
        return nearness(r) * torch.cat([term, torch.ones_like(r)], -1)

    terms, attention = sdnlab.nn.Elementary(force)(birds).points.split([2, 1], 1)
    v = birds.points[:, 2:]
    v = v + law.own(v) + terms / attention
    assert_close(model(birds, alignment=0.1).points, torch.cat([birds.points[:, :2] + v, v], 1))


def test_the_fitted_model_is_cucker_smale_with_the_parameters_that_it_reports():
    law, birds = sdnlab.load("motion"), school.simulated().birds(50)
    expected = CuckerSmale(**(fitted := law.cucker_smale()) | {"coupling": fitted["coupling"] / 4})
    found = law(birds, "cucker-smale", alignment=0.25)
    assert_close(found.points, expected(birds).points, atol=0.01, rtol=0)


@pytest.mark.slow
def test_a_known_kernel_is_recovered_from_noisy_tracks(tmp_path):
    film = cucker_smale_film(24, 150, 0.3, 1.5, 0.7, 0.2)
    noisy = film + np.random.default_rng(2).normal(0, 0.004, film.shape)
    train(Plan("motion", steps=200, batch=12).make(from_film(noisy, 0.2)), tmp_path)
    apart = np.linalg.norm(film[:100, :, None] - film[:100, None], axis=-1)
    r = np.quantile(apart[apart > 0], np.linspace(0.05, 0.95, 7))
    found = sdnlab.load(tmp_path).kernel(r)[1].numpy()
    assert found == pytest.approx(0.3 * (1 + (r / 1.5) ** 2) ** -0.7, rel=0.15)


@pytest.mark.parametrize("walls", [[], ["--walls"]])
def test_lengths_a_thousand_times_as_long_give_results_a_thousand_times_as_long(
    walls, tmp_path, capsys
):
    reports, ends = [], []
    for scale in (1, 1000):
        long_table(SMALL, scale).to_csv(data := tmp_path / f"{scale}.csv", index=False)
        flags = (
            "--data",
            data,
            "--steps",
            8,
            "--horizon",
            4,
            "--out",
            (run := tmp_path / str(scale)),
        )
        assert command(capsys, "train", "motion", *flags, *walls)[0] == 0
        reports.append(json.loads(command(capsys, "evaluate", run, "--data", data, "--json")[1]))
        birds = Measure(SMALL.birds(20).points * scale)
        ends.append(rollout(sdnlab.load(run), birds, 5).points - birds.points)
    assert_close(ends[1], 1000 * ends[0], atol=20, rtol=0)
    small, large = (report["baselines"]["cucker_smale"] for report in reports)
    assert large == pytest.approx(
        small | {k: 1000 * small[k] for k in ("reach", "ade", "fde")}, 1e-3
    )
    assert reports[1]["relative_error"] == pytest.approx(reports[0]["relative_error"], 1e-3)
    assert "other units" in command(capsys, "evaluate", tmp_path / "1", "--data", data)[2]


def test_the_score_is_that_of_the_naive_formula():
    law, tracks = sdnlab.load("motion"), school.simulated().until(60)
    film, errors, steady = tracks.positions.reshape(40, 60, 2).swapaxes(0, 1), 0, 0
    for f in range(40, 52):
        end = rollout(law, law.start(tracks, f), 8).points[:, :2].detach().numpy()
        errors += np.square(end - film[f + 8]).sum()
        steady += np.square(film[f] + 8 * (film[f] - film[f - 1]) - film[f + 8]).sum()
    assert evaluate_motion(law, tracks)["relative_error"] == pytest.approx(errors / steady, 1e-3)


def test_the_last_third_never_trains(tmp_path):
    moved = replace(SMALL, positions=SMALL.positions * np.where(SMALL.frames < 40, 1, 1.1)[:, None])
    for name, tracks in (("a", SMALL), ("b", moved)):
        train(Plan("motion", steps=4).make(tracks), tmp_path / name)
    assert_close(*(sdnlab.load(tmp_path / name).state_dict() for name in "ab"), atol=0, rtol=0)


def test_the_shipped_law_beats_its_baselines_and_keeps_a_school_together(capsys):
    report = json.loads(command(capsys, "evaluate", "motion", "--json")[1])
    assert report["relative_error"] == pytest.approx(0.113, abs=0.002)
    assert all(each["relative_error"] > 0.2 for each in report["baselines"].values())
    law, tracks = sdnlab.load("motion"), school.simulated()
    with torch.no_grad():
        end = rollout(law, law.start(tracks, 600), 1000)
    assert (end.points[:, :2] - 370).norm(dim=1).max() < 370
    assert 10 < order(end)["spacing"] < 30


@pytest.mark.parametrize(
    ("tracks", "cause"),
    [
        (SMALL.until(20), "too few frames: a horizon of 8 takes 30"),
        (from_film(np.arange(40.0)[:, None, None] + np.eye(2)), "nobody ever changes velocity"),
        (school.simulated(1, 40), "no two individuals"),
    ],
)
def test_tracks_with_nothing_to_learn_are_refused(tracks, cause):
    with pytest.raises(InputError, match=cause):
        Plan("motion").make(tracks)


@pytest.mark.parametrize(("axes", "way"), [("xy", []), ("xy", ["--predict"]), ("xyz", [])])
def test_fitted_units_follow_the_files(axes, way, tmp_path, capsys):
    rows, limits = np.random.default_rng(0).normal(size=(25, 2 * len(axes))), []
    for scale in (3, 3000):
        table = pd.DataFrame(rows * scale, columns=[*axes, *(f"v{axis}" for axis in axes)])
        table.to_csv(file := tmp_path / "birds.csv", index=False)
        out = tmp_path / "limit.csv"
        said = command(capsys, "flock", file, "--out", out, "--fit-units", "--json", *way)[1]
        limits.append(pd.read_csv(out).to_numpy())
    assert limits[1] == pytest.approx(1000 * limits[0], 1e-4, 1)
    assert "--fit-units takes" in command(capsys, "flock", file, "--out", out, *way)[2]
    if not way:
        length, time = (json.loads(said)[f"unit_{name}"] for name in ("length", "time"))
        step = CuckerSmale(coupling=0.2 / time, reach=0.7 * length, dt=1.3 * time)
        assert limits[1] == pytest.approx(step.limit(Measure(3000 * rows)).points.numpy(), abs=30)


def test_one_frame_of_tracks_flies_with_its_ids(tmp_path, capsys):
    long_table(SMALL).drop(index=19).to_csv(file := tmp_path / "tracks.csv", index=False)
    flags = "flock", file, "--out", tmp_path / "limit.csv", "--fit-units"
    assert "choose a --frame" in command(capsys, *flags)[2]
    assert "run from 0 to 59" in command(capsys, *flags, "--frame", 60)[2]
    assert command(capsys, *flags, "--frame", 20)[0] == 0
    limit = pd.read_csv(tmp_path / "limit.csv")
    assert limit.id.tolist() == [*range(1, 10)]
    assert limit[["x", "y"]].mean().to_numpy() == pytest.approx(
        SMALL.birds(20).points[1:, :2].mean(0)
    )
