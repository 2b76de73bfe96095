"""Which of a table's rows belong to one sample."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.labelling import NONE, Labelling, respelt
from sdnlab.errors import Advice, InputError
from sdnlab.io.names import find, has_role, usual
from sdnlab.io.profile import MOSTLY, Partition
from sdnlab.io.table import Column, Table, listing, quote

ALONE = ("sample", "specimen", "subject", "frame")
"""These roles can divide a table that stands alone, in order of preference."""

IN_A_FOLDER = ("sample", "subject")
"""These roles can divide one file among many, which is usually a single sample."""

_MOST_TIMES = 200  # more than this are rather a clock that ran during one measurement


class Division(NamedTuple):
    """A table's samples, in the order of their names."""

    partition: Partition
    names: list[str]
    """A sample's name is empty if its rows have none."""
    columns: list[str]
    """These columns tell the samples apart."""
    keys: list[dict[str, str]]
    """Where names repeat, these give each sample's "labelled" and "group"."""
    warnings: list[str]


class _Codes(NamedTuple):
    column: Column
    codes: NDArray
    names: NDArray[np.str_]


def divide(
    table: Table, labelling: Labelling, roles: Sequence[str] = ALONE, *, required: bool = False
) -> Division | None:
    """Return the samples of a table, or None if it is one cloud.

    A column that nobody named must leave two rows to a sample on average, unless there is no other
    and samples are `required`.
    """
    if not table.length:
        return None
    names = [column.name for column in table.columns]
    if named := labelling.named("sample", names):
        return _by(named, table, labelling)
    spare = [column.name for column in table.columns if not column.measures]
    candidates = [*usual(spare, *roles), *labelling.as_remembered().named("group", names)[:1]]
    if roles == IN_A_FOLDER:  # the animals of one file are usually its points
        apart = (
            [] if labelling.group == NONE else [n for n in candidates if not has_role(n, "track")]
        )
        candidates = [*usual(spare, "sample"), *apart]
    if labelling.paired:  # a donor comes before the ids of cells, and may have any name
        candidates = [*usual(spare, "sample"), *labelling.groups_in(names), *candidates]
    first = None
    for name in dict.fromkeys(candidates):
        found = _by([*_plates_of(name, spare, table), name], table, labelling)
        first = first or found
        least = 1 if has_role(name, "sample") and roles == ALONE else 2
        if least <= len(found.names) <= table.length / 2:
            return found
    return first if required else None


def _plates_of(name: str, spare: Sequence[str], table: Table) -> list[str]:
    """Return the columns of plates, if `name` holds wells whose names recur on several plates."""
    plates = [each for each in usual(spare, "plate") if each != name]
    if not (plates and has_role(name, "well")):
        return []
    wells = _coded(_column(table, name), None).codes
    return [each for each in plates if _varies(_coded(_column(table, each), None), wells)]


def check_labels(table: Table, division: Division, labelling: Labelling) -> None:
    """Refuse samples whose names seem to start afresh in each class.

    Labels that alternate within a sample are those of its points, and do no harm.
    """
    rest = [c.name for c in table.columns if not c.measures and c.name not in division.columns]
    label = replace(labelling, label=None).label_in(rest)
    if label is None or labelling.named("sample", [column.name for column in table.columns]):
        return
    partition, column = division.partition, _column(table, label)
    codes = column.factorize()[0][partition.order]
    owners = partition.owners()
    changes = np.flatnonzero((codes[1:] != codes[:-1]) & (owners[1:] == owners[:-1]))
    stretches = len(changes) + len(partition.sizes)
    pairs = len(np.unique(owners * (codes.max() + 1) + codes)) if len(changes) else 0
    if stretches == pairs <= table.length / 2 and len(changes) > (1 - MOSTLY) * owners[-1]:
        sample = division.columns[0]
        raise InputError(
            Advice(
                f"column {quote(label)} varies within {quote(sample)}. If its names start afresh "
                f"with each label, set the sample option to {sample},{label}; "
                f"and if not, to {sample}",
                "sample",
            )
        )


