"""The walls of a convex arena, and how individuals respond to them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sdnlab.models.laws import Sizes, network

FACES = 96

_NEAR, _VISITORS = (
    0.6,
    0.1,
)  # a face is a wall if this share of the individuals came within that gap


class Walls(nn.Module):
    """A convex arena of flat faces in even directions, each as far out as anyone was seen."""

    normals: Tensor
    offsets: Tensor

    def __init__(self, dimension: int, sizes: Sizes, widths: Sequence[int]):
        super().__init__()
        self.sizes, self.response = sizes, network(3, widths, 2)
        self.register_buffer("normals", _directions(dimension))
        self.register_buffer("offsets", torch.zeros(FACES))

    def enclose(self, positions: Tensor) -> None:
        tops = [(part.float() @ self.normals.T).amax(0) for part in positions.split(1 << 16)]
        self.offsets = torch.stack(tops).amax(0)

    def open_unvisited(self, positions: Tensor, individuals: Tensor) -> None:
        """Move the faces that few came near out to the least ball that holds all the positions.

        Where a group has not been all round its arena, such a face marks no wall, only a straggler.
        """
        from scipy.optimize import linprog

        near = torch.zeros(int(individuals.max()) + 1, FACES)
        for part, who in zip(positions.split(1 << 16), individuals.split(1 << 16), strict=True):
            near.index_add_(0, who, (self.gaps(part.float()) < _NEAR).float())
        is_wall = (near > 0).sum(0) >= max(3, _VISITORS * len(individuals.unique()))
        # The ball's centre c and radius r: the least r with normal · c + r ≥ offset at each face.
        rows = nn.functional.pad(self.normals, (0, 1), value=1).double().numpy()
        cost = [0] * self.normals.shape[1] + [1]
        ball = linprog(cost, -rows, -self.offsets.numpy(), bounds=(None, None)).x
        self.offsets = self.offsets.where(is_wall, torch.from_numpy(rows @ ball).float())

    def gaps(self, p: Tensor) -> Tensor:
        """Return each position's distance to each face, in twentieths of the group's width."""
        return (self.offsets - p @ self.normals.T) * (20 / self.sizes.farthest)

    def forward(self, p: Tensor, speed: Tensor, heading: Tensor) -> Tensor:
        """Return the acceleration, away from the nearest walls and along the heading."""
        gaps = self.gaps(p)
        shares = (-4 * gaps).softmax(-1)
        gap, outward = (shares * gaps).sum(-1, keepdim=True).relu(), shares @ self.normals
        approach = (heading * outward).sum(-1, keepdim=True)
        push, drive = self.response(torch.cat([gap - 1, approach, speed - 1], -1)).split(1, -1)
        return self.sizes.acceleration * (drive * heading - push * outward) * 3 / (1 + gap) ** 2

    def held(self, p: Tensor, v: Tensor) -> Tensor:
        """Return the velocity without the part that would carry it through a wall."""
        beyond = self.offsets.maximum(p @ self.normals.T)  # one that is outside is not thrown in
        for _ in range(2):
            over, face = ((p + v) @ self.normals.T - beyond).max(-1, keepdim=True)
            v = v - over.relu() * self.normals[face[..., 0]]
        return v


def _directions(dimension: int) -> Tensor:
    """Return unit vectors round the circle, or on a Fibonacci spiral over the sphere."""
    k = torch.arange(FACES) + 0.5
    if dimension == 2:
        angle = (k - 0.5) * (2 * torch.pi / FACES)
        return torch.stack([angle.cos(), angle.sin()], 1)
    z, angle = 1 - 2 * k / FACES, k * torch.pi * (3 - 5**0.5)
    return torch.stack([(1 - z**2).sqrt() * angle.cos(), (1 - z**2).sqrt() * angle.sin(), z], 1)
