"""Nothing that gives an answer away becomes a coordinate, and no subject is on two sides."""

import re

import numpy as np
import pandas as pd
import pytest

import sdnlab
from sdnlab import InputError
from sdnlab.data import Labelling, clouds_from, open_dataset, open_snapshots
from sdnlab.data.pairs import as_pairs
from sdnlab.estimators import CloudClassifier
from sdnlab.training import Plan
from tests.cohorts import treated
from tests.data.studies import COLUMNS, as_folders, as_listed, names_in, noise, saved

pytestmark = pytest.mark.filterwarnings("ignore::sdnlab.InputWarning")

AGES = np.random.default_rng(1).uniform(20, 80, 20).round(1)
SORTED = ["a"] * 10 + ["b"] * 10
NUMBERS = Labelling(targets=["age"])


@pytest.mark.parametrize("copy", ["age", "age_months", "slip", "jitter"])
def test_a_target_in_the_files_is_no_input(copy, tmp_path):
    frame = noise(age=AGES)
    root = as_listed(frame, tmp_path / "files", ["age"])
    if copy == "slip":
        frame.loc[3, "age"] = 999
    extra = {"age_months": 12 * frame.age} if copy == "age_months" else {"age": frame.age}
    if copy == "jitter":
        extra = {"age": frame.age + frame.a / 100}
    as_folders(frame[["sample", *COLUMNS]].assign(**extra), root)
    data = open_dataset(root, labelling=NUMBERS)
    assert data.columns == tuple(COLUMNS)
    assert sorted(data.split("all").targets[:, 0]) == sorted(AGES)


def test_a_target_that_only_the_files_hold_is_found(tmp_path):
    data = open_dataset(as_folders(noise(age=AGES), tmp_path), labelling=Labelling(targets=()))
    assert (data.targets, data.columns) == (("age",), tuple(COLUMNS))


def test_a_target_called_y_leaves_the_points_their_own(tmp_path):
    root = as_folders(noise(columns=["x", "y"]), tmp_path)
    saved(pd.DataFrame({"file": [f"s{k:02}" for k in range(20)], "y": AGES}), root / "labels.csv")
    data = open_dataset(root, labelling=Labelling(targets=["y"]))
    assert (data.columns, sorted(data.split("all").targets[:, 0])) == (("x", "y"), sorted(AGES))


def test_a_bodys_weight_as_the_target_is_not_the_clouds_mass():
    data = open_dataset(noise(weight=AGES), labelling=Labelling(targets=["weight"]))
    assert set(data.train.masses) == {30}
    copied = open_dataset(noise(weight=AGES, kg=AGES), labelling=Labelling(targets=["kg"]))
    assert Plan("regressor").make(copied).model.units.size is None


@pytest.mark.parametrize("where", ["all files", "one class's files", "all but a row"])
def test_a_column_that_is_constant_in_each_file_is_left_out(where, tmp_path):
    frame = noise(label=SORTED, sick=[0] * 10 + [1] * 10)
    if where == "all but a row":
        frame.loc[0, "sick"] = 1
    as_folders(frame, tmp_path, "label")
    if where == "one class's files":
        as_folders(frame.query("label == 'a'").drop(columns="sick"), tmp_path, "label")
    data = open_dataset(tmp_path)
    assert (data.columns, len(data.split("all"))) == (tuple(COLUMNS), 20)


def test_a_gene_that_is_silent_in_the_first_file_is_kept(tmp_path):
    frame = noise(label=SORTED)
    frame.loc[frame["sample"] < "s19", "c"] = 0
    assert open_dataset(as_folders(frame, tmp_path, "label")).columns == tuple(COLUMNS)


