"""The card that says what was understood of a file, and takes the options that could mend it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import panel as pn
from markupsafe import Markup

from sdnlab.errors import options_of
from sdnlab.lab.components.widgets import button, row, styled, text
from sdnlab.lab.inputs.upload import DroppedFile

_PRESSED: dict[str, dict[str, object]] = {
    "decimal": {"Decimal comma": ",", "Decimal point": "."},
    "header": {"No header": False},
    "foreground": {"Dark is mass": "dark", "Light is mass": "light"},
    "compensate": {"Compensate": True},
}
_TYPED = {
    "columns": "Columns, such as a,b",
    "part": "Sheet or array",
    "sample": "Column of samples",
    "label": "Column of labels",
    "group": "Keep together, by column or none",
    "target": "Column of numbers to learn",
    "before": "Label of the clouds before",
    "after": "Label of the clouds after",
    "time": "Column of times",
    "id": "Column of ids",
    "recording": "Column of recordings, or none",
    "crop": "Crop: left,bottom,right,top",
}
OPTIONS = {*_PRESSED, *_TYPED}


def file_card(
    file: DroppedFile, axes: Sequence[str], again: Callable[..., None] | None
) -> list[Any]:
    """Return the card's views. `again(**options)` reads the file anew, if the server has it."""
    held = f"{'(not in use) ' if file.problem else ''}holds {file.summary}."
    warnings = Markup().join(Markup("<li>{}</li>").format(line) for line in file.warnings)
    about = Markup('<p><b>{}</b> {}</p><ul class="warning">{}</ul>').format(
        file.name, held if file.summary else "could not be read.", warnings
    )
    if again is None:
        return [text(about)]
    menus = _column_menus(file, axes, again)
    named = {*file.offers, *(option for line in file.warnings for option in options_of(line))}
    presses = [
        button(label, partial(again, **{option: value}), classes="compact")
        for option, values in _PRESSED.items()
        if option in named
        for label, value in values.items()
    ]
    fields = [
        _field(option, label, again)
        for option, label in _TYPED.items()
        if option in named and not (menus and option == "columns")
    ]
    return [text(about), *(row("row", *parts) for parts in (menus, presses, *fields) if parts)]


def _column_menus(file: DroppedFile, axes: Sequence[str], again: Callable[..., None]) -> list[Any]:
    if not axes or len(file.available) < len(axes):
        return []
    names, chosen = list(file.available), [*file.columns, *file.available[len(file.columns) :]]
    menus = [
        pn.widgets.Select(label=axis, options=names, value=name, **styled("short", "input"))
        for axis, name in zip(axes, chosen, strict=False)
    ]

    def use() -> None:
        again(columns=[menu.value for menu in menus])

    return [*menus, button("Use these columns", use, classes="compact")]


def _field(option: str, label: str, again: Callable[..., None]) -> list[Any]:
    field = pn.widgets.TextInput(label=label, max_length=2000, **styled("tall grow short", "input"))

    def read(*_: object) -> None:
        if typed := (field.value_input or field.value or "").strip():
            again(**{option: typed})

    field.param.watch(read, "enter_pressed")
    return [field, button("Read", read, classes="compact end")]
