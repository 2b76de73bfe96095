"""The Flock lab speaks of a file in the file's own terms. Without a browser."""

import copy
import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sdnlab
from sdnlab.data.builtin import school as fish
from sdnlab.lab import FlockLab
from sdnlab.lab.components.figures import span
from sdnlab.lab.components.gestures import Drag
from sdnlab.models.checkpoint import to_bytes
from tests.lab.tab import Tab
from tests.tracking import body, deeplabcut, film_table, walk


def played(table, frames, **params):
    tab = Tab(FlockLab(birds=5, **params))
    tab.drop("given.csv", table.to_csv(index=False).encode())
    tab.lab.player.position = frames
    return tab


def saved(lab):
    return pd.read_csv(io.BytesIO(lab._table()()), dtype=str, keep_default_na=False)


def school(name="fish_id"):
    table = film_table(walk(4, 30).round(2))
    table["school"] = np.where(table.id < 2, "01", "north, east")
    table["frame"], table["id"] = table.frame + 1000, "0" + table.id.astype(str)
    return table.set_axis(["Frame", name, "pos_x", "pos_y", "school"], axis=1).assign(trial="a")


@pytest.mark.parametrize("name", ["fish_id", "individual"])
def test_recorded_tracks_are_saved_as_the_file_has_them(name):
    table = school(name).drop(index=13)  # a gap of one fish, in frame 1003
    found = saved(played(table, 8).lab)
    assert set(found) == {*table, "vx", "vy", "moved_by"}
    expected = table[table.Frame.between(1001, 1009)].map(lambda x: str(x).removesuffix(".0"))
    assert found[[*table]].to_numpy().tolist() == expected.to_numpy().tolist()
    unknown = found[found.vx == ""]
    assert unknown[["Frame", name, "vy"]].to_numpy().tolist() == [["1004", "01", ""]]
    steps = table.groupby(name).pos_x.diff().round(2)[expected.index]
    assert found.vx[found.vx != ""].astype(float).tolist() == steps.drop(index=17).tolist()


def test_those_that_a_law_moves_keep_their_groups():
    table = school()
    table.loc[(table.fish_id == "03") & (table.Frame > 1002), "school"] = "01"
    tab = played(table, 0)
    tab.drop("law.safetensors", to_bytes(sdnlab.load("motion")))
    tab.lab.law = "recorded"
    tab.lab.player.position = 4
    tab.lab.law = "learnt"
    tab.lab.player.position = 40
    last = saved(tab.lab).tail(4)
    assert set(last.moved_by) == {"learnt"}
    assert last.school.tolist() == ["01", "01", "north, east", "01"]
    assert last.pos_x.str.len().max() <= 10


def test_columns_that_were_computed_do_not_take_the_files_names():
    tab = Tab(FlockLab(birds=5))
    tab.drop("cageDLC.csv", deeplabcut(body(walk(2, 20))).to_csv().encode())
    assert [*saved(tab.lab)] == ["frame", "id", "x", "y", "vx", "vy", "moved_by"]


@pytest.mark.parametrize("name", ["fish_id", "individual"])
def test_birds_are_saved_with_the_files_names_and_no_noise(name):
    rows = np.random.default_rng(0).normal(size=(6, 4)) * [30, 30, 1, 1] + [500, 500, 0, 0]
    table = pd.DataFrame(rows.round(2), columns=["X", "Y", "VX", "VY"])
    table[name], table["school"] = range(10, 16), [1, 1, 1, 2, 2, 2]
    found = saved(played(table, 1).lab)
    assert [*found] == ["time", name, "school", "X", "Y", "VX", "VY", "weight"]
    assert found[[*table]][:6].astype(float).equals(table.astype(float))
    assert found.X.str.len().max() <= 10


@pytest.mark.parametrize(
    ("column", "times", "clock"),
    [
        ("frame", lambda k: 20_000 + 2 * k, "frame 20008"),
        ("time", lambda k: 1234 + 0.04 * k, "t = 1234.16"),
        ("time", lambda k: 1.5 * k + 1.5, "t = 7.5"),
        ("time", lambda k: f"2024-05-01T10:00:{k:02}", "2024-05-01 10:00:04"),
    ],
)
def test_the_clock_names_the_files_frame(column, times, clock):
    table = film_table(walk(4, 30))
    table[column] = table.pop("frame").map(times)
    assert played(table, 3).lab.player.frame.clock == clock


def paused(**params):
    lab = FlockLab(mode="tracks", since=0.7, ahead=8, **params)
    lab.player.position = 5
    return lab


