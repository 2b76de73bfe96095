"""What the labs with a player share."""

from collections.abc import Callable
from typing import Any

from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.parts.player import Player
from sdnlab.lab.parts.readings import heading_status
from sdnlab.lab.parts.widgets import button


class MovingLab(Dashboard):
    player: Player
    speed: Any

    def _new_player(self, advance: Callable[[Any], Any] | None, **params: Any) -> Player:
        params.setdefault("css_classes", ["player"])
        player = Player(advance, margin=0, sizing_mode=None, speed=self.speed, **params)
        self._ui.follow(player, speed=lambda: self.speed)
        player.param.watch(lambda event: setattr(self, "speed", event.new), "speed")
        player.param.watch(lambda event: self._notices.say("player", event.new), "fault")
        player.param.watch(self._played, ["position", "playing", "frames", "recording"])
        return player

    @property
    def _runs_by_itself(self) -> bool:
        return self._shown and self.player.playing

    def _played(self, *events: Any) -> None:
        if self._runs_by_itself and all(event.name in ("position", "frames") for event in events):
            self._update_soon()
        else:
            self._update()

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
            if player.playing or player.finished:
                return moving if player.playing else player.frame.end
            if player.position:
                return "Paused"
            return "Ready to replay" if self._is_steered() else "Ready: press Play"

        again = button("Start afresh", self._restart, "reset", "quiet")
        ui.hinted(again, "From the start, with the settings as they are now")
        return [
            ui.text(lambda: heading_status(words()), "live"),
            ui.when(lambda: not player.playing and self._is_steered(), again),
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
