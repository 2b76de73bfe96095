"""The Theory lab: a cloud to draw, tap and drag, and what each of five experiments makes of it."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from sdnlab.lab.common import strokes
from sdnlab.lab.parts.charts import Curves, Series
from sdnlab.lab.parts.layers import Layer, Lines
from sdnlab.lab.parts.readings import status
from sdnlab.lab.parts.style import colour
from sdnlab.lab.parts.widgets import bench, button, card, column, header, heading, row, text
from sdnlab.lab.theory.actions import TheoryActions
from sdnlab.lab.theory.claims import claim
from sdnlab.lab.theory.experiments import Result
from sdnlab.theory import robustness

# Its name, the title of its output, and what the pointer does.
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


class TheoryLab(TheoryActions):
    title = "Theory"
    summary = (
        "Look inside a block, drag a transport plan, and put the paper’s theorems to the test."
    )

    def _on(self, *topics: str) -> Callable[[], bool]:
        return lambda: self.topic in topics

    def _layout(self) -> list[Any]:
        ui = self._ui

        def view() -> tuple[float, ...]:
            return 0, 0, 1.06 * self._reach, 1.06 * self._reach

        def inputs() -> list[Layer]:
            drawn = self._dragging and self._held is None and self.topic != "distance"
            return [
                *self._result.inputs,
                Lines(strokes.decode(self.drawing) * drawn, "accent", width=3),
            ]

        def names() -> tuple[str, ...]:
            return ("first", "second") if self.topic == "distance" else ("drawing",)

        stage = self._stage(
            layers=inputs,
            view=view,
            hint=lambda: _TOPICS[self.topic][2],
            grips=lambda: self._places().tolist(),
            on_drag=self._drag,
            on_key=self._key,
        )
        tools = row(
            "row",
            button("Example", lambda: self.edit(**self.defaults(*names())), "reset"),
            *self._undo_and_clear(lambda: self.edit(**dict.fromkeys(names(), ""))),
        )
        left = card(
            "first",
            header(
                text(heading("In"), "wide-only"),
                ui.control("draw", "Undo, Clear and Example", tools),
            ),
            stage,
            self._knobs(),
        )
        middle = card(
            "loose",
            ui.text(lambda: heading(_TOPICS[self.topic][1]), "title wide-only"),
            self._stage(
                "pinned half",
                label=lambda: _TOPICS[self.topic][1],
                view=view,
                layers=lambda: list(self._shown_result.outputs),
            ),
            ui.text(lambda: status(self._shown_result.finding), "live heading knobs pinned half"),
        )
        labels = {name: words[0] for name, words in _TOPICS.items()}
        topic = ui.choice("topic", labels, "on-page topics")
        return [self._lede("", topic), bench("theory", left, middle, self._readings())]

    def _knobs(self) -> Any:
        ui = self._ui
        plans = ui.choice("cost", {"w2": "W₂", "w1": "W₁", "sinkhorn": "Sinkhorn"})
        adding = ui.choice("adding", {"first": "Blue", "second": "Orange"}, "right", lead="Add")
        knobs = {
            "inside": [
                ui.menu("block", {"all-pairs": "All pairs", "trained": "The trained classifier’s"}),
                ui.slider("radius", when=lambda: self.block == "local"),
                ui.slider("layer", when=lambda: self.block == "trained"),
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
            ui.switch("shuffle", self._on("measures")),
            ui.control("seed", "Roll again", again),
        )
        return column(
            "fields knobs",
            *(ui.later(self._on(topic), column("flat", *own)) for topic, own in knobs.items()),
            ui.later(self._on("measures", "robustness", "universality"), chance),
        )

    def _readings(self) -> Any:
        def chart(topic: str, name: str, *series: Series, **logs: bool) -> Any:
            def curves() -> Curves:
                return Curves({**self._result.marks, **(self._swept or Result()).marks})

            return self._chart(
                lambda: (name, ""), curves, *series, when=self._on(topic), classes="aside", **logs
            )

        ui, bound = self._ui, Series("bound", "muted")
        marked = Series("curve"), Series("now", "warm", "dots")
        kinds = [Series(kind, name, "dots") for kind, name in _KINDS.items()]
        chip = Markup('<span class="chip" style="border-radius:50%;background:{}"></span>{} ')
        key = Markup().join(chip.format(colour(name), kind) for kind, name in _KINDS.items())
        return card(
            "readings",
            ui.text(lambda: claim(self)),
            ui.text(lambda: self._shown_result.readings),
            chart(
                "distance",
                "√ Sinkhorn by blur (dashed: W₂)",
                Series("exact", "muted", "dashed"),
                *marked,
                log_x=True,
            ),
            chart(
                "robustness", "Output’s move, by the input’s", bound, *kinds, log_x=True, log_y=True
            ),
            chart("universality", "W₁ by grid size (grey: Lemma 1)", bound, *marked, log_y=True),
            ui.when(self._on("robustness"), text(key, "note")),
        )
