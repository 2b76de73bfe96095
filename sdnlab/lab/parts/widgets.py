"""Panel's layouts, panes and widgets, in the labs' style."""

from collections.abc import Callable
from typing import Any, ClassVar

import panel as pn
from markupsafe import Markup, escape

from sdnlab.lab.parts.style import icons, sheet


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


def text(content: str = "", classes: str = "") -> pn.pane.HTML:
    """Only `Markup` is HTML. Any other string, such as a file's name, stays text."""
    return _Text(str(escape(content)), disable_math=True, **styled(f"text {classes}", "text"))


def heading(content: str) -> Markup:
    return Markup("<h2>{}</h2>").format(content)


def header(title: Any, *tools: Any) -> pn.Row:
    return row("header", text(heading(title)) if isinstance(title, str) else title, *tools)


def card(classes: str, *children: Any) -> pn.Column:
    return pn.Column(*children, **styled(f"card {classes}", "layout", "phone"))


def pile(*cards: Any) -> pn.Column:
    """Cards that share a column of the bench."""
    return pn.Column(*cards, **styled("column loose", "layout", "phone"))


def bench(classes: str, *cards: Any) -> pn.Row:
    return pn.Row(*cards, **styled(f"bench {classes}", "layout", "phone"))


def button_style(icon: str, classes: str) -> dict[str, Any]:
    """`icon` is one name, or several for a button that changes its class `icon-NAME`."""
    style = styled(f"{classes} icon-{icon.split()[0]}" if icon else classes, "button")
    style["stylesheets"] += [icons(*icon.split())] * bool(icon)
    return style


def button(label: str, press: Callable[[], object], icon: str = "", classes: str = "") -> Any:
    return pn.widgets.Button(label=label, on_click=lambda _: press(), **button_style(icon, classes))
