"""Rooms without a page: the wall, its limits, its data set, and the lecturer's backup."""

import asyncio
import json
from functools import wraps
from pathlib import Path

import numpy as np
import panel as pn
import pytest

import sdnlab
from sdnlab import InputError
from sdnlab.lab import ClassifyLab, FlockLab
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.room import backup, plane, room, rooms, training, wall
from sdnlab.lab.room.menu import RoomMenu
from sdnlab.lab.room.room import Member, Room
from sdnlab.lab.room.scene import Scene
from sdnlab.models.checkpoint import to_bytes
from tests.browser import run_apart
from tests.drawings import DRAWINGS

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture(autouse=True)
def _a_new_server(monkeypatch):
    monkeypatch.setattr(rooms, "_rooms", {})
    monkeypatch.setattr(room, "SECONDS_BETWEEN", 0)


def drawn(digit="7", seed=0):
    rng = np.random.default_rng(seed)
    return strokes.encode([p - 0.5 + rng.normal(0, 0.01, p.shape) for p in DRAWINGS[digit]])


def filled(names=("0", "7"), students=6):
    (made := rooms.new(Scene())).ask(list(names))
    for k in range(2 * students):
        for name, digit in zip(names, "07", strict=True):
            made.receive(f"s{k // 2}", name, drawn(digit, k))
    return made


@pytest.mark.parametrize(
    ("request_", "names"),
    [("Draw a cat", ["cat"]), ("draw a 4,an  apple , ant,", ["4", "apple", "ant"]), ("a", ["a"])],
)
def test_a_request_names_its_classes(request_, names):
    assert wall.names_in(request_) == names


def test_a_class_keeps_its_first_spelling():
    (made := Room()).ask(["Cat"])
    made.ask(["cat", "dog"])
    assert made.asked == ("Cat", "dog")


@pytest.mark.parametrize(
    ("label", "drawing", "cause"),
    [
        ("7", "", "Draw something"),
        ("7", "not strokes!", "Draw something"),
        ("cat", drawn(), "no longer asks"),
        ("7", ".".join(["AAAA"] * 31), "30 strokes"),
    ],
)
def test_a_refused_drawing_says_why(label, drawing, cause):
    (made := Room()).ask(["7"])
    with pytest.raises(InputError, match=cause):
        made.receive("s", label, drawing)
    assert made.wall.sent == []


def test_a_student_and_a_wall_have_limits(monkeypatch):
    monkeypatch.setattr(wall, "MAX_DRAWINGS", wall.MAX_EACH + 1)
    (made := Room()).ask(["7"])
    for k in [0, *range(wall.MAX_EACH)]:  # the first goes twice, and counts once
        made.receive("a", "7", drawn(seed=k))
    with pytest.raises(InputError, match="all that one may"):
        made.receive("a", "7", drawn(seed=99))
    made.receive("b", "7", drawn())
    with pytest.raises(InputError, match="wall is full"):
        made.receive("c", "7", drawn())


@pytest.mark.parametrize(
    ("names", "cause"), [(["x" * 21], "20 letters"), (list("abcdefghijk"), "10 classes")]
)
def test_classes_have_limits(names, cause):
    with pytest.raises(InputError, match=cause):
        Room().ask(names)


def test_one_students_haste_holds_up_no_other(monkeypatch):
    (made := Room()).ask(["7"])
    monkeypatch.setattr(room, "SECONDS_BETWEEN", 60)
    made.receive("a", "7", drawn())
    with pytest.raises(InputError, match="Not so fast"):
        made.receive("a", "7", drawn(seed=1))
    made.receive("b", "7", drawn())
    assert [each.student for each in made.wall.drawings] == ["a", "b"]


def test_a_full_room_still_admits_its_own():
    made = Room()
    for k in range(room.MAX_STUDENTS):
        made.admit(Member(f"s{k}"))
    with pytest.raises(InputError, match="is full"):
        made.admit(Member("another"))
    made.admit(Member("s0"))
    made.admit(Member())
    assert len(made.students) == room.MAX_STUDENTS


