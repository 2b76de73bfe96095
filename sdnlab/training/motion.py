"""The task of learning a law of motion from tracks, by rollouts, and how far ahead it sees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.tracks import Tracks
from sdnlab.devices import sent_all
from sdnlab.errors import InputError, warn
from sdnlab.models.laws import HISTORY, Gains, Sizes, nearness
from sdnlab.models.motion import LearntMotion, Past, Recording
from sdnlab.training.privacy import blurred, rounded_up
from sdnlab.training.task import Draw, Schedule, Task, make_identity

_VALIDATE_ONE_IN = (
    8  # one in so many of the individuals validates, and another set of them in each spell
)
_HORIZONS_PER_SPLIT = 5  # horizons
_PAIRS = 12_000  # in one frame of a rollout that trains; larger groups have fewer that interact
_LEAST_GAIN = 0.05  # the share of Cucker-Smale's error that the networks must remove
_WALL_BLUR = 0.003  # of the group's width, so that no corner of the walls is a sighting
_VALIDATED, _SCORED = 24, 400  # frames to start from, at most


@dataclass(frozen=True)
class MotionRecipe:
    schedule: Schedule
    widths: tuple[int, ...] = (16, 16)
    batch: int = 3
    """Frames from which a step rolls out."""
    horizon: int = 8
    walls: bool = False
    parsimony: float = 0.05
    """The share by which a term of the usual acceleration's size must lower the error."""


class _Starts(NamedTuple):
    past: Past
    future: Tensor
    """`[B, n, horizon, d]`."""
    scored: Tensor
    """`[B, n, horizon]`: 1 where the future counts."""


def first_unseen(tracks: Tracks) -> NDArray:
    """The frame at which each recording's last third begins."""
    return tracks.bounds[:-1] + 2 * np.diff(tracks.bounds) // 3


def unseen(tracks: Tracks) -> NDArray:
    """The rows that never train: those in the last third of their recording."""
    return tracks.frames >= first_unseen(tracks)[tracks.recording_of(tracks.frames)]


def starts_per_step(tracks: Tracks) -> int:
    """More for a small group, which costs little and tells little."""
    group = len(tracks.frames) / len(np.unique(tracks.frames))
    return int(np.clip(2 * _PAIRS / group**2, 3, 24))


