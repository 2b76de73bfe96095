"""`sdnlab predict` answers for each sample of a table or a folder."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sdnlab.cli.classify import label_of
from sdnlab.cli.data import tell
from sdnlab.cli.files import (
    Record,
    add_read_options,
    model_cloud,
    read_options,
    refuse_unread,
)
from sdnlab.cli.options import StoreOnce, add_device, check_device, place_model
from sdnlab.cli.outputs import add_overwrite, check_out, write_output
from sdnlab.cli.printing import as_json, error_text, report_error, report_warnings, warnings_about
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.samples import Sample, Samples, Skipped
from sdnlab.errors import InputError, enough_memory
from sdnlab.io.names import key
from sdnlab.io.table import listing
from sdnlab.io.writing import table_csv
from sdnlab.models import Classifier, Predictor, Regressor, load
from sdnlab.models.base import TWO_ARCSINHS
from sdnlab.models.checkpoint import kind_of
from sdnlab.models.generator import Generative
from sdnlab.training.run import warn_if_unfinished

SampleModel = Classifier | Regressor | Predictor
Columns = dict[str, Any]
"""These are a sample's rows of the table: each column is one value for all, or an array."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a long table, a folder, a ZIP, or a cloud's file")
    add("--model", required=True, help="a classifier, regressor or predictor: its name or path")
    add("--out", type=Path, metavar="TABLE", help="a CSV file, with a row for each sample or atom")
    add("--embeddings", action="store_true", help="add what the model's last layer sees")
    add("--sample", action=StoreOnce, metavar="A,B", help="the column that names each row's sample")
    add("--labels", type=Path, metavar="TABLE", help="a table of the files, and their covariates")
    add_overwrite(parser)
    add_device(parser)
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    check_device(args)
    model = load(args.model)
    if not isinstance(model, SampleModel):
        kinds = "classifier, regressor or predictor"
        hint = ": in Python, its .decode makes clouds" if isinstance(model, Generative) else ""
        raise InputError(f"{args.model} is a {kind_of(type(model))}, not a {kinds}{hint}")
    warn_if_unfinished(args.model)
    _check(args, model)
    status, table = 0, []
    for count, (about, sample) in enumerate(_samples(args, model), 1):
        where = about["file"]
        if "sample" in about and not where.endswith(about["sample"]):
            where += f": sample {about['sample']}"
        is_among = where != about["file"] and about["file"] not in args.paths  # a folder's tables
        names = {
            n: value for n, value in about.items() if n != "file" or args.paths[1:] or is_among
        }
        try:
            if isinstance(sample, InputError):
                raise sample
            with warnings_about(where), enough_memory():
                # A folder's samples are not known ahead, so those so far stand for those to come.
                record, columns = _answer(model, sample, args, max(count, len(args.paths)))
            line = (
                as_json(about | record)
                if args.json
                else _render(names if is_among else about | {"file": ""}, record)
            )
        except InputError as error:
            status = 1
            if args.json:
                print(as_json(about | {"error": error_text(error)}), flush=True)
            else:
                report_error(where, error, args)
            continue
        if args.json or not args.out:
            print(line, flush=True)
        report_warnings(where, sample.reading.warnings)
        if args.out:
            table.append(names | columns)
    if table:
        write_output(args.out, table_csv(_joined(table)), args)
        tell(f"wrote {args.out}: {len(table):,} sample{'s' if len(table) > 1 else ''}")
    return status


def _check(args: argparse.Namespace, model: SampleModel) -> None:
    if args.arcsinh and model.scaling.arcsinh:
        raise InputError(TWO_ARCSINHS)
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
    check_out(args, [*args.paths, args.labels, args.model], [".csv"])
    if any(Path(path).resolve() in args.out.resolve().parents for path in args.paths):
        raise InputError("--out would lie among the inputs, and be read as one: choose another")


def _samples(
    args: argparse.Namespace, model: SampleModel
) -> Iterator[tuple[dict[str, str], Sample | InputError]]:
    """Yield each sample under its `sample` and `file`, or why a path gives none."""
    given = Labelling(sample=args.sample, paired=isinstance(model, Predictor), supervised=False)
    labelling, reader = model.labelling(given), model.reader(Reader(read_options(args), warn=tell))
    for path in args.paths:
        try:
            samples = Samples(path, labelling, reader, labels=args.labels)
            folder, covariate_columns = samples.files.folder, samples.covariate_columns()
            for sample in samples:
                while samples.warnings:
                    tell(f"{path}: {samples.warnings.pop(0)}")
                if lacking := [
                    n for n in model.covariates if key(n) not in map(key, samples.known_names())
                ]:
                    cure = "give their table with --labels"
                    raise InputError(f"the model takes each sample's {listing(lacking)}: {cure}")
                about = {
                    "sample": sample.name,
                    "file": str(folder / sample.file) if folder else path,
                }
                if isinstance(sample, Sample):
                    sample = sample.with_covariates(covariate_columns, model.covariates)
                yield (
                    {**about, **sample.key},
                    sample.error if isinstance(sample, Skipped) else sample,
                )
        except InputError as error:
            yield {"file": path}, error


@torch.no_grad()
def _answer(
    model: SampleModel, sample: Sample, args: argparse.Namespace, count: int
) -> tuple[Record, Columns]:
    cloud = model_cloud(reading := sample.reading, sample.measure(), model.columns)
    place_model(model, args, [cloud.size], count)
    record: Record
    if isinstance(model, Classifier):
        probabilities = model.predict(cloud).cpu()
        each = dict(zip(model.classes, probabilities.tolist(), strict=True))
        record = {"label": label_of(model.classes, probabilities), "probabilities": each}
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
    """Concatenate the samples' columns into one table.

    A column that a sample lacks is empty there, or 1 if it is the weight.
    """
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
    name = ", ".join(filter(None, about.values()))
    if "values" in record:
        answer = ", ".join(f"{target} {value:.6g}" for target, value in record["values"].items())
    else:
        chance = record.get("probabilities", {}).get(label := record.get("label", ""))
        answer = label + ("" if chance is None else f" ({chance:.1%})")
    return line if (line := f"{name}: {answer}").isprintable() else repr(line)
