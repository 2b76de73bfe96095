"""How the distances receive their two measures."""

import math
from typing import Any

import torch
from torch import Tensor

from sdnlab.devices import CPU, sent
from sdnlab.errors import InputError
from sdnlab.measure import Measure, aligned

MAX_DENSE_PAIRS = 25_000_000
"""That is 5,000 points a side."""


def paired(a: Measure, b: Measure) -> tuple[Measure, Measure]:
    """Two batches of one length, dtype and device. A single cloud meets each of a batch."""
    for cloud in (a, b):
        if not isinstance(cloud, Measure):
            raise TypeError(f"expected a Measure, not a {type(cloud).__name__}")
    if a.dimension != b.dimension:
        raise InputError(f"the clouds differ in dimension: {a.dimension} and {b.dimension}")
    lengths = {len(cloud.points) for cloud in (a, b) if cloud.batched}
    if len(lengths) > 1:
        raise InputError(f"the batches differ in length: {len(a.points)} and {len(b.points)}")
    count = max(lengths, default=1)
    dtype = torch.promote_types(a.points.dtype, b.points.dtype)
    like = a.points.new_empty(0, dtype=torch.float32 if a.points.is_mps else dtype)

    def spread(cloud: Measure) -> Measure:
        points, weights = (_OnceOnly.apply(sent(t, like)) for t in (cloud.points, cloud.weights))
        return Measure(points.expand(count, -1, -1), weights)

    return spread(a), spread(aligned(b, a.columns))


class _OnceOnly(torch.autograd.Function):
    """The distances hold their solution fixed, which is right for first derivatives alone."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            raise RuntimeError("the distances between measures have no second derivatives")
        return grad


def dense(a: Measure, b: Measure) -> tuple[tuple[Measure, Measure], Tensor]:
    """Return two batches for geomloss, in float64 and about an origin, which is returned too."""
    if (pairs := len(a.points) * max(a.size, b.size) ** 2) > MAX_DENSE_PAIRS:
        raise InputError(
            f"this distance holds every pair of points, up to {MAX_DENSE_PAIRS:,} and not "
            f"{pairs:,}: take a random subsample, or a smaller batch"
        )
    like = torch.empty(0, dtype=torch.float64, device=CPU if a.points.is_mps else a.points.device)
    origin = sent(a.mean().detach(), like).unsqueeze(1)

    def about(cloud: Measure) -> Measure:
        points, weights = sent(cloud.points, like) - origin, sent(cloud.weights, like)
        finite_length(points.detach().square().sum(2).max().item())
        return Measure._trusted(points.contiguous(), weights / weights.sum(1, keepdim=True))

    return (about(a), about(b)), origin


def check_positive(**numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is None or not 0 < number < math.inf:
            raise InputError(f"{name} must be positive and finite, not {number}")


def finite_length(length: float) -> float:
    if not math.isfinite(length):
        raise InputError("the coordinates are too large: their squares overflow")
    return length
