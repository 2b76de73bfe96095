"""How reading a clean CSV compares with pandas, and how it grows with the rows.

    python -m benchmarks.reading

Targets: a million rows within 2× the time of `pandas.read_csv`, and ten times the rows within
12× the time and memory. The exit status is 1 if one is missed.
"""

import platform
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import sdnlab

ROWS = 1_000_000


def write_csv(path: Path, millions: int, digits: str) -> Path:
    points = np.random.default_rng(0).normal(size=(ROWS, 3))
    rows = pd.DataFrame(points).to_csv(index=False, header=False, float_format=digits)
    path.write_text("x,y,z\n" + rows * millions)
    return path


def seconds(readers: list[Callable[[Path], object]], path: Path, repeats: int) -> list[float]:
    """The best of each reader's runs. They take turns, so that a busy moment hits all alike."""
    times = np.empty((repeats, len(readers)))
    for repeat, i in np.ndindex(times.shape):
        start = time.perf_counter()
        readers[i](path)
        times[repeat, i] = time.perf_counter() - start
    return times.min(0).tolist()


def peak_megabytes(path: Path) -> float:
    """Of what Python and NumPy allocate. The file itself is mapped, and is not counted."""
    tracemalloc.start()
    sdnlab.read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def report(what: str, ours: float, base: float, unit: str, target: float) -> bool:
    met = ours / base <= target
    figures = f"{ours:8.2f} / {base:6.2f} {unit:2} = {ours / base:5.2f}"
    print(f"{what:42}{figures}  (target {target}: {'met' if met else 'MISSED'})")
    return met


def main() -> int:
    print(f"{platform.machine()}, Python {platform.python_version()}, pandas {pd.__version__}")
    met = []
    with tempfile.TemporaryDirectory() as folder:
        for label, digits in ("17 digits", "%.17g"), ("6 decimals", "%.6f"):
            small = write_csv(Path(folder, "small.csv"), 1, digits)
            ours, theirs = seconds([sdnlab.read, pd.read_csv], small, repeats=9)
            met.append(report(f"1M rows of {label}, over pandas", ours, theirs, "s", 2))
        large = write_csv(Path(folder, "large.csv"), 10, digits)
        # Ten short reads against one long one, so that a lucky moment favours neither.
        shorter, longer = seconds(
            [lambda _: [sdnlab.read(small).size for _ in range(10)], sdnlab.read], large, repeats=3
        )
        met.append(report("10M rows over 1M, time", longer, shorter / 10, "s", 12))
        more, less = peak_megabytes(large), peak_megabytes(small)
        met.append(report("10M rows over 1M, memory", more, less, "MB", 12))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
