"""A user's own clouds in files, labelled by a folder for each class or by a table."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import torch

from sdnlab.data.clouds import Dataset
from sdnlab.data.features import categorical, numbers_in, spelt_out, with_covariates
from sdnlab.data.folders import SURFACE_POINTS, Entry, Reader, read_all
from sdnlab.data.labelling import FILE, SAMPLE, UNLABELLED, Labelling, labels_of, respelt
from sdnlab.data.long_table import dataset_of, opened
from sdnlab.data.samples import Sample
from sdnlab.data.stored import Stored
from sdnlab.errors import InputError
from sdnlab.io import Limits
from sdnlab.io.categories import unknown_words, with_indicators
from sdnlab.io.cells import decimal_mark, is_number, number
from sdnlab.io.columns import choose, key, named, pick
from sdnlab.io.opening import open_table
from sdnlab.io.options import Words
from sdnlab.io.packing import suffixes
from sdnlab.io.table import Column, Table, as_name, listing, quote
from sdnlab.measure import Measure

_LISTED = (*FILE, SAMPLE[0])  # a bare "id" may well count the rows of a long table
_TABLE_STEMS = ("label", "metadata", "manifest", "samples", "sample_", "annotation", "index")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


class Tag(NamedTuple):
    """What a table or a folder says of a file."""

    label: str = UNLABELLED
    group: str = ""
    targets: tuple[float, ...] = ()
    covariates: tuple[float, ...] = ()


class Listing(NamedTuple):
    tags: dict[Entry, Tag]
    group: str | None = None
    targets: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    """Spelt out, with a name for each category."""


def from_files(
    entries: Sequence[Entry], table: Entry | None, labelling: Labelling, reader: Reader
) -> Dataset:
    """Labelled by `table`; or else by a table among the files; or else by their folders."""
    table = table or label_table(entries, labelling, reader)
    if table:
        listed = from_table(table, [e for e in entries if e != table], labelling, reader)
    elif labelling.targets is not None:
        raise InputError("a regressor needs a table of files and numbers: give it with --labels")
    elif replace(labelling, paired=False) != Labelling():
        raise InputError(
            "naming a label, sample or group column needs a table: give it with --labels"
        )
    else:
        listed = Listing(_from_folders(entries, reader))
    reader = _with_categories(listed, labelling, reader)
    clouds, columns = read_all(list(listed.tags), lambda r: r.surface(SURFACE_POINTS), reader)
    samples = [
        Sample(extended(cloud, tag.covariates), str(entry.path), *tag[:3], mass)
        for entry, (cloud, mass) in clouds.items()
        if (tag := listed.tags[entry])
    ]
    if listed.covariates and samples and not columns:
        raise InputError("covariates need files whose columns have names")
    about = {"group": listed.group, "targets": listed.targets}
    return dataset_of(samples, labelling, reader, columns=columns + listed.covariates, **about)


def extended(cloud: Measure | Stored, values: Sequence[float]) -> Measure | Stored:
    """With the sample's values as further coordinates of every atom."""
    if not values:
        return cloud
    if isinstance(cloud, Stored):
        return cloud.extended(list(values))
    more = cloud.points.new_tensor(values).expand(cloud.size, -1)
    return cloud.with_points(torch.cat([cloud.points, more], 1))


def _with_categories(listed: Listing, labelling: Labelling, reader: Reader) -> Reader:
    """For the files' own columns. If the first has words to use, all are read for theirs."""

    def words(entry: Entry) -> Table:
        with suppress(InputError):  # `read_all` will say what is wrong
            if suffixes(entry.path.name)[0] in _TABLE_SUFFIXES:
                table = opened(entry.source(), entry.path.name, Labelling(targets=()), reader)
                return table if entry == entries[0] else _texts(table)
        return Table([])

    entries, taken = list(listed.tags), {key(name) for name in listed.covariates}
    names = [name for name in reader.options.columns or () if key(str(name)) not in taken]
    names = [name for name in names if name not in labelling.covariates]
    if entries and (names or labelling.targets is not None):
        first = words(entries[0])
        if not names and first.named and (more := categorical(first.columns, repeated=False)):
            names = [*(column.name for column in choose(first)[0]), *more]
        if names != spelt_out(names, [first]):
            names = spelt_out(names, [first, *map(words, entries[1:])])
    return replace(reader, options=replace(reader.options, columns=names or None))


def _texts(table: Table) -> Table:
    """Each of its words once."""
    firsts = {c: np.unique(c.labels(), return_index=True)[1] for c in table.columns if c.fault}
    return Table([column.take(rows) for column, rows in firsts.items() if column.is_text])


def lists_files(entry: Entry, labelling: Labelling, reader: Reader) -> bool:
    """Whether a table has a row for each file, and not for each point."""
    if suffixes(entry.path.name)[0] not in _TABLE_SUFFIXES:
        return False
    small = replace(reader.limits, file_bytes=min(1 << 22, reader.limits.file_bytes))
    try:
        columns = _words(entry, labelling, replace(small, unpacked_bytes=1 << 26))
        files = named(columns, labelling.sample, _LISTED, "sample").texts()
    except InputError:
        return False
    return 2 * len(set(files)) > len(files)


def _words(table: Entry, labelling: Labelling, limits: Limits) -> Sequence[Column]:
    known = map(re.escape, [*(labelling.targets or ()), *labelling.covariates])
    options = Words(names=[*labelling.names(), *known])
    return open_table(table.source(), table.path.name, limits, options).columns


