"""The pieces of work that are checked and timed. Each is made alike on any device."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sdnlab import Measure, dynamics, kernels, nn, sinkhorn, wasserstein
from sdnlab.bundled import ASSETS
from sdnlab.data.builtin import school
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.snapshots import Snapshots
from sdnlab.kernels.backend import Path
from sdnlab.models import Classifier, LearntFlow
from sdnlab.models.checkpoint import build, shipped
from sdnlab.models.trunks import Architecture, Blocks
from sdnlab.training import Plan
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.task import Task
from sdnlab.training.tasks import TASKS
from sdnlab.training.tasks.classifier import ClassifyTask
from sdnlab.training.tasks.flock import FlockTask
from sdnlab.training.trainer import Trainer

Case = Callable[[torch.device, Path], list[Tensor]]


def quickest(device: torch.device) -> Path:
    return "torch" if device.type == "cpu" and not find_spec("numba") else "compiled"


def load(name: str) -> Any:
    """`sdnlab.load`, without the safetensors library. The shipped files hold only float32."""
    content = bytearray((ASSETS / f"{name}.safetensors").read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    table, tensors = json.loads(content[8:start]), {}
    header = json.loads(table.pop("__metadata__")["sdnlab"])
    for key, entry in table.items():
        first, last = (start + offset for offset in entry["data_offsets"])
        values = np.frombuffer(content[first:last], {"F32": "<f4"}[entry["dtype"]])
        tensors[key] = torch.from_numpy(values).view(entry["shape"])
    return build(tensors, header)


def cloud(device: torch.device, *shape: int, draw: Callable = torch.randn) -> Measure:
    points, weights = draw(shape), torch.rand(shape[:-1]) + 0.5
    return Measure(*(tensor.to(device).requires_grad_() for tensor in (points, weights)))


def task(name: str, batch: int, points: int) -> Task:
    """Return a task, or a classifier with the recipe of that name, on generated clouds.

    A shape is the surface of an ellipsoid, where an atom has as many neighbours as in ModelNet.
    """
    torch.manual_seed(0)
    size: dict[str, Any] = {"batch": batch, "steps": 9999}
    if name == "motion":
        return Plan(name, **size).make(school.simulated(points, 60))
    if name == "flock":
        recipe: Any = TASKS["flock"].recipes["small"]
        schedule = replace(recipe.schedule, steps=size["steps"])
        return FlockTask(replace(recipe, schedule=schedule, scenes=2 * batch, birds=points))
    made = [Measure(torch.randn(2 * points, 2)) for _ in range(max(2 * batch, 3))]
    if name.startswith("shapes"):
        spheres = normalize(torch.randn(len(made), 2 * points, 3), dim=2)
        made = [Measure(sphere * (0.15 + torch.rand(3))) for sphere in spheres]
    clouds = Clouds.pack(made, np.arange(len(made)) % 2)
    clouds = replace(clouds, targets=np.arange(len(made), dtype=float)[:, None], after=clouds)
    data = Dataset("own", ("a", "b"), clouds, clouds, targets=("number",))
    if name == "flow":
        return Plan(name, points=points, **size).make(Snapshots((0, 1, 2), tuple(made[:3])))
    if name == "vae":
        return Plan(name, "general", latent=4, points=points, **size).make(data)
    if name in TASKS:
        return Plan(name, "general", points=points, **size).make(data)
    recipe = TASKS["classifier"].recipes[name]
    recipe = replace(recipe, batch=batch, points=(points,), scribbles=0)
    return ClassifyTask(recipe, [data])


def trainer(task: Task, device: torch.device, path: Path) -> Trainer:
    made = Trainer(task, ProcessGroup(device))
    made.path = path
    return made


def _both_passes(function: Callable, *clouds: Measure) -> list[Tensor]:
    result = function(*clouds)
    values = result.points if isinstance(result, Measure) else result
    inputs = [tensor for c in clouds for tensor in (c.points, c.weights)]
    inputs += function.parameters() if isinstance(function, torch.nn.Module) else ()
    upstream = torch.randn(values.shape).to(values.device)
    slopes = torch.autograd.grad(values, inputs, upstream, allow_unused=True)
    return [values, *(slope for slope in slopes if slope is not None)]


def _block(make: Callable, shape: tuple[int, ...], device: torch.device, _: Path) -> list[Tensor]:
    return _both_passes(make().to(device), cloud(device, *shape))


def _layers(n: int, device: torch.device, _: Path) -> list[Tensor]:
    trunk = Blocks(3, Architecture(widths=(24, 40), power=4)).to(device)
    features = trunk(Measure(torch.randn(3, n, 3).to(device)))
    return [features, *torch.autograd.grad(features.sin().sum(), list(trunk.parameters()))]


def _distance(way: Callable, shape: tuple[int, ...], device: torch.device, _: Path) -> list[Tensor]:
    return _both_passes(way, cloud(device, *shape), cloud(device, *shape))


def _energy(make: Callable, n: int, device: torch.device, _: Path) -> list[Tensor]:
    target, start = (Measure(torch.randn(n, 2).to(device)) for _ in range(2))
    return [(energy := make(target))(start), energy.velocity(start)]


def _flock(n: int, device: torch.device, _: Path) -> list[Tensor]:
    birds = Measure(torch.randn(n, 4).to(device))
    return [dynamics.rollout(dynamics.CuckerSmale(), birds, 5).points - birds.points]


def _sphere(shape: tuple[int, ...]) -> Tensor:
    """Return points near a sphere. A digit's classifier answers mere noise with a constant."""
    return normalize(torch.randn(shape), dim=-1) + 0.05 * torch.randn(shape)


