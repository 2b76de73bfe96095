"""`sdnlab predict`."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sdnlab.cli.classify import label_of
from sdnlab.cli.data import tell
from sdnlab.cli.files import (
    Record,
    add_read_options,
    as_trained,
    check_apart,
    model_cloud,
    read_options,
    refuse_unread,
)
from sdnlab.cli.options import add_device, check_device
from sdnlab.cli.printing import as_json, report_error, report_warnings, warnings_about
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.unlabelled import Asked, each_sample
from sdnlab.devices import device_for
from sdnlab.errors import InputError, enough_memory
from sdnlab.io import Reading
from sdnlab.io.writing import replace_file, table_csv
from sdnlab.models import Classifier, Predictor, Regressor, load
from sdnlab.models.checkpoint import kind_of
from sdnlab.models.generator import Generative
from sdnlab.training.run import warn_if_unfinished

Columns = dict[str, Any]
"""A sample's rows of the table: a value for all of them, or an array."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a long table, a folder, a ZIP, or a cloud's file")
    add("--model", required=True, help="a classifier, regressor or predictor: its name or path")
    add("--out", type=Path, metavar="TABLE", help="a CSV file, with a row for each sample or atom")
    add("--embeddings", action="store_true", help="add what the model's last layer sees")
    add("--sample", metavar="COLUMN", help="the column that names each row's sample or file")
    add("--labels", type=Path, metavar="TABLE", help="a table of the files, and their covariates")
    add_device(parser)
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    check_device(args)
    model = load(args.model)
    if not isinstance(model, Classifier | Regressor | Predictor):
        kinds = "classifier, regressor or predictor"
        hint = ": in Python, its .decode makes clouds" * isinstance(model, Generative)
        raise InputError(f"{args.model} is a {kind_of(type(model))}, not a {kinds}{hint}")
    warn_if_unfinished(args.model)
    args = as_trained(args, model)
    _check(args, model)
    status, table = 0, []
    for about, asked in _samples(args, model):
        where = about["file"]
        if "sample" in about and not where.endswith(about["sample"]):
            where += f": sample {about['sample']}"
        try:
            if isinstance(asked, InputError):
                raise asked
            with warnings_about(where), enough_memory():
                record, columns = _answer(model, asked, args)
            line = as_json(about | record) if args.json else _render(about, record)
        except InputError as error:
            status = 1
            if args.json:
                print(as_json(about | {"error": str(error)}), flush=True)
            else:
                report_error(where, error, args)
            continue
        if args.json or not args.out:
            print(line, flush=True)
        report_warnings(where, getattr(asked.reading, "warnings", ()))
        names = {name: value for name, value in about.items() if name != "file" or args.paths[1:]}
        table += [names | columns] * bool(args.out)
    if table:
        replace_file(args.out, table_csv(_joined(table)))
        tell(f"wrote {args.out}: {len(table):,} sample{'s' * (len(table) > 1)}")
    return status


def _check(args: argparse.Namespace, model: Any) -> None:
    if args.arcsinh and model.scaling.arcsinh:
        raise InputError("the model takes raw values, and applies its own arcsinh: drop --arcsinh")
    if args.embeddings and not (args.out or args.json):
        raise InputError("--embeddings needs --out or --json")
    if args.labels and not model.covariates:
        raise InputError("--labels does not go with a model that takes no covariates")
    refuse_unread(args, args.paths)
    if isinstance(model, Predictor) and not (args.out or args.json):
        raise InputError("a predictor answers with clouds: name their table with --out")
    if isinstance(model, Predictor) and args.out and args.embeddings:
        raise InputError("a predictor's table has a row for each atom: take --embeddings by --json")
    if args.out is None:
        return
    if args.out.suffix.lower() != ".csv" or not args.out.parent.is_dir():
        raise InputError("--out must be a .csv file in an existing folder")
    check_apart("--out", [args.out], [*args.paths, args.labels, args.model])
    if any(Path(path).resolve() in args.out.resolve().parents for path in args.paths):
        raise InputError("--out would lie among the inputs, and be read as one: choose another")


def _samples(
    args: argparse.Namespace, model: Any
) -> Iterator[tuple[dict[str, str], Asked | InputError]]:
    labelling = Labelling(
        sample=args.sample or model.sample,
        group=model.group,
        covariates=model.covariates,
        paired=isinstance(model, Predictor),
    )
    for path in args.paths:
        reader = Reader(read_options(args), warn=lambda text, path=path: tell(f"{path}: {text}"))  # type: ignore[misc]
        try:
            found = each_sample(
                Path(path), args.labels, labelling, reader, model.columns, args.sample
            )
            yield from ((asked.about, asked) for asked in found)
        except InputError as error:
            yield {"file": path}, error


@torch.no_grad()
def _answer(model: Any, asked: Asked, args: argparse.Namespace) -> tuple[Record, Columns]:
    cloud, reading = asked.cloud(), asked.reading
    assert isinstance(reading, Reading)
    more = model.columns[len(reading.columns) :] if asked.covariates else ()
    cloud = model_cloud(replace(reading, columns=reading.columns + more), cloud, model.columns)
    model.to(device_for(args.device, points=cloud.size))
    record: Record
    if isinstance(model, Classifier):
        chances = model.predict(cloud).cpu()
        each = dict(zip(model.classes, chances.tolist(), strict=True))
        record = {"label": label_of(model.classes, chances), "probabilities": each}
        columns = {"predicted": record["label"], **{f"P({n})": p for n, p in each.items()}}
    elif isinstance(model, Regressor):
        size = reading.mass if model.units.size == "mass" else None
        values = dict(zip(model.targets, model.predict(cloud, size).tolist(), strict=True))
        record, columns = {"values": values}, dict(values)
    else:
        moved = model.predict(cloud).to("cpu")
        columns = dict(zip(moved.columns or reading.columns, moved.points.T.numpy(), strict=True))
        record = {"count": moved.size, "columns": [*columns], "mean": moved.mean().tolist()}
        record |= {} if args.out else {"points": moved.points.tolist()}
        columns |= {"weight": moved.weights.numpy()} if np.ptp(moved.weights.numpy()) else {}
    if args.embeddings:
        record["embedding"] = model.embed(cloud).tolist()
        columns |= {f"embedding {k + 1}": value for k, value in enumerate(record["embedding"])}
    return record, columns


def _joined(samples: list[Columns]) -> dict[str, np.ndarray]:
    """A column that a sample lacks is empty there, or 1 if it is the weight."""
    parts = [
        dict(zip(s, np.broadcast_arrays(*map(np.atleast_1d, s.values())), strict=True))
        for s in samples
    ]
    return {
        name: np.concatenate(
            [p.get(name, np.full(len(p["sample"]), 1 if name == "weight" else "")) for p in parts]
        )
        for name in {name: 0 for part in parts for name in part}
    }


def _render(about: dict[str, str], record: Record) -> str:
    name = ", ".join(value for role, value in about.items() if role != "file")
    if "values" in record:
        answer = ", ".join(f"{target} {value:.6g}" for target, value in record["values"].items())
    else:
        chance = record.get("probabilities", {}).get(label := record.get("label", ""))
        answer = label + ("" if chance is None else f" ({chance:.1%})")
    return line if (line := f"{name}: {answer}").isprintable() else repr(line)
