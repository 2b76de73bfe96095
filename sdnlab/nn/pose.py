"""Invariance to rotation: by features that no rotation changes, and by principal frames."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from sdnlab.errors import InputError
from sdnlab.kernels.memory import recomputed
from sdnlab.measure import Measure, without_padding
from sdnlab.nn.inputs import batched, cast, check
from sdnlab.sums import upcast_on_cuda

_GAP = 0.002  # of the total variance: two axes whose variances are closer begin to fade
_RADII = (0.35, 0.7)  # of the neighbourhoods whose shape is measured
_SHELLS, _SHELL = 24, 0.1  # their number, and their thickness
_SOFT = 0.03  # is added to distances in quadrature, which hides the round-off of small ones
_PAIRS_ON_CPU, _PAIRS_ON_CARD = 1 << 18, 1 << 24  # in one piece
_SWEEPS = 6


class AnyPose(nn.Module):
    """Averages `network` over a cloud's principal frames, which no rotation or shift changes.

    There are two frames in a plane and four in space, and training takes one at random. Where two
    axes have the same variance, nothing picks their directions. Their coordinates fade to zero
    there, so the result has no jump, and a cube is seen only by its other columns.

    Args:
        network: from a Measure to a tensor.
        space: this many leading columns are the position, 2 or 3. The others stay as they are.
    """

    def __init__(self, network: Callable[[Measure], Tensor], space: int = 3):
        super().__init__()
        check_space(space)
        self.network, self.space = network, space

    def forward(self, cloud: Measure) -> Tensor:
        check(self, cloud)
        views = frames(cloud, self.space, training=self.training)
        return torch.stack([self.network(view) for view in views]).mean(0)


def check_space(space: int, dimension: int = 3) -> None:
    if space not in (2, 3):
        raise InputError(f"a position has 2 or 3 columns, not {space}")
    if dimension < space:
        raise InputError(f"a position of {space} columns does not fit points of {dimension}")


def frames(cloud: Measure, space: int, *, training: bool) -> list[Measure]:
    """Return the cloud about its mean, in each right-handed frame of its principal axes.

    Gradients hold the axes fixed, since their slope is infinite where two variances meet.
    """
    check_space(space, cloud.dimension)
    x, w = _about_mean(without_padding(cloud), space), cloud.weights.detach()
    gap = x.new_full((*w.shape[:-1], 1), _GAP)
    if training:  # unsteady axes, and now and then faded ones, as symmetric shapes have
        w = w * torch.empty_like(w).exponential_().square()
        gap = gap.where(torch.rand_like(gap) > 0.1, 50 * _GAP)
    unit = x.detach() / x.detach().abs().amax((-2, -1), keepdim=True).clamp_min(1e-30)
    variances, axes = _principal(unit.mT * w.unsqueeze(-2) @ unit)
    steps = variances.diff().abs() / variances.sum(-1, keepdim=True).clamp_min(1e-30)
    steps = nn.functional.pad(steps, (1, 1), value=1.0)
    x = x @ axes * (steps[..., 1:].minimum(steps[..., :-1]) / gap).clamp_max(1).unsqueeze(-2)
    eye = torch.eye(space, dtype=x.dtype, device=x.device)
    half_turns = 2 * eye - 1 if space == 3 else -eye.sum(0, keepdim=True)
    signs = torch.cat([eye.sum(0, keepdim=True), half_turns])
    if training:
        signs = signs[torch.randint(len(signs), (1, *w.shape[:-1], 1), device=x.device)]
    return [cloud.with_points(torch.cat([x * s, cloud.points[..., space:]], -1)) for s in signs]


def _principal(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the variances along the principal axes, and those axes as a right-handed frame.

    They are found by Jacobi rotations, in rising order. `eigh` would make a card wait.
    """
    eye = torch.eye(d := covariance.shape[-1], dtype=covariance.dtype, device=covariance.device)
    axes, c = eye.expand_as(covariance), covariance
    for i, j in [(0, 1)] if d == 2 else [(0, 1), (0, 2), (1, 2)] * _SWEEPS:
        angle = torch.atan2(-2 * c[..., i, j], c[..., j, j] - c[..., i, i])[..., None, None] / 2
        plane, across = _outer(eye[i]) + _outer(eye[j]), torch.outer(eye[j], eye[i])
        turn = eye + (angle.cos() - 1) * plane + angle.sin() * (across - across.T)
        axes, c = axes @ turn, turn.mT @ c @ turn
    return c.diagonal(dim1=-2, dim2=-1), axes


def _about_mean(cloud: Measure, space: int) -> Tensor:
    return cloud.points[..., :space] - cloud.mean()[..., None, :space]


