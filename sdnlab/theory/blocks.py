"""One block of each kind with a fixed, visible pair function; and a trained network's blocks."""

from typing import NamedTuple

import torch
from torch import Tensor

from sdnlab import nn
from sdnlab.measure import Measure
from sdnlab.models import Classifier
from sdnlab.nn.inputs import cast

KINDS = ("all-pairs", "local", "push-forward", "integration", "tensorization")


def towards(x: Tensor, other: Tensor) -> Tensor:
    """Return f(x, x′): x after a step of at most 0.25 towards x′, turned a little to the left."""
    gap = other - x
    step = 0.25 * gap / (0.1 + torch.linalg.vector_norm(gap, dim=-1, keepdim=True))
    return x + step @ x.new_tensor([[0.9, 0.44], [-0.44, 0.9]])


def bend(x: Tensor) -> Tensor:
    """Shift x by a wave along y. This serves as both h and g."""
    return x + 0.12 * torch.sin(7 * x.flip(-1)) * x.new_tensor([1, 0])


class BlockTrace(NamedTuple):
    output: Measure
    """This is the block's result. After tensorization, (x, x′) is shown as (x′ − x) / 2."""
    terms: Tensor
    """These are the terms f(x_i, x_j), for one i and each j."""
    shares: Tensor
    """These are the weights of the terms in y_i."""


def inside(kind: str, cloud: Measure, i: int, radius: float) -> BlockTrace:
    x, w = cloud.points, cloud.weights
    if kind == "push-forward":
        return BlockTrace(
            nn.PushForward(bend)(cloud), bend(x[i]).expand_as(x), torch.eye(len(w))[i]
        )
    if kind == "integration":
        return BlockTrace(Measure(nn.Integrate(bend)(cloud)[None]), bend(x), w)
    if kind == "tensorization":
        pairs = nn.Tensorize()(cloud)
        halved = pairs.with_points((pairs.points[:, 2:] - pairs.points[:, :2]) / 2)
        return BlockTrace(halved, halved.points.view(len(w), -1, 2)[i], w)
    if kind == "all-pairs":
        return BlockTrace(nn.Elementary(towards)(cloud), towards(x[i], x), w)

    def window(x: Tensor, other: Tensor) -> Tensor:
        return (1 - (x - other).square().sum(-1, keepdim=True) / radius**2).relu()

    sums = nn.Elementary(lambda x, other: window(x, other) * towards(x, other))(cloud).points
    masses = nn.Elementary(window)(cloud).points
    return BlockTrace(
        cloud.with_points(sums / masses), towards(x[i], x), w * window(x[i], x)[:, 0] / masses[i]
    )


@torch.no_grad()
def features(model: Classifier, cloud: Measure) -> list[Tensor]:
    """Return each atom's features after each of a trained network's blocks."""
    stages = model.trunk.stages(cast(model, model.scaling(cloud)))  # type: ignore[operator]
    return [stage.points for stage in stages]


def main_directions(values: Tensor, cloud: Measure, count: int) -> Tensor:
    """Return the first principal components, `[n, count]`, with signs set by the cloud's axes."""
    w = cloud.weights.to(values).unsqueeze(1)
    centred = values - (w * values).sum(0)
    scores = centred @ torch.linalg.eigh(centred.T @ (w * centred))[1][:, -count:].flip(1)
    along = (w * scores).T @ cloud.points.to(values) @ values.new_tensor([1, 0.7])
    return scores * torch.where(along < 0, -1, 1)
