"""Saving a chart: a small button on each, and one dialog that offers SVG and CSV."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import panel as pn
from panel.viewable import Viewable

from sdnlab.lab.components.figures import Figure, LineChart
from sdnlab.lab.components.widgets import button, row, text

if TYPE_CHECKING:
    from sdnlab.lab.page import Page


class ChartExport:
    def __init__(self, page: "Page"):
        self._page = page
        self._figure: Figure = LineChart("", ())
        self._kind = ""
        self._preview: pn.pane.HTML | None = None

    def button(self, figure: Callable[[], Figure], kind: str = "") -> pn.widgets.Button:
        """Return a button for a corner of the chart's box. `kind` begins the file's name."""
        opens = partial(self._open, figure, kind)
        return button("Export the chart", opens, "save", "quiet bare corner")

    def _name(self, suffix: str) -> str:
        words = re.findall(r"\w+", f"{self._kind} {self._figure.title}".lower())
        return f"{'-'.join(words)[:80] or 'chart'}.{suffix}"

    def _open(self, figure: Callable[[], Figure], kind: str) -> None:
        self._figure, self._kind = figure(), kind
        self._page.open_dialog("Export the chart", self._views, "narrow")
        assert self._preview is not None
        self._preview.object = str(self._figure.svg(on_page=True))

    def _views(self) -> list[Viewable]:
        self._preview = text()
        svg = self._page.download(
            "SVG", partial(self._name, "svg"), lambda: self._figure.svg().encode
        )
        csv = self._page.download("CSV", partial(self._name, "csv"), lambda: self._figure.csv)
        return [self._preview, row("row fill", svg, csv)]
