"""The Flock lab: the network foresees the limit, and the simulation flies into it.

The server keeps no run. The page asks for the frames that follow one that it holds, so a run
stops when its tab closes, and visitors who play the same scene share the answers.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import param
import torch
from numpy.typing import NDArray

from sdnlab.data.flocks import birds_in
from sdnlab.data.painting import paint, resized
from sdnlab.dynamics import CuckerSmale, rollout
from sdnlab.dynamics.flock import observe
from sdnlab.errors import InputError
from sdnlab.lab import flock_scenes, strokes
from sdnlab.lab.base import Lab
from sdnlab.lab.channel import pack, unpack
from sdnlab.lab.charts import Series, chart
from sdnlab.lab.flock_scenes import PRESETS, SPREADS
from sdnlab.lab.settings import ModelSettings, speed
from sdnlab.lab.sharing import shared
from sdnlab.lab.upload import LOST, describe
from sdnlab.measure import Measure
from sdnlab.models import FlockPredictor
from sdnlab.perturb import subsample
from sdnlab.transport import wasserstein

MAX_BIRDS = 1500
MAX_STEPS = 8000
GLANCED_BIRDS = 400
"""Birds that W2 is measured on while they fly."""
MIN_STEPS = 150
"""A run whose fate is plain from the start still flies this long."""

_BATCH_FRAMES, _BATCH_PAIRS = 20, 100 * MAX_BIRDS**2  # a batch ends at either: 0.1 s of work
_PAPER = CuckerSmale()
_DYNAMICS = ("kernel", "coupling", "reach", "exponent")
_ENDINGS = {
    "flocked": "The birds have flocked.",
    "parting": "These birds never flock: they part faster than they can agree.",
    "undecided": f"Stopped after {MAX_STEPS:,} steps, with the birds still drifting apart.",
}


class FlockSettings(ModelSettings):
    preset: param.Selector[str] = param.Selector(objects=list(PRESETS))
    flocks = strokes.Strokes(None, allow_None=True, doc="Painted flocks, in place of the preset")
    aims = flock_scenes.Aims("")
    brush = param.Number(0.8, bounds=SPREADS, step=0.1, label="Brush", doc="A new flock's spread")
    birds = param.Integer(750, bounds=(1, MAX_BIRDS), step=1, label="Birds")
    kernel: param.Selector[str] = param.Selector(objects=["figures", "text"], label="Kernel")
    coupling = param.Number(
        _PAPER.coupling, bounds=(0, 1), step=0.01, label="Coupling", doc="K: how hard birds align"
    )
    reach = param.Number(
        _PAPER.reach, bounds=(0.1, 5), step=0.1, label="Range", doc="ρ: how far a bird sees"
    )
    exponent = param.Number(
        _PAPER.exponent, bounds=(0, 2), step=0.05, label="Exponent", doc="β: how fast sight fades"
    )
    speed = speed()
    ghost = param.Boolean(True, label="Prediction", doc="Where the network says the birds will end")
    trails = param.Boolean(False, label="Trails")


class FlockLab(Lab):
    title = "Flock"
    summary = "Paint flocks and aim them. A network foresees where they end, and then they fly."
    settings = FlockSettings
    actions = ("scene", "frames", "score", "open_file")
    quick = ("scene",)
    shows = FlockPredictor

    def __init__(self) -> None:
        super().__init__()
        self._file: Measure | None = None

    @classmethod
    def preload(cls) -> None:
        cls().first_view(FlockSettings(), [])
        wasserstein(Measure([[0, 0]]), Measure([[3, 4]]))  # imports the solver

    def first_view(self, state: FlockSettings, notices: list[str]) -> dict[str, Any]:
        return {
            **flock_scenes.for_page(),
            "names": {name: label for name, (label, _) in PRESETS.items()},
            "glanced": GLANCED_BIRDS,
            "scene": self.scene(state),
            "charts": {
                "spread": chart(Series("spread")),
                "mean": chart(Series("vx"), Series("vy", "warm", "dashed")),
                "diameter": chart(Series("diameter")),
            },
        }

    def scene(self, state: FlockSettings) -> dict[str, Any] | None:
        """The first frame and the predicted limit; None if there are no birds."""
        if (found := self._birds(state)) is None:
            return None
        birds, members, origin = found
        model = self.model(state, "flock")
        predicted = model.predict(birds)
        doubt = model.doubt(birds, predicted)
        return {
            "frames": [_frame(0, birds)],
            "tags": pack(np.stack([birds.weights, members], 1)),
            "origin": origin,
            "ghost": pack(predicted.points),
            "doubt": "it learnt from up to four flocks" if members.max() >= 4 else doubt,
        }

    def frames(self, state: FlockSettings, step: int, points: str, tags: str) -> dict[str, Any]:
        """The next batch after the page's frame, with the sliders as they are now."""
        dynamics = tuple(getattr(state, name) for name in _DYNAMICS)
        return _fly(points, tags, step, None if state.file else state.birds, dynamics)

    def score(
        self, state: FlockSettings, step: int, points: str, tags: str, most: int = MAX_BIRDS
    ) -> dict[str, Any] | None:
        """W2 from the page's frame to the prediction and to the start, on `most` birds at most."""
        if (found := self._birds(state)) is None:
            return None
        return _score(self.model(state, "flock"), found[0], step, points, tags, most)

    def open_file(self, state: FlockSettings, **options: Any) -> dict[str, Any]:
        reading = self.upload.read(**options)
        about = describe(
            self.upload.name, reading, min(reading.cloud.size, MAX_BIRDS), sampled=False
        )
        rng = np.random.default_rng(0)
        try:
            birds = subsample(birds_in(reading), MAX_BIRDS, rng)
        except InputError as error:
            return {**about, "problem": str(error)}
        if birds.dimension != 4:
            return {**about, "problem": "these birds fly in 3-D, and the lab shows x, y, vx, vy"}
        if birds.points.abs().max() > 1e12:
            return {**about, "problem": "its values are too large to fly, beyond 10¹²"}
        order = rng.permutation(np.flatnonzero(birds.weights))  # so the first are a fair sample
        self._file = Measure(birds.points[order], birds.weights[order])
        return about

    def _birds(self, state: FlockSettings) -> tuple[Measure, NDArray, list[float]] | None:
        """The birds in float32, their flocks, and the origin that their positions count from."""
        if state.file:
            if self._file is None:
                raise InputError(LOST)
            origin = self._file.mean() * torch.tensor([1, 1, 0, 0])
            birds = self._file.with_points(self._file.points - origin).to(torch.float32)
            return birds, np.zeros(birds.size), origin[:2].tolist()
        return _painted(state.preset, state.flocks, state.aims, state.birds, state.seed)


