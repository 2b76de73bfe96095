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
    """f(x, x′): a step from x towards x′, of at most 0.25, turned a little to the left."""
    gap = other - x
    step = 0.25 * gap / (0.1 + torch.linalg.vector_norm(gap, dim=-1, keepdim=True))
    return x + step @ x.new_tensor([[0.9, 0.44], [-0.44, 0.9]])


def bend(x: Tensor) -> Tensor:
    """h(x), and also g(x): a wave along y."""
    return x + 0.12 * torch.sin(7 * x.flip(-1)) * x.new_tensor([1, 0])


class Inside(NamedTuple):
    output: Measure
    """After tensorization, each atom (x, x′) is shown as (x′ − x) / 2."""
    terms: Tensor
    """f(x_i, x_j) for one i and each j."""
    shares: Tensor
    """The weight of each term in y_i."""


def inside(kind: str, cloud: Measure, i: int, radius: float) -> Inside:
    x, w = cloud.points, cloud.weights
    if kind == "push-forward":
        return Inside(nn.PushForward(bend)(cloud), bend(x[i]).expand_as(x), torch.eye(len(w))[i])
    if kind == "integration":
        return Inside(Measure(nn.Integrate(bend)(cloud)[None]), bend(x), w)
    if kind == "tensorization":
        pairs = nn.Tensorize()(cloud)
        halved = pairs.with_points((pairs.points[:, 2:] - pairs.points[:, :2]) / 2)
        return Inside(halved, halved.points.view(len(w), -1, 2)[i], w)
    if kind == "all-pairs":
        return Inside(nn.Elementary(towards)(cloud), towards(x[i], x), w)

    def window(x: Tensor, other: Tensor) -> Tensor:
        return (1 - (x - other).square().sum(-1, keepdim=True) / radius**2).relu()

    sums = nn.Elementary(lambda x, other: window(x, other) * towards(x, other))(cloud).points
    masses = nn.Elementary(window)(cloud).points
    return Inside(
        cloud.with_points(sums / masses), towards(x[i], x), w * window(x[i], x)[:, 0] / masses[i]
    )


@torch.no_grad()
def features(model: Classifier, cloud: Measure) -> list[Tensor]:
    """Each atom's features after each of a trained network's blocks."""
    stages = model.trunk.stages(cast(model, model.scaling(cloud)))  # type: ignore[operator]
    return [stage.points for stage in stages]


def main_directions(values: Tensor, cloud: Measure, count: int) -> Tensor:
    """`[n, count]`: the first principal components, of signs that follow the cloud's own axes."""
    w = cloud.weights.to(values).unsqueeze(1)
    centred = values - (w * values).sum(0)
    scores = centred @ torch.linalg.eigh(centred.T @ (w * centred))[1][:, -count:].flip(1)
    along = (w * scores).T @ cloud.points.to(values) @ values.new_tensor([1, 0.7])
    return scores * torch.where(along < 0, -1, 1)
