"""Clouds by their samples' names, from any source; and back to a DataFrame."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sdnlab.data.collection import samples_by_name
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.errors import InputError, warn
from sdnlab.io.opening import Source
from sdnlab.io.options import Options
from sdnlab.io.table import XYZ, quote
from sdnlab.measure import Measure, aligned

if TYPE_CHECKING:
    import pandas as pd


def clouds_from(
    source: Source,
    sample: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    part: str | None = None,
) -> dict[str, Measure]:
    """Return each sample's cloud by its name, in the order of their first rows or of their files.

    Args:
        source: a DataFrame, an AnnData, or the path of any table, folder or ZIP archive.
        sample: the column that says whose a row is; by default one with a usual name.
        columns: the coordinates. A column of words gives one for each of its categories.
        part: an AnnData's layer or embedding, such as "X_pca", in place of `X`.
    """
    reader = Reader(Options(columns, part=part), warn=warn)
    found = samples_by_name(source, Labelling(sample=sample, supervised=False), reader)
    return {name: sample.measure() for name, sample in found.items()}


def to_frame(clouds: Measure | Sequence[Measure] | Mapping[str, Measure]) -> "pd.DataFrame":
    """Return a DataFrame with a row for each atom, which `clouds_from` reads back.

    Several clouds get a column `sample`, and unequal weights a column `weight`.
    """
    import pandas as pd

    single = isinstance(clouds, Measure) and not clouds.batched
    given: Any = [clouds] if single else clouds
    named = given if isinstance(given, Mapping) else {k: given[k] for k in range(len(given))}
    if not named:
        raise InputError("there are no clouds")
    first = next(iter(named.values()))
    usual = XYZ if first.dimension <= 3 else [f"x{k + 1}" for k in range(first.dimension)]
    names, frames, weights = list(first.columns or usual[: first.dimension]), [], []
    for name, cloud in named.items():
        if cloud.dimension != first.dimension:
            raise InputError(f"sample {quote(name)} has another dimension than the first")
        cloud = aligned(cloud, first.columns).to("cpu")
        live = cloud.weights.detach() > 0
        frames.append(frame := pd.DataFrame(cloud.points.detach()[live].numpy(), columns=names))
        weights.append(cloud.weights.detach()[live].numpy())
        if not single:
            frame.insert(0, "sample", name)
    table = pd.concat(frames, ignore_index=True)
    if any(map(np.ptp, weights)):
        table.insert(table.shape[1], "weight", np.concatenate(weights))
    return table
