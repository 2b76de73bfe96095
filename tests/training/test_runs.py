"""A run's folder, and what survives a kill, a full disk or several processes."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import sdnlab
from sdnlab import InputError
from sdnlab.data import open_dataset
from sdnlab.data.snapshots import simulated
from sdnlab.training import Plan, train
from sdnlab.training.precision import mixed_precision
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.trainer import Trainer
from tests.steps import failing_at, losses_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}
TOY = ["train", "classifier", "--data", "toy", "--device", "cpu", "--width", "16", "--batch", "7"]


def task(**settings):
    return Plan("classifier", **{"steps": 12, "batch": 4, **settings}).make([open_dataset("toy")])


def weights(run):
    return sdnlab.load(run).state_dict()


def test_the_folder_tells_how_the_run_was_made(tmp_path):
    train(task(seed=5, rate_from=((6, 1e-4),)), tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert (config["format"], config["seed"], config["settings"]["batch"]) == (1, 5, 4)
    assert config["versions"]["numpy"] == np.__version__
    rates = pd.read_csv(tmp_path / "metrics.csv", index_col="step")["learning_rate"]
    assert rates[6] > 1e-3 > 1e-4 > rates[7]
    assert len(list(tmp_path.iterdir())) == 5


def test_a_run_is_never_overwritten_unasked_or_resumed_with_other_settings(tmp_path):
    train(task(steps=1), tmp_path)
    before = (tmp_path / "model.safetensors").read_bytes()
    with pytest.raises(InputError, match="--resume"):
        train(task(steps=1), tmp_path)
    with pytest.raises(InputError, match="other batch"):
        train(task(steps=1, batch=5), tmp_path, resume=True)
    assert train(task(steps=1), tmp_path, resume=True)["step"] == 1
    assert (tmp_path / "model.safetensors").read_bytes() == before
    assert train(task(steps=3), tmp_path, resume=True)["step"] == 3
    assert train(task(steps=2), tmp_path, overwrite=True)["step"] == 2


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, command):
    flags, run = [*TOY, "--steps", "300", "--out"], tmp_path / "run"
    line = [sys.executable, "-m", "sdnlab", *flags, run]
    with subprocess.Popen(line, env=ONE_THREAD) as process:
        while not (run / "state.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (run / "report.json").exists()
    command(*flags, run, "--resume")
    command(*flags, tmp_path / "whole")
    assert_close(weights(run), weights(tmp_path / "whole"), atol=0, rtol=0)


def test_ctrl_c_saves_the_step_that_it_came_in(tmp_path):
    interrupted = failing_at(task(steps=40), 6, lambda: signal.raise_signal(signal.SIGINT) or 1)
    with pytest.raises(KeyboardInterrupt, match="saved at step 7"):
        train(interrupted, tmp_path / "run", device="cpu")
    train(task(steps=40), tmp_path / "run", resume=True, device="cpu")
    train(task(steps=40), tmp_path / "whole", device="cpu")
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "whole"), atol=1e-6, rtol=0)


def test_a_nan_loss_stops_with_the_last_good_checkpoint(tmp_path):
    with pytest.raises(InputError, match=r"diverged at step 7.*last good checkpoint"):
        train(failing_at(task(), 6, lambda: torch.nan), tmp_path)
    assert pd.read_csv(tmp_path / "metrics.csv")["step"].max() == 6
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path).values())


def test_a_full_disk_stops_with_the_last_good_checkpoint(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(InputError, match=r"No space left.*last good checkpoint"):
        train(failing_at(task(), 6, lambda: monkeypatch.setattr(os, "fsync", full) or 1), tmp_path)
    monkeypatch.undo()
    assert not list(tmp_path.glob(".*"))
    assert train(task(), tmp_path, resume=True)["step"] == 12


@pytest.mark.parametrize("name", ["classifier", "vae", "flow"])
def test_a_wild_learning_rate_is_named_as_the_cause(name, tmp_path):
    data = simulated() if name == "flow" else [open_dataset("toy")]
    plan = Plan(name, steps=20, points=16, learning_rate=1e12, latent=4 if name == "vae" else None)
    with pytest.raises(InputError, match="lower the learning rate"):
        train(plan.make(data), tmp_path)


def test_a_missing_device_is_reported(tmp_path):
    with pytest.raises(InputError, match="no device"):
        train(task(), tmp_path, device="abacus")


def test_a_stored_run_still_resumes(tmp_path):
    """Every later release must pass this with the files unchanged."""
    run = shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run")
    data = open_dataset(FIXTURES / "run-format-1.csv")
    job = Plan("classifier", depth=1, width=4, block="pointwise", steps=4).make([data])
    assert train(job, run, resume=True)["step"] == 4
    assert pd.read_csv(run / "metrics.csv")["step"].tolist() == [1, 2, 3, 4]


# Runs the command, and then saves each process's own weights.
WORKER = """
import os, sys
from sdnlab.cli import main, train
from sdnlab.models import save

