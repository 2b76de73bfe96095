"""Birds in any units, and tracks, in the Flock and Train labs, in Chromium."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import sdnlab
from sdnlab import Measure
from sdnlab.data.builtin import school
from sdnlab.dynamics import CuckerSmale, rollout
from tests.browser import (
    canvas,
    choose,
    curve,
    downloaded,
    drop,
    eventually,
    pause_past,
    picture,
    playhead,
    press,
    ready,
    repainting,
    slide,
)
from tests.tracking import body, deeplabcut, film_table, long_table, movebank, walk


def says(page, text):
    expect(page.get_by_role("status").first).to_contain_text(text, timeout=90_000)


def played(page, frames):
    """The CSV, after playing that far."""
    press(page, "Play")
    pause_past(page, frames)
    says(page, "Paused")
    return pd.read_csv(downloaded(page, "CSV"))


def played_out(page):
    """The CSV of a whole recording, which is so short that it might end before a pause."""
    expect(page.get_by_role("status").first).not_to_contain_text("ended")  # the one before
    expect(page.get_by_role("slider", name="Time")).to_have_value("0")
    press(page, "Play")
    says(page, "The recording has ended")
    return pd.read_csv(downloaded(page, "CSV"))


def test_a_law_takes_over_from_the_playhead_as_in_the_library(visit):
    page = visit("/apps?lab=flock")
    choose(page, "Tracks")
    expect(page.get_by_text("40 simulated tracks")).to_be_visible()
    page.get_by_label("Time").fill("12")
    eventually(lambda: len(curve(page, "real milling") or ()) == 13)
    choose(page, "Learnt")
    table = played(page, 30)
    assert table[table.moved_by == "recorded"].time.max() == 13
    law = sdnlab.load("motion")
    expected = rollout(law, law.start(school.simulated(), 13), 10).points.detach().numpy()
    assert table[table.time == 23][["x", "y", "vx", "vy"]].to_numpy() == pytest.approx(
        expected, abs=0.01
    )
    expect(page.get_by_text("Pale: as recorded")).to_be_visible()
    eventually(lambda: 0 < (curve(page, "simulated polarisation") or [0])[-1] <= 1)

    before = picture(drawn := page.get_by_label("Map of alignment"))
    with repainting(drawn):
        slide(page, "Alignment", 0)
    assert picture(drawn) != before
    page.reload()
    ready(page)
    expect(page.get_by_role("radio", name="Learnt")).to_be_checked()


def test_a_law_outlasts_the_recording_and_goes_on_after_a_return_to_it(visit):
    page = visit("/apps?lab=flock&mode=tracks&since=0.99&law=learnt")
    played(page, 15)
    choose(page, "Recorded")
    press(page, "Play")
    says(page, "The recording has ended")
    choose(page, "Learnt")
    says(page, "Paused")
    table = played(page, playhead(page) + 5)
    assert table.time.max() > 910 and len(table[table.time == table.time.max()]) == 40


def test_tracks_in_pixels_are_dropped_trained_on_and_played(visit):
    table = long_table(school.simulated(12, 90, seed=3), 1000, 5e6)
    table["id"] = "fish " + table["id"]
    page = visit("/apps?lab=flock")
    drop(page, "tank.csv", content := table.to_csv(index=False))
    expect(page.locator(".file-card")).to_contain_text("12 tracks over 90 frames")
    expect(page.get_by_role("button", name="Open the Train lab")).to_be_visible()
    expect(page.locator(".clock")).to_have_text("frame 1")
    both = played_out(page).merge(table, on=["frame", "id"])
    assert len(both) >= 60 and abs(both.x_x - both.x_y).max() < 1

    page = visit("/apps?lab=train")
    drop(page, "tank.csv", content)
    expect(page).to_have_url(re.compile("task=motion"))
    slide(page, "Steps", 50)
    press(page, "Start")
    expect(page.get_by_text("On the last third its error is")).to_be_visible(timeout=120_000)
    with page.context.expect_page() as opened:
        press(page, "Open in its lab")
    ready(page := opened.value)
    expect(page.get_by_text("12 tracks over 90 frames")).to_be_visible()
    both = played(page, 6).merge(table, on=["frame", "id"])
    soon = both[both.frame == 5]
    assert set(soon.moved_by) == {"learnt"}
    assert 0 < np.hypot(soon.x_x - soon.x_y, soon.y_x - soon.y_y).mean() < 15_000

    page.reload()
    ready(page)
    expect(page.get_by_text("12 tracks over 90 frames")).to_be_visible()
    friend = visit(page.url)
    expect(friend.get_by_text("Your model")).to_be_visible()
    expect(friend.get_by_text("Drop the tracks that this law was learnt from")).to_be_visible()
    expect(friend.get_by_text("12 tracks over 90 frames")).to_have_count(0)
    drop(friend, "tank.csv", content)
    assert "learnt" in set(played(friend, 3).moved_by)


def test_trackers_files_are_dropped_as_they_come(visit):
    page, film = visit("/apps?lab=flock"), walk(4, 60)
    drop(page, "cageDLC.csv", deeplabcut(body(film)).to_csv())
    expect(page.locator(".file-card")).to_contain_text("4 tracks over 60 frames")
    table = played_out(page).query("frame == 4")
    assert table.id.tolist() == ["mouse1", "mouse2", "mouse3", "mouse4"]
    assert table[["x", "y"]].to_numpy() == pytest.approx(film[4], abs=0.01)

    drop(page, "goats.csv", movebank(film).to_csv(index=False))
    expect(page.locator(".file-card")).to_contain_text("300 s apart, in m")
    places = played_out(page)[["x", "y"]].to_numpy().reshape(-1, 4, 2)[3]  # from frame 1
    assert places - places[0] == pytest.approx(film[4] - film[4, 0], abs=0.2)


def test_one_recording_is_played_at_a_time(visit):
    films = {"dawn": walk(3, 30), "dusk": walk(5, 30, seed=1)}
    table = pd.concat(film_table(film).assign(take=name) for name, film in films.items())
    page = visit("/apps?lab=flock")
    drop(page, "takes.csv", table.to_csv(index=False))
    page.get_by_label("Column of recordings").fill("take")
    press(page, "Read")
    expect(page.get_by_text("Recording dawn.")).to_be_visible()
    slide(page, "Start at", 0.6)
    expect(page.get_by_text("Recording dusk.")).to_be_visible()
    rows = played_out(page).query("frame == 8")
    assert rows[["x", "y"]].to_numpy() == pytest.approx(films["dusk"][8], abs=0.01)


@pytest.mark.parametrize("axes", ["xy", "xyz"])
def test_birds_in_pixels_fly_at_a_length_that_suits_them(visit, axes):
    page, d = visit("/apps?lab=flock&speed=4"), len(axes)
    rows = np.random.default_rng(0).normal(size=(30, 2 * d)) * np.repeat([300, 8], d) + 900
    names = [*axes, *(f"v{axis}" for axis in axes)]
    drop(page, "birds.csv", pd.DataFrame(rows, columns=names).to_csv(index=False))
    said = page.get_by_text("dynamics are applied at")
    expect(said).to_be_visible()
    length, time = map(float, re.findall(r"(?:length|time) ([\d.]*\d)", said.inner_text()))
    table = played(page, 12)
    step = CuckerSmale(coupling=0.2 / time, reach=0.7 * length, dt=1.3 * time)
    flown = table[np.isclose(table.time, 13 * time)][names].to_numpy()
    assert flown == pytest.approx(rollout(step, Measure(rows), 10).points.numpy(), rel=1e-4)
    assert [page.get_by_label(name, exact=True).input_value() for name in names] == names
    if d == 3:
        box = canvas(page).bounding_box()
        with repainting(canvas(page)):
            canvas(page).drag_to(canvas(page), target_position={"x": box["width"] / 3, "y": 40})
    else:
        expect(page.get_by_text("where the network says")).to_be_visible()
        page.get_by_label("Units").select_option(label="As in the file")
    expect(page.locator(".guess")).to_contain_text("No prediction")
    expect(page.get_by_text("where the network says")).to_have_count(0)
