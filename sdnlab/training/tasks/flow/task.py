"""The task of learning a flow from unpaired snapshots."""

import statistics
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sdnlab.data.clouds import Clouds
from sdnlab.data.snapshots import Snapshots
from sdnlab.errors import InputError, warn
from sdnlab.io.table import quote
from sdnlab.measure import Measure
from sdnlab.models import LearntFlow, Scaling
from sdnlab.models.course import Course
from sdnlab.models.flow import EXAMPLES
from sdnlab.models.flow_parts import Gains
from sdnlab.strays import strays
from sdnlab.training.privacy import mixture_draws
from sdnlab.training.task import Draw, Schedule, Task, make_identity
from sdnlab.training.tasks.flow.loss import Leg, losses
from sdnlab.training.tasks.flow.sampling import Strata, with_mass_of
from sdnlab.training.tasks.flow.scores import compressed, distance, rows_of

_VALIDATION_SHARE, _MOST_VALIDATION_ROWS = 0.12, 400  # of each snapshot
_CUTS = 5
_SETTLING = 0.02
_DROWNING = 30  # times the next column's deviation
_LEAST_NOISE = 0.5  # of the spacing of cells, in a gap: no sample can show that there is less
_LEAST_SOFTENING = 0.01  # in radii of the data


@dataclass(frozen=True)
class FlowRecipe:
    schedule: Schedule
    widths: tuple[int, ...] = (64, 64)
    """The widths of the potential's network."""
    reaches: tuple[float, ...] = (0.2, 0.4, 0.8, 1.6)
    """The interaction's length scales, in radii of the data. With none, it is Hashimoto et al.'s
    model."""
    batch: int = 2
    """The number of snapshots that a step sets out from. They take turns."""
    points: int = 192
    arcsinh: float | None = None
    """Each value v first becomes arcsinh(v / arcsinh). Distances are then reported after that."""
    counts: bool = False
    """Whether the snapshots' numbers of rows are the population's sizes."""
    without: tuple[str, ...] = ()
    """The parts that are switched off, by their names in `Gains`."""
    cuts: int = _CUTS
    """The number of Euler steps in a gap. With 0, the flow has the layers of the first releases."""

    def course(self, data: Snapshots) -> Course:
        """Return the course of a flow on those snapshots. A lone gap has more steps."""
        cuts = self.cuts * 8 // 5 if len(data.times) == 2 else self.cuts
        return Course(data.times, data.columns, data.simulated, cuts, self.counts)


RECIPES = {"general": FlowRecipe(Schedule(steps=1600, learning_rate=1.2e-2, validations=4))}


