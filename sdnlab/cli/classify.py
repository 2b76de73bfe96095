"""`sdnlab classify` labels the cloud in each file."""

import argparse
from pathlib import Path

import numpy as np

from sdnlab.cli.files import (
    Record,
    add_pool,
    add_read_options,
    for_each_file,
    model_cloud,
    open_cloud,
    read_options,
)
from sdnlab.cli.options import add_device, check_device, place_model, refuse
from sdnlab.cli.outputs import add_overwrite, check_apart, check_replaceable, write_output
from sdnlab.data.folders import SURFACE_POINTS, Reader
from sdnlab.data.labelling import Labelling
from sdnlab.errors import InputError
from sdnlab.io import Reading
from sdnlab.io.columns import are_axes
from sdnlab.io.table import listing
from sdnlab.io.writing import table_csv
from sdnlab.models import Classifier, load_as
from sdnlab.models.base import TWO_ARCSINHS
from sdnlab.perturb import stand_up
from sdnlab.training.run import warn_if_unfinished


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE")
    add("--model", default="digits", help="digits (default), shapes, or a path")
    add("--up", choices=list("xyz"), help="a 3-D cloud's up axis (default: its format's, or z)")
    add(
        "--attribution",
        type=Path,
        metavar="PATH",
        help="write each point's effect on the answer, by its row: to a CSV file, or into a folder",
    )
    add("--towards", metavar="CLASS", help="attribute to this class (default: the answer)")
    add_overwrite(parser)
    add_device(parser)
    add_pool(parser)
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    check_device(args)
    model = load_as(Classifier, args.model)
    warn_if_unfinished(args.model)
    if args.arcsinh and model.scaling.arcsinh:
        raise InputError(TWO_ARCSINHS)
    if model.dimension != 3:
        refuse(args, ["up"], f"a model of {model.dimension}-D clouds")
    if model.columns and not are_axes(model.columns):
        refuse(args, ["up"], f"a model of {listing(model.columns)}, which are not axes in space")
    if not args.attribution:
        refuse(args, ["towards"], "a plain answer: add --attribution")
    places = _places(args.attribution, args.files) if args.attribution else {}
    check_apart("--attribution", places.values(), [*args.files, args.model])
    for place in places.values():
        check_replaceable("--attribution", place, args)
    reader = model.reader(Reader(read_options(args)))
    labelling = model.labelling(Labelling(supervised=False))

    def opened(path: str, args: argparse.Namespace) -> Reading:
        return open_cloud(path, args, reader, labelling, ["sample"])

    def describe(path: str, reading: Reading) -> Record:
        cloud = model_cloud(reading, reading.surface(SURFACE_POINTS), model.columns)
        cloud = stand_up(cloud, args.up) if args.up else cloud
        place_model(
            model, args, [cloud.size], len(args.files)
        )  # the cloud is scaled here, in float64
        probabilities = model.predict(cloud).tolist()
        record = {
            "label": label_of(model.classes, probabilities),
            "probabilities": dict(zip(model.classes, probabilities, strict=True)),
        }
        if not places:
            return record
        if reading.is_mesh or reading.strokes:
            raise InputError("its points are drawn from faces or strokes, and have no rows")
        columns = {"row": np.flatnonzero(reading.complete)}
        columns |= {} if reading.lines is None else {"line": reading.lines}
        columns["attribution"] = model.attribution(cloud, args.towards).numpy()
        write_output(places[path], table_csv(columns), args)
        return {**record, "attribution": str(places[path])}

    return for_each_file(args.files, args, describe, _render, opened)


def label_of(classes: list[str], probabilities: list[float]) -> str:
    """Return the likeliest class, or "No digit" or "No class" if all are equally likely.

    That is so for a single point, which has no shape.
    """
    if min(probabilities) < max(probabilities):
        return classes[probabilities.index(max(probabilities))]
    return "No digit" if classes == list("0123456789") else "No class"


def _places(target: Path, files: list[str]) -> dict[str, Path]:
    """Return the path of each file's attribution, and refuse if two would be the same."""
    if target.suffix.lower() == ".csv":
        places = dict.fromkeys(files, target)
    else:
        names = [Path(file).stem for file in files]
        if len(set(names)) < len(set(files)):
            names = [f"{Path(file).resolve().parent.name}-{Path(file).stem}" for file in files]
        places = {f: target / f"{n}-attribution.csv" for f, n in zip(files, names, strict=True)}
    outputs = {place.resolve() for place in places.values()}
    if len(outputs) < len(places):
        raise InputError("--attribution would overwrite a file: give a folder, and distinct names")
    next(iter(outputs)).parent.mkdir(parents=True, exist_ok=True)
    return places


def _render(record: Record) -> str:
    if record["label"] not in record["probabilities"]:
        return f"{record['file']}: {record['label']}"
    ranked = sorted(record["probabilities"].items(), key=lambda item: -item[1])
    likely = ranked[:1] + [item for item in ranked[1:3] if item[1] >= 0.01]
    return f"{record['file']}: " + ", ".join(f"{name} ({chance:.1%})" for name, chance in likely)
