"""How every block receives its input: checked, cast to the block's type, and batched."""

from torch import Tensor, nn

from sdnlab.arguments import as_count
from sdnlab.errors import InputError
from sdnlab.measure import Measure, finite


def check(block: nn.Module, cloud: Measure, dimension: int | None = None) -> None:
    name = type(block).__name__
    if not isinstance(cloud, Measure):
        raise TypeError(
            f"{name} takes a Measure, not a {type(cloud).__name__}: use sdnlab.Measure(points)"
        )
    if dimension is not None and cloud.dimension != dimension:
        raise InputError(
            f"{name} takes points of dimension {dimension}, "
            f"but this cloud has dimension {cloud.dimension}"
        )


def cast(block: nn.Module, cloud: Measure) -> Measure:
    """Move the cloud to the dtype and the device of the block's parameters, if it has any."""
    parameter = next(block.parameters(), None)
    if parameter is None:
        return cloud
    narrowed = parameter.dtype.itemsize < cloud.weights.dtype.itemsize
    cloud = cloud.to(parameter)
    if narrowed:
        finite(cloud.points)
    return cloud


def batched(cloud: Measure) -> tuple[Tensor, Tensor]:
    """Return the points `[B, n, d]` and the weights `[B, n]`, with B = 1 for a single cloud."""
    if cloud.batched:
        return cloud.points, cloud.weights
    return cloud.points.unsqueeze(0), cloud.weights.unsqueeze(0)


def at_least(least: int, **sizes: int) -> None:
    for name, size in sizes.items():
        as_count(name, size, least)
