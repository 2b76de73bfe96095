"""What any table of tracks may hold: marks for lost frames, recordings, clocks, names and units."""

import json

import numpy as np
import pandas as pd
import pytest

import sdnlab
from sdnlab import InputError
from sdnlab.data import open_tracks
from sdnlab.data.folders import Reader
from sdnlab.io.options import Options
from sdnlab.training import Plan, train
from sdnlab.training.tasks.motion.rollouts import unseen
from sdnlab.training.tasks.motion.scores import evaluate_motion
from tests.tracking import as_film, body, film_table, movebank, opened, walk

FILM, OTHER = walk(), walk(seed=1)
LONG = film_table(FILM)
RNG = np.random.default_rng


def assert_film(tracks, film=FILM):
    np.testing.assert_allclose(as_film(tracks), film, atol=1e-6, rtol=0)


def timed(times, table=LONG, name="time"):
    return table.assign(frame=np.asarray(times)[table.frame]).rename(columns={"frame": name})


def wide(forms, film=FILM):
    """`forms` gives the film under each form of a column's name."""
    return pd.DataFrame(
        {
            form.format(k=k, a=axis, A=axis.upper()): each[:, k, i]
            for k in range(film.shape[1])
            for form, each in forms.items()
            for i, axis in enumerate("xy")
        }
    )


@pytest.mark.parametrize("share", [0.002, 0.1, 0.6])
@pytest.mark.parametrize(
    "mark", [(0, 0), (-1, -1), (9999, 9999), (-999, -999), (0, 1080), (1919, 1079)]
)
def test_marks_for_lost_frames_are_gaps(mark, share):
    lost = (RNG(3).random((120, 10)) < share)[..., None]
    lost[0], lost[-1], lost[50:53, 4] = False, False, True
    assert_film(opened(film_table(np.where(lost, mark, FILM))), np.where(lost, np.nan, FILM))


def test_a_mark_in_one_coordinate_in_whole_pixels_or_for_one_never_found():
    lost, film = RNG(3).random((120, 10)) < 0.15, FILM.round()
    expected = np.where(lost[..., None], np.nan, film)
    assert_film(opened(film_table(np.where(lost[..., None], [640, 0], film))), expected)
    film[lost, 1] = -9999
    assert_film(opened(film_table(film)), expected)
    film = FILM.copy()
    film[:, 9] = -1
    assert_film(opened(wide({"{a}{k}": film})), FILM[:, :9])


@pytest.mark.parametrize("place", [(0, 0), (-1, -1)])
def test_those_who_walk_to_a_marks_place_keep_their_positions(place):
    film = FILM - FILM[40] + place  # all pass through it
    film[60:, 0], film[40:60, 0] = film[40:100, 0].copy(), place  # and one rests there a while
    film[:, 1] = place  # and one never leaves
    assert_film(opened(film_table(film)), film)
    assert_film(opened(film_table(film.round())), film.round())


def test_one_who_passes_through_the_origin_is_kept_where_others_are_lost_there():
    film, lost = FILM.copy(), RNG(3).random((120, 10, 1)) < 0.1
    film[:, 0] -= film[40, 0]
    lost[:, 0] = False
    assert_film(opened(film_table(np.where(lost, 0, film))), np.where(lost, np.nan, film))


def test_the_place_of_one_who_rests_is_no_mark_though_the_tracker_strays_from_it():
    film = FILM.copy()
    film[:, 3] = 450
    film[10::20, 3] = RNG(0).uniform(0, 1000, (6, 2))
    assert_film(opened(film_table(film)), film)


def test_animals_that_dart_and_rest_in_whole_pixels_leave_no_marks():
    for seed in range(20):
        darts = RNG(seed).standard_t(2, (100, 8, 2)) * (RNG(seed + 99).random((100, 8, 1)) < 0.3)
        assert_film(opened(film_table(film := darts.cumsum(0).round())), film)


def test_zeros_before_one_enters_and_after_she_leaves():
    there = (abs(np.arange(120)[:, None] - 40 - 4 * np.arange(10)) < 30)[..., None]
    film = (FILM - 500) / 40
    assert_film(opened(film_table(film * there)), np.where(there, film, np.nan)[11:106])