def several_clouds(table: Table, labelling: Labelling) -> tuple[str, str] | None:
    """Return a column's role, "sample" or "time", and what it does, if it divides the rows."""
    if not table.named or table.faces:
        return None
    if (found := divide(table, labelling)) and len(found.names) > 1:
        return "sample", _divides(found.columns[0], len(found.names))
    return times_in(table)


def times_in(table: Table) -> tuple[str, str] | None:
    """Return "time", and what its column does, if one divides the rows into a few snapshots."""
    if table.named and (column := find(table.columns, "snapshot")):
        count = len(np.unique(column.values) if column.words is None else column.factorize()[1])
        if 2 <= count <= min(table.length / 2, _MOST_TIMES):
            return "time", _divides(column.name, count)
    return None


def _divides(column: str, count: int) -> str:
    return f"column {quote(column)} divides the rows into {count:,} clouds"


def _by(own: list[str], table: Table, labelling: Labelling) -> Division:
    """Divide by the `own` columns, and where their names repeat, by stage and by subject."""
    warnings: list[str] = []
    parts = [_coded(_column(table, name), warnings.append) for name in own]
    samples, more = _combined(parts), dict[str, _Codes]()
    rest = [c.name for c in table.columns if c.name not in own and not c.measures]
    lenient = labelling.as_remembered()
    roles = {"labelled": lenient.label_in(rest) if labelling.paired else None}
    if labelling.supervised or has_role(own[0], *ALONE):
        roles["group"] = next(iter(lenient.groups_in(rest)), None)
    for role, name in roles.items():
        if name is None or not _varies(part := _coded(_column(table, name), None), samples):
            continue
        finer = _combined([*parts, *more.values(), part])
        if role == "group" and 2 * finer.max() >= table.length and has_role(own[0], "sample"):
            continue  # each point is another person, as in a crowd
        if role == "group" and not labelling.group:
            warnings.append(
                Advice(
                    f"{listing(own)} has rows of several {quote(name)}: took each one's as a "
                    "sample of its own, which the group option 'none' prevents",
                    "group",
                )
            )
        samples, more[role] = finer, part
    partition = Partition.of(samples)
    firsts = partition.firsts
    texts = zip(*(part.names[part.codes[firsts]].tolist() for part in parts), strict=True)
    names = ["/".join(each) if all(each) else "" for each in texts]
    keys = [{role: str(p.names[p.codes[row]]) for role, p in more.items()} for row in firsts]
    columns = [*own, *(part.column.name for part in more.values())]
    return Division(partition, names, columns, keys, warnings)


def _column(table: Table, name: str) -> Column:
    return next(column for column in table.columns if column.name == name)


def _coded(column: Column, warn: Callable[[str], None] | None) -> _Codes:
    """Number a column's names in their order, with one number for all spellings of a name."""
    codes, names = column.factorize(keep_na=True)
    if column.words is not None and 2 * len(names) <= len(codes):
        spelt = respelt(names, warn or (lambda _: None), np.bincount(codes, minlength=len(names)))
        if (spelt != names).any():
            names, merged = np.unique(spelt, return_inverse=True)
            codes = merged[codes]
    return _Codes(column, codes, names)


def _combined(parts: Sequence[_Codes]) -> NDArray:
    """Number the rows' different combinations of names, in their order."""
    codes = parts[0].codes
    for part in parts[1:]:
        codes = np.unique(codes * len(part.names) + part.codes, return_inverse=True)[1]
    return codes


def _varies(part: _Codes, samples: NDArray) -> bool:
    """Tell whether any sample has two of the column's names."""
    known = (part.names != "")[part.codes]
    one = np.zeros(samples.max() + 1, int)
    one[samples[known]] = part.codes[known]
    return bool((one[samples] != part.codes)[known].any())
