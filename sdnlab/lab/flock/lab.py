"""The Flock lab: a network foresees a flock's limit, or a learnt law takes over from tracks."""

import operator
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import panel as pn
import param
from markupsafe import Markup
from panel.viewable import Viewable

from sdnlab.data.painting import Flock
from sdnlab.dynamics.units import Units
from sdnlab.errors import InputError
from sdnlab.lab.components.figures import STYLES, Line, LineChart
from sdnlab.lab.components.gestures import Drag
from sdnlab.lab.components.layers import (
    Arrows,
    Darts,
    Density,
    Ground,
    Layer,
    Lines,
    Points,
    Trails,
    handles,
    segments,
)
from sdnlab.lab.components.player import Frame
from sdnlab.lab.components.readings import count, figure, lengths, sentence
from sdnlab.lab.components.references import derived, negated
from sdnlab.lab.components.saved_page import StageState
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.widgets import bench, button, card, column, header, heading, row, text
from sdnlab.lab.flock import export, fans, files, flight, maps, newcomers, replay, scenes
from sdnlab.lab.flock.flight import MEASURED_IN_FLIGHT, Flight, Scene
from sdnlab.lab.flock.replay import Replay, TracksFrame
from sdnlab.lab.flock.scenes import MAX_FLOCKS, PRESETS, SPREADS
from sdnlab.lab.flock.settings import (
    DYNAMICS,
    LAW,
    MAX_BIRDS,
    PAPER,
    SCENE,
    STEERING,
    FileBirds,
    FlockSettings,
)
from sdnlab.lab.inputs import models
from sdnlab.lab.inputs.strokes import Strokes
from sdnlab.lab.inputs.upload import DroppedFile, Upload
from sdnlab.lab.playback import PlayerLab
from sdnlab.lab.settings import Encoded
from sdnlab.models import FlockPredictor, LearntMotion

_ABOUT = Markup(
    "Each bird steers towards the velocities of the others, the near ones most: "
    '<span class="formula"><i>v</i>′<sub><i>i</i></sub> = <i>K</i> ∑<sub><i>j</i></sub> '
    "<i>w<sub>j</sub></i> <i>ψ</i>(<i>r<sub>ij</sub></i>) (<i>v<sub>j</sub></i> − "
    "<i>v<sub>i</sub></i>)</span>. A network foresees where they end."
)
_ABOUT_TRACKS = (
    "Pause a group’s tracks to see what a learnt law foresees, and put a newcomer in their way. "
    "Or let the law take over."
)
_KERNELS = {
    "figures": Markup("(1 + (<i>r</i> / range)<sup>2</sup>)<sup>−exponent</sup>"),
    "text": Markup("1 / (1 + (<i>r</i> / range)<sup>exponent</sup>)"),
}
_GHOST = "where the network says they will end"
_USED = "Coupling {1:g}, range {2:g}, exponent {3:g}"
_UNITS = {"file": "As in the file", "fitted": "Fitted to the birds"}
_COLOURS = ("accent", "warm", "green", "pink")
_LAWS = {"recorded": "Recorded", "learnt": "Learnt", "cucker-smale": "Cucker-Smale"}
_CHARTS = {"polarisation": (0, 1), "milling": (0, 1), "spacing": (0,)}  # what each axis reaches
_CHART_POINTS = 300
_START = *SCENE, "trained", "network", "training_data", "mode", "since", "same_units"
_RUN = "_scene.value", "_playhead"  # what every view of the run depends on
_FANS = "_fans.value", "fan", "newcomer"


