"""The Train lab: data and a network are chosen, and a job trains it while the page looks on.

A job is found by a key that only its visitor's tab holds, and that is never part of a link.
"""

import base64
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from sdnlab.data.clouds import Dataset
from sdnlab.data.folders import SURFACE_POINTS, Reader
from sdnlab.data.labelled import Labelling
from sdnlab.data.snapshots import Snapshots, open_snapshots, simulated
from sdnlab.data.sources import BUILT_IN, dataset_in
from sdnlab.errors import InputError
from sdnlab.ink import BRUSH, ink
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.options import Options
from sdnlab.io.table import listing
from sdnlab.lab import gallery, jobs, manifold, shelf, strokes, train_pictures
from sdnlab.lab.base import Lab
from sdnlab.lab.channel import pack
from sdnlab.lab.charts import Series, chart
from sdnlab.lab.settings import shorten
from sdnlab.lab.train_settings import (
    DATA,
    MAX_CLASSES,
    MAX_EXAMPLES,
    MAX_NAME,
    TrainSettings,
    drawings_csv,
)
from sdnlab.lab.upload import READERS
from sdnlab.measure import Measure
from sdnlab.models import Classifier, Model
from sdnlab.models.checkpoint import to_bytes
from sdnlab.models.encoder import Encoder
from sdnlab.perturb import subsample
from sdnlab.training.plan import MODELS, Data

LIMITS = replace(BROWSER_LIMITS, values=15_000_000)
"""Of a data set, which stays in memory while it trains. The command takes far larger ones."""

_MOST_CLASSES, _MOST_COLUMNS, _MOST_TRIED, _WARNINGS = 200, 64, 4096, 8


