"""The Classify lab, in Chromium."""

import io
import re

import numpy as np
import pytest
import trimesh
from playwright.sync_api import expect

import sdnlab
from sdnlab.data.builtin.mnist import bundled_digits
from sdnlab.data.builtin.shapes import build_shape
from sdnlab.io.writing import encode
from tests.browser import (
    canvas,
    choose,
    draw,
    drop,
    eventually,
    on_canvas,
    picture,
    press,
    repainting,
    slide,
    slider,
)
from tests.drawings import DRAWINGS, as_csv


def reads(page, label):
    expect(page.get_by_role("status")).to_have_text(re.compile(f"^{label} "))


def cloud(page):
    return page.get_by_role("img", name="The cloud that the network gets")


def test_it_opens_on_an_example_with_the_librarys_answer(visit):
    page = visit("/apps?lab=classify&example=8")
    expected = sdnlab.load("digits").predict(bundled_digits()[8])
    share = (
        "bar => bar.getBoundingClientRect().width / bar.parentNode.getBoundingClientRect().width"
    )
    bars = page.locator(".bars .track div").evaluate_all(f"bars => bars.map({share})")
    assert bars == pytest.approx(expected.tolist(), abs=1e-3)
    choose(page, "Example 2")
    reads(page, "2")


def test_the_answer_moves_during_the_stroke(visit):
    page = visit()
    draw(canvas(page), [[(0.3, 0.85), (0.3, 0.2)]], lift=False)
    reads(page, "1")
    for point in [(0.45, 0.12), (0.65, 0.2), (0.7, 0.5), (0.65, 0.8), (0.45, 0.9), (0.3, 0.85)]:
        page.mouse.move(*on_canvas(canvas(page), point))
    reads(page, "0")


def test_any_place_size_and_speed_then_clear_and_undo(visit):
    page = visit()
    for label, placing in (
        ("3", {"size": 0.2, "corner": (0.75, 0), "steps": 1}),
        ("4", {"steps": 12}),
    ):
        press(page, "Clear")
        expect(page.get_by_role("status")).to_have_text("Nothing to read yet")
        draw(canvas(page), DRAWINGS[label], **placing)
        reads(page, label)
    for _ in range(3):  # two strokes, and the clearing before them
        press(page, "Undo")
    reads(page, "3")


def test_the_eraser_works_on_drawings_and_examples(visit):
    page = visit()
    page.get_by_label("Erase").check()
    before = page.get_by_text("centred and scaled").inner_text()
    draw(canvas(page), [[(0.1, 0.75), (0.5, 0.75)]])
    expect(page.get_by_text("centred and scaled")).not_to_have_text(before)
    press(page, "Clear")
    expect(page.get_by_role("radio", name="Pen")).to_be_checked()
    draw(canvas(page), [[(0.2, 0.8), (0.62, 0.8), (0.5, 0.15)]], steps=1)
    reads(page, "7")
    page.get_by_label("Erase").check()
    draw(canvas(page), [[(0.15, 0.8), (0.58, 0.8)]], steps=1)
    reads(page, "1")


@pytest.mark.parametrize("pointer", ["touch", "pen"])
def test_a_finger_or_a_pen_draws(visit, pointer):
    page = visit(has_touch=True, viewport={"width": 820, "height": 1180})
    send = page.context.new_cdp_session(page).send
    path = [
        dict(zip("xy", on_canvas(canvas(page), point), strict=True)) for point in DRAWINGS["3"][0]
    ]
    for k, place in enumerate([*path, None]):
        phase = 0 if k == 0 else 1 if place else 2
        if pointer == "touch":
            kind = ("touchStart", "touchMove", "touchEnd")[phase]
            send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [place] if place else []}
            )
        else:
            kind = ("mousePressed", "mouseMoved", "mouseReleased")[phase]
            event = {"type": kind, "button": "left", "pointerType": "pen", **(place or path[-1])}
            send("Input.dispatchMouseEvent", event)
    reads(page, "3")


def test_a_scribble_is_called_no_digit(visit):
    page = visit()
    draw(canvas(page), [[(0.1 + 0.1 * k, 0.3 + 0.4 * (k % 2)) for k in range(9)]])
    expect(page.get_by_role("status")).to_contain_text("looks like no digit")


