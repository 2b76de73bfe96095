"""No action destroys a visitor's work without a way back. Without a browser."""

import base64
import json

import numpy as np
import panel as pn
import pytest

import sdnlab
from sdnlab import Measure
from sdnlab.data import open_dataset
from sdnlab.data.builtin import school as fish
from sdnlab.lab import ClassifyLab, FlockLab, FlowLab, ManifoldLab, TrainLab, kept_runs
from sdnlab.lab.components.gestures import Drag
from sdnlab.lab.components.player import dumps
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.train.data import data_of
from tests.browser import run_apart
from tests.drawings import DRAWINGS
from tests.lab.tab import Tab

SEVEN = strokes.encode([stroke - 0.5 for stroke in DRAWINGS["7"]])


def cloud(dimension, seed=0):
    return Measure(np.random.default_rng(seed).normal(size=(20, dimension)) / 10)


def shown(lab, label):
    found = pn.panel(lab).select(pn.widgets.Widget)
    return next((widget for widget in found if widget.label == label and widget.visible), None)


def press(lab, label):
    shown(lab, label).clicks += 1


def tap(on_drag):
    on_drag(Drag(np.array([[0.1, 0.1]]), True, False, 0.01, 0.1))


@pytest.mark.parametrize(
    ("kind", "drawing", "dimension", "drag"),
    [
        (ClassifyLab, "drawing", 2, "_drag"),
        (ManifoldLab, "drawing", 2, "draw"),
        (FlockLab, "flocks", 4, "_drag"),
        (FlowLab, "source", 2, "_drag"),
    ],
)
def test_undo_goes_back_through_a_tap_and_two_files_to_a_drawing(kind, drawing, dimension, drag):
    lab, files = kind(**{drawing: SEVEN}), []
    for seed in range(2):
        lab.open(cloud(dimension, seed))
        files.append(lab.file)
    assert drawing not in lab.to_link(lab.values())  # a link shows nothing that the file hid
    lab.page.make_lesson()
    assert "not your file" in lab.notices.texts["link"]
    tap(getattr(lab, drag))
    assert lab.file is None
    for file in (*files[::-1], None):
        lab.undo()
        assert lab.file is file
    assert getattr(lab, drawing) == SEVEN


def test_after_a_reload_undo_passes_over_a_file_that_the_browser_no_longer_has():
    tab = Tab(ClassifyLab())
    for name in ("a.csv", "b.csv"):
        tab.drop(name, b"x,y\n0,0\n1,2\n")
    tab.lab.edit(erased=SEVEN)
    del tab.files["a.csv"]
    lab = tab.reload()
    assert (lab.file.name, lab.erased) == ("b.csv", SEVEN)
    lab.undo()
    assert (lab.file.name, lab.erased) == ("b.csv", "")
    lab.undo()
    assert (lab.file, lab.history.can_undo) == (None, False)


def test_a_kept_code_and_its_pins_come_back_from_the_page():
    lab = ManifoldLab()
    lab._choose((1.25, -0.5))
    lab._pin("from")
    lab._choose((-2, 0.75))
    again = Tab(lab).reload()
    assert (again.x, again.y, again.from_x, again.from_y) == (-2, 0.75, 1.25, -0.5)


def test_a_lessons_form_is_as_it_was_left():
    lab = ClassifyLab()
    lab.page.make_lesson()
    question, _, boxes = lab.page.form.views
    question.value_input, boxes.value = "Why?", ["thin"]
    lab.page.close_dialogs()
    lab.page.make_lesson()
    assert lab.page.form.views[0] is question
    assert (lab.page.form.values()["question"], boxes.value) == ("Why?", ["thin"])


each_steerable_lab = pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: FlockLab(birds=20), "coupling"),
        (lambda: FlowLab(preset="ring", points=20), "noise"),
    ],
)


def run_of(lab):
    return lab.player.index, lab._table()()


def steer_in_turn(lab, name, values, ends, at=4):
    """Play a run for each value, which is set at that frame, and start afresh between them."""
    runs = []
    for value, end in zip(values, ends, strict=True):
        if runs:
            press(lab, "Start afresh")
        lab.player.position = at
        lab.edit(**{name: value})
        lab.player.position = end
        runs.append(run_of(lab))
    return runs


def rewind_and_steer(lab, name):
    lab.player.position = 3
    lab.edit(**{name: 0.05})


