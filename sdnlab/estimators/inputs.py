"""What an estimator is given: its clouds, and for each of them an answer, a group or a weight."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.collection import samples_by_name
from sdnlab.data.folders import SURFACE_POINTS, Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.own import packed
from sdnlab.data.paths import TEST
from sdnlab.data.roles import given_splits
from sdnlab.errors import InputError, warn
from sdnlab.io.categories import indicators
from sdnlab.io.columns import choose, descriptions
from sdnlab.io.names import has_role, key
from sdnlab.io.options import Options
from sdnlab.io.profile import Metadata, Partition, Profile, are_whole, leaks_answer
from sdnlab.io.reading import interpret
from sdnlab.io.table import Table, listing, quote, unnamed
from sdnlab.measure import Measure, by_name, shared_preprocessing
from sdnlab.models.fitted import Fitted
from sdnlab.perturb import stand_up


class InputClouds(NamedTuple):
    """An estimator's X, as a data set that has no answers yet and holds no cloud out."""

    data: Dataset
    is_named: bool
    """Whether the clouds have names of their own, by which their answers can be matched."""
    metadata: Sequence[Metadata] = ()
    """Each cloud's values in its table or its path, such as its donor or its split."""


def is_source(given: Any) -> bool:
    """Tell whether this is one path, DataFrame or AnnData, and not a list of clouds."""
    is_frame = hasattr(given, "iloc") and given.ndim == 2
    return is_frame or isinstance(given, str | PathLike) or hasattr(given, "obsm")


def clouds_of(given: Any, model: Fitted | None = None, columns: Sequence[str] = ()) -> InputClouds:
    """Return the clouds as a fitted `model` takes them, or with those `columns`, or their own."""
    labelling, metadata = Labelling(supervised=False), []
    reader = reader_for(given, model, columns)
    if is_source(given):
        samples = samples_by_name(given, model.labelling(labelling) if model else labelling, reader)
        found = {n: (_as_given(s.measure(), given), s.reading.mass) for n, s in samples.items()}
        metadata = [sample.about for sample in samples.values()]
    else:
        found = _read_each(given, model, columns)
    if not found:
        raise InputError("there are no clouds")
    first = next(iter(found.values()))[0]
    names = tuple(reader.columns or first.columns)
    clouds = []
    for name, (cloud, _) in found.items():
        try:
            clouds.append(_conform(cloud, names, model))
            if (size := clouds[-1].dimension) != clouds[0].dimension:
                raise InputError(f"it has {size} columns, and the first has {clouds[0].dimension}")
        except InputError as error:
            raise error.within(f"cloud {name}") from None
    masses = np.array([mass for _, mass in found.values()])
    train = replace(packed(clouds, list(found)), masses=masses)
    done = shared_preprocessing([cloud.preprocessing for cloud in clouds])
    data = Dataset("own", ("",), train, train.select(slice(0)), columns=names, preprocessing=done)
    return InputClouds(data, is_source(given) or hasattr(given, "items"), metadata)


def reader_for(source: Any, model: Fitted | None, columns: Sequence[str] = ()) -> Reader:
    """Return the reader of a model's files. Values in memory are taken as they are."""
    reader = Reader(warn=warn, columns=columns)
    reader = reader if model is None else model.reader(reader)
    return reader if isinstance(source, str | PathLike) else replace(reader, options=Options())


def _as_given(cloud: Measure, source: Any) -> Measure:
    """Return a cloud, without a record of its preprocessing unless that was done to a file."""
    return cloud if isinstance(source, str | PathLike) else cloud.described(cloud.columns, None)


def align_with_clouds(values: Any, given: InputClouds, what: str) -> Any:
    """Return a value for each cloud, in their order: by name where both have names."""
    import pandas as pd

    names = given.data.train.names
    if isinstance(values, Mapping):
        values = pd.Series(values)
    if given.is_named and hasattr(values, "iloc"):
        index = pd.Index(values.index.map(str))
        wanted = list(names)
        if not index.isin(wanted).any():  # a file may go by its name without folders or suffix
            wanted = [Path(name).name.partition(".")[0] for name in names]
        if (
            index.is_unique
            and pd.Index(wanted).isin(index).all()
            and len(set(wanted)) == len(names)
        ):
            return values.iloc[index.get_indexer(wanted)]
        is_numbered = index.equals(pd.RangeIndex(len(index)).map(str))
        if not is_numbered or any(name.isdecimal() for name in names):
            lacking = [name for name in names if name not in index]
            cause = f"lacks {listing(lacking)}" if lacking else "repeats some names"
            raise InputError(
                f"the index of the {what} {cause}: give them the clouds' names, as "
                "sdnlab.data.clouds_from finds them, or give a list in the clouds' order"
            )
    if len(values) != len(names):
        remedy = "; sdnlab.data.clouds_from shows a table's clouds" if given.is_named else ""
        raise InputError(f"there are {len(names):,} clouds, but {len(values):,} {what}{remedy}")
    return values


