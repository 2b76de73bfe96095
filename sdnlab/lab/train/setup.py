"""From the Train lab's state to an outline of the run, and to a job."""

from dataclasses import dataclass, fields, replace
from typing import Any

from sdnlab.errors import InputError, collected
from sdnlab.lab.components import thumbnails
from sdnlab.lab.components.readings import sentence
from sdnlab.lab.components.thumbnails import Card
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.train import jobs, pictures
from sdnlab.lab.train.data import built_in, data_of, flags, summary
from sdnlab.lab.train.record import Record
from sdnlab.lab.train.settings import TrainSettings, check_stack, drawn_classes
from sdnlab.lab.train.store import Store, entry_of, new_entry
from sdnlab.models import Model, load
from sdnlab.models.encoder import Encoder
from sdnlab.models.stack import StackError
from sdnlab.training.comparison import Summary, read_run
from sdnlab.training.plan import Data, Plan
from sdnlab.training.run import MODEL, STATE, read_report

ONLY_SCORES = "Only its scores were kept, since it learnt from an upload."
NEEDS_FILE = "Drop its file to see it on its data, or to go on."


@dataclass(frozen=True)
class Outline:
    """An outline shows the data and the network as they are set."""

    summary: str = ""
    """It describes the data, or says what is still missing."""
    cards: tuple[Card, ...] = ()
    diagram: str = ""
    size: str = ""
    is_faulty: bool = False
    """Whether the stack cannot work."""


def outline(state: TrainSettings) -> Outline:
    try:
        return _outline(state)
    except StackError:  # the builder says it, at its block
        found = _outline(state.replace(layers=""))
        return replace(found, diagram="", size="", is_faulty=True)


def _outline(state: TrainSettings) -> Outline:
    plan, drawn = state.plan(), _drawn_cards(state.examples) if state.data == "drawn" else ()
    recipe = state.spec.recipes[plan.recipe or "general"]
    critic = plan.architecture(recipe.architecture) if plan.task == "gan" else None
    try:
        data = data_of(state)
        model = plan.meta_model(data, start_of(state, data))
    except InputError as error:
        if isinstance(error, StackError) and state.has_stack:
            raise
        model = plan.meta_model(built_in(state.spec.lab.data[0]))
        return Outline(str(error), drawn, pictures.diagram(model, critic, tentative=True))
    is_held = bool(plan.batch) and (plan.batch, plan.points) != (state.batch, state.points)
    size = f"{sum(tensor.numel() for tensor in model.parameters()):,} parameters"
    size += f"; batches held to {plan.batch} × {plan.points}" if is_held else ""
    return Outline(
        summary(data), drawn or tuple(pictures.cards(data)), pictures.diagram(model, critic), size
    )


def given_picture(state: TrainSettings) -> pictures.Picture | None:
    """Return what can be drawn of the model that the lab was given, without its data."""
    given = models.own(state)
    return pictures.picture(None, given.model) if given else None


def new_job(state: TrainSettings, store: Store | None, link: dict[str, str]) -> jobs.Job:
    """Return a job for the lab's state, whose `link` brings that state back."""
    data = data_of(state)
    job = _job(state, state.plan(), data, start_of(state, data), _flags(state, data))
    folder, notes = new_entry(store, "run"), notes_of(state, data, link)
    job.record = Record(store, folder, notes, state.lacks_consent)
    return job


def reopened(state: TrainSettings, store: Store, run: Summary) -> jobs.Job:
    """Return a job that shows a kept run, and can go on with it if its data is at hand."""
    plan = plan_of(run := read_run(run.folder))
    model = load(path) if (path := run.folder / MODEL).exists() else None
    words, note = run.notes.get("flags", ["--data", "FILE"]), ""
    is_swept = entry_of(run.folder) != run.folder
    record = Record(store, run.folder, run.notes)
    if run.error or (is_swept and not run.is_finished):
        note = sentence(run.error) if run.error else "Resume its sweep to finish it."
    elif not (run.folder / STATE).exists():
        note = ONLY_SCORES if model is None and run.log else ""
    else:
        try:
            data = data_of(state)
            job = _job(
                state, plan, data, model if state.start == "own" else start_of(state, data), words
            )
            job.record = record
            with collected():  # the run has said it
                job.reopen(read_report(run.folder) if run.is_finished else None)
            return job
        except InputError:
            note = NEEDS_FILE if state.data == "file" else ""
    job = jobs.Job(plan, None, None, state.data, words)
    job.record = record
    job.show_only(run.log, model, note)
    return job


def notes_of(state: TrainSettings, data: Data, link: dict[str, str]) -> dict[str, Any]:
    """Return what a run's config says of the lab. Without consent, that names nothing of a file."""
    notes: dict[str, Any] = {"data": state.data, "link": link}
    notes |= {} if state.start == "fresh" else {"start": state.start}
    return notes if state.lacks_consent else notes | {"flags": _flags(state, data)}


def plan_of(run: Summary) -> Plan:
    settings = {f.name: run.settings[f.name] for f in fields(Plan) if f.name in run.settings}
    settings["rate_from"] = tuple(map(tuple, settings.get("rate_from", ())))
    return Plan(**settings)


def start_of(state: TrainSettings, data: Data) -> Model | None:
    """Return the model to start from, if there is one."""
    if state.start == "own":
        model = state.network or models.get(state.trained, state.spec.model).model
        if isinstance(model, Encoder):
            check_stack(model.architecture.layers, state.plan())
        return model
    return models.shipped(name) if (name := _shipped(state, data)) else None


def _job(
    state: TrainSettings, plan: Plan, data: Data, start: Model | None, words: list[str]
) -> jobs.Job:
    job = jobs.Job(plan, data, start, state.data, words)
    if state.data == "file":
        job.upload = state.file.key, state.file.options
    return job


def _flags(state: TrainSettings, data: Data) -> list[str]:
    start = ["--start", _shipped(state, data) or "model.safetensors"]
    return flags(state) + ([] if state.start == "fresh" else start)


def _drawn_cards(examples: str) -> tuple[Card, ...]:
    return tuple(
        Card(thumbnails.of_strokes(strokes.decode(drawing)), name, (k, place))
        for k, (name, drawings) in enumerate(drawn_classes(examples))
        for place, drawing in enumerate(drawings)
    )


def _shipped(state: TrainSettings, data: Data) -> str | None:
    if state.start != "shipped":
        return None
    solid = isinstance(data, list) and data[0].train.dimension == 3
    return ("shapes" if solid else "digits") if state.task == "classifier" else state.task
