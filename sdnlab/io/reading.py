"""From a table to a measure, with an account of what was understood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.ink import Stroke, ink, split_strokes
from sdnlab.io import mesh
from sdnlab.io.columns import STROKE, WEIGHT, choose, find, key, pick
from sdnlab.io.options import Options
from sdnlab.io.table import Column, Polygons, Table, listing
from sdnlab.measure import Measure


@dataclass(frozen=True, eq=False)
class Reading:
    """A file as it was understood. Its names and warnings quote the file: show them as text."""

    cloud: Measure
    columns: tuple[str, ...]
    """The coordinates. Columns without a name are called by their position: "0", "1", ..."""
    named: bool
    """False if the file has no names of its own, or the columns were chosen by position."""
    available: tuple[str, ...]
    """Every numeric column."""
    warnings: tuple[str, ...]
    arcsinh: float | None
    """The cofactor c, if each value v became arcsinh(v / c)."""
    strokes: list[Stroke] | None = field(repr=False)
    """A drawing's pen samples, of which `cloud` is the ink."""
    lines: NDArray[np.int64] | None = field(repr=False)
    """For each atom of a text table or spreadsheet, its line or row there, counted from 1."""
    complete: NDArray[np.bool_] = field(repr=False)
    """For each row of the file's data, whether it became an atom."""
    faces: Polygons | None = field(repr=False)

    @property
    def is_mesh(self) -> bool:
        return bool(self.faces)

    def surface(self, n: int, seed: int = 0) -> Measure:
        """`n` points drawn evenly by area from a mesh; for anything else, the cloud."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"the sample must be a whole number of points, 1 or more, not {n!r}")
        if not self.faces:
            return self.cloud
        return Measure(mesh.sample(self.cloud.points.numpy(), self.faces, n, seed))


def interpret(table: Table, options: Options) -> Reading:
    if not table.columns or not len(table.columns[0].values):
        raise InputError("the file is empty: it holds no points")
    warnings = list(table.warnings)
    if options.columns is None:
        chosen, judgements = choose(table)
        named = table.named
        warnings += judgements
    else:
        chosen, by_name = pick(table, options.columns)
        named = table.named and by_name
    weight, stroke = (_unless_chosen(find(table, role), chosen) for role in (WEIGHT, STROKE))
    if table.faces or (options.columns is not None and len(chosen) != 2):
        stroke = None
    if stroke:
        weight = None

    if faults := [column.fault for column in (*chosen, weight) if column and column.fault]:
        raise InputError(faults[0])
    points = _side_by_side(chosen, table)
    weights = weight.values.astype(np.float64) if weight else None
    complete = _complete_rows(points, weights)
    keep = slice(None) if complete.all() else complete
    if keep is complete:
        warnings.append(_dropped(complete, table.lines))
        points, weights = points[keep], None if weights is None else weights[keep]
    if options.arcsinh:
        points = np.arcsinh(points / options.arcsinh)
        if not np.isfinite(points).all():
            raise InputError("the arcsinh cofactor is too small for these values")

    strokes = split_strokes(points, _stroke_numbers(stroke)[keep]) if stroke else None
    return Reading(
        cloud=ink(strokes) if strokes else _measure(points, weights),
        columns=tuple(column.name for column in chosen),
        named=named,
        available=tuple(column.name for column in table.columns if not column.is_text),
        warnings=tuple(warnings),
        arcsinh=options.arcsinh,
        strokes=strokes,
        lines=None if strokes or table.lines is None else table.lines[keep],
        complete=complete,
        faces=mesh.among(table.faces, complete) if table.faces else None,
    )


def align(a: Reading, b: Reading) -> tuple[Measure, Measure]:
    """Both clouds in `a`'s order of columns: by name if both have names, else by position."""
    if a.arcsinh != b.arcsinh:
        raise InputError("the two files were read with different arcsinh cofactors")
    if len(a.columns) != len(b.columns):
        raise InputError(
            f"the clouds differ in dimension: {len(a.columns)} ({listing(a.columns)}) and "
            f"{len(b.columns)} ({listing(b.columns)}); choose with the columns option"
        )
    first, second = ([key(name) for name in reading.columns] for reading in (a, b))
    if not (a.named and b.named) or first == second:
        return a.cloud, b.cloud
    if len(set(first)) < len(first):  # names that differ only in case
        first, second = list(a.columns), list(b.columns)
    if sorted(first) != sorted(second):
        raise InputError(
            f"the files have different columns: {listing(a.columns)} and {listing(b.columns)}; "
            "give the columns option names that they share, or positions such as 0,1"
        )
    position = {name: i for i, name in enumerate(second)}
    return a.cloud, b.cloud.with_points(b.cloud.points[:, [position[name] for name in first]])


def with_columns(
    reading: Reading, names: Sequence[str], reread: Callable[[Sequence[str]], Reading]
) -> Reading:
    """The file with the columns that a model was trained on, if both have names."""
    if not (names and reading.named) or reading.columns == tuple(names) or reading.strokes:
        return reading
    return reread(names)


def _side_by_side(chosen: list[Column], table: Table) -> NDArray[np.float64]:
    if table.matrix is not None and chosen == table.columns:
        return table.matrix
    points = np.empty((len(chosen[0].values), len(chosen)))
    return np.stack([column.values for column in chosen], axis=1, out=points)


def _measure(points: NDArray[np.float64], weights: NDArray | None) -> Measure:
    if weights is not None:
        return Measure(torch.from_numpy(points), weights)
    # The points are known to be finite, and checking again would add a fifth to a CSV's time.
    equal = np.full(len(points), 1 / len(points))
    return Measure._trusted(torch.from_numpy(points), torch.from_numpy(equal))


def _unless_chosen(column: Column | None, chosen: list[Column]) -> Column | None:
    """A column that was asked for as a coordinate loses its special meaning."""
    return None if column in chosen else column


def _complete_rows(points: NDArray, weights: NDArray | None) -> NDArray[np.bool_]:
    complete = np.ones(len(points), bool) if weights is None else np.isfinite(weights)
    if not (finite := np.isfinite(points)).all():
        complete &= finite.all(1)
    if not complete.any():
        raise InputError("no points are left: every row has a missing, NaN or infinite value")
    return complete


def _dropped(complete: NDArray[np.bool_], lines: NDArray[np.int64] | None) -> str:
    where = "" if lines is None else f", the first on line {lines[complete.argmin()]}"
    return (
        f"dropped {np.count_nonzero(~complete):,} of {len(complete):,} rows "
        f"for missing, NaN or infinite values{where}"
    )


def _stroke_numbers(stroke: Column) -> NDArray:
    """A blank cell continues the stroke above it."""
    filled = np.where(np.isnan(stroke.values), 0, np.arange(len(stroke.values)))
    return np.nan_to_num(stroke.values[np.maximum.accumulate(filled)], nan=-np.inf)