@lru_cache(maxsize=64)
def _painted(
    preset: str, paths: str | None, aims: str, n: int, seed: int
) -> tuple[Measure, NDArray, list[float]] | None:
    if not (flocks := PRESETS[preset][1] if paths is None else flock_scenes.painted(paths, aims)):
        return None
    rows, members = paint(flocks, n, seed)
    return Measure(rows).to(torch.float32), members, [0, 0]


@shared(64)
def _score(
    model: FlockPredictor, first: Measure, step: int, points: str, tags: str, most: int
) -> dict[str, float]:
    rows, marks = _unpack_frame(points, tags)
    drift = step * _PAPER.dt * np.average(rows[:, 2:], 0, marks[:, 0])
    now = Measure(rows[:most, :2] - drift, marks[:most, 0])
    return {
        name: wasserstein(now, Measure(cloud.points[:most, :2], cloud.weights[:most])).item()
        for name, cloud in (("prediction", model.predict(first)), ("baseline", first))
    }


@shared(48)  # about 20 MB
def _fly(points: str, tags: str, step: int, n: int | None, dynamics: tuple) -> dict[str, Any]:
    rows, marks = _unpack_frame(points, tags)
    if n is not None:
        rows, parents = resized(rows, n)
        marks = marks[parents]
    block = CuckerSmale(**dict(zip(_DYNAMICS, dynamics, strict=True)))
    birds, pairs, end = Measure(rows, marks[:, 0]), 0, None
    frames: list[dict[str, Any]] = []
    while not end and len(frames) < _BATCH_FRAMES and pairs < _BATCH_PAIRS:
        stride = min(16, 1 + max(0, int(step)) // 60)  # a flock slows down, so the film speeds up
        birds, step = rollout(block, birds, stride), step + stride
        pairs += stride * birds.size**2
        frames.append(_frame(step, birds))
        fate = block.fate(birds, tolerance=3e-3) if step >= MIN_STEPS else "undecided"
        if fate != "undecided" or step >= MAX_STEPS:
            end = {"fate": fate, "text": _ENDINGS[fate]}
    return {"frames": frames, "tags": pack(marks), "end": end}


def _frame(step: int, birds: Measure) -> dict[str, Any]:
    return {"step": step, "time": step * _PAPER.dt, "points": pack(birds.points), **observe(birds)}


def _unpack_frame(points: str, tags: str) -> tuple[NDArray, NDArray]:
    """Rows (x, y, vx, vy), and rows (weight, flock)."""
    rows, marks = unpack(points), unpack(tags)
    if not 0 < len(rows) == 2 * len(marks) <= 4 * MAX_BIRDS or len(marks) % 2:
        raise InputError("The page sent a frame of the wrong size.")
    return rows.reshape(-1, 4), marks.reshape(-1, 2)
