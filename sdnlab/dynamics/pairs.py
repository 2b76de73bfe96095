"""Interaction energies Σ_ij w_i w_j F(x_i, x_j), whose descent step is an elementary block."""

from collections.abc import Callable

import torch
from torch import Tensor

from sdnlab.dynamics.energy import Energy, check_range, mean, with_gradient
from sdnlab.kernels import Term, chunked_mean, radial_field
from sdnlab.measure import Measure


class Pairs(Energy):
    """Σ_ij w_i w_j F(x_i, x_j), for any torch function F from two tensors `[..., d]` to `[...]`.

    Its gradient comes from autograd.

    F need not be symmetric. Where two points coincide, what is not finite counts as zero, so F may
    hold a norm or a logarithm.
    """

    def __init__(self, f: Callable[[Tensor, Tensor], Tensor]):
        self.f = f

    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        def pair(x: Tensor, y: Tensor) -> Tensor:
            both, gradient = with_gradient(lambda x: self.f(x, y) + self.f(y, x), x.contiguous())
            rows = torch.cat([both.unsqueeze(-1) / 2, gradient], -1)
            return rows.where(rows.isfinite() | (x != y).any(-1, keepdim=True), 0)

        def sums(x: Tensor) -> Tensor:
            return chunked_mean(pair, x[None], cloud.points[None], cloud.weights[None], 2)[0]

        own = sums(cloud.points)
        return mean(own[:, 0], cloud), (own if at is None else sums(at))[:, 1:]


class Radial(Energy):
    """An interaction energy whose F is a sum of `terms` in r = √(|x − x′|² + softening²).

    The softening keeps each force finite.
    """

    def __init__(self, *terms: Term, softening: float = 1e-3):
        check_range(0, strictly=True, softening=softening)
        self.terms, self.softening = terms, softening

    def field(self, cloud: Measure, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        values, gradients = self.around(cloud, cloud.points)
        return mean(values, cloud), 2 * (gradients if at is None else self.around(cloud, at)[1])

    def around(self, cloud: Measure, at: Tensor) -> tuple[Tensor, Tensor]:
        """Return Σ_j w_j F(x, x_j) at each place x of `at`, and its gradient there."""
        return radial_field(at, cloud.points, cloud.weights, self.terms, self.softening)


class PowerLaw(Radial):
    """F = (r^a / a − r^b / b) / 2, where r⁰ / 0 stands for log r.

    Two points repel with the force r^(b−1) − r^(a−1). In the plane, (2, 0) fills the unit disk,
    and (3, 2) and (4, 2) make rings of radius 3π/16 and 1/√3.
    """

    def __init__(self, attraction: float, repulsion: float, *, softening: float = 1e-3):
        check_range(-4, attraction=attraction, repulsion=repulsion)
        terms = Term("power", 0.5, attraction), Term("power", -0.5, repulsion)
        super().__init__(*terms, softening=softening)


class Gaussian(Radial):
    """F = −strength · exp(−r² / 2 width²): attraction, or repulsion if `strength` is negative."""

    def __init__(self, width: float, strength: float = 1.0):
        check_range(0, strictly=True, width=width)
        super().__init__(Term("gaussian", -strength, width), softening=1e-6 * width)


class Morse(Radial):
    """F = repulsion · exp(−r / core) − exp(−r / reach)."""

    def __init__(self, repulsion: float = 1.5, core: float = 0.3, reach: float = 1.0):
        check_range(0, strictly=True, core=core, reach=reach)
        terms = Term("exponential", repulsion, core), Term("exponential", -1.0, reach)
        super().__init__(*terms, softening=1e-2 * core)
