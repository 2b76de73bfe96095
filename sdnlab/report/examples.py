"""A few samples, with the points that a prediction rests on, or with the predicted cloud."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds
from sdnlab.measure import Measure
from sdnlab.models import Classifier, Predictor, Regressor
from sdnlab.projection import principal_plane
from sdnlab.training.metrics import MODEL
from sdnlab.training.supervised import HeldOut
from sdnlab.training.tasks.regressor import sizes_for

_SAMPLES, _ATOMS, _SHOWN, _LISTED, _COLUMNS = 4, 20_000, 1500, 8, 5

ReportedModel = Classifier | Regressor | Predictor


@dataclass
class Example:
    """One sample, as the report shows it."""

    title: str
    axes: list[str]
    layers: dict[str, NDArray]
    """Each layer's rows of two coordinates, and then the attribution if there is one."""
    top: list[list[str]] = field(default_factory=list)
    """The points of highest attribution, as a table with a heading."""


def choose_examples(model: ReportedModel, held_out: HeldOut) -> list[Example]:
    """Return each class's surest sample, the highest and lowest prediction, or the first pairs."""
    clouds, outputs = held_out.clouds, held_out.outputs[MODEL]
    if isinstance(model, Predictor):
        return [
            _prediction_example(model, clouds, k) for k in range(min(len(clouds), _SAMPLES // 2))
        ]
    if isinstance(model, Classifier):
        margins = outputs - outputs.mean(1, keepdims=True)
        present = np.unique(clouds.labels)[:_SAMPLES]
        best = [int(np.where(clouds.labels == c, margins[:, c], -np.inf).argmax()) for c in present]
        return [
            _attribution_example(model, clouds, k, model.classes[clouds.labels[k]]) for k in best
        ]
    ends = dict.fromkeys([int(outputs[:, 0].argmax()), int(outputs[:, 0].argmin())])
    sizes = sizes_for(model, clouds)
    input_sizes = [None] * len(clouds) if sizes is None else sizes
    return [_attribution_example(model, clouds, k, model.targets[0], input_sizes[k]) for k in ends]


def name_of(clouds: Clouds, k: int) -> str:
    """Return a cloud's name, or its index if it has none."""
    return clouds.names[k] if clouds.names else str(k)


def _attribution_example(
    model: Classifier | Regressor, clouds: Clouds, k: int, towards: str, size: float | None = None
) -> Example:
    rows, cloud = _subsample(clouds.whole(k), _ATOMS)
    if isinstance(model, Regressor):
        effects = model.attribution(cloud, towards, size).numpy()
    else:
        effects = model.attribution(cloud, towards).numpy()
    scaled = model.scaling(cloud)
    best, names = np.argsort(-effects)[:_LISTED], _column_names(model)
    shown_columns = np.sort(np.argsort(-abs(scaled.points[best].mean(0).numpy()))[:_COLUMNS])
    top = [["point", "attribution", *(names[c] for c in shown_columns)]]
    for row in best:
        values = effects[row], *cloud.points[row, shown_columns].tolist()
        top.append([str(rows[row]), *(f"{value:.4g}" for value in values)])
    axes, (places,) = _in_plane(model, [cloud])
    shown = np.union1d(np.arange(cloud.size)[:: -(-cloud.size // _SHOWN)], best)
    dots = np.column_stack([places, effects])[shown[np.argsort(abs(effects[shown]))]]
    return Example(f"Sample {name_of(clouds, k)}, towards {towards}", axes, {"": dots}, top)


def _prediction_example(model: Predictor, pairs: Clouds, k: int) -> Example:
    assert pairs.after is not None
    before, after = (_subsample(side[k], _SHOWN // 2)[1] for side in (pairs, pairs.after))
    axes, places = _in_plane(model, [before, after, model(before)])
    layers = dict(zip(("before", "after", "predicted"), places, strict=True))
    return Example(f"Sample {name_of(pairs, k)}", axes, layers)


def _subsample(cloud: Measure, most: int) -> tuple[NDArray, Measure]:
    live = np.flatnonzero(cloud.weights.numpy())
    rows = np.sort(np.random.default_rng(0).permutation(live)[:most])
    return rows, Measure(cloud.points[rows], cloud.weights[rows])


def _column_names(model: ReportedModel) -> list[str]:
    return list(model.columns) or [f"column {k}" for k in range(model.dimension)]


def _in_plane(model: ReportedModel, clouds: list[Measure]) -> tuple[list[str], list[NDArray]]:
    """Return two axes' names and the clouds on them: spatial columns, or principal components."""
    if model.dimension in (2, 3) or model.columns[:2] == ("x", "y"):
        return _column_names(model)[:2], [cloud.points.detach().numpy()[:, :2] for cloud in clouds]
    scaled = [model.scaling(cloud).points.detach().numpy() for cloud in clouds]
    centre, axes = principal_plane(np.concatenate(scaled))
    return ["PC 1", "PC 2"], [(points - centre) @ axes for points in scaled]
