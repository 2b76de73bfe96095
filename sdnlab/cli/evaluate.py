"""The `sdnlab evaluate` command."""

import argparse
from pathlib import Path
from typing import Any

from sdnlab.cli.data import DATA_FLAGS, add_data_options, dataset, refuse_unused, snapshots, tracks
from sdnlab.cli.options import StoreOnce, add_device, check_device, place_model, refuse, whole
from sdnlab.cli.printing import as_json
from sdnlab.data.clouds import Dataset
from sdnlab.data.corruptions import KINDS, LEVELS
from sdnlab.data.folders import is_annotated
from sdnlab.data.labelling import NONE
from sdnlab.data.snapshots import DIVIDING, Snapshots
from sdnlab.data.tracks import Tracks
from sdnlab.devices import device_for
from sdnlab.errors import InputError, warn
from sdnlab.ink import BRUSH
from sdnlab.models import LearntFlow, LearntMotion, load
from sdnlab.models.fitted import Fitted
from sdnlab.training.fitting import was_trained_on
from sdnlab.training.plan import Data
from sdnlab.training.run import warn_if_unfinished
from sdnlab.training.spec import EvaluationOptions, TaskSpec
from sdnlab.training.tasks import spec_for

_TASK_FLAGS = ("turned", "corruptions", "points")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a shipped model's name, such as digits, or a path")
    add(
        "--data",
        action=StoreOnce,
        metavar="PATH",
        help="default: MNIST, or the model's simulated data",
    )
    add(
        "--split",
        choices=["train", "validation", "test", "all"],
        help="default: the test split, or all of the data if it has none",
    )
    add("--points", type=whole(1), metavar="N", help="each cloud's first N points, or N birds")
    add("--brush", type=float, help="pen digits' stroke width, over their size")
    add("--turned", action="store_true", default=None, help="turn each cloud at random first")
    add(
        "--corruptions", action="store_true", default=None, help="also damage 3-D shapes in 35 ways"
    )
    add_device(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> int:
    check_device(args)
    model = load(args.model)
    warn_if_unfinished(args.model)
    spec = spec_for(model)
    refuse(args, [name for name in _TASK_FLAGS if name not in spec.evaluation_uses], spec.noun)
    model.to(device_for(args.device))  # a named one; "auto" waits to see the clouds
    data, split = _read_data(spec, model, args)
    options = EvaluationOptions(split, args.points, bool(args.turned), bool(args.corruptions))
    scores = spec.evaluate(model, data, options)
    print(as_json({"model": args.model, **scores}) if args.json else spec.format_scores(scores))
    return 0


def _read_data(spec: TaskSpec, model: Any, args: argparse.Namespace) -> tuple[Data, str]:
    """Return the data in the form that the task takes, and the name of the split to score."""
    if spec.takes not in ("snapshots", "tracks", "nothing"):
        data, split = _read_dataset(spec, model, args)
        return [data], split
    refuse(args, ["split", "brush"], spec.noun)
    if spec.takes == "snapshots":
        return _read_snapshots(model, args), "all"
    if spec.takes == "tracks":
        return _read_tracks(model, args), "all"
    if args.data:
        raise InputError(f"{spec.noun} is scored on simulated scenes, and takes no --data")
    refuse(args, DATA_FLAGS, spec.noun)
    return None, "all"


def _read_dataset(spec: TaskSpec, model: Fitted, args: argparse.Namespace) -> tuple[Dataset, str]:
    """Read clouds as the model's own were read, and move the model to a device that suits them."""
    takes = spec.takes
    brush = BRUSH if args.brush is None else args.brush
    if not 0 <= brush <= 1:
        raise InputError(f"--brush must be between 0 and 1, not {args.brush}")
    if args.arcsinh not in (None, model.scaling.arcsinh):
        raise InputError(
            "a model takes raw values, and applies the arcsinh that it was trained with"
        )
    is_split = args.split in ("train", "validation")  # which must then be the model's own
    remembered: dict[str, object] = {}
    if is_split and takes != "pairs":
        remembered["group"] = args.group or model.group or NONE
    if takes == "numbers":
        remembered["target"] = args.target or (None if args.label else model.targets)
    elif takes == "pairs":
        first, second = model.stages or (None, None)
        remembered |= {"before": args.before or first, "after": args.after or second}
    refuse(args, ["covariates"], "evaluate, which takes the model's")
    if not args.data and takes in ("labels", "clouds") and not spec.can_score_mnist(model):
        raise InputError("this model is not one of MNIST's digits: give its clouds with --data")
    options: dict[str, Any] = {"takes": takes, "brush": brush, "validates": is_split}
    data = dataset(args.data, _with_flags(args, **remembered), model, **options)
    refuse_unused(args, [args.data], [data])
    if data.kind != "pen":
        refuse(args, ["brush"], "data other than pen digits")
    split = args.split or ("test" if data.test else "all")
    if was_trained_on(model, data, split):
        warn(
            "some of these clouds trained the model, so its scores are too good: "
            + "give other data, or "
            + (
                "see the run's report, since a run in folds ends by training on everything"
                if split == "validation"
                else "score the training data with --split validation"
            )
        )
    passes = 1 + len(KINDS) * len(LEVELS) if args.corruptions else 1
    place_model(model, args, data.split(split).counts.clip(0, args.points).tolist(), passes)
    return data, split


def _read_snapshots(model: LearntFlow, args: argparse.Namespace) -> Snapshots:
    if not (args.data or model.course.simulated):
        raise InputError("give the snapshots that the flow was learnt from with --data")
    if model.scaling.arcsinh and args.arcsinh not in (None, model.scaling.arcsinh):
        raise InputError(
            "the flow takes raw values, and applies the arcsinh that it was trained with"
        )
    if Path(args.data or "").is_file():
        args = _with_flags(args, columns=args.columns or model.course.columns or None)
    if is_annotated(None, args.data or ""):
        args = _with_flags(args, part=args.part or model.part)
    return snapshots(
        args.data or (DIVIDING if model.course.counted else None),
        args,
        None if model.scaling.arcsinh else args.arcsinh,
    )


def _read_tracks(model: LearntMotion, args: argparse.Namespace) -> Tracks:
    if not (args.data or model.recording.simulated):
        raise InputError("give the tracks to score the law on with --data")
    return tracks(args.data and [args.data], args)


def _with_flags(args: argparse.Namespace, **changes: object) -> argparse.Namespace:
    return argparse.Namespace(**(vars(args) | changes))