def test_a_label_in_files_without_names_is_refused(tmp_path, command):
    for k in range(8):
        (folder := tmp_path / "data" / "ab"[k % 2]).mkdir(parents=True, exist_ok=True)
        np.save(
            folder / f"{k}.npy", np.c_[np.random.default_rng(k).normal(size=(9, 3)), [k % 2] * 9]
        )
    words = (
        "train",
        "classifier",
        "--data",
        tmp_path / "data",
        "--steps",
        1,
        "--out",
        tmp_path / "r",
    )
    assert "column '3' is the same all through each file" in command(*words)[1][0]["error"]
    assert command(*words, "--columns", "0,1,2")[0] == 0


COUNTERS = {
    "from one": lambda n: np.arange(n) + 1,
    "from far on": lambda n: np.arange(n) + 70_000,
    "downwards": lambda n: np.arange(n)[::-1],
    "after a filter": lambda n: np.random.default_rng(0).integers(1, 9, n).cumsum(),
    "with blank cells": lambda n: np.where(np.arange(n) % 23 == 5, np.nan, np.arange(n)),
    "of two exports": lambda n: np.arange(n) % 450,
    "by a coarse clock": lambda n: np.arange(n) // 3 * 0.01,
    "in each sample": lambda n: np.arange(n) % 30,
    "by a running clock": lambda n: np.random.default_rng(0).random(n).cumsum(),
}


@pytest.mark.parametrize("layout", ["table", "shuffled", "folders"])
@pytest.mark.parametrize("name", ["X", "V1", "seq"])
@pytest.mark.parametrize("counter", COUNTERS)
def test_a_column_that_counts_the_rows_is_left_out(counter, name, layout, tmp_path):
    source = frame = noise(label=SORTED)
    frame.insert(0, name, COUNTERS[counter](len(frame)))
    if layout == "shuffled":  # the samples take turns
        source = frame.iloc[np.argsort(np.arange(len(frame)) % 30, kind="stable")]
    elif layout == "folders":
        source = as_folders(frame, tmp_path, "label")
    assert open_dataset(source).columns == tuple(COLUMNS)


def test_rs_row_numbers_are_not_the_axis_x():
    frame = noise(label=SORTED, columns=["x", "y"])
    frame.insert(0, "X", np.arange(len(frame)) + 1)
    np.testing.assert_array_equal(clouds_from(frame)["s00"].points, frame[["x", "y"]][:30])
    np.testing.assert_array_equal(sdnlab.read(frame).points, frame[["x", "y"]])
    assert open_dataset(frame.rename(columns={"x": "W", "y": "Y"})).columns == ("W", "Y")


@pytest.mark.parametrize("columns", [["x", "y"], ["wavelength", "red_signal", "blue_signal"]])
def test_a_grid_that_every_sample_shares_is_a_coordinate(columns):
    frame = noise(label=SORTED, columns=columns)
    frame[columns[0]] = np.arange(len(frame)) % 30 + (400 if "wavelength" in columns else 0)
    assert open_dataset(frame).columns == tuple(columns)


def sides(data, subject_of):
    return [{subject_of(name) for name in names_in(part)} for part in (data.train, data.validation)]


def quarter(name):
    return int(name[-2:]) // 4


DONORS = {"count": 48, "rows": 6, "label": np.repeat([*"ab" * 6], 4)}
SPELLINGS = "donor", "participant", "patient_no", "USUBJID", "Subject ID", "PatientID", "Mouse.Nr"


