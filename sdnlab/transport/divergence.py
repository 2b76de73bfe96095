"""The Sinkhorn divergence, as a distance and as a training loss."""

from typing import Literal, overload

from torch import Tensor

from sdnlab.devices import CPU, sent
from sdnlab.errors import InputError, enough_memory
from sdnlab.kernels.entropic import Budget
from sdnlab.measure import Measure, finite
from sdnlab.transport.coupling import Coupling, Solution
from sdnlab.transport.pairing import check_positive, paired
from sdnlab.transport.unbalanced import unbalanced_divergence

_LOSS_TOLERANCE = 5e-3


@overload
def sinkhorn(
    a: Measure,
    b: Measure,
    blur: float | None = ...,
    *,
    reach: float | None = ...,
    tolerance: float = ...,
    start: Solution | None = ...,
    scaling: float | None = ...,
    solution: Literal[False] = ...,
) -> Tensor: ...
@overload
def sinkhorn(
    a: Measure,
    b: Measure,
    blur: float | None = ...,
    *,
    reach: float | None = ...,
    tolerance: float = ...,
    start: Solution | None = ...,
    scaling: float | None = ...,
    solution: Literal[True],
) -> tuple[Tensor, Solution]: ...
@enough_memory()
def sinkhorn(
    a: Measure,
    b: Measure,
    blur: float | None = None,
    *,
    reach: float | None = None,
    tolerance: float = 1e-3,
    start: Solution | None = None,
    scaling: float | None = None,
    solution: bool = False,
) -> Tensor | tuple[Tensor, Solution]:
    """The Sinkhorn divergence in units of W2²: a scalar, or `[B]` if either measure is a batch.

    It is never negative, has first derivatives in points and weights, and needs O(n + m) memory.
    Where two plans nearly tie, the exact gradient jumps, and this one lies between the two.

    The solver works in float64 if the clouds' radius is over 500 blurs or under a fifth of one, or
    if the tolerance is under 1e-4. The default blur often needs that, which is slower on a card.

    Args:
        blur: the length, in the data's units, below which detail is ignored. By default each
            pair gets one that is short beside its atoms' moves, so the result is close to W2².
        reach: a length. Mass with much farther to go is left out, and costs up to 4 reach² in
            place of its squared distance. That takes O(nm) memory, for up to 5,000 points.
        tolerance: the share of the mass that the plan may deliver wrongly. The solver goes on
            where that share has so far to go that it would spoil the value or the gradient.
        start: an earlier solution, for similar clouds with as many atoms in `b`.
        scaling: the factor by which the blur falls in each stage of annealing, in place of a half.
            The result meets the same tolerance.
        solution: also give the `Solution`, which says whether it converged, in place of a warning.
    """
    lengths = {"blur": blur, "reach": reach}
    check_positive(tolerance=tolerance, **{k: v for k, v in lengths.items() if v is not None})
    if start is not None and not isinstance(start, Solution):
        raise TypeError(f"start must be an earlier solution, not a {type(start).__name__}")
    if scaling is not None and not 0 < scaling < 1:
        raise InputError(f"scaling must be between 0 and 1, not {scaling}")
    xs, ys = paired(a, b)
    if reach is None:
        coupling = _balanced(xs, ys, blur, tolerance)
        found, value = coupling.solve(start, scaling), coupling.divergence()
    else:
        value, found = unbalanced_divergence(xs, ys, blur, reach, tolerance, start, scaling)
    value = finite(sent(value, xs.points))
    value = value if a.batched or b.batched else value[0]
    if solution:
        return value, found
    found.checked()
    return value


def _balanced(xs: Measure, ys: Measure, blur: float | None, tolerance: float) -> Coupling:
    coupling = Coupling(xs, ys, blur, tolerance)
    if blur is None and coupling.lacks_precision:
        coupling = Coupling(xs.to(CPU), ys.to(CPU), blur, tolerance)
    if blur is not None and blur < 5e-13 * coupling.radius:
        raise InputError(
            f"blur is in the data's units, and {blur:g} is nothing beside {coupling.radius:.3g}"
        )
    return coupling


def sinkhorn_loss(
    a: Measure, b: Measure, blur: float, radius: float = 1.0, sweeps: int = 6
) -> Tensor:
    """`sinkhorn` between two like batches of about this radius, for which a card never waits.

    So it checks nothing, and stops even if it is short of its tolerance: after `sweeps` at each
    coarser blur, and four times as many at the last.
    """
    coupling = Coupling(a, b, blur, _LOSS_TOLERANCE, 1.5 * radius)
    coupling.approach(Budget(sweeps, 4 * sweeps, looks=False))
    return coupling.divergence().to(a.points.dtype)
