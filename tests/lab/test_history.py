"""Each lab's history: Undo and Redo, reloads and restarts, and references. Without a browser."""

import asyncio
import io
import json
import random

import numpy as np
import pandas as pd
import panel as pn
import param
import pytest
from param.parameterized import resolve_value

import sdnlab
from sdnlab.lab import (
    ClassifyLab,
    FlockLab,
    FlowLab,
    Frame,
    Lab,
    ManifoldLab,
    PlayerLab,
    Points,
    Stage,
    TheoryLab,
    TrainLab,
)
from sdnlab.lab.components.gestures import Drag
from sdnlab.lab.history import MAX_UNDOS
from sdnlab.lab.inputs import strokes
from sdnlab.lab.inputs.upload import DroppedFile
from sdnlab.lab.server.pages import LABS
from sdnlab.models.checkpoint import to_bytes
from tests.browser import ROOT, run_apart
from tests.lab.tab import Tab

# For each lab: how it starts, parameters that imply no other, and parameters that may.
PLAYS = {
    ClassifyLab: ({}, "thin jitter rotate effect seed", "example model shape"),
    FlockLab: ({"birds": 12}, "coupling reach kernel ghost trails law fan noise", "preset mode"),
    FlowLab: (
        {"preset": "ring", "points": 20},
        "noise attraction field trails potential",
        "compare match mode mode",
    ),
    ManifoldLab: ({"points": 20}, "plan from_x from_y to_x to_y", "x y"),
    TheoryLab: ({}, "radius shuffle copies cost nodes", "topic block"),
    TrainLab: ({"data": "drawn"}, "depth width rate steps", "task block start"),
}


