"""Which samples come from one subject, and so must stay on one side of every split."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from sdnlab.data import paths
from sdnlab.data.clouds import Clouds
from sdnlab.data.features import cell_of
from sdnlab.data.labelling import NONE, respelt
from sdnlab.data.samples import Samples
from sdnlab.errors import Advice, InputError
from sdnlab.io.names import key
from sdnlab.io.profile import Cell, Metadata, leaks_answer
from sdnlab.io.table import listing, quote

INDEPENDENT = f"if the samples are independent, set the group option to {NONE}"

UNKNOWN = "unknown"
"""This is the subject of the samples that name none."""

_PLACES = (paths.SUBJECT, paths.SUBFOLDER, paths.FOLDER)
_CODE = re.compile(r"[^\W\d_]+\d+")
_REPEAT = re.compile(
    r"(rep(licate)?|r|visit|v|t|tp|time|day|week|wk|run|ses(sion)?|scan|slice|section|take|trial"
    r"|frame|fov|roi|tile|img|image|z|ch)\d+",
    re.I,
)
"""This matches the parts of a name that count one subject's samples."""
_FEWEST = 6  # subjects, where only their values give them away
_SHARED = 1.5  # samples to a subject, on average


def find_subjects(
    source: Samples,
    metadata: list[Metadata],
    clouds: Clouds,
    answers: Sequence[str],
    splits: NDArray,
) -> tuple[str | None, NDArray[np.str_]]:
    """Return the columns that say whose each sample is, and the subjects; or None, and none."""
    labelling, warn = source.labelling, source.reader.warn
    names = [name for name in source.known_names() if name not in source.survey.measurements]
    if labelling.group or labelling.remembered.get("group"):
        names += [
            *source.survey.measurements,
            *paths.COLUMNS,
            *(n for n in metadata[0] if n.startswith(paths.PART)),
        ]
    columns = labelling.groups_in(names)
    if not labelling.group:  # a subject may be what is to be told, or each point's own
        columns = [
            name
            for name in columns
            if name not in answers
            and any(cell_of(about, name).text for about in metadata)
            and not any(cell_of(about, name).varies for about in metadata)
        ]
    if columns:
        subjects = subjects_by(columns, metadata, warn)
        is_one = all(len(set(subjects_by([name], metadata))) == 1 for name in columns)
        is_own = {*columns}.isdisjoint([*source.survey.dividers, *source.listed_names()[:1]])
        if labelling.group and is_own and len(set(subjects)) == len(subjects):
            warn(f"no two samples share their {listing(columns)}, so it keeps none together")
        if labelling.group or labelling.paired or not is_one:
            return ",".join(columns), subjects
    if labelling.group or labelling.paired:
        return None, np.array([], str)
    spare = [n for n in dict.fromkeys(n for about in metadata for n in about) if n not in answers]
    truth = clouds.labels if clouds.targets is None else clouds.targets[:, 0]
    if column := likely_subject(spare, metadata, truth, splits):
        kept = f"kept samples that share their {quote(column)} on one side of every split"
        warn(Advice(f"{kept}, as they may be of one subject; {INDEPENDENT}", "group"))
        return column, subjects_by([column], metadata)
    return None, np.array([], str)


def check_apart(group: str, subjects: NDArray, splits: NDArray) -> None:
    """Refuse a subject that the user's own splits put on two sides."""
    sides = np.where(splits == "", paths.TRAIN, splits)
    names, counts = np.unique(np.unique(np.c_[subjects, sides], axis=0)[:, 0], return_counts=True)
    if crossing := [name for name in names[counts > 1].tolist() if name != UNKNOWN]:
        both = f"by column {quote(group)}, {listing(crossing)} would both train and be scored"
        raise InputError(Advice(f"{both}: give each one split, or {INDEPENDENT}", "group"))


def subjects_by(
    columns: Sequence[str],
    samples: Sequence[Metadata],
    warn: Callable[[str], None] = lambda _: None,
) -> NDArray[np.str_]:
    """Return each sample's subject. Two are of one subject if they agree in any of the columns.

    Those of which no column says anything could all be one, and are kept together.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names = [respelt(np.array([cell_of(s, c).text for s in samples]), warn) for c in columns]
    names = [np.where(each == "NA", "", each) for each in names]
    named = np.array([next(filter(None, each), UNKNOWN) for each in zip(*names, strict=True)])
    if len(columns) == 1:
        return named
    count, leaders = len(samples), []
    for each in (named, *names):
        _, firsts, members = np.unique(each, return_index=True, return_inverse=True)
        leaders.append(np.where(each == "", np.arange(count), firsts[members]))
    links = np.tile(np.arange(count), len(leaders)), np.concatenate(leaders)
    graph = coo_array((np.ones(len(links[0])), links), shape=(count, count))
    _, firsts, members = np.unique(
        connected_components(graph, directed=False)[1], return_index=True, return_inverse=True
    )
    return named[firsts[members]]


def likely_subject(
    columns: Sequence[str], samples: Sequence[Metadata], answers: NDArray, splits: NDArray
) -> str | None:
    """Return a column that behaves as a subject's does, though it has no usual name, or None.

    `answers` are targets or the codes of classes. Of several columns, the plainest is taken, and
    then the one with most subjects.
    """
    merits = {}
    for column in columns:
        cells = [cell_of(about, column) for about in samples]
        if all(cell.text and not cell.varies for cell in cells):
            merits[column] = _merit(column, cells, answers, splits)
    best = max(merits, key=merits.__getitem__, default=None)
    return best if best and merits[best][0] else None


def _merit(
    column: str, cells: Sequence[Cell], answers: NDArray, splits: NDArray
) -> tuple[int, int]:
    """Return how plainly a column names subjects, from 0 to 3, and how many it has."""
    names, firsts, members = np.unique([cell.text for cell in cells], True, True)
    count, is_target = len(names), answers.dtype.kind == "f"
    classes = np.zeros(len(cells), int) if is_target else answers
    fewest = 2 * len(np.unique(classes))
    numbers = np.array([cell.number for cell in cells])
    if is_target and np.isfinite(numbers).all() and leaks_answer(numbers, answers):
        return 0, count
    if column in _PLACES and max(fewest, 4) <= count < len(cells):
        return (3 if column == paths.SUBJECT else 1), count
    if key(column).endswith("id") and max(fewest, _FEWEST) <= count < len(cells):
        return 2, count
    if column.startswith(paths.PART):
        if any(map(_REPEAT.fullmatch, names)):
            return 0, count
        # Numbers may start afresh in each class and in each split.
        people = len(set(zip(classes, splits, members, strict=True)))
        is_shared = count >= 3 and max(fewest, 4) <= people <= len(cells) / _SHARED
        if is_shared and all(map(_CODE.fullmatch, names)):
            return 2, count
    # The answer is then given to the subject, and not to the sample.
    is_theirs = len(np.unique(answers)) > 1 and (answers == answers[firsts[members]]).all()
    return int(is_theirs and max(fewest, _FEWEST) <= count <= len(cells) / _SHARED), count
