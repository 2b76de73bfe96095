"""What the Train lab draws: some of the data, the network's layers, and each task's own picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from markupsafe import Markup
from torch import Tensor

from sdnlab.data.builtin.flocks import PAPER_VELOCITIES, paper_scene, random_scene
from sdnlab.data.snapshots import Snapshots
from sdnlab.data.tracks import Tracks
from sdnlab.dynamics import rollout
from sdnlab.lab.components import thumbnails
from sdnlab.lab.components.contours import contours
from sdnlab.lab.components.layers import Layer, Lines, Points
from sdnlab.lab.components.readings import figure, matrix
from sdnlab.lab.components.thumbnails import Card
from sdnlab.lab.flow import learnt
from sdnlab.lab.inputs.framing import fitted, framing, planar
from sdnlab.lab.inputs.models import StoredModel
from sdnlab.lab.manifold.codes import decoded_grid
from sdnlab.lab.train.plane import Plane, is_wide
from sdnlab.measure import Measure
from sdnlab.models import (
    Architecture,
    Autoencoder,
    FlockPredictor,
    Generator,
    LearntFlow,
    LearntMotion,
    Model,
    Predictor,
    Regressor,
)
from sdnlab.models.committee import MEMBERS
from sdnlab.models.encoder import Encoder
from sdnlab.models.trunks import Stack
from sdnlab.perturb import subsample
from sdnlab.training.plan import Data
from sdnlab.training.task import Task
from sdnlab.training.tasks.classifier import ClassifyTask
from sdnlab.training.tasks.classifier.scores import confusion
from sdnlab.training.tasks.flock import FlockTask
from sdnlab.training.tasks.flow import FlowTask
from sdnlab.training.tasks.gan import GanTask
from sdnlab.training.tasks.motion import MotionTask
from sdnlab.training.tasks.predictor import PredictTask
from sdnlab.training.tasks.regressor import RegressTask
from sdnlab.training.tasks.vae import VaeTask

_CARDS, _CARD_POINTS, _MOST_DOTS = 10, 200, 600
_MOST_CLASSES = 40  # of a confusion matrix


def cards(data: Data) -> list[Card]:
    """Return a few clouds, in a plane: each class in turn, each pair, or each snapshot."""
    rng = np.random.default_rng(0)
    if data is None:
        scenes = [paper_scene(PAPER_VELOCITIES[0], _CARD_POINTS, rng)]
        scenes += [random_scene(_CARD_POINTS, rng) for _ in range(_CARDS - 1)]
        return [_card(fitted(_flat(scene)), "") for scene in scenes]
    if isinstance(data, Snapshots):
        return _in_time(data.clouds[:_CARDS], data.times)
    if isinstance(data, Tracks):
        frames = np.unique(np.quantile(data.frames, np.linspace(0, 1, _CARDS), method="nearest"))
        return _in_time(
            [Measure(data.positions[data.seen(f)]) for f in frames], [*map(data.time, frames)]
        )
    clouds, classes = data[0].train, data[0].classes
    rank = np.empty(len(clouds), int)
    for label in np.unique(clouds.labels):
        rank[clouds.labels == label] = np.arange(np.count_nonzero(clouds.labels == label))
    show = Plane.of(data[0]) if is_wide(data) else lambda cloud: fitted(_flat(cloud))
    if clouds.after is not None:
        sides = [*zip((clouds, clouds.after), classes, strict=True)]
        found = [
            (side[k], name) for k in range(min(len(clouds), _CARDS // 2)) for side, name in sides
        ]
    else:
        order = np.lexsort([clouds.labels, rank])[:_CARDS]
        targets = clouds.targets
        names = (
            classes[clouds.labels[k]] if targets is None else figure(targets[k, 0]) for k in order
        )
        found = [(clouds[k], name) for k, name in zip(order, names, strict=True)]
    return [_card(show(subsample(cloud, _CARD_POINTS, rng)), name) for cloud, name in found]


def _in_time(clouds: Sequence[Measure], times: Sequence[float]) -> list[Card]:
    rng = np.random.default_rng(0)
    some = [_flat(subsample(cloud, _CARD_POINTS, rng)) for cloud in clouds]
    centre, unit = framing(Measure(torch.cat([cloud.points for cloud in some])))
    placed = (cloud.with_points((cloud.points - centre) / unit) for cloud in some)
    return [_card(cloud, f"t = {t:g}") for cloud, t in zip(placed, times, strict=False)]


def _flat(cloud: Measure) -> Measure:
    return cloud.with_points(planar(cloud.points))


def _card(cloud: Measure, caption: str) -> Card:
    return Card(thumbnails.of_cloud(cloud, 3.4), caption)


def diagram(model: Model, critic: Architecture | None, *, tentative: bool = False) -> Markup:
    """Draw the network from left to right. If `tentative`, the data's widths are not known yet."""
    parts, items = _parts(model), []
    if critic:
        (kind, name, width), *rest = _trunk(critic)
        parts += [(kind, f"Critic: {name.lower()}", width), *rest, ("vector", "Real?", 1)]
    cloud = "measure", "Cloud", model.dimension
    unknown = [parts.index(cloud)] if critic else [0, len(parts) - 1]
    item = Markup(
        '<li><div><div class="{}" style="height:{:.0f}%">{}</div></div><span>{}</span></li>'
    )
    for k, (kind, name, width) in enumerate(parts):
        shown = "?" if tentative and k in unknown else width
        items.append(item.format(kind, min(22 + 8.5 * math.log2(width), 100), shown, name))
    whole = Markup('<ol class="layers {}" aria-label="Layers, and the width of each">{}</ol>')
    return whole.format("tentative" if tentative else "", Markup().join(items))


