"""Which columns of a data set are coordinates, as the values of all its samples show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sdnlab.data.features import is_covariate
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.errors import Advice
from sdnlab.io.categories import indicators
from sdnlab.io.columns import REMEDY, descriptions
from sdnlab.io.names import WEIGHT, has_role, key
from sdnlab.io.options import Options
from sdnlab.io.profile import Partition, Profile, Summary, xy_names
from sdnlab.io.reading import Coordinates
from sdnlab.io.table import Table, listing

_ROLES = ("sample", "specimen", "subject", "label", "stage", "target", "split")


class Schema(NamedTuple):
    """The columns that are left out for their values, and those of words that are taken in."""

    constants: frozenset[str] = frozenset()
    counters: frozenset[str] = frozenset()
    words: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """These are the columns of words that become coordinates, each with its categories."""


class Survey:
    """The columns of all the tables that have been read so far."""

    def __init__(self, labelling: Labelling, reader: Reader):
        self._labelling, self._reader = labelling, reader
        self._given = {key(name) for name in labelling.given()}
        self.profile = Profile()
        self.names: list[str] = []
        self.dividers: list[str] = []
        """These columns told samples apart."""
        self.measurements: set[str] = set()
        """A file itself calls these columns measurements, as an AnnData does its genes."""
        self.rows, self.is_named = 0, False
        self._described, self._measured = set[str](), set[str]()

    def add(self, table: Table, partition: Partition, dividers: list[str]) -> list[Summary]:
        """Take in a table, and return the columns that may say what its samples are."""
        self.names = list(dict.fromkeys([*self.names, *(c.name for c in table.columns)]))
        self.dividers = list(dict.fromkeys([*self.dividers, *dividers]))
        self.measurements |= {column.name for column in table.columns if column.measures}
        self.rows, self.is_named = self.rows + table.length, self.is_named or table.named
        if table.spatial and not dividers:
            return []
        taken = {*descriptions(table), *dividers}
        given = self._given - set(map(key, xy_names(table)))
        self._described |= {column.name for column in table.columns if column.describes}
        self._measured |= {
            column.name
            for column in table.columns
            if not (column.is_text or column.name in taken or key(column.name) in given)
        }
        if self._reader.columns and table.named:  # a model's coordinates need no judging
            table = table.without(set(self._reader.columns) - set(self._labelling.given()))
        return [
            summary
            for summary in self.profile.add(table, partition)
            if key(name := summary.column.name) in self._given
            or (not summary.column.measures and (has_role(name, *_ROLES) or summary.is_steady()))
        ]

    def schema(self) -> Schema:
        """Return the schema that suits them all. It never leaves out every column."""
        labelling, wanted = self._labelling, self._reader.options.columns
        categories, words = self.profile.categories(), []
        if wanted:
            asked = {key(str(n)) for n in wanted if not is_covariate(n, labelling.covariates)}
            words = [name for name in categories if key(name) in asked]
        elif self._reader.columns and self.is_named:
            return Schema()
        elif labelling.targets is not None:
            taken = {*self._described, *self.dividers}
            words = [n for n in self.profile.categorical() if n not in taken]
            words = [name for name in words if key(name) not in self._given]
        spelt = tuple((name, tuple(categories[name])) for name in words)
        constants = self._measured.intersection(self.profile.constants())
        if wanted or constants == self._measured:
            return Schema(words=spelt)
        counters = self._measured.intersection(self.profile.counters()) - constants
        if counters == self._measured - constants:
            counters = set()
        return Schema(frozenset(constants), frozenset(counters), spelt)

    def coordinates(
        self,
        table: Table,
        options: Options,
        schema: Schema,
        dividers: list[str],
        *,
        is_listed: bool,
    ) -> Coordinates:
        """Return a table's coordinates, among which is nothing that describes a whole sample."""
        words = {key(name): indicators(name, categories) for name, categories in schema.words}
        wanted = [
            spelt
            for name in options.columns or self._reader.columns
            if not is_covariate(name, self._labelling.covariates)
            for spelt in words.get(key(str(name)), [name])
        ]
        weighted = WEIGHT not in self._given  # a body's weight may be the target
        if options.columns:
            return Coordinates(table, replace(options, columns=wanted or None), weighted=weighted)
        if wanted and table.named:
            return Coordinates(table, options, list(map(str, wanted)), weighted=weighted)
        unused = {column.name for column in table.columns if key(column.name) in self._given}
        if is_listed:  # the y of a table of labels is another than the y of the points
            unused -= xy_names(table)
        if table.named or dividers:
            unused |= {*dividers, *schema.constants, *schema.counters}
        more = [name for names in words.values() for name in names]
        return Coordinates(table.without(unused), options, more=more)

    def left_out(self, schema: Schema, used: Sequence[str]) -> list[str]:
        """Return the warnings about the columns that a schema leaves out, but for the `used`."""
        causes = {
            "for being the same all through each cloud": schema.constants.difference(used),
            f"for counting the rows; {REMEDY}": schema.counters,
        }
        return [
            Advice(f"left out {listing([n for n in self.names if n in names])}, {cause}", "columns")
            for cause, names in causes.items()
            if names and (self.is_named or self.dividers)
        ]
