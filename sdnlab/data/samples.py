"""A user's clouds with what is known of each, and the data set that they make."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.labelling import UNLABELLED
from sdnlab.data.splits import hold_out
from sdnlab.data.stored import Stored
from sdnlab.errors import InputError
from sdnlab.measure import Measure

HELD = 0.2
"""The share that validates."""


class Sample(NamedTuple):
    cloud: Measure | Stored
    name: str
    label: str = UNLABELLED
    group: str = ""
    targets: tuple[float, ...] = ()
    mass: float = np.nan
    """The sum of its weights before they were scaled to 1."""


def packed(samples: Sequence[Sample]) -> tuple[tuple[str, ...], Clouds]:
    """The classes, and the clouds in their order."""
    if not samples:
        raise InputError("it holds no cloud that can be read")
    given, names, labels, groups, targets, masses = zip(*samples, strict=True)
    classes, codes = np.unique(labels, return_inverse=True)
    stored = given if isinstance(given[0], Stored) else ()
    clouds = [cloud.resident(len(stored)) for cloud in stored] or given
    return tuple(classes.tolist()), replace(
        Clouds.pack(clouds, codes, names),
        groups=groups if any(groups) else (),
        targets=np.array(targets) if targets[0] else None,
        masses=np.array(masses),
        stored=stored,
        totals=np.array([cloud.size for cloud in stored]) if stored else None,
    )


def own_dataset(samples: Sequence[Sample], *, whole: bool = False, **about: object) -> Dataset:
    """With a fifth to validate, unless it is to stay `whole`."""
    classes, clouds = packed(samples)
    held = np.zeros(len(clouds), bool)
    if not whole:
        held = hold_out(clouds.labels, HELD, np.array(clouds.groups) if clouds.groups else None)
    return Dataset("own", classes, clouds.select(~held), clouds.select(held), **about)  # type: ignore[arg-type]
