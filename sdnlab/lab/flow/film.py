"""Batches of frames of one or two flows that run on one clock."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.devices import CPU, device_for
from sdnlab.dynamics import Descent
from sdnlab.dynamics.descent import Field
from sdnlab.dynamics.energy import entropy
from sdnlab.errors import InputError, collected
from sdnlab.lab.components.contours import lattice
from sdnlab.lab.components.player import MEASURED_EVERY, Frame
from sdnlab.lab.concurrency.cache import CacheKey, shared
from sdnlab.lab.flow import scenes
from sdnlab.lab.flow.settings import MAX_POINTS, PRESETS, TERMS, WITH_REACH, FlowSettings, Terms
from sdnlab.lab.inputs import strokes
from sdnlab.lab.links import written
from sdnlab.measure import Measure
from sdnlab.transport import couple, wasserstein

MAX_PAINTED = 300
MAX_FRAMES = 600
SIDES = ("left", "right")
PAINTED_HUE = 3

PROBES = lattice(scenes.REACH, scenes.REACH, 21).flatten(0, 1)

_GLIDE = 0.026  # how far the points move in a frame, at most, as a root mean square
_REST = 1.5e-3  # a speed
_SUBSTEPS = 3
_BATCH_FRAMES, _BATCH_PAIRS = 20, 20 * 1000**2
_COSTS = {"sinkhorn": 5, "unbalanced": 60, "gaussian": 30, "laplacian": 30}
"""The cost of a pair under each distance, beside that under an interaction."""
_OWN_COST = 10  # its gradient may be by autograd
_PLANNED = 500  # points of a larger cloud whose plan is drawn
_MOVED = 0.05  # of a point's mass, below which an unbalanced plan is not drawn for it
_FARTHEST = 1e3

Plan = tuple[Tensor, Tensor]
"""The moves of a transport plan: rows of the cloud, and the places that they go to."""


class FlowFrame(Frame):
    """A moment of a flow. Each side has a `_field` of arrows and a `_plan`, if they were wanted."""

    moving_fields = ("left", "right")

    step: int
    left: NDArray
    right: NDArray | None
    weights: NDArray
    hues: NDArray
    """From 0 to 2 by where each point began, or `PAINTED_HUE`."""
    target: NDArray
    """Rows (x, y, weight) of the target that it was last measured with."""
    energies: list[float]
    made_by: str
    """The `Course.mark` of the energies that it was last measured with."""
    terms: list[dict[str, str]]
    """Each side's settings for those energies, as a link has them."""
    tuning: list[float]
    """The numbers of one's own energy among them."""


class Course(NamedTuple):
    """All that decides a flow's next frames, but for its last."""

    sides: tuple[Terms, ...]
    target: CacheKey[Measure] | None
    field: bool
    plan: bool
    seed: int

    @classmethod
    def of(cls, state: FlowSettings, target: Measure | None) -> "Course":
        return cls(
            state.sides(), keyed(target) if target else None, state.field, state.plan, state.seed
        )

    @property
    def mark(self) -> str:
        target = self.target.digest if self.target else ""
        return CacheKey(None, repr(_written(self.sides)), target).digest


