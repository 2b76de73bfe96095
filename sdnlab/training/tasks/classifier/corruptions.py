"""A classifier's scores on damaged shapes, by the protocol of Ren et al. (2022)."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

import numpy as np

from sdnlab.data.clouds import Clouds
from sdnlab.data.corruptions import KINDS, LEVELS, corrupt
from sdnlab.measure import Measure
from sdnlab.models import Classifier
from sdnlab.training.task import Scores
from sdnlab.training.tasks.classifier.scores import evaluate

_DGCNN = dict(zip(KINDS, (0.906, 0.684, 0.785, 0.752, 0.793, 0.705, 0.725), strict=True))
"""DGCNN's published accuracies on ModelNet40, as means over the levels."""


def transform_clouds(clouds: Clouds, change: Callable[..., Measure], *seed: int) -> Clouds:
    """Return the clouds, each passed through `change(cloud, rng=...)`."""
    rng = np.random.default_rng([0, *seed])
    return Clouds.pack([change(clouds[k], rng=rng) for k in range(len(clouds))], clouds.labels)


def evaluate_corruptions(model: Classifier, clouds: Clouds, classes: Sequence[str]) -> Scores:
    """Return the error under each corruption over DGCNN's, and `mce`, the mean of those."""
    from tqdm import tqdm

    found: Scores = {}
    for k, kind in enumerate(tqdm(KINDS, desc="corruptions", disable=None, leave=False)):
        damaged = (
            transform_clouds(clouds, partial(corrupt, kind=kind, level=n), k, n) for n in LEVELS
        )
        accuracy = fmean(levels := [evaluate(model, each, classes)["accuracy"] for each in damaged])
        ratio = (1 - accuracy) / (1 - _DGCNN[kind])
        found[kind] = {"accuracy": accuracy, "levels": levels, "error_ratio": ratio}
    return {"mce": fmean(each["error_ratio"] for each in found.values()), "corruptions": found}
