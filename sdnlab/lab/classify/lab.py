"""The Classify lab: a drawing, an example or a file goes in, and confidences come out."""

import math
import random
from collections.abc import Mapping, Sequence, Set
from functools import cache
from typing import Any

import numpy as np
import panel as pn
import param
from markupsafe import Markup
from panel.viewable import Viewable

from sdnlab.data.builtin.mnist import BUNDLED
from sdnlab.data.builtin.shapes import SHAPES
from sdnlab.data.corruptions import KINDS
from sdnlab.errors import options_of
from sdnlab.ink import BRUSH, BRUSH_RANGE, Stroke
from sdnlab.io.crop import as_crop
from sdnlab.lab.base import Lab
from sdnlab.lab.classify import mistakes
from sdnlab.lab.classify.answer import ERASER, STROKES, Answer, answer, read, second_opinion
from sdnlab.lab.classify.photo import Photo
from sdnlab.lab.classify.settings import CHANGES, MODELS, ClassifySettings
from sdnlab.lab.classify.wrapper import checked
from sdnlab.lab.components import thumbnails
from sdnlab.lab.components.gestures import Drag
from sdnlab.lab.components.layers import Layer, Lines, Points, circle
from sdnlab.lab.components.notices import Action
from sdnlab.lab.components.readings import UNSURE, count, warning_list
from sdnlab.lab.components.references import Reference, derived, linked, negated, two_way
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.style import icon_url
from sdnlab.lab.components.widgets import (
    bench,
    button,
    card,
    column,
    header,
    heading,
    menu,
    row,
    text,
)
from sdnlab.lab.concurrency.threads import in_thread, spawn
from sdnlab.lab.inputs import examples, strokes
from sdnlab.lab.inputs.framing import fitted
from sdnlab.lab.inputs.strokes import Strokes
from sdnlab.lab.inputs.upload import DroppedFile, Upload
from sdnlab.lab.settings import Output, PythonOnly
from sdnlab.measure import Measure
from sdnlab.models import Classifier

_ABOUT = Markup(
    "The network sees no image, only weighted points. Each layer averages over pairs of them: "
    '<span class="formula"><i>y<sub>i</sub></i> = ∑<sub><i>j</i></sub> <i>w<sub>j</sub></i> '
    "<i>f</i> (<i>x<sub>i</sub></i>, <i>x<sub>j</sub></i>)</span>"
)
_AXES = Lines([[[-99, 0], [99, 0]], [[0, -99], [0, 99]], circle([0, 0], 1)], "line", width=1.1)
_RESET = (*CHANGES, "tilt", "damage", "level", "seed", "yaw", "pitch")
_POSE = ("rotate", "tilt", "up", "flip")
_DAMAGES = {
    "scale": "Stretch",
    "jitter": "Noise",
    "rotate": "Lean",
    "drop-global": "Sparse",
    "drop-local": "Holes",
    "add-global": "Dust",
    "add-local": "Clumps",
}
_ERASER = Points([[0, 0]], "transparent", radius=ERASER, edge="warm", edge_width=1.2)
_SOURCES = ("example", "drawing", "shape", "item", "file", "model")


