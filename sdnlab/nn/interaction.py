"""Elementary blocks whose pair function is one linear map and a ReLU (Remarks 1 and 2).

A[x_i; x_j] + b splits into u_i + v_j, with u = A₁x + b and v = A₂x, so the matrix products are
made once for each atom and never for a pair.
"""

import math

import torch
from torch import Tensor, nn

from sdnlab.devices import sent
from sdnlab.errors import InputError
from sdnlab.kernels import Near, find_near, local_mean, pair_mean, product
from sdnlab.measure import Measure
from sdnlab.nn.inputs import at_least, batched, cast, check
from sdnlab.sums import middle


class _LinearRelu(nn.Module):
    def __init__(self, d_in: int, d_out: int, relative: bool):
        super().__init__()
        at_least(1, d_in=d_in, d_out=d_out)
        self.d_in, self.d_out, self.relative = d_in, d_out, relative
        self.linear = nn.Linear(d_in if relative else 2 * d_in, d_out)

    def halves(self) -> tuple[Tensor, Tensor]:
        """Return the matrices A₁ and A₂, each `[d_out, d_in]`, that act on x_i and on x_j."""
        a = self.linear.weight
        a1, a2 = (-a, a) if self.relative else a.chunk(2, 1)
        return a1, a2

    def _receive(self, cloud: Measure) -> Measure:
        check(self, cloud, self.d_in)
        if self.relative:  # centred before the cast, so that a far offset costs no precision
            cloud = cloud.with_points(cloud.points - middle(cloud.points, cloud.weights))
        return cast(self, cloud)

    def extra_repr(self) -> str:
        return f"{self.d_in}, {self.d_out}" + (", relative=True" if self.relative else "")


class Interaction(_LinearRelu):
    """y_i = Σ_j w_j relu(A[x_i; x_j] + b), with the weights kept (Remark 2).

    Exact, in O(n log n) time and O(n) memory. `.linear` holds A and b.

    Args:
        relative: use relu(A(x_j − x_i) + b), which no translation of the cloud changes.
    """

    def __init__(self, d_in: int, d_out: int, *, relative: bool = False):
        super().__init__(d_in, d_out, relative)

    def forward(self, cloud: Measure) -> Measure:
        cloud = self._receive(cloud)
        y = relu_pair_mean(*batched(cloud), *self.halves(), self.linear.bias)
        return cloud.with_points(y if cloud.batched else y.squeeze(0))


class LocalInteraction(_LinearRelu):
    """y_i = Σ_j w_j k_ij relu(A[x_i; x_j] + b) / Σ_j w_j k_ij, with the weights kept (Remark 1).

    The window is k_ij = max(0, 1 − r_ij² / radius²), and the divisor is at least 1e-9. Time and
    memory follow the number of pairs within the radius. `.linear` holds A and b.

    Args:
        space: r_ij is the distance in this many leading columns; by default in all of them.
        relative: use relu(A(x_j − x_i) + b), which no translation of the cloud changes.
    """

    def __init__(
        self,
        d_in: int,
        d_out: int,
        radius: float,
        space: int | None = None,
        *,
        relative: bool = False,
    ):
        super().__init__(d_in, d_out, relative)
        if not 0 < radius < math.inf:
            raise InputError(f"radius must be positive and finite, not {radius}")
        if space is not None and not 1 <= space <= d_in:
            raise InputError(f"space must be between 1 and d_in = {d_in}, not {space}")
        self.radius, self.space = radius, space

    def forward(self, cloud: Measure) -> Measure:
        received = self._receive(cloud)
        return received.with_points(self._average(self._neighbours(cloud), received.points))

    def _neighbours(self, cloud: Measure) -> Near:
        x, w = batched(cloud)
        p = x[..., : self.space]
        p = p - middle(p, w)  # before the cast, as above
        like = self.linear.weight
        # Not `promote_types`, which torch 2.6 cannot load from an exported graph.
        like = like if like.dtype == torch.float64 else like.new_empty(0, dtype=torch.float32)
        return find_near(sent(p, like), sent(w, like), self.radius)

    def _average(self, near: Near, *columns: Tensor) -> Tensor:
        """Apply the block over the pairs in `near`, to points made of `columns` side by side."""
        uv = product(torch.cat(self.halves()), *columns)
        y = local_mean(uv.view(-1, 2, self.d_out), near, self.linear.bias)
        return y.view(*uv.shape[:-1], self.d_out)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, radius={self.radius}, space={self.space}"


def relu_pair_mean(x: Tensor, w: Tensor, a1: Tensor, a2: Tensor, bias: Tensor | None) -> Tensor:
    """Return Σ_j w_j relu(A₁x_i + A₂x_j + b), `[B, n, C]`, for `x` `[B, n, d]`, `w` `[B, n]`."""
    uv = product(torch.cat([a1, a2]), x).unflatten(-1, (2, -1))
    return pair_mean(uv, w, bias)
