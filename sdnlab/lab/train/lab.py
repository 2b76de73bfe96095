"""The Train lab: data and a network are chosen, and a job trains it while the page looks on."""

import secrets
from collections.abc import Callable, Mapping, Set
from functools import partial
from math import nan
from typing import Any, ClassVar

import panel as pn
import param
from markupsafe import Markup
from panel.viewable import Viewable
from tornado.process import task_id

from sdnlab.data.tracks import Tracks
from sdnlab.devices import CPU
from sdnlab.errors import InputError
from sdnlab.lab.base import Lab
from sdnlab.lab.components.figures import Line, LineChart
from sdnlab.lab.components.gestures import Drag
from sdnlab.lab.components.layers import Layer, Lines
from sdnlab.lab.components.readings import figure, sentence, table, warning_list
from sdnlab.lab.components.references import Reference, derived, linked, negated, two_way
from sdnlab.lab.components.widgets import (
    bench,
    button,
    card,
    column,
    header,
    heading,
    menu,
    pile,
    row,
    styled,
    text,
)
from sdnlab.lab.concurrency import exchange
from sdnlab.lab.concurrency.threads import in_thread, spawn
from sdnlab.lab.concurrency.throttle import Throttle
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.inputs.upload import DroppedFile, Upload
from sdnlab.lab.links import NO_FILE
from sdnlab.lab.settings import Encoded, File
from sdnlab.lab.train import data, jobs, setup, sweeps, trial
from sdnlab.lab.train.builder import Builder
from sdnlab.lab.train.classes import DrawnClasses
from sdnlab.lab.train.data import DATA_TITLES
from sdnlab.lab.train.inside import MODELS
from sdnlab.lab.train.inside_view import InsideView
from sdnlab.lab.train.listing import curve
from sdnlab.lab.train.run import Run
from sdnlab.lab.train.runs_view import RunsView
from sdnlab.lab.train.settings import (
    MOST_SAMPLES,
    TrainSettings,
    blocks_for,
    drawings_csv,
    drawn_classes,
)
from sdnlab.lab.train.setup import Outline
from sdnlab.lab.train.sweep_view import SWEEP_SETTINGS, SweepView
from sdnlab.models import Model
from sdnlab.models.checkpoint import from_bytes, to_bytes
from sdnlab.models.script import Scripted, as_script
from sdnlab.models.stack import StackError
from sdnlab.training.comparison import Summary
from sdnlab.training.settings import BLOCKS
from sdnlab.training.tasks import TASKS

