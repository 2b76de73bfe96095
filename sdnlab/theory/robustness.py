"""Propositions 1 to 4 by experiment: how far a network's output moves when its input does."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Linear, ReLU, Sequential

from sdnlab import nn
from sdnlab.measure import Measure
from sdnlab.transport import wasserstein

NETWORKS = ("block", "blocks", "integrated", "tensorized")
KINDS = ("jitter", "shift", "outlier", "steepest")

_WIDTH = 8


def network(name: str, seed: int) -> Sequential:
    """Build a small network with random weights, of blocks whose Lipschitz constant is proven."""
    with torch.device("meta"):  # so that building it draws nothing from torch's global generator
        layers: list[torch.nn.Module] = [nn.Interaction(2, _WIDTH)]
        if name == "blocks":
            layers.append(nn.Interaction(_WIDTH, _WIDTH))
        if name == "tensorized":
            layers.append(nn.Tensorize())
        if name in ("integrated", "tensorized"):
            inputs = _WIDTH * (2 if name == "tensorized" else 1)
            layers.append(nn.Integrate(Sequential(Linear(inputs, _WIDTH), ReLU())))
    built, generator = (
        Sequential(*layers).to_empty(device="cpu"),
        torch.Generator().manual_seed(seed),
    )
    for tensor in built.requires_grad_(False).parameters():
        tensor.normal_(
            0, tensor.shape[-1] ** -0.5 if tensor.ndim == 2 else 0.1, generator=generator
        )
    return built


class Trial(NamedTuple):
    kind: str
    cloud: Measure
    before: float
    """This is the distance W1 between the inputs."""
    after: float
    """This is W1 between the outputs, or their Euclidean distance if they are vectors."""


def trials(net: Sequential, cloud: Measure, count: int, seed: int) -> Iterator[Trial]:
    """Yield `count` perturbations of each kind, from tiny to as large as the cloud."""
    rng, x, output = np.random.default_rng(seed), cloud.points, net(cloud)
    steepest = _steepest(net, cloud, x.new_tensor(rng.standard_normal(x.shape)))
    for kind in KINDS:
        for size in 10 ** rng.uniform(-2.7, -0.5, count):
            noise = x.new_tensor(rng.standard_normal(x.shape))
            if kind == "outlier":
                weights = torch.cat([(1 - size) * cloud.weights, x.new_tensor([size])])
                moved = Measure(torch.cat([x, 0.7 * noise[:1]]), weights)
            else:
                way = {"jitter": noise, "shift": noise[:1], "steepest": steepest}[kind]
                moved = cloud.with_points(x + size * way)
            apart = _apart(output, net(moved))
            yield Trial(kind, moved, wasserstein(cloud, moved, 1).item(), apart.item())


def _apart(a: Measure | Tensor, b: Measure | Tensor) -> Tensor:
    if isinstance(a, Measure) and isinstance(b, Measure):
        return wasserstein(a, b, 1)
    return torch.linalg.vector_norm(_values(a) - _values(b))


def _values(output: Measure | Tensor) -> Tensor:
    return output.points if isinstance(output, Measure) else output


@torch.enable_grad()
def _steepest(net: Sequential, cloud: Measure, way: Tensor) -> Tensor:
    """Find by power iteration the unit moves of the atoms that change the output about the most."""
    output = _values(net(cloud))
    for _ in range(6):
        way = torch.nn.functional.normalize(way, dim=1).requires_grad_()
        change = _values(net(cloud.with_points(cloud.points + 0.01 * way))) - output
        (way,) = torch.autograd.grad(change.square().sum(), way)
    return torch.nn.functional.normalize(way, dim=1)
