"""Which of a table's columns say what about its samples."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.folders import Reader
from sdnlab.errors import Advice, InputError
from sdnlab.io.columns import named
from sdnlab.io.table import Column, listing, quote

UNLABELLED = "unlabelled"
"""The one class of data that has no labels, which is enough for a VAE."""

FILE = (r"file([ _.]?(name|path))?|path",)
SAMPLE = (r"sample([ _.]?(id|name))?", r"cloud([ _.]?id)?", *FILE, r"id|name")
LABEL = (r"labels?|class", r"category|condition|diagnosis|target|digit|status|group")

_TARGET = (r"targets?", r"labels?|response|outcome")
_PAIR = (r"pair([ _.]?id)?", r"(donor|patient|subject|individual|animal|mouse)([ _.]?id)?")
_STAGE = (r"labels?|class", r"condition|treatment|stage|phase|time([ _.]?point)?|visit|status")


@dataclass(frozen=True)
class Labelling:
    """Which columns say what. None means: the column with a usual name."""

    label: str | None = None
    sample: str | None = None
    group: str | None = None
    """Clouds that share its value, such as a donor, stay in one split."""
    targets: Sequence[str] | None = None
    """Columns of numbers to learn, in place of a label. With () they are looked for."""
    covariates: Sequence[str] = ()
    """Values of the sample, such as an age, that become coordinates of each of its atoms."""
    paired: bool = False
    """Whether the label says "before" or "after", and the group which two belong together."""

    def names(self) -> list[str]:
        """Patterns of the columns that hold names, in which 01 is not 1."""
        given = [re.escape(name) for name in (self.label, self.sample, self.group) if name]
        usual = () if self.targets is not None else (*_PAIR, *_STAGE) if self.paired else LABEL
        return [*given, *SAMPLE, *usual]

    def label_in(self, columns: Sequence[Column]) -> Column:
        return named(columns, self.label, _STAGE if self.paired else LABEL, "label")

    def group_in(self, columns: Sequence[Column]) -> Column | None:
        if self.group or (self.paired and _has(columns, _PAIR)):
            return named(columns, self.group, _PAIR, "group")
        return None

    def check_ungrouped(self, columns: Sequence[Column], samples: int, reader: Reader) -> None:
        """Warn if samples share a donor, and nothing keeps them in one split."""
        if self.group or self.paired or not _has(columns, _PAIR):
            return
        column = named(columns, None, _PAIR, "group")
        if 1 < len(np.unique(column.texts())) < samples and column.name != self.label:
            shared = f"some samples share their {quote(column.name)}"
            cure = "keep them together with the group option, or the scores may be too good"
            reader.warn(Advice(f"{shared}, and may both train and validate: {cure}", "group"))

    def targets_in(self, columns: Sequence[Column], steady: Sequence[Column]) -> list[Column]:
        """Those that are named; or a usual one; or the only one of the `steady` that is left."""
        if self.targets:
            return [named(columns, name, (), "target") for name in self.targets]
        if _has(columns, _TARGET):
            return [named(columns, None, _TARGET, "target")]
        inputs = [named(columns, name, (), "covariate") for name in self.covariates]
        numbers = [c for c in steady if c not in inputs and _is_numbers(c)]
        if len(numbers) != 1:
            among = f" among {listing([column.name for column in numbers])}" * bool(numbers)
            message = f"name the column of numbers to learn{among} with the target option"
            raise InputError(Advice(message, "target"))
        return numbers


def labels_of(column: Column, reader: Reader) -> NDArray[np.str_]:
    if ((labels := column.labels()) != column.texts()).any():
        reader.warn("took 'NA' for a class; if it means no label, leave those cells empty")
    return respelt(labels, reader)


def respelt(names: NDArray[np.str_], reader: Reader) -> NDArray[np.str_]:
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


def _is_numbers(column: Column) -> bool:
    return not column.is_text and bool(np.isfinite(column.values).any())


def _has(columns: Sequence[Column], usual: Sequence[str]) -> bool:
    return any(re.fullmatch("|".join(usual), column.name.strip(), re.I) for column in columns)
