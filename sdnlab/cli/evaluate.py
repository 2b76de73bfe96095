"""`sdnlab evaluate`."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from sdnlab.cli import reports
from sdnlab.cli.data import DATA_FLAGS, add_data_options, dataset, refuse_unused, snapshots, tracks
from sdnlab.cli.options import StoreOnce, add_device, check_device, place_model, refuse, whole
from sdnlab.cli.printing import as_json
from sdnlab.data.clouds import Dataset
from sdnlab.data.corruptions import KINDS, LEVELS, turned
from sdnlab.data.folders import is_annotated
from sdnlab.data.labelling import NONE
from sdnlab.devices import device_for
from sdnlab.errors import InputError, warn
from sdnlab.ink import BRUSH
from sdnlab.models import (
    Autoencoder,
    Classifier,
    FlockPredictor,
    Generator,
    LearntFlow,
    LearntMotion,
    Predictor,
    Regressor,
    load,
)
from sdnlab.models.fitted import Fitted
from sdnlab.training.baseline import baseline_accuracy, class_baselines
from sdnlab.training.damage import evaluate_corruptions, transform_clouds
from sdnlab.training.fitting import was_trained_on
from sdnlab.training.flock import evaluate_flock
from sdnlab.training.flow import evaluate_flow
from sdnlab.training.motion import evaluate_motion
from sdnlab.training.predict import PairMetrics
from sdnlab.training.regress import RegressionMetrics
from sdnlab.training.run import warn_if_unfinished
from sdnlab.training.scores import ClassificationMetrics, evaluate
from sdnlab.training.supervised import Metrics
from sdnlab.training.vae_scores import evaluate_generator, evaluate_vae

Scores = dict[str, Any]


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
    if not isinstance(model, Classifier):
        refuse(args, ["turned", "corruptions"], "a model other than a classifier")
    measure, render = _KINDS[type(model)]
    model.to(device_for(args.device))  # a named one; "auto" waits to see the clouds
    scores = measure(model, args)
    print(as_json({"model": args.model, **scores}) if args.json else render(scores))
    return 0


def _open(model: Fitted, args: argparse.Namespace, takes: str = "labels") -> tuple[Dataset, str]:
    brush = BRUSH if args.brush is None else args.brush
    if not 0 <= brush <= 1:
        raise InputError(f"--brush must be between 0 and 1, not {args.brush}")
    if args.arcsinh not in (None, model.scaling.arcsinh):
        raise InputError(
            "a model takes raw values, and applies the arcsinh that it was trained with"
        )
    is_split = args.split in ("train", "validation")  # which must then be the model's own
    as_before: dict[str, Any] = {}
    if is_split and takes != "pairs":
        as_before["group"] = args.group or model.group or NONE
    if takes == "numbers":
        as_before["target"] = args.target or (None if args.label else model.targets)
    elif takes == "pairs":
        first, second = model.stages or (None, None)
        as_before |= {"before": args.before or first, "after": args.after or second}
    refuse(args, ["covariates"], "evaluate, which takes the model's")
    if not args.data and takes in ("labels", "clouds") and not _may_know_mnist(model):
        raise InputError("this model is not one of MNIST's digits: give its clouds with --data")
    how: dict[str, Any] = {"takes": takes, "brush": brush, "validates": is_split}
    data = dataset(args.data, _with(args, **as_before), model, **how)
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
    place_model(model, args, passes * data.split(split).counts.clip(max=args.points).tolist())
    return data, split


def _may_know_mnist(model: Fitted) -> bool:
    if isinstance(model, Classifier) and not any(name.isdigit() for name in model.classes):
        return False
    return model.dimension == 2 and not (isinstance(model, Generator) and model.columns)


def _with(args: argparse.Namespace, **changes: object) -> argparse.Namespace:
    return argparse.Namespace(**(vars(args) | changes))


def _classifier(model: Classifier, args: argparse.Namespace) -> Scores:
    data, split = _open(model, args)
    clouds = data.split(split)
    if args.turned and model.dimension not in (2, 3):
        raise InputError("--turned is for clouds in 2-D or 3-D")
    clouds = transform_clouds(clouds, turned) if args.turned and len(clouds) else clouds
    if args.corruptions:
        refuse(args, ["points"], "--corruptions")
    scores = {"split": split, **evaluate(model, clouds, data.classes, args.points)}
    if args.turned:
        scores["turned"] = True
    if args.corruptions:
        scores |= evaluate_corruptions(model, clouds, data.classes)
    if split in ("validation", "test") and len(data.classes) > 1 and len(data.train):
        scores["baseline_accuracy"] = baseline_accuracy(data.train, clouds, model.scaling.arcsinh)
        judge = ClassificationMetrics()
        found = class_baselines(data.train, clouds, model.scaling.arcsinh, len(data.classes))
        scores["baselines"] = {name: judge.scores(given, clouds) for name, given in found.items()}
    return scores


def _judged(judge: Metrics, takes: str, model: Fitted, args: argparse.Namespace) -> Scores:
    """Baselines are fitted to the data's training split, unless that is among what is scored."""
    refuse(args, ["points"], "this model")
    data, split = _open(model, args, takes)
    if takes == "numbers" and len(data.targets) != len(wanted := cast(Regressor, model).targets):
        raise InputError(f"the model gives {len(wanted)} numbers, and the data {len(data.targets)}")
    clouds, train = data.split(split), data.train if split in ("validation", "test") else None
    return {"split": split, **judge.report(model, judge.all_outputs(model, train, clouds), clouds)}


