"""The task of learning a flow from unpaired snapshots, and how well it fills in a missing one."""

import statistics
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sdnlab.data.clouds import Clouds
from sdnlab.data.snapshots import Snapshots, true_energy
from sdnlab.errors import InputError, warn
from sdnlab.measure import Measure
from sdnlab.models import LearntFlow, Scaling
from sdnlab.models.flow import EXAMPLES, Course
from sdnlab.perturb import subsample
from sdnlab.strays import strays
from sdnlab.training.batches import Atoms, padded_size
from sdnlab.training.privacy import mixture_draws
from sdnlab.training.settings import Settings, override
from sdnlab.training.spec import VALIDATION_W2, EvaluationOptions, LabOptions, TaskSpec
from sdnlab.training.task import Draw, Schedule, Scores, Task, make_identity
from sdnlab.transport import interpolate, sinkhorn_loss, wasserstein

_VALIDATION_SHARE, _MOST_VALIDATION_ROWS = 0.12, 400  # of each snapshot
_SWEEPS = 3  # of Sinkhorn at each blur, which keeps a step on a card short
_SCORED = 600  # individuals in each cloud of a reported distance


@dataclass(frozen=True)
class FlowRecipe:
    schedule: Schedule
    widths: tuple[int, ...] = (64, 64)
    """The widths of the potential's network."""
    reaches: tuple[float, ...] = (0.2, 0.4, 0.8, 1.6)
    """The interaction's length scales, in radii of the data. With none, it is Hashimoto et al.'s
    model."""
    batch: int = 2
    """The number of gaps between snapshots that a step trains on. The gaps take turns."""
    points: int = 256
    blur: float = 0.1
    """The blur of the Sinkhorn loss, in radii of the data."""
    arcsinh: float | None = None
    """Each value v first becomes arcsinh(v / arcsinh). Distances are then reported after that."""


RECIPES = {"general": FlowRecipe(Schedule(steps=400, validations=4))}


class _Batch(NamedTuple):
    """Scaled samples from both ends of some gaps, the longest first. See `LearntFlow.carry`."""

    before: Atoms
    after: Atoms
    lengths: Tensor
    noise: Tensor


