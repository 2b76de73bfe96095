"""How reading a clean CSV compares with pandas, and how it grows with the rows.

    python -m benchmarks.reading
    python -m benchmarks.reading --against OTHER_CHECKOUT

Targets: a million rows within 2× the time of `pandas.read_csv`, and ten times the rows within
12× the time and memory. Against another checkout: within 1.2× its processor time. The exit status
is 1 if one is missed.
"""

import argparse
import platform
import subprocess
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

_TIMED_READS = """
import sys, time, sdnlab
for line in sys.stdin:
    start = time.process_time()
    sdnlab.read(line.strip())
    print(time.process_time() - start, flush=True)
"""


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


def against(checkout: Path, folder: Path) -> bool:
    """A process in each checkout. They take turns, and the median of 15 reads counts."""
    command, pipe = [sys.executable, "-B", "-c", _TIMED_READS], subprocess.PIPE
    met = []
    with (
        subprocess.Popen(command, cwd=Path(__file__).parents[1], stdin=pipe, stdout=pipe) as ours,
        subprocess.Popen(command, cwd=checkout, stdin=pipe, stdout=pipe) as theirs,
    ):
        for digits, end in ("%.17g", b"\n"), ("%.6f", b"\n"), ("%.6f", b"\r\n"):
            path = write_csv(folder / "small.csv", 1, digits)
            path.write_bytes(end.join(path.read_bytes().splitlines()))
            times = [[_ask(process, path) for process in (ours, theirs)] for _ in range(16)]
            new, old = np.median(times[1:], 0)
            met.append(report(f"1M rows of {digits}, {end!r}, over the other", new, old, "s", 1.2))
    return all(met)


def _ask(process: subprocess.Popen, path: Path) -> float:
    assert process.stdin and process.stdout
    process.stdin.write(f"{path}\n".encode())
    process.stdin.flush()
    return float(process.stdout.readline())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    checkout = parser.parse_args().against
    print(f"{platform.machine()}, Python {platform.python_version()}, pandas {pd.__version__}")
    met = []
    with tempfile.TemporaryDirectory() as folder:
        if checkout:
            return 0 if against(checkout, Path(folder)) else 1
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
