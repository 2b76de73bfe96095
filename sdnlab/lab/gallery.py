"""The labs' examples and models, loaded once and shared by all visitors."""

import os
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sdnlab.data import open_dataset
from sdnlab.data.clouds import Clouds
from sdnlab.data.mnist import bundled_digits
from sdnlab.data.shapes import SHAPES, build_shape
from sdnlab.errors import InputError
from sdnlab.lab.channel import pack
from sdnlab.measure import Measure
from sdnlab.models import Classifier, Scaling, load
from sdnlab.training.scores import all_logits, confusion

UNSURE = 0.5
"""`digits` was trained to spread its belief on scribbles: below this, a lab says so."""

model = cache(load)
digits = cache(bundled_digits)
shape = cache(build_shape)


@cache
def local_shapes() -> tuple[Clouds, tuple[str, ...]] | None:
    """The 3-D data set that `sdnlab serve --data` named, and its classes."""
    if not (path := os.environ.get("SDNLAB_DATA")):
        return None
    data = open_dataset(path)
    if data.train.dimension != 3:
        raise InputError(f"the lab browses 3-D shapes, but {path} is {data.train.dimension}-D")
    clouds = data.test or data.split("all")
    return clouds.select(np.argsort(clouds.labels, kind="stable")), data.classes


def fitted(cloud: Measure) -> Measure:
    """For the stage: centred, and 0.66 across in 2-D or within the unit ball in 3-D."""
    centre, unit = framing(cloud)
    return cloud.with_points((cloud.points - centre) / unit)


def framing(cloud: Measure) -> tuple[Tensor, float]:
    """The place and the length that `fitted` takes to 0 and 1."""
    low, high = cloud.points.aminmax(dim=0)
    centre = (low + high) / 2
    if cloud.dimension == 2:
        return centre, (high - low).max().item() / 0.66 or 1
    return centre, (cloud.points - centre).norm(dim=-1).max().item() or 1


def from_canvas(drawn: Measure, scaling: Scaling) -> Measure:
    """A drawing in a model's units. Under a fixed scaling, the canvas spans ±2.5 deviations."""
    return scaling.undo(drawn.with_points(5 * drawn.points)) if scaling.kind == "fixed" else drawn


def confidences(classifier: Classifier, chances: Tensor) -> dict[str, Any]:
    """For `static/confidences.js`."""
    unsure = chances.max().item() < UNSURE
    return {"classes": classifier.classes, "chances": chances.tolist(), "unsure": unsure}


def digit_card(index: int) -> dict[str, Any]:
    label = int(digits().labels[index])
    return {"example": index, "label": label, "points": pack(fitted(digits()[index]).points)}


@cache
def cards() -> dict[str, Any]:
    """What the page offers: the first bundled digit of each class, and the shapes."""
    local = local_shapes()
    firsts = np.unique(digits().labels, return_index=True)[1]
    offer: dict[str, Any] = {
        "digits": [digit_card(int(index)) for index in firsts],
        "digitCount": len(digits()),
        "shapes": [
            {"shape": name, "points": pack(fitted(shape(name)).points[:400])} for name in SHAPES
        ],
        "local": None,
    }
    if local:
        labels, starts = np.unique(local[0].labels, return_index=True)
        names = [local[1][label] for label in labels]
        offer["local"] = {"count": len(local[0]), "classes": names, "starts": starts.tolist()}
    return offer


@cache
def mistakes() -> dict[str, Any]:
    """The confusion matrix of `digits` on the bundled digits, and each one that it misreads."""
    logits, labels = all_logits(model("digits"), digits()), torch.from_numpy(digits().labels)
    guesses = logits.argmax(-1)
    wrong = (guesses != labels).nonzero().flatten().tolist()
    return {
        "matrix": confusion(logits, labels).tolist(),
        "cards": [{**digit_card(index), "guess": int(guesses[index])} for index in wrong],
    }
