"""A learnt flow, played over the snapshots that it keeps, in their two main directions."""

import copy
import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from sdnlab.dynamics import Potential
from sdnlab.lab.components.contours import contours, lattice
from sdnlab.lab.components.layers import Lines
from sdnlab.lab.concurrency.cache import shared
from sdnlab.lab.flow.film import FlowFrame, arrows
from sdnlab.measure import Measure
from sdnlab.models import LearntFlow
from sdnlab.transport import matched_cost

_FRAMES = 150
_MOST_STEPS = 400


@dataclass(frozen=True, eq=False)
class Film:
    frames: list[FlowFrame]
    states: list[Tensor]
    """Each frame's scaled cloud, in all its dimensions."""
    half: list[float]
    probes: Tensor
    contours: list[Lines]
    snapshots: Tensor
    errors: list[float]
    """W2 to each snapshot after the first; and, without moving, to the last."""
    force: tuple[list[float], list[float]]
    model: LearntFlow
    is_real: bool
    """Whether the snapshots are individuals, and not the stand-ins that a model's file holds."""


def showing(model: LearntFlow, snapshots: Tensor) -> LearntFlow:
    """Return a copy with these rows for its examples. It is for showing, and must not be saved."""
    model = copy.deepcopy(model)
    model.examples = snapshots
    return model


def plane(model: LearntFlow) -> Tensor:
    """Return `[d, 2]`: the axes in 2-D, and above it the snapshots' principal components."""
    if model.dimension <= 2:
        return torch.eye(2)[: model.dimension]
    points = model.examples.flatten(0, 1)
    axes = torch.linalg.eigh(points.T.cov())[1][:, [-1, -2]]
    return axes * axes.gather(0, axes.abs().argmax(0, True)).sign()  # a solver may give either sign


@torch.no_grad()
def course(model: LearntFlow, seed: int) -> tuple[list[float], list[Measure], list[float]]:
    """Return each step's time and scaled cloud, and W2 to each snapshot after the first."""
    generator, known = torch.Generator().manual_seed(seed), model.course
    times, clouds, errors = [known.times[0]], [Measure(model.examples[0])], []
    longest = max(known.step, (known.times[-1] - known.times[0]) / _MOST_STEPS)
    for (earlier, later), snapshot in zip(pairwise(known.times), model.examples[1:], strict=True):
        steps = math.ceil((later - earlier) / longest - 1e-6) or 1
        for k in range(1, steps + 1):
            clouds.append(model.step(clouds[-1], (later - earlier) / steps, generator))
            times.append(earlier + (later - earlier) * k / steps)
        errors.append(_distance(model, clouds[-1].points, snapshot))
    return times, clouds, errors


@shared(8)
@torch.no_grad()
def film(model: LearntFlow, interaction: bool, seed: int, own: Tensor | None) -> Film:
    """Return the whole run, over the visitor's `own` snapshots if there are any.

    Frames between two Euler steps lie on the straight line between them.
    """
    if own is not None:
        model = showing(model, own)
    if not interaction:
        model = copy.deepcopy(model)
        model.strengths.data.zero_()
    axes, (times, clouds, errors) = plane(model), course(model, seed)
    snapshots = model.examples @ axes
    half = (1.12 * snapshots.abs().flatten(0, 1).quantile(0.999, 0)).clamp_min(0.8).tolist()
    half = [max(half[0], half[1]), max(half[1], half[0] / 2)]
    probes, energy = lattice(half[0], half[1], 22).flatten(0, 1), model.energy()
    levels = [energy(cloud).item() for cloud in clouds]
    fields = [arrows(probes, energy.velocity(cloud, probes @ axes.T) @ axes) for cloud in clouds]
    frames, states = [], []
    for step, time in enumerate(np.linspace(times[0], times[-1], _FRAMES + 1).tolist()):
        k = min(int(np.searchsorted(times, time, "right")), len(times) - 1)
        share = (time - times[k - 1]) / (times[k] - times[k - 1])
        states.append(clouds[k - 1].points.lerp(clouds[k].points, share))
        frames.append(
            FlowFrame(
                time,
                "The last snapshot." if step == _FRAMES else None,
                left=(states[-1] @ axes).numpy(),
                left_field=fields[k - 1 + round(share)],
                energies=[(1 - share) * levels[k - 1] + share * levels[k]],
            )
        )
    lines = contours(lambda x: model.potential(x @ axes.T), 1.5 * half[0], 1.5 * half[1])
    errors.append(_distance(model, model.examples[0], model.examples[-1]))
    force, is_real = _force(model), own is not None or model.course.simulated
    return Film(frames, states, half, probes, lines, snapshots, errors, force, model, is_real)


def _distance(model: LearntFlow, a: Tensor, b: Tensor) -> float:
    """Return W2 in the data's units."""
    return matched_cost(a[None], b[None]).sqrt().item() * model.scaling.scale[0]


def _force(model: LearntFlow) -> tuple[list[float], list[float]]:
    """Return distances, and how fast all the mass pushes one who is there, in the data's units."""
    r, unit = torch.linspace(0, 2.5, 60), model.scaling.scale[0]
    places = r.outer(torch.eye(model.dimension)[0])
    origin = Measure(torch.zeros(1, model.dimension))
    push = model.energy().velocity(origin, places) - Potential(model.potential).velocity(
        origin, places
    )
    return (r * unit).tolist(), (push[:, 0] * unit / model.course.unit).tolist()
