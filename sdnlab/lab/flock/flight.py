"""A scene of birds, its predicted limit, the frames of its flight, and how good the guess is."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.painting import paint, resized
from sdnlab.devices import CPU, device_for
from sdnlab.dynamics import CuckerSmale, rollout
from sdnlab.dynamics.flock import observe
from sdnlab.dynamics.units import Units
from sdnlab.errors import InputError
from sdnlab.lab.components.player import MEASURED_EVERY, Frame
from sdnlab.lab.concurrency.cache import CacheKey, shared
from sdnlab.lab.flock.scenes import PRESETS
from sdnlab.lab.flock.settings import DYNAMICS, MAX_BIRDS, PAPER, SCENE, FlockSettings
from sdnlab.lab.inputs import models
from sdnlab.measure import Measure
from sdnlab.models import FlockPredictor
from sdnlab.transport import wasserstein

MAX_STEPS = 8000
MIN_STEPS = 150
"""A run whose fate is plain from the start still flies this long."""
MEASURED_IN_FLIGHT = 400
"""Birds that W2 is measured on while they fly."""
FLOCKED = "The birds have flocked."

_FAR_OUT = 1.5  # times the sizes that the network learnt; beyond, its answer is no prediction
_BATCH_FRAMES, _BATCH_PAIRS = 20, 100 * MAX_BIRDS**2  # a batch ends at either: 0.1 s of work
_ENDINGS = {
    "flocked": FLOCKED,
    "parting": "These birds never flock: they part faster than they can agree.",
    "undecided": f"Stopped after {MAX_STEPS:,} steps, with the birds still drifting apart.",
}


class Flight(Frame):
    moving_fields = ("birds",)

    step: int
    birds: NDArray
    """Rows (p, v), in the paper's units. The time and the readings are in the file's."""
    weights: NDArray
    groups: NDArray
    centre: NDArray
    """Their mean position, which carries the prediction along."""
    view: NDArray
    dynamics: list
    """Those that led here from the frame before."""
    spread: float
    vx: float
    vy: float
    diameter: float


@dataclass(frozen=True, eq=False)
class Scene:
    key: tuple
    """The parameters that make it another scene, and not the same with other birds or network."""
    first: Flight
    predicted: Measure | None
    doubt: str | None
    origin: NDArray
    """The place that a file's positions count from."""
    units: Units

    @property
    def limit(self) -> NDArray:
        """The prediction, about the birds' centre."""
        assert self.predicted is not None
        return self.predicted.points.numpy() - self.first.centre


