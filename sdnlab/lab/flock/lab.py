"""The Flock lab: the network foresees the limit, and the simulation flies into it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from markupsafe import Markup

from sdnlab.lab.flock import flight, scenes, tracked
from sdnlab.lab.flock.flight import MEASURED_IN_FLIGHT, Flight, Scene
from sdnlab.lab.flock.scenes import PRESETS
from sdnlab.lab.flock.state import DYNAMICS, FlockState
from sdnlab.lab.parts.charts import Curves, Series
from sdnlab.lab.parts.layers import (
    Arrows,
    Darts,
    Density,
    Ground,
    Layer,
    Lines,
    Points,
    Trails,
    segments,
)
from sdnlab.lab.parts.readings import Bar, bars, figure
from sdnlab.lab.parts.widgets import bench, button, card, column, header, heading, row

_ABOUT = Markup(
    "Each bird steers towards the velocities of the others, the near ones most: "
    '<span class="formula"><i>v</i>′<sub><i>i</i></sub> = <i>K</i> ∑<sub><i>j</i></sub> '
    "<i>w<sub>j</sub></i> <i>ψ</i>(<i>r<sub>ij</sub></i>) (<i>v<sub>j</sub></i> − "
    "<i>v<sub>i</sub></i>)</span>. A network foresees where they end."
)
_KERNELS = {
    "figures": Markup("(1 + (<i>r</i> / range)<sup>2</sup>)<sup>−exponent</sup>"),
    "text": Markup("1 / (1 + (<i>r</i> / range)<sup>exponent</sup>)"),
}
_GHOST = "where the network says they will end"
_UNITS = {"file": "As in the file", "fitted": "Fitted to the birds"}
_COLOURS = ("accent", "warm", "green", "pink")
_AS_IN_THE_PAPER = list(FlockState().dynamics())


class FlockLab(tracked.TrackViews):
    """Its parameters have the names of its link.

    Args:
        network: a flock predictor or a law of motion, in place of the shipped one.
    """

    title = "Flock"
    summary = (
        "Paint flocks, and see a network foresee their end. Or watch a law learnt from tracks."
    )

    def _has_flocks(self) -> bool:
        return self.mode == "flocks"

    def _has_tracks(self) -> bool:
        return self.mode == "tracks"

    def _is_solid(self) -> bool:
        return bool(self.player.frames) and self.player.frame.birds.shape[1] == 6

    def _layout(self) -> list[Any]:
        ui, player = self._ui, self.player
        sky = self._stage(
            "pinned",
            player,
            layers=self._layers,
            view=self._least_view,
            follows="view",
            hint=self._hint,
            caption=lambda: self._tracks_caption() or _GHOST * bool(self._predicted()),
            turns=self._is_solid,
            grips=lambda: (
                [] if player.position else [scenes.tip(f).tolist() for f in self.painted()]
            ),
        )
        ui.follow(
            sky,
            on_drag=lambda: self._drag if self._has_flocks() and not self._is_solid() else None,
            css_classes=lambda: ["stage", "pinned"] + ["swatch"] * self._has_flocks(),
        )
        both = (ui.switch(name, lambda: not self._is_solid()) for name in ("ghost", "trails"))
        switches = ui.when(self._has_flocks, row("switches", *both))
        centre = card(
            "centre moving loose",
            header(
                *self._run_status(
                    "Flying", lambda: "No birds yet" if self._has_flocks() else "No tracks yet"
                ),
                switches,
            ),
            sky,
            player,
        )
        mode = ui.choice("mode", {"flocks": "Flocks", "tracks": "Tracks"}, "on-page")
        readings = (
            ui.when(self._has_flocks, self._readings()),
            ui.later(self._has_tracks, self._tracks_readings()),
        )
        return [
            self._lede(lambda: _ABOUT if self._has_flocks() else tracked.ABOUT, mode),
            bench("", self._setup(sky), centre, *readings),
        ]

    def _setup(self, sky: Any) -> Any:
        ui = self._ui
        presets = ui.picker(
            "Presets",
            {label: name for name, (label, _) in PRESETS.items()},
            lambda: None if self.file_birds or self.flocks is not None else self.preset,
            lambda name: self.edit(preset=name),
            "presets",
        )
        tools = row("row fill", *self._undo_and_clear(self._clear))
        scene = column(
            "stack",
            header("Scene", self._file_button()),
            ui.control("presets", "Presets", presets, self._has_flocks),
            self._files.card,
            ui.when(self._idle_file, ui.text(self._idle_file, "muted")),
            ui.slider("brush", when=lambda: self._has_flocks() and not self.file_birds),
            ui.menu("units", _UNITS, lambda: self._has_flocks() and self.file_birds),
            ui.when(self._scale, ui.text(self._scale, "muted small")),
            ui.control("draw", "Undo and Clear", tools, lambda: self._has_flocks() or self.file),
        )
        usual = self.defaults("birds", *DYNAMICS)
        paper = button("As in the paper", lambda: self.edit(**usual), "reset", "quiet")
        formula = Markup('<p class="formula small"><i>ψ</i>(<i>r</i>) = {}</p>')
        dynamics = column(
            "fields ruled",
            header("Dynamics", ui.control("paper", "As in the paper", paper)),
            ui.slider("birds", when=lambda: not self.file_birds),
            *map(ui.slider, DYNAMICS[1:]),
            ui.choice("kernel", classes="spaced", lead="Kernel of the"),
            ui.text(lambda: formula.format(_KERNELS[self.kernel])),
        )
        table = ui.hinted(self._download("CSV", "flock.csv", self._table), "The trajectory so far")
        saving = self._saving("flock", [sky], table, self._video_button("flock"), classes="ruled")
        tracks = ui.later(self._has_tracks, column("stack", *self._tracks_controls()))
        return card("", ui.section(scene), ui.section(dynamics, self._has_flocks), tracks, saving)

    def _clear(self) -> None:
        self.edit(**{"flocks": ""} if self._has_flocks() else {"file": None})

    def _scale(self) -> str:
        if not (self._birds and self.file_birds):
            return ""
        return f"The paper’s dynamics are applied at {self._birds.units}, in the file’s units."

    def _idle_file(self) -> str:
        if self.file_birds if self._has_tracks() else self.file_tracks:
            return f"It is on show under {'Flocks' if self._has_tracks() else 'Tracks'}."
        return ""

    def _predicted(self) -> Scene | None:
        """The scene, if its prediction is on show."""
        found = self._birds
        return found if found and found.predicted is not None and self.ghost else None

    def _layers(self) -> list[Layer]:
        if self._replay:
            return self._tracks_layers()
        layers: list[Layer] = [Ground()]
        if found := self._predicted():
            layers.append(
                Density(
                    found.limit,
                    weights=found.first.weights,
                    blur=_blur(found),
                    shift="centre",
                    alpha=0.62,
                )
            )
        layers += [Trails("birds", _COLOURS, shades="groups")] * (
            self.trails and not self._is_solid()
        )
        layers.append(Darts("birds", _COLOURS, shades="groups", about="centre"))
        if (flocks := self.painted()) and not (self.player.position or self.player.playing):
            tips = [scenes.tip(flock) for flock in flocks]
            shafts = segments([flock.path.mean(0) for flock in flocks], tips)
            layers += [
                Lines(shafts, "stage", width=6),
                Lines(shafts, "text", width=2.5),
                Points(tips, "card", pixels=12, edge="text"),
                Arrows(tips, [flock.velocity for flock in flocks], "text", width=2, pixels=12),
            ]
        return layers

    def _least_view(self) -> tuple[float, ...]:
        """It holds the arrows at the start, and the prediction unless that lies far off."""
        if self._replay:
            return 0, 0, 1e-30, 1e-30
        half = np.array([1, 1] if self.file_birds else [9.5, 6])
        if not (self.player.position or self.player.playing):
            half = np.max([half, *(1.1 * abs(scenes.tip(flock)) for flock in self.painted())], 0)
        if found := self._predicted():
            farthest = 2.5 * max(*half, *found.first.view[2:])
            reach = 1.1 * abs(found.limit + found.first.centre).max(0)
            half = np.maximum(half, reach.clip(max=farthest))
        return 0, 0, *half.tolist()

    def _hint(self) -> str:
        if self._replay:
            return self._tracks_hint()
        if self.player.playing:
            return ""
        if self._is_solid():
            return "Drag to turn"
        if self.player.position:
            return "Tap the sky to go back to the start"
        aim = "Drag an arrow to aim a flock, or drag elsewhere to paint one"
        return aim if self.painted() else "Drag to paint a flock"

    def _readings(self) -> Any:
        def chart(
            name: str, reading: Callable[[Flight], str], y: list[float], *series: Series
        ) -> Any:
            def curves() -> Curves:
                found = self._birds
                past = self.player.frames[: self.player.index + 1] if found else []
                length, time = found.units if found else (1, 1)
                lines = {
                    s.name: ([f.time for f in past], [getattr(f, s.name) for f in past])
                    for s in series
                }
                return Curves(lines, (0, 100 * time), [end * length / time for end in y])

            def caption() -> tuple[str, str]:
                return name, reading(self.player.frame) if self._birds else ""

            return self._chart(caption, curves, *series, when=self._has_flocks)

        both = Markup('<u class="key">x</u> = {} <u class="key warm">y</u> = {}')
        return card(
            "",
            self._ui.text(self._scores, "guess"),
            chart("Velocity spread", lambda f: self._speed(f.spread), [0], Series("spread")),
            chart(
                "Mean velocity",
                lambda f: both.format(self._speed(f.vx), self._speed(f.vy)),
                [-0.05, 0.05],
                Series("vx"),
                Series("vy", "warm", "dashed"),
            ),
            chart("Diameter", lambda f: figure(f.diameter), [0], Series("diameter")),
        )

    def _scores(self) -> Markup:
        player, found = self.player, self._birds
        if found and found.predicted is None:
            return Markup('{}<p class="warning">{}</p>').format(
                heading("No prediction"), f"Outside what the network learnt: {found.doubt}."
            )
        score = self._score.value if player.index else None
        what = (
            "the flock’s limit"
            if player.frames and player.frame.end == flight.FLOCKED
            else "the flock now"
        )
        if player.playing and len(player.frame.birds) > MEASURED_IN_FLIGHT:
            what = f"{MEASURED_IN_FLIGHT} birds now"
        rows = [
            Bar(
                name,
                score[k] / (max(score) or 1) if score else 0,
                figure(score[k]) if score else "",
                not k,
            )
            for k, name in enumerate(("Prediction", "Nothing moves"))
        ]
        flown = [frame.dynamics[:-1] for frame in player.frames[1 : player.index + 1]]
        doubt = found and found.doubt
        if found and any(used != _AS_IN_THE_PAPER for used in [list(self.dynamics()), *flown]):
            doubt = "it knows only the dynamics of the paper’s figures"
        return Markup('{}<p class="muted">{}</p>{}<p class="warning">{}</p>').format(
            heading("How good is the guess?"),
            f"Distance W₂ to {what}" if score else "Play to measure the distance W₂",
            bars(rows, "Distances"),
            f"Outside what the network learnt: {doubt}." if doubt else "",
        )

    def _speed(self, value: float) -> str:
        length, time = self._birds.units if self._birds else (1, 1)
        return "0" if abs(value) < 5e-4 * length / time else figure(value)


def _blur(found: Scene) -> float:
    return max(0.55, 0.035 * np.ptp(found.limit, axis=0).max().item())
