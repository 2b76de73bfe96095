"""From a flock's first state straight to its limit positions, with no simulation (§4.3)."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from sdnlab.devices import constants, sent
from sdnlab.dynamics.flock import velocities_last
from sdnlab.errors import enough_memory
from sdnlab.measure import Measure, centred, finite, has_values
from sdnlab.models.base import Model
from sdnlab.models.parts import exceeds, in_parts, most_atoms, parts
from sdnlab.models.trunks import Residual
from sdnlab.nn import Integrate
from sdnlab.nn.inputs import batched, cast, check

_LENGTH, _SPEED = 4.0, 0.07  # of a typical scene: the network's units
_TIE = 2e-5  # a skewness below this is too faint to choose a direction alone


class FlockPredictor(Model):
    """Residual all-pairs blocks give each bird's displacement, for the figures' dynamics.

    The network sees the scene about its mean position and velocity, turned so that the main axis
    of the velocities is x. So translation, rotation and a common drift are respected exactly. The
    centre of mass stays put, and birds that already agree do not move. Only under an exact
    threefold or higher symmetry, which has no main axis, does round-off choose the frame.
    """

    dimension = 4
    learnt: Tensor
    """This holds the largest radius, speed and displacement in training, as root mean squares."""

    def __init__(self, widths: Sequence[int], hidden: int):
        super().__init__()
        self.widths, self.hidden = list(widths), hidden
        self.trunk = Residual(6, widths)
        self.summary = Integrate(nn.Sequential(nn.Linear(widths[-1], widths[-1]), nn.ReLU()))
        self.scene = nn.Sequential(
            nn.Linear(widths[-1], hidden), nn.SiLU(), nn.Linear(hidden, hidden + 1)
        )
        self.bird = nn.Linear(6 + widths[-1], hidden)
        self.output = nn.Linear(hidden, 2)
        self.register_buffer("learnt", torch.full((3,), torch.inf))

    def forward(self, cloud: Measure) -> Measure:
        """Map rows (x, y, vx, vy) to the limit of each bird's p − t·v̄, with the weights kept."""
        check(self, cloud, self.dimension)
        cloud = velocities_last(cloud)
        x, w = batched(centred(cloud))
        p, v = x[..., :2], x[..., 2:]
        along, across = (_elongation(v, w) + 1e-4 * _elongation(p, w)).unbind(-1)  # p breaks ties
        angle = torch.atan2(across, along.where((along != 0) | (across != 0), 1)) / 2
        cos, sin = angle.cos(), angle.sin()
        frame = torch.stack([cos, -sin, sin, cos], -1).view(-1, 2, 2)

        # An axis has two ends. Skewness picks one; where it cannot, the two answers are blended.
        turned = torch.cat([p @ frame / _LENGTH, v @ frame / _SPEED], -1)
        skewness = (w.unsqueeze(-1) * turned.tanh()).sum(1) @ constants([1, 0.7, 1.3, 0.4], x)
        end = torch.where(skewness < 0, -1, 1).view(-1, 1, 1)
        shift = end * self._displacement(end * turned, w)
        other = (0.5 - skewness.abs() / (2 * _TIE)).relu().view(-1, 1, 1)
        if not self.training and (not has_values(other) or other.any()):
            shift = shift.lerp(-end * self._displacement(-end * turned, w), other)
        return cloud.with_points(
            cloud.points[..., :2] + (shift @ frame.mT).view_as(cloud.points[..., :2])
        )

    @torch.no_grad()
    @enough_memory()
    def predict(self, cloud: Measure) -> Measure:
        """Return the limit positions, `[n, 2]` or `[B, n, 2]`, in the order of the birds."""
        check(self, cloud, self.dimension)
        atoms = most_atoms(max(self.hidden, *self.widths))
        ends = in_parts(lambda part: finite(self(part).points, wait=True), cloud, atoms, 2)
        return cloud.with_points(ends)

    def doubt(self, cloud: Measure, predicted: Measure) -> str | None:
        """Say why the scene, or one of a batch, is beyond those of training, or return None."""
        reasons = (
            "the birds are spread wider than in training",
            "the birds differ in velocity more than in training",
            "the birds travel farther than in training, and may never flock",
        )
        beyond = (self.excess(cloud, predicted) > 1).tolist()
        return next((reason for reason, over in zip(reasons, beyond, strict=True) if over), None)

    def excess(self, cloud: Measure, predicted: Measure) -> Tensor:
        """Return the scene's radius, speed and displacement, each over the largest in training."""
        limits = predicted.points
        if exceeds(cloud, atoms := most_atoms(1)) and not cloud.batched:
            rows, cloud, _ = next(parts(cloud, atoms))
            limits = limits[rows]
        sizes = sent(extents(velocities_last(cloud), limits), self.learnt)
        return (sizes / self.learnt).view(-1, 3).amax(0)

    def _displacement(self, x: Tensor, w: Tensor) -> Tensor:
        speed = torch.linalg.vector_norm(x[..., 2:], dim=-1)
        speed = (w * speed).sum(-1).view(-1, 1, 1)
        rows = torch.cat([x, x[..., 2:] / (speed + 1e-6)], -1)
        rows = rows.clamp(-100, 100)  # far beyond any scene learnt, and short of overflow
        birds = cast(self, Measure._trusted(rows, w))
        features = self.trunk(birds)
        scene = self.scene(self.summary(features)).unsqueeze(1)
        hidden = self.bird(torch.cat([birds.points, features.points], -1)) + scene[..., 1:]
        shift = sent(self.output(nn.functional.silu(hidden)) * scene[..., :1].exp(), x)
        return _LENGTH * speed * (shift - w.unsqueeze(1) @ shift)

    def config(self) -> dict[str, Any]:
        return {"widths": self.widths, "hidden": self.hidden}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(config["widths"], config["hidden"])


def _elongation(z: Tensor, w: Tensor) -> Tensor:
    """Return Σ w z² / |z|, taking each z as a complex number.

    Its angle is twice the main axis's, and outliers count little.
    """
    x, y = z.unbind(-1)
    share = w / (torch.linalg.vector_norm(z, dim=-1) + 1e-12)
    return torch.stack([(share * (x * x - y * y)).sum(-1), (share * 2 * x * y).sum(-1)], -1)


def extents(birds: Measure, limits: Tensor) -> Tensor:
    """Return the root mean squares `[..., 3]` of radius, speed about the mean and displacement."""
    rows = torch.cat([centred(birds).points, limits - birds.points[..., :2]], -1)
    return birds.with_points(rows.square().unflatten(-1, (3, 2)).sum(-1)).mean().sqrt()
