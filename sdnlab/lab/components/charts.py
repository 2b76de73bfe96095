"""HoloViews charts that are built once their lab is on the page, and then only updated."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import holoviews as hv
import numpy as np
import panel as pn

from sdnlab.lab.components.figures import Line, LineChart, Mark, span
from sdnlab.lab.components.style import PALETTE
from sdnlab.lab.concurrency.throttle import Throttle

_EVERY = 0.3  # seconds between two updates of one chart, at least

hv.renderer("bokeh")


@dataclass(frozen=True)
class Series:
    name: str
    colour: str = "accent"
    mark: Mark = "solid"
    label: str = ""
    """What a saved chart calls it, if not by its name."""


@dataclass(frozen=True)
class Curves:
    """x and y by the name of each series; NaN breaks a line. The axes also span `x` and `y`."""

    series: Mapping[str, tuple[Sequence[float], Sequence[float]]] = field(default_factory=dict)
    x: Sequence[float] = ()
    y: Sequence[float] = ()
    x_label: str = "x"
    title: str = ""
    """What a saved chart is called, if not by its caption."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What a saved chart calls each series, in place of its own label."""


class Chart:
    def __init__(self, place: pn.Column, *series: Series, log_x: bool = False, log_y: bool = False):
        self._place, self._series, self._logs = place, series, (log_x, log_y)
        self._pipe: hv.streams.Pipe | None = None
        self._wanted: Callable[[], tuple[Curves, bool]] = lambda: (Curves(), False)
        self._drawn, self._soon = "", Throttle(self._catch_up, _EVERY)

    def show(self, curves: Callable[[], Curves], dark: bool) -> None:
        """Draw the curves soon. If it is called again meanwhile, only the last call counts."""
        self._wanted = lambda: (curves(), dark)
        self._soon()

    def figure(self, title: str, curves: Curves) -> LineChart:
        """Return the chart of these curves as a visitor saves it."""
        labels = {**{each.name: each.label or each.name for each in self._series}, **curves.labels}
        lines = [
            Line(labels[each.name], *curves.series[each.name], each.colour, each.mark)
            for each in self._series
            if each.name in curves.series
        ]
        return LineChart(curves.title or title, lines, curves.x_label, *self._logs)

    def _catch_up(self) -> None:
        if (text := repr(data := self._wanted())) != self._drawn:
            self._drawn = text
            self._draw(data)

    def _draw(self, data: tuple[Curves, bool]) -> None:
        if self._pipe is not None:
            with pn.io.hold():
                self._pipe.send(data)
            return
        self._pipe = hv.streams.Pipe(data=data)
        chart = hv.DynamicMap(self._overlay, streams=[self._pipe])
        self._place.append(
            pn.pane.HoloViews(
                chart, css_classes=["plot"], sizing_mode="stretch_both", margin=0, linked_axes=False
            )
        )

    def _overlay(self, data: tuple[Curves, bool]) -> hv.Overlay:
        curves, dark = data
        elements = []
        for series in self._series:
            x, y = (np.array(values, float) for values in curves.series.get(series.name, ([], [])))
            elements.append(
                (hv.Scatter if series.mark == "dots" else hv.Curve)((x, y)).opts(default_tools=[])
            )

        chart = weakref.proxy(self)  # HoloViews keeps options globally, and would keep the lab

        def finish(plot: Any, _: object) -> None:
            chart._style(plot.state, curves, dark)

        return hv.Overlay(elements).opts(
            responsive=True,
            toolbar=None,
            active_tools=[],
            default_tools=[],
            show_grid=True,
            apply_ranges=False,
            logx=self._logs[0],
            logy=self._logs[1],
            xlabel="",
            ylabel="",
            hooks=[finish],
        )

    def _style(self, figure: Any, curves: Curves, dark: bool) -> None:
        ink = {name: both[dark] for name, both in PALETTE.items()}
        for axis, shown in enumerate((figure.x_range, figure.y_range)):
            values = [
                *(curves.x, curves.y)[axis],
                *(v for s in curves.series.values() for v in s[axis]),
            ]
            low, high = span(values, self._logs[axis], 0.08 * axis)
            shown.update(start=low, end=high)
        for series, renderer in zip(self._series, figure.renderers, strict=True):
            renderer.name, shade = series.name, ink[series.colour]
            if series.mark == "dots":
                renderer.glyph.update(size=7, fill_alpha=0.8, fill_color=shade, line_color=None)
            else:
                renderer.glyph.update(line_width=2.2, line_dash=series.mark, line_color=shade)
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
                major_label_text_font_size="0.75em",
            )
