"""Training on the CPU, with all its cores, in this checkout and in another, in turns.

Both get this checkout's recipes. Each runs this file in a process of its own.
"""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from sdnlab.data import open_dataset
from sdnlab.training.encoding import Recipe
from sdnlab.training.trainer import Trainer

if TYPE_CHECKING or find_spec("sdnlab.training.tasks"):
    from sdnlab.training.process_group import ProcessGroup
    from sdnlab.training.tasks.classifier import RECIPES, ClassifyTask
else:  # the other checkout is an earlier release
    from sdnlab.training.classify import ClassifyTask
    from sdnlab.training.team import Team as ProcessGroup

ROUNDS, WARM_UP, SECONDS = 5, 8, 4


def milliseconds(recipe: Recipe, data: str) -> float:
    """Return the mean time of a step, at the recipe's mean number of points."""
    recipe = replace(recipe, points=(round(statistics.fmean(recipe.points)),))
    trainer = Trainer(ClassifyTask(recipe, [open_dataset(data)]), ProcessGroup(torch.device("cpu")))
    for _ in range(WARM_UP):
        trainer.advance()
    began = time.perf_counter()
    while time.perf_counter() - began < SECONDS:
        trainer.advance()
    return 1e3 * (time.perf_counter() - began) / (trainer.step - WARM_UP)


def in_checkout(checkout: Path, recipe: Recipe, data: str) -> float:
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    given = pickle.dumps((recipe, data))
    return float(
        subprocess.check_output([sys.executable, "-P", __file__], input=given, env=environment)
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.training", description=__doc__)
    parser.add_argument("modelnet", help="the data for the shapes recipe")
    parser.add_argument("--against", type=Path, required=True, metavar="CHECKOUT")
    args = parser.parse_args()
    print(f"| A step, in ms | Now | {args.against} | Ratio, and its range |\n|---|---|---|---|")
    for name, data in (("digits", "mnist-sample"), ("shapes", args.modelnet)):
        both = Path(__file__).parents[1], args.against
        times = [[in_checkout(each, RECIPES[name], data) for each in both] for _ in range(ROUNDS)]
        ratios = sorted(then / now for now, then in times)
        medians = " | ".join(f"{statistics.median(each):.0f}" for each in zip(*times, strict=True))
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"| {name} | {medians} | {statistics.median(ratios):.2f} ({spread}) |", flush=True)


if __name__ == "__main__":
    if __spec__:
        main()
    else:
        print(milliseconds(*pickle.load(sys.stdin.buffer)))
