"""The task of learning a law of motion from tracks, by rollouts."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sdnlab.data.tracks import Tracks
from sdnlab.models.laws import HISTORY
from sdnlab.models.motion import LearntMotion
from sdnlab.training.task import Draw, Scores, Task, make_identity
from sdnlab.training.tasks.motion import noise as fitting
from sdnlab.training.tasks.motion.rollouts import (
    MOST_PAIRS,
    Starts,
    check_length,
    make_starts,
    rollout_misses,
    soft_length,
    unseen,
    usable_rows,
    with_jitter,
)
from sdnlab.training.tasks.motion.scores import (
    MOST_SCORED,
    WHOLE,
    evaluate_motion,
    relative_errors,
)
from sdnlab.training.tasks.motion.setup import (
    MotionRecipe,
    check_one_arena,
    check_one_scale,
    constant_velocity_error,
    new_model,
)

_VALIDATE_ONE_IN = 8  # of the individuals of one recording
_HORIZONS_PER_SPLIT = 5  # after which other individuals validate
_RECORDINGS_PER_VALIDATING = 5
_LEAST_GAIN = 0.05  # the share of Cucker-Smale's error that the networks must remove
_VALIDATED = 100  # frames to start from, at most
_JITTERED, _MOST_JITTER = 0.4, 0.15  # the share of the groups, and of the usual step
_STEPS_PER_NOISE_STEP = 5


def starts_per_step(tracks: Tracks) -> int:
    """Return a batch size, which is larger for a small group: that costs and tells little."""
    return int(np.clip(MOST_PAIRS / np.bincount(tracks.frames).max() ** 2, 2, 24))


class MotionTask(Task):
    """Trains a law of motion, its noise, and two simpler laws.

    One recording trains in its first two thirds, where some individuals validate. Several all
    train, and a `validator` trains beside the law, without the recordings that it is scored on.
    """

    model: LearntMotion
    least_seconds = 0.06
    local = True
    """Whether it trains a local law."""

    def __init__(self, recipe: MotionRecipe, data: Tracks, start: LearntMotion | None = None):
        self.recipe, self.schedule, self.batch = recipe, recipe.schedule, recipe.batch
        self.data = data = start.matched(data) if start else data
        horizon = recipe.horizon
        self.held_out = _held_out(data, horizon) if self.local else []
        if self.held_out:
            check_one_scale(data)
        else:
            check_length(data, horizon)
        self.tracks = tracks = data if self.held_out else data.only(~unseen(data))
        usable = usable_rows(tracks, horizon, "first two thirds")
        # A start from few steps is noisy, and to shrink that noise would pass for alignment.
        known = tracks.behind >= min(HISTORY, np.median(tracks.behind[usable]))
        self.training = known & (tracks.ahead > 0)
        if self.held_out:
            self.validating = usable & np.isin(tracks.recording_of(tracks.frames), self.held_out)
        usable &= known
        if not self.held_out:
            keys = tracks.individuals + 3 * (tracks.frames // (_HORIZONS_PER_SPLIT * horizon))
            held = usable & (keys % _VALIDATE_ONE_IN == 0)
            spare = held.any() and (usable & ~held).any()
            self.validating = held if spare else usable
            self.training &= ~(held & spare)
        self.usable = usable
        self.frames, counts = np.unique(tracks.frames[self.training & usable], return_counts=True)
        self._sizes = np.array([len(tracks.moving(frame)) for frame in self.frames])
        # A recording counts as the fourth root of its size, or the largest would set the law.
        places = tracks.recording_of(self.frames)
        self._chances = np.bincount(places, counts)[places] ** -0.75
        self._counts = counts

        torch.manual_seed(self.schedule.seed)
        self.model = model = start or new_model(tracks, usable, recipe, self.local)
        if model.walls:
            check_one_arena(tracks)
        model.recording = replace(model.recording, horizon=horizon)
        error = constant_velocity_error(tracks, usable, horizon)
        self.baseline_error = error / model.recording.spacing**2
        self.validator = model
        if self.held_out:
            self.validator, self.critic = _twin(model)
        if self.local:
            marks = [digest + (WHOLE if self.held_out else "") for digest in data.digests()]
            model.seen = tuple(dict.fromkeys([*model.seen, *marks]))

    def make_batch(self, draw: Draw) -> tuple[Starts, Starts, Tensor]:
        """Return groups as they were seen and with jitter, and which the validator trains on.

        The groups are of like sizes, so that little is padding, and small ones come in greater
        numbers. In a large one only the first interact, and so only those are scored.
        """
        rng, classes = draw.rng, np.ceil(2 * np.log2(self._sizes.clip(4)))
        weights = self._chances * self._counts
        alike = classes == rng.choice(classes, p=weights / weights.sum())
        size, chances = self._sizes[alike].max(), self._chances * alike
        count = round(self.batch * min(8, self._sizes.max() / size) ** 1.5)
        frames = rng.choice(self.frames, count, p=chances / chances.sum())
        groups = [rng.permutation(self.tracks.moving(frame)) for frame in frames]
        groups = [rows[np.argsort(~self.training[rows], kind="stable")] for rows in groups]
        movers = max(8, MOST_PAIRS // size)
        total = sum(self.training[rows[:movers]].sum() for rows in groups)
        starts = make_starts(self.model, self.tracks, groups[draw.share], self.training, size)
        unit = math.sqrt(self.baseline_error * self.recipe.horizon)
        starts = starts._replace(scored=starts.scored[:, :movers] * (self.batch / total / unit))
        jitter = rng.random(count) * (rng.random(count) < _JITTERED)
        noisy = with_jitter(starts, jitter * _MOST_JITTER * self.model.sizes.speed, rng, draw.share)
        kept = ~np.isin(self.tracks.recording_of(frames[draw.share]), self.held_out)
        return starts, noisy, torch.from_numpy(kept).float()

    def losses(self, batch: tuple[Starts, Starts, Tensor]) -> Tensor:
        """Return the distance from the truth along a rollout, summed over the laws."""
        clean, noisy, kept = batch
        losses = self._distances(self.model, "cucker-smale", clean)
        for law in ("learnt", "alone"):
            losses = losses + self._distances(self.model, law, noisy)
        if self.critic:
            losses = losses + kept * self._distances(self.validator, "learnt", noisy)
        return losses

    def _distances(self, model: LearntMotion, law: str, starts: Starts) -> Tensor:
        misses = rollout_misses(model, law, starts, starts.scored.shape[1])
        losses = (soft_length(model, misses) * starts.scored).sum((1, 2))
        if law == "cucker-smale":
            return losses
        # A pull towards the usual speed must earn its place, since it suits other groups least.
        penalty = self.recipe.parsimony * model.law(law).complexity()  # type: ignore[operator]
        return losses + penalty * losses.detach()

    def validate(self) -> dict[str, float]:
        found = relative_errors(
            self.validator, self.tracks, self.validating, _VALIDATED, ["learnt"]
        )
        return {"validation_relative_error": found["learnt"]}

    def finish(self) -> None:
        """Drop the networks if they gain next to nothing. Then fit the noise, and calibrate it."""
        learnt, simple = laws = ["learnt", "cucker-smale"]
        found = relative_errors(
            self.validator, self.tracks, self.validating, MOST_SCORED // 4, laws
        )
        if found[learnt] > (1 - _LEAST_GAIN) * found[simple] and not self.model.walls:
            for model in (self.model, self.validator):
                model.law(learnt).reduce_to(model.law(simple))  # type: ignore[operator]
        if noise := self.model.noise:
            steps, rng = self.schedule.steps, np.random.default_rng(self.schedule.seed)
            draws = (Draw(step, rng) for step in range(0, steps, _STEPS_PER_NOISE_STEP))
            fitting.fit(self.model, noise, [self.make_batch(draw)[0] for draw in draws])
            if self.model.walls:  # without them no group settles down
                fitting.match_order(self.model, noise, self.tracks, self.usable, 2 * steps)
            fitting.calibrate(self.model, noise, self.tracks, self.usable)

    def identity(self) -> dict[str, Any]:
        found = make_identity(self.recipe, self.model, self.tracks.positions, self.tracks.behind)
        found["layers"].pop("units", None)  # they describe the data, and change no step
        return found

    def report(self) -> Scores | None:
        data = self.data
        if self.held_out:
            names = [data.recordings[place].name for place in self.held_out]
            held = Tracks.joined({name: data.recording(name) for name in names})
            return evaluate_motion(self.validator, held) | {"held_out": names}
        can = unseen(data) & (data.behind > 0) & (data.ahead >= self.recipe.horizon)
        return evaluate_motion(self.model, data) if can.any() else None


def _held_out(tracks: Tracks, horizon: int) -> list[int]:
    """Return the places of the recordings that validate: one in five, from the middle in size."""
    usable = (tracks.behind > 0) & (tracks.ahead >= horizon)
    places, sizes = np.unique(tracks.recording_of(tracks.frames[usable]), return_counts=True)
    if len(places) < 2:
        return []
    count = math.ceil(len(places) / _RECORDINGS_PER_VALIDATING)
    return sorted(
        places[sizes.argsort(kind="stable")][(len(places) - count) // 2 :][:count].tolist()
    )


def _twin(model: LearntMotion) -> tuple[LearntMotion, nn.Module]:
    """Return a copy that shares the model's baselines and noise, and the copy's own parts."""
    own = [parts["learnt"] for parts in (model.laws, model.walls) if parts]
    shared = [*model.laws.values(), *model.walls.values(), model.noise]
    twin = copy.deepcopy(model, {id(part): part for part in shared if part not in own})
    return twin, nn.ModuleList(parts["learnt"] for parts in (twin.laws, twin.walls) if parts)
