"""From the Classify lab's state to the cloud that the network gets, and its answer."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.corruptions import corrupt
from sdnlab.data.folders import SURFACE_POINTS
from sdnlab.errors import InputError
from sdnlab.ink import Stroke, distance_to, ink
from sdnlab.lab.classify.photo import Photo
from sdnlab.lab.classify.settings import CHANGES, POSES, ClassifySettings, Dropped
from sdnlab.lab.components.readings import UNSURE, Verdict, percent
from sdnlab.lab.inputs import examples, models, strokes
from sdnlab.lab.inputs.framing import fitted, framing, from_canvas, with_mass
from sdnlab.lab.inputs.upload import DroppedFile, Upload, described
from sdnlab.measure import Measure
from sdnlab.perturb import perturb, stand_up, subsample, tilted

MAX_POINTS = 2048
"""A larger file is thinned to this, which bounds the work of each answer."""

ERASER = 0.045
"""The eraser's radius, on a canvas of side 1."""


@dataclass(frozen=True, eq=False)
class Answer:
    verdict: Verdict = field(default_factory=Verdict)
    source: Measure | None = None
    """The example or file on the canvas. A drawing is painted as strokes."""
    caption: str = ""
    cloud: Measure | None = None
    """As the network's first layer gets it."""
    effect: NDArray | None = None
    """From −1 to 1, with the strongest twentieth at full strength."""


def answer(state: ClassifySettings) -> Answer:
    model, (source, caption) = state.classifier(), _source(state)
    if source is None:
        return Answer(Verdict(model.classes))
    cloud = _changed(state, _raw(state, source, model))
    effect = None
    if state.effect:
        effect = model.influence(cloud).numpy()
        effect = (effect / (np.quantile(abs(effect), 0.95) or 1)).clip(-1, 1)
    verdict = Verdict(model.classes, model.predict(cloud).tolist())
    return Answer(verdict, source if caption else None, caption, model.scaling(cloud), effect)


def second_opinion(state: ClassifySettings, cloud: Measure) -> str:
    """Return the answer of the shipped model of shapes which is not on show."""
    model = models.shipped(POSES[not state.any_pose])
    chance, best = model.predict(cloud).max(0)
    who = "The upright model" if state.any_pose else "The any-pose model"
    says = "guesses" if chance < UNSURE else "says"
    return f"{who} {says} {model.classes[best].replace('_', ' ')}, {percent(chance.item())}."


def read(state: ClassifySettings, upload: Upload, options: dict[str, Any]) -> DroppedFile:
    """Read a file, whose value is then a cloud or a drawing's encoded strokes."""
    model = state.classifier()
    reading = upload.read_for(model, **options)
    cloud = subsample(reading.surface(SURFACE_POINTS), MAX_POINTS, np.random.default_rng(0))
    file = described(reading, cloud.size)
    if cloud.dimension != model.dimension:
        needs = "your model needs" if state.is_own else f"{state.model} need"
        problem = f"its points have dimension {cloud.dimension}, but {needs} {model.dimension}"
        return replace(file, value=cloud.dimension, problem=problem)
    if reading.strokes:
        return replace(file, value=_on_canvas(reading.strokes))
    file = replace(file, value=with_mass(cloud))
    if photo := Photo.of(upload, options):
        file = replace(file, available=())  # its columns are x and y, and no choice
    return Dropped(**vars(file), up=reading.up, photo=photo)


def _changed(state: ClassifySettings, cloud: Measure) -> Measure:
    if state.solid and state.damage != "none":
        cloud = corrupt(cloud, state.damage, state.level, np.random.default_rng(state.seed))
    if state.solid and state.tilt:
        cloud = tilted(cloud, state.tilt)
    return perturb(cloud, seed=state.seed, **state.values(CHANGES))


def _raw(state: ClassifySettings, shown: Measure, model: Any) -> Measure:
    """Return the cloud on the stage, in the units that a model with a fixed scaling cares about."""
    if model.scaling.kind != "fixed":
        return shown
    if not state.file:
        return from_canvas(shown, model.scaling)
    centre, unit = _framing(state.file)
    return shown.with_points(shown.points * unit + centre)


def _framing(file: Dropped) -> tuple[torch.Tensor, float]:
    """Return the place and the length in the file that are 0 and 1 on the stage."""
    centre, unit = file.photo.framing if file.photo else framing(file.value)
    return torch.as_tensor(centre), unit


def _source(state: ClassifySettings) -> tuple[Measure | None, str]:
    if state.is_drawn:
        drawn = strokes.decode(state.drawing)
        return ink(drawn, state.brush) if drawn else None, ""
    if state.file:
        centre, unit = _framing(state.file)
        cloud, caption = state.file.value, "Your file"
        cloud = cloud.with_points((cloud.points - centre) / unit)
    elif state.solid:
        cloud, caption = _shape(state)
    else:
        cloud, label = (
            fitted(examples.digits()[state.example]),
            examples.digits().labels[state.example],
        )
        caption = f"MNIST test digit {state.example}, labelled {label}"
    if cloud.dimension == 3:
        return stand_up(cloud, state.up), caption
    return _erase(cloud, strokes.decode(state.erased)), caption


def _shape(state: ClassifySettings) -> tuple[Measure, str]:
    if state.item is None or not (local := examples.local_shapes()):
        return fitted(examples.shape(state.shape)), f"{state.shape.title()}, built from formulas"
    clouds, classes = local
    cloud = subsample(clouds[state.item], MAX_POINTS, np.random.default_rng(0))
    return fitted(cloud), f"Shape {state.item}, labelled {classes[clouds.labels[state.item]]}"


def _erase(cloud: Measure, path: list[Stroke]) -> Measure | None:
    if not path:
        return cloud
    kept = torch.from_numpy(distance_to(path, cloud.points.numpy()) > ERASER)
    return Measure(cloud.points[kept], cloud.weights[kept]) if kept.any() else None


def _on_canvas(drawing: list[Stroke]) -> str:
    if 9 * len(drawing) >= strokes.MAX_SAMPLES:
        raise InputError(f"the drawing has {len(drawing):,} strokes, too many for the canvas")
    samples = fitted(Measure(np.concatenate(drawing))).points.numpy()
    return strokes.encode(np.split(samples, np.cumsum([len(stroke) for stroke in drawing])[:-1]))
