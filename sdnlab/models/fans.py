"""How wide a fan of random futures must be, judged by how far earlier forecasts missed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.tracks import Tracks
from sdnlab.models.laws import OBSERVED
from sdnlab.models.noise import Draws

if TYPE_CHECKING:
    from sdnlab.models.motion import LearntMotion

LEVEL = 0.8
"""A fan's region is the disc about the forecast that holds this share of its samples."""

_REMEMBERED = 3000  # frames of a recording's past
_PAIRS, _MOST_FRAMES = 20_000, 60  # from which its earlier forecasts are made
_PRIOR = 2  # the number of individuals that the law's own calibration counts as
_MOST_PULL = 0.5  # in logarithms, for one individual: a gross misfit is no accident of a few


class Misses(NamedTuple):
    """The misses of some forecasts, with a row for each individual at each start."""

    ratios: NDArray
    """These are the distances from the truth over the regions' radii, as `[rows, horizon]`."""
    rows: NDArray


@torch.no_grad()
def misses(
    model: "LearntMotion", tracks: Tracks, scored: NDArray, frames: NDArray, samples: int
) -> Misses:
    """Return the misses of the scored rows in those frames, which must have a whole horizon ahead.

    With 4, 9 or 19 samples, one more falls in the region with a chance of exactly `LEVEL`.
    """
    later, draws = np.arange(1, model.recording.horizon + 1), Draws.seeded(0)
    ratios, kept = [], []
    for rows in tracks.alike(frames, _PAIRS):
        past, counted = model.past(tracks, rows), scored[rows]
        forecast = model.futures("learnt", past, len(later))[0].cpu()[counted]
        fan = model.futures("learnt", past, len(later), samples, draws).cpu()[:, counted]
        radii = (fan - forecast).norm(dim=-1).kthvalue(round(LEVEL * (samples + 1)), 0).values
        kept.append(rows := rows[counted])
        truth = tracks.positions[rows[:, None] + later] - tracks.positions[rows, None]
        missed = np.linalg.norm(truth / model.recording.spacing - forecast.numpy(), axis=-1)
        ratios.append(missed / radii.numpy().clip(1e-12))
    return Misses(np.concatenate(ratios), np.concatenate(kept))


def factor(ratios: Sequence[NDArray]) -> float:
    """Return the factor after which the regions hold `LEVEL`, with equal weight for each array."""
    weights = np.concatenate([np.full(each.size, 1 / each.size) for each in ratios])
    found = np.quantile(np.concatenate(ratios, None), LEVEL, weights=weights, method="inverted_cdf")
    return float(np.clip(found, 0.1, 10))


def widening_after(found: Misses, tracks: Tracks) -> list[float]:
    """Return each frame's factor by these misses, drawn towards 1 if they are of only a few."""
    if not (count := len(np.unique(tracks.individuals[found.rows]))):
        return [1.0]
    logs, most = np.log([factor([ratios]) for ratios in found.ratios.T]), _MOST_PULL / count
    return np.exp(logs - np.clip(logs * _PRIOR / (count + _PRIOR), -most, most)).tolist()


def widening(model: "LearntMotion", tracks: Tracks, frame: int) -> list[float]:
    """Return the factors for fans at that frame, from the forecasts that had ended by then.

    Some scenes are harder to foresee than others, and eight frames do not tell them apart. Each
    frame ahead has its own factor, since a noisy tracker widens the first ones most.
    """
    known = tracks.recent(frame, _REMEMBERED)
    scored = (known.behind >= OBSERVED - 1) & (known.ahead >= model.recording.horizon)
    if not scored.any():
        return [1.0]
    frames = known.spread(scored, _PAIRS, _MOST_FRAMES)
    return widening_after(misses(model, known, scored, frames, 4), known)