def test_only_a_room_out_of_use_makes_way(monkeypatch):
    monkeypatch.setattr(rooms, "MAX_ROOMS", 2)
    first, second = rooms.new(Scene()), rooms.new(Scene())
    with pytest.raises(InputError, match="2 rooms in use"):
        rooms.new(Scene())
    second.close()
    rooms.new(Scene())
    assert (rooms.find(first.code), rooms.find(second.code)) == (first, None)


def test_the_model_is_validated_on_students_it_never_saw():
    drawings = filled().wall.drawings
    data = wall.as_dataset(drawings)
    seen, unseen = (
        {drawings[int(name)].student for name in part.names}
        for part in (data.train, data.validation)
    )
    assert (seen & unseen, len(seen | unseen)) == (set(), 6)
    assert training.new_job(drawings)[1] == len(unseen) > 0


def test_a_class_that_one_student_drew_cannot_be_validated():
    made = filled()
    made.ask(["4"])
    made.receive("s0", "4", drawn("4"))
    with pytest.raises(InputError, match=r"Only one student has drawn .*4"):
        wall.as_dataset(made.wall.drawings)


@pytest.mark.parametrize("flags", [[], ["--group", "student"]])
@pytest.mark.parametrize("names", [("0", "7"), ("=1+1", "NA")])
def test_the_command_trains_on_a_downloaded_wall(names, flags, command, tmp_path):
    (path := tmp_path / "wall.csv").write_bytes(wall.as_csv(filled(names).wall.drawings))
    assert b",=" not in path.read_bytes()
    out = tmp_path / "run"
    assert (
        command("train", "classifier", "--data", path, *flags, "--steps", 2, "--out", out)[0] == 0
    )
    model = sdnlab.load(out)
    assert (tuple(model.classes), model.dimension) == (names, 2)


def test_like_drawings_lie_together_on_the_plane():
    made = filled()
    codes = np.array([plane._code(each.strokes) for each in made.wall.drawings])
    zeros, sevens = codes[::2], codes[1::2]
    assert np.linalg.norm(zeros.mean(0) - sevens.mean(0)) > 3 * max(*zeros.std(0), *sevens.std(0))


def test_a_scene_carries_settings_but_not_the_theme():
    scene = Scene.of(FlockLab(birds=20, coupling=0.4, theme="dark"))
    values = scene.values_for(FlockLab(birds=10, reach=2))
    assert (values["birds"], values["coupling"], values["reach"]) == (20, 0.4, 0.7)
    assert "theme" not in values


def test_a_backup_brings_back_the_whole_room():
    made = filled()
    made.wall.remove(made.wall.sent[3])
    made.hand_out((FIXTURES / "classifier-format-2.safetensors").read_bytes())
    text = backup.written(made)
    rooms._rooms.clear()
    again = backup.reopened(backup.outline(text))
    assert again is not made
    assert (again.wall.drawings, backup.written(again)) == (made.wall.drawings, text)


def test_a_backup_of_format_1_opens():
    again = backup.reopened(backup.outline((FIXTURES / "room-format-1.json").read_text("utf-8")))
    assert (again.asked, len(again.wall.sent), len(again.wall.drawings)) == (("0", "7"), 8, 7)
    assert models.get(again.scene.link["trained"], None).model.dimension == 2


@pytest.mark.parametrize("restarted", [False, True])
def test_the_code_without_the_key_leads_no_room(restarted):
    content = json.loads(backup.written(filled())) | {"key": "a guess"}
    if restarted:
        rooms._rooms.clear()
    with pytest.raises(InputError, match="not this browser"):
        backup.reopened(backup.outline(json.dumps(content)))


@pytest.mark.parametrize("damage", [{"sent": [["s"]]}, {"scene": 3}, {"model": "AAAA"}])
def test_a_damaged_backup_is_refused_and_takes_no_place(damage):
    content = json.loads(backup.written(filled())) | damage
    rooms._rooms.clear()
    with pytest.raises(InputError, match="damaged"):
        backup.reopened(backup.outline(json.dumps(content)))
    assert rooms.find(content["code"]) is None


