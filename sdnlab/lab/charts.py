"""Empty line charts, built once for all visitors. `static/charts.js` fills them in the browser."""

import json
from functools import cache


@cache
def line_chart(*series: str) -> str:
    """A Bokeh document with a curve of each series against time, its renderer named after it."""
    import holoviews as hv  # slow to import, and only labs with charts need it
    from bokeh.embed import json_item

    hv.renderer("bokeh")
    curves = [
        hv.Curve(([0.0], [0.0]), "time", "value").opts(line_width=2.2, line_dash=dash)
        for _, dash in zip(series, ("solid", "dashed"), strict=False)
    ]
    overlay = hv.Overlay(curves).opts(
        responsive=True,
        toolbar=None,
        default_tools=[],
        xlabel="",
        ylabel="",
        show_grid=True,
        yticks=3,
    )
    figure = hv.render(overlay, backend="bokeh")
    for name, renderer in zip(series, figure.renderers, strict=True):
        renderer.name = name
    figure.update(
        output_backend="canvas",  # for a few hundred points WebGL is slower
        sizing_mode="stretch_both",
        background_fill_color=None,
        border_fill_color=None,
        outline_line_color=None,
        min_border=6,
        min_border_left=44,
    )
    figure.toolbar.tools, figure.xgrid.visible = [], False
    figure.axis.axis_line_color = figure.axis.major_tick_line_color = None
    figure.axis.minor_tick_line_color = figure.axis.axis_label = None
    figure.xaxis.ticker.desired_num_ticks = 4
    return json.dumps(
        json_item(figure)
    )  # as text: a template would sort the keys, whose order counts
