"""The memory that a prediction takes beyond its cloud. Each model runs in a process of its own."""

import argparse
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import psutil
import torch

import sdnlab
from sdnlab import Measure, kernels
from sdnlab.models import Classifier, Scaling
from sdnlab.training.tasks.classifier.recipes import RECIPES

MARKERS = 24
MODELS = ("digits", "shapes", "pointnet", "vae", "flock", "general")


def predictor(name: str) -> tuple[Callable[[Measure], object], int]:
    """The call and its dimension. "general" has the default layers for your own data."""
    model: Any
    if name == "general":
        scaling = Scaling("fixed", (0.0,) * MARKERS, (1.0,) * MARKERS)
        model = Classifier("ab", MARKERS, RECIPES[name].architecture, scaling).eval()
    else:
        model = sdnlab.load(name)
    return model.encode if name == "vae" else model.predict, model.dimension


def measure(name: str, points: int) -> None:
    predict, dimension = predictor(name)
    cloud = Measure(torch.randn(points, dimension, dtype=torch.float64))
    kernels.backend.loops()
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    began = time.process_time()
    predict(cloud)
    done.set()
    own, more = cloud.points.nbytes + cloud.weights.nbytes, max(sizes) - sizes[0]
    print(f"{name:10}{own / 1e6:10,.0f}{more / 1e6:11,.0f}{time.process_time() - began:13.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=10_000_000)
    parser.add_argument("--model", choices=MODELS, help="only this one, in this process")
    args = parser.parse_args()
    if args.model:
        measure(args.model, args.points)
        return
    print("model      cloud, MB  more, MB  CPU seconds", flush=True)
    for name in MODELS:
        flags = ["--points", str(args.points), "--model", name]
        subprocess.run([sys.executable, "-m", "benchmarks.memory", *flags], check=True)


if __name__ == "__main__":
    main()
