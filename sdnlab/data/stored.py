"""Clouds that are too many for memory, kept in a temporary file.

Each cloud's rows are shuffled there, so that any stretch of them is a fair sample and one read.
The file does not stay mapped, since touched pages would count as the process's memory.
"""

import hashlib
import tempfile
import threading
import weakref
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.cache import cache_folder
from sdnlab.errors import InputError
from sdnlab.measure import Measure

IN_MEMORY = 24_000_000
"""A data set of more values than this is kept on disk."""

_SAMPLED = 6_000_000  # values that stay in memory then, to fit the scaling and to follow a run


def fingerprint(points: NDArray) -> str:
    """Return a short hash of a cloud's values, whatever the order of its rows and columns."""
    values = np.sort(points, None).astype("<f8", copy=False)
    return hashlib.blake2b(values.data, digest_size=6).hexdigest()


class Store:
    """A temporary file of clouds.

    The file has no name, and goes when the last of its clouds does, or the process.
    """

    def __init__(self) -> None:
        self._folder, self._lock, self._end = cache_folder("cohorts"), threading.Lock(), 0
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, cloud: Measure) -> "Stored":
        points, weights = cloud.points.numpy(), cloud.weights.numpy()
        with np.errstate(over="ignore"):
            narrow = points.astype(np.float32)
        weighted = bool((weights != weights[0]).any())
        rows = narrow if np.array_equal(narrow, points) else points
        rows = np.column_stack([points, weights]) if weighted else rows
        start, rows = self._end, rows[_shuffle(len(rows))]
        try:
            with self._lock:
                self._file.seek(start)
                self._end += self._file.write(rows.data)
                self._file.flush()
        except OSError as error:
            raise InputError(
                f"the clouds cannot be kept in {self._folder}: {error.strerror}. "
                "SDNLAB_CACHE names another folder"
            ) from None
        columns = tuple(range(cloud.dimension))
        return Stored(self, start, rows.shape, rows.dtype, weighted, columns, fingerprint(points))

    def read(self, start: int, rows: NDArray) -> None:
        """Fill the rows from a brief mapping, since forked workers share the file's position."""
        with self._lock:
            rows[:] = np.memmap(self._file, rows.dtype, "r", start, rows.shape)


@dataclass(frozen=True, eq=False)
class Stored:
    """One cloud in a store."""

    store: Store
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype
    weighted: bool
    """This is True if the last stored column holds weights."""
    columns: tuple[int, ...]
    """These index the cloud's coordinates, among the stored columns and then the `constants`."""
    fingerprint: str
    constants: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        return self.shape[0]

    def reordered(self, order: list[int]) -> "Stored":
        return replace(self, columns=tuple(self.columns[k] for k in order))

    def extended(self, values: list[float]) -> "Stored":
        """Return the cloud with these values as further coordinates of every atom."""
        more = range(first := self.shape[1] + len(self.constants), first + len(values))
        return replace(self, columns=(*self.columns, *more), constants=(*self.constants, *values))

    def part(self, n: int, first: int = 0) -> Measure:
        """Read `n` atoms from that place in the shuffled order, wrapping round at its end.

        A part without any mass is passed over for the next.
        """
        rows = np.empty((min(n, self.size), self.shape[1]), self.dtype)
        before = min(len(rows), self.size - first)
        self.store.read(self.start + first * rows.strides[0], rows[:before])
        if before < len(rows):
            self.store.read(self.start, rows[before:])
        if self.weighted and not rows[:, -1].any():
            return self.part(n, (first + n) % self.size)
        return self._measure(rows)

    def resident(self, count: int) -> Measure:
        """Return the part of this cloud that stays in memory, in a data set of `count` clouds."""
        return self.part(max(64, _SAMPLED // (count * len(self.columns))))

    def whole(self) -> Measure:
        """Read the whole cloud, with its rows in their original order."""
        rows = np.empty(self.shape, self.dtype)
        self.store.read(self.start, rows)
        return self._measure(rows[np.argsort(_shuffle(self.size))])

    def _measure(self, rows: NDArray) -> Measure:
        import torch

        weights = rows[:, -1] if self.weighted else None
        if self.constants:
            rows = np.column_stack([rows, np.tile(self.constants, (len(rows), 1))])
        points = np.ascontiguousarray(rows.take(self.columns, 1), np.float64)
        return Measure(torch.from_numpy(points), weights)


def _shuffle(size: int) -> NDArray:
    return np.random.default_rng(size).permutation(size)
