"""Sweeps, and the table of runs."""

import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch

import sdnlab
from sdnlab.cli import main
from sdnlab.data import open_dataset
from sdnlab.training import Plan
from sdnlab.training.comparison import over_seeds, ranked, read_run, run_folders
from sdnlab.training.run import is_in_use, read_config
from sdnlab.training.sweep import Sweep, folder_name, grid, stop
from tests.browser import eventually
from tests.cohorts import cohort

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL = ("classifier", "--data", "toy", "--steps", 4, "--batch", 4, "--points", 8, "--depth", 1)


def weights(run):
    return torch.nn.utils.parameters_to_vector(sdnlab.load(run).parameters())


def test_a_sweeps_runs_are_those_of_train_ranked_with_their_spread(command, tmp_path, capsys):
    vary = "--vary", "width=8,16", "--vary", "learning-rate=0.01,1e30", "--seeds", 2
    status, lines = command("sweep", *SMALL, *vary, "--workers", 2, "--out", tmp_path / "all")
    assert (status, len(lines)) == (0, 8)
    assert command("runs", tmp_path / "all") == (0, lines)
    good, bad = lines[:4], lines[4:]
    assert all("diverged" in line["error"] and not line["finished"] for line in bad)
    scores = [line["validation_accuracy"] for line in good]
    assert scores == sorted(scores, reverse=True)
    for line in good:
        alike = [x for x in good if x["settings"]["width"] == line["settings"]["width"]]
        spread = statistics.stdev(x["validation_accuracy"] for x in alike)
        assert (line["seeds"]["count"], line["seeds"]["spread"]) == (2, pytest.approx(spread))
    assert len({read_run(Path(line["run"])).validation for line in lines}) == 1

    alone = "--width", 16, "--learning-rate", 0.01, "--seed", 1, "--out", tmp_path / "one"
    command("train", *SMALL, *alone)
    swept = tmp_path / "all/width=16,learning-rate=0.01,seed=1"
    assert torch.equal(weights(swept), weights(tmp_path / "one"))
    assert main(["runs", str(tmp_path)]) == 0
    table = capsys.readouterr().out.splitlines()
    assert table[1].split()[:2] == ["width", "learning-rate"] and len(table) == 6
    assert "±" in table[2] and "failed" in table[-1]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--vary", "widht=8"], "The settings are"),
        (["--vary", "width=8,wide"], "width=wide: needs a whole number"),
        (["--vary", "depth=1,2"], "both set and varied"),
        (["--vary", "folds=2,3"], "cannot be ranked"),
        (["--vary", "latent=default,3"], "has no setting --latent"),
        (["--vary", "radius=0.3,0.5", "--block", "pointwise"], "only local blocks"),
        (["--vary", "width=" + ",".join(map(str, range(1, 12))), "--seeds", 1000], "up to 10,000"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(command, tmp_path, flags, reason):
    status, (line,) = command("sweep", *SMALL, *flags, "--out", tmp_path / "all")
    assert status == 1 and reason in line["error"]
    assert not (tmp_path / "all").exists()


def test_resuming_adds_runs_and_refuses_other_settings_or_data(command, tmp_path):
    words = "sweep", *SMALL, "--workers", 1, "--out", tmp_path
    command(*words, "--seeds", 1)
    first = tmp_path / "seed=0/model.safetensors"
    written = first.stat().st_mtime_ns
    assert "--resume" in command(*words)[1][0]["error"]
    assert "other settings" in command(*words, "--resume", "--steps", 8)[1][0]["error"]
    other = [each.replace("toy", "mnist-sample") for each in map(str, words)]
    assert "other data" in command(*other, "--resume", "--seeds", 1)[1][0]["error"]
    assert len(command(*words, "--resume", "--seeds", 2)[1]) == 2
    assert first.stat().st_mtime_ns == written


def test_a_stopped_sweep_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    plans = grid(Plan("classifier", steps=6, batch=4, points=8), {"width": [8]}, 1)
    data, (name,) = [open_dataset("toy")], plans
    list(Sweep(plans, data, tmp_path / "whole").run())
    broken = Sweep(plans, data, tmp_path / "broken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tqdm.tqdm.update", lambda _: stop(broken.folder))
        list(broken.run())
    assert (read_run(broken.folder / name).step, read_run(broken.folder / name).score) == (1, None)
    assert [each.is_finished for each in broken.run(resume=True)] == [True]
    assert torch.equal(weights(broken.folder / name), weights(tmp_path / "whole" / name))


@pytest.mark.slow
def test_a_kill_loses_no_finished_run_and_leaves_no_worker(command, tmp_path):
    words = [*map(str, ("sweep", *SMALL, "--seeds", 6, "--out", tmp_path))]

    def finished():
        runs = (run for run in run_folders(tmp_path) if read_config(run).get("finished"))
        return {run: (run / "model.safetensors").stat().st_mtime_ns for run in runs}

    with subprocess.Popen([sys.executable, "-m", "sdnlab", *words, "--workers", "2"]) as process:
        eventually(finished, 180)
        workers = psutil.Process(process.pid).children()
        process.kill()
    eventually(lambda: not any(map(is_in_use, [tmp_path, *run_folders(tmp_path)])), 60)
    eventually(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers), 60)
    before = finished()
    assert workers and 0 < len(before) < 6
    assert command(*words, "--resume", "--workers", 1)[0] == 0
    assert len(finished()) == 6 and finished().items() >= before.items()


