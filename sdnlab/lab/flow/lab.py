"""The Flow lab: a cloud runs down an energy, or along a flow that was learnt from snapshots."""

import copy
from collections.abc import Callable, Mapping, Sequence, Set
from functools import cache, partial
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
import panel as pn
import param
from panel.viewable import Viewable
from param.parameterized import batch_call_watchers

from sdnlab.data.snapshots import Snapshots
from sdnlab.dynamics import Energy
from sdnlab.dynamics.landscapes import LANDSCAPES
from sdnlab.dynamics.named import FAMILIES
from sdnlab.errors import InputError
from sdnlab.lab.base import Lab
from sdnlab.lab.components.contours import contours
from sdnlab.lab.components.figures import STYLES, Line, LineChart
from sdnlab.lab.components.gestures import Drag
from sdnlab.lab.components.layers import Arrows, Layer, Lines, Points, Trails
from sdnlab.lab.components.player import Frame
from sdnlab.lab.components.readings import figure, warning_list
from sdnlab.lab.components.references import Reference, linked, watch
from sdnlab.lab.components.saved_page import StageState
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.style import RAMP
from sdnlab.lab.components.widgets import bench, button, card, column, header, row, text
from sdnlab.lab.concurrency.cache import CacheKey
from sdnlab.lab.concurrency.computed import Computed
from sdnlab.lab.flow import captions, fates, files, film, learnt, scenes
from sdnlab.lab.flow.film import SIDES, Course, FlowFrame
from sdnlab.lab.flow.own import tunable
from sdnlab.lab.flow.settings import (
    MAX_POINTS,
    PRESETS,
    RIGHT_TERMS,
    TERMS,
    WITH_REACH,
    FlowSettings,
)
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.inputs.strokes import Strokes
from sdnlab.lab.inputs.upload import DroppedFile, Upload
from sdnlab.lab.playback import PlayerLab
from sdnlab.lab.settings import File, ModelKey, PythonOnly
from sdnlab.measure import Measure
from sdnlab.models import LearntFlow
from sdnlab.models.flow_parts import Gains

_HUES = (*RAMP, "green")
_SOURCE = ("mode", "preset", "source", "file", "points", "seed", "compare")
_TARGET = ("target", "target_file")
_ENERGY = (*TERMS, *RIGHT_TERMS, "energy", "tuning")
_MATCHES = {
    "energy": "Energy distance",
    "gaussian": "Gaussian kernel",
    "laplacian": "Laplacian kernel",
}
_FILES = {"source": "file", "target": "target_file"}
_ALONE = {"preset": "ring", "points": 400, "pair": "none"}  # a scene for one's own energy
_LEARNT_PART = "A factor on what was learnt"
_PUSH = "Learnt push, by distance"
_MODEL = "trained", "network", "snapshots_file"
_TABLE = "snapshots_file", "counts"
_GAINS = "growth", "diffusion", "interaction"
_ASKED = "_learnt.value", "_fan.value", "_ancestry.value", "group", "cell", "frame", *_GAINS
_RUN = "_playhead", "_source.value", "_target.value", "_learnt.value"
_LEAD, _LOOK_AHEAD = 10, 60  # in play, frames between these distances ahead are given their layers


