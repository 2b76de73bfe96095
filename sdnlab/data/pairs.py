"""Which cloud came before which: a donor's cells before a drug, and other cells of hers after."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.labelling import UNLABELLED
from sdnlab.data.splits import HELD, hold_out
from sdnlab.errors import Advice, InputError, warn
from sdnlab.io.table import listing, quote

_BEFORE = (
    r"before|pre([ _.-]?treat\w*)?|ref(erence)?|control|ctrl|unstim\w*|untreated|baseline|basal"
    r"|vehicle|dmso|start|initial|source|input|([dt]|day|week)?[ _.-]?0+ ?[a-z]*"
)
_AFTER = r"after|post([ _.-]?treat\w*)?|stim\w*|treated|end|final|target|output"


def as_pairs(data: Dataset, before: str | None = None, after: str | None = None) -> Dataset:
    """Return the data set of the clouds labelled `before`, each paired with its `after`.

    Two belong together if they have the same group, and where that leaves a choice the same name.
    """
    if data.train.after is not None:
        return data
    first, second = _stages(data.classes, before, after)
    classes = data.classes[first], data.classes[second]
    starts = _paired(data.pooled().train, first, second, classes)
    held = np.zeros(len(starts), bool)
    if len(set(starts.groups)) != 1:
        held = hold_out(starts.labels, HELD, np.array(starts.groups) if starts.groups else None)
    test = _paired(data.test, first, second, classes) if data.test else None
    return replace(
        data, classes=classes, train=starts.select(~held), validation=starts.select(held), test=test
    )


def _paired(clouds: Clouds, first: int, second: int, classes: tuple[str, str]) -> Clouds:
    """Return the clouds of the `first` label, each with its partner of the `second`."""
    members = defaultdict(list)
    groups = clouds.groups or ("",) * len(clouds)
    for k in np.flatnonzero(np.isin(clouds.labels, [first, second])).tolist():
        members[groups[k]].append(k)
    pairs, single = [], []
    for group, own in members.items():
        alike = defaultdict(list)
        for k in own:
            alike[group if group and len(own) == 2 else _stem(clouds.names[k])].append(k)
        for found in alike.values():
            if sorted(clouds.labels[found]) == sorted([first, second]):
                pairs.append(found if clouds.labels[found[0]] == first else found[::-1])
            else:
                single += [clouds.names[k] for k in found]
    if not pairs:
        raise InputError(
            Advice(
                f"none of {listing(single)} has its pair: give the two clouds one name, "
                "or name the column that joins them, such as a donor, with the group option",
                "group",
            )
        )
    if single:
        warn(
            f"left out {listing(single)}: a pair is exactly one {classes[0]!r} and one "
            f"{classes[1]!r} of the same group or name"
        )
    starts, ends = map(clouds.select, np.transpose(pairs))
    return replace(starts, labels=np.zeros(len(pairs), np.int64), after=ends)


def _stem(name: str) -> str:
    """Return a file's name without its folder, or a sample's name as it is."""
    path = PurePosixPath(name)
    return path.name if len(path.parts) > 1 and path.suffix else name


def _stages(classes: Sequence[str], before: str | None, after: str | None) -> tuple[int, int]:
    def matching(given: str | None, usual: str, among: list[int]) -> list[int]:
        found = [
            k for k in among if re.fullmatch(re.escape(given) if given else usual, classes[k], re.I)
        ]
        if given and not found:
            raise InputError(f"no cloud is labelled {quote(given)}: there are {listing(classes)}")
        return found

    if tuple(classes) == (UNLABELLED,):
        raise InputError(
            "no label says which clouds come first: put them in folders before/ and after/, "
            "or give a column or a table of labels"
        )
    every = list(range(len(classes)))
    ends = matching(after, _AFTER, every)
    starts = matching(before, _BEFORE, [k for k in every if not (after and k in ends)])
    ends = [k for k in ends if k not in starts]
    if len(classes) == 2 and (starts or ends):
        starts, ends = starts or [1 - ends[0]], ends or [1 - starts[0]]
    if len(starts) != 1 or len(ends) != 1:
        message = f"say which of {listing(classes)} comes first and which second"
        raise InputError(Advice(f"{message}, with the before and after options", "before", "after"))
    return starts[0], ends[0]
