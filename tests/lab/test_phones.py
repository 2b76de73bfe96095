"""Every page on a small phone, worked by touch."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import canvas, choose, eventually, on_canvas, playhead, press, ready, slider
from tests.drawings import DRAWINGS

WIDTH, HEIGHT = 360, 640
THUMB = 44
SPARE = 48  # of the first screen, for a bar above the lab

# What takes the touch for each control, if that is smaller than a thumb or lies beyond the screen.
AWKWARD = """(controls, [thumb, width]) => controls.flatMap((control) => {
  const target = control.querySelector(".noUi-touch-area") ?? control.closest("label") ?? control
  const box = target.getBoundingClientRect()
  const scrolls = control.getRootNode().host?.matches(".strip")
  const beyond = box.left < -0.5 || (box.right > width + 0.5 && !scrolls)
  const small = Math.min(box.width, box.height) < thumb - 0.5
  return box.width && (small || beyond) ? [[control.ariaLabel ?? target.textContent, box]] : []
})"""
UNCOVERED = """(part) => {
  const {left, right, top, bottom} = part.getBoundingClientRect()
  return [top + 4, bottom - 4].every((y) => {
    const found = part.getRootNode().elementFromPoint((left + right) / 2, y)
    return part.contains(found) || found === part.getRootNode().host
  })
}"""


@pytest.fixture
def phone(visit):
    def phone(query):
        size = {"width": WIDTH, "height": HEIGHT}
        return visit(f"/apps?{query}", connect=bool(query), viewport=size, has_touch=True)

    return phone


def fits_a_thumb(page):
    controls = page.locator("a, button, input, select, textarea, [role=slider]")
    assert controls.count() > 6
    for width in (390, WIDTH):
        page.set_viewport_size({"width": width, "height": HEIGHT})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert controls.evaluate_all(AWKWARD, [THUMB, width]) == []


def on_first_screen(*parts):
    for part in parts:
        box = part.bounding_box()
        assert box["y"] >= 0 and box["y"] + box["height"] <= HEIGHT - SPARE


def in_view_together(stage, answer):
    """Once the page is scrolled to the first."""
    stage.evaluate("part => part.scrollIntoView({block: 'end'})")
    for part in (stage, answer):
        expect(part).to_be_in_viewport(ratio=0.99)
        assert part.evaluate(UNCOVERED)


def swipe(page, places):
    send = page.context.new_cdp_session(page).send
    for k, (x, y) in enumerate(places):
        kind = "touchMove" if k else "touchStart"
        send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    page.wait_for_timeout(150)  # at rest, or Chromium spends the next tap on ending a fling
    send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def push_right(page, control):
    """From near its left end, and well off its middle line."""
    control.evaluate("part => part.scrollIntoView({block: 'center'})")
    box = control.bounding_box()
    x, y = box["x"] + 10, box["y"] + box["height"] / 2 + 15
    swipe(page, [(x + 20 * k, y) for k in range(5)])


def stage(page, name):
    return page.get_by_role("img", name=name)


def test_the_home_page(phone):
    fits_a_thumb(phone(""))


def test_classify_answers_above_the_finger(phone):
    page = phone("lab=classify")
    fits_a_thumb(page)
    answer, place = page.locator(".verdict"), canvas(page).bounding_box()
    on_first_screen(canvas(page), answer)
    swipe(page, [on_canvas(canvas(page), point) for point in DRAWINGS["3"][0]])
    expect(page.get_by_role("status")).to_have_text(re.compile("^3"))
    assert canvas(page).bounding_box() == place
    in_view_together(slider(page, "Outliers"), answer)
    push_right(page, slider(page, "Outliers"))
    expect(page).to_have_url(re.compile("outliers="))
    choose(page, "3-D shapes")
    expect(answer).to_contain_text("chair")
    fits_a_thumb(page)


@pytest.mark.parametrize(
    ("query", "last"), [("lab=flock&birds=50", "Exponent"), ("lab=flow&preset=blurs", "Noise T")]
)
def test_a_run_is_scrubbed_and_stays_in_view_of_its_sliders_and_readings(phone, query, last):
    page = phone(query + "&points=50")
    fits_a_thumb(page)
    scrubber = slider(page, "Time")
    on_first_screen(canvas(page), scrubber, page.get_by_role("button", name="Play"))
    assert scrubber.bounding_box()["width"] > WIDTH * 0.6
    push_right(page, scrubber)
    eventually(lambda: playhead(page) > 30)
    for part in (slider(page, last), page.locator(".text:has(.bars)")):
        in_view_together(part, canvas(page))


def test_manifold_shows_the_measure_beside_the_plane_and_the_pad(phone):
    page = phone("lab=manifold")
    fits_a_thumb(page)
    for answer in (stage(page, "The decoded cloud"), page.locator(".verdict")):
        on_first_screen(stage(page, "The plane of codes"), answer)
    for answer in (stage(page, "The decoded cloud"), page.locator(".verdict")):
        in_view_together(canvas(page), answer)


def test_theory_shows_what_comes_out_above_what_goes_in(phone):
    page = phone("lab=theory")
    on_first_screen(canvas(page), stage(page, "Out"), page.get_by_role("status"))
    for topic, control in (
        ("Measures, not arrays", "Shuffle"),
        ("Distance", "Sinkhorn"),
        ("Universality", "Grid"),
    ):
        choose(page, topic)
        expect(page.get_by_label(control).first).to_be_visible()
        fits_a_thumb(page)


@pytest.mark.parametrize("data", ["toy", "drawn"])
def test_trains_parts_are_in_the_order_of_the_work(phone, data):
    page = phone(f"lab=train&data={data}")
    fits_a_thumb(page)
    task, samples, start = page.get_by_label("Task"), page.locator(".strip"), page.locator(".run")
    results = [page.locator(".chart").first, page.get_by_label("Download the model")]
    order = {
        "toy": [task, samples, slider(page, "Depth"), start, *results, canvas(page)],
        "drawn": [task, canvas(page), page.get_by_label("Add to A"), samples, start, *results],
    }[data]
    tops = [part.bounding_box()["y"] for part in order]
    assert tops == sorted(tops)
    in_view_together(canvas(page), page.get_by_role("status"))


def test_a_lesson_its_form_and_a_notice_fit(phone):
    page = phone("lab=classify&show=thin&seed=x&question=" + "Why%3F+" * 30)
    expect(page.locator(".notice")).to_be_in_viewport(ratio=0.99)
    page.get_by_role("button", name="Dismiss").tap()
    expect(page.locator(".notice")).to_have_count(0)
    in_view_together(canvas(page), page.locator(".verdict"))
    page.get_by_role("button", name="Make a lesson").tap()
    expect(page.get_by_label("The question")).to_be_visible()
    fits_a_thumb(page)


def test_a_room_fits_the_lecturers_phone_and_a_students(phone):
    lecturer = phone("lab=classify")
    press(lecturer, "Room")
    press(lecturer, "Open a room")
    code = lecturer.locator(".code").inner_text()
    fits_a_thumb(lecturer)
    lecturer.keyboard.press("Escape")
    on_first_screen(lecturer.get_by_role("region", name="Room"), lecturer.locator(".verdict"))
    in_view_together(canvas(lecturer), lecturer.locator(".verdict"))
    press(lecturer, "Wall")
    lecturer.wait_for_url(re.compile("lab=wall"))
    ready(lecturer).get_by_label("What should they draw?").fill("lighthouse at night")
    lecturer.get_by_role("button", name="Ask", exact=True).tap()

    student = phone(f"room={code}")
    send = student.get_by_role("button", name="Send", exact=True)
    expect(send).to_be_visible()
    fits_a_thumb(student)
    on_first_screen(send, student.locator(".verdict"), canvas(student))
    place = canvas(student).bounding_box()
    swipe(student, [on_canvas(canvas(student), point) for point in DRAWINGS["3"][0]])
    expect(student.get_by_role("status")).to_have_text(re.compile("^3"))
    send.tap()
    expect(student.get_by_text("1 sent")).to_be_visible()
    assert canvas(student).bounding_box() == place
    expect(lecturer.get_by_role("checkbox", name="Remove lighthouse")).to_be_visible()
    fits_a_thumb(lecturer)
