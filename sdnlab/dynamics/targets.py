"""Energies that are zero at a target cloud, and positive at every other."""

import torch
from torch import Tensor

from sdnlab.devices import sent
from sdnlab.dynamics.energy import Energy, check_range, mean
from sdnlab.dynamics.pairs import Radial
from sdnlab.errors import InputError
from sdnlab.kernels import Term
from sdnlab.measure import Measure, aligned
from sdnlab.strays import bulk_radius
from sdnlab.transport import Coupling, Solution
from sdnlab.transport.kernel import Kernel, check_kernel, kernel_field
from sdnlab.transport.unbalanced import UnbalancedCoupling, default_blur

MAX_PAIRS = 25_000_000
"""`Sinkhorn` solves again at each step, and its plan has a number for each pair: 5,000 points."""

_BLUR = 0.005  # by default, in radii of the target
_FINE = 900  # blurs in a radius, up to which the solver keeps the blur that it is given


class _Target(Energy):
    def __init__(self, target: Measure):
        if not isinstance(target, Measure) or target.batched:
            raise InputError("the target must be a single Measure")
        live = target.weights > 0
        self.target = Measure(target.points[live].detach(), target.weights[live].detach())
        self.target = self.target.named(target.columns)
        self.radius = bulk_radius(self.target)
        self._is_point = bool((self.target.points == self.target.points[0]).all())

    def _length(self, cloud: Measure) -> float:
        """Return the target's radius. A single point has none, so the cloud's distance serves."""
        if not self._is_point:
            return self.radius
        offsets = cloud.points.detach() - self._like(cloud).points[0]
        least = torch.finfo(offsets.dtype).tiny ** 0.25  # so that no blur's square underflows
        return max(mean(offsets.square().sum(1), cloud).sqrt().item(), least)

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
        self._own = self._gap(self.radius).field(self.target)[0].item()

    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        target, gap = self._like(cloud), self._gap(self._length(cloud))
        across, towards = gap.around(target, cloud.points)
        within, away = gap.field(cloud, at)
        towards = towards if at is None else gap.around(target, at)[1]
        own = gap.softening if self._is_point else self._own
        return 2 * mean(across, cloud) - within - own, 2 * towards - away

    @staticmethod
    def _gap(length: float) -> Radial:
        return Radial(Term("power", 1.0, 1), softening=1e-2 * length)


class KernelDistance(_Target):
    """E k(X, X′) + E k(Y, Y′) − 2 E k(X, Y). Points many widths from the target do not feel it.

    Args:
        width: in the data's units; by default the target's mean radius, strays aside.
        kernel: "gaussian" is k = exp(−r² / 2 width²), and "laplacian" is k = exp(−r / width).
    """

    def __init__(self, target: Measure, width: float | None = None, kernel: Kernel = "gaussian"):
        super().__init__(target)
        self.width, self.kernel = self.radius if width is None else width, kernel
        check_kernel(self.width, kernel)

    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        places = cloud.points if at is None else torch.cat([cloud.points, at])
        value, slopes = kernel_field(cloud, self._like(cloud), places, self.width, self.kernel)
        gradient, beyond = slopes[: cloud.size], slopes[cloud.size :]
        return _differentiable(value, gradient, cloud), gradient if at is None else beyond


def _differentiable(value: Tensor, gradient: Tensor, cloud: Measure) -> Tensor:
    """Return the value with first derivatives in the points, from the flow's gradient."""
    moved = cloud.points - cloud.points.detach()
    change = mean((sent(gradient, moved) * moved).sum(1), cloud)
    return sent(value, change) + change


class Sinkhorn(_Target):
    """The Sinkhorn divergence, in units of W2². A step of ½ moves each point to its partner.

    Each solution starts from the last one, so give each running flow an energy of its own. The
    energy has first derivatives in the points; the velocity has none.

    Args:
        blur: in the data's units; by default 1/200 of the target's mean radius, strays aside.
        reach: mass with much farther to go than this is left out, so a far outlier of the target
            drags no point. The default blur is then that of `sinkhorn`.
        tolerance: the share of the mass that the plan may deliver wrongly.
    """

    def __init__(
        self,
        target: Measure,
        blur: float | None = None,
        *,
        reach: float | None = None,
        tolerance: float = 2e-3,
    ):
        super().__init__(target)
        self.reach = reach
        if reach is not None:
            check_range(0, strictly=True, reach=reach)
            blur = default_blur(reach, self.target) if blur is None else blur
        self.blur = _BLUR * self.radius if blur is None else blur
        check_range(0, strictly=True, blur=self.blur, tolerance=tolerance)
        self.tolerance, self._follows_cloud = tolerance, blur is None and self._is_point
        self._solution: Solution | None = None
        self._own: tuple[float, Tensor] | None = None  # a blur, and the target's term at it

    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            coupling, value = self._solved(cloud)
            gradient = coupling.slopes()[0]
            wanted = gradient if at is None else coupling.slopes(at.unsqueeze(0))[0]
        return _differentiable(value[0], gradient, cloud), sent(wanted, cloud.points)

    @torch.no_grad()
    def plan(self, cloud: Measure) -> Tensor:
        """Return the blurred plan `[n, m]` from a single cloud to the target's atoms with mass."""
        return sent(self._solved(cloud)[0].plan()[0], cloud.points)

    def _solved(self, cloud: Measure) -> tuple[Coupling | UnbalancedCoupling, Tensor]:
        """Return the solved problem, and its divergence."""
        target = self._like(cloud)
        if (most := max(cloud.size, target.size)) ** 2 > MAX_PAIRS:
            raise InputError(
                f"a Sinkhorn flow takes up to {int(MAX_PAIRS**0.5):,} points, not {most:,}: "
                "take a random subsample (--sample N), or use the energy distance"
            )
        a, b = (Measure._trusted(c.points[None], c.weights[None]) for c in (cloud, target))
        if self.reach is not None:
            start = self._solution.potential if self._solution else None
            loose = UnbalancedCoupling(a, b, self.blur, self.reach, self.tolerance)
            self._solution = loose.solve(start).checked()
            return loose, loose.divergence()
        blur = _BLUR * self._length(cloud) if self._follows_cloud else self.blur
        coupling = Coupling(a, b, blur, self.tolerance)
        if coupling.radius > _FINE * blur:  # only then, since a card waits for the answer
            blur = coupling.blur.item()
        if self._own is None or self._own[0] != blur:
            self._own = blur, coupling.second_term()
        # A flow has arrived once its moves are within the blur, and needs no more digits of them.
        self._solution = coupling.solve(self._solution, second=self._own[1], least_move=1).checked()
        return coupling, coupling.divergence(self._own[1])
