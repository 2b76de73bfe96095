"""The task of learning a law of motion from tracks, by rollouts."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.tracks import Tracks
from sdnlab.errors import InputError
from sdnlab.models.laws import HISTORY, Sizes, nearness
from sdnlab.models.motion import LearntMotion, Recording
from sdnlab.training.privacy import blurred, rounded_up
from sdnlab.training.task import Draw, Schedule, Scores, Task, make_identity
from sdnlab.training.tasks.motion.rollouts import (
    MOST_PAIRS,
    Starts,
    check_length,
    make_starts,
    rollout_errors,
    unseen,
    usable_rows,
)
from sdnlab.training.tasks.motion.scores import MOST_SCORED, evaluate_motion, relative_errors

_VALIDATE_ONE_IN = 8  # of the individuals
_HORIZONS_PER_SPLIT = 5  # after which other individuals validate
_LEAST_GAIN = 0.05  # the share of Cucker-Smale's error that the networks must remove
_WALL_BLUR = 0.003  # of the group's width, so that no corner of the walls is a sighting
_VALIDATED = 24  # frames to start from, at most


@dataclass(frozen=True)
class MotionRecipe:
    schedule: Schedule
    widths: tuple[int, ...] = (16, 16)
    batch: int = 3
    """The number of frames from which a step rolls out."""
    horizon: int = 8
    walls: bool = False
    parsimony: float = 0.05
    """The share by which a term of the usual acceleration's size must lower the error."""


def starts_per_step(tracks: Tracks) -> int:
    """Return a batch size, which is larger for a small group: that costs and tells little."""
    group = len(tracks.frames) / len(np.unique(tracks.frames))
    return int(np.clip(2 * MOST_PAIRS / group**2, 3, 24))