def test_each_slider_and_the_colouring_change_the_cloud(visit):
    page = visit()
    for name, value in {"Thin": 0.5, "Jitter": 0.2, "Outliers": 0.2}.items():
        with repainting(cloud(page)):
            slide(page, name, value)
    with repainting(cloud(page)):
        handle = slider(page, "Rotate").bounding_box()
        page.mouse.move(handle["x"] + 7, handle["y"] + 7)
        page.mouse.down()
        page.mouse.move(handle["x"] + 80, handle["y"], steps=4)
        page.mouse.up()
    page.get_by_label("Colour by effect").check()
    expect(page.get_by_text("for “")).to_be_visible()
    expect(page.get_by_role("status")).not_to_have_text(re.compile("^7 .*confident"))
    press(page, "Reset")
    reads(page, "7")


def test_the_link_holds_the_drawing_and_the_seed(visit):
    page = visit(permissions=["clipboard-read", "clipboard-write"])
    entries = page.evaluate("history.length")
    draw(canvas(page), DRAWINGS["4"])
    slide(page, "Jitter", 0.25)
    press(page, "New noise")
    press(page, "Copy link")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    link = page.evaluate("navigator.clipboard.readText()")
    assert "seed=1" in link
    assert page.evaluate("history.length") == entries
    other = visit(link)
    for stage in (canvas, cloud):
        eventually(lambda stage=stage: picture(stage(other)) == picture(stage(page)))


def test_a_bad_value_in_the_link_falls_back_alone(visit):
    page = visit("/apps?lab=classify&rotate=999&example=1&drawing=abc&thin=0.1")
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile("drawing.*rotate=“999”.*-180 to 180", re.S)
    )
    expect(slider(page, "Rotate")).to_have_attribute("aria-valuenow", "0.0")
    expect(slider(page, "Thin")).to_have_attribute("aria-valuenow", "0.1")
    reads(page, "2")


def test_bad_files_name_their_cause_and_keep_the_drawing(visit):
    page = visit()
    draw(canvas(page), DRAWINGS["3"])
    reads(page, "3")
    for content, cause in (
        ("", "empty"),
        ("x,y\n1,2\n3,<b>oops", "<b>oops"),
        ("x,y,z\n1,2,3", "dimension 3"),
    ):
        drop(page, "<img src=x>.csv", content)
        expect(page.get_by_role("alert")).to_contain_text(re.compile(f"<img src=x>.csv.*{cause}"))
        reads(page, "3")
        expect(page).to_have_url(re.compile("drawing="))


def test_a_dropped_drawing_lands_on_the_canvas(visit):
    page = visit()
    transfer = page.evaluate_handle(
        "s => { const d = new DataTransfer(); d.items.add(new File([s], '4.csv')); return d }",
        as_csv(DRAWINGS["4"]),
    )
    canvas(page).dispatch_event("drop", {"dataTransfer": transfer})
    reads(page, "4")
    expect(page).to_have_url(re.compile("drawing="))


def test_a_file_shows_what_was_understood_and_takes_other_columns(visit):
    page = visit()
    points = bundled_digits()[1].points.tolist()
    rows = "".join(f"{k % 7},{x},{y}\n" for k, (x, y) in enumerate(points))
    drop(page, "two.csv", f"depth,<i>east</i>,north\n{rows}1,nan,2\n")
    expect(page.locator(".file-card")).to_contain_text(
        re.compile(f"{len(points)} points.*dropped 1", re.S)
    )
    menus = page.locator(".file-card").get_by_role("combobox")
    menus.first.select_option("<i>east</i>")
    menus.last.select_option("north")
    press(page, "Use these columns")
    reads(page, "2")


def test_a_40_mb_cloud_then_a_broken_file(visit, tmp_path):
    page, rng = visit(), np.random.default_rng(0)
    zero = bundled_digits()[3].points.numpy()
    np.save(
        tmp_path / "large.npy",
        zero[rng.integers(len(zero), size=2_600_000)] + rng.random((2_600_000, 2)),
    )
    page.get_by_label("Open a file").set_input_files(tmp_path / "large.npy")
    expect(page.locator(".file-card")).to_contain_text(
        "2,600,000 points, thinned at random", timeout=90_000
    )
    reads(page, "0")
    drop(page, "broken.ply", "ply\nformat binary_little_endian 1.0\nelement vertex 9\n")
    expect(page.get_by_role("alert")).to_contain_text("broken.ply")
    draw(canvas(page), DRAWINGS["7"])
    reads(page, "7")


def test_a_stroke_keeps_its_shape_while_it_puts_a_files_card_away(visit):
    page = visit()
    drop(page, "line.csv", "x,y\n" + "".join(f"0,{k}\n" for k in range(40)))
    expect(page.locator(".file-card")).to_be_visible()
    start, *rest = [on_canvas(canvas(page), point) for point in DRAWINGS["7"][0]]
    page.mouse.move(*start)
    page.mouse.down()
    expect(page.locator(".file-card")).to_be_hidden()
    for point in rest:
        page.mouse.move(*point, steps=2)
    page.mouse.up()
    reads(page, "7")


