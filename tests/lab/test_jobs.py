"""The Train lab's queue, without a browser."""

import pytest

from sdnlab.lab import TrainLab
from sdnlab.lab.common import models
from sdnlab.lab.train import jobs
from sdnlab.lab.train.state import TrainState
from tests.browser import eventually


def started(**settings):
    lab = TrainLab(**{"steps": 5000, "depth": 1, "width": 8, "batch": 4, **settings})
    lab.train(paused=bool(settings))
    return lab, lab._run.job


@pytest.fixture(autouse=True)
def _no_job_outlives_its_test():
    yield
    for job in list(jobs._jobs.values()):
        job.end("stopped")
    eventually(lambda: not jobs._queue, 120)


def test_jobs_queue_visibly_and_take_turns(monkeypatch):
    monkeypatch.setattr(jobs, "TURN_SECONDS", 1e9)
    (_, early), (second, late) = started(), started()
    eventually(lambda: early.step > 3, 120)
    assert (second._run.headline(), late.step) == ("Waiting: 1 run is ahead", 0)
    monkeypatch.setattr(jobs, "TURN_SECONDS", 0.05)
    eventually(lambda: late.step > 3, 120)
    assert early.phase in ("waiting", "training")


def test_an_abandoned_job_stops(monkeypatch):
    lab, job = started()
    monkeypatch.setattr(jobs, "ABANDONED_SECONDS", 0.2)
    eventually(lambda: job.ended, 120)
    assert "No page was watching it." in lab._run.headline()


def test_a_visitor_has_one_job_and_no_key_opens_anothers():
    lab, old = started()
    lab.train()
    assert (old.phase, lab._run.job.ended) == ("stopped", False)
    assert jobs.find(lab._run.job.key[:-1]) is None
    assert TrainLab().result is None


@pytest.mark.parametrize("start", ["fresh", "shipped"])
@pytest.mark.parametrize(
    ("task", "data", "its_lab"),
    [
        ("classifier", "toy", "classify"),
        ("vae", "toy", "manifold"),
        ("flock", "flocks", "flock"),
        ("flow", "snapshots", "flow"),
    ],
)
def test_each_task_makes_a_step_a_picture_and_a_model_for_its_lab(task, data, its_lab, start):
    lab, job = started(task=task, data=data, start=start, steps=50, batch=2, points=16)
    eventually(lambda: job.phase not in ("waiting", "training"), 120)
    assert (job.phase, job.step) == ("paused", 1)
    assert lab._run.picture.layers or lab._run.picture.table
    count = sum(tensor.numel() for tensor in lab.result.parameters())
    assert lab._outline.value.size.startswith(f"{count:,} parameters")
    assert models.lab_of(lab.result) == its_lab


def test_larger_clouds_come_in_smaller_batches():
    small, large = (TrainState(batch=64, points=points).plan() for points in (256, 1024))
    assert (small.batch, large.batch, large.points) == (64, 16, 1024)
