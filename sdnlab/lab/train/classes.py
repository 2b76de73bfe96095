"""The classes that a visitor draws in the Train lab: a row for each, under the pad."""

import json
from collections.abc import Callable
from functools import partial
from string import ascii_uppercase
from typing import Any

import panel as pn

from sdnlab.lab.common import strokes
from sdnlab.lab.common.controls import Controls
from sdnlab.lab.common.notices import Notices
from sdnlab.lab.parts.readings import count
from sdnlab.lab.parts.widgets import button, column, row, styled
from sdnlab.lab.train.state import MAX_CLASSES, MAX_EXAMPLES, MAX_NAME, drawn_classes

_SAMPLES = 60  # that an example keeps, so that a link can hold them all


class DrawnClasses:
    def __init__(self, lab: Any, ui: Controls, notices: Notices):
        self._lab, self._ui, self._notices = lab, ui, notices

    @property
    def all(self) -> list[tuple[str, list[str]]]:
        return drawn_classes(self._lab.examples)

    def remove_example(self, place: tuple[int, int] | None) -> None:
        if place:
            self._edit(lambda classes: classes[place[0]][1].pop(place[1]))

    def views(self, save: Any) -> list[Any]:
        new = button("New class", self._add_class, "plus", "compact")
        self._ui.follow(new, disabled=lambda: len(self.all) >= MAX_CLASSES)
        return [
            column("fields classes", *map(self._row, range(MAX_CLASSES))),
            row("row fill tight", new, save),
        ]

    def _row(self, k: int) -> Any:
        ui = self._ui

        def own() -> tuple[str, list[str]]:
            return classes[k] if k < len(classes := self.all) else ("", [])

        field = pn.widgets.TextInput(
            label=f"Name of class {k + 1}",
            max_length=MAX_NAME,
            **styled("unlabelled share", "input"),
        )
        field.param.watch(lambda event: self._rename(k, event.new), "value_input")
        ui.follow(field, value_input=lambda: own()[0])
        field.value = own()[0]
        ui.follow(field, value=lambda: field.value if self._typing == k else own()[0])
        add = button("Add", partial(self._add_example, k), classes="accent compact")
        remove = button(
            f"Remove class {k + 1}",
            lambda: self._edit(lambda c: c.pop(k)),
            "close",
            "quiet bare compact",
        )
        parts = (
            field,
            ui.text(lambda: count(len(own()[1]), "example"), "muted"),
            ui.hinted(add, name=lambda: f"Add to {own()[0]}"),
            ui.when(lambda: len(self.all) > 2, remove),
        )
        return ui.later(lambda: k < len(self.all), row("row", *parts))

    _typing: int | None = None
    """The field whose text the browser knows better than the server does."""

    def _rename(self, k: int, name: str) -> None:
        if k < len(classes := self.all) and classes[k][0] != name:
            classes[k], self._typing = (name[:MAX_NAME], classes[k][1]), k
            self._lab.examples = _written(classes)

    def _add_class(self) -> None:
        free = next(letter for letter in ascii_uppercase if letter not in dict(self.all))
        self._edit(lambda classes: classes.append((free, [])))

    def _add_example(self, k: int) -> None:
        if not self._lab.drawing:
            return self._notices.say("examples", "Draw an example on the pad first.")
        if sum(len(drawings) for _, drawings in self.all) >= MAX_EXAMPLES:
            full = f"The lab keeps up to {MAX_EXAMPLES} examples. Tap one to remove it."
            return self._notices.say("examples", full)
        self._notices.settle("examples")
        short = strokes.encode(strokes.decode(self._lab.drawing), _SAMPLES)
        return self._edit(lambda classes: classes[k][1].append(short), drawing="")

    def _edit(self, change: Callable[[list], object], **more: str) -> None:
        change(classes := self.all)
        self._typing = None
        self._lab.edit(examples=_written(classes), **more)


def _written(classes: list) -> str:
    return json.dumps(classes, ensure_ascii=False, separators=(",", ":"))
