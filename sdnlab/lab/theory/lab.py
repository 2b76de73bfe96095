"""The Theory lab: a cloud to draw, tap and drag, and what each of five experiments makes of it."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import panel as pn
import param
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray
from panel.viewable import Viewable

from sdnlab.lab.base import Lab
from sdnlab.lab.components.figures import Line, LineChart
from sdnlab.lab.components.gestures import Drag
from sdnlab.lab.components.layers import Layer, Lines
from sdnlab.lab.components.readings import status
from sdnlab.lab.components.references import derived, negated
from sdnlab.lab.components.style import colour
from sdnlab.lab.components.widgets import bench, button, card, column, header, heading, row, text
from sdnlab.lab.inputs import strokes
from sdnlab.lab.theory.claims import claim
from sdnlab.lab.theory.experiments import Result, experiment
from sdnlab.lab.theory.settings import BLURS, MAX_HANDLES, NODES, TheorySettings
from sdnlab.lab.theory.sweeps import sweep
from sdnlab.theory import blocks, robustness

# Each topic's name, the title of its output, and what the pointer does.
_TOPICS = {
    "inside": ("Inside a block", "Out", "Tap a point. Drag to draw your own"),
    "measures": (
        "Measures, not arrays",
        "The array, coloured by row",
        "Drag the orange outlier, or draw your own",
    ),
    "distance": ("Distance", "The plan, as a matrix", "Drag a point. Tap to add or remove one"),
    "robustness": ("Robustness", "One of the worst perturbations", "Drag to draw your own"),
    "universality": ("Universality", "Its mass at each node", "Drag to draw your own"),
}
_NETWORKS = {
    "block": "One block",
    "blocks": "Two blocks",
    "integrated": "Block, integration",
    "tensorized": "Block, tensorization, integration",
}
_KINDS = dict(zip(robustness.KINDS, ("accent", "green", "pink", "warm"), strict=True))
_RESULTS = "_experiment.value", "_sweep.value"


def _dots(*places: tuple[float, float]) -> str:
    return strokes.encode([np.array([place]) for place in places])


def _place(default: float) -> Any:
    return param.Number(default, bounds=(-1, 1))


class TheoryLab(Lab):
    """The lab that tests the paper's theorems. Its parameters have the names of its link."""

    title = "Theory"
    summary = (
        "Look inside a block, drag a transport plan, and put the paper’s theorems to the test."
    )
    settings_type = TheorySettings
    unlinked = (*Lab.unlinked, "adding")
    view_only = (*Lab.view_only, "adding")

    topic: param.Selector[str] = param.Selector(objects=list(_TOPICS), label="Experiment")
    drawing = strokes.Strokes(None, allow_None=True, doc="Shown in place of the example")

    block: param.Selector[str] = param.Selector(objects=[*blocks.KINDS, "trained"], label="Block")
    radius = param.Number(0.2, bounds=(0.05, 0.6), step=0.01, label="Radius")
    layer = param.Integer(
        1, bounds=(1, 4), step=1, label="Block no.", doc="Of the digit classifier"
    )
    at_x, at_y = _place(0.15), _place(0.2)

    shuffle = param.Boolean(False, label="Shuffle the rows")
    copies = param.Integer(
        1, bounds=(1, 5), step=1, label="Copies", doc="Of each point, sharing its mass"
    )
    resample = param.Integer(0, bounds=(0, 300), step=10, label="Resample", doc="Draws; 0 for none")
    mass = param.Number(1e-4, bounds=(1e-6, 0.1), label="Outlier", doc="Its share of the mass")
    outlier_x, outlier_y = _place(-0.7), _place(0.1)

    first = strokes.Strokes(
        _dots((-0.4, -0.1), (-0.2, 0.02), (0, -0.04), (-0.3, 0.33), (-0.25, -0.35))
    )
    second = strokes.Strokes(
        _dots((-0.16, -0.06), (0.04, 0.04), (0.4, -0.02), (0.2, 0.36), (0.3, -0.3))
    )
    adding: param.Selector[str] = param.Selector(objects=["first", "second"], label="New points")
    cost: param.Selector[str] = param.Selector(objects=["w2", "w1", "sinkhorn"], label="Plan")
    blur = param.Number(0.1, bounds=BLURS, label="Blur")

    network: param.Selector[str] = param.Selector(
        objects=list(robustness.NETWORKS), label="Network"
    )

    nodes = param.Integer(6, bounds=NODES, step=1, label="Grid", doc="Nodes along each side")
    rebuilt = param.Integer(0, bounds=(0, 600), step=20, label="From noise", doc="Points to draw")

    _dragging: Any = param.Boolean(False, doc="The slow sweep waits for the end of a drag")

    def setup(self) -> None:
        self._held: int | None = None  # the place that a drag has taken hold of
        self._marked = 0  # the one that the arrow keys move
        on = [name for name in self.fields() if name not in self.view_only]
        self._experiment = self.compute(experiment, on, quick=True)
        on = ["topic", "drawing", "first", "second", "network", "seed"]
        self._sweep = self.compute(sweep, on, when=negated(self.param["_dragging"]))

    @property
    def _result(self) -> Result:
        found = self._experiment.value
        return found if found and found.topic == self.topic else Result()

    @property
    def _swept(self) -> Result | None:
        found = self._sweep.value
        return found if found and found.topic == self.topic and self._result.inputs else None

    @property
    def _shown_result(self) -> Result:
        return (self.topic == "robustness" and self._swept) or self._result

    # The pointer and the arrow keys

    @property
    def _reach(self) -> float:
        return 0.85 if self.topic == "measures" else 0.53  # an outlier needs room

    def _within(self, place: ArrayLike) -> list[float]:
        return np.clip(place, -self._reach, self._reach).round(3).tolist()

    def _places(self) -> NDArray:
        """Return the places of all that can be dragged."""
        if self.topic == "distance":
            return np.vstack([self.settings.handles(name) for name in ("first", "second")])
        return np.reshape(
            [self.outlier_x, self.outlier_y] if self.topic == "measures" else [], (-1, 2)
        )

    def _move(self, k: int, place: ArrayLike | None, gesture: Hashable) -> None:
        """Move a point. With no place, the point goes."""
        if self.topic == "measures" and place is not None:
            x, y = self._within(place)
            self.edit(gesture, outlier_x=x, outlier_y=y)
            return
        handles = self.settings.handles
        name, k = ("first", k) if k < (n := len(handles("first"))) else ("second", k - n)
        places = handles(name).tolist()
        places[k : k + 1] = [] if place is None else [self._within(place)]
        self.edit(gesture, **{name: [[each] for each in places]})

    def _tap(self, place: ArrayLike, gesture: Hashable) -> None:
        (x, y), places = self._within(place), self.settings.handles(self.adding)
        if self.topic == "inside":
            self.edit(gesture, at_x=x, at_y=y)
        elif self.topic == "distance" and len(places) < MAX_HANDLES:
            self.edit(gesture, **{self.adding: [[each] for each in [*places, (x, y)]]})

    def _drag(self, drag: Drag) -> None:
        is_distance = self.topic == "distance"
        if drag.began:
            self._held = drag.grabbed(self._places())
            self._marked = self._held or 0
        self._dragging = drag.moved and not drag.ended
        if drag.moved and self._held is not None:
            self._move(self._held, drag.place, drag.gesture)
        elif drag.moved and not is_distance:
            self.draw(drag)
        elif drag.ended and not drag.moved and self._held is None:
            self._tap(drag.path[0], drag.gesture)
        elif drag.ended and not drag.moved and is_distance and self._held is not None:
            self._move(self._held, None, drag.gesture)

    def _key(self, right: float, up: float) -> None:
        places, step = self._places(), 0.03 * np.array([right, up])
        self._marked = (self._marked + (not step.any())) % (len(places) or 1)
        if len(places):
            self._move(self._marked, places[self._marked] + step, ("keys", self._marked))
        elif self.topic == "inside":
            self._tap(np.add(step, (self.at_x, self.at_y)), "keys")

    # The page

    def light_layout(self) -> list[Viewable]:
        return [*self._output(), self._input_stage(), text(self._figures)]

    def light_controls(self) -> list[Viewable]:
        return [self._tools(), self._knobs()]

    def layout(self) -> list[Viewable]:
        top = header(text(heading("In"), "wide-only"), self._tools())
        first = card("first", top, self._input_stage(), self._knobs())
        title = text(derived(heading, self._output_name), "title wide-only")
        topic = self.ui.choice(
            "topic", {name: words[0] for name, words in _TOPICS.items()}, "on-page topics"
        )
        cards = first, card("loose", title, *self._output()), self._readings()
        return [self.page.lede("", topic), bench("theory", *cards)]

    @param.depends("topic")
    def _output_name(self) -> str:
        return _TOPICS[self.topic][1]

    @param.depends("_experiment.value")
    def _view(self) -> tuple[float, ...]:
        return 0, 0, 1.06 * self._reach, 1.06 * self._reach

    @param.depends(*_RESULTS)
    def _figures(self) -> str:
        return self._shown_result.readings

    def _input_stage(self) -> Viewable:
        def inputs() -> list[Layer]:
            is_drawn = self._dragging and self._held is None and self.topic != "distance"
            ink = Lines(strokes.decode(self.drawing) if is_drawn else [], "accent", width=3)
            return [*self._result.inputs, ink]

        return self.stage(
            layers=self.depends(inputs, "_experiment.value", "_dragging"),
            view=self._view,
            hint=pn.bind(lambda topic: _TOPICS[topic][2], self.param.topic),
            grips=self.depends(lambda: self._places().tolist(), "_experiment.value"),
            on_drag=self._drag,
            on_key=self._key,
        )

    def _tools(self) -> Viewable:
        def names() -> tuple[str, ...]:
            return ("first", "second") if self.topic == "distance" else ("drawing",)

        tools = row(
            "row",
            button("Example", lambda: self.edit(**self.defaults(*names())), "reset"),
            *self.undo_buttons("bare"),
            button("Clear", lambda: self.edit(**dict.fromkeys(names(), "")), "clear"),
        )
        return self.ui.control("draw", "Undo, Clear and Example", tools)

    def _output(self) -> list[Viewable]:
        outputs = self.depends(lambda: list(self._shown_result.outputs), *_RESULTS)
        finding = self.depends(lambda: status(self._shown_result.finding), *_RESULTS)
        stage = self.stage("pinned half", label=self._output_name, view=self._view, layers=outputs)
        return [stage, text(finding, "live heading knobs pinned half")]

    def _knobs(self) -> Viewable:
        ui = self.ui
        plans = ui.choice("cost", {"w2": "W₂", "w1": "W₁", "sinkhorn": "Sinkhorn"})
        adding = ui.choice("adding", {"first": "Blue", "second": "Orange"}, "right", lead="Add")
        knobs: dict[str, list[Viewable]] = {
            "inside": [
                ui.menu("block", {"all-pairs": "All pairs", "trained": "The trained classifier’s"}),
                ui.slider("radius", when=self.equals("block", "local")),
                ui.slider("layer", when=self.equals("block", "trained")),
            ],
            "measures": [ui.slider(name) for name in ("mass", "copies", "resample")],
            "distance": [row("row", plans, adding), ui.slider("blur")],
            "robustness": [ui.menu("network", _NETWORKS)],
            "universality": [ui.slider("nodes"), ui.slider("rebuilt")],
        }
        again = button(
            "Roll again", lambda: self.edit(seed=(self.seed + 1) % 10**6), "dice", "right"
        )
        chance = row(
            "row",
            ui.switch("shuffle", self.equals("topic", "measures")),
            ui.control("seed", "Roll again", again),
        )
        return column(
            "fields knobs",
            *(
                ui.later(self.equals("topic", topic), column("flat", *own))
                for topic, own in knobs.items()
            ),
            ui.later(self.equals("topic", "measures", "robustness", "universality"), chance),
        )

    def _readings(self) -> Viewable:
        def chart(topic: str, title: str, *styles: Line, log: str) -> Viewable:
            def lines() -> LineChart:
                marks = {**self._result.marks, **(self._swept or Result()).marks}
                xys = (marks.get(style.name, ((), ())) for style in styles)
                made = [replace(style, x=x, y=y) for style, (x, y) in zip(styles, xys, strict=True)]
                return LineChart(title, made, log_x="x" in log, log_y="y" in log)

            shown = self.equals("topic", topic)
            return self.page.chart((title, ""), self.depends(lines, *_RESULTS), shown, "aside")

        ui, bound = self.ui, Line("bound", colour="muted")
        exact = Line("exact", colour="muted", mark="dashed")
        marked = Line("curve"), Line("now", colour="warm", mark="dots")
        kinds = [Line(kind, colour=name, mark="dots") for kind, name in _KINDS.items()]
        chip = Markup('<span class="chip" style="border-radius:50%;background:{}"></span>{} ')
        key = Markup().join(chip.format(colour(name), kind) for kind, name in _KINDS.items())
        return card(
            "readings",
            text(self.depends(lambda: claim(self.settings), "topic", "block")),
            text(self._figures),
            chart("distance", "√ Sinkhorn by blur (dashed: W₂)", exact, *marked, log="x"),
            chart("robustness", "Output’s move, by the input’s", bound, *kinds, log="xy"),
            chart("universality", "W₁ by grid size (grey: Lemma 1)", bound, *marked, log="y"),
            ui.when(self.equals("topic", "robustness"), text(key, "note")),
        )
