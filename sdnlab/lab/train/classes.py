"""The classes that a visitor draws in the Train lab: a row for each, under the pad."""

import json
from collections.abc import Callable
from functools import partial
from string import ascii_uppercase
from typing import TYPE_CHECKING

import panel as pn
from panel.viewable import Viewable

from sdnlab.lab.components.readings import count
from sdnlab.lab.components.references import Reference, watch
from sdnlab.lab.components.widgets import button, column, row, styled, text
from sdnlab.lab.inputs import strokes
from sdnlab.lab.train.settings import MAX_CLASSES, MAX_EXAMPLES, MAX_NAME, drawn_classes

if TYPE_CHECKING:
    from sdnlab.lab.train.lab import TrainLab

_SAMPLES = 60  # that an example keeps, so that a link can hold them all


class DrawnClasses:
    def __init__(self, lab: "TrainLab"):
        self._lab, self.ui, self.notices = lab, lab.ui, lab.notices

    @property
    def all(self) -> list[tuple[str, list[str]]]:
        return drawn_classes(self._lab.examples)

    def remove_example(self, place: tuple[int, int] | None) -> None:
        if place:
            self._edit(lambda classes: classes[place[0]][1].pop(place[1]))

    def views(self, save: Viewable) -> list[Viewable]:
        new = button("New class", self._add_class, "plus", "compact")
        new.disabled = self._follow(lambda: len(self.all) >= MAX_CLASSES)
        rows = column("fields classes")

        def grow() -> None:
            if self._lab.data == "drawn" and (missing := range(len(rows), len(self.all))):
                rows.extend([self._row(k) for k in missing])

        grow()
        watch(grow, self._lab.param.examples, self._lab.param.data)
        return [rows, row("row fill tight", new, save)]

    def _row(self, k: int) -> Viewable:
        def own() -> tuple[str, list[str]]:
            return classes[k] if k < len(classes := self.all) else ("", [])

        def show_name() -> None:
            if field.value_input != (name := own()[0]):  # or it would undo what is typed meanwhile
                field.param.update(value=name, value_input=name)

        ui, follow = self.ui, self._follow
        field = pn.widgets.TextInput(
            label=f"Name of class {k + 1}",
            max_length=MAX_NAME,
            **styled("unlabelled share", "input"),
        )
        show_name()
        watch(show_name, self._lab.param.examples)
        field.param.watch(lambda event: self._rename(k, event.new), "value_input")
        add = button("Add", partial(self._add_example, k), classes="accent compact")
        drop = partial(self._edit, lambda classes: classes.pop(k))
        remove = button(f"Remove class {k + 1}", drop, "close", "quiet bare compact")
        parts = (
            field,
            text(follow(lambda: count(len(own()[1]), "example")), "muted"),
            ui.hinted(add, name=follow(lambda: f"Add to {own()[0]}")),
            ui.when(follow(lambda: len(self.all) > 2), remove),
        )
        return ui.when(follow(lambda: k < len(self.all)), row("row", *parts))

    def _follow(self, function: Callable[[], object]) -> Reference:
        return self._lab.depends(function, "examples")

    def _rename(self, k: int, name: str) -> None:
        if k < len(classes := self.all) and classes[k][0] != name:
            classes[k] = name[:MAX_NAME], classes[k][1]
            self._lab.edit(("name", k), examples=_written(classes))

    def _add_class(self) -> None:
        free = next(letter for letter in ascii_uppercase if letter not in dict(self.all))
        self._edit(lambda classes: classes.append((free, [])))

    def _add_example(self, k: int) -> None:
        if not self._lab.drawing:
            return self.notices.say("examples", "Draw an example on the pad first.")
        if sum(len(drawings) for _, drawings in self.all) >= MAX_EXAMPLES:
            full = f"The lab keeps up to {MAX_EXAMPLES} examples. Tap one to remove it."
            return self.notices.say("examples", full)
        self.notices.settle("examples")
        short = strokes.encode(strokes.decode(self._lab.drawing), _SAMPLES)
        return self._edit(lambda classes: classes[k][1].append(short), drawing="")

    def _edit(self, change: Callable[[list], object], **more: str) -> None:
        change(classes := self.all)
        self._lab.edit(examples=_written(classes), **more)


def _written(classes: list) -> str:
    return json.dumps(classes, ensure_ascii=False, separators=(",", ":"))