class FlockLab(PlayerLab):
    """Its parameters have the names of its link.

    Args:
        network: a flock predictor or a law of motion, in place of the shipped one.
    """

    title = "Flock"
    summary = (
        "Paint flocks, and see a network foresee their end. Or watch a law learnt from tracks."
    )
    scene_parameters = _START
    settings_type, model_type = FlockSettings, (FlockPredictor, LearntMotion)

    mode: param.Selector[str] = param.Selector(objects=["flocks", "tracks"], label="Mode")
    preset: param.Selector[str] = param.Selector(objects=list(PRESETS))
    flocks = Strokes(None, allow_None=True, doc="Painted flocks, in place of the preset")
    aims = Encoded("", scenes.decode_aims)
    brush = param.Number(0.8, bounds=SPREADS, step=0.1, label="Brush", doc="A new flock's spread")
    birds = param.Integer(750, bounds=(1, MAX_BIRDS), step=1, label="Birds")
    kernel: param.Selector[str] = param.Selector(objects=["figures", "text"], label="Kernel")
    coupling = param.Number(
        PAPER.coupling, bounds=(0, 1), step=0.01, label="Coupling", doc="K: how hard birds align"
    )
    reach = param.Number(
        PAPER.reach, bounds=(0.1, 5), step=0.1, label="Range", doc="ρ: how far a bird sees"
    )
    exponent = param.Number(
        PAPER.exponent, bounds=(0, 2), step=0.05, label="Exponent", doc="β: how fast sight fades"
    )
    ghost = param.Boolean(True, label="Prediction", doc="Where the network says the birds will end")
    trails = param.Boolean(False, label="Trails")
    units: param.Selector[str] = param.Selector(
        objects=["file", "fitted"], label="Units", doc="Of the dynamics, for a file of birds"
    )

    since = param.Number(0, bounds=(0, 0.99), step=0.01, label="Start at", doc="Of the recording")
    law: param.Selector[str] = param.Selector(
        objects=["recorded", "learnt", "cucker-smale"], label="Who moves them"
    )
    attraction = param.Number(
        1, bounds=(0, 3), step=0.05, label="Attraction", doc="Scales attraction and repulsion"
    )
    alignment = param.Number(1, bounds=(0, 3), step=0.05, label="Alignment", doc="Scales alignment")
    fan = param.Boolean(True, label="Forecast", doc="Each one’s likely futures, while paused")
    ahead = param.Integer(12, bounds=(1, 48), step=1, label="Ahead", doc="Frames of the forecast")
    noise = param.Boolean(False, label="Noise", doc="Random kicks of the size that was learnt")
    newcomer = Encoded("", newcomers.decode)
    same_units = param.Boolean(
        False, label="Same units", doc="The tracks have the law’s frame rate and unit of length"
    )

    def setup(self) -> None:
        self.player = self.new_player(self._frames_after)
        self._loaded: tuple | None = None
        self._paints = False  # a drag that begins in flight only goes back to the start
        self._scene = self.compute(_scene, (*_START, "birds"), then=self._begin, quick=True)
        with_law = self.depends(
            lambda: (self._replay,) if self._has_law() else None, "_scene.value"
        )
        self._maps = self.compute(maps.maps, LAW, more=with_law)
        self._fans = self.compute(
            fans.forecast, (*LAW, "ahead", "newcomer", "seed"), more=self._paused_at
        )
        self._score = self.compute(lambda _, *asked: flight.score(*asked), more=self._measured)

    @param.depends(*SCENE, "mode", watch=True)
    def _pause(self) -> None:
        self.player.playing = False

    @param.depends(*DYNAMICS, *STEERING, "birds", watch=True)
    def _steer(self) -> None:
        self.player.steer()

    @property
    def _birds(self) -> Scene | None:
        return found if isinstance(found := self._scene.value, Scene) else None

    @property
    def _replay(self) -> Replay | None:
        return found if isinstance(found := self._scene.value, Replay) else None

    @param.depends("mode")
    def _has_flocks(self) -> bool:
        return self.mode == "flocks"

    @param.depends("mode")
    def _has_tracks(self) -> bool:
        return self.mode == "tracks"

    @param.depends("_scene.value")
    def _has_law(self) -> bool:
        return bool(self._replay and self._replay.law)

    @param.depends("_playhead")
    def _is_solid(self) -> bool:
        return bool(self.player.frames) and self.player.frame.birds.shape[1] == 6

    @param.depends("trained", "network", "mode")
    def _has_own_model(self) -> bool:
        """Return whether it has one of the kind that this mode shows."""
        with suppress(InputError):
            own = models.own(self.settings)
            return own is not None and isinstance(own.model, LearntMotion) == self._has_tracks()
        return False

    def _implied(self, values: Mapping[str, Any]) -> dict[str, Any]:
        if not values.keys() & {"preset", "flocks", "file"}:
            return {}
        is_replaced = "preset" in values or values.get("file")
        return {"file": None, "aims": "", "newcomer": "", "same_units": False} | (
            {"flocks": None} if is_replaced else {}
        )

    def _constrain(self, changed: Set[str]) -> dict[str, Any]:
        if not changed & {"trained", "network"} or "mode" in changed:
            return {}
        own = models.get(self.trained).model if self.trained else self.network
        if isinstance(own, LearntMotion):
            return {"mode": "tracks"} | ({} if "law" in changed else {"law": "learnt"})
        return {} if own is None else {"mode": "flocks"}

    # The run

    def _frames_after(self, last: Any) -> Sequence[Any]:
        if not isinstance(last, TracksFrame):
            return flight.frames_after(self.settings, last)
        found = self._replay  # None, if the mode has changed meanwhile
        return replay.frames_after(found, self.settings, last) if found else [last.replace(end="")]

    def _begin(self, found: Scene | Replay | None) -> None:
        """Load a scene. Birds in flight fly on if only their number or the network has changed."""
        if not (found and found.key == self._loaded and self._has_started):
            self.player.load(*[found.first] if found and found.first else [])
        self._loaded = found.key if found else None

    def _is_steered(self) -> bool:
        settings, file = self.settings, self.settings.file_birds
        now = [*settings.dynamics(), file.birds.size if file else self.birds]
        now = replay.steering(self._replay, settings) if self._replay else now
        return any(frame.dynamics != now for frame in self.player.frames[1:])

    def _was_steered(self, frames: Sequence[Any]) -> bool:
        return any(frame.dynamics != frames[1].dynamics for frame in frames[2:])

    def _restart(self) -> None:
        self._loaded = None
        self._begin(self._scene.value)

    @param.depends(*_RUN)
    def _measured(self) -> tuple | None:
        frame, found = self.player.measured, self._scene.current
        most = MEASURED_IN_FLIGHT if self.player.playing else MAX_BIRDS
        predicts = isinstance(found, Scene) and found.predicted is not None
        return (found, frame, most) if predicts and frame and frame.step else None

    @param.depends(*_RUN, "fan", "newcomer")
    def _paused_at(self) -> tuple[Replay, int] | None:
        """Return the recorded frame to foresee from, if a forecast is wanted."""
        found, frame = self._scene.current, self.player.frame
        if not (isinstance(found, Replay) and isinstance(frame, TracksFrame) and self._has_way()):
            return None
        is_wanted = (self.fan or self.newcomer) and not self.player.playing
        return (found, frame.step) if is_wanted and frame.real and not frame.simulated else None

    def _forecast(self) -> fans.Forecast | None:
        """Return that of the frame on show. It stays while a slider's new one is on its way."""
        found, asked = self._fans.value, self._paused_at()
        return found if found and asked and (found.replay, found.step) == asked else None

    @param.depends("_scene.value")
    def _has_way(self) -> bool:
        """Return whether a law moves flat tracks, in whose way a newcomer can be put."""
        found = self._replay
        return bool(found and found.law and found.tracks and found.tracks.dimension == 2)

    # Files and the pointer

    def _axes(self) -> Sequence[str]:
        file = self.settings.file_birds
        axes = "xyz" if file and file.birds.dimension == 6 else "xy"
        return [*axes, *(f"v{axis}" for axis in axes)]

    def _read(
        self, settings: FlockSettings, upload: Upload, slot: str, options: dict[str, Any]
    ) -> DroppedFile:
        return files.read(upload, settings.mode, options)

    def _accept(self, slot: str, file: DroppedFile) -> None:
        if isinstance(found := file.value, FileBirds):
            self.edit(
                file=file, mode="flocks", units="file" if Units().suits(found.birds) else "fitted"
            )
        else:
            self.edit(file=file, mode="tracks", since=0)

    def _table(self) -> Callable[[], bytes]:
        found, frames = self._scene.value, self.player.frames[: self.player.index + 1]
        if not (found and frames):
            raise InputError("There are no birds to save.")
        if isinstance(found, Replay):
            return partial(export.of_tracks, found, frames)
        return partial(export.of_flight, found, frames, self.settings.file_birds)

    def _drag(self, drag: Drag) -> None:
        if (found := self._replay) and found.law:
            self.player.playing = self.player.playing and self.law != "recorded"
            self.edit(
                drag.gesture, newcomer=newcomers.written(drag, found.box[1], found.law, self.ahead)
            )
            return
        if drag.began:
            self._paints = not self._has_started
            self.player.param.update(playing=False, position=0)
        if self._paints:
            self._paint(drag)

    def _paint(self, drag: Drag) -> None:
        """Aim the flock whose arrow the drag began on, or else paint another."""
        flocks = [*FlockSettings(self.history.before(drag.gesture)).painted()]
        held = drag.grabbed([scenes.tip(flock) for flock in flocks])
        if held is None and len(flocks) >= MAX_FLOCKS:
            full = f"A scene holds up to {MAX_FLOCKS} flocks. Undo or clear to paint others."
            self.notices.say("scene", full)
            return
        if held is None:
            middle = np.mean([flock.path.mean(0) for flock in flocks] or [[0, 0]], 0)
            flocks.append(scenes.aimed(Flock(drag.path, (0, 0), self.brush), middle, 0.1))
        elif len(drag.path) > 1:
            flocks[held] = scenes.aimed(flocks[held], drag.place)
        self.edit(drag.gesture, **scenes.written(flocks))

    # The page

    def _sky(self) -> Stage:
        def grips() -> list[list[float]]:
            flocks = [] if self.player.position else self.settings.painted()
            return [scenes.tip(flock).tolist() for flock in flocks]

        def caption() -> str:
            if forecast := self._forecast():
                return forecast.caption
            return self._tracks_caption(self.player.frame) or (_GHOST if self._predicted() else "")

        is_flat = negated(self._is_solid)
        return self.stage(
            "",
            self.player,
            layers=self._layers,
            view=self._least_view,
            follows="view",
            hint=self._hint,
            caption=self.depends(caption, *_RUN, *_FANS, "ghost"),
            turns=self._is_solid,
            grips=self.depends(grips, *_RUN),
            on_drag=derived(
                lambda flat, *either: self._drag if flat and any(either) else None,
                is_flat,
                self._has_flocks,
                self._has_way,
            ),
            css_classes=derived(
                lambda on: ["stage", "pinned", "swatch" if on else "plain"], self._has_flocks
            ),
        )

    def _switches(self) -> list[Viewable]:
        ui, is_flat = self.ui, negated(self._is_solid)
        switches = row("switches", ui.switch("ghost", is_flat), ui.switch("trails", is_flat))
        return [ui.when(self._has_flocks, switches), ui.switch("fan", self._has_way)]

    def light_layout(self) -> list[Viewable]:
        scores = self.ui.when(self._has_flocks, text(self._scores, "guess"))
        return [self._sky(), self.player, scores]

    def light_controls(self) -> list[Viewable]:
        return [*self._switches(), *self._controls()]

    def layout(self) -> list[Viewable]:
        ui, sky = self.ui, self._sky()
        status = self._run_status(
            "Flying", lambda: "No birds yet" if self._has_flocks() else "No tracks yet"
        )
        top = header(*status, *self._switches())
        mode = ui.choice("mode", {"flocks": "Flocks", "tracks": "Tracks"}, "on-page")
        about = derived(lambda on: _ABOUT if on else _ABOUT_TRACKS, self._has_flocks)
        table = ui.hinted(
            self.page.download("CSV", "flock.csv", self._table), "The trajectory so far"
        )
        cards = (
            card("", *self._controls(), self._saving([sky], table, "ruled")),
            card("centre moving loose", top, sky, self.player),
            ui.when(self._has_flocks, self._readings()),
            ui.later(self._has_tracks, self._tracks_readings()),
        )
        return [self.page.lede(about, mode), bench("", *cards)]

    def _controls(self) -> list[Viewable]:
        ui, has_file = self.ui, self.depends(lambda: bool(self.settings.file_birds), "file")
        is_own = derived(lambda file, own: file or own is not None, has_file, self.param.flocks)
        is_empty = derived(
            lambda tracks, file: tracks and not file, self._has_tracks, self.param.file
        )
        clear = button("Clear", self._clear, "clear", disabled=is_empty)
        scene = column(
            "stack",
            header("Scene", self.files.button()),
            ui.control("presets", "Presets", ui.presets(PRESETS, is_own), self._has_flocks),
            self.files.card,
            ui.note(self._idle_file, "muted"),
            ui.slider(
                "brush", when=derived(lambda on, file: on and not file, self._has_flocks, has_file)
            ),
            ui.menu("units", _UNITS, derived(operator.and_, self._has_flocks, has_file)),
            ui.note(self._scale, "muted small"),
            ui.control("draw", "Undo and Clear", row("row fill", *self.undo_buttons(), clear)),
        )
        usual = self.defaults("birds", *DYNAMICS)
        paper = button("As in the paper", lambda: self.edit(**usual), "reset", "quiet")
        formula = Markup('<p class="formula small"><i>ψ</i>(<i>r</i>) = {}</p>')
        dynamics = column(
            "fields ruled",
            header("Dynamics", ui.control("paper", "As in the paper", paper)),
            ui.slider("birds", when=negated(has_file)),
            *map(ui.slider, DYNAMICS[1:]),
            ui.choice("kernel", classes="spaced", lead="Kernel of the"),
            text(pn.bind(lambda kernel: formula.format(_KERNELS[kernel]), self.param.kernel)),
        )
        tracks = ui.later(self._has_tracks, column("stack", *self._tracks_controls()))
        return [ui.section(scene), ui.section(dynamics, self._has_flocks), tracks]

    def _clear(self) -> None:
        self.edit(**{"flocks": ""} if self._has_flocks() else {"file": None})

    @param.depends("_scene.value")
    def _scale(self) -> str:
        if not (self._birds and self.settings.file_birds):
            return ""
        return f"The paper’s dynamics are applied at {self._birds.units}, in the file’s units."

    @param.depends("file", "mode")
    def _idle_file(self) -> str:
        if self.settings.file_birds if self._has_tracks() else self.settings.file_tracks:
            return f"It is on show under {'Flocks' if self._has_tracks() else 'Tracks'}."
        return ""

    def _predicted(self) -> Scene | None:
        """Return the scene, if its prediction is on show."""
        found = self._birds
        return found if found and found.predicted is not None and self.ghost else None

    @param.depends(*_RUN, *_FANS, "ghost", "trails")
    def _layers(self, in_flight: bool = False) -> list[Layer]:
        if self._replay:
            return self._tracks_layers(in_flight)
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
        if self.trails and not self._is_solid():
            layers.append(Trails("birds", _COLOURS, shades="groups"))
        layers.append(Darts("birds", _COLOURS, shades="groups", about="centre"))
        if (flocks := self.settings.painted()) and not (in_flight or self._has_started):
            tips = [scenes.tip(flock) for flock in flocks]
            shafts = segments([flock.path.mean(0) for flock in flocks], tips)
            layers += [
                Lines(shafts, "stage", width=6),
                Lines(shafts, "text", width=2.5),
                Points(tips, "card", pixels=12, edge="text"),
                Arrows(tips, [flock.velocity for flock in flocks], "text", width=2, pixels=12),
            ]
        return layers

    @param.depends(*_RUN, "ghost")
    def _least_view(self, in_flight: bool = False) -> tuple[float, ...]:
        """Return a view of the arrows at the start, and of the prediction unless it is far off."""
        if self._replay:
            return 0, 0, 1e-30, 1e-30
        half = np.array([1, 1] if self.settings.file_birds else [9.5, 6])
        if not (in_flight or self._has_started):
            half = np.max(
                [half, *(1.1 * abs(scenes.tip(flock)) for flock in self.settings.painted())], 0
            )
        if found := self._predicted():
            farthest = 2.5 * max(*half, *found.first.view[2:])
            reach = 1.1 * abs(found.limit + found.first.centre).max(0)
            half = np.maximum(half, reach.clip(max=farthest))
        return 0, 0, *half.tolist()

    def _shown_at(self, frames: Sequence[Any]) -> list[tuple[Frame, list[StageState]]]:
        sky: dict[str, Any] = {
            "layers": self._layers(in_flight=True),
            "view": self._least_view(in_flight=True),
        }
        sky |= {"label": "The birds", "follows": "view", "turns": self._is_solid()}
        ghost = f"Grey: {_GHOST}. {self._doubt(self.player.frames)}" if self._predicted() else ""

        def words(frame: Any) -> dict[str, str]:
            if isinstance(frame, TracksFrame):
                return {"caption": self._tracks_caption(frame)}
            return {
                "caption": ghost,
                "hint": _USED.format(*frame.dynamics) if frame.step else "Start",
            }

        return [(frame, [sky | words(frame)]) for frame in frames]

    @param.depends(*_RUN, "law", "fan", "newcomer")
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
        return aim if self.settings.painted() else "Drag to paint a flock"

    def _readings(self) -> Viewable:
        def chart(
            title: str, reading: Callable[[Flight], str], y: list[float], *names: str
        ) -> Viewable:
            def lines() -> LineChart:
                found = self._birds
                past = self.player.frames[: self.player.index + 1] if found else []
                (length, time), times = found.units if found else (1, 1), [f.time for f in past]
                made = [
                    Line(name, times, [getattr(frame, name) for frame in past], *style)
                    for name, style in zip(names, STYLES, strict=False)
                ]
                ends = [end * length / time for end in y]
                return LineChart(title, made, x_span=(0, 100 * time), y_span=ends)

            def caption() -> tuple[str, str]:
                return title, reading(self.player.frame) if self._birds else ""

            both = self.depends(caption, *_RUN), self.depends(lines, *_RUN)
            return self.page.chart(*both, self._has_flocks)

        def velocity(frame: Flight) -> str:
            both = Markup('<u class="key">x</u> = {} <u class="key warm">y</u> = {}')
            return both.format(self._speed(frame.vx), self._speed(frame.vy))

        return card(
            "",
            text(self._scores, "guess"),
            chart("Velocity spread", lambda f: self._speed(f.spread), [0], "spread"),
            chart("Mean velocity", velocity, [-0.05, 0.05], "vx", "vy"),
            chart("Diameter", lambda f: figure(f.diameter), [0], "diameter"),
        )

    @param.depends(*_RUN, "_score.value", *DYNAMICS)
    def _scores(self) -> Markup:
        player, found = self.player, self._birds
        if found and found.predicted is None:
            return Markup('{}<p class="warning">{}</p>').format(
                heading("No prediction"), f"Outside what the network learnt: {found.doubt}."
            )
        score = self._score.value if player.index else None
        has_flocked = player.frames and player.frame.end == flight.FLOCKED
        what = "the flock’s limit" if has_flocked else "the flock now"
        if player.playing and len(player.frame.birds) > MEASURED_IN_FLIGHT:
            what = f"{MEASURED_IN_FLIGHT} birds now"
        guess, start = score or (0, 0)
        rows = [("Prediction", guess, True), ("Nothing moves", start, False)]
        return Markup('{}<p class="muted">{}</p>{}<p class="warning">{}</p>').format(
            heading("How good is the guess?"),
            f"Distance W₂ to {what}" if score else "Play to measure the distance W₂",
            lengths(rows, "Distances", figure if score else lambda _: ""),
            self._doubt(player.frames[: player.index + 1]),
        )

    def _doubt(self, frames: Sequence[Flight]) -> str:
        """Return why the prediction may not hold for these frames, if there is a reason."""
        if not self._birds:
            return ""
        doubt, flown = self._birds.doubt, [frame.dynamics[:-1] for frame in frames[1:]]
        usual = [*self.defaults(*DYNAMICS).values()]
        if any(used != usual for used in [list(self.settings.dynamics()), *flown]):
            doubt = "it knows only the dynamics of the paper’s figures"
        return f"Outside what the network learnt: {doubt}." if doubt else ""

    def _speed(self, value: float) -> str:
        length, time = self._birds.units if self._birds else (1, 1)
        return "0" if abs(value) < 5e-4 * length / time else figure(value)

    # The page, for tracks

    def _tracks_controls(self) -> list[Viewable]:
        def about() -> str:
            tracks = self._replay and self._replay.tracks
            if tracks and len((self.settings.file_tracks or tracks).recordings) > 1:
                return f"Recording {tracks.recordings[0].name}. Start at leads to the others."
            return f"{tracks.summary()}." if tracks and not self.file else ""

        def lack() -> str:
            if self._replay and self._replay.doubt:
                cure = " If the frame rate and the unit are the law’s, switch on Same units."
                said = f"Your law does not fit. {sentence(self._replay.doubt)}"
                return said + cure if self._replay.can_vouch else said
            return "To get their law, drop this file in the Train lab and press Start."

        def has_noise() -> bool:
            law = self._replay and self._replay.law
            return bool(law and law.noise) and self.law != "recorded"

        def can_vouch() -> bool:
            return bool(self._replay and self._replay.can_vouch)

        def train() -> None:
            self.page.browser.go("?lab=train&task=motion", beside=True)

        ui = self.ui
        learn = column(
            "stack",
            text(self.depends(lack, "_scene.value"), "muted"),
            ui.when(self.page.param.is_among_labs, button("Open the Train lab", train)),
        )
        law = column(
            "fields",
            ui.choice("law", _LAWS, "presets spaced"),
            ui.slider("attraction", "×", disabled=self.equals("law", "recorded", "cucker-smale")),
            ui.slider("alignment", "×", disabled=self.equals("law", "recorded")),
            ui.switch("noise", self.depends(has_noise, "_scene.value", "law")),
            ui.control("maps", "The law’s maps", self._law_maps()),
        )
        either = ui.when(self._has_law, law), ui.when(negated(self._has_law), learn)
        remove = button("Remove the newcomer", lambda: self.edit(newcomer=""), "clear")
        return [
            ui.note(self.depends(about, "_scene.value"), "muted"),
            ui.control("newcomer", "Remove the newcomer", remove, self.param.newcomer),
            ui.slider("since", "%"),
            ui.slider("ahead", when=self._has_way),
            column("fields ruled", header("Who moves them"), *either),
            ui.switch("same_units", self.depends(can_vouch, "_scene.value")),
        ]

    def _law_maps(self) -> Viewable:
        def stage(name: str) -> Viewable:
            return self.stage(
                "small low",
                label=f"Map of {name}",
                layers=pn.bind(lambda maps: getattr(maps, name, []), self._maps.param.value),
                view=(0, 0.2, 1.08, 1.3),
                hint=name.capitalize(),
            )

        def key() -> Markup:
            found, drawn = self._replay, self._maps.value
            return Markup(
                "A neighbour’s effect, out to a distance of {}: "
                '<u class="key">positive</u> <u class="key warm">negative</u>'
            ).format(found.length(drawn.reach) if found and found.given and drawn else "…")

        both = row("stages maps", stage("attraction"), stage("alignment"))
        return column(
            "tight", both, text(self.depends(key, "_maps.value", "_scene.value"), "muted")
        )

    def _tracks_layers(self, in_flight: bool) -> list[Layer]:
        forecast, found, frame = self._forecast(), self._replay, self.player.frame
        layers = [
            Ground(),
            *(forecast.layers if forecast and not in_flight else ()),
            Darts("ghosts", "warm", about="centre", alpha=0.3),
            Darts("birds", _COLOURS[:2], shades="groups", about="centre"),
        ]
        if not (self._has_way() and found and found.law and isinstance(frame, TracksFrame)):
            return layers
        if in_flight or self.player.playing or replay.has_entered(frame, self.settings):
            return [*layers, Darts("newcomer", "green")]
        placed = newcomers.rows(self.newcomer, found.box[1], found.law)
        return [*layers, handles(placed[:, :2], "green")]

    @param.depends(*_RUN, *_FANS)
    def _forecast_readings(self) -> Markup:
        if not (forecast := self._forecast()):
            return Markup()
        length = forecast.replay.length
        rows = [(name, miss, not k) for k, (name, miss) in enumerate(forecast.misses.items())]
        turned = forecast.turned
        return Markup('{}<p class="muted">{}</p>{}<p class="muted">{}</p>').format(
            heading(f"{count(forecast.frames, 'frame')} ahead"),
            "Mean miss at the last frame (FDE)"
            if rows
            else "Nobody is followed that far without a gap",
            lengths(rows, "Distances", length),
            "" if turned is None else f"The newcomer moves others by up to {length(turned)}.",
        )

    def _tracks_caption(self, frame: Frame | None) -> str:
        if not isinstance(frame, TracksFrame):
            return ""
        if not frame.simulated:
            return "Orange: as recorded"
        mover = "the learnt law" if frame.dynamics[0] == "learnt" else "Cucker-Smale"
        return f"Blue: {mover}" + (". Pale: as recorded" if frame.real else "")

    def _tracks_hint(self) -> str:
        if not self.player.frames:
            return "Drop the tracks that this law was learnt from"
        if self._has_way() and not (self.player.playing or self.newcomer):
            hides_fans = self.fan and self.law != "recorded" and self.player.position
            more = ", or choose Recorded to see forecasts" if hides_fans else ""
            return f"Tap or drag to put a newcomer in their way{more}"
        offers = self._has_law() and self.law == "recorded" and self.player.position
        return "Choose Learnt to let the law take over from here" if offers else ""

    def _tracks_readings(self) -> Viewable:
        def chart(name: str) -> Viewable:
            def lines() -> LineChart:
                past = self.player.frames[: self.player.index + 1]
                past = [
                    f for f in past[:: 1 + len(past) // _CHART_POINTS] if isinstance(f, TracksFrame)
                ]
                tracks = self._replay and self._replay.tracks
                start = tracks.time(0) if tracks and tracks.header.has_colons else 0
                times = [frame.time - start for frame in past]
                made = [
                    Line(
                        f"{who} {name}",
                        times,
                        [getattr(f, who).get(name, np.nan) for f in past],
                        *style,
                    )
                    for who, style in zip(("real", "simulated"), STYLES[::-1], strict=True)
                ]
                span = (times[0], times[0] + 100 * tracks.dt) if tracks and times else ()
                return LineChart(name.title(), made, x_span=span, y_span=_CHARTS[name])

            def caption() -> tuple[str, str]:
                frame, key = self.player.frame, Markup('<u class="key {}">{}</u>')
                both = {"warm": frame.real, "": frame.simulated} if self._replay and frame else {}
                now = [key.format(c, figure(v[name], 2)) for c, v in both.items() if name in v]
                return name.title(), Markup(" ").join(now)

            both = self.depends(caption, *_RUN), self.depends(lines, *_RUN)
            return self.page.chart(*both, self._has_tracks)

        key = Markup('<u class="key warm">recorded</u> <u class="key">simulated</u>')
        return card("", text(key), *map(chart, _CHARTS), self.ui.note(self._forecast_readings))


def _scene(state: FlockSettings) -> Scene | Replay | None:
    return replay.replay(state) if state.mode == "tracks" else flight.scene(state)


def _blur(found: Scene) -> float:
    return max(0.55, 0.035 * np.ptp(found.limit, axis=0).max().item())
