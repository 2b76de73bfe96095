"""Which of a table's columns are coordinates."""

import re
from collections import defaultdict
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
_THINGS = "row|point|cell|event|sample|object|image|track|particle|frame"
_DESCRIBING_NAMES = re.compile(
    rf"({_THINGS})?[ _.-]?(id|index|number|num|no\.?|nr\.?|#)|row|point|cell|event|sample|"
    r"|event[ _.-]?count(er)?|rownames?|\.\.\.1|hdr[_.-](t|ce|se|v)|t[lm]sw"
    r"|level_0|group|target|digit|leiden|louvain|t|frame|step|year|month|days?|hours?"
    rf"|celltype|pseudotime|n_?[xyz]|{WEIGHT}|{STROKE}"
)
# or comes with the rest of its family. Alone, "b" or "green" may well be a measurement.
_COLOURS = (("r", "g", "b", "a"), ("red", "green", "blue", "alpha"))
# Names that only look like labels: MHC class II, collagen type 1, type I IFN, the gene Id2.
_MARKER = re.compile(
    r"(?i:class|type)[ _.-]?[IVX]+(?![A-Za-z]{2})"
    r"|(?i:(mhc|hla|collagen).?(class|type))|^I[Dd][1-4]$"
)
# Beside a describing word, these leave no doubt about it: cell_id, time_h, normal_x.
_PLAIN_WORDS = re.compile(rf"{_DESCRIBING_WORDS.pattern}|{_THINGS}|\d+|.|ms|sec|min|hours?|days?")
_CENTRES = {"centroid", "center", "centre", "location"}
_SIZES = {"height", "length", "width", "diameter", "girth", "size", "volume", "age", "bmi"}
_MAP_AXES = {
    **dict.fromkeys(("lon", "longitude", "easting"), "x"),
    **dict.fromkeys(("lat", "latitude", "northing"), "y"),
}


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
    for pattern in [re.escape(wanted.strip())] if wanted else usual:
        for column in columns:
            if re.fullmatch(pattern, column.name.strip(), re.I):
                return column
    names = [column.name for column in columns]
    if wanted:
        raise InputError(f"there is no column {quote(wanted)}; the columns are {listing(names)}")
    raise InputError(
        Advice(
            f"the table has no {role} column among {listing(names)}; "
            f"name one with the {role} option",
            role,
        )
    )


def marker_of(column: Column) -> str:
    """FlowJo exports a detector and its marker as "FITC-A :: CD3"."""
    return column.marker or column.name.partition("::")[2].strip()


def pick(table: Table, wanted: Sequence[str | int]) -> tuple[list[Column], list[str], bool]:
    """The columns asked for by name, marker or position; their names; and if none by position."""
    names = {key(column.name): column for column in reversed(table.columns)}
    names |= {column.name: column for column in table.columns}
    markers = defaultdict(list)
    for column in filter(marker_of, table.columns):
        markers[key(marker_of(column))].append(column)
    chosen, by_name = [], True
    for want in map(str, wanted):
        if found := names.get(want) or names.get(key(want)):
            chosen.append((found, found.name))
        elif want.strip().isdecimal() and int(want) < len(table.columns):
            chosen.append((table.columns[int(want)], table.columns[int(want)].name))
            by_name = False
        elif len(marked := markers[key(want)]) == 1:
            chosen.append((marked[0], marker_of(marked[0])))
        elif marked:
            detectors = listing([column.name for column in marked])
            raise InputError(Advice(f"{quote(want)} is on {detectors}; choose one", "columns"))
        else:
            known = listing(
                [f"{c.name} ({c.marker})" if c.marker else c.name for c in table.columns]
            )
            raise InputError(
                Advice(f"there is no column {quote(want)}; the columns are {known}", "columns")
            )
    return [column for column, _ in chosen], [name for _, name in chosen], by_name


def choose(table: Table) -> tuple[list[Column], list[str]]:
    """The coordinates when none are asked for, with a warning for each judgement made."""
    if measured := [column for column in table.columns if column.measures]:
        return measured, []
    describing = _describing(table)
    numeric = [c for c in table.columns if not c.is_text and c.name not in describing]
    families = _families(numeric)
    if axes := _axes(table) or _centres(families, table):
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
    texts = [c for c in table.columns if c.is_text and c.name not in describing]
    if table.named and (empty := [c.name for c in texts if not c.fault]):
        warnings.append(f"left out {listing(empty)}, for holding no values")
    if mixed := [column.name for column in texts if np.isfinite(column.values).any()]:
        warnings.append(f"left out {listing(mixed)}, for holding more words than numbers")
    if unsure := [c.name for c in table.columns if not c.is_text and describing.get(c.name)]:
        warnings.append(Advice(f"left out {listing(unsure)}, by name alone; {_REMEDY}", "columns"))
    if families and sum(map(len, families.values())) < len(chosen):
        taken = listing([column.name for column in chosen])
        warnings.append(Advice(f"took all of {taken} for coordinates; {_REMEDY}", "columns"))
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


def are_axes(names: Sequence[str]) -> bool:
    """Whether the first two name directions in space: x, pos_y, Easting."""
    return all({*XYZ, *_MAP_AXES}.intersection(_words(name)) for name in names[:2])


def are_sizes(names: Sequence[str]) -> bool:
    """Whether any measures a body, whose weight is then likely to be a measurement too."""
    return any(_SIZES.intersection(_words(name)) for name in names)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(_UNIT.sub("", name))]


def _families(columns: list[Column]) -> dict[tuple[str, ...], list[Column]]:
    """Columns whose names differ only in their axis, by the words that they share."""
    found = defaultdict[tuple[str, ...], dict[str, Column]](dict)
    for column in columns:
        words = [_MAP_AXES.get(word, word) for word in _words(column.name)]
        if len(axes := [word for word in words if word in XYZ]) == 1:
            found[tuple(word for word in words if word not in XYZ)][axes[0]] = column
    return {
        shared: [members[axis] for axis in XYZ if axis in members]
        for shared, members in found.items()
        if {"x", "y"} <= members.keys()
    }


def _centres(families: dict[tuple[str, ...], list[Column]], table: Table) -> list[Column]:
    """As microscopes name places: x_centroid, CenterX_global_px. Not if velocities may follow."""
    if find(table, "vx") or not families or not all(map(_CENTRES.intersection, families)):
        return []
    return families[max(families, key=lambda shared: "global" in shared)]


def _describing(table: Table) -> dict[str, bool]:
    """The names of columns that describe their points, and for each whether that is in doubt."""
    keys = {key(column.name) for column in table.columns}
    colours = {name for family in _COLOURS if keys >= set(family[:3]) for name in family}
    found = {}
    for column in table.columns:
        name, words = key(column.name), _words(column.name)
        if column.describes or name in colours or _DESCRIBING_NAMES.fullmatch(name):
            found[column.name] = False
        elif any(map(_DESCRIBING_WORDS.fullmatch, words)) and not _MARKER.search(column.name):
            found[column.name] = not all(map(_PLAIN_WORDS.fullmatch, words)) and words[-1] != "id"
    return found


def _by_content(columns: list[Column], spatial: bool) -> tuple[list[Column], list[str]]:
    """Without names, only their values give away a row counter, colours or normals."""
    warnings: list[str] = []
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
