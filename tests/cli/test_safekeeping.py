"""No command loses a file or a run, and none ends in a traceback for want of room."""

import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import sdnlab
from sdnlab import InputError, InputWarning, Measure
from sdnlab.cli import main
from sdnlab.data import open_dataset
from sdnlab.models.checkpoint import locate, read_tensors
from sdnlab.training import Plan, train
from tests.training.test_runs import FIXTURES, failing_at, task


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.parametrize("out", ["a.csv", "./x/../a.csv", "soft.csv", "hard.csv"])
@pytest.mark.parametrize(
    "line",
    [
        "flow a.csv --energy ring --out",
        "flow b.csv --energy sinkhorn --target a.csv --out",
        "flock a.csv --out",
        "classify a.csv --columns 0,1 --attribution",
    ],
)
def test_an_input_is_never_an_output(line, out, command):
    for name in ("a.csv", "b.csv"):
        sdnlab.write(name, Measure(0.01 * torch.randn(9, 4)))
    Path("x").mkdir()
    Path("soft.csv").symlink_to("a.csv")
    Path("hard.csv").hardlink_to("a.csv")
    before = files(".")
    assert "is an input" in command(*line.split(), out)[1][0]["error"]
    assert files(".") == before


@pytest.mark.parametrize(
    "flags", ["--data run/metrics.csv", "--data run", "--data toy --start run"]
)
def test_a_run_never_replaces_its_own_input(flags, command):
    shutil.copytree(FIXTURES / "run-format-1", "run")
    _, (record,) = command(*f"train classifier {flags} --out run --overwrite".split())
    assert "is an input" in record["error"]


def test_a_failed_write_leaves_the_old_file_and_no_draft(monkeypatch):
    sdnlab.write("a.csv", cloud := Measure([[1, 2]]))
    before = files(".")
    with pytest.raises(InputError, match="NaN"):
        sdnlab.write("a.csv", cloud.with_points(cloud.points * torch.nan))
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        sdnlab.write("a.csv", Measure([[3, 4]]))
    assert files(".") == before


def test_an_old_run_stays_until_its_successor_is_finished():
    train(task(steps=1), "run")
    old = files("run")
    with pytest.raises(InputError, match=r"diverged.*earlier run in run is kept"):
        train(failing_at(task(), 6, lambda: torch.nan), "run", overwrite=True)
    assert files("run") == old
    assert train(task(steps=1, seed=0), "run", resume=True)["step"] == 1
    assert train(task(), "run", resume=True)["step"] == 12
    train(task(), "whole")
    assert files("run")["model.safetensors"] == files("whole")["model.safetensors"]
    assert sorted(path.name for path in Path("run").iterdir()) == sorted(old)


def test_a_run_has_one_owner():
    second = [
        sys.executable,
        "-m",
        "sdnlab",
        "train",
        "classifier",
        "--data",
        "toy",
        "--steps",
        "1",
    ]
    results = []

    def intrude():
        line = [*second, "--out", "run", "--overwrite"]
        results.append(subprocess.run(line, capture_output=True, text=True, timeout=120))
        return 1

    assert train(failing_at(task(steps=3), 1, intrude), "run")["step"] == 3
    assert (results[0].returncode, "in use" in results[0].stderr) == (1, True)


@pytest.mark.parametrize("name", ["model.safetensors", "metrics.csv", "report.json"])
def test_resuming_a_finished_run_writes_what_was_deleted(name):
    train(task(steps=2), "run")
    before = files("run")
    Path("run", name).unlink()
    train(task(steps=2), "run", resume=True)
    assert files("run") == before


def test_a_resumed_run_keeps_the_scaling_that_it_began_with():
    shutil.copytree(FIXTURES / "run-format-1", "run")
    stored, data = sdnlab.load("run").scaling, open_dataset(FIXTURES / "run-format-1.csv")
    for steps in (5, 6):
        job = Plan("classifier", depth=1, width=4, block="pointwise", steps=steps).make(data)
        assert job.model.scaling != stored
        train(job, "run", resume=True)
        assert sdnlab.load("run").scaling == stored


def test_training_goes_on_while_a_spreadsheet_holds_the_metrics(monkeypatch):
    def replace(draft, target, usual=Path.replace):
        if target.name == "metrics.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        return usual(draft, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.warns(InputWarning, match=r"metrics\.csv cannot be written"):
        assert train(task(steps=3), "run")["step"] == 3


def test_greek_reaches_a_redirected_console(monkeypatch):
    Path("a.csv").write_text("IFNγ,CD4\n1,2\n", "utf-8")
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["info", "a.csv"]) == 0
    assert "IFNγ" in console.buffer.getvalue().decode()


def edits(node, path=()):
    """The path to each entry of a configuration, and to the first of each list."""
    keys = node if isinstance(node, dict) else [0] if isinstance(node, list) and node else []
    for key in keys:
        yield (*path, key)
        yield from edits(node[key], (*path, key))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["classifier", "vae", "flow", "flock"])