class Surroundings(nn.Module):
    """Appends `d_out` columns, learnt from what an atom sees that no rotation changes.

    That is its distance from the centre, the shape of two neighbourhoods, and the mass and the
    other columns in shells around it. Lengths suit a cloud of radius 1. Time is O(n²).
    A mirror image gets the same columns, so only the principal frames show handedness.
    """

    def __init__(self, d_in: int, d_out: int, space: int):
        super().__init__()
        check_space(space, d_in)
        self.space, others = space, d_in - space
        seen = 1 + others + 7 * len(_RADII) + _SHELLS * (1 + others)
        self.layers = nn.Sequential(nn.Linear(seen, 128), nn.SiLU(), nn.Linear(128, d_out))

    def forward(self, cloud: Measure) -> Measure:
        cloud = without_padding(cloud)
        points = torch.cat([_about_mean(cloud, self.space), cloud.points[..., self.space :]], -1)
        x, w = batched(cloud := cast(self, cloud.with_points(points)))
        n, see = x.shape[1], recomputed(self._seen) if w.requires_grad else self._seen
        pairs = _PAIRS_ON_CPU if x.is_cpu else _PAIRS_ON_CARD
        clouds, rows = max(1, pairs // n**2), max(1, pairs // n)
        seen = [
            torch.cat([see(at, some, mass) for at in some.split(rows, 1)], 1)
            for some, mass in zip(x.split(clouds), w.split(clouds), strict=True)
        ]
        y = torch.cat([x, self.layers(torch.cat(seen))], -1)
        return cloud.with_points(y if cloud.batched else y[0])

    def _seen(self, at: Tensor, atoms: Tensor, w: Tensor) -> Tensor:
        p, x = at[..., : self.space], atoms[..., : self.space]
        own = p.square().sum(-1, keepdim=True) + _SOFT**2
        squares = torch.baddbmm(own + x.square().sum(-1).unsqueeze(1), p, x.mT, alpha=-2)
        r, far = squares.clamp_min(_SOFT**2).sqrt_(), own.sqrt()
        shapes = [_shape(p, x, w, (R**2 - squares).relu_(), R) for R in _RADII]
        return torch.cat([far, at[..., self.space :], *shapes, self._shells(r, atoms, w)], -1)

    def _shells(self, r: Tensor, atoms: Tensor, w: Tensor) -> Tensor:
        """Sum the mass, and each of the other columns, in shells around each atom.

        An atom is shared by its two nearest shells. The sums are divided by the mass that is close.
        """
        place = (r / _SHELL).clamp_max(_SHELLS)
        inner, outward = place.long(), place.frac()
        found = []
        for value in (w, *(w * column for column in atoms[..., self.space :].unbind(-1))):
            value = upcast_on_cuda(value).unsqueeze(1).expand_as(r)
            none = value.new_zeros(*r.shape[:-1], _SHELLS + 1)
            passed = none.scatter_add(-1, inner, value * outward)
            whole = none.scatter_add(-1, inner, value) - passed
            found.append(whole[..., :-1] + nn.functional.pad(passed[..., :-2], (1, 0)))
        shells = torch.cat(found, -1).to(r)
        return 3 * shells / (shells[..., :9].sum(-1, keepdim=True) + 0.01)


def _shape(p: Tensor, x: Tensor, w: Tensor, window: Tensor, radius: float) -> Tensor:
    """Return seven features of order 1, from the mean and covariance in each atom's window."""
    d = x.shape[-1]
    powers = torch.cat([torch.ones_like(x[..., :1]), x, _outer(x).flatten(-2)], -1)
    mass, first, second = (window @ (powers * w.unsqueeze(-1) / radius**2)).split([1, d, d * d], -1)
    share, mass = mass / (mass + 1e-6), mass.clamp_min(1e-12)
    mean = first / mass
    c = (second.unflatten(-1, (d, d)) / mass.unsqueeze(-1) - _outer(mean)) / radius**2
    size = c.diagonal(dim1=-2, dim2=-1).sum(-1)
    c, offset = c / (size + 0.03)[..., None, None], 2 * (mean - p) / radius
    way = p / (p.square().sum(-1, keepdim=True) + 0.05).sqrt()
    forms = [3 * (c * other).sum((-2, -1)) for other in (c, c @ c, _outer(way), _outer(offset))]
    dots = [(offset * other).sum(-1) for other in (offset, 2 * way)]
    return share * torch.stack([4 * size, *forms, *dots], -1)


def _outer(x: Tensor) -> Tensor:
    return x.unsqueeze(-1) * x.unsqueeze(-2)
