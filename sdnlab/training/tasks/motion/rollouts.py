"""Which rows of the tracks a rollout may start from, and how far it then misses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.tracks import Tracks
from sdnlab.errors import InputError
from sdnlab.models.laws import HISTORY
from sdnlab.models.motion import LearntMotion, Past

MOST_PAIRS = 12_000
"""The most pairs in one frame of a rollout that trains. In a larger group only some interact."""


class Starts(NamedTuple):
    """Groups of individuals to roll out from, with where they really went."""

    past: Past
    future: Tensor
    """The true displacements, as `[B, n, horizon, d]`."""
    scored: Tensor
    """A mask `[B, n, horizon]` that is 1 where the future counts."""


def first_unseen(tracks: Tracks) -> NDArray:
    """Return the frame at which each recording's last third begins."""
    return tracks.bounds[:-1] + 2 * np.diff(tracks.bounds) // 3


def unseen(tracks: Tracks) -> NDArray:
    """Return a mask of the rows that never train: those in the last third of their recording."""
    return tracks.frames >= first_unseen(tracks)[tracks.recording_of(tracks.frames)]


def check_length(tracks: Tracks, horizon: int) -> None:
    """Raise an `InputError` if no recording is long enough for the horizon."""
    if (longest := np.diff(tracks.bounds).max()) < (least := 3 * (horizon + 2)):
        raise InputError(
            f"too few frames: a horizon of {horizon} takes {least}, and the tracks have "
            f"{longest}; give longer tracks, or a shorter --horizon"
        )


def usable_rows(tracks: Tracks, horizon: int, part: str, among: NDArray | bool = True) -> NDArray:
    """Return a mask of the rows with a past and a whole horizon ahead, or raise if none has."""
    usable = (tracks.behind > 0) & (tracks.ahead >= horizon) & among
    if not usable.any():
        raise InputError(
            f"too few frames in a row: in the {part} of the time nobody is followed through "
            f"{horizon + 2}; give a shorter --horizon"
        )
    return usable


def make_starts(
    model: LearntMotion, tracks: Tracks, groups: Sequence[NDArray], counted: NDArray, least: int = 0
) -> Starts:
    """Return the groups on the CPU, padded to the largest, or to `least` individuals."""
    recording, n = model.recording, max(least, *map(len, groups))
    rows = np.stack([np.resize(group, n) for group in groups])
    real = np.arange(n) < np.array([[len(group)] for group in groups])
    here, later = tracks.positions[rows], np.arange(1, recording.horizon + 1)
    ahead = tracks.ahead[rows, None]
    future = tracks.positions[rows[..., None] + np.minimum(later, ahead)] - here[:, :, None]
    past = model.past(tracks, rows, real)
    arrays = future / recording.spacing, (real & counted[rows])[..., None] & (later <= ahead)
    return Starts(past, *(torch.from_numpy(each).float() for each in arrays))


def rollout_misses(model: LearntMotion, law: str, starts: Starts, movers: int) -> Tensor:
    """Return a law's forecast less the truth, as `[B, movers, horizon, d]`."""
    settled = model.settle(law, starts.past, movers)
    path = model.roll(law, starts.past, *settled, model.recording.horizon, movers=movers)
    return (path - starts.future)[:, :movers]


def soft_length(model: LearntMotion, vectors: Tensor) -> Tensor:
    """Return the vectors' lengths, rounded off near 0 so that the gradient is continuous."""
    return (vectors.square().sum(-1) + (0.1 * model.sizes.acceleration) ** 2).sqrt()


def with_jitter(
    starts: Starts, deviations: NDArray, rng: np.random.Generator, share: slice
) -> Starts:
    """Return the starts as a noisier tracker would have seen them.

    `deviations` has one for each group of the whole batch, of which the starts are that share.
    """
    (past, future, scored), (_, n, horizon, d) = starts, starts.future.shape
    draws = rng.standard_normal((len(deviations), n, HISTORY + 1 + horizon, d), np.float32)
    errors = torch.from_numpy((draws * deviations[:, None, None, None].astype(np.float32))[share])
    before, after = errors.split([HISTORY + 1, horizon], 2)
    ages = past.ages.long()[..., None].expand_as(past.steps)
    steps = past.steps - before.diff(dim=2).gather(2, ages)
    past = past._replace(positions=past.positions + before[:, :, 0], steps=steps)
    return Starts(past, future + after - before[:, :, :1], scored)
