"""The Flow lab: a cloud runs down an energy, or along a flow that was learnt from snapshots."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from markupsafe import Markup

from sdnlab.dynamics.landscapes import LANDSCAPES
from sdnlab.lab.common.contours import contours
from sdnlab.lab.flow import film, learnt, scenes, words
from sdnlab.lab.flow.actions import FlowActions
from sdnlab.lab.flow.film import SIDES
from sdnlab.lab.flow.own import tunable
from sdnlab.lab.flow.state import PRESETS, FlowState
from sdnlab.lab.parts.charts import Curves, Series
from sdnlab.lab.parts.layers import Arrows, Layer, Lines, Points, Trails
from sdnlab.lab.parts.readings import figure, warnings
from sdnlab.lab.parts.style import RAMP
from sdnlab.lab.parts.widgets import bench, card, column, header, row, text

_HUES = (*RAMP, "green")


class FlowLab(FlowActions):
    """Its parameters have the names of its link.

    Args:
        network: a learnt flow, in place of the shipped one.
        energy: one's own. Each number in it gets a slider, and can be set in `tuning`.
    """

    title = "Flow"
    summary = "Draw two clouds and watch one flow into the other, down an energy of your choice."

    def _layout(self) -> list[Any]:
        ui, player = self._ui, self.player
        stages = [
            self._stage(
                "",
                player,
                label=label,
                layers=partial(self._layers, k),
                view=self._view,
                hint="" if k else self._hint,
                on_drag=self._drag,
            )
            for k, label in enumerate(("Drawing canvas", "The second flow"))
        ]
        second = ui.later(
            lambda: self._watching and self.compare, column("beside-stage", stages[1])
        )
        switches = [ui.switch(name) for name in ("trails", "field")]
        switches += [ui.switch("plan", lambda: self._watching), ui.switch("contours")]
        status = self._run_status(
            "Flowing", lambda: "Draw a source" if self._watching else "Loading…"
        )
        top = header(*status, row("switches", *switches))
        centre = card("centre moving loose", top, row("stages pinned", stages[0], second), player)
        mode = ui.choice("mode", {"watch": "Watch a flow", "learnt": "A learnt flow"}, "on-page")
        setup = card("", ui.section(self._scene_controls()), self._energy_controls())
        return [self._lede(words.ABOUT, mode), bench("", setup, centre, self._readings(stages))]

    def _scene_controls(self) -> Any:
        ui = self._ui
        presets = ui.picker(
            "Presets",
            {label: name for name, (label, _) in PRESETS.items()},
            lambda: None if self.file or self.source is not None else self.preset,
            lambda name: self.edit(preset=name),
            "presets four",
        )
        tool = ui.choice("tool", {"source": "Source", "target": "Target"}, lead="Draw the")
        tools = column("stack", tool, row("row fill", *self._undo_and_clear(self._clear)))
        watch = [
            ui.control("presets", "Presets", presets, lambda: self.energy is None),
            ui.control("draw", "Drawing tools", tools),
            ui.slider("points"),
        ]
        train = text(Markup('<a href="?lab=train&amp;task=flow">Learn one from your own table</a>'))
        learnt_ = [
            ui.text(lambda: words.provenance(self._learnt.value)),
            ui.switch("interaction"),
            ui.when(lambda: self._browser.whole_page, train),
        ]
        return column(
            "stack",
            header("Scene", self._file_button()),
            self._files.card,
            ui.later(lambda: self._watching, column("flat", *watch)),
            ui.later(lambda: not self._watching, column("flat", *learnt_)),
        )

    def _energy_controls(self) -> Any:
        ui = self._ui

        def named(term: str) -> Callable[[], str]:
            return lambda: f"{term}_b" if self.compare and self.side == "right" else term

        def slider(term: str, kind: str, *values: str) -> Any:
            return ui.slider(named(term), when=lambda: getattr(self, named(kind)()) in values)

        sides = ui.choice("side", {"left": "Left", "right": "Right"}, "spaced")
        self._own_sliders, self._own_for = column("flat"), None
        self._redraws.append(self._offer_own_numbers)
        box = column(
            "fields ruled",
            header("Energy", ui.switch("compare")),
            self._own_sliders,
            ui.control("compare", "Compare", sides, lambda: self.compare),
            ui.menu(named("match"), {"energy": "Energy distance"}),
            slider("blur", "match", "sinkhorn"),
            ui.menu(named("pair"), {"power": "Power law"}),
            slider("attraction", "pair", "power"),
            slider("repulsion", "pair", "power"),
            slider("reach", "pair", "gaussian", "morse"),
            ui.menu(named("potential"), {"double-well": "Double well"}),
            slider("depth", "potential", *LANDSCAPES),
            ui.slider(named("noise")),
        )
        return ui.section(box, lambda: self._watching)

    def _offer_own_numbers(self) -> None:
        if self.energy is self._own_for:
            return

        def slider(name: str, number: Any) -> Any:
            return self._ui.number(
                number,
                lambda: (self.tuning or {}).get(name, number.default),
                lambda value: self.edit(tuning={**(self.tuning or {}), name: value}),
            )

        self._own_for = self.energy
        numbers = {} if self.energy is None else tunable(self.energy).numbers
        self._own_sliders.objects = [slider(*item) for item in numbers.items()]

    def _view(self) -> tuple[float, ...]:
        if not self._watching and self._learnt.value:
            return 0, 0, *self._learnt.value.half
        own = (1.1 * target.points.abs().amax(0).numpy() for target in self._own_targets())
        return 0, 0, *np.max([scenes.half(self.preset), *own], 0).tolist()

    def _layers(self, k: int) -> list[Layer]:
        side, layers = SIDES[k], list[Layer]()
        if not self._watching:
            return _learnt_layers(self._learnt.value, self) if self._learnt.value and not k else []
        if k and not self.compare:
            return []
        terms, frame = self.sides()[k], self.player.frame
        layers += _contours(terms.potential) if self.contours else []
        targets = [self._target.value] * (terms.match != "none") + self._own_targets()
        layers += [Points(target.points, "neutral", size=1.5) for target in targets if target]
        layers += [Arrows(film.PROBES, f"{side}_field", alpha=0.6)] if self.field else []
        layers += [Lines(f"{side}_plan", "muted", width=0.7, alpha=0.35)] if self.plan else []
        layers += [Trails(side, _HUES, shades="hues")] if self.trails else []
        layers.append(Points(side, _HUES, shades="hues"))
        if frame and self.sprayed and hasattr(frame, "hues"):
            layers.append(Points(film.waiting(self, frame), "green", pixels=2, alpha=0.5))
        return layers

    def _hint(self) -> str:
        if not self._watching:
            return (
                "Small dots: the flow. Colours: the snapshots, from blue (first) to orange (last)"
            )
        adds = self.tool == "source" and self.player.position
        return "Drag to paint in more mass" if adds else f"Drag to draw the {self.tool}"

    def _readings(self, stages: list[Any]) -> Any:
        ui, player = self._ui, self.player

        def energies() -> Curves:
            past = player.frames[: player.index + 1]
            times, rows = [f.time for f in past], [[*f.energies, np.nan, np.nan] for f in past]
            lines = {side: (times, [row[k] for row in rows]) for k, side in enumerate(SIDES)}
            return Curves(lines, (0, 1) if self._watching else [f.time for f in player.frames[-1:]])

        def now() -> tuple[str, str]:
            return "Energy over time", "  |  ".join(
                map(figure, player.frame.energies if player.frames else ())
            )

        def force() -> Curves:
            return Curves({"force": self._learnt.value.force} if self._learnt.value else {}, y=[0])

        push = self._chart(
            lambda: ("Learnt push, by distance", ""),
            force,
            Series("force"),
            when=lambda: not self._watching,
        )
        table = ui.hinted(self._download("CSV", "flow.csv", self._table), "The cloud as it is now")
        return card(
            "",
            ui.text(lambda: words.formulas(self) + warnings(getattr(player.frame, "doubts", ()))),
            self._chart(now, energies, Series("left"), Series("right", "warm", "dashed")),
            push,
            ui.text(self._distance_bars),
            self._saving("flow", stages, table, self._video_button("flow")),
        )

    def _distance_bars(self) -> str:
        if not self._watching:
            return words.snapshot_distances(self._learnt.value) if self._learnt.value else ""
        if not (self._distances.value and self._aim() and self.player.frames):
            return ""
        first, now = self._distances.value
        names = ("Left", "Right") if len(now) > 1 else ("Now",)
        rows = [(name, value, True) for name, value in zip(names, now, strict=True)]
        return words.distances("Distance W₂ to the target", [("At first", first, False), *rows])


@cache
def _contours(potential: str) -> list[Lines]:
    return contours(LANDSCAPES[potential], 3.6, 2.8) if potential in LANDSCAPES else []


def _learnt_layers(found: learnt.Film, state: FlowState) -> list[Layer]:
    last = len(found.snapshots) - 1
    return [
        *(found.contours if state.contours else []),
        *(
            Points(points, RAMP, shades=np.full(len(points), 2 * k / last), alpha=0.42)
            for k, points in enumerate(found.snapshots)
        ),
        *([Arrows(found.probes, "left_field", alpha=0.6)] if state.field else []),
        *([Trails("left", "text")] if state.trails else []),
        Points("left", "text", size=0.85),
    ]
