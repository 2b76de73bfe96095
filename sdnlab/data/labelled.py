"""A user's own labelled clouds: a folder for each class, files with a table, or one long table."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.folders import SURFACE_POINTS, Entry, Reader, read_all
from sdnlab.data.splits import hold_out
from sdnlab.errors import Advice, InputError
from sdnlab.io import Limits
from sdnlab.io.columns import named
from sdnlab.io.groups import split_table
from sdnlab.io.opening import open_table
from sdnlab.io.options import Naming, Words
from sdnlab.io.packing import suffixes
from sdnlab.io.table import Column, as_name, listing, quote
from sdnlab.measure import Measure

UNLABELLED = "unlabelled"
"""The one class of data that has no labels, which is enough for a VAE."""

_FILE = (r"file([ _.]?(name|path))?|path",)
_SAMPLE = (r"sample([ _.]?(id|name))?", r"cloud([ _.]?id)?", *_FILE, r"id|name")
_LISTED = (*_FILE, _SAMPLE[0])  # a bare "id" may well count the rows of a long table
_LABEL = (r"labels?|class", r"category|condition|diagnosis|target|digit|status|group")
_TABLE_STEMS = ("label", "metadata", "manifest", "samples", "sample_", "annotation", "index")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_HELD = 0.2


@dataclass(frozen=True)
class Labelling:
    """Which columns say what. None means: the column with a usual name."""

    label: str | None = None
    sample: str | None = None
    group: str | None = None
    """Clouds that share its value, such as a donor, stay in one split."""


class _Sample(NamedTuple):
    cloud: Measure
    name: str
    label: str
    group: str = ""


def from_files(
    entries: Sequence[Entry], table: Entry | None, labelling: Labelling, reader: Reader
) -> Dataset:
    """Labelled by `table`; or else by a table among the files; or else by their folders."""
    table = table or _label_table(entries, labelling, reader)
    if table:
        tags = _from_table(table, [e for e in entries if e != table], labelling, reader)
    elif labelling != Labelling():
        raise InputError(
            "naming a label, sample or group column needs a table: give it with --labels"
        )
    else:
        tags = _from_folders(entries, reader)
    clouds, columns = read_all(list(tags), lambda found: found.surface(SURFACE_POINTS), reader)
    samples = [_Sample(cloud, str(entry.path), *tags[entry]) for entry, cloud in clouds.items()]
    return _dataset(samples, columns, labelling, reader)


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


def _names(labelling: Labelling) -> list[str]:
    return [*(re.escape(column) for column in astuple(labelling) if column), *_SAMPLE, *_LABEL]


def _words(table: Entry, labelling: Labelling, limits: Limits) -> Sequence[Column]:
    options = Words(names=_names(labelling))
    return open_table(table.source(), table.path.name, limits, options).columns


def from_long_table(
    source: Path | bytes, name: str, labelling: Labelling, reader: Reader
) -> Dataset:
    """A row for each point. Sample names may start afresh in each group, or in each class."""
    naming = Naming(**vars(reader.options), names=_names(labelling))
    table = open_table(source, name, reader.limits, naming)
    sample = named(table.columns, labelling.sample, _SAMPLE, "sample")
    rest = [column for column in table.columns if column is not sample]
    try:
        label = named(rest, labelling.label, _LABEL, "label")
    except InputError as error:
        if labelling.label:
            raise
        reader.warn(error.args[0])
        label = None
    group = named(table.columns, labelling.group, (), "group") if labelling.group else None
    describing = [column for column in (sample, label, group) if column]
    names, blank = sample.texts(), np.full(len(sample.values), "")
    labels = _labels(label, reader) if label else np.full(len(names), UNLABELLED)
    groups = _respelt(group.texts(), reader) if group else blank
    codes = [np.unique(texts, return_inverse=True)[1] for texts in (names, labels, groups)]
    keys = np.ravel_multi_index(codes, [code.max(initial=0) + 1 for code in codes])
    if 2 * len(np.unique(keys)) > len(keys):
        raise InputError(
            Advice(
                f"by column {quote(sample.name)} most clouds would be single points; "
                "name another with the sample option",
                "sample",
            )
        )
    clouds, warnings = split_table(table, keys, describing, reader.options)

    samples, columns, seen = [], tuple[str, ...](), defaultdict(set)
    for rows, reading in clouds:
        first, where = rows[0], f"sample {quote(names[rows[0]])}"
        if isinstance(reading, InputError):
            warnings.append(f"{where}: skipped: {reading}")
        elif not (names[first] and labels[first] and (groups[first] or not group)):
            warnings.append(f"{where}: skipped {len(rows):,} rows with no sample, label or group")
        else:
            warnings += [f"{where}: warning: {warning}" for warning in reading.warnings]
            about = (str(texts[first]) for texts in (names, labels, groups))
            samples.append(_Sample(reading.cloud, *about))
            columns = reading.columns
            seen[names[first], groups[first]].add(labels[first])
    if mixed := [str(name) for (name, _), found in seen.items() if len(found) > 1]:
        warnings.append(f"{listing(mixed)} have several labels: took each label's rows as a sample")
    for warning in warnings:
        reader.warn(warning)
    return _dataset(samples, columns if table.named else (), labelling, reader)


def _label_table(entries: Sequence[Entry], labelling: Labelling, reader: Reader) -> Entry | None:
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


def _from_table(
    table: Entry, entries: Sequence[Entry], labelling: Labelling, reader: Reader
) -> dict[Entry, tuple[str, str]]:
    try:
        columns = _words(table, labelling, reader.limits)
        files = named(columns, labelling.sample, _FILE + _SAMPLE, "sample").texts().tolist()
        labels = _labels(named(columns, labelling.label, _LABEL, "label"), reader)
        groups = np.full(len(files), "")
        if labelling.group:
            groups = _respelt(named(columns, labelling.group, (), "group").texts(), reader)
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
    tags: dict[Entry, tuple[str, str]] = {}
    for file, label, group in zip(files, labels.tolist(), groups.tolist(), strict=True):
        parts = PurePosixPath(file.replace("\\", "/").casefold()).parts
        tails = ("/".join(parts[k:]) for k in range(len(parts)))
        found = next((known[tail] for tail in tails if tail in known), [])
        if not (file or label):  # such as a row of units
            continue
        if len(found) != 1:
            reader.warn(f"{file}: skipped: {'several files fit' if found else 'no such file'}")
        elif not label or (labelling.group and not group):
            reader.warn(f"{file}: skipped: it has no {'group' if label else 'label'}")
        elif tags.setdefault(found[0], (label, group)) != (label, group):
            raise InputError(f"{table.path} lists {quote(file)} twice, and differently")
    if left := [str(entry.path) for entry in entries if entry not in tags]:
        reader.warn(f"left out {listing(left)}, for want of a label in {table.path.name}")
    return tags


def _from_folders(entries: Sequence[Entry], reader: Reader) -> dict[Entry, tuple[str, str]]:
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
        return dict.fromkeys(entries, (UNLABELLED, ""))
    if loose := [str(entry.path) for entry in entries if len(entry.path.parts) <= depth + 1]:
        reader.warn(f"left out {listing(loose)}, for being in no class's folder")
    folders = [as_name(entry.path.parts[depth]) or entry.path.parts[depth] for entry in inside]
    labels = _respelt(np.array(folders), reader).tolist()
    return {entry: (label, "") for entry, label in zip(inside, labels, strict=True)}


def _labels(column: Column, reader: Reader) -> NDArray[np.str_]:
    if ((labels := column.labels()) != column.texts()).any():
        reader.warn("took 'NA' for a class; if it means no label, leave those cells empty")
    return _respelt(labels, reader)


def _respelt(names: NDArray[np.str_], reader: Reader) -> NDArray[np.str_]:
    """Names that differ only in case or spaces all take the commonest of their spellings."""
    distinct, codes, counts = np.unique(names, return_inverse=True, return_counts=True)
    alike = defaultdict(list)
    for k in np.argsort(-counts, kind="stable"):
        alike["".join(distinct[k].casefold().split())].append(k)
    for spellings in alike.values():
        if len(spellings) > 1:
            merged = listing(distinct[spellings].tolist())
            reader.warn(f"took {merged} for one name, as they differ only in case or spaces")
            distinct[spellings] = distinct[spellings[0]]
    return distinct[codes]


def _dataset(
    samples: Sequence[_Sample], columns: tuple[str, ...], labelling: Labelling, reader: Reader
) -> Dataset:
    if not samples:
        raise InputError("it holds no cloud that can be read")
    clouds, sources, names, groups = zip(*samples, strict=True)
    classes, labels = np.unique(names, return_inverse=True)
    if lone := classes[np.bincount(labels) == 1].tolist():
        reader.warn(f"only one cloud is labelled {listing(lone)}")
    packed = Clouds.pack(clouds, labels, sources)
    held = hold_out(labels, _HELD, np.array(groups) if any(groups) else None)
    train, validation = packed.select(~held), packed.select(held)
    return Dataset(
        "own", tuple(classes.tolist()), train, validation, columns=columns, group=labelling.group
    )
