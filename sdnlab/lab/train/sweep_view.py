"""The Train lab's card for a sweep: what to vary, and what it has found."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import panel as pn
from markupsafe import Markup
from panel.viewable import Viewable

from sdnlab.errors import InputError
from sdnlab.lab.components.figures import LineChart
from sdnlab.lab.components.readings import count
from sdnlab.lab.components.references import Reference, derived, linked, two_way
from sdnlab.lab.components.widgets import button, card, column, header, menu, row, styled, text
from sdnlab.lab.concurrency.threads import in_thread
from sdnlab.lab.train import sweeps
from sdnlab.lab.train.results import Results
from sdnlab.lab.train.settings import ANOTHER_NETWORK
from sdnlab.training.sweep import stop

if TYPE_CHECKING:
    from sdnlab.lab.train.lab import TrainLab

SWEEP_SETTINGS = ("vary", "vary_over", "versus", "versus_over", "seeds")


class SweepView:
    def __init__(self, lab: "TrainLab"):
        self._lab, self._runs, self._is_starting = lab, lab._runs, False

    @property
    def results(self) -> Results | None:
        return self._runs.listed.sweep

    def start(self, *, resume: bool = False) -> None:
        """Start a sweep of the present settings, or go on with the one on show, with its own."""
        self._runs.attempt("sweep", self._start(self.results if resume else None))

    def stop(self) -> None:
        if self.results:
            stop(self.results.entry)
        self._runs.refresh()

    async def _start(self, earlier: Results | None) -> None:
        lab, state, store = self._lab, self._lab.settings, self._runs.store
        if self._is_starting:
            return
        if not store:
            raise InputError("A sweep keeps its runs, so it needs the lab to be open in a browser.")
        if earlier:
            # Her consent was for the file of its runs, which any other file is checked against.
            consent = earlier.about["consent"] and bool(earlier.runs)
            own = {"seeds": earlier.about["seeds"], "consent": consent}
            state = state.replace(**lab.values_of_run(earlier.about["link"]) | own)
        axes = earlier.axes if earlier else sweeps.axes(state, lab.fields())
        self._is_starting = True
        try:
            how = state, axes, store, lab.link_of_run, earlier and earlier.entry
            self._runs.sweep = await in_thread(sweeps.start, *how)
        finally:
            self._is_starting = False
        if not earlier and sweeps.changes_network(state, axes) and not lab.layers:
            lab.edit(layers=state.stack)

    def _outline(self) -> str:
        state = self._lab.settings
        try:
            axes = sweeps.axes(state, self._lab.fields())
        except InputError as error:
            return Markup('<span class="warning">{}</span>').format(error)
        runs = count(state.seeds * math.prod(len(axis.values) for axis in axes), "run")
        words = f"{runs}, with the other settings as they are above."
        if sweeps.changes_network(state, axes):
            change = f"Sweep first changes the network to {state.stack}. {ANOTHER_NETWORK}"
            return Markup('{} <span class="warning">{}</span>').format(words, change)
        of = f" Blocks are left out of {state.stack}." if sweeps.WITHOUT in dict(axes) else ""
        return words + of

    def _status(self) -> Markup:
        if not (found := self.results):
            return Markup()
        form = Markup(
            '<div class="heading sweeping">{}</div>'
            '<progress aria-label="Runs done" value="{:.3f}"></progress>'
        )
        return form.format(found.headline(), found.done / found.total)

    def _of_results(self, function: Callable[[Results], object], otherwise: object) -> Reference:
        return derived(
            lambda _: function(self.results) if self.results else otherwise, self._runs.param.listed
        )

    def _axis(self, k: int, name: str) -> Viewable:
        """Return the menu of one setting to vary, and the field for its values."""

        def chosen() -> str:
            return sweeps.varied(lab.settings)[k]

        def options() -> dict[str, str]:
            names = dict.fromkeys(
                [*sweeps.offered(lab.settings), first := sweeps.varied(lab.settings)[0]]
            )
            titles = {sweeps.TITLES[each]: each for each in names if not (k and each == first)}
            return {"Nothing else": "none", **titles} if k else titles

        def typed() -> str:
            return getattr(lab, f"{name}_over") if getattr(lab, name) == chosen() else ""

        lab, label = self._lab, str(self._lab.param[name].label)
        follow = self._of_settings
        setting = menu(label, follow(options), follow(chosen), lambda new: lab.edit(**{name: new}))
        field = pn.widgets.TextInput(label="over", max_length=200, **styled("", "input"))
        two_way(
            field,
            follow(typed),
            lambda new: lab.edit(**{name: chosen(), f"{name}_over": new[:200]}),
        )
        linked(field, placeholder=follow(lambda: sweeps.usual_values(lab.settings, chosen())))
        field = lab.ui.hinted(field, name=f"{label}: the values")
        return column("fields", setting, lab.ui.when(follow(lambda: chosen() != "none"), field))

    def _of_settings(self, function: Callable[[], object]) -> Reference:
        return self._lab.depends(function, *self._lab.run_settings(), *SWEEP_SETTINGS)

    def _chart(self, pick: Callable[[Results], Results]) -> list[Viewable]:
        """Return a chart of the results, and the words on it."""
        export = self._lab.page.export.button(
            lambda: pick(self.results) if self.results else LineChart("", ()), "sweep"
        )
        drawn = self._of_results(lambda found: pick(found).svg(on_page=True), "")
        verdict = self._of_results(lambda found: pick(found).verdict(), "")
        return [column("figure", text(drawn), export), text(verdict, "finding")]

    def view(self) -> Viewable:
        ui, of_results = self._lab.ui, self._of_results
        is_running = of_results(lambda found: found.is_running, False)
        is_open = of_results(lambda found: not found.is_running and found.done < found.total, False)
        buttons = row(
            "row sweeper",
            button("Sweep", self.start, "grid", "primary", disabled=is_running),
            ui.when(is_running, button("Stop the sweep", self.stop, "stop")),
            ui.when(is_open, button("Resume the sweep", partial(self.start, resume=True), "play")),
            text(of_results(lambda _: self._status(), "")),
        )
        found = column("stack", *self._chart(lambda found: found), *self._chart(Results.averaged))
        return card(
            "sweep",
            header("Sweep"),
            column("fields", self._axis(0, "vary"), self._axis(1, "versus"), ui.slider("seeds")),
            text(self._of_settings(self._outline), "muted note"),
            buttons,
            ui.later(of_results(bool, False), found),
        )