def _model(name: str, n: int, device: torch.device, _: Path) -> list[Tensor]:
    model = load(name).to(device)
    given = cloud(device, n, model.dimension, draw=_sphere)
    if isinstance(model, LearntFlow):
        return [model.velocity(given)]  # its steps add noise, which differs by device
    if name == "vae":
        return [model.encode(given), model.decode([0.9, 1.4], n).points]
    return _both_passes(model, given)[: 2 if isinstance(model, Classifier) else 1]


def _step(name: str, points: int, device: torch.device, path: Path) -> list[Tensor]:
    """Return the loss and the gradient of a step that a card replays, with the first weights."""
    with kernels.use("torch"):
        made = trainer(task(name, 2, points), device, path)
    made.task.schedule = replace(made.task.schedule, learning_rate=0.0)
    made.mixed = False  # bfloat16 would hide a fault in its rounding; the timed step has it
    for layer in made.model.modules():
        if isinstance(layer, torch.nn.Dropout):  # which draws other numbers on a card
            layer.p = 0
    for _ in range(3):
        made.advance()
    return [torch.tensor(made.pop_losses()), torch.cat(made.gradients)]


@cache
def checks(n: int) -> dict[str, Case]:
    """On clouds of about n points. The wide local block is past where its search changes."""
    blocks: dict[str, tuple[Callable, tuple[int, ...]]] = {
        "Interaction": (lambda: nn.Interaction(32, 64), (3, n, 32)),
        "LocalInteraction": (lambda: nn.LocalInteraction(32, 40, 0.7, 3), (3, n, 32)),
        "LocalInteraction, by cells": (lambda: nn.LocalInteraction(2, 8, 0.1), (1030 + n, 2)),
        "Elementary": (lambda: nn.Elementary(lambda x, y: (x - 2 * y).sin()), (n, 3)),
    }
    energies: dict[str, Callable] = {
        "PowerLaw + Morse": lambda _: dynamics.PowerLaw(2, 0) + dynamics.Morse(),
        "EnergyDistance": dynamics.EnergyDistance,
    }
    tight = partial(sinkhorn, blur=0.3, tolerance=1e-4)
    return {
        **{name: partial(_block, *made) for name, made in blocks.items()},
        "Layers": partial(_layers, n),
        "sinkhorn": partial(_distance, tight, (2, n, 3)),
        "wasserstein": partial(_distance, wasserstein, (n, 2)),
        **{name: partial(_energy, make, n) for name, make in energies.items()},
        "CuckerSmale": partial(_flock, n),
        **{f"Model {name}": partial(_model, name, n) for name in shipped()},
        **{f"Training {name}": partial(_step, name, n) for name in ("shapes", "vae", "flow")},
    }