class MotionTask(Task):
    """Trains a law of motion, and two simpler ones, on the first two thirds of the tracks."""

    model: LearntMotion
    least_seconds = 0.1

    def __init__(self, recipe: MotionRecipe, data: Tracks, start: LearntMotion | None = None):
        self.recipe, self.schedule, self.batch = recipe, recipe.schedule, recipe.batch
        data = start.matched(data) if start else data
        self.data, horizon = data, recipe.horizon
        check_length(data, horizon)
        self.tracks = tracks = data.only(~unseen(data))
        usable = usable_rows(tracks, horizon, "first two thirds")
        rng = np.random.default_rng(0)
        # A start from few steps is noisy, and to shrink that noise would pass for alignment.
        known = tracks.behind >= min(HISTORY, np.median(tracks.behind[usable]))
        usable &= known
        split_keys = tracks.individuals + 3 * (tracks.frames // (_HORIZONS_PER_SPLIT * horizon))
        held = usable & (split_keys % _VALIDATE_ONE_IN == 0)
        spare = held.any() and (usable & ~held).any()
        self.validating = held if spare else usable
        self.training = known & (tracks.ahead > 0) & ~(held & spare)
        self.frames = np.unique(tracks.frames[self.training & usable])
        self._largest = max(len(tracks.moving(frame)) for frame in self.frames)
        torch.manual_seed(self.schedule.seed)
        self.model = start or _new_model(tracks, usable, recipe, rng)
        if self.model.walls:
            _check_one_arena(tracks)
        self.model.recording = replace(self.model.recording, horizon=horizon)
        self.baseline_error = (
            _constant_velocity_error(tracks, usable, horizon) / self.model.recording.spacing**2
        )

    def make_batch(self, draw: Draw) -> Starts:
        """Return some groups, in which only the first interact, and so only those are scored."""
        frames = draw.rng.choice(self.frames, self.batch)
        groups = [draw.rng.permutation(self.tracks.moving(frame)) for frame in frames]
        groups = [rows[np.argsort(~self.training[rows], kind="stable")] for rows in groups]
        size = max(map(len, groups))
        least = min(_padded_size(size), self._largest) if draw.pad else 0
        size = max(size, least)  # so in a large group that is padded, a few less interact
        starts = make_starts(self.model, self.tracks, groups[draw.share], self.training, least)
        return starts._replace(scored=starts.scored[:, : max(8, MOST_PAIRS // size)])

    def losses(self, starts: Starts) -> Tensor:
        """Return the squared error along a rollout over constant velocity's, summed over laws."""
        scored, movers = starts.scored, starts.scored.shape[1]
        baseline = self.baseline_error * scored[..., 0].sum(1).clamp_min(1)
        errors = {
            law: (rollout_errors(self.model, law, starts, movers) * scored).sum((1, 2)) / baseline
            for law in self.model.laws
        }
        # Without a penalty, some terms would stand in for others, and the maps would mislead.
        penalty = self.recipe.parsimony * self.model.law("learnt").complexity()  # type: ignore[operator]
        return sum(errors.values(), penalty * errors["learnt"].detach())

    def validate(self) -> dict[str, float]:
        found = relative_errors(self.model, self.tracks, self.validating, _VALIDATED, ["learnt"])
        return {"validation_relative_error": found["learnt"]}

    def finish(self) -> None:
        """Drop the networks if they gain next to nothing, since they have then learnt noise."""
        learnt, simple = laws = ["learnt", "cucker-smale"]
        found = relative_errors(self.model, self.tracks, self.validating, MOST_SCORED // 4, laws)
        if found[learnt] > (1 - _LEAST_GAIN) * found[simple] and not self.model.walls:
            self.model.law(learnt).reduce_to(self.model.law(simple))  # type: ignore[operator]

    def identity(self) -> dict[str, Any]:
        found = make_identity(self.recipe, self.model, self.tracks.positions, self.tracks.behind)
        found["layers"].pop("units", None)  # they describe the data, and change no step
        return found

    def report(self) -> Scores | None:
        can = unseen(self.data) & (self.data.behind > 0) & (self.data.ahead >= self.recipe.horizon)
        return evaluate_motion(self.model, self.data) if can.any() else None


def _check_one_arena(tracks: Tracks) -> None:
    """Refuse arenas that lie side by side, since one set of walls cannot stand round them."""
    places = tracks.recording_of(tracks.frames)
    groups = [tracks.positions[places == place] for place in np.unique(places)]
    if (np.max([p.min(0) for p in groups], 0) > np.min([p.max(0) for p in groups], 0)).any():
        raise InputError(
            "--walls takes one arena, and some of the recordings do not overlap: "
            "measure each from its arena's centre, or train without --walls"
        )


def _constant_velocity_error(tracks: Tracks, usable: NDArray, horizon: int) -> float:
    """Return the mean squared error of constant velocity, summed along a rollout."""
    rows = np.flatnonzero(usable)
    here, step = tracks.positions[rows], tracks.steps(rows)[:, 0]
    misses = (tracks.positions[rows + k] - here - k * step for k in range(1, horizon + 1))
    error = sum(float(np.square(miss).sum(1).mean()) for miss in misses)
    if not error > 1e-12 * np.square(step).sum(1).mean():
        raise InputError("nobody ever changes velocity, so there is no law to learn")
    return error


def _new_model(
    tracks: Tracks, usable: NDArray, recipe: MotionRecipe, rng: np.random.Generator
) -> LearntMotion:
    """Return an untrained model, on the scale of these tracks."""
    distances, nearest, differences = [], [], []
    for frame in rng.choice(tracks.frames[usable], 30):
        rows = rng.permutation(tracks.moving(frame))
        p, v = (torch.from_numpy(x) for x in (tracks.positions[rows], tracks.steps(rows)[:, 0]))
        r = torch.cdist(p[:200], p, compute_mode="donot_use_mm_for_euclid_dist")
        distances.append(r[r > 0])
        nearest.append(r.where(r > 0, torch.inf).amin(1))
        differences.append(2 * v.var(0, correction=0).sum())
    if not len(apart := torch.cat(distances)):
        raise InputError("no two individuals are seen together, so none interact")
    gaps, horizon = torch.cat(nearest), recipe.horizon
    spacing = gaps[gaps.isfinite()].median().item()
    speeds = np.linalg.norm(tracks.steps(np.flatnonzero(usable))[:, 0], axis=1) / spacing
    falls = sum((k * (k + 1) / 2) ** 2 for k in range(1, horizon + 1))
    acceleration = (_constant_velocity_error(tracks, usable, horizon) / falls) ** 0.5 / spacing
    sizes = Sizes(
        max(float(np.sqrt(np.mean(speeds**2))), acceleration),
        max(float(speeds.max()), acceleration),
        max(torch.stack(differences).mean().sqrt().item() / spacing, acceleration),
        acceleration,
        apart.max().item() / spacing,
        nearness(apart / spacing).mean().item(),
    )
    origin = tracks.positions.mean(0)
    # Only walls need to know where on Earth the animals were.
    units = tracks.units if recipe.walls else tracks.units._replace(centre=None)
    about = spacing, tracks.dt, horizon, tracks.simulated, units
    recording = Recording(tuple(origin.tolist()), *about)
    model = LearntMotion(recording, without_extremes(sizes), recipe.widths, recipe.walls)
    for walls in model.walls.values():
        places = blurred((tracks.positions - origin) / spacing, _WALL_BLUR * sizes.farthest)
        walls.enclose(torch.from_numpy(places))  # type: ignore[operator]
    return model


def without_extremes(sizes: Sizes) -> Sizes:
    """Return the sizes with those that single sightings set rounded up."""
    return sizes._replace(fastest=rounded_up(sizes.fastest), farthest=rounded_up(sizes.farthest))


def _padded_size(group: int) -> int:
    """Round a group's size up to the most in which all interact, times a power of √2."""
    whole = math.isqrt(MOST_PAIRS)
    return math.ceil(whole * 2 ** (math.ceil(2 * math.log2(max(group / whole, 1))) / 2))
