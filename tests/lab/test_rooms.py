"""Rooms without a page: the wall, its limits, its data set, and the store."""

import asyncio
import base64
import json
import shutil
import sqlite3
import time
from functools import wraps
from pathlib import Path

import numpy as np
import panel as pn
import pytest
import torch

import sdnlab
from sdnlab import InputError
from sdnlab.data.builtin.mnist import bundled_digits
from sdnlab.lab import ClassifyLab, FlockLab
from sdnlab.lab.concurrency import exchange, store
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.room import backup, plane, room, rooms, training, wall
from sdnlab.lab.room.menu import RoomMenu
from sdnlab.lab.room.room import Member
from sdnlab.lab.room.scene import Scene
from sdnlab.lab.settings import Settings
from sdnlab.training import Plan
from tests.browser import run_apart
from tests.drawings import DRAWINGS
from tests.lab.tab import Tab

FIXTURES = Path(__file__).parent.parent / "fixtures"
MODEL = (FIXTURES / "classifier-format-2.safetensors").read_bytes()
BACKUP = (FIXTURES / "room-format-1.json").read_text("utf-8")


@pytest.fixture(autouse=True)
def _a_new_server(monkeypatch):
    restart()
    monkeypatch.setattr(room, "SECONDS_BETWEEN", 0)


def restart():
    """The server forgets all that it has in memory."""
    rooms._rooms.clear()
    models._models.clear()
    store._connection.cache_clear()


def opened():
    return rooms.new(Scene())[0]


def elsewhere(made):
    """The room as another process has it, or as this one does after a restart."""
    restart()
    return rooms.find(made.code)


def with_model(made, file=MODEL):
    made.report(room.Progress("Done."), file, (0.75, 2))
    return made


def drawn(digit="7", seed=0):
    rng = np.random.default_rng(seed)
    return strokes.encode([p - 0.5 + rng.normal(0, 0.01, p.shape) for p in DRAWINGS[digit]])


def filled(names=("0", "7"), students=6):
    (made := opened()).ask(list(names))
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
    (made := opened()).ask(["Cat"])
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
    (made := opened()).ask(["7"])
    with pytest.raises(InputError, match=cause):
        made.receive("s", label, drawing)
    assert made.wall.sent == []


def test_one_drawing_cannot_go_on_the_wall_under_two_labels():
    (made := opened()).ask(["cat", "house"])
    made.receive("a", "cat", drawn())
    with pytest.raises(InputError, match="already, as cat"):
        made.receive("a", "house", drawn())
    assert [each.label for each in made.wall.drawings] == ["cat"]


def test_a_student_and_a_wall_have_limits(monkeypatch):
    monkeypatch.setattr(wall, "MAX_DRAWINGS", wall.MAX_EACH + 1)
    (made := opened()).ask(["7"])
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
        opened().ask(names)


def test_one_students_haste_holds_up_no_other(monkeypatch):
    (made := opened()).ask(["7"])
    monkeypatch.setattr(room, "SECONDS_BETWEEN", 60)
    made.receive("a", "7", drawn())
    with pytest.raises(InputError, match="Not so fast"):
        made.receive("a", "7", drawn(seed=1))
    made.receive("b", "7", drawn())
    assert [each.student for each in made.wall.drawings] == ["a", "b"]


def test_a_full_room_still_admits_its_own():
    made = opened()
    for k in range(room.MAX_STUDENTS):
        made.admit(Member(f"s{k}"))
    with pytest.raises(InputError, match="is full"):
        elsewhere(made).admit(Member("another"))
    made.admit(Member("s0"))
    made.admit(Member())
    assert len(made.students) == room.MAX_STUDENTS


def test_only_a_room_without_drawings_or_use_makes_way(monkeypatch):
    monkeypatch.setattr(rooms, "MAX_ROOMS", 2)
    first, second = filled(), opened()
    with pytest.raises(InputError, match="has 2 rooms"):
        opened()
    monkeypatch.setattr(rooms, "_EMPTY_SECONDS", 0)
    opened()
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


def whole(made):
    found = made.wall
    parts = found.sent, found.removed, found.restored, found.classes, made.asked, made.closed
    return *parts, made.scene, made.scene.number, made.trained, made.progress, made.model


def test_a_room_outlasts_the_server():
    with_model(made := filled()).hand_out()
    with_model(made, newer := (FIXTURES / "classifier-format-1.safetensors").read_bytes())
    with made.editing():
        made.wall.remove(made.wall.sent[3])
    assert (again := elsewhere(made)) is not made and whole(again) == whole(made)
    assert (models.file_of(again.model), models.file_of(again.trained.key)) == (MODEL, newer)
    assert models.get(again.scene.link["trained"]).model.dimension == 2


def test_two_processes_add_to_one_wall_and_keep_one_students_limit(monkeypatch):
    monkeypatch.setattr(wall, "MAX_EACH", 2)
    (one := opened()).ask(["7"])
    other = elsewhere(one)
    for seed, made in enumerate([one, other]):
        made.receive("a", "7", drawn(seed=seed))
    with pytest.raises(InputError, match="all that one may"):
        one.receive("a", "7", drawn(seed=2))
    assert one.wall.sent == other.wall.sent and len(one.wall.sent) == 2


