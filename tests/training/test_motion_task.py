"""A law of motion trains on several recordings, and stored runs of the mean-field law resume."""

import json
import shutil

import pytest
import torch
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError
from sdnlab.data import open_tracks
from sdnlab.data.builtin import school
from sdnlab.models.laws import Sizes
from sdnlab.models.walls import Walls
from sdnlab.training import Plan, train
from sdnlab.training.tasks.motion.mean_field import MeanFieldTask
from sdnlab.training.tasks.motion.scores import evaluate_motion
from tests.browser import ROOT
from tests.steps import losses_of
from tests.tracking import film_table, long_table, walk

STORED = ROOT / "tests/fixtures/motion-run-format-1"
SCHOOLS = [long_table(school.simulated(n, 30, seed=n)) for n in (3, 6, 12)]


def test_files_of_any_sizes_train_one_law_and_a_whole_one_validates(tmp_path, command):
    flags = ["--horizon", 3, "--steps", 4, "--out", tmp_path / "run"]
    for k, table in enumerate(SCHOOLS):
        table.drop(index=range(0, 20, 3)).to_csv(tmp_path / f"{k}.csv", index=False)
        flags += ["--data", tmp_path / f"{k}.csv"]
    report = command("train", "motion", *flags)[1][0]["report"]
    assert report["held_out"] == [str(tmp_path / "1.csv")]
    assert report["baselines"]["constant_velocity"].keys() == {"relative_error", "ade", "fde"}
    assert command("train", "motion", *flags, "--resume")[1][0]["report"] == report
    with pytest.warns(sdnlab.InputWarning, match="these tracks trained the law"):
        evaluate_motion(sdnlab.load(tmp_path / "run"), open_tracks(flags[-1]))


def test_the_held_out_recording_trains_the_law_but_not_its_validator():
    task = Plan("motion", horizon=3).make(open_tracks(SCHOOLS))
    for place in range(3):
        task._chances = 1.0 * (task.tracks.recording_of(task.frames) == place)
        laws = [model.law("learnt").smoothing for model in (task.model, task.validator)]
        own, validators = torch.autograd.grad(losses_of(task).sum(), laws)
        assert own.any() and validators.any() == (place != 1)


def in_units(unit, scale, seed, rate=30):
    film = walk(4, 40) * [1, (-1) ** seed] * scale
    table = film_table(film).eval(f"frame = frame / {rate}").rename(columns={"frame": "time (s)"})
    return table.rename(columns={axis: f"{axis} ({unit})" for axis in "xy"})


def test_stated_units_are_reconciled():
    both = open_tracks([in_units("cm", 1, 0), in_units("mm", 10, 1)])
    assert both.units.length == "cm"
    assert both.recording("1").pace == pytest.approx(both.recording("0").pace)


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        ([in_units("cm", 1, 0), in_units("pixels", 1, 1)], "some tracks are in cm and some in px"),
        ([in_units("cm", 1, 0), in_units("cm", 1, 1, 60)], "one frame rate"),
        (
            [SCHOOLS[0], SCHOOLS[1].assign(x=100 * SCHOOLS[1].x, y=100 * SCHOOLS[1].y)],
            "other units",
        ),
        ([SCHOOLS[0], SCHOOLS[1].assign(z=SCHOOLS[1].x)], "some in 3-D"),
        ([SCHOOLS[0], SCHOOLS[0]], "'1' holds the same tracks as '0'"),
        ([], "empty"),
    ],
)
def test_unlike_recordings_are_never_mixed(sources, cause):
    with pytest.raises(InputError, match=cause):
        Plan("motion").make(open_tracks(sources))


def test_a_stored_run_resumes_to_the_loss_that_its_release_reached(tmp_path, command):
    run = shutil.copytree(STORED, tmp_path / "run")
    flags = "--data", STORED / "tracks.csv", "--horizon", 2, "--width", 4, "--walls", "--out", run
    last = command("train", "motion", *flags, "--steps", 8, "--resume")[1][0]
    assert [last["step"], last["loss"]] == pytest.approx([8, 2.3185346], 1e-4)
    assert last["validation_relative_error"] == pytest.approx(0.812399, 1e-4)
    assert "local" not in json.loads((run / "config.json").read_text())["settings"]["layers"]


@pytest.mark.filterwarnings("ignore:.*beyond the walls")
def test_a_run_that_began_from_an_earlier_shipped_law_resumes(tmp_path):
    tracks = open_tracks(STORED / "tracks.csv")
    first = Plan("motion", steps=2, horizon=2, batch=2).make(tracks, sdnlab.load(STORED))
    assert isinstance(first, MeanFieldTask)
    train(first, tmp_path)
    longer = Plan("motion", steps=3, horizon=2, batch=2).make(tracks, sdnlab.load("motion"))
    assert train(longer, tmp_path, resume=True)["step"] == 3


@pytest.mark.parametrize("shape", ["square", "half of a ring"])
def test_walls_stand_where_many_went_and_are_rounded_elsewhere(shape):
    generator, walls = torch.Generator().manual_seed(0), Walls(2, Sizes(farthest=2), (4,))
    places = 2 * torch.rand(20_000, 2, generator=generator) - 1
    expected = walls.normals.abs().sum(1)
    if shape != "square":
        angle = torch.pi / 2 * places[:, :1]
        places, expected = torch.cat([angle.cos(), angle.sin()], 1), torch.ones(96)
        places = places[(places[:, 0] > 0.3) | (torch.arange(20_000) % 100 == 0)]
    individuals = torch.arange(len(places)) % 100 * (places[:, 0].abs() > 0.3)
    walls.enclose(places)
    walls.open_unvisited(places, individuals)
    assert_close(walls.offsets, expected, atol=0.06, rtol=0)


@pytest.mark.filterwarnings("ignore:.*beyond the walls")
def test_only_the_frames_that_never_trained_are_scored():
    tracks, other = (open_tracks(table) for table in SCHOOLS[:2])
    law = Plan("motion", horizon=3).make(tracks, sdnlab.load("motion")).model
    counts = [evaluate_motion(law, each)["forecasts"] for each in (tracks, other)]
    assert counts == [3 * len(range(20, 27)), 6 * len(range(7, 27))]
