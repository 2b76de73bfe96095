"""The Train lab: data and a network are chosen, and a job trains it while the page looks on.

A job is found by a key that only its visitor's tab holds, and that is never part of a link.
"""

import base64
from typing import Any

import numpy as np

from sdnlab.data.folders import SURFACE_POINTS
from sdnlab.errors import InputError
from sdnlab.ink import BRUSH, ink
from sdnlab.lab import gallery, jobs, manifold, shelf, strokes, train_pictures
from sdnlab.lab.base import Lab
from sdnlab.lab.channel import pack
from sdnlab.lab.charts import Series, chart
from sdnlab.lab.train_data import Chosen, built_in, summary
from sdnlab.lab.train_settings import (
    DATA,
    MAX_CLASSES,
    MAX_EXAMPLES,
    MAX_NAME,
    TrainSettings,
    drawings_csv,
)
from sdnlab.measure import Measure
from sdnlab.models import Classifier, Model
from sdnlab.models.checkpoint import to_bytes
from sdnlab.models.encoder import Encoder
from sdnlab.perturb import subsample
from sdnlab.training.plan import MODELS, Data

_MOST_TRIED = 4096  # points of a file that is tried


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
        self._chosen = Chosen()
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
            data = self._chosen.data(state)
            model = state.plan().blank(data, self._start(state, data))
        except InputError as error:
            layers = train_pictures.layers(state.plan().blank(built_in(DATA[state.task][0])))
            layers[0]["width"] = layers[-1]["width"] = None  # they follow the data
            return {"missing": str(error), "cards": [], "layers": layers}
        return {
            "summary": summary(data),
            "cards": train_pictures.cards(data),
            "layers": train_pictures.layers(model),
            "parameters": train_pictures.parameter_count(model),
            "batch": [state.plan().batch, state.plan().points],
        }

    def open_file(self, state: TrainSettings, **choices: Any) -> dict[str, Any]:
        """A ZIP archive or a long table; for a flow, a table of snapshots."""
        return self._chosen.open(self.upload, state.task, choices)

    def adopt(self, state: TrainSettings) -> dict[str, str]:
        """Keep the uploaded checkpoint, to try it or to train it further."""
        model = shelf.dropped(self.upload.content(), self.upload.name)
        task = next(name for name, kind in MODELS.items() if isinstance(model, kind))
        return {"trained": shelf.put(shelf.Shelved(model)), "task": task}

    def start(self, state: TrainSettings, paused: bool = False) -> str:
        """A new job's key. With `paused`, it stops after one step."""
        data = self._chosen.data(state)
        start = self._start(state, data)
        words = self._chosen.flags(state)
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

    def _start(self, state: TrainSettings, data: Data) -> Model | None:
        if state.start == "own":
            return shelf.get(state.trained, MODELS[state.task]).model
        return gallery.model(name) if (name := _shipped(state, data)) else None


def _answer(model: Any, cloud: Measure) -> dict[str, Any]:
    if isinstance(model, Classifier):
        return {**gallery.confidences(model, model.predict(cloud)), "unsure": False}
    return {"rebuilt": pack(manifold.decoded(model, model.encode(cloud), 300))}


def _shipped(state: TrainSettings, data: Data) -> str | None:
    if state.start != "shipped":
        return None
    solid = isinstance(data, list) and data[0].train.dimension == 3
    return ("shapes" if solid else "digits") if state.task == "classifier" else state.task
