"""What the names of folders, files and samples say: a split, a class and a subject."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from sdnlab.io.names import SUBJECTS, words
from sdnlab.io.profile import Cell, Metadata
from sdnlab.io.table import as_name

FOLDER, SUBFOLDER, FILE, SPLIT, SUBJECT, PREFIX = COLUMNS = (
    "folder",
    "subfolder",
    "source-file",
    "split-folder",
    "name-subject",
    "name-prefix",
)
"""These name the metadata that a path gives. Flags take them as they take a column."""

PART = "name-part-"
"""This prefix names the metadata that holds a part of a name: in T0_P5, name-part-2 is P5."""

TRAIN, VALIDATION, TEST = "train", "validation", "test"

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainset", "trainval", "discovery"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "valset", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing", "testset", "testdata", "holdout", "heldout"), TEST),
}
_SUBJECT = re.compile(
    rf"(?<![a-z])({SUBJECTS}|sub|pt)[ _.-]?([a-z]{{0,3}}\d+|[a-z](?![a-z]))", re.I
)
_DATE = r"\d{4}-\d\d-\d\d"
_PART = re.compile(rf"{_DATE}|[^\W_]+")
_CONTROL = re.compile("controls?|ctrl|ref(erence)?", re.I)


def split_of(name: str, *, alone: bool = False) -> str | None:
    """Return the split that a name such as cohort_train stands for, or None.

    If it must stand `alone`, the name may say no more than "Training set" does.
    """
    split = next((_SPLITS[word] for word in words(name) if word in _SPLITS), None)
    return None if alone and _rest(name) else split


def _rest(name: str) -> frozenset[str]:
    """Return what a name says beside its split and its numbers."""
    return frozenset(w for w in words(name) if not w.isdecimal()) - {
        *_SPLITS,
        "set",
        "data",
        "split",
    }


def _are_splits(names: Sequence[str]) -> bool:
    """Tell whether names differ in their split alone, as pre_test and training do not."""
    rests = defaultdict(set)
    for name in filter(split_of, set(names)):
        rests[split_of(name)].add(_rest(name))
    return len(rests) > 1 and bool(set.intersection(*rests.values()))


def path_metadata(paths: Sequence[PurePosixPath], *, splits: bool = True) -> list[Metadata]:
    """Return what each file's folders say of it.

    Its `FOLDER` is the first in which paths differ, but for those of splits and subjects.
    """
    folders = [list(path.parts[:-1]) for path in paths]
    found: list[Metadata] = [{} for _ in paths]
    if splits:
        for about, split in zip(found, _take_splits(folders, [p.name for p in paths]), strict=True):
            about |= {SPLIT: Cell(split)} if split else {}
    levels = [
        {each[depth] for each in folders if len(each) > depth}
        for depth in range(max(map(len, folders), default=0))
    ]
    differing = [depth for depth, names in enumerate(levels) if len(names) > 1]
    classes = [depth for depth in differing if not all(map(_SUBJECT.match, levels[depth]))]
    for depth in (classes or differing)[:1]:
        for about, each in zip(found, folders, strict=True):
            if len(each) > depth:
                about[FOLDER] = Cell(as_name(each[depth]) or each[depth])
            if len(each) > depth + 1:
                about[SUBFOLDER] = Cell(each[depth + 1])
    return found


def name_metadata(name: str) -> Metadata:
    """Return what a sample's name may say of its subject, as in sub-01_run-2, P7_b or HD5a."""
    about = {
        f"{PART}{k}": Cell(re.sub(r"(?<=\d)[a-z]$", "", part))
        for k, part in enumerate(_PART.findall(_stem(name)), 1)
    }
    if prefix := re.match(r"(.+)[ _.-]", _stem(name)):
        about[PREFIX] = Cell(prefix[1])
    if subject := _SUBJECT.search(name):
        about[SUBJECT] = Cell("".join(subject.groups()).casefold())
    return about


def names_within(name: str) -> set[str]:
    """Return each folder of a path, and each stretch of its name's parts, in lower case.

    A bare number counts only at the start, since elsewhere it is likely to count repeats.
    """
    stem = _stem(name).casefold()
    spans = [part.span() for part in _PART.finditer(stem)]
    stretches = {
        stem[start:end]
        for k, (start, _) in enumerate(spans)
        for _, end in spans[k:]
        if k == 0 or not stem[start:end].isdecimal()
    }
    return stretches | {*name.casefold().split("/")[:-1]}


def _stem(name: str) -> str:
    return re.sub(r"(\.[a-z]\w{1,6})+$", "", name.rpartition("/")[2], flags=re.I)


def _take_splits(folders: list[list[str]], files: Sequence[str]) -> list[str | None]:
    """Return each file's split, and take the folders of splits out of its path."""
    for depth in range(max(map(len, folders), default=0)):
        names = [each[depth] if len(each) > depth else "" for each in folders]
        is_paired = _are_splits(names)
        splits = [split_of(name, alone=not is_paired) for name in names]
        if not is_paired:  # a lone test/ is set apart from the rest, unless it is a class
            others = {name for name, split in zip(names, splits, strict=True) if not split}
            is_flat = not any(
                s and each[depth + 1 :] for s, each in zip(splits, folders, strict=True)
            )
            kinds = {TEST} if is_flat else {TEST, VALIDATION}
            splits = [split if split in kinds else None for split in splits]
            if not (others and any(splits)) or (is_flat and any(map(_CONTROL.fullmatch, others))):
                continue
        for each, split in zip(folders, splits, strict=True):
            if split:
                del each[depth]
        return splits
    stems = list(map(_stem, files))
    is_meant = all(map(split_of, stems)) or len(set(map(tuple, folders))) == 1
    return list(map(split_of, stems)) if is_meant and _are_splits(stems) else [None] * len(stems)