def table(kind, rng):
    rows = pd.DataFrame(
        np.random.default_rng(rng.randrange(999)).normal(size=(24, 4)) * [1, 1, 0.1, 0.1]
    )
    rows.columns = ["x", "y", "vx", "vy"]
    rows = rows if kind is FlockLab else rows[["x", "y"]]
    if kind is TrainLab:
        rows = rows.assign(sample=np.arange(24) // 4, label=np.arange(24) // 12)
    return rows.to_csv(index=False).encode()


def any_value(field, rng):
    if isinstance(field, param.Boolean):
        return rng.random() < 0.5
    if isinstance(field, param.Selector):
        return rng.choice(list(field.objects))
    low, high = field.bounds
    return (
        rng.randint(low, high)
        if isinstance(field, param.Integer)
        else round(rng.uniform(low, high), 3)
    )


def work(lab):
    values = {k: v for k, v in lab.values().items() if k not in lab.view_only}
    return {k: v.name if isinstance(v, DroppedFile) else v for k, v in values.items()}


def drag(on_drag, *places):
    now = Drag(np.array(places[:1], float), True, False, 0.001, 0.001)
    on_drag(now)
    for place in places[1:]:
        on_drag(now := now.extended([place], began=False, ended=False))
    on_drag(now.extended([], began=False, ended=True))


def stages(lab):
    return pn.panel(lab).select(Stage)


def widget(lab, label):
    return next(w for w in pn.panel(lab).select(pn.widgets.Widget) if w.label == label)


def saved(lab):
    return pd.read_csv(io.BytesIO(lab._table()()))


def assert_no_view_is_stale(lab):
    """A view that fails to name something that it depends on shows an old value."""

    def plain(value):
        return (
            [plain(each) for each in value]
            if isinstance(value, list)
            else getattr(value, "text", value)
        )

    for view in pn.panel(lab).select():
        for name, reference in view._param__private.refs.items():
            if name != "objects":
                assert plain(getattr(view, name)) == plain(resolve_value(reference)), (view, name)


def assert_the_export_is_what_is_shown(lab):
    if isinstance(lab, ClassifyLab):
        assert lab.prediction == ClassifyLab(**lab.values()).prediction
    elif isinstance(lab, ManifoldLab):
        shown = [layer for layer in stages(lab)[1].layers if isinstance(layer, Points)][-1]
        if not isinstance(shown.points, str):
            assert np.allclose(saved(lab), shown.points, atol=1e-4)
    elif isinstance(lab, FlockLab | FlowLab) and (frame := lab.player.frame):
        shown = frame.birds if isinstance(lab, FlockLab) else frame.left
        if len(getattr(frame, "newcomer", ())):
            shown = np.vstack([shown, frame.newcomer])
        if isinstance(lab, FlowLab) and lab.sprayed and frame is lab.player.frames[-1]:
            shown = np.vstack([shown, stages(lab)[0].layers[-1].points])  # painted in a pause
        rows = saved(lab)[["x", "y"]].to_numpy()[-len(shown) :]
        for ours, theirs in zip(np.sort(rows.T), np.sort(shown[:, :2].T), strict=True):
            assert np.corrcoef(ours, theirs)[0, 1] > 1 - 1e-6  # a file's units are not the stage's


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", PLAYS)
def test_a_lab_always_equals_a_plain_list_of_steps(kind, seed):
    rng, (start, free, implying) = random.Random(seed), PLAYS[kind]
    tab = Tab(kind(**start))
    steps, index = [work(tab.lab)], 0
    actions = ["set"] * 3 + ["undo"] * 3 + ["choose", "draw", "drop", "redo", "play"] * 2
    for turn, action in enumerate(rng.sample([*actions, "reload", "restart"] * 2, 36)):
        lab, new = tab.lab, None
        if action in ("set", "choose"):
            name = rng.choice((free if action == "set" else implying).split())
            setattr(lab, name, value := any_value(lab.param[name], rng))
            new = steps[index] | {name: value} if action == "set" else work(lab)
        elif action == "draw" and (pads := [stage for stage in stages(lab) if stage.on_drag]):
            drag(pads[-1].on_drag, *([rng.uniform(-0.4, 0.4) for _ in "xy"] for _ in range(3)))
            new = work(lab)
        elif action == "drop":
            tab.drop(f"{turn}.csv", table(kind, rng))
            new = work(lab)
        elif action == "play" and kind in (FlockLab, FlowLab):
            lab.player.position = rng.randrange(4)
        elif action in ("undo", "redo"):
            getattr(lab, action)()
            index = max(0, index - 1) if action == "undo" else min(len(steps) - 1, index + 1)
        elif action in ("reload", "restart"):
            lab = getattr(tab, action)()
        if new is not None and new != steps[index]:
            steps, index = [*steps[: index + 1], new], index + 1
        assert work(lab) == steps[index], (turn, action)
        assert (lab.history.can_undo, lab.history.can_redo) == (index > 0, index < len(steps) - 1)
        assert [text for text in lab.notices.texts.values() if "failed" in text] == []
        assert_no_view_is_stale(lab)
        assert_the_export_is_what_is_shown(lab)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", PLAYS)
def test_on_a_page_no_view_fails_while_its_results_are_on_their_way(kind, seed, caplog):
    """Without an event loop each result is made at once, so no view meets an old one."""

    async def use():
        lab = Tab(kind(**start)).reload()
        lab.page.is_shown = True
        for action in rng.sample(["set", "choose", "choose", "undo", "redo", "play"] * 6, 36):
            if action in ("set", "choose"):
                name = rng.choice((free if action == "set" else implying).split())
                setattr(lab, name, any_value(lab.param[name], rng))
            elif action != "play":
                getattr(lab, action)()
            elif isinstance(lab, PlayerLab):
                lab.player.position = rng.randrange(4)
            if rng.random() < 0.6:
                await settled()
                assert_no_view_is_stale(lab)
                assert [text for text in lab.notices.texts.values() if "failed" in text] == []
        await settled()
        assert_the_export_is_what_is_shown(lab)

    async def settled():
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.gather(*tasks)

    rng, (start, free, implying) = random.Random(seed), PLAYS[kind]
    run_apart(use())
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


@pytest.mark.parametrize("kind", LABS.values())
def test_a_lab_is_one_class_with_panels_show_and_both_buttons(kind):
    bases = [base for base in kind.__mro__[1:] if base.__module__.startswith("sdnlab")]
    assert (len(bases) <= 2, kind.show) == (True, pn.viewable.Viewer.show)
    lab = kind(**PLAYS[kind][0], controls="draw")
    assert lab.to_link(lab.values())["show"] == "draw"
    lab.seed = 1
    for label, seed in (("Undo", 0), ("Redo", 1)):
        widget(lab, label).clicks += 1
        assert (lab.seed, widget(lab, label).disabled) == (seed, True)


def test_a_parameter_follows_a_widget_also_after_undo_and_its_own_slider():
    slider = pn.widgets.FloatSlider(start=0, end=1, value=0.4)
    lab = FlockLab(coupling=slider, birds=10)
    slider.value = 0.7
    assert lab.coupling == widget(lab, "Coupling").value == 0.7
    lab.undo()
    assert lab.coupling == slider.value == 0.4
    lab.redo()
    widget(lab, "Coupling").value = 0.1
    assert slider.value == 0.1
    slider.value = 0.9
    assert lab.coupling == 0.9


def test_a_parameter_follows_a_bound_function_and_an_expression():
    size, preset = pn.rx(5), pn.widgets.Select(options=["ring", "disk"])
    lab = FlowLab(preset=preset, points=2 * size, seed=pn.bind(len, preset))
    assert (lab.pair, lab.points, lab.seed) == ("power", 10, 4)
    size.rx.value = 8
    assert len(lab.player.frame.left) == 16


def test_one_pull_of_a_slider_is_one_step_and_the_oldest_steps_go():
    lab = FlockLab(birds=5)
    slider = widget(lab, "Coupling")
    for pull in ((0.3, 0.4), (0.5, 0.6)):
        for slider.value in pull:
            pass
        with param.parameterized.edit_constant(slider):
            slider.value_throttled = slider.value
    assert [step.values["coupling"] for step in lab.history.steps] == [0.2, 0.4, 0.6]
    for k in range(MAX_UNDOS + 5):
        lab.question = str(k)
    assert lab.history.index == MAX_UNDOS


def test_a_value_that_is_refused_leaves_the_lab_as_it_was():
    lab = FlowLab(energy=sdnlab.dynamics.Gaussian(0.5), points=10)
    with pytest.raises(sdnlab.InputError):
        lab.tuning = {"wide": 1}
    assert (lab.tuning["width"], lab.history.can_undo) == (0.5, False)


def test_a_lab_of_ones_own_has_undo_and_a_link():
    class Dots(Lab):
        title = "Dots"
        n = param.Integer(3, bounds=(1, 9), step=1, label="Dots")

        def setup(self):
            self.dots = self.compute(lambda settings: [Points(np.ones((settings.n, 2)))], ["n"])

        def layout(self):
            return [self.ui.slider("n"), *self.undo_buttons(), Stage(self.dots.param.value)]

    lab = Dots(**Dots.from_link({"n": "4"})[0])
    widget(lab, "Dots").value = 6
    assert (lab.page.query(), len(stages(lab)[0].layers[0].points)) == ("?lab=dots&n=6", 6)
    lab.undo()
    assert len(stages(lab)[0].layers[0].points) == 4


class Sketch(PlayerLab):
    title = "Sketch"
    path = param.Array(np.zeros((1, 2)))
    about = param.Dict({})
    size = param.Selector(objects={"Small": 1, "Large": 5})
    count = param.Selector(objects=[2, 3])

    def setup(self):
        self.player = self.new_player(lambda frame: Frame(frame.time + 1))
        self.player.load(Frame())
        self.dots = self.compute(lambda settings: [Points(settings.path)], ["path"])

    def layout(self):
        stage = self.stage(layers=self.dots.param.value, on_drag=lambda d: self.edit(path=d.path))
        return [stage, self.ui.menu("size"), self.ui.choice("count"), self.player]


def test_a_lab_of_ones_own_keeps_arrays_choices_and_its_run_and_a_drag_is_one_step():
    tab = Tab(Sketch())
    lab, path = tab.reload(), [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]]
    drag(stages(lab)[0]._dragged, *path)
    assert lab.history.index == 1
    assert widget(lab, "Size").options == {"Small": 1, "Large": 5}
    widget(lab, "Size").value = 5
    lab.edit(about={"a": [1]}, speed=2)
    lab.player.position = 4
    lab = tab.reload()
    assert (lab.size, lab.about, lab.player.speed, lab.player.index) == (5, {"a": [1]}, 2, 4)
    assert stages(lab)[0].layers[0].points.tolist() == lab.path.tolist() == path
    lab.param.watch(lambda _: lab.player.load(Frame()), "count")
    lab.count = 3
    assert lab.player.index == 0
    lab.undo()
    assert lab.player.index == 4
    lab.redo()
    assert lab.player.index == 0
    lab.go_to(0)
    assert stages(lab)[0].layers[0].points.tolist() == [[0, 0]]


