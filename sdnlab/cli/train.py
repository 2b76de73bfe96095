"""Train a model, and write RUN/model.safetensors."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from sdnlab.cli.options import add_device, add_farthest, whole
from sdnlab.data import open_dataset
from sdnlab.errors import InputError
from sdnlab.training import RECIPES, ClassifyTask, train
from sdnlab.training.recipes import default_recipe


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", choices=["classifier"], metavar="TASK", help="classifier")
    add("--data", action="append", metavar="PATH", help="may be repeated (default: MNIST)")
    add("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    add("--recipe", choices=RECIPES, metavar="NAME", help=f"one of {', '.join(RECIPES)}")
    add("--steps", type=whole(1), metavar="N", help="the length of the run (default: the recipe's)")
    add("--seed", type=whole(0), default=0)
    add("--resume", action="store_true", help="continue the run in RUN")
    add_farthest(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    paths = args.data or [None]
    if paths == [None] and "shapes" in (args.recipe or ""):
        raise InputError("this recipe is for ModelNet: give its folder with --data")
    sources = [open_dataset(path, farthest=args.farthest, augment=True) for path in paths]
    recipe = RECIPES[args.recipe or default_recipe(sources[0])]
    schedule = replace(recipe.schedule, steps=args.steps or recipe.schedule.steps, seed=args.seed)
    task = ClassifyTask(replace(recipe, schedule=schedule), sources)
    last = train(task, args.out, resume=args.resume, device=args.device)
    model = args.out / "model.safetensors"
    if args.json:
        print(json.dumps({"model": str(model), **last}))
    else:
        print(f"wrote {model}: validation accuracy {last['validation_accuracy']:.2%}")
    return 0
