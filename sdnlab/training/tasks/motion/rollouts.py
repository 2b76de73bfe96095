"""Which rows of the tracks a rollout may start from, and how far it then misses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.tracks import Tracks
from sdnlab.errors import InputError
from sdnlab.models.laws import Gains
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


def rollout_errors(model: LearntMotion, law: str, starts: Starts, movers: int) -> Tensor:
    """Return the squared errors of a law's rollout, as `[B, movers, horizon]`."""
    (shift, v), past, path = model.settle(law, starts.past, movers), starts.past, []
    for _ in range(model.recording.horizon):
        v = v + model.change(law, past.positions + shift, v, past.weights, Gains(), movers)
        path.append(shift := shift + v)
    return (torch.stack(path, 2) - starts.future)[:, :movers].square().sum(-1)
