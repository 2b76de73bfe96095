"""A lesson is a link that also holds a question, and the controls that it needs."""

from collections.abc import Callable
from typing import Any

import panel as pn
from markupsafe import Markup

from sdnlab.lab.common.controls import Controls
from sdnlab.lab.common.state import State
from sdnlab.lab.parts.widgets import button, row, styled, text

Following = Callable[[str], tuple[str, str] | None]
"""From a lesson's question to the name and title of the next built-in one."""


def lesson_bar(state: State, ui: Controls, following: Following) -> Any:
    def onward() -> str:
        found = following(state.question)
        return Markup('<a href="?lesson={}">Next: {}</a>').format(*found) if found else ""

    everything = button("Show all controls", lambda: setattr(state, "show", None), classes="quiet")
    parts = [ui.text(lambda: state.question), ui.when(lambda: state.show is not None, everything)]
    bar = row("lesson", *parts, ui.when(onward, ui.text(onward)))
    ui.hinted(bar, role="complementary", name="Lesson")
    return ui.later(lambda: state.question or state.show is not None, bar)


class LessonForm:
    """It keeps what was typed and switched off from one opening to the next."""

    def __init__(self, state: State, ui: Controls, changed: Callable[[], None]):
        self._ui = ui
        self._refused = {control.name for control in ui.offered if not ui.wanted(control.name)}
        self._question = pn.widgets.TextAreaInput(
            label="The question to put above it",
            value=state.question,
            rows=3,
            max_length=400,
            **styled("tall", "input"),
        )
        self._boxes = pn.widgets.CheckBoxGroup(**styled("list", "switch"))
        self._typed = state.question

        def edited(*events: Any) -> None:
            event = events[-1]
            if event.obj is self._question:
                self._typed = event.new or ""
            else:
                self._refused -= set(self._boxes.values)
                self._refused |= set(self._boxes.values) - set(event.new)
            changed()

        self._question.param.watch(edited, ["value_input", "value"])
        self._boxes.param.watch(edited, "value")
        self.views = [
            self._question,
            text("The controls that students get", "heading"),
            self._boxes,
        ]

    def offer(self, body: Any) -> None:
        """The controls that are in view now."""
        options = {control.label: control.name for control in self._ui.in_view(body, top=True)}
        kept = [name for name in options.values() if name not in self._refused]
        self._boxes.param.update(options=options, value=kept)

    def values(self) -> dict[str, Any]:
        """A control that only appears later, such as a block's radius, stays unless refused."""
        names = dict.fromkeys(c.name for c in self._ui.offered if c.name not in self._refused)
        show = ".".join(names) if self._refused else None
        return {"theme": "auto", "question": self._typed.strip()[:400], "show": show}