def without_leaks(data: Dataset) -> Dataset:
    """Return the data without the columns that only repeat each cloud's answer or count rows.

    Any other column that is constant within each cloud is a covariate, and stays.
    """
    clouds, profile = data.train, Profile()
    table = unnamed(clouds.points)
    summaries = profile.add(table, Partition(np.arange(len(clouds.points)), clouds.sizes))
    truths = [clouds.labels] if clouds.targets is None else list(clouds.targets.T)
    leaks = {
        name: "is the answer itself"
        for name in profile.constants()
        if any(leaks_answer(summaries[int(name)].low, truth) for truth in truths)
    }
    for name in profile.counters(restarting=False):  # without names, a clock may be a place
        if data.columns or are_whole(clouds.points[:, int(name)]):
            leaks[name] = "counts the rows"
    for place, cause in leaks.items():
        if not data.columns or len(leaks) == clouds.dimension:
            name = quote(data.columns[int(place)]) if data.columns else place
            raise InputError(f"column {name} of the clouds {cause}: take it out")
        warn(f"left out {quote(data.columns[int(place)])}, which {cause}")
    return data.with_columns([n for k, n in enumerate(data.columns) if str(k) not in leaks])


def in_test_split(given: InputClouds) -> NDArray[np.bool_]:
    """Return which clouds their table or their folders put in a test split."""
    if not given.metadata:
        return np.zeros(len(given.data.train), bool)
    if (tested := given_splits(given.metadata, None) == TEST).any():
        warn(f"left out the test split, {tested.sum():,} of the clouds, which never trains")
    return tested


def names_at(clouds: Clouds, places: NDArray) -> str:
    """Return the names of the clouds at those places, for a message."""
    return listing([clouds.names[k] for k in places])


def _read_each(
    given: Any, model: Fitted | None, columns: Sequence[str]
) -> dict[str, tuple[Measure, float]]:
    """Return each cloud of a list, a batch or a dictionary, with the sum of its weights."""
    if (isinstance(given, Measure) and not given.batched) or getattr(given, "ndim", 0) == 2:
        raise InputError("give a list of clouds, and not a single one")
    if isinstance(given, Measure):
        given = [given[k] for k in range(len(given))]
    pairs = list(given.items() if hasattr(given, "items") else enumerate(given))
    if len({str(name) for name, _ in pairs}) < len(pairs):
        pairs = list(enumerate(cloud for _, cloud in pairs))
    opened, found = {}, {}
    for name, each in pairs:
        try:
            if is_source(each):
                reader = reader_for(each, model, columns)
                file = Path(each).name if isinstance(each, str | PathLike) else ""
                opened[name] = reader.open(each, file, reader.options)
        except InputError as error:
            raise error.within(f"cloud {name}") from None
    tables = [table for table, _ in opened.values() if table.named]
    columns = reader_for(None, model, columns).columns or (_columns(tables) if tables else ())
    for name, each in pairs:
        try:
            if name in opened:
                cloud, mass = _from_table(*opened[name], columns, f"cloud {name}")
                found[str(name)] = _as_given(cloud, each), mass
            else:
                found[str(name)] = _from_array(each)
        except InputError as error:
            raise error.within(f"cloud {name}") from None
    return found


def _columns(tables: Sequence[Table]) -> list[str]:
    """Return the columns of DataFrames that are one cloud each, and so were chosen by the caller.

    They are all numbers that do not just describe their rows, and the words that vary in a cloud.
    """
    profile = Profile()
    for table in filter(attrgetter("length"), tables):
        profile.add(table, Partition.whole(table.length))
    first = tables[0].without(set(profile.counters()) - set(descriptions(tables[0])))
    chosen, warnings = choose(first, beside_axes=not first.spatial)
    if counters := [c.name for c in tables[0].columns if c not in first.columns]:
        warnings.append(f"left out {listing(counters)}, for counting the rows")
    numbers = [column.name for column in chosen]
    described = {column.name for column in first.columns if column.describes}
    categories, varying = profile.categories(), profile.categorical()
    for name in [n for n in categories if n not in (*varying, *described)]:
        is_few = 1 < len(categories[name]) <= len(tables)
        if is_few and not has_role(name, "sample", "specimen", "subject", "label"):
            warnings.append(
                f"left out {quote(name)}, which is one word in each cloud and may be its name or "
                "label; to make it an input, turn it into numbers, as pandas.get_dummies does"
            )
    for warning in warnings:
        warn(warning)
    words = [name for name in varying if name not in described]
    return [*numbers, *(n for name in words for n in indicators(name, categories[name]))]


def _from_table(
    table: Table, options: Options, columns: Sequence[str], where: str
) -> tuple[Measure, float]:
    if not (table.named or table.spatial or options.columns):
        options = replace(options, columns=[*range(len(table.columns))])
    reading = interpret(table, options, columns)
    for warning in reading.warnings:
        warn(f"{where}: {warning}")
    return reading.surface(SURFACE_POINTS), reading.mass


def _from_array(given: Any) -> tuple[Measure, float]:
    cloud = given if isinstance(given, Measure) else Measure(given)
    if cloud.batched:
        raise InputError("it is a batch, and not one cloud")
    weights = cloud.weights[cloud.weights > 0]
    return cloud, np.nan if weights.min() < weights.max() else float(len(weights))


def _conform(cloud: Measure, columns: Sequence[str], model: Fitted | None) -> Measure:
    """Return the cloud in those columns, in float64 on the CPU, and without padding."""
    cloud = stand_up(cloud) if model is None else model.as_trained(cloud)
    if (found := by_name(cloud, columns, key)) is None:
        raise InputError(f"it has the columns {listing(cloud.columns)}, not {listing(columns)}")
    points, weights = (t.detach().cpu().double() for t in (found.points, found.weights))
    return Measure(points[weights > 0], weights[weights > 0]).described((), cloud.preprocessing)
