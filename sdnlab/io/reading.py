"""From a table to a measure, with an account of what was understood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.errors import Advice, InputError, warn
from sdnlab.ink import Stroke, ink, split_strokes
from sdnlab.io import mesh
from sdnlab.io.categories import unknown_words, with_indicators
from sdnlab.io.cells import is_missing
from sdnlab.io.columns import are_sizes, by_key, choose, marker_of, pick
from sdnlab.io.names import STROKE, WEIGHT, key
from sdnlab.io.options import Options
from sdnlab.io.table import XYZ, Column, Polygons, Table, listing, quote
from sdnlab.measure import Measure, Preprocessing

_CACHED_VALUES, _LEAST_ROWS = 2**16, 256


@dataclass(frozen=True, eq=False)
class Reading:
    """A file as it was understood. Its names and warnings quote the file: show them as text."""

    cloud: Measure
    columns: tuple[str, ...]
    """These name the coordinates. An unnamed column is called by its position, such as "0"."""
    named: bool
    """This is False if the file has no names, or the columns were chosen by position."""
    available: tuple[str, ...]
    """These are the names of all the numeric columns."""
    warnings: tuple[str, ...]
    arcsinh: float | None
    """This is the cofactor c, if each value v became arcsinh(v / c)."""
    strokes: list[Stroke] | None = field(repr=False)
    """These are a drawing's pen samples, of which `cloud` is the ink."""
    lines: NDArray[np.int64] | None = field(repr=False)
    """This is each atom's line in a text table, or row in a spreadsheet, counted from 1."""
    complete: NDArray[np.bool_] = field(repr=False)
    """This says for each row of the file's data whether it became an atom."""
    faces: Polygons | None = field(repr=False)
    markers: tuple[str, ...] = ()
    """This is the marker that a cytometer measured for each coordinate, or ""."""
    mass: float = 1.0
    """This is the sum of the file's weights, or else its number of points."""

    @property
    def up(self) -> str | None:
        """This names the axis that points up, where the format says so."""
        return self.cloud.preprocessing.up if self.cloud.preprocessing else None

    @property
    def is_mesh(self) -> bool:
        return bool(self.faces)

    def surface(self, n: int, seed: int = 0) -> Measure:
        """Draw `n` points evenly by area from a mesh, or return any other cloud as it is."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"the sample must be a whole number of points, 1 or more, not {n!r}")
        if not self.faces:
            return self.cloud
        points = mesh.sample(self.cloud.points.numpy(), self.faces, n, seed)
        return Measure(points).described(self.cloud.columns, self.cloud.preprocessing)


def interpret(table: Table, options: Options, expected: Sequence[str] = ()) -> Reading:
    """Return the whole table as one cloud. `expected` is the columns that a model takes."""
    coordinates = Coordinates(table, options, expected)
    reading = coordinates.read()
    return replace(reading, warnings=(*coordinates.warnings, *reading.warnings))


class Coordinates:
    """A table's coordinates and weights, from which any of its rows can be made a cloud.

    They are the columns that `options` asks for; or else those that a model has `expected`, if the
    table has names; or else the usual ones, followed by `more`.
    """

    def __init__(
        self,
        table: Table,
        options: Options,
        expected: Sequence[str] = (),
        *,
        more: Sequence[str] = (),
        weighted: bool = True,
    ):
        if not table.length:
            raise InputError("the file is empty: it holds no points")
        self.options, self.warnings = options, list(table.warnings)
        """The warnings are those about the table as a whole."""
        is_drawing = by_key(table, STROKE) is not None and not table.faces
        wanted = options.columns
        if wanted is None and expected and table.named and not is_drawing:
            wanted = expected
        self.table = table = with_indicators(table, wanted or more)
        if wanted is None:
            chosen, judgements = choose(table.without(more))
            self.columns = [*chosen, *pick(table, more)[0]] if more else chosen
            self.names, self.named = [column.name for column in self.columns], table.named
            self.warnings += judgements
        else:
            self.columns, self.names, by_name = pick(table, wanted)
            self.named = table.named and by_name
        self._guessed = wanted is None
        # A column that was asked for as a coordinate loses its special meaning.
        rest = table.without({column.name for column in self.columns})
        is_drawing &= wanted is None or len(self.columns) == 2
        self._stroke = by_key(rest, STROKE) if is_drawing else None
        self._weight = by_key(rest, WEIGHT) if weighted and not self._stroke else None
        if options.compensate and not table.compensated:
            self.warnings.append("the file has no spillover matrix, so nothing was compensated")
        self._points = _side_by_side(self.columns, table)
        is_plain = self._weight is None and table.void is None
        self._is_complete = is_plain and _are_finite(self._points)
        self._one_hot = [column for column in self.columns if column.source]
        self._markers = tuple(map(marker_of, self.columns))
        self._available = tuple(c.name for c in table.columns if not (c.is_text or c.source))
        self._faulty = [c for c in (*self.columns, self._weight) if c and c.fault]
        is_space = tuple(map(key, self.names)) == XYZ
        self._is_scan = not table.faces and (table.spatial or not table.named or is_space)
        up = table.up if is_space else None
        self._done = Preprocessing(options.arcsinh, table.compensated, up)

    @np.errstate(all="ignore")  # what overflows is dropped, and counted
    def read(self, rows: NDArray | slice = slice(None)) -> Reading:
        """Return the cloud of those rows, with the warnings that are about them alone."""
        table, options, weight = self.table, self.options, self._weight
        self._check_numbers(rows)
        warnings = unknown_words(table, self._one_hot, rows)
        points = self._points[rows] if isinstance(rows, slice) else self._points.take(rows, 0)
        weights = weight.values[rows].astype(np.float64) if weight else None
        void = None if table.void is None else table.void[rows]
        lines = None if table.lines is None else table.lines[rows]
        complete, losses = np.ones(len(points), bool), list[str]()
        if not self._is_complete:
            complete, losses = _complete_rows(points, weights, void, lines, self.columns)
        keep = complete if losses else slice(None)
        points, weights = points[keep], None if weights is None else weights[keep]
        warnings += losses
        if self._is_scan:
            warnings += _at_origin(points)
        if weight and self.named and self._guessed and _could_be_measured(weights, self.names):
            doubt = f"took {quote(weight.name)} for the points' masses; if it is a coordinate, "
            cure = "name it with the rest in the columns option"
            warnings.append(Advice(doubt + cure, "columns"))
        if options.arcsinh:
            points = np.arcsinh(points / options.arcsinh)
            if not np.isfinite(points).all():
                raise InputError("the arcsinh cofactor is too small for these values")
        strokes = None
        if self._stroke:
            strokes = split_strokes(points, _stroke_numbers(self._stroke.values[rows])[keep])
        about = (tuple(self.names) if self.named else ()), self._done
        cloud = ink(strokes).described(*about) if strokes else _measure(points, weights, *about)
        return Reading(
            cloud=cloud,
            columns=tuple(self.names),
            named=self.named,
            available=self._available,
            warnings=tuple(warnings),
            arcsinh=options.arcsinh,
            strokes=strokes,
            lines=None if strokes or lines is None else lines[keep],
            complete=complete,
            faces=mesh.among(table.faces, complete) if table.faces else None,
            markers=self._markers,
            mass=float(len(points) if weights is None else weights.sum()),
        )

    def _check_numbers(self, rows: NDArray | slice) -> None:
        """Refuse a cell that is neither a number nor a mark for a missing one."""
        for column in self._faulty:
            if column.words is None or len(values := column.values[rows]) == self.table.length:
                raise InputError(column.fault)
            places = np.flatnonzero(np.isnan(values))
            blank = places + rows.start if isinstance(rows, slice) else rows[places]
            for row, text in zip(blank, column.take(blank).texts().tolist(), strict=True):
                if not is_missing(text):
                    where = "" if self.table.lines is None else f"line {self.table.lines[row]}: "
                    cell = f"{quote(text)} in column {quote(column.name)}"
                    raise InputError(f"{where}{cell} is not a number")


def align(a: Reading, b: Reading, *, warn: Callable[[str], None] = warn) -> tuple[Measure, Measure]:
    """Return both clouds in `a`'s order of columns, matched by marker, name or else position."""
    if a.arcsinh != b.arcsinh:
        raise InputError("the two files were read with different arcsinh cofactors")
    if len(a.columns) != len(b.columns):
        raise InputError(
            f"the clouds differ in dimension: {len(a.columns)} ({listing(a.columns)}) and "
            f"{len(b.columns)} ({listing(b.columns)}); choose with the columns option"
        )
    if not (a.named and b.named):
        return a.cloud, b.cloud
    order = _order(_measured(a), _measured(b)) if any(a.markers + b.markers) else None
    order = order or _order(a.columns, b.columns)
    if order is None:
        raise InputError(
            f"the files have different columns: {listing(a.columns)} and {listing(b.columns)}; "
            "give the columns option names that they share, or positions such as 0,1"
        )
    for name, first, k in zip(a.columns, a.markers, order, strict=False):
        if first and b.markers[k] and _marker_key(first) != _marker_key(b.markers[k]):
            warn(
                f"{quote(name)} is {quote(first)} in one file, and {quote(b.markers[k])} in another"
            )
    if order == sorted(order):
        return a.cloud, b.cloud.named(a.columns)
    return a.cloud, b.cloud.with_points(b.cloud.points[:, order]).named(a.columns)


