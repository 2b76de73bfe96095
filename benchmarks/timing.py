"""Rivals are timed in turn, round after round, so that a noisy spell hits them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch


def race(rivals: Mapping[str, Callable[[], object]], seconds: float = 2) -> dict[str, float]:
    """Each rival's median time in milliseconds, after a first call that is not counted."""
    cost = {name: _once(call) and _once(call) for name, call in rivals.items()}
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(3):
        for name, call in rivals.items():
            repeats = max(1, min(100, int(seconds / len(rivals) / 3 / cost[name])))
            times[name] += [_once(call) for _ in range(repeats)]
    return {name: 1e3 * statistics.median(samples) for name, samples in times.items()}


def _once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif torch.backends.mps.is_available():
        torch.mps.synchronize()
    return time.perf_counter() - start
