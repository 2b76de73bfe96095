"""Distances that compare two measures through a kernel, by geomloss."""

from typing import Any, Literal

import torch
from torch import Tensor

from sdnlab.devices import sent
from sdnlab.errors import InputError, enough_memory
from sdnlab.measure import Measure, finite
from sdnlab.transport.pairing import check_positive, dense, paired

Kernel = Literal["gaussian", "laplacian"]


@enough_memory()
def kernel_distance(a: Measure, b: Measure, width: float, kernel: Kernel = "gaussian") -> Tensor:
    """Return E k(X, X′) + E k(Y, Y′) − 2 E k(X, Y): a scalar, or `[B]` if either is a batch.

    That is the square of the maximum mean discrepancy. It has first derivatives.

    Args:
        width: a length in the data's units.
        kernel: "gaussian" is k = exp(−r² / 2 width²), and "laplacian" is k = exp(−r / width).
    """
    loss, (xs, ys) = _loss(width, kernel), paired(a, b)
    (x, y), _ = dense(xs, ys)
    value = 2 * loss(x.weights, x.points, y.weights, y.points)
    value = finite(sent(value.clamp_min(0), xs.points))
    return value if a.batched or b.batched else value[0]


def kernel_field(
    a: Measure, b: Measure, at: Tensor, width: float, kernel: Kernel
) -> tuple[Tensor, Tensor]:
    """Return the distance between two single clouds, and its first variation's gradient `at`."""
    (x, y), origin = dense(*paired(a, b))
    points = torch.cat([x.points, y.points], 1).detach()
    signed = torch.cat([x.weights, -y.weights], 1).detach()
    with torch.enable_grad():
        places = (sent(at.detach(), origin) - origin).requires_grad_()
        # Places without mass feel the signed measure a − b, and leave it alone.
        loss = _loss(width, kernel, potentials=True)
        felt, own = loss(places.new_zeros(places.shape[:2]), places, signed, points)
        (slopes,) = torch.autograd.grad(felt.sum(), places)
    return (signed * own.detach()).sum().clamp_min(0), -2 * sent(slopes[0], at)


def check_kernel(width: float, kernel: str) -> None:
    check_positive(width=width)
    if kernel not in ("gaussian", "laplacian"):
        raise InputError(f'kernel must be "gaussian" or "laplacian", not {kernel!r}')


def _loss(width: float, kernel: Kernel, potentials: bool = False) -> Any:
    from geomloss import SamplesLoss

    check_kernel(width, kernel)
    return SamplesLoss(kernel, blur=width, potentials=potentials, backend="tensorized")
