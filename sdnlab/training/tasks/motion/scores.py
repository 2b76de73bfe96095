"""How far ahead a law of motion predicts, beside constant velocity and simpler laws."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.tracks import Tracks
from sdnlab.devices import sent_all
from sdnlab.errors import warn
from sdnlab.models import fans
from sdnlab.models.laws import OBSERVED
from sdnlab.models.motion import LearntMotion
from sdnlab.training.task import Scores
from sdnlab.training.tasks.motion.rollouts import (
    MOST_PAIRS,
    make_starts,
    rollout_misses,
    unseen,
    usable_rows,
)

MOST_SCORED = 400
"""The most frames that a relative error starts from."""
WHOLE = "+"
"""This follows the digest of a recording whose last third trained too."""

_FORECASTS, _FANS = 20_000, 300  # frames that those scores start from, at most
_FORECAST_PAIRS, _FAN_PAIRS = 3_000_000, 100_000  # in all of those frames, at most
_STEADY = "constant_velocity"
_BASELINES = {_STEADY: _STEADY, "cucker_smale": "cucker-smale", "no_interaction": "alone"}


def evaluate_motion(model: LearntMotion, data: Tracks) -> Scores:
    """Return the law's scores and its baselines'.

    `relative_error` is of the last third. The distances are of all that the law did not train on.
    """
    data, horizon = model.matched(data), model.recording.horizon
    usable = usable_rows(data, horizon, "whole")
    late = _or_else(usable & unseen(data), usable)
    if not (new := usable & ~_trained(model, data)).any():
        warn("these tracks trained the law, so its scores are too good: see its run's report")
    new = _or_else(new, usable)
    new = _or_else(new & (data.behind >= OBSERVED - 1), new)
    if (outside := model.outside(data.positions[late])) > 0.02:
        warn(
            f"{outside:.0%} of the scored positions lie beyond the walls, which stand where the "
            "training frames ended: train on tracks that go all round the arena, or without --walls"
        )
    laws = list(model.laws)
    errors = relative_errors(model, data, late, MOST_SCORED, laws) | {_STEADY: 1.0}
    misses = distances(model, data, new, data.spread(new, _FORECAST_PAIRS, _FORECASTS), laws)
    scores: dict[str, Scores] = {
        law: {"relative_error": errors[law], "ade": float(d.mean()), "fde": float(d[:, -1].mean())}
        for law, d in misses.items()
    }
    scores["cucker-smale"] |= model.cucker_smale()
    if model.noise:
        scores["learnt"]["coverage"] = coverage(model, data, new)
    return scores["learnt"] | {
        "horizon": horizon,
        "forecasts": len(misses["learnt"]),
        "baselines": {name: scores[law] for name, law in _BASELINES.items()},
    }


def relative_errors(
    model: LearntMotion, tracks: Tracks, scored: NDArray, most: int, laws: Sequence[str]
) -> dict[str, float]:
    """Return each law's squared error at the horizon, over constant velocity's.

    Rollouts start from up to `most` evenly spread frames, and from fewer in a large group.
    """
    frames = tracks.spread(scored, most * 4 * MOST_PAIRS, most)
    found = distances(model, tracks, scored, frames, laws)
    errors = {law: float(np.square(each[:, -1]).sum()) for law, each in found.items()}
    return {law: errors[law] / (errors[_STEADY] or 1e-30) for law in laws}


@torch.no_grad()
def distances(
    model: LearntMotion, tracks: Tracks, scored: NDArray, frames: NDArray, laws: Sequence[str]
) -> dict[str, NDArray]:
    """Return how far each law and constant velocity miss, `[rows, horizon]`, in the law's unit."""
    later, found = torch.arange(1, model.recording.horizon + 1)[:, None], []
    for groups in tracks.alike(frames, 4 * MOST_PAIRS):
        starts = make_starts(model, tracks, list(groups), scored)
        sent = sent_all(starts, model.law("learnt").smoothing)
        misses = [rollout_misses(model, law, sent, groups.shape[1]).cpu() for law in laws]
        misses.append(later * starts.past.steps[:, :, :1] - starts.future)
        found.append(torch.stack(misses).norm(dim=-1)[:, starts.scored[..., -1] > 0])
    lengths = torch.cat(found, 1).double().numpy() * model.recording.spacing
    return dict(zip([*laws, _STEADY], lengths, strict=True))


def coverage(model: LearntMotion, tracks: Tracks, scored: NDArray) -> float:
    """Return the share of the true places, over all frames ahead, within their fans' regions.

    As in a forecast, each fan is widened by the misses that were known at its start.
    """
    frames = tracks.spread(scored, _FAN_PAIRS, _FANS)
    ratios, rows = fans.misses(model, tracks, scored, frames, 9)
    starts, inside = tracks.frames[rows], []
    for frame in frames:
        known = starts <= frame - model.recording.horizon
        known &= tracks.recording_of(starts) == tracks.recording_of(frame)
        widening = fans.widening_after(fans.Misses(ratios[known], rows[known]), tracks)
        inside.append(ratios[starts == frame] <= widening)
    return float(np.concatenate(inside).mean())


def _trained(model: LearntMotion, tracks: Tracks) -> NDArray:
    """Return a mask of the rows that trained the law, as far as it knows."""
    digests, places = tracks.digests(), tracks.recording_of(tracks.frames)
    whole = np.isin([digest + WHOLE for digest in digests], model.seen)[places]
    return whole | (np.isin(digests, model.seen)[places] & ~unseen(tracks))


def _or_else(rows: NDArray, others: NDArray) -> NDArray:
    return rows if rows.any() else others
