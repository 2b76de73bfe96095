"""A student's light page: the question, the stage and the answer at once, and then the controls."""

from functools import cached_property
from typing import TYPE_CHECKING

import panel as pn
from panel.viewable import Viewable

from sdnlab.lab.components.references import watch
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.style import sheet
from sdnlab.lab.components.widgets import column, row, text
from sdnlab.lab.concurrency.budget import allowance
from sdnlab.lab.concurrency.throttle import Throttle

if TYPE_CHECKING:
    from sdnlab.lab.base import Lab

_LEFT_TO_THE_FULL_LAB = ("file", "save")


class LightPage:
    """Holds a lab's `views`. Its other parts are made when a scene first has them."""

    def __init__(self, lab: "Lab", views: list[Viewable]):
        self._lab, self._views, self._is_open = lab, views, True
        self._soon = Throttle(self._show_controls, eager=True)
        self._controls: list[Viewable] = []
        self.view = row("light")
        self.view.stylesheets += [sheet("light")]
        self._arrange()
        watch(self._arrange, lab.param["question"])
        watch(self._soon, lab.param["controls"], lab.page.param.is_shown)
        allowance().count_in()  # a class is arriving, so training should wait

    def close(self) -> None:
        self._is_open = False

    @cached_property
    def _question(self) -> Viewable:
        question = text(self._lab.param["question"], "lesson heading")
        return self._lab.ui.hinted(question, role="complementary", name="Lesson")

    @cached_property
    def _offered(self) -> pn.Column:
        offered = column("", *self._lab.light_controls())
        watch(self._soon, *self._lab.ui.conditions_in(offered))
        return offered

    @cached_property
    def _card(self) -> pn.Column:
        return column("card controls")

    def _arrange(self) -> None:
        above = [self._question] if self._lab.question else []
        below = [self._card] if self._controls else []
        if (parts := [*above, *self._views, *below]) != self.view.objects:
            self.view.objects = parts

    def _show_controls(self) -> None:
        """Send the controls that the lecturer left on, without the boxes that they came in."""
        if self._is_open and (wanted := self._wanted()) != self._controls:
            allowance().count_in()
            with pn.io.hold():
                self._controls = self._card.objects = wanted
                self._arrange()
                self._lab.page.browser.update()

    def _wanted(self) -> list[Viewable]:
        if self._lab.controls == "":
            return []
        ui, stages = self._lab.ui, [view for view in self._offered if isinstance(view, Stage)]
        return stages + [
            control.view
            for control in ui.in_view(self._offered, top=True)
            if ui.wanted(control.name) and control.name not in _LEFT_TO_THE_FULL_LAB
        ]