class _Side:
    def __init__(self, terms: Terms, cloud: Measure, target: Measure | None, seed: int):
        # One's own energy may hold tensors of the CPU.
        paired = not terms.own and (terms.pair, terms.match) != ("none", "none")
        cloud = cloud.to(device := device_for(pairs=cloud.size**2 if paired else 0, steps=math.inf))
        self.energy, self.cloud, self.time = terms.energy(target and target.to(device)), cloud, 0.0
        self.terms, self.target = terms, target if terms.match != "none" else None
        self.cost = _COSTS.get(terms.match, 1) if self.target else 1
        is_transport = self.target and terms.match in ("sinkhorn", "unbalanced")
        self.longest = 0.04 if self.energy.temperature or is_transport else 0.25
        self.cost += _OWN_COST if terms.own else 0
        self.block = Descent(self.energy, self.longest, torch.Generator(device).manual_seed(seed))
        self.moments = self.block.run(cloud)
        self.probes = PROBES.to(device)
        start = Field.of(self.energy, cloud)
        self.value, self.speed = start.energy, start.mean_square**0.5
        if not np.isfinite([self.value, self.speed]).all():
            raise InputError("The energy or its gradient is not finite on this cloud.")

    @property
    def resting(self) -> bool:
        return self.speed < _REST and not self.energy.temperature

    @property
    def level(self) -> float:
        temperature = self.energy.temperature
        return self.value + temperature * entropy(self.cloud).item() if temperature else self.value

    def advance(self, until: float) -> int:
        """Step towards that time, and return the number of steps made."""
        for made in range(_SUBSTEPS):
            if self.resting or until - self.time < 1e-9:
                self.time = max(self.time, until)
                return made
            self.block.step = until - self.time
            moment = next(self.moments)
            self.cloud, self.value = moment.cloud, moment.energy
            self.time, self.speed = self.time + moment.step, moment.speed if moment.step else 0
        return _SUBSTEPS

    def arrows(self) -> NDArray:
        return arrows(PROBES, self.energy.velocity(self.cloud, self.probes).cpu())

    def plan(self) -> Plan | None:
        if self.target is None:
            return None
        rows = [_spread(cloud.size) for cloud in (self.cloud, self.target)]
        a, b = (
            Measure(cloud.points[some], cloud.weights[some])
            for cloud, some in zip((self.cloud.to(CPU), self.target), rows, strict=True)
        )
        if self.terms.match == "unbalanced":  # only the points that it moves, to their main partner
            plan = self.terms.unbalanced(b).plan(a)
            i = (plan.sum(1) > _MOVED * a.weights).nonzero().squeeze(1)
            return rows[0][i], b.points[plan[i].argmax(1)]
        i, j, _ = couple(a, b)
        return rows[0][i], b.points[j]


def first_frame(source: Measure, compare: bool) -> FlowFrame:
    """Return the frame of the source, which is not measured yet."""
    points, ranks = source.points.numpy(), (source.points @ torch.tensor([1, -0.6])).argsort()
    layers: dict[str, Any] = {
        f"{side}_{layer}": None for side in SIDES for layer in ("field", "plan")
    }
    return FlowFrame(
        step=0,
        left=points,
        right=points if compare else None,
        weights=source.weights.numpy(),
        hues=2 * ranks.argsort().numpy().astype(np.float32) / source.size,
        target=_rows(None),
        energies=[],
        made_by="",
        terms=[],
        tuning=[],
        warnings=[],
        **layers,
    )


def frames_after(state: FlowSettings, last: FlowFrame) -> list[FlowFrame]:
    """Return the next batch, with the points painted in since."""
    if len(last.left) > MAX_POINTS + MAX_PAINTED:
        raise InputError("The page sent a frame of the wrong size.")
    return _frames(_key(joined(state, last)), Course.of(state, scenes.target(state)))


def joined(state: FlowSettings, frame: FlowFrame) -> FlowFrame:
    """Return the frame with the painted points that are waiting to join it."""
    if not len(new := waiting(state, frame)):
        return frame
    return frame.replace(
        left=np.vstack([frame.left, new]),
        right=None if frame.right is None else np.vstack([frame.right, new]),
        weights=np.append(frame.weights, np.full(len(new), frame.weights.mean())),
        hues=np.append(frame.hues, np.full(len(new), PAINTED_HUE, np.float32)),
    )


def waiting(state: FlowSettings, frame: FlowFrame) -> NDArray:
    """Return the painted points that have not joined this frame yet."""
    sprayed = np.concatenate([np.zeros((0, 2)), *strokes.decode(state.sprayed)])[:MAX_PAINTED]
    return scenes.UNIT * sprayed[painted(frame) :].astype(np.float32)


