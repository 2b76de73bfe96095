"""Unpaired snapshots of a population at several times: from a table, or simulated."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.builtin import valley
from sdnlab.data.collection import collect
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import NONE, Labelling
from sdnlab.data.samples import Samples
from sdnlab.errors import InputError, warn
from sdnlab.io import Limits
from sdnlab.io.limits import COMMAND_LIMITS
from sdnlab.io.names import find, no_column
from sdnlab.io.opening import Source, is_table_folder, open_table
from sdnlab.io.options import Options
from sdnlab.io.table import Column, Table, listing, quote
from sdnlab.measure import Measure

SIMULATED, DIVIDING = "snapshots", "dividing"
"""These names stand for the simulated populations, where a path is expected."""

MAX_SNAPSHOTS = 200

_QUANTITY = re.compile(r"(\D*?)((?:(?<![^\s=])-)?(?:\d+(?:\.\d+)?|(?<![^\s=-])\.\d+))(\D*)")
"""This matches a number between words. In day-2 and Day.2 it is 2."""


@dataclass(frozen=True)
class Snapshots:
    times: tuple[float, ...]
    """The times are in increasing order."""
    clouds: tuple[Measure, ...]
    columns: tuple[str, ...] = ()
    simulated: bool = False
    matrix: str | None = None
    """This layer or embedding of an AnnData was read in place of `X`."""
    masses: tuple[float, ...] = ()
    """These are the sums of the snapshots' weights, where a table gave them."""

    def __post_init__(self) -> None:
        if len(self.times) < 2 or len(self.times) != len(self.clouds):
            raise InputError("a flow needs two or more snapshots, and one time for each")
        if not all(-math.inf < a < b < math.inf for a, b in pairwise(self.times)):
            raise InputError("the snapshots' times must be finite, and in increasing order")

    @property
    def sizes(self) -> tuple[float, ...]:
        """These are the snapshots' `masses`, or else their numbers of rows."""
        return self.masses or tuple(float(c.weights.count_nonzero()) for c in self.clouds)

    def summary(self) -> str:
        kind = "simulated snapshots" if self.simulated else "snapshots"
        return f"{len(self.times)} {kind} in {self.clouds[0].dimension}-D"

    def index(self, time: float) -> int:
        if time not in self.times:
            known = ", ".join(f"{t:g}" for t in self.times)
            raise InputError(f"there is no snapshot at time {time:g}; the times are {known}")
        return self.times.index(time)

    def with_columns(self, names: Sequence[str]) -> "Snapshots":
        """Put the columns in the order of a model's `names`, if they are the same ones."""
        if not names or sorted(names) != sorted(self.columns):
            return self
        order = [self.columns.index(name) for name in names]
        clouds = tuple(c.with_points(c.points[:, order]).named(names) for c in self.clouds)
        return replace(self, clouds=clouds, columns=tuple(names))

    def without(self, time: float) -> "Snapshots":
        k = self.index(time)
        if not 0 < k < len(self.times) - 1:
            raise InputError("only a snapshot between two others can be held out")
        times, clouds, masses = self.times, self.clouds, self.masses
        return replace(
            self,
            times=times[:k] + times[k + 1 :],
            clouds=clouds[:k] + clouds[k + 1 :],
            masses=masses[:k] + masses[k + 1 :],
        )


