"""The `sdnlab train` command."""

import argparse
import json
from dataclasses import fields, replace
from functools import reduce
from pathlib import Path
from typing import Any

from sdnlab.cli.data import (
    DATA_FLAGS,
    add_data_options,
    dataset,
    refuse_unused,
    snapshots,
    tell,
    tracks,
)
from sdnlab.cli.options import add_device, check_device, positive, refuse, whole
from sdnlab.cli.outputs import check_apart
from sdnlab.cli.printing import as_json, is_leader
from sdnlab.data.labelling import NONE
from sdnlab.data.paths import TEST, split_of
from sdnlab.data.snapshots import Snapshots, time_in
from sdnlab.errors import InputError, warn
from sdnlab.io.table import listing
from sdnlab.models import load_as
from sdnlab.models.checkpoint import locate
from sdnlab.models.fitted import Fitted
from sdnlab.training import Plan, train
from sdnlab.training.migration import is_from_first_release, with_current_name
from sdnlab.training.plan import Data
from sdnlab.training.run import FILES, MODEL, PAGE, REPORT, stored_settings
from sdnlab.training.settings import BLOCKS, SIZES
from sdnlab.training.supervised import SupervisedTask
from sdnlab.training.task import Scores
from sdnlab.training.tasks import TASKS


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("task", choices=TASKS, metavar="TASK", help=", ".join(TASKS))
    add("--data", action="append", metavar="PATH", help="may be repeated (default: MNIST)")
    add("--out", type=Path, required=True, metavar="RUN", help="the run's folder")
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--resume", action="store_true", help="continue the run in RUN")
    again.add_argument("--overwrite", action="store_true", help="replace the run in RUN")
    add("--start", metavar="MODEL", help="begin from this model, with its layers and scaling")
    add(
        "--hold-out",
        type=time_in,
        action="append",
        metavar="TIME",
        help="keep a flow's snapshot out of training; may be repeated",
    )
    add("--folds", type=whole(2, 1000), metavar="K", help="cross-validate, then fit on everything")
    add_device(parser)

    add = parser.add_argument_group("settings (default: the recipe's)").add_argument
    add("--recipe", metavar="NAME", help="default: one that suits the data")
    add("--depth", type=whole(1, 64), metavar="N", help="blocks, or a potential's layers")
    add("--width", type=whole(1, 8192), metavar="N", help="channels of each")
    add("--block", choices=BLOCKS, help="which points see each other")
    add("--radius", type=positive, help="of a local block, in scaled units")
    add(
        "--layers",
        metavar="STACK",
        help='the blocks in order, such as "local(32, 0.5) pairs(64) integrate(128) dense(64)"',
    )
    add("--latent", type=whole(1, 256), metavar="N", help="the length of a VAE's or a GAN's code")
    add("--scaling", choices=["fixed", "cloud", "axes"], help="by the training split, or per cloud")
    add("--learning-rate", type=positive, metavar="RATE")
    add(
        "--rate-from",
        type=_rate_change,
        action="append",
        metavar="STEP:RATE",
        help="change it mid-run",
    )
    add("--batch", type=whole(1), metavar="N", help="clouds in a step, over all processes")
    add("--points", type=whole(8), metavar="N", help="drawn from each cloud at each step")
    add("--steps", type=whole(1), metavar="N", help="the length of the run")
    add("--size", choices=SIZES, help="what a regressor is told of a cloud's size")
    add("--horizon", type=whole(1, 200), metavar="N", help="frames that a law of motion foresees")
    add("--walls", action="store_true", help="let a law of motion feel the arena's walls")
    add("--counts", action="store_true", help="a flow's snapshots have the population's sizes")
    add("--without", metavar="A,B", help="a flow's parts: growth, noise, interaction, time")
    add(
        "--any-pose",
        type=int,
        choices=(2, 3),
        nargs="?",
        const=3,
        metavar="N",
        help="ignore a cloud's rotation in its first N columns: 3, the default, or 2",
    )
    add(
        "--no-augment",
        type=lambda text: tuple(text.split(",")),
        nargs="?",
        const=("all",),
        default=(),
        metavar="A,B",
        help="switch off these augmentations, or all",
    )
    add("--seed", type=whole(0), default=0)
    add_data_options(parser)


