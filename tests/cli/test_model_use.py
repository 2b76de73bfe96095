"""The commands use a model as it was trained, or say that they cannot."""

from pathlib import Path

import numpy as np
import pytest

import sdnlab
from sdnlab.cli import main
from sdnlab.models.checkpoint import read_tensors, write_tensors
from tests.io.samples import fcs

TRAIN = "train classifier --data cells --out run --steps 2 --depth 1 --width 8 --points 8"


@pytest.fixture(autouse=True)
def _cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for shift, label in enumerate("ab"):
        Path("cells", label).mkdir(parents=True)
        for k in range(5):
            events = rng.normal(5 + shift, size=(12, 3))
            data = fcs(list("ABC"), events, SPILL="2,A,B,1,0.4,0.3,1")
            Path("cells", label, f"{k}.fcs").write_bytes(data)


@pytest.mark.parametrize(
    "line", ["classify cells/a/0.fcs --model run", "evaluate run --data cells"]
)
def test_a_model_trained_on_compensated_files_gets_them_compensated(line, command):
    command(*TRAIN.split(), "--compensate")
    assert sdnlab.load("run").compensated
    plain = command(*line.split())
    assert plain[0] == 0
    assert plain == command(*line.split(), "--compensate")
    assert plain != command(*line.split(), "--no-compensate")


def test_declining_compensation_ends_the_warning():
    assert not sdnlab.io.inspect("cells/a/0.fcs", compensate=False).warnings


@pytest.mark.parametrize(
    "line", ["classify cells/a/0.fcs --model run", "evaluate run --data cells"]
)
def test_an_unfinished_run_is_called_so(line, command, capsys):
    command(*TRAIN.split())
    main(line.split())
    assert "--resume" not in capsys.readouterr().err
    tensors, header = read_tensors(state := Path("run/state.safetensors"))
    write_tensors(state, tensors, {**header, "log": header["log"][:1]})
    main(line.split())
    assert "only at step 1 of 2" in capsys.readouterr().err


def test_markers_have_no_up(command):
    command(*TRAIN.split())
    _, (record,) = command("classify", "cells/a/0.fcs", "--model", "run", "--up", "y")
    assert "not axes in space" in record["error"]
