"""The base of the labs that have a player."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import panel as pn
import param
from cachetools import LRUCache
from panel.viewable import Viewable

from sdnlab.errors import InputError
from sdnlab.lab.base import Lab
from sdnlab.lab.components.player import RATE, SPEEDS, Frame, Player
from sdnlab.lab.components.readings import heading_status
from sdnlab.lab.components.references import two_way
from sdnlab.lab.components.saved_page import SavedPage, StageState
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.widgets import button, text
from sdnlab.lab.concurrency.threads import in_thread, spawn
from sdnlab.lab.concurrency.throttle import Throttle
from sdnlab.lab.history import Step
from sdnlab.lab.kept_runs import NO_RUN, KeptRun, KeptRuns
from sdnlab.lab.links import is_linkable
from sdnlab.lab.storage import file_keys

MAX_PAGE_BYTES = 30 << 20
MAX_UNPLAYED = 30 * RATE
"""A saved page goes on for at most this many frames beyond those that the player holds."""
_CUT_BYTES = 50 << 20  # for all of a page's runs that were cut short


class _Run(NamedTuple):
    frames: list[Frame]
    """The frames as far as they were played."""
    step: Step
    """The step of the history in which the last of them was played."""
    load_count: int

    def is_in(self, player: Player) -> bool:
        """Return whether the player still holds this run, and has not cut or replaced it."""
        return player.load_count == self.load_count and len(player.frames) >= len(self.frames)


class PlayerLab(Lab):
    """A lab with a player. Its views of the run depend on `_playhead`."""

    view_only = (*Lab.view_only, "speed")
    scene_parameters: ClassVar[tuple[str, ...]] = ()
    """A change of these parameters begins a new run. If none is listed, all of them count."""

    speed: param.Selector[float] = param.Selector(objects=list(SPEEDS), default=1, label="Speed")

    _playhead = param.Integer(
        0, doc="Rises when the player has changed; in play, at a throttled rate"
    )

    player: Player
    _played_to: _Run | None = None
    _is_private = False
    """Whether it has had a visitor's file, whose points any later frame may hold."""

    def __init__(self, network: object = None, **params: Any):
        self._kept = KeptRuns()
        self._cut_runs: LRUCache[Step | None, KeptRun] = LRUCache(
            _CUT_BYTES, lambda run: run.nbytes
        )
        """For Undo and Redo, it holds a step's steered run that a later step cut short."""
        super().__init__(network, **params)
        # A run is kept with its settings, which may change while it is paused.
        self.param.watch(self._keep_run, "_revision", precedence=2)
        for result in self._computed:
            if result.quick or not self.scene_parameters:
                result.param.watch(self._keep_run, "value", precedence=2)

    def new_player(self, advance: Callable[[Any], Any] | None, classes: str = "player") -> Player:
        """Return the lab's player, whose speed is in the link and whose run outlasts a reload."""
        player = Player(advance, margin=0, sizing_mode=None, css_classes=[classes, "noticed"])
        two_way(player, self.param.speed, lambda speed: self.edit(speed=speed), name="speed")
        self._tick_soon = Throttle(self._tick)
        player.param.watch(lambda event: self.notices.say("player", event.new), "fault")
        player.param.watch(self._keep_run, ["position", "frames"])
        player.param.watch(
            self._played, ["position", "playing", "frames", "recording"], precedence=1
        )
        return player

    @property
    def _is_on_gpu(self) -> bool:
        return getattr(self.player.frame, "on_gpu", False)

    @property
    def _has_started(self) -> bool:
        return bool(self.player.position or self.player.playing)

    def _played(self, *events: param.parameterized.Event) -> None:
        """No hand waits for the readings of a run in play, so other visitors' strokes go first."""
        is_playing = self.page.is_shown and self.player.playing
        if is_playing and all(event.name in ("position", "frames") for event in events):
            self._tick_soon()
        else:
            self._tick()

    def _tick(self) -> None:
        with pn.io.hold():
            self._playhead += 1
            self.page.browser.update()

    def show_scene(self, values: Mapping[str, Any]) -> None:
        self.player.playing = False
        super().show_scene(values)
        self.player.playing = False  # a flow that was at rest sets off when its energy changes
        self._start_afresh()

    # The run, through Undo and from one page of a tab to the next

    def _remembered(self) -> object:
        return self._kept.keys()

    def _recall(self, remembered: Any) -> None:
        if isinstance(remembered, dict):
            self._kept.inherit(remembered)
            if self._kept.put_away:
                self._tick()

    async def _restored(self, resumed: bool) -> None:
        self._is_private |= any(step.files for step in self.history.steps)
        if resumed:
            await self._take_up_run(self.history.present)

    def go_to(self, index: int) -> None:
        """Show a step of the history, with the run that it had unless another is on show."""
        was_playing = self.player.playing
        super().go_to(index)
        step = self.history.present
        if was_playing:
            self._cut_runs.pop(step, None)
        taking = self._undo_cut(step) if step in self._cut_runs else self._take_up_run(step)
        spawn(taking, shown=self.page.is_shown)

    def _run_of(self, step: Step) -> KeptRun | None:
        """Return the run of a step's scene, if it was left with that step's settings."""
        run = self._kept.find(self._scene_of(step))
        return run if run and run.link == self._link_of(step) else None

    async def _take_up_run(self, step: Step) -> None:
        if not (run := self._run_of(step)):
            return
        await self.computed()
        is_free = self.player.frames and not (self._played_to or self._has_started)
        if is_free and step is self.history.present:
            self._show_run(run, self._kept.put_away)

    async def _undo_cut(self, step: Step) -> None:
        """Show the run that a later step cut short, and keep the one on show for its own step."""
        await self.computed()
        is_ready = step is self.history.present and self.player.frames
        if is_ready and (run := self._cut_runs.pop(step, None)):
            if shown := self._steered_run():
                self._keep_cut(shown)
            self._show_run(run, self._kept.put_away)

    async def _bring_back(self) -> None:
        """Show the next run that was put away, with its settings. Each press gives another."""
        if not self._kept.put_away:
            return
        run, *others = self._kept.put_away
        self._set_put_away(others)
        self.player.playing = False
        with self.notices.reporting("last run"):
            step = run.step or self.page.storage.step_from_link(run.link, run.files)
            self.restore(self.history.work(step), as_new_step=True)
            step = self.history.present
            await self.computed()
            if step is self.history.present and self.player.frames:
                self._show_run(run, others)
            else:
                self._kept.add_put_away(run)
                self._tick()

    def _show_run(self, run: KeptRun, ahead: Sequence[KeptRun]) -> None:
        """Load a run. Last run then offers those in `ahead` before the one that this replaces."""
        self._is_private |= run.is_private
        self._kept.set_put_away([each for each in self._kept.put_away if each.digest != run.digest])
        run.load_into(self.player)
        first = {each.digest for each in ahead}
        others = [each for each in self._kept.put_away if not each.is_prefix_of(self.player.frames)]
        self._set_put_away(sorted(others, key=lambda each: each.digest not in first))

    def _set_put_away(self, runs: Sequence[KeptRun]) -> None:
        self._kept.set_put_away(runs)
        self._tick()

    def _keep_cut(self, run: KeptRun) -> None:
        with suppress(ValueError):  # it is too large
            self._cut_runs[run.step] = run

    def _steered_run(self) -> KeptRun | None:
        """Return the run as far as it was played, or None if its settings never changed."""
        if not (self._played_to and self._was_steered(self._played_to.frames)):
            return None
        frames, step = self._played_to.frames, self._played_to.step
        return KeptRun(
            frames,
            len(frames) - 1,
            self._link_of(step),
            self._is_private,
            played=len(frames),
            digest=frames[-1].digest(),
            files=file_keys(step),
            step=step,
        )

    def _link_of(self, step: Step) -> dict[str, str]:
        link = self.page.storage.stored(step)["link"]
        return {name: text for name, text in link.items() if name not in self.view_only}

    def _scene_of(self, step: Step) -> str:
        """Return a hash of what a step's run starts from."""

        def identity(name: str) -> object:
            value = step.values.get(name)
            if name in fields and not is_linkable(fields[name]) and value is not first[name]:
                return id(value)  # such as a network that Python gave later
            return link.get(name)

        link, fields, first = self._link_of(step), self.fields(), self.history.steps[0].values
        files = file_keys(step)
        names = {"question", *(self.scene_parameters or fields)} - {*self.view_only}
        scene = {name: files.get(name) or identity(name) for name in names}
        return hashlib.sha256(json.dumps(scene, sort_keys=True, default=str).encode()).hexdigest()

    def _is_changing(self) -> bool:
        """Return whether a result is on its way that may load the player anew."""
        results = (each for each in self._computed if each.quick or not self.scene_parameters)
        return any(result.is_pending for result in results)

    def _keep_run(self, *_: object) -> None:
        frames, index, step = self.player.frames, self.player.index, self.history.present
        self._is_private |= bool(self.training_data or step.files)
        if (run := self._played_to) and not run.is_in(self.player):
            if steered := self._steered_run():
                if run.load_count == self.player.load_count:
                    self._keep_cut(steered)
                self._kept.add_put_away(steered)
            scene = self._scene_of(step)
            if scene in self._kept.scenes[:1] and scene != self._scene_of(run.step):
                self._kept.discard(scene)  # this step's watchers have replaced the run only now
            run = self._played_to = None
        if not (run or index) or self._is_changing():
            return
        if index >= (len(run.frames) if run else 1):
            self._played_to = _Run(frames[: index + 1], step, self.player.load_count)
        played = len(self._played_to.frames) if self._played_to else 0
        kept = KeptRun(frames, index, self._link_of(step), self._is_private, played=played)
        # Where no parameters are listed, each move of a slider is another scene.
        self._kept.keep(self._scene_of(step), kept, only_recent=not self.scene_parameters)

    def _leave_page(self) -> None:
        self._keep_run()
        is_plain = self.scene_parameters and self._played_to and not self._is_steered()
        self._kept.close(unsteered=self._scene_of(self.history.present) if is_plain else None)

    def _start_afresh(self) -> None:
        if self._run_of(self.history.present):
            self._kept.keep(self._scene_of(self.history.present), NO_RUN)
        self._restart()

    def _left_out_of_link(self) -> str:
        steered = "the run as you steered it" if self._is_steered() else ""
        return " or ".join(filter(None, [super()._left_out_of_link(), steered]))

    def _was_steered(self, frames: Sequence[Any]) -> bool:
        """Return whether the settings changed in the course of these frames."""
        return False

    def _is_steered(self) -> bool:
        """Return whether the player holds frames that the present settings would not make."""
        return False

    def _restart(self) -> None:
        """Put those frames away."""

    # The page

    def _run_status(self, moving: str, empty: Callable[[], str]) -> list[Viewable]:
        """Return a heading that says what the run is doing, and the ways out of a steered one."""
        ui, player = self.ui, self.player

        def words() -> str:
            if not player.frames:
                return empty()
            if player.playing:
                seen = len(self._played_to.frames) - 1 if self._played_to else 0
                return "Replaying" if player.index < seen and self._is_steered() else moving
            if player.finished:
                return player.frame.end
            if player.position:
                return "Paused"
            return "Ready to replay" if self._is_steered() else "Ready: press Play"

        again = button("Start afresh", self._start_afresh, "reset", "quiet")
        ui.hinted(again, "From the start, with the settings as they are now")
        back = button("Last run", lambda: spawn(self._bring_back()), "undo", "quiet")
        ui.hinted(back, "Bring back a steered run that was replaced, with its scene")
        on = "_playhead", "_revision"
        return [
            text(self.depends(lambda: heading_status(words()), *on), "live"),
            ui.when(self.depends(lambda: not player.playing and self._is_steered(), *on), again),
            ui.when(
                self.depends(lambda: not player.playing and bool(self._kept.put_away), *on), back
            ),
        ]

    def _saving(self, stages: list[Stage], table: Viewable, classes: str = "") -> Viewable:
        """Return the `table`'s button, and those that save a picture, a video and a page."""
        player, stem = self.player, self.title.lower()

        def film() -> None:
            if player.recording:
                player.playing = False
            elif player.frames:
                player.record(stem)

        label = pn.bind(lambda recording: "Stop" if recording else "Video", player.param.recording)
        video = self.ui.hinted(button(label, film, "save"), "Records the run from its start")
        page = self._page_button(stages[0])
        return self.page.saving(stem, stages, table, video, page, classes=classes)

    def _page_button(self, turned: Stage | None = None) -> pn.widgets.Button:
        """Return the button that saves a page, whose camera starts as that of `turned` is."""

        async def save() -> None:
            made.param.update(label="Saving…", disabled=True)
            with self.notices.reporting("save"):
                page = await self._saved_page(turned.camera if turned else None)
                await self.page.browser.download(f"{self.title.lower()}.html", page)
            made.param.update(label="Page", disabled=False)

        made = button("Page", lambda: spawn(save()), "save")
        return self.ui.hinted(made, "The whole run as one HTML file, which plays with no server")

    def _shown_at(self, frames: Sequence[Any]) -> list[tuple[Frame, list[StageState]]]:
        """Return these frames for a saved page, each with what its stages show."""
        raise NotImplementedError

    async def _saved_page(self, camera: tuple[float, ...] | None = None) -> bytes:
        """Return the run as it was played, and on to its end under the present settings."""
        await self.computed()
        frames, page, work = list(self.player.frames), SavedPage(), self._page_settings()
        if not frames:
            raise InputError("There is no run to save yet.")
        most = len(frames) + MAX_UNPLAYED

        def add(some: Sequence[Frame]) -> None:
            for frame, stages in self._shown_at(some):
                page.add(frame, stages)

        while waiting := frames[len(page.frames) : min(most, len(page.frames) + RATE)]:
            await in_thread(add, waiting)
            if page.size > MAX_PAGE_BYTES:
                break
            if len(page.frames) == len(frames) < most and frames[-1].end is None:
                frames += await self.player.frames_after(frames[-1], len(frames))
            if self._page_settings() != work:
                raise InputError("The lab changed while its page was being made. Press Page again.")
        if len(page.frames) < len(frames) or frames[-1].end is None:
            self.notices.say("save", f"The page ends after {len(page.frames):,} frames of the run.")
        return await in_thread(page.html, self.title, self.question, self.theme, self.speed, camera)

    def _page_settings(self) -> dict[str, Any]:
        """Return the values that must stay as they are while a page is being saved."""
        return self.history.work(self.history.present)
