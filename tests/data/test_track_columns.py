"""Columns that say more or less than their names: ids, groups, units and headerless boxes."""

import io

import numpy as np
import pandas as pd
import pytest

from sdnlab import InputError
from sdnlab.data import open_tracks
from sdnlab.io import inspect
from tests.data.test_track_tables import FILM, LONG, OTHER, assert_film, timed, wide
from tests.tracking import body, deeplabcut, film_table, opened, walk

RASTER = LONG.groupby("frame").y.rank().astype(int)


def test_cellprofilers_tracks_are_its_labels_and_never_its_object_numbers():
    table = pd.DataFrame({"ImageNumber": LONG.frame + 1, "ObjectNumber": RASTER})
    table[["Location_Center_X", "Location_Center_Y"]] = LONG[["x", "y"]]
    assert_film(opened(table.assign(TrackObjects_Label_50=LONG.id)))
    with pytest.raises(InputError, match=r"'ObjectNumber' numbers each image's .* --id"):
        opened(table)


@pytest.mark.parametrize("order", ["by place", "at random", "closing up"])
def test_an_id_that_numbers_each_frames_detections_is_refused(order):
    rng = np.random.default_rng(0)
    table = {
        "by place": LONG.sort_values("y"),
        "at random": LONG.sample(frac=1, random_state=0),
        "closing up": LONG[rng.random(len(LONG)) > 0.005],
    }[order]
    table = table.assign(id=table.groupby("frame").cumcount())
    with pytest.raises(InputError, match=r"'id' seems to number each frame's .* --id id"):
        opened(table)
    assert len(opened(table, identity="id").names) == 10


def test_a_numbering_is_refused_where_steps_are_as_long_as_the_spacing():
    table = film_table(walk(30, 1200)[::10])
    with pytest.raises(InputError, match="seems to number"):
        opened(table.assign(id=table.groupby("frame").y.rank()))


def test_true_ids_are_believed_in_lanes_in_crowds_and_between_rare_fixes():
    lanes = FILM + np.arange(10)[:, None] * [0, 1000]
    swapped = FILM.copy()
    swapped[60:, [0, 1]] = FILM[60:, [1, 0]]
    for film in lanes, swapped, walk(300, 30), walk(10, 3000)[::30], walk(2, 3000)[::10]:
        assert len(opened(film_table(film)).frames) == film[..., 0].size


def jostling(seed, n=40, frames=400):
    """Return a film of discs that bounce off each other and the walls of a box."""
    rng, film = np.random.default_rng(seed), []
    p, v = rng.uniform(0, 12, (n, 2)), rng.normal(0, 0.1, (n, 2))
    for _ in range(frames + 30):
        apart = p[:, None] - p
        distances = np.linalg.norm(apart, axis=-1, keepdims=True) + 1e-9
        v = (
            v
            + 0.5 * (apart / distances * (1 - distances).clip(0)).sum(1)
            + 0.3 * (p.clip(0, 12) - p)
        )
        v *= 0.1 / np.sqrt(np.square(v).mean())
        film.append(p := p + v)
    return np.array(film[30:])


def side_by_side(name, first, second):
    table = film_table(np.concatenate([first, second], 1))
    return table.assign(**{name: np.where(table.id < first.shape[1], "A", "B")})


@pytest.mark.parametrize("name", ["Metadata_Well", "Metadata_Site", "plate", "playId"])
def test_wells_and_the_like_are_recordings(name):
    assert_film(opened(side_by_side(name, FILM, OTHER)).recording("A"))


@pytest.mark.parametrize("name", ["cage", "shoal", "treatment", "condition"])
def test_groups_are_recordings_or_share_an_arena_as_their_tracks_show(name):
    film = jostling(0)
    assert len(opened(side_by_side(name, film[:, :20], film[:, 20:])).recordings) == 1
    assert len(opened(side_by_side(name, film, jostling(1))).recordings) == 2
    assert_film(opened(side_by_side(name, FILM, OTHER + 2000)).recording("A"))
    with pytest.raises(InputError, match=f"--recording {name} if"):
        opened(doubtful := side_by_side(name, FILM, OTHER))
    assert len(opened(doubtful, recording="none").recordings) == 1