class FlowTask(Task):
    """Trains a flow to carry each snapshot to the next."""

    model: LearntFlow
    least_seconds = 0.025

    def __init__(self, recipe: FlowRecipe, data: Snapshots, start: LearntFlow | None = None):
        self.recipe, self.schedule, self.batch = recipe, recipe.schedule, recipe.batch
        data = data.with_columns(start.course.columns if start else ())
        self.times, rng = data.times, np.random.default_rng(0)
        if start is not None and start.dimension != data.clouds[0].dimension:
            raise InputError("the model to start from takes clouds of another dimension")
        units = start.scaling if start else Scaling("fixed", arcsinh=recipe.arcsinh)
        splits = [_split(cloud, rng) for cloud in data.clouds]
        given = [rows_of(cloud, kept) for cloud, (kept, _) in zip(data.clouds, splits, strict=True)]
        self.given = Clouds.pack(given, range(len(given)))  # strays included: a run's identity
        train, self.validation, self._whole = [], [], []
        for time, cloud, (kept, held) in zip(data.times, data.clouds, splits, strict=True):
            if (far := strays(inside := compressed(units, cloud))).any():
                warn(f"at time {time:g}: left out {far.sum():,} of the rows, far from all others")
            kept, held = kept[~far[kept]], held[~far[held]]
            train.append(rows_of(cloud, kept))
            self.validation.append(rows_of(cloud, held if len(held) else kept))
            self._whole.append(Measure(cloud.points[kept], with_mass_of(inside, kept, held)))
        self.clouds = Clouds.pack(train, range(len(train)))
        _warn_of_scale(compressed(units, train[-1]), data.columns)
        torch.manual_seed(self.schedule.seed)
        course = recipe.course(data)
        if start is None:
            scaling = _scaling(self.clouds, units)
            self.model = LearntFlow(scaling, course, recipe.widths, recipe.reaches)
        else:
            self.model = start
            start.change_course(course)
        self.model.part, self._sizes = data.matrix, data.sizes
        self.model.gains = Gains(**dict.fromkeys(recipe.without, 0.0))
        self.rescale(self.model.scaling)
        self._individuals = self.clouds.draw(np.arange(len(train)), EXAMPLES, rng)
        self.model.examples = self._examples()

    def rescale(self, scaling: Scaling) -> None:
        self.model.scaling = scaling
        self._strata = [Strata(scaling(cloud)) for cloud in self._whole]
        spacing = statistics.median(float(np.linalg.norm(each.spacing)) for each in self._strata)
        self._softening = max(spacing, _LEAST_SOFTENING)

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

    def make_batch(self, draw: Draw) -> tuple[Leg, ...]:
        """Return two gaps in a row for each example, so that the flow meets its own results."""
        count = len(self.times) - 1
        firsts = (draw.step * self.batch + np.arange(self.batch))[draw.share] % count
        rngs = [
            *map(np.random.default_rng, draw.rng.integers(1 << 62, size=self.batch)[draw.share])
        ]
        legs = []
        for gaps in (firsts, (firsts + 1) % max(count, 2)):
            fields = zip(*map(self._sample_gap, gaps, rngs), strict=True)
            legs.append(Leg(*(torch.from_numpy(np.array(each, np.float32)) for each in fields)))
        return tuple(legs)

    def _sample_gap(self, gap: int, rng: np.random.Generator) -> tuple[Any, ...]:
        """Return the fields of a `Leg` for one example.

        Two snapshots cannot say how the pace changes between them. So the gap after the second
        leads back to it, with a small weight: a population is taken to be settling down.
        """
        course, half = self.model.course, -(-self.recipe.points // 2)
        end = min(gap + 1, len(self.times) - 1)
        earlier, later = self._strata[gap], self._strata[end]
        grid = np.linspace(self.times[end - 1], self.times[end], (course.cuts or _CUTS) + 1)
        return (
            np.concatenate([earlier.draw(half, rng), earlier.draw(half, rng)]),
            later.draw(2 * half, rng),
            0 < gap < end,
            1 if gap < end else _SETTLING,
            1 / max(earlier.count - 1, 2),
            np.log(self._sizes[end] / self._sizes[end - 1]),
            _LEAST_NOISE * later.spacing + 1e-9,
            course.phases((grid[1:] + grid[:-1]) / 2),
            np.diff(grid) / course.unit,
            rng.standard_normal((len(grid) - 1, 2 * half, self.model.dimension), np.float32),
        )

    def losses(self, batch: tuple[Leg, ...]) -> Tensor:
        return losses(self.model, batch, self._softening)

    def validate(self) -> dict[str, float]:
        pairs = zip(pairwise(self.times), pairwise(self.validation), strict=True)
        errors = [
            distance(self.model, self.model.predict(before, t1 - t0, start=t0), after)
            for (t0, t1), (before, after) in pairs
        ]
        return {"validation_w2": statistics.mean(errors)}

    def identity(self) -> dict[str, Any]:
        found = make_identity(self.recipe, self.model, self.given.points, self.given.weights)
        if self.recipe.cuts:
            return found
        del found["cuts"]  # the first releases stored these settings
        return {k: v for k, v in found.items() if v or k not in ("counts", "without")} | {
            "blur": 0.1
        }


def _warn_of_scale(cloud: Measure, columns: tuple[str, ...]) -> None:
    """Warn of a column that drowns all others, as a count among logarithms does."""
    if len(columns) < 3:
        return
    (first, second), (place, _) = cloud.points.std(0, correction=0).topk(2)
    if first > _DROWNING * second > 0:
        warn(
            f"column {quote(columns[place])} varies {first / second:,.0f} times as much as any "
            "other, so the flow will see little else: leave it out with --columns, or rescale it"
        )


def _split(cloud: Measure, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that train and those that validate. A tiny snapshot's rows do both."""
    order = rng.permutation(np.flatnonzero(cloud.weights))
    held = min(int(_VALIDATION_SHARE * len(order)), _MOST_VALIDATION_ROWS)
    return order[held:], order[: held or None]


def _scaling(clouds: Clouds, units: Scaling) -> Scaling:
    """Return the scaling to a root-mean-square radius of 1, with all snapshots counting equally."""
    points = units.compressed(torch.from_numpy(clouds.points).double()).numpy()
    centre = np.average(points, 0, clouds.weights)
    radius = np.average(((points - centre) ** 2).sum(1), 0, clouds.weights) ** 0.5 or 1.0
    return replace(units, centre=tuple(centre.tolist()), scale=(float(radius),) * clouds.dimension)
