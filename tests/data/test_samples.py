"""One data set gives the same samples, however it is laid out and whoever asks."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sdnlab
from sdnlab import InputError
from sdnlab.cli import main
from sdnlab.data import Labelling, clouds_from, open_dataset, open_snapshots
from sdnlab.estimators import CloudClassifier
from sdnlab.lab import TrainLab
from tests.data.studies import (
    COLUMNS,
    annotated,
    as_folders,
    as_listed,
    names_in,
    noise,
    saved,
    zipped,
)

pytestmark = pytest.mark.filterwarnings("ignore::sdnlab.InputWarning")

NUISANCES = ("counter", "restarting", "subject", "code", "age", "barcode", "batch")


def study(seed, nuisances, count=16, subjects=8):
    """Noise, and an arbitrary label of each subject, which the nuisance columns give away."""
    rng = np.random.default_rng(seed)
    subject = np.arange(count) * subjects // count
    sick = np.sort(np.arange(subjects) % 2)[subject]
    rows = int(rng.integers(10, 20))
    frame = noise(count, rows, seed, label=np.array(["ctrl", "case"])[sick])
    frame[COLUMNS] += 3 * rng.normal(size=(subjects, 3))[subject].repeat(rows, 0)
    each = np.arange(len(frame))
    columns = {
        "counter": (rng.choice(["X", "V1", "n"]), each + 1),
        "restarting": ("k", each % rows),
        "subject": (rng.choice(["donor", "Patient No", "SUBJID"]), subject.repeat(rows) + 1),
        "code": ("sick", sick.repeat(rows)),
        "age": ("age", (40 + 9.5 * sick + rng.random(count)).repeat(rows)),
        "barcode": ("barcode", [f"AC{k}" for k in each]),
        "batch": ("replicate", each % 2 + 1),
    }
    for nuisance in nuisances:
        frame.insert(rng.integers(frame.shape[1] + 1), *columns[nuisance])
    return frame


def layouts(frame, root):
    """The same study as each kind of source."""
    about = [name for name in frame if (frame.groupby("sample")[name].nunique() == 1).all()]
    about.remove("sample")
    frame.to_parquet(root / "long.parquet")
    frame.to_parquet(root / "parts", partition_cols=["sample"])
    annotated(frame).write_h5ad(root / "cells.h5ad")
    saved(frame.drop(columns=about), root / "joined" / "cells.csv")
    saved(frame.groupby("sample", as_index=False)[about].first(), root / "joined" / "labels.csv")
    return {
        "DataFrame": frame,
        "AnnData": annotated(frame),
        "csv": saved(frame, root / "long.csv"),
        "parquet": root / "long.parquet",
        "partitions": root / "parts",
        "h5ad": root / "cells.h5ad",
        "folders": as_folders(frame, root / "folders", "label"),
        "zip": Path(zipped(root / "folders")),
        "listed": as_listed(frame, root / "listed", about, keep=about[1:]),
        "plain files": as_folders(frame, root / "plain"),
        "joined": root / "joined",
    }


def bare(name):
    return name.rpartition("/")[2].removesuffix(".csv")


@pytest.mark.slow
@settings(max_examples=3)
@given(st.integers(0, 999), st.sets(st.sampled_from(NUISANCES), min_size=3))
def test_every_layout_gives_the_same_samples_through_every_interface(seed, nuisances):
    frame = study(seed, sorted(nuisances))
    points = {name: rows[COLUMNS].to_numpy() for name, rows in frame.groupby("sample")}
    labels = frame.groupby("sample").label.first().to_dict()
    estimator = CloudClassifier(steps=2, depth=1, width=4).fit(clouds_from(frame), labels)
    chances = dict(zip(points, estimator.predict_proba([*points.values()])[:, 0], strict=True))

    def check(data):
        clouds = data.split("all")
        assert (data.columns, sorted(names_in(clouds))) == (tuple(COLUMNS), [*points])
        assert (data.group is not None) == ("subject" in nuisances)
        for k, name in enumerate(names_in(clouds)):
            np.testing.assert_array_equal(clouds[k].points, points[name])
            assert data.classes[clouds.labels[k]] == labels[name]

    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        sdnlab.save(estimator.model_, model := root / "model.safetensors")
        for layout, source in layouts(frame, root).items():
            check(open_dataset(source))
            clouds = {bare(name): cloud for name, cloud in clouds_from(source).items()}
            assert sorted(clouds) == [*points], layout
            for name, cloud in clouds.items():
                np.testing.assert_array_equal(cloud.points, points[name], layout)
            said = estimator.predict_proba(source)[:, 0]
            np.testing.assert_allclose(said, [chances[name] for name in clouds], atol=1e-5)
            if not isinstance(source, Path):
                continue
            out = root / f"{layout}-answers.csv"
            flags = ["--model", str(model), "--out", str(out), "--overwrite"]
            assert main(["predict", str(source), *flags]) == 0
            table = pd.read_csv(out)
            expected = [chances[bare(name)] for name in table["sample"]]
            assert len(table) == len(points)
            np.testing.assert_allclose(table["P(case)"], expected, atol=1e-5)
            if source.is_file():
                (lab := TrainLab()).open(source)
                check(lab.file.value)


@settings(max_examples=3)
@given(st.integers(0, 999), st.sampled_from(["csv", "folders", "listed"]))
def test_labels_that_are_noise_score_as_chance(seed, layout):
    """Each subject is easy to know again. With 40 of them, an AUC of chance is 0.5 ± 0.09."""
    frame = study(seed, NUISANCES, count=120, subjects=40)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        source = {
            "csv": lambda: saved(frame, root / "long.csv"),
            "folders": lambda: as_folders(frame, root / "data", "label"),
            "listed": lambda: as_listed(frame, root / "data", ["label"], keep=["label"]),
        }[layout]()
        flags = f"--folds 3 --steps 30 --depth 1 --width 16 --points 16 --out {root / 'run'}"
        assert main(["train", "classifier", "--data", str(source), *flags.split()]) == 0
        report = json.loads((root / "run/report.json").read_text())
    assert max(each["auc"] for each in (report, *report["baselines"].values())) < 0.75


@pytest.fixture
def model(tmp_path):
    estimator = CloudClassifier(steps=1, depth=1, width=4).fit(noise(label=["p", "q"]))
    sdnlab.save(estimator.model_, path := tmp_path / "model.safetensors")
    return path


@pytest.mark.parametrize("name", ["donor", "patient_id", "well", "specimen", "frame", "File"])
def test_predict_answers_for_each_sample_that_classify_refuses(name, model, command, tmp_path):
    data = saved(noise(6).rename(columns={"sample": name}), tmp_path / "a.csv")
    assert f"column '{name}' divides" in command("classify", data, "--model", model)[1][0]["error"]
    for path in (data, tmp_path) if name in ("donor", "File") else (data,):
        answers = command("predict", path, "--model", model)[1]
        assert [each["sample"] for each in answers] == [f"s{k:02}" for k in range(6)]


@pytest.mark.parametrize("odd", ["S00", "s 00", "NA"])
def test_a_name_in_another_spelling_or_called_na_is_one_sample(odd, model, command, tmp_path):
    frame = noise(label=["p", "q"])
    frame.loc[: 29 if odd == "NA" else 9, "sample"] = odd
    frame.loc[40, "label"] = "Q"
    data = saved(frame, tmp_path / "a.csv")
    assert [*open_dataset(data).split("all").sizes] == [30] * 20
    assert len(clouds_from(data)) == len(command("predict", data, "--model", model)[1]) == 20


def test_names_that_start_afresh_for_each_donor_are_told_apart():
    frame = noise(12, sample=["blood", "skin"], donor=np.arange(12) // 2, label=["p", "q"])
    assert [*clouds_from(frame)][:3] == ["0/blood", "0/skin", "1/blood"]
    assert len(open_dataset(frame).split("all")) == 12


def test_people_who_are_the_points_do_not_divide_their_crowd():
    frame = noise(label=["p", "q"]).assign(person_id=np.arange(600) % 30)
    data = open_dataset(frame)
    assert (len(data.split("all")), data.group, data.columns) == (20, None, tuple(COLUMNS))


def test_one_slip_in_the_only_number_costs_its_sample(recwarn):
    frame = noise(age=np.arange(20.0) + 30).astype({"age": object})
    frame.loc[95, "age"] = "oops"
    data = open_dataset(frame, labelling=Labelling(targets=()))
    assert (data.targets, data.columns, len(data.split("all"))) == (("age",), tuple(COLUMNS), 19)
    assert "'s03': skipped: its rows differ in 'age': one has 'oops'" in str(recwarn.pop().message)


def test_a_long_table_takes_its_labels_from_another(tmp_path):
    labels = pd.DataFrame({"sample": [f"S{k:02}" for k in range(20)], "class": [*"pq" * 10]})
    data = open_dataset(
        saved(noise(), tmp_path / "a.csv"), labels=saved(labels, tmp_path / "m.csv")
    )
    clouds = data.split("all")
    assert [int(name[1:]) % 2 for name in clouds.names] == [*clouds.labels]


def test_folders_that_contradict_the_files_labels_are_asked_about(tmp_path):
    as_folders(noise(label=["p", "q"], site=["n"] * 10 + ["s"] * 10), tmp_path, "site")
    with pytest.raises(InputError, match="label option to folder or to label"):
        open_dataset(tmp_path)
    for name, classes in ("folder", ("n", "s")), ("label", ("p", "q")):
        assert open_dataset(tmp_path, labelling=Labelling(name)).classes == classes


def test_scikit_images_regions_are_their_centroids(tmp_path):
    names = ["label", "area", "centroid-0", "centroid-1", "centroid_local-0", "centroid_local-1"]
    frame = noise(1, columns=[*names, "mean_intensity"]).drop(columns="sample")
    assert sdnlab.read(saved(frame, tmp_path / "a.csv")).columns == ("centroid-0", "centroid-1")


@pytest.mark.parametrize(
    ("days", "times"),
    [
        (["Day.1", "Day.2", "Day.10"], (1, 2, 10)),
        (["E14.5", "E16", "E9.5"], (9.5, 14.5, 16)),
        (["d_0", "D 7", "d14"], (0, 7, 14)),
        (["0", ".5h", "8 h"], (0, 0.5, 8)),
        (["E14", "E18", "P0"], None),
        (["E14", "P1", "P7"], None),
        (["D-1", "D0", "D1"], None),
        (["D-7", "D-3", "D-1"], None),
        (["day-1", "day-3", "day-7"], (1, 3, 7)),
        (["12h", "1d", "2d"], None),
    ],
)
def test_times_in_words_are_on_one_scale_or_refused(days, times):
    frame = noise(3, day=days).drop(columns="sample")
    if times:
        assert open_snapshots(frame).times == open_snapshots(annotated(frame)).times == times
    else:
        with pytest.raises(InputError, match=f"one unit.*'{days[0]}'"):
            open_snapshots(frame)


def test_several_snapshots_can_be_held_out_and_no_flag_is_silently_replaced(command, tmp_path):
    data, run = saved(noise(4, day=range(4)), tmp_path / "a.csv"), tmp_path / "run"
    words = "train", "flow", "--data", data, "--steps", 1, "--out", run
    assert command(*words, "--hold-out", 1, "--hold-out", 2)[0] == 0
    assert sdnlab.load(run).course.times == (0, 3)
    for flag in ("--columns", "--time", "--target"):
        with pytest.raises(SystemExit):
            command(*words, flag, "a", flag, "b")


def test_the_same_noise_scores_well_if_its_subjects_are_split(command, tmp_path):
    data = saved(study(0, NUISANCES, count=120, subjects=40), tmp_path / "long.csv")
    flags = ["--group", "none", "--folds", "3", "--steps", "1", "--depth", "1", "--width", "4"]
    _, (run,) = command("train", "classifier", "--data", data, *flags, "--out", tmp_path / "run")
    assert run["report"]["baselines"]["random forest"]["auc"] > 0.85


def test_a_repeated_name_in_a_csv_is_asked_about(tmp_path):
    (path := tmp_path / "a.csv").write_text("TBCE,CD3,TBCE\n1,10,100\n3,30,300\n")
    with pytest.raises(InputError, match="2 columns are called 'TBCE'"):
        sdnlab.read(path, columns=["TBCE"])
    assert sdnlab.read(path, columns=["TBCE.1", "TBCE.0"]).mean().tolist() == [200, 2]


@pytest.mark.parametrize(
    "form", ["{}/visit{}.csv", "batch/{}_cells{}.csv", "{0}/{0}_ses-{1}.csv", ""]
)
def test_a_table_with_a_row_for_each_subject_labels_all_its_samples(form, tmp_path):
    frame = noise(24, patient=[f"P{k // 2}" for k in range(24)])
    frame["a"] = frame.a / 100 + frame.index // 60
    source = saved(frame, tmp_path / "long.csv")
    for k, (_, rows) in enumerate(frame.groupby("sample") if form else ()):
        saved(rows[COLUMNS], (source := tmp_path / "d") / form.format(f"P{k // 2}", k % 2))
    table = pd.DataFrame({"patient": [f"P{k}" for k in range(12)], "diagnosis": [*"pq" * 6]})
    data = open_dataset(source, labels=saved(table, tmp_path / "subjects.csv"))
    clouds = data.split("all")
    people = [round(clouds[k].mean()[0].item()) for k in range(24)]
    assert (data.group, [*clouds.groups]) == ("patient", [f"P{k}" for k in people])
    assert [*clouds.labels] == [k % 2 for k in people]
    with pytest.raises(InputError, match=r"no row of other\.csv fits: its 'patient' has 'Q0'"):
        open_dataset(
            source, labels=saved(table.replace("^P", "Q", regex=True), tmp_path / "other.csv")
        )


def test_the_animals_in_a_file_are_its_points(tmp_path):
    frame = noise(label=["p", "q"]).assign(animal=np.arange(600) % 6)
    data = open_dataset(as_folders(frame, tmp_path, "label"))
    assert ([*data.split("all").sizes], data.columns) == ([30] * 20, tuple(COLUMNS))


@pytest.mark.parametrize("labels", [[False, True], [2, 10]])
def test_labels_keep_their_type_by_every_way_in(labels, tmp_path):
    frame = noise(label=labels)
    estimator = CloudClassifier(steps=2, depth=1).fit(frame)
    assert sorted(estimator.classes_.tolist()) == labels
    right = np.mean(estimator.predict(frame) == labels * 10)
    assert estimator.score(saved(frame, tmp_path / "a.csv")) == right
    assert estimator.score(frame, labels * 10) == estimator.score(frame) == right


def test_a_table_in_which_no_row_has_a_sample_is_refused():
    with pytest.raises(InputError, match="4 rows have no 'sample'"):
        clouds_from(pd.DataFrame({"x": [1, 2, 3, 4], "y": [4, 1, 3, 2], "sample": None}))


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize(
    "names", [["a", "#1", "%2"], ["#1", "#2", "b"], ["#1", "#2", "#3"], ["#1, left", "#2, left"]]
)
@pytest.mark.parametrize("each", [3, 40_000])
def test_names_such_as_number_one_are_no_comments(tmp_path, recwarn, delimiter, names, each):
    table = pd.DataFrame({"sample": np.repeat(names, each)})
    table[["x", "y"]] = np.random.default_rng(0).normal(size=(len(table), 2))
    text = table.to_csv(sep=delimiter, index=False).replace("\n", "\n# a remark, with, commas\n", 2)
    (path := tmp_path / "cells.csv").write_text(f"#1{delimiter}2{delimiter}3\n{text}")
    assert {name: cloud.size for name, cloud in clouds_from(path).items()} == dict.fromkeys(
        names, each
    )
    assert [str(each.message) for each in recwarn] == []


@pytest.mark.parametrize("names", [["#b", "a", "#b", "c"], ["#2", "1", "//2", "3"]])
def test_whole_rows_that_pass_for_comments_are_counted(tmp_path, names):
    table = pd.DataFrame({"sample": np.repeat(names, 3), "x": 0.5, "y": 1.5})
    table.to_csv(path := tmp_path / "cells.csv", index=False)
    with pytest.warns(sdnlab.InputWarning, match="took 6 of the rows for comments"):
        assert list(clouds_from(path)) == names[1::2]


@pytest.mark.parametrize(
    ("inner", "outer", "count"),
    [
        ("well", "plate", 6),
        ("Metadata_Well", "Metadata_Plate", 6),
        ("fov", "slide", 6),
        ("well", "site", 3),
        ("sample", "plate", 3),
    ],
)
def test_a_well_is_another_on_each_plate_and_a_sample_is_not(inner, outer, count):
    rows = np.arange(60)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["CD3", "CD4"])
    table[inner], table[outer] = [f"A{k // 10 % 3}" for k in rows], [f"P{k // 30}" for k in rows]
    assert [cloud.size for cloud in clouds_from(table).values()] == [60 // count] * count
