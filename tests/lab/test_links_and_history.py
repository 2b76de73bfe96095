"""What a link may take from a tab's history, and what a history may cost."""

import gc
import weakref
from datetime import date, datetime, timedelta, timezone
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import panel as pn
import param
import pytest

from sdnlab.lab import ClassifyLab, FlockLab, Lab, history
from tests.lab.tab import Tab

TABLE = b"x,y\n" + b"".join(b"%d,%d\n" % (k % 7, k * k % 31) for k in range(40))


def with_a_file():
    tab = Tab(ClassifyLab())
    tab.drop("patient.csv", TABLE)
    assert tab.lab.file.name == "patient.csv"
    return tab


@pytest.mark.parametrize("link", [{}, {"file": "1"}])
def test_a_link_that_is_followed_does_not_show_the_tabs_own_file_until_undo(link):
    lab = with_a_file().follow(link)
    assert lab.file is None
    lab.undo()
    assert lab.file.name == "patient.csv"


def test_a_lessons_form_outlives_another_link():
    tab = Tab(ClassifyLab())
    tab.lab.edit(draft_question="Why?")
    assert tab.follow({"example": "7"}).draft_question == "Why?"


def test_work_that_is_done_while_a_reload_restores_stays(monkeypatch):
    def edited_first(page, *arguments):
        page._lab.edit(seed=77)
        return restore(page, *arguments)

    tab = with_a_file()
    restore = type(tab.lab.page)._restore
    monkeypatch.setattr(type(tab.lab.page), "_restore", edited_first)
    lab = tab.reload()
    assert (lab.seed, lab.file.name) == (77, "patient.csv")
    lab.undo()
    assert lab.seed == 0


def test_old_files_give_way_and_other_work_stays(monkeypatch):
    monkeypatch.setattr(history, "MAX_FILE_BYTES", 3 * len(TABLE))
    tab, files = Tab(ClassifyLab()), []
    tab.lab.edit(seed=5)
    for k in range(6):
        tab.drop(f"{k}.csv", TABLE)
        files.append(weakref.ref(tab.lab.file))
    gc.collect()
    assert [file() is not None for file in files] == [False] * 3 + [True] * 3
    for _ in range(3):
        tab.lab.undo()
    assert (tab.lab.file, tab.lab.seed) == (None, 5)


@pytest.mark.parametrize("factor", [1, 2])
def test_one_widget_for_two_parameters_makes_one_step(factor):
    slider = pn.widgets.FloatSlider(start=0.1, end=1, value=0.4)
    lab = FlockLab(coupling=slider, reach=slider if factor == 1 else slider.rx() * factor)
    slider.value = 0.6
    lab.edit(coupling=0.9)
    for value in (0.9, 0.6, 0.4):
        assert (lab.coupling, lab.reach, slider.value) == (value, factor * value, value)
        lab.undo()


def test_each_drag_of_a_given_slider_is_one_step():
    slider = pn.widgets.FloatSlider(start=0, end=1, value=0.4)
    lab = FlockLab(coupling=slider)
    lab.page.is_shown = True
    for drag in ([0.5, 0.6, 0.7], [0.8, 0.9]):
        for slider.value in drag:
            pass
        with param.edit_constant(slider):
            slider.value_throttled = slider.value
    for value in (0.9, 0.7, 0.4):
        assert lab.coupling == value
        lab.undo()


class Own(Lab):
    title = "Rose curve"
    span = param.Range((0, 1), bounds=(0, 5))
    kinds = param.ListSelector(["a"], objects=["a", "b"])
    limit = param.Number(1.5, allow_None=True, bounds=(0, 2))
    wave = param.Selector(objects={"sine": np.sin, "cosine": np.cos, "tangent": np.tan})
    weights = param.Array(np.ones(3))

    def layout(self):
        return [self.ui.slider("limit")] if self.limit else []


