"""The Manifold lab: the pointer picks a code, and the VAE's decoder turns it into a measure."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from sdnlab.io.writing import table_csv
from sdnlab.lab.common import models, strokes
from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.common.upload import Opened, Upload
from sdnlab.lab.manifold import codes
from sdnlab.lab.manifold.state import EXTENT, FARTHEST, PINS, ManifoldState
from sdnlab.lab.parts.gestures import Drag
from sdnlab.lab.parts.layers import Labels, Layer, Lines, Points, circle
from sdnlab.lab.parts.readings import Verdict, count, figure
from sdnlab.lab.parts.widgets import button, card, column, header, row, text
from sdnlab.models import Autoencoder

_ABOUT = (
    "A VAE keeps two numbers of each digit. Its decoder joins them to noise, and so gives a "
    "measure, at any number of points."
)
_MODEL = ("trained", "network")
_FRAME = (0, 0, 2.5, 2.5)
_PRIOR = Lines([circle([0, 0], radius) for radius in (1, 2)], "neutral", width=1.2)
Place = tuple[float, float]


class ManifoldLab(Dashboard, ManifoldState):
    """Args:
    network: a VAE of 2-D clouds with 2-D codes, in place of the shipped one.
    """

    title = "Manifold"
    summary = "Glide over a plane of codes, and watch a VAE’s cloud morph from digit to digit."
    _undoable = ("drawing", "file")
    _undone_too = ("follow",)
    _kind = Autoencoder

    def _prepare(self) -> None:
        self.player = self._new_player(None, css_classes=["brief"])
        self._hovered: Place | None = None
        self._on_path = self._play_next = False
        self._before = ""
        on = ("drawing", "file", "points", *_MODEL)
        self._own = self._compute(codes.encode, on, then=self._landed, quick=True)
        self._decoded = self._compute(
            codes.decode, ("points", *_MODEL), more=lambda: (self._code(),), quick=True
        )
        on = ("plane", "zoom", "centre_x", "centre_y", *_MODEL)
        self._background = self._compute(codes.background, on)
        self._path = self._compute(codes.path, (*PINS, *_MODEL), then=self._begin)
        self.player.param.watch(self._walked, ["position", "playing"], precedence=0)
        self.param.watch(lambda *_: setattr(self, "_on_path", False), ["x", "y"])

    def _adopted(self, network: object) -> object:
        models.lab_of(copy := super()._adopted(network))
        return copy

    def _implied(self, changed: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        if changed & {"drawing", "file"}:
            return {"file": None, "follow": bool(values.get("drawing") or values.get("file"))}
        return {"follow": False} if changed & {"x", "y"} else {}

    def _code(self) -> Place:
        """The one that is shown: under the pointer, under the playhead, or kept."""
        if self._on_path and self.player.frames and (self.player.playing or not self._hovered):
            return _rounded(self.player.frame.code[0])
        return self._hovered or (self.x, self.y)

    def _choose(self, place: Any, follow: bool = False) -> None:
        self._hovered, self._on_path, (x, y) = None, False, _rounded(place)
        self.player.playing = False
        self._assign(x=x, y=y, follow=follow)
        self._update()

    def _landed(self, own: codes.Encoded | None) -> None:
        if own and self.follow:
            self._choose(own.code, follow=True)
            if max(abs(self.x - self.centre_x), abs(self.y - self.centre_y)) > EXTENT / self.zoom:
                self._centre(own.code, self.zoom)

    def _walked(self, *_: object) -> None:
        self._on_path = self.player.playing or (self._on_path or self.player.position > 0)
        self._update()

    def _begin(self, path: codes.Path | None) -> None:
        self.player.load(*path.frames if path else [])
        self._on_path = False
        self.player.playing = self._play_next and bool(path)

    def _pin(self, end: str) -> None:
        self._play_next = True
        self._assign(**{f"{end}_x": self.x, f"{end}_y": self.y})

    def _hover(self, place: Place | None) -> None:
        self._hovered = place and _rounded(place)
        self._update()

    def _zoom(self, place: Place, factor: float) -> None:
        """The place stays where it is on the screen."""
        zoom, centre = min(max(round(self.zoom * factor, 3), 1), 16), (self.centre_x, self.centre_y)
        self._centre(place + np.subtract(centre, place) * self.zoom / zoom, zoom)

    def _centre(self, place: Any, zoom: float) -> None:
        x, y = _rounded(place, 2 * EXTENT * (1 - 1 / zoom))
        self._assign(zoom=zoom, centre_x=x, centre_y=y)

    def _draw(self, drag: Drag) -> None:
        if drag.began:
            self._remember()
            self._before = "" if self.file else self.drawing
        self._assign(drawing=strokes.with_stroke(self._before, drag.path), file=None, follow=True)

    def _axes(self) -> Sequence[str]:
        return "xy"

    def _read(self, state: Any, upload: Upload, slot: str, options: dict[str, Any]) -> Opened:
        return codes.read(upload, options)

    def _table(self) -> Callable[[], bytes]:
        state, code = self._frozen(), self._code()

        def write() -> bytes:
            return table_csv(
                dict(zip("xy", codes.decode(state, code).points.numpy().T, strict=True))
            )

        return write

    # Views

    @property
    def _comparing(self) -> codes.Encoded | None:
        return self._own.value if self.follow and not (self._hovered or self._on_path) else None

    def _layout(self) -> list[Any]:
        ui = self._ui
        plane = self._stage(
            "",
            self.player,
            label="The plane of codes; the arrow keys move the code",
            layers=self._plane_layers,
            view=lambda: (self.centre_x, self.centre_y, EXTENT / self.zoom, EXTENT / self.zoom),
            on_drag=lambda drag: self._choose(drag.place),
            on_hover=self._hover,
            on_zoom=self._zoom,
            on_key=lambda right, up: self._choose(
                np.add((self.x, self.y), np.array([right, up]) * 0.1 / self.zoom)
            ),
        )
        is_own = self.trained or self.network is not None
        labels = {
            "points": "Points",
            "densities": "Densities",
            "data": "Your data" if is_own else "Test digits",
        }
        sample = button(
            "Sample the prior", lambda: self._choose(np.random.default_rng().normal(size=2)), "dice"
        )
        zooms = (
            ui.control(
                "zoom", "Zoom", button(label, partial(self._zoom_on_code, factor), icon, classes)
            )
            for label, factor, icon, classes in (
                ("Zoom out", 0.5, "minus", "bare right"),
                ("Zoom in", 2, "plus", "bare"),
            )
        )
        tools = row(
            "row",
            ui.control("sample", "Sample the prior", sample),
            text("Move to look, click to keep", "muted note"),
            *zooms,
        )
        left = card("", header("The plane of codes", ui.choice("plane", labels)), plane, tools)
        cards = left, self._measure_card(plane), column("column", *self._own_cards())
        return [self._lede(_ABOUT), row("bench manifold", *cards)]

    def _zoom_on_code(self, factor: float) -> None:
        self._zoom((self.x, self.y), factor)

    def _plane_layers(self) -> list[Layer]:
        layers = [_PRIOR, *(self._background.value or [])]
        pins = {"A": (self.from_x, self.from_y), "B": (self.to_x, self.to_y)}
        pins = {name: place for name, place in pins.items() if None not in place}
        if len(pins) == 2:
            layers.append(Lines([list(pins.values())], "green", width=2.5, alpha=0.8))
        layers += [Points("code", "green", pixels=6)] * bool(
            self.player.position or self.player.playing
        )
        layers.append(Labels(list(pins.values()), list(pins)))
        code = "code" if self.player.playing else [self._code()]
        rings = (("stage", 6), ("accent", 3))
        layers += [Points(code, "transparent", pixels=15, edge=c, edge_width=w) for c, w in rings]
        own = self._own.value
        return [*layers, Lines([own.ellipse], "warm", width=2.5)] if own else layers

    def _measure_card(self, plane: Any) -> Any:
        ui, player = self._ui, self.player
        stage = self._stage(
            "",
            player,
            label="The decoded cloud",
            view=_FRAME,
            layers=self._cloud_layers,
            caption=self._caption,
        )

        def film(k: int, field: str, colour: str, label: str, hint: str) -> Any:
            def moves() -> str:
                return f"moves {figure(self._path.value.lengths[k], 2)}" if self._path.value else ""

            layers = [Points(field, colour, pixels=1.7)]
            view = (0, 0, 2.5, 3.2)
            return self._stage(
                "small low", player, label=label, layers=layers, view=view, hint=hint, caption=moves
            )

        pins = [
            ui.hinted(
                button(f"Pin {name}", partial(self._pin, end), "pin"),
                f"Keep this code as the path’s {role}",
            )
            for name, end, role in (("A", "from", "start"), ("B", "to", "end"))
        ]
        hint = ui.text(lambda: "Pin two codes" * (None in self.values(PINS).values()), "muted note")
        films = (
            film(0, "along", "green", "The decoded path", "Through the plane"),
            film(1, "straight", "muted", "The Wasserstein interpolation", "Straight, in W₂"),
        )
        path = column("stack", row("path", column("stack", *pins, hint), *films), player)
        table = ui.hinted(self._download("CSV", "decoded.csv", self._table), "The decoded cloud")
        return card(
            "",
            header("Its measure", self._saving("manifold", table, [plane, stage], None)),
            stage,
            ui.slider("points"),
            ui.control("path", "The path between two pins", path),
        )

    def _cloud_layers(self) -> list[Layer]:
        layers, own = list[Layer](), self._comparing
        if own:
            layers += [Lines(own.moves, "muted", width=1, alpha=0.5)] if self.plan else []
            layers.append(Points(own.cloud, "warm", radius=0.045))
        if self.player.playing:
            return [Points("large", size=1.25)]
        return (
            [*layers, Points(self._decoded.value.points, size=1.25)] if self._decoded.value else []
        )

    def _caption(self) -> str:
        if own := self._comparing:
            return f"Yours in orange, rebuilt in blue: W₂ = {figure(own.distance, 2)}"
        if not (shown := self._decoded.value):
            return ""
        place = ", ".join(f"{value:z.2f}".replace("-", "−") for value in shown.code)
        return f"Code ({place})" + f", {count(len(shown.points), 'point')}" * (
            not self.player.playing
        )

    def _own_cards(self) -> list[Any]:
        ui = self._ui

        def verdict() -> str:
            found = self._decoded.value.verdict if self._decoded.value else Verdict()
            of = " in the rebuilt one" * bool(self._comparing)
            return found.markup("digit", "No classifier knows these clouds", of=of)

        def layers() -> list[Layer]:
            if not self.file:
                return [_ink(strokes.decode(self.drawing))]
            return [Points(self._own.value.cloud, "warm", radius=0.07)] if self._own.value else []

        def reading() -> str:
            label = self._own.value and self._own.value.verdict.label
            return f"Yours reads as {label}" if label else ""

        pad = self._stage(
            "low",
            layers=layers,
            view=lambda: _FRAME if self.file else (0, 0, 0.5, 0.5),
            hint=lambda: "" if self.drawing or self.file else "Draw a digit",
            caption=reading,
            pen=_ink([]),
            on_drag=self._draw,
        )
        tools = self._undo_and_clear(lambda: self.edit(drawing=""), "right bare")
        own = (
            header("Your digit", self._file_button()),
            self._files.card,
            pad,
            row("row", ui.switch("plan"), *tools),
        )
        return [card("beside", ui.text(verdict, "live brief")), card("beside grow", *own)]


def _ink(paths: list[Any]) -> Lines:
    return Lines(paths, "warm", width=0, brush=0.05)


def _rounded(place: Any, most: float = FARTHEST) -> Place:
    x, y = (round(min(max(float(value), -most), most), 3) for value in place)
    return x, y
