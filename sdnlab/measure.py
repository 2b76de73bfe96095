"""The one data type: a probability measure, held as a weighted point cloud."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.nn.utils.rnn import pad_sequence

from sdnlab.devices import sent
from sdnlab.errors import InputError, warn
from sdnlab.sums import average, rows_of


class Preprocessing(NamedTuple):
    """A record of what the reader did to a cloud's values, and of what its file says of them."""

    arcsinh: float | None = None
    """This is the cofactor c, if each value v became arcsinh(v / c)."""
    compensated: bool | None = None
    """This is True if spillover was taken out, and False if the file's matrix was passed over."""
    up: str | None = None
    """This names the axis that points up, where the format says so."""


class Measure:
    """The measure Σ w_i δ(x_i), or a batch of such measures.

    Args:
        points: `[n, d]`, or `[B, n, d]` for a batch. float32 and float64 are kept, half
            precision becomes float32, and integers and lists become float64.
        weights: `[n]` or `[B, n]`, not negative; equal if omitted. They are scaled to sum to 1.
            A row of weight zero is padding: whatever it holds, NaN included, has no effect.
            So is a row of a masked array that has a masked value.
    """

    _columns: tuple[str, ...] = ()
    _preprocessing: Preprocessing | None = None

    def __init__(self, points: Tensor | ArrayLike, weights: Tensor | ArrayLike | None = None):
        x = _as_floats(points, "points")
        if x.numel() == 0:
            raise InputError(f"the cloud is empty: its points have shape {list(x.shape)}")
        if x.ndim not in (2, 3):
            raise InputError(f"points must have shape [n, d] or [B, n, d], not {list(x.shape)}")
        w = x.new_ones(x.shape[:-1]) if weights is None else _as_floats(weights, "weights")
        if w.shape not in (x.shape[:-1], x.shape[-2:-1]):
            raise InputError(
                f"weights must have shape {list(x.shape[:-1])}, one for each point, "
                f"not {list(w.shape)}"
            )
        if isinstance(points, np.ma.MaskedArray):
            w = w * torch.as_tensor(~np.ma.getmaskarray(points).any(-1), device=w.device)
        if has_values(x):
            x = _checked(x, w.expand(x.shape[:-1]))
        w = w / w.detach().amax(-1, keepdim=True)  # so that neither the sum nor the cast overflows
        w = sent(w, x).expand(x.shape[:-1])
        self._points, self._weights = x, w / w.sum(-1, keepdim=True)

    @staticmethod
    def _trusted(
        points: Tensor,
        weights: Tensor,
        columns: tuple[str, ...] = (),
        preprocessing: Preprocessing | None = None,
    ) -> Measure:
        """Make a measure without the constructor's checks, each of which would make a GPU wait."""
        cloud = object.__new__(Measure)
        cloud._points, cloud._weights, cloud._columns = points, weights, columns
        cloud._preprocessing = preprocessing
        return cloud

    @staticmethod
    def stack(clouds: Sequence[Measure]) -> Measure:
        """Stack single clouds of any sizes into one batch, padded with zero weights."""
        if not clouds or any(cloud.batched for cloud in clouds):
            raise InputError("stack takes one or more single clouds")
        if len(dimensions := {cloud.dimension for cloud in clouds}) > 1:
            raise InputError(f"cannot stack clouds of dimensions {sorted(dimensions)}")
        names = next((cloud.columns for cloud in clouds if cloud.columns), ())
        clouds = [aligned(cloud, names) for cloud in clouds]
        done = shared_preprocessing([cloud.preprocessing for cloud in clouds])
        widest = max((cloud.points.dtype for cloud in clouds), key=lambda dtype: dtype.itemsize)
        points = pad_sequence([cloud.points.to(widest) for cloud in clouds], batch_first=True)
        weights = pad_sequence([cloud.weights.to(widest) for cloud in clouds], batch_first=True)
        sizes = weights.new_tensor([[cloud.size] for cloud in clouds], dtype=torch.int64)
        added = torch.arange(weights.shape[1], device=sizes.device) >= sizes
        return Measure._trusted(_filled(points, weights, added), weights, names, done)

    @staticmethod
    def from_grid(
        density: Tensor | ArrayLike, axes: Sequence[Tensor | ArrayLike] | None = None
    ) -> Measure:
        """Put an atom at each node of a grid, weighted by `density`: the paper's Eulerian mode.

        Entry `density[i, j, ...]` sits at `(axes[0][i], axes[1][j], ...)`, or at `(i, j, ...)`
        without `axes`. Empty nodes stay, with weight zero, so gradients reach every entry.
        """
        mass = _as_floats(density, "density")
        if axes is None:
            axes = [torch.arange(length) for length in mass.shape]
        ticks = [sent(_as_floats(axis, "axes"), mass) for axis in axes]
        if not ticks or [tick.shape for tick in ticks] != [(length,) for length in mass.shape]:
            raise InputError(
                f"a density of shape {list(mass.shape)} needs one axis of each of those lengths"
            )
        nodes = torch.stack(torch.meshgrid(*ticks, indexing="ij"), -1)
        return Measure(nodes.flatten(0, -2), mass.flatten())

    @property
    def points(self) -> Tensor:
        """The atoms' coordinates have shape `[n, d]`, or `[B, n, d]` in a batch."""
        return self._points

    @property
    def weights(self) -> Tensor:
        """The atoms' weights have shape `[n]` or `[B, n]`, and sum to 1 in each cloud."""
        return self._weights

    @property
    def columns(self) -> tuple[str, ...]:
        """These are the coordinates' names, or () if they have none."""
        return self._columns

    @property
    def preprocessing(self) -> Preprocessing | None:
        """This records what the reader did to a cloud from a file, and is None for any other."""
        return self._preprocessing

    @property
    def size(self) -> int:
        """This is the number of atoms n, padding included."""
        return self.points.shape[-2]

    @property
    def dimension(self) -> int:
        return self.points.shape[-1]

    @property
    def batched(self) -> bool:
        return self.points.ndim == 3

    def mean(self) -> Tensor:
        """Return the weighted mean Σ w_i x_i, of shape `[d]` or `[B, d]`."""
        return average(self.points, self.weights)

    def named(self, names: Sequence[str]) -> Measure:
        """Return the measure with a name for each coordinate, or with none if `names` is empty."""
        if isinstance(names, str) or len(names) not in (0, self.dimension):
            raise InputError(f"the cloud needs a list of {self.dimension} column names")
        columns = tuple(map(str, names))
        return Measure._trusted(self.points, self.weights, columns, self.preprocessing)

    def described(self, names: Sequence[str], preprocessing: Preprocessing | None) -> Measure:
        """Return the same measure, with these names and this record of its preprocessing."""
        return Measure._trusted(self.points, self.weights, (), preprocessing).named(names)

    def with_points(self, points: Tensor) -> Measure:
        """Return a measure of the same weights on other points, of any dimension and unnamed."""
        if points.shape[:-1] != self.weights.shape:
            raise InputError(
                f"expected one row for each atom, shape {[*self.weights.shape, 'd']}, "
                f"not {list(points.shape)}"
            )
        if points.dtype not in (torch.float32, torch.float64):  # which could not hold the weights
            points = points.to(torch.float32 if points.is_mps else self.weights.dtype)
        return Measure._trusted(points, sent(self.weights, points))

    def moved(self, points: Tensor) -> Measure:
        """Return the atoms at other places in the same coordinates, which keep their names."""
        return self.with_points(points).described(self.columns, self.preprocessing)

    def to(self, target: Tensor | torch.dtype | torch.device | str) -> Measure:
        """Return the measure with another dtype or device, or with both of a tensor's.

        On MPS, which has no float64, it becomes float32.
        """
        atoms = sent(self.points, target), sent(self.weights, target)
        return Measure._trusted(*atoms, self.columns, self.preprocessing)

    def __getitem__(self, index: int | slice | Tensor) -> Measure:
        """Select one cloud of a batch, or several."""
        if not self.batched:
            raise TypeError("only a batch can be indexed; a cloud's atoms are in .points")
        atoms = self.points[index], self.weights[index]
        return Measure._trusted(*atoms, self.columns, self.preprocessing)

    def __len__(self) -> int:
        """Return the number of clouds in a batch."""
        if not self.batched:
            raise TypeError("only a batch has a length; a cloud's number of atoms is .size")
        return len(self.points)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        batch = f"batch={len(self.points)}, " if self.batched else ""
        return f"Measure({batch}size={self.size}, dimension={self.dimension})"

    def _repr_mimebundle_(self, **_: object) -> object:
        """In a notebook, a measure shows itself."""
        from sdnlab.plotting import displayed

        return displayed(self)