@pytest.mark.parametrize(
    "replace",
    [
        lambda lab, _: press(lab, "Start afresh"),
        lambda lab, _: lab.edit(preset=lab.param.preset.objects[2]),
        rewind_and_steer,
    ],
)
@pytest.mark.parametrize(
    ("make", "name", "field"),
    [
        (lambda: FlockLab(birds=20), "coupling", "birds"),
        (lambda: FlowLab(preset="ring", points=20), "noise", "left"),
    ],
)
def test_a_steered_run_that_was_replaced_can_be_brought_back(make, name, field, replace):
    lab = make()
    lab.player.position = 10
    lab.edit(**{name: 0.1})
    lab.player.position = 20
    state, run = lab.values(), [getattr(frame, field) for frame in lab.player.frames[:21]]
    assert not shown(lab, "Last run")
    replace(lab, name)
    assert len(lab.player.frames) < 21
    press(lab, "Last run")
    assert (lab.values(), lab.player.index) == (state, 20)
    assert np.array_equal([getattr(frame, field) for frame in lab.player.frames[:21]], run)


@each_steerable_lab
def test_undo_and_redo_bring_back_the_run_of_each_scene(make, name):
    lab = make()
    lab.player.position = 4
    lab.edit(**{name: 0.1})
    lab.player.position = 9
    first = run_of(lab)
    lab.edit(**{"preset": "disk", "points": 20} if name == "noise" else {"preset": "head-on"})
    lab.player.position = 3
    second = run_of(lab)
    for order, expected in [(lab.undo, first), (lab.redo, second)] * 2:
        order()
        assert run_of(lab) == expected
    lab.undo()
    assert not shown(lab, "Last run")
    lab.edit(trails=True)
    press(lab, "Start afresh")
    lab.undo()
    assert lab.player.index == 0


def test_a_link_says_that_it_lacks_a_steered_run():
    tab = Tab(FlockLab(birds=20))
    tab.reload().player.position = 4
    press(tab.lab, "Copy link")
    assert tab.lab.notices.texts == {}
    tab.lab.coupling = 0
    tab.lab.player.position = 9
    press(tab.lab, "Copy link")
    assert "not the run as you steered it" in tab.lab.notices.texts["link"]


def by_back(tab, link):
    tab.follow({"question": "Why?", "birds": "20"}).player.position = 2
    tab.follow(link, is_back=True)


def by_undo(tab, link):
    tab.follow({"birds": "20"}).undo()


def by_undo_after_a_reload(tab, link):
    tab.lab.preset = "head-on"
    tab.reload().undo()


def by_two_undos_after_a_reload(tab, link):
    lab = tab.reload()
    for preset in FlockLab.param.preset.objects[1:3]:
        lab.preset = preset
        lab.player.position = 2
    lab.undo()
    lab.undo()


@pytest.mark.parametrize(
    "way", [by_back, by_undo, by_undo_after_a_reload, by_two_undos_after_a_reload]
)
@pytest.mark.parametrize("has_file", [False, True])
def test_a_tab_comes_back_to_its_steered_run(way, has_file):
    tab = Tab(FlockLab(birds=20))
    tab.reload()
    if has_file:
        tab.drop("birds.csv", b"x,y,vx,vy\n0,0,0.1,0\n1,0,0,0.1\n0,1,-0.1,0\n")
    tab.lab.player.position = 4
    tab.lab.coupling = 0
    tab.lab.player.position = 9
    run = tab.lab._table()()
    way(tab, tab.lab.to_link(tab.lab.values()))
    if has_file and way is by_back:  # a link names no file, so it is two steps back
        tab.lab.go_to(tab.lab.history.index - 2)
    assert (tab.lab.player.index, tab.lab._table()()) == (9, run)


def test_undo_gives_no_step_the_run_of_another_file_network_or_number_of_birds():
    def birds(seed):
        return sdnlab.Measure(np.random.default_rng(seed).normal(size=(9, 4)) * [1, 1, 0.1, 0.1])

    lab = FlockLab(birds=20)
    lab.player.position = 4
    lab.player.position = 0
    lab.birds = 10
    lab.preset = "head-on"
    lab.undo()
    assert (lab.player.index, len(lab.player.frame.birds)) == (0, 10)
    for seed in (0, 1):
        lab.open(birds(seed))
    lab.player.position = 4
    lab.undo()
    assert lab.player.index == 0
    lab = FlockLab(sdnlab.load("motion"))
    lab.network = sdnlab.load("motion")
    lab.player.position = 4
    lab.undo()
    assert lab.player.index == 0


def test_undo_brings_back_a_run_that_was_changed_in_a_pause_and_a_learnt_flows_playhead():
    lab = FlockLab(birds=20)
    lab.player.position = 4
    lab.edit(coupling=0, trails=True)
    lab.preset = "head-on"
    lab.undo()
    assert lab.player.index == 4
    (lab := FlowLab(mode="learnt")).player.position = 7
    lab.growth = 0
    lab.undo()
    assert lab.player.index == 7


def test_a_run_that_was_started_afresh_stays_away():
    tab = Tab(FlockLab(birds=20))
    tab.reload().player.position = 4
    tab.lab.coupling = 0
    tab.lab.player.position = 9
    press(tab.lab, "Start afresh")
    assert tab.reload().player.index == 0