class FlowTask(Task):
    """Trains a flow to carry each snapshot to the next."""

    model: LearntFlow
    least_seconds = 0.06

    def __init__(self, recipe: FlowRecipe, data: Snapshots, start: LearntFlow | None = None):
        self.recipe, self.schedule, self.batch = recipe, recipe.schedule, recipe.batch
        data = data.with_columns(start.course.columns if start else ())
        self.times, rng = data.times, np.random.default_rng(0)
        if start is not None and start.dimension != data.clouds[0].dimension:
            raise InputError("the model to start from takes clouds of another dimension")
        units = start.scaling if start else Scaling("fixed", arcsinh=recipe.arcsinh)
        splits = [_split(cloud, rng) for cloud in data.clouds]
        given = [_rows(cloud, kept) for cloud, (kept, _) in zip(data.clouds, splits, strict=True)]
        self.given = Clouds.pack(given, range(len(given)))  # strays included: a run's identity
        train, self.validation = [], []
        for time, cloud, (kept, held) in zip(data.times, data.clouds, splits, strict=True):
            if (far := strays(_compressed(units, cloud))).any():
                warn(f"at time {time:g}: left out {far.sum():,} of the rows, far from all others")
            train.append(_rows(cloud, kept[~far[kept]]))
            self.validation.append(_rows(cloud, held[~far[held]]))
        self.clouds = Clouds.pack(train, range(len(train)))
        torch.manual_seed(self.schedule.seed)
        course = Course(data.times, data.columns, data.simulated)
        if start is None:
            scaling = _scaling(self.clouds, units)
            self.model = LearntFlow(scaling, course, recipe.widths, recipe.reaches)
        else:
            self.model = start
            start.change_course(course)
        self.model.part = data.matrix
        self._individuals = self.clouds.draw(np.arange(len(train)), EXAMPLES, rng)
        self.model.examples = self._examples()

    def rescale(self, scaling: Scaling) -> None:
        self.model.scaling = scaling

    def individuals(self) -> Tensor:
        """Return some rows of each snapshot, shaped and scaled as the model's `examples` are."""
        return self.model.scaling(self._individuals).points.float()

    def finish(self) -> None:
        """Renew the examples, since those of a run that was resumed may be rows of its data."""
        self.model.examples = self._examples().to(self.model.examples)

    def _examples(self) -> Tensor:
        """Return what the model keeps of the snapshots. Only a simulation's rows may be kept."""
        if self.model.course.simulated:
            return self.individuals()
        scaled = (self.model.scaling(self.clouds[k]) for k in range(len(self.times)))
        draws = [mixture_draws(c.points.numpy(), c.weights.numpy(), EXAMPLES) for c in scaled]
        return torch.from_numpy(np.stack(draws)).float()

    def make_batch(self, draw: Draw) -> _Batch:
        course, durations = self.model.course, np.diff(self.times)
        gaps = (draw.step * self.batch + np.arange(self.batch))[draw.share] % len(durations)
        seeds = draw.rng.integers(1 << 62, size=self.batch)[draw.share]
        order = np.argsort(-durations[gaps], kind="stable")
        befores, afters, draws = zip(*map(self._sample_gap, gaps[order], seeds[order]), strict=True)
        size = padded_size(self.clouds, self.recipe.points, draw)
        before, after = (Atoms.of(Measure.stack(side), size) for side in (befores, afters))
        steps = course.steps(durations.max()) if draw.pad else len(draws[0])
        lengths, noise = torch.zeros(steps, len(gaps)), torch.zeros(steps, *before.points.shape)
        for k, (own, gap) in enumerate(zip(draws, gaps[order], strict=True)):
            lengths[: len(own), k] = durations[gap] / course.unit / len(own)
            noise[: len(own), k, : own.shape[1]] = own
        return _Batch(before, after, lengths, noise)

    def losses(self, batch: _Batch) -> Tensor:
        """Return the Sinkhorn divergence from each snapshot to the one before, carried forward."""
        moved = self.model.carry(batch.before.measure, batch.lengths, batch.noise)
        losses = sinkhorn_loss(moved, batch.after.measure, self.recipe.blur, sweeps=_SWEEPS)
        return losses.where(moved.points.abs().amax((1, 2)) < 1e6, torch.nan)  # it has diverged

    def _sample_gap(self, gap: int, seed: int) -> tuple[Measure, Measure, Tensor]:
        """Return scaled samples from both ends of a gap, and its Euler steps' noise, on the CPU."""
        rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(int(seed))
        pair = self.model.scaling(
            self.clouds.sample(np.array([gap, gap + 1]), self.recipe.points, rng)
        )
        steps = self.model.course.steps(self.times[gap + 1] - self.times[gap])
        noise = torch.randn(steps, *pair.points.shape[1:], generator=generator, device="cpu")
        return pair[0], pair[1], noise

    def validate(self) -> dict[str, float]:
        pairs = zip(pairwise(self.times), pairwise(self.validation), strict=True)
        errors = [
            _distance(self.model, self.model.predict(before, t1 - t0), after)
            for (t0, t1), (before, after) in pairs
        ]
        return {"validation_w2": statistics.mean(errors)}

    def identity(self) -> dict[str, Any]:
        return make_identity(self.recipe, self.model, self.given.points, self.given.weights)


class FlowSpec(TaskSpec[LearntFlow, FlowRecipe, Snapshots]):
    model = LearntFlow
    takes = "snapshots"
    recipes = RECIPES
    noun = "a flow"
    uses = ("block", "arcsinh")
    lab = LabOptions(
        "Learnt flow",
        data=("snapshots", "file"),
        score=VALIDATION_W2,
        picture="The flow",
        file_hint="a table with a time column",
        settings={
            "data": "snapshots",
            "block": "all-pairs",
            "batch": 2,
            "points": 128,
            "steps": 300,
        },
        shipped=True,
    )

    def apply_settings(self, recipe: FlowRecipe, settings: Settings) -> FlowRecipe:
        return override(
            recipe,
            widths=settings.widths(recipe.widths),
            reaches={"pointwise": (), "local": recipe.reaches[:2]}.get(settings.block or ""),
            points=settings.points,
            arcsinh=settings.arcsinh,
        )

    def build_task(
        self, recipe: FlowRecipe, data: Snapshots, start: LearntFlow | None, settings: Settings
    ) -> FlowTask:
        return FlowTask(recipe, data, start)

    def build_model(
        self, recipe: FlowRecipe, data: Snapshots, start: LearntFlow | None
    ) -> LearntFlow:
        scaling = Scaling("fixed", (0.0,) * data.clouds[0].dimension)
        return start or LearntFlow(scaling, Course(data.times), recipe.widths, recipe.reaches)

    def evaluate(self, model: LearntFlow, data: Snapshots, options: EvaluationOptions) -> Scores:
        data = data.with_columns(model.course.columns)
        return evaluate_flow(model, replace(data, clouds=tuple(c.named(()) for c in data.clouds)))

    def format_scores(self, scores: Scores) -> str:
        names = ("flow", "previous", "interpolation", "floor")
        lines = ["W2 to each snapshot", f"{'time':>10}" + "".join(f"{name:>15}" for name in names)]
        for row in scores["snapshots"]:
            cells = "".join(f"{row[name]:15.4g}" if name in row else " " * 15 for name in names)
            note = "  held out" if row["held_out"] else ""
            lines.append(f"{row['time']:10g}{cells}{note}")
        if "cosine" in scores:
            lines.append(f"cosine with the true velocity field: {scores['cosine']:.3f}")
        return "\n".join(lines)


