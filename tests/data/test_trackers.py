"""Each tracker's own files, written here from one known film, and as the tools exported them."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from sdnlab import InputError
from sdnlab.data import open_tracks
from sdnlab.data.folders import Reader
from sdnlab.io.options import Options
from tests.tracking import (
    as_film,
    body,
    deeplabcut,
    film_table,
    movebank,
    opened,
    walk,
)

FILM = walk(4, 40)
LONG = film_table(FILM)
POSES = body(FILM)
NODES = ["head", "thorax", "abdomen"]


def assert_film(tracks, film=FILM, within=1e-6):
    np.testing.assert_allclose(as_film(tracks), film, atol=within, rtol=0)


def without(*places):
    film = FILM.copy()
    for place in places:
        film[place] = np.nan
    return film


def sleap(poses=POSES):
    table = pd.DataFrame({"track": "track_" + LONG.id.astype(str), "frame_idx": LONG.frame})
    table["instance.score"] = 0.9
    for k, node in enumerate(NODES):
        table[[f"{node}.x", f"{node}.y"]] = poses[:, :, k].reshape(-1, 2)
        table[f"{node}.score"] = 0.4
    return table


def headless(table, separator=",", name="tracks.txt"):
    text = table.to_csv(index=False, header=False, sep=separator)
    return open_tracks(text.encode(), name=name)


def boxes(*rest):
    size = np.array([30, 80]) + np.random.default_rng(0).uniform(0, 9, (len(LONG), 2))
    corners = LONG[["x", "y"]].to_numpy() - size / 2
    table = pd.DataFrame(np.c_[LONG.frame + 1, LONG.id + 1, corners, size]).astype({0: int, 1: int})
    return table.assign(**{f"c{k}": value for k, value in enumerate(rest)})


def test_deeplabcut_gives_the_same_animals_as_a_file_and_as_any_dataframe(tmp_path):
    (table := deeplabcut(POSES)).to_csv(path := tmp_path / "cageDLC_el.csv")
    table.to_excel(tmp_path / "cage.xlsx")
    sources = [path, tmp_path / "cage.xlsx", table, pd.read_csv(path)]
    sources.append(pd.read_csv(path, index_col=0))
    for source in *sources, pd.read_csv(path, header=[0, 1, 2, 3]):
        tracks = open_tracks(source)
        assert tracks.names == ["mouse1", "mouse2", "mouse3", "mouse4"]
        assert_film(tracks)


def test_deeplabcuts_keypoints_are_one_animal_and_its_videos_never_meet(tmp_path):
    for k in range(2):
        table = deeplabcut(POSES)[[("DLC", f"mouse{k + 1}")][0]]
        pd.concat({"DLC": table}, axis=1, names=["scorer"]).to_csv(tmp_path / f"{'ab'[k]}DLC.csv")
    assert_film(open_tracks(tmp_path / "bDLC.csv"), FILM[:, 1:2])
    (tmp_path / "aDLC_filtered.csv").write_text((tmp_path / "bDLC.csv").read_text())
    tracks = open_tracks(tmp_path)
    assert [span.name for span in tracks.recordings] == ["aDLC", "bDLC"]
    assert_film(tracks.recording("aDLC"), FILM[:, :1])


def test_an_unlikely_keypoint_is_not_believed_and_the_centre_stays_where_it_was():
    table = deeplabcut(POSES)
    table.loc[5:30, ("DLC", "mouse1", "snout")] = [3.0, 900.0, 0.02]
    table.loc[12, ("DLC", "mouse2", slice(None), "likelihood")] = 0.1
    assert_film(open_tracks(table), without((12, 1)), within=1e-3)


def test_one_keypoint_can_be_chosen_in_a_file_of_sleap():
    reader = Reader(Options(columns=["head.x", "head.y"]))
    assert_film(opened(sleap(), reader=reader), POSES[:, :, 0])


def test_a_body_that_turns_while_keypoints_are_hidden_keeps_its_centre():
    poses = POSES.copy()
    poses[3:35, 0, 0] = poses[:6, 1, 2] = poses[20:30, 2, :2] = np.nan
    found = as_film(opened(sleap(poses)))
    assert np.abs(found[20:22, 2] - FILM[20:22, 2]).max() < 8  # half of the body's length
    found[20:22, 2] = np.nan
    np.testing.assert_allclose(found, without((slice(20, 30), 2)), atol=1e-3)


def test_sleaps_untracked_instances_are_left_out_or_are_its_one_animal():
    table = sleap()
    assert_film(opened(pd.concat([table, table[:9].assign(track="")])))
    assert_film(opened(table[table.track == "track_2"].assign(track="")), FILM[:, 2:3])
    with pytest.raises(InputError, match="none has a track"):
        opened(table.assign(track=""))


@pytest.mark.parametrize("dims", [None, '["frame", "track", "node", "xy"]'])
def test_sleaps_analysis_in_hdf5(dims, tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "a.analysis.h5", "w") as file:
        file["tracks"] = POSES if dims else POSES.transpose(1, 3, 2, 0)
        file["tracks"].attrs.update({"dims": dims} if dims else {})
        file["track_names"] = [f"track_{k}".encode() for k in range(4)]
        file["node_names"] = [node.encode() for node in NODES]
    for tracks in map(open_tracks, (path, tmp_path)):
        assert_film(tracks)
    assert_film(open_tracks(path.read_bytes(), name=path.name))


def test_hdf5_of_idtracker_is_read_and_any_other_is_refused(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "trajectories.h5", "w") as file:
        file["trajectories"] = without((3, 1))
    assert_film(open_tracks(path), without((3, 1)))
    with h5py.File(path, "w") as file:
        file.create_group("df_with_missing")
    with pytest.raises(InputError, match="give its CSV"):
        open_tracks(path)


def test_a_row_for_each_keypoint():
    parts = [film_table(POSES[:, :, k]).assign(bodypart=node) for k, node in enumerate(NODES)]
    assert_film(opened(pd.concat(parts)))


@pytest.mark.parametrize(
    ("header", "separator", "unit"),
    [
        ("# framerate: 25 fps\n# id frame x/cm y/cm z/cm\n", " ", "cm"),
        ("# id frame x/m y/m z/m\n", "\t", "m"),
        ("#description: run 1\n#ID\tFR\tX\tY\tZ\n", "\t", ""),
        ("", " ", ""),
    ],
)
def test_petracks_heights_are_no_third_dimension(header, separator, unit):
    table = LONG[["id", "frame", "x", "y"]].assign(z=170 + LONG.id).sort_values(["id", "frame"])
    text = header + table.to_csv(index=False, header=False, sep=separator)
    assert_film(tracks := open_tracks(text.encode(), name="run.txt"))
    assert tracks.units.length == unit


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_trex_has_a_file_for_each_fish_of_each_video(suffix, tmp_path):
    for video, film in {"a": FILM, "b": FILM + 5}.items():
        for k in range(4):
            x, y = film[:, k].T
            arrays = {"frame": np.arange(40.0), "X": x + 9, "Y": y * np.inf, "missing": x * 0}
            arrays |= {"X#wcentroid": x, "Y#wcentroid": y, "tracklet_id": np.arange(40) // 9}
            arrays["missing"][7] = k == 2  # TRex has interpolated its position
            if suffix == ".csv":
                pd.DataFrame(arrays).to_csv(tmp_path / f"{video}_fish{k}.csv", index=False)
            else:
                np.savez(tmp_path / f"{video}_id{k}", **arrays, id=[k], tracklets=np.ones((5, 2)))
        np.savez(tmp_path / f"{video}_posture_id0", frames=np.arange(40), offset=np.ones((40, 2)))
    tracks = open_tracks(tmp_path)
    assert_film(tracks.recording("a"), without((7, 2)))
    assert_film(tracks.recording("b"), without((7, 2)) + 5)


def test_a_damaged_file_of_one_fish_is_not_passed_over(tmp_path):
    for k in range(3):
        np.savez(tmp_path / f"a_id{k}", frame=np.arange(40), X=FILM[:, k, 0], Y=FILM[:, k, 1])
    (tmp_path / "a_id3.npz").write_bytes(b"PK cut short")
    with pytest.raises(InputError, match=r"a_id3\.npz: the file is damaged"):
        open_tracks(tmp_path)


def test_a_session_of_idtracker_gives_its_best_trajectories_once():
    def wide(film):
        names = [f"{axis}{k + 1}" for k in range(4) for axis in "xy"]
        table = pd.DataFrame(film.reshape(40, 8), (np.arange(40) / 30).round(3), names)
        return table.to_csv(index_label="seconds", na_rep="nan")

    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("s/session.json", '{"version": "5.2"}')
        archive.writestr("s/trajectories/with_gaps_csv/trajectories.csv", wide(without((3, 0))))
        archive.writestr("s/trajectories/without_gaps_csv/trajectories.csv", wide(FILM))
        archive.writestr("s/trajectories/without_gaps_csv/areas.csv", "mean, median\n4.5,4.1\n")
        np.save(pickled := io.BytesIO(), {"trajectories": FILM})
        archive.writestr("s/trajectories/validated.npy", pickled.getvalue())
    assert_film(open_tracks(content.getvalue(), name="session.zip"))


@pytest.mark.parametrize("spelling", ["-", "_", "."])
@pytest.mark.parametrize("site", [(10.5, 60), (179.995, -17), (-0.005, -0.004)])
def test_movebank_in_metres_without_its_outliers(site, spelling):
    table = movebank(FILM, site)
    table.loc[21, ["visible", "location-lat"]] = "false", 3.0
    table.loc[30, ["location-long", "location-lat"]] = np.nan
    tracks = opened(table.rename(columns=lambda name: name.replace("-", spelling)))
    assert (tracks.names, tracks.dt) == (["01", "02", "03", "04"], 300)
    assert tracks.frame_at("2021-06-01 22:50") == tracks.frame_at("2021-06-02T00:50+02:00") == 10
    found = as_film(tracks)
    np.testing.assert_allclose(found - found[0, 0], without((5, 1), (7, 2)) - FILM[0, 0], atol=0.2)


@pytest.mark.parametrize("rest", [(0.8, -1, -1, -1), (-1, -1, -1, -1), (1, 1, 0.5), (1, 3, 4, 0)])
def test_mots_boxes_give_their_centres(rest):
    assert_film(tracks := headless(boxes(*rest)))
    assert tracks.time(0) == 1


def test_a_sequence_of_mot_gives_its_ground_truth_without_what_is_to_be_ignored(tmp_path):
    truth = boxes(1, 1, 0.9)
    truth.loc[truth[1] == 4, ["c0", "c1"]] = 0, 7
    detections = boxes(0.9, -1, -1, -1)
    detections[1] = -1
    for name, table in {"gt": truth, "det": detections}.items():
        (tmp_path / name).mkdir()
        table.to_csv(tmp_path / name / f"{name}.txt", index=False, header=False)
    assert_film(open_tracks(tmp_path), FILM[:, :3])


@pytest.mark.parametrize(
    "names", ["bb_left bb_top bb_width bb_height", "x1 y1 x2 y2", "xmin ymin xmax ymax"]
)
def test_boxes_under_a_header(names):
    table = boxes()
    if "width" not in names:
        table[[4, 5]] += table[[2, 3]].to_numpy()
    assert_film(opened(table.set_axis(["frame", "id", *names.split()], axis=1)))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (
            LONG.assign(kind="Car").reindex(columns=[*LONG, "kind", *range(12)], fill_value=1),
            "--id",
        ),
        (boxes(), "--time 0 --id 1"),
        (LONG.assign(other=LONG.x * LONG.y), "--columns"),
        (film_table(np.random.default_rng(0).normal(size=FILM.shape)), "--time"),
        (LONG.assign(r=LONG.x + 9, b=LONG.y + 9, c=1, u=-1, v=-1, w=-1), "its far corner"),
    ],
    ids=["KITTI", "six columns", "five columns", "no paths", "corners"],
)
def test_a_table_without_a_header_is_not_guessed_at(table, cause):
    with pytest.raises(InputError, match=cause):
        headless(table, " ")


def test_eth_and_ucy_in_either_order_and_as_obsmat():
    table = LONG.assign(frame=780.0 + 10 * LONG.frame, id=LONG.id + 1.0, z=0.0, v=1.5)
    for names in "frame id x y", "id frame x y", "frame id x z y v z v":
        assert_film(tracks := headless(table[names.split()], "\t"))
        assert (tracks.time(1), tracks.names[0]) == (790, "1")


@pytest.mark.parametrize("track", ["Parent", "TrackID"])
def test_imaris_names_tracks_and_not_spots(track):
    film = walk(4, 40, d=3)
    rows = film_table(film).itertuples()
    lines = [f"{x},{y},{z},um,Spot,Position,{f + 1},{10**9 + i},{k}," for k, f, i, x, y, z in rows]
    header = f"Position X,Position Y,Position Z,Unit,Category,Collection,Time,{track},ID,"
    text = "\n".join(["", "Position", " ====== ", header, *lines, "1,2,3,um,Spot,Position,4,,999,"])
    assert_film(tracks := opened(text), film)
    assert (tracks.names[0], tracks.units.length) == ("1000000000", "µm")
    with pytest.raises(InputError, match="no id column"):
        opened(text.replace(track, "Other"))


def test_trackpys_dataframe_has_its_frame_twice():
    table = LONG.rename(columns={"id": "particle"})[["y", "x", "frame", "particle"]]
    assert_film(open_tracks(table.set_index("frame", drop=False)))
    assert_film(open_tracks(table.set_index(["particle", "frame"])))


@pytest.mark.parametrize(
    ("name", "shape", "time", "first"),
    [
        ("deeplabcut.csv", (40, 3, 2), 20, (330.57, 219.66)),
        ("sleap.csv", (40, 4, 2), 20, (261.94, 215.56)),
        ("petrack.txt", (40, 5, 2), 20, (-125.85, 85.99)),
        ("trex", (40, 4, 2), 20, (11.189, 7.229)),
        ("idtrackerai", (40, 4, 2), 20 / 30, (517.204, 268.099)),
        ("rounded_times.csv", (40, 3, 2), 0.05, (317.503, 288.385)),
        ("mot.txt", (40, 4, 2), 21, (711.26, 365.49)),
        ("imaris.csv", (36, 4, 3), 21, (100.424, 110.071, 39.742)),
        ("trackmate.csv", (36, 4, 2), 20, (91.934, 51.926)),
        ("eth_ucy.txt", (36, 5, 2), 700, (5.68, 11.07)),
        ("dataframe.csv", (32, 3, 2), 20, (18.1, 50.04)),
        ("movebank.csv", (40, 4, 2), "2021-06-01 23:40", None),
    ],
)
def test_the_tools_exports(name, shape, time, first, shared, tmp_path, command):
    tracks = open_tracks(path := shared / "exports" / name)
    film = as_film(tracks)
    assert film.shape == shape
    places = film[tracks.frame_at(time)]
    if first:
        assert places[0] == pytest.approx(first, abs=0.006)
    else:
        assert np.linalg.norm(places[0] - places[1]) == pytest.approx(209, abs=1)
    flags = "--frame", time, "--fit-units", "--out", tmp_path / "limit.csv"
    assert command("flock", path, *flags)[0] == 0
    assert (
        command("train", "motion", "--data", path, "--steps", 2, "--out", tmp_path / "run")[0] == 0
    )
    assert command("evaluate", tmp_path / "run", "--data", path)[0] == 0
