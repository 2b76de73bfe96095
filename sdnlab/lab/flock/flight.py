"""A scene of birds, its predicted limit, the frames of its flight, and how good the guess is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.flocks import birds_in
from sdnlab.data.painting import paint, resized
from sdnlab.devices import CPU, device_for
from sdnlab.dynamics import CuckerSmale, rollout
from sdnlab.dynamics.flock import observe
from sdnlab.errors import InputError
from sdnlab.io.writing import text_cell
from sdnlab.lab.common import models
from sdnlab.lab.common.cache import Alike, shared
from sdnlab.lab.common.upload import Opened, Upload, described, thinned
from sdnlab.lab.flock.scenes import PRESETS
from sdnlab.lab.flock.state import DYNAMICS, MAX_BIRDS, PAPER, SCENE, FlockState
from sdnlab.lab.parts.player import MEASURED_EVERY, Frame
from sdnlab.measure import Measure
from sdnlab.models import FlockPredictor
from sdnlab.transport import wasserstein

MAX_STEPS = 8000
MIN_STEPS = 150
"""A run whose fate is plain from the start still flies this long."""
MEASURED_IN_FLIGHT = 400
"""Birds that W2 is measured on while they fly."""
FLOCKED = "The birds have flocked."

_BATCH_FRAMES, _BATCH_PAIRS = 20, 100 * MAX_BIRDS**2  # a batch ends at either: 0.1 s of work
_ENDINGS = {
    "flocked": FLOCKED,
    "parting": "These birds never flock: they part faster than they can agree.",
    "undecided": f"Stopped after {MAX_STEPS:,} steps, with the birds still drifting apart.",
}


class Flight(Frame):
    step: int
    birds: NDArray
    """Rows (x, y, vx, vy)."""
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


class FileBirds(NamedTuple):
    birds: Measure
    rows: NDArray
    """Each bird's place among the file's."""
    ids: NDArray
    groups: NDArray
    """As the file names them."""


@dataclass(frozen=True, eq=False)
class Scene:
    key: tuple
    """The parameters that make it another scene, and not the same with other birds or network."""
    first: Flight
    predicted: Measure
    doubt: str | None
    origin: NDArray
    """The place that a file's positions count from."""

    @property
    def limit(self) -> NDArray:
        """The prediction, about the birds' centre."""
        return self.predicted.points.numpy() - self.first.centre


def scene(state: FlockState) -> Scene | None:
    """None if there are no birds."""
    origin = torch.zeros(4, dtype=torch.float64)
    if state.file:
        cloud = state.file.value.birds
        groups = np.unique(state.file.value.groups, return_inverse=True)[1]
        origin = cloud.mean() * torch.tensor([1, 1, 0, 0])
        birds = cloud.with_points(cloud.points - origin)
    elif flocks := state.painted():
        rows, groups = paint(flocks, state.birds, state.seed)
        birds = Measure(rows)
    else:
        return None
    birds, model = birds.to(torch.float32), models.shown_by(state, FlockPredictor, "flock")
    predicted = model.predict(birds)
    many = groups.max() >= 4 and not state.file
    doubt = "it learnt from up to four flocks" if many else model.doubt(birds, predicted)
    first = _frame(0, birds, birds.weights.numpy(), groups, ())
    return Scene(tuple(state.values(SCENE).values()), first, predicted, doubt, origin.numpy())


def frames_after(state: FlockState, last: Flight) -> list[Flight]:
    """The next batch, with the sliders as they are now."""
    if len(last.birds) > MAX_BIRDS:
        raise InputError("The page sent a frame of the wrong size.")
    return _fly(_alike(last), None if state.file else state.birds, state.dynamics())


def score(found: Scene, frame: Flight, most: int) -> tuple[float, float]:
    """W2 from the frame to the prediction and to the start, on `most` birds at most."""
    ends = found.limit, found.first.birds[:, :2] - found.first.centre, found.first.weights
    return _score(Alike(ends, *ends), _alike(frame), most)


def read(upload: Upload, options: dict[str, Any]) -> Opened:
    """Its value is a `FileBirds`."""
    reading, names = upload.read_with_names(**options)
    file = described(reading, min(reading.cloud.size, MAX_BIRDS), sampled=False)
    try:
        birds, rows = thinned(birds_in(reading), MAX_BIRDS, np.random.default_rng(0))
    except InputError as error:
        return replace(file, problem=str(error))
    if birds.dimension != 4:
        return replace(file, problem="these birds fly in 3-D, and the lab shows x, y, vx, vy")
    if birds.points.abs().max() > 1e12:
        return replace(file, problem="its values are too large to fly, beyond 10¹²")
    groups = names["group"][rows] if "group" in names else np.zeros(len(rows), int)
    return replace(file, value=FileBirds(birds, rows, names["id"][rows], groups))