def steered_tab():
    tab = Tab(FlockLab(birds=20))
    tab.reload().player.position = 4
    tab.lab.coupling = 0
    tab.lab.player.position = 9
    return tab


def test_a_socket_that_closes_late_leaves_the_newer_run_alone():
    old = steered_tab()
    new = old.duplicate()
    new.lab.player.position = 15
    run = run_of(new.lab)
    new.lab.preset = "head-on"
    old.lab._leave_page()
    new.lab.undo()
    assert run_of(new.lab) == run


@pytest.mark.parametrize(
    "act", [lambda lab: rewind_and_steer(lab, "coupling"), lambda lab: press(lab, "Start afresh")]
)
def test_a_duplicated_tab_starts_with_the_run_and_then_has_its_own(act):
    first = steered_tab()
    run, second = run_of(first.lab), first.duplicate()
    assert run_of(second.lab) == run
    first.lab.preset = "head-on"
    act(second.lab)
    other = run_of(second.lab)
    first.lab.undo()
    assert run_of(first.lab) == run != other
    assert (run_of(second.reload()), run_of(first.reload())) == (other, run)


def test_two_copies_of_a_tab_both_undo_to_an_earlier_pages_run():
    first = steered_tab()
    run = run_of(first.lab)
    first.lab.preset = "head-on"
    first.reload()
    for tab in (first.duplicate(), first):
        tab.lab.undo()
        assert run_of(tab.lab) == run


def test_a_film_that_comes_back_after_a_lost_connection_leaves_last_run_alone():
    tab = steered_tab()
    run = run_of(tab.lab)
    press(tab.lab, "Start afresh")
    rewind_and_steer(old := tab.lab, "coupling")
    old.player.position = 6
    tab.reload().player._on_recall(dumps(old.player.frames))
    tab.lab.player._on_resume(6)
    press(tab.lab, "Last run")
    assert run_of(tab.lab) == run


def test_reloads_take_no_more_room_for_a_run_and_leave_it_for_undo():
    tab = steered_tab()
    run, count = run_of(tab.lab), len(kept_runs._runs)
    for _ in range(3):
        tab.reload()
    assert len(kept_runs._runs) <= count
    tab.lab.preset = "head-on"
    for _ in range(3):
        tab.reload()
    tab.lab.undo()
    assert run_of(tab.lab) == run


@each_steerable_lab
def test_last_run_puts_away_the_steered_run_that_it_replaces(make, name):
    lab = make()
    runs = steer_in_turn(lab, name, (0.1, 0.05), (20, 8))
    for run in runs * 2:
        press(lab, "Last run")
        assert run_of(lab) == run


def test_last_run_goes_round_its_runs_and_outlasts_a_wrong_preset():
    lab = FlockLab(birds=20)
    runs = steer_in_turn(lab, "coupling", (0, 0.1, 0.2, 0.3), [9] * 4)
    for run in [runs[2], runs[1], runs[0], runs[3]] * 2:
        press(lab, "Last run")
        assert run_of(lab) == run
    lab.preset = "head-on"
    lab.undo()
    assert run_of(lab) == runs[3]
    press(lab, "Last run")
    assert run_of(lab) == runs[2]


def test_undo_brings_back_a_run_that_was_rewound_and_steered_another_way():
    lab = steered_tab().lab
    first = run_of(lab)
    rewind_and_steer(lab, "coupling")
    lab.player.position = 7
    second = run_of(lab)
    for order, expected in [(lab.undo, first), (lab.redo, second)] * 2:
        order()
        assert run_of(lab) == expected


def test_copies_and_shorter_cuts_of_a_run_push_no_other_out_of_last_run():
    lab = FlowLab(preset="ring", points=20)
    runs = steer_in_turn(lab, "noise", (0.1, 0.05), (12, 12), at=2)
    for k in range(1, 5):
        lab.noise = 0.05 + k / 100
        lab.points = 30
        lab.undo()
    for k in range(1, 5):
        lab.player.position = 12 - 2 * k
        lab.noise = k / 100
    for run in runs[::-1]:
        press(lab, "Last run")
        assert run_of(lab) == run


def test_a_watched_run_stays_put_away_while_a_learnt_flow_is_reloaded():
    lab = (tab := Tab(FlowLab(points=20))).lab
    rewind_and_steer(lab, "noise")
    lab.player.position = 6
    run, lab.mode = run_of(lab), "learnt"
    lab.player.position = 4
    press(tab.reload(), "Last run")
    assert run_of(tab.lab) == run


def test_a_run_that_was_rewound_before_a_reload_is_put_away_whole():
    tab = steered_tab()
    run = run_of(tab.lab)
    tab.lab.player.position = 2
    assert tab.reload().player.index == 2
    press(tab.lab, "Start afresh")
    press(tab.lab, "Last run")
    assert run_of(tab.lab) == run