def _with_numbers(column: Column, mark: str | None) -> Column:
    """A column that was read as words, with the numbers among them."""
    texts = column.texts()
    mark = mark or decimal_mark(filter(is_number, texts.tolist()), usual=None)
    values = np.array([number(cell, mark) for cell in texts.tolist()], float)
    odd = texts[np.isnan(values) & (texts != "")]
    fault = f"{quote(odd[0])} is not a number" if len(odd) else None
    return replace(column, values=values, fault=fault, is_text=len(odd) > np.isfinite(values).sum())


def label_table(entries: Sequence[Entry], labelling: Labelling, reader: Reader) -> Entry | None:
    top = min((len(entry.path.parts) for entry in entries), default=0)
    shallow = [entry for entry in entries if len(entry.path.parts) == top]
    likely = [
        e for e in shallow if len(shallow) <= 5 or e.path.stem.lower().startswith(_TABLE_STEMS)
    ]
    found = next((entry for entry in likely if lists_files(entry, labelling, reader)), None)
    for entry in () if found else likely:
        if re.fullmatch(r"labels?\.(csv|tsv|xlsx)", entry.path.name, re.I):
            try:
                named(_words(entry, labelling, reader.limits), labelling.sample, _LISTED, "sample")
            except InputError as error:
                reader.warn(error.within(f"{entry.path} gave no labels").args[0])
    return found


def from_table(
    table: Entry,
    entries: Sequence[Entry],
    labelling: Labelling,
    reader: Reader,
    *,
    answers: bool = True,
) -> Listing:
    """Without `answers`, the table need have neither labels nor targets."""
    try:
        columns = _words(table, labelling, reader.limits)
        listed = named(columns, labelling.sample, FILE + SAMPLE, "sample")
        files, group = listed.texts().tolist(), labelling.group_in(columns)
        groups = respelt(group.texts(), reader) if group else np.full(len(files), "")
        if answers:
            labelling.check_ungrouped(columns, len(files), reader)
        labels, targets, values = np.full(len(files), UNLABELLED), [], Table([])
        if labelling.covariates or labelling.targets is not None:
            rest = [column for column in columns if column not in (listed, group)]
            values = Table([_with_numbers(column, reader.options.decimal) for column in rest])
        if answers and labelling.targets is None:
            labels = labels_of(labelling.label_in(columns), reader)
        elif answers:
            targets = labelling.targets_in(values.columns, values.columns)
        more = with_covariates(reader.options.columns or (), labelling.covariates, values)[1]
        values = with_indicators(values, more)
        covariates = pick(values, more)[0]
    except InputError as error:
        raise error.within(table.path) from None
    # A file may be named by any tail of its path, with or without its suffixes.
    known = defaultdict(list)
    for entry in entries:
        bare = entry.path.with_suffix("")
        for path in {
            entry.path,
            bare,
            bare.with_suffix("") if suffixes(entry.path.name)[1] else bare,
        }:
            for k in range(len(path.parts)):
                known[as_name("/".join(path.parts[k:])).casefold()].append(entry)
    tags: dict[Entry, Tag] = {}
    for row, file in enumerate(files):
        parts = PurePosixPath(file.replace("\\", "/").casefold()).parts
        tails = ("/".join(parts[k:]) for k in range(len(parts)))
        found = next((known[tail] for tail in tails if tail in known), [])
        if not file and labels[row] in ("", UNLABELLED):  # such as a row of units
            continue
        try:
            if len(found) != 1:
                raise InputError("several files fit" if found else "no such file")
            if not labels[row] or (group and not groups[row]):
                raise InputError(f"it has no {'group' if labels[row] else 'label'}")
            numbers = numbers_in(targets, [row]), numbers_in(covariates, [row])
        except InputError as error:
            reader.warn(f"{file}: skipped: {error}")
            continue
        own = values.take(np.array([row]))
        for warning in unknown_words(own, pick(own, more)[0]):
            reader.warn(f"{file}: warning: {warning}")
        tag = Tag(str(labels[row]), str(groups[row]), *numbers)
        if tags.setdefault(found[0], tag) != tag:
            raise InputError(f"{table.path} lists {quote(file)} twice, and differently")
    if left := [str(entry.path) for entry in entries if entry not in tags]:
        wanted = "a label" if answers and not targets else "its numbers"
        reader.warn(f"left out {listing(left)}, for want of {wanted} in {table.path.name}")
    return Listing(tags, group.name if group else None, tuple(c.name for c in targets), tuple(more))


def _from_folders(entries: Sequence[Entry], reader: Reader) -> dict[Entry, Tag]:
    """The class is the first folder in which paths differ. Files above it belong to none."""
    depth = 0
    while found := {e.path.parts[depth] for e in entries if len(e.path.parts) > depth + 1}:
        if len(found) > 1 and {name.casefold() for name in found} <= _SPLITS:
            reader.warn(
                f"pooled {listing(sorted(found))}: to keep a test set apart, give one alone"
            )
        elif len(found) > 1:
            break
        depth += 1
    inside = [entry for entry in entries if len(entry.path.parts) > depth + 1]
    if not inside:
        return dict.fromkeys(entries, Tag())
    if loose := [str(entry.path) for entry in entries if len(entry.path.parts) <= depth + 1]:
        reader.warn(f"left out {listing(loose)}, for being in no class's folder")
    folders = [as_name(entry.path.parts[depth]) or entry.path.parts[depth] for entry in inside]
    labels = respelt(np.array(folders), reader).tolist()
    return {entry: Tag(label) for entry, label in zip(inside, labels, strict=True)}
