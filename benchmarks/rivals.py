"""Other ways to compute the same blocks, from the same parameters."""

from collections.abc import Callable

import torch
from torch import Tensor

from sdnlab import Measure, kernels, nn

Way = Callable[[nn.Interaction, Measure], Tensor]


def ours(block: torch.nn.Module, cloud: Measure) -> Tensor:
    with kernels.use("compiled"):
        return block(cloud).points


def torch_path(block: torch.nn.Module, cloud: Measure) -> Tensor:
    with kernels.use("torch"):
        return block(cloud).points


def _halves(block: nn.Interaction | nn.LocalInteraction, x: Tensor) -> tuple[Tensor, Tensor]:
    a1, a2 = block.halves()
    return x @ a1.T + block.linear.bias, x @ a2.T


def pair_tensor(block: nn.Interaction, cloud: Measure) -> Tensor:
    """n × n × channels values, though with the matrix products made once for each point."""
    u, v = _halves(block, cloud.points)
    return (cloud.weights[:, None, None] @ (u[:, :, None] + v[:, None]).relu()).squeeze(2)


def masked_pair_tensor(block: nn.LocalInteraction, cloud: Measure) -> Tensor:
    u, v = _halves(block, cloud.points)
    p = cloud.points[..., : block.space].detach()
    share = (1 - torch.cdist(p, p).square() / block.radius**2).relu() * cloud.weights[:, None]
    share = share / share.sum(-1, keepdim=True)
    return (share[:, :, None] @ (u[:, :, None] + v[:, None]).relu()).squeeze(2)


def keops(block: nn.Interaction, cloud: Measure) -> Tensor:
    from pykeops.torch import LazyTensor

    u, v = _halves(block, cloud.points)
    terms = (LazyTensor(u[:, :, None]) + LazyTensor(v[:, None])).relu()
    return (terms * LazyTensor(cloud.weights[:, None, :, None].contiguous())).sum(2)


def pointwise(block: nn.Interaction, cloud: Measure) -> Tensor:
    """The floor: a linear-ReLU layer of the same widths, with no interaction."""
    return torch.nn.functional.linear(cloud.points, block.halves()[0], block.linear.bias).relu()


WAYS: dict[str, Way] = {
    "sdnlab": ours,
    "torch path": torch_path,
    "KeOps": keops,
    "pair tensor": pair_tensor,
    "pointwise": pointwise,
}
