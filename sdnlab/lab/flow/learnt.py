"""A learnt flow, played over the snapshots that it keeps, in their two main directions."""

import copy
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from sdnlab.dynamics import Potential
from sdnlab.errors import InputError
from sdnlab.lab.components.contours import contours, lattice
from sdnlab.lab.components.layers import Lines
from sdnlab.lab.concurrency.cache import shared
from sdnlab.lab.flow.film import FlowFrame, arrows
from sdnlab.measure import Measure
from sdnlab.models import LearntFlow
from sdnlab.models.flow import State
from sdnlab.models.flow_parts import Gains
from sdnlab.transport import wasserstein

FRAMES = 150
MOST_SWOLLEN = 8
"""A dot's area stops growing at this many descendants."""

_MOST_STEPS = 2000


@dataclass(frozen=True, eq=False)
class Film:
    frames: list[FlowFrame]
    clouds: list[Measure]
    """Each frame's scaled cloud, in all its dimensions."""
    axes: Tensor
    half: list[float]
    probes: Tensor
    contours: list[Lines]
    snapshots: Tensor
    errors: list[float]
    """W2 to each snapshot after the first; and, without moving, to the last."""
    mass: float
    """The population's size at the end, over that at the start."""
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
def course(model: LearntFlow, seed: int) -> tuple[list[State], list[State]]:
    """Follow the first snapshot. Return its state at each step, and at each later snapshot."""
    known, grid, ends = model.course, [model.course.times[0]], []
    for earlier, later in pairwise(known.times):
        grid += known.grid(later - earlier, earlier)[1:] or [later]
        ends.append(len(grid) - 1)
        if len(grid) > _MOST_STEPS:
            raise InputError("the flow has too many steps for the lab; the commands can run it")
    generator = torch.Generator().manual_seed(seed)
    states = list(model.states(Measure(model.examples[0]), grid, generator))
    return states, [states[k] for k in ends]


@shared(8)
@torch.no_grad()
def film(model: LearntFlow, gains: Gains, seed: int, own: Tensor | None) -> Film:
    """Return the whole run, over the visitor's `own` snapshots if there are any.

    Frames between two Euler steps lie on the straight line between them.
    """
    model = (model if own is None else showing(model, own)).scaled(**gains._asdict())
    axes, (states, arrivals) = plane(model), course(model, seed)
    snapshots, times = model.examples @ axes, [state.time for state in states]
    half = (1.12 * snapshots.abs().flatten(0, 1).quantile(0.999, 0)).clamp_min(0.8).tolist()
    half = [max(half[0], half[1]), max(half[1], half[0] / 2)]
    probes = lattice(half[0], half[1], 22).flatten(0, 1)

    @cache
    def measured(k: int) -> tuple[float, np.ndarray]:
        level, gradient = model.energy(times[k]).field(states[k].cloud, probes @ axes.T)
        return level.item(), arrows(probes, -gradient @ axes)

    frames, clouds = [], []
    for step, time in enumerate(np.linspace(times[0], times[-1], FRAMES + 1).tolist()):
        k = min(int(np.searchsorted(times, time, "right")), len(times) - 1)
        share, before, after = (
            (time - times[k - 1]) / (times[k] - times[k - 1]),
            *states[k - 1 : k + 1],
        )
        grown = before.grown.lerp(after.grown, share)
        clouds.append(
            Measure(before.cloud.points.lerp(after.cloud.points, share), grown.softmax(0))
        )
        sizes = grown.exp() if model.course.counted else len(grown) * clouds[-1].weights
        frames.append(
            FlowFrame(
                time,
                "The last snapshot." if step == FRAMES else None,
                left=(clouds[-1].points @ axes).numpy(),
                sizes=sizes.clamp_max(MOST_SWOLLEN).numpy(),
                vigour=sizes.clamp_max(1).numpy(),
                left_field=measured(k - 1 + round(share))[1],
                energies=[(1 - share) * measured(k - 1)[0] + share * measured(k)[0]],
            )
        )
    middle = model.course.times[len(model.course.times) // 2]
    lines = contours(lambda x: model.potential(x @ axes.T, middle), 1.5 * half[0], 1.5 * half[1])
    pairs = zip([*arrivals, states[0]], [*model.examples[1:], model.examples[-1]], strict=True)
    errors = [wasserstein(a.cloud, Measure(b)).item() * model.scaling.scale[0] for a, b in pairs]
    is_real, mass = own is not None or model.course.simulated, sizes.mean().item()
    force = _force(model, middle)
    return Film(
        frames, clouds, axes, half, probes, lines, snapshots, errors, mass, force, model, is_real
    )


def _force(model: LearntFlow, time: float) -> tuple[list[float], list[float]]:
    """Return distances, and how fast all the mass pushes one who is there, in the data's units."""
    r, unit = torch.linspace(0, 2.5, 60), model.scaling.scale[0]
    places = r.outer(torch.eye(model.dimension)[0])
    origin, alone = (
        Measure(torch.zeros(1, model.dimension)),
        Potential(lambda x: model.potential(x, time)),
    )
    push = model.energy(time).velocity(origin, places) - alone.velocity(origin, places)
    return (r * unit).tolist(), (push[:, 0] * unit / model.course.unit).tolist()