_ABOUT = (
    "Pick a task and its data, shape the network, and press Start. You can try the model while it "
    "learns."
)
_SUFFIXES = (".zip", ".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".h5ad", ".gz")
_DATA = "task", "data", "file"
_OUTLINED = (*_DATA, "examples", "start", "trained", "network", "block", "depth", "width", "layers")
_PAD = "task", "data", "tried", "_samples.value"
_RESET_BY = {
    "tried": ["drawing"],
    "layers": ["block", "radius", "depth", "width"],
    "consent": ["file", "trained"],
    "vary_over": ["vary"],
    "versus_over": ["versus"],
}
"""Each of these parameters goes back to its default when one of those is edited."""


class TrainLab(Lab):
    """Its parameters have the names of its link.

    Args:
        network: any sdnlab model, to try or to train further.
    """

    title = "Train"
    summary = "Draw classes of your own, or bring your data, and watch a network learn them."
    settings_type, model_type = TrainSettings, Model
    bundled_by = "task"
    bundles: ClassVar = {task: spec.lab.settings for task, spec in TASKS.items()}
    unlinked = (*Lab.unlinked, "tried", "consent")
    view_only = (*Lab.view_only, "sample", "across", "up", "inside")

    task: param.Selector[str] = param.Selector(objects=list(TASKS), label="Task")
    data: param.Selector[str] = param.Selector(objects=list(DATA_TITLES), label="Data")
    examples = Encoded('[["A",[]],["B",[]]]', drawn_classes)
    drawing = strokes.Strokes("", doc="On the pad")
    tried = File(doc="Clouds to try the model on, in place of the drawing")
    scaling: param.Selector[str] = param.Selector(objects=["fixed", "cloud"], label="Scale by")
    arcsinh = param.Number(
        0,
        bounds=(0, 1_000_000),
        label="Arcsinh",
        doc="Cofactor: 5 for CyTOF, 150 for flow, 0 for none",
    )
    start: param.Selector[str] = param.Selector(
        objects=["fresh", "shipped", "own"], label="Weights"
    )
    block: param.Selector[str] = param.Selector(objects=[*BLOCKS, "committee"], label="Blocks")
    radius = param.Number(0.5, bounds=(0.1, 1.5), step=0.05, label="Radius")
    depth = param.Integer(2, bounds=(1, 5), step=1, label="Depth")
    width = param.Integer(32, bounds=(8, 128), step=8, label="Width")
    layers = param.String("", regex=r"^.{0,400}\Z", doc="A stack, in place of those four")
    rate = param.Number(4e-3, bounds=(1e-4, 1), label="Learning rate", doc="It acts mid-run too")
    batch = param.Integer(32, bounds=(1, 64), step=1, label="Batch", doc="Clouds in each step")
    points = param.Integer(64, bounds=(16, 1024), step=16, label="Points", doc="Of each cloud")
    steps = param.Integer(600, bounds=(50, 5000), step=50, label="Steps")
    horizon = param.Integer(8, bounds=(1, 24), step=1, label="Horizon", doc="Frames to look ahead")
    walls = param.Boolean(False, label="Walls", doc="They stand as far out as anyone was seen")
    counts = param.Boolean(False, label="Counts", doc="The numbers of rows are the population’s")
    consent = param.Boolean(
        False,
        label="Keep its models on the server",
        doc="Write what is learnt from your upload to the server’s disk, with its samples’ names",
    )

    vary: param.Selector[str] = param.Selector(objects=[*sweeps.TITLES], label="Vary")
    versus: param.Selector[str] = param.Selector(objects=["none", *sweeps.TITLES], label="Against")
    vary_over, versus_over = (param.String("", regex=r"^.{0,200}\Z") for _ in range(2))
    seeds = param.Integer(3, bounds=(1, 10), step=1, label="Seeds", doc="Runs of each setting")

    sample = param.Integer(0, bounds=(0, MOST_SAMPLES - 1), label="Sample", doc="The one on show")
    across = param.String("", label="Across", doc="A column, or else a principal component")
    up = param.String("", label="Up")
    inside: param.Selector[str] = param.Selector(
        objects=["closed", *MODELS], doc="The model that the view inside shows"
    )

    _progress = param.Integer(
        0, doc="Rises when the run has changed; as it trains, at a throttled rate"
    )

    @property
    def result(self) -> Model | None:
        """The latest model."""
        return latest.model if (latest := self._run.latest) else None

    def train(self, *, paused: bool = False) -> None:
        """Train in the background, as pressing Start does."""
        spawn(self._start(paused), shown=self.page.is_shown)

    @property
    def _is_on_gpu(self) -> bool:
        return self._run.job is not None and self._run.job.device != CPU

    def setup(self) -> None:
        self._run = Run(Throttle(self._tick), lambda: self.page.browser.on_page)
        self._classes, self._runs = DrawnClasses(self), RunsView(self)
        self._sweep = SweepView(self)
        self._starting, self._page_key = False, secrets.token_hex()
        self._start_model_key: str | None = None
        """The tab's run began from this model, so restoring the history must not show it."""
        self._show_given()
        if self.data == "file" and not self.file:
            self.notices.say(NO_FILE, NO_FILE)
        latest = self.depends(lambda: (self._run.latest,), "_progress")
        self._outline = self.compute(setup.outline, (*_OUTLINED, "batch", "points", "walls"))
        self._given = self.compute(setup.given_picture, ("trained", "network"))
        self._drawn = self.compute(trial.of_drawing, ("drawing", "data"), more=latest, quick=True)
        on = (*_DATA, "tried", "sample", "across", "up")
        self._samples = self.compute(trial.of_samples, on, more=latest)
        self._builder, self._inside = Builder(self), InsideView(self, latest)
        self.param.watch(self._set_rate, ["rate", "task"])

    def _tick(self) -> None:
        with pn.io.hold():
            self._progress += 1
            self.page.browser.update()

    def _set_rate(self, *events: param.parameterized.Event) -> None:
        """Pass the rate on to the run, unless it came with a task or is another task's."""
        job = self._run.job
        if job and job.plan.task == self.task and all(event.name == "rate" for event in events):
            job.rate = self.rate

    def _suiting(self, task: str) -> dict[str, Any]:
        """Return the task, with the settings that suit it."""
        usual = self.defaults("data", "block", "batch", "points", "steps", "width", "rate")
        return {**usual, **TASKS[task].lab.settings, "task": task}

    def _implied(self, values: Mapping[str, Any]) -> dict[str, Any]:
        implied = {
            name: self.param[name].default
            for name, causes in _RESET_BY.items()
            if not values.keys().isdisjoint(causes)
        }
        if "task" in values:
            fresh = {"start": "fresh"} if self.start == "own" else {}
            return implied | self._suiting(values["task"]) | fresh
        return implied

    def _constrain(self, changed: Set[str]) -> dict[str, Any]:
        now = self.values(("task", "data", "start", "block"))
        own = models.get(self.trained).model if self.trained else self.network
        if own is not None and changed & {"trained", "network"} and "start" not in changed:
            task = next(name for name, kind in TASKS.items() if isinstance(own, kind.model))
            now |= {**({} if task == self.task else self._suiting(task)), "start": "own"}
        options = TASKS[now["task"]].lab
        if now["data"] not in options.data:
            now["data"] = options.data[0]
        if {"own": own is None, "shipped": not options.shipped}.get(now["start"]):
            now["start"] = "fresh"
        if now["block"] not in blocks_for(now["task"], now["data"] == "file"):
            now["block"] = "all-pairs"
        return now

    @param.depends("trained", "network", watch=True)
    def _show_given(self) -> None:
        if (given := models.own(self.settings)) and self.trained != self._start_model_key:
            self._run.adopt(given)
        self._tick()

    def _show_model(self, model: Model, key: str = "") -> None:
        self.edit(trained=models.put(models.StoredModel(model), key))
        loaded = (
            "Your model is loaded. Try it, open it in its lab, or press Start to train it further."
        )
        self.notices.say("start", loaded)

    def _remembered(self) -> Any:
        runs = {"run": self._run.remembered(), "table": self._runs.remembered()}
        return {**runs, "examples": self.examples, "trained": self.trained, "page": self._page_key}

    def _leave_page(self) -> None:
        """Leave a model that the disk does not have for whichever process the tab reaches next."""
        if task_id() is None:
            return
        latest, record = self._run.latest, self._run.job and self._run.job.record
        is_on_disk = record and record.is_whole
        if latest and (latest.is_private if self._run.adopted else not is_on_disk):
            exchange.try_write_expiring(
                "unkept models", self._page_key, to_bytes(latest.model), is_private=True
            )

    def _recall(self, remembered: Any) -> None:
        if job := self._run.job:  # it was started from Python, before there was a page
            self._run.follow(job)
        if job or not remembered:
            return
        # A tab that "Open in its lab" opened inherits the memory of the one that trains.
        is_another = self.trained not in ("", remembered.get("trained", self.trained))
        run = remembered["run"]
        adopted = is_another or run["adopted"]
        is_found = self._run.recall(run["job"], run.get("runs", ()), adopted=adopted)
        is_lacking = not (is_another or (is_found and self._run.latest))
        if is_lacking and (file := exchange.read("unkept models", str(remembered.get("page")))):
            self._run.adopt(models.StoredModel(from_bytes(file, "the model"), is_private=True))
            adopted = True
        if not run["adopted"] or (self._run.latest and self._run.latest.is_private):
            self._start_model_key = remembered.get("trained") or None
        self._runs.recall(remembered.get("table", {}), is_lost=not is_found, adopted=adopted)
        # The home page's plain link returns to one's own examples. Any other shows what it says.
        if self.to_link(self.values()).keys() <= {"theme"}:
            self.amend(examples=remembered["examples"])
        elif remembered["examples"] not in (self.examples, self.param.examples.default):
            self.notices.say("examples", "Undo brings back the examples that you drew.")
        self.show_run()

    async def _restored(self, resumed: bool) -> None:
        self._start_model_key = None
        if not self._run.latest:
            self._show_given()

    def _copies(self) -> dict[str, str]:
        return {"command": self._run.job.command} if self._run.job else {}

    # Files

    def _uses(self, slot: str) -> bool:
        return slot != "file" or self.data == "file"

    def _slot(self, purpose: str) -> str:
        return "tried" if purpose == "try" else "file"

    def _read(
        self, settings: TrainSettings, upload: Upload, slot: str, options: dict[str, Any]
    ) -> DroppedFile:
        if slot == "tried":
            own = self._run.latest or models.own(settings)
            return trial.read(upload, own.model if own else None, options)
        return data.read(upload, settings.task, options)

    def _accept(self, slot: str, file: DroppedFile) -> None:
        if slot == "tried":
            self.edit(tried=file, drawing="", sample=0)
            return
        more = self._suiting("classifier") if self.task == "flock" else {}
        if isinstance(file.value, Tracks) and self.task != "motion":
            more = self._suiting("motion") | {"start": "fresh"}
        if self.data != "file":
            more |= data.suggested(file.value, more.get("task", self.task))
        if self.settings.has_stack:  # the visitor's network stays, with points that it can take
            more = {name: more[name] for name in more.keys() - {"block", "width", "steps"}}
            try:
                self.settings.replace(**more).plan()
            except StackError:
                more |= self.values(("points", "batch"))
        self.edit(**more | {"file": file, "data": "file", "layers": self.layers})

    # The run

    @classmethod
    def run_settings(cls) -> list[str]:
        """Return the parameters that decide a run, and that a kept run brings back."""
        others = {*Lab.fields(), *cls.unlinked, *cls.view_only, *SWEEP_SETTINGS, "drawing"}
        return [*(name for name in cls.fields() if name not in others), "seed"]

    @classmethod
    def link_of_run(cls, values: Mapping[str, Any]) -> dict[str, str]:
        names = [n for n in cls.run_settings() if n != "examples" or values["data"] == "drawn"]
        return cls.to_link({name: values[name] for name in names})

    @classmethod
    def values_of_run(cls, link: Mapping[str, str]) -> dict[str, Any]:
        """Return a kept run's settings. Drawn examples are among them only if it learnt those."""
        names = [name for name in cls.run_settings() if name != "examples"]
        return cls.defaults(*names) | cls.from_link(link)[0]

    def show_run(self) -> None:
        """Show another run than before. The slider takes the rate of one that can go on."""
        if (job := self._run.job) and not job.ended and job.plan.task == self.task:
            self.amend(rate=job.rate)
        self._tick()

    @param.depends("consent", watch=True)
    def _keep_models(self) -> None:
        """Write the models that were learnt from this file before the visitor agreed."""
        for job in self._run.jobs:
            if job.record and job.upload and self.file and job.upload[0] == self.file.key:
                model = job.latest and job.latest.model
                self._runs.attempt("runs", in_thread(job.record.agree, self.consent, model))

    async def _start(self, paused: bool) -> None:
        self._starting = True
        self._tick()
        with self.notices.reporting("start"):
            link = self.link_of_run(self.values())
            job = await in_thread(setup.new_job, self.settings, self._runs.store, link)
            self._runs.compare_with(job)
            self._run.begin(job, paused=paused)
        self._starting = False
        self._tick()

    def _order(self, order: str) -> None:
        run, job = self._run, self._run.job
        if not (job and run.is_open):
            waits = order == "stop" or self._starting or self.files.busy
            return None if waits else self.train(paused=order == "step")
        if order == "stop":
            job.end("stopped")
        elif order == "step":
            jobs.proceed(job, job.step + 1)
        else:
            (jobs.pause if run.is_live else jobs.proceed)(job)
        run.follow(job)
        return self._tick()

    def _go_on_from_model(self) -> None:
        """Make the model on show the one that the next run starts from."""
        latest, job = self._latest(), self._run.job
        is_kept = bool(job and job.record and job.record.is_whole)
        self.edit(trained=models.put(latest), consent=is_kept)
        self.notices.say("start", "Start now trains this model further.")

    def _latest(self) -> models.StoredModel:
        if latest := self._run.latest:
            return latest
        raise InputError("There is no model yet: press Start.")

    def _open_in_its_lab(self) -> None:
        with self.notices.reporting("model"):
            self.page.open_in_its_lab(self._latest())

    def _draw(self, drag: Drag) -> None:
        if self.tried or not self._samples.value:
            self.draw(drag)

    # The page

    @property
    def _run_task(self) -> str:
        return self._run.job.plan.task if self._run.job else self.task

    def _of_run(self, function: Callable[[], object], *names: str) -> Reference:
        """Return a reference that follows the run, or the task until there is one."""
        return self.depends(function, "_progress", "task", *names)

    def _has_pad(self) -> bool:
        if self.task == "gan":
            return self.data == "drawn" or bool(self._samples.value)
        return self.settings.encodes or self.task == "predictor"

    def _can_clear(self) -> bool:
        """Return whether the pad holds the visitor's own drawing or file."""
        return bool(self.tried) or not self._samples.value

    def light_layout(self) -> list[Viewable]:
        def readings() -> str:
            return " · ".join(" ".join(both) for both in (self._loss(), self._score()) if both[1])

        key_holder = linked(column("", self._runs.table), visible=False)  # so that runs are kept
        run = self._run_row(), text(self._of_run(readings), "muted")
        has_picture = self._of_run(lambda: self._run_task != "classifier")
        picture = self.ui.when(has_picture, row("stages", self._result_stage()))
        return [self._trial_card(), self._data_strip(), *run, picture, key_holder]

    def light_controls(self) -> list[Viewable]:
        return [self._setup_card(), self._builder_control(), self._inside_control()]

    def layout(self) -> list[Viewable]:
        cards = self._setup_card(), self._run_card(), pile(self._result_card(), self._trial_card())
        classes = pn.bind(
            lambda data: ["bench", "train", "drawing" if data == "drawn" else "given"],
            self.param.data,
        )
        runs = self.ui.control("runs", "Your runs", self._runs.view())
        sweep = self.ui.control("sweep", "Sweep", self._sweep.view())
        studio = self.ui.section(bench("studio", self._inside_control(), runs, sweep))
        return [self.page.lede(_ABOUT), linked(bench("", *cards), css_classes=classes), studio]

    def _inside_control(self) -> Viewable:
        return self.ui.control("inside", "Inside the network", self._inside.view)

    def _builder_control(self) -> Viewable:
        builder = self._builder
        return self.ui.control("layers", "Building the network", builder.view, builder.is_offered)

    def _setup_card(self) -> Viewable:
        def if_fresh(condition: Callable[[], bool]) -> Reference:
            def is_shown() -> bool:
                return self.start == "fresh" and not self.settings.has_stack and condition()

            return self.depends(is_shown, "start", "task", "block", "layers")

        def starts() -> list[str]:
            has = {
                "fresh": True,
                "shipped": TASKS[self.task].lab.shipped,
                "own": self._has_own_model(),
            }
            return [start for start, is_there in has.items() if is_there]

        ui, moves = self.ui, self.equals("task", "motion")
        problem = column(
            "fields problem",
            header("Problem", self.files.button(suffixes=_SUFFIXES)),
            ui.menu("task", {task: spec.lab.title for task, spec in TASKS.items()}),
            ui.menu(
                "data",
                DATA_TITLES,
                offered=pn.bind(lambda task: TASKS[task].lab.data, self.param.task),
            ),
            ui.menu(
                "scaling",
                {"fixed": "The whole data", "cloud": "Each cloud"},
                self.depends(lambda: self.settings.encodes and self.data == "file", *_DATA),
            ),
            self._arcsinh_field(),
            ui.switch("counts", self.depends(lambda: self.settings.takes_counts, "task", "start")),
            self.files.card,
            ui.switch("consent", self.depends(lambda: self.settings.is_uploaded, "data", "start")),
        )
        network = column(
            "fields ruled settings",
            ui.menu(
                "start",
                {"shipped": "The shipped model", "own": "My model"},
                offered=self.depends(starts, "task", "_has_own_model"),
            ),
            ui.menu(
                "block",
                {"all-pairs": "All pairs"},
                if_fresh(lambda: self.task not in ("flock", "motion")),
                self.depends(lambda: blocks_for(self.task, self.data == "file"), *_DATA),
            ),
            ui.slider(
                "radius", when=if_fresh(lambda: self.settings.encodes and self.block == "local")
            ),
            ui.slider("depth", when=if_fresh(lambda: self.block != "committee")),
            ui.slider("width", when=if_fresh(lambda: True)),
            ui.switch("walls", if_fresh(lambda: self.task == "motion")),
        )
        schedule = column(
            "fields ruled settings",
            ui.slider("rate"),
            *(ui.slider(name, when=negated(moves)) for name in ("batch", "points")),
            ui.slider("horizon", when=moves),
            ui.slider("steps"),
        )
        lacks_undo = self.depends(lambda: not (self._has_pad() and self._can_clear()), *_PAD)
        undo = ui.later(lacks_undo, row("row fill settings", *self.undo_buttons()))
        return card("loose", *map(ui.section, (problem, network, schedule)), undo)

    def _arcsinh_field(self) -> Viewable:
        about = self.param.arcsinh
        field = pn.widgets.FloatInput(label=about.label, start=0, end=1e6, **styled("", "input"))
        two_way(field, about, lambda typed: self.edit(arcsinh=typed or 0))
        when = self.depends(lambda: self.settings.takes_arcsinh, "task", "data", "start", "scaling")
        return self.ui.control("arcsinh", about.label, self.ui.hinted(field, about.doc), when)

    def _run_card(self) -> Viewable:
        def network(outline: Outline) -> Markup:
            return Markup(
                '<div class="line">{}<span class="muted"><span class="chip measure"></span>'
                'a measure <span class="chip vector"></span>a vector</span>'
                '<span class="muted right">{}</span></div>{}'
            ).format(heading("Network"), outline.size, outline.diagram)

        outline = pn.bind(lambda found: found or Outline(), self._outline.param.value)
        title = Markup('<div class="line">{}<span class="muted">{}</span></div>')
        data = derived(lambda outline: title.format(heading("Data"), outline.summary), outline)
        footnote = self._of_run(self._footnote, "_runs.chosen", "_runs.listed")
        return card(
            "centre training loose",
            text(data, "data"),
            self._data_strip(),
            self.ui.when(self._builder.is_hidden, text(derived(network, outline), "network")),
            self._builder_control(),
            self._run_row(),
            row("stages charts", *self._charts()),
            text(footnote, "muted note footnote"),
        )

    def _data_strip(self) -> Viewable:
        cards = pn.bind(lambda found: found.cards if found else (), self._outline.param.value)
        strip = self.ui.cards("Some of the data", cards, self._classes.remove_example, "strip")
        return linked(strip, disabled=negated(self.equals("data", "drawn")))

    def _run_row(self) -> Viewable:
        ui, run = self.ui, self._run
        blocked = self._of_run(lambda: self.files.busy and not run.is_open, "files.busy")
        go = button(
            self._of_run(lambda: "Pause" if run.is_live else "Resume" if run.is_open else "Start"),
            partial(self._order, "go"),
            "play pause",
            css_classes=self._of_run(
                lambda: ["primary", "icon-pause" if run.is_live else "icon-play"]
            ),
            disabled=blocked,
        )
        step = button("Step", partial(self._order, "step"), "forward", disabled=blocked)
        stop = button(
            "Stop",
            partial(self._order, "stop"),
            "stop",
            disabled=self._of_run(lambda: not run.is_open),
        )
        status = self._of_run(self._status, "data", "layers", "_outline.value")
        return row("row run", go, ui.hinted(step, "One step of training"), stop, text(status))

    def _status(self) -> Markup:
        job, other = self._run.job, ""
        if job and (job.plan.task, job.source) != (self.task, self.data):
            was = f"{job.plan.spec.lab.title}, {DATA_TITLES[job.source]}"
            other = f"This run is of another set-up: {was}."
        elif job and self.settings.takes_layers and bool(job.plan.layers) != bool(self.layers):
            other = f"This run is of another network: {job.plan.layers or 'the sliders’'}."
        is_faulty = self._outline.value and self._outline.value.is_faulty and not self._run.is_open
        return Markup(
            '<div class="warning">{}</div><div class="heading phase {}">{}</div>'
            '<progress aria-label="Progress" value="{:.3f}"></progress>'
        ).format(
            " ".join([other, *map(sentence, job.warnings if job else ())]).strip(),
            "warning" if job and job.phase == "failed" else "",
            "Mend the stack to start" if is_faulty else self._run.headline(),
            job.step / (job.plan.steps or 1) if job else 0,
        )

    def _last_row(self) -> dict[str, float]:
        """Return the newest value of each column, since a row may lack the scores."""
        return {name: value for row in self._run.rows for name, value in row.items()}

    def _others(self) -> list[Summary]:
        """Return the chosen runs that were scored on the same data as the one on show."""
        runs, shown = self._runs.chosen_runs(), self._runs.listed.runs.get(self._runs.current)
        return [run for run in runs if shown and run != shown and run.benchmark == shown.benchmark]

    def _charts(self) -> list[Viewable]:
        def chart(title: str, name: str, labels: tuple[str, str], *more: Line) -> LineChart:
            y = [0.0] if self._last_row() else [0.0, 1]
            if name == "validation_accuracy":
                y = [0.8 if self._last_row() else 0, 1]
            steps = (self._run.job and self._run.job.plan.steps) or self.steps
            others = [row for run in self._others() for row in [*run.log, {"step": nan, name: nan}]]
            earlier = Line(labels[0], *curve(others, name), "neutral")
            lines = [earlier, Line(labels[1], *curve(self._run.rows, name)), *more]
            return LineChart(title, lines, "step", x_span=(0, steps), y_span=y)

        def losses() -> LineChart:
            held = curve(self._run.rows, "validation_loss")
            line = Line(self._held_loss().capitalize(), *held, "warm", "dashed")
            return chart("Loss", "loss", ("Training loss of earlier runs", "Training loss"), line)

        def scores() -> LineChart:
            kind = TASKS[self._run_task].lab.score
            return chart(kind.label, kind.column, ("Earlier runs", "This run"))

        on = "steps", "_runs.chosen", "_runs.listed"
        return [
            self.page.chart(self._of_run(caption), self._of_run(lines, *on))
            for caption, lines in ((self._loss, losses), (self._score, scores))
        ]

    def _loss(self) -> tuple[str, str]:
        return "Training loss", figure(last["loss"]) if (last := self._last_row()) else ""

    def _score(self) -> tuple[str, str]:
        kind = TASKS[self._run_task].lab.score
        value = self._last_row().get(kind.column)
        return kind.label, "" if value is None else jobs.score_text(kind, value)

    def _held_loss(self) -> str:
        is_done = self._run.job and self._run.job.phase == "done"
        return "validation loss" + (", calibrated at the last step" if is_done else "")

    def _footnote(self) -> Markup:
        job, key = self._run.job, []
        if job and "validation_loss" in self._last_row():
            key.append(f"Dashed: {self._held_loss()}.")
        if job and job.phase == "done" and job.plan.task == "predictor":
            key.append("The last W₂ is the report’s, on more points.")
        if self._others():
            key.append("Grey: earlier runs, ticked below.")
        form = Markup('<p class="spread"><span>{}</span> <span>{}</span></p>')
        return form.format(self._run.pace(), " ".join(key))

    def _result_title(self) -> Reference:
        return self._of_run(lambda: TASKS[self._run_task].lab.picture)

    def _result_stage(self) -> Viewable:
        run = self._run
        picture = self._of_run(
            lambda: (run.latest and run.adopted and self._given.value) or run.picture,
            "_given.value",
        )
        stage = self.stage(
            "low",
            label=self._result_title(),
            layers=derived(lambda picture: list(picture.layers), picture),
            view=derived(lambda picture: picture.view, picture),
            caption=derived(lambda picture: picture.caption, picture),
        )
        return self.ui.when(self._of_run(lambda: not run.picture.table), stage)

    def _result_card(self) -> Viewable:
        ui, run, of_run = self.ui, self._run, self._of_run
        no_model = of_run(lambda: not run.latest)
        matrix = of_run(lambda: run.picture.table)
        scrolled = text(
            derived(Markup('<div class="scroll">{}</div>').format, matrix), "filling share"
        )
        opens = button("Open in its lab", self._open_in_its_lab, "", "compact", disabled=no_model)
        saves = self.page.download(
            "Model", "model.safetensors", lambda: partial(to_bytes, self._latest().model), "compact"
        )
        script = self.page.download(
            "Script", "network.py", lambda: partial(_script, self._latest().model), "compact"
        )
        script.disabled = of_run(
            lambda: not (run.latest and isinstance(run.latest.model, Scripted))
        )
        command = linked(
            self.page.copy_button("command", "Command", "compact"),
            disabled=of_run(lambda: not run.job),
        )
        exports = row(
            "row exports tight",
            ui.when(self.page.param.is_among_labs, opens),
            ui.hinted(linked(saves, disabled=no_model), name="Download the model"),
            ui.hinted(script, "The model as torch code, with its weights"),
            ui.hinted(
                command, of_run(lambda: run.job and run.job.command), name="Copy the command"
            ),
        )
        return card(
            "grow outcome",
            header(text(derived(heading, self._result_title())), self._model_button()),
            self._result_stage(),
            ui.when(matrix, scrolled),
            ui.control("export", "Opening and saving the model", exports),
        )

    def _model_button(self) -> Viewable:
        def is_of_a_run() -> bool:
            return bool(self._run.latest and not self._run.adopted and not self._run.is_open)

        further = button("Train further", self._go_on_from_model, "", "compact")
        return self.ui.control("further", "Train further", further, self._of_run(is_of_a_run))

    def _trial_card(self) -> Viewable:
        def of_trial(function: Callable[[trial.Trial], object]) -> Reference:
            return self.depends(
                lambda: function(self._samples.value or self._drawn.value or trial.Trial()),
                "_drawn.value",
                "_samples.value",
            )

        def layers(found: trial.Trial) -> list[Layer]:
            ink = [] if self._samples.value else [Lines(strokes.decode(self.drawing), width=5)]
            return [*found.layers, *ink]

        def verdict(found: trial.Trial) -> str:
            idle = "Draw to try it" if self._run.latest else "Train, then draw to try it"
            idle = "Draw, then add it to a class" if self.data == "drawn" else idle
            return found.verdict.markup("", found.words or idle, with_bars=False)

        def findings(found: trial.Trial) -> Markup:
            answers = table(*found.answers) if found.answers else ""
            return warning_list(found.warnings) + answers

        ui, is_drawn = self.ui, self.equals("data", "drawn")
        can_clear = self.depends(self._can_clear, *_PAD)
        pad = self.stage(
            "low",
            layers=of_trial(layers),
            view=(0, 0, 0.5, 0.5),
            caption=of_trial(lambda found: found.caption),
            pen=Lines([], width=5),
            on_drag=self._draw,
        )
        tries = linked(
            self.files.button("Try a file", "try"), off=self._of_run(lambda: not self._run.latest)
        )
        tries.css_classes = ["compact", "terse"]
        tools = column(
            "tight",
            text(of_trial(verdict), "live small grow"),
            ui.when(can_clear, row("fill tight", *self.undo_buttons("compact"))),
            ui.when(can_clear, button("Clear", lambda: self.edit(drawing=""), "clear", "terse")),
            ui.when(negated(is_drawn), tries),
        )
        save = self.page.download(
            "Drawings", "drawings.csv", lambda: partial(drawings_csv, self.examples), "compact"
        )
        classes = self._classes.views(ui.hinted(save, "As drawings.csv, which the command reads"))
        menus = [
            ui.when(of_trial(lambda found: found.samples), self._view_menu("sample")),
            *(
                ui.when(of_trial(lambda found: found.axes), self._view_menu(name))
                for name in ("across", "up")
            ),
        ]
        made = card(
            "grow trial",
            row("pad", pad, tools),
            ui.later(is_drawn, column("flat", *classes)),
            ui.later(
                of_trial(lambda found: found.samples or found.axes), row("fill tight", *menus)
            ),
            ui.note(of_trial(findings), "classes"),
        )
        return ui.later(self.depends(self._has_pad, *_PAD), made)

    def _view_menu(self, name: str) -> Viewable:
        """Return a menu of which cloud is shown, or by which axis."""

        def options() -> dict[str, Any]:
            found = self._samples.value
            if not (found and (found.samples if name == "sample" else found.axes)):
                return {"": getattr(self, name)}
            if name == "sample":
                return {title: k for k, title in enumerate(found.samples)}
            return {axis: "" if k == (name == "up") else axis for k, axis in enumerate(found.axes)}

        def value() -> Any:
            usual = self.param[name].default
            return now if (now := getattr(self, name)) in options().values() else usual

        label = str(self.param[name].label)
        offered, shown = (self.depends(each, "_samples.value", name) for each in (options, value))
        made = menu(label, offered, shown, lambda new: self.edit(**{name: new}), "unlabelled")
        return self.ui.hinted(made, label)


def _script(model: Model) -> bytes:
    return as_script(model).encode()
