"""Batches of frames of one or two flows that run on one clock.

A frame's rows hold x, y for each side. Its tags hold each point's weight, and its hue from 0 to 1,
or −1 if it was painted in later.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.dynamics import Descent
from sdnlab.errors import InputError
from sdnlab.lab.channel import pack, unpack
from sdnlab.lab.contours import lattice
from sdnlab.lab.flow_scenes import REACH
from sdnlab.lab.flow_settings import MAX_POINTS, Terms
from sdnlab.lab.sharing import shared
from sdnlab.measure import Measure
from sdnlab.transport import couple, wasserstein

MAX_PAINTED = 300
MAX_FRAMES = 600

PROBES = lattice(REACH, REACH, 21).flatten(0, 1)

_GLIDE = 0.026  # how far the points move in a frame, at most, as a root mean square
_REST = 1.5e-3  # a speed
_SUBSTEPS = 3
_BATCH_FRAMES, _BATCH_PAIRS = 20, 20 * 1000**2
_SINKHORN_COST = 5  # of a pair, beside that of an interaction
_PLANNED = 500  # points of a larger cloud whose plan is drawn
_FARTHEST = 1e3


class _Side:
    def __init__(self, terms: Terms, cloud: Measure, target: Measure | None, seed: int):
        self.energy, self.cloud, self.time = terms.energy(target), cloud, 0.0
        self.target = target if terms.match != "none" else None
        self.cost = _SINKHORN_COST if self.target and terms.match == "sinkhorn" else 1
        self.longest = 0.04 if terms.noise or self.cost > 1 else 0.25
        self.block = Descent(self.energy, self.longest, torch.Generator().manual_seed(seed))
        self.moments = self.block.run(cloud)
        value, gradient = self.energy.field(cloud)
        self.value, self.speed = (
            value.item(),
            (cloud.weights @ gradient.square()).sum().item() ** 0.5,
        )

    @property
    def resting(self) -> bool:
        return self.speed < _REST and not self.energy.temperature

    def advance(self, until: float) -> int:
        """Towards that time. Gives the steps made."""
        for made in range(_SUBSTEPS):
            if self.resting or until - self.time < 1e-9:
                self.time = max(self.time, until)
                return made
            self.block.step = until - self.time
            self.cloud, self.value, _, taken, speed = next(self.moments)
            self.time, self.speed = self.time + taken, speed if taken else 0
        return _SUBSTEPS

    def view(self, field: bool) -> dict[str, Any]:
        energy = self.energy(self.cloud).item() if self.energy.temperature else self.value
        arrows = pack(self.energy.velocity(self.cloud, PROBES)) if field else None
        return {"energy": energy, "field": arrows}

    def plan(self) -> str | None:
        """The moves of the optimal plan, as pairs of rows of the cloud and of the target."""
        if self.target is None:
            return None
        rows = [_spread(cloud.size) for cloud in (self.cloud, self.target)]
        a, b = (
            Measure(cloud.points[some], cloud.weights[some])
            for cloud, some in zip((self.cloud, self.target), rows, strict=True)
        )
        i, j, _ = couple(a, b)
        return pack(torch.stack([rows[0][i], rows[1][j]], 1))


def _spread(n: int) -> torch.Tensor:
    return torch.linspace(0, n - 1, min(n, _PLANNED)).round().long()


@shared(64)  # about 20 MB
def frames(
    points: str,
    tags: str,
    step: int,
    time: float,
    sides: tuple[Terms, ...],
    target: Measure | None,
    field: bool,
    plan: bool,
    seed: int,
) -> dict[str, Any]:
    """The batch that follows a frame. The first is short, so that a flow starts at once."""
    flows = _flows(points, tags, sides, target, seed + step)
    plans = [flow.plan() if plan else None for flow in flows]
    made: list[dict[str, Any]] = []
    now, work, end = 0.0, 0, None
    most, budget = min(_BATCH_FRAMES, 8 + step), _BATCH_PAIRS * len(flows)
    while not end and len(made) < most and work < budget:
        until = now + min(min(f.longest, _GLIDE / (f.speed + 1e-9)) for f in flows)
        work += sum(flow.advance(until) * flow.cost * flow.cloud.size**2 for flow in flows)
        now = min(flow.time for flow in flows)
        made.append(_frame(flows, step + len(made) + 1, time + now, field, plans))
        if all(flow.resting for flow in flows):
            end = {"text": "At rest: no step lowers the energy any more."}
        elif (step + len(made)) % MAX_FRAMES == 0:
            end = {"text": f"Stopped after {MAX_FRAMES:,} frames."}
    return {"frames": made, "tags": tags, "end": end}


@lru_cache(maxsize=32)
def still(
    points: str,
    tags: str,
    sides: tuple[Terms, ...],
    target: Measure | None,
    field: bool,
    plan: bool,
) -> dict[str, Any]:
    """The frame at time 0 for these points, with the layers asked for."""
    flows = _flows(points, tags, sides, target, 0)
    return _frame(flows, 0, 0, field, [flow.plan() if plan else None for flow in flows])


@shared(64)
def distances(points: str, tags: str, count: int, target: Measure) -> list[float]:
    """Each side's exact W2 to the target."""
    rows, marks = unpack_frame(points, tags, count)
    return [wasserstein(Measure(x, marks[:, 0]), target).item() for x in np.hsplit(rows, count)]


def painted_in(points: str, tags: str, count: int, extra: str) -> tuple[str, str]:
    """The frame with more points, each of the mean weight."""
    (rows, marks), new = unpack_frame(points, tags, count), unpack(extra)
    if not len(new):
        return points, tags
    new = new[: len(new) // 2 * 2].reshape(-1, 2)[: MAX_POINTS + MAX_PAINTED - len(rows)]
    more = np.tile([marks[:, 0].mean(), -1], (len(new), 1))
    return pack(np.vstack([rows, np.tile(new, count)])), pack(np.vstack([marks, more]))


def unpack_frame(points: str, tags: str, count: int) -> tuple[NDArray, NDArray]:
    rows, marks = unpack(points), unpack(tags)
    n = len(marks) // 2
    if not 0 < n <= MAX_POINTS + MAX_PAINTED or len(marks) % 2 or len(rows) != 2 * count * n:
        raise InputError("The page sent a frame of the wrong size.")
    return rows.reshape(n, -1).clip(-_FARTHEST, _FARTHEST), marks.reshape(n, 2)


def _flows(
    points: str, tags: str, sides: tuple[Terms, ...], target: Measure | None, seed: int
) -> list[_Side]:
    rows, marks = unpack_frame(points, tags, len(sides))
    clouds = (Measure(x, marks[:, 0]) for x in np.hsplit(rows, len(sides)))
    return [_Side(terms, cloud, target, seed) for terms, cloud in zip(sides, clouds, strict=True)]


def _frame(flows: list[_Side], step: int, time: float, field: bool, plans: list) -> dict[str, Any]:
    return {
        "step": step,
        "time": time,
        "points": pack(torch.cat([flow.cloud.points for flow in flows], 1)),
        "sides": [{**f.view(field), "plan": plan} for f, plan in zip(flows, plans, strict=True)],
    }
