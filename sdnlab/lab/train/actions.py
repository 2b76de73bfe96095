"""What the Train lab does when its parameters change, and with what a visitor gives it."""

from collections.abc import Mapping
from typing import Any

from sdnlab.data.tracks import Tracks
from sdnlab.devices import CPU
from sdnlab.errors import InputError
from sdnlab.lab.common import models, strokes
from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.common.state import NO_FILE
from sdnlab.lab.common.upload import Opened, Upload
from sdnlab.lab.parts.background import explained, in_thread, spawn
from sdnlab.lab.parts.gestures import Drag
from sdnlab.lab.train import data, jobs, setup
from sdnlab.lab.train.classes import DrawnClasses
from sdnlab.lab.train.inside import inside
from sdnlab.lab.train.offers import OFFERS
from sdnlab.lab.train.run import Run
from sdnlab.lab.train.state import TrainState, blocks_for, drawn_classes
from sdnlab.models import Model
from sdnlab.training.tasks import TASKS

_OUTLINED = (
    "task",
    "data",
    "file",
    "examples",
    "start",
    "trained",
    "network",
    "block",
    "depth",
    "width",
    "batch",
    "points",
    "walls",
)
_LOST = (
    "The server no longer has your last run or its model: it restarted, or half an hour passed. "
    "Press Start to train again."
)


