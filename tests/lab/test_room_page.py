"""A lecturer and her students in a room, over plain HTTP, as on a classroom's network."""

import base64
import io
import re
import sys
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from sdnlab.lab.inputs.strokes import decode
from tests.browser import (
    CLASSROOM,
    canvas,
    choose,
    downloaded,
    draw,
    drop,
    eventually,
    linked,
    picture,
    press,
    ready,
    serving,
    slide,
    slider,
)
from tests.drawings import DRAWINGS
from tests.lab.test_reconnecting import LINE

SERVE = [sys.executable, "-m", "sdnlab", "serve", "--allow-origin", CLASSROOM]
PHONE = {"viewport": {"width": 360, "height": 640}}
THINGS = {
    "tick": [np.array([[0.25, 0.5], [0.45, 0.25], [0.8, 0.8]])],
    "<i>ring": [DRAWINGS["0"][0][::2]],
}


def hues(canvas):
    """The twelfths of the colour wheel in which it has strong colour."""
    image = Image.open(io.BytesIO(base64.b64decode(picture(canvas).partition(",")[2])))
    hue, saturation, _ = np.array(image.convert("RGB").convert("HSV")).T.astype(int)
    return np.flatnonzero(np.bincount(hue[saturation > 150] * 12 // 256) > 20)


def bar(page):
    return page.get_by_role("region", name="Room")


def opened(page):
    press(page, "Open a room")
    expect(code := page.get_by_label("Room code")).to_be_visible()
    return code.text_content()


def draw_a_four(student):
    """Draw a 4 and wait until the link holds both strokes, since the first alone reads as a 4."""
    draw(canvas(student), DRAWINGS["4"])
    eventually(lambda: len(decode(linked(student, "drawing"))) == len(DRAWINGS["4"]))
    expect(student.get_by_role("status")).to_have_text(re.compile("^4"))


def send_what_is_asked(student, rng, count):
    asked = bar(student).locator("b").inner_text()
    draw(canvas(student), [path + rng.normal(0, 0.01, path.shape) for path in THINGS[asked]])

    def sent():
        bar(student).get_by_role("button", name="Send").click()
        expect(bar(student)).to_contain_text(f"{count} sent", timeout=5000)

    try:
        sent()
    except AssertionError:  # too soon after the last
        sent()


def test_a_class_trains_a_model_and_has_it_all_back_after_a_restart(visit, tmp_path):
    rng = np.random.default_rng(0)
    with serving([*SERVE, "--num-procs=2"], SDNLAB_STATE=str(tmp_path)) as address:
        home = address.replace("localhost", CLASSROOM) + "/apps"
        lecturer = visit(f"{home}?lesson=together")
        assert lecturer.evaluate("[isSecureContext, !!navigator.clipboard]") == [False, False]
        expect(lecturer.get_by_role("complementary")).to_contain_text("Open a room")
        code = opened(lecturer)
        typist = visit(home, connect=False, **PHONE)
        typist.get_by_label(re.compile("code", re.I)).fill(f" {code.lower()}")
        press(typist, "Join")
        students = [ready(typist), *(visit(f"{home}?room={code}", **PHONE) for _ in range(2))]
        expect(lecturer.get_by_text("3 students in the room")).to_be_visible()

        lecturer.get_by_label("What should they draw?").fill("Draw a tick, a <i>ring")
        press(lecturer, "Ask")
        for count in (1, 2):
            for student in students:
                expect(bar(student)).to_contain_text("Draw:")
                send_what_is_asked(student, rng, count)
        draw(canvas(typist), DRAWINGS["1"])  # and never sent
        on_the_wall = lecturer.get_by_role("checkbox", name=re.compile("^Remove"))
        expect(on_the_wall).to_have_count(6)
        lecturer.get_by_role("checkbox", name="Remove <i>ring 1").click()
        expect(on_the_wall).to_have_count(5)
        ready(lecturer.reload() and lecturer)
        expect(on_the_wall).to_have_count(5)
        press(lecturer, "Put back")
        expect(on_the_wall).to_have_count(6)
        press(lecturer, "Redo")
        expect(on_the_wall).to_have_count(5)
        press(lecturer, "Put back")
        expect(on_the_wall).to_have_count(6)

        table = pd.read_csv(downloaded(lecturer, re.compile("^Download$")))
        assert table.groupby(["label", "student"])["sample"].nunique().tolist() == [1] * 6
        assert set(table.label) == set(THINGS)

        press(lecturer, "Train on the wall")
        score = lecturer.get_by_role("status").filter(has_text="never saw")
        expect(score).to_contain_text("100% right, on the drawings of 1 student", timeout=120_000)
        expect(lecturer.get_by_role("button", name="Train on the wall")).to_be_enabled(
            timeout=120_000
        )
        press(lecturer, "Send the model")
        for student, name in zip(students, [*THINGS, "tick"], strict=True):
            expect(bar(student)).to_contain_text("Fool it with")
            draw(canvas(student), THINGS[name])
            expect(student.get_by_role("status")).to_have_text(re.compile(f"^{name}"))

        choose(lecturer, "On the VAE’s plane")
        plane = lecturer.get_by_label("The drawings on the VAE’s plane")
        eventually(lambda: len(hues(plane)) >= len(THINGS))
        choose(lecturer, "Drawings")
        expect(on_the_wall).to_have_count(6)
        students.pop().close()
    with serving(SERVE, port=urlsplit(address).port, SDNLAB_STATE=str(tmp_path)):
        expect(ready(lecturer).get_by_text("2 students in the room")).to_be_visible(timeout=60_000)
        expect(on_the_wall).to_have_count(6)
        expect(score).to_contain_text("100% right, on the drawings of 1 student")
        expect(typist.get_by_role("status")).to_have_text(re.compile("^tick"))
        ready(typist.reload() and typist)
        expect(bar(typist)).to_contain_text("2 sent")

        lecturer.get_by_label("What should they draw?").fill("cat, house")
        lecturer.get_by_role("button", name="Ask", exact=True).click()
        press(typist, "My work")  # which has the old model, that knows neither
        expect(typist.get_by_role("status")).to_have_text(re.compile("^tick"))
        expect(bar(typist)).to_contain_text("Draw:")
        press(typist, "Return")
        expect(typist.get_by_role("status")).to_have_text("Nothing to read yet")


def test_a_student_gets_scenes_explores_and_returns_but_cannot_steer(visit):
    lecturer = visit("/apps?lab=classify&example=1&rotate=30")
    lecturer.get_by_role("button", name="Room", exact=True).click()
    code = opened(lecturer)
    lecturer.get_by_role("button", name="Close", exact=True).click()
    student = visit(f"/apps?room={code}")
    draw_a_four(student)

    press(lecturer, "Send this scene")
    expect(slider(student, "Rotate")).to_have_attribute("aria-valuenow", "30.0")
    press(student, "My work")
    expect(student.get_by_role("status")).to_have_text(re.compile("^4"))
    slide(student, "Rotate", -5)
    press(student, "Return")
    expect(slider(student, "Rotate")).to_have_attribute("aria-valuenow", "30.0")
    slide(student, "Rotate", 10)
    expect(student).to_have_url(re.compile("rotate=10"))
    loaded = student.evaluate("performance.timeOrigin")

    lecturer.get_by_role("link", name="Flock").click()
    press(ready(lecturer), "Make a lesson")
    lecturer.get_by_label("The question").fill("Will they flock?")
    press(lecturer, "Send it to the room")
    expect(student.get_by_role("complementary")).to_contain_text("Will they flock?")
    expect(student).to_have_title(re.compile("Flock"))
    expect(slider(student, "Coupling")).to_be_visible()
    assert student.evaluate("performance.timeOrigin") == loaded  # it is the same page
    expect(student.get_by_role("button", name="CSV")).to_have_count(0)
    press(student, "My work")
    expect(slider(student, "Rotate")).to_have_attribute("aria-valuenow", "10.0")
    press(student, "Return")
    slide(student, "Coupling", 0.3)
    press(student, "Full lab")
    expect(student.get_by_role("button", name="CSV")).to_be_visible()
    expect(slider(student, "Coupling")).to_have_attribute("aria-valuenow", "0.3")

    ready(ready(student).goto(student.url.partition("?")[0] + "?lab=wall") and student)
    expect(student.get_by_text("The wall is on the lecturer’s page.")).to_be_visible()
    expect(student.get_by_role("button", name=re.compile("Ask|Train|Send this"))).to_have_count(0)

    lecturer.get_by_role("button", name="Room", exact=True).click()
    press(lecturer, "Close the room")
    expect(bar(student)).to_contain_text(f"The lecturer has closed room {code}")


def test_a_student_keeps_a_scenes_file_over_a_reload_and_her_work_over_two_scenes(visit):
    lecturer = visit("/apps?lab=classify&example=1")
    (other_tab := lecturer.context.new_page()).goto(lecturer.url)
    ready(other_tab).get_by_role("button", name="Room", exact=True).click()
    code = opened(other_tab)
    press(lecturer, f"Reopen {code}")
    student = visit(f"/apps?room={code}")
    draw_a_four(student)
    press(lecturer, "Send this scene")
    expect(student.get_by_role("status")).to_have_text(re.compile("^2"))
    drop(lecturer, "line.csv", LINE)
    expect(lecturer.get_by_text("40 weighted points")).to_be_visible()
    lecturer.wait_for_timeout(500)  # the least time between two scenes
    press(lecturer, "Send this scene")
    expect(student.get_by_text("40 weighted points")).to_be_visible()
    ready(student.reload() and student)
    expect(student.get_by_text("40 weighted points")).to_be_visible()
    press(student, "My work")
    expect(student.get_by_role("status")).to_have_text(re.compile("^4"))


def test_a_file_from_another_lab_arrives_and_my_work_leads_back_through_both_labs(visit):
    lecturer = visit("/apps?lab=flock&birds=20")
    lecturer.get_by_role("button", name="Room", exact=True).click()
    student = visit(f"/apps?room={opened(lecturer)}")
    lecturer.get_by_role("button", name="Close", exact=True).click()
    press(lecturer, "Send this scene")
    expect(student).to_have_url(re.compile("birds=20"))
    slide(student, "Coupling", 0.3)
    expect(student.get_by_role("button", name="Return")).to_be_visible()

    lecturer.get_by_role("link", name="Classify").click()
    drop(ready(lecturer), "line.csv", LINE)
    expect(lecturer.get_by_text("40 weighted points")).to_be_visible()
    lecturer.wait_for_timeout(500)  # the least time between two scenes
    press(lecturer, "Send this scene")
    expect(student.get_by_text("40 weighted points")).to_be_visible()
    slide(student, "Rotate", 10)
    press(student, "Return")
    expect(slider(student, "Rotate")).to_have_attribute("aria-valuenow", "0.0")
    press(student, "My work")
    expect(slider(student, "Rotate")).to_have_attribute("aria-valuenow", "10.0")
    press(student, "My work")
    expect(slider(student, "Coupling")).to_have_attribute("aria-valuenow", "0.3")


@pytest.mark.parametrize("labs", [("classify", "flock"), ("flock", "classify", "flock", "flow")])
def test_my_work_is_one_press_away_whatever_scenes_follow(visit, labs):
    lecturer = visit("/apps?lab=classify&example=1")
    lecturer.get_by_role("button", name="Room", exact=True).click()
    student = visit(f"/apps?room={opened(lecturer)}")
    draw_a_four(student)
    for lab in labs:
        ready(lecturer.goto(lecturer.url.partition("?")[0] + f"?lab={lab}&seed=3") and lecturer)
        lecturer.wait_for_timeout(500)  # the least time between two scenes
        press(lecturer, "Send this scene")
        expect(student).to_have_url(re.compile(f"lab={lab}.*seed=3"))
        expect(student.get_by_role("button", name="My work")).to_be_visible()
    press(student, "My work")
    expect(student.get_by_role("status")).to_have_text(re.compile("^4"))