def as_csv(frames: Sequence[Flight], origin: NDArray, file: FileBirds | None) -> bytes:
    """A line for each bird in each frame. A file's birds keep its order, ids, groups and units."""
    lines, digits = ["time,id,group,x,y,vx,vy,weight\n"], 15 if origin.any() else 7
    named = (
        [[*map(text_cell, pair)] for pair in zip(file.ids, file.groups, strict=True)]
        if file
        else []
    )
    for frame in frames:
        n = len(frame.birds)
        table = np.empty((n, 7), object)
        table[:, :2] = named or np.column_stack([np.arange(n), frame.groups])
        table[:, 2:] = np.column_stack([frame.birds + origin, frame.weights])
        form = f"{round(frame.time, 3):g},%s,%s,%.{digits}g,%.{digits}g,%.7g,%.7g,%.7g\n"
        lines.append(form * n % tuple((table[file.rows.argsort()] if file else table).ravel()))
    return "".join(lines).encode()


def play_presets() -> Iterator[None]:
    """With the calls that a lab would make, a batch at a time."""
    for preset in PRESETS:
        found = scene(state := FlockState(preset=preset))
        assert found
        frames = [found.first]
        while frames[-1].end is None:
            yield
            frames += frames_after(state, frames[-1])
        for frame in frames[MEASURED_EVERY::MEASURED_EVERY]:
            yield
            score(found, frame, MEASURED_IN_FLIGHT)
        score(found, frames[-1], MAX_BIRDS)


def _alike(frame: Flight) -> Alike[Flight]:
    return Alike(frame, frame.step, frame.birds, frame.weights, frame.groups)


@shared(64)
def _score(ends: Alike[tuple], key: Alike[Flight], most: int) -> tuple[float, float]:
    (predicted, start, weights), frame = ends.value, key.value
    now = Measure(frame.birds[:most, :2] - frame.centre, frame.weights[:most])
    to_prediction, to_start = (
        wasserstein(now, Measure(points[:most, :2], weights[:most])).item()
        for points in (predicted, start)
    )
    return to_prediction, to_start


@shared(48)  # about 20 MB
def _fly(key: Alike[Flight], n: int | None, dynamics: tuple) -> list[Flight]:
    last = key.value
    rows, weights, groups, step = last.birds, last.weights, last.groups, last.step
    if n not in (None, len(rows)):
        rows, parents = resized(rows, n)
        weights, groups = weights[parents] / weights[parents].sum(), groups[parents]
    block = CuckerSmale(**dict(zip(DYNAMICS, dynamics, strict=True)))
    flying, pairs = Measure(rows, weights).to(device_for(pairs=len(rows) ** 2)), 0
    frames: list[Flight] = []
    while len(frames) < _BATCH_FRAMES and pairs < _BATCH_PAIRS:
        stride = min(16, 1 + max(0, int(step)) // 60)  # a flock slows down, so the film speeds up
        flying, step = rollout(block, flying, stride), step + stride
        birds = flying.to(CPU)
        pairs += stride * birds.size**2
        frames.append(_frame(step, birds, weights, groups, dynamics))
        fate = block.fate(birds, tolerance=3e-3) if step >= MIN_STEPS else "undecided"
        if fate != "undecided" or step >= MAX_STEPS:
            frames[-1].end = _ENDINGS[fate]
            break
    return frames


def _frame(step: int, birds: Measure, weights: NDArray, groups: NDArray, dynamics: tuple) -> Flight:
    seen, rows, time = observe(birds), birds.points.numpy(), step * PAPER.dt
    drift = np.array([time * seen["vx"], time * seen["vy"]], np.float32)
    view = np.append(drift, 1.1 * np.abs(rows[:, :2] - drift).max(0))
    centre = np.average(rows[:, :2], 0, weights).astype(np.float32)
    arrays = {"birds": rows, "weights": weights, "groups": groups, "centre": centre, "view": view}
    return Flight(time, None, step=step, dynamics=[*dynamics, len(rows)], **arrays, **seen)