class TrainActions(Dashboard, TrainState):
    _undoable = ("examples", "drawing", "file", "tried")

    @property
    def result(self) -> Model | None:
        """The latest model."""
        return latest.model if (latest := self._run.latest) else None

    def train(self, *, paused: bool = False) -> None:
        """As pressing Start does. It trains in the background."""
        spawn(self._start(paused), shown=self._shown)

    @property
    def _is_on_gpu(self) -> bool:
        return self._run.job is not None and self._run.job.device != CPU

    def _prepare(self) -> None:
        self._run = Run(self._update_soon, lambda: self._browser.on_page)
        self._classes = DrawnClasses(self, self._ui, self._notices)
        self._before, self._starting = "", False
        self._adopt()
        if self.data == "file" and not self.file:
            self._notices.say(NO_FILE, NO_FILE)
        self._outline = self._compute(setup.outline, _OUTLINED)
        on: tuple[str, ...] = ("drawing", "tried", "data")
        self._attempt = self._compute(
            setup.attempt, on, more=lambda: (self._run.latest,), quick=True
        )
        on = ("task", "data", "file", "sample", "across", "up")
        self._inside = self._compute(inside, on, more=lambda: (self._run.latest,))
        self.param.watch(self._given, ["trained", "network"], precedence=1)
        self.param.watch(self._rate_changed, "rate")

    def _rate_changed(self, event: Any) -> None:
        if self._run.job:
            self._run.job.rate = event.new

    def _suiting(self, task: str) -> dict[str, Any]:
        """A task comes with settings that suit it."""
        usual = self.defaults("data", "block", "batch", "points", "steps", "width", "rate")
        return {**usual, **self.bundles[task], "task": task}

    def _implied(self, changed: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        if "task" in changed:
            return self._suiting(values["task"]) | (
                {"start": "fresh"} if self.start == "own" else {}
            )
        return {"tried": None} if "drawing" in changed else {}

    def _mended(self, changed: Any) -> dict[str, Any]:
        more = super()._mended(changed)
        trained = more.get("trained", self.trained)
        own = models.get(trained).model if trained and "trained" in changed else more.get("network")
        if own is not None and "start" not in changed:
            task = next(name for name, kind in TASKS.items() if isinstance(own, kind.model))
            more |= {**({} if task == self.task else self._suiting(task)), "start": "own"}
        if more.get("data", self.data) not in (offered := OFFERS[more.get("task", self.task)].data):
            more["data"] = offered[0]
        if "file" in changed and not self.file and self.data == "file":  # by Undo
            more["data"] = offered[0]
        if self.start == "own" and not trained and self.network is None:
            more["start"] = "fresh"
        task, own_data = more.get("task", self.task), more.get("data", self.data) == "file"
        if more.get("start", self.start) == "shipped" and not OFFERS[task].shipped:
            more["start"] = "fresh"
        if more.get("block", self.block) not in blocks_for(task, own_data):
            more["block"] = "all-pairs"
        return more

    def _given(self, *_: object) -> None:
        self._adopt()
        self._update()

    def _adopt(self) -> None:
        if self.trained:
            self._run.adopt(models.get(self.trained))
        elif self.network is not None:
            self._run.adopt(models.Kept(self.network))

    def _show_model(self, model: Model) -> None:
        self.trained = models.put(models.Kept(model))
        loaded = (
            "Your model is loaded. Try it, open it in its lab, or press Start to train it further."
        )
        self._notices.say("start", loaded)

    def _remembered(self) -> Any:
        return {"run": self._run.remembered(), "examples": self.examples}

    def _ready(self, remembered: str | None) -> None:
        if job := self._run.job:  # it was started from Python, before there was a page
            self._run.follow(job)
        super()._ready(None if job or not self._browser.served else remembered)

    def _recall(self, remembered: Any) -> None:
        if not self._run.recall(**remembered["run"]):
            self._notices.say("start", _LOST)
        if (job := self._run.job) and not job.ended:
            self.rate = job.rate
        if self.examples == self.param.examples.default:
            self.examples = remembered["examples"]
        elif remembered["examples"] not in (self.examples, self.param.examples.default):
            drawn_classes(remembered["examples"])  # or it raises
            self._past.append(self.values(self._undoable) | {"examples": remembered["examples"]})
            self._notices.say("examples", "These are the link’s examples. Undo brings back yours.")

    def _copies(self) -> dict[str, str]:
        return super()._copies() | ({"command": self._run.job.command} if self._run.job else {})

    # Files

    def _slot(self, purpose: str) -> str:
        return "tried" if purpose == "try" else "file"

    def _read(self, state: Any, upload: Upload, slot: str, options: dict[str, Any]) -> Opened:
        if slot == "tried":
            return setup.read_tried(upload, self.result, options)
        return data.read(upload, state.task, options)

    def _accept(self, slot: str, file: Opened) -> None:
        if slot == "tried":
            return self.edit(tried=file, drawing="")
        task = self._suiting("classifier") if self.task == "flock" else {}
        if isinstance(file.value, Tracks) and self.task != "motion":
            task = self._suiting("motion") | {"start": "fresh"}
        settings = (
            task
            if self.data == "file"
            else task | data.suggested(file.value, task.get("task", self.task))
        )
        self._remember()
        return self._assign(**settings | {"file": file, "data": "file"})

    def _files_in_use(self) -> dict[str, Opened]:
        used = super()._files_in_use()
        return {slot: file for slot, file in used.items() if slot != "file" or self.data == "file"}

    # The run

    async def _start(self, paused: bool) -> None:
        self._starting = True
        self._update()
        try:
            self._run.begin(await in_thread(setup.new_job, self._frozen()), paused=paused)
            self._notices.settle("start")
        except Exception as error:
            self._notices.say("start", explained(error))
        self._starting = False
        self._update()

    def _order(self, order: str) -> None:
        run, job = self._run, self._run.job
        if not (job and run.is_open):
            waits = order == "stop" or self._starting or self._files.busy
            return None if waits else self.train(paused=order == "step")
        if order == "stop":
            job.end("stopped")
        elif order == "step":
            jobs.proceed(job, job.step + 1)
        else:
            (jobs.pause if run.is_live else jobs.proceed)(job)
        run.follow(job)
        return self._update()

    def _choose_model(self, key: str) -> None:
        """A run's, or with no key the one that was given."""
        if key:
            self._run.go_back(key)
        else:
            self._adopt()
        if (job := self._run.job) and not job.ended:
            jobs.pause(job)
            self.rate = job.rate
        self._update()

    def _latest(self) -> models.Kept:
        if latest := self._run.latest:
            return latest
        raise InputError("There is no model yet: press Start.")

    def _open_in_its_lab(self) -> None:
        try:
            self._go_to_its_lab(self._latest())
        except InputError as error:
            self._notices.say("model", str(error))

    def _draw(self, drag: Drag) -> None:
        if drag.began:
            self._remember()
            self._before = self.drawing
        self._assign(drawing=strokes.with_stroke(self._before, drag.path), tried=None)