def _parts(model: Model) -> list[tuple[str, str, int]]:
    """Return each layer's name and width, after whether it gives a measure or a vector."""
    parts = [("measure", "Cloud", model.dimension)]
    if isinstance(model, Encoder):
        parts += (
            _stack(model.trunk) if isinstance(model.trunk, Stack) else _trunk(model.architecture)
        )
        if isinstance(model, Autoencoder):
            parts += _decoder(model)
        elif isinstance(model, Regressor):
            parts += [("vector", "Numbers", len(model.targets))]
        else:
            parts += [("vector", "Classes", model.output.out_features)]
    elif isinstance(model, Generator):
        parts = _decoder(model)
    elif isinstance(model, Predictor):
        name = "All pairs" if model.interact else "Pointwise"
        parts += [("measure", name, width) for width in model.widths]
        parts += [("measure", "Cloud", model.dimension)]
    elif isinstance(model, FlockPredictor):
        parts += [("measure", "All pairs", width) for width in model.widths]
        parts += [("measure", "Pointwise", model.hidden), ("measure", "Limit", 2)]
    elif isinstance(model, LearntFlow):
        parts += [("measure", "Potential", width) for width in model.widths]
        if model.reaches:
            parts += [("measure", "Pairs", len(model.reaches))]
        parts += [("measure", "+ Noise", model.dimension), ("measure", "Again ↺", model.dimension)]
    elif isinstance(model, LearntMotion):
        parts += [("measure", "All pairs", width) for width in model.widths]
        parts += [("measure", "+ Own", model.widths[-1])]
        if model.walls:
            parts += [("measure", "+ Walls", model.widths[-1])]
        parts += [("measure", "Again ↺", model.dimension)]
    return parts


def _stack(trunk: Stack) -> list[tuple[str, str, int]]:
    return [
        ("measure" if step.atoms else "vector", step.block.kind.title(), step.channels)
        for step in trunk.steps
    ]


def _trunk(shape: Architecture) -> list[tuple[str, str, int]]:
    kinds = ["Local"] * len(shape.radii) + ["All pairs"] * len(shape.widths)
    kinds = ["Pointwise"] * len(kinds) if shape.trunk in ("deep-sets", "pointnet") else kinds
    kinds = [f"{MEMBERS} members"] if shape.trunk == "committee" else kinds
    return [
        *(("measure", *block) for block in zip(kinds, shape.widths, strict=False)),
        ("vector", "Integrate", shape.features),
        *(("vector", "Dense", width) for width in shape.head),
    ]


def _decoder(model: Autoencoder | Generator) -> list[tuple[str, str, int]]:
    return [
        ("vector", "Code", model.latent),
        ("vector", "Dense", model.decoding.dense[-1]),
        ("measure", "+ Noise", model.decoding.width),
        ("measure", "Cloud", model.dimension),
    ]


def with_data(task: Task, model: Model) -> StoredModel:
    """Return the model with what its own lab shows of the data, if that is light enough to keep."""
    if isinstance(task, VaeTask) and len(task.validation.points) < 200_000:
        return StoredModel(model, task.validation, task.classes)
    if isinstance(task, GanTask):
        return StoredModel(model, classes=task.classes)
    if isinstance(task, MotionTask) and len(task.data.frames) < 100_000:
        return StoredModel(model, tracks=task.data)
    if isinstance(task, FlowTask):
        return StoredModel(model, snapshots=task.individuals())
    return StoredModel(model)


@dataclass(frozen=True)
class Picture:
    """A picture of a model is layers for a stage, or else a table."""

    layers: tuple[Layer, ...] = ()
    view: tuple[float, ...] = (0, 0, 1, 1)
    caption: str = "It appears once training starts"
    table: str = ""


WITHOUT_DATA = Picture(caption="Its picture needs the run that made it")