def run(args: argparse.Namespace) -> int:
    check_device(args)
    plan = plan_of(args)
    stored = next(iter(stored_settings(args.out).values()), {}) if args.resume else {}
    if stored:
        plan = with_current_name(plan)
    start = load_as(plan.spec.model, args.start) if args.start else None
    origin = locate(args.start) if args.start and not args.resume else None
    inputs = [*(args.data or ()), args.labels, origin]
    check_apart("--out", [args.out, *(args.out / name for name in FILES)], inputs)
    task = plan.make(read_data(args, plan, start, stored), start)
    if args.batch and args.batch > task.batch:
        warn(f"--batch was lowered to {task.batch:,}, the number of clouds that train")
    if any(step >= task.schedule.steps for step, _ in plan.rate_from):
        warn(f"--rate-from names a step that this run of {task.schedule.steps:,} does not reach")
    how = {"resume": args.resume, "overwrite": args.overwrite, "device": args.device}
    last = train(task, args.out, notes=notes_of(args), **how)
    if not is_leader():
        return 0
    model, written = args.out / MODEL, args.out / REPORT
    report = json.loads(written.read_bytes()) if written.exists() else None
    page = report and isinstance(task, SupervisedTask) and _write_page(task, report, args.out)
    if args.json:
        print(as_json({"model": str(model), **last, **({"report": report} if report else {})}))
        return 0
    if report:
        print(plan.spec.format_scores(report), end="\n\n")
    scores = ", ".join(
        f"{key} {value:{'.4g' if 0 < abs(value) < 0.1 else '.4f'}}"
        for key, value in last.items()
        if "validation" in key
    )
    files = f"{model} and {PAGE}" if page else model
    print(f"wrote {files}: {scores.replace('_', ' ')}" if scores else f"wrote {files}")
    return 0


def plan_of(args: argparse.Namespace) -> Plan:
    plan = Plan(**{field.name: getattr(args, field.name) for field in fields(Plan)})
    return replace(plan, rate_from=tuple(args.rate_from or ()))


def notes_of(args: argparse.Namespace) -> dict[str, str]:
    """Return the names of a run's data and first model, without the folders around them."""
    given = {"data": args.data or (), "start": [args.start] if args.start else ()}
    return {
        key: " + ".join(Path(p).name or p for p in paths) for key, paths in given.items() if paths
    }


def _write_page(task: SupervisedTask, report: Scores, run: Path) -> bool:
    """Write the page if the samples have names or there are folds, and return whether it did."""
    if not (task.clouds.names or task.folds):
        return False
    from sdnlab.report import ReportedModel, write_page  # it imports HoloViews

    if not isinstance(task.model, ReportedModel):
        return False
    try:
        write_page(task, report, run)
    except InputError as error:
        warn(f"{error}. The run is whole: add --resume to write its page")
        return False
    return True


def read_data(
    args: argparse.Namespace, plan: Plan, start: Fitted | None, stored: dict[str, Any]
) -> Data:
    """Read the data as the task takes it, and as a `stored` run that is to resume read it."""
    paths, takes = args.data or [None], plan.spec.takes
    if args.hold_out is not None and takes != "snapshots":
        raise InputError("only a flow has snapshots to hold out")
    if takes == "nothing":
        if args.data:
            raise InputError(f"the {plan.task} task simulates its own scenes, and takes no --data")
        refuse(args, DATA_FLAGS, f"the {plan.task} task, which simulates its own scenes")
        return None
    if takes == "snapshots":
        if len(paths) > 1:
            raise InputError(f"{plan.spec.noun} is learnt from one table")
        found = snapshots(paths[0], args)
        tell(f"read {found.summary()}{_columns_note(found.columns)}")
        return reduce(Snapshots.without, dict.fromkeys(args.hold_out or ()), found)
    if takes == "tracks":
        tell(f"read {(tracked := tracks(args.data, args)).summary()}")
        return tracked
    if tested := [path for path in paths if paths[1:] and split_of(Path(path).name) == TEST]:
        raise InputError(
            f"{tested[0]} is a test split, which never trains: give it to sdnlab evaluate"
        )
    if not args.data:
        plan.spec.check_default_data(plan)
    options = {"takes": takes, "on_disk": takes != "clouds" and not is_from_first_release(stored)}
    layers, flags = stored.get("layers", {}), args
    if layers and not args.group:  # a run goes on with the columns and the split that it began with
        flags = argparse.Namespace(**vars(args) | {"group": layers.get("group") or NONE})
    options |= {"columns": layers.get("columns", ()), "augment": plan.augments("inkings")}
    sets = [dataset(path, flags, start, **options) for path in paths]  # type: ignore[arg-type]
    refuse_unused(args, paths, sets)
    for each in sets:
        tell(
            f"read {(each.pooled() if args.folds else each).summary()}{_columns_note(each.columns)}"
        )
    return sets


def _columns_note(columns: tuple[str, ...]) -> str:
    return f"; columns {listing(columns)}" if columns else ""


def _rate_change(text: str) -> tuple[int, float]:
    step, _, rate = text.partition(":")
    return whole(0)(step), positive(rate)
