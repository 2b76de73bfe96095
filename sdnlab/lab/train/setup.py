"""From the Train lab's state to an outline of the run, to a job, and to a model's answer."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor

from sdnlab.data.folders import SURFACE_POINTS
from sdnlab.errors import InputError
from sdnlab.ink import BRUSH, ink
from sdnlab.lab.components import thumbnails
from sdnlab.lab.components.readings import Verdict, figure
from sdnlab.lab.components.thumbnails import Card
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.inputs.framing import from_canvas, planar
from sdnlab.lab.inputs.upload import DroppedFile, Upload, described
from sdnlab.lab.manifold.codes import MNIST_BRUSH, decoded
from sdnlab.lab.train import jobs, pictures
from sdnlab.lab.train.data import built_in, data_of, flags, summary
from sdnlab.lab.train.offers import OFFERS
from sdnlab.lab.train.settings import TrainSettings, drawn_classes
from sdnlab.models import Autoencoder, Classifier, Generator, Model, Predictor, Regressor
from sdnlab.models.fitted import Fitted
from sdnlab.perturb import subsample
from sdnlab.training.plan import Data
from sdnlab.training.tasks import TASKS

_MOST_TRIED = 4096  # points of a file that is tried


@dataclass(frozen=True)
class Outline:
    """The data and the network as they are set."""

    summary: str = ""
    """Of the data, or of what is still missing."""
    cards: tuple[Card, ...] = ()
    diagram: str = ""
    size: str = ""


@dataclass(frozen=True)
class Attempt:
    verdict: Verdict = field(default_factory=Verdict)
    rebuilt: Tensor | None = None
    words: str = ""


def outline(state: TrainSettings) -> Outline:
    plan, drawn = state.plan(), _drawn_cards(state.examples) if state.data == "drawn" else ()
    recipe = TASKS[plan.task].recipes[plan.recipe or "general"]
    critic = plan.architecture(recipe.architecture) if plan.task == "gan" else None
    try:
        data = data_of(state)
        model = plan.meta_model(data, _start(state, data))
    except InputError as error:
        model = plan.meta_model(built_in(OFFERS[state.task].data[0]))
        return Outline(str(error), drawn, pictures.diagram(model, critic, tentative=True))
    is_held = bool(plan.batch) and (plan.batch, plan.points) != (state.batch, state.points)
    size = f"{pictures.parameter_count(model):,} parameters"
    size += f"; batches held to {plan.batch} × {plan.points}" if is_held else ""
    return Outline(
        summary(data), drawn or tuple(pictures.cards(data)), pictures.diagram(model, critic), size
    )


def new_job(state: TrainSettings) -> jobs.Job:
    data = data_of(state)
    start, words = _start(state, data), flags(state)
    if start is not None:
        words = [*words, "--start", _shipped(state, data) or "model.safetensors"]
    return jobs.Job(state.plan(), data, start, state.data, words)


def attempt(state: TrainSettings, latest: models.StoredModel | None) -> Attempt | None:
    """Return the model's answer to the file that is being tried, or to the drawing on the pad."""
    model, drawn = latest and latest.model, strokes.decode(state.drawing)
    if not (isinstance(model, Fitted) and (drawn or state.tried)):
        return None
    if isinstance(model, Generator):
        return Attempt(words="A GAN makes clouds, and reads none")
    if state.tried and model.dimension != (given := state.tried.value.dimension):
        return Attempt(words=f"It reads {model.dimension}-D clouds, not {given}-D")
    if not state.tried and model.dimension != 2:
        return Attempt(words=f"It reads {model.dimension}-D clouds: try a file")
    brush = MNIST_BRUSH if state.data == "mnist-sample" else BRUSH
    cloud = state.tried.value if state.tried else from_canvas(ink(drawn, brush), model.scaling)
    if isinstance(model, Classifier):
        return Attempt(Verdict(model.classes, model.predict(cloud).tolist()))
    if isinstance(model, Regressor):
        size = state.tried.size if state.tried else model.units.usual_size
        said = zip(model.targets, model.predict(cloud, size).tolist(), strict=True)
        return Attempt(words="; ".join(f"{name}: {figure(value)}" for name, value in said))
    if isinstance(model, Predictor):
        moved = planar(model.scaling(model.predict(cloud)).points)
        return Attempt(rebuilt=moved, words="What it becomes, in blue")
    assert isinstance(model, Autoencoder)
    return Attempt(rebuilt=decoded(model, model.encode(cloud), 300), words="Rebuilt in blue")


def read_tried(upload: Upload, model: Model | None, options: dict[str, Any]) -> DroppedFile:
    reading = upload.read_for(model, **options)
    cloud = subsample(reading.surface(SURFACE_POINTS), _MOST_TRIED, np.random.default_rng(0))
    by_count = getattr(model, "units", None) and model.units.size == "atoms"  # type: ignore[union-attr]
    size = reading.cloud.size if by_count else reading.mass
    return replace(described(reading, cloud.size), value=cloud.named(()), size=size)


def _drawn_cards(examples: str) -> tuple[Card, ...]:
    return tuple(
        Card(thumbnails.of_strokes(strokes.decode(drawing)), name, (k, place))
        for k, (name, drawings) in enumerate(drawn_classes(examples))
        for place, drawing in enumerate(drawings)
    )


def _start(state: TrainSettings, data: Data) -> Model | None:
    if state.start == "own":
        return state.network or models.get(state.trained, TASKS[state.task].model).model
    return models.shipped(name) if (name := _shipped(state, data)) else None


def _shipped(state: TrainSettings, data: Data) -> str | None:
    if state.start != "shipped":
        return None
    solid = isinstance(data, list) and data[0].train.dimension == 3
    return ("shapes" if solid else "digits") if state.task == "classifier" else state.task