def open_snapshots(
    source: Source,
    *,
    name: str | None = None,
    time: str | None = None,
    options: Options | None = None,
    limits: Limits = COMMAND_LIMITS,
    warn: Callable[[str], None] = warn,
) -> Snapshots:
    """Read snapshots from a table with a row for each individual.

    `time` names the column of times, if need be.
    """
    if isinstance(source, str) and source in (SIMULATED, DIVIDING) and not Path(source).exists():
        return simulated() if source == SIMULATED else dividing()
    if (
        isinstance(source, str | Path)
        and Path(source).is_dir()
        and not is_table_folder(Path(source))
    ):
        raise InputError("a flow takes one table with a column of times, and not a folder of files")
    options = options or Options()
    table = open_table(source, name, limits, options)
    column, times = times_of(table, time)
    if not (dated := np.isfinite(times)).all():
        warn(f"dropped {np.count_nonzero(~dated):,} rows that have no time")
    if not 2 <= (count := len(np.unique(times[dated]))) <= MAX_SNAPSHOTS:
        raise InputError(
            f"a flow needs snapshots at 2 to {MAX_SNAPSHOTS} times, "
            f"but column {quote(column.name)} holds {count:,}"
        )
    distinct, places = np.unique(times[dated], return_inverse=True)
    names = np.array([repr(time).removesuffix(".0") for time in distinct.tolist()], object)
    numbered = Column(column.name, times[dated], words=names[places])
    place, table = table.columns.index(column), table.only(dated)
    columns = [numbered if k == place else each for k, each in enumerate(table.columns)]
    labelling = Labelling(NONE, column.name, NONE, supervised=False)
    reader = Reader(options, limits, warn, on_disk=False)
    found = collect(Samples(replace(table, columns=columns, matrix=None), labelling, reader))
    found.samples = [replace(each, where=f"at time {each.name}") for each in found.samples]
    found.skipped = [replace(each, where=f"at time {each.name}") for each in found.skipped]
    found.check_whole()
    reader.tell(found.warnings())
    samples = sorted(found.samples, key=lambda each: float(each.name))
    clouds, masses = zip(*((each.measure(), each.reading.mass) for each in samples), strict=True)
    matrix = options.part if found.source.survey.measurements else None
    return Snapshots(tuple(distinct.tolist()), clouds, found.columns, matrix=matrix, masses=masses)


def times_of(table: Table, name: str | None) -> tuple[Column, NDArray]:
    """Return the table's column of times, and each row's as a number, which may be NaN."""
    if (column := find(table.columns, "snapshot", wanted=name)) is None:
        raise no_column([column.name for column in table.columns], "time")
    return column, _times(column)


def time_in(text: str) -> float:
    """Return the time that a table's cell stands for, such as 7.25 for E7.25."""
    return float(found[2]) if (found := _QUANTITY.fullmatch(text)) else float(text)


def _times(column: Column) -> NDArray:
    """Return numbers, or those in words such as "day 2" and "8h" that are all on one scale."""
    if not column.fault:
        return column.values.astype(np.float64)
    rows, texts = column.factorize()
    matches = [_QUANTITY.fullmatch(text) for text in texts if text]
    parsed = [found for found in matches if found]
    if len(parsed) < len(matches) or not _on_one_scale(parsed) or _count_down(column, parsed):
        raise InputError(
            f"the times must be numbers in one unit, and column {quote(column.name)} has "
            f"{listing([text for text in texts.tolist() if text])}: write them as such"
        )
    blank: Sequence[float] = [np.nan] * (len(texts) - len(matches))
    return np.array([*blank, *(float(found[2]) for found in parsed)])[rows]


def _on_one_scale(quantities: Sequence[re.Match]) -> bool:
    """Tell whether they share their unit and their origin, as E18 and P0 do not.

    Zero needs no unit after it. A hyphen that only some have may be a minus sign.
    """
    units = {_unit(found[1] + found[3]) for found in quantities if float(found[2])}
    origins = {_unit(found[1]) for found in quantities if not float(found[2])} - {""}
    hyphens = {found[1].endswith("-") for found in quantities if found[1]}
    return len(units | origins) <= 1 and len(hyphens) <= 1


def _count_down(column: Column, quantities: Sequence[re.Match]) -> bool:
    """Tell whether times such as D-7, D-3, D-1 stand in the order that minus signs would give."""
    if not all(found[1].endswith("-") for found in quantities):
        return False
    written = [time_in(text) for text in dict.fromkeys(column.texts().tolist()) if text]
    return len(written) > 1 and written == sorted(written, reverse=True)


def _unit(words: str) -> str:
    """Return a unit without separators and the plural of "days", but with the s of "ms"."""
    return re.sub(r"(?<=[a-z]{3})s$", "", re.sub(r"[\s_.=-]", "", words).casefold())


@cache
def simulated(seed: int = 0) -> Snapshots:
    """Simulate snapshots with new individuals at each time, as when measuring destroys them."""
    return Snapshots(valley.TIMES, tuple(valley.steady(seed)), ("x", "y"), simulated=True)


@cache
def dividing(seed: int = 0) -> Snapshots:
    """Simulate cells that also divide and die. The snapshots' sizes are the population's."""
    return Snapshots(valley.TIMES, tuple(valley.dividing(seed)), ("x", "y"), simulated=True)