def test_shapes_turn_show_five_classes_and_can_be_browsed(visit):
    page = visit()
    page.get_by_label("3-D shapes").check()
    reads(page, "chair")
    expect(page.locator(".bars li")).to_have_count(5)
    before = picture(cloud(page))
    draw(page.get_by_role("img", name="The shape"), [[(0.3, 0.5), (0.6, 0.4)]])
    eventually(lambda: picture(cloud(page)) != before)
    expect(page).to_have_url(re.compile("yaw=.*pitch="))
    page.get_by_label("Data set").select_option("table")
    reads(page, "table")
    press(page, "Next")
    reads(page, "airplane")


def test_a_3d_file_offers_the_other_model_and_takes_an_up_axis(visit):
    page = visit()
    x, y, z = build_shape("lamp").points.T
    drop(page, "lamp.ply", encode(sdnlab.Measure(1e3 * np.stack([x, z, -y], 1) + 5e6), ".ply"))
    press(page, "Open it with shapes")
    expect(page.locator(".caption").first).to_have_text("Your file")
    page.get_by_role("radio", name="y", exact=True).check()
    reads(page, "lamp")


def test_each_file_has_its_own_up_axis_and_a_format_s_is_believed(visit):
    page = visit("/apps?lab=classify&model=shapes&shape=lamp")
    x, y, z = build_shape("chair").points.T
    drop(page, "chair.glb", trimesh.PointCloud(np.stack([x, z, -y], 1)).export(file_type="glb"))
    reads(page, "chair")
    expect(page.get_by_role("radio", name="y", exact=True)).to_be_checked()
    drop(page, "table.ply", encode(build_shape("table"), ".ply"))
    reads(page, "table")
    expect(page.get_by_role("radio", name="z", exact=True)).to_be_checked()


def test_a_cell_of_the_confusion_matrix_opens_its_mistakes(visit):
    page = visit()
    press(page, "See its mistakes")
    cell = page.get_by_role("radio", name="read as").first
    true, guess, times = re.findall(r"\d+", cell.evaluate("box => box.labels[0].textContent"))
    cell.click()
    mistakes = page.get_by_role("group", name="Misread digits").get_by_role("checkbox")
    expect(mistakes).to_have_count(int(times))
    mistakes.first.click()
    expect(page.locator(".caption").first).to_contain_text(f"labelled {true}")
    reads(page, guess)


def test_an_option_that_a_message_names_can_be_set(visit):
    page, archive = visit(), io.BytesIO()
    np.savez(archive, first=bundled_digits()[1].points, second=bundled_digits()[3].points)
    drop(page, "two.npz", archive.getvalue())
    expect(page.get_by_role("alert")).to_contain_text("part option")
    page.get_by_label("Sheet or array").fill("second")
    page.keyboard.press("Enter")
    reads(page, "0")
    page.get_by_label("3-D shapes").check()
    reads(page, "chair")
    page.keyboard.press("Control+z")
    reads(page, "0")
    expect(page.locator(".notice")).to_have_count(0)


def test_undo_brings_back_an_earlier_file_and_leaves_typing_alone(visit):
    page = visit()
    for example, label in ((1, "2"), (3, "0")):
        drop(page, f"{label}.csv", encode(bundled_digits()[example], ".csv"))
        reads(page, label)
    press(page, "Make a lesson")
    page.get_by_label("The question").press_sequentially("why")
    page.keyboard.press("Control+z")
    expect(page.get_by_label("The question")).not_to_have_value("why")
    press(page, "Close")
    reads(page, "0")
    press(page, "Undo")
    reads(page, "2")
    expect(page.locator(".file-card")).to_contain_text("2.csv")


def test_a_tilted_shape_misleads_one_model_and_not_the_other_and_can_be_damaged(visit):
    page = visit("/apps?lab=classify&model=shapes")
    expect(answer := page.locator(".result .pinned")).to_contain_text("chair")
    slide(page, "Tilt", 90)
    expect(page.locator(".second")).to_contain_text("The any-pose model says chair")
    expect(page.locator(".result .title")).to_have_text("The upright answer")
    page.get_by_label("Any pose").check()
    expect(page.locator(".result .title")).to_have_text("The any-pose answer")
    misled = re.compile("The upright model (says|guesses) (?!chair)")
    expect(page.locator(".second")).to_contain_text(misled)
    expect(answer.get_by_role("status")).to_contain_text("chair")
    page.get_by_label("Damage").select_option(label="Holes")
    expect(page.get_by_text("724 weighted points")).to_be_visible()