@pytest.mark.parametrize("name", ["species", "group", "school"])
def test_species_and_groups_share_an_arena_unless_their_tracks_deny_it(name):
    assert len(opened(side_by_side(name, FILM, OTHER)).recordings) == 1
    with pytest.raises(InputError, match=f"--recording {name}"):
        opened(side_by_side(name, jostling(0), jostling(1)))


def test_a_condition_of_all_at_once_or_of_a_whole_trial_divides_nobody():
    assert_film(opened(LONG.assign(condition=np.where(LONG.frame < 60, "light", "dark"))))
    table = side_by_side("trial", FILM, OTHER)
    assert_film(opened(table.assign(treatment=table.trial)).recording("A"))


def test_the_flock_labs_groups_share_one_sky():
    table = timed(range(120), side_by_side("group", FILM, OTHER + 2000))
    table = table[["time", "id", "group", "x", "y"]].assign(vx=0, vy=0, weight=1)
    assert opened(table).birds(5).size == 20


@pytest.mark.parametrize("unit", ["cm²", "cm2", "µm²", "cm/s²", "m s-1", "mm^2", "1/s", "lux"])
def test_a_row_of_units_is_neither_header_nor_data_and_gives_the_units(unit):
    table = timed(np.arange(120) * 40).assign(area=3)
    text = f"time,id,x,y,area\nms,,cm,cm,{unit}\n" + table.to_csv(index=False, header=False)
    for tracks in opened(text), open_tracks(pd.read_csv(io.StringIO(text))):
        assert_film(tracks)
        assert tracks.units[:2] == ("cm", pytest.approx(0.04))
    text = f"length,width,area\ncm,cm,{unit}\n1.5,2.5,3.5\n2.5,3.5,4.5\n"
    reading = inspect(text.encode(), name="sizes.csv")
    assert ([*reading.columns], reading.cloud.size) == (["length", "width", "area"], 2)


def test_trackmates_units():
    head = "TRACK_ID,POSITION_X,POSITION_Y,POSITION_T,FRAME\n" + "Track ID,X,Y,T,Frame\n" * 2
    rows = LONG.assign(t=30 * LONG.frame)[["id", "x", "y", "t", "frame"]]
    tracks = opened(f"{head},(micron),(micron),(sec),\n{rows.to_csv(index=False, header=False)}")
    assert tracks.units[:2] == ("µm", 30)


def test_highds_position_is_a_corner():
    table = LONG.assign(x=LONG.x - 2 - LONG.id, y=LONG.y - 1, width=4 + 2 * LONG.id, height=2)
    assert_film(opened(table.assign(xVelocity=1, precedingId=0, laneId=2)))


def test_stanford_drones_boxes_without_those_that_are_lost():
    film, lost = FILM.copy(), (LONG.id == 2) & LONG.frame.between(40, 45)
    film[40:46, 2] = np.nan
    corners = LONG.x - 5, LONG.y - 9, LONG.x + 5, LONG.y + 9
    table = pd.concat([LONG.id, *corners, LONG.frame, lost.astype(int)], axis=1)
    table = table.assign(occluded=0, generated=1, label="Biker")
    assert_film(opened(table.to_csv(index=False, header=False, sep=" ")), film)


def test_ctraxs_six_columns_for_each_fly():
    flies, film = LONG[["id", "x", "y"]].assign(a=4, b=2, angle=0.3).to_numpy(), FILM.copy()
    flies[403], film[40, 3] = [-1, 0, 0, 0, 0, 0], np.nan
    table = pd.DataFrame(flies.reshape(120, -1))
    assert_film(opened(table.to_csv(index=False, header=False)), film)


def test_metricas_names_over_pairs_of_columns():
    table = pd.concat(
        [pd.DataFrame({"p": 1, "f": range(120), "t": 0}), wide({"{a}{k}": FILM})], axis=1
    )
    names = ",".join(f"Player{k}," for k in range(10))
    head = f",,,{'Home,,' * 9},\n,,,{'7,,' * 9},\nPeriod,Frame,Time [s],{names}\n"
    assert_film(opened(head + table.to_csv(index=False, header=False)))


@pytest.mark.parametrize("animals", [1, 4])
def test_flock_asks_for_a_frame_of_a_trackers_file(animals, tmp_path, command):
    deeplabcut(body(FILM[:, :animals])).to_csv(path := tmp_path / "poses.csv")
    assert "--frame" in command("flock", path, "--out", tmp_path / "out.csv")[1][0]["error"]