class MotionTask(Task):
    model: LearntMotion
    least_seconds = 0.1

    def __init__(self, recipe: MotionRecipe, data: Tracks, start: LearntMotion | None = None):
        self.recipe, self.schedule, self.batch = recipe, recipe.schedule, recipe.batch
        data = start.matched(data) if start else data
        self.data, horizon = data, recipe.horizon
        _check_length(data, horizon)
        self.tracks = tracks = data.only(~unseen(data))
        usable = _usable(tracks, horizon, "first two thirds")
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

    def make_batch(self, draw: Draw) -> _Starts:
        """Return some groups, in which only the first interact, and so only those are scored."""
        frames = draw.rng.choice(self.frames, self.batch)
        groups = [draw.rng.permutation(self.tracks.moving(frame)) for frame in frames]
        groups = [rows[np.argsort(~self.training[rows], kind="stable")] for rows in groups]
        size = min(_padded_size(max(map(len, groups))), self._largest)
        least = size if draw.pad else 0
        starts = _starts(self.model, self.tracks, groups[draw.share], self.training, least)
        return starts._replace(scored=starts.scored[:, : max(8, _PAIRS // size)])

    def losses(self, starts: _Starts) -> Tensor:
        """The squared error along a rollout, over constant velocity's, for each of the laws."""
        scored, movers = starts.scored, starts.scored.shape[1]
        baseline = self.baseline_error * scored[..., 0].sum(1).clamp_min(1)
        errors = {
            law: (_errors(self.model, law, starts, movers) * scored).sum((1, 2)) / baseline
            for law in self.model.laws
        }
        # Without a price on each term, some would stand in for others, and the maps would mislead.
        penalty = self.recipe.parsimony * self.model.law("learnt").complexity()  # type: ignore[operator]
        return sum(errors.values(), penalty * errors["learnt"].detach())

    def validate(self) -> dict[str, float]:
        found = _relative_errors(self.model, self.tracks, self.validating, _VALIDATED, ["learnt"])
        return {"validation_relative_error": found["learnt"]}

    def finish(self) -> None:
        """Where the networks gain next to nothing, they have learnt noise, and are dropped."""
        learnt, simple = laws = ["learnt", "cucker-smale"]
        found = _relative_errors(self.model, self.tracks, self.validating, _SCORED // 4, laws)
        if found[learnt] > (1 - _LEAST_GAIN) * found[simple] and not self.model.walls:
            self.model.law(learnt).reduce_to(self.model.law(simple))  # type: ignore[operator]

    def identity(self) -> dict[str, Any]:
        found = make_identity(self.recipe, self.model, self.tracks.positions, self.tracks.behind)
        found["layers"].pop("units", None)  # they describe the data, and change no step
        return found

    def report(self) -> dict[str, Any] | None:
        can = unseen(self.data) & (self.data.behind > 0) & (self.data.ahead >= self.recipe.horizon)
        return evaluate_motion(self.model, self.data) if can.any() else None


def evaluate_motion(model: LearntMotion, data: Tracks) -> dict[str, Any]:
    """Squared errors at the horizon over constant velocity's, from starts in the last third."""
    data = model.matched(data)
    _check_length(data, horizon := model.recording.horizon)
    scored = _usable(data, horizon, "last third", unseen(data))
    if (outside := model.outside(data.positions[scored])) > 0.02:
        warn(
            f"{outside:.0%} of the scored positions lie beyond the walls, which stand where the "
            "training frames ended: train on tracks that go all round the arena, or without --walls"
        )
    errors = _relative_errors(model, data, scored, _SCORED, list(model.laws))
    return {
        "relative_error": errors["learnt"],
        "horizon": horizon,
        "baselines": {
            "constant_velocity": {"relative_error": 1.0},
            "cucker_smale": {"relative_error": errors["cucker-smale"], **model.cucker_smale()},
            "no_interaction": {"relative_error": errors["alone"]},
        },
    }


def _check_length(tracks: Tracks, horizon: int) -> None:
    if (longest := np.diff(tracks.bounds).max()) < (least := 3 * (horizon + 2)):
        raise InputError(
            f"too few frames: a horizon of {horizon} takes {least}, and the tracks have "
            f"{longest}; give longer tracks, or a shorter --horizon"
        )


def _check_one_arena(tracks: Tracks) -> None:
    """One set of walls cannot stand round arenas that lie side by side."""
    places = tracks.recording_of(tracks.frames)
    groups = [tracks.positions[places == place] for place in np.unique(places)]
    if (np.max([p.min(0) for p in groups], 0) > np.min([p.max(0) for p in groups], 0)).any():
        raise InputError(
            "--walls takes one arena, and some of the recordings do not overlap: "
            "measure each from its arena's centre, or train without --walls"
        )


def _usable(tracks: Tracks, horizon: int, part: str, among: NDArray | bool = True) -> NDArray:
    usable = (tracks.behind > 0) & (tracks.ahead >= horizon) & among
    if not usable.any():
        raise InputError(
            f"too few frames in a row: in the {part} of the time nobody is followed through "
            f"{horizon + 2}; give a shorter --horizon"
        )
    return usable


def _constant_velocity_error(tracks: Tracks, usable: NDArray, horizon: int) -> float:
    """Of constant velocity, squared, and summed along a rollout."""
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
    """An untrained model, on the scale of these tracks."""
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
    whole = math.isqrt(_PAIRS)
    return math.ceil(whole * 2 ** (math.ceil(2 * math.log2(max(group / whole, 1))) / 2))


def _starts(
    model: LearntMotion, tracks: Tracks, groups: Sequence[NDArray], counted: NDArray, least: int = 0
) -> _Starts:
    """Return the groups on the CPU, padded to the largest, or to `least` individuals."""
    recording, n = model.recording, max(least, *map(len, groups))
    rows = np.stack([np.resize(group, n) for group in groups])
    real = np.arange(n) < np.array([[len(group)] for group in groups])
    here, later = tracks.positions[rows], np.arange(1, recording.horizon + 1)
    ahead = tracks.ahead[rows, None]
    future = tracks.positions[rows[..., None] + np.minimum(later, ahead)] - here[:, :, None]
    past = model.past(tracks, rows, real)
    arrays = future / recording.spacing, (real & counted[rows])[..., None] & (later <= ahead)
    return _Starts(past, *(torch.from_numpy(each).float() for each in arrays))


def _errors(model: LearntMotion, law: str, starts: _Starts, movers: int) -> Tensor:
    """Squared, `[B, movers, horizon]`."""
    (shift, v), past, path = model.settle(law, starts.past, movers), starts.past, []
    for _ in range(model.recording.horizon):
        v = v + model.change(law, past.positions + shift, v, past.weights, Gains(), movers)
        path.append(shift := shift + v)
    return (torch.stack(path, 2) - starts.future)[:, :movers].square().sum(-1)


@torch.no_grad()
def _relative_errors(
    model: LearntMotion, tracks: Tracks, scored: NDArray, most: int, laws: Sequence[str]
) -> dict[str, float]:
    """From up to `most` evenly spread frames, and fewer in a large group."""
    frames = np.unique(tracks.frames[scored])
    size = len(tracks.moving(frames[len(frames) // 2]))
    count = min(len(frames), most, max(3, most * 4 * _PAIRS // size**2))
    totals = []
    for frame in frames[np.linspace(0, len(frames) - 1, count).round().astype(int)]:
        starts = _starts(model, tracks, [rows := tracks.moving(frame)], scored)
        starts = sent_all(starts, model.law("learnt").smoothing)
        steady = model.recording.horizon * starts.past.steps[:, :, 0] - starts.future[:, :, -1]
        errors = [_errors(model, law, starts, len(rows))[..., -1] for law in laws]
        errors.append(steady.square().sum(-1))
        totals.append((torch.stack(errors) * starts.scored[..., -1]).sum((1, 2)))
    *found, steady = torch.stack(totals).sum(0).tolist()
    return {law: error / (steady or 1e-30) for law, error in zip(laws, found, strict=True)}
