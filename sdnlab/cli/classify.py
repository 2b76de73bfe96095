"""Classify the cloud in each file."""

import argparse

from sdnlab.cli.files import Record, add_read_options, for_each_file
from sdnlab.data.folders import SURFACE_POINTS
from sdnlab.io import Reading
from sdnlab.models import Classifier, load_as
from sdnlab.perturb import stand_up


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--model", default="digits", help="digits (default), shapes, or a path")
    parser.add_argument("--up", choices=list("xyz"), default="z", help="a 3-D cloud's up axis")
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    model = load_as(Classifier, args.model)

    def describe(reading: Reading) -> Record:
        chances = model.predict(stand_up(reading.surface(SURFACE_POINTS), args.up))
        return {
            "label": model.classes[int(chances.argmax())],
            "probabilities": dict(zip(model.classes, chances.tolist(), strict=True)),
        }

    return for_each_file(args.files, args, describe, _render)


def _render(record: Record) -> str:
    ranked = sorted(record["probabilities"].items(), key=lambda item: -item[1])
    likely = ranked[:1] + [item for item in ranked[1:3] if item[1] >= 0.01]
    return f"{record['file']}: " + ", ".join(f"{name} ({chance:.1%})" for name, chance in likely)
