"""Which of a table's columns are coordinates."""

from collections import defaultdict
from collections.abc import Container, Sequence

import numpy as np

from sdnlab.errors import Advice, InputError
from sdnlab.io.names import COLOURS, MAP_AXES, MARKER, STROKE, has_role, has_word, key, words
from sdnlab.io.profile import are_whole, counts_rows, xy_names
from sdnlab.io.table import XYZ, Column, Table, listing, quote

REMEDY = "choose others with the columns option"

_NUMBERING = ("sample", "specimen", "subject", "batch", "recording", "label", "stage", "target")
"""A column with one of these roles is no coordinate if it holds whole numbers."""


def by_key(table: Table, name: str) -> Column | None:
    """Return the first column whose name compares equal to this one, such as "X (mm)" to "x"."""
    return next((column for column in table.columns if key(column.name) == name), None)


def marker_of(column: Column) -> str:
    """Return a column's marker, which FlowJo puts after the detector, as in "FITC-A :: CD3"."""
    return column.marker or column.name.partition("::")[2].strip()


def pick(table: Table, wanted: Sequence[str | int]) -> tuple[list[Column], list[str], bool]:
    """Find the columns that are asked for by name, marker or position.

    Returns the columns, their names, and whether none was chosen by position.
    """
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


def choose(table: Table, *, beside_axes: bool = False) -> tuple[list[Column], list[str]]:
    """Return the coordinates when none are asked for, with a warning for each judgement made.

    Where there are x and y they are the only ones, unless others are wanted `beside_axes`.
    """
    if measured := [column for column in table.columns if column.measures]:
        return measured, []
    describing = descriptions(table)
    table, warnings = _without_counters(table, describing)
    numeric = [c for c in table.columns if not c.is_text and c.name not in describing]
    families = _families(numeric)
    if not beside_axes and (axes := _axes(table) or _centres(families, table)):
        if (rest := [c.name for c in numeric if c not in axes]) and not table.spatial:
            warnings.append(Advice(f"left out {listing(rest)}; {REMEDY}", "columns"))
        return axes, warnings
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
    chosen, more = (numeric, []) if table.named else _by_content(numeric, table.spatial)
    warnings += more
    texts = [c for c in table.columns if c.is_text and c.name not in describing]
    if table.named and (empty := [c.name for c in texts if not c.fault]):
        warnings.append(f"left out {listing(empty)}, for holding no values")
    if mixed := [column.name for column in texts if np.isfinite(column.values).any()]:
        warnings.append(f"left out {listing(mixed)}, for holding more words than numbers")
    if unsure := [c.name for c in table.columns if not c.is_text and describing.get(c.name)]:
        warnings.append(Advice(f"left out {listing(unsure)}, by name alone; {REMEDY}", "columns"))
    placed = sum(len(members) for shared, members in families.items() if "numbered" not in shared)
    if not beside_axes and 0 < placed < len(chosen):
        taken = listing([column.name for column in chosen])
        warnings.append(Advice(f"took all of {taken} for coordinates; {REMEDY}", "columns"))
    return chosen, warnings


def _without_counters(table: Table, describing: Container[str]) -> tuple[Table, list[str]]:
    """Leave out a column that counts the rows, unless it places them along a line or a grid."""
    numeric = [c for c in table.columns if not c.is_text and c.name not in describing]
    if len(numeric) <= 2 + (table.spatial and not table.named):
        return table, []
    if table.named:
        axes = xy_names(table)
        doubted = [c for c in numeric if c.name not in axes and table.length >= 8]
    else:
        doubted = numeric[:1] if table.length >= 4 and not _whole(numeric[1:]) else []
    counters = [column.name for column in doubted if counts_rows(column.name, column.values)]
    if not 0 < len(counters) < len(numeric):
        return table, []
    names = listing(counters) if table.named else f"column {counters[0]}"
    warning = f"left out {names}, which counts the rows; {REMEDY}"
    return table.without(counters), [Advice(warning, "columns")]


