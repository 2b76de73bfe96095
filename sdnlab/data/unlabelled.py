"""The samples that a model is asked about, one at a time: in files, folders or long tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from sdnlab.data.folders import SURFACE_POINTS, Entry, Reader, in_archive, in_folder, on_disk
from sdnlab.data.labelled import Tag, extended, from_table, label_table, lists_files
from sdnlab.data.labelling import SAMPLE, Labelling
from sdnlab.data.long_table import LongTable, opened
from sdnlab.errors import InputError
from sdnlab.io import Reading, inspect
from sdnlab.io.columns import named
from sdnlab.io.packing import suffixes
from sdnlab.io.table import Table, listing
from sdnlab.measure import Measure

_LONG = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".parquet", ".h5ad")


class Asked(NamedTuple):
    about: dict[str, str]
    """Its `sample`, its `file`, and whatever else tells it from others of that name."""
    reading: Reading | InputError
    covariates: Sequence[float] = ()

    def cloud(self) -> Measure:
        if isinstance(self.reading, InputError):
            raise self.reading
        return cast(Measure, extended(self.reading.surface(SURFACE_POINTS), self.covariates))


def each_sample(
    path: Path,
    labels: Path | None,
    labelling: Labelling,
    reader: Reader,
    columns: Sequence[str],
    sample: str | None,
) -> Iterator[Asked]:
    """By a model's `columns`, where a file has names and the reader asks for no others.

    The `labelling` is the model's, and holds where the columns are there. `sample` must be.
    """
    is_archive = path.suffix.lower() == ".zip" and path.is_file()
    if not (path.is_dir() or is_archive or labels):
        entry = on_disk(path, path.name)
        if not (path.is_file() and lists_files(entry, labelling, reader)):
            yield from _in_file(entry, str(path), labelling, reader, columns, sample)
            return
        path, labels = path.parent, path
    if is_archive or path.is_dir():
        entries = in_archive(path, reader.limits) if is_archive else in_folder(path)
    else:
        entries, path = [on_disk(path, path.name)], path.parent
    table = on_disk(labels, labels.name) if labels else label_table(entries, labelling, reader)
    entries = [e for e in entries if e != table and not (labels and labels == path / e.path)]
    tags = dict.fromkeys(entries, Tag())
    if labelling.covariates and not table:
        wanted = listing(labelling.covariates)
        raise InputError(f"the model takes each sample's {wanted}: give their table with --labels")
    if table and labelling.covariates:
        told = replace(reader, options=replace(reader.options, columns=columns or None))
        listed = from_table(table, entries, labelling, told, answers=False)
        tags, columns = listed.tags, [name for name in columns if name not in listed.covariates]
    if not entries:
        raise InputError("it holds no file that can be read")
    for entry in entries:
        about = {"sample": str(entry.path), "file": str(path / entry.path)}
        if entry not in tags:
            yield Asked(about, InputError(f"it has no {listing(labelling.covariates)}"))
        else:
            yield Asked(about, _whole(entry, reader, columns), tags[entry].covariates)


def _in_file(
    entry: Entry,
    file: str,
    labelling: Labelling,
    reader: Reader,
    columns: Sequence[str],
    sample: str | None,
) -> Iterator[Asked]:
    table = Table([])
    if sample or suffixes(entry.path.name)[0] in _LONG:
        table = opened(entry.source(), entry.path.name, labelling, reader)
    if not (sample := sample or _dividing(table, labelling)):
        yield Asked({"sample": entry.path.name, "file": file}, _whole(entry, reader, columns))
        return
    group = labelling.group if any(c.name == labelling.group for c in table.columns) else None
    labelling = replace(labelling, sample=sample, group=group)
    options = replace(reader.options, columns=reader.options.columns or columns or None)
    long = LongTable(table, labelling, replace(reader, options=options, warn=lambda _: None))
    found = sorted(long.readings(), key=lambda each: each[0][0])
    reader.tell(long.warnings)
    repeats = len(np.unique(long.names)) < long.count
    for rows, reading in found:
        about = {"sample": str(long.names[rows[0]]), "file": file}
        for role, column in ("labelled", long.label), ("group", long.group):
            if repeats and column and column is not long.sample:
                about[role] = str(column.take(rows[:1]).texts()[0])
        yield Asked(about, reading if about["sample"] else InputError("these rows have no sample"))


def _dividing(table: Table, labelling: Labelling) -> str | None:
    """The column that divides the rows into samples. An id of each point does not."""
    for wanted in (labelling.sample, None, *[labelling.group] * labelling.paired):
        with suppress(InputError):
            column = named(table.columns, wanted, SAMPLE, "sample")
            if wanted or 2 * len(np.unique(column.texts())) <= len(column.values):
                return column.name
    return None


def _whole(entry: Entry, reader: Reader, columns: Sequence[str]) -> Reading | InputError:
    def read(**more: Any) -> Reading:
        how = vars(reader.options) | more
        return inspect(entry.source(), name=entry.path.name, limits=reader.limits, **how)

    try:
        if reader.options.columns or not columns:
            return read()
        try:
            return read(columns=columns)
        except InputError:
            if (found := read()).named and not found.strokes:
                raise
            return found
    except InputError as error:
        return error
