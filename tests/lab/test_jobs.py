"""The Train lab's queue, without a browser."""

import json

import pytest

import sdnlab
from sdnlab.lab import TrainLab
from sdnlab.lab.inputs import models
from sdnlab.lab.train import jobs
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


def returned_to(lab, **link):
    """As the tab finds the lab after a reload."""
    again = TrainLab(**link)
    again._recall(json.loads(json.dumps(lab._remembered())))
    again._tick()
    return again


def stepped(lab):
    lab._order("step")
    eventually(lambda: lab._run.job.phase == "paused", 120)
    lab._tick()
    return lab.result


def test_an_unwatched_run_is_paused_and_goes_on_at_its_own_rate(monkeypatch):
    lab, job = started()
    lab.rate = 0.02
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "ABANDONED_SECONDS", 0.2)
        eventually(lambda: job.phase == "paused", 120)
    lab, step = returned_to(lab), job.step
    assert lab._run.headline().endswith("steps. No page was watching it.")
    lab._order("go")
    eventually(lambda: job.step > step, 120)
    assert (lab.rate, job.rate, job.note) == (0.02, 0.02, "")


def test_unwatched_runs_make_room_and_their_visitors_are_told(monkeypatch):
    monkeypatch.setattr(jobs, "_jobs", {})
    monkeypatch.setattr(jobs, "MAX_JOBS", 1)
    first, job = started(steps=50)
    assert "too many runs" in started(steps=50)[0].notices.texts["start"]
    job.seen -= 100
    assert started(steps=50)[1] is not None
    (again := returned_to(first))._runs.identify("a" * 32)
    assert "no longer has your last run" in again.notices.texts["start"]


def test_a_new_run_or_a_dropped_model_leaves_a_way_back_to_each_model():
    lab = TrainLab(depth=1, width=8, batch=4)
    first = stepped(lab)
    lab._order("stop")
    second = stepped(lab)
    lab._show_model(dropped := sdnlab.load("digits"))
    lab = returned_to(lab, trained=lab.trained)
    assert lab.result is dropped
    for id, model in zip([*lab._runs.listed.runs], (first, second), strict=True):
        lab._runs.open(id)
        assert lab.result is model
    stepped(lab)
    assert lab._run.job.step == 2


def test_the_last_steps_change_of_loss_is_explained():
    lab, job = started(steps=50)
    jobs.proceed(job)
    eventually(lambda: job.ended, 120)
    assert "calibrated at the last step" in lab._footnote()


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


def test_a_gan_shows_its_clouds_and_its_critics_layers():
    lab, job = started(task="gan", depth=3, steps=50, batch=2, points=16)
    eventually(lambda: job.phase not in ("waiting", "training"), 120)
    assert (job.phase, job.step) == ("paused", 1)
    assert "random codes" in lab._run.picture.caption
    assert lab._outline.value.diagram.lower().count("local") == 3
    assert lab.result.decode([0] * 8, 5).size == 5


def test_larger_clouds_come_in_smaller_batches():
    small, large = (TrainLab.settings_for(batch=64, points=points).plan() for points in (256, 1024))
    assert (small.batch, large.batch, large.points) == (64, 16, 1024)


def test_another_task_in_the_menu_leaves_the_runs_rate_alone():
    lab, job = started(rate=0.01)
    lab.task = "motion"
    lab.rate = 0.5
    assert job.rate == 0.01
