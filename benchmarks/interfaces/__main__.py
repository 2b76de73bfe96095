"""Time each feature through each interface, and print a table of ratios to its peer.

The times are CPU time after start-up, on one thread of torch, so other work disturbs them little.
The inputs are drawn afresh in each run. It needs Linux or macOS.
"""

import argparse
import os
import tempfile
import warnings

import torch
from threadpoolctl import threadpool_limits

from benchmarks.interfaces import features, tables
from benchmarks.interfaces.measuring import Case, Result, measure

CASES = [*tables.CASES, *features.CASES]

_COLUMNS = (
    "Feature",
    "Interface",
    "Peer",
    "Usual size",
    "Small",
    "Usual",
    "× 10",
    "Growth",
    "Memory",
)


def row(case: Case, result: Result, *, absolute: bool = False) -> str:
    """Return a case's line of the table."""

    def ratio(ours: float, peer: float, unit: float) -> str:
        both = f" ({ours / unit:,.1f} / {peer / unit:,.1f})" if absolute else ""
        return f"{ours / max(peer, 1e-9):.{2 if ours < peer else 1}f}{both}"

    times = [ratio(*pair, 1e-3) for pair in result.seconds]
    if len(times) == 1:
        size, cells = case.sizes[0], ["", *times, "", ""]
    else:
        size, cells = case.sizes[1], [*times, f"{result.seconds[2][0] / result.seconds[1][0]:.0f}"]
    memory = ratio(*result.peaks, 1e6) if result.peaks else ""
    return _line(case.feature, case.interface, case.peer, f"{size:,} {case.unit}", *cells, memory)


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", help="only the rows whose feature or interface has one of these")
    add("--absolute", action="store_true", help="add both sides' milliseconds and megabytes")
    args = parser.parse_args()
    chosen = [
        case
        for case in CASES
        if any(w.lower() in f"{case.feature} {case.interface}".lower() for w in args.words or [""])
    ]
    if not chosen:
        parser.error("no row has any of these words")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print(_line(*_COLUMNS), "|---" * len(_COLUMNS) + "|", sep="\n", flush=True)
    with tempfile.TemporaryDirectory() as cache, threadpool_limits(1):
        os.environ["SDNLAB_CACHE"] = cache
        for case in chosen:
            print(row(case, measure(case), absolute=args.absolute), flush=True)


if __name__ == "__main__":
    main()