def by_name(
    cloud: Measure, names: Sequence[str], key: Callable[[str], str] = str.casefold
) -> Measure | None:
    """Select the cloud's columns of those names, or return None if it lacks one.

    If either side has no names, the cloud is returned as it is.
    """
    if not (names and cloud.columns) or cloud.columns == tuple(names):
        return cloud
    for spelling in (str, key):
        places = {spelling(name): k for k, name in enumerate(cloud.columns)}
        order = [places[spelling(name)] for name in names if spelling(name) in places]
        if len(set(order)) == len(names):
            chosen = cloud.with_points(cloud.points[..., order])
            return chosen.described(names, cloud.preprocessing)
    return None


def shared_preprocessing(records: Sequence[Preprocessing | None]) -> Preprocessing | None:
    """Return what holds for all of several clouds, which must not have been read in unlike ways."""
    if not (known := set(records) - {None}):
        return None
    cofactors, compensations, ups = (set(each) for each in zip(*known, strict=True))
    if len(cofactors) > 1:
        raise InputError("the clouds were read with different arcsinh cofactors")
    if compensations >= {True, False}:
        raise InputError("some of the clouds were read with compensate, and some without")
    compensated = next(iter(compensations - {None}), None)
    return Preprocessing(cofactors.pop(), compensated, ups.pop() if len(ups) == 1 else None)


