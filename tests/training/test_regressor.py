"""Numbers from clouds: by command, with sizes, covariates and categories."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import mean_absolute_error, r2_score

import sdnlab
from sdnlab.cli import main
from sdnlab.data import Labelling, clouds_from, open_dataset
from sdnlab.training import Plan
from tests.cohorts import as_files, molecules, saved

FLAGS = ("--target", "energy", "--covariates", "age")
COLUMNS = ("x", "y", "z", "element=C", "element=H", "age")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regressor")
    data = saved(molecules(240), folder / "molecules.csv")
    words = ["train", "regressor", "--data", data, *FLAGS, "--depth", 1, "--steps", 300]
    assert main([*map(str, words), "--out", str(folder / "run")]) == 0
    return folder / "run"


def test_it_learns_a_sum_over_atoms_and_an_age(run, command, tmp_path):
    model, new = sdnlab.load(run), molecules(30, seed=1)
    assert (model.columns, model.targets, model.units.size) == (COLUMNS, ["energy"], "atoms")
    data, out = saved(new.drop(columns="energy"), tmp_path / "new.csv"), tmp_path / "out.csv"
    status, records = command("predict", data, "--model", run, "--out", out, "--embeddings")
    true, table = new.groupby("sample").energy.first(), pd.read_csv(out)
    assert status == 0
    assert [record["sample"] for record in records] == [*table["sample"]] == [*true.index]
    assert mean_absolute_error(true, table.energy) < 25 < 0.6 * (3 * new.age).std()
    cloud = clouds_from(new, columns=model.columns)["m003"]
    assert model.predict(cloud).item() == pytest.approx(records[3]["values"]["energy"])
    np.testing.assert_allclose(
        table.iloc[3, 2:].astype(float), model.embed(cloud).detach(), 1e-5, 1e-6
    )


def test_its_scores_are_scikit_learns_and_evaluate_repeats_them(run, command):
    report, table = (
        json.loads((run / "report.json").read_text()),
        pd.read_csv(run / "predictions.csv"),
    )
    pair = table["true energy"], table["predicted energy"]
    assert report["mae"] == pytest.approx(mean_absolute_error(*pair))
    assert report["r2"] == pytest.approx(r2_score(*pair))
    assert report["baselines"]["ridge regression"]["mae"] < 2  # the energy is linear in the counts
    data = run.parent / "molecules.csv"
    _, (again,) = command("evaluate", run, "--data", data, "--split", "validation")
    assert again["mae"] == pytest.approx(report["mae"], rel=1e-4)


def test_a_folder_gives_what_the_long_table_does(run, command, tmp_path):
    frame = molecules(12, seed=2)
    folder = as_files(frame, tmp_path / "files", ["age", "energy"])
    labelling = Labelling(targets=["energy"], covariates=["age"])
    files, table = (open_dataset(source, labelling=labelling) for source in (folder, frame))
    assert files.columns == table.columns == COLUMNS
    np.testing.assert_allclose(files.train.points, table.train.points)
    np.testing.assert_allclose(files.train.targets, table.train.targets)
    answers = [
        [record["values"]["energy"] for record in command("predict", path, "--model", run)[1]]
        for path in (folder, saved(frame, tmp_path / "long.csv"))
    ]
    assert answers[0] == pytest.approx(answers[1])


def test_an_unseen_category_and_a_missing_covariate_name_their_sample(run, tmp_path, capsys):
    frame = molecules(3)
    frame.loc[frame.index[frame["sample"] == "m001"][0], "element"] = "Xe"
    frame.loc[frame["sample"] == "m002", "age"] = np.nan
    assert main(["predict", str(saved(frame, tmp_path / "odd.csv")), "--model", str(run)]) == 1
    out, err = capsys.readouterr()
    assert [line[:4] for line in out.splitlines()] == ["m000", "m001"]
    assert "sample m001: warning: column 'element' has 'Xe'" in err
    assert "sample m002: " in err


@pytest.mark.parametrize("layout", ["table", "files"])
@pytest.mark.parametrize(
    ("cell", "cause"),
    [("", "it has no 'energy'"), ("high", "its 'energy' is 'high', not a number")],
)
def test_a_bad_target_costs_only_its_sample(cell, cause, layout, tmp_path, recwarn):
    frame = molecules(10).astype({"energy": object})
    frame.loc[frame["sample"] == "m004", "energy"] = cell
    path = saved(frame, tmp_path / "long.csv")
    path = path if layout == "table" else as_files(frame, tmp_path / "files", ["age", "energy"])
    data = open_dataset(path, labelling=Labelling(targets=["energy"]))
    assert len(data.split("all")) == 9
    assert any("m004" in text and cause in text for text in (str(w.message) for w in recwarn))


def test_the_target_is_found_or_asked_for_and_is_never_an_input(tmp_path, command):
    frame = molecules(10)
    data = open_dataset(frame.drop(columns="age"), labelling=Labelling(targets=()))
    assert (data.targets, data.columns) == (("energy",), COLUMNS[:-1])
    words = (
        "train",
        "regressor",
        "--data",
        saved(frame, tmp_path / "a.csv"),
        "--out",
        tmp_path / "r",
    )
    assert "among 'age', 'energy'" in command(*words)[1][0]["error"]
    leaking = "--target", "energy", "--columns", "x,energy"
    assert "both an input and the target" in command(*words, *leaking)[1][0]["error"]


def test_a_total_mass_is_an_input_where_the_target_follows_it(tmp_path, command):
    frame = molecules(60).drop(columns=["age", "element"])
    frame["weight"] = 10.0 ** (frame["sample"].str[1:].astype(int) % 3) / 7
    frame["energy"] = frame.groupby("sample").weight.transform("sum")
    data, run = saved(frame, tmp_path / "a.csv"), tmp_path / "run"
    words = "train", "regressor", "--data", data, "--target", "energy", "--steps", 80, "--out", run
    assert command(*words)[1][0]["report"]["r2"] > 0.98
    said = [record["values"]["energy"] for record in command("predict", data, "--model", run)[1]]
    assert r2_score(frame.groupby("sample").energy.first(), said) > 0.98
    with pytest.raises(sdnlab.InputError, match="total mass"):
        sdnlab.load(run).predict(sdnlab.Measure(torch.randn(5, 3)))


def test_the_answer_follows_the_targets_units():
    from sdnlab.training.loop import fit
    from sdnlab.training.process_group import ProcessGroup

    def answer(factor, offset):
        frame = molecules(20).eval(f"energy = energy * {factor} + {offset}")
        data = open_dataset(frame, labelling=Labelling(targets=["energy", "age"]))
        fit(
            task := Plan("regressor", steps=5, size="none").make(data),
            ProcessGroup(torch.device("cpu")),
        )
        return (task.model.predict(data.train[0])[0].item() - offset) / factor

    assert answer(1e-9, 0) == pytest.approx(answer(1e3, 1e12), rel=1e-4)