def _axes(table: Table) -> list[Column]:
    """Return x, y and perhaps z, then the velocities along them; or nothing."""
    axes = XYZ if by_key(table, "z") and not by_key(table, STROKE) else XYZ[:2]
    table = table.without({"X"}) if {"x", "y"} <= {c.name for c in table.columns} else table
    positions = [column for axis in axes if (column := by_key(table, axis))]
    if len(positions) < len(axes):
        return []
    if len(positions) == 3 and positions[2].is_text and not positions[2].fault:
        del positions[2]  # an empty z
    velocities = [column for axis in axes if (column := by_key(table, "v" + axis))]
    return positions + velocities if len(velocities) > 1 else positions


def are_axes(names: Sequence[str]) -> bool:
    """Tell whether the first two name directions in space: x, pos_y, Easting."""
    return all({*XYZ, *MAP_AXES}.intersection(words(name)) for name in names[:2])


def are_sizes(names: Sequence[str]) -> bool:
    """Tell whether any measures a body, whose weight is then likely to be a measurement too."""
    return any(has_word(name, "size word") for name in names)


def _families(columns: list[Column]) -> dict[tuple[str, ...], list[Column]]:
    """Return the columns whose names differ only in their axis, by the words that they share."""
    found = defaultdict[tuple[str, ...], dict[str, Column]](dict)
    for column in columns:
        parts = [MAP_AXES.get(word, word) for word in words(column.name)]
        if parts[-1:] in (["0"], ["1"], ["2"]) and has_word(column.name, "centre word"):
            parts = [*parts[:-1], "numbered", XYZ[int(parts[-1])]]  # scikit-image's centroid-0
        if len(axes := [word for word in parts if word in XYZ]) == 1:
            found[tuple(word for word in parts if word not in XYZ)][axes[0]] = column
    return {
        shared: [members[axis] for axis in XYZ if axis in members]
        for shared, members in found.items()
        if {"x", "y"} <= members.keys()
    }


def _centres(families: dict[tuple[str, ...], list[Column]], table: Table) -> list[Column]:
    """Return the places as microscopes name them: x_centroid, CenterX_global_px, centroid-0.

    There are none if velocities may follow.
    """
    centres = [shared for shared in families if has_word(" ".join(shared), "centre word")]
    if by_key(table, "vx") or not centres or len(centres) < len(families):
        return []
    return families[max(centres, key=lambda shared: ("global" in shared, -len(shared)))]


def descriptions(table: Table) -> dict[str, bool]:
    """Return the names of columns that describe their points, and whether each is in doubt."""
    keys = {key(column.name) for column in table.columns}
    colours = {name for family in COLOURS if keys >= set(family[:3]) for name in family}
    found = {}
    for column in table.columns:
        name, parts = column.name, words(column.name)
        if column.measures:
            continue
        if column.describes or key(name) in colours or has_role(name, "description"):
            found[name] = False
        elif has_word(name, "describing word") and not MARKER.search(name):
            found[name] = parts[-1] != "id" and not all(has_role(w, "plain word") for w in parts)
        elif has_role(name, *_NUMBERING) and not column.is_text and are_whole(column.values):
            found[name] = not has_role(name, "sample", "subject")
    return found


def _by_content(columns: list[Column], spatial: bool) -> tuple[list[Column], list[str]]:
    """Leave out colours or normals, which without names only their values give away."""
    if spatial:
        return columns[:3], []
    if len(columns) in (6, 7, 9, 10) and not _whole(columns[:3]):
        triples = (columns[3:6], columns[-3:])
        if any(_are_colours(triple) or _are_normals(triple) for triple in triples):
            warning = f"took three columns, as colours or normals follow them; {REMEDY}"
            return columns[:3], [Advice(warning, "columns")]
    return columns, []


def _whole(columns: list[Column]) -> bool:
    return all(are_whole(column.values) for column in columns)


def _are_colours(triple: list[Column]) -> bool:
    values = np.nan_to_num([column.values for column in triple])
    return _whole(triple) and values.min() >= 0 and 1 < values.max() <= 255


def _are_normals(triple: list[Column]) -> bool:
    length = np.linalg.norm([column.values for column in triple], axis=0)
    return bool(np.mean(abs(length - 1) < 0.01) > 0.9)
