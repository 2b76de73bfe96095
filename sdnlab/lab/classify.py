"""The Classify lab: a drawing, an example or a file goes in, and confidences come out."""

from typing import Any

import numpy as np
import param
import torch

from sdnlab.data.folders import SURFACE_POINTS
from sdnlab.data.mnist import BUNDLED
from sdnlab.data.shapes import SHAPES
from sdnlab.errors import InputError
from sdnlab.ink import BRUSH, BRUSH_RANGE, Stroke, distance_to, ink
from sdnlab.lab import gallery, strokes
from sdnlab.lab.base import Lab
from sdnlab.lab.channel import pack, pack_cloud
from sdnlab.lab.settings import ModelSettings
from sdnlab.lab.upload import LOST, describe
from sdnlab.measure import Measure
from sdnlab.models import Classifier
from sdnlab.perturb import perturb, stand_up, subsample

MAX_POINTS = 2048
"""A larger file is thinned to this, which bounds the work of each answer."""

ERASER = 0.045
"""The eraser's radius, on a canvas of side 1."""

_MODELS = {2: "digits", 3: "shapes"}


class ClassifySettings(ModelSettings):
    model: param.Selector[str] = param.Selector(objects=list(_MODELS.values()))
    example = param.Integer(0, bounds=(0, BUNDLED - 1), doc="A bundled digit")
    drawing = strokes.Strokes(None, allow_None=True, doc="Shown in place of the example")
    erased = strokes.Strokes("", doc="The eraser's path over an example or a file")
    shape: param.Selector[str] = param.Selector(objects=list(SHAPES))
    item = param.Integer(None, bounds=(0, 10**7), doc="A shape of the server's own data set")
    up: param.Selector[str] = param.Selector(objects=list("xyz"), default="z", label="Up axis")
    brush = param.Number(BRUSH, bounds=BRUSH_RANGE, step=0.01, label="Brush")
    thin = param.Number(0, bounds=(0, 0.95), step=0.01, label="Thin", doc="Drop points at random")
    jitter = param.Number(0, bounds=(0, 0.5), step=0.01, label="Jitter", doc="Shake each point")
    rotate = param.Number(0, bounds=(-180, 180), step=1, label="Rotate", doc="Turn anticlockwise")
    outliers = param.Number(
        0, bounds=(0, 0.5), step=0.01, label="Outliers", doc="Scatter this share of the mass"
    )
    effect = param.Boolean(False, label="Colour by effect", doc="Each point’s effect on the answer")


