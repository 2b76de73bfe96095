"""The `sdnlab code` command."""

import argparse

from sdnlab.cli.printing import as_json
from sdnlab.models import load
from sdnlab.models.script import as_script


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="RUN", help="a run, a model's file or a shipped model")


def run(args: argparse.Namespace) -> int:
    script = as_script(load(args.model))
    print(as_json({"model": args.model, "code": script}) if args.json else script.rstrip())
    return 0
