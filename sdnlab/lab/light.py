"""A student's light page: the question, the stage and the answer at once, and then the controls."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import panel as pn
from panel.viewable import Viewable
from param.parameterized import Watcher

from sdnlab.lab.components.references import watch
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.style import sheet
from sdnlab.lab.components.widgets import column, row, text
from sdnlab.lab.concurrency.throttle import Throttle

if TYPE_CHECKING:
    from sdnlab.lab.base import Lab

_LEFT_TO_THE_FULL_LAB = ("file", "save")


class LightPage:
    """Holds a lab's `views`. Its other parts are there only while a scene has them."""

    def __init__(self, lab: "Lab", views: list[Viewable]):
        self._lab, self._views, self._is_open = lab, views, True
        self._question: Viewable | None = None
        self._offered: pn.Column | None = None
        self._controls: pn.Column | None = None
        self._watchers: list[Watcher] = []
        """Those through which the controls follow the lab."""
        self._soon = Throttle(self._show_controls, eager=True)
        self.view = row("light")
        self.view.stylesheets += [sheet("light")]
        self._arrange()
        watch(self._arrange, lab.param["question"])
        watch(self._follow_lesson, lab.param["controls"], lab.page.param.is_shown)

    def close(self) -> None:
        self._is_open = False
        self._drop_controls()

    def _arrange(self) -> None:
        lab = self._lab
        if lab.question and self._question is None:
            question = text(lab.param["question"], "lesson heading")
            self._question = lab.ui.hinted(question, role="complementary", name="Lesson")
            lab.ui.when(lab.param["question"], question)
        parts = self._question, *self._views, self._controls
        self.view.objects = [part for part in parts if part is not None]

    def _follow_lesson(self) -> None:
        if self._lab.controls != "":
            self._soon()
        elif self._controls is not None:
            self._drop_controls()
            self._arrange()

    def _show_controls(self) -> None:
        """Send the controls that the lecturer left on, without the boxes that they came in."""
        lab, ui = self._lab, self._lab.ui
        if not self._is_open or lab.controls == "":
            return
        if self._offered is None:
            with self._noting_watchers():
                self._offered = column("", *lab.light_controls())
                watch(self._soon, *ui.conditions_in(self._offered))
        wanted = [view for view in self._offered.objects if isinstance(view, Stage)] + [
            control.view
            for control in ui.in_view(self._offered, top=True)
            if ui.wanted(control.name) and control.name not in _LEFT_TO_THE_FULL_LAB
        ]
        with pn.io.hold():
            if self._controls is None:
                self._controls = column("card controls", *wanted)
                self._arrange()
            self._controls.param.update(objects=wanted, visible=bool(wanted))
            lab.page.browser.update()

    def _drop_controls(self) -> None:
        """Views that nobody sees would still be worked out anew at each stroke."""
        for watcher in self._watchers:
            watcher.inst.param.unwatch(watcher)
        self._offered, self._controls, self._watchers = None, None, []

    @contextmanager
    def _noting_watchers(self) -> Iterator[None]:
        def watchers() -> dict[int, Watcher]:
            owners = self._lab, *self._lab._computed
            lists = (kinds.get("value", ()) for o in owners for kinds in o.param.watchers.values())
            return {id(watcher): watcher for some in lists for watcher in some}

        before = watchers()
        yield
        self._watchers = [watcher for key, watcher in watchers().items() if key not in before]
