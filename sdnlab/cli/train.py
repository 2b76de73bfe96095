"""`sdnlab train`."""

import argparse
import json
from dataclasses import fields, replace
from pathlib import Path

from sdnlab.cli.data import DATA_FLAGS, add_data_options, dataset, refuse_unused, snapshots, tell
from sdnlab.cli.files import as_trained, check_apart
from sdnlab.cli.options import add_device, check_device, positive, refuse, whole
from sdnlab.cli.printing import as_json, is_leader
from sdnlab.cli.reports import classifier_text
from sdnlab.errors import InputError, warn
from sdnlab.io.table import listing
from sdnlab.models import load_as
from sdnlab.models.checkpoint import locate
from sdnlab.models.encoder import Encoder
from sdnlab.training import Plan, train
from sdnlab.training.plan import BLOCKS, MODELS, Data
from sdnlab.training.run import FILES, MODEL, REPORT


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", choices=MODELS, metavar="TASK", help=", ".join(MODELS))
    add("--data", action="append", metavar="PATH", help="may be repeated (default: MNIST)")
    add("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--resume", action="store_true", help="continue the run in RUN")
    again.add_argument("--overwrite", action="store_true", help="replace the run in RUN")
    add("--start", metavar="MODEL", help="begin from this model, with its layers and scaling")
    add("--hold-out", type=float, metavar="TIME", help="keep a flow's snapshot out of training")
    add_device(parser)

    add = parser.add_argument_group("settings (default: the recipe's)").add_argument
    add("--recipe", metavar="NAME", help="default: one that suits the data")
    add("--depth", type=whole(1, 64), metavar="N", help="blocks, or a potential's layers")
    add("--width", type=whole(1, 8192), metavar="N", help="channels of each")
    add("--block", choices=BLOCKS, help="which points see each other")
    add("--radius", type=positive, help="of a local block, in scaled units")
    add("--latent", type=whole(1, 256), metavar="N", help="the length of a VAE's code")
    add("--scaling", choices=["fixed", "cloud", "axes"], help="by the training split, or per cloud")
    add("--learning-rate", type=positive, metavar="RATE")
    add("--rate-from", type=_change, action="append", metavar="STEP:RATE", help="change it mid-run")
    add("--batch", type=whole(1), metavar="N", help="clouds in a step, over all processes")
    add("--points", type=whole(8), metavar="N", help="drawn from each cloud at each step")
    add("--steps", type=whole(1), metavar="N", help="the length of the run")
    add("--seed", type=whole(0), default=0)
    add_data_options(parser)


def run(args: argparse.Namespace) -> int:
    check_device(args)
    plan = Plan(**{field.name: getattr(args, field.name) for field in fields(Plan)})
    plan = replace(plan, rate_from=tuple(args.rate_from or ()))
    start = load_as(MODELS[args.task], args.start) if args.start else None
    origin = locate(args.start) if args.start and not args.resume else None
    inputs = [*(args.data or ()), args.labels, origin]
    check_apart("--out", [args.out, *(args.out / name for name in FILES)], inputs)
    task = plan.make(_data(args, start), start)
    if isinstance(task.model, Encoder):
        task.model.sample = args.sample
        task.model.compensated = bool(as_trained(args, start).compensate)
    if args.batch and args.batch > task.batch:
        warn(f"--batch was lowered to {task.batch:,}, the number of clouds that train")
    if any(step >= task.schedule.steps for step, _ in plan.rate_from):
        warn(f"--rate-from names a step that this run of {task.schedule.steps:,} does not reach")
    last = train(task, args.out, resume=args.resume, overwrite=args.overwrite, device=args.device)
    if not is_leader():
        return 0
    model, written = args.out / MODEL, args.out / REPORT
    report = json.loads(written.read_bytes()) if written.exists() else None
    if args.json:
        print(as_json({"model": str(model), **last, **({"report": report} if report else {})}))
        return 0
    if report:
        print(classifier_text(report), end="\n\n")
    scores = (f"{key} {value:.4f}" for key, value in last.items() if "validation" in key)
    print(f"wrote {model}: {', '.join(scores).replace('_', ' ')}")
    return 0


def _data(args: argparse.Namespace, start: object) -> Data:
    paths = args.data or [None]
    if args.hold_out is not None and args.task != "flow":
        raise InputError("only a flow has snapshots to hold out")
    if args.task == "flock":
        if args.data:
            raise InputError("the flock task simulates its own scenes, and takes no --data")
        refuse(args, DATA_FLAGS, "the flock task, which simulates its own scenes")
        return None
    if args.task == "flow":
        if len(paths) > 1:
            raise InputError("a flow is learnt from one table")
        found = snapshots(paths[0], args)
        tell(f"read {found.summary()}{_by(found.columns)}")
        return found if args.hold_out is None else found.without(args.hold_out)
    if not args.data and "shapes" in (args.recipe or ""):
        raise InputError("this recipe is for ModelNet: give its folder with --data")
    sets = [dataset(path, as_trained(args, start), augment=True) for path in paths]
    refuse_unused(args, paths, sets)
    for each in sets:
        tell(f"read {each.summary()}{_by(each.columns)}")
    return sets


def _by(columns: tuple[str, ...]) -> str:
    return f"; columns {listing(columns)}" if columns else ""


def _change(text: str) -> tuple[int, float]:
    step, _, rate = text.partition(":")
    return whole(0)(step), positive(rate)
