"""The stage's layers, the player, and the mends to Panel."""

import asyncio
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import panel as pn
import pytest
from bokeh.document import Document
from panel.io import document
from panel.io.server import WSHandler
from panel.theme.native import Native
from pyviz_comms import Comm

from benchmarks.room import until
from sdnlab import InputError
from sdnlab.lab import Frame, Lines, Player, Points, Stage
from sdnlab.lab.components import patches, widgets
from sdnlab.lab.components.charts import Chart
from sdnlab.lab.components.figures import Line, LineChart
from sdnlab.lab.server.startup import _Design
from tests.browser import run_apart


def counter(by):
    return Player(
        lambda f: Frame(f.time + 1, "Done" if f.time >= 29 else None, x=f.x + by[0]), Frame(x=0)
    )


def test_a_player_makes_frames_up_to_its_playhead_and_no_further_than_the_end():
    player = counter([1])
    player.position = 12
    assert player.frame.x == 12
    player.position = 500
    assert (player.frame.x, player.finished) == (30, True)


def test_steering_keeps_the_past_and_makes_the_future_again():
    player = counter(by := [1])
    player.position = 30
    player.position, by[0] = 10, 100
    player.steer()
    player.position = 12
    assert [frame.x for frame in player.frames[9:13]] == [9, 10, 110, 210]


def test_a_function_that_gives_no_frame_stops_the_player_and_says_so():
    player = Player(lambda frame: 3, Frame())
    player.playing = True
    assert ("must return a Frame" in player.fault, player.playing) == (True, False)


@pytest.mark.parametrize("make", [lambda: Points(np.ones((3, 5))), lambda: Lines(np.ones((3, 2)))])
def test_a_layer_of_the_wrong_shape_is_refused_where_it_is_made(make):
    with pytest.raises(InputError, match="shape"):
        make()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Points([[0, 0]], "oragne"), "no CSS colour"),
        (lambda: Player(None, np.ones((3, 2))), "takes a Frame"),
        (lambda: Stage([Points("cloud")]), "needs a player"),
        (lambda: Stage(view=(-3, 3, -3, 3)), "positive half sizes"),
    ],
)
def test_what_would_leave_a_stage_blank_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_a_stage_fits_its_first_frame_and_names_a_field_that_it_lacks():
    player = Player(None, Frame(cloud=np.array([[19, 20], [21, 24]])))
    stage = Stage([Points("cloud"), Points("clod")], player, height=150)
    assert stage._shown()["view"] == pytest.approx((20, 22, 1.12, 2.24))
    assert "no field 'clod', only time, end, cloud" in stage._shown()["hint"]
    assert stage.sizing_mode == "stretch_width"


@pytest.mark.parametrize(("pen", "lengths"), [(None, [1, 3, 3]), (Lines([]), [3, 3])])
def test_a_stroke_that_arrives_whole_is_reported_once_before_its_lift(pen, lengths):
    drags = []
    stage = Stage(pen=pen, on_drag=drags.append)
    kinds = "down", "move", "move", "up"
    stage._act_on([[kind, k, 0, 17, 0.01] for k, kind in enumerate(kinds)])
    assert [len(drag.path) for drag in drags] == lengths
    assert [drag.began for drag in drags] == [True, False, False][: len(drags)]
    assert drags[-1].path.tolist() == [[0, 0], [1, 0], [2, 0]]


def test_a_chart_whose_page_has_gone_is_freed():
    place = pn.Column()
    chart = Chart(place, lambda: (LineChart("Loss", [Line("loss", [0, 1], [2, 1])]), False))
    chart.draw()
    place._cleanup(root := place.get_root(Document()))
    del pn.state._views[root.ref["id"]]
    left = weakref.ref(chart)
    del chart, place, root
    gc.collect()
    assert left() is None


def test_a_new_text_reaches_the_page_as_panels_own_pane_would_send_it():
    panes = widgets.text("old"), pn.pane.HTML("old")
    models = [pane.get_root(Document()) for pane in panes]
    for pane in panes:
        pane.object = "<b>a &amp; b</b>"
    assert models[0].text == models[1].text != "old"


def test_the_remembered_design_is_panels_own():
    for view in 2 * [pn.widgets.Button(), pn.Column()]:
        theme = Native().theme
        assert _Design._get_modifiers(view, theme) == Native._get_modifiers(view, theme)


def test_a_new_socket_sends_without_delay(monkeypatch):
    calls = []
    monkeypatch.setattr(WSHandler, "open", lambda socket: calls.append("opened"))
    patches._send_at_once()
    WSHandler.open(SimpleNamespace(set_nodelay=calls.append))
    assert calls == [True, "opened"]


def test_a_message_queued_during_a_write_is_sent(monkeypatch):
    patches.apply()
    doc, sent = Document(), []

    class Connection:
        _socket = None
        protocol = SimpleNamespace(create=lambda kind, events: events[0])

    def write(connection, msg):
        sent.append(msg)
        done = asyncio.get_running_loop().create_future()
        done.set_result(None)
        if msg == "answer":
            document.schedule_write_events(doc, [connection], ["receipt"])
        return [done]

    async def run():
        document.schedule_write_events(doc, [Connection()], ["answer"])
        await until(lambda: len(sent) == 2)

    monkeypatch.setattr(document, "dispatch_django", write)
    run_apart(run())
    assert sent == ["answer", "receipt"]


def test_a_notebook_gets_the_changes_of_run_all_in_their_order(monkeypatch):
    patches.apply()
    comm, sent = Comm(), []
    monkeypatch.setattr(pn.io.notebook, "send", lambda _, message: sent.append(message))

    async def run_all():
        for cell in ("first", "second"):
            pn.reactive.push(None, comm, msg=cell)
        comm._comm = "open"
        pn.reactive.push(None, comm, msg="third")
        await asyncio.sleep(0.15)

    run_apart(run_all())
    assert sent == ["first", "second", "third"]
