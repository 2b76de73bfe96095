"""Which of a table's columns are coordinates."""

import re
from collections.abc import Sequence

import numpy as np

from sdnlab.errors import Advice, InputError
from sdnlab.io.table import XYZ, Column, Table, listing, quote

WEIGHT, STROKE = "weight", "stroke"

_REMEDY = "choose others with the columns option"
_UNIT = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\])$")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")

# A column describes its points, and does not place them, if its name holds one of these words,
_DESCRIBING_WORDS = re.compile(
    "id|ids|idx|uid|uuid|identifier|barcode|unnamed|name"
    "|label|labels|class|classification|cluster|clusters|category|species|batch|type"
    "|time|timestamp|timepoint|datetime|date"
    "|colour|color|rgb|rgba|normal|normals"
)
# or is one of these,
_DESCRIBING_NAMES = re.compile(
    r"#|no\.?|nr\.?|(row|point|cell|event|sample)?[ _.]?(id|index|number|no|)|rownames?|\.\.\.1"
    r"|level_0|group|target|digit|leiden|louvain|t|frame|step|year|month|days?|hours?"
    rf"|celltype|pseudotime|n_?[xyz]|{WEIGHT}|{STROKE}"
)
# or comes with the rest of its family. Alone, "b" or "green" may well be a measurement.
_COLOURS = (("r", "g", "b", "a"), ("red", "green", "blue", "alpha"))


def key(name: str) -> str:
    """A name as it is compared: "X (mm)" is "x", and "Weights" is "weight"."""
    name = name.strip().casefold()
    bare = _UNIT.sub("", name)
    if bare in (*XYZ, "vx", "vy", "vz", "t", STROKE):
        return bare
    return WEIGHT if name == "weights" else name


def find(table: Table, name: str) -> Column | None:
    return next((column for column in table.columns if key(column.name) == name), None)


def named(columns: Sequence[Column], wanted: str | None, usual: Sequence[str], role: str) -> Column:
    """The column that `wanted` names, or else the first to match the earliest `usual` pattern."""
    return columns[place_of([column.name for column in columns], wanted, usual, role)]


def place_of(names: Sequence[str], wanted: str | None, usual: Sequence[str], role: str) -> int:
    """As `named`, among bare names."""
    for pattern in [re.escape(wanted.strip())] if wanted else usual:
        for place, name in enumerate(names):
            if re.fullmatch(pattern, name.strip(), re.I):
                return place
    if wanted:
        raise InputError(f"there is no column {quote(wanted)}; the columns are {listing(names)}")
    raise InputError(
        Advice(
            f"the table has no {role} column among {listing(names)}; "
            f"name one with the {role} option",
            role,
        )
    )


def pick(table: Table, wanted: Sequence[str | int]) -> tuple[list[Column], bool]:
    """The columns asked for, by name or by position from 0, and whether all were by name."""
    names = {key(column.name): column for column in reversed(table.columns)}
    names |= {column.name: column for column in table.columns}
    chosen, by_name = [], True
    for want in map(str, wanted):
        if column := names.get(want) or names.get(key(want)):
            chosen.append(column)
        elif want.strip().isdecimal() and int(want) < len(table.columns):
            chosen.append(table.columns[int(want)])
            by_name = False
        else:
            known = listing([column.name for column in table.columns])
            raise InputError(f"there is no column {quote(want)}; the columns are {known}")
    return chosen, by_name


def choose(table: Table) -> tuple[list[Column], list[str]]:
    """The coordinates when none are asked for, with a warning for each judgement made."""
    describing = _describing(table)
    numeric = [c for c in table.columns if not c.is_text and c.name not in describing]
    if axes := _axes(table):
        rest = [c.name for c in numeric if c not in axes]
        return axes, [
            Advice(f"left out {listing(rest)}; {_REMEDY}", "columns")
        ] if rest and not table.spatial else []
    if not numeric:
        if any(not column.is_text for column in table.columns):
            raise InputError(
                Advice(
                    "the only numeric columns look like labels, times, colours or weights "
                    f"({listing(sorted(describing))}); choose some with the columns option",
                    "columns",
                )
            )
        faults = (column.fault for column in table.columns if column.fault)
        raise InputError(next(faults, "the file holds no numbers"))
    chosen, warnings = (numeric, []) if table.named else _by_content(numeric, table.spatial)
    texts = (c for c in table.columns if c.is_text and c.name not in describing)
    if mixed := [column.name for column in texts if np.isfinite(column.values).any()]:
        warnings.append(f"left out {listing(mixed)}, for holding more words than numbers")
    return chosen, warnings


def _axes(table: Table) -> list[Column]:
    """x, y and perhaps z, then the velocities along them; or nothing."""
    axes = XYZ if find(table, "z") and not find(table, STROKE) else XYZ[:2]
    positions = [column for axis in axes if (column := find(table, axis))]
    if len(positions) < len(axes):
        return []
    if len(positions) == 3 and positions[2].is_text and not positions[2].fault:
        del positions[2]  # an empty z
    velocities = [column for axis in axes if (column := find(table, "v" + axis))]
    return positions + velocities if len(velocities) > 1 else positions


def _describing(table: Table) -> set[str]:
    keys = {key(column.name) for column in table.columns}
    colours = {name for family in _COLOURS if keys >= set(family[:3]) for name in family}
    return {
        column.name
        for column in table.columns
        if key(column.name) in colours
        or _DESCRIBING_NAMES.fullmatch(key(column.name))
        or any(_DESCRIBING_WORDS.fullmatch(word.lower()) for word in _WORD.findall(column.name))
    }


def _by_content(columns: list[Column], spatial: bool) -> tuple[list[Column], list[str]]:
    """Without names, only their values give away a row counter, colours or normals."""
    warnings = []
    if len(columns) > 2 + spatial and _counts_rows(columns[0]) and not _whole(columns[1:]):
        warnings.append(
            Advice(
                f"left out column {columns[0].name}, which counts the rows; {_REMEDY}", "columns"
            )
        )
        columns = columns[1:]
    if spatial:
        return columns[:3], warnings
    if len(columns) in (6, 7, 9, 10) and not _whole(columns[:3]):
        triples = (columns[3:6], columns[-3:])
        if any(_are_colours(triple) or _are_normals(triple) for triple in triples):
            warnings.append(
                Advice(
                    f"took three columns, as colours or normals follow them; {_REMEDY}", "columns"
                )
            )
            columns = columns[:3]
    return columns, warnings


def _whole(columns: list[Column]) -> bool:
    return not any(
        (column.values != np.round(column.values))[np.isfinite(column.values)].any()
        for column in columns
    )


def _counts_rows(column: Column) -> bool:
    values = column.values
    return len(values) > 3 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _are_colours(triple: list[Column]) -> bool:
    values = np.nan_to_num([column.values for column in triple])
    return _whole(triple) and values.min() >= 0 and 1 < values.max() <= 255


def _are_normals(triple: list[Column]) -> bool:
    length = np.linalg.norm([column.values for column in triple], axis=0)
    return bool(np.mean(abs(length - 1) < 0.01) > 0.9)
