"""All of a source's samples at once, in one order of columns, and on disk if they are many."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from sdnlab.data import stored
from sdnlab.data.features import covariate_columns
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.samples import Sample, Samples, Skipped
from sdnlab.data.schema import Schema
from sdnlab.errors import Advice, InputError, prefixed
from sdnlab.io import Reading
from sdnlab.io.names import spelling
from sdnlab.io.opening import Source
from sdnlab.io.reading import align
from sdnlab.io.table import listing
from sdnlab.measure import Measure, Preprocessing, shared_preprocessing
from sdnlab.perturb import stand_up


@dataclass
class Collection:
    """A source's samples. In a folder, their readings keep the columns' names, but no atoms."""

    source: Samples
    samples: list[Sample] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    columns: tuple[str, ...] = ()
    """These are the coordinates' names, if the files gave any."""

    def keep(self, outcomes: Iterable[Sample | Skipped]) -> None:
        """Take these in place of the samples, and add those that failed to the skipped."""
        found = list(outcomes)
        self.samples = [each for each in found if isinstance(each, Sample)]
        self.skipped += [each for each in found if isinstance(each, Skipped)]

    def preprocessing(self) -> Preprocessing | None:
        """Return what the reader did to all of the clouds."""
        return shared_preprocessing([s.reading.cloud.preprocessing for s in self.samples])

    def warnings(self, used: Sequence[str] = ()) -> list[str]:
        """Return all that is to be said of the reading, where the `used` columns found a role."""
        source = self.source
        met = source.survey.measurements.union(*(sample.about for sample in self.samples))
        unmet = set(source.survey.profile.constants()) - met  # in files that were skipped
        return [
            *source.survey.left_out(source.schema or Schema(), [*used, *unmet]),
            *source.warnings,
            *(prefixed(f"{each.where}: skipped", each.error.args[0]) for each in self.skipped),
            *(prefixed(f"{s.where}: warning", w) for s in self.samples for w in s.reading.warnings),
        ]

    def check_whole(self) -> None:
        """Refuse a source of which any sample could not be read."""
        if failed := [each for each in self.skipped if each.name or not self.samples]:
            raise failed[0].error.within(failed[0].where)


def collect(source: Samples) -> Collection:
    """Read every sample.

    The first table's schema is tried on all, and the files are read again if the others refute it.
    """
    source.restart(None, guess=True)
    found = _read(source)
    if len(source) > 1 and source.schema != (schema := source.survey.schema()):
        source.restart(schema)
        found = _read(source)
    _align(found)
    if source.training and not found.columns:
        _check_unnamed(source)
    if (covariates := source.labelling.covariates) and found.samples:
        if not found.columns:
            raise InputError("covariates need files whose columns have names")
        names = [spelling(source.known_names(), name) for name in covariates]
        metadata = [sample.about for sample in found.samples]
        more = covariate_columns(source.covariate_columns() or names, metadata)
        found.keep(sample.with_covariates(more, covariates) for sample in found.samples)
        found.columns += tuple(more)
    return found


def samples_by_name(source: Source, labelling: Labelling, reader: Reader) -> dict[str, Sample]:
    """Return each sample under a name of its own, and tell any warnings."""
    found = collect(Samples(source, labelling, replace(reader, on_disk=False), divided=True))
    found.check_whole()
    reader.tell(found.warnings())
    names = [sample.name for sample in found.samples]
    if len(set(names)) < len(names):
        names = ["/".join([*sample.key.values(), sample.name]) for sample in found.samples]
    if len(set(names)) < len(names):
        names = [f"{s.file}/{name}" for s, name in zip(found.samples, names, strict=True)]
    return dict(zip(names, found.samples, strict=True))