def test_ordinary_parameters_of_ones_own_lab_come_back_from_a_link():
    values = {"span": (1, 2.5), "kinds": ["b", "a"], "limit": None, "wave": np.cos}
    tab = Tab(Own())
    tab.lab.edit(span=(1, 2.5), wave=np.cos)
    assert Own.from_link(Own.to_link(tab.lab.values() | values)) == (values, [])
    assert tab.reload().values(["span", "wave"]) == {"span": (1, 2.5), "wave": np.cos}
    assert len(Own.from_link({"span": "7", "kinds": "[3]", "wave": "exp"})[1]) == 3


class Survey(Lab):
    title = "Survey"
    moment = param.Date(datetime(2020, 1, 1))
    day = param.CalendarDate()
    hours = param.DateRange()
    days = param.CalendarDateRange((date(2020, 1, 1), date(2020, 1, 2)))
    table = param.DataFrame(pd.DataFrame({"x": [1.0]}), label="Counts")

    summary_table = param.DataFrame()

    def setup(self):
        self.table = pd.DataFrame({"x": [3.0]})
        self.size = self.compute(lambda s: s.file and s.file.value.size, ["file"])
        self.compute(
            lambda s: pd.DataFrame([s.day]),
            ["day"],
            then=lambda found: self.amend(summary_table=found),
        )

    def layout(self):
        return [self.files.button(), self.files.card]


def test_dates_come_back_from_a_link():
    moment, day = datetime(2021, 3, 4, 5, 6, 7, 8), date(2021, 3, 4)
    values = {"moment": moment, "day": day, "hours": (moment, moment), "days": (day, day)}
    assert Survey.from_link(Survey.to_link(values)) == (values, [])
    zoned = moment.replace(tzinfo=timezone(timedelta(hours=5)))
    for given, found in [(np.datetime64(moment, "ns"), moment), (zoned, zoned), (day, day)]:
        assert Survey.from_link(Survey.to_link({"moment": given})) == ({"moment": found}, [])
    for text in ("3", "soon", '"2021-13-01"', "[1, 2]", "{}"):
        found, notices = Survey.from_link(dict.fromkeys(values, text))
        assert (found, len(notices)) == ({}, 4)


def test_a_lab_of_ones_own_takes_a_file_if_it_has_the_button():
    tab = Tab(Survey())
    tab.drop("cells.csv", TABLE)
    lab = tab.reload()
    assert lab.file.value.points.tolist() == [[k % 7, k * k % 31] for k in range(40)]
    assert lab.size.value == 40
    lab.undo()
    assert lab.size.value is None
    (tab := Tab(Own())).drop("cells.csv", TABLE)
    assert "takes no file" in tab.lab.notices.texts["file"]


def test_a_link_and_a_reload_name_the_changes_that_they_cannot_hold():
    tab = Tab(Survey())
    tab.lab.day = date(2021, 3, 4)
    tab.reload().page.make_lesson()
    assert tab.lab.notices.texts == {}
    tab.lab.table = pd.DataFrame({"x": [2.0]})
    tab.lab.page.make_lesson()
    assert "but not “Counts”" in tab.lab.notices.texts["link"]
    assert "“Counts”" in tab.reload().notices.texts["lacking"]


def test_a_table_that_is_edited_in_place_makes_a_step_and_a_new_result():
    class Sums(Lab):
        title = "Sums"
        table = param.DataFrame(pd.DataFrame({"x": [1.0, 2.0]}))

        def setup(self):
            self.total = self.compute(lambda settings: settings.table.x.sum(), ["table"])

        def layout(self):
            return []

    lab = Sums()
    for _ in range(2):
        lab.table.loc[0, "x"] = 5
        lab.param.trigger("table")
        assert lab.total.value == 7
        lab.undo()
        assert (lab.total.value, lab.table.x.tolist()) == (3, [1, 2])


def test_a_link_names_its_page_and_what_differs_from_the_pages_own_values():
    lab = FlockLab(birds=120)
    lab.page.route, lab.page.start = "mine", {"birds": 120}
    lab.edit(birds=(usual := FlockLab.param.birds.default))
    assert dict(parse_qsl(lab.page.query()[1:])) == {"lab": "mine", "birds": str(usual)}
