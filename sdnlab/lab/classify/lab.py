"""The Classify lab: a drawing, an example or a file goes in, and confidences come out."""

import math
import random
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import panel as pn
from markupsafe import Markup

from sdnlab.data.shapes import SHAPES
from sdnlab.lab.classify import mistakes
from sdnlab.lab.classify.answer import ERASER, Answer, answer, read
from sdnlab.lab.classify.state import CHANGES, MODELS, ClassifyState
from sdnlab.lab.common import examples, strokes
from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.common.framing import fitted
from sdnlab.lab.common.notices import Action
from sdnlab.lab.common.upload import Opened, Upload
from sdnlab.lab.parts import thumbnails
from sdnlab.lab.parts.background import in_thread, spawn
from sdnlab.lab.parts.gestures import Drag
from sdnlab.lab.parts.layers import Layer, Lines, Points, circle
from sdnlab.lab.parts.readings import count
from sdnlab.lab.parts.style import icon_url
from sdnlab.lab.parts.widgets import button, card, column, header, heading, row, styled, text
from sdnlab.measure import Measure
from sdnlab.models import Classifier

_ABOUT = Markup(
    "The network sees no image, only weighted points. Each layer averages over pairs of them: "
    '<span class="formula"><i>y<sub>i</sub></i> = ∑<sub><i>j</i></sub> <i>w<sub>j</sub></i> '
    "<i>f</i> (<i>x<sub>i</sub></i>, <i>x<sub>j</sub></i>)</span>"
)
_SOURCES = ("example", "drawing", "shape", "item", "file", "model")
_AXES = Lines([[[-99, 0], [99, 0]], [[0, -99], [0, 99]], circle([0, 0], 1)], "line", width=1.1)
_ERASER = Points([[0, 0]], "transparent", radius=ERASER, edge="warm", edge_width=1.2)