def test_a_drawing_that_cannot_be_stored_is_refused_and_not_on_the_wall():
    (made := opened()).ask(["7"])
    store.query("create trigger no before update on rooms begin select raise(fail, 'full'); end")
    with pytest.raises(InputError, match=r"cannot use its file.*full"):
        made.receive("a", "7", drawn())
    assert made.wall.sent == elsewhere(made).wall.sent == []


def test_the_store_is_private_and_holds_no_key():
    made, key = rooms.new(Scene())
    files = list(store.path().parent.iterdir())
    assert len(files) == 3 and not any(key.encode() in file.read_bytes() for file in files)
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}
    assert (rooms.find(made.code, key), rooms.find(made.code, "a guess")) == (made, None)


def test_what_is_past_its_time_leaves_no_trace(monkeypatch):
    def on_disk(content):
        return any(content in file.read_bytes() for file in store.path().parent.iterdir())

    def after(days):
        monkeypatch.setattr(time, "time", lambda: now + days * 86_400)
        store.expire()
        return [on_disk(each) for each in (b"0.123456", stroke, MODEL[:200])]

    made, now = with_model(filled()), time.time()
    stroke = made.wall.sent[0].strokes.encode()
    (tab := Tab(ClassifyLab())).drop("line.csv", b"x,y\n0.123456,0\n1,1\n2,4\n")
    made.show(Scene.of(tab.lab), uploads={"file": tab.lab.files.upload_of(tab.lab.file)})
    assert after(0.9) == [True, True, True]
    assert after(1.1) == [False, True, True]
    assert after(30.1) == [False, False, False]


def test_a_scenes_file_reaches_another_process_and_goes_with_its_scene():
    (tab := Tab(ClassifyLab())).drop("line.csv", b"x,y\n0,0\n1,1\n2,4\n")
    uploads = {"file": tab.lab.files.upload_of(tab.lab.file)}
    (made := opened()).show(Scene.of(tab.lab), uploads=uploads)
    run_apart((other := elsewhere(made)).read_files(ClassifyLab()))
    assert other.scene.files["file"].value.points.equal(tab.lab.file.value.points)
    other.show(Scene("flock"))
    assert store.query("select * from files") == []


def test_a_visitors_model_reaches_other_processes_but_not_the_store(monkeypatch, tmp_path):
    monkeypatch.setattr(exchange, "FOLDER", tmp_path / "shared")
    entry = models.StoredModel(models.dropped(MODEL, "model"))
    alone = models.put(entry)
    monkeypatch.setattr(models, "task_id", lambda: 0)
    shared = models.put(entry)
    restart()
    assert models.get(shared).key == entry.key and not store.query("select * from models")
    with pytest.raises(InputError, match="no longer has"):
        models.get(alone)


@pytest.mark.parametrize("is_in_memory", [True, False])
@pytest.mark.parametrize("is_private", [True, False])
def test_a_models_data_reaches_other_processes_by_its_own_key_and_no_disk(
    is_private, is_in_memory, monkeypatch, tmp_path
):
    monkeypatch.setattr(exchange, "FOLDER", tmp_path / "shared")
    monkeypatch.setattr(exchange, "_IS_IN_MEMORY", is_in_memory)
    monkeypatch.setattr(models, "task_id", lambda: 0)
    digits, rows = bundled_digits(), torch.randn(3, 5, 2)
    entry = models.StoredModel(sdnlab.load("vae"), digits, ["é", "b"], None, rows, is_private)
    key, secret = models.put(entry, entry.key), models.put_private(entry) if is_private else ""
    restart()
    models._private.clear()
    state = Settings({"trained": key, "training_data": models.get_private(secret)})
    assert (models.get(key).examples is None) == is_private
    assert models.get_private(key) is models.get_private(f"../public data/{key}") is None
    found = models.own(state)
    if is_private and not is_in_memory:
        assert (found.examples, len([*(tmp_path / "shared").glob("*/*")])) == (None, 1)
    else:
        assert (found.classes, found.is_private) == (["é", "b"], is_private)
        assert torch.equal(found.snapshots, rows)
        assert torch.equal(found.examples[7].points, digits[7].points)
        assert found.examples.labels.tolist() == digits.labels.tolist()


def test_a_scene_names_its_lab_as_the_address_does():
    (lab := FlockLab(birds=5)).page.route = "my_flock"
    assert (scene := Scene.of(lab)).lab == "my_flock"
    assert (scene.values_for(lab)["birds"], scene.values_for(FlockLab(birds=5))) == (5, None)


def test_a_store_of_format_1_opens():
    shutil.copy(FIXTURES / "rooms-format-1.sqlite", store.path())
    made = rooms.find("RWJY4", json.loads(BACKUP)["key"])
    assert (made.asked, len(made.wall.sent), len(made.wall.drawings)) == (("0", "7"), 8, 7)
    assert models.get(made.model).model.dimension == 2


