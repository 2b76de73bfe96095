"""A lesson is a link that also holds a question, and the controls that it needs."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import panel as pn
import param
from markupsafe import Markup
from panel.viewable import Viewable

from sdnlab.lab.components.references import derived
from sdnlab.lab.components.widgets import button, row, styled, text

if TYPE_CHECKING:
    from sdnlab.lab.base import Lab

Following = Callable[[str], tuple[str, str] | None]
"""A function from a lesson's question to the name and title of the next built-in one."""


def lesson_bar(lab: "Lab", following: Following) -> Viewable:
    def onward(question: str) -> str:
        found = following(question)
        return Markup('<a href="?lesson={}">Next: {}</a>').format(*found) if found else ""

    ui, question = lab.ui, lab.param["question"]
    hides = pn.bind(lambda controls: controls is not None, lab.param["controls"])
    everything = button("Show all controls", lambda: lab.edit(controls=None), classes="quiet")
    bar = row(
        "lesson", text(question), ui.when(hides, everything), ui.note(pn.bind(onward, question))
    )
    ui.hinted(bar, role="complementary", name="Lesson")
    return ui.later(derived(lambda asks, hides: asks or hides, question, hides), bar)


class LessonForm:
    """The form that makes a lesson. The lab's two `draft_` parameters hold what is filled in."""

    def __init__(self, lab: "Lab"):
        self._lab = lab
        question = pn.widgets.TextAreaInput(
            label="The question to put above it", rows=3, max_length=400, **styled("tall", "input")
        )
        self._boxes = pn.widgets.CheckBoxGroup(**styled("list", "switch"))
        self.views = [question, text("The controls that students get", "heading"), self._boxes]
        if lab.draft_question is None:
            hidden = {control.name for control in lab.ui.offered if not lab.ui.wanted(control.name)}
            lab.edit(draft_question=lab.question, draft_hidden=".".join(sorted(hidden)))
        question.value = lab.draft_question
        question.param.watch(self._typed, ["value_input", "value"])
        self._boxes.param.watch(self._switched, "value")

    @property
    def _hidden(self) -> set[str]:
        return set(self._lab.draft_hidden.split(".")) - {""}

    def offer(self, body: Viewable) -> None:
        """List the controls that are in view now."""
        options = {each.label: each.name for each in self._lab.ui.in_view(body, top=True)}
        kept = [name for name in options.values() if name not in self._hidden]
        self._boxes.param.update(options=options, value=kept)

    def values(self) -> dict[str, str | None]:
        """Return the lesson's parameters. A control that appears later stays, unless hidden."""
        hidden, question = self._hidden, (self._lab.draft_question or "").strip()
        names = dict.fromkeys(c.name for c in self._lab.ui.offered if c.name not in hidden)
        return {
            "theme": "auto",
            "question": question,
            "controls": ".".join(names) if hidden else None,
        }

    def _typed(self, *events: param.parameterized.Event) -> None:
        self._lab.edit(draft_question=(events[-1].new or "")[:400])

    def _switched(self, event: param.parameterized.Event) -> None:
        listed = set(self._boxes.values)
        hidden = (self._hidden - listed) | (listed - set(event.new))
        self._lab.edit(draft_hidden=".".join(sorted(hidden)))
