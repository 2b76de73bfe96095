"""The report's charts. Users' words go only where Bokeh shows plain text."""

import holoviews as hv
import numpy as np
from bokeh.palettes import Category10_10, Viridis256
from holoviews.core import Dimensioned
from numpy.typing import ArrayLike, NDArray

from sdnlab.data.clouds import Clouds
from sdnlab.models import Classifier, Regressor
from sdnlab.projection import principal_plane
from sdnlab.report.examples import Example, ReportedModel, name_of
from sdnlab.training.encoding import embeddings
from sdnlab.training.metrics import METRIC_NAMES, MODEL
from sdnlab.training.supervised import HeldOut

_BLUE, _ORANGE, _GREY = "#2460d8", "#e07b1f", "#8a8f9e"
_MOST = 2000  # samples in a chart
_TARGETS = 4
_LEGEND = {"legend_position": "bottom", "legend_cols": 3, "legend_opts": {"border_line_alpha": 0}}


def prediction_charts(model: ReportedModel, held_out: HeldOut) -> list[Dimensioned]:
    """Return ROC curves for two classes, residuals, or each pair's distances and a baseline's."""
    clouds, outputs = held_out.clouds, held_out.outputs
    if isinstance(model, Classifier):
        return [_roc(held_out)] if len(model.classes) == len(set(clouds.labels)) == 2 else []
    some = _subsample(clouds)
    names = [name_of(clouds, k) for k in some]
    if isinstance(model, Regressor):
        assert clouds.targets is not None
        charts = []
        for k, target in enumerate(model.targets[:_TARGETS]):
            true, predicted = clouds.targets[some, k], outputs[MODEL][some, k]
            dots = _dots(true, predicted - true, names).opts(color=_BLUE)
            zero = hv.HLine(0).opts(color=_GREY, line_width=1)
            charts.append(
                _with_axes(zero * dots, f"true {target}", "predicted − true").opts(xticks=3)
            )
        return charts
    baseline = [*outputs][-1]
    return [
        _with_axes(
            _diagonal(outputs[baseline][some, k], outputs[MODEL][some, k])
            * _dots(outputs[baseline][some, k], outputs[MODEL][some, k], names).opts(color=_BLUE),
            f"{METRIC_NAMES[score]}: {baseline}",
            f"{METRIC_NAMES[score]}: sdnlab",
        )
        for k, score in enumerate(("w2", "energy"))
    ]


def embedding_chart(model: ReportedModel, clouds: Clouds) -> Dimensioned:
    """Return the samples' embeddings, on their first two principal components."""
    clouds = clouds.resident().select(_subsample(clouds))
    centre, axes = principal_plane(features := embeddings(model, clouds))
    x, y = ((features - centre) @ axes).T
    names = np.array([name_of(clouds, k) for k in range(len(clouds))])
    if isinstance(model, Classifier):
        layers = [
            _dots(x[own], y[own], names[own], label=name).opts(color=Category10_10[k % 10])
            for k, name in enumerate(model.classes)
            if (own := clouds.labels == k).any()
        ]
        picture = hv.Overlay(layers).opts(show_legend=len(layers) <= 10, **_LEGEND)
    elif clouds.targets is not None:
        picture = hv.Scatter((x, y, names, clouds.targets[:, 0]), "x", ["y", "sample", "target"])
        picture.opts(color="target", cmap=list(Viridis256), colorbar=True, size=6, tools=["hover"])
    else:
        picture = _dots(x, y, names).opts(color=_BLUE)
    return _with_axes(picture, "PC 1", "PC 2")


def example_chart(example: Example) -> Dimensioned:
    """Return an example's points, coloured by attribution or by the cloud that they are in."""
    if "" not in example.layers:
        layers = [
            hv.Scatter(dots, label=name).opts(color=colour, size=3, alpha=0.6)
            for (name, dots), colour in zip(
                example.layers.items(), (_GREY, _ORANGE, _BLUE), strict=True
            )
        ]
        return _with_axes(hv.Overlay(layers).opts(**_LEGEND), *example.axes)
    dots = example.layers[""]
    reach = float(abs(dots[:, 2]).max()) or 1.0
    picture = hv.Scatter(dots, "x", ["y", "attribution"]).opts(
        color="attribution",
        cmap=[_BLUE, "#7f9fdc", "#cfd3dd", "#e8b07c", "#c85a00"],
        clim=(-reach, reach),
        size=float(np.clip(90 / len(dots) ** 0.5, 4, 12)),
        tools=["hover"],
    )
    return _with_axes(picture, *example.axes)


def training_curves(rows: list[dict[str, str]]) -> list[Dimensioned]:
    """Return a chart of the loss, and of each score, in the rows of a run's metrics."""
    charts = []
    for name in (name for name in rows[0] if "loss" in name or "validation" in name):
        points = [(float(row["step"]), float(row[name])) for row in rows if row[name]]
        line = hv.Curve(points).opts(color=_BLUE) * hv.Scatter(points).opts(color=_BLUE, size=4)
        score = name.removeprefix("validation_")
        label = name.replace(score, METRIC_NAMES.get(score, score)).replace("_", " ")
        charts.append(_with_axes(line, "step", label, height=220))
    return charts


def _roc(held_out: HeldOut) -> Dimensioned:
    from sklearn.metrics import roc_curve

    lines = []
    for k, (name, logits) in reversed(list(enumerate(held_out.outputs.items()))):
        points = roc_curve(held_out.clouds.labels, logits[:, 1] - logits[:, 0])[:2]
        line = hv.Curve(points, label="sdnlab" if name == MODEL else name)
        lines.append(line.opts(color=Category10_10[k], line_width=1.2 if k else 3))
    picture = hv.Overlay(lines).opts(legend_position="bottom_right")
    return _with_axes(picture, "false positive rate", "true positive rate")


def _subsample(clouds: Clouds) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(len(clouds))[:_MOST])


def _dots(x: NDArray, y: NDArray, names: ArrayLike, **label: str) -> Dimensioned:
    dots = hv.Scatter((x, y, names), "x", ["y", "sample"], **label)
    return dots.opts(size=7 if len(x) < 300 else 4, alpha=0.75, hover_tooltips=["sample"])


def _diagonal(*values: np.ndarray) -> Dimensioned:
    most = float(np.max(values))
    return hv.Curve([(0, 0), (most, most)]).opts(color=_GREY, line_width=1)


def _with_axes(picture: Dimensioned, x: str, y: str, *, height: int = 320) -> Dimensioned:
    x, y = (label.replace("$", "＄").replace("\\", "⧵") for label in (x, y))  # or Bokeh takes TeX
    frame = {"width": 340, "height": height, "padding": 0.06, "show_grid": True}
    for layer in picture.traverse():  # without a toolbar, each tool would be built for nothing
        layer.opts(default_tools=[])
    return picture.opts(xlabel=x, ylabel=y, toolbar=None, title="", active_tools=[], **frame)
