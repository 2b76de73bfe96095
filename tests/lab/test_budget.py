"""A visitor's share of the server, on a clock that the tests move."""

import asyncio
import gc
import threading
import weakref
from collections import deque
from types import SimpleNamespace

import pytest

from sdnlab import InputError
from sdnlab.lab.concurrency import budget, garbage, priority
from sdnlab.lab.concurrency.budget import Allowance
from tests.browser import run_apart


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(budget, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(budget, "_drawing", {})
    monkeypatch.setattr(budget, "_answer_times", deque())
    return clock


def drawing(count):
    others = [Allowance() for _ in range(count)]
    for other in others:
        other.rest_after(0.01)
    return others


@pytest.mark.parametrize(("others", "seconds"), [(0, 0), (5, 4), (60, 20)])
def test_heavy_work_waits_only_while_others_draw_and_is_told_so(clock, others, seconds):
    _others, own, told = drawing(others), Allowance(), []
    own.on_waiting = told.append
    own.charge(budget.BURST + 2)
    run_apart(own.wait())
    assert (clock.now, True in told) == (pytest.approx(seconds, abs=0.06), others > 0)


def test_light_work_never_waits(clock):
    others = drawing(60)
    others[0].charge(10)
    others[1].charge(0.1)
    run_apart(others[1].wait())
    assert clock.now == 0


@pytest.mark.parametrize(("others", "rest"), [(0, 0), (10, 0.2), (500, budget.LONGEST_REST)])
def test_a_stroke_is_answered_less_often_in_a_full_class(clock, others, rest):
    _others = drawing(others)
    assert Allowance().rest_after(0.01) == pytest.approx(rest)


def test_large_files_are_refused_until_one_is_given_up(monkeypatch):
    monkeypatch.setattr(budget, "_held", 0)
    first, second = Allowance(), Allowance()
    budget.hold(first, budget.HELD_BYTES)
    budget.hold(second, budget.SMALL_BYTES)
    with pytest.raises(InputError, match="400 MB"):
        budget.hold(second, budget.SMALL_BYTES + 1)
    del first
    budget.hold(second, budget.SMALL_BYTES + 1)


def test_an_answer_that_proves_slow_holds_up_no_other():
    answered, heard = threading.Event(), []

    async def visitors():
        slow = [priority.quickly(lambda: heard.append(answered.wait(20))) for _ in range(4)]
        await asyncio.gather(*slow, priority.quickly(answered.set))

    run_apart(visitors())
    assert heard == [True] * 4


def test_left_labs_are_freed_once_there_are_enough_and_the_scene_has_reached_all(monkeypatch):
    now, lab = [0.0], Allowance()
    monkeypatch.setattr(garbage, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(garbage, "_LULL", 0.01)
    monkeypatch.setattr(garbage, "_left", 0)
    vars(lab)["itself"], left = lab, weakref.ref(lab)
    gc.collect()  # so that only a full collection finds it
    del lab

    async def leave(labs, seconds):
        for _ in range(labs):
            garbage.note_left_lab()
        now[0] += seconds
        priority.hurry()  # someone draws, which would only put it off until all do
        await asyncio.sleep(0.05)
        return left() is None

    async def scene():
        turns = (garbage.WORTH_COLLECTING - 1, 1), (1, 0.006), (1, 0.006), (0, 0.006)
        return [await leave(*turn) for turn in turns]

    assert run_apart(scene()) == [False, False, False, True]


@pytest.mark.parametrize(("others", "rest"), [(3, 0), (60, 0.9)])
def test_training_gives_way_to_a_class_between_its_strokes(clock, monkeypatch, others, rest):
    def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(priority, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(priority, "_last_quick", -1)
    _others = drawing(others)
    priority.give_way(0.1)
    assert clock.now == pytest.approx(rest)