class TrainLab(Lab):
    title = "Train"
    summary = "Draw classes of your own, or bring your data, and watch a network learn them."
    settings = TrainSettings
    actions = (
        *("outline", "open_file", "adopt", "start", "watch", "attempt"),
        *("keep_file", "attempt_file", "shelve", "checkpoint", "drawings"),
    )
    quick = ("attempt",)

    def __init__(self) -> None:
        super().__init__()
        self._file: tuple[Data, list[str]] | None = None  # and the flags that read it
        self._tried: Measure | None = None
        self._job: jobs.Job | None = None

    def first_view(self, state: TrainSettings, notices: list[str]) -> dict[str, Any]:
        if state.data == "file":
            notices.append("A link cannot carry a file. Drop the file here again.")
        if state.data == "file" or state.data not in DATA[state.task]:
            state.data = DATA[state.task][0]
        if state.start == "own" and not state.trained:
            state.start = "fresh"
        curves = Series("earlier", "neutral"), Series("now")
        return {
            "offered": DATA,
            "most": {"classes": MAX_CLASSES, "examples": MAX_EXAMPLES, "name": MAX_NAME},
            "outline": self.outline(state),
            "charts": {
                "loss": chart(*curves, Series("held", "warm", "dashed")),
                "score": chart(*curves),
            },
        }

    def outline(self, state: TrainSettings) -> dict[str, Any]:
        """The data and the network as they are set; or what is still missing."""
        try:
            data = self._data(state)
            model = state.plan().blank(data, self._start(state, data))
        except InputError as error:
            some = simulated() if state.task == "flow" else [BUILT_IN["toy"]()]
            layers = train_pictures.layers(
                state.plan().blank(None if state.task == "flock" else some)
            )
            layers[0]["width"] = layers[-1]["width"] = None  # they follow the data
            return {"missing": str(error), "cards": [], "layers": layers}
        return {
            "summary": _summary(data),
            "cards": _cards(state.data) if state.data in BUILT_IN else train_pictures.cards(data),
            "layers": train_pictures.layers(model),
            "parameters": train_pictures.parameter_count(model),
            "batch": [state.plan().batch, state.plan().points],
        }

    def open_file(self, state: TrainSettings, **choices: Any) -> dict[str, Any]:
        """A ZIP archive or a long table; for a flow, a table of snapshots."""
        flags = _flags(choices)
        warnings: list[str] = []
        content, name, time = self.upload.content(), self.upload.name, choices.pop("time", None)
        labelling = Labelling(*(choices.pop(role, None) for role in ("label", "sample", "group")))
        reader = Reader(Options(**choices), LIMITS, warnings.append)
        data: Data
        with READERS:
            if state.task == "flow":
                data = open_snapshots(content, name=name, time=time, **vars(reader))
                dimension, classes = data.clouds[0].dimension, 0
            else:
                data = [_labelled(content, name, labelling, reader)]
                dimension, classes = data[0].train.dimension, len(data[0].classes)
        if dimension > _MOST_COLUMNS or classes > _MOST_CLASSES:
            raise InputError(
                f"the lab takes up to {_MOST_COLUMNS} columns and {_MOST_CLASSES} classes; "
                "choose fewer with the columns option, or use sdnlab train"
            )
        self._file = data, ["--data", name, *flags]
        columns = (data if isinstance(data, Snapshots) else data[0]).columns
        more = [f"and {len(warnings) - _WARNINGS:,} more"] * (len(warnings) > _WARNINGS)
        large = not isinstance(data, Snapshots) and np.median(data[0].train.sizes) > 512
        return {
            "summary": _summary(data) + (f"; columns {listing(columns)}" if columns else ""),
            "warnings": [shorten(text, 300) for text in warnings[:_WARNINGS]] + more,
            "columns": [],
            "available": [],
            "suggested": {"points": 1024, "batch": 16} if large else {},
            "grouped": not isinstance(data, Snapshots),
        }

    def adopt(self, state: TrainSettings) -> dict[str, str]:
        """Keep the uploaded checkpoint, to try it or to train it further."""
        model = shelf.dropped(self.upload.content(), self.upload.name)
        task = next(name for name, kind in MODELS.items() if isinstance(model, kind))
        return {"trained": shelf.put(shelf.Shelved(model)), "task": task}

    def start(self, state: TrainSettings, paused: bool = False) -> str:
        """A new job's key. With `paused`, it stops after one step."""
        data = self._data(state)
        start = self._start(state, data)
        words = self._file[1] if state.data == "file" and self._file else _data_flags(state.data)
        if start is not None:
            words = [*words, "--start", _shipped(state, data) or "model.safetensors"]

        if self._job:
            self._job.end("stopped")
        self._job = jobs.Job(state.plan(), data, start, state.data, words)
        if paused:
            self._job.until = 1
        jobs.submit(self._job)
        return self._job.key

    def watch(
        self, state: TrainSettings, key: str, order: str = "", rows: int = 0
    ) -> dict[str, Any] | None:
        """Carry out an order, and tell what is new since the page's `rows`. None if it is gone."""
        if (job := jobs.find(key)) is None:
            return None
        job.rate = state.rate
        if order == "pause":
            jobs.pause(job)
        elif order == "resume":
            jobs.proceed(job)
        elif order == "step":
            jobs.proceed(job, job.step + 1)
        elif order == "stop":
            job.end("stopped")
        phase, known = job.phase, job.rows  # in this order: an ended job has all its rows
        return {
            "phase": phase,
            "note": job.note,
            "ahead": jobs.ahead_of(job),
            "task": job.plan.task,
            "data": job.source,
            "step": job.step,
            "steps": job.plan.steps,
            "batch": job.plan.batch,
            "pace": job.pace,
            "device": job.device.type,
            "rows": known[rows:],
            "picture": job.picture if len(known) > rows else None,
            "command": job.command,
        }

    def attempt(self, state: TrainSettings, key: str) -> dict[str, Any] | None:
        """The model's answer to the drawing on the pad."""
        model, drawn = self._latest(state, key).model, strokes.decode(state.drawing)
        if not (isinstance(model, Encoder) and drawn):
            return None
        if model.dimension != 2:
            return {"problem": f"It reads {model.dimension}-D clouds: try a file"}
        brush = manifold.MNIST_BRUSH if state.data == "mnist-sample" else BRUSH
        return _answer(model, gallery.from_canvas(ink(drawn, brush), model.scaling))

    def keep_file(self, state: TrainSettings, key: str) -> None:
        """Read the uploaded cloud, to try the model on it as it trains."""
        names = getattr(self._latest(state, key).model, "columns", ())
        cloud = self.upload.read_for(names).surface(SURFACE_POINTS)
        self._tried = subsample(cloud, _MOST_TRIED, np.random.default_rng(0))

    def attempt_file(self, state: TrainSettings, key: str) -> dict[str, Any] | None:
        model = self._latest(state, key).model
        if not (isinstance(model, Encoder) and self._tried):
            return None
        if model.dimension != self._tried.dimension:
            return {
                "problem": f"It reads {model.dimension}-D clouds, not {self._tried.dimension}-D"
            }
        return _answer(model, self._tried)

    def shelve(self, state: TrainSettings, key: str) -> dict[str, str]:
        """The link to the lab that shows the model as it is now."""
        return shelf.link_to(self._latest(state, key))

    def checkpoint(self, state: TrainSettings, key: str) -> str:
        return base64.b64encode(to_bytes(self._latest(state, key).model)).decode()

    def drawings(self, state: TrainSettings) -> str:
        return drawings_csv(state.examples).decode()

    def _latest(self, state: TrainSettings, key: str) -> shelf.Shelved:
        if (job := jobs.find(key)) and job.latest:
            return job.latest
        if state.trained:
            return shelf.get(state.trained)
        raise InputError("There is no model yet: press Start.")

    def _data(self, state: TrainSettings) -> Data:
        if state.data not in DATA[state.task]:
            raise InputError("This task does not train on that data.")
        if state.data == "file":
            if self._file is None or isinstance(self._file[0], Snapshots) != (state.task == "flow"):
                wanted = (
                    "a ZIP with a folder for each class, or a table with sample and label columns"
                )
                wanted = "a table with a time column" if state.task == "flow" else wanted
                raise InputError(f"Open or drop {wanted}.")
            return self._file[0]
        if state.data == "drawn":
            return _drawn(state.examples)
        if state.data == "snapshots":
            return simulated()
        return None if state.task == "flock" else [BUILT_IN[state.data]()]

    def _start(self, state: TrainSettings, data: Data) -> Model | None:
        if state.start == "own":
            return shelf.get(state.trained, MODELS[state.task]).model
        return gallery.model(name) if (name := _shipped(state, data)) else None