def test_scores_only_writes_nothing_of_the_data(tmp_path):
    frame = cohort(10)[["CD3", "CD8", "sample", "label"]].rename(columns={"CD3": "secret"})
    frame["sample"], frame["label"] = "secret" + frame["sample"], "secret" + frame["label"]
    data = [open_dataset(frame)]
    plans = grid(Plan("classifier", steps=2, width=8, points=8), {})
    for name, scores_only in (("all", False), ("scores", True)):
        (run,) = Sweep(plans, data, tmp_path / name, scores_only=scores_only).run()
        written = b"".join(path.read_bytes() for path in run.folder.iterdir())
        assert (b"secret" in written, run.score is None) == (not scores_only, False)


def test_stacks_are_listed_with_their_commas(command, tmp_path):
    stacks = "local(8, 0.5) integrate(8)", "integrate(8) dense(8)"
    flags = "--vary", "layers=" + ",".join(stacks), "--seeds", 1, "--workers", 1
    _, lines = command("sweep", *SMALL[:-2], *flags, "--out", tmp_path)
    assert {sdnlab.load(line["run"]).architecture.layers for line in lines} == {*stacks}


def test_folder_names_are_plain_and_differ():
    texts = "local(32, 0.5) pairs(8)", "local(32,0.5)/pairs(8)", "a" * 300, "a" * 301, "A", "a"
    names = [folder_name({"layers": text}) for text in texts]
    assert len({name.lower() for name in names}) == len(texts)
    assert all(len(name) < 120 and not {*name} & {*"/( "} for name in names)


def test_runs_of_every_release_are_listed_and_a_damaged_one_is_named(command, tmp_path):
    for name in ("run-format-1", "wide-run-format-1", "swept-run-format-1"):
        shutil.copytree(FIXTURES / name, tmp_path / name)
    shutil.copytree(FIXTURES / "swept-run-format-1", tmp_path / "damaged")
    (tmp_path / "damaged/metrics.csv").write_text("step\nmany\n")
    status, (fault, *lines) = command("runs", tmp_path)
    assert status == 1 and "is damaged" in fault["error"]
    assert [line["finished"] for line in lines] == [False, True, True]
    assert (lines[1]["settings"]["width"], lines[1]["settings"]["data"]) == (8, "toy")


def test_only_like_validation_scores_are_ranked_together(tmp_path):
    def run(name, score, split="validation", **config):
        shutil.copytree(FIXTURES / "swept-run-format-1", folder := tmp_path / name)
        (folder / "config.json").write_text(json.dumps(read_config(folder) | config))
        (folder / "report.json").write_text(json.dumps({"split": split, "accuracy": score}))
        return read_run(folder)

    low, other, high = run("a", 0.9), run("b", 0.95, validation="other"), run("c", 0.99)
    assert ranked([low, other, high]) == [high, low, other]
    assert run("d", 1.0, "test").score == low.log[-1]["validation_accuracy"] < 1
    assert over_seeds([low, high])[0].spread is None  # they have the same seed


def test_a_seed_that_was_run_twice_is_one_seed(tmp_path, capsys):
    for name in "ab":
        shutil.copytree(FIXTURES / "swept-run-format-1", tmp_path / name)
    assert main(["runs", str(tmp_path)]) == 0
    assert capsys.readouterr().out.splitlines()[-1].split()[-2] == "1"
