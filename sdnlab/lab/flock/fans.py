"""A paused recording's forecast: each individual's fan, beside where it really went."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.lab.components.layers import Layer, Lines, Points
from sdnlab.lab.flock import newcomers
from sdnlab.lab.flock.replay import Replay
from sdnlab.lab.flock.settings import FlockSettings
from sdnlab.models import LearntMotion, fans
from sdnlab.models.laws import HISTORY, Gains
from sdnlab.models.motion import Past
from sdnlab.models.noise import Draws

_SAMPLES, _MOST_FANNED = 12, 150  # a larger group shows only its forecast


class Forecast(NamedTuple):
    replay: Replay
    step: int
    frames: int
    layers: list[Layer]
    caption: str
    misses: dict[str, float]
    """The mean distances from the truth at the horizon, if anyone is followed that far."""
    turned: float | None
    """The most by which the newcomer moves anyone's forecast."""


@torch.no_grad()
def forecast(state: FlockSettings, found: Replay, step: int) -> Forecast:
    """Return the forecast from that frame, by the chosen law and with its sliders."""
    tracks, law = found.tracks, found.law
    assert tracks and law
    name = "learnt" if state.law == "recorded" else state.law
    gains, horizon = Gains(state.attraction, state.alignment), state.ahead
    rows = tracks.moving(step)
    starts, past = tracks.positions[rows] - found.box[0], law.past(tracks, rows[None])
    newcomer = newcomers.rows(state.newcomer, found.box[1], law)

    def paths(past: Past, starts: NDArray, draws: Draws | None = None) -> NDArray:
        standing = int(len(starts) > len(rows) and newcomers.stands(newcomer))
        futures = law.futures(name, past, horizon, _SAMPLES, draws, gains, standing=standing)
        moves = futures[:, 0].cpu().numpy()
        return starts[:, None] + law.recording.spacing * np.pad(
            moves, [(0, 0), (0, 0), (1, 0), (0, 0)]
        )

    shown = undisturbed = paths(past, starts)[0]
    truth = [
        tracks.positions[row : row + 1 + min(horizon, tracks.ahead[row])] - found.box[0]
        for row in rows
    ]
    layers: list[Layer] = []
    turned, caption = None, "Blue: forecast. Orange: where they went"
    if len(newcomer):
        past = _joined(law, past, newcomer[0, :2] - starts[0], newcomer[0, 2:])
        *others, own = paths(past, starts := np.vstack([starts, newcomer[:, :2]]))[0]
        turned = float(np.linalg.norm((shown := np.array(others)) - undisturbed, axis=-1).max())
        layers += [Lines(undisturbed, "muted", width=2), Lines([own], "green", width=2.5)]
        caption = "Blue: forecast. Grey: without the newcomer. Orange: where they went"
    if law.noise and len(rows) <= _MOST_FANNED:
        if step not in found.widenings:
            found.widenings[step] = fans.widening(law, tracks, step)
        fan = paths(past, starts, Draws.seeded(state.seed, found.widenings[step]))[:, : len(rows)]
        layers.insert(0, Lines(fan.reshape(-1, horizon + 1, 2), "accent", width=1, alpha=0.22))
    layers += [
        Lines(truth, "warm", width=2),
        Lines(shown, "accent", width=2),
        Points(shown[:, -1], "accent", pixels=2.5),
        Points([path[-1] for path in truth], "warm", pixels=2.5),
    ]
    misses = {}
    if (stays := tracks.ahead[rows] >= horizon).any():
        ends = tracks.positions[rows[stays] + horizon] - found.box[0]
        steady = undisturbed[:, 0] + horizon * tracks.steps(rows)[:, 0]
        for label, guess in ("The law", undisturbed[:, -1]), ("Straight on", steady):
            misses[label] = float(np.linalg.norm(guess[stays] - ends, axis=1).mean())
    return Forecast(found, step, horizon, layers, caption, misses, turned)


def _joined(law: LearntMotion, past: Past, offset: NDArray, step: NDArray) -> Past:
    """Return the group with one more, at that offset from its first, who has gone straight."""
    offset_, step_ = torch.tensor(np.array([offset, step]) / law.recording.spacing).float()
    own = (
        past.positions[:, :1] + offset_,
        step_.expand(1, 1, HISTORY, 2),
        torch.zeros(1, 1, HISTORY),
    )
    count = past.weights.shape[1] + 1
    parts = (torch.cat(both, 1) for both in zip(past, own, strict=False))
    return Past(*parts, torch.full((1, count), 1 / count))  # type: ignore[call-arg]
