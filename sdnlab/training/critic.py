"""A critic of measures (§4.2): blocks that learn to tell generated clouds from real ones."""

import numpy as np
import torch
from torch import Tensor, nn

from sdnlab.measure import Measure
from sdnlab.models import Architecture
from sdnlab.models.trunks import TRUNKS

_MOST_LOG_ODDS = 15.0  # log-odds beyond which the generator's gradient is no longer restored

CRITIC_ARCHITECTURE = Architecture(widths=(32, 32), radii=(0.5,), features=64, power=2, head=())


class Critic(nn.Module):
    """A network that gives the log-odds that a measure is real."""

    def __init__(self, dimension: int, shape: Architecture):
        super().__init__()
        self.trunk = TRUNKS[shape.trunk](dimension, shape)
        self.head = nn.Sequential(nn.Linear(shape.features, shape.features), nn.SiLU())
        self.output = nn.Linear(shape.features, 1)

    def forward(self, cloud: Measure) -> Tensor:
        return self.output(self.head(self.trunk(cloud))).squeeze(-1)

    def losses(self, real: Tensor, generated: Tensor) -> Tensor:
        """Return the critic's loss on each pair of clouds `[B, n, d]`. It trains both networks.

        The generator gets the gradients of softplus(−odds), the non-saturating loss. They are the
        critic's own, of softplus(odds), times −exp(−odds), so one pass gives both.
        """
        generated = generated.clone()
        points = torch.cat([real, generated])
        weights = points.new_full(points.shape[:-1], 1 / points.shape[1])
        of_real, of_generated = self(Measure._trusted(points, weights)).chunk(2)
        if generated.requires_grad:
            factor = -(-of_generated.detach()).clamp_max(_MOST_LOG_ODDS).exp()
            generated.register_hook(lambda gradient: gradient * factor[:, None, None])
        return nn.functional.softplus(-of_real) + nn.functional.softplus(of_generated)


def jitter(size: float, shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    """Return noise for the clouds that a critic is to see, since pixels would be a giveaway."""
    return size * torch.from_numpy(rng.standard_normal(shape, np.float32))
