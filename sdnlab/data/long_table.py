"""One table with a row for each point, and a column that says whose point it is."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Dataset
from sdnlab.data.features import categorical, numbers_in, spelt_out, with_covariates
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import SAMPLE, UNLABELLED, Labelling, labels_of, respelt
from sdnlab.data.samples import Sample, own_dataset
from sdnlab.errors import Advice, InputError
from sdnlab.io import Reading
from sdnlab.io.columns import named
from sdnlab.io.groups import is_fixed_in_each, split_table
from sdnlab.io.opening import open_table
from sdnlab.io.options import Naming
from sdnlab.io.table import Column, Table, listing, quote


class LongTable:
    """Sample names may start afresh in each group, or in each class."""

    def __init__(
        self, table: Table, labelling: Labelling, reader: Reader, *, labelled: bool = True
    ):
        self._table, self._labelling, self._reader = table, labelling, reader
        self.warnings: list[str] = []
        self.group = labelling.group_in(table.columns)
        usual = (*SAMPLE, re.escape(self.group.name)) if self.group and labelling.paired else SAMPLE
        self.sample = named(table.columns, labelling.sample, usual, "sample")
        self.label = self._label() if labelled and labelling.targets is None else None
        self.names = self.sample.texts()
        blank = np.full(len(self.names), "")
        self.labels = (
            labels_of(self.label, reader) if self.label else np.full(len(blank), UNLABELLED)
        )
        self.groups = respelt(self.group.texts(), reader) if self.group else blank
        codes = [np.unique(texts, return_inverse=True)[1] for texts in self._about()]
        self._keys = np.ravel_multi_index(codes, [code.max(initial=0) + 1 for code in codes])
        _, firsts, members = np.unique(self._keys, return_index=True, return_inverse=True)
        self.count, self._leaders = len(firsts), firsts[members]
        if labelled:
            labelling.check_ungrouped(table.columns, self.count, reader)
        self.targets: list[Column] = []

    def readings(self) -> Iterator[tuple[NDArray, Reading | InputError]]:
        """Each sample's rows and cloud, or why it has none, in the order of the names."""
        table, labelling, options = self._table, self._labelling, self._reader.options
        describing = [column for column in (self.sample, self.label, self.group) if column]
        rest = [column for column in table.columns if column not in describing]
        words = []
        if labelling.targets is not None:
            steady = [c for c in rest if self._is_steady(c)]
            self.targets = labelling.targets_in(rest, steady)
            words = categorical([c for c in rest if c not in [*steady, *self.targets]])
        own, more = with_covariates(options.columns or (), labelling.covariates, table)
        if leaked := [c.name for c in self.targets if c.name in [*own, *more]]:
            raise InputError(f"{listing(leaked)} cannot be both an input and the target")
        if options.columns:
            options = replace(options, columns=[*spelt_out(own, [table]), *more])
        else:
            more = [*map(str, spelt_out(words, [table])), *more]
            describing += [named(rest, name, (), "covariate") for name in labelling.covariates]
        clouds, self.warnings = split_table(
            table, self._keys, describing + self.targets, options, more
        )
        return clouds

    def dataset(self) -> Dataset:
        if 2 * self.count > len(self._keys):
            raise InputError(
                Advice(
                    f"by column {quote(self.sample.name)} most clouds would be single points; "
                    "name another with the sample option",
                    "sample",
                )
            )
        samples, columns, seen = [], tuple[str, ...](), defaultdict(set)
        for rows, reading in self.readings():
            name, label, group = (str(texts[rows[0]]) for texts in self._about())
            try:
                if isinstance(reading, InputError):
                    raise reading
                if not (name and label and (group or not self.group)):
                    raise InputError(f"its {len(rows):,} rows have no sample, label or group")
                targets = numbers_in(self.targets, rows)
            except InputError as error:
                self.warnings.append(f"sample {quote(name)}: skipped: {error}")
                continue
            self.warnings += [f"sample {quote(name)}: warning: {text}" for text in reading.warnings]
            samples.append(Sample(reading.cloud, name, label, group, targets, reading.mass))
            columns = reading.columns
            seen[name, group].add(label)
        mixed = [name for (name, _), found in seen.items() if len(found) > 1]
        if mixed and not self._labelling.paired:
            self.warnings.append(
                f"{listing(mixed)} have several labels: took each label's rows as a sample"
            )
        self._reader.tell(self.warnings)
        return dataset_of(
            samples,
            self._labelling,
            self._reader,
            columns=columns if self._table.named else (),
            group=self.group and self.group.name,
            targets=tuple(column.name for column in self.targets),
        )

    def _about(self) -> tuple[NDArray, NDArray, NDArray]:
        return self.names, self.labels, self.groups

    def _is_steady(self, column: Column) -> bool:
        return is_fixed_in_each(column.texts() if column.is_text else column.values, self._leaders)

    def _label(self) -> Column | None:
        try:
            return self._labelling.label_in(
                [c for c in self._table.columns if c is not self.sample]
            )
        except InputError as error:
            if self._labelling.label:
                raise
            self._reader.warn(error.args[0])
            return None


def opened(source: Path | bytes, name: str, labelling: Labelling, reader: Reader) -> Table:
    naming = Naming(**vars(reader.options), names=labelling.names())
    return open_table(source, name, reader.limits, naming)


def dataset_of(
    samples: list[Sample], labelling: Labelling, reader: Reader, **about: object
) -> Dataset:
    """Pairs are split once it is known which clouds they are."""
    labels, counts = np.unique([sample.label for sample in samples], return_counts=True)
    if (lone := labels[counts == 1].tolist()) and not labelling.paired:
        reader.warn(f"only one cloud is labelled {listing(lone)}")
    covariates = tuple(labelling.covariates)
    return own_dataset(samples, whole=labelling.paired, covariates=covariates, **about)
