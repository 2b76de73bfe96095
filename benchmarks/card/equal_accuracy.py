"""Sinkhorn beside flash-sinkhorn, at the loosest tolerance that is at least as accurate as it."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module

import torch
from torch import Tensor

from benchmarks.card.races import BLUR
from benchmarks.timing import race
from sdnlab import Measure, sinkhorn

COLUMNS = "`scaling`", "flash-sinkhorn", "`tolerance`", "sdnlab", "Ratio"
SIZES = (1000, 2), (10_000, 2), (10_000, 64)
SCALINGS = 0.99, 0.9

_TOLERANCES = 1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4


def cells(device: torch.device, n: int, d: int, scaling: float) -> list[str]:
    """Return a row's cells: milliseconds, each with the value's error."""
    # Without its tuning, which takes over a minute at each size.
    options = {"scaling": scaling, "debias": True, "half_cost": True, "autotune": False}
    loss = import_module("flash_sinkhorn").SamplesLoss("sinkhorn", blur=BLUR, **options)
    x, y, exact = _problem(device, n, d)

    def error(call: Callable[[], Tensor]) -> float:
        return abs(call().item() / exact - 1)

    def theirs() -> Tensor:
        return 2 * loss(x, y)

    allowed, solve = error(theirs), partial(sinkhorn, Measure(x), Measure(y), BLUR)
    for tolerance in _TOLERANCES:
        if (found := error(ours := partial(solve, tolerance=tolerance))) <= allowed:
            break
    a, b = race({"theirs": theirs, "ours": ours}, 0.5).values()
    timed = f"{a:.1f} ({allowed:.1e})", f"{b:.1f} ({found:.1e})"
    return [str(scaling), timed[0], str(tolerance), timed[1], f"{a / b:.1f}"]


@cache
def _problem(device: torch.device, n: int, d: int) -> tuple[Tensor, Tensor, float]:
    """Return two samples of a standard normal, and their divergence in float64."""
    x, y = torch.randn(2, n, d, generator=torch.Generator().manual_seed(0)).to(device)
    return x, y, sinkhorn(Measure(x.double()), Measure(y.double()), BLUR, tolerance=1e-5).item()