def test_last_run_has_its_file_though_the_history_no_longer_does():
    tab = Tab(FlockLab(birds=20))
    tab.drop("birds.csv", b"x,y,vx,vy\n0,0,0.1,0\n1,0,0,0.1\n0,1,-0.1,0\n")
    rewind_and_steer(tab.lab, "coupling")
    tab.lab.player.position = 9
    run = run_of(tab.lab)
    tab.lab.go_to(0)
    tab.lab.trails = True
    press(tab.reload(), "Last run")
    assert run_of(tab.lab) == run


def test_a_scene_that_is_sent_again_starts_afresh_after_a_reload_too():
    tab = steered_tab()
    tab.reload().show_scene(tab.lab.values(["birds", "coupling"]))
    assert (tab.lab.player.index, tab.reload().player.index) == (0, 0)


def test_a_laws_tracks_stay_when_another_process_has_its_data_without_them():
    law, tracks = sdnlab.load("motion"), fish.simulated()
    lab = FlockLab(trained=models.put(models.StoredModel(law)))
    lab.training_data = models.StoredModel(law, tracks=tracks, is_private=True)
    lab.page._recall_data(models.put_private(models.StoredModel(law, is_private=True)))
    assert lab.training_data.tracks is tracks


def test_a_run_that_the_settings_would_make_again_is_not_kept():
    lab = FlockLab(birds=20)
    lab.player.position = 10
    lab.edit(preset="head-on")
    assert not shown(lab, "Last run")


def test_a_right_side_that_was_set_to_the_defaults_outlasts_the_switch():
    lab = FlowLab(points=20)
    lab.edit(compare=True)
    lab.edit(match_b="sinkhorn", blur=0.3)
    for on in (False, True):
        lab.edit(compare=on)
    assert (lab.match_b, lab.blur_b) == ("sinkhorn", 0.02)
    lab.edit(preset="ring")
    lab.edit(compare=True)
    assert lab.pair_b == "power"


def examples(*names):
    return json.dumps([[name, [SEVEN, SEVEN]] for name in names])


def test_a_link_with_other_examples_leaves_a_way_back_to_ones_own():
    own = TrainLab(examples=examples("a", "b"))
    other = Tab(own).follow({"examples": examples("c", "d")})
    assert "Undo" in other.notices.texts["examples"]
    other.undo()
    assert other.examples == own.examples


@pytest.mark.parametrize("link", [{}, {"task": "regressor"}, {"data": "drawn", "depth": "3"}])
def test_only_the_plain_link_takes_up_the_examples_that_the_tab_drew(link):
    own = TrainLab(examples=examples("a", "b"))
    other = Tab(own).follow(link)
    assert (other.examples == own.examples) == ("examples" in other.page.query()) == (not link)


@pytest.mark.parametrize("names", [("NA", "1"), ("NULL", "nan"), ("=1", "twenty letters in it")])
def test_a_drawn_class_keeps_any_name(names):
    assert set(data_of(TrainLab(data="drawn", examples=examples(*names)).settings)[0].classes) == {
        *names
    }


def test_start_waits_for_a_data_set_and_undo_brings_back_the_one_before():
    lab, rows = TrainLab(), [f"{k // 5},{k // 10},{k},{k * k}" for k in range(20)]
    content = "\n".join(["sample,label,x,y", *rows]).encode()
    for name in ("first.csv", "second.csv"):
        for start, end in ((0, 30), (30, None)):
            assert shown(lab, "Start").disabled == bool(start)
            piece = base64.b64encode(content[start:end]).decode()
            run_apart(lab.files.receive(name, "open", name, len(content), start, piece))
    assert (lab.file.name, shown(lab, "Start").disabled) == ("second.csv", False)
    lab.undo()
    assert lab.file.name == "first.csv"
    lab.undo()
    assert (lab.file, lab.data) == (None, "toy")


def test_a_models_key_gives_none_of_a_visitors_data():
    clouds = open_dataset("toy").validation
    entry = models.StoredModel(sdnlab.load("vae"), clouds, ["mine"], is_private=True)
    lab = ManifoldLab(trained=models.put(entry), plane="data")
    assert lab.settings.examples() == (None, ())
    assert "not the data" in (plane := lab._plane_stage()).hint
    lab.training_data = models.get_private(models.put_private(entry))
    assert plane.hint == ""
    assert lab.settings.examples() == (clouds, ("mine",))
    assert lab.page.query() == ManifoldLab(trained=lab.trained, plane="data").page.query()
    lab.trained = models.put(models.StoredModel(sdnlab.load("vae")))
    assert lab.settings.examples() == (None, ())
