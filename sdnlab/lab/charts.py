"""Empty charts, built once for all visitors. `static/charts.js` fills them in the browser."""

import json
from functools import cache
from typing import Literal, NamedTuple


class Series(NamedTuple):
    name: str
    colour: str = "accent"
    """By its name in lab.css."""
    mark: Literal["solid", "dashed", "dots"] = "solid"


@cache
def chart(*series: Series, log_x: bool = False, log_y: bool = False) -> str:
    """A Bokeh document with a renderer for each series, named after it and tagged with its colour.

    It comes as text, since a template would sort its keys, whose order counts.
    """
    import holoviews as hv  # slow to import, and only labs with charts need it
    from bokeh.embed import json_item

    hv.renderer("bokeh")
    start = ([1.0, 2.0], [1.0, 2.0])
    layers = [
        hv.Scatter(start).opts(size=7, alpha=0.8)
        if mark == "dots"
        else hv.Curve(start).opts(line_width=2.2, line_dash=mark)
        for _, _, mark in series
    ]
    overlay = hv.Overlay(layers).opts(
        responsive=True, toolbar=None, default_tools=[], show_grid=True, logx=log_x, logy=log_y
    )
    figure = hv.render(overlay, backend="bokeh")
    for (name, colour, _), renderer in zip(series, figure.renderers, strict=True):
        renderer.update(name=name, tags=[colour])
    figure.update(
        output_backend="canvas",  # for a few hundred points WebGL is slower
        sizing_mode="stretch_both",
        background_fill_color=None,
        border_fill_color=None,
        outline_line_color=None,
        min_border=6,
        min_border_left=44,
        min_border_right=14,
    )
    figure.toolbar.tools, figure.xgrid.visible = [], False
    figure.axis.axis_line_color = figure.axis.major_tick_line_color = None
    figure.axis.minor_tick_line_color = figure.axis.axis_label = None
    figure.xaxis.ticker.desired_num_ticks, figure.yaxis.ticker.desired_num_ticks = 4, 3
    return json.dumps(json_item(figure))
