"""`sdnlab fates` writes each cell's fates, ancestry and growth under one learnt flow or several."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sdnlab.cli.files import add_read_options, read_options, refuse_unread
from sdnlab.cli.options import StoreOnce, whole
from sdnlab.cli.outputs import (
    add_overwrite,
    check_apart,
    check_out,
    check_replaceable,
    write_output,
)
from sdnlab.cli.printing import as_json
from sdnlab.data.snapshots import time_in
from sdnlab.errors import InputError
from sdnlab.io.writing import table_csv
from sdnlab.models import LearntFlow, load_as
from sdnlab.models.annotation import annotate, drivers
from sdnlab.models.futures import DRAWS
from sdnlab.training.run import warn_if_unfinished

if TYPE_CHECKING:
    from pandas import DataFrame

_NAMED, _WEAK = 5, 0.15  # columns are printed for each answer, if their correlation exceeds this


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="RUN", help="a learnt flow; several seeds give the spread")
    add("--data", required=True, action=StoreOnce, metavar="TABLE", help="the cells, with times")
    add("--label", metavar="COLUMN", help="the column that names the fates of the last cells")
    add("--fate", action="append", metavar="NAME", help="tell only these from all the others")
    add("--time", metavar="COLUMN", help="the column of times")
    add("--until", type=time_in, metavar="TIME", help="the fates' snapshot (default: the last)")
    add("--out", required=True, metavar="CSV", help="a row for each row of the data")
    add("--drivers", metavar="CSV", help="each column's correlation with each fate and the growth")
    add("--draws", type=whole(1), default=DRAWS, metavar="N", help="futures of each cell")
    add("--seed", type=whole(0), default=0)
    add_overwrite(parser)
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    check_out(args, inputs := [args.data, *args.models], [".csv"])
    if args.drivers:
        path = Path(args.drivers)
        if path.resolve() == Path(args.out).resolve() or not path.parent.is_dir():
            raise InputError("--drivers must be another file than --out, in an existing folder")
        check_apart("--drivers", [path], inputs)
        check_replaceable("--drivers", path, args)
    refuse_unread(args, [args.data])
    flows, options = [load_as(LearntFlow, model) for model in args.models], read_options(args)
    for model in args.models:
        warn_if_unfinished(model)
    asked = {"fates": args.fate, "until": args.until, "draws": args.draws, "seed": args.seed}
    answers = annotate(flows, args.data, args.label, time=args.time, options=options, **asked)
    write_output(args.out, _csv(answers, "cell"), args)
    record: dict[str, Any] = {"out": args.out, "cells": len(answers), "columns": [*answers.columns]}
    lines = [f"wrote {', '.join(answers.columns)} of {len(answers):,} cells to {args.out}"]
    if args.drivers:
        found = drivers(args.data, answers, time=args.time, options=replace(options, columns=None))
        write_output(args.drivers, _csv(found, "column"), args)
        record["drivers"] = {
            name: [*r[r > _WEAK].nlargest(_NAMED).index] for name, r in found.items()
        }
        lines += [
            f"{name} rises with {', '.join(top)}" for name, top in record["drivers"].items() if top
        ]
    if len(flows) == 1:
        lines.append("Snapshots leave much open: give runs of several seeds, to see their spread.")
    print(as_json(record) if args.json else "\n".join(lines))
    return 0


def _csv(table: "DataFrame", key: str) -> bytes:
    names = np.array(table.index.tolist())
    return table_csv({key: names, **{name: table[name].to_numpy() for name in table}})