def test_a_lost_keypoint_does_not_pull_the_centre():
    poses = body(FILM)
    poses[RNG(0).random((120, 10)) < 0.2, 0] = 0
    parts = {
        f"mouse{{k}}_{n}_{{a}}": poses[:, :, j] for j, n in enumerate(["nose", "neck", "tail"])
    }
    np.testing.assert_allclose(as_film(opened(wide(parts))), FILM, atol=1e-3)


def test_real_tracks_have_no_marks(shared):
    for path in shared / "data/fish100.csv.gz", *(shared / "data/walkers").iterdir():
        assert len(open_tracks(path).frames) == len(pd.read_csv(path).dropna())


@pytest.mark.parametrize("name", ["trial", "Video", "session_id", "experiment", "arena", "file"])
@pytest.mark.parametrize("first_id", [0, 10])
def test_recordings_never_meet(name, first_id):
    second = film_table(OTHER).assign(**{name: "1.10"}, id=LONG.id + first_id)
    tracks = opened(pd.concat([LONG.assign(**{name: "1.1"}), second]).sample(frac=1))
    assert (len(tracks.names), tracks.birds(5).size, tracks.birds(125).size) == (20, 10, 10)
    assert_film(tracks.recording("1.1"))
    assert_film(tracks.recording("1.10"), OTHER)
    assert tracks.time(125) == 5 and not len(tracks.moving(120))


