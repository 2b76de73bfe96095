"""`sdnlab predict` answers for each sample of a table or a folder."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
from sdnlab.cli.printing import as_json, error_text, report_error, report_warnings
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.samples import Sample, Samples, Skipped
from sdnlab.errors import InputError, collected, enough_memory
from sdnlab.io.names import key
from sdnlab.io.table import listing
from sdnlab.io.writing import table_csv
from sdnlab.measure import Measure
from sdnlab.models import Classifier, Predictor, Regressor, load
from sdnlab.models.base import TWO_ARCSINHS
from sdnlab.models.checkpoint import kind_of
from sdnlab.models.generator import Generative
from sdnlab.training.run import warn_if_unfinished

SampleModel = Classifier | Regressor | Predictor
Columns = dict[str, Any]
"""These are a sample's rows of the table: each column is one value for all, or an array."""

About = dict[str, str]

_BATCH_ATOMS = 2**13  # with their padding; they fit a CPU's cache
_AHEAD_ATOMS = 2**17  # that are read before any is answered


class Answer(NamedTuple):
    """What the model says of one sample."""

    record: Record
    columns: Columns
    warnings: Sequence[str]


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
    for about, answer in _answered(_samples(args, model), model, args):
        where = about["file"]
        if "sample" in about and not where.endswith(about["sample"]):
            where += f": sample {about['sample']}"
        is_among = where != about["file"] and about["file"] not in args.paths  # a folder's tables
        names = {
            n: value for n, value in about.items() if n != "file" or args.paths[1:] or is_among
        }
        try:
            if isinstance(answer, InputError):
                raise answer
            line = (
                as_json(about | answer.record)
                if args.json
                else _render(names if is_among else about | {"file": ""}, answer.record)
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
        report_warnings(where, answer.warnings)
        if args.out:
            table.append(names | answer.columns)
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
) -> Iterator[tuple[About, Sample | InputError]]:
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


def _answered(
    samples: Iterable[tuple[About, Sample | InputError]],
    model: SampleModel,
    args: argparse.Namespace,
) -> Iterator[tuple[About, Answer | InputError]]:
    """Yield the samples' answers in order. Small samples go through the model together."""
    count = 0
    for window in _windows(samples):
        usable = [sample for _, sample in window if isinstance(sample, Sample)]
        # A folder's samples are not known ahead, so those so far stand for those to come.
        count, answers = count + len(usable), dict[Sample, Answer | InputError]()
        for batch in _batches(usable, model):
            calls = max(count, len(args.paths)) // len(batch)
            answers.update(zip(batch, _each_answer(model, batch, args, calls), strict=True))
        for about, sample in window:
            yield about, answers[sample] if isinstance(sample, Sample) else sample


def _windows(
    samples: Iterable[tuple[About, Sample | InputError]],
) -> Iterator[list[tuple[About, Sample | InputError]]]:
    window, atoms = [], 0
    for about, sample in samples:
        window.append((about, sample))
        if (
            atoms := atoms + (sample.cloud.size if isinstance(sample, Sample) else 0)
        ) >= _AHEAD_ATOMS:
            yield window
            window, atoms = [], 0
    yield window


def _batches(samples: list[Sample], model: SampleModel) -> Iterator[list[Sample]]:
    """Yield samples of like sizes that were read alike. A predictor takes one at a time."""
    alike = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: -sample.cloud.size):
        reading = sample.reading
        alike[reading.columns, reading.named, reading.cloud.preprocessing].append(sample)
    for rest in alike.values():
        while rest:
            count = 1 if isinstance(model, Predictor) else _BATCH_ATOMS // rest[0].cloud.size or 1
            yield rest[:count]
            del rest[:count]