@pytest.mark.parametrize("text", ['"cloud.npy"', "[[1], [1, 2]]", '{"a": 1}', "[", '["x"]'])
def test_a_link_gives_an_array_only_numbers(text):
    values, notices = Sketch.from_link({"path": text})
    assert (values, len(notices)) == ({}, 1)


def test_after_a_reload_a_parameter_still_follows_its_function():
    slider = pn.widgets.FloatSlider(start=0, end=1, value=0.5)
    old = ClassifyLab(rotate=90, thin=0.2)
    saved = (shown := old.page._for_browser())["history"]
    saved["steps"] = [shown[f"step {number}"] for number in saved["steps"]]
    lab = ClassifyLab(rotate=pn.bind(lambda share: 100 * share, slider))
    run_apart(lab.page._restore(saved | {"origin": lab.page.storage._origin}, True))
    assert (lab.rotate, lab.thin) == (50, 0.2)


def test_a_lessons_form_outlives_a_restart_and_undo():
    tab = Tab(ClassifyLab())
    tab.lab.thin = 0.5
    tab.lab.page.make_lesson()
    question, _, boxes = tab.lab.page.form.views
    question.value_input, boxes.value = "Why?", ["thin"]
    lab = tab.restart()
    lab.undo()
    lab.page.make_lesson()
    question, _, boxes = lab.page.form.views
    assert (lab.thin, question.value, boxes.value) == (0, "Why?", ["thin"])


