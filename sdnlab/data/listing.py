"""A table with a row for each file or sample, which says what it is."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

import numpy as np

from sdnlab.data import paths
from sdnlab.data.folders import Entry, Reader
from sdnlab.data.labelling import Labelling
from sdnlab.errors import InputError
from sdnlab.io import Limits
from sdnlab.io.cells import decimal_mark, is_number, number
from sdnlab.io.names import find, key, no_column
from sdnlab.io.opening import open_table
from sdnlab.io.options import Options, TextOptions
from sdnlab.io.packing import suffixes
from sdnlab.io.profile import Cell, Metadata
from sdnlab.io.table import Column, as_name, listing, quote

_STEMS = ("label", "participants", "meta", "manifest", "samples", "sample_", "annotation", "index")
_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_HEADS = 16, 200, 1 << 22  # rows


class Listing:
    """The table's rows, each under the name of its file or sample."""

    def __init__(self, entries: Sequence[Entry], labelling: Labelling, reader: Reader):
        """Read the tables of labels.

        Several tables are those of the splits that their names or their folders give.
        """
        self.entry, self._rows = entries[0], list[tuple[str, Metadata]]()
        for entry in reversed(entries):
            try:
                columns = _words(entry, labelling, reader.limits)
                keys = _keys(columns, labelling, "specimen", "subject")
                cells = {c.name: _cells(c, reader.options.decimal) for c in columns}
            except InputError as error:
                raise error.within(entry.path) from None
            self.key, self.columns = keys[0].name, list(cells)
            """The key is the column that names each row's file, sample or subject."""
            names = map("/".join, zip(*(each.labels().tolist() for each in keys), strict=True))
            split = {paths.SPLIT: Cell(_split_of(entry) or "")} if entries[1:] else {}
            folder = f"{entry.path.parent}/".removeprefix("./") if entries[1:] else ""
            self._rows[:0] = [
                (folder + name, {column: each[row] for column, each in cells.items()} | split)
                for row, name in enumerate(names)
                if name
            ]

    def by_file(self, entries: Sequence[Entry]) -> tuple[dict[Entry, Metadata], list[str]]:
        """Return the rows of the files, in the table's order, and why any other row has none.

        A file may be named by any tail of its path, with or without its suffixes.
        """
        known = defaultdict(list)
        for entry in entries:
            bare = entry.path.with_suffix("")
            barest = bare.with_suffix("") if suffixes(entry.path.name)[1] else bare
            for path in {entry.path, bare, barest}:
                for tail in _tails(path):
                    known[tail].append(entry)
        found, faults = dict[Entry, Metadata](), []
        for name, about in self._rows:
            tails = _tails(PurePosixPath(name.replace("\\", "/")))
            if len(fitting := next((known[tail] for tail in tails if tail in known), [])) == 1:
                self._check_same(name, found.setdefault(fitting[0], about), about)
            else:
                faults.append(
                    f"{name}: skipped: {'several files fit' if fitting else 'no such file'}"
                )
        return found, faults

    @cached_property
    def _by_name(self) -> dict[str, Metadata]:
        found: dict[str, Metadata] = {}
        for name, about in self._rows:
            self._check_same(name, found.setdefault(name.casefold(), about), about)
        return found

    def row_for(self, name: str, file: str, about: Metadata) -> Metadata:
        """Return the row of a sample or of its subject, or nothing unless exactly one fits.

        It goes by the sample's own value of the key, by its name, or by a folder or a part of that.
        """
        own = [
            cell.text for n, cell in about.items() if key(n) == key(self.key) and not cell.varies
        ]
        for names in (name,), own, paths.names_within(name), paths.names_within(file):
            fitting = {each.casefold() for each in names} & self._by_name.keys()
            longest = max(fitting, key=len, default="")
            if fitting and all(each in longest for each in fitting):  # P1_b is not P1, if both fit
                return self._by_name[longest]
        return {}

    def mismatch(self, samples: Sequence[str]) -> InputError:
        """Return the error for samples of which the table lists none."""
        listed = listing([name for name, _ in self._rows[:3]])
        return InputError(
            f"no row of {self.entry.path} fits: its {quote(self.key)} has {listed}, "
            f"and the samples are called {listing(samples[:3])}"
        )

    def _check_same(self, name: str, first: Metadata, second: Metadata) -> None:
        if any(cell.text != second.get(c, cell).text for c, cell in first.items() if c != self.key):
            raise InputError(f"{self.entry.path} lists {quote(name)} twice, and differently")