class FlowLab(PlayerLab):
    """Its parameters have the names of its link.

    Args:
        network: a learnt flow, in place of the shipped one.
        energy: one's own. Each number in it gets a slider, and can be set in `tuning`.
    """

    title = "Flow"
    summary = "Draw two clouds and watch one flow into the other, down an energy of your choice."
    scene_parameters = *_SOURCE, *_MODEL, *_GAINS, "counts"
    settings_type, model_type = FlowSettings, LearntFlow
    bundles: ClassVar = {name: {"points": 1000, **values} for name, (_, values) in PRESETS.items()}
    unlinked = (*Lab.unlinked, "tool", "side", "sprayed", "fitted")
    view_only = (*PlayerLab.view_only, "tool", "side")

    energy = PythonOnly(doc="One's own: an `Energy`, or a function from numbers to one")
    tuning = PythonOnly(doc="Values for its numbers, by name")

    mode: param.Selector[str] = param.Selector(objects=["watch", "learnt"], label="Mode")
    preset: param.Selector[str] = param.Selector(objects=list(PRESETS))
    source = Strokes(None, allow_None=True, doc="Drawn, in place of the preset's")
    target = Strokes(None, allow_None=True, doc="Drawn, in place of the preset's")
    target_file = File(doc="The file that the visitor dropped as the target")
    tool: param.Selector[str] = param.Selector(
        objects=["source", "target"], label="Draw or load the"
    )
    sprayed = Strokes("", doc="The points painted into this run")
    points = param.Integer(500, bounds=(10, MAX_POINTS), step=10, label="Points")

    pair: param.Selector[str] = param.Selector(objects=["none", *FAMILIES], label="Pairs")
    attraction = param.Number(
        3,
        bounds=(2, 5),
        step=0.1,
        label="Pull a",
        doc="An exponent: the higher, the harder far points attract",
    )
    repulsion = param.Number(
        1,
        bounds=(0, 2),
        step=0.1,
        label="Push b",
        doc="An exponent: the lower, the harder near points repel",
    )
    reach = param.Number(0.3, bounds=(0.1, 1), step=0.05, label="Range ℓ")
    potential: param.Selector[str] = param.Selector(
        objects=["none", *LANDSCAPES], label="Potential"
    )
    depth = param.Number(1, bounds=(0.1, 3), step=0.1, label="Depth c")
    noise = param.Number(0, bounds=(0, 0.3), step=0.01, label="Noise T", doc="The temperature")
    match: param.Selector[str] = param.Selector(
        objects=["sinkhorn", "energy", "unbalanced", "gaussian", "laplacian", "none"],
        label="To target",
    )
    blur = param.Number(0.02, bounds=(0.01, 0.6), step=0.01, label="Blur", doc="Hides finer detail")
    width = param.Number(
        0.5, bounds=(0.2, 2), step=0.05, label="Reach", doc="What lies much farther off is ignored"
    )

    compare = param.Boolean(False, label="Compare", doc="Run two energies on one clock")
    side: param.Selector[str] = param.Selector(objects=["left", "right"], label="Side")
    pair_b, attraction_b, repulsion_b, reach_b = map(
        copy.copy, (pair, attraction, repulsion, reach)
    )
    potential_b, depth_b, noise_b = map(copy.copy, (potential, depth, noise))
    match_b, blur_b, width_b = map(copy.copy, (match, blur, width))

    snapshots_file = File(doc="The table that the visitor dropped, to learn a flow from")
    fitted = ModelKey("The flow that was learnt from it, which a restart need not learn again")
    counts = param.Boolean(False, label="Counts", doc="Its numbers of rows are the population’s")
    growth = param.Number(1, bounds=(0, 2), step=0.1, label="Growth", doc=_LEARNT_PART)
    diffusion = param.Number(1, bounds=(0, 3), step=0.1, label="Noise", doc=_LEARNT_PART)
    interaction = param.Number(1, bounds=(0, 3), step=0.1, label="Interaction", doc=_LEARNT_PART)
    cell = param.Integer(-1, bounds=(-1, 999_999), doc="The tapped one, whose futures fan out")
    frame = param.Integer(
        -1, bounds=(-1, learnt.FRAMES - 1), doc="Where `cell` was tapped; −1 among the snapshots"
    )
    group = Strokes("", doc="A loop around some cells of the last snapshot")

    trails = param.Boolean(False, label="Trails")
    field = param.Boolean(False, label="Velocity", doc="Where a point would go from each place")
    plan = param.Boolean(False, label="Plan", doc="The optimal transport plan to the target")
    contours = param.Boolean(True, label="Contours", doc="The potential’s level lines")

    def __init__(self, network: object = None, **params: Any):
        is_alone = params.get("energy") is not None and "preset" not in params
        super().__init__(network, **_ALONE | params if is_alone else params)

    def setup(self) -> None:
        watching, learning = self.equals("mode", "watch"), self.equals("mode", "learnt")
        self.player = self.new_player(lambda last: film.frames_after(self.settings, last))
        # Each mode has its own frames, so they go before the history or any view hears of it.
        self.param._watch(lambda _: self.player.load(), ["mode"], precedence=-3)
        self._joined, self._spraying = 0, False
        self._has_right = False  # of a comparison that was switched off in this scene
        self.param.watch(self._note_right, ["compare", "preset"])
        self._source = self.compute(scenes.source, _SOURCE, then=self._begin, quick=True)
        on: tuple[str, ...] = (*_SOURCE, *_TARGET, "match", "match_b")
        self._target = self.compute(scenes.target, on, when=watching, quick=True)
        self._fit = self.compute(files.learn, _TABLE, when=learning, then=self._hold_fit)
        on = (*_MODEL, "training_data", "counts", *_GAINS, "seed")
        self._learnt: Computed[learnt.Film | None] = self.compute(
            _learnt_film, on, more=self._fitted, then=self._begin
        )
        filmed = pn.bind(lambda found: found and (found,), self._learnt.param.value)
        self._fan = self.compute(fates.fan, ("cell", "frame", "group"), more=filmed)
        self._ancestry = self.compute(_ancestry, ("group",), more=filmed)
        self.compute(_measured, more=self._unmeasured, then=self._amend)
        self.compute(_with_layers, more=self._without_layers, then=self._amend)
        self._distances = self.compute(_distances, (*TERMS, *RIGHT_TERMS), more=self._to_measure)

    @property
    def _watching(self) -> bool:
        return self.mode == "watch"

    @param.depends("mode", "snapshots_file", "counts", "_fit.value")
    def _fitted(self) -> tuple[models.StoredModel | None] | None:
        return None if self._watching else (self._fit.current,)

    def _hold_fit(self, own: models.StoredModel | None) -> None:
        if own and self._fit.is_current and not self.fitted:
            self.files.hold_model(key := models.put(models.StoredModel(own.model), own.key))
            self.amend(fitted=key)

    def _answers(self) -> tuple[fates.Fan | None, fates.Ancestry | None]:
        """Return the answers to the tap and the circle, but none that is of other settings."""
        if not self._learnt.current:
            return None, None
        return self._fan.current, self._ancestry.current

    def _note_right(self, *events: Any) -> None:
        if not self.compare:
            self._has_right = all(event.name == "compare" for event in events)

    def _implied(self, values: Mapping[str, Any]) -> dict[str, Any]:
        if "preset" in values:
            names = "source", "file", "sprayed", "compare", *_TARGET, *TERMS, *RIGHT_TERMS
            return self.defaults(*names) | self.bundle(values)
        more: dict[str, Any] = {slot: None for name, slot in _FILES.items() if name in values}
        more |= {name: None for name, slot in _FILES.items() if values.get(slot)}
        more |= {"tuning": None} if "energy" in values else {}
        if values.keys() & set(_MODEL):
            more |= self.defaults("cell", "frame", "group", "snapshots_file")
        before = self.history.present.values
        if any({**more, **values}.get(name, before[name]) != before[name] for name in _TABLE):
            more["fitted"] = ""
        if any(values[name] != before[name] for name in _SOURCE if name in values):
            more["sprayed"] = ""
        if values.get("compare"):
            more["side"] = "right"
            is_unset = self.values(RIGHT_TERMS) == self.defaults(*RIGHT_TERMS)
            if is_unset and not self._has_right:  # the same, but for the distance
                more |= dict(zip(RIGHT_TERMS, self.values(TERMS).values(), strict=True))
                more["match_b"] = {"sinkhorn": "energy", "none": "none"}.get(self.match, "sinkhorn")
        return more

    def _constrain(self, changed: Set[str]) -> dict[str, Any]:
        FlowSettings(self.values()).sides()  # raises if one's own energy or its tuning is amiss
        numbers = {} if self.energy is None else tunable(self.energy).numbers
        tuning = {name: number.default for name, number in numbers.items()} | (self.tuning or {})
        is_given = any(getattr(self, name) for name in changed & set(_MODEL))
        return {"tuning": tuning} | (
            {"mode": "learnt"} if is_given and "mode" not in changed else {}
        )

    def _adopt(self, network: object) -> object:
        if isinstance(network, Energy):
            raise InputError("an energy goes in by name, as FlowLab(energy=...)")
        return super()._adopt(network)

    # The run

    def _begin(self, *_: object) -> None:
        if not self._watching:
            found = self._learnt.value
            self.player.load(*found.frames if found else [])
        else:
            source = self._source.value
            self.player.load(*[film.first_frame(source, self.compare)] if source else [])

    def _is_changing(self) -> bool:
        return super()._is_changing() or self._fit.is_pending or self._learnt.is_pending

    def _restart(self) -> None:
        self._begin()
        self.edit(sprayed="")

    @param.depends("preset", "source", "file", watch=True)
    def _pause(self) -> None:
        self.player.playing = False

    @param.depends(*_ENERGY, *_TARGET, watch=True)
    def _steer(self) -> None:
        """Let the flow go on from where it is, under the settings as they are now."""
        if self._watching and self._source.is_current:
            was_at_rest = self.player.finished
            self.player.steer()
            self.player.playing |= was_at_rest

    @param.depends("sprayed", watch=True)
    def _take_back_mass(self) -> None:
        """Go back to before the frames that hold mass which is no longer painted."""
        player, most = self.player, sum(map(len, strokes.decode(self.sprayed)))
        if self._source.is_current and player.frames and film.painted(player.frames[-1]) > most:
            player.truncate(sum(film.painted(frame) <= most for frame in player.frames))

    def _course(self) -> Course:
        return Course.of(self.settings, self._target.value)

    def _is_steered(self) -> bool:
        made_by = {frame.made_by for frame in self.player.frames} if self._watching else set()
        return len(self.player.frames) > 1 and bool(
            made_by - {"", self._course().mark} or self.sprayed
        )

    def _was_steered(self, frames: Sequence[Any]) -> bool:
        marks = {getattr(frame, "made_by", "") for frame in frames} - {""}
        return len(marks) > 1 or len(frames[-1].left) != len(frames[0].left)

    @property
    def _is_ready(self) -> bool:
        """Whether the player holds a flow of the present source, and the target is made."""
        is_current = self._source.is_current and self._target.is_current
        return self._watching and is_current and bool(self.player.frames)

    @param.depends(*_RUN, *_ENERGY)
    def _unmeasured(self) -> tuple[FlowFrame, Course] | None:
        """Return the frame that has no energy yet, or that ends the run and has another's."""
        player = self.player
        if not self._is_ready:
            return None
        frame, course = player.frames[0] if player.playing else player.frame, self._course()
        is_stale = frame is player.frames[-1] and frame.made_by != course.mark
        return (frame, course) if is_stale or not frame.made_by else None

    @param.depends(*_RUN, "field", "plan")
    def _without_layers(self) -> tuple[tuple[FlowFrame, ...], Course] | None:
        """Return the next frames to show that lack a layer, and the course that made them."""
        player = self.player
        if not (self._is_ready and (self.field or self.plan)):
            return None
        start, stop = (_LEAD, _LOOK_AHEAD) if player.playing else (0, 1)
        soon, settings = player.frames[player.index + start : player.index + stop], self.settings
        lacking = [frame for frame in soon if frame.made_by and film.lacks_layers(frame, settings)]
        for _, alike in groupby(lacking[:_LEAD], _alike):
            frames = tuple(alike)
            return frames, self._course_of(frames[0])
        return None

    def _course_of(self, frame: FlowFrame) -> Course:
        return Course.of(self._settings_of(frame), film.target_of(frame))

    def _settings_of(self, frame: FlowFrame) -> FlowSettings:
        """Return the settings that made a frame. Its terms are checked as a link's are."""
        link = {
            name + end: text
            for terms, end in zip(frame.terms, ("", "_b"), strict=False)
            for name, text in terms.items()
        }
        tuning = dict(zip(self.tuning, frame.tuning, strict=False))
        return FlowSettings(self.values() | self.from_link(link)[0] | {"tuning": tuning})

    def _amend(self, pairs: Sequence[tuple[FlowFrame, FlowFrame]]) -> None:
        with batch_call_watchers(self.player):
            for old, new in pairs:
                self.player.amend(old, new)

    @param.depends(*_RUN, "energy")
    def _to_measure(self) -> tuple | None:
        if not (self._is_ready and (target := self._aim())):
            return None
        return self.player.frames[0], self.player.measured, film.keyed(target)

    def _own_targets(self) -> list[Measure]:
        return [] if self.energy is None else tunable(self.energy).targets

    def _shown(self) -> tuple[FlowSettings, Measure | None]:
        """Return the settings and the target: in a run that was rewound, those of that moment."""
        frame, played = self.player.frame, self._played_to
        is_rewound = played is not None and self.player.index < len(played.frames) - 1
        if is_rewound and self._watching and vars(frame).get("made_by"):
            return self._settings_of(frame), film.target_of(frame)
        return self.settings, self._target.value

    def _aim(self) -> Measure | None:
        return self._shown()[1] or next(iter(self._own_targets()), None)

    # Files and the pointer

    def _axes(self) -> Sequence[str]:
        return "xy" if self._watching else ""

    def _slot(self, purpose: str) -> str:
        return _FILES[self.tool] if self._watching else "snapshots_file"

    def _uses(self, slot: str) -> bool:
        return (slot == "snapshots_file") != self._watching

    def _read(
        self, settings: FlowSettings, upload: Upload, slot: str, options: dict[str, Any]
    ) -> DroppedFile:
        if slot == "snapshots_file":
            return files.read_snapshots(upload, options)
        return files.read(upload, settings.points, options)

    def _accept(self, slot: str, file: DroppedFile) -> None:
        if isinstance(file.value, Snapshots):
            self.edit(mode="learnt", snapshots_file=file)
            return
        matching = self._matching(self.side) if slot == "target_file" else {}
        self.edit(mode="watch", **{slot: file}, **matching)

    def _matching(self, side: str) -> dict[str, str]:
        """Return what makes that side flow to a new target, if it has no distance to one yet."""
        name = "match_b" if self.compare and side == "right" else "match"
        return {name: "sinkhorn"} if getattr(self, name) == "none" else {}

    def _table(self) -> Callable[[], bytes]:
        if not self.player.frames:
            raise InputError("There is no cloud to save.")
        if self._watching:
            frame = self.player.frame
            if frame is self.player.frames[-1]:  # so mass painted in a pause is saved too
                frame = film.joined(self.settings, frame)
            return partial(files.as_csv, frame, self.settings)
        if not (found := self._learnt.current):
            raise InputError("The flow is not ready yet.")
        return partial(files.learnt_csv, found, self.player.index, self.settings)

    def _drag(self, drag: Drag, side: str = "left") -> None:
        if not self._watching:
            self._ask(drag)
            return
        if drag.began:
            self._spraying, self._joined = self.tool == "source" and self._has_started, 0
        if self._spraying:
            self._spray(drag)
        else:
            matching = self._matching(side) if self.tool == "target" else {}
            self.draw(drag, self.tool, scenes.UNIT, **matching)

    def _ask(self, drag: Drag) -> None:
        """Take a tap for a question about a cell, and a loop for one about a group."""
        if not (drag.ended and (found := self._learnt.value)):
            return
        if drag.moved:
            self.edit(group=strokes.encode([drag.path / scenes.UNIT], most=80))
        else:
            self.edit(**fates.tapped(found, self.player.index, drag.place, drag.grip))

    def _spray(self, drag: Drag) -> None:
        """Add mass along the drag, which joins the flow a handful at a time."""
        before = self.history.before(drag.gesture)["sprayed"]
        path = np.repeat(drag.path, 2, 0)[: film.MAX_PAINTED]
        scatter = np.random.default_rng(len(before)).triangular(
            -0.12, 0, 0.12, (film.MAX_PAINTED, 2)
        )
        room = film.MAX_PAINTED - sum(map(len, strokes.decode(before)))
        if room > 0:
            points = (path + scatter[: len(path)])[:room]
            self.edit(drag.gesture, sprayed=strokes.with_stroke(before, points / scenes.UNIT))
            if drag.ended or len(points) >= self._joined + 40:
                self._joined = len(points)
                self._steer()

    def _clear(self) -> None:
        if self._watching:
            self.edit(source="", target="", tool="source")
        else:
            self.edit(**self.defaults("cell", "frame", "group"))

    # The page

    def _stage(self, k: int) -> Stage:
        drawn = *_RUN, *_ENERGY, *_ASKED[1:], "sprayed", "trails", "field", "plan", "contours"
        return self.stage(
            "",
            self.player,
            label=("Drawing canvas", "The second flow")[k],
            layers=self.depends(partial(self._layers, k), *drawn),
            view=self._view,
            hint="" if k else self._hint,
            pen=self.depends(lambda: None if self._watching else Lines([], "green"), "mode"),
            on_drag=partial(self._drag, side=SIDES[k]),
        )

    @param.depends("mode", "compare")
    def _compares(self) -> bool:
        return self._watching and self.compare

    def _switches(self) -> list[Viewable]:
        ui, watching = self.ui, self.equals("mode", "watch")
        switches: list[Viewable] = [ui.switch(name) for name in ("trails", "field")]
        return [*switches, ui.switch("plan", watching), ui.switch("contours")]

    def _controls(self) -> list[Viewable]:
        ui, watching = self.ui, self.equals("mode", "watch")
        return [ui.section(self._scene_controls()), ui.section(self._energy_controls(), watching)]

    def light_layout(self) -> list[Viewable]:
        def add_second() -> None:
            if self._compares() and len(stages) == 1:
                stages.append(self.ui.when(self._compares, self._stage(1)))

        stages = row("stages", self._stage(0))
        add_second()
        watch(add_second, self._compares)
        return [stages, self.player, text(self._findings), text(self._distance_bars)]

    def light_controls(self) -> list[Viewable]:
        return [*self._switches(), *self._controls()]

    def layout(self) -> list[Viewable]:
        ui, player, stages = self.ui, self.player, [self._stage(0), self._stage(1)]
        second = ui.later(self._compares, column("beside-stage", stages[1]))
        status = self._run_status(
            "Flowing", lambda: "Draw a source" if self._watching else "Loading…"
        )
        top = header(*status, row("switches", *self._switches()))
        centre = card("centre moving loose", top, row("stages pinned", stages[0], second), player)
        mode = ui.choice("mode", {"watch": "Watch a flow", "learnt": "A learnt flow"}, "on-page")
        return [
            self.page.lede(captions.ABOUT, mode),
            bench("", card("", *self._controls()), centre, self._readings(stages)),
        ]

    def _scene_controls(self) -> pn.Column:
        ui = self.ui
        is_own = self.depends(lambda: self.file or self.source is not None, "file", "source")
        presets = ui.presets(PRESETS, is_own, "four")
        tool = ui.choice("tool", {"source": "Source", "target": "Target"}, lead="Draw the")

        def buttons() -> Viewable:
            return row("row fill", *self.undo_buttons(), button("Clear", self._clear, "clear"))

        watched = [
            ui.control(
                "presets", "Presets", presets, pn.bind(lambda own: own is None, self.param.energy)
            ),
            ui.control("draw", "Drawing tools", column("stack", tool, buttons())),
            ui.slider("points"),
        ]
        dropped = pn.bind(bool, self.param.snapshots_file)
        train = text(pn.bind(captions.longer, dropped))
        learnt_ = [
            text(pn.bind(captions.provenance, self._learnt.param.value, dropped)),
            ui.switch("counts", dropped),
            *map(ui.slider, _GAINS),
            ui.control("draw", "Drawing tools", buttons()),
            ui.when(self.page.param.is_among_labs, train),
        ]
        return column(
            "stack",
            header("Scene", self.files.button()),
            self.files.card,
            ui.later(self.equals("mode", "watch"), column("flat", *watched)),
            ui.later(self.equals("mode", "learnt"), column("flat", *learnt_)),
        )

    def _energy_controls(self) -> pn.Column:
        def of_side(term: str) -> str:
            return f"{term}_b" if self.compare and self.side == "right" else term

        def named(term: str) -> Reference:
            return self.depends(partial(of_side, term), "compare", "side")

        def slider(term: str, kind: str, *values: str) -> Viewable:
            on = "compare", "side", kind, f"{kind}_b"
            return ui.slider(
                named(term), when=self.depends(lambda: getattr(self, of_side(kind)) in values, *on)
            )

        ui = self.ui
        sides = ui.choice("side", {"left": "Left", "right": "Right"}, "spaced")
        return column(
            "fields ruled",
            header("Energy", ui.switch("compare")),
            linked(column("flat"), objects=self._own_sliders),
            ui.control("compare", "Compare", sides, self.param.compare),
            ui.when(
                self.param.compare, text("Both sides share the source and the target.", "muted")
            ),
            ui.menu(named("match"), _MATCHES),
            slider("blur", "match", "sinkhorn"),
            slider("width", "match", *WITH_REACH),
            ui.menu(named("pair"), {"power": "Power law"}),
            slider("attraction", "pair", "power"),
            slider("repulsion", "pair", "power"),
            slider("reach", "pair", "gaussian", "morse"),
            ui.menu(named("potential"), {"double-well": "Double well"}),
            slider("depth", "potential", *LANDSCAPES),
            ui.slider(named("noise")),
        )

    @param.depends("energy")
    def _own_sliders(self) -> list[Viewable]:
        def slider(name: str, number: param.Number) -> Viewable:
            return self.ui.number(
                number,
                pn.bind(lambda tuning: tuning.get(name, number.default), self.param.tuning),
                lambda value: self.edit(("tuning", name), tuning={**self.tuning, name: value}),
            )

        numbers = {} if self.energy is None else tunable(self.energy).numbers
        return [slider(*item) for item in numbers.items()]

    @param.depends("_source.value", "_learnt.value", "energy")
    def _view(self) -> tuple[float, ...]:
        if not self._watching and self._learnt.value:
            return 0, 0, *self._learnt.value.half
        own = (1.1 * target.points.abs().amax(0).numpy() for target in self._own_targets())
        return 0, 0, *np.max([scenes.half(self.preset), *own], 0).tolist()

    def _layers(self, k: int) -> list[Layer]:
        layers, frame = self._layers_under(k, *self._shown()), self.player.frame
        if layers and frame and self.sprayed and hasattr(frame, "hues"):
            layers.append(Points(film.waiting(self.settings, frame), "green", pixels=2, alpha=0.5))
        return layers

    def _layers_under(self, k: int, state: FlowSettings, aim: Measure | None) -> list[Layer]:
        side, layers = SIDES[k], list[Layer]()
        if not self._watching:
            found = self._learnt.value
            return fates.layers(found, self.settings, *self._answers()) if found and not k else []
        if k and not self.compare:
            return []
        terms = state.sides()[k]
        layers += _contours(terms.potential) if self.contours else []
        targets = [aim if terms.match != "none" else None, *self._own_targets()]
        layers += [Points(target.points, "neutral", size=1.5) for target in targets if target]
        layers += [Arrows(film.PROBES, f"{side}_field", alpha=0.6)] if self.field else []
        layers += [Lines(f"{side}_plan", "muted", width=0.7, alpha=0.35)] if self.plan else []
        layers += [Trails(side, _HUES, shades="hues")] if self.trails else []
        return [*layers, Points(side, _HUES, shades="hues")]

    def _shown_at(self, frames: Sequence[Any]) -> list[tuple[Frame, list[StageState]]]:
        stage = {"view": self._view(), "label": "The flow"}
        if not self._watching:
            learnt_: StageState = stage | {"layers": self._layers(0), "hint": self._hint()}
            return [(frame, [learnt_]) for frame in frames]
        made: list[tuple[Frame, list[StageState]]] = []
        measured = [f if f.made_by else film.measured(f, self._course()) for f in frames]
        for _, group in groupby(measured, _alike):
            alike = list(group)
            state, aim = self._settings_of(alike[0]), film.target_of(alike[0])
            if any(film.lacks_layers(frame, state) for frame in alike):
                alike = film.with_layers(alike, Course.of(state, aim))
            stages: list[StageState] = [
                stage | {"layers": self._layers_under(k, state, aim), "hint": captions.line(terms)}
                for k, terms in enumerate(state.sides())
            ]
            made += [(frame, stages) for frame in alike]
        return made

    @param.depends("mode", "tool", "compare", "_playhead", "snapshots_file", "_fit.value", *_ASKED)
    def _hint(self) -> str:
        if not self._watching:
            if self.snapshots_file and not self._fit.is_current:
                return "Learning the flow of your table…"
            if not self._learnt.current:
                return "" if self._learnt.is_current else "Working it out…"
            if self.group and not self._ancestry.is_current:
                return "Working it out…"
            return captions.hint(self.group, *self._answers())
        adds = self.tool == "source" and self.player.position
        if self.compare:
            return "Paint mass into both" if adds else f"Draw the {self.tool} of both"
        return "Drag to paint in more mass" if adds else f"Drag to draw the {self.tool}"

    def _readings(self, stages: list[Stage]) -> Viewable:
        ui, player = self.ui, self.player

        def energies() -> LineChart:
            past = player.frames[: player.index + 1]
            times, rows = [f.time for f in past], [[*f.energies, np.nan, np.nan] for f in past]
            lines = [Line(SIDES[k], times, [row[k] for row in rows], *STYLES[k]) for k in (0, 1)]
            span = (0, 1) if self._watching else [f.time for f in player.frames[-1:]]
            return LineChart("Energy over time", lines, x_span=span)

        def now() -> tuple[str, str]:
            return "Energy over time", "  |  ".join(
                map(figure, player.frame.energies if player.frames else ())
            )

        def formulas() -> str:
            warnings = warning_list(getattr(player.frame, "warnings", ()))
            return captions.formulas(self._shown()[0]) + warnings

        def force(found: learnt.Film | None) -> LineChart:
            return LineChart(
                _PUSH, [Line("force", *found.force if found else ((), ()))], y_span=[0]
            )

        forces = pn.bind(force, self._learnt.param.value)
        table = ui.hinted(
            self.page.download("CSV", "flow.csv", self._table), "The cloud as it is now"
        )

        return card(
            "",
            text(self._findings),
            text(self.depends(formulas, *_RUN, *_ENERGY)),
            self.page.chart(self.depends(now, *_RUN), self.depends(energies, *_RUN)),
            self.page.chart((_PUSH, ""), forces, self.equals("mode", "learnt")),
            text(self._distance_bars),
            self._saving(stages, table),
        )

    @param.depends("mode", *_ASKED)
    def _findings(self) -> str:
        asked = self.group, *self._answers()
        return "" if self._watching else captions.findings(self._learnt.current, *asked)

    @param.depends(*_RUN, "_distances.value")
    def _distance_bars(self) -> str:
        if not self._watching:
            return captions.snapshot_distances(self._learnt.value) if self._learnt.value else ""
        if not (self._distances.value and self._aim() and self.player.frames):
            return ""
        return captions.target_distances(*self._distances.value)


