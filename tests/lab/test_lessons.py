"""What the lessons and the Theory lab tell a student is what the labs do."""

import re

import numpy as np
import pytest
import torch

from sdnlab import Measure
from sdnlab.lab import FlockLab, TheoryLab, TrainLab
from sdnlab.lab.server.lessons import LESSONS, expanded, following
from sdnlab.lab.theory.claims import claim
from sdnlab.lab.train.builder import describe, with_block
from sdnlab.lab.train.data import data_of
from sdnlab.theory import universality
from sdnlab.training.loop import fit
from sdnlab.training.process_group import ProcessGroup


def opened(kind, lesson, **values):
    linked, notices = kind.from_link(expanded({"lesson": lesson}))
    assert notices == []
    return kind(**linked | values)


def school(**values):
    lab = opened(FlockLab, "school", **{"law": "learnt"} | values)
    lab.player.position = 360
    orders = [frame.simulated for frame in lab.player.frames[90:361]]
    return (np.array([order[name] for order in orders]) for name in ("polarisation", "spacing"))


def test_the_school_does_what_its_lesson_says():
    question = LESSONS["school"].question
    assert "With Alignment at 0, they stay together but their headings scatter" in question
    assert next(school()).mean() > 0.95
    polarisation, spacing = school(alignment=0)
    assert (polarisation.mean() < 0.9, 12 < spacing[-1] < 40) == (True, True)

    assert "Attraction to 0: they pile up" in question
    polarisation, spacing = school(attraction=0)
    assert (polarisation.min() > 0.95, spacing[-1] < 6) == (True, True)

    assert "keep whatever spacing it is given" in question
    assert np.ptp([*school(law="cucker-smale")][1]) < 0.1


def test_the_third_lesson_names_what_to_move_and_to_watch_and_only_pointnet_notices():
    lab = opened(TheoryLab, "measures", mass=1e-6)
    assert all(word in lab.question for word in (lab.param.mass.label, "Belief moved", "PointNet"))
    assert "Belief moved is" in claim(lab.settings)
    ours, pointnet = re.findall(r"<td>([^<]*)%</td>", lab._result.readings)[-2:]
    assert (ours, float(pointnet) > 1) == ("&lt;0.1", True)


def test_universality_says_what_it_shows_and_both_ways_come_closer():
    coarse, fine = (TheoryLab(topic="universality", nodes=nodes) for nodes in (4, 20))
    assert all(word in claim(fine.settings) for word in ("mean radius", "Grid", "Usually"))
    assert fine._result.marks["now"][1][0] < coarse._result.marks["now"][1][0] / 3
    usual = [universality.fitted(order)[1] for order in universality.ORDERS]
    assert usual == sorted(usual, reverse=True)


def with_added(lesson, *kinds, **values):
    """Return the lesson's settings, after those blocks were added in the builder."""
    linked = TrainLab.from_link(expanded({"lesson": lesson}))[0] | values
    words = linked["layers"].split()
    for kind in kinds:
        with_block(words, kind)
    return TrainLab.settings_for(**linked | {"layers": " ".join(words)})


def trained(state):
    fit(task := state.plan().make(data_of(state)), ProcessGroup(torch.device("cpu")))
    return task.model.eval(), task.validate()


@pytest.mark.parametrize(
    "state",
    [
        with_added("averages"),
        with_added("averages", "pointwise", layers="pointwise(96) integrate(96)"),
        with_added("pairs"),
    ],
)
def test_a_weighted_sum_of_averages_cannot_tell_a_ring_from_spots(state):
    model, scores = trained(state)
    assert "coin’s 0.69" in LESSONS["averages"].question
    assert scores["validation_loss"] == pytest.approx(np.log(2), abs=0.015)

    # The reason, which holds for any weights: a ring's logits are the mean of its spots' logits.
    for tensor in model.parameters():
        torch.nn.init.normal_(tensor)
    turns = torch.arange(60, dtype=float).view(3, 20).T * (2 * torch.pi / 60)
    spots = torch.stack([turns.cos(), turns.sin()], -1)
    logits = model.double()(Measure(spots))
    assert logits.std(0).min() > 0.1
    torch.testing.assert_close(model(Measure(spots.flatten(0, 1))), logits.mean(0))


@pytest.mark.parametrize(("lesson", "kind"), [("averages", "dense"), ("pairs", "tensorize")])
def test_the_block_that_a_lesson_adds_tells_them_apart(lesson, kind):
    assert kind in LESSONS[lesson].question
    scores = trained(with_added(lesson, kind))[1]
    assert (scores["validation_accuracy"] > 0.97, scores["validation_loss"] < 0.1) == (True, True)


def test_a_pointwise_block_is_dearer_after_tensorize_than_before():
    after, before = (
        describe(with_added("pairs", *kinds))
        for kinds in (["tensorize", "pointwise"], ["pointwise", "tensorize"])
    )
    assert (after.error, before.error, after.steps[0].atoms) == (None, None, 60**2)
    assert after.steps[1].products > 30 * before.steps[0].products


def test_a_stored_link_to_a_lesson_that_was_reworded_still_leads_on():
    measures = (
        "Drag the orange outlier, and make it ever lighter. Which network stops noticing it, and "
        "why can the other never stop?"
    )
    school = (
        "These simulated fish follow a hidden rule. Play, and let the learnt law take over. What "
        "becomes of the school without alignment, and without attraction? What does Cucker-Smale "
        "lack?"
    )
    assert following(measures) == following(LESSONS["measures"].question)
    assert (following(measures)[0], following(school)[0]) == ("distance", "codes")
    assert following("Why?") is following(LESSONS["together"].question) is None
