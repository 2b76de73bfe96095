"""A student's light page, and the work that a room's pages share. No browser."""

import panel as pn
import pytest

from sdnlab.lab import ClassifyLab, FlockLab, Stage
from sdnlab.lab.flock import flight
from sdnlab.lab.page import Placement
from sdnlab.lab.server.lessons import LESSONS, expanded
from sdnlab.lab.server.pages import LABS


def light(kind, outcomes=None, **values):
    lab = kind(placement=Placement(True, outcomes=outcomes), **values)
    lab.page.is_shown = True
    return lab


def controls(lab):
    """The names of the controls on the page."""
    shown = {id(view) for view in lab.page.body[0].select()}
    return {each.name for each in lab.ui.offered if id(each.view) in shown}


@pytest.mark.parametrize("name", [n for n in LESSONS if expanded({"lesson": n})["lab"] in LABS])
def test_a_lessons_light_page_has_the_controls_of_its_full_lab(name):
    kind = LABS[(link := expanded({"lesson": name}))["lab"]]
    lab, full = light(kind, **kind.from_link(link)[0]), kind(**kind.from_link(link)[0])
    in_view = {each.name for each in full.ui.in_view(pn.Column(*full.page.body), top=True)}
    assert controls(lab) == in_view & set(link["show"].split("."))
    assert lab.page.body[0].select(Stage)


def test_the_controls_follow_the_scene():
    lab = light(FlockLab)
    assert {"coupling", "presets"} <= controls(lab) and "law" not in controls(lab)
    lab.edit(controls="coupling.since")
    assert controls(lab) == {"coupling"}
    lab.edit(mode="tracks")
    assert controls(lab) == {"since"}


def test_controls_that_were_taken_away_come_back_with_the_labs_values():
    lab = light(ClassifyLab)
    lab.edit(controls="")
    lab.edit(thin=0.5)
    assert controls(lab) == set()
    lab.edit(controls="thin")
    assert [each.value for each in lab.page.body[0].select(pn.widgets.FloatSlider)] == [0.5]


def test_a_scene_is_computed_once_and_a_students_own_work_is_not_shared(monkeypatch):
    calls, usual, outcomes = [], flight.scene, {}
    monkeypatch.setattr(flight, "scene", lambda state: calls.append(state.birds) or usual(state))
    first, _ = (light(FlockLab, outcomes, birds=20) for _ in range(2))
    first.edit(birds=30)
    last = light(FlockLab, outcomes, birds=20)
    assert calls == [20, 30] and len(last.player.frame.birds) == 20
