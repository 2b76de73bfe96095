"""Training of the mean-field law, for the stored runs and models that hold one."""

import math

import numpy as np
from torch import Tensor

from sdnlab.data.tracks import Tracks
from sdnlab.training.task import Draw, Schedule
from sdnlab.training.tasks.motion.rollouts import MOST_PAIRS, Starts, make_starts, rollout_misses
from sdnlab.training.tasks.motion.setup import MotionRecipe
from sdnlab.training.tasks.motion.task import MotionTask


class MeanFieldTask(MotionTask):
    """Trains by squared errors, on the first two thirds of each recording."""

    least_seconds = 0.1
    local = False

    def make_batch(self, draw: Draw) -> Starts:  # type: ignore[override]
        """Return some groups, in which only the first interact, and so only those are scored."""
        frames = draw.rng.choice(self.frames, self.batch)
        groups = [draw.rng.permutation(self.tracks.moving(frame)) for frame in frames]
        groups = [rows[np.argsort(~self.training[rows], kind="stable")] for rows in groups]
        size = max(map(len, groups))
        least = min(_padded_size(size), self._sizes.max()) if draw.pad else 0
        size = max(size, least)  # so in a large group that is padded, a few less interact
        starts = make_starts(self.model, self.tracks, groups[draw.share], self.training, least)
        return starts._replace(scored=starts.scored[:, : max(8, MOST_PAIRS // size)])

    def losses(self, starts: Starts) -> Tensor:  # type: ignore[override]
        """Return the squared error along a rollout over constant velocity's, summed over laws."""
        scored, movers = starts.scored, starts.scored.shape[1]
        baseline = self.baseline_error * scored[..., 0].sum(1).clamp_min(1)
        errors = {
            law: (misses.square().sum(-1) * scored).sum((1, 2)) / baseline
            for law in self.model.laws
            for misses in [rollout_misses(self.model, law, starts, movers)]
        }
        # Without a penalty, some terms would stand in for others, and the maps would mislead.
        penalty = self.recipe.parsimony * self.model.law("learnt").complexity()  # type: ignore[operator]
        return sum(errors.values(), penalty * errors["learnt"].detach())


def recipe_for(tracks: Tracks) -> MotionRecipe:
    """Return the recipe with which such runs began."""
    group = len(tracks.frames) / len(np.unique(tracks.frames))
    schedule = Schedule(400, learning_rate=2e-2, optimizer="adam", validations=4)
    return MotionRecipe(schedule, (16, 16), int(np.clip(2 * MOST_PAIRS / group**2, 3, 24)))


def _padded_size(group: int) -> int:
    """Round a group's size up to the most in which all interact, times a power of √2."""
    whole = math.isqrt(MOST_PAIRS)
    return math.ceil(whole * 2 ** (math.ceil(2 * math.log2(max(group / whole, 1))) / 2))
