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
_PART, _MOST_PARTS = 1 << 22, 64  # pairs in the rows that one thread takes


class Tiles(Gibbs):
    """A sweep is one pass over each row. Rows for which there is no room are made anew."""

    def __init__(self, x: Tensor, a: Tensor, y: Tensor, b: Tensor):
        from scipy.spatial import cKDTree

        super().__init__(x, a, y, b)
        (count, n, d), m, width = x.shape, y.shape[1], backend.loops().WIDTH
        self._share = min(-(-n * m // _PART), _MOST_PARTS, n)
        parts, rows, wide = count * self._share, -(-n // self._share), -(-m // width) * width
        self._places = _padded(x.numpy(), self._share * rows).reshape(parts, rows, d)
        self._masses = _padded(a.numpy(), self._share * rows).reshape(parts, rows).astype("f4")

        trees = (cKDTree(cloud, leafsize=8) for cloud in np.nan_to_num(y.numpy(), False, 0, 0, 0))
        self._order = np.stack([tree.indices + k * m for k, tree in enumerate(trees)])
        self._back = np.empty(count * m, np.int64)
        self._back[self._order] = np.arange(count)[:, None] * wide + np.arange(m)
        self._sources = _padded(y.numpy().reshape(-1, d)[self._order], wide).transpose(0, 2, 1)
        lighter = (self.log_b.amax(1, keepdim=True) - self.log_b).clamp_max(18)
        self._depth = _DEPTH + _BITS * _padded(lighter.numpy().take(self._order), wide)

        room = min(rows * min(wide, _ROOM), _MOST_ROOM // parts // width * width) + wide
        self._tiles = np.empty((parts, room), np.float32)
        self._columns = np.empty((parts, room // width), np.int32)
        self._ends = np.zeros((parts, rows + 1), np.int64)
        self._offsets, self._totals = np.empty((2, parts, rows))
        self._received, self._change = np.empty((parts, wide)), np.zeros((count, wide))

    def reset(self, coarser: float, g: Tensor) -> None:
        unit, wide = _UNIT / coarser, self._change.shape[1]
        self._x, self._y = self._places * unit, np.ascontiguousarray(self._sources * unit)
        lift = g.double() + self.log_b
        self._base = -_BITS * _padded(lift.numpy().take(self._order), wide, NOTHING)
        self._absorbed, self._kept = np.zeros_like(self._received), np.zeros(len(self._x), "i8")

    def log_sums(self, change: Tensor) -> Tensor:
        self._sweep(change, np.arange(len(self._x)))
        sums = np.log(self._totals) - (self._offsets - self._rises()) / _BITS
        return torch.from_numpy(sums.reshape(len(change), -1)[:, : self.a.shape[1]]).to(change)

    def received(self, change: Tensor, moving: Tensor | None) -> Tensor:
        live = np.ones(len(change)) if moving is None else moving.numpy()
        self._sweep(change, np.flatnonzero(live.repeat(self._share)))
        masses = self._received.reshape(len(change), self._share, -1).sum(1)
        return torch.from_numpy(masses.take(self._back)).view(change.shape).to(change)

    def _rises(self) -> NDArray:
        """How far each part's potential has risen at most since its tiles were made."""
        return (self._change.repeat(self._share, 0) - self._absorbed).max(1, keepdims=True)

    def _sweep(self, change: Tensor, parts: NDArray) -> None:
        self._change[:, : change.shape[1]] = _BITS * change.numpy().take(self._order)
        problem = self._x, self._masses, self._y, self._base, self._depth, self._change, _DRIFT
        store = self._absorbed, self._kept, self._ends, self._offsets, self._columns, self._tiles
        sweep, results = backend.loops().sweep_tiles, (self._totals, self._received)
        pairs = self._x.shape[1] * self._y.shape[2]
        _shared(lambda some: sweep(parts[some], *problem, *store, *results), len(parts), pairs)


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