def _labelled(content: bytes, name: str, labelling: Labelling, reader: Reader) -> Dataset:
    try:
        return dataset_in(content, name, labelling, reader)
    except InputError as error:
        hint = ". For snapshots, choose the task Learnt flow first" * ("no sample" in str(error))
        raise InputError(f"{error}{hint}") from None


def _answer(model: Any, cloud: Measure) -> dict[str, Any]:
    if isinstance(model, Classifier):
        return {**gallery.confidences(model, model.predict(cloud)), "unsure": False}
    return {"rebuilt": pack(manifold.decoded(model, model.encode(cloud), 300))}


def _shipped(state: TrainSettings, data: Data) -> str | None:
    if state.start != "shipped":
        return None
    solid = isinstance(data, list) and data[0].train.dimension == 3
    return ("shapes" if solid else "digits") if state.task == "classifier" else state.task


def _data_flags(data: str) -> list[str]:
    return [] if data == "flocks" else ["--data", "drawings.csv" if data == "drawn" else data]


def _flags(choices: dict[str, Any]) -> list[str]:
    """The reader's options as the command takes them."""
    return [
        f"--{'' if value else 'no-'}{name}" if isinstance(value, bool) else f"--{name}={value}"
        for name, value in choices.items()
    ]


@lru_cache(maxsize=16)
def _drawn(examples: str) -> Data:
    return [dataset_in(drawings_csv(examples), "drawings.csv", Labelling(), Reader())]


@lru_cache
def _cards(name: str) -> list[dict[str, str]]:
    return train_pictures.cards([BUILT_IN[name]()])


def _summary(data: Data) -> str:
    if data is None:
        return "simulated flocks, each with the place where it ends"
    return (data if isinstance(data, Snapshots) else data[0]).summary()
