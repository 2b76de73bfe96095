"""Can default settings find a rare population? Simulated cytometry, trained by command."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

CELLS, MARKERS, RARE = 20_000, 10, 0.01


def write_samples(
    folder: Path, count: int, design: int, draw: int, gap: float
) -> dict[Path, NDArray]:
    """Four common types in raw units, with a shift and a gain in each sample.

    Cases have 1% of a fifth, `gap` deviations from the first. Gives their rare rows.
    """
    fixed, rng = np.random.default_rng(design), np.random.default_rng([design, draw])
    centres, units = fixed.normal(0, 2, (4, MARKERS)), 10 ** fixed.uniform(1, 4, MARKERS)
    away = fixed.normal(size=MARKERS)
    rare_centre, found = centres[0] + gap * away / np.linalg.norm(away), {}
    for k in range(count):
        cells = centres[rng.choice(4, CELLS, p=rng.dirichlet([160, 120, 80, 40]))]
        path = folder / ("case" if k % 2 else "control") / f"{k}.npy"
        if k % 2:
            found[path] = rng.permutation(CELLS) < RARE * CELLS
            cells[found[path]] = rare_centre
        cells += rng.normal(size=cells.shape)
        cells = cells * rng.normal(1, 0.03, MARKERS) + rng.normal(0, 0.3, MARKERS)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, (cells + 10) * units)
    return found


def command(*words: object) -> list[dict]:
    line = [sys.executable, "-m", "sdnlab", *map(str, words), "--json"]
    return list(map(json.loads, subprocess.check_output(line, text=True).splitlines()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--gap", type=float, default=6)
    args = parser.parse_args()
    print("design  seconds  held out  baseline  40 new samples  rare cells: AUC  share of top 200")
    for design in args.designs:
        with tempfile.TemporaryDirectory() as name:
            data, new, run, out = (Path(name) / part for part in ("data", "new", "run", "out"))
            write_samples(data, 60, design, 0, args.gap)
            cases = write_samples(new, 40, design, 1, args.gap)
            began = time.monotonic()
            report = command("train", "classifier", "--data", data, "--out", run)[0]["report"]
            seconds = time.monotonic() - began
            fresh = command("evaluate", run, "--data", new)[0]["accuracy"]
            records = command("classify", *cases, "--model", run, "--attribution", out)
            effects = [pd.read_csv(record["attribution"])["attribution"] for record in records]
        pairs = list(zip(cases.values(), effects, strict=True))
        auc = np.mean([roc_auc_score(rare, effect) for rare, effect in pairs])
        top = np.mean([rare[effect.nlargest(rare.sum()).index].mean() for rare, effect in pairs])
        print(
            f"{design:6}{seconds:9.0f}{report['accuracy']:10.0%}{report['baseline_accuracy']:10.0%}"
            f"{fresh:16.0%}{auc:17.3f}{top:18.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