def _vae(model: Autoencoder, args: argparse.Namespace) -> Scores:
    refuse(args, ["points"], "a VAE")
    data, split = _open(model, args, "clouds")
    judge = _reader_of(data, model)
    return {"split": split, **evaluate_vae(model, data.split(split), data.classes, judge)}


def _generator(model: Generator, args: argparse.Namespace) -> Scores:
    refuse(args, ["points"], "a GAN")
    data, split = _open(model, args, "clouds")
    return {"split": split, **evaluate_generator(model, data.split(split), _reader_of(data, model))}


def _reader_of(data: Dataset, model: Fitted) -> Classifier | None:
    digits = data.kind in ("mnist", "mnist-sample", "pen")
    return load("digits").to(next(model.parameters()).device) if digits else None


def _flock(model: FlockPredictor, args: argparse.Namespace) -> Scores:
    if args.data:
        raise InputError("a flock predictor is scored on simulated scenes, and takes no --data")
    refuse(args, ["split", "brush", *DATA_FLAGS], "a flock predictor")
    if args.points is not None and args.points < 8:
        raise InputError("a scene needs at least 8 birds")
    return evaluate_flock(model, args.points or 750)


def _flow(model: LearntFlow, args: argparse.Namespace) -> Scores:
    if not (args.data or model.course.simulated):
        raise InputError("give the snapshots that the flow was learnt from with --data")
    refuse(args, ["split", "points", "brush"], "a flow")
    if model.scaling.arcsinh and args.arcsinh not in (None, model.scaling.arcsinh):
        raise InputError(
            "the flow takes raw values, and applies the arcsinh that it was trained with"
        )
    if Path(args.data or "").is_file():
        args = _with(args, columns=args.columns or model.course.columns or None)
    if is_annotated(None, args.data or ""):
        args = _with(args, part=args.part or model.part)
    data = snapshots(args.data, args, None if model.scaling.arcsinh else args.arcsinh)
    data = data.with_columns(model.course.columns)
    return evaluate_flow(model, replace(data, clouds=tuple(c.named(()) for c in data.clouds)))


def _motion(model: LearntMotion, args: argparse.Namespace) -> Scores:
    if not (args.data or model.recording.simulated):
        raise InputError("give the tracks to score the law on with --data")
    refuse(args, ["split", "points", "brush"], "a law of motion")
    return evaluate_motion(model, tracks(args.data, args))


_KINDS: dict[type, tuple[Callable[..., Scores], Callable[[Scores], str]]] = {
    Classifier: (_classifier, reports.report_text),
    Regressor: (partial(_judged, RegressionMetrics(), "numbers"), reports.report_text),
    Predictor: (partial(_judged, PairMetrics(), "pairs"), reports.report_text),
    Autoencoder: (_vae, reports.vae_text),
    Generator: (_generator, reports.vae_text),
    FlockPredictor: (_flock, reports.flock_text),
    LearntFlow: (_flow, reports.flow_text),
    LearntMotion: (_motion, reports.report_text),
}
