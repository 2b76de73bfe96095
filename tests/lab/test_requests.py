"""What the server makes of links, messages and uploads, without a browser."""

import base64
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdnlab import InputError
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.lab import strokes, upload
from sdnlab.lab.channel import pack, unpack
from sdnlab.lab.classify import ClassifyLab, ClassifySettings
from sdnlab.lab.flock import FlockLab, FlockSettings
from sdnlab.lab.flow import FlowLab
from sdnlab.lab.flow_settings import FlowSettings, Terms
from sdnlab.lab.shell import LABS
from tests.drawings import DRAWINGS, as_csv

ODD = ["", "nan", "inf", "-1", "1e999", "0.5", "1", "AAAA", "AAAA.", "shapes", "9" * 5000]


@pytest.mark.parametrize("lab", LABS.values())
@given(data=st.data())
def test_any_link_gives_settings_that_the_page_can_send_back(lab, data):
    names = st.sampled_from(list(lab.settings.fields()))
    link = data.draw(st.dictionaries(names, st.sampled_from(ODD) | st.text(max_size=8)))
    state, notices = lab.settings.from_link(link)
    assert lab.settings.from_message(state.values()).values() == state.values()
    assert len(notices) <= len(link)


@pytest.mark.parametrize(
    "state",
    [None, {"thin": 2}, {"thin": float("nan")}, {"name": "x"}, {"drawing": "AAAA" * 10_000}],
)
def test_a_message_is_held_to_the_same_bounds(state):
    with pytest.raises(InputError, match="bad settings"):
        ClassifyLab().handle("answer", {"state": state})


def test_only_listed_actions_can_be_called():
    with pytest.raises(InputError, match="no such action"):
        ClassifyLab().handle("preload", {"state": {}})


def test_a_link_to_a_file_or_a_missing_shape_says_so():
    page = ClassifyLab().open({"file": "1", "item": "5"})
    assert len(page["notices"]) == 2
    assert page["start"]["answer"]["chances"]


def test_strokes_survive_the_link():
    assert strokes.encode([np.array([[-1.0, 1]]), np.array([[1.0, -1]])]) == "AA__.__AA"
    for back, stroke in zip(
        strokes.decode(strokes.encode(DRAWINGS["4"])), DRAWINGS["4"], strict=True
    ):
        assert np.abs(back - stroke).max() < 1 / 4000


def send(lab, content, size=None, offset=0):
    piece = base64.b64encode(content).decode()
    lab.handle(
        "receive", {"name": "a.csv", "size": size or len(content), "offset": offset, "piece": piece}
    )


def test_the_server_enforces_the_size_limit_whatever_the_page_declares(monkeypatch):
    lab = ClassifyLab()
    with pytest.raises(InputError, match="100 MB"):
        send(lab, b"1,2", size=10**9)
    monkeypatch.setattr(upload, "BROWSER_LIMITS", replace(BROWSER_LIMITS, file_bytes=10))
    send(lab, b"1,2\n3,4\n")
    with pytest.raises(InputError, match="larger"):
        send(lab, b"5,6\n", size=8, offset=8)


def test_half_a_file_is_not_read():
    send(lab := ClassifyLab(), b"1,2\n", size=8)
    with pytest.raises(InputError, match="whole"):
        lab.open_file(ClassifySettings())


def test_a_long_drawing_in_a_file_is_thinned_to_fit_the_link():
    (seven,) = DRAWINGS["7"]
    slow = np.vstack([np.linspace(*seven[:2], 5000), np.linspace(*seven[1:], 5000)])
    send(lab := ClassifyLab(), as_csv([slow]).encode())
    state = ClassifySettings(drawing=lab.open_file(ClassifySettings())["drawing"])
    assert np.argmax(lab.answer(state)["chances"]) == 7


@given(
    rows=st.sampled_from(
        ["0,0,0,0\n", "1,1,0,0\n1,1,0,0\n", "1,1,0.1,0\n1,1,0,0.1\n", "0,0,9e9,0\n9e9,0,0,1\n"]
    ),
    coupling=st.sampled_from([0, 1]),
    reach=st.sampled_from([0.1, 5]),
    exponent=st.sampled_from([0, 0.05, 2]),
    kernel=st.sampled_from(["figures", "text"]),
)
def test_odd_birds_at_any_slider_position_give_numbers(rows, **sliders):
    send(lab := FlockLab(), f"x,y,vx,vy\n{rows}".encode())
    lab.open_file(state := FlockSettings(file=True, **sliders))
    scene = lab.scene(state)
    batch = lab.frames(state, 140, scene["frames"][0]["points"], scene["tags"])
    last = batch["frames"][-1]
    score = lab.score(state, last["step"], last["points"], batch["tags"])
    json.dumps([scene, batch, score], allow_nan=False)
    assert np.isfinite(unpack(last["points"])).all()
    assert np.isfinite(unpack(scene["ghost"])).all()


def test_visitors_share_a_presets_frames():
    def first_batch():
        scene = (lab := FlockLab()).scene(state := FlockSettings(birds=20))
        return lab.frames(state, 0, scene["frames"][0]["points"], scene["tags"])

    assert first_batch() is first_batch()


def extremes(field):
    return st.sampled_from(getattr(field, "bounds", None) or list(field.objects))


@settings(max_examples=120)
@given(
    terms=st.fixed_dictionaries(
        {name: extremes(FlowSettings.param[name]) for name in Terms._fields}
    ),
    source=st.sampled_from([None, "gAgA", "AAAA.____"]),
    target=st.sampled_from([None, "", "gAgA"]),
)
def test_a_flow_at_any_slider_position_gives_numbers(terms, source, target):
    state = FlowSettings(points=20, source=source, target=target, field=True, plan=True, **terms)
    scene = (lab := FlowLab()).scene(state)
    batch = lab.frames(state, 0, scene["frames"][0]["points"], scene["tags"], 0, pack([0, 0, 0, 0]))
    json.dumps([scene, batch], allow_nan=False)
    last = batch["frames"][-1]
    assert np.abs(unpack(last["points"])).max() < 20
    assert np.isfinite(unpack(last["sides"][0]["field"])).all()


@pytest.mark.parametrize("lab", LABS.values())
@settings(max_examples=25)
@given(data=st.data())
def test_any_settings_at_their_extremes_give_a_page(lab, data):
    fields = lab.settings.fields().items()
    bounded = {
        n: extremes(f) for n, f in fields if type(f).__name__ in ("Number", "Integer", "Selector")
    }
    values = data.draw(st.fixed_dictionaries({}, optional=bounded))
    json.dumps(
        lab().open({name: str(value) for name, value in values.items()})["start"], allow_nan=False
    )


def test_a_frame_of_too_many_birds_is_refused():
    with pytest.raises(InputError, match="wrong size"):
        FlockLab().frames(FlockSettings(), 0, pack(np.ones((5000, 4))), pack(np.ones((5000, 2))))