@pytest.mark.parametrize("layout", ["table", "listed", "in the files"])
@pytest.mark.parametrize("name", [*SPELLINGS, "Metadata_Donor", "case_id", "household", "HHID"])
def test_a_subject_stays_on_one_side(name, layout, tmp_path):
    source = frame = noise(**DONORS, **{name: np.arange(48) // 4 + 100})
    if layout == "listed":
        source = as_listed(frame, tmp_path, ["label", name])
    elif layout == "in the files":
        source = as_folders(frame, tmp_path, "label")
    data = open_dataset(source)
    train, held = sides(data, quarter)
    assert (data.group, data.columns, train & held, len(held)) == (name, tuple(COLUMNS), set(), 2)
    folds = Plan("classifier", folds=4).make(data).folds
    assert (
        pd.Series(folds.assignments).groupby([*data.pooled().train.groups]).nunique() == 1
    ).all()


NAMES = [
    "sub-{0:02}_run-{1}",
    "Patient{0}_{1}",
    "P{0}_{1}",
    "Q{0}/{1}",
    "M{2}_slice{1}",
    "HD{0}{3}",
]


@pytest.mark.parametrize(
    "form", [*NAMES, "GSM{4}_P{0}_T{1}", "2023-01-1{1}_M{0}_spleen", "{0}_{1}"]
)
def test_a_subject_in_the_names_of_files_stays_on_one_side(form, tmp_path):
    """{0} is the subject, {2} its number within its class, {1} and {3} a visit, {4} the sample."""
    subject = {
        f"{'ab'[k // 4 % 2]}/{form.format(k // 4, k % 4, k // 8, 'abcd'[k % 4], k)}.csv": k // 4
        for k in range(48)
    }
    for k, name in enumerate(subject):
        saved(noise(1, seed=k)[COLUMNS], tmp_path / name)
    data = open_dataset(tmp_path)
    train, held = ({subject[name] for name in part.names} for part in (data.train, data.validation))
    assert held and not train & held


def test_samples_that_share_either_of_two_subjects_stay_together():
    data = open_dataset(noise(**DONORS, donor=np.arange(48) // 2, pair_id=np.arange(48) // 4))
    train, held = sides(data, quarter)
    assert held and not train & held


def test_columns_that_only_describe_samples_make_no_subjects():
    data = open_dataset(noise(**DONORS, sex=[*"FM"], site=np.arange(48) % 7, age=np.arange(48)))
    assert data.group is None


def test_a_subject_that_is_a_whole_class_is_refused_until_it_is_waived(command, tmp_path):
    frame = noise(label=SORTED, donor=SORTED)
    data = saved(frame, tmp_path / "a.csv")
    _, (record,) = command("train", "classifier", "--data", data, "--out", tmp_path / "run")
    assert re.search(r"by column 'donor'.*group option to none \(see --group\)", record["error"])
    assert len(open_dataset(frame, labelling=Labelling(group="none")).validation) == 4


def test_a_subject_of_two_data_sets_stays_on_one_side():
    visits = [noise(label=SORTED, donor=np.roll(range(20), k), seed=k) for k in (0, 3)]
    task = Plan("classifier").make([open_dataset(visit) for visit in visits])
    assert task.validation.groups and not {*task.clouds.groups} & {*task.validation.groups}


TESTED = ["train"] * 7 + ["test"] * 3


@pytest.mark.parametrize(
    ("levels", "names"),
    [
        (("split", "label"), ("train", "test")),
        (("label", "split"), ("Training", "Testing")),
        (("split", "label"), ("cohort_train", "cohort_test")),
        (("split", "label"), ("", "test")),
        ((), ("train", "holdout")),
    ],
)
def test_a_test_split_never_trains(levels, names, tmp_path, command):
    frame = noise(label=SORTED, split=[names[each == "test"] for each in TESTED])
    data = (
        as_folders(frame, tmp_path / "d", *levels) if levels else saved(frame, tmp_path / "d.csv")
    )
    found = open_dataset(data)
    tested = {f"s{k:02}" for k in (7, 8, 9, 17, 18, 19)}
    assert (found.classes, set(names_in(found.test))) == (("a", "b"), tested)
    flags = "--data", data, "--folds", 2, "--steps", 1, "--depth", 1, "--out", tmp_path / "run"
    assert command("train", "classifier", *flags)[0] == 0
    assert set(sdnlab.load(tmp_path / "run").seen) == found.pooled().train.fingerprints()
    _, (scores,) = command("evaluate", tmp_path / "run", "--data", data)
    assert (scores["split"], scores["count"]) == ("test", 6)


def test_the_splits_of_listed_files_long_tables_and_pairs_are_kept(tmp_path):
    frame = noise(label=SORTED, split=TESTED)
    listed = as_folders(frame.drop(columns="label"), tmp_path / "listed", "split")
    saved(frame.groupby("sample", as_index=False).label.first(), listed / "labels.csv")
    for name, rows in frame.groupby("split"):
        saved(rows.drop(columns="split"), tmp_path / "tables" / f"{name}.csv")
    flagged = frame.assign(is_test=frame.split == "test").drop(columns="split")
    for source in (listed, tmp_path / "tables", flagged):
        assert names_in(open_dataset(source).test) == ["s07", "s08", "s09", "s17", "s18", "s19"]
    pairs = treated(4, 9).eval("split = donor == 'd3'").replace({True: "test", False: "train"})
    data = as_pairs(open_dataset(pairs, labelling=Labelling(paired=True)))
    assert (data.test.groups, len(data.pooled().train)) == (("d3",), 3)


def test_a_folder_of_validation_is_used_and_a_class_may_be_called_test(tmp_path):
    frame = noise(label=SORTED, split=["train"] * 9 + ["val"])
    data = open_dataset(as_folders(frame, tmp_path / "a", "split", "label"))
    assert (names_in(data.validation), data.test) == (["s09", "s19"], None)
    arms = as_folders(noise(label=["control", "test"]), tmp_path / "b", "label")
    assert open_dataset(arms).classes == ("control", "test")


def test_a_subject_in_the_users_own_test_split_too_is_refused():
    frame = noise(label=SORTED, split=TESTED, patient=np.arange(20) // 2)
    with pytest.raises(InputError, match="by column 'patient', '3', '8' would both train"):
        open_dataset(frame)
    named = noise(label=SORTED, split=TESTED, sample=[f"mouse{k // 2}_{k % 2}" for k in range(20)])
    with pytest.raises(InputError, match="'mouse3', 'mouse8' would both train"):
        open_dataset(named)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_label_that_varies_within_samples_is_refused(is_sorted):
    frame = noise().eval("gate = a > 0").replace({True: "pos", False: "neg"})
    frame = frame.sort_values("gate") if is_sorted else frame
    with pytest.raises(InputError, match="column 'gate' varies within samples"):
        open_dataset(frame, labelling=Labelling(label="gate"))


def test_names_that_start_afresh_in_each_class_are_asked_about(command, tmp_path):
    frame = noise(sample=[*range(10)] * 2, label=SORTED)
    for read in (open_dataset, clouds_from):
        with pytest.raises(InputError, match="sample option to sample,label"):
            read(frame)
    assert len(clouds_from(frame, "sample,label")) == 2 * len(clouds_from(frame, "sample")) == 20
    data, run = saved(frame, tmp_path / "a.csv"), tmp_path / "run"
    flags = "--sample", "sample,label", "--steps", 1, "--depth", 1
    assert command("train", "classifier", "--data", data, *flags, "--out", run)[0] == 0
    assert len(command("predict", data, "--model", run)[1]) == 20


def test_a_flow_leaves_out_subjects_replicates_and_counters():
    frame = noise(4, 60, day=[0, 1, 2, 3]).drop(columns="sample")
    rows = np.arange(len(frame))
    frame = frame.assign(
        donor=rows % 3, replicate=rows % 2, Plate=rows % 4, n=rows, h=24 * frame.day
    )
    assert open_snapshots(frame).columns == tuple(COLUMNS)


def test_a_run_that_split_its_donors_resumes_and_is_evaluated_as_it_began(command, tmp_path):
    data, run = saved(noise(**DONORS, donor=np.arange(48) // 4), tmp_path / "a.csv"), tmp_path / "r"
    words = "train", "classifier", "--data", data, "--depth", 1, "--out", run
    first = command(*words, "--steps", 1, "--group", "none")[1][0]["report"]
    assert command(*words, "--steps", 2, "--resume")[0] == 0
    _, (scores,) = command("evaluate", run, "--data", data, "--split", "validation")
    assert scores["count"] == first["count"] == 10


def test_a_test_folder_is_refused_as_a_second_data_set(command, tmp_path):
    root = as_folders(noise(label=SORTED, split=TESTED), tmp_path, "split", "label")
    data = "--data", root / "train", "--data", root / "test"
    _, (record,) = command("train", "classifier", *data, "--out", tmp_path / "run")
    assert "is a test split, which never trains" in record["error"]


@pytest.mark.parametrize("form", ["{0}_{1:04}", "s{1}", "{0}{1}_cells", "img_{1}_v1"])
def test_files_that_are_only_numbered_in_each_class_have_no_subjects(form, tmp_path):
    for k in range(40):
        saved(
            noise(1, seed=k)[COLUMNS],
            tmp_path / "ab"[k % 2] / f"{form.format('ab'[k % 2], k // 2)}.csv",
        )
    assert open_dataset(tmp_path).group is None


def test_a_column_of_splits_is_known_by_its_values_or_asked_about():
    assert len(open_dataset(noise(label=SORTED, cohort=TESTED)).test) == 6
    cohorts = noise(label=SORTED, set=["discovery"] * 9 + ["validation"])
    assert names_in(open_dataset(cohorts).validation) == ["s09", "s19"]
    with pytest.raises(InputError, match="column 'split' has '0', '1', which do not say"):
        open_dataset(noise(label=SORTED, split=[0, 0, 1]))


@pytest.mark.parametrize("table", ["{}.csv", "{}_labels.csv", "{}/labels.csv"])
def test_each_split_may_have_its_own_table_of_files(table, tmp_path):
    frame = noise(label=SORTED, split=TESTED)
    for split, rows in frame.groupby("split"):
        folder = split if "/" in table else "clouds"
        as_folders(rows[["sample", *COLUMNS]], tmp_path / folder)
        saved(rows.groupby("sample", as_index=False).label.first(), tmp_path / table.format(split))
    data = open_dataset(tmp_path)
    assert names_in(data.test) == ["s07", "s08", "s09", "s17", "s18", "s19"]
    assert len(data.pooled().train) == 14


@pytest.mark.parametrize(
    "classes",
    [("invalid", "valid"), ("post_test", "pre_test", "training"), ("bus", "car", "train")],
)
def test_classes_that_sound_like_splits_are_classes(classes, tmp_path):
    data = open_dataset(as_folders(noise(label=classes), tmp_path, "label"))
    assert (data.classes, data.test, len(data.split("all"))) == (classes, None, 20)


def test_a_folder_called_test_among_classes_is_asked_about(tmp_path):
    as_folders(noise(label=["placebo", "test", "vehicle"]), tmp_path, "label")
    with pytest.raises(InputError, match="may be a class, or a test split"):
        open_dataset(tmp_path)
    assert len(open_dataset(tmp_path, labelling=Labelling("folder")).classes) == 3


def test_files_may_be_numbered_afresh_in_each_split(tmp_path):
    for k, folder in enumerate(["train/a", "train/b", "test/a", "test/b"] * 6):
        saved(noise(1, seed=k)[COLUMNS], tmp_path / folder / f"cloud{k // 4}.csv")
    assert (len((data := open_dataset(tmp_path)).test), data.group) == (12, None)


def test_a_test_split_that_alone_is_marked_trains_no_estimator():
    frame = noise(label=SORTED, split=[None] * 7 + ["test"] * 3)
    assert len(open_dataset(frame).test) == 6
    for y in (None, SORTED):
        assert len(CloudClassifier(steps=1, depth=1).fit(frame, y).model_.seen) == 14
