"""The peak memory of `sdnlab train` on a cohort that is many times as large. Linux only."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

COLUMNS, RARE = 20, 0.02


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--cells", type=int, default=500_000)
    args, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        data = Path(name, "data")
        for k in range(args.samples):
            cells = rng.standard_normal((args.cells, COLUMNS), np.float32)
            cells[: int(RARE * args.cells) * (k % 2), :3] += 3
            (folder := data / ("case" if k % 2 else "control")).mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{k}.npy", cells + rng.normal(0, 0.2, COLUMNS).astype(np.float32))
        words = ["train", "classifier", "--data", str(data), "--out", f"{name}/run", "--json"]
        began = time.monotonic()
        report = json.loads(subprocess.check_output([sys.executable, "-m", "sdnlab", *words]))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print(
        f"{args.samples * args.cells * COLUMNS * 4 / 1e9:.1f} GB of cells trained in "
        f"{time.monotonic() - began:.0f} s, within {peak:.2f} GB, "
        f"to a validation accuracy of {report['report']['accuracy']:.0%}"
    )


if __name__ == "__main__":
    main()
