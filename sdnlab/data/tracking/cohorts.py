"""Whether individuals of different groups, treatments or species shared an arena."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.labels import BREED, COHORT, with_role
from sdnlab.data.tracking.recordings import TOGETHER
from sdnlab.data.tracking.rows import Rows
from sdnlab.errors import Advice, InputError
from sdnlab.io.names import has_role
from sdnlab.io.table import XYZ, Column, quote

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS, _MOST_SPACINGS = 200_000, 30_000  # that are looked at
_ENOUGH = 10  # the collisions that chance must bring, for their absence to mean anything


def with_cohorts_apart(rows: Rows, columns: Sequence[Column]) -> Rows:
    """Return the rows with a recording for each group or treatment that was kept apart."""
    import pandas as pd

    individuals = rows.individuals
    for column in with_role(columns, COHORT) + with_role(columns, BREED):
        values = rows.groups.get(column.name)
        if not values or len(values.levels) < 2 or not individuals.settles(values.codes):
            continue  # it is the same for all, or a state that individuals pass through
        if rows.recording.settles(values.codes):
            continue  # its values are in separate recordings already
        codes = {"recording": rows.recording.codes, "id": rows.id.codes, "value": values.codes}
        axes = dict(zip(XYZ, rows.positions.T, strict=False))
        if _were_apart(pd.DataFrame(codes | axes | {"time": rows.time.values()}), column.name):
            rows = replace(rows, recording=values.within(rows.recording))
    return rows


def _were_apart(rows: "pd.DataFrame", column: str) -> bool:
    """Tell whether the column's values are recordings, or refuse if the tracks do not say.

    Values that keep clear of each other shared an arena. Those that pass through each other, or lie
    in separate places, are recordings; but species and flocks that do so are refused. Where the
    tracks show neither, species and flocks shared an arena, and other values are refused.
    """
    # Collars each keep their own time, so frames are counted by an individual's usual step.
    step = rows.groupby(["recording", "id"])["time"].diff().median()
    since = rows["time"] - rows["time"].min()
    rows = rows.assign(frame=(since / (step if step > 0 else 1)).round())
    if not (rows.groupby(["recording", "frame"])["value"].nunique() > 1).any():
        return False
    shared = False if _lie_apart(rows) else _keep_clear(rows)
    is_breed = has_role(column, BREED)
    if shared or (shared is None and is_breed):
        return False
    if shared is False and not is_breed:
        return True
    cure = f"--recording {column} if those are separate recordings, or else --recording {TOGETHER}"
    if rows["recording"].nunique() > 1:
        cure = f"--recording all the columns that name recordings, as in trial or trial,{column}"
    doubt = f"the tracks do not show that the values of column {quote(column)} shared an arena"
    raise InputError(Advice(f"{doubt}: give {cure}", "recording"))


def _lie_apart(rows: "pd.DataFrame") -> bool:
    """Tell whether each value has several individuals, in a place that no other value enters."""
    for _, own in rows.groupby("recording"):
        cohorts = own.groupby("value")
        if len(cohorts) > 1000 or cohorts["id"].nunique().max() < 2:
            return False
        low, high = (cohorts[["x", "y"]].agg(end).to_numpy() for end in ("min", "max"))
        if np.triu(((low <= high[:, None]) & (low[:, None] <= high)).all(-1), 1).any():
            return False
    return True


def _keep_clear(rows: "pd.DataFrame") -> bool | None:
    """Tell whether those of unlike values keep the distance that those of one value keep.

    The answer is None if those of one value keep none, or if too few come close.
    """
    from scipy.spatial import KDTree

    rows = rows[rows["frame"] % (1 + len(rows) // _MOST_ROWS) == 0]
    positions = rows[[axis for axis in XYZ if axis in rows]].to_numpy()
    far = 10 * np.ptp(positions, axis=0).sum() + 1

    def numbers(*keys: str) -> NDArray:
        return rows.groupby([*keys]).ngroup().to_numpy()

    def tree(*keys: str) -> KDTree:
        """Return the positions, with those that differ in the keys far from each other."""
        return KDTree(np.c_[positions, far * numbers(*keys)], balanced_tree=False)

    alike = tree("recording", "frame", "value")
    some = alike.data[:: 1 + len(rows) // _MOST_SPACINGS]
    spacings = alike.query(some, [2], distance_upper_bound=far / 2)[0]
    if not len(spacings := spacings[np.isfinite(spacings)]):
        return None
    if not (clearance := np.quantile(spacings, 0.02)):
        return None
    a, b = tree("recording", "frame").query_pairs(2 * clearance, output_type="ndarray").T
    distances = np.linalg.norm(positions[a] - positions[b], axis=1) / clearance
    ids, values, frames = numbers("recording", "id"), numbers("value"), rows["frame"].to_numpy()
    # Of those that come within 2 clearances, chance brings this share within 0.7 of one.
    chance = 0.35 ** positions.shape[1]

    def collisions(pairs: NDArray) -> float:
        """Return how often they collide, where chance gives 1; or NaN if too few come close."""
        meetings = np.unique(np.c_[ids[a], ids[b], frames[a] // 20][pairs], axis=0)
        is_enough = chance * len(meetings) >= _ENOUGH
        return np.mean(distances[pairs] < 0.7) / chance if is_enough else np.nan

    within, across = collisions(values[a] == values[b]), collisions(values[a] != values[b])
    if across < 0.2:
        return True
    return False if within < 0.2 and across > 0.6 else None
