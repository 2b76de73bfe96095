"""Many tiny networks side by side, for few clouds in many columns.

There are three kinds of member. One learns directions in which to look at the atoms, and so finds
a rare kind of atom. One does the same about each cloud's own mean, and so ignores a batch's shift.
One starts from each column's mean, spread and soft extremes.
"""

import torch
from torch import Tensor, nn

from sdnlab.kernels import relu_moment
from sdnlab.measure import Measure
from sdnlab.nn.inputs import batched

KINDS, EACH = 3, 5
MEMBERS = KINDS * EACH

_SUMMARIES = 5
_SHARPNESS = 4  # of a soft maximum, log(mean(exp(s x))) / s
_FARTHEST = 12  # of a softened value, so that its exponential is finite


class Committee(nn.Module):
    """A trunk that gives each member `2 * width` features."""

    centre: Tensor
    scale: Tensor
    """The summaries are standardised by this centre and scale, from the training clouds."""

    def __init__(self, dimension: int, width: int, dropout: float):
        super().__init__()
        self.width, self.dropout, count = width, dropout, _SUMMARIES * dimension
        self.atoms, self.offsets = (
            EnsembleLinear(EACH, dimension, width),
            EnsembleLinear(EACH, dimension, width),
        )
        self.summaries = EnsembleLinear(EACH, count, 2 * width)
        self.register_buffer("centre", torch.zeros(count))
        self.register_buffer("scale", torch.ones(count))

    def pool(self, cloud: Measure) -> Tensor:
        return torch.cat([self.learnt(cloud), self.fixed(cloud)], -1)

    def learnt(self, cloud: Measure) -> Tensor:
        """Return the first and fourth moments of the channels of the first two kinds of member."""
        x, w = batched(cloud)
        x = _softened(x, 3)
        found = []
        for layer, points in (self.atoms, x), (self.offsets, x - w.unsqueeze(1) @ x):
            z = layer(points)
            found.append(torch.stack([relu_moment(z, w, power) for power in (1, 4)], -1))
        moments = torch.cat(found, 1).flatten(1)
        return moments if cloud.batched else moments.squeeze(0)

    def fixed(self, cloud: Measure) -> Tensor:
        """Return the integrals from which the summaries are made. They depend on no parameter."""
        x, w = _softened(cloud.points, 3).clamp(-_FARTHEST, _FARTHEST), cloud.weights.unsqueeze(-1)
        terms = x, x * x, (2 * x).tanh(), (_SHARPNESS * x).exp(), (-_SHARPNESS * x).exp()
        return torch.cat([(w * term).sum(-2) for term in terms], -1)

    def merge(self, pooled: Tensor, masses: Tensor) -> Tensor:
        return masses @ pooled

    def finish(self, pooled: Tensor) -> Tensor:
        moments, integrals = pooled.split([4 * EACH * self.width, len(self.centre)], -1)
        mean, fourth = moments.unflatten(-1, (-1, 2)).unbind(-1)
        seen = torch.stack([mean, (fourth + 1e-6) ** 0.25], -1).flatten(-2)
        z = _softened((_summaries(integrals) - self.centre) / self.scale, 2)
        hidden = self.summaries(nn.functional.dropout(z, 0.5, self.training)).relu()
        return nn.functional.dropout(torch.cat([seen, hidden], -1), self.dropout, self.training)

    def standardise(self, integrals: Tensor) -> None:
        """Set the summaries' centre and scale from the training clouds' `fixed` integrals."""
        spread, mean = torch.std_mean(_summaries(integrals), 0, correction=0)
        self.centre.copy_(mean)
        self.scale.copy_(spread + 0.02)


class EnsembleLinear(nn.Module):
    """A linear layer for each member: `[..., d_in]` gives `[..., members * d_out]`.

    Each input has a gain that all of a member's outputs share, by which it can pick a few.
    """

    def __init__(self, members: int, d_in: int, d_out: int):
        super().__init__()
        bound = d_in**-0.5
        self.weight = nn.Parameter(torch.empty(members, d_out, d_in).uniform_(-bound, bound))
        self.gain = nn.Parameter(torch.zeros(members, 1, d_in))
        self.bias = nn.Parameter(torch.empty(members, 1, d_out).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.matrix(), self.bias.flatten())

    def matrix(self) -> Tensor:
        """Return all members' rows, each with its gains: `[members * d_out, d_in]`."""
        return (self.weight * (3 * self.gain).exp()).flatten(0, 1)


class Vote(nn.Module):
    """Applies each member's last layer, and sums the results with a weight for each kind."""

    shares: Tensor
    """These are the weights of the three kinds of member in the sum."""

    def __init__(self, in_features: int, out_features: int):
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = nn.Parameter(torch.empty(MEMBERS, out_features, in_features // MEMBERS))
        nn.init.uniform_(self.weight, -(bound := (in_features / MEMBERS) ** -0.5), bound)
        self.bias = nn.Parameter(torch.zeros(MEMBERS, 1, out_features))
        self.register_buffer("shares", torch.full((KINDS,), 1 / KINDS))

    def each(self, features: Tensor) -> Tensor:
        """Return every member's own outputs, of shape `[KINDS, EACH, ..., outputs]`."""
        features = features.unflatten(-1, (MEMBERS, -1))
        votes = torch.einsum("...mi,moi->...mo", features, self.weight) + self.bias.squeeze(1)
        return votes.movedim(-2, 0).unflatten(0, (KINDS, EACH))

    def forward(self, features: Tensor) -> Tensor:
        return self.each(features).mean(1).movedim(0, -1) @ self.shares


def _softened(x: Tensor, knee: float) -> Tensor:
    """Compress x, so that it grows like x below the knee and like its square root above."""
    return x * (1 + (x / knee).square()).rsqrt().sqrt()


def _summaries(integrals: Tensor) -> Tensor:
    mean, square, balance, high, low = integrals.chunk(_SUMMARIES, -1)
    spread = ((square - mean * mean).relu() + 1e-4).sqrt()
    return torch.cat([mean, spread, balance, high.log() / _SHARPNESS, low.log() / _SHARPNESS], -1)