def test_a_paused_recording_shows_the_librarys_forecast_and_fan_beside_the_truth():
    lab, tracks, law = paused(), fish.simulated(), sdnlab.load("motion")
    step, middle = lab.player.frame.step, lab._replay.box[0]
    fan, truth, forecast = (layer.paths for layer in lab._layers() if hasattr(layer, "paths"))
    for paths, samples in (forecast, 0), (fan, 12):
        expected = law.forecast(tracks, step, 8, samples=samples)[["x", "y"]].to_numpy()
        found = paths.reshape(-1, 40, 9, 2)[:, :, 1:].swapaxes(1, 2) + middle
        assert found.reshape(-1, 2) == pytest.approx(expected, abs=0.01)
    assert np.array(truth)[:, -1] + middle == pytest.approx(tracks.positions[tracks.seen(step + 8)])
    assert "Straight on" in lab._forecast_readings()
    lab.fan = False
    assert not any(hasattr(layer, "paths") for layer in lab._layers())


def test_a_newcomer_turns_those_in_whose_way_it_is_put_and_is_undone():
    lab = paused()
    birds = lab.player.frame.birds
    first = birds[np.argmax(birds[:, :2] @ birds[:, 2:].mean(0))]
    path = first[:2] + np.outer([9, 4], first[2:]) + 2
    lab._drag(Drag(path, True, True, 1, 10))
    turned = lab._forecast().turned
    lab.newcomer, placed = "15_15_0_0", lab.newcomer
    assert turned > 1 > 10 * lab._forecast().turned
    lab.undo()
    assert lab.newcomer == placed

    ends = []
    for newcomer in (placed, ""):
        lab.edit(newcomer=newcomer, law="learnt")
        lab.player.position = 13
        ends.append(lab.player.frame)
        lab.player.position = 5
    assert [len(frame.newcomer) for frame in ends] == [1, 0]
    moved = np.linalg.norm(ends[0].birds[:, :2] - ends[1].birds[:, :2], axis=1).max()
    assert moved == pytest.approx(turned, 0.2)


def test_a_tapped_newcomer_stands_and_is_saved_with_those_whom_it_turns():
    lab = paused(newcomer="0.1_0.2_0_0")
    (path,) = lab._forecast().layers[2].paths
    assert not np.ptp(path, axis=0).any() and lab._forecast().turned > 0
    lab.edit(law="learnt", noise=True)
    lab.player.position = 13
    table = saved(lab).query("moved_by == 'learnt'")
    own = table.query("id == 'newcomer'")[["x", "y"]].to_numpy(float)
    assert len(table) == 41 * len(own) > 0
    assert own == pytest.approx(np.tile(path[0] + lab._replay.box[0], (len(own), 1)), abs=0.01)


def under_a_law_in_cm(table):
    law = copy.deepcopy(sdnlab.load("motion"))
    law.recording = replace(law.recording, units=law.recording.units._replace(length="cm"))
    return played(table, 9, network=law, law="recorded").lab


SHOAL = film_table(fish.simulated().positions.reshape(40, -1, 2).swapaxes(0, 1)[:30, :5])


def test_lengths_are_converted_for_the_law_and_shown_in_the_files_unit():
    found = []
    for unit, scale in ("cm", 1), ("mm", 10):
        names = {axis: f"{axis} ({unit})" for axis in "xy"}
        table = SHOAL.assign(x=scale * SHOAL.x, y=scale * SHOAL.y).rename(columns=names)
        lab = under_a_law_in_cm(table)
        miss = re.search(rf"([\d.]+) {unit}<", lab._forecast_readings())[1]
        lab.law, lab.player.position = "learnt", 15
        table = saved(lab)
        assert set(table.moved_by) == {"recorded", "learnt"}
        values = table[[*names.values(), "vx", "vy"]].to_numpy(float)
        found.append([float(miss), lab.player.frame.simulated["spacing"], *values.ravel()])
    assert found[1] == pytest.approx(10 * np.array(found[0]), abs=0.02)


def test_frames_numbered_otherwise_get_no_law_until_the_visitor_vouches():
    lab = under_a_law_in_cm(SHOAL.assign(frame=3 * SHOAL.frame))
    assert not lab._forecast() and "these are 3 apart" in lab._replay.doubt
    lab.same_units = True
    lab.player.position = 9
    assert lab._forecast().misses == under_a_law_in_cm(SHOAL)._forecast().misses


def test_one_alone_has_no_spacing_and_times_of_day_stay_so():
    table = SHOAL.query("id == 0 or frame > 5")
    lab = played(table.assign(time=table.frame.map("14:03:{:02}".format)).iloc[:, 1:], 9).lab
    assert ["spacing" in lab.player.frames[k].real for k in (0, 9)] == [False, True]
    assert lab.player.frame.clock == saved(lab).time.iloc[-1] == "14:03:10"


def test_late_frames_fill_their_chart():
    assert span([90_000, 90_040], False, 0) == (90_000, 90_040)


def test_noise_in_play_follows_the_seed():
    ends = [
        paused(law="learnt", noise=noise, seed=seed).player.frame.birds
        for noise, seed in [(True, 1), (True, 1), (True, 2), (False, 1)]
    ]
    assert [np.array_equal(ends[0], end) for end in ends[1:]] == [True, False, False]
