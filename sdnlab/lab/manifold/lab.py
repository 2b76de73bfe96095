"""The Manifold lab: the pointer picks a code, and the VAE's decoder turns it into a measure."""

from functools import partial
from typing import Any

import numpy as np

from sdnlab.lab.common import strokes
from sdnlab.lab.manifold import codes
from sdnlab.lab.manifold.actions import ManifoldActions
from sdnlab.lab.manifold.state import EXTENT, PINS
from sdnlab.lab.parts.layers import Labels, Layer, Lines, Points, circle
from sdnlab.lab.parts.readings import Verdict, count, figure
from sdnlab.lab.parts.widgets import bench, button, card, column, header, heading, pile, row, text

_ABOUT = (
    "A VAE keeps two numbers of each digit. Its decoder joins them to noise, and so gives a "
    "measure, at any number of points."
)
_FRAME = (0, 0, 2.5, 2.5)
_PRIOR = Lines([circle([0, 0], radius) for radius in (1, 2)], "neutral", width=1.2)


class ManifoldLab(ManifoldActions):
    """Its parameters have the names of its link.

    Args:
        network: a VAE of 2-D clouds with 2-D codes, in place of the shipped one.
    """

    title = "Manifold"
    summary = "Glide over a plane of codes, and watch a VAE’s cloud morph from digit to digit."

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
        labels = {
            "points": "Points",
            "densities": "Densities",
            "data": "Your data" if self.is_own else "Test digits",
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
            text("Move to look, click to keep", "muted note wide-only"),
            *zooms,
        )
        title = text(heading("The plane of codes"), "wide-only")
        left = card("first", header(title, ui.choice("plane", labels)), plane, tools)
        cards = left, self._measure_card(plane), pile(*self._own_cards())
        return [self._lede(_ABOUT), bench("manifold", *cards)]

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
            "pinned half",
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
            "measure loose",
            header("Its measure", self._saving("manifold", [plane, stage], table)),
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
        return [
            card("beside pinned half", ui.text(verdict, "live brief")),
            card("beside grow own", *own),
        ]


def _ink(paths: list[Any]) -> Lines:
    return Lines(paths, "warm", width=0, brush=0.05)
