"""What the lessons and the Theory lab tell a student is what the labs do."""

import re

import numpy as np

from sdnlab.lab import FlockLab, TheoryLab
from sdnlab.lab.server.lessons import LESSONS, expanded
from sdnlab.lab.theory.claims import claim
from sdnlab.theory import universality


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
    assert "With Alignment at 0, they still head much the same way" in question
    polarisation, spacing = school(alignment=0)
    assert (0.8 < polarisation.mean() < 0.97, spacing[-1] > 12) == (True, True)

    assert "Attraction to 0: they pile up" in question
    polarisation, spacing = school(attraction=0)
    assert (polarisation.min() > 0.95, spacing[-1] < 5) == (True, True)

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