def test_a_backup_keeps_the_newest_model_beside_the_one_that_was_sent():
    made = filled()
    made.hand_out(sent := (FIXTURES / "classifier-format-2.safetensors").read_bytes())
    job, held_out = training.new_job(made.wall.drawings)
    made.train(job, held_out)
    job.phase, job.until = "training", 2
    job.work(lambda: False)
    made.train(*training.new_job(made.wall.drawings))  # which has no model yet
    text = backup.written(made)
    rooms._rooms.clear()
    again = backup.reopened(backup.outline(text))
    assert again.trained == (to_bytes(job.latest.model), job.rows[-1]["validation_accuracy"], 1)
    assert again.model == sent


def test_redo_removes_again_what_was_put_back_also_after_a_restart():
    made = filled()
    first, second, third = made.wall.sent[:3]
    for drawing in (first, second):
        made.wall.remove(drawing)
    for _ in range(3):
        made.wall.put_back()
    text = backup.written(made)
    rooms._rooms.clear()
    again = backup.reopened(backup.outline(text)).wall
    again.remove_again()
    assert again.removed == [first]
    again.remove(third)
    again.remove_again()
    assert again.removed == [first, third]


@pytest.mark.parametrize(
    "send",
    [
        lambda made: made.show(Scene("flock")),
        lambda made: made.ask(["7"]),
        lambda made: made.hand_out((FIXTURES / "classifier-format-2.safetensors").read_bytes()),
    ],
)
def test_a_lecturers_double_tap_sends_once(send, monkeypatch):
    monkeypatch.setattr(room, "SECONDS_BETWEEN", 60)
    made = Room()
    for _ in range(2):
        send(made)
    assert made.scene.number == 1
    with pytest.raises(InputError, match="Not so fast"):
        made.show(Scene("flow"))


def page(storage):
    """A page that has come up, in a browser whose tabs share `storage`."""

    def keep(name, text, lasting=True):
        if lasting:
            storage.pop(name) if text is None else storage.update({name: text})

    lab = ClassifyLab()
    vars(lab.page.browser)["keep"] = keep
    lab.page.fill([], lambda _: None, menu := RoomMenu(lab, ""))
    menu.recall(dict(storage), "http://class.test/apps")
    return menu


def buttons(view):
    return {each.label: each for each in view.select(pn.widgets.Button) if each.visible}


def in_a_loop(test):
    return wraps(test)(lambda *args, **kwargs: run_apart(test(*args, **kwargs)))


@in_a_loop
async def test_no_tab_destroys_the_key_of_anothers_room():
    storage = {}
    tabs = [page(storage) for _ in range(3)]
    for tab in tabs:
        for _ in range(2):
            buttons(tab.entrance())["Open a room"].clicks += 1
    (last := page(storage))._open()
    codes = {tab.lecturer.code for tab in [*tabs, last]}
    assert set(rooms._rooms) == codes
    rooms._rooms.clear()
    for code in codes:
        (tab := page(storage))._join(code)
        assert tab.lecturer.code == code


@in_a_loop
async def test_a_new_room_leaves_the_copy_of_the_last_that_has_drawings():
    old = (FIXTURES / "room-format-1.json").read_text("utf-8")
    storage = {"room": old}
    for _ in range(3):
        (tab := page(storage))._open()
        tab._close()
    assert len(storage) == 2 and old in storage.values()


@in_a_loop
async def test_reopen_is_in_sight_until_the_room_is_closed_or_declined():
    storage = {}
    (first := page(storage))._open()
    reopen = f"Reopen {first.lecturer.code}, with 0 drawings"
    rooms._rooms.clear()
    buttons(page(declined := dict(storage)).bar)["Not now"].clicks += 1
    assert not page(declined).bar.visible
    buttons((tab := page(storage)).bar)[reopen].clicks += 1
    assert "Send this scene" in buttons(tab.bar)
    tab._close()
    assert not page(storage).bar.visible and reopen in buttons(page(storage).entrance())


@in_a_loop
async def test_a_students_double_tap_sends_one_drawing(monkeypatch):
    (made := rooms.new(Scene())).ask(["7"])
    monkeypatch.setattr(room, "SECONDS_BETWEEN", 60)
    (student := page({}))._join(made.code)
    await asyncio.sleep(0)
    student._lab.drawing = drawn()
    for _ in range(2):
        buttons(student.bar)["Send"].clicks += 1
    assert (len(made.wall.drawings), student._lab.notices.texts) == (1, {})