class ClassifyLab(Dashboard, ClassifyState):
    """Args:
    network: a sdnlab classifier, or any module from a `Measure` to logits, named by `classes`.
    """

    title = "Classify"
    summary = "Draw a digit or drop a 3-D shape, and watch a network read its points as you go."
    _undoable = (*_SOURCES, "erased", "up")
    _kind = Classifier

    @property
    def prediction(self) -> dict[str, float]:
        """Each class's probability, as last shown."""
        return dict(zip(self._answer.verdict.classes, self._answer.verdict.chances, strict=False))

    @property
    def _answer(self) -> Answer:
        return self._answering.value or Answer()

    def _prepare(self) -> None:
        on = [name for name in self.fields() if name not in ("tool", "yaw", "pitch", "theme")]
        self._answering = self._compute(answer, on, quick=True)
        self._before = ""

    def _implied(self, changed: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        if not changed & set(_SOURCES):
            return {}
        more = {"file": None} if "model" in changed else {"file": None, "erased": "", "tool": "pen"}
        more |= {"drawing": None} if "example" in changed else {}
        more |= {"item": None} if "shape" in changed else {}
        return more | ({"up": "z"} if changed & {"shape", "item"} else {})

    def _mended(self, changed: Any) -> dict[str, Any]:
        more = super()._mended(changed)
        state = self._frozen()
        state.param.update(more)
        if state.is_own:
            more["model"] = MODELS[dimension := state.classifier().dimension]
            more |= {"file": None} if self.file and self.file.value.dimension != dimension else {}
        local = examples.local_shapes() if self.item is not None else None
        if self.item is not None and self.item >= (len(local[0]) if local else 0):
            self._notices.say("item", "Ignored item in the link: this server has no such shape.")
            more["item"] = None
        return more

    def _adopted(self, network: object) -> object:
        return super()._adopted(network) if isinstance(network, Classifier) else network

    # Files

    def _axes(self) -> Sequence[str]:
        return "xyz" if self.solid else "xy"

    def _read(self, state: Any, upload: Upload, slot: str, options: dict[str, Any]) -> Opened:
        return read(state, upload, options)

    def _accept(self, slot: str, file: Opened) -> None:
        if isinstance(file.value, str):
            self.edit(drawing=file.value)
        else:
            self.edit(file=file, up=self.up if self.file else "z")

    def _remedy(self, file: Opened) -> Action | None:
        if self.is_own or not (suits := MODELS.get(file.value)):
            return None

        def switch() -> None:
            self.edit(model=suits)
            self._files.again(**file.options)

        return f"Open it with {suits}", switch

    # The pointer

    def _drag(self, drag: Drag) -> None:
        erases_points = self.tool == "erase" and not self.is_drawn
        if drag.began:
            self._remember()
            self._before = self.erased if erases_points else self.drawing if self.is_drawn else ""
        if erases_points:
            self._assign(erased=strokes.with_stroke(self._before, drag.path))
        elif self.tool == "erase":
            left = strokes.cut(strokes.decode(self._before), drag.path, ERASER)
            self._assign(drawing=strokes.encode(left))
        else:
            self._assign(drawing=strokes.with_stroke(self._before, drag.path), erased="", file=None)

    def _turned(self, event: Any) -> None:
        yaw, pitch = (round(math.degrees(angle)) for angle in event.new)
        self.param.update(yaw=(yaw + 180) % 360 - 180, pitch=max(-90, min(90, pitch)))

    # Views

    def _layout(self) -> list[Any]:
        ui = self._ui
        labels = {"digits": "Digits", "shapes": "3-D shapes"}
        model = ui.choice("model", labels, "on-page", when=lambda: not self.is_own)
        shared = {
            "turns": lambda: self.solid,
            "camera": lambda: (math.radians(self.yaw), math.radians(self.pitch)),
        }
        cards = self._input_card(shared), self._cloud_card(shared), self._answer_card()
        return [self._lede(_ABOUT, model), row("bench classify", *cards)]

    def _input_card(self, shared: dict[str, Any]) -> Any:
        ui, turning = self._ui, "The shape; drag or use the arrow keys to turn it"
        stage = self._stage(
            layers=self._input_layers,
            view=lambda: (0, 0, 1.12, 1.12) if self.solid else (0, 0, 0.5, 0.5),
            label=lambda: turning if self.solid else "Drawing canvas",
            hint=self._hint,
            caption=lambda: self._answer.caption,
            pen=lambda: _ink([], self.brush) if self.tool == "pen" else None,
            ring=lambda: _ERASER if self.tool == "erase" and not self.solid else None,
            on_drag=self._drag,
            **shared,
        )
        stage.param.watch(self._turned, "camera")
        title = ui.text(
            lambda: heading(
                "Choose a shape" if self.solid else "Draw" + " a digit" * (not self.is_own)
            )
        )
        under = column(
            "stack under",
            self._files.card,
            ui.later(lambda: not self.solid, column("flat", *self._digit_tools())),
            ui.later(lambda: self.solid, column("flat", *self._shape_tools())),
        )
        return card("", header(title, self._file_button()), stage, under)

    def _hint(self) -> str:
        if self.solid:
            return "Drag to turn"
        if not self.is_drawn:
            return "Draw here to start your own"
        return "" if self.drawing else "Draw here, at any size"

    def _input_layers(self) -> list[Layer]:
        if self.is_drawn:
            return [_ink(strokes.decode(self.drawing), self.brush)]
        source = self._answer.source
        return [Points(source, "text", radius=0.0153 * _spacing(source))] if source else []

    def _digit_tools(self) -> list[Any]:
        ui, firsts = self._ui, _first_digits()
        tool = ui.choice("tool", {"pen": "Pen", "erase": "Erase"}, "iconed")
        tool.stylesheets += [thumbnails.as_options([icon_url("pen"), icon_url("erase")])]
        gallery = ui.picker(
            "Examples",
            {**{f"Example {label}": k for label, k in enumerate(firsts)}, "Random example": -1},
            lambda: None if self.file or self.drawing is not None else self.example,
            lambda k: self.edit(example=k if k >= 0 else random.randrange(len(examples.digits()))),
            "gallery unlabelled",
            [*map(mistakes.digit_picture, firsts), icon_url("dice")],
        )
        return [
            row("row", tool, *self._undo_and_clear(lambda: self.edit(drawing=""), "right")),
            ui.control("examples", "Examples", gallery),
            ui.follow(ui.slider("brush", "%"), disabled=lambda: not self.is_drawn),
        ]

    def _shape_tools(self) -> list[Any]:
        ui = self._ui
        gallery = ui.picker(
            "Example shapes",
            {name: name for name in SHAPES},
            lambda: None if self.file or self.item is not None else self.shape,
            lambda name: self.edit(shape=name),
            "gallery",
            _shape_pictures(),
        )
        up = row("row", ui.choice("up", lead="Up axis"), self._undo_and_clear(bool, "right")[0])
        tools = [ui.control("examples", "Examples", gallery), up]
        if not (local := examples.local_shapes()):
            return tools
        clouds, classes = local
        labels, starts = (found.tolist() for found in np.unique(clouds.labels, return_index=True))
        firsts = dict(zip(labels, starts, strict=True))
        options = {"Choose a class": None, **{classes[k]: first for k, first in firsts.items()}}
        menu = ui.bind(
            pn.widgets.Select(label="Data set", options=options, **styled("grow", "input")),
            lambda: None if self.item is None else firsts[clouds.labels[self.item]],
            lambda item: self.edit(item=item),
        )

        def step(by: int) -> None:
            now = min(0, -by) if self.item is None else self.item
            self.edit(item=(now + by) % len(clouds))

        steps = button("Previous", lambda: step(-1)), button("Next", lambda: step(1))
        return [*tools, row("row", menu, *steps)]

    def _cloud_card(self, shared: dict[str, Any]) -> Any:
        ui = self._ui

        def view() -> tuple[float, ...]:
            cloud = self._answer.cloud
            reach = (
                cloud.points.norm(dim=1) if cloud and self.solid else cloud and cloud.points.abs()
            )
            half = max(2.6, 1.12 * reach.max().item()) if cloud else 2.6
            return 0, 0, half, half

        def caption() -> str:
            cloud = self._answer.cloud
            how = ", centred and scaled" * isinstance(self.classifier(), Classifier)
            return count(cloud.size, "weighted point") + how if cloud else ""

        stage = self._stage(
            label="The cloud that the network gets",
            layers=self._cloud_layers,
            view=view,
            caption=caption,
            hint=lambda: f"for “{self._answer.verdict.label}”" * (self._answer.effect is not None),
            **shared,
        )
        stage.css_classes = [*stage.css_classes, "legend"]
        stage.param.watch(self._turned, "camera")
        seed = row(
            "row",
            button("New noise", lambda: self.edit(seed=(self.seed + 1) % 10**6), "dice"),
            ui.text(lambda: f"seed {self.seed}", "muted"),
            button("Reset", lambda: self.edit(**self.defaults(*CHANGES, "seed")), "reset", "right"),
        )
        sliders = (ui.slider(name, "°" if name == "rotate" else "%") for name in CHANGES)
        under = column("under", *sliders, ui.control("seed", "New noise and Reset", seed))
        return card("", header("What the network gets", ui.switch("effect")), stage, under)

    def _cloud_layers(self) -> list[Layer]:
        cloud, effect = self._answer.cloud, self._answer.effect
        layers: list[Layer] = [] if self.solid else [_AXES]
        if cloud is None:
            return layers
        radius = (0.036 if cloud.dimension == 3 else 0.068) * _spacing(cloud)
        if effect is None:
            return [*layers, Points(cloud, radius=radius)]
        return [
            *layers,
            Points(cloud, ("warm", "neutral", "accent"), shades=1 + effect, radius=radius),
        ]

    def _answer_card(self) -> Any:
        def verdict() -> str:
            noun = "class it knows" if self.is_own else "shape it knows" if self.solid else "digit"
            return self._answer.verdict.markup(noun, "Nothing to read yet")

        ui, see = self._ui, button("See its mistakes", lambda: spawn(self._see_mistakes()), "grid")
        ui.control("mistakes", "Its mistakes", see, lambda: not (self.solid or self.is_own))
        return card(
            "result", text(heading("Its answer"), "title"), ui.text(verdict, "live grow"), see
        )

    async def _see_mistakes(self) -> None:
        def open_example(example: int) -> None:
            self._close_dialogs()
            self.edit(example=example)

        self._notices.say("mistakes", "Reading the bundled test digits…")
        found = await in_thread(mistakes.mistakes)
        self._notices.settle("mistakes")
        self._open_dialog(
            "Where it goes wrong", lambda: mistakes.views(self._ui, found, open_example)
        )


def _ink(paths: list[Any], brush: float) -> Lines:
    return Lines(paths, "text", width=6, brush=0.15 * brush)


def _spacing(cloud: Measure) -> float:
    """Dots shrink when there are too many of them."""
    return min(1, ((1024 if cloud.dimension == 3 else 220) / cloud.size) ** 0.5)


@cache
def _first_digits() -> list[int]:
    return np.unique(examples.digits().labels, return_index=True)[1].tolist()


@cache
def _shape_pictures() -> list[str]:
    shapes = (fitted(examples.shape(name)) for name in SHAPES)
    return [thumbnails.of_cloud(Measure(shape.points[:400]), 2.5) for shape in shapes]