def measured(frame: FlowFrame, course: Course) -> FlowFrame:
    """Return the frame again, with the energies and layers of this course."""
    return _measured(_key(frame), course)


@torch.no_grad()
def with_layers(frames: Sequence[FlowFrame], course: Course) -> list[FlowFrame]:
    """Return frames of one course with its layers. Like those of a batch, they share a plan."""
    made, plans = [], list[Plan | None]()
    for frame in frames:
        flows = _flows(frame, course)
        plans = plans or _plans(flows, course)
        made.append(frame.replace(**_layers(flows, course, plans)))
    return made


def lacks_layers(frame: FlowFrame, state: FlowSettings) -> bool:
    is_planned = frame.left_plan is not None or frame.right_plan is not None
    has_aim = len(frame.target) > 0 and any(side["match"] != "none" for side in frame.terms)
    return (state.field and frame.left_field is None) or (state.plan and has_aim and not is_planned)


def target_of(frame: FlowFrame) -> Measure | None:
    return Measure(frame.target[:, :2], frame.target[:, 2]) if len(frame.target) else None


def keyed(target: Measure) -> CacheKey[Measure]:
    return CacheKey(target, target.points, target.weights)


def distances(frame: FlowFrame, target: CacheKey[Measure]) -> list[float]:
    """Return each side's exact W2 to the target."""
    return _distances(_key(frame), target)


def within_reach(
    frame: FlowFrame, target: Measure, sides: Sequence[Terms]
) -> tuple[float, list[float]] | None:
    """Return the share of the target that lies far beyond a side's reach, and W2 to the rest."""
    for terms, cloud in zip(sides, _clouds(frame), strict=False):
        if terms.match in WITH_REACH:
            near = torch.cdist(target.points, cloud.points).amin(1) < 2 * terms.width
            if 0 < (share := target.weights[~near].sum().item()) < 0.5:
                rest = Measure(target.points[near], target.weights[near])
                return share, distances(frame, keyed(rest))
    return None


def arrows(places: Tensor, velocities: Tensor) -> NDArray:
    """Return a lattice's arrows. Length follows the root of the speed, up to ¾ of the pitch."""
    speeds = velocities.nan_to_num(0, 0, 0).norm(dim=1, keepdim=True)
    lengths = (
        0.75
        * (places[1, 0] - places[0, 0])
        * (speeds / speeds.quantile(0.9).clamp_min(0.05)).clamp_max(1).sqrt()
    )
    return (velocities * lengths / speeds).nan_to_num(0, 0, 0).numpy()


def play_presets(settings_for: Callable[..., FlowSettings]) -> Iterator[None]:
    """Fill the caches with the calls that a lab would make, a batch at a time."""
    for preset in PRESETS:
        state = settings_for(preset=preset)
        source, target = scenes.source(state), scenes.target(state)
        assert source
        frames = [measured(first_frame(source, state.compare), Course.of(state, target))]
        while frames[-1].end is None:
            yield
            frames += frames_after(state, frames[-1])
        if target:
            for frame in [*frames[::MEASURED_EVERY], frames[-1]]:
                yield
                distances(frame, keyed(target))


@lru_cache(16)
def _rows(target: CacheKey[Measure] | None) -> NDArray:
    """Return one array for all of a target's frames, so that a batch sends it once."""
    if target is None:
        return np.zeros((0, 3), np.float32)
    return np.column_stack([target.value.points, target.value.weights]).astype(np.float32)


def painted(frame: Frame) -> int:
    """Return the number of the frame's points that were painted into the run."""
    return int(np.count_nonzero(getattr(frame, "hues", 0) == PAINTED_HUE))


def _spread(n: int) -> Tensor:
    return torch.linspace(0, n - 1, min(n, _PLANNED)).round().long()


def _clouds(frame: FlowFrame) -> list[Measure]:
    sides = [frame.left] if frame.right is None else [frame.left, frame.right]
    return [Measure(points.clip(-_FARTHEST, _FARTHEST), frame.weights) for points in sides]