class ClassifyLab(Lab):
    """The lab in which a classifier reads a cloud. Its parameters have the names of its link.

    Args:
        network: a sdnlab classifier, or any module from a `Measure` to logits, named by `classes`.
    """

    title = "Classify"
    summary = "Draw a digit or drop a 3-D shape, and watch a network read its points as you go."
    settings_type, model_type = ClassifySettings, Classifier
    unlinked = (*Lab.unlinked, "tool")
    view_only = (*Lab.view_only, "tool", "yaw", "pitch")

    classes = PythonOnly(doc="The names of a network's outputs")
    extent = PythonOnly(
        2.5, doc="Half the canvas's side, in the units of a network that has no scaling"
    )

    model: param.Selector[str] = param.Selector(objects=list(MODELS.values()))
    example = param.Integer(0, bounds=(0, BUNDLED - 1), doc="A bundled digit")
    drawing = Strokes(None, allow_None=True, doc="Shown in place of the example")
    erased = Strokes("", doc="The eraser's path over an example or a file")
    tool: param.Selector[str] = param.Selector(objects=["pen", "erase"])
    shape: param.Selector[str] = param.Selector(objects=list(SHAPES))
    item = param.Integer(None, bounds=(0, 10**7), doc="A shape of the server's own data set")
    up: param.Selector[str] = param.Selector(objects=list("xyz"), default="z", label="Up axis")
    flip = param.Boolean(False, label="Flip: y runs down", doc="As it does on a screen")
    yaw = param.Number(40, bounds=(-180, 180), doc="Where a shape is seen from")
    pitch = param.Number(23, bounds=(-90, 90))
    brush = param.Number(BRUSH, bounds=BRUSH_RANGE, step=0.01, label="Brush")
    thin = param.Number(0, bounds=(0, 0.95), step=0.01, label="Thin", doc="Drop points at random")
    jitter = param.Number(0, bounds=(0, 0.5), step=0.01, label="Jitter", doc="Shake each point")
    rotate = param.Number(0, bounds=(-180, 180), step=1, label="Rotate", doc="Turn anticlockwise")
    outliers = param.Number(
        0, bounds=(0, 0.5), step=0.01, label="Outliers", doc="Scatter this share of the mass"
    )
    tilt = param.Number(0, bounds=(-180, 180), step=1, label="Tilt", doc="Tip a shape over")
    damage: param.Selector[str] = param.Selector(objects=["none", *KINDS], label="Damage")
    level = param.Integer(3, bounds=(1, 5), step=1, label="Level", doc="Of the damage")
    any_pose = param.Boolean(
        False, label="Any pose", doc="A model that no turn of a shape misleads"
    )
    effect = param.Boolean(False, label="Colour by effect", doc="Each point’s effect on the answer")

    prediction = Output({}, doc="Each class's probability, as last shown")
    _dragged_crop: Any = param.List(None, doc="The box that is being dragged, or being read")

    def setup(self) -> None:
        on = [name for name in self.fields() if name not in self.view_only]
        self._answering = self.compute(answer, on, quick=True, batch=STROKES)
        self._second = self.compute(lambda s, a: second_opinion(s, a.cloud), more=self._compared)
        self._answering.param.watch(self._publish, "value")
        self.files.param.watch(lambda event: None if event.new else self._crop_to_file(), "busy")

    @property
    def _answer(self) -> Answer:
        return self._answering.value or Answer()

    @property
    def _sketch(self) -> str | None:
        if self._is_solid():
            return None
        return self.drawing if self.settings.is_drawn else ""

    @param.depends("model")
    def _is_solid(self) -> bool:
        return self.model == "shapes"

    @param.depends("file")
    def _photo(self) -> Photo | None:
        return self.settings.photo

    @param.depends("model", "tilt", "rotate", "up", "any_pose", "trained", "network")
    def _compares(self) -> bool:
        """Return whether a shape is turned, so that the two shipped models may differ."""
        is_turned = self.tilt or self.rotate or self.up != "z" or self.any_pose
        return bool(self._is_solid() and is_turned and not self._has_own_model())

    @param.depends("_answering.value")
    def _compared(self) -> tuple | None:
        found = self._answering.current
        return (found,) if self._compares() and found and found.cloud else None

    def _publish(self, _: object) -> None:
        verdict = self._answer.verdict
        self.prediction = dict(zip(verdict.classes, verdict.chances, strict=False))

    def _implied(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Put away what a new source replaces, with all that was said of that source alone."""
        before = self.settings
        if not values.keys() & set(_SOURCES):
            return {}
        names = ["file", "up", "flip"]
        if "model" not in values or before.file:
            names += ["erased", "tool"]
        if values.get("model", before.model) != before.model:
            names += _POSE
        if "example" in values or values.get("file"):
            names.append("drawing")
        if "shape" in values:
            names.append("item")
        return self.defaults(*names)

    def _constrain(self, changed: Set[str]) -> dict[str, Any]:
        more: dict[str, Any] = {}
        if self.trained or self.network is not None:
            dimension = ClassifySettings(self.values()).classifier().dimension
            if MODELS[dimension] != self.model:
                more = {k: v for k, v in self.defaults(*_POSE).items() if k not in changed}
            more["model"] = MODELS[dimension]
            more |= {"file": None} if self.file and self.file.value.dimension != dimension else {}
        local = examples.local_shapes() if self.item is not None else None
        if self.item is not None and self.item >= (len(local[0]) if local else 0):
            self.notices.say("item", "Ignored item in the link: this server has no such shape.")
            more["item"] = None
        return more

    def _adopt(self, network: object) -> object:
        return super()._adopt(network) if isinstance(network, Classifier) else checked(network)

    # Files

    def _axes(self) -> Sequence[str]:
        return "xyz" if self._is_solid() else "xy"

    def _read(
        self, settings: ClassifySettings, upload: Upload, slot: str, options: dict[str, Any]
    ) -> DroppedFile:
        return read(settings, upload, options)

    def _accept(self, slot: str, file: Any) -> None:
        if isinstance(file.value, str):
            self.edit(drawing=file.value)
        elif self.file and file.key and file.key == self.file.key:  # it was read again
            self.edit(file=file, **self.values(["up", "flip"]))
        else:
            self.edit(file=file, up=file.up or "z")
        if (doubt := file.doubt) and self.values(doubt.values) != doubt.values:
            self.notices.say(
                "up", doubt.question, (doubt.button, lambda: self.edit(**doubt.values))
            )

    @param.depends("up", "flip", *_SOURCES, watch=True)
    def _settle_doubt(self) -> None:
        self.notices.settle("up")

    def _remedy(self, file: DroppedFile) -> Action | None:
        if self._has_own_model() or not (suits := MODELS.get(file.value)):
            return None

        def switch() -> None:
            self.edit(model=suits)
            self.files.again(**file.options)

        return f"Open it with {suits}", switch

    # The pointer

    @param.depends("file", "_dragged_crop")
    def _crop(self) -> Sequence[float] | None:
        """Return the crop that is being dragged or read, or else the file's own."""
        crop = self.file.options.get("crop") if self.file else None
        return self._dragged_crop or (as_crop(crop) if crop else None)

    def _crop_to_file(self) -> None:
        self._dragged_crop = None

    def _crop_to(self, crop: list[int] | None) -> None:
        if self.files.can_reread(self.file):
            self.files.again(crop=crop)
        else:
            self._crop_to_file()
            self.notices.say("file", f"To change its crop, open {self.file.name} again.")

    def _drag(self, drag: Drag) -> None:
        if (photo := self._photo()) and self.tool == "pen":
            self._dragged_crop = photo.crop_between(drag.path[[0, -1]]) if drag.moved else None
            if drag.ended and self._dragged_crop:
                self._crop_to(self._dragged_crop)
            return
        if drag.ended and not drag.began:  # a lift adds no place
            return
        before = ClassifySettings(self.history.before(drag.gesture))
        drawing = before.drawing if before.is_drawn else ""
        if self.tool == "pen":
            self.edit(drag.gesture, drawing=strokes.with_stroke(drawing, drag.path))
        elif before.is_drawn:
            left = strokes.cut(strokes.decode(drawing), drag.path, ERASER)
            self.edit(drag.gesture, drawing=strokes.encode(left), tool="erase")
        else:
            path = drag.path * (1, -1) if self.flip else drag.path  # it turns with the points
            self.edit(drag.gesture, erased=strokes.with_stroke(before.erased, path))

    def _turn(self, camera: tuple[float, float]) -> None:
        yaw, pitch = (round(math.degrees(angle)) for angle in camera)
        self.edit(yaw=(yaw + 180) % 360 - 180, pitch=max(-90, min(90, pitch)))

    # The page

    def layout(self) -> list[Viewable]:
        labels = {"digits": "Digits", "shapes": "3-D shapes"}
        is_shipped = negated(self._has_own_model)
        model = self.ui.choice("model", labels, "on-page", when=is_shipped)
        cards = self._input_card(), self._cloud_card(), self._answer_card()
        return [self.page.lede(_ABOUT, model), bench("classify", *cards)]

    def _turning_stage(self, classes: str, **params: Reference) -> Stage:
        camera = pn.bind(
            lambda *angles: tuple(map(math.radians, angles)), self.param.yaw, self.param.pitch
        )
        stage = self.stage(classes, turns=self._is_solid, **params)
        return two_way(stage, camera, self._turn, name="camera")

    def light_layout(self) -> list[Viewable]:
        undo = button("Undo", self.undo, "undo", "half")
        clear = linked(self._clear_button("half"), visible=self.equals("model", "digits"))
        return [text(self._verdict, "live pinned verdict-strip"), self._input_stage(), undo, clear]

    def light_controls(self) -> list[Viewable]:
        ui, is_flat = self.ui, self.equals("model", "digits")
        return [
            self._cloud_stage("legend low"),
            ui.switch("effect"),
            ui.when(is_flat, column("", *self._ink_controls())),
            ui.when(self._is_solid, column("", self._shape_gallery())),
            *self._change_controls(),
            ui.switch("any_pose", self._is_shipped("shapes")),
        ]

    def _clear_button(self, classes: str = "") -> Viewable:
        return button("Clear", lambda: self.edit(drawing=""), "clear", classes)

    def _input_stage(self) -> Stage:
        def label(model: str) -> str:
            return (
                "The shape; drag or use the arrow keys to turn it"
                if model == "shapes"
                else "Drawing canvas"
            )

        def pen(tool: str, brush: float, photo: Photo | None) -> Lines | None:
            return _ink([], brush) if tool == "pen" and not photo else None

        def ring(tool: str, model: str) -> Points | None:
            return _ERASER if tool == "erase" and model != "shapes" else None

        return self._turning_stage(
            "",
            layers=self._input_layers,
            view=self._input_view,
            label=pn.bind(label, self.param.model),
            hint=self._hint,
            caption=self.depends(
                lambda: "" if self._photo() else self._answer.caption, "_answering.value"
            ),
            pen=derived(pen, self.param.tool, self.param.brush, self._photo),
            ring=pn.bind(ring, self.param.tool, self.param.model),
            on_drag=self._drag,
        )

    def _input_card(self) -> Viewable:
        under = column(
            "stack under",
            self.files.card,
            self.ui.later(self.equals("model", "digits"), column("flat", *self._digit_tools())),
            self.ui.later(self._is_solid, column("flat", *self._shape_tools())),
        )
        title = text(derived(heading, self._input_title), "wide-only")
        return card("first", header(title, self.files.button()), self._input_stage(), under)

    @param.depends("model", "file", "trained", "network")
    def _input_title(self) -> str:
        if self._is_solid():
            return "Choose a shape"
        if self._photo():
            return "Your picture"
        return "Draw" if self._has_own_model() else "Draw a digit"

    @param.depends("_answering.value")
    def _input_view(self) -> tuple[float, ...]:
        if self._is_solid():
            return 0, 0, 1.12, 1.12
        return photo.view if (photo := self._photo()) else (0, 0, 0.5, 0.5)

    @param.depends("_answering.value")
    def _hint(self) -> str:
        if self._photo():
            return ""
        if self._is_solid():
            return "Drag to look around"
        if not self.settings.is_drawn:
            return "Draw here to start your own"
        return "" if self.drawing else "Draw here, at any size"

    @param.depends("_answering.value")
    def _crop_advice(self) -> str:
        warnings = self.file.warnings if self.file else ()
        is_unsure = max(self._answer.verdict.chances, default=0) < UNSURE
        if is_unsure or any("crop" in options_of(line) for line in warnings):
            return "Not sure. Drag a box round the writing."
        return "Pink is what was taken. Drag to crop."

    @param.depends("_answering.value", "_dragged_crop")
    def _input_layers(self) -> list[Layer]:
        if self.settings.is_drawn:
            return [_ink(strokes.decode(self.drawing), self.brush)]
        source = self._answer.source
        if photo := self._photo():
            return photo.layers(source, self._crop())
        return [Points(source, "text", radius=0.0153 * _spacing(source))] if source else []

    def _digit_tools(self) -> list[Viewable]:
        def icons(photo: Photo | None) -> list[str]:
            first = icon_url("crop" if photo else "pen")
            return [*sheets, thumbnails.as_options([first, icon_url("erase")])]

        def has_table() -> bool:
            return bool(self.flip or (self.file and not self._photo()))

        ui = self.ui
        tool = ui.choice("tool", {"pen": "Pen", "erase": "Erase"}, "iconed")
        sheets = [*tool.stylesheets]
        tools = derived(
            lambda photo: {"Crop" if photo else "Pen": "pen", "Erase": "erase"}, self._photo
        )
        linked(tool, options=tools, stylesheets=derived(icons, self._photo))
        is_whole = negated(self._crop)
        uncrop = button(
            "Uncrop", lambda: self._crop_to(None), "", "compact right", disabled=is_whole
        )
        undo, redo = self.undo_buttons("right")
        return [
            ui.later(self._photo, row("row", text(self._crop_advice, "muted"), uncrop)),
            ui.switch("flip", self.depends(has_table, "file", "flip")),
            row("row", tool, undo, redo, self._clear_button()),
            *self._ink_controls(),
        ]

    def _ink_controls(self) -> list[Viewable]:
        ui, firsts = self.ui, _first_digits()
        gallery = ui.picker(
            "Examples",
            {**{f"Example {label}": k for label, k in enumerate(firsts)}, "Random example": -1},
            self.depends(
                lambda: None if self.file or self.drawing is not None else self.example, *_SOURCES
            ),
            lambda k: self.edit(example=k if k >= 0 else random.randrange(len(examples.digits()))),
            "gallery unlabelled",
            [*map(mistakes.digit_picture, firsts), icon_url("dice")],
        )
        no_ink = self.depends(lambda: not self.settings.is_drawn, *_SOURCES)
        return [
            ui.control("examples", "Examples", gallery),
            ui.slider("brush", "%", negated(self._photo), disabled=no_ink),
        ]

    def _shape_gallery(self) -> Viewable:
        gallery = self.ui.picker(
            "Example shapes",
            {name: name for name in SHAPES},
            self.depends(
                lambda: None if self.file or self.item is not None else self.shape, *_SOURCES
            ),
            lambda name: self.edit(shape=name),
            "gallery",
            _shape_pictures(),
        )
        return self.ui.control("examples", "Examples", gallery)

    def _shape_tools(self) -> list[Viewable]:
        ui = self.ui
        up = row("row", ui.choice("up", lead="Up axis"), *self.undo_buttons("right"))
        tools: list[Viewable] = [self._shape_gallery(), up]
        if not (local := examples.local_shapes()):
            return tools
        clouds, classes = local
        labels, starts = (found.tolist() for found in np.unique(clouds.labels, return_index=True))
        firsts = dict(zip(labels, starts, strict=True))
        options = {"Choose a class": None, **{classes[k]: first for k, first in firsts.items()}}
        first = pn.bind(lambda k: None if k is None else firsts[clouds.labels[k]], self.param.item)
        choice = menu("Data set", options, first, lambda item: self.edit(item=item), "grow")

        def step(by: int) -> None:
            now = min(0, -by) if self.item is None else self.item
            self.edit(item=(now + by) % len(clouds))

        steps = button("Previous", lambda: step(-1)), button("Next", lambda: step(1))
        return [*tools, row("row", choice, *steps)]

    def _cloud_stage(self, classes: str) -> Stage:
        def view() -> tuple[float, ...]:
            cloud, norm = self._answer.cloud, 2 if self._is_solid() else math.inf
            half = max(2.6, 1.12 * cloud.points.norm(norm, 1).max().item() if cloud else 0)
            return 0, 0, half, half

        def caption() -> str:
            how = (
                ", centred and scaled" if isinstance(self.settings.classifier(), Classifier) else ""
            )
            return (
                count(cloud.size, "weighted point") + how if (cloud := self._answer.cloud) else ""
            )

        def hint() -> str:
            return "" if self._answer.effect is None else f"for “{self._answer.verdict.label}”"

        return self._turning_stage(
            classes,
            label="The cloud that the network gets",
            layers=self._cloud_layers,
            view=self.depends(view, "_answering.value"),
            caption=self.depends(caption, "_answering.value"),
            hint=self.depends(hint, "_answering.value"),
        )

    def _cloud_card(self) -> Viewable:
        ui, stage = self.ui, self._cloud_stage("legend")
        under = column("under", *self._change_controls())
        return card("cloud", header("What the network gets", ui.switch("effect")), stage, under)

    def _change_controls(self) -> list[Viewable]:
        ui, usual = self.ui, self.defaults(*_RESET)
        seed = row(
            "row",
            button("New noise", lambda: self.edit(seed=(self.seed + 1) % 10**6), "dice"),
            text(pn.bind("seed {}".format, self.param.seed), "muted"),
            button("Reset", lambda: self.edit(**usual), "reset", "right"),
        )
        sliders = (ui.slider(name, "°" if name == "rotate" else "%") for name in CHANGES)
        level = ui.slider("level", disabled=self.equals("damage", "none"))
        damage = row("row halves spaced", ui.menu("damage", _DAMAGES), level)
        solid = ui.later(self._is_solid, column("flat", ui.slider("tilt", "°"), damage))
        return [*sliders, solid, ui.control("seed", "New noise and Reset", seed)]

    @param.depends("_answering.value")
    def _cloud_layers(self) -> list[Layer]:
        cloud, effect = self._answer.cloud, self._answer.effect
        layers: list[Layer] = [] if self._is_solid() else [_AXES]
        if cloud is None:
            return layers
        radius = (0.036 if cloud.dimension == 3 else 0.068) * _spacing(cloud)
        if effect is None:
            return [*layers, Points(cloud, radius=radius)]
        return [
            *layers,
            Points(cloud, ("warm", "neutral", "accent"), shades=1 + effect, radius=radius),
        ]

    @param.depends("_answering.value")
    def _verdict(self) -> str:
        noun = "shape it knows" if self._is_solid() else "digit"
        noun = "class it knows" if self._has_own_model() else noun
        return self._answer.verdict.markup(noun, "Nothing to read yet")

    def _is_shipped(self, model: str) -> Reference:
        return self.depends(
            lambda: self.model == model and not self._has_own_model(), "model", "_has_own_model"
        )

    def _answer_card(self) -> Viewable:
        def warnings() -> str:
            is_usual = self.settings.is_drawn and not self._has_own_model()
            return warning_list([] if is_usual else self._answering.warnings)

        def title() -> str:
            whose = "The any-pose answer" if self.any_pose else "The upright answer"
            return heading(whose if self._compares() else "Its answer")

        def second() -> str:
            return (self._second.value or "") if self._compares() and self._answer.cloud else ""

        ui, see = self.ui, button("See its mistakes", lambda: spawn(self._see_mistakes()), "grid")
        return card(
            "result loose",
            text(self.depends(title, "_answering.value"), "title wide-only"),
            text(self._verdict, "live grow pinned"),
            ui.note(self.depends(second, "_answering.value", "_second.value"), "second"),
            ui.switch("any_pose", self._is_shipped("shapes")),
            ui.note(self.depends(warnings, "_answering.value"), "live"),
            ui.control("mistakes", "Its mistakes", see, self._is_shipped("digits")),
        )

    async def _see_mistakes(self) -> None:
        def open_example(example: int) -> None:
            self.page.close_dialogs()
            self.edit(example=example)

        self.notices.say("mistakes", "Reading the bundled test digits…")
        found = await in_thread(mistakes.mistakes)
        self.notices.settle("mistakes")
        self.page.open_dialog(
            "Where it goes wrong", lambda: mistakes.views(self.ui, found, open_example)
        )


def _ink(paths: list[Stroke], brush: float) -> Lines:
    return Lines(paths, "text", width=6, brush=0.15 * brush)


def _spacing(cloud: Measure) -> float:
    """Return the factor by which dots shrink when there are too many of them."""
    return min(1, ((1024 if cloud.dimension == 3 else 220) / cloud.size) ** 0.5)


@cache
def _first_digits() -> list[int]:
    return np.unique(examples.digits().labels, return_index=True)[1].tolist()


@cache
def _shape_pictures() -> list[str]:
    shapes = (fitted(examples.shape(name)) for name in SHAPES)
    return [thumbnails.of_cloud(Measure(shape.points[:400]), 2.5) for shape in shapes]