class ClassifyLab(Lab):
    title = "Classify"
    summary = "Draw a digit or drop a 3-D shape, and watch a network read its points as you go."
    settings = ClassifySettings
    actions = ("answer", "open_file", "mistakes")
    quick = ("answer",)
    shows = Classifier

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[str, Measure] = {}  # one for each model

    @classmethod
    def preload(cls) -> None:
        gallery.cards()
        for name in _MODELS.values():
            cls().answer(ClassifySettings(model=name, effect=True))

    def first_view(self, state: ClassifySettings, notices: list[str]) -> dict[str, Any]:
        if state.trained:
            state.model = _MODELS[self.model(state, state.model).dimension]
        local = gallery.local_shapes()
        if state.item is not None and state.item >= (len(local[0]) if local else 0):
            state.item = None
            notices.append("Ignored item in the link: this server has no such shape.")
        return {
            "answer": self.answer(state),
            "cards": gallery.cards(),
            "eraser": ERASER,
        }

    def answer(self, state: ClassifySettings) -> dict[str, Any]:
        model = self.model(state, state.model)
        source, caption = self._source(state)
        view: dict[str, Any] = {"dimension": model.dimension, "classes": model.classes}
        if source is None:
            return view
        if caption is not None:
            view["source"] = {"caption": caption, **pack_cloud(source)}
        source = self._raw(state, source, model)
        changes = {name: getattr(state, name) for name in ("thin", "jitter", "rotate", "outliers")}
        cloud = perturb(source, seed=state.seed, **changes)
        return {
            **view,
            "cloud": pack_cloud(model.scaling(cloud)),
            **gallery.confidences(model, model.predict(cloud)),
            "effect": pack(model.influence(cloud)) if state.effect else None,
        }

    def open_file(self, state: ClassifySettings, **options: Any) -> dict[str, Any]:
        """Read the upload. A file of another dimension changes nothing, and says what would."""
        reading = self.upload.read_for(self.model(state, state.model).columns, **options)
        cloud = subsample(reading.surface(SURFACE_POINTS), MAX_POINTS, np.random.default_rng(0))
        about = describe(self.upload.name, reading, cloud.size)
        wanted = gallery.model(state.model).dimension
        if cloud.dimension != wanted:
            problem = (
                f"its points have dimension {cloud.dimension}, but {state.model} need {wanted}"
            )
            return {**about, "problem": problem, "suits": _MODELS.get(cloud.dimension)}
        if reading.strokes:
            return {**about, "drawing": strokes.encode(_on_canvas(reading.strokes))}
        live = cloud.weights > 0
        self._files[state.model] = Measure(cloud.points[live], cloud.weights[live])
        return about

    def mistakes(self, state: ClassifySettings) -> dict[str, Any]:
        return gallery.mistakes()

    def _raw(self, state: ClassifySettings, shown: Measure, model: Classifier) -> Measure:
        """The cloud on the stage, in the units that a model with a fixed scaling cares about."""
        if model.scaling.kind != "fixed":
            return shown
        if not state.file:
            return gallery.from_canvas(shown, model.scaling)
        centre, unit = gallery.framing(self._files[state.model])
        return shown.with_points(shown.points * unit + centre)

    def _source(self, state: ClassifySettings) -> tuple[Measure | None, str | None]:
        """The cloud on the left, if any. A drawing has no caption, since the page paints it."""
        if state.file:
            if state.model not in self._files:
                raise InputError(LOST)
            cloud, caption = gallery.fitted(self._files[state.model]), "Your file"
        elif state.model == "shapes":
            cloud, caption = _shape(state)
        elif state.drawing is not None:
            drawn = strokes.decode(state.drawing)
            return ink(drawn, state.brush) if drawn else None, None
        else:
            cloud = gallery.fitted(gallery.digits()[state.example])
            label = gallery.digits().labels[state.example]
            caption = f"MNIST test digit {state.example}, labelled {label}"
        if cloud.dimension == 3:
            return stand_up(cloud, state.up), caption
        return _erase(cloud, strokes.decode(state.erased)), caption


def _shape(state: ClassifySettings) -> tuple[Measure, str]:
    if state.item is None:
        return gallery.fitted(
            gallery.shape(state.shape)
        ), f"{state.shape.title()}, built from formulas"
    local = gallery.local_shapes()
    if not local or state.item >= len(local[0]):
        raise InputError("This server has no such shape.")
    clouds, classes = local
    cloud = subsample(clouds[state.item], MAX_POINTS, np.random.default_rng(0))
    label = classes[clouds.labels[state.item]]
    return gallery.fitted(cloud), f"Shape {state.item}, labelled {label}"


def _erase(cloud: Measure, path: list[Stroke]) -> Measure | None:
    if not path:
        return cloud
    kept = torch.from_numpy(distance_to(path, cloud.points.numpy()) > ERASER)
    return Measure(cloud.points[kept], cloud.weights[kept]) if kept.any() else None


def _on_canvas(drawing: list[Stroke]) -> list[Stroke]:
    """Fitted to the canvas, with fewer samples if a link could not hold them all."""
    if 2 * len(drawing) >= strokes.MAX_SAMPLES:
        raise InputError(f"the drawing has {len(drawing):,} strokes, too many for the canvas")
    samples = gallery.fitted(Measure(np.concatenate(drawing))).points.numpy()
    placed = np.split(samples, np.cumsum([len(stroke) for stroke in drawing])[:-1])
    if len(samples) <= strokes.MAX_SAMPLES:
        return placed
    every = 1 + len(samples) // (strokes.MAX_SAMPLES - 2 * len(drawing))
    return [np.vstack([stroke[::every], stroke[-1:]]) for stroke in placed]
