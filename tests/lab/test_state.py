"""What the labs make of links, parameters and files, without a browser."""

import base64
from dataclasses import replace

import numpy as np
import panel as pn
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sdnlab
from sdnlab import InputError, Measure
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.lab import ClassifyLab, FlockLab, FlowLab, TrainLab
from sdnlab.lab.flow.settings import TERMS
from sdnlab.lab.inputs import strokes, upload
from sdnlab.lab.server.pages import LABS
from sdnlab.nn import Integrate
from tests.browser import run_apart
from tests.drawings import DRAWINGS, as_csv

ODD = ["", "nan", "inf", "-1", "1e999", "0.5", "1", "AAAA", "AAAA.", "shapes", "9" * 5000]


def notices(lab):
    return list(lab.notices.texts.values())


def top(lab):
    return max(lab.prediction, key=lab.prediction.get)


def widget(lab, label):
    return next(w for w in pn.panel(lab).select(pn.widgets.Widget) if w.label == label)


def extremes(field):
    return st.sampled_from(getattr(field, "bounds", None) or list(field.objects))


@pytest.mark.parametrize("lab", LABS.values())
@given(data=st.data())
def test_any_link_gives_values_that_make_the_same_link_again(lab, data):
    names = st.sampled_from([*lab.fields(), "show"])
    link = data.draw(st.dictionaries(names, st.sampled_from(ODD) | st.text(max_size=8)))
    values, said = lab.from_link(link)
    usual = lab.defaults(*lab.fields())
    again, complaints = lab.from_link(lab.to_link(usual | values))
    assert (usual | again, complaints) == (usual | values, [])
    assert len(said) <= len(link)


@pytest.mark.parametrize("lab", LABS.values())
@settings(max_examples=12)
@given(data=st.data())
def test_any_settings_at_their_extremes_give_a_lab(lab, data):
    kinds = ("Number", "Integer", "Selector")
    bounded = {n: extremes(f) for n, f in lab.fields().items() if type(f).__name__ in kinds}
    made = lab(**data.draw(st.fixed_dictionaries({}, optional=bounded)))
    assert [text for text in notices(made) if "failed" in text] == []


def test_a_parameter_moves_its_widget_and_the_reverse():
    lab = FlockLab(birds=30)
    lab.coupling = 0.4
    assert widget(lab, "Coupling").value == 0.4
    widget(lab, "Birds").value = 12
    assert lab.birds == len(lab.player.frame.birds) == 12
    with pytest.raises(ValueError, match="coupling"):
        lab.coupling = 2
    with pytest.raises(TypeError, match="no parameter 'bird'"):
        FlockLab(bird=3)


def test_a_choice_from_python_puts_away_what_it_replaces():
    lab = ClassifyLab(drawing=[stroke - 0.5 for stroke in DRAWINGS["4"]])
    assert top(lab) == "4"
    lab.example = 1
    assert (lab.drawing, top(lab)) == (None, "2")
    flow = FlowLab(preset="ring", points=30)
    assert (flow.pair, flow.points) == ("power", 30)
    flow.param.update(preset="double-well", points=20)
    assert (flow.pair, flow.noise, flow.points) == ("none", 0.08, 20)


def test_the_right_side_of_a_comparison_outlasts_its_switch():
    lab = FlowLab(points=20)
    lab.compare = True
    assert lab.match_b == "energy"
    lab.noise_b = 0.2
    lab.compare = False
    lab.compare = True
    assert (lab.match_b, lab.noise_b) == ("energy", 0.2)


def test_the_lab_and_the_command_keep_their_own_width_of_clusters():
    assert FlowLab(preset="clusters", points=10).reach == 0.2
    assert sdnlab.dynamics.named.INTERACTIONS["clusters"].energy().terms[0].p == 0.3


def test_a_link_to_a_file_or_a_missing_shape_says_so():
    values, said = ClassifyLab.from_link({"file": "1", "item": "5"})
    lab = ClassifyLab(**values)
    assert ["carry a file" in said[0], "no such shape" in notices(lab)[0]] == [True, True]
    assert top(lab) == "7"


def test_strokes_survive_the_link():
    assert strokes.encode([np.array([[-1.0, 1]]), np.array([[1.0, -1]])]) == "AA__.__AA"
    pairs = zip(strokes.decode(strokes.encode(DRAWINGS["4"])), DRAWINGS["4"], strict=True)
    assert max(np.abs(back - stroke).max() for back, stroke in pairs) < 1 / 4000


def test_the_eraser_cuts_a_stroke_between_its_samples():
    left, right = strokes.cut([np.array([[-1.0, 0], [1, 0]])], np.array([[0.2, 0.0]]), 0.1)
    assert [left[-1, 0], right[0, 0]] == pytest.approx([0.1, 0.3], abs=0.02)


def send(lab, content, size=None, offset=0, name="a.csv"):
    piece = base64.b64encode(content).decode()
    run_apart(lab.files.receive("key", "open", name, size or len(content), offset, piece))