def keeping(task, *args, usual=train.train, **options):
    last = usual(task, *args, **options)
    save(task.model, f"rank{os.environ['RANK']}.safetensors")
    return last

train.train = keeping
sys.exit(main(sys.argv[1:]))
"""


def torchrun(folder, *words, worker=WORKER):
    (folder / "worker.py").write_text(worker)
    line = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    line += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    line += ["worker.py", *words]
    return subprocess.check_output(line, cwd=folder, env=ONE_THREAD, text=True, timeout=300)


@pytest.mark.slow
def test_two_processes_keep_equal_weights_and_match_one(tmp_path, command):
    flags = [*TOY, "--steps", "6", "--out"]  # a batch of 7, which they share unevenly
    printed = torchrun(tmp_path, *flags, "two", "--json")
    assert [json.loads(row)["step"] for row in printed.splitlines()] == [6]
    first, second = (weights(tmp_path / f"rank{k}.safetensors") for k in (0, 1))
    assert_close(first, second, atol=0, rtol=0)
    command(*flags, tmp_path / "one")
    assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=2e-4, rtol=0)
    untrained = task(width=16).model.state_dict()
    assert (untrained["output.weight"] - first["output.weight"]).abs().max() > 5e-3


IMPATIENT = """
import time
from datetime import timedelta
from torch import distributed
from sdnlab.training.process_group import join_process_group

def main():
    with join_process_group("cpu", None) as processes:
        distributed.barrier()
        # The group that trains gives up at once, as NCCL's does after ten minutes.
        distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=0.2))
        assert processes.run_on_first(lambda: time.sleep(1.5) or "the report") == "the report"

main()
"""


def test_the_others_wait_for_a_report_longer_than_the_training_group_would(tmp_path):
    torchrun(tmp_path, worker=IMPATIENT)


CROWDED = """
import os
from pathlib import Path
from torch import distributed
from sdnlab.cli import main
from sdnlab.data.builtin.flocks import flights

def together(draft, target, usual=Path.replace):
    distributed.barrier()  # both have written their draft
    return usual(draft, target)

distributed.init_process_group("gloo")
os.environ["SDNLAB_CACHE"], usual, Path.replace = "cache", Path.replace, together
flights(1, 8, 0)
Path.replace = usual
flags = "--data snapshots --block pointwise --steps 3 --batch 2 --points 16 --device cpu --out run"
assert main(["train", "flow", *flags.split()]) == 0
"""


@pytest.mark.slow
def test_two_processes_fill_one_cache_and_train_a_flow_with_unused_weights(tmp_path):
    torchrun(tmp_path, worker=CROWDED)
    assert [np.load(file).shape for file in (tmp_path / "cache/flocks").iterdir()] == [(1, 8, 6)]
    assert pd.read_csv(tmp_path / "run/metrics.csv")["step"].max() == 3


@pytest.mark.parametrize("name", ["classifier", "vae", "gan", "flock", "flow"])
def test_the_shares_of_a_batch_add_up_to_it(name):
    data = {"flock": None, "flow": simulated()}.get(name, [open_dataset("toy")])
    job = Plan(name, steps=2, batch=4, points=32, latent=4 if name == "vae" else None).make(data)

    halves = torch.stack([losses_of(job, 1, slice(rank, None, 2)) for rank in (0, 1)], 1).flatten()
    if name == "flow":  # whose longest gap comes first
        assert_close(halves.sort().values, losses_of(job, 1).sort().values, atol=1e-4, rtol=1e-3)
    else:
        assert_close(halves, losses_of(job, 1), atol=1e-4, rtol=1e-3)


def test_mixed_precision_rounds_the_dense_layers_and_leaves_no_trace():
    model, batch = sdnlab.load("digits"), open_dataset("mnist-sample").train.first(np.arange(4))
    exact = model(batch)
    with mixed_precision(model):
        rounded = model(batch)
    assert rounded.dtype == torch.float32
    assert 1e-4 < (rounded - exact).abs().max() < 0.3
    assert torch.equal(model(batch), exact)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")
@pytest.mark.parametrize("name", ["classifier", "vae", "gan", "flock", "flow"])
def test_each_task_trains_on_a_gpu(name):
    data = {"flock": None, "flow": simulated()}.get(name, [open_dataset("toy")])
    losses = []
    for device in ("cpu", "cuda"):
        trainer = Trainer(
            Plan(name, steps=2, batch=4).make(data), ProcessGroup(torch.device(device))
        )
        trainer.advance(), trainer.advance()
        losses.append([*trainer.pop_losses(), *trainer.task.validate().values()])
    assert losses[1] == pytest.approx(losses[0], rel=0.2, abs=0.1)
