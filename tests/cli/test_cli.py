import subprocess
import sys

import numpy as np
import pytest
import torch

import sdnlab
from sdnlab import Measure
from sdnlab.cli import main
from sdnlab.data.builtin.shapes import build_shape
from sdnlab.training.tasks.classifier.scores import report
from sdnlab.training.tasks.classifier.text import format_report
from tests.drawings import DRAWINGS, as_csv


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write


def test_classify_goes_on_past_bad_files_and_names_each_cause(write, command):
    files = [
        write("empty.csv", ""),
        write("words.csv", "x,y\n1,2\n3,oops\n"),
        write("solid.csv", "x,y,z\n1,2,3\n4,5,6\n"),
        write("seven.csv", as_csv(DRAWINGS["7"])),
    ]
    status, records = command("classify", *files)
    assert status == 1
    assert [record["file"] for record in records] == files
    for record, cause in zip(records, ["empty", "oops", "dimension 3"], strict=False):
        assert cause in record["error"]
    assert records[3]["label"] == "7"
    assert sum(records[3]["probabilities"].values()) == pytest.approx(1)


def test_without_json_answers_and_errors_are_plain_lines(write, capsys):
    assert main(["classify", write("four.csv", as_csv(DRAWINGS["4"])), "absent.csv"]) == 1
    out, err = capsys.readouterr()
    assert "four.csv: 4 (" in out
    assert err.startswith("absent.csv: no such file")
    assert main(["classify", "absent.csv", "--model", "letters"]) == 1
    assert "no model 'letters'" in capsys.readouterr().err


def test_a_shape_may_have_y_up(tmp_path, command):
    x, y, z = build_shape("chair").points.T
    sdnlab.write(tmp_path / "chair.csv", Measure(25.4 * np.stack([x, z, -y], 1)))
    _, (record,) = command("classify", tmp_path / "chair.csv", "--model", "shapes", "--up", "y")
    assert record["label"] == "chair"


@pytest.mark.parametrize(
    ("flags", "expected"), [([], 12.5**0.5), (["--p", 1], 2.5), (["--blur", 0.01], 12.5**0.5)]
)
def test_distance(write, command, flags, expected):
    a, b = write("a.csv", "u,v\n0,1\n"), write("b.csv", "v,u\n1,0\n5,3\n")
    assert command("distance", a, b, *flags) == (
        0,
        [{"distance": pytest.approx(expected, rel=1e-3)}],
    )


def test_distance_reports_each_bad_file(write, command):
    status, records = command("distance", write("a.csv", ""), "absent.csv")
    assert (status, [sorted(record) for record in records]) == (1, [["error", "file"]] * 2)


def test_a_distance_too_large_names_the_flag_that_solves_it(tmp_path, command):
    rng = np.random.default_rng(0)
    files = tmp_path / "a.npy", tmp_path / "b.npy"
    for file, shift in zip(files, ([0, 0], [30, 40]), strict=True):
        np.save(file, rng.normal(size=(9000, 2)) + shift)
    status, (record,) = command("distance", *files)
    assert status == 1
    assert "--sample" in record["error"]
    assert command("distance", *files, "--sample", 300)[1] == [
        {"distance": pytest.approx(50, abs=0.3)}
    ]


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_waits_for_no_library(flag):
    line = [sys.executable, "-X", "importtime", "-m", "sdnlab", flag]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {row.rpartition("| ")[2].strip() for row in done.stderr.splitlines()}
    assert ("sdnlab.cli" in imported, imported & {"torch", "numpy", "panel"}) == (True, set())
    assert "sdnlab" in done.stdout


def test_a_plain_import_reaches_every_name_and_subpackage():
    names = [*sdnlab.__all__, "io.inspect", "models.Classifier", "measure.Measure", "kernels.use"]
    code = f"import sdnlab; {', '.join(f'sdnlab.{name}' for name in names)}; sdnlab.missing"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith("module 'sdnlab' has no attribute 'missing'\n")


def test_a_share_of_no_clouds_is_printed_as_a_dash():
    answers, labels = torch.eye(4)[[0, 0, 2]], torch.tensor([0, 1, 0])
    scores = report(answers, labels, ["seen", "missed", "invented", "absent"])
    lines = format_report({**scores, "split": "test"}).splitlines()
    assert [line.split()[:5] for line in lines[-4:]] == [
        ["seen", "2", "50.0%", "50.0%", "50.0%"],
        ["missed", "1", "-", "0.0%", "0.0%"],
        ["invented", "0", "0.0%", "-", "0.0%"],
        ["absent", "0", "-", "-", "-"],
    ]
