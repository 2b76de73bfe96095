"""How far ahead a law of motion predicts, beside constant velocity and simpler laws."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.tracks import Tracks
from sdnlab.devices import sent_all
from sdnlab.errors import warn
from sdnlab.models.motion import LearntMotion
from sdnlab.training.task import Scores
from sdnlab.training.tasks.motion.rollouts import (
    MOST_PAIRS,
    check_length,
    make_starts,
    rollout_errors,
    unseen,
    usable_rows,
)

MOST_SCORED = 400
"""The most frames that a score starts from."""


def evaluate_motion(model: LearntMotion, data: Tracks) -> Scores:
    """Return squared errors at the horizon over constant velocity's, in the last third."""
    data = model.matched(data)
    check_length(data, horizon := model.recording.horizon)
    scored = usable_rows(data, horizon, "last third", unseen(data))
    if (outside := model.outside(data.positions[scored])) > 0.02:
        warn(
            f"{outside:.0%} of the scored positions lie beyond the walls, which stand where the "
            "training frames ended: train on tracks that go all round the arena, or without --walls"
        )
    errors = relative_errors(model, data, scored, MOST_SCORED, list(model.laws))
    return {
        "relative_error": errors["learnt"],
        "horizon": horizon,
        "baselines": {
            "constant_velocity": {"relative_error": 1.0},
            "cucker_smale": {"relative_error": errors["cucker-smale"], **model.cucker_smale()},
            "no_interaction": {"relative_error": errors["alone"]},
        },
    }


@torch.no_grad()
def relative_errors(
    model: LearntMotion, tracks: Tracks, scored: NDArray, most: int, laws: Sequence[str]
) -> dict[str, float]:
    """Return each law's squared error at the horizon, over constant velocity's.

    Rollouts start from up to `most` evenly spread frames, and from fewer in a large group.
    """
    frames = np.unique(tracks.frames[scored])
    size = len(tracks.moving(frames[len(frames) // 2]))
    count = min(len(frames), most, max(3, most * 4 * MOST_PAIRS // size**2))
    totals = []
    for frame in frames[np.linspace(0, len(frames) - 1, count).round().astype(int)]:
        starts = make_starts(model, tracks, [rows := tracks.moving(frame)], scored)
        starts = sent_all(starts, model.law("learnt").smoothing)
        steady = model.recording.horizon * starts.past.steps[:, :, 0] - starts.future[:, :, -1]
        errors = [rollout_errors(model, law, starts, len(rows))[..., -1] for law in laws]
        errors.append(steady.square().sum(-1))
        totals.append((torch.stack(errors) * starts.scored[..., -1]).sum((1, 2)))
    *found, steady = torch.stack(totals).sum(0).tolist()
    return {law: error / (steady or 1e-30) for law, error in zip(laws, found, strict=True)}
