"""Workers make the batches that a run would make itself, and no fate of theirs harms the run."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch
from torch.testing import assert_close

from sdnlab import InputError, Measure
from sdnlab.data.stored import Store
from sdnlab.devices import CPU
from sdnlab.training import loader, train
from sdnlab.training.loop import fit
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.trainer import Trainer
from tests.browser import ROOT
from tests.steps import small_task

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")


@pytest.fixture
def workers(monkeypatch):
    monkeypatch.setattr(loader, "WORTH_SECONDS", 0)
    monkeypatch.setattr(loader, "spare_cores", lambda busy: 3)


def numbered(step):
    time.sleep(0.002)
    return torch.tensor([step, os.getpid()]), (torch.full((step % 7 * 9999,), step),)


def assert_no_worker_is_left():
    assert eventually(lambda: not multiprocessing.active_children())


def eventually(condition):
    return any(condition() or time.sleep(0.01) for _ in range(3000))


def test_workers_make_each_batch_once_and_in_order_and_then_leave(workers):
    found = list(loader.batches(numbered, range(5, 200), 1))
    assert [head[0] for head, _ in found] == list(range(5, 200))
    assert all(body.equal(numbered(int(head[0]))[1][0]) for head, (body,) in found)
    assert len({int(head[1]) for head, _ in found} - {os.getpid()}) > 1
    assert_no_worker_is_left()
    assert not [f for f in os.scandir("/proc/self/fd") if "memfd:sdnlab" in os.path.realpath(f)]


@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_to_the_workers_loses_no_batch(workers, number):
    steps = []
    for head, _ in loader.batches(numbered, range(120), 1):
        steps.append(int(head[0]))
        for child in multiprocessing.active_children() if len(steps) == 50 else ():
            os.kill(child.pid, getattr(signal, number))
    assert steps == list(range(120))
    assert_no_worker_is_left()


def test_a_workers_error_is_raised_at_its_own_step(workers):
    def make(step):
        if step == 33:
            raise InputError("a bad cloud")
        return numbered(step)

    found = []
    with pytest.raises(InputError, match="a bad cloud"):
        found.extend(loader.batches(make, range(99), 1))
    assert len(found) == 33
    assert_no_worker_is_left()


def test_workers_read_clouds_from_disk_side_by_side(workers):
    store = Store()
    clouds = [store.add(Measure(torch.full((50, 3), float(k)))) for k in range(9)]
    found = loader.batches(
        lambda step: (clouds[step % 9].part(20, step % 50).points,), range(2000), 1
    )
    assert all((points == step % 9).all() for step, (points,) in enumerate(found))


def test_no_worker_starts_for_a_short_run_without_a_spare_core_or_in_a_thread():
    assert {int(head[1]) for head, _ in loader.batches(numbered, range(20), 0)} == {os.getpid()}
    assert loader.spare_cores(os.cpu_count()) == 0 < loader.spare_cores(0)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(loader.spare_cores, 0).result() == 0


@pytest.mark.parametrize(
    ("name", "recipe"), [("classifier", "committee"), ("gan", "general"), ("flow", "general")]
)
def test_a_run_with_workers_has_the_bits_of_one_without(name, recipe, request):
    def state():
        trainer = Trainer(small_task(name, recipe, 12), ProcessGroup(CPU))
        while not trainer.done:
            trainer.advance()
        return trainer.state()

    alone = state()
    request.getfixturevalue("workers")
    assert_close(state(), alone, atol=0, rtol=0)


def test_an_interrupted_fit_ends_its_workers_though_its_traceback_is_kept(workers, monkeypatch):
    def interrupt(trainer):
        advance(trainer)
        if trainer.step == 9:
            assert multiprocessing.active_children()
            raise KeyboardInterrupt

    advance = Trainer.advance
    monkeypatch.setattr(Trainer, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:
        fit(small_task("classifier", "general", 999), ProcessGroup(CPU))
    assert_no_worker_is_left()
    assert kept.traceback


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


KILLED = """
import sys
from sdnlab.training import loader, train
from tests.steps import small_task
loader.WORTH_SECONDS, loader.spare_cores = 0, lambda busy: 2
train(small_task("classifier", "general", 200), sys.argv[1], device="cpu")
"""


def test_the_workers_of_a_killed_run_leave_and_free_its_folder(tmp_path):
    with subprocess.Popen([sys.executable, "-c", KILLED, tmp_path], cwd=ROOT) as process:
        while not (tmp_path / "state.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.005)
        children = psutil.Process(process.pid).children()
        process.kill()
    assert len(children) == 2
    assert eventually(lambda: all(map(has_ended, children)))
    resumed = train(small_task("classifier", "general", 200), tmp_path, resume=True, device="cpu")
    assert resumed["step"] == 200
