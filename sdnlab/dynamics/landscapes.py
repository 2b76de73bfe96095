"""Potentials by name, in any dimension."""

from torch import Tensor


def bowl(x: Tensor) -> Tensor:
    """Return |x|² / 2, which is lowest at the origin."""
    return x.square().sum(-1) / 2


def double_well(x: Tensor) -> Tensor:
    """Return (x₁² − 1)² / 4 + (x₂² + …) / 2: two wells, with a pass ¼ high between them."""
    return (x[..., 0].square() - 1).square() / 4 + bowl(x[..., 1:])


def moat(x: Tensor) -> Tensor:
    """Return (|x|² − 1)² / 4, which is lowest on the unit sphere."""
    return (x.square().sum(-1) - 1).square() / 4


LANDSCAPES = {"bowl": bowl, "double-well": double_well, "moat": moat}