@torch.no_grad()
def picture(task: Task | None, model: Model) -> Picture:
    """Draw a model that is on the CPU, with the data of its task if that has just validated it."""
    if isinstance(task, ClassifyTask):
        counts = confusion(task.last_logits, torch.from_numpy(task.validation.labels))
        shown, caption = slice(_MOST_CLASSES), "True class down, answer across"
        return Picture(
            table=matrix(counts[shown, shown].tolist(), task.model.classes[shown], caption)
        )
    if isinstance(task, RegressTask):
        assert task.validation.targets is not None
        dots = np.column_stack([task.validation.targets[:, 0], task.last_outputs[:, 0]])[
            :_MOST_DOTS
        ]
        dots = (dots - task.model.units.centre[0]) / task.model.units.scale[0]
        low, high = dots[:, 0].min() - 0.3, dots[:, 0].max() + 0.3
        layers: tuple[Layer, ...] = (
            Lines([[[low, low], [high, high]]], "muted"),
            Points(dots.clip(low, high), pixels=3),
        )
        view = (low + high) / 2, (low + high) / 2, 0.55 * (high - low), 0.62 * (high - low)
        return Picture(layers, tuple(map(float, view)), "True number across, answer up")
    if isinstance(task, PredictTask):
        held, rng = task.validation, np.random.default_rng(0)
        assert isinstance(model, Predictor) and held.after is not None
        start, end = (subsample(side[0], _MOST_DOTS, rng) for side in (held, held.after))
        sides = [task.clouds.points, task.after.points]
        show = Plane(sides, ()) if model.dimension > 3 else model.scaling
        caption = "Grey: before. Orange: after. Blue: predicted"
        return _clouds(caption, *(planar(show(c).points) for c in (start, end, model(start))))
    if isinstance(model, Autoencoder):
        grid = decoded_grid(model, 0.6, range(-3, 3), range(-3, 3))
        return Picture((grid.dots,), (0, -0.25, 1.85, 2.15), "Decoded on a grid of codes")
    if isinstance(model, Generator):
        codes = np.random.default_rng(0).standard_normal((15, model.latent))
        cells = torch.cartesian_prod(torch.arange(-1.0, 2), torch.arange(-2.0, 3))
        layers = (Points(generated(model, torch.from_numpy(codes), cells), pixels=1.3),)
        return Picture(layers, (0, -0.2, 1.55, 2.75), "Made from random codes")
    if isinstance(task, FlockTask):
        scene, limit = task.validation.birds[0], task.validation.limits[0]
        caption = "Grey: start. Orange: true. Blue: predicted"
        return _clouds(caption, scene[:, :2], limit, model(Measure(scene)).points)
    if isinstance(task, MotionTask):
        assert isinstance(model, LearntMotion)
        tracks, frame, ahead = task.data, task.frames[len(task.frames) // 2], task.recipe.horizon
        birds = model.start(tracks, frame)
        real = torch.from_numpy(tracks.positions[tracks.seen(frame + ahead)])
        places = birds.points, real, rollout(model, birds, ahead).points
        caption = "Grey: start. Orange: recorded. Blue: predicted"
        return _clouds(
            caption, *((each[:, :2] - real[0, :2]) / model.recording.spacing for each in places)
        )
    if isinstance(task, FlowTask):
        assert isinstance(model, LearntFlow)
        flow = learnt.showing(model, task.individuals())
        axes, last = learnt.plane(flow), learnt.course(flow, 0)[0][-1].cloud.points
        first, *_, final = flow.examples @ axes
        landscape = contours(lambda x: flow.potential(x @ axes.T), 3, 2.4)
        caption = "Orange: last snapshot. Blue: flowed there"
        return _clouds(caption, first, final, last @ axes, under=landscape)
    return Picture(caption="This task has no picture") if task else WITHOUT_DATA


def generated(model: Generator, codes: Tensor, cells: Tensor) -> Tensor:
    """Return the points of each code's cloud, shrunk into the unit square about its cell."""
    return (cells[:, None] + planar(model.decode_scaled(codes, 150).points) / 5.5).flatten(0, 1)


def _clouds(caption: str, *clouds: Tensor, under: Sequence[Layer] = ()) -> Picture:
    """Draw a cloud's start, its true end and its predicted end, framed by the first two."""
    low, high = torch.cat(clouds[:2]).aminmax(dim=0)
    half = ((high - low) * torch.tensor([0.58, 0.66])).clamp_min(1e-3)
    colours = zip(clouds, ("neutral", "warm", "accent"), strict=True)
    dots = [Points(points, colour, pixels=2, alpha=0.8) for points, colour in colours]
    return Picture((*under, *dots), (*((low + high) / 2).tolist(), *half.tolist()), caption)