def _key(frame: FlowFrame) -> CacheKey[FlowFrame]:
    right = () if frame.right is None else frame.right
    return CacheKey(frame, frame.step, frame.time, frame.left, right, frame.weights, frame.hues)


@shared(64)  # about 20 MB
@torch.no_grad()
def _frames(key: CacheKey[FlowFrame], course: Course) -> list[FlowFrame]:
    with collected() as warnings:
        return [frame.replace(warnings=warnings) for frame in _batch(key.value, course)]


def _batch(last: FlowFrame, course: Course) -> list[FlowFrame]:
    """Return the next frames. The first batch is short, so that a flow starts at once."""
    made = list[FlowFrame]()
    flows = _flows(last, course)
    plans = _plans(flows, course)
    now, work = 0.0, 0
    while len(made) < min(_BATCH_FRAMES, 8 + last.step) and work < _BATCH_PAIRS * len(flows):
        until = now + min(min(f.longest, _GLIDE / (f.speed + 1e-9)) for f in flows)
        work += sum(flow.advance(until) * flow.cost * flow.cloud.size**2 for flow in flows)
        now, step = min(flow.time for flow in flows), last.step + len(made) + 1
        frame = _frame(last, flows, course, plans)
        on_gpu = not all(flow.cloud.points.is_cpu for flow in flows)
        made.append(frame.replace(step=step, time=last.time + now, end=None, on_gpu=on_gpu))
        if all(flow.resting for flow in flows):
            made[-1].end = "At rest: no step lowers the energy any more."
        elif step % MAX_FRAMES == 0:
            made[-1].end = f"Stopped after {step:,} frames."
        if made[-1].end:
            break
    return made


@shared(32)
@torch.no_grad()
def _measured(key: CacheKey[FlowFrame], course: Course) -> FlowFrame:
    flows = _flows(key.value, course)
    return _frame(key.value, flows, course, _plans(flows, course))


@shared(64)
def _distances(frame: CacheKey[FlowFrame], target: CacheKey[Measure]) -> list[float]:
    return [wasserstein(cloud, target.value).item() for cloud in _clouds(frame.value)]


def _flows(frame: FlowFrame, course: Course) -> list[_Side]:
    target, seed = course.target.value if course.target else None, course.seed + frame.step
    sides = zip(course.sides, _clouds(frame), strict=False)
    return [_Side(terms, cloud, target, seed) for terms, cloud in sides]


def _plans(flows: list[_Side], course: Course) -> list[Plan | None]:
    return [flow.plan() if course.plan else None for flow in flows]


def _layers(flows: list[_Side], course: Course, plans: list[Plan | None]) -> dict[str, Any]:
    """Return each side's points, arrows and plan. A card is asked for the points only once."""
    layers: dict[str, Any] = {}
    for side, flow, plan in zip(SIDES, flows, plans, strict=False):
        points = flow.cloud.points.cpu()
        layers[side] = points.numpy()
        layers[f"{side}_field"] = flow.arrows() if course.field else None
        layers[f"{side}_plan"] = plan and torch.stack([points[plan[0]], plan[1]], 1).numpy()
    return layers


def _frame(
    like: FlowFrame, flows: list[_Side], course: Course, plans: list[Plan | None]
) -> FlowFrame:
    terms, tuning = _written(course.sides)
    return like.replace(
        energies=[flow.level for flow in flows],
        target=_rows(course.target),
        made_by=course.mark,
        terms=terms,
        tuning=tuning,
        **_layers(flows, course, plans),
    )


@lru_cache(16)
def _written(sides: tuple[Terms, ...]) -> tuple[list[dict[str, str]], list[float]]:
    """Return the same `terms` and `tuning` for all of a batch's frames, so it sends them once."""
    terms = [dict(zip(TERMS, map(written, side), strict=False)) for side in sides]
    return terms, [*map(float, own.values)] if (own := sides[0].own) else []
