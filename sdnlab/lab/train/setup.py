"""From the Train lab's state to an outline of the run, and to a job."""

from dataclasses import dataclass

from sdnlab.errors import InputError
from sdnlab.lab.components import thumbnails
from sdnlab.lab.components.thumbnails import Card
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.train import jobs, pictures
from sdnlab.lab.train.data import built_in, data_of, flags, summary
from sdnlab.lab.train.settings import TrainSettings, drawn_classes
from sdnlab.models import Model
from sdnlab.training.plan import Data


@dataclass(frozen=True)
class Outline:
    """An outline shows the data and the network as they are set."""

    summary: str = ""
    """It describes the data, or says what is still missing."""
    cards: tuple[Card, ...] = ()
    diagram: str = ""
    size: str = ""


def outline(state: TrainSettings) -> Outline:
    plan, drawn = state.plan(), _drawn_cards(state.examples) if state.data == "drawn" else ()
    recipe = state.spec.recipes[plan.recipe or "general"]
    critic = plan.architecture(recipe.architecture) if plan.task == "gan" else None
    try:
        data = data_of(state)
        model = plan.meta_model(data, _start(state, data))
    except InputError as error:
        model = plan.meta_model(built_in(state.spec.lab.data[0]))
        return Outline(str(error), drawn, pictures.diagram(model, critic, tentative=True))
    is_held = bool(plan.batch) and (plan.batch, plan.points) != (state.batch, state.points)
    size = f"{sum(tensor.numel() for tensor in model.parameters()):,} parameters"
    size += f"; batches held to {plan.batch} × {plan.points}" if is_held else ""
    return Outline(
        summary(data), drawn or tuple(pictures.cards(data)), pictures.diagram(model, critic), size
    )


def given_picture(state: TrainSettings) -> pictures.Picture:
    """Return what can be drawn of the model that the lab was given, without its data."""
    given = models.own(state)
    return pictures.picture(None, given.model) if given else pictures.Picture()


def new_job(state: TrainSettings) -> jobs.Job:
    data = data_of(state)
    start, words = _start(state, data), flags(state)
    if start is not None:
        words = [*words, "--start", _shipped(state, data) or "model.safetensors"]
    job = jobs.Job(state.plan(), data, start, state.data, words)
    if state.data == "file":
        job.upload = state.file.key, state.file.options
    return job


def _drawn_cards(examples: str) -> tuple[Card, ...]:
    return tuple(
        Card(thumbnails.of_strokes(strokes.decode(drawing)), name, (k, place))
        for k, (name, drawings) in enumerate(drawn_classes(examples))
        for place, drawing in enumerate(drawings)
    )


def _start(state: TrainSettings, data: Data) -> Model | None:
    if state.start == "own":
        return state.network or models.get(state.trained, state.spec.model).model
    return models.shipped(name) if (name := _shipped(state, data)) else None


def _shipped(state: TrainSettings, data: Data) -> str | None:
    if state.start != "shipped":
        return None
    solid = isinstance(data, list) and data[0].train.dimension == 3
    return ("shapes" if solid else "digits") if state.task == "classifier" else state.task
