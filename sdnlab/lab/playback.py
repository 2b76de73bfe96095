"""The base of the labs that have a player."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import panel as pn
import param
from panel.viewable import Viewable

from sdnlab.lab.base import Lab
from sdnlab.lab.components.player import SPEEDS, Frame, Player
from sdnlab.lab.components.readings import heading_status
from sdnlab.lab.components.references import two_way
from sdnlab.lab.components.widgets import button, text
from sdnlab.lab.concurrency.threads import spawn
from sdnlab.lab.concurrency.throttle import Throttle
from sdnlab.lab.history import Step


class _Run(NamedTuple):
    frames: list[Frame]
    """The frames as far as they were played."""
    step: Step
    """The step of the history in which the last of them was played."""


class PlayerLab(Lab):
    """A lab with a player. Its views of the run depend on `_playhead`."""

    view_only = (*Lab.view_only, "speed")

    speed: param.Selector[float] = param.Selector(objects=list(SPEEDS), default=1, label="Speed")

    _playhead = param.Integer(
        0, doc="Rises when the player has changed; in play, at a throttled rate"
    )

    player: Player
    _played_to: _Run | None = None
    _put_away: _Run | None = None
    """The last steered run that another replaced. No settings would make it again."""

    def _new_player(self, advance: Callable[[Any], Any] | None, classes: str = "player") -> Player:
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
        self._restart()

    def _keep_run(self, *_: object) -> None:
        frames, index = self.player.frames, self.player.index
        if (run := self._played_to) and not _goes_through(frames, run.frames):
            self._put_away = run if self._was_steered(run.frames) else self._put_away
            run = self._played_to = None
        is_changing = any(result.quick and result.busy for result in self._computed)
        if index >= (len(run.frames) if run else 1) and not is_changing:
            self._played_to = _Run(frames[: index + 1], self.history.present)

    async def _bring_back(self) -> None:
        if not (run := self._put_away):
            return
        self._put_away, self.player.playing = None, False
        self.restore(self.history.work(run.step), as_new_step=True)
        await self.computed()
        self.player.playing = False
        self.player.load(*run.frames)
        self.player.position = len(run.frames) - 1

    def _was_steered(self, frames: Sequence[Any]) -> bool:
        """Return whether the settings changed in the course of these frames."""
        return False

    def _is_steered(self) -> bool:
        """Return whether the player holds frames that the present settings would not make."""
        return False

    def _restart(self) -> None:
        """Put those frames away."""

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

        again = button("Start afresh", self._restart, "reset", "quiet")
        ui.hinted(again, "From the start, with the settings as they are now")
        back = button("Last run", lambda: spawn(self._bring_back()), "undo", "quiet")
        ui.hinted(back, "Bring back the steered run that was replaced, with its scene")
        on = "_playhead", "_revision"
        return [
            text(self.depends(lambda: heading_status(words()), *on), "live"),
            ui.when(self.depends(lambda: not player.playing and self._is_steered(), *on), again),
            ui.when(self.depends(lambda: not player.playing and bool(self._put_away), *on), back),
        ]

    def _video_button(self, stem: str) -> pn.widgets.Button:
        player = self.player

        def film() -> None:
            if player.recording:
                player.playing = False
            elif player.frames:
                player.record(stem)

        label = pn.bind(lambda recording: "Stop" if recording else "Video", player.param.recording)
        return self.ui.hinted(button(label, film, "save"), "Records the run from its start")


def _goes_through(frames: Sequence[Any], played: Sequence[Any]) -> bool:
    """A player cuts its frames before it makes others, so the last one's time is enough to tell."""
    return len(frames) >= len(played) and frames[len(played) - 1].time == played[-1].time
