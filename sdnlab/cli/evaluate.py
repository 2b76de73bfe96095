"""Score a model on labelled data."""

import argparse
import json

from sdnlab.cli.options import add_device, add_farthest, whole
from sdnlab.data import open_dataset
from sdnlab.errors import InputError
from sdnlab.ink import BRUSH
from sdnlab.models import load
from sdnlab.training.loop import choose_device
from sdnlab.training.scores import evaluate


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="digits, shapes, pointnet, or a path")
    add("--data", metavar="PATH", help="default: MNIST")
    add(
        "--split",
        choices=["train", "validation", "test", "all"],
        help="default: the test split, or all of the data if it has none",
    )
    add("--points", type=whole(1), metavar="N", help="use only each cloud's first N points")
    add("--brush", type=float, default=BRUSH, help="pen digits' stroke width, over their size")
    add_farthest(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.brush <= 1:
        raise InputError(f"--brush must be between 0 and 1, not {args.brush}")
    model = load(args.model).to(choose_device(args.device))
    data = open_dataset(args.data, brush=args.brush, farthest=args.farthest)
    split = args.split or ("test" if data.test else "all")
    scores = evaluate(model, data.split(split), data.classes, args.points)
    if args.json:
        print(json.dumps({"model": args.model, "split": split, **scores}))
    else:
        print(
            f"{args.model}, {split} split: {scores['errors']:,} wrong of {scores['count']:,}\n"
            f"accuracy             {scores['accuracy']:.2%}\n"
            f"mean over classes    {scores['class_accuracy']:.2%}\n"
            f"log loss             {scores['log_loss']:.4f}\n"
            f"calibration error    {scores['calibration_error']:.2%}"
        )
    return 0
