"""From the Classify lab's state to the cloud that the network gets, and its answer."""

from collections import defaultdict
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
from sdnlab.lab.classify.settings import CHANGES, POSES, ClassifySettings, Doubt, Dropped
from sdnlab.lab.components.readings import UNSURE, Verdict, percent
from sdnlab.lab.concurrency.batch import Batch
from sdnlab.lab.inputs import examples, models, strokes
from sdnlab.lab.inputs.framing import fitted, framing, from_canvas, with_mass
from sdnlab.lab.inputs.upload import DroppedFile, Upload, described
from sdnlab.measure import Measure
from sdnlab.perturb import perturb, stand_up, subsample, tilted

MAX_POINTS = 2048
"""A larger file is thinned to this, which bounds the work of each answer."""

ERASER = 0.045
"""The eraser's radius, on a canvas of side 1."""

_FLIP = (1, -1)


@dataclass(frozen=True, eq=False)
class Answer:
    verdict: Verdict = field(default_factory=Verdict)
    source: Measure | None = None
    """The example or file on the canvas. A drawing is painted as strokes."""
    caption: str = ""
    cloud: Measure | None = None
    """The cloud as the network's first layer gets it."""
    effect: NDArray | None = None
    """Each point's influence, from −1 to 1, with the strongest twentieth at full strength."""


def answer(state: ClassifySettings) -> Answer:
    model, (source, caption) = state.classifier(), _source(state)
    if source is None:
        return Answer(Verdict(model.classes))
    cloud = _changed(state, _raw(state, source, model))
    effect = None
    if state.effect:
        effect = model.influence(cloud).numpy()
        effect = (effect / (np.quantile(abs(effect), 0.95) or 1)).clip(-1, 1)
    verdict = Verdict.of(model, cloud)
    return Answer(verdict, source if caption else None, caption, model.scaling(cloud), effect)


def answers(states: list[ClassifySettings]) -> list[Answer]:
    """Return `answer` for each of these drawings, with one call of each network."""
    found = [Answer(Verdict(state.classifier().classes)) for state in states]
    asked: dict[Any, dict[int, Measure]] = defaultdict(dict)
    for k, state in enumerate(states):
        if source := _source(state)[0]:
            model = state.classifier()
            asked[model][k] = _changed(state, _raw(state, source, model))
    for model, clouds in asked.items():
        chances = model.predict(Measure.stack(list(clouds.values()))).tolist()
        for (k, cloud), own in zip(clouds.items(), chances, strict=True):
            found[k] = Answer(Verdict(model.classes, own), cloud=model.scaling(cloud))
    return found


STROKES = Batch(answers, lambda s: s.is_drawn and not s.effect and s.network is None)


def second_opinion(state: ClassifySettings, cloud: Measure) -> str:
    """Return the answer of the shipped model of shapes which is not on show."""
    label, chance = _best(POSES[not state.any_pose], cloud)
    who = "The upright model" if state.any_pose else "The any-pose model"
    says = "guesses" if chance < UNSURE else "says"
    return f"{who} {says} {label}, {percent(chance)}."


def read(state: ClassifySettings, upload: Upload, options: dict[str, Any]) -> DroppedFile:
    """Read a file, whose value is then a cloud or a drawing's encoded strokes."""
    model = state.classifier()
    reading = upload.read_for(model, **options)
    cloud = subsample(reading.surface(SURFACE_POINTS), MAX_POINTS, np.random.default_rng(0))
    file = Dropped(**vars(described(reading, cloud.size)), up=reading.up)
    if cloud.dimension != model.dimension:
        needs = "your model needs" if state.is_own else f"{state.model} need"
        problem = f"its points have dimension {cloud.dimension}, but {needs} {model.dimension}"
        return replace(file, value=cloud.dimension, problem=problem)
    if reading.strokes:
        drawn = _on_canvas(reading.strokes)
        flipped = strokes.encode([stroke * _FLIP for stroke in strokes.decode(drawn)])
        doubt = None if state.is_own else _y_down(ink(reading.strokes), drawing=flipped)
        return replace(file, value=drawn, doubt=doubt)
    file = replace(file, value=with_mass(cloud))
    if photo := Photo.of(upload, options):
        return _as_picture(state, replace(file, photo=photo))
    if state.is_own or reading.up:
        return file
    cloud = fitted(file.value)
    return replace(file, doubt=_other_up(cloud) if state.solid else _y_down(cloud, flip=True))


def _best(model: str, cloud: Measure) -> tuple[str, float]:
    """Return a shipped model's likeliest class, and its probability."""
    chance, best = models.shipped(model).predict(cloud).max(0)
    return models.shipped(model).classes[best].replace("_", " "), chance.item()


def _flipped(cloud: Measure) -> Measure:
    return cloud.with_points(cloud.points * cloud.points.new_tensor(_FLIP))


def _y_down(cloud: Measure, **values: object) -> Doubt | None:
    """Return a doubt if a digit reads better, and otherwise, with its y running down."""
    (now, before), (label, chance) = _best("digits", cloud), _best("digits", _flipped(cloud))
    if label == now or chance <= max(before, UNSURE):
        return None
    question = f"Does y run down in this file? Flipped, it reads as {label}, {percent(chance)}."
    return Doubt(question, "Flip it", values)


def _other_up(cloud: Measure) -> Doubt | None:
    """Return a doubt if a shape reads better with another axis up than z.

    The upright model can be sure of a shape that lies on its back. So an answer counts for more
    if the any-pose model gives it too.
    """
    unturned = _best(POSES[1], cloud)[0]
    answers = {up: _best(POSES[0], stand_up(cloud, up)) for up in "zyx"}
    scores = {up: p + 0.5 if name == unturned else p for up, (name, p) in answers.items()}
    label, chance = answers[up := max(scores, key=scores.__getitem__)]
    if chance < UNSURE or (label == answers["z"][0] and answers["z"][1] >= UNSURE):
        return None
    question = (
        f"Which way is up in this file? With {up} up, it reads as {label}, {percent(chance)}."
    )
    return Doubt(question, f"Make {up} up", {"up": up})


def _as_picture(state: ClassifySettings, file: Dropped) -> Dropped:
    """Return an image without what the canvas shows better: its columns, and where the writing is.

    The choice of a foreground is for a picture that may hold no writing.
    """
    others = [line for line in file.warnings if not line.startswith("read as a photograph")]
    if len(others) < len(file.warnings):
        is_sure = not (others or state.is_own) and _best("digits", file.value)[1] >= UNSURE
        offers = () if is_sure else ("foreground",)
        file = replace(file, summary="a photograph", warnings=others, offers=offers)
    return replace(file, available=())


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
        digits, k = examples.digits(), state.example
        cloud, caption = fitted(digits[k]), f"MNIST test digit {k}, labelled {digits.labels[k]}"
    if cloud.dimension == 3:
        return stand_up(cloud, state.up), caption
    left = _erase(cloud, strokes.decode(state.erased))
    return _flipped(left) if left and state.flip else left, caption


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