def _split(cloud: Measure, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that train and those that validate. A tiny snapshot's rows do both."""
    order = rng.permutation(np.flatnonzero(cloud.weights))
    held = min(int(_VALIDATION_SHARE * len(order)), _MOST_VALIDATION_ROWS)
    return order[held:], order[: held or None]


def _rows(cloud: Measure, rows: np.ndarray) -> Measure:
    return Measure(cloud.points[rows], cloud.weights[rows])


def _compressed(scaling: Scaling, cloud: Measure) -> Measure:
    return cloud.with_points(scaling.compressed(cloud.points))


def _distance(model: LearntFlow, a: Measure, b: Measure) -> float:
    return wasserstein(_compressed(model.scaling, a), _compressed(model.scaling, b)).item()


def _scaling(clouds: Clouds, units: Scaling) -> Scaling:
    """Return the scaling to a root-mean-square radius of 1, with all snapshots counting equally."""
    points = units.compressed(torch.from_numpy(clouds.points).double()).numpy()
    centre = np.average(points, 0, clouds.weights)
    radius = np.average(((points - centre) ** 2).sum(1), 0, clouds.weights) ** 0.5 or 1.0
    return replace(units, centre=tuple(centre.tolist()), scale=(float(radius),) * clouds.dimension)


def evaluate_flow(model: LearntFlow, data: Snapshots, draws: int = 5) -> Scores:
    """Return W2 to each snapshot after the first, from the flow and from three references.

    Each is the mean over `draws` subsamples of up to 600 individuals. The floor is the distance
    between two halves of the snapshot, which have fewer individuals if it holds under 1,200.
    """
    if model.dimension != data.clouds[0].dimension:
        raise InputError("the flow was learnt on snapshots of another dimension")
    rows = []
    for k in range(1, len(data.times)):
        found = [_distances(model, data, k, seed) for seed in range(draws)]
        means = {name: statistics.mean(each[name] for each in found) for name in found[0]}
        time = data.times[k]
        rows.append({"time": time, "held_out": time not in model.course.times, **means})
    return {"snapshots": rows, **({"cosine": true_cosine(model, data)} if data.simulated else {})}


def _distances(model: LearntFlow, data: Snapshots, k: int, seed: int) -> dict[str, float]:
    rng, times, truth = np.random.default_rng(seed), data.times, data.clouds[k]
    before, target = (subsample(data.clouds[j], _SCORED, rng) for j in (k - 1, k))
    guesses = {
        "flow": model.predict(before, times[k] - times[k - 1], seed=seed),
        "previous": before,
    }
    if k + 1 < len(times):
        share = (times[k] - times[k - 1]) / (times[k + 1] - times[k - 1])
        after = subsample(data.clouds[k + 1], _SCORED, rng)
        between = interpolate(model.scaling(before), model.scaling(after), share)
        guesses["interpolation"] = model.scaling.undo(between)
    distances = {name: _distance(model, guess, target) for name, guess in guesses.items()}
    if len(order := rng.permutation(np.flatnonzero(truth.weights))[: 2 * _SCORED]) > 1:
        distances["floor"] = _distance(model, _rows(truth, order[::2]), _rows(truth, order[1::2]))
    return distances


@torch.no_grad()
def true_cosine(model: LearntFlow, data: Snapshots) -> float:
    """Return the cosine between the learnt drift and the simulation's, over all individuals."""
    learnt = torch.cat([model.velocity(cloud).cpu() for cloud in data.clouds])
    true = torch.cat([true_energy().velocity(cloud) for cloud in data.clouds])
    return torch.cosine_similarity(learnt.flatten(), true.flatten(), 0).item()
