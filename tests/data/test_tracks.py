"""Tracks as trackers write them, and the steps that are taken from them."""

import numpy as np
import pandas as pd
import pytest

from sdnlab import InputError, Measure
from sdnlab.data import open_tracks
from sdnlab.data.builtin import school
from sdnlab.data.folders import Reader
from sdnlab.dynamics import order
from sdnlab.io.options import Options
from tests.tracking import from_film, long_table, opened

FILM = school.simulated(4, 30).positions.reshape(4, 30, 2).swapaxes(0, 1)
LONG = long_table(from_film(FILM))


def wide(form):
    return pd.DataFrame({form(a, k): FILM[:, k, i] for k in range(4) for i, a in enumerate("xy")})


def trackmate():
    lines = [
        "LABEL,ID,TRACK_ID,QUALITY,POSITION_X,POSITION_Y,POSITION_Z,POSITION_T,FRAME",
        "Label,Spot ID,Track ID,Quality,X,Y,Z,T,Frame",
        "Label,Spot ID,Track ID,Quality,X,Y,Z,T,Frame",
        ",,,(quality),(micron),(micron),(micron),(sec),",
    ]
    rows = LONG.sample(frac=1, random_state=0).itertuples()
    lines += [f"ID{k},{k},{i},1.5,{x},{y},0.0,{f / 4},{f}" for k, f, i, x, y in rows]
    return "\n".join(lines)


@pytest.mark.parametrize(
    "table",
    [
        LONG.sample(frac=1, random_state=0),
        LONG.rename(columns={"id": "particle"}).assign(mass=3.5),
        LONG.set_axis(["Slice n°", "Track n°", "X (px)", "Y (px)"], axis=1),
        LONG.to_csv(index=False, sep=";", decimal=","),
        trackmate(),
        wide(lambda axis, k: f"{axis}{k + 1}"),
        wide(lambda axis, k: f"fish{k}_{axis}").assign(frame=range(100, 130)),
    ],
    ids=["shuffled", "trackpy", "ImageJ", "semicolons", "TrackMate", "idtracker.ai", "named"],
)
def test_trackers_tables_give_the_same_tracks(table):
    tracks = opened(table)
    assert (len(tracks.names), tracks.length, tracks.dt, tracks.jumps) == (4, 30, 1, 0)
    expected = np.hstack([FILM[7], FILM[7] - FILM[6]])
    assert tracks.birds(7).points.numpy() == pytest.approx(expected)


def test_trackmates_columns_go_by_either_of_their_names(tmp_path):
    (path := tmp_path / "spots.csv").write_text(trackmate())
    for names in ("TRACK_ID", "POSITION_X", "POSITION_Y"), ("Track ID", "X", "Y"):
        tracks = open_tracks(path, identity=names[0], reader=Reader(Options(columns=names[1:])))
        assert tracks.birds(7).points[:, :2].numpy() == pytest.approx(FILM[7])
    assert open_tracks(pd.read_csv(path)).positions == pytest.approx(tracks.positions)


def test_a_folder_with_a_file_for_each_as_trex_writes(tmp_path):
    for k in range(4):
        x, y = FILM[:, k].T.copy()
        x[5] = y[5] = np.inf
        table = {"frame": range(30), "X#wcentroid (cm)": x, "Y#wcentroid (cm)": y, "SPEED": 1}
        pd.DataFrame(table).to_csv(tmp_path / f"video_fish{k}.csv", index=False)
    tracks = open_tracks(tmp_path)
    assert [len(tracks.moving(frame)) for frame in (4, 5, 6, 7)] == [4, 0, 0, 4]
    assert tracks.birds(9).points[:, :2].numpy() == pytest.approx(FILM[9])


def test_velocities_are_per_unit_of_a_time_that_was_rounded():
    tracks = opened(LONG.assign(frame=(LONG.frame / 30).round(3)).rename(columns={"frame": "time"}))
    assert tracks.birds(7).points[:, 2:].numpy() == pytest.approx(30 * (FILM[7] - FILM[6]), 1e-3)


def test_no_velocity_is_taken_across_a_gap_or_from_a_newcomer():
    gone = (LONG.id == "1") & LONG.frame.isin([10, 11]) | (LONG.id == "2") & (LONG.frame < 12)
    tracks = opened(LONG[~gone])
    assert [tracks.individuals[tracks.moving(f)].tolist() for f in (12, 13)] == [
        [0, 3],
        [0, 1, 2, 3],
    ]


def test_no_velocity_is_taken_across_a_swap():
    film = FILM + 200 * np.arange(4)[:, None]
    film[15:, [0, 1]] = film[15:, [1, 0]]
    tracks = from_film(film)
    assert tracks.jumps == 2 and "cut at 2 jumps" in tracks.summary()
    assert tracks.individuals[tracks.moving(15)].tolist() == [2, 3]
    assert np.linalg.norm(tracks.steps(np.arange(120), 8), axis=-1).max() < 15


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.concat([LONG, LONG[40:41]]), "the id '1' appears twice in the frame at 10"),
        (LONG[LONG.frame == 3], "too few frames"),
        (LONG.drop(columns="id"), "no id column"),
        (LONG[LONG.id == "0"].drop(columns="id"), "a folder or ZIP"),
        (LONG.drop(columns="frame"), "no time column"),
        (LONG.drop(columns="y"), "no x and y"),
        (LONG.assign(frame=np.random.default_rng(0).random(120) ** 9), "evenly spaced"),
    ],
)
def test_bad_tracks_are_refused_with_the_cause(table, cause):
    with pytest.raises(InputError, match=cause):
        opened(table)


def test_columns_with_other_names_can_be_named():
    table = LONG.set_axis(["picture", "who", "x", "y"], axis=1)
    assert opened(table, time="picture", identity="who").length == 30


def test_the_order_of_a_ring_that_mills_and_of_one_that_travels():
    ring = 5 * np.exp(2j * np.pi * np.arange(12) / 12)
    for velocity, polarisation in ((1j * ring, 0), (np.full(12, 2 + 1j), 1)):
        found = order(Measure(np.stack([ring + 70, velocity], 1).view(float)))
        side = 10 * np.sin(np.pi / 12)
        expected = {"polarisation": polarisation, "milling": 1 - polarisation, "spacing": side}
        assert found == pytest.approx(expected, abs=1e-9)
