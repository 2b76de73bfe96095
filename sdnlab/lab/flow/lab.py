"""The Flow lab: a cloud runs down an energy, or along a flow that was learnt from snapshots."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from markupsafe import Markup

from sdnlab.dynamics.landscapes import LANDSCAPES
from sdnlab.errors import InputError
from sdnlab.lab.common import models, strokes
from sdnlab.lab.common.contours import contours
from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.common.upload import Opened, Upload
from sdnlab.lab.flow import files, film, learnt, scenes, words
from sdnlab.lab.flow.film import SIDES, Course, Moment
from sdnlab.lab.flow.own import tunable
from sdnlab.lab.flow.state import PRESETS, RIGHT_TERMS, TERMS, FlowState
from sdnlab.lab.parts.charts import Curves, Series
from sdnlab.lab.parts.gestures import Drag
from sdnlab.lab.parts.layers import Arrows, Layer, Lines, Points, Trails
from sdnlab.lab.parts.readings import figure, heading_status
from sdnlab.lab.parts.style import RAMP
from sdnlab.lab.parts.widgets import card, column, header, row, text
from sdnlab.measure import Measure
from sdnlab.models import LearntFlow

_SOURCE = ("mode", "preset", "source", "file", "points", "seed", "compare")
_TARGET = ("target", "target_file")
_ENERGY = (*TERMS, *RIGHT_TERMS, "energy", "tuning")
_FILES = {"source": "file", "target": "target_file"}
_HUES = (*RAMP, "green")
_ALONE = {"preset": "ring", "points": 400, "pair": "none"}  # a scene for one's own energy


class FlowLab(Dashboard, FlowState):
    """Args:
    network: a learnt flow, in place of the shipped one.
    energy: one's own. Each number in it gets a slider, and can be set in `tuning`.
    """

    title = "Flow"
    summary = "Draw two clouds and watch one flow into the other, down an energy of your choice."
    _undoable = ("preset", "source", "file", *_TARGET)
    _undone_too = ("points", "compare", *TERMS, *RIGHT_TERMS)
    _kind = LearntFlow

    def __init__(self, network: object = None, **params: Any):
        is_alone = params.get("energy") is not None and "preset" not in params
        super().__init__(network, **_ALONE | params if is_alone else params)

    @property
    def _watching(self) -> bool:
        return self.mode == "watch"

    def _prepare(self) -> None:
        self.player = self._new_player(lambda last: film.frames_after(self._frozen(), last))
        self._before, self._joined = "", 0
        watching, learning = (
            (lambda: () if self._watching else None),
            (lambda: None if self._watching else ()),
        )
        self._source = self._compute(
            scenes.source, _SOURCE, more=lambda: (), then=self._begin, quick=True
        )
        on = (*_SOURCE, *_TARGET, "match", "match_b")
        self._target = self._compute(scenes.target, on, more=watching, quick=True)
        self._learnt = self._compute(
            _learnt_film,
            ("interaction", "seed", "trained", "network"),
            more=learning,
            then=self._begin,
        )
        self._compute(
            _measured, (), more=self._unmeasured, then=lambda pair: self.player.amend(*pair)
        )
        self._distances = self._compute(_distances, (), more=self._to_measure)
        self.param.watch(
            lambda *_: setattr(self.player, "playing", False), ["mode", "preset", "source", "file"]
        )
        self.param.watch(lambda *_: self._steer(), [*_ENERGY, *_TARGET])
        self.param.watch(self._layers_changed, ["field", "plan"])

    def _implied(self, changed: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        if "preset" in changed:
            usual = self.defaults("source", "file", "compare", *_TARGET, *TERMS, *RIGHT_TERMS)
            return usual | self.bundle(values)
        more = {_FILES[name]: None for name in _FILES if name in changed}
        more |= {"tuning": None} if "energy" in changed else {}
        if values.get("compare"):
            more["side"] = "right"
            if self.values(RIGHT_TERMS) == self.defaults(
                *RIGHT_TERMS
            ):  # the same, but for the distance
                more |= dict(zip(RIGHT_TERMS, self.values(TERMS).values(), strict=True))
                more["match_b"] = {"sinkhorn": "energy", "energy": "sinkhorn"}.get(
                    self.match, "none"
                )
        return more

    def _mended(self, changed: Any) -> dict[str, Any]:
        more = super()._mended(changed)
        self.sides()  # raises if one's own energy or its tuning is amiss
        is_given = "network" in more or ("trained" in changed and self.trained and not more)
        return more | ({"mode": "learnt"} if is_given else {})

    # The run

    def _begin(self, *_: object) -> None:
        self._assign(sprayed="")
        if not self._watching:
            found = getattr(self, "_learnt", None) and self._learnt.value
            self.player.load(*found.frames if found else [])
        else:
            source = self._source.value
            self.player.load(*[film.first_frame(source, self.compare)] if source else [])

    _restart = _begin

    def _steer(self) -> None:
        """The flow goes on from where it is, under the settings as they are now."""
        if self._watching:
            was_at_rest = self.player.finished
            self.player.steer()
            self.player.playing |= was_at_rest

    def _layers_changed(self, *_: object) -> None:
        if self._watching and not self.player.finished:
            self.player.steer()

    def _course(self) -> Course:
        return Course.of(self, self._target.value)

    def _is_steered(self) -> bool:
        made_by = {frame.made_by for frame in self.player.frames} if self._watching else set()
        return len(self.player.frames) > 1 and bool(
            made_by - {"", self._course().mark} or self.sprayed
        )

    def _unmeasured(self) -> tuple | None:
        """The frame at a pause, if it lacks a layer, or is the last and has another's energy."""
        player = self.player
        if not (self._watching and player.frames) or self._source.busy or self._target.busy:
            return None
        frame, course = player.frames[0] if player.playing else player.frame, self._course()
        is_stale = frame.made_by != course.mark and (
            frame is player.frames[-1] or not frame.made_by
        )
        planned = frame.left_plan is not None or frame.right_plan is not None or not course.target
        lacks = (self.field and frame.left_field is None) or (self.plan and not planned)
        return (frame, course, is_stale) if is_stale or (lacks and not player.playing) else None

    def _to_measure(self) -> tuple | None:
        frames, target = self.player.frames, self._aim()
        if not (self._watching and frames and target) or self._source.busy:
            return None
        return frames[0], self.player.measured, target

    def _own_targets(self) -> list[Measure]:
        return [] if self.energy is None else tunable(self.energy).targets

    def _aim(self) -> Measure | None:
        return self._target.value or next(iter(self._own_targets()), None)

    # Files and the pointer

    def _axes(self) -> Sequence[str]:
        return "xy"

    def _slot(self, purpose: str) -> str:
        return _FILES[self.tool]

    def _read(self, state: Any, upload: Upload, slot: str, options: dict[str, Any]) -> Opened:
        return files.read(upload, state.points, options)

    def _accept(self, slot: str, file: Opened) -> None:
        self.edit(**{slot: file}, mode="watch", **self._matching() if slot != "file" else {})

    def _matching(self) -> dict[str, str]:
        return {"match": "sinkhorn"} if self.match == "none" else {}

    def _table(self) -> Callable[[], bytes]:
        if not self.player.frames:
            raise InputError("There is no cloud to save.")
        if self._watching:
            return partial(files.as_csv, self.player.frame)
        return partial(files.learnt_csv, self._learnt.value, self.player.index)

    def _drag(self, drag: Drag) -> None:
        slot = _FILES[self.tool]
        if not self._watching:
            return
        if drag.began:
            self._spraying = self.tool == "source" and bool(
                self.player.position or self.player.playing
            )
            self._before = (
                self.sprayed
                if self._spraying
                else ""
                if getattr(self, slot)
                else getattr(self, self.tool)
            )
            self._joined = 0
            if not self._spraying:
                self._remember()
        if self._spraying:
            self._spray(drag)
        else:
            drawn = {
                self.tool: strokes.with_stroke(self._before, drag.path / scenes.UNIT),
                slot: None,
            }
            self._assign(**drawn, **self._matching() if self.tool == "target" else {})

    def _spray(self, drag: Drag) -> None:
        """Adds mass along the drag, which joins the flow a handful at a time."""
        path = np.repeat(drag.path, 2, 0)[: film.MAX_PAINTED]
        scatter = np.random.default_rng(len(self._before)).triangular(
            -0.12, 0, 0.12, (film.MAX_PAINTED, 2)
        )
        room = film.MAX_PAINTED - sum(map(len, strokes.decode(self._before)))
        if room > 0:
            points = (path + scatter[: len(path)])[:room]
            self._assign(sprayed=strokes.with_stroke(self._before, points / scenes.UNIT))
            if drag.ended or len(points) >= self._joined + 40:
                self._joined = len(points)
                self._steer()

    def _clear(self) -> None:
        self.edit(source="", target="", tool="source")

    # Views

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
        top = header(ui.text(self._progress, "live"), self._afresh(), row("switches", *switches))
        centre = card("centre", top, row("stages", stages[0], second), player)
        mode = ui.choice("mode", {"watch": "Watch a flow", "learnt": "A learnt flow"}, "on-page")
        setup = card("", ui.section(self._scene_controls()), self._energy_controls())
        return [self._lede(words.ABOUT, mode), row("bench", setup, centre, self._readings(stages))]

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

    def _progress(self) -> str:
        empty = "Draw a source" if self._watching else "Loading…"
        return heading_status(self._player_words("Flowing") if self.player.frames else empty)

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
            ui.text(lambda: words.formulas(self)),
            self._chart(now, energies, Series("left"), Series("right", "warm", "dashed")),
            push,
            ui.text(self._distance_bars),
            self._saving("flow", table, stages, player),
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


def _learnt_film(state: FlowState) -> learnt.Film:
    return learnt.film(models.shown_by(state, LearntFlow, "flow"), state.interaction, state.seed)


def _measured(_: FlowState, frame: Moment, course: Course, is_stale: bool) -> tuple[Moment, Moment]:
    """A frame that only lacked a layer keeps the energies that it had when it happened."""
    kept = {} if is_stale else {"energies": frame.energies, "made_by": frame.made_by}
    return frame, film.measured(frame, course).replace(end=frame.end, **kept)


def _distances(
    _: FlowState, first: Moment, now: Moment, target: Measure
) -> tuple[float, list[float]]:
    return film.distances(first, target)[0], film.distances(now, target)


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
