"""Rows of who was where, when, and in which recording."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.factors import Factor
from sdnlab.io.table import run_starts


@dataclass(frozen=True, eq=False)
class Rows:
    """A row for each sighting. A name that is not given is empty."""

    recording: Factor
    id: Factor
    time: Factor
    positions: NDArray
    """These are `[n, d]`, or `[n, ..., d]` while a row still has several points."""
    places: NDArray
    """This is each row's place in the order in which they were written."""
    seconds: Factor
    """One unit of a row's time has this many seconds, or 0 if its file does not say."""
    groups: Mapping[str, Factor] = field(default_factory=dict)
    """These are the file's columns of groups, treatments and recordings."""

    def __len__(self) -> int:
        return len(self.places)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]

        def group(name: str) -> Factor:
            cells = [part.groups.get(name) or Factor.constant("", len(part)) for part in parts]
            return Factor.concatenate(cells)

        firsts = np.cumsum([0, *(part.places.max() + 1 for part in parts[:-1])])
        names = dict.fromkeys(name for part in parts for name in part.groups)
        return cls(
            Factor.concatenate([part.recording for part in parts]),
            Factor.concatenate([part.id for part in parts]),
            Factor.concatenate([part.time for part in parts]),
            np.concatenate([part.positions for part in parts]),
            np.concatenate([part.places + k for part, k in zip(parts, firsts, strict=True)]),
            Factor.concatenate([part.seconds for part in parts]),
            {name: group(name) for name in names},
        )

    @cached_property
    def individuals(self) -> Factor:
        """These number the individuals. Two recordings may have the same id, for two of them."""
        return self.recording.paired(self.id)

    @cached_property
    def same(self) -> NDArray[np.bool_]:
        """This says whether a row and the next are one individual's."""
        recordings, ids = self.recording.codes, self.id.codes
        return (ids[1:] == ids[:-1]) & (recordings[1:] == recordings[:-1])

    def repeats(self) -> NDArray[np.bool_]:
        """Mask the rows, which must be in order, that repeat an individual's time."""
        found = np.zeros(len(self), bool)
        found[1:] = self.same & (self.time.codes[1:] == self.time.codes[:-1])
        return found

    def in_order(self) -> Self:
        """Return the rows in order of recording, id and time, and else in the order they have."""
        who, times = self.individuals.codes, self.time.codes
        if (who[1:] < who[:-1]).any():
            order = who.argsort(kind="stable")
            who, times = np.sort(who, kind="stable"), times.take(order)
        else:
            order = None
        if ((times[1:] < times[:-1]) & (who[1:] == who[:-1])).any():
            order = np.lexsort([self.time.codes, self.individuals.codes])
        return self if order is None else self.reordered(order)

    def reordered(self, order: NDArray) -> Self:
        """Return the rows in another order, in which each comes at least once."""
        positions = self.positions.take(order, axis=0)
        return self._with(lambda each: each.reordered(order), positions, self.places.take(order))

    def only(self, kept: NDArray[np.bool_] | slice) -> Self:
        if not isinstance(kept, slice) and kept.all():
            return self
        return self._with(lambda each: each.only(kept), self.positions[kept], self.places[kept])

    def by_recording(self) -> dict[str, Self]:
        """Split rows that are in order, and put their recordings as they were first written."""
        if len(names := self.recording.levels) == 1:
            return {names[0]: self}
        edges = [*np.flatnonzero(run_starts(self.recording.codes)), len(self)]
        order = np.minimum.reduceat(self.places, edges[:-1]).argsort()
        return {names[k]: self.only(slice(edges[k], edges[k + 1])) for k in order}

    def _with(self, take: Callable[[Factor], Factor], positions: NDArray, places: NDArray) -> Self:
        groups = {name: take(column) for name, column in self.groups.items()}
        keys = take(self.recording), take(self.id), take(self.time)
        return type(self)(*keys, positions, places, take(self.seconds), groups)
