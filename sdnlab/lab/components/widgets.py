"""Panel's layouts, panes and widgets, in the labs' style."""

from collections.abc import Callable
from typing import Any, ClassVar

import panel as pn
from markupsafe import Markup, escape

from sdnlab.lab.components.references import Reference, derived, linked, two_way
from sdnlab.lab.components.style import icons, sheet


def styled(classes: str, *sheets: str) -> dict[str, Any]:
    """Sizes and margins are left to the sheet of the box around it."""
    return {
        "css_classes": classes.split(),
        "stylesheets": [sheet(name) for name in sheets],
        "margin": 0,
        "sizing_mode": None,
    }


def column(classes: str, *children: Any) -> pn.Column:
    return pn.Column(*children, **styled(classes, "layout"))


def row(classes: str, *children: Any) -> pn.Row:
    return pn.Row(*children, **styled(classes, "layout"))


class _Text(pn.pane.HTML):
    """Panel's own works all its properties and style sheets out again for each new text."""

    priority = False
    _rerender_params: ClassVar = ["object"]

    def _update(self, ref: str, model: Any) -> None:
        model.text = self._transform_object(self.object)["object"]


def text(content: Reference = "", classes: str = "") -> pn.pane.HTML:
    """Return a pane. Only `Markup` is HTML. Any other string, such as a file's name, is text."""
    escaped = derived(lambda content: str(escape(content)), content)
    return linked(_Text("", disable_math=True, **styled(f"text {classes}", "text")), object=escaped)


def heading(content: str) -> Markup:
    return Markup("<h2>{}</h2>").format(content)


def header(title: Any, *tools: Any) -> pn.Row:
    return row("header", text(heading(title)) if isinstance(title, str) else title, *tools)


def card(classes: str, *children: Any) -> pn.Column:
    return pn.Column(*children, **styled(f"card {classes}", "layout", "phone"))


def pile(*cards: Any) -> pn.Column:
    """Return cards that share a column of the bench."""
    return pn.Column(*cards, **styled("column loose", "layout", "phone"))


def bench(classes: str, *cards: Any) -> pn.Row:
    return pn.Row(*cards, **styled(f"bench {classes}", "layout", "phone"))


def button(
    label: Reference,
    press: Callable[[], object],
    icon: str = "",
    classes: str = "",
    **params: Reference,
) -> pn.widgets.Button:
    """Return a button. `icon` has several names for one that changes its class `icon-NAME`."""
    style = styled(f"{classes} icon-{icon.split()[0]}" if icon else classes, "button")
    if icon:
        style["stylesheets"].append(icons(*icon.split()))
    return linked(pn.widgets.Button(on_click=lambda _: press(), **style), label=label, **params)


def menu(
    label: str,
    options: Reference,
    value: Reference,
    put: Callable[[Any], object],
    classes: str = "",
) -> pn.widgets.Select:
    """Return a menu that shows `value`, and calls `put` with what the visitor chooses."""
    select = pn.widgets.Select(label=label, **styled(classes, "input"))
    return two_way(select, value, put, options=options)
