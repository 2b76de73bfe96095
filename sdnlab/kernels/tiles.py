"""The Gibbs kernel for the compiled loops, which keep only the tiles of it that hold any mass.

The columns are in a k-d tree's order, so that at a small blur a row needs a few tiles.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.kernels import backend
from sdnlab.kernels.gibbs import NOTHING, Gibbs, Pull

_BITS = math.log2(math.e)
_UNIT = (_BITS / 2) ** 0.5  # the loops' kernel is 2^−|x − y|²
_DRIFT = 14.0  # bits by which the potential may move before the tiles are chosen again
_DEPTH = _DRIFT + 20  # bits below its row's top, at which an entry is dropped
_ROOM, _MOST_ROOM = 1024, 1 << 26  # entries kept, for each row and in all
_PART, _MOST_PARTS = 1 << 21, 64  # pairs in the rows that one thread takes
_FEW = 128  # columns, which fill too few tiles to be worth sorting


class Tiles(Gibbs):
    """A sweep is one pass over each row. Rows for which there is no room are made anew.

    Each problem's rows are dealt into `share` parts, by their number alone, so that the number of
    threads changes no bit.
    """

    def __init__(self, x: Tensor, a: Tensor, y: Tensor, b: Tensor):
        super().__init__(x, a, y, b)
        (count, n, d), m, self._loops = x.shape, y.shape[1], backend.loops()
        self.share, width = min(-(-n * m // _PART), _MOST_PARTS, n), self._loops.WIDTH
        parts, rows, wide = count * self.share, -(-n // self.share), -(-m // width) * width
        self._places = _padded(x.numpy(), self.share * rows).reshape(parts, rows, d)
        self._masses = _padded(a.numpy(), self.share * rows).reshape(parts, rows).astype("f4")

        self._order = _by_tree(y.numpy()) + m * np.arange(count)[:, None]
        self._back = np.empty((count, m), np.int64)
        self._back.flat[self._order] = np.arange(count)[:, None] * wide + np.arange(m)
        self._sources = _padded(y.numpy().reshape(-1, d)[self._order], wide).transpose(0, 2, 1)
        self._change, self._received = np.zeros((count, wide)), np.empty((parts, wide))
        self._lifts = _BITS * self._sorted(self.log_b, NOTHING)
        self._depth = _DEPTH + np.minimum(self._lifts.max(1, keepdims=True) - self._lifts, 26)

        room = min(rows * min(wide, _ROOM), _MOST_ROOM // parts // width * width) + wide
        self._tiles = np.empty((parts, room), np.float32)
        self._columns = np.empty((parts, room // width), np.int32)
        self._ends = np.zeros((parts, rows + 1), np.int64)
        self._offsets, self._totals = np.empty((2, parts, rows))

    def reset(self, coarser: float, g: Tensor) -> None:
        unit, base = _UNIT / coarser, -self._lifts - _BITS * self._sorted(g)
        x, y = self._places * unit, np.ascontiguousarray(self._sources * unit)
        self._absorbed, kept = np.zeros_like(self._received), np.zeros(len(x), np.int64)
        problem = x, self._masses, y, base, self._depth, self._change, _DRIFT
        store = self._absorbed, kept, self._ends, self._offsets, self._columns, self._tiles
        self._kernel = *problem, *store, self._totals, self._received

    def log_sums(self, change: Tensor) -> Tensor:
        self._sweep(change, np.arange(len(self._places)))
        rises = (self._change.repeat(self.share, 0) - self._absorbed).max(1, keepdims=True)
        with np.errstate(divide="ignore"):  # padding's total is zero
            sums = np.log(self._totals) - (self._offsets - rises) / _BITS
        return self._tensor(sums.reshape(len(self._change), -1)[:, : self.a.shape[1]])

    def received(self, change: Tensor, moving: Tensor | None) -> Tensor:
        live = np.ones(len(change)) if moving is None else moving.numpy()
        self._sweep(change, np.flatnonzero(live.repeat(self.share)))
        masses = self._received.reshape(len(change), self.share, -1).sum(1)
        return self._tensor(masses.take(self._back))

    def climb(
        self, tolerance: float, most: int, settings: tuple[int, float, float]
    ) -> tuple[Tensor, Tensor, int]:
        """The whole of `entropic._climb` in one loop, if `share` is 1."""
        count, b = len(self._change), self._sorted(self.b)
        problems, errors, sweeps = np.arange(count), np.empty(count), np.empty(count, np.int64)
        given = b, tolerance, most, settings, errors, sweeps, self._kernel
        self._change[:], pairs = 0, 16 * self._places.shape[1] * b.shape[1]
        _shared(lambda some: self._loops.climb_tiles(problems[some], *given), count, pairs)
        change = self._change.take(self._back) / _BITS
        return self._tensor(change), torch.from_numpy(errors), int(sweeps.max())

    def _sweep(self, change: Tensor, parts: NDArray) -> None:
        self._change[:, : change.shape[1]] = _BITS * change.numpy().take(self._order)
        pairs = self._places.shape[1] * self._change.shape[1]
        _shared(lambda some: self._loops.sweep_tiles(parts[some], self._kernel), len(parts), pairs)

    def _sorted(self, values: Tensor, fill: float = 0) -> NDArray:
        return _padded(values.numpy().take(self._order), self._change.shape[1], fill)

    def _tensor(self, values: NDArray) -> Tensor:
        return torch.from_numpy(values).to(self.b.dtype)


def _by_tree(clouds: NDArray) -> NDArray:
    """For each cloud, an order in which neighbours lie together."""
    count, m, _ = clouds.shape
    if m <= _FEW:
        return np.broadcast_to(np.arange(m), (count, m))
    from scipy.spatial import cKDTree

    tame = np.where(np.isfinite(clouds), clouds, 0)
    return np.stack([cKDTree(cloud, leafsize=8).indices for cloud in tame])


def pull(x: Tensor, y: Tensor, q: Tensor) -> Pull:
    """Of the potential whose sum with the weights' logarithms is `q`."""
    (count, n, d), m = x.shape, y.shape[1]
    places = np.ascontiguousarray(x.numpy(), "f8").reshape(-1, d) * _UNIT
    sources = np.ascontiguousarray(y.mT.numpy(), "f8") * _UNIT
    top = q.amax(1, keepdim=True).double()
    lift = np.ascontiguousarray(_BITS * (top - q).numpy())
    minima, means = np.empty(count * n), np.empty((count * n, d))

    def work(some: slice) -> None:
        backend.loops().soft_minima(some.start, some.stop, places, sources, lift, minima, means)

    _shared(work, count * n, m)
    potential = torch.from_numpy(minima / _BITS).view(count, n) - top
    return Pull(potential.to(x), torch.from_numpy(means / _UNIT).view(x.shape).to(x))


def _shared(work: Callable[[slice], object], count: int, pairs: int) -> None:
    """`count` items of so many pairs, among the threads, and in bursts that Ctrl-C can end."""
    if count == 1:
        work(slice(0, 1))
        return
    threads = torch.get_num_threads()
    for burst in backend.bursts(count, max(1, pairs // threads)):

        def shifted(some: range, first: int = burst.start) -> None:
            work(slice(first + some.start, first + some.stop))

        backend.in_threads(shifted, burst.stop - burst.start, pairs // 4)


def _padded(values: NDArray, length: int, fill: float = 0) -> NDArray:
    """In float64, and lengthened along the second axis."""
    result = np.full((len(values), length, *values.shape[2:]), fill, np.float64)
    result[:, : values.shape[1]] = values
    return result