def _measured(reading: Reading) -> list[str]:
    """Name each coordinate by its marker, which stays the same whichever detector measured it."""
    pairs = zip(reading.markers, reading.columns, strict=False)
    return [_marker_key(marker or name) for marker, name in pairs]


def _marker_key(marker: str) -> str:
    return "".join(marker.casefold().replace("-", " ").replace("_", " ").split())


def _order(first: Sequence[str], second: Sequence[str]) -> list[int] | None:
    """Return where each of the first names is among the second, or None if the names differ."""
    if len(set(map(key, first))) == len(first):  # or else some differ only in case
        first, second = [*map(key, first)], [*map(key, second)]
    if [*first] == [*second]:
        return [*range(len(first))]
    position = {name: i for i, name in enumerate(second)}
    if len(position) < len(second) or position.keys() != set(first):
        return None
    return [position[name] for name in first]


def _side_by_side(chosen: list[Column], table: Table) -> NDArray[np.float64]:
    if (matrix := table.matrix_of(chosen)) is not None:
        return np.require(matrix, np.float64, ["C", "W"])  # so the caller's own is copied
    points = np.empty((len(chosen[0].values), len(chosen)))
    step = max(_CACHED_VALUES // len(chosen), _LEAST_ROWS)  # a column at a time would stride it all
    for start in range(0, len(points), step):
        span = slice(start, start + step)
        points[span] = np.array([column.values[span] for column in chosen]).T
    return points


def _are_finite(points: NDArray) -> bool:
    """Return `np.isfinite(points).all()`, without a mask of them all."""
    step = max(_CACHED_VALUES // points.shape[1], 1)
    return all(np.isfinite(points[k : k + step]).all() for k in range(0, len(points), step))


def _measure(
    points: NDArray[np.float64],
    weights: NDArray | None,
    names: tuple[str, ...],
    done: Preprocessing,
) -> Measure:
    if weights is not None:
        return Measure(torch.from_numpy(points), weights).described(names, done)
    # The points are known to be finite, and checking again would add a fifth to a CSV's time.
    equal = np.full(len(points), 1 / len(points))
    return Measure._trusted(torch.from_numpy(points), torch.from_numpy(equal), names, done)


def _could_be_measured(weights: NDArray | None, names: list[str]) -> bool:
    """Return whether the weights may be a measurement, as a body's is beside its height.

    They are not if they add up to 1.
    """
    return weights is not None and are_sizes(names) and abs(weights.sum() - 1) > 0.01


def _complete_rows(
    points: NDArray,
    weights: NDArray | None,
    void: NDArray | None,
    lines: NDArray | None,
    columns: Sequence[Column],
) -> tuple[NDArray[np.bool_], list[str]]:
    """Return a mask of the rows that become atoms, and a warning for each kind that does not."""
    lost = np.zeros(len(points), bool) if weights is None else ~np.isfinite(weights)
    if not (finite := np.isfinite(points)).all():
        lost[np.flatnonzero(~finite) // finite.shape[1]] = True
    void = np.zeros(len(points), bool) if void is None else void
    warnings = []
    for rows, cause in (
        (void, "that the file marks as withheld or invalid"),
        (lost & ~void, "for missing, NaN or infinite values"),
    ):
        if count := np.count_nonzero(rows):
            where = "" if lines is None else f", the first on line {lines[rows.argmax()]}"
            warnings.append(f"dropped {count:,} of {len(rows):,} rows {cause}{where}")
    complete = ~(lost | void)
    if not complete.any():
        empty = [c.name for c, values in zip(columns, finite.T, strict=False) if not values.any()]
        if empty:
            warnings.append(f"there are no numbers in {listing(empty)}")
        raise InputError(f"no points are left: {'; '.join(warnings)}")
    return complete, warnings


def _at_origin(points: NDArray) -> list[str]:
    if points.shape[1] != 3 or np.count_nonzero(is_level := points[:, 2] == 0) < 2:
        return []
    count = np.count_nonzero(~points[is_level].any(1))
    warning = (
        f"{count:,} of {len(points):,} points lie at the origin, where depth cameras and "
        "scanners put a ray with no return; they were kept"
    )
    return [warning] if count > 1 else []


def _stroke_numbers(numbers: NDArray) -> NDArray:
    """Return each row's stroke, where a blank cell continues the stroke above it."""
    filled = np.where(np.isnan(numbers), 0, np.arange(len(numbers)))
    return np.nan_to_num(numbers[np.maximum.accumulate(filled)], nan=-np.inf)
