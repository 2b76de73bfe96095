"""The Train lab's queue, without a browser."""

import time

import pytest

from sdnlab import InputError
from sdnlab.lab import jobs
from sdnlab.lab.train import TrainLab
from sdnlab.lab.train_settings import MAX_ATOMS, TrainSettings

LONG = TrainSettings(steps=5000, depth=1, width=8, batch=4)


def until(lab, key, test, state=LONG):
    deadline = time.monotonic() + 120
    while not test(status := lab.watch(state, key)):
        assert time.monotonic() < deadline, status
        time.sleep(0.02)
    return status


@pytest.fixture(autouse=True)
def _no_job_outlives_its_test():
    yield
    for job in list(jobs._jobs.values()):
        job.end("stopped")
    while jobs._queue:
        time.sleep(0.01)


def test_jobs_queue_visibly_and_take_turns(monkeypatch):
    monkeypatch.setattr(jobs, "TURN_SECONDS", 1e9)
    first, second = TrainLab(), TrainLab()
    early, late = first.start(LONG), second.start(LONG)
    until(first, early, lambda status: status["step"] > 3)
    status = second.watch(LONG, late)
    assert (status["phase"], status["ahead"], status["step"]) == ("waiting", 1, 0)
    monkeypatch.setattr(jobs, "TURN_SECONDS", 0.05)
    until(second, late, lambda status: status["step"] > 3)
    assert first.watch(LONG, early)["phase"] in ("waiting", "training")


def test_an_abandoned_job_stops(monkeypatch):
    job = jobs.find(key := (lab := TrainLab()).start(LONG))
    monkeypatch.setattr(jobs, "ABANDONED_SECONDS", 0.2)
    while not job.ended:
        time.sleep(0.02)
    assert lab.watch(LONG, key)["note"] == "No page was watching it."


def test_a_visitor_has_one_job_and_no_key_opens_anothers():
    old, new = (lab := TrainLab()).start(LONG), lab.start(LONG)
    assert lab.watch(LONG, old)["phase"] == "stopped"
    assert TrainLab().watch(LONG, new[:-1]) is None
    with pytest.raises(InputError, match="no model"):
        TrainLab().checkpoint(LONG, "")


@pytest.mark.parametrize("start", ["fresh", "shipped"])
@pytest.mark.parametrize(
    ("task", "data"),
    [("classifier", "toy"), ("vae", "toy"), ("flock", "flocks"), ("flow", "snapshots")],
)
def test_each_task_makes_a_step_a_picture_and_a_model_for_its_lab(task, data, start):
    state = TrainSettings(task=task, data=data, start=start, steps=50, batch=2, points=16)
    key = (lab := TrainLab()).start(state, paused=True)
    status = until(lab, key, lambda status: status["phase"] not in ("waiting", "training"), state)
    assert (status["phase"], status["step"], bool(status["picture"])) == ("paused", 1, True)
    count = sum(tensor.numel() for tensor in jobs.find(key).latest.model.parameters())
    assert lab.outline(state)["parameters"] == count
    assert lab.shelve(state, key)["lab"] == {"classifier": "classify", "vae": "manifold"}.get(
        task, task
    )


def test_a_step_is_bounded_whatever_the_sliders_say():
    plan = TrainSettings(batch=64, points=1024).plan()
    assert plan.batch * plan.points <= MAX_ATOMS