def test_an_edited_model_is_refused_or_still_answers(kind):
    tensors, header = read_tensors(locate(FIXTURES / f"{kind}-format-1.safetensors"))
    points = json.loads((FIXTURES / f"{kind}-format-1.json").read_bytes())["points"]
    for *parents, last in edits(header["config"]):
        for value in (None, 0, -1, 2.5, "x", [], [1], float("nan"), 1e300):
            node = (edited := json.loads(json.dumps(header)))["config"]
            for key in parents:
                node = node[key]
            node[last] = value
            save_file(tensors, "m.safetensors", {"sdnlab": json.dumps(edited)})
            try:
                model, cloud = sdnlab.load("m.safetensors"), Measure(points)
                if kind == "vae":
                    answer = model.decode(model.encode(cloud))
                else:
                    answer = model.predict(cloud, *[0.1] * (kind == "flow"))
            except InputError:
                continue
            assert getattr(answer, "points", answer).isfinite().all()


@pytest.mark.parametrize(
    "edit",
    [
        lambda tensors, header: header.pop("identity"),
        lambda tensors, header: header.update(log=[]),
        lambda tensors, header: header["identity"].update(steps="x"),
        lambda tensors, header: tensors.pop("model/output.bias"),
    ],
)
def test_an_edited_state_is_refused(edit):
    train(task(steps=1), "run")
    tensors, header = read_tensors(state := Path("run/state.safetensors"))
    edit(tensors, header)
    save_file(tensors, state, {"sdnlab": json.dumps(header)})
    with pytest.raises(InputError, match="damaged"):
        train(task(steps=2), "run", resume=True)


def test_too_little_memory_is_a_clear_error():
    with pytest.raises(InputError, match=r"not enough memory.*last good checkpoint"):
        train(failing_at(task(), 3, lambda: torch.empty(1 << 58)), "run")
    with pytest.raises(InputError, match="not enough memory"):
        train(failing_at(task(), 0, lambda: np.empty(1 << 58)), "other")


def test_the_loops_compile_though_their_cache_cannot_be_written(monkeypatch):
    from numba.core.caching import IndexDataCacheFile

    from sdnlab.kernels.loops.jit import loop

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def double(x):
        return 2 * x

    monkeypatch.setattr(IndexDataCacheFile, "save", full)
    assert loop("i8,")(double)(4) == 8


def test_ctrl_c_stops_an_exact_solve(monkeypatch):
    """The stand-in for POT is as deaf as its C++, and ends only after the caller has left."""
    left, ended = threading.Event(), threading.Event()

    def solve(*_, **__):
        try:
            assert threading.current_thread() is not threading.main_thread()
            signal.raise_signal(signal.SIGINT)
            left.wait(60)
        finally:
            ended.set()

    monkeypatch.setattr("ot.emd", solve)
    with pytest.raises(KeyboardInterrupt):
        sdnlab.wasserstein(Measure(torch.randn(600, 2)), Measure(torch.randn(600, 2)))
    assert not ended.is_set()
    left.set()


def test_an_attribution_replaces_only_an_attribution(command):
    for name in ("a.csv", "b.csv"):
        sdnlab.write(name, Measure(torch.randn(9, 2)))
    before = files(".")
    _, (record,) = command("classify", "--attribution", "a.csv", "b.csv")
    assert "not an earlier attribution" in record["error"]
    assert files(".") == before
    for _ in range(2):
        assert command("classify", "--attribution", "c.csv", "b.csv")[0] == 0


def test_no_output_lands_on_the_run_of_its_model(command):
    shutil.copytree(FIXTURES / "run-format-1", "run")
    _, (record,) = command("flow", "a.csv", "--model", "run", "--out", "run/metrics.csv")
    assert "is an input" in record["error"]


@pytest.mark.parametrize(
    "line", ["predict b.csv --model digits", "flow b.csv --energy bowl --steps 2", "flock c.csv"]
)
def test_out_replaces_only_the_commands_own_output(line, command):
    for name, dimension in ("a.csv", 2), ("b.csv", 2), ("c.csv", 4):
        sdnlab.write(name, Measure(0.01 * torch.randn(9, dimension)))
    Path("labels.csv").write_text("sample,predicted\nb.csv,mine\n")
    for _ in range(2):
        assert command(*line.split(), "--out", "answers.csv")[0] == 0
    Path("edited.csv").write_text(Path("answers.csv").read_text() + "# checked\n")
    assert command("classify", "b.csv", "--attribution", "other.csv")[0] == 0
    before = files(".")
    for name in ("a.csv", "labels.csv", "edited.csv", "other.csv"):
        assert "not an earlier output" in command(*line.split(), "--out", name)[1][0]["error"]
    assert files(".") == before
    assert command(*line.split(), "--out", "a.csv", "--overwrite")[0] == 0
    assert files(".")["a.csv"] == before["answers.csv"]


def test_overwrite_replaces_a_run_and_not_a_users_file_of_the_same_name():
    Path("mine").mkdir()
    Path("mine/metrics.csv").write_text("my,own\n")
    with pytest.raises(InputError, match=r"holds no run, but a metrics\.csv"):
        train(task(steps=1), "mine", overwrite=True)
    assert files("mine") == {"metrics.csv": b"my,own\n"}