def test_the_plane_of_data_is_named_for_a_model_that_came_later():
    tab = Tab(ManifoldLab(points=20))
    tab.drop("vae.safetensors", to_bytes(sdnlab.load("vae")))
    (planes,) = (
        w for w in pn.panel(tab.lab).select(pn.widgets.RadioBoxGroup) if "data" in w.values
    )
    assert [*planes.options] == ["Points", "Densities", "Your data"]


def test_a_pin_is_the_code_under_the_playhead_and_undo_takes_it_back():
    lab = ManifoldLab(points=20, from_x=-1, from_y=0, to_x=1, to_y=0)
    lab.player.position = 30
    lab._pin("to")
    assert (lab.to_x, lab.to_y) == (-0.2, 0)
    lab.undo()
    assert lab.to_x == 1


def test_a_code_that_was_kept_after_a_path_stays_over_a_restart():
    tab = Tab(ManifoldLab(points=20, from_x=-1, from_y=0, to_x=1, to_y=0))
    tab.lab.player.position = 30
    tab.lab._choose((2, 1.5))
    assert tab.restart()._decoded.value.code == (2, 1.5)


def test_undo_takes_back_painted_mass_and_leaves_the_target():
    lab = FlowLab(points=20)
    lab.target = target = strokes.encode([np.array([[0.1, 0], [0.2, 0.1]])])
    lab.player.position = 3
    drag(lab._drag, (0, 0), (0.5, 0.5))
    lab.player.position = 6
    assert len(lab.player.frame.left) > 20
    lab.undo()
    assert (lab.target, len(lab.player.frame.left), lab.player.index) == (target, 20, 3)