def lists_files(entry: Entry, labelling: Labelling, reader: Reader) -> bool:
    """Tell whether a table has a row for each file, and not for each point."""
    if suffixes(entry.path.name)[0] not in _SUFFIXES:
        return False
    small = replace(reader.limits, file_bytes=min(1 << 22, reader.limits.file_bytes))
    for head in _HEADS:  # the first rows rule out most tables of points
        try:
            columns = _words(entry, labelling, replace(small, unpacked_bytes=1 << 26), head)
            codes, files = _keys(columns, labelling)[0].factorize()  # a bare "id" may count rows
        except InputError:
            return False
        if 2 * len(files) <= len(codes):
            return False
    return True


def listings_among(entries: Sequence[Entry], labelling: Labelling, reader: Reader) -> list[Entry]:
    """Return the file that lists the others, or one for each split, or none."""
    top = min((len(entry.path.parts) for entry in entries), default=0)
    shallow = [entry for entry in entries if len(entry.path.parts) == top]
    likely = [
        entry
        for entry in shallow
        if len(shallow) <= 5
        or entry.path.stem.lower().startswith(_STEMS)
        or paths.split_of(re.sub("labels?", "", entry.path.stem, flags=re.I), alone=True)
    ]
    tables = (entry for entry in likely if lists_files(entry, labelling, reader))
    if first := next(tables, None):
        others = list(tables) if _split_of(first) else []
        return sorted(
            [first, *filter(_split_of, others)], key=lambda e: _split_of(e) != paths.TRAIN
        )
    for entry in likely:
        if re.fullmatch(r"(labels?|participants)\.(csv|tsv|xlsx)", entry.path.name, re.I):
            try:
                Listing([entry], labelling, reader)
            except InputError as error:
                cause = str(error).removeprefix(f"{entry.path}: ")
                reader.warn(f"{entry.path} gave no labels: {cause}")
            else:
                return [entry]
    return []


def _split_of(table: Entry) -> str | None:
    return paths.split_of(table.path.stem) or paths.split_of(table.path.parent.name)


def _words(
    entry: Entry, labelling: Labelling, limits: Limits, head: int | None = None
) -> Sequence[Column]:
    naming = labelling.naming(Options(), "specimen")
    options = TextOptions(roles=naming.roles, names=labelling.given(), head=head)
    return open_table(entry.source(), entry.path.name, limits, options).columns


def _keys(columns: Sequence[Column], labelling: Labelling, *roles: str) -> list[Column]:
    """Return the columns that together name each row's file or sample."""
    names = [column.name for column in columns]
    if given := labelling.as_remembered().named("sample", names):
        return [columns[names.index(name)] for name in given]
    if found := find(columns, "file", "sample", *roles):
        return [found]
    labelling.named("sample", names)
    raise no_column(names, "sample")


def _cells(column: Column, mark: str | None) -> list[Cell]:
    texts = column.labels().tolist()
    try:
        mark = mark or decimal_mark(filter(is_number, texts), usual=None)
    except InputError:  # an error only if its numbers are asked for
        return [Cell(text) for text in texts]
    numbers = np.array([number(text, mark) for text in texts], float).tolist()
    return list(map(Cell, texts, numbers))


def _tails(path: PurePosixPath) -> list[str]:
    return [as_name("/".join(path.parts[k:])).casefold() for k in range(len(path.parts))]
