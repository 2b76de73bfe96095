"""What the labs with a player share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.parts.background import spawn
from sdnlab.lab.parts.player import Player
from sdnlab.lab.parts.readings import heading_status
from sdnlab.lab.parts.widgets import button

_OF_THE_PAGE = ("theme", "question", "show", "speed")


class _Run(NamedTuple):
    frames: list[Any]
    """As far as it was played."""
    state: dict[str, Any]


class MovingLab(Dashboard):
    player: Player
    speed: Any

    _played_to: _Run | None = None
    _put_away: _Run | None = None
    """The last steered run that another replaced. No settings would make it again."""

    def _new_player(self, advance: Callable[[Any], Any] | None, **params: Any) -> Player:
        params.setdefault("css_classes", ["player"])
        player = Player(advance, margin=0, sizing_mode=None, speed=self.speed, **params)
        self._ui.follow(player, speed=lambda: self.speed)
        player.param.watch(lambda event: setattr(self, "speed", event.new), "speed")
        player.param.watch(lambda event: self._notices.say("player", event.new), "fault")
        player.param.watch(self._keep_run, ["position", "frames"])
        player.param.watch(self._played, ["position", "playing", "frames", "recording"])
        return player

    @property
    def _runs_by_itself(self) -> bool:
        return self._shown and self.player.playing

    @property
    def _is_on_gpu(self) -> bool:
        return getattr(self.player.frame, "on_gpu", False)

    def _played(self, *events: Any) -> None:
        if self._runs_by_itself and all(event.name in ("position", "frames") for event in events):
            self._update_soon()
        else:
            self._update()

    def _show_scene(self, values: Mapping[str, Any]) -> None:
        self.player.playing = False
        super()._show_scene(values)
        self.player.playing = False  # a flow that was at rest sets off when its energy changes
        self._restart()

    def _keep_run(self, *_: object) -> None:
        frames, index = self.player.frames, self.player.index
        if (run := self._played_to) and not _goes_through(frames, run.frames):
            self._put_away = run if self._was_steered(run.frames) else self._put_away
            run = self._played_to = None
        is_changing = any(value.quick and value.busy for value in self._computed)
        if index >= (len(run.frames) if run else 1) and not is_changing:
            names = [name for name in self.fields() if name not in _OF_THE_PAGE]
            self._played_to = _Run(frames[: index + 1], self.values(names))

    async def _bring_back(self) -> None:
        if not (run := self._put_away):
            return
        self._put_away, self.player.playing = None, False
        self._remember()
        self._assign(**run.state)
        await self._finished()
        self._assign(**run.state)  # a scene that begins clears what was painted into the last
        self.player.playing = False
        self.player.load(*run.frames)
        self.player.position = len(run.frames) - 1

    def _was_steered(self, frames: Sequence[Any]) -> bool:
        """The settings changed in the course of these."""
        return False

    def _is_steered(self) -> bool:
        """The player holds frames that the present settings would not make."""
        return False

    def _restart(self) -> None:
        """Put those frames away."""

    def _run_status(self, moving: str, empty: Callable[[], str]) -> list[Any]:
        """A heading that says what the run is doing, and a way out of a steered one."""
        ui, player = self._ui, self.player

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
        return [
            ui.text(lambda: heading_status(words()), "live"),
            ui.when(lambda: not player.playing and self._is_steered(), again),
            ui.when(lambda: not player.playing and self._put_away, back),
        ]

    def _video_button(self, stem: str) -> Any:
        player = self.player

        def film() -> None:
            if player.recording:
                player.playing = False
            elif player.frames:
                player.record(stem)

        video = self._ui.hinted(button("Video", film, "save"), "Records the run from its start")
        return self._ui.follow(video, label=lambda: "Stop" if player.recording else "Video")


def _goes_through(frames: Sequence[Any], played: Sequence[Any]) -> bool:
    """A player cuts its frames before it makes others, so the last one's time is enough to tell."""
    return len(frames) >= len(played) and frames[len(played) - 1].time == played[-1].time