def scene(state: FlockSettings) -> Scene | None:
    """Return the birds at the start with their prediction, or None if there are no birds."""
    origin, units = torch.zeros(4, dtype=torch.float64), units_of(state)
    if file := state.file_birds:
        cloud, groups = file.birds, np.unique(file.groups.cells, return_inverse=True)[1]
        origin = cloud.mean().clone()
        origin[cloud.dimension // 2 :] = 0
        birds = units.applied(cloud.with_points(cloud.points - origin))
    elif flocks := state.painted():
        rows, groups = paint(flocks, state.birds, state.seed)
        birds = Measure(rows)
    else:
        return None
    birds, key = birds.to(torch.float32), tuple(state.values(SCENE).values())
    model = own.model if (own := models.own(state)) else None
    predicted, doubt = _prediction(
        model if isinstance(model, FlockPredictor) else models.shipped("flock"), birds
    )
    if groups.max() >= 4 and not file and predicted is not None:
        doubt = "it learnt from up to four flocks"
    first = _frame(0, birds, birds.weights.numpy(), groups, (), units)
    return Scene(key, first, predicted, doubt, origin.numpy(), units)


def units_of(state: FlockSettings) -> Units:
    fits = state.units == "fitted"
    return Units.suiting(state.file_birds.birds) if fits and state.file_birds else Units()


def _prediction(model: FlockPredictor, birds: Measure) -> tuple[Measure | None, str | None]:
    if birds.dimension != model.dimension:
        return None, "it knows only birds in 2-D"
    predicted = model.predict(birds)
    is_wild = model.excess(birds, predicted).max() > _FAR_OUT
    return None if is_wild else predicted, model.doubt(birds, predicted)


def frames_after(state: FlockSettings, last: Flight) -> list[Flight]:
    """Return the next batch, with the sliders as they are now."""
    if len(last.birds) > MAX_BIRDS:
        raise InputError("The page sent a frame of the wrong size.")
    n = None if state.file_birds else state.birds
    return _fly(_key(last), n, state.dynamics(), units_of(state))


def score(found: Scene, frame: Flight, most: int) -> tuple[float, float]:
    """Return W2 from the frame to the prediction and to the start, on up to `most` birds."""
    ends = found.limit, found.first.birds[:, :2] - found.first.centre, found.first.weights
    guess, start = _score(CacheKey(ends, *ends), _key(frame), most)
    return guess * found.units.length, start * found.units.length


def play_presets(settings_for: Callable[..., FlockSettings]) -> Iterator[None]:
    """Fill the caches with the calls that a lab would make, a batch at a time."""
    for preset in PRESETS:
        found = scene(state := settings_for(preset=preset))
        assert found
        frames = [found.first]
        while frames[-1].end is None:
            yield
            frames += frames_after(state, frames[-1])
        if found.predicted is None:
            continue
        for frame in frames[MEASURED_EVERY::MEASURED_EVERY]:
            yield
            score(found, frame, MEASURED_IN_FLIGHT)
        score(found, frames[-1], MAX_BIRDS)


def _key(frame: Flight) -> CacheKey[Flight]:
    return CacheKey(frame, frame.step, frame.birds, frame.weights, frame.groups)


@shared(64)
def _score(ends: CacheKey[tuple], key: CacheKey[Flight], most: int) -> tuple[float, float]:
    (predicted, start, weights), frame = ends.value, key.value
    now = Measure(frame.birds[:most, :2] - frame.centre, frame.weights[:most])
    to_prediction, to_start = (
        wasserstein(now, Measure(points[:most, :2], weights[:most])).item()
        for points in (predicted, start)
    )
    return to_prediction, to_start


@shared(48)  # about 20 MB
def _fly(key: CacheKey[Flight], n: int | None, dynamics: tuple, units: Units) -> list[Flight]:
    last = key.value
    rows, weights, groups, step = last.birds, last.weights, last.groups, last.step
    if n not in (None, len(rows)):
        rows, parents = resized(rows, n)
        weights, groups = weights[parents] / weights[parents].sum(), groups[parents]
    block = CuckerSmale(**dict(zip(DYNAMICS, dynamics, strict=True)))
    frames: list[Flight] = []
    strides = _strides(int(step), len(rows))
    device = device_for(pairs=len(rows) ** 2, steps=math.inf)
    flown = _flown(block, Measure(rows, weights), strides, device)
    for stride, birds in zip(strides, flown, strict=True):
        step += stride
        frames.append(_frame(step, birds, weights, groups, dynamics, units))
        frames[-1].on_gpu = device != CPU
        fate = block.fate(birds, tolerance=3e-3) if step >= MIN_STEPS else "undecided"
        if fate != "undecided" or step >= MAX_STEPS:
            frames[-1].end = _ENDINGS[fate]
            break
    return frames


def _strides(step: int, n: int) -> list[int]:
    """Return the number of steps before each frame of a batch of n birds that starts here."""
    strides: list[int] = []
    while len(strides) < _BATCH_FRAMES and sum(strides) * n**2 < _BATCH_PAIRS:
        # A flock slows down, so the film speeds up.
        strides.append(min(16, 1 + max(0, step + sum(strides)) // 60))
    return strides


def _flown(
    block: CuckerSmale, birds: Measure, strides: list[int], device: torch.device
) -> Iterator[Measure]:
    """Return the birds after each stride, on the CPU. A card makes all, and is waited for once."""
    start = birds.to(device)
    states = islice(accumulate(strides, partial(rollout, block), initial=start), 1, None)
    if device == CPU:
        return states
    return map(birds.with_points, torch.stack([state.points for state in states]).cpu())


def _frame(
    step: int, birds: Measure, weights: NDArray, groups: NDArray, dynamics: tuple, units: Units
) -> Flight:
    seen, rows, time = observe(birds), birds.points.numpy(), step * PAPER.dt
    places = rows[:, : birds.dimension // 2]
    centre = np.average(places, 0, weights).astype(np.float32)
    if birds.dimension == 4:
        drift = np.array([time * seen["vx"], time * seen["vy"]], np.float32)
        view = np.append(drift, 1.1 * np.abs(places - drift).max(0))
    else:
        view = np.repeat([0, 1.05 * np.linalg.norm(places - centre, axis=1).max()], 2)
    per = {name: 1 if name == "diameter" else units.time for name in seen}
    seen, time = {k: v * units.length / per[k] for k, v in seen.items()}, time * units.time
    arrays = {"birds": rows, "weights": weights, "groups": groups, "centre": centre, "view": view}
    clock = f"t = {time:,.0f}" if units.time >= 1 else ""
    used = [*dynamics, len(rows)]
    return Flight(time, None, step=step, clock=clock, dynamics=used, **arrays, **seen)
