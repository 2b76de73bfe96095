"""The Train lab: data and a network are chosen, and a job trains it while the page looks on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
from markupsafe import Markup

from sdnlab.lab.common import strokes
from sdnlab.lab.parts.charts import Series
from sdnlab.lab.parts.layers import Layer, Lines, Points
from sdnlab.lab.parts.readings import figure, sentence
from sdnlab.lab.parts.widgets import bench, button, card, column, header, heading, pile, row, styled
from sdnlab.lab.train.actions import TrainActions
from sdnlab.lab.train.offers import DATA_TITLES, OFFERS
from sdnlab.lab.train.setup import Attempt, Outline
from sdnlab.lab.train.state import blocks_for, drawings_csv
from sdnlab.models.checkpoint import to_bytes

_ABOUT = (
    "Pick a task and its data, shape the network, and press Start. You can try the model while it "
    "learns."
)
_SUFFIXES = (".zip", ".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".h5ad", ".gz")


class TrainLab(TrainActions):
    """Its parameters have the names of its link.

    Args:
        network: any sdnlab model, to try or to train further.
    """

    title = "Train"
    summary = "Draw classes of your own, or bring your data, and watch a network learn them."

    @property
    def _run_task(self) -> str:
        return self._run.job.plan.task if self._run.job else self.task

    def _layout(self) -> list[Any]:
        def has_pad() -> bool:
            if self.task == "gan":
                return self.data == "drawn"
            return self.encodes or self.task == "predictor"

        reads = self._ui.later(has_pad, self._trial_card())
        cards = self._setup_card(), self._run_card(), pile(self._result_card(), reads)
        whole = self._ui.follow(
            bench("", *cards),
            css_classes=lambda: ["bench", "train"] + ["drawing"] * (self.data == "drawn"),
        )
        return [self._lede(_ABOUT), whole]

    def _setup_card(self) -> Any:
        ui = self._ui

        def fresh() -> bool:
            return self.start == "fresh"

        def moves() -> bool:
            return self.task == "motion"

        def starts() -> list[str]:
            return ["fresh"] + ["shipped"] * OFFERS[self.task].shipped + ["own"] * self.is_own

        problem = column(
            "fields problem",
            header("Problem", self._file_button(suffixes=_SUFFIXES)),
            ui.menu("task", {task: offer.title for task, offer in OFFERS.items()}),
            ui.menu("data", DATA_TITLES, offered=lambda: OFFERS[self.task].data),
            ui.menu(
                "scaling",
                {"fixed": "The whole data", "cloud": "Each cloud"},
                lambda: self.encodes and self.data == "file",
            ),
            self._files.card,
        )
        network = column(
            "fields ruled settings",
            ui.menu("start", {"shipped": "The shipped model", "own": "My model"}, offered=starts),
            ui.menu(
                "block",
                {"all-pairs": "All pairs"},
                lambda: fresh() and self.task not in ("flock", "motion"),
                lambda: blocks_for(self.task, self.data == "file"),
            ),
            ui.slider("radius", when=lambda: fresh() and self.encodes and self.block == "local"),
            ui.slider("depth", when=lambda: fresh() and self.block != "committee"),
            ui.slider("width", when=fresh),
            ui.switch("walls", lambda: fresh() and moves()),
        )
        schedule = column(
            "fields ruled settings",
            ui.slider("rate"),
            *(ui.slider(name, when=lambda: not moves()) for name in ("batch", "points")),
            ui.slider("horizon", when=moves),
            ui.slider("steps"),
        )
        return card("loose", *map(ui.section, (problem, network, schedule)))

    def _run_card(self) -> Any:
        ui, run = self._ui, self._run

        def outline() -> Outline:
            return self._outline.value or Outline()

        def network() -> Markup:
            return Markup(
                '<div class="line">{}<span class="muted"><span class="chip measure"></span>'
                'a measure <span class="chip vector"></span>a vector</span>'
                '<span class="muted right">{}</span></div>{}'
            ).format(heading("Network"), outline().size, outline().diagram)

        def blocked() -> bool:
            return self._files.busy and not run.is_open

        title = Markup('<div class="line">{}<span class="muted">{}</span></div>')
        samples = ui.cards(
            "Some of the data", lambda: outline().cards, self._classes.remove_example, "strip"
        )
        go = button("Start", partial(self._order, "go"), "play pause", "primary")
        ui.follow(
            go,
            label=lambda: "Pause" if run.is_live else "Resume" if run.is_open else "Start",
            css_classes=lambda: ["primary", "icon-pause" if run.is_live else "icon-play"],
            disabled=blocked,
        )
        step = ui.hinted(
            button("Step", partial(self._order, "step"), "forward"), "One step of training"
        )
        stop = button("Stop", partial(self._order, "stop"), "stop")
        buttons = (
            go,
            ui.follow(step, disabled=blocked),
            ui.follow(stop, disabled=lambda: not run.is_open),
        )
        return card(
            "centre training loose",
            ui.text(lambda: title.format(heading("Data"), outline().summary), "data"),
            ui.follow(samples, disabled=lambda: self.data != "drawn"),
            ui.text(network, "network"),
            row("row run", *buttons, ui.text(self._progress)),
            row("stages charts", *self._charts()),
            ui.text(self._footnote, "muted note footnote"),
        )

    def _progress(self) -> Markup:
        job, other = self._run.job, ""
        if job and (job.plan.task, job.source) != (self.task, self.data):
            was = f"{OFFERS[job.plan.task].title}, {DATA_TITLES[job.source]}"
            other = f"This run is of another set-up: {was}."
        return Markup(
            '<div class="warning">{}</div><div class="heading phase {}">{}</div>'
            '<progress aria-label="Progress" value="{:.3f}"></progress>'
        ).format(
            " ".join([other, *map(sentence, job.doubts if job else ())]).strip(),
            "warning" * bool(job and job.phase == "failed"),
            self._run.headline(),
            job.step / (job.plan.steps or 1) if job else 0,
        )

    def _last_row(self) -> dict[str, float]:
        return self._run.job.rows[-1] if self._run.job and self._run.job.rows else {}

    def _charts(self) -> list[Any]:
        run = self._run

        def curves(column: Callable[[], str]) -> Callable[[], Any]:
            def now() -> Any:
                y = [0.0] if self._last_row() else [0.0, 1]
                if column() == "validation_accuracy":
                    y = [0.8 if self._last_row() else 0, 1]
                steps = (run.job and run.job.plan.steps) or self.steps
                return run.curves(self._run_task, column(), steps, y)

            return now

        def loss() -> tuple[str, str]:
            return "Training loss", figure(last["loss"]) if (last := self._last_row()) else ""

        def score() -> tuple[str, str]:
            (column, name, is_share), last = OFFERS[self._run_task].score, self._last_row()
            return name, "" if not last else f"{last[column]:.1%}" if is_share else figure(
                last[column]
            )

        both = Series("earlier", "neutral"), Series("now")
        return [
            self._chart(loss, curves(lambda: "loss"), *both, Series("held", "warm", "dashed")),
            self._chart(score, curves(lambda: OFFERS[self._run_task].score[0]), *both),
        ]

    def _footnote(self) -> Markup:
        job, held = self._run.job, "validation_loss" in self._last_row()
        key = [
            "Dashed: validation loss"
            + ", calibrated at the last step" * bool(job and job.phase == "done")
            + "."
            if held
            else "",
            "Grey: earlier runs." * bool(self._run.others(self._run_task)),
        ]
        return Markup('<p class="spread"><span>{}</span> <span>{}</span></p>').format(
            self._run.pace(), " ".join(key)
        )

    def _result_card(self) -> Any:
        ui, run = self._ui, self._run
        stage = self._stage(
            "low",
            label=lambda: OFFERS[self._run_task].picture,
            layers=lambda: list(run.picture.layers),
            view=lambda: run.picture.view,
            caption=lambda: run.picture.caption,
        )
        table = ui.text(
            lambda: Markup('<div class="scroll">{}</div>').format(run.picture.table),
            "filling share",
        )
        opens = button("Open in its lab", self._open_in_its_lab, classes="compact")
        saves = self._download(
            "Model", "model.safetensors", lambda: partial(to_bytes, self._latest().model), "compact"
        )
        command = self._copy_button("command", "Command", "compact")
        exports = row(
            "fill tight",
            ui.follow(
                ui.when(lambda: self._browser.whole_page and self._run_task != "gan", opens),
                disabled=lambda: not run.latest,
            ),
            ui.follow(ui.hinted(saves, name="Download the model"), disabled=lambda: not run.latest),
            ui.follow(
                ui.hinted(command, lambda: run.job and run.job.command, name="Copy the command"),
                disabled=lambda: not run.job,
            ),
        )
        return card(
            "grow outcome",
            header(ui.text(lambda: heading(OFFERS[self._run_task].picture)), self._model_menu()),
            ui.when(lambda: not run.picture.table, stage),
            ui.when(lambda: run.picture.table, table),
            ui.control("export", "Opening and saving the model", exports),
        )

    def _model_menu(self) -> Any:
        ui, run = self._ui, self._run

        def options() -> dict[str, str]:
            return ({"My model": ""} if self.is_own else {}) | run.choices()

        menu = pn.widgets.Select(label="Model on show", **styled("unlabelled", "input"))
        ui.follow(menu, options=options)
        ui.bind(
            menu,
            lambda: run.job.key if run.job and not (run.latest and run.adopted) else "",
            self._choose_model,
        )
        return ui.when(lambda: len(options()) > 1, menu)

    def _trial_card(self) -> Any:
        ui = self._ui

        def wide() -> Any:
            return self._inside.value

        def layers() -> list[Layer]:
            if wide():
                return list(wide().layers)
            rebuilt = (self._attempt.value or Attempt()).rebuilt
            under = [] if rebuilt is None else [Points(rebuilt / 5, pixels=1.8)]
            return [*under, Lines(strokes.decode(self.drawing), width=5)]

        def verdict() -> str:
            found = self._attempt.value or Attempt()
            idle = "Draw to try it" if self._run.latest else "Train, then draw to try it"
            idle = wide().caption if wide() else idle
            idle = "Draw, then add it to a class" if self.data == "drawn" else idle
            return found.verdict.markup("", found.words or idle, with_bars=False)

        pad = self._stage(
            "low",
            layers=layers,
            view=(0, 0, 0.5, 0.5),
            caption=lambda: self.tried.name if self.tried and not wide() else "",
            pen=Lines([], width=5),
            on_drag=lambda drag: None if wide() else self._draw(drag),
        )
        tries = ui.follow(self._files.button("Try a file", "try"), off=lambda: not self._run.latest)
        tries.css_classes = ["compact", "terse"]
        undo, clear = self._undo_and_clear(lambda: self.edit(drawing=""), "compact terse")
        clear.css_classes = [*clear.css_classes, "terse"]
        tools = column(
            "tight",
            ui.text(verdict, "live small grow"),
            ui.when(lambda: not wide(), undo),
            ui.when(lambda: not wide(), clear),
            ui.when(lambda: self.data != "drawn", tries),
        )
        save = self._download(
            "Drawings", "drawings.csv", lambda: partial(drawings_csv, self.examples), "compact"
        )
        classes = column(
            "flat",
            *self._classes.views(ui.hinted(save, "As drawings.csv, which the command reads")),
        )
        return card(
            "grow trial",
            row("pad", pad, tools),
            ui.later(lambda: self.data == "drawn", classes),
            ui.later(wide, row("fill tight", *map(self._view_menu, ("sample", "across", "up")))),
        )

    def _view_menu(self, name: str) -> Any:
        """Which cloud of many dimensions is shown, or by which axis."""

        def options() -> dict[str, Any]:
            if not (found := self._inside.value):
                return {"": getattr(self, name)}
            if name == "sample":
                return {title: k for k, title in enumerate(found.samples)}
            return {axis: "" if k == (name == "up") else axis for k, axis in enumerate(found.axes)}

        def value() -> Any:
            usual = self.param[name].default
            return now if (now := getattr(self, name)) in options().values() else usual

        menu = pn.widgets.Select(label=self.param[name].label, **styled("unlabelled", "input"))
        self._ui.follow(self._ui.hinted(menu, menu.label), options=options)
        return self._ui.bind(menu, value, lambda chosen: self.edit(**{name: chosen}))
