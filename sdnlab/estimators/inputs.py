"""What an estimator is given, as samples: arrays, DataFrames or Measures."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sdnlab.data.features import categorical, spelt_out
from sdnlab.data.labelling import LABEL, SAMPLE
from sdnlab.data.samples import Sample
from sdnlab.errors import InputError, warn
from sdnlab.io.columns import choose, key
from sdnlab.io.frames import of_frame
from sdnlab.io.options import Options
from sdnlab.io.reading import interpret
from sdnlab.io.table import Table, listing, quote
from sdnlab.measure import Measure, by_name


def samples_of(
    clouds: Any, columns: Sequence[str] | None = None
) -> tuple[list[Sample], tuple[str, ...]]:
    """In one order of columns: a fitted model's, or with None the first cloud's."""
    is_one = isinstance(clouds, Measure) and not clouds.batched
    if is_one or getattr(clouds, "ndim", 0) == 2 or hasattr(clouds, "obsm"):
        raise InputError(
            "give a list of clouds, not one table: sdnlab.data.clouds_from divides a long one"
        )
    if isinstance(clouds, Measure):
        clouds = [clouds[k] for k in range(len(clouds))]
    pairs = clouds.items() if isinstance(clouds, Mapping) else enumerate(clouds)
    given = {str(name): of_frame(c) if hasattr(c, "iloc") else c for name, c in pairs}
    if not given:
        raise InputError("there are no clouds")
    tables = [each for each in given.values() if isinstance(each, Table) and each.named]
    if columns is None:
        first = next(iter(given.values()))
        columns = _columns(tables) if tables else getattr(first, "columns", ())
    samples = []
    for name, each in given.items():
        try:
            samples.append(sample := _sample(each, name, columns))
            if (size := sample.cloud.dimension) != (first_size := samples[0].cloud.dimension):  # type: ignore[union-attr]
                raise InputError(f"it has {size} columns, and the first has {first_size}")
        except InputError as error:
            raise error.within(f"cloud {name}") from None
    return samples, tuple(columns)


def _columns(tables: Sequence[Table]) -> list[str]:
    """Every column of numbers that does not just describe its rows, and every one of words."""
    numbers = [column for column in tables[0].columns if not column.is_text]
    axes = [column for column in numbers if key(column.name) in ("x", "y", "z")]
    rest = [column for column in numbers if column not in axes]
    chosen, warnings = choose(Table(rest)) if rest and not axes else _beside(rest)
    for warning in warnings:
        warn(warning)
    kept = {column.name for column in [*axes, *chosen]}
    longest = max(tables, key=lambda table: len(table.columns[0].values)).columns
    words = categorical([c for c in longest if len(np.unique(c.labels())) > 1])
    for name in categorical([c for c in longest if c.name not in words]):
        values = {c.labels()[0] for t in tables for c in t.columns if c.name == name}
        if len(values) > 1 and not re.fullmatch("|".join(SAMPLE + LABEL), name, re.I):
            warn(
                f"left out {quote(name)}, which is one word in each cloud and may be its name or "
                "label; to make it an input, turn it into numbers, as pandas.get_dummies does"
            )
    return [*map(str, spelt_out([*(c.name for c in numbers if c.name in kept), *words], tables))]


def _beside(columns: list[Any]) -> tuple[list[Any], list[str]]:
    """Next to x and y, where there need be none."""
    try:
        return choose(Table(columns))
    except InputError:
        return [], []


def _sample(given: Any, name: str, columns: Sequence[str]) -> Sample:
    if isinstance(given, Table):
        wanted = columns if given.named else [*range(len(given.columns))]
        reading = interpret(given, Options(wanted or None))
        for warning in reading.warnings:
            warn(f"cloud {name}: {warning}")
        return Sample(reading.cloud, name, mass=reading.mass)
    cloud = given if isinstance(given, Measure) else Measure(given)
    if cloud.batched:
        raise InputError("it is a batch, and not one cloud")
    if (matched := by_name(cloud, columns, key)) is None:
        raise InputError(f"it has the columns {listing(cloud.columns)}, not {listing(columns)}")
    points, weights = (t.detach().cpu().double() for t in (matched.points, matched.weights))
    live = weights > 0
    mass = np.nan if isinstance(given, Measure) and weights[live].std() > 0 else float(live.sum())
    return Sample(Measure(points[live], weights[live]), name, mass=mass)
