"""Labelled clouds of unequal sizes, packed end to end, and the batches drawn from them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdnlab.errors import InputError
from sdnlab.io.columns import key
from sdnlab.io.table import listing
from sdnlab.measure import Measure

NO_CLASS = -1
"""The label of a cloud that belongs to none of the classes."""


@dataclass(frozen=True, eq=False)
class Clouds:
    """Cloud k is rows `offsets[k]:offsets[k + 1]` of `points` and `weights`."""

    points: NDArray
    weights: NDArray
    offsets: NDArray
    labels: NDArray
    names: tuple[str, ...] = ()
    """Each cloud's file or sample, if it has one."""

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
        return Clouds(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.weights for part in parts]),
            _offsets(np.concatenate([part.sizes for part in parts])),
            np.concatenate([part.labels for part in parts]),
            tuple(name for part in parts for name in part.names or [""] * len(part)),
        )

    @cached_property
    def sizes(self) -> NDArray:
        return np.diff(self.offsets)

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
        names = tuple(np.array(self.names, object)[chosen]) if self.names else ()
        return Clouds(self.points[rows], self.weights[rows], offsets, self.labels[chosen], names)

    def fingerprints(self) -> set[str]:
        """A short hash of each cloud's values, whatever the order of its rows and columns."""
        clouds = np.split(self.points, self.offsets[1:-1])
        ordered = (np.sort(points, None).astype("<f8") for points in clouds)
        return {hashlib.blake2b(values.data, digest_size=6).hexdigest() for values in ordered}

    def first(self, chosen: NDArray, n: int | None = None) -> Measure:
        """A batch of the chosen clouds' first `n` atoms, or of all of them."""
        sizes = self.sizes[chosen, None]
        column = np.arange(sizes.max() if n is None else min(n, sizes.max()))
        rows = self.offsets[chosen, None] + np.minimum(column, sizes - 1)
        return Measure(self.points[rows], self.weights[rows] * (column < sizes))

    def sample(self, chosen: NDArray, n: int, rng: np.random.Generator) -> Measure:
        """A batch of `n` atoms a cloud, drawn by weight. Smaller clouds come whole.

        The draws are evenly spaced in mass along a tour of the cloud, from a random start. That
        is unbiased, like independent draws, but leaves no clumps or gaps.
        """
        sizes = self.sizes[chosen, None]
        n = min(n, sizes.max())
        column, start = np.arange(n), self.offsets[chosen, None]
        drawn = self._drawn(chosen, n, rng)
        rows = np.where(sizes > n, drawn, start + np.minimum(column, sizes - 1))
        weights = np.where(sizes > n, 1, self.weights[rows] * (column < sizes))
        return Measure(self.points[rows], weights)

    def draw(self, chosen: NDArray, n: int, rng: np.random.Generator) -> Measure:
        """As `sample`, but always `n` equal atoms: those of a smaller cloud are repeated."""
        return Measure(self.points[self._drawn(chosen, n, rng)])

    def batches(self, n: int | None = None, atoms: int = 8192) -> Iterator[tuple[NDArray, Measure]]:
        """Every cloud once, with its index, in batches of similar size and about `atoms` in all."""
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
        """Rows in the order of each cloud's k-d tree; the mass so far, k to k + 1 in cloud k."""
        from scipy.spatial import cKDTree

        tour, mass = np.empty(len(self.points), np.int64), np.empty(len(self.points))
        for k, (start, stop) in enumerate(zip(self.offsets, self.offsets[1:], strict=False)):
            tour[start:stop] = start + cKDTree(self.points[start:stop], leafsize=1).indices
            running = self.weights[tour[start:stop]].cumsum(dtype=np.float64)
            mass[start:stop] = k + running / running[-1]
        return tour, mass


@dataclass(frozen=True)
class Dataset:
    """Clouds in splits. Models are chosen on `validation`; `test` is only for reporting."""

    kind: str
    classes: tuple[str, ...]
    train: Clouds
    validation: Clouds
    test: Clouds | None = None
    """None where the data has no test split of its own."""
    columns: tuple[str, ...] = ()
    """The coordinates' names, if the files gave any."""
    group: str | None = None
    """The column by which clouds were kept together in the splits."""

    def summary(self) -> str:
        held, classes = len(self.validation), len(self.classes)
        return (
            f"{len(self.train) + held:,} clouds of {classes} class{'es' * (classes > 1)} "
            f"in {self.train.dimension}-D; {held:,} held out"
        )

    def like(self, names: Sequence[str]) -> Dataset:
        """In a model's order of columns, if they are the same ones."""
        same = sorted(map(key, names)) == sorted(map(key, self.columns))
        return self.with_columns(names) if same else self

    def with_columns(self, names: Sequence[str]) -> Dataset:
        """With the columns that a model was trained on, if both have names."""
        if not (names and self.columns) or tuple(names) == self.columns:
            return self
        known = [key(name) for name in self.columns]
        if missing := [name for name in names if key(name) not in known]:
            raise InputError(f"the data lacks the columns {listing(missing)}")
        order = [known.index(key(name)) for name in names]
        train, validation = (
            replace(part, points=part.points[:, order]) for part in (self.train, self.validation)
        )
        return replace(self, train=train, validation=validation, columns=tuple(names))

    def split(self, name: str) -> Clouds:
        """One split by its name, or "all" of them."""
        if name == "all":
            return Clouds.join([part for part in (self.train, self.validation, self.test) if part])
        if (clouds := getattr(self, name)) is None:
            raise InputError(f"this data has no {name} split")
        return clouds


def _offsets(sizes: ArrayLike) -> NDArray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
