"""What the Train lab draws: some of the data, the network's layers, and each task's own picture."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sdnlab.data.clouds import Clouds
from sdnlab.data.flocks import PAPER_VELOCITIES, paper_scene, random_scene
from sdnlab.data.snapshots import Snapshots
from sdnlab.lab import flow_learnt, gallery, manifold
from sdnlab.lab.channel import pack
from sdnlab.lab.contours import contours
from sdnlab.measure import Measure
from sdnlab.models import Autoencoder, FlockPredictor, LearntFlow, Model
from sdnlab.models.encoder import Encoder
from sdnlab.perturb import subsample
from sdnlab.training.classify import ClassifyTask
from sdnlab.training.flock import FlockTask
from sdnlab.training.plan import Data
from sdnlab.training.scores import confusion
from sdnlab.training.task import Task
from sdnlab.training.vae import VaeTask

_CARDS, _CARD_POINTS = 10, 200
_MOST_CLASSES = 40  # of a confusion matrix


def cards(data: Data) -> list[dict[str, str]]:
    """A few clouds, by their first two coordinates: each class in turn, or each snapshot."""
    rng = np.random.default_rng(0)
    if data is None:
        scenes = [paper_scene(PAPER_VELOCITIES[0], _CARD_POINTS, rng)]
        scenes += [random_scene(_CARD_POINTS, rng) for _ in range(_CARDS - 1)]
        return [_card(gallery.fitted(_flat(scene)), "") for scene in scenes]
    if isinstance(data, Snapshots):
        some = [_flat(subsample(cloud, _CARD_POINTS, rng)) for cloud in data.clouds[:_CARDS]]
        centre, unit = gallery.framing(Measure(torch.cat([cloud.points for cloud in some])))
        placed = (cloud.with_points((cloud.points - centre) / unit) for cloud in some)
        return [_card(cloud, f"t = {t:g}") for cloud, t in zip(placed, data.times, strict=False)]
    clouds, classes = data[0].train, data[0].classes
    rank = np.empty(len(clouds), int)
    for label in np.unique(clouds.labels):
        rank[clouds.labels == label] = np.arange(np.count_nonzero(clouds.labels == label))
    return [
        _card(
            gallery.fitted(_flat(subsample(clouds[k], _CARD_POINTS, rng))),
            classes[clouds.labels[k]],
        )
        for k in np.lexsort([clouds.labels, rank])[:_CARDS]
    ]


def _flat(cloud: Measure) -> Measure:
    return cloud.with_points(manifold.planar(cloud.points))


def _card(cloud: Measure, caption: str) -> dict[str, str]:
    return {"points": pack(cloud.points), "caption": caption}


def layers(model: Model) -> list[dict[str, Any]]:
    """The network from left to right. Each part gives a measure or a vector, of some width."""
    parts = [("measure", "Cloud", model.dimension)]
    if isinstance(model, Encoder):
        shape = model.architecture
        kinds = ["Local"] * len(shape.radii) + ["All pairs"] * len(shape.widths)
        kinds = ["Pointwise"] * len(kinds) if shape.trunk in ("deep-sets", "pointnet") else kinds
        parts += [("measure", *block) for block in zip(kinds, shape.widths, strict=False)]
        parts += [("vector", "Integrate", shape.features)]
        parts += [("vector", "Dense", width) for width in shape.head]
        if isinstance(model, Autoencoder):
            parts += [
                ("vector", "Code", model.latent),
                ("vector", "Dense", model.decoding.dense[-1]),
            ]
            parts += [("measure", "+ Noise", model.decoding.width)]
            parts += [("measure", "Cloud", model.dimension)]
        else:
            parts += [("vector", "Classes", model.output.out_features)]
    elif isinstance(model, FlockPredictor):
        parts += [("measure", "All pairs", width) for width in model.widths]
        parts += [("measure", "Pointwise", model.hidden), ("measure", "Limit", 2)]
    elif isinstance(model, LearntFlow):
        parts += [("measure", "Potential", width) for width in model.widths]
        parts += [("measure", "Pairs", len(model.reaches))] * bool(model.reaches)
        parts += [("measure", "+ Noise", model.dimension), ("measure", "Again ↺", model.dimension)]
    return [dict(zip(("kind", "name", "width"), part, strict=True)) for part in parts]


def parameter_count(model: nn.Module) -> int:
    return sum(tensor.numel() for tensor in model.parameters())


def examples_of(task: Task) -> tuple[Clouds | None, tuple[str, ...]]:
    """What the Manifold lab shows of a VAE's data, if that is light enough to keep."""
    if isinstance(task, VaeTask) and len(task.validation.points) < 200_000:
        return task.validation, task.classes
    return None, ()


@torch.no_grad()
def picture(task: Task, model: Model) -> dict[str, Any]:
    """After `task.validate()`, for a copy of its model on the CPU."""
    if isinstance(task, ClassifyTask):
        matrix = confusion(task.last_logits, torch.from_numpy(task.validation.labels))
        shown = slice(_MOST_CLASSES)
        return {"matrix": matrix[shown, shown].tolist(), "classes": task.model.classes[shown]}
    if isinstance(model, Autoencoder):
        return {"grid": manifold.decoded_grid(model, 0.6, range(-3, 3), range(-3, 3))}
    if isinstance(task, FlockTask):
        birds, limit = task.validation.birds[0], task.validation.limits[0]
        return _clouds(neutral=birds[:, :2], warm=limit, accent=model(Measure(birds)).points)
    assert isinstance(model, LearntFlow)
    axes, last = flow_learnt.plane(model), flow_learnt.course(model, 0)[1][-1].points
    first, *_, final = model.examples @ axes
    landscape = contours(lambda x: model.potential(x @ axes.T), 3, 2.4)
    return {**_clouds(neutral=first, warm=final, accent=last @ axes), "contours": landscape}


def _clouds(**by_colour: Tensor) -> dict[str, Any]:
    return {"clouds": [[colour, pack(points)] for colour, points in by_colour.items()]}
