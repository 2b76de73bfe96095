"""The Manifold lab: the pointer picks a code, and the VAE's decoder turns it into a measure."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import param
from numpy.typing import ArrayLike
from panel.viewable import Viewable

from sdnlab.errors import InputError
from sdnlab.ink import Stroke
from sdnlab.io.writing import encode
from sdnlab.lab.components.layers import Labels, Layer, Lines, Points, Rows, circle
from sdnlab.lab.components.player import Frame
from sdnlab.lab.components.readings import Verdict, count, figure
from sdnlab.lab.components.references import derived
from sdnlab.lab.components.saved_page import StageState
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.widgets import (
    bench,
    button,
    card,
    column,
    header,
    heading,
    pile,
    row,
    text,
)
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.inputs.strokes import Strokes
from sdnlab.lab.inputs.upload import DroppedFile, Upload
from sdnlab.lab.manifold import codes
from sdnlab.lab.manifold.settings import EXTENT, FARTHEST, MODELS, PINS, ManifoldSettings
from sdnlab.lab.playback import PlayerLab
from sdnlab.lab.settings import Settings
from sdnlab.measure import Measure

_ABOUT = (
    "A VAE keeps two numbers of each digit. Its decoder joins them to noise, and so gives a "
    "measure, at any number of points."
)
_ABOUT_GAN = (
    "A GAN turns a code and noise into a measure. This is the plane of codes along which its "
    "points move most. It has no encoder, so it cannot place a drawing."
)
_FRAME = (0, 0, 2.5, 2.5)
_PRIOR = Lines([circle([0, 0], radius) for radius in (1, 2)], "neutral", width=1.2)
_PLAYED = Points("large", size=1.25)
_FILMS = [
    {"layers": [layer], "view": (0, 0, 2.5, 3.2), "label": label, "hint": hint}
    for layer, label, hint in (
        (Points("along", "green", pixels=1.7), "The decoded path", "Through the plane"),
        (
            Points("straight", "muted", pixels=1.7),
            "The Wasserstein interpolation",
            "Straight, in W₂",
        ),
    )
]
_NO_DATA = "This page has the model, but not the data that it learnt from"
_MODEL = ("trained", "network", "training_data")
Place = tuple[float, float]


def _coordinate(default: float | None) -> Any:
    return param.Number(default, bounds=(-FARTHEST, FARTHEST), allow_None=default is None)


class ManifoldLab(PlayerLab):
    """The lab in which a VAE decodes a plane of codes. Its parameters have the names of its link.

    Args:
        network: a GAN of 2-D clouds, or a VAE of them with 2-D codes, for the shipped one.
    """

    title = "Manifold"
    summary = "Glide over a plane of codes, and watch a VAE’s cloud morph from digit to digit."
    settings_type, model_type = ManifoldSettings, MODELS
    view_only = (*PlayerLab.view_only, "zoom", "centre_x", "centre_y")

    x, y = _coordinate(0.9), _coordinate(1.4)
    points = param.Integer(600, bounds=(20, 5000), label="Points", doc="Of the same measure")
    plane: param.Selector[str] = param.Selector(
        objects=["points", "densities", "data"], label="Plane"
    )
    zoom = param.Number(1, bounds=(1, 16))
    centre_x, centre_y = _coordinate(0), _coordinate(0)
    drawing = Strokes("")
    follow = param.Boolean(False, doc="The code is that of the drawing or file")
    plan = param.Boolean(True, label="Plan", doc="Lines from your digit to its reconstruction")
    from_x, from_y, to_x, to_y = (_coordinate(None) for _ in range(4))

    _hovered: Any = param.Parameter(doc="The code under the pointer")
    _on_path: Any = param.Boolean(False, doc="The code on show is the one under the playhead")

    def setup(self) -> None:
        self.player = self.new_player(None, "brief")
        self.player.param.watch(self._walked, ["position", "playing"])
        self._play_next = False
        on: tuple[str, ...] = ("drawing", "file", "points", *_MODEL)
        self._own = self.compute(codes.encode, on, then=self._landed, quick=True)
        code = derived(lambda code: (code,), self._code)
        self._decoded = self.compute(codes.decode, ("points", *_MODEL), more=code, quick=True)
        on = ("plane", "zoom", "centre_x", "centre_y", *_MODEL)
        self._background = self.compute(codes.background, on)
        self._path = self.compute(codes.path, (*PINS, *_MODEL), then=self._begin)

    def _adopt(self, network: object) -> object:
        if models.lab_of(copy := models.private_copy(network, MODELS)) != "manifold":
            raise InputError("Manifold takes 2-D clouds, and a VAE with 2-D codes; Train takes any")
        return copy

    def _implied(self, values: Mapping[str, Any]) -> dict[str, Any]:
        if values.get("file"):
            return {"drawing": "", "follow": True}
        if values.keys() & {"drawing", "file"}:
            return {"file": None, "follow": bool(values.get("drawing"))}
        return {"follow": False} if values.keys() & {"x", "y"} else {}

    # The code

    @param.depends("x", "y", "_hovered", "_on_path", "_playhead")
    def _code(self) -> Place:
        """Return the code on show: under the pointer, under the playhead, or kept."""
        if self._on_path and self.player.frames and (self.player.playing or not self._hovered):
            return _rounded(self.player.frame.code[0])
        return self._hovered or (self.x, self.y)

    @property
    def _comparing(self) -> codes.Encoded | None:
        return self._own.value if self.follow and not (self._hovered or self._on_path) else None

    @param.depends("x", "y", watch=True)
    def _leave_path(self) -> None:
        self.player.param.update(playing=False, position=0)
        self.param.update(_hovered=None, _on_path=False)

    def _choose(self, place: ArrayLike, gesture: Hashable = None) -> None:
        x, y = _rounded(place)
        self.edit(gesture, x=x, y=y)
        self._leave_path()

    def _landed(self, own: codes.Encoded | None) -> None:
        if own and self.follow:
            x, y = _rounded(own.code)
            self.amend(x=x, y=y)
            if max(abs(x - self.centre_x), abs(y - self.centre_y)) > EXTENT / self.zoom:
                self._centre(own.code, self.zoom)

    def _walked(self, *_: object) -> None:
        self._on_path = self._on_path or self._has_started

    def _begin(self, path: codes.Path | None) -> None:
        self.player.load(*path.frames if path else [])
        self._on_path = False
        self.player.playing, self._play_next = self._play_next and bool(path), False

    def _pin(self, end: str) -> None:
        self._play_next, (x, y) = True, self._code()
        self.edit(**{f"{end}_x": x, f"{end}_y": y})

    def _hover(self, place: Place | None) -> None:
        self._hovered = place and _rounded(place)

    def _key(self, right: float, up: float) -> None:
        self._choose(np.add((self.x, self.y), np.array([right, up]) * 0.1 / self.zoom), "keys")

    def _zoom(self, place: Place, factor: float) -> None:
        """Zoom about a place, which stays where it is on the screen."""
        zoom, centre = min(max(round(self.zoom * factor, 3), 1), 16), (self.centre_x, self.centre_y)
        self._centre(place + np.subtract(centre, place) * self.zoom / zoom, zoom)

    def _centre(self, place: ArrayLike, zoom: float) -> None:
        x, y = _rounded(place, 2 * EXTENT * (1 - 1 / zoom))
        self.edit(zoom=zoom, centre_x=x, centre_y=y)

    # Files

    def _axes(self) -> Sequence[str]:
        return "xy"

    def _read(
        self, settings: Settings, upload: Upload, slot: str, options: dict[str, Any]
    ) -> DroppedFile:
        return codes.read(upload, options)

    def _table(self) -> Callable[[], bytes]:
        state, code = self.settings, self._code()

        def write() -> bytes:
            model, shown = state.model(), Measure(codes.decode(state, code).points)
            return encode(model.scaling.undo(shown), ".csv", model.columns or None)

        return write

    # The page

    def light_layout(self) -> list[Viewable]:
        return [self._cloud_stage(), text(self._verdict, "live brief half"), self._plane_stage()]

    def light_controls(self) -> list[Viewable]:
        return [self._plane_card(column("")), *self._path_controls()]

    def layout(self) -> list[Viewable]:
        plane = self._plane_stage()
        cards = self._plane_card(plane), self._measure_card(plane), pile(*self._own_cards())
        about = self.depends(lambda: _ABOUT_GAN if self.settings.is_gan else _ABOUT, *_MODEL)
        return [self.page.lede(about), bench("manifold", *cards)]

    def _plane_stage(self) -> Stage:
        return self.stage(
            "",
            self.player,
            label="The plane of codes; the arrow keys move the code",
            layers=self._plane_layers,
            view=self._view,
            hint=self.depends(
                lambda: _NO_DATA if self._background.value == [] else "", "_background.value"
            ),
            on_drag=lambda drag: self._choose(drag.place, drag.gesture),
            on_hover=self._hover,
            on_zoom=self._zoom,
            on_key=self._key,
        )

    def _plane_card(self, plane: Viewable) -> Viewable:
        def planes() -> dict[str, str]:
            has_data = not self.settings.is_gan or self.plane == "data"
            data = {"Your data" if self._has_own_model() else "Test digits": "data"}
            return {"Points": "points", "Densities": "densities", **(data if has_data else {})}

        ui = self.ui
        sample = button(
            "Sample the prior", lambda: self._choose(np.random.default_rng().normal(size=2)), "dice"
        )
        zooms = (
            button("Zoom out", lambda: self._zoom((self.x, self.y), 0.5), "minus", "bare right"),
            button("Zoom in", lambda: self._zoom((self.x, self.y), 2), "plus", "bare"),
        )
        tools = row(
            "row",
            ui.control("sample", "Sample the prior", sample),
            text("Move to look, click to keep", "muted note wide-only"),
            *(ui.control("zoom", "Zoom", each) for each in zooms),
        )
        title = text(heading("The plane of codes"), "wide-only")
        choice = ui.choice("plane")
        choice.options = self.depends(planes, *_MODEL)
        return card("first", header(title, choice), plane, tools)

    @param.depends("centre_x", "centre_y", "zoom")
    def _view(self) -> tuple[float, ...]:
        return self.centre_x, self.centre_y, EXTENT / self.zoom, EXTENT / self.zoom

    @param.depends("_background.value", "_own.value", "_code", *PINS)
    def _plane_layers(self) -> list[Layer]:
        return self._plane(self._has_started, "code" if self.player.playing else [self._code()])

    def _plane(self, has_started: bool, code: Rows) -> list[Layer]:
        layers = [_PRIOR, *(self._background.value or [])]
        pins = {"A": (self.from_x, self.from_y), "B": (self.to_x, self.to_y)}
        pins = {name: place for name, place in pins.items() if None not in place}
        if len(pins) == 2:
            layers.append(Lines([list(pins.values())], "green", width=2.5, alpha=0.8))
        layers += [Points("code", "green", pixels=6)] if has_started else []
        layers.append(Labels(list(pins.values()), list(pins)))
        rings = (("stage", 6), ("accent", 3))
        layers += [Points(code, "transparent", pixels=15, edge=c, edge_width=w) for c, w in rings]
        own = self._own.value
        return [*layers, Lines([own.ellipse], "warm", width=2.5)] if own else layers

    def _cloud_stage(self) -> Stage:
        return self.stage(
            "pinned half",
            self.player,
            label="The decoded cloud",
            view=_FRAME,
            layers=self._cloud_layers,
            caption=self._caption,
        )

    def _path_controls(self) -> list[Viewable]:
        ui, player = self.ui, self.player
        pins = [
            ui.hinted(
                button(f"Pin {name}", partial(self._pin, end), "pin"),
                f"Keep this code as the path’s {role}",
            )
            for name, end, role in (("A", "from", "start"), ("B", "to", "end"))
        ]
        advice = self.depends(
            lambda: "Pin two codes" if None in self.values(PINS).values() else "", *PINS
        )
        hint = text(advice, "muted note")
        films = [
            self.stage(
                "small low",
                player,
                **film,
                caption=self.depends(partial(self._moves, k), "_path.value"),
            )
            for k, film in enumerate(_FILMS)
        ]
        page = self._page_button()
        page.visible = self.depends(lambda: bool(self._path.value), "_path.value")
        path = column("stack", row("path", column("stack", *pins, hint, page), *films), player)
        return [ui.slider("points"), ui.control("path", "The path between two pins", path)]

    def _measure_card(self, plane: Stage) -> Viewable:
        stage, controls = self._cloud_stage(), self._path_controls()
        table = self.ui.hinted(
            self.page.download("CSV", "decoded.csv", self._table), "The decoded cloud"
        )
        return card(
            "measure loose",
            header("Its measure", self.page.saving("manifold", [plane, stage], table)),
            stage,
            *controls,
        )

    def _moves(self, k: int) -> str:
        return f"moves {figure(self._path.value.lengths[k], 2)}" if self._path.value else ""

    def _shown_at(self, frames: Sequence[Any]) -> list[tuple[Frame, list[StageState]]]:
        stages: list[StageState] = [
            {"layers": self._plane(True, "code"), "view": self._view(), "label": "The codes"},
            {"layers": [_PLAYED], "view": _FRAME, "label": "The decoded cloud"},
            *({**film, "caption": self._moves(k)} for k, film in enumerate(_FILMS)),
        ]
        return [(frame, stages) for frame in frames]

    @param.depends("_decoded.value", "_own.value", "_code", "follow", "plan")
    def _cloud_layers(self) -> list[Layer]:
        if self.player.playing:
            return [_PLAYED]
        layers = list[Layer]()
        if own := self._comparing:
            layers += [Lines(own.moves, "muted", width=1, alpha=0.5)] if self.plan else []
            layers.append(Points(own.cloud, "warm", radius=0.045))
        shown = self._decoded.value
        return [*layers, Points(shown.points, size=1.25)] if shown else []

    @param.depends("_decoded.value", "_own.value", "_code", "follow")
    def _caption(self) -> str:
        if own := self._comparing:
            return f"Yours in orange, rebuilt in blue: W₂ = {figure(own.distance, 2)}"
        if not (shown := self._decoded.value):
            return ""
        place = ", ".join(f"{value:z.2f}".replace("-", "−") for value in shown.code)
        size = "" if self.player.playing else f", {count(len(shown.points), 'point')}"
        return f"Code ({place}){size}"

    @param.depends("_decoded.value", "_own.value", "_code", "follow")
    def _verdict(self) -> str:
        found = self._decoded.value.verdict if self._decoded.value else Verdict()
        of = " in the rebuilt one" if self._comparing else ""
        return found.markup("digit", "No classifier knows these clouds", of=of)

    def _own_cards(self) -> list[Viewable]:
        ui = self.ui

        def layers() -> list[Layer]:
            if not self.file:
                return [_ink(strokes.decode(self.drawing))]
            return [Points(self._own.value.cloud, "warm", radius=0.07)] if self._own.value else []

        def reading() -> str:
            label = self._own.value and self._own.value.verdict.label
            return f"Yours reads as {label}" if label else ""

        pad = self.stage(
            "low",
            layers=self.depends(layers, "_own.value"),
            view=self.depends(lambda: _FRAME if self.file else (0, 0, 0.5, 0.5), "_own.value"),
            hint=self.depends(
                lambda: "" if self.drawing or self.file else "Draw a digit", "_own.value"
            ),
            caption=self.depends(reading, "_own.value"),
            pen=_ink([]),
            on_drag=self.draw,
        )
        tools = (
            *self.undo_buttons("right bare"),
            button("Clear", lambda: self.edit(drawing=""), "clear", "bare"),
        )
        own = (
            header("Your digit", self.files.button()),
            self.files.card,
            pad,
            row("row", ui.switch("plan"), *tools),
        )
        encodes = self.depends(lambda: not self.settings.is_gan, *_MODEL)
        pad_card = ui.when(encodes, card("beside grow own", *own))
        return [card("beside pinned half", text(self._verdict, "live brief")), pad_card]


def _ink(paths: list[Stroke]) -> Lines:
    return Lines(paths, "warm", width=0, brush=0.05)


def _rounded(place: ArrayLike, most: float = FARTHEST) -> Place:
    x, y = (round(value, 3) for value in np.asarray(place, float).clip(-most, most).tolist())
    return x, y
