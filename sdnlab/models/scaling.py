"""A model's preprocessing: from raw coordinates, in any units, to those that it was trained on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from sdnlab.errors import InputError, warn
from sdnlab.io.table import listing
from sdnlab.measure import Measure, centred, has_values, mean_radius
from sdnlab.sums import pieces

_UNSEEN = 100  # scales from the centre: where a fixed scaling without bounds starts to warn


@dataclass(frozen=True)
class Scaling:
    """Centres and scales a cloud, in one of three ways.

    - "cloud": by its own mean and mean radius, so that position and size do not matter.
    - "axes": by its own mean and each axis's standard deviation, as in the paper.
    - "fixed": by `centre` and `scale`, so that a shift between clouds is kept. With `arcsinh`,
      each value v first becomes arcsinh(v / arcsinh), as in cytometry. With `bound`, each column's
      result is clipped to ±bound, so that one wild value cannot outweigh a cloud.
    """

    kind: Literal["cloud", "axes", "fixed"] = "cloud"
    centre: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    arcsinh: float | None = None
    bound: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in ("cloud", "axes", "fixed"):
            raise InputError(f"unknown scaling {self.kind!r}")
        if self.arcsinh is not None and self.kind != "fixed":
            raise InputError("arcsinh goes with the fixed scaling only")
        sizes = (*self.scale, *self.bound, 1 if self.arcsinh is None else self.arcsinh)
        if not (all(map(math.isfinite, self.centre)) and all(0 < s < math.inf for s in sizes)):
            raise InputError("a scaling needs a finite centre, and positive, finite scales")

    def __call__(self, cloud: Measure) -> Measure:
        if self.kind == "fixed":
            return cloud.with_points(self._fixed(cloud.points))
        x = centred(cloud).points
        unit = x.detach().abs().amax((-2, -1), keepdim=True).clamp_min(torch.finfo(x.dtype).tiny)
        x = x / unit  # so that no square overflows
        if self.kind == "cloud":
            spread = mean_radius(cloud.with_points(x))[..., None, None]
        else:
            spread = _root((cloud.weights.unsqueeze(-1) * x * x).sum(-2, keepdim=True))
        return cloud.with_points(x / _unless_round_off(spread, unit, cloud.mean()))

    def mapping(self, cloud: Measure) -> Callable[[Tensor], Tensor]:
        """Return the function that scales any rows of a single cloud, without copying them all."""
        if self.kind == "fixed":
            return self._fixed
        centre, parts = cloud.mean(), list(pieces(cloud.points, cloud.weights))
        reaches = [((x - centre).abs().amax(1) * (w > 0)).max().detach() for x, w in parts]
        unit = torch.stack(reaches).max().clamp_min(torch.finfo(centre.dtype).tiny)

        def total(x: Tensor, w: Tensor) -> Tensor:
            x = ((x - centre) / unit).clamp(-1e15, 1e15)  # padding may lie anywhere
            sizes = x.norm(dim=1, keepdim=True) if self.kind == "cloud" else x * x
            return (w.unsqueeze(1) * sizes).sum(0, keepdim=True)

        spread = torch.stack([total(*part) for part in parts]).sum(0)
        spread = _unless_round_off(spread if self.kind == "cloud" else _root(spread), unit, centre)
        return lambda x: (x - centre) / unit / spread

    def undo(self, scaled: Measure) -> Measure:
        """Return a cloud to the data's units if the scaling is fixed, since no other keeps them."""
        if self.kind != "fixed":
            return scaled
        x = scaled.points if scaled.points.is_mps else scaled.points.double()
        x = x * x.new_tensor(self.scale) + x.new_tensor(self.centre)
        return scaled.with_points(x.sinh() * self.arcsinh if self.arcsinh else x)

    def compressed(self, x: Tensor) -> Tensor:
        """Return arcsinh(x / cofactor), or x itself if the scaling has no cofactor."""
        return (x / self.arcsinh).asinh() if self.arcsinh else x

    def beyond(self, x: Tensor) -> Tensor:
        """Return a mask of the raw values far outside those that a fixed scaling was fitted to."""
        gaps = (self.compressed(x) - x.new_tensor(self.centre)).abs()
        return gaps > x.new_tensor(self.bound or _UNSEEN) * x.new_tensor(self.scale)

    def warn_of(self, cloud: Measure, columns: Sequence[str] = ()) -> None:
        """Warn if the cloud has values far out of range, too few points, or dominant outliers."""
        if not has_values(cloud.points):
            return
        parts = pieces(cloud.points.detach(), cloud.weights.detach())
        if self.kind == "fixed":
            found = [(self.beyond(x) & (w > 0)[..., None]).flatten(0, -2).any(0) for x, w in parts]
            if any(far := torch.stack(found).any(0).tolist()):
                names = [name for name, is_far in zip(columns, far, strict=False) if is_far]
                message = "some values lie far outside those that the model was trained on"
                if self.bound:
                    message += ", and were clipped"
                warn(f"{message}: see {listing(names)}" if names else message)
            return
        centre = cloud.mean().detach().unsqueeze(-2)
        r = np.concatenate([(x - centre).abs_().amax(-1).cpu().numpy() for x, _ in parts], -1)
        w = cloud.weights.detach().cpu().numpy()  # NumPy is the quicker on a small cloud
        mean = (w * r).sum(-1, keepdims=True)
        if (w > 0).sum(-1).min() <= 3 or not mean.all():
            warn("the cloud has too few different points to have a shape")
        elif ((w * r * (r / 5 > mean)).sum(-1, keepdims=True) > mean / 4).any():
            warn("a few points lie so far from the rest that they set the cloud's scale")

    def _fixed(self, x: Tensor) -> Tensor:
        rows = [self.centre, self.scale, self.bound or (math.inf,) * len(self.scale)]
        centre, scale, bound = x.new_tensor(rows)
        return ((self.compressed(x) - centre) / scale).clamp(-bound, bound)


def _root(square: Tensor) -> Tensor:
    return square.clamp_min(torch.finfo(square.dtype).tiny).sqrt()


def _unless_round_off(spread: Tensor, unit: Tensor, centre: Tensor) -> Tensor:
    """Return the spread, or infinity where it is only round-off.

    A single point has no size, and a vertical digit 1 no width.
    """
    noise = 2 * torch.finfo(spread.dtype).eps * centre.abs().amax(-1)[..., None, None]
    return spread.where(spread * unit > noise, torch.inf)
