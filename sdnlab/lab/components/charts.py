"""HoloViews charts that are built once their lab is on the page, and then only updated."""

from collections.abc import Callable
from typing import Any

import holoviews as hv
import numpy as np
import panel as pn

from sdnlab.lab.components.figures import LineChart
from sdnlab.lab.components.style import PALETTE
from sdnlab.lab.concurrency.throttle import Throttle

_EVERY = 0.3  # seconds between two updates of one chart, at least

hv.renderer("bokeh")


class Chart:
    """Draws a `LineChart` into `place`. Its lines may change, but not their number or marks."""

    def __init__(self, place: pn.Column, current: Callable[[], tuple[LineChart, bool]]):
        """`current` gives the chart, and whether the page is dark."""
        self._place, self._current, self._drawn = place, current, ""
        self._pipe: hv.streams.Pipe | None = None
        self.draw_soon = Throttle(self.draw, _EVERY)

    def draw(self) -> None:
        if (text := repr(data := self._current())) == self._drawn:
            return
        self._drawn = text
        if self._pipe is not None:
            with pn.io.hold():
                self._pipe.send(data)
            return
        self._pipe = hv.streams.Pipe(data=data)
        chart = hv.DynamicMap(_overlay, streams=[self._pipe])
        self._place.append(
            pn.pane.HoloViews(
                chart, css_classes=["plot"], sizing_mode="stretch_both", margin=0, linked_axes=False
            )
        )


def _overlay(data: tuple[LineChart, bool]) -> hv.Overlay:
    chart, dark = data
    elements = []
    for line in chart.lines:
        kind = hv.Scatter if line.mark == "dots" else hv.Curve
        points = np.array(line.x, float), np.array(line.y, float)
        elements.append(kind(points).opts(default_tools=[]))
    return hv.Overlay(elements).opts(
        responsive=True,
        toolbar=None,
        active_tools=[],
        default_tools=[],
        show_grid=True,
        apply_ranges=False,
        logx=chart.log_x,
        logy=chart.log_y,
        xlabel="",
        ylabel="",
        hooks=[lambda plot, _: _style(plot.state, chart, dark)],
    )


def _style(figure: Any, chart: LineChart, dark: bool) -> None:
    ink = {name: both[dark] for name, both in PALETTE.items()}
    for shown, (low, high) in zip((figure.x_range, figure.y_range), chart.ends(), strict=True):
        shown.update(start=low, end=high)
    for line, renderer in zip(chart.lines, figure.renderers, strict=True):
        renderer.name, shade = line.name, ink[line.colour]
        if line.mark == "dots":
            renderer.glyph.update(size=7, fill_alpha=0.8, fill_color=shade, line_color=None)
        else:
            renderer.glyph.update(line_width=2.2, line_dash=line.mark, line_color=shade)
    figure.update(
        output_backend="canvas",  # for a few hundred points WebGL is slower
        background_fill_color=None,
        border_fill_color=None,
        outline_line_color=None,
        min_border=6,
        min_border_left=44,
        min_border_right=14,
    )
    figure.xgrid.visible = False
    figure.ygrid.grid_line_color = ink["line"]
    for axis, ticks in ((figure.xaxis[0], 4), (figure.yaxis[0], 3)):
        axis.ticker.desired_num_ticks = ticks
        axis.update(
            axis_line_color=None,
            major_tick_line_color=None,
            minor_tick_line_color=None,
            major_label_text_color=ink["muted"],
            major_label_text_font="system-ui, sans-serif",
            major_label_text_font_size="0.9em",
        )