def test_recordings_may_take_two_columns_or_one_that_is_named():
    parts = [film_table(walk(3, 9, k)).assign(session=k // 2, trial=k % 2) for k in range(4)]
    table = pd.concat(parts)
    assert [len(span.name) for span in opened(table).recordings] == [3] * 4
    table = table.assign(shoal=2 * table.session + table.trial).drop(columns=["session", "trial"])
    with pytest.raises(InputError, match="give --recording shoal"):
        opened(table)
    assert_film(opened(table, recording="shoal").recording("2"), walk(3, 9, 2))


def test_a_column_that_only_looks_like_recordings():
    assert_film(opened(LONG.assign(file=LONG.frame.map("{:04}.png".format), video="a.avi")))
    for doubtful in {"file": LONG.id.map("{}.csv".format)}, {"arena": LONG.frame // 9 % 2}:
        with pytest.raises(InputError, match="--recording none"):
            opened(LONG.assign(**doubtful))
        assert_film(opened(LONG.assign(**doubtful), recording="none"))


@pytest.mark.parametrize(
    "form", ["{r}.csv", "{r}/fish{k}.csv", "fish{k}_trial{r}.csv", "day{r}_{k}.csv", "{r}/{n}.csv"]
)
def test_the_recordings_of_a_folder(form, tmp_path):
    for r, film in enumerate([FILM, OTHER]):
        groups = film_table(film).groupby("id") if form != "{r}.csv" else [(0, film_table(film))]
        for k, rows in groups:
            (path := tmp_path / form.format(r=r, k=k, n="abcdefghij"[k])).parent.mkdir(
                exist_ok=True
            )
            (rows if form == "{r}.csv" else rows.drop(columns="id")).to_csv(path, index=False)
    tracks = open_tracks(tmp_path)
    for span, film in zip(tracks.recordings, [FILM, OTHER], strict=True):
        assert_film(tracks.recording(span.name), film)


def test_recordings_need_one_frame_rate():
    parts = [timed(np.arange(120) / rate).assign(trial=rate) for rate in (25, 50)]
    with pytest.raises(InputError, match=r"0\.04 apart in '25' and 0\.02 in '50'"):
        opened(pd.concat(parts))


@pytest.mark.parametrize("form", ["table", "folder", "list"])
def test_recordings_may_number_their_frames_unlike_if_their_seconds_agree(form, tmp_path, command):
    def given(seconds):
        parts = [film_table(film) for film in (FILM, OTHER)]
        parts = [
            part.assign(frame=(part.frame + 1) * step, time_s=part.frame * each)
            for part, step, each in zip(parts, (1, 10), (0.04, seconds), strict=True)
        ]
        if form == "table":
            both = pd.concat([part.assign(trial=k) for k, part in enumerate(parts)])
            both.to_csv(tmp_path / "both.csv", index=False)
            return [tmp_path / "both.csv"]
        (tmp_path / "data").mkdir(exist_ok=True)
        for k, part in enumerate(parts):
            part.to_csv(tmp_path / "data" / f"{k}.csv", index=False)
        return sorted((tmp_path / "data").iterdir()) if form == "list" else [tmp_path / "data"]

    tracks = open_tracks(paths := given(0.04))
    assert (tracks.length, tracks.units.interval) == (240, pytest.approx(0.04))
    assert [tracks.time(k) for k in (0, 5, 120, 125)] == [1, 6, 10, 60]
    assert tracks.frame_at(500) == 120 + 49
    second = tracks.recording(tracks.recordings[1].name)
    assert_film(second, OTHER)
    assert second.dt == tracks.recent(125).dt == 10
    assert tracks.birds(125).points[:, 2:].numpy() == pytest.approx((OTHER[5] - OTHER[4]) / 10)
    flags = [word for path in paths for word in ("--data", path)]
    assert command("train", "motion", *flags, "--steps", 1, "--out", tmp_path / "run")[0] == 0
    with pytest.raises(InputError, match=r"0\.04 s apart in .* and 0\.08 s in"):
        open_tracks(given(0.08))


def test_rare_marks_and_jumps_are_found_among_many_rows():
    film, rng = walk(40, 2500), np.random.default_rng(0)
    film[1000:, 7] += 400
    table = film_table(film)
    lost = rng.choice(table.index[100:-100], 12, replace=False)
    table.loc[lost[:6], ["x", "y"]], table.loc[lost[6:], ["x", "y"]] = -9999, 5432.1
    said = []
    tracks = open_tracks(table.sample(frac=1, random_state=0), reader=Reader(warn=said.append))
    assert [each.split()[1:5:3] for each in said] == [["6", "-9999,-9999"], ["6", "5432.1,5432.1"]]
    assert (tracks.jumps, len(tracks.frames)) == (1, len(table) - 12)
    (cut,) = tracks.individuals[(tracks.frames == 1000) & (tracks.behind == 0)]
    assert tracks.names[cut] == "7"


def test_the_last_third_of_each_recording_is_scored_and_one_can_be_flown(tmp_path, command):
    table = pd.concat([LONG.assign(trial="a"), film_table(OTHER[:60] + 2000).assign(trial="b")])
    tracks = opened(table)
    assert {*tracks.frames[unseen(tracks)]} == {*range(80, 120), *range(160, 180)}
    with pytest.raises(InputError, match="one arena"):
        Plan("motion", walls=True).make(tracks)
    table.to_csv(path := tmp_path / "trials.csv", index=False)
    flags = "flock", path, "--frame", 5, "--fit-units", "--out", tmp_path / "limit.csv"
    assert "--take" in command(*flags)[1][0]["error"]
    assert command(*flags, "--take", "b")[1][0]["points"] == 10
    mean = pd.read_csv(tmp_path / "limit.csv")[["x", "y"]].mean().to_numpy()
    assert mean == pytest.approx(OTHER[5].mean(0) + 2000)


@pytest.mark.parametrize(
    ("place", "other"),
    [
        ("fish{k}_{a}", "fish{k}_vel_{a}"),
        ("fish{k}_pos_{a}", "fish{k}_acc_{a}"),
        ("{a}{k}", "v{a}{k}"),
        ("{a}_{k}", "vel_{a}_{k}"),
        ("{A} {k} (cm)", "Velocity {A} {k} (cm/s)"),
        ("fish{k}{A}", "fish{k}Heading{A}"),
        ("fish{k}_{a}", "fish{k}_smoothed_{a}"),
    ],
)
def test_other_vectors_in_a_wide_table_are_not_animals(place, other):
    assert_film(opened(wide({place: FILM, other: OTHER})))


@pytest.mark.parametrize("form", ["mouse{k}_PART_{a}", "PART_{k}_{a}", "m{k}.PART.{a}"])
def test_keypoints_in_a_wide_table_are_not_animals(form):
    parts = {
        form.replace("PART", name): body(FILM)[:, :, j]
        for j, name in enumerate(["Nose", "Ear_left", "Tail_base"])
    }
    assert_film(opened(wide(parts)))


def test_the_keypoints_of_one_animal_are_not_a_group():
    table = wide({"{a}{k}": FILM}, FILM[:, :3]).assign(frame=range(120))
    for parts in ["nose", "tail", "centre"], ["spine1", "spine2", "spine3"]:
        names = [f"{part}_{axis}" for part in parts for axis in "xy"]
        with pytest.raises(InputError, match="one individual"):
            opened(table.set_axis([*names, "frame"], axis=1))


def test_a_shoals_centre_is_no_fish_and_two_fish_are_no_box():
    table = wide({"fish{k}_{a}": FILM}).assign(centre_x=5, centre_y=4, mean_x=3, mean_y=2)
    assert_film(opened(table))
    table = film_table(FILM[:, :1]).rename(columns={"x": "x1", "y": "y1"})
    with pytest.raises(InputError, match="could be the position"):
        opened(table.assign(x2=FILM[:, 1, 0], y2=FILM[:, 1, 1]))


def test_a_header_of_two_rows():
    columns = pd.MultiIndex.from_product([[f"fish{k}" for k in range(10)], ["x", "y"]])
    table = pd.DataFrame(FILM.reshape(120, 20), pd.RangeIndex(7, 127, name="frame"), columns)
    for tracks in open_tracks(table), opened(table.to_csv()):
        assert_film(tracks)
        assert tracks.time(0) == 7


@pytest.mark.parametrize("each_frame", [1, 3])
def test_the_id_minus_one_is_nobody(each_frame):
    strays = film_table(RNG(0).uniform(0, 1000, (120, each_frame, 2))).assign(id=-1)
    assert_film(opened(pd.concat([LONG, strays])))
    assert len(opened(LONG.assign(id=LONG.id - 4)).names) == 10


def test_the_id_is_the_column_that_tells_individuals_apart():
    table = LONG.assign(name=LONG.id // 5, animal="zebrafish", object_id=LONG.index)
    assert_film(opened(table[table.columns[::-1]]))


def test_ids_are_names():
    for names in [f"1.{k}" for k in range(1, 11)], ["1", "01", "1e1", "10", "NA", *"abcde"]:
        assert opened(LONG.assign(id=np.array(names)[LONG.id])).names == sorted(names)
    table = LONG.assign(who="1." + (LONG.id + 1).astype(str)).drop(columns="id")
    assert len(opened(table, identity="who").names) == 10


@pytest.mark.parametrize("decimals", [2, 3])
@pytest.mark.parametrize("rate", [7, 15, 24, 29.97, 34, 40, 45, 49, 52, 59.94, 60, 75, 90, 96, 100])
def test_rounded_times_at_any_frame_rate(rate, decimals):
    rate *= 10 ** (decimals - 2)
    assert_film(tracks := opened(timed((3.217 + np.arange(120) / rate).round(decimals))))
    assert tracks.dt == pytest.approx(1 / rate, 0.01)


@pytest.mark.parametrize("rate", [1, 30, 40, 60, 100])
def test_missing_frames_are_told_from_rounding(rate):
    film = FILM.copy()
    film[[9, 30, 31, 60, 77, 100]] = np.nan
    assert_film(opened(timed((np.arange(120) / rate).round(2), film_table(film).dropna())), film)


def test_every_third_frame_missing_is_no_rounding():
    film = FILM[:119].copy()
    film[2::3] = np.nan
    assert_film(opened(timed(np.arange(120) / 100, film_table(film).dropna())), film)


def test_times_so_coarse_that_frames_share_them():
    times = (np.arange(120) / 240).round(2)
    assert_film(opened(wide({"{a}{k}": FILM}).assign(time=times)))
    with pytest.raises(InputError, match="'time' is rounded"):
        opened(timed(times))


def test_a_camera_whose_frames_waver():
    assert_film(opened(timed((np.arange(120) + RNG(0).uniform(-0.1, 0.1, 120)) / 30)))


@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("%Y-%m-%dT%H:%M:%S", 1),
        ("%Y-%m-%d %H:%M:%S.%f", 0.04),
        ("%Y-%m-%dT%H:%M:%SZ", 60),
        ("%Y-%m-%dT%H:%M:%S.%f%z", 1 / 30),
        ("%Y-%m-%dT%H:%M:%S%z", 3600),  # the clocks go forward
        ("%Y-%m-%d", 86400),
        ("%H:%M:%S.%f", 0.5),
    ],
)
def test_times_by_the_clock(form, step):
    first = pd.Timestamp("2024-03-30 10:00", tz="Europe/Paris")
    times = first + pd.to_timedelta(step * np.arange(120), "s")
    for table in timed(times.strftime(form)), timed(times):
        assert_film(tracks := open_tracks(table))
        assert tracks.dt == tracks.units.interval == pytest.approx(step, 1e-5)
    assert_film(opened(timed(times.strftime(form))))


def test_a_date_beside_a_time_of_day():
    times = pd.date_range("2024-05-01 23:00", periods=120, freq="30min")
    table = timed(times.strftime("%H:%M:%S")).assign(date=times.strftime("%Y-%m-%d")[LONG.frame])
    assert_film(opened(table))


def test_dates_whose_order_is_in_doubt_are_refused():
    times = pd.date_range("2024-05-01", periods=120, freq="h").strftime("%d/%m/%Y %H:%M")
    with pytest.raises(InputError, match="'01/05/2024 00:00'"):
        opened(timed(times))
    for form in "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d %b %Y %H:%M":
        assert_film(
            opened(timed(pd.date_range("2024-05-10", periods=120, freq="h").strftime(form)))
        )


def test_a_fix_off_the_schedule_or_sent_twice_is_left_out_and_no_schedule_is_refused():
    table = movebank(FILM)
    extra = table[:2].assign(timestamp=["2021-06-01 22:02:10.000", "2021-06-01 22:00:40.000"])
    found = as_film(opened(pd.concat([table, extra, table[50:51]])))
    np.testing.assert_allclose(found - found[0, 0], FILM - FILM[0, 0], atol=0.2)
    late = pd.to_timedelta(LONG.id * 30, "s")
    with pytest.raises(InputError, match="one clock"):
        opened(table.assign(timestamp=pd.to_datetime(table.timestamp) + late))


@pytest.mark.parametrize("names", ["lon lat", "Longitude Latitude", "lng_deg lat_deg"])
def test_degrees_become_metres(names):
    degrees = movebank(FILM)[["location-long", "location-lat"]].set_axis(names.split(), axis=1)
    table = pd.concat([LONG[["frame", "id"]], degrees], axis=1)
    table.iloc[500, 2:] = 0
    for columns in None, names.split()[::-1]:
        found = as_film(opened(table, reader=Reader(Options(columns=columns))))
        assert np.isnan(found).sum() == 2
        assert np.nanmax(abs(found - found[0, 0] - FILM + FILM[0, 0])) < 0.2
    with pytest.raises(InputError, match="not all degrees"):
        opened(LONG.set_axis(["frame", "id", *names.split()], axis=1))


def in_units(unit, scale, rate=30):
    table = timed(np.arange(120) / rate, film_table(FILM * scale), "time (s)")
    return opened(table.rename(columns={axis: f"{axis} ({unit})" for axis in "xy"}))


def test_a_law_scores_new_tracks_in_its_own_units_or_refuses_them(tmp_path):
    train(Plan("motion", steps=5).make(in_units("cm", 1)), tmp_path)
    law = sdnlab.load(tmp_path)
    own, other = (evaluate_motion(law, in_units(*unit)) for unit in (("cm", 1), ("mm", 10)))
    assert other["relative_error"] == pytest.approx(own["relative_error"], 1e-5)
    with pytest.raises(InputError, match="learnt in cm, and these tracks are in px"):
        evaluate_motion(law, in_units("pixels", 1))
    with pytest.raises(InputError, match=r"0\.03333 s apart, and these are 0\.01667"):
        evaluate_motion(law, in_units("cm", 1, rate=60))


def test_walls_stay_in_their_place_on_earth_and_only_they_record_it(tmp_path):
    whole, part = opened(movebank(FILM)), opened(movebank(FILM[:, :2]))
    train(Plan("motion", steps=2, walls=True).make(whole), tmp_path)
    moved = sdnlab.load(tmp_path).matched(part)
    np.testing.assert_allclose(as_film(moved), as_film(whole)[:, :2], atol=0.05)
    config = json.dumps(Plan("motion").make(whole).model.config())
    assert '"centre": null' in config