def aligned(cloud: Measure, names: Sequence[str]) -> Measure:
    """Put the cloud's columns in the order of `names`, or warn and leave it if the names differ."""
    if (found := by_name(cloud, names)) is None:
        warn(f"the columns {cloud.columns} were matched by position with {tuple(names)}")
    return found or cloud


def centred(cloud: Measure) -> Measure:
    """Centre the cloud on its mean, and move its padding there, where it cannot overflow."""
    for _ in range(2):  # the second pass removes the round-off of the first mean
        cloud = cloud.with_points(cloud.points - cloud.mean().unsqueeze(-2))
    if cloud.weights.requires_grad:  # then the place of a zero weight matters to its gradient
        return cloud
    return cloud.with_points(cloud.points.where(cloud.weights.unsqueeze(-1) > 0, 0))


def mean_radius(cloud: Measure) -> Tensor:
    """Return Σ w_i |x_i| for a centred cloud.

    Unlike the root mean square, it is Lipschitz in W1.
    """
    return (cloud.weights * torch.linalg.vector_norm(cloud.points, dim=-1)).sum(-1)


def without_padding(cloud: Measure) -> Measure:
    """Return the same measure, with each row of weight zero moved on to a real atom.

    A function that is finite on the atoms is then finite on every row. But the place of a zero
    weight matters to its gradient, so the rows stay if that is wanted.
    """
    if cloud.weights.requires_grad:
        return cloud
    return cloud.moved(_filled(cloud.points, cloud.weights, cloud.weights == 0))


def _filled(points: Tensor, weights: Tensor, rows: Tensor) -> Tensor:
    heaviest = rows_of(points, weights.argmax(-1, keepdim=True))
    return torch.where(rows.unsqueeze(-1), heaviest.detach(), points)


def has_values(tensor: Tensor) -> bool:
    """Return False for meta and fake tensors, which have a shape but no values."""
    return not (tensor.is_meta or isinstance(tensor, FakeTensor))


def finite(answer: Tensor, *, wait: bool = False) -> Tensor:
    """Return the answer, or raise an `InputError` if it holds NaN or infinity.

    To look at one on a GPU makes the host `wait`, which an answer can afford and a step cannot.
    """
    if (wait or answer.is_cpu) and has_values(answer) and not answer.isfinite().all():
        raise InputError("the result overflows: the cloud's values are too large")
    return answer


def _as_floats(values: Tensor | ArrayLike, name: str) -> Tensor:
    if not isinstance(values, Tensor):
        try:
            array = np.asarray(np.ma.filled(values, 0) if np.ma.is_masked(values) else values)
            if array.dtype.kind not in "biufO":
                raise TypeError
            single = array.dtype.kind == "f" and array.itemsize <= 4
            values = torch.from_numpy(array.astype(np.float32 if single else np.float64, "C"))
        except RuntimeError:
            raise InputError(f"{name} is a list of tensors: join them with torch.stack") from None
        except (TypeError, ValueError):
            raise InputError(f"{name} must be real numbers, in rows of equal length") from None
    if values.is_complex():
        raise InputError(f"{name} must be real numbers, not complex ones")
    if not values.is_floating_point():
        return values.to(torch.float32 if values.is_mps else torch.float64)
    return values if values.dtype == torch.float64 else values.float()


def _checked(points: Tensor, weights: Tensor) -> Tensor:
    """Check the points and weights, and return the points.

    Padding with extreme values is moved on to a real atom, since 0 × ∞ is NaN.
    """
    tame = (points.abs() < 1e15).all(-1)
    massive = ((weights >= 0) & (weights < torch.inf)).all() & (weights > 0).any(-1).all()
    if tame.all() & massive.to(tame.device):  # a card waits once for them all
        return points
    if not weights.isfinite().all():
        raise InputError("weights must be finite, but some are NaN or infinite")
    if (weights < 0).any():
        raise InputError(f"weights must not be negative, but one is {weights.min().item():g}")
    if not (weights > 0).any(-1).all():
        raise InputError("the weights of a cloud are all zero, so it has no mass")
    weights = sent(weights, points.device)
    if count := int((~points.isfinite().all(-1) & (weights > 0)).sum()):
        raise InputError(f"points must be finite, but {count} of them hold NaN or infinity")
    return _filled(points, weights, ~tame & (weights == 0))
