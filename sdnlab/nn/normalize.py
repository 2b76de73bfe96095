"""Normalisation by each measure's own weighted moments."""

import torch
from torch import nn

from sdnlab.measure import Measure
from sdnlab.nn.inputs import at_least, cast, check


class Normalize(nn.Module):
    """y_i = γ (x_i − m) / √(s² + eps) + β in each channel, with the weights kept.

    m = Σ_j w_j x_j and s² = Σ_j w_j (x_j − m)² belong to the one cloud, so the block is the same
    in training and in eval mode, whatever the batch. γ and β are `.weight` and `.bias`.
    """

    def __init__(self, dim: int, *, eps: float = 1e-5):
        super().__init__()
        at_least(1, dim=dim)
        self.dim, self.eps = dim, eps
        self.weight = nn.Parameter(torch.ones(dim))
        self.bias = nn.Parameter(torch.zeros(dim))

    def forward(self, cloud: Measure) -> Measure:
        check(self, cloud, self.dim)
        centred = cast(self, cloud.with_points(cloud.points - cloud.mean().unsqueeze(-2)))
        x, w = centred.points, centred.weights.unsqueeze(-1)
        variance = (w * x * x).sum(-2, keepdim=True)  # w first: far padding must not overflow
        return centred.with_points(x * (self.weight * (variance + self.eps).rsqrt()) + self.bias)

    def extra_repr(self) -> str:
        return f"{self.dim}, eps={self.eps}"