@pytest.mark.parametrize("is_later", [True, False])
def test_a_later_or_damaged_store_is_refused_and_left_as_it_is(is_later):
    if is_later:
        sqlite3.connect(store.path()).execute("pragma user_version = 2").connection.close()
    else:
        store.path().write_bytes(b"not a database" * 20)
    before = store.path().read_bytes()
    with pytest.raises(InputError, match="later release" if is_later else "not a database"):
        opened()
    assert store.path().read_bytes() == before


def test_a_backup_of_format_1_opens():
    again = elsewhere(backup.reopened(backup.outline(BACKUP)))
    assert (again.asked, len(again.wall.sent), len(again.wall.drawings)) == (("0", "7"), 8, 7)
    assert models.get(again.scene.link["trained"], None).model.dimension == 2
    again.receive("s9", "7", drawn())
    assert backup.outline(BACKUP).drawings == 8  # from now on, the store's room counts


def test_a_backup_of_format_1_keeps_its_newest_model_beside_the_one_that_was_sent():
    newer = (FIXTURES / "classifier-format-1.safetensors").read_bytes()
    more = {"unsent": base64.b64encode(newer).decode(), "score": [0.5, 1], "restored": [0]}
    again = elsewhere(backup.reopened(backup.outline(json.dumps(json.loads(BACKUP) | more))))
    assert again.trained == (models.key_of(newer), 0.5, 1) and again.model != again.trained.key
    assert again.wall.restored == again.wall.sent[:1]


@pytest.mark.parametrize("is_stored", [False, True])
def test_the_code_without_the_key_leads_no_room(is_stored):
    if is_stored:
        backup.reopened(backup.outline(BACKUP))
    with pytest.raises(InputError, match="not this browser"):
        backup.reopened(backup.outline(json.dumps(json.loads(BACKUP) | {"key": "a guess"})))


@pytest.mark.parametrize("damage", [{"sent": [["s"]]}, {"scene": 3}, {"model": "AAAA"}])
def test_a_damaged_backup_is_refused_and_takes_no_place(damage):
    content = json.loads(BACKUP) | damage
    with pytest.raises(InputError, match="damaged"):
        backup.reopened(backup.outline(json.dumps(content)))
    assert rooms.find(content["code"]) is None


def test_training_leaves_its_model_in_the_store_and_unsent(monkeypatch):
    monkeypatch.setattr(training, "PLAN", Plan("classifier", "small", steps=2))
    with_model(made := filled()).hand_out()
    run_apart(training.train(made))
    again = elsewhere(made)
    assert (again.is_training, again.progress.share, again.trained.held_out) == (False, 1, 1)
    assert tuple(models.get(again.trained.key).model.classes) == ("0", "7")
    assert models.file_of(again.model) == MODEL


def test_redo_removes_again_what_was_put_back_also_after_a_restart():
    made = filled()
    first, second, third = made.wall.sent[:3]
    with made.editing():
        for drawing in (first, second):
            made.wall.remove(drawing)
        for _ in range(3):
            made.wall.put_back()
    again = elsewhere(made).wall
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
        lambda made: made.hand_out(),
    ],
)
def test_a_lecturers_double_tap_sends_once(send, monkeypatch):
    monkeypatch.setattr(room, "SECONDS_BETWEEN", 60)
    made = with_model(opened())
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
    lab.page.fill([], lambda _: None, menu := RoomMenu(lab, "", None))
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
    assert {code for (code,) in store.query("select code from rooms")} == codes
    restart()
    for code in codes:
        (tab := page(storage))._join(code)
        assert tab.lecturer.code == code


@in_a_loop
async def test_a_first_releases_copy_is_offered_and_stays_in_the_browser():
    storage = {"room": BACKUP}
    buttons((tab := page(storage)).bar)["Reopen RWJY4, with 7 drawings"].clicks += 1
    assert (tab.lecturer.code, storage) == ("RWJY4", {"room": BACKUP})


@in_a_loop
async def test_reopen_is_in_sight_until_the_room_is_closed_or_declined():
    storage = {}
    (first := page(storage))._open()
    reopen = f"Reopen {first.lecturer.code}, with 0 drawings"
    restart()
    buttons(page(declined := dict(storage)).bar)["Not now"].clicks += 1
    assert not page(declined).bar.visible
    buttons((tab := page(storage)).bar)[reopen].clicks += 1
    assert "Send this scene" in buttons(tab.bar)
    tab._close()
    assert not page(storage).bar.visible and reopen in buttons(page(storage).entrance())


@in_a_loop
async def test_a_students_double_tap_sends_one_drawing(monkeypatch):
    (made := opened()).ask(["7"])
    monkeypatch.setattr(room, "SECONDS_BETWEEN", 60)
    (student := page({}))._join(made.code)
    await asyncio.sleep(0)
    student._lab.drawing = drawn()
    for _ in range(2):
        buttons(student.bar)["Send"].clicks += 1
    assert (len(made.wall.drawings), student._lab.notices.texts) == (1, {})