def _alike(frame: FlowFrame) -> tuple[str, int]:
    """Return what frames must have in common to share a transport plan."""
    return frame.made_by, len(frame.left)


@cache
def _contours(potential: str) -> list[Lines]:
    return contours(LANDSCAPES[potential], 3.6, 2.8) if potential in LANDSCAPES else []


def _learnt_film(state: FlowSettings, own: models.StoredModel | None) -> learnt.Film | None:
    """Return the film of a dropped table's `own` flow, once there is one, or of the lab's model."""
    if not state.snapshots_file:
        model, own = models.shown_by(state, LearntFlow, "fates"), models.own(state)
    elif own:
        model = own.model
    else:
        return None
    gains = Gains(state.growth, state.diffusion, state.interaction)
    return learnt.film(model, gains, state.seed, own.snapshots if own else None)


def _ancestry(state: FlowSettings, found: learnt.Film) -> fates.Ancestry | None:
    return fates.ancestry(found, state.group, state.seed) if state.group else None


def _measured(
    _: FlowSettings, frame: FlowFrame, course: Course
) -> list[tuple[FlowFrame, FlowFrame]]:
    return [(frame, film.measured(frame, course).replace(end=frame.end))]


def _with_layers(
    _: FlowSettings, frames: Sequence[FlowFrame], course: Course
) -> list[tuple[FlowFrame, FlowFrame]]:
    return [*zip(frames, film.with_layers(frames, course), strict=True)]


def _distances(
    state: FlowSettings, first: FlowFrame, now: FlowFrame, target: CacheKey[Measure]
) -> tuple[float, list[float], tuple[float, list[float]] | None]:
    near = film.within_reach(now, target.value, state.sides())
    return film.distances(first, target)[0], film.distances(now, target), near
