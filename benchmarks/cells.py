"""Learnt flows over three seeds: on the simulation, and on a table with a snapshot held out."""

import argparse
import statistics
import tempfile
import time
from typing import Any

from sdnlab.data.snapshots import Snapshots, open_snapshots, simulated
from sdnlab.models import LearntFlow
from sdnlab.training import Plan, train
from sdnlab.training.tasks.flow import evaluate_flow, true_cosine

SEEDS = (0, 1, 2)


def fit(data: Snapshots, **settings: Any) -> tuple[LearntFlow, float]:
    """The model, and the CPU seconds that it took."""
    began, task = time.process_time(), Plan("flow", **settings).make(data)
    with tempfile.TemporaryDirectory() as run:
        train(task, run)
    assert isinstance(task.model, LearntFlow)
    return task.model, time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", help="default: the simulation, against its true field")
    parser.add_argument("times", nargs="*", type=float, help="each is held out in turn")
    args = parser.parse_args()
    if args.table is None:
        for block in ("all-pairs", "pointwise"):
            models = (fit(simulated(), block=block, seed=seed)[0] for seed in SEEDS)
            cosines = [true_cosine(model, simulated(seed=1)) for model in models]
            print(
                f"{block}: cosine on a new population", *(f"{c:.3f}" for c in cosines), flush=True
            )
        return
    data = open_snapshots(args.table)
    for held in args.times:
        models_and_times = [fit(data.without(held), seed=seed) for seed in SEEDS]
        place = data.index(held) - 1
        rows = [evaluate_flow(model, data)["snapshots"][place] for model, _ in models_and_times]
        flows = [row["flow"] for row in rows]
        others = (f"{name} {rows[0][name]:.3f}" for name in ("previous", "interpolation", "floor"))
        print(
            f"time {held:g}: flow {statistics.mean(flows):.3f}",
            f"({', '.join(f'{flow:.3f}' for flow in flows)});",
            f"{', '.join(others)}; at most {max(s for _, s in models_and_times):.0f} CPU seconds",
            flush=True,
        )


if __name__ == "__main__":
    main()
