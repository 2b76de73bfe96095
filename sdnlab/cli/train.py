"""Train a model, and write RUN/model.safetensors."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from sdnlab.cli.options import add_device, add_farthest, whole
from sdnlab.data import open_dataset
from sdnlab.errors import InputError
from sdnlab.models import Classifier, load_as
from sdnlab.training import FLOCK_RECIPES, RECIPES, ClassifyTask, FlockTask, Task, train
from sdnlab.training.recipes import default_recipe


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", choices=TASKS, metavar="TASK", help=" or ".join(TASKS))
    add("--data", action="append", metavar="PATH", help="may be repeated (default: MNIST)")
    add("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    add("--recipe", metavar="NAME", help=f"one of {', '.join([*RECIPES, *FLOCK_RECIPES])}")
    add("--steps", type=whole(1), metavar="N", help="the length of the run (default: the recipe's)")
    add("--start", metavar="MODEL", help="begin from this classifier, with its layers and scaling")
    add("--seed", type=whole(0), default=0)
    add("--resume", action="store_true", help="continue the run in RUN")
    add_farthest(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    last = train(TASKS[args.task](args), args.out, resume=args.resume, device=args.device)
    model = args.out / "model.safetensors"
    if args.json:
        print(json.dumps({"model": str(model), **last}))
    else:
        scores = (f"{key} {value:.4f}" for key, value in last.items() if "validation" in key)
        print(f"wrote {model}: {', '.join(scores).replace('_', ' ')}")
    return 0


def _classifier(args: argparse.Namespace) -> Task:
    if not args.data and "shapes" in (args.recipe or ""):
        raise InputError("this recipe is for ModelNet: give its folder with --data")
    paths = args.data or [None]
    start = load_as(Classifier, args.start) if args.start else None
    sources = [open_dataset(path, farthest=args.farthest, augment=True) for path in paths]
    return ClassifyTask(_recipe(RECIPES, default_recipe(sources[0]), args), sources, start)


def _flock(args: argparse.Namespace) -> Task:
    if args.data or args.start:
        raise InputError("the flock task simulates its own scenes, and takes no --data or --start")
    return FlockTask(_recipe(FLOCK_RECIPES, "flock", args))


def _recipe(recipes: dict[str, Any], default: str, args: argparse.Namespace) -> Any:
    if (recipe := recipes.get(args.recipe or default)) is None:
        raise InputError(f"this task's recipes are {', '.join(recipes)}, not {args.recipe!r}")
    steps = args.steps or recipe.schedule.steps
    return replace(recipe, schedule=replace(recipe.schedule, steps=steps, seed=args.seed))


TASKS = {"classifier": _classifier, "flock": _flock}
