"""The classes whose source a model's script quotes, where no public block does their work.

They say in plain torch what the trunks do with fused kernels.
"""

import torch
from torch import Tensor, nn

from sdnlab.measure import Measure
from sdnlab.nn import Integrate, Interaction, LocalInteraction, PushForward


class Residual(nn.Module):
    """Maps each atom [p; h] to [p; norm(h + Linear(block(p, h)))], where p is the input's point."""

    def __init__(self, block: Interaction | LocalInteraction, dimension: int):
        super().__init__()
        self.block, self.dimension = block, dimension
        self.readout = nn.Linear(block.d_out, block.d_out)
        self.norm = nn.LayerNorm(block.d_out)

    def forward(self, cloud: Measure) -> Measure:
        y = self.readout(self.block(cloud).points)
        p, h = cloud.points.to(y).tensor_split([self.dimension], -1)
        h = self.norm(y + nn.functional.pad(h, (0, y.shape[-1] - h.shape[-1])))
        return cloud.with_points(torch.cat([p, h], -1))


class PowerMean(nn.Module):
    """Integrates a power of relu(Linear(h)) over atoms [p; h], and takes the root."""

    def __init__(self, d_in: int, d_out: int, power: int):
        super().__init__()
        self.linear, self.power = nn.Linear(d_in, d_out), power

    def forward(self, cloud: Measure) -> Tensor:
        h = cloud.with_points(cloud.points[..., -self.linear.in_features :])
        moments = Integrate(lambda x: self.linear(x).relu() ** self.power)(h)
        return (moments + 0.03**self.power) ** (1 / self.power)


class Maximum(nn.Module):
    """Takes each channel's maximum over the atoms that have any mass, after a ReLU."""

    def forward(self, cloud: Measure) -> Tensor:
        return (cloud.points * (cloud.weights > 0).unsqueeze(-1)).amax(-2)


class BatchNorm(nn.BatchNorm1d):
    """Applies batch normalisation to a batch of vectors, or to a single one."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.view(-1, self.num_features)).view_as(input)


class Committee(nn.Module):
    """Gives the features of many one-layer networks, which stand side by side in three layers."""

    centre: Tensor
    scale: Tensor

    def __init__(self, dimension: int, channels: int):
        super().__init__()
        self.atoms = PushForward(nn.Sequential(nn.Linear(dimension, channels), nn.ReLU()))
        self.offsets = PushForward(nn.Sequential(nn.Linear(dimension, channels), nn.ReLU()))
        self.summaries = nn.Sequential(nn.Linear(5 * dimension, 2 * channels), nn.ReLU())
        self.register_buffer("centre", torch.zeros(5 * dimension))
        self.register_buffer("scale", torch.ones(5 * dimension))

    def forward(self, cloud: Measure) -> Tensor:
        cloud = cloud.with_points(self.soften(cloud.points.to(self.centre), 3))
        centred = cloud.with_points(cloud.points - cloud.mean().unsqueeze(-2))
        features = []
        for each in self.atoms(cloud), self.offsets(centred):
            fourth = (Integrate(lambda z: z**4)(each) + 1e-6) ** 0.25
            features.append(torch.stack([each.mean(), fourth], -1).flatten(-2))

        # Each column's mean, spread, balance, soft maximum and soft minimum.
        x, w = cloud.points.clamp(-12, 12), cloud.weights.unsqueeze(-1)
        terms = x, x * x, (2 * x).tanh(), (4 * x).exp(), (-4 * x).exp()
        mean, square, balance, high, low = ((w * term).sum(-2) for term in terms)
        spread = ((square - mean * mean).relu() + 1e-4).sqrt()
        summaries = torch.cat([mean, spread, balance, high.log() / 4, low.log() / 4], -1)
        features.append(self.summaries(self.soften((summaries - self.centre) / self.scale, 2)))
        return torch.cat(features, -1)

    @staticmethod
    def soften(x: Tensor, knee: float) -> Tensor:
        """Compress x, so that it grows like x below the knee and like its square root above."""
        return x * (1 + (x / knee).square()).rsqrt().sqrt()
