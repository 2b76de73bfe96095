"""One cloud of many dimensions, in a plane of the visitor's choice, as the model sees it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.errors import InputError, collected
from sdnlab.lab.components.layers import Layer, Points
from sdnlab.lab.inputs.models import StoredModel
from sdnlab.lab.train.data import data_of
from sdnlab.lab.train.plane import Plane, is_wide
from sdnlab.lab.train.settings import MOST_SAMPLES, TrainSettings
from sdnlab.measure import Measure
from sdnlab.models import Classifier, Predictor, Regressor
from sdnlab.perturb import subsample
from sdnlab.training.tasks.regressor import sizes_for

_ATOMS = 1000


@dataclass(frozen=True)
class Inside:
    layers: tuple[Layer, ...]
    caption: str
    axes: tuple[str, ...]
    samples: tuple[str, ...]


def inside(state: TrainSettings, latest: StoredModel | None) -> Inside | None:
    """Return a picture of a held-out cloud, if the data has more than three dimensions."""
    try:
        data: Any = data_of(state)
    except InputError:
        return None
    if not is_wide(data):
        return None
    clouds, plane = data[0].validation or data[0].train, Plane(data[0])
    k, model = min(state.sample, len(clouds) - 1), latest and latest.model
    cloud = subsample(clouds[k], _ATOMS, np.random.default_rng(0))

    def dots(some: Measure, *colour: Any, **how: Any) -> Points:
        size = float(np.clip(40 / some.size**0.5, 1.8, 5))
        return Points(plane(some, state.across, state.up), *colour, pixels=size, **how)

    layers, caption = [dots(cloud, "neutral")], "Train to see what the answer rests on"
    fits = getattr(model, "columns", None) == data[0].columns
    with collected():  # the run has said it
        if not (fits and model and model.dimension == cloud.dimension):
            pass
        elif isinstance(model, Predictor) and clouds.after is not None:
            after = subsample(clouds.after[k], _ATOMS, np.random.default_rng(0))
            layers += [dots(after, "warm"), dots(model.predict(cloud), "accent")]
            caption = "Orange: after. Blue: predicted"
        elif isinstance(model, Classifier | Regressor):
            effect, caption = _effect(model, cloud, clouds, k)
            order = np.argsort(abs(effect))
            shades = 1 + (effect / (np.quantile(abs(effect), 0.98) or 1)).clip(-1, 1)[order]
            cloud = Measure(cloud.points[order], cloud.weights[order])
            layers = [dots(cloud, ("warm", "neutral", "accent"), shades=shades)]
    return Inside(tuple(layers), caption, plane.names, _names(clouds, data[0]))


def _effect(
    model: Classifier | Regressor, cloud: Measure, clouds: Clouds, k: int
) -> tuple[NDArray, str]:
    if isinstance(model, Classifier):
        label = model.classes[int(model.predict(cloud).argmax())]
        return model.attribution(cloud, label).numpy(), f"Blue speaks for “{label}”"
    size = None if (sizes := sizes_for(model, clouds)) is None else sizes[k]
    return model.attribution(cloud, None, size).numpy(), f"Blue raises “{model.targets[0]}”"


def _names(clouds: Clouds, data: Dataset) -> tuple[str, ...]:
    is_labelled = not data.targets and clouds.after is None
    return tuple(
        f"{k + 1}. {clouds.names[k] if clouds.names else ''}"
        + (f" ({data.classes[clouds.labels[k]]})" if is_labelled else "")
        for k in range(min(len(clouds), MOST_SAMPLES))
    )
