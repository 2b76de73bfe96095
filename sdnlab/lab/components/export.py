"""Saving a chart: a small button on each, and one dialog that offers SVG and CSV."""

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
        self._preview: pn.pane.HTML | None = None

    def button(self, figure: Callable[[], Figure]) -> pn.widgets.Button:
        """Return a button for a corner of the box that shows this chart."""
        return button("Export the chart", partial(self._open, figure), "save", "quiet bare corner")

    def _open(self, figure: Callable[[], Figure]) -> None:
        self._figure = figure()
        self._page.open_dialog("Export the chart", self._views, "narrow")
        assert self._preview is not None
        self._preview.object = str(self._figure.svg(on_page=True))

    def _views(self) -> list[Viewable]:
        self._preview = text()
        svg = self._page.download("SVG", "chart.svg", lambda: self._figure.svg().encode)
        csv = self._page.download("CSV", "chart.csv", lambda: self._figure.csv)
        return [self._preview, row("row fill", svg, csv)]