def test_the_server_enforces_the_size_limit_whatever_the_page_declares(monkeypatch):
    send(lab := ClassifyLab(), b"1,2", size=10**9)
    assert "100 MB" in notices(lab)[0]
    monkeypatch.setattr(upload, "BROWSER_LIMITS", replace(BROWSER_LIMITS, file_bytes=10))
    send(lab, b"1,2\n3,4\n", size=9)
    send(lab, b"5,6\n", size=9, offset=8)
    assert "larger" in notices(lab)[0]
    assert lab.file is None


def test_a_file_with_a_piece_missing_is_not_read():
    send(lab := ClassifyLab(), b"1,2\n", size=12)
    send(lab, b"5,6\n", size=12, offset=8)
    assert "lost on the way" in notices(lab)[0]
    assert lab.file is None


def test_a_long_drawing_in_a_file_is_thinned_to_fit_the_link(tmp_path):
    (seven,) = DRAWINGS["7"]
    slow = np.vstack([np.linspace(*seven[:2], 5000), np.linspace(*seven[1:], 5000)])
    (tmp_path / "7.csv").write_text(as_csv([slow]))
    (lab := ClassifyLab(example=1)).open(tmp_path / "7.csv")
    assert (top(lab), len(lab.drawing) <= 15_000) == ("7", True)
    with pytest.raises(InputError, match="dimension 3"):
        lab.open(Measure(np.eye(3)))


@settings(max_examples=25)
@given(
    rows=st.sampled_from(
        [
            [[0, 0, 0, 0]],
            [[1, 1, 0, 0]] * 2,
            [[1, 1, 0.1, 0], [1, 1, 0, 0.1]],
            [[0, 0, 9e9, 0], [9e9, 0, 0, 1]],
        ]
    ),
    coupling=st.sampled_from([0, 1]),
    reach=st.sampled_from([0.1, 5]),
    exponent=st.sampled_from([0, 0.05, 2]),
    kernel=st.sampled_from(["figures", "text"]),
)
def test_odd_birds_at_any_slider_position_give_numbers(rows, **sliders):
    (lab := FlockLab(birds=5, **sliders)).open(Measure(rows))
    lab.player.position = 30
    assert np.isfinite([*lab.player.frame.birds.ravel(), *lab._score.value]).all()
    assert (lab.player.frame.step, notices(lab)) == (30, [])


def test_visitors_share_a_scenes_frames():
    first, second = FlockLab(birds=20), FlockLab(birds=20)
    first.player.position = second.player.position = 5
    assert first.player.frame is second.player.frame


@settings(max_examples=50)
@given(
    terms=st.fixed_dictionaries({name: extremes(FlowLab.param[name]) for name in TERMS}),
    source=st.sampled_from([None, "gAgA", "AAAA.____"]),
    target=st.sampled_from([None, "", "gAgA"]),
)
def test_a_flow_at_any_slider_position_gives_numbers(terms, source, target):
    lab = FlowLab(points=20, source=source, target=target, field=True, plan=True, **terms)
    lab.sprayed = [[[0, 0], [0, 0]]]
    lab.player.position = 8
    last = lab.player.frame
    assert (len(last.left), notices(lab)) == (22, [])
    assert np.abs(last.left).max() < 20
    assert np.isfinite([*last.left_field.ravel(), *last.energies]).all()


def test_a_learnt_flow_is_saved_in_its_datas_units():
    model, lab = sdnlab.load("fates"), FlowLab(mode="learnt")
    saved = np.loadtxt(lab._table()().decode().splitlines()[1:], delimiter=",")
    assert np.allclose(saved, model.scaling.undo(Measure(model.examples[0])).points)


def test_a_film_that_a_page_sends_back_is_held_to_the_labs_limits():
    lab = FlockLab(birds=5)
    lab.player.load(lab.player.frame.replace(birds=np.ones((5000, 4), np.float32)))
    lab.player.position = 1
    assert "wrong size" in notices(lab)[0]


def test_a_model_outlasts_a_start_that_fails():
    lab = TrainLab(sdnlab.load("digits"), data="drawn")
    before = lab.result
    lab.train()
    assert "draw a few examples" in notices(lab)[0]
    assert lab.result is before is not None


def test_a_widgets_value_parameter_follows_undo_as_the_widget_does():
    slider = pn.widgets.FloatSlider(start=0, end=1, value=0.4)
    lab = FlockLab(birds=10, coupling=slider.param.value)
    slider.value = 0.7
    lab.undo()
    assert slider.value == lab.coupling == 0.4


def test_assigning_a_module_again_shows_what_it_has_learnt_since():
    linear = torch.nn.Linear(2, 2)
    lab = ClassifyLab(module := Integrate(linear), classes=["a", "b"])
    torch.nn.init.zeros_(linear.weight)
    linear.bias.data = torch.tensor([0.8, 0.2]).log()
    lab.network = module
    assert lab.prediction == pytest.approx({"a": 0.8, "b": 0.2})
    assert not lab.history.can_undo
