"""Score a model on labelled data, or a flock predictor on simulated scenes."""

import argparse
import json
from typing import Any

from sdnlab.cli.options import add_device, add_farthest, whole
from sdnlab.data import open_dataset
from sdnlab.errors import InputError
from sdnlab.ink import BRUSH
from sdnlab.models import Classifier, FlockPredictor, load
from sdnlab.training.flock import evaluate_flock
from sdnlab.training.loop import choose_device
from sdnlab.training.scores import evaluate


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="digits, shapes, pointnet, flock, or a path")
    add("--data", metavar="PATH", help="default: MNIST")
    add(
        "--split",
        choices=["train", "validation", "test", "all"],
        help="default: the test split, or all of the data if it has none",
    )
    add("--points", type=whole(1), metavar="N", help="each cloud's first N points, or N birds")
    add("--brush", type=float, default=BRUSH, help="pen digits' stroke width, over their size")
    add_farthest(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    model = load(args.model).to(choose_device(args.device))
    scores, text = (_flock if isinstance(model, FlockPredictor) else _classifier)(model, args)
    print(json.dumps({"model": args.model, **scores}) if args.json else f"{args.model}, {text}")
    return 0


def _classifier(model: Classifier, args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    if not 0 <= args.brush <= 1:
        raise InputError(f"--brush must be between 0 and 1, not {args.brush}")
    data = open_dataset(args.data, brush=args.brush, farthest=args.farthest)
    split = args.split or ("test" if data.test else "all")
    scores = evaluate(model, data.split(split), data.classes, args.points)
    return {"split": split, **scores}, (
        f"{split} split: {scores['errors']:,} wrong of {scores['count']:,}\n"
        f"accuracy             {scores['accuracy']:.2%}\n"
        f"mean over classes    {scores['class_accuracy']:.2%}\n"
        f"log loss             {scores['log_loss']:.4f}\n"
        f"calibration error    {scores['calibration_error']:.2%}"
    )


def _flock(model: FlockPredictor, args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    if args.data:
        raise InputError("a flock predictor is scored on simulated scenes, and takes no --data")
    if args.points is not None and args.points < 8:
        raise InputError("a scene needs at least 8 birds")
    scores = evaluate_flock(model, args.points or 750)
    return scores, (
        f"{scores['birds']} birds: W2 error as a share of that of 'nothing moves'\n"
        f"the paper's cases    {', '.join(f'{error:.1%}' for error in scores['paper_errors'])}\n"
        f"unseen scenes        {scores['median_error']:.1%}, the median of {scores['count']}"
    )
