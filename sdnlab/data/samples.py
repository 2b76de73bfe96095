"""The one way from a file, a folder, a DataFrame or an AnnData to its samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from sdnlab.data import dividing, paths
from sdnlab.data.dividing import Division
from sdnlab.data.features import covariate_values, extended, is_covariate
from sdnlab.data.files import AnySource, find_files
from sdnlab.data.folders import Entry, Reader, is_annotated
from sdnlab.data.labelling import Labelling
from sdnlab.data.schema import Schema, Survey
from sdnlab.data.stored import Stored
from sdnlab.errors import InputError, prefixed
from sdnlab.io import Reading
from sdnlab.io.names import find, has_role, no_column
from sdnlab.io.options import Options
from sdnlab.io.profile import Cell, Metadata, Partition
from sdnlab.io.table import Table, quote
from sdnlab.measure import Measure


@dataclass(frozen=True, eq=False)
class _Named:
    name: str
    """This is the sample's name in a long table, or else its file's path below the folder."""
    file: PurePosixPath
    key: Mapping[str, str]
    """This gives its "labelled" and its "group", if others in its table have the same name."""
    where: str
    """Messages call the sample by this."""


@dataclass(frozen=True, eq=False)
class Skipped(_Named):
    """A file or a sample that cannot be used."""

    error: InputError


@dataclass(frozen=True, eq=False)
class Sample(_Named):
    """One cloud, with all that its table, its path and a table of labels say about it."""

    about: Metadata
    reading: Reading
    cloud: Measure | Stored
    """These are its atoms, which for a mesh are drawn from the surface."""

    def measure(self) -> Measure:
        """Return its cloud, from the disk if it is kept there."""
        return self.cloud.whole() if isinstance(self.cloud, Stored) else self.cloud

    def skipped(self, error: InputError) -> Skipped:
        return Skipped(self.name, self.file, self.key, self.where, error)

    def with_covariates(
        self, columns: Sequence[str], covariates: Sequence[str]
    ) -> "Sample | Skipped":
        """Return it with its covariates as the further coordinates that `columns` names."""
        if not columns:
            return self
        try:
            if not self.reading.named:
                raise InputError("covariates need files whose columns have names")
            values, warnings = covariate_values(self.about, columns, covariates)
        except InputError as error:
            return self.skipped(error)
        names, cloud = (*self.reading.columns, *columns), extended(self.cloud, values)
        if isinstance(cloud, Measure):
            cloud = cloud.described(names, self.reading.cloud.preprocessing)
        reading = replace(self.reading, columns=names, warnings=(*self.reading.warnings, *warnings))
        return replace(self, reading=reading, cloud=cloud)


class Samples:
    """A source's samples, read a file at a time whenever they are iterated over.

    Args:
        name: the file's name, if the source is its bytes.
        labels: a table with a row for each file or sample.
        training: whether they are to be a data set. A table's samples then come in the order of
            their names, and files that a table of labels lacks are left out.
        divided: whether a lone table must have samples, as it must for training.
    """

    def __init__(
        self,
        source: AnySource,
        labelling: Labelling,
        reader: Reader,
        *,
        name: str | None = None,
        labels: str | Path | None = None,
        training: bool = False,
        divided: bool = False,
    ):
        self.labelling, self.reader, self.training = labelling, reader, training
        table = None if labels is None else Path(labels)
        self.files = find_files(
            source, labelling, reader, name=name, labels=table, training=training
        )
        self.matrix: str | None = None
        """This is the layer or embedding that was read of an AnnData."""
        self._is_divided = training or divided
        self.restart(None)

    def restart(self, schema: Schema | None, *, guess: bool = False) -> None:
        """Forget what was read, and take this schema for every table.

        Without one, the first table's is a `guess` for all; or else each table has its own.
        """
        self.schema, self._guesses = schema, guess
        self.survey, self.warnings = Survey(self.labelling, self.reader), list[str]()

    def __len__(self) -> int:
        """Return the number of files."""
        return len(self.files.entries)

    def __iter__(self) -> Iterator[Sample | Skipped]:
        for entry, about in self.files.entries.items():
            try:
                yield from self._in_table(entry.path, *self._open(entry), about)
            except InputError as error:
                if self.files.folder is None:
                    raise
                yield Skipped(str(entry.path), entry.path, {}, str(entry.path), error)

    def with_progress(self) -> Iterator[Sample | Skipped]:
        """Yield the samples, while a terminal shows how many of several files have been read."""
        from tqdm import tqdm

        hidden = None if len(self) > 1 else True
        yield from tqdm(self, "reading", unit="file", disable=hidden, leave=False)

    def listed_names(self) -> list[str]:
        """Return the columns of the table of labels, if there is one."""
        return self.files.listing.columns if self.files.listing else []

    def known_names(self) -> list[str]:
        """Return the names of all columns that were met, those of the table of labels first."""
        return list(dict.fromkeys([*self.listed_names(), *self.survey.names]))

    def covariate_columns(self) -> list[str]:
        """Return the covariates' coordinates that a model takes, or that were asked for."""
        for wanted in (self.reader.columns, self.reader.options.columns or ()):
            if found := [str(n) for n in wanted if is_covariate(n, self.labelling.covariates)]:
                return found
        return []

    def _open(self, entry: Entry) -> tuple[Table, Options]:
        if isinstance(source := entry.source(), Table):
            return source, self.reader.options
        roles = ["specimen"] if self.files.folder is None else []
        naming = self.labelling.naming(self.reader.options, *roles)
        table, options = self.reader.open(source, entry.path.name, naming)
        if is_annotated(source, entry.path.name):
            self.matrix = options.part
        return table, options

    def _divide(self, table: Table) -> Division | None:
        labelling, files = self.labelling, self.files
        if files.by_sample and files.listing and not find(table.columns, "sample"):
            labelling = replace(labelling, remembered={"sample": files.listing.key})
        if files.folder is not None:
            found = dividing.divide(table, labelling.as_remembered(), dividing.IN_A_FOLDER)
            if found and found.names[1:] and not has_role(found.columns[0], "sample"):
                found.warnings.append(
                    f"took the rows of each {quote(found.columns[0])} as a sample"
                )
            return found if found and found.names[1:] else None
        required = self._is_divided and (files.listing is None or files.by_sample)
        if (found := dividing.divide(table, labelling, required=required)) is None and required:
            raise no_column([column.name for column in table.columns], "sample")
        dividers = found.columns if found else []
        is_coarse = not (labelling.sample or any(has_role(name, "sample") for name in dividers))
        if is_coarse and (times := dividing.times_in(table.without(dividers))):
            self.warnings.append(f"{times[1]}, which were not told apart")
        learns_labels = self.training and labelling.supervised and labelling.targets is None
        if found and not (learns_labels or labelling.paired):
            dividing.check_labels(table, found, labelling)
        return found

    def _in_table(
        self, file: PurePosixPath, table: Table, options: Options, about: Metadata
    ) -> Iterator[Sample | Skipped]:
        if not table.length:
            raise InputError("the file is empty: it holds no points")
        division = self._divide(table)
        whole = Division(Partition.whole(table.length), [str(file)], [], [{}], [])
        partition, names, dividers, keys, warnings = division or whole
        cells = {s.column.name: s.cells() for s in self.survey.add(table, partition, dividers)}
        if self.schema is None and self._guesses:
            self.schema = self.survey.schema()
        can_tell = len(names) > 1 or options.columns
        schema = self.schema or (self.survey.schema() if can_tell else Schema())
        is_listed, in_folder = self.files.listing is not None, self.files.folder is not None
        coordinates = self.survey.coordinates(table, options, schema, dividers, is_listed=is_listed)
        for warning in (*coordinates.warnings, *warnings):
            self.warnings.append(prefixed(f"{file}: warning", warning) if in_folder else warning)
        if division and in_folder:
            about = about | {paths.FILE: Cell(str(file))}
        order = np.arange(len(names))
        if division and not self.training:
            order = partition.firsts.argsort()
        for k in order.tolist():
            where = f"sample {quote(names[k])}" if division else str(file)
            named = names[k], file, keys[k], f"{file}: {where}" if division and in_folder else where
            own = {column: each[k] for column, each in cells.items()} | about
            if self.files.by_sample and self.files.listing:
                own |= self.files.listing.row_for(names[k], str(file), own)
            try:
                if division and not names[k]:
                    raise InputError(
                        f"{partition.sizes[k]:,} rows have no {quote(dividers[0])}: "
                        "it is blank there, or a mark such as NA that stands for a missing value"
                    )
                reading = coordinates.read(partition.rows(k))
                cloud = reading.surface(self.reader.surface_points)
            except InputError as error:
                yield Skipped(*named, error)
            else:
                yield Sample(*named, own, reading, cloud)