def _each_answer(
    model: SampleModel, batch: list[Sample], args: argparse.Namespace, calls: int
) -> Sequence[Answer | InputError]:
    """Return a batch's answers. It is taken apart to find whom a warning or an error is for."""
    failure = None
    with collected() as said:
        try:
            with enough_memory():
                answers = _answers(model, batch, args, calls)
        except InputError as error:
            failure = error
    if batch[1:] and (failure or said):
        return [a for sample in batch for a in _each_answer(model, [sample], args, calls)]
    if failure:
        return [failure]
    return [
        Answer(*answer, [*dict.fromkeys(said), *sample.reading.warnings])
        for answer, sample in zip(answers, batch, strict=True)
    ]


@torch.no_grad()
def _answers(
    model: SampleModel, batch: list[Sample], args: argparse.Namespace, calls: int
) -> list[tuple[Record, Columns]]:
    clouds = [model_cloud(sample.reading, sample.measure(), model.columns) for sample in batch]
    place_model(model, args, [cloud.size for cloud in clouds], calls)
    cloud = Measure.stack(clouds) if clouds[1:] else clouds[0]
    if isinstance(model, Classifier):
        rows = torch.atleast_2d(model.predict(cloud)).tolist()
        answers = [_class_answer(model.classes, row) for row in rows]
    elif isinstance(model, Regressor):
        masses = np.squeeze([sample.reading.mass for sample in batch])
        values = torch.atleast_2d(
            model.predict(cloud, masses if model.units.size == "mass" else None)
        )
        named = (dict(zip(model.targets, row, strict=True)) for row in values.tolist())
        answers = [({"values": each}, dict(each)) for each in named]
    else:
        answers = [_cloud_answer(model.predict(cloud).to("cpu"), batch[0].reading.columns, args)]
    if args.embeddings:
        embeddings = torch.atleast_2d(model.embed(cloud)).tolist()
        for (record, columns), embedding in zip(answers, embeddings, strict=True):
            record["embedding"] = embedding
            columns |= {f"embedding {k + 1}": value for k, value in enumerate(embedding)}
    return answers


def _class_answer(classes: list[str], probabilities: list[float]) -> tuple[Record, Columns]:
    each, label = dict(zip(classes, probabilities, strict=True)), label_of(classes, probabilities)
    columns = {"predicted": label, **{f"P({name})": chance for name, chance in each.items()}}
    return {"label": label, "probabilities": each}, columns


def _cloud_answer(
    moved: Measure, names: Sequence[str], args: argparse.Namespace
) -> tuple[Record, Columns]:
    columns = dict(zip(moved.columns or names, moved.points.T.numpy(), strict=True))
    record: Record = {"count": moved.size, "columns": [*columns], "mean": moved.mean().tolist()}
    record |= {} if args.out else {"points": moved.points.tolist()}
    columns |= {"weight": moved.weights.numpy()} if np.ptp(moved.weights.numpy()) else {}
    return record, columns


def _joined(samples: list[Columns]) -> dict[str, np.ndarray]:
    """Concatenate the samples' columns into one table.

    A column that a sample lacks is empty there, or 1 if it is the weight.
    """
    lengths = [
        next((len(v) for v in sample.values() if isinstance(v, np.ndarray)), 1)
        for sample in samples
    ]

    def column(name: str) -> np.ndarray:
        cells = [sample.get(name, 1 if name == "weight" else "") for sample in samples]
        if not any(isinstance(cell, np.ndarray) for cell in cells):
            return np.repeat(cells, lengths)
        return np.concatenate([*map(np.broadcast_to, cells, lengths)])

    return {name: column(name) for name in {name: 0 for sample in samples for name in sample}}


def _render(about: dict[str, str], record: Record) -> str:
    name = ", ".join(filter(None, about.values()))
    if "values" in record:
        answer = ", ".join(f"{target} {value:.6g}" for target, value in record["values"].items())
    else:
        chance = record.get("probabilities", {}).get(label := record.get("label", ""))
        answer = label + ("" if chance is None else f" ({chance:.1%})")
    return line if (line := f"{name}: {answer}").isprintable() else repr(line)
