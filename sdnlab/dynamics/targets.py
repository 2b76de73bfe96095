"""Energies that are zero at a target cloud, and positive at every other."""

import torch
from torch import Tensor

from sdnlab.dynamics.energy import Energy, check_range, mean
from sdnlab.dynamics.pairs import Radial
from sdnlab.errors import InputError, warn
from sdnlab.kernels import Term, entropic
from sdnlab.measure import Measure, aligned, centred
from sdnlab.strays import bulk_radius

MAX_PAIRS = 25_000_000
"""`Sinkhorn` keeps a number for each pair: this is two clouds of 5,000 points."""


class _Target(Energy):
    def __init__(self, target: Measure):
        if not isinstance(target, Measure) or target.batched:
            raise InputError("the target must be a single Measure")
        live = target.weights > 0
        self.target = Measure(target.points[live].detach(), target.weights[live].detach())
        self.target = self.target.named(target.columns)
        self.radius = bulk_radius(self.target)

    def _like(self, cloud: Measure) -> Measure:
        if cloud.dimension != self.target.dimension:
            raise InputError(
                f"the cloud has dimension {cloud.dimension}, and the target {self.target.dimension}"
            )
        return aligned(self.target, cloud.columns).to(cloud.points)


class EnergyDistance(_Target):
    """2 E|X − Y| − E|X − X′| − E|Y − Y′|: the cloud repels itself, and the target attracts it."""

    def __init__(self, target: Measure):
        super().__init__(target)
        self._gap = Radial(Term("power", 1.0, 1), softening=1e-2 * self.radius)
        self._own = self._gap.field(self.target)[0].item()

    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        target = self._like(cloud)
        across, towards = self._gap.around(target, cloud.points)
        within, away = self._gap.field(cloud, at)
        towards = towards if at is None else self._gap.around(target, at)[1]
        return 2 * mean(across, cloud) - within - self._own, 2 * towards - away


class Sinkhorn(_Target):
    """The Sinkhorn divergence, in units of W2². A step of ½ moves each point to its partner.

    Each solution starts from the last one, so give each running flow an energy of its own. The
    energy has first derivatives in the points; the velocity has none.

    Args:
        blur: in the data's units; by default 1/200 of the target's mean radius, strays aside.
        tolerance: the share of the mass that the plan may deliver wrongly.
    """

    def __init__(self, target: Measure, blur: float | None = None, *, tolerance: float = 2e-3):
        super().__init__(target)
        self.blur = 0.005 * self.radius if blur is None else blur
        check_range(0, strictly=True, blur=self.blur, tolerance=tolerance)
        self.tolerance = tolerance
        self._potential: Tensor | None = None
        self._own: tuple[float, Tensor] | None = None  # a blur, and the target's term at it

    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            x, a, y, b, g, blur = self._solved(cloud)
            origin, target = cloud.to(x).mean(), Measure._trusted(y, b)
            shift, own = origin - self._like(cloud.to(x)).mean(), entropic.solve_self(x, a, blur)
            if self._own is None or self._own[0] != blur:
                self._own = blur, mean(entropic.solve_self(y, b, blur), target)

            def slopes(places: Tensor) -> tuple[Tensor, Tensor]:
                there = entropic.pull(places, y, b, g, blur)
                here = entropic.pull(places, x, a, own, blur)
                return there.potential, 2 * (shift + here.partner - there.partner)

            f, gradient = slopes(x)
            half = mean(f - own, cloud) + mean(g, target) - self._own[1]
            value = shift.square().sum() + 2 * half.clamp_min(0)
            wanted = gradient if at is None else slopes(at - origin)[1]
        moved = cloud.points - cloud.points.detach()
        return value + mean((gradient * moved).sum(1), cloud), wanted.to(moved)

    @torch.no_grad()
    def plan(self, cloud: Measure) -> Tensor:
        """The blurred plan `[n, m]`, from a single cloud to the target's atoms that have mass."""
        return entropic.plan(*self._solved(cloud)).to(cloud.points)

    def _solved(self, cloud: Measure) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, float]:
        """Both clouds, the target's potential, and the blur used.

        Each cloud is about its mean: with a squared cost, the means separate out exactly.
        """
        target = centred(self._like(cloud))
        if (most := max(cloud.size, target.size)) ** 2 > MAX_PAIRS:
            raise InputError(
                f"a Sinkhorn flow takes up to {int(MAX_PAIRS**0.5):,} points, not {most:,}: "
                "take a random subsample (--sample N), or use the energy distance"
            )
        x, a, y, b = cloud.points - cloud.mean(), cloud.weights, target.points, target.weights
        # Below this, the exponents of the Gibbs kernel are lost in round-off.
        finest = 3 * torch.finfo(x.dtype).eps ** 0.5 * torch.cat([x, y]).abs().max().item()
        if finest > self.blur:
            if x.dtype != torch.float64 and not x.is_mps:
                return self._solved(cloud.to(torch.float64))
            warn(f"the blur was raised from {self.blur:.3g}, which is too fine for clouds so wide")
        blur = max(self.blur, finest)
        start = None if self._potential is None else self._potential.to(b)
        self._potential, converged = entropic.solve(x, a, y, b, blur, start, self.tolerance)
        if not converged:
            warn("Sinkhorn's plan has not converged to its tolerance: use a larger blur")
        return x, a, y, b, self._potential, blur