def _read(source: Samples) -> Collection:
    """Return the samples with z up. Once they are too many for memory, all go to a store."""
    found, values, store, reader = Collection(source), 0, None, source.reader
    for sample in source.with_progress():
        if isinstance(sample, Skipped):
            found.skipped.append(sample)
            continue
        cloud = stand_up(sample.measure())
        if source.files.folder is None and cloud is sample.cloud:
            found.samples.append(sample)  # its atoms are in memory anyway, as the table's
            continue
        values, reading = values + cloud.points.numel(), _bare(sample.reading, cloud.preprocessing)
        found.samples.append(
            replace(sample, reading=reading, cloud=store.add(cloud) if store else cloud)
        )
        if store or source.files.folder is None:
            continue
        if reader.on_disk and reader.limits.values >= values > stored.IN_MEMORY:
            store = stored.Store()
            found.samples = [replace(s, cloud=store.add(s.measure())) for s in found.samples]
        else:
            reader.limits.check_values(values)
    return found


def _bare(reading: Reading, done: Preprocessing | None) -> Reading:
    """Return a reading that has each column's place for its one atom, for `align` to reorder."""
    places, none = _places(reading.cloud.dimension, done), reading.complete[:0].copy()
    return replace(reading, cloud=places, faces=None, lines=None, complete=none)


@cache
def _places(dimension: int, done: Preprocessing | None) -> Measure:
    return Measure(np.arange(dimension)[None]).described((), done)


def _align(found: Collection) -> None:
    """Put the samples in one order of columns.

    The commonest columns set the rule, so that one odd file cannot rule out all the others.
    """
    if not (readings := [sample.reading for sample in found.samples]):
        return
    columns = Counter(reading.columns for reading in readings).most_common(1)[0][0]
    model = next(reading for reading in readings if reading.columns == columns)
    if len({reading.markers for reading in readings if reading.columns == columns}) > 1:
        columns = _by_markers(model, readings)
    found.columns = columns if model.named else ()
    found.keep(_like(sample, model, found.columns) for sample in found.samples)


def _like(sample: Sample, model: Reading, names: tuple[str, ...]) -> Sample | Skipped:
    reading, cloud = sample.reading, sample.cloud
    if (reading.columns, reading.markers, reading.named) == (names, model.markers, True):
        return sample
    warnings = list(reading.warnings)
    try:
        order = (
            align(model, _bare(reading, None), warn=warnings.append)[1].points[0].long().tolist()
        )
    except InputError as error:
        return sample.skipped(error)
    if isinstance(cloud, Measure):
        points = cloud.points if order == sorted(order) else cloud.points[:, order]
        cloud = cloud.with_points(points).described(names, cloud.preprocessing)
    else:
        cloud = cloud.reordered(order)
    reading = replace(reading, columns=names or reading.columns, named=bool(names))
    return replace(sample, reading=replace(reading, warnings=tuple(warnings)), cloud=cloud)


def _by_markers(model: Reading, readings: list[Reading]) -> tuple[str, ...]:
    """Name the columns by their markers, if every file has the same ones.

    Where markers move between detectors, only the markers' names hold for every file.
    """
    names = tuple(marker or name for marker, name in zip(model.markers, model.columns, strict=True))
    is_shared = all({*model.markers} == {*reading.markers} for reading in readings)
    return names if is_shared and len(set(names)) == len(names) else model.columns


def _check_unnamed(source: Samples) -> None:
    """Refuse files whose columns have no names, if one of them tells the samples apart."""
    schema, profile = source.schema or Schema(), source.survey.profile
    if source.survey.dividers or source.reader.positions:
        return
    differing = {name for name, differs in profile.constants().items() if differs}
    running = set(profile.counters(restarting=False))
    causes = {
        "is the same all through each file, and may be its label": schema.constants & differing,
        "counts on from one file to the next": schema.counters & running,
    }
    for cause, names in causes.items():
        if names:
            cure = "choose the coordinates by position, with the columns option"
            raise InputError(Advice(f"column {listing(sorted(names))} {cause}: {cure}", "columns"))
