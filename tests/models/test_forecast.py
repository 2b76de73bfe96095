"""Forecasts of a law of motion: in the file's terms, from the past alone, and with a fan."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.transform import Rotation

import sdnlab
from sdnlab import InputError
from sdnlab.data import open_tracks
from sdnlab.data.builtin import school
from sdnlab.data.tracking.projection import project, unproject
from sdnlab.dynamics import order, rollout
from sdnlab.models import LearntMotion, fans
from sdnlab.models.laws import Sizes
from sdnlab.models.motion import Recording
from sdnlab.training import Plan
from sdnlab.training.tasks.motion.scores import evaluate_motion
from tests.browser import ROOT
from tests.tracking import film_table, from_film, movebank, walk

FIXTURES = ROOT / "tests/fixtures"
FILM = walk(5, 40)
pytestmark = pytest.mark.filterwarnings("ignore:.*they may be in other units")


def random_law(d=2, **recording):
    torch.manual_seed(0)
    sizes = Sizes(speed=0.1, fastest=9, disagreement=0.1, acceleration=0.01, farthest=9)
    model = LearntMotion(Recording((0.0,) * d, 20.0, **recording), sizes, (8,), False)
    for tensor in model.parameters():
        tensor.data.normal_(0, 0.2)
    return model


def places(table):
    return table.filter(["x", "y", "z"]).to_numpy()


def test_with_nothing_learnt_it_is_constant_velocity_in_the_files_ids_and_frames():
    table = film_table(FILM).assign(frame=lambda t: 780 + 10 * t.frame, id=lambda t: 7 + 3 * t.id)
    tracks = open_tracks(table)
    found = Plan("motion").make(tracks).model.forecast(tracks, 20).sort_values(["frame", "id"])
    assert [*found] == ["frame", "id", "x", "y"] and len(
        found.merge(table, on=["frame", "id"])
    ) == 60
    assert found.frame.unique().tolist() == [*range(990, 1110, 10)]
    assert found.id[:5].tolist() == [7, 10, 13, 16, 19]
    expected = FILM[20] + np.arange(1, 13)[:, None, None] * (FILM[20] - FILM[19])
    assert places(found) == pytest.approx(expected.reshape(-1, 2), abs=1e-4)


def test_a_forecast_is_the_rollout_from_the_laws_start():
    law, tracks = sdnlab.load("motion"), school.simulated()
    end = rollout(law, law.start(tracks, 700), 12).points[:, :2].detach().numpy()
    assert places(law.forecast(tracks, 700).tail(40)) == pytest.approx(end, abs=0.01)


@pytest.mark.parametrize("samples", [0, 3])
@pytest.mark.parametrize("future", ["cut", "wild", "gaps"])
def test_nothing_after_the_frame_is_read(future, samples):
    film = FILM.copy()
    film[25:, 0] += 12  # a dash, which is a jump only if the next step is not like it
    film[24, 1] = np.nan  # a gap, which the future could fill
    other = film.copy()
    other[26:] = {"cut": np.nan, "wild": film[26:] + 12 * np.arange(1, 15)[:, None, None]}.get(
        future, np.where(np.arange(14)[:, None, None] % 2, film[26:], np.nan)
    )
    first, second = (
        random_law().forecast(open_tracks(film_table(each).dropna()), 25, samples=samples)
        for each in (film, other)
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_a_forecast_reads_its_last_eight_frames_and_no_more():
    def forecast(nudged):
        film = FILM.copy()
        film[nudged] += 0.1
        return places(random_law().forecast(from_film(film), 20))

    assert np.array_equal(forecast(12), forecast(0))
    assert not np.array_equal(forecast(13), forecast(0))


@pytest.mark.parametrize("d", [2, 3])
def test_moving_turning_and_mirroring_the_tracks_does_the_same_to_the_forecast(d):
    film = np.random.default_rng(0).normal(1, 0.3, (12, 6, d)).cumsum(0) + 20 * np.eye(6, d)
    turn = Rotation.from_rotvec([0.4 * (d - 2), 0, 1.1]).as_matrix()[:d, :d] * [-1, 1, 1][:d]
    plain, moved = (
        places(random_law(d).forecast(from_film(f), 11)) for f in (film, film @ turn + 1e6)
    )
    assert moved - 1e6 == pytest.approx(plain @ turn, abs=1e-3)


def test_a_neighbour_matters_and_a_distant_crowd_does_not():
    law, pair = random_law(), FILM[:, :1] + [[0, 0], [10, 5]]
    crowd = np.hstack([pair, walk(30, 40) + 20_000])
    alone, together, crowded = (
        places(law.forecast(from_film(film), 20, ids=[0])) for film in (pair[:, :1], pair, crowd)
    )
    assert abs(crowded - together).max() < 0.01 * abs(alone - together).max()


@pytest.mark.parametrize("side", [-0.5, 0.3])
def test_one_steps_aside_from_where_a_neighbour_would_pass(side):
    law = LearntMotion(Recording((0.0, 0.0)), Sizes(fastest=9, disagreement=0.1), (8,), False)
    law.law("learnt").pairs[-1].bias.data[3] = -0.01
    rows = np.array([[0, 0, 0.5, 0], [3, side, -0.5, 0.05]])
    offsets = rows[1, :2] + np.linspace(0, 9, 9000)[:, None] * (rows[1, 2:] - rows[0, 2:])
    passing = offsets[np.linalg.norm(offsets, axis=1).argmin()]
    turn = law(sdnlab.Measure(rows)).points[0, 2:].detach().numpy() - rows[0, 2:]
    assert turn / np.linalg.norm(turn) == pytest.approx(-passing / np.hypot(*passing), abs=0.01)


def test_lengths_come_back_in_the_files_unit_and_names_stay_text():
    law, found = random_law(), []
    law.recording = replace(law.recording, units=law.recording.units._replace(length="cm"))
    for unit, scale in ("cm", 1), ("mm", 10):
        table = film_table(FILM * scale).assign(id=lambda t: "0" + t.id.astype(str))
        table = table.rename(columns={axis: f"{axis} ({unit})" for axis in "xy"})
        found.append(law.forecast(open_tracks(table), 20, ids=["03"]))
    assert set(found[1].id) == {"03"}
    assert places(found[1]) == pytest.approx(10 * places(found[0]), abs=1e-3)


def test_feet_are_converted_if_stated_and_refused_if_not():
    law, film = random_law(), FILM * 2 / from_film(FILM).pace
    law.recording = replace(law.recording, units=law.recording.units._replace(length="m"))
    feet = film_table(film / 0.3048)
    with pytest.raises(InputError, match=r"3\.28 times as long .* as in x \(m\)"):
        evaluate_motion(law, open_tracks(feet))
    stated = open_tracks(feet.rename(columns={"x": "x (ft)", "y": "y (feet)"}))
    expected = places(law.forecast(from_film(film), 20)) / 0.3048
    assert places(law.forecast(stated, 20)) == pytest.approx(expected, abs=1e-3)
    with pytest.warns(sdnlab.InputWarning, match="3.28 times as long"):
        random_law().forecast(open_tracks(feet), 20)


def test_a_stated_frame_rate_settles_the_matter_either_way():
    def numbered(step, seconds):
        table = film_table(FILM)
        table = table.assign(**{"time (s)": seconds * table.frame, "frame": step * table.frame})
        return open_tracks(table, same_units=seconds != 0.4)

    law = random_law(dt=10)
    law.recording = replace(law.recording, units=law.recording.units._replace(interval=0.4))
    assert law.forecast(numbered(3, 0.4), 20).frame[0] == 63
    with pytest.raises(InputError, match=r"0\.4 s apart, and these are 1\.2 s"):
        law.forecast(numbered(10, 1.2), 20)


def timed(form, start="2026-05-01 14:03:00", step=0.4):
    table = film_table(FILM)
    times = pd.Timestamp(start) + pd.to_timedelta((step * table.pop("frame")).round(3), "s")
    return table.assign(time=times.dt.strftime(form))


@pytest.mark.parametrize(
    ("table", "asked", "following"),
    [
        (timed("%H:%M:%S.%f"), "14:03:04.39", "14:03:04.400"),
        (timed("%H:%M:%S.%f"), "2:03:04.4 PM", "14:03:04.800"),
        (timed("%H:%M:%S.%f", "2026-05-01 23:59:56"), "23:59:59.9", "00:00:00.000"),
        (timed("%H:%M:%S.%f", "2026-05-01 23:59:56"), "00:00:01", "00:00:01.200"),
        (timed("%F %H:%M:%S.%f"), "2026-05-01T14:03:04.39", "2026-05-01T14:03:04.400"),
        (timed("%FT%H:%M:%S.%f+02:00"), "2026-05-01T12:03:04.3Z", "2026-05-01T14:03:04.400+02:00"),
        (timed("%FT%H:%M:%S.%f+02:00"), "2026-05-01T14:03:04", "2026-05-01T14:03:04.400+02:00"),
        (timed("%FT%H:%M:%S.%f-0330"), "14:03:04", "2026-05-01T14:03:04.400-03:30"),
    ],
)
def test_times_are_taken_and_given_as_in_the_file(tmp_path, command, table, asked, following):
    table.to_csv(data := tmp_path / "tracks.csv", index=False)
    flags = "--data", data, "--out", (out := tmp_path / "next.csv"), "--same-units"
    command("forecast", "motion", *flags, "--frame", asked)
    assert pd.read_csv(out).frame[0] == following


def test_a_rounded_time_names_its_own_frame_and_an_unclear_one_none():
    table = film_table(FILM)
    tracks = open_tracks(table.assign(time=(table.pop("frame") / 30).round(3)))
    assert [tracks.frame_at(round(k / 30, 3)) for k in range(40)] == [*range(40)]
    assert tracks.frame_at(0.33) == 9
    for own, time, cause in [
        (tracks, -0.01, "run from 0 to 1.3"),
        (tracks, "nan", "not to nan"),
        (tracks, "14:03", "are numbers"),
        (open_tracks(timed("%H:%M:%S.%f")), "14:02", "from 14:03:00.000 to 14:03:15.600"),
        (open_tracks(timed("%F %T", step=3600)), "15:03", "several days"),
    ]:
        with pytest.raises(InputError, match=cause):
            own.frame_at(time)


def test_fixes_come_back_as_dates_and_degrees():
    tracks = open_tracks(table := movebank(FILM))
    found = Plan("motion").make(tracks).model.forecast(tracks, 20, 1)
    truth = table[
        (pd.to_datetime(table.timestamp) - found.frame[0]).abs().dt.total_seconds() < tracks.dt / 4
    ]
    assert len(truth) == 5
    assert found[["lon", "lat"]].to_numpy() == pytest.approx(
        truth[["location-long", "location-lat"]].to_numpy(), abs=5e-5
    )
    far = np.array([[-175.0, 68], [170, 55]])
    assert unproject(project(far, (179, 60)), (179, 60)) == pytest.approx(far, abs=1e-8)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"ids": [9]}, "nobody has the id '9' at 20: the ids there are"),
        ({"ids": [1]}, "the id '1' at 20 has no velocity"),
        ({"frames": 10**9}, "at most 10,000"),
        ({"frames": 0}, "at least 1"),
        ({"samples": 10**6}, "the limit is 5,000,000"),
        ({"frame": 40}, "from 0 to 39"),
        ({"frame": 0}, "nobody has a velocity at 0"),
    ],
)
def test_what_cannot_be_foreseen_is_refused(asked, cause):
    tracks = open_tracks(film_table(FILM).query("not (frame == 19 and id == 1)"))
    with pytest.raises(InputError, match=cause):
        random_law().forecast(tracks, **{"frame": 20} | asked)


def test_the_scores_are_those_of_the_forecasts_of_all_who_stay():
    table = film_table(FILM).query("frame >= 3 * id and frame < 40 - 2 * id")
    law, tracks, misses = random_law(horizon=12), open_tracks(table), []
    for frame in range(7, 28):
        there = table[table.frame.between(frame - 7, frame + 12)].id.value_counts()
        both = law.forecast(tracks, frame, ids=there.index[there == 20]).merge(
            table, on=["frame", "id"]
        )
        misses += (
            np.hypot(both.x_x - both.x_y, both.y_x - both.y_y).to_numpy().reshape(12, -1).T.tolist()
        )
    scores, misses = evaluate_motion(law, tracks), np.array(misses)
    assert scores["forecasts"] == len(misses)
    assert [scores["ade"], scores["fde"]] == pytest.approx(
        [misses.mean(), misses[:, -1].mean()], 1e-4
    )


@pytest.mark.parametrize("jitter", [0, 0.5, 1.5])
def test_the_fan_holds_its_share_of_another_school_in_each_frame_however_noisy_the_tracker(jitter):
    law, tracks, inside = sdnlab.load("motion"), school.simulated(20, 150, seed=5), []
    noise = np.random.default_rng(0).normal(0, jitter, tracks.positions.shape)
    tracks = replace(tracks, positions=tracks.positions + noise)
    film = tracks.positions.reshape(20, 150, 2).swapaxes(0, 1)
    for frame in range(60, 140, 10):
        centre = places(law.forecast(tracks, frame, 8)).reshape(8, 20, 2)
        fan = places(law.forecast(tracks, frame, 8, samples=19, seed=frame)).reshape(19, 8, 20, 2)
        radius = np.sort(np.linalg.norm(fan - centre, axis=-1), 0)[15]  # 16 of 20 places
        inside.append(np.linalg.norm(film[frame + 1 : frame + 9] - centre, axis=-1) <= radius)
    assert 0.72 < np.mean(inside) < 0.88
    assert np.mean(inside, (0, 2)).min() > 0.65


def test_one_who_was_seen_twice_gets_the_doubt_of_the_groups_tracker():
    film = np.arange(9)[:, None, None] * [1.0, 0] + np.arange(200)[:, None] * [0, 40.0]
    table = film_table(film + np.random.default_rng(0).normal(0, 0.1, film.shape))
    tracks = open_tracks(table[(table.id > 0) | (table.frame > 6)])
    law = Plan("motion").make(from_film(FILM)).model
    law.noise.calibration.fill_(1e-6)
    spread = law.forecast(tracks, 8, 1, samples=150).groupby("id").x.std()
    assert spread[0] == pytest.approx(0.1 * 2**0.5, rel=0.15) and spread[1:].max() < 1e-3


def test_unix_times_come_back_as_the_file_has_them():
    table = film_table(FILM).rename(columns={"frame": "time"})
    table["time"] = (1777000402 + 0.4 * table.time).round(1)
    tracks = open_tracks(table)
    found = Plan("motion").make(tracks).model.forecast(tracks, 20)
    assert found.frame.unique().tolist() == table.time.unique()[21:33].tolist()


def test_a_seed_gives_one_fan():
    a, b, c = (random_law().forecast(from_film(FILM), 9, samples=2, seed=s) for s in (1, 1, 2))
    assert a.equals(b) and not a.equals(c) and a.columns[0] == "sample"


def test_a_long_sample_is_as_lively_as_the_recording():
    law, tracks, noise = sdnlab.load("motion"), school.simulated(), torch.Generator().manual_seed(0)
    with torch.no_grad():
        birds = law.start(tracks, 600)
        film = [birds := law(birds, noise=noise) for _ in range(1000)]
    found, real = (
        pd.DataFrame(order(b) | {"speed": b.points[:, 2:].norm(dim=1).mean().item()} for b in each)
        for each in (film[::10], map(tracks.birds, range(1, 900, 10)))
    )
    for name in ("polarisation", "spacing", "speed"):
        assert found[name].mean() == pytest.approx(real[name].mean(), 0.2)


def test_the_command_writes_the_librarys_forecast(tmp_path, command, capsys):
    table = film_table(school.simulated().positions.reshape(40, -1, 2).swapaxes(0, 1)[:30])
    table = table.assign(frame=100 + 2 * table.frame, id="=" + table.id.astype(str))
    table.to_csv(data := tmp_path / "tracks.csv", index=False)
    flags = "forecast", "motion", "--data", data, "--out", (out := tmp_path / "next.csv")
    assert "give --same-units" in command(*flags)[1][0]["error"] and not out.exists()
    assert "1 apart, and these are 2 apart" in command("evaluate", *flags[1:4])[1][0]["error"]
    flags = flags[0], "--same-units", *flags[1:]
    assert command(*flags, "--frame", 141.9, "--horizon", 3)[1][0]["individuals"] == 40
    expected = sdnlab.load("motion").forecast(open_tracks(data, same_units=True), 20, 3)
    found = pd.read_csv(out)
    assert places(found) == pytest.approx(places(expected))
    assert found.frame.unique().tolist() == [142, 144, 146] and found.id[0] == "'=0"
    assert command(*flags, "--ids", "=1,=2", "--samples", 3)[1][0] == {
        "out": str(out),
        "individuals": 2,
        "horizon": 8,
    }
    assert len(found := pd.read_csv(out)) == 2 * 3 * 8 and found.frame.min() == 160
    assert "nobody has the id 'Nemo'" in command(*flags, "--ids", "Nemo")[1][0]["error"]
    for horizon in (0, 10**6):
        with pytest.raises(SystemExit):
            command(*flags, "--horizon", horizon)
        assert "from 1 to 10,000" in capsys.readouterr().err
    assert "an input" in command(*flags[:-1], data)[1][0]["error"]


def test_a_stored_local_law_gives_the_forecasts_that_it_gave(monkeypatch):
    def one_for_all_frames(found, tracks):  # as the stored sample was widened
        count = len(np.unique(tracks.individuals[found.rows]))
        return [fans.factor([found.ratios]) ** (count / (count + 2))]

    monkeypatch.setattr(fans, "widening_after", one_for_all_frames)
    law = sdnlab.load(FIXTURES / "local-motion-format-2.safetensors")
    stored = json.loads((FIXTURES / "local-motion-format-2.json").read_text())
    tracks = open_tracks(FIXTURES / "motion-run-format-1/tracks.csv")
    for samples, expected in enumerate(stored["forecasts"]):
        found = places(law.forecast(tracks, 9, 2, samples=samples))
        assert found == pytest.approx(np.array(expected), abs=1e-3)


def test_a_stored_mean_field_law_starts_as_it_did_and_forecasts_without_a_fan():
    law = sdnlab.load(run := FIXTURES / "motion-run-format-1")
    tracks = open_tracks(run / "tracks.csv")
    start = law.start(tracks, 20)
    assert start.points[0].tolist() == pytest.approx([264.90368, 188.90053, -6.084678, 1.264299])
    expected = law(start).points[:, :2].detach().numpy()
    assert places(law.forecast(tracks, 20, 1)) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="stored without noise"):
        law.forecast(tracks, 20, samples=2)
