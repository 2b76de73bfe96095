"""Labelled clouds of unequal sizes, packed end to end, and the batches drawn from them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdnlab.data.stored import Stored, fingerprint
from sdnlab.errors import InputError
from sdnlab.io.names import key
from sdnlab.io.table import listing, quote
from sdnlab.measure import Measure, Preprocessing

NO_CLASS = -1
"""This is the label of a cloud that belongs to none of the classes."""


@dataclass(frozen=True, eq=False)
class Clouds:
    """Labelled clouds of any sizes, packed end to end.

    Cloud k is rows `offsets[k]:offsets[k + 1]` of `points` and `weights`.
    """

    points: NDArray
    weights: NDArray
    offsets: NDArray
    labels: NDArray
    names: tuple[str, ...] = ()
    """These name each cloud's file or sample, if it has one."""
    groups: tuple[str, ...] = ()
    """Clouds of one group, such as a donor, stay on one side of any split."""
    targets: NDArray | None = None
    """These are the numbers `[N, k]` that a regressor is to give."""
    masses: NDArray | None = None
    """These are the sums of each cloud's weights before they were scaled to 1."""
    after: Clouds | None = None
    """For a predictor, these are the clouds that each one became."""
    stored: tuple[Stored, ...] = ()
    """These are the whole clouds on disk, if `points` holds only a sample of each."""
    totals: NDArray | None = None
    """These count the whole clouds' atoms, if `points` holds only a sample of each."""
    sample_weights: NDArray | None = None
    """These say how much each cloud counts in a loss, if they do not count equally."""

    @staticmethod
    def pack(clouds: Sequence[Measure], labels: ArrayLike, names: Sequence[str] = ()) -> Clouds:
        return Clouds(
            np.concatenate([cloud.points.numpy() for cloud in clouds]),
            np.concatenate([cloud.weights.numpy() for cloud in clouds]),
            _offsets([cloud.size for cloud in clouds]),
            np.asarray(labels, np.int64),
            tuple(names),
        )

    @staticmethod
    def uniform(points: NDArray, sizes: NDArray, labels: ArrayLike) -> Clouds:
        weights = np.repeat((1 / sizes).astype(points.dtype), sizes)
        return Clouds(points, weights, _offsets(sizes), np.asarray(labels, np.int64))

    @staticmethod
    def join(parts: Sequence[Clouds]) -> Clouds:
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        if not all(part.stored for part in parts):
            parts = [part.in_memory() for part in parts]

        def joined(arrays: list[NDArray | None]) -> NDArray | None:
            known = [each for each in arrays if each is not None]
            return np.concatenate(known) if len(known) == len(arrays) else None

        later = [part.after for part in parts if part.after is not None]
        return Clouds(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.weights for part in parts]),
            _offsets(np.concatenate([part.sizes for part in parts])),
            np.concatenate([part.labels for part in parts]),
            tuple(name for part in parts for name in part.names or [""] * len(part)),
            sum((part.groups for part in parts), ()) if all(part.groups for part in parts) else (),
            joined([part.targets for part in parts]),
            joined([part.masses for part in parts]),
            Clouds.join(later) if later else None,
            sum((part.stored for part in parts), ()),
            joined([part.totals for part in parts]),
            joined([part.sample_weights for part in parts]),
        )

    @cached_property
    def sizes(self) -> NDArray:
        return np.diff(self.offsets)

    @property
    def counts(self) -> NDArray:
        """These are the numbers of atoms in each cloud, those on disk included."""
        return self.sizes if self.totals is None else self.totals

    @cached_property
    def most_atoms(self) -> int:
        return int(self.counts.max())

    @property
    def dimension(self) -> int:
        return self.points.shape[1]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, k: int) -> Measure:
        rows = slice(self.offsets[k], self.offsets[k + 1])
        return Measure(self.points[rows], self.weights[rows])

    def select(self, chosen: NDArray | slice) -> Clouds:
        sizes = self.sizes[chosen]
        offsets = _offsets(sizes)
        rows = np.repeat(self.offsets[:-1][chosen] - offsets[:-1], sizes) + np.arange(offsets[-1])
        places = np.arange(len(self))[chosen]

        def of(each: Any) -> Any:
            if isinstance(each, tuple):
                return each and tuple(each[k] for k in places)
            return None if each is None else each[chosen]

        about: Any = self.labels, self.names, self.groups, self.targets, self.masses
        after = None if self.after is None else self.after.select(chosen)
        atoms = self.points[rows], self.weights[rows], offsets
        rest = map(of, (self.stored, self.totals, self.sample_weights))
        return Clouds(*atoms, *map(of, about), after, *rest)  # type: ignore[call-arg]

    def reordered(self, order: list[int]) -> Clouds:
        """Return the clouds with only these columns, in this order."""
        return replace(
            self,
            points=self.points[:, order],
            after=None if self.after is None else self.after.reordered(order),
            stored=tuple(cloud.reordered(order) for cloud in self.stored),
        )

    def whole(self, k: int) -> Measure:
        return self.stored[k].whole() if self.stored else self[k]

    def in_memory(self) -> Clouds:
        if not self.stored:
            return self
        read = Clouds.pack([cloud.whole() for cloud in self.stored], self.labels)
        atoms = {"points": read.points, "weights": read.weights, "offsets": read.offsets}
        return replace(self, **atoms, stored=())  # type: ignore[arg-type]

    def resident(self) -> Clouds:
        """Return only the part of the clouds that is in memory, for a quick look."""
        return replace(self, stored=()) if self.stored else self

    def fingerprints(self) -> set[str]:
        if self.stored:
            return {cloud.fingerprint for cloud in self.stored}
        return set(map(fingerprint, np.split(self.points, self.offsets[1:-1])))

    def first(self, chosen: NDArray, n: int | None = None) -> Measure:
        """Return a batch of the chosen clouds' first `n` atoms, or of all of them."""
        sizes = self.sizes[chosen, None]
        column = np.arange(sizes.max() if n is None else min(n, sizes.max()))
        rows = self.offsets[chosen, None] + np.minimum(column, sizes - 1)
        return Measure(self.points[rows], self.weights[rows] * (column < sizes))

    def sample(self, chosen: NDArray, n: int, rng: np.random.Generator) -> Measure:
        """Return a batch of `n` atoms a cloud, drawn by weight. Smaller clouds come whole.

        The draws are evenly spaced in mass along a tour of the cloud, from a random start. That
        is unbiased, like independent draws, but leaves no clumps or gaps.
        """
        if self.stored:
            clouds = [self.stored[k] for k in chosen]
            return Measure.stack([each.part(n, int(rng.integers(each.size))) for each in clouds])
        sizes = self.sizes[chosen, None]
        n = min(n, sizes.max())
        column, start = np.arange(n), self.offsets[chosen, None]
        drawn = self._drawn(chosen, n, rng)
        rows = np.where(sizes > n, drawn, start + np.minimum(column, sizes - 1))
        weights = np.where(sizes > n, 1, self.weights[rows] * (column < sizes))
        return Measure(self.points[rows], weights)

    def draw(self, chosen: NDArray, n: int, rng: np.random.Generator) -> Measure:
        """Draw as `sample` does, but always `n` equal atoms, repeating a smaller cloud's."""
        return Measure(self.points[self._drawn(chosen, n, rng)])

    def batches(self, n: int | None = None, atoms: int = 8192) -> Iterator[tuple[NDArray, Measure]]:
        """Yield all clouds with their indices, in batches of like sizes and about `atoms` atoms."""
        if self.stored:
            for k, cloud in enumerate(self.stored):
                whole = cloud.whole()
                yield np.array([k]), Measure(whole.points[None, :n], whole.weights[None, :n])
            return
        order = np.argsort(-self.sizes, kind="stable")
        while len(order):
            count = max(1, atoms // min(self.sizes[order[0]], n or atoms))
            chosen, order = order[:count], order[count:]
            yield chosen, self.first(chosen, n)

    def _drawn(self, chosen: NDArray, n: int, rng: np.random.Generator) -> NDArray:
        tour, mass = self._tour
        marks = chosen[:, None] + (np.arange(n) + rng.random((len(chosen), 1))) / n
        first, last = self.offsets[chosen, None], self.offsets[chosen + 1, None] - 1
        return tour[np.clip(np.searchsorted(mass, marks), first, last)]

    @cached_property
    def _tour(self) -> tuple[NDArray, NDArray]:
        """Order each cloud's rows along its k-d tree, and return them with the running mass.

        In cloud k, that mass runs from k to k + 1.
        """
        from scipy.spatial import cKDTree

        tour, mass = np.empty(len(self.points), np.int64), np.empty(len(self.points))
        for k, (start, stop) in enumerate(zip(self.offsets, self.offsets[1:], strict=False)):
            tour[start:stop] = start + cKDTree(self.points[start:stop], leafsize=1).indices
            running = self.weights[tour[start:stop]].cumsum(dtype=np.float64)
            mass[start:stop] = k + running / running[-1]
        return tour, mass


@dataclass(frozen=True)
class Dataset:
    """Clouds that are split for training, validation and testing.

    Models are chosen on `validation`; `test` is only for reporting.
    """

    kind: str
    classes: tuple[str, ...]
    train: Clouds
    validation: Clouds
    test: Clouds | None = None
    """This is None where the data has no test split of its own."""
    columns: tuple[str, ...] = ()
    """These are the coordinates' names, if the files gave any."""
    group: str | None = None
    """Clouds were kept together in the splits by this column."""
    targets: tuple[str, ...] = ()
    """For a regressor, these name the clouds' numbers."""
    covariates: tuple[str, ...] = ()
    """These columns hold a value of the whole sample, and gave the last coordinates."""
    sample: str | None = None
    """This column told the clouds apart, if it had to be named."""
    label: str | None = None
    """This column held the labels, if it had to be named."""
    matrix: str | None = None
    """This layer or embedding of an AnnData was read in place of `X`."""
    preprocessing: Preprocessing | None = None
    """This records what the reader did to all of the clouds."""
    foreground: str | None = None
    """This says which pixels of its images were the mass, if that was said."""
    positions: tuple[int, ...] = ()
    """These are the positions of the coordinates, if they were chosen by position."""

    def summary(self) -> str:
        held, classes = len(self.validation), len(self.classes)
        what = f"clouds of {classes} class{'es' if classes > 1 else ''}"
        if self.targets:
            what = f"clouds, with {listing(self.targets)},"
        elif self.train.after is not None:
            what = "pairs, from {} to {},".format(*map(quote, self.classes))
        text = f"{len(self.train) + held:,} {what} in {self.train.dimension}-D"
        if held:
            text += f"; {held:,} held out" + (f", by {quote(self.group)}" if self.group else "")
        if self.test and self.kind == "own":
            text += f"; {len(self.test):,} more kept apart to test"
        return text

    def in_memory(self) -> Dataset:
        return self._with_each(Clouds.in_memory)

    def _with_each(self, change: Callable[[Clouds], Clouds]) -> Dataset:
        """Return the data set with that change made to every split."""
        test = None if self.test is None else change(self.test)
        return replace(
            self, train=change(self.train), validation=change(self.validation), test=test
        )

    def pooled(self) -> Dataset:
        """Return the data set with its validation split joined to its training split."""
        train = Clouds.join([self.train, self.validation])
        return replace(self, train=train, validation=train.select(slice(0)))

    def like(self, names: Sequence[str]) -> Dataset:
        """Put the columns in the order of a model's `names`, if they are the same ones."""
        same = sorted(map(key, names)) == sorted(map(key, self.columns))
        return self.with_columns(names) if same else self

    def with_columns(self, names: Sequence[str]) -> Dataset:
        """Select the columns that a model was trained on, if both sides have names."""
        if not (names and self.columns) or tuple(names) == self.columns:
            return self
        known = [key(name) for name in self.columns]
        if missing := [name for name in names if key(name) not in known]:
            raise InputError(f"the data lacks the columns {listing(missing)}")
        order = [known.index(key(name)) for name in names]
        return replace(self._with_each(lambda part: part.reordered(order)), columns=tuple(names))

    def split(self, name: str) -> Clouds:
        """Return one split by its name, or all of them joined for "all"."""
        if name == "all":
            return Clouds.join([part for part in (self.train, self.validation, self.test) if part])
        if (clouds := getattr(self, name)) is None:
            raise InputError(f"this data has no {name} split")
        return clouds


def _offsets(sizes: ArrayLike) -> NDArray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
