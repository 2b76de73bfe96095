"""Normalisation by each measure's own weighted moments."""

import torch
from torch import nn

from sdnlab.measure import Measure, centred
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
        x = centred(cloud).points
        unit = x.detach().abs().amax(-2, keepdim=True).clamp_min(1)  # so that no square overflows
        cloud, unit = cast(self, cloud.with_points(x / unit)), unit.to(self.weight)
        x, w = cloud.points, cloud.weights.unsqueeze(-1)
        variance = (w * x * x).sum(-2, keepdim=True)
        gain = self.weight * (variance + self.eps / unit**2).rsqrt()
        return cloud.with_points(x * gain + self.bias)

    def extra_repr(self) -> str:
        return f"{self.dim}, eps={self.eps}"