def test_redo_brings_back_the_run_of_each_painting():
    def run():
        return lab.player.index, lab._table()()

    lab, runs = FlowLab(points=20), []
    lab.player.position = 3
    for end in (5, 6, 7, 8, 9):
        before = len(saved(lab))
        drag(lab._drag, (0, 0), (0.5, end / 10))
        painted = len(saved(lab))
        lab.player.position = end
        assert before < painted == len(saved(lab))
        runs.append(run())
    for _ in range(2):
        for _ in runs:
            lab.undo()
        assert (lab.player.index, len(saved(lab))) == (3, 20)
        for expected in runs:
            lab.redo()
            assert run() == expected


def test_a_rewound_flow_shows_the_target_and_the_distance_of_that_moment():
    def shown():
        return np.asarray(stages(lab)[0].layers[0].points).tolist(), lab._distances.value[1]

    lab = FlowLab(points=20)
    lab.player.position = 2
    then = shown()
    lab.player.position = 5
    lab.target = [[[0.1, 0], [0.2, 0.1]]]
    lab.player.position = 9
    assert shown()[0] != then[0]
    lab.player.position = 2
    assert shown() == (then[0], pytest.approx(then[1]))


def tracks():
    walk = np.random.default_rng(0).normal(size=(40, 6, 2)).cumsum(0).cumsum(0) / 50
    rows = [(t, f"f{k}", *(walk[t, k] + k)) for t in range(40) for k in range(6)]
    return pd.DataFrame(rows, columns=["frame", "id", "x", "y"]).to_csv(index=False).encode()


def test_dropped_tracks_and_a_dropped_model_are_the_same_run_after_a_restart():
    tab = Tab(FlockLab(birds=5))
    tab.drop("law.safetensors", to_bytes(sdnlab.load("motion")))
    tab.drop("fish.csv", tracks())
    tab.lab.player.position = 10
    key, run = tab.lab.trained, tab.lab._table()()
    lab = tab.restart()
    assert (lab.trained, lab._table()(), lab.notices.texts) == (key, run, {})


def test_frames_of_lost_tracks_are_not_joined_to_the_simulated_school():
    tab = Tab(FlockLab(birds=5))
    tab.drop("fish.csv", tracks())
    tab.lab.player.position = 10
    tab.files.clear()
    assert not any(str(name).startswith("f") for name in saved(tab.restart()).id)


def test_a_reload_finds_the_set_up_as_it_was_left_after_a_model_was_dropped():
    tab = Tab(TrainLab())
    tab.drop("model.safetensors", to_bytes(sdnlab.load("vae")))
    tab.lab.param.update(task="regressor", steps=100)
    left = work(tab.lab)
    assert work(tab.reload()) == left


@pytest.mark.parametrize(("kind", "name"), [(FlockLab, "coupling"), (FlowLab, "noise")])
def test_a_steered_run_is_the_same_after_a_restart(kind, name):
    tab = Tab(kind(**PLAYS[kind][0]))
    tab.lab.player.position = 3
    setattr(tab.lab, name, 0.05)
    tab.lab.player.position = 6
    run = tab.lab._table()()
    lab = tab.restart()
    assert (lab.player.index, lab._table()()) == (6, run)


def test_a_history_of_format_1_opens_whole():
    tab = Tab(lab := ClassifyLab())
    tab.drop("line.csv", b"x,y\n0,0\n0,1\n0,2\n", "restore")
    stored = json.loads((ROOT / "tests/fixtures/history-format-1.json").read_text("utf-8"))
    run_apart(lab.page._restore(stored, True))
    assert (list(lab.file.columns), lab.controls, lab.thin) == (["y", "x"], "thin", 0.5)
    assert (lab.draft_question, lab.history.present.is_scene) == ("Why?", True)
    lab.redo()
    assert (lab.drawing, lab.file) == ("AA__.__AA", None)
    lab.go_to(0)
    assert (lab.example, lab.controls) == (1, None)
